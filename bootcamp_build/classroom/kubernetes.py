"""The manifests of a class. The cluster runs them; we never speak to it."""

from bootcamp_build.classroom.handouts import Address, Card
from bootcamp_build.classroom.placement import environment_of
from bootcamp_build.classroom.servers import ServerStatus
from bootcamp_build.classroom.state import ClassState, Seat, SeatOptions
from bootcamp_build.diagnostics import UsageError
from bootcamp_build.formats.names import slug
from bootcamp_build.labkit._system.files import Files, Private, digest
from bootcamp_build.model.book import Book

FOLDER = "kubernetes"
# In addresses, until --host is given.
_UNKNOWN_HOST = "ingress.invalid"


def class_name(book: Book) -> str:
    return slug(book.config.title)[:36].strip("-")


def seat_name(book: Book, seat: Seat) -> str:
    return f"seat-{seat.number:03}-{class_name(book)}"


def seat_path(book: Book, seat: Seat) -> str:
    return f"/{class_name(book)}/{seat.number:03}/"


def manifests(book: Book, state: ClassState, gpu_test: str, replicas: int = 1) -> Files:
    """Return the manifests by file name. `gpu_test` is the text of the script that the smoke test runs."""
    options = state.options
    if options.hold == "shard":
        raise UsageError("shards are Slurm's; give --hold gpu, and name a MIG slice or a share with --gpu-resource")
    shared = {
        "label": class_name(book),
        "image": options.image or book.image_name(environment_of(book, options)),
        "gpu": options.gpu_resource or "nvidia.com/gpu",
        # With no limit of its own, a pod would get the namespace's default, which may be below its request.
        "requests": {"cpu": f"{options.pod_cpus or 1:g}", "memory": options.pod_memory or "8Gi"},
        "limits": {"cpu": f"{options.pod_cpus or 4:g}", "memory": options.pod_memory or "16Gi"},
        "runtime_class": options.runtime_class,
        "openshift": bool(options.openshift),
    }

    def of_seat(seat: Seat) -> str:
        names = {"name": seat_name(book, seat), "path": seat_path(book, seat), "host": options.host}
        own = {"seat": seat, "replicas": 0 if seat.is_closed else replicas, "has_gpu": options.hold != "none"}
        return book.template("class/kubernetes/seat.yaml", **shared, **names, **own)

    # A Job cannot be changed, so another image or test makes another Job.
    version = digest(f"{shared} {gpu_test}".encode())[:6]
    repository = book.config.links.get("Repository", "")
    nightly = book.template("class/kubernetes/nightly.sh", repository=repository)
    jobs: dict[str, dict[str, object]] = {
        "gpu-test.yaml": {"script": gpu_test, "version": version},
        "nightly.yaml": {"script": nightly, "is_suspended": not _can_run_nightly(book), "secrets": book.secret_names},
    }
    files = {name: book.template(f"class/kubernetes/{name}", **shared, **own).encode() for name, own in jobs.items()}
    return files | {"seats.yaml": Private("".join(map(of_seat, state.seats)).encode())}


def cards(book: Book, state: ClassState) -> list[Card]:
    site = f"https://{state.options.host or _UNKNOWN_HOST}"
    status = ServerStatus("unknown", f"kubectl get pods -l bootcamp/class={class_name(book)}")
    return [Card(seat, seat_name(book, seat), Address(site + seat_path(book, seat)), status) for seat in state.seats]


def advice(book: Book, options: SeatOptions) -> list[str]:
    lacks = {
        "Push the image where the cluster can pull it, and name it with --image": not options.image,
        f"The seats' addresses say {_UNKNOWN_HOST} until you give the cluster's name with --host": not options.host,
        "The nightly job is suspended until book.yml has links.Repository and ci.package": not _can_run_nightly(book),
    }
    if book.agenda:
        lacks[f"Seats get their image's lessons, so build it with `containers --event {book.agenda.name}`"] = True
    return [line for line, is_lacking in lacks.items() if is_lacking]


def _can_run_nightly(book: Book) -> bool:
    """An image holds neither the solutions nor bootcamp, so the job has to fetch both."""
    return bool(book.config.links.get("Repository") and book.config.ci.package)

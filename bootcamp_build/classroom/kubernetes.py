"""The manifests of a class. The cluster runs them; we never speak to its API."""

from bootcamp_build.classroom.placement import environment_of, labs_of_other_images
from bootcamp_build.classroom.state import ClassState, Seat, SeatOptions
from bootcamp_build.diagnostics import UsageError
from bootcamp_build.formats.names import slug
from bootcamp_build.labkit._system.files import Files, Private, digest
from bootcamp_build.model.book import Book

FOLDER = "kubernetes"
OPTIONAL_FILES = ("0-priority.yaml", "gpu-test.yaml")
# In addresses, until --host is given.
_UNKNOWN_HOST = "ingress.invalid"
_TEST_PRIORITY = "bootcamp-tests"


def label_for(book: Book) -> str:
    return slug(book.config.title)[:36].strip("-")


def name_of(state: ClassState, seat: Seat) -> str:
    return f"seat-{seat.number:03}-{state.label}"


def site_of(state: ClassState, seat: Seat) -> str:
    return f"https://{state.options.host or _UNKNOWN_HOST}{_path_of(state, seat)}"


def manifests(book: Book, state: ClassState, gpu_test: str, is_up: bool) -> Files:
    """Return the manifests by file name. `gpu_test` is the text of the script that tests a GPU."""
    options = state.options
    _check(options)
    needs_gpu = options.hold == "gpu" or any(tier.needs.gpus for lesson in book.lessons for tier in lesson.tiers)
    shared = {
        "label": state.label,
        "image": options.image or book.image_name(environment_of(book, options)),
        "gpu": options.gpu_resource or "nvidia.com/gpu",
        # With no limit of its own, a pod would get the namespace's default, which may be below its request.
        "requests": {"cpu": f"{options.pod_cpus or 1:g}", "memory": options.pod_memory or "8Gi"},
        "limits": {"cpu": f"{options.pod_cpus or 4:g}", "memory": options.pod_memory or "16Gi"},
        "runtime_class": options.runtime_class,
        "openshift": bool(options.openshift),
    }

    def render(file: str, **own: object) -> bytes:
        return book.template(f"class/kubernetes/{file}", **shared, **own).encode()

    def of_seat(seat: Seat) -> bytes:
        return render(
            "seat.yaml",
            seat=seat,
            name=name_of(state, seat),
            path=_path_of(state, seat),
            host=(options.host or "").partition(":")[0],
            replicas=int(is_up and not seat.is_closed),
            has_gpu=needs_gpu and options.hold != "none",
            options=options,
        )

    tests = {"has_gpu": needs_gpu, "priority": options.test_priority or _TEST_PRIORITY}
    repository = book.config.links.get("Repository", "")
    others = labs_of_other_images(book, options)
    targets = [lab.id for lab in book.labs if others and lab.id not in others]
    nightly = render("nightly.sh", repository=repository, has_gpu=needs_gpu, targets=targets).decode()
    is_suspended = not (is_up and _can_run_nightly(book))
    files = {
        "network.yaml": render("network.yaml", ranges=options.ingress_from or ()),
        "nightly.yaml": render(
            "nightly.yaml", **tests, script=nightly, is_suspended=is_suspended, secrets=book.secret_names
        ),
        "seats.yaml": Private(b"".join(map(of_seat, state.seats))),
    }
    if not options.test_priority:
        # kubectl goes by name, and a pod is refused until its class of priority exists.
        files["0-priority.yaml"] = render("priority.yaml", **tests)
    if needs_gpu:
        # A Job cannot be changed, so another image or test makes another Job.
        version = digest(render("gpu-test.yaml", **tests, script=gpu_test, version="", is_suspended=False))[:6]
        files["gpu-test.yaml"] = render(
            "gpu-test.yaml", **tests, script=gpu_test, version=version, is_suspended=not is_up
        )
    return files


def advice(book: Book, options: SeatOptions) -> list[str]:
    lacks = {
        "Push the image where the cluster can pull it, and name it with --image": not options.image,
        f"The seats' addresses say {_UNKNOWN_HOST} until you give the cluster's name with --host": not options.host,
        "The nightly job is suspended until book.yml has links.Repository and ci.package": not _can_run_nightly(book),
    }
    return [line for line, is_lacking in lacks.items() if is_lacking]


def _path_of(state: ClassState, seat: Seat) -> str:
    return f"/{state.label}/{seat.number:03}/"


def _check(options: SeatOptions) -> None:
    if options.hold == "shard":
        raise UsageError("shards are Slurm's; give --hold gpu, and name a MIG slice or a share with --gpu-resource")
    if options.openshift and (options.ingress_class or options.certificate):
        raise UsageError("a Route uses OpenShift's router and certificate; leave out --ingress-class and --certificate")
    if options.certificate and not options.host:
        raise UsageError("a certificate is for a host's name; give --host too")


def _can_run_nightly(book: Book) -> bool:
    """An image holds neither the solutions nor bootcamp, so the job has to fetch both."""
    return bool(book.config.links.get("Repository") and book.config.ci.package)

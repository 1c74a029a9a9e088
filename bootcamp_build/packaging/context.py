"""The build context of one environment."""

from bootcamp_build.book.model import Book
from bootcamp_build.util.files import Executable, Files, digest, to_json

SPEC_LABEL = "org.bootcamp.spec"

_FILES = (
    "Dockerfile", "Apptainer.def", "requirements.txt", "environment.yml", "install.py", "start.sh", "jupyter_config.py",
)  # fmt: skip


def context_files(book: Book, name: str, workspace: Files) -> Files:
    """Return an image's build context, with `workspace`: the attendee edition of the environment's labs."""
    files = _recipes(book, name, spec_digest(book, name))
    return files | {f"workspace/{path}": data for path, data in workspace.items()}


def spec_digest(book: Book, name: str) -> str:
    """Hash the image's inputs, except lessons. The image carries this as a label, so a stale one is noticed."""
    return digest(to_json({path: digest(data) for path, data in _recipes(book, name, "").items()}))[:32]


def _recipes(book: Book, name: str, spec: str) -> dict[str, bytes]:
    environment, config = book.environments[name], book.config
    annotations = {
        "title": config.title,
        "description": config.summary,
        "licenses": config.license,
        "source": config.links.get("Repository", ""),
    }
    labels = {f"org.opencontainers.image.{key}": " ".join(text.split()) for key, text in annotations.items() if text}
    constraints = book.templates.override(f"containers/{name}.constraints.txt")
    context = {
        "name": name,
        "environment": environment,
        "base": environment.base_image,
        "requirements": environment.requirements,
        "has_constraints": constraints is not None,
        "labels": labels | {SPEC_LABEL: spec},
    }
    files = {file: book.template(f"containers/{file}", **context).encode() for file in _FILES}
    files["start.sh"] = Executable(files["start.sh"])
    return files | ({} if constraints is None else {"constraints.txt": constraints.encode()})

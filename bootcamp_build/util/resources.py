"""The templates and the course that come with the package."""

from functools import cache
from pathlib import Path

TEMPLATE_FOLDERS = ("templates", "containers")


def packaged_root() -> Path:
    """A wheel carries the templates and the course inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    return package / "bundled" if (package / "bundled" / "templates").is_dir() else package.parent


@cache
def packaged_templates() -> dict[str, str]:
    root = packaged_root()
    found = (path for folder in TEMPLATE_FOLDERS for path in (root / folder).rglob("*.j2"))
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in found}

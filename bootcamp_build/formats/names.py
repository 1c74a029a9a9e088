"""Names, paths and limits of the files in a course."""

import re
import unicodedata
from collections.abc import Iterable

KEEP_FILE = ".gitkeep"
MAX_FILE_BYTES = 100_000_000


def is_within(path: str, others: Iterable[str]) -> bool:
    """Return whether a path is one of these, or lies in one of them."""
    return any(f"{path}/".startswith(f"{each}/") for each in others)


def slug(text: str, otherwise: str = "course") -> str:
    """Make text fit for the name of an image or an archive."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", plain))[:60].strip("-") or otherwise

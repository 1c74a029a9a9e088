"""Search a data set before it is copied into an export or a published folder."""

from pathlib import Path

from bootcamp_build.diagnostics import CheckError
from bootcamp_build.gate.clearance import HOLDS_CREDENTIALS, Gate
from bootcamp_build.gate.credentials import is_credentials
from bootcamp_build.gate.secrets import has_credentials

_CHUNK_BYTES = 2**24
# So that a secret is found where two chunks meet.
_OVERLAP_BYTES = 2**14


def require_clear(gate: Gate, name: str, folder: Path) -> None:
    """Raise if a data set holds a secret. Its checksum fixes its bytes, so no part can be left out."""
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()):
        inner = path.relative_to(folder).as_posix()
        reason = _why_refused(gate, path, inner)
        if reason:
            raise CheckError(f"data/{name}/{inner} cannot be published, since {reason}; take it out of the data set")


def _why_refused(gate: Gate, path: Path, name: str) -> str | None:
    if is_credentials(name):
        return HOLDS_CREDENTIALS
    with path.open("rb") as file:
        overlap = b""
        while chunk := file.read(_CHUNK_BYTES):
            text = (overlap + chunk).decode("latin-1")
            if has_credentials(text):
                return HOLDS_CREDENTIALS
            secret = gate.secrets.name_in(text)
            if secret:
                return f"it holds the value of {secret}"
            overlap = chunk[-_OVERLAP_BYTES:]
    return None

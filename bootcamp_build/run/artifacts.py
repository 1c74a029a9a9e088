"""Take a lesson's declared outputs from its working folder."""

from collections.abc import Sequence
from pathlib import Path

from bootcamp_build.formats.names import MAX_FILE_BYTES
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.runs import kept_files


def collect_artifacts(lab: Path, outputs: Sequence[str], gate: Gate) -> tuple[dict[str, bytes], dict[str, str]]:
    """Read the declared outputs. Return the files that are kept, and for each other, why it is not."""
    found = {}
    unread = {}
    for path in (path for output in outputs for path in (lab / output, *sorted((lab / output).rglob("*")))):
        if not path.is_file():
            continue
        name = path.relative_to(lab).as_posix()
        if not path.resolve().is_relative_to(lab.resolve()):
            unread[name] = "it is a link out of the lab"
        elif path.stat().st_size > MAX_FILE_BYTES:
            unread[name] = f"it is over {MAX_FILE_BYTES // 10**6} MB"
        else:
            found[name] = path.read_bytes()
    kept, withheld = kept_files(gate, found)
    return kept, unread | withheld

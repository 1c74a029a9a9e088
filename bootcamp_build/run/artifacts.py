"""Take a lesson's declared outputs from its working folder, but none that would be unsafe to publish."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from bootcamp_build.book.sources import MAX_FILE_BYTES

_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|(API|ACCESS|SECRET|PRIVATE)_?KEY)$", re.I)
_SHORTEST_SECRET = 12


def collect_artifacts(lab: Path, outputs: Sequence[str]) -> tuple[dict[str, bytes], list[str]]:
    """Read the declared outputs. Return the files kept, and a warning for each that is not."""
    kept, warnings = {}, []
    for path in (path for output in outputs for path in (lab / output, *sorted((lab / output).rglob("*")))):
        if not path.is_file():
            continue
        name = path.relative_to(lab).as_posix()
        if not path.resolve().is_relative_to(lab.resolve()):
            warnings.append(f"the output {name} is a link out of the lab, so it is not kept")
        elif path.stat().st_size > MAX_FILE_BYTES:
            warnings.append(f"the output {name} is over {MAX_FILE_BYTES // 10**6} MB, so it is not kept")
        elif secret := secret_in(data := path.read_bytes()):
            warnings.append(f"the output {name} holds the value of {secret}, so it is not kept; unset that variable")
        else:
            kept[name] = data
    return kept, warnings


def secret_in(data: bytes) -> str | None:
    """Return the name of a secret variable whose value is in the data, if there is one."""
    # An Nsight Systems report records the whole environment, and a CI job's holds its tokens.
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET and os.fsencode(value) in data:
            return name
    return None

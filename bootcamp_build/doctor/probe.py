"""Take `on_node` to another machine, and read its answer."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bootcamp_build.doctor.on_node import facts
from bootcamp_build.doctor.on_node.facts import Facts
from bootcamp_build.util import interpreter

_PACKAGE = interpreter.HOME / "bootcamp_build"


def program(request: Mapping[str, Any]) -> bytes:
    """One file that any Python from 3.10 can run."""
    folders = (_PACKAGE / "labkit", Path(facts.__file__).parent)
    paths = [_PACKAGE / "__init__.py", _PACKAGE / "doctor" / "__init__.py"]
    paths += [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    files = {path.relative_to(interpreter.HOME).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    files["__main__.py"] = f"from {facts.__name__} import report\nreport({dict(request)!r})\n"
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def answer_in(output: str) -> Facts | None:
    try:
        lines = [line.removeprefix(facts.MARK) for line in output.splitlines() if line.startswith(facts.MARK)]
        return TypeAdapter(Facts).validate_python(json.loads(lines[-1])) if lines else None
    except ValueError:
        return None

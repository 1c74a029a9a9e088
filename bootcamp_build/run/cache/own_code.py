"""Digest the code of ours that sets a lesson up, executes it or judges it. A pass under other code is no pass."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from bootcamp_build.labkit._system.files import digest_of

_PACKAGE = Path(__file__).parents[2]
# All that these import counts too.
_ENTRY_POINTS = ("run/runners", "run/verdict.py", "run/worker")
_FOR_CONTAINERS = ("backends/engines", "backends/relay")
_IMPORT = re.compile(r"^ *from (bootcamp_build\.?|\.+)([\w.]*) import (\([^)]*\)|.*)", re.M)
_COMMENT = re.compile(r"^\s*#.*|  # [^\"'\n]*$", re.M)


@cache
def code_digest(is_contained: bool) -> str:
    left_out = () if is_contained else tuple(str(_PACKAGE / name) for name in _FOR_CONTAINERS)
    pending = [_PACKAGE / name for name in _ENTRY_POINTS]
    texts: dict[Path, str] = {}
    while pending:
        path = pending.pop()
        if path in texts or str(path).startswith(left_out):
            continue
        if path.is_dir():
            texts[path] = ""
            pending += (each for each in path.rglob("*") if each.suffix in (".py", ".sh"))
        else:
            texts[path] = path.read_text(encoding="utf-8")
            pending += _imported_by(path, texts[path])
    return digest_of([[*filter(None, _COMMENT.sub("", texts[path]).splitlines())] for path in sorted(texts)])


def _imported_by(file: Path, text: str) -> Iterator[Path]:
    """A package that gives more than its modules counts whole, since it may load them by name."""
    for start, module, names in _IMPORT.findall(text):
        folder = file.parents[len(start) - 1] if start.startswith(".") else _PACKAGE
        source = folder / module.replace(".", "/")
        for name in re.findall(r"\w+", re.sub(r" as \w+|#.*", "", names)):
            places = (source / f"{name}.py", source / name, source.with_suffix(".py"), source)
            found = next(place for place in places if place.exists())
            yield _PACKAGE / "__init__.py" if found == _PACKAGE else found

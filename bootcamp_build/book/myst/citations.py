"""Read BibTeX files, and word citations for a notebook."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.formats import quoting
from bootcamp_build.formats.text import decode


class Work(NamedTuple):
    """All three are Markdown. `authors` is short, as in "Williams et al."."""

    authors: str
    year: str
    reference: str


class Bibliography:
    """The works in some .bib files, which are read only if a page cites one."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files

    @cached_property
    def works(self) -> dict[str, Work]:
        from pybtex.database import parse_string
        from pybtex.errors import capture
        from pybtex.exceptions import PybtexError

        found = {}
        for file, data in self._files.items():
            with capture() as errors:
                entries = parse_string(decode(data, "replace"), "bibtex").entries
            # A repeated key or field does no harm.
            broken = [each for each in errors if isinstance(each, PybtexError) and hasattr(each, "lineno")]
            if broken:
                raise SourceError(Diagnostic(file, broken[0].lineno or 1, f"cannot read it: {broken[0]}", "fix it"))
            for key, entry in entries.items():
                people = entry.persons.get("author") or entry.persons.get("editor") or []
                last = [_plain(" ".join([*each.prelast_names, *each.last_names])) for each in people] or [key]
                short = f"{last[0]} et al." if last[2:] else " and ".join(last)
                year = _plain(entry.fields.get("year", ""))
                fields = ("title", "journal", "booktitle", "publisher")
                parts = ["; ".join(_plain(str(each)) for each in people), *(entry.fields.get(n, "") for n in fields)]
                reference = ". ".join(each.rstrip(".") for each in (parts[0], *map(_plain, parts[1:]), year) if each)
                url = entry.fields.get("url", "")
                found[key.lower()] = Work(short, year, f"{reference}." + (f" <{url}>" if "://" in url else ""))
        return found


def _plain(latex: str) -> str:
    from pybtex.exceptions import PybtexError
    from pybtex.richtext import Text

    with suppress(PybtexError, ValueError):
        latex = Text.from_latex(latex).render_as("text")
    return quoting.escape(latex)

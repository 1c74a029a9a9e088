"""Point a page's links at where their targets have moved to."""

import posixpath
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from bootcamp_build.book.myst import names
from bootcamp_build.formats import markdown
from bootcamp_build.formats.markdown import Span
from bootcamp_build.formats.markdown_syntax import elements


@dataclass(frozen=True)
class Relinker:
    """`moves` maps the source's paths to the workspace's. `merged` are the twins that are no pages any more."""

    page: str
    top: str
    moves: Mapping[str, str]
    merged: Collection[str]

    def text(self, text: str) -> str:
        return markdown.replace(text, self._edits(text))

    def _edits(self, text: str) -> Iterator[tuple[Span, str]]:
        for link in (link for link in markdown.links(text) if link.is_local and link.target[:1] not in ("", "#")):
            path = self._find(link.path_from(self.page))
            if path in self.merged and link.label is not None:
                yield link.whole, f"{link.label} (in the solutions)"
            elif (new := self._moved(path, link.target)) is not None:
                yield link.retarget(markdown.url_from(self.moves[self.page], new) + re.sub("^[^?#]*", "", link.target))
        for each in elements(text):
            written = text[slice(*each.span)]
            if each.kind == "role" and each.name == "doc" and (target := re.search(r"([^<>`]+)>?`+$", written)):
                path = self._find(posixpath.normpath(posixpath.join(posixpath.dirname(self.page), target[1])))
                new = self._moved(path, target[1])
                if new is not None:
                    name = posixpath.relpath(posixpath.splitext(new)[0], posixpath.dirname(self.moves[self.page]))
                    yield (each.span[0] + target.start(1), each.span[0] + target.end(1)), name
            elif (
                each.kind == "block"
                and (named := re.match(r"\s*\{(.+?)\}", each.name))
                and named[1] not in names.LITERAL
            ):
                # A directive's body is Markdown too, less its indent.
                body = textwrap.dedent(each.content)
                for span, new in list(self._edits(body)):
                    start = body.rfind("\n", 0, span[0]) + 1
                    row = body.count("\n", 0, start) + 1
                    end = each.span[0] + len("\n".join(written.split("\n")[: row + 1]))
                    at = end - len(body[span[0] :].partition("\n")[0])
                    if "\n" not in body[slice(*span)]:
                        yield ((at, at + span[1] - span[0]), new)

    def _find(self, path: str) -> str:
        """MyST may leave out a page's suffix, and start a path at the top of its book."""
        path = posixpath.join(self.top, path.lstrip("/")) if path.startswith("/") else path
        return next((each for each in (path, f"{path}.ipynb", f"{path}.md") if each in self.moves), path)

    def _moved(self, path: str, written: str) -> str | None:
        """Return the target's new path, or None if the link still holds as it is written."""
        inside = (posixpath.dirname(new) for old, new in self.moves.items() if posixpath.dirname(old) == path)
        new = self.moves.get(path) or next(inside, None)
        if new is None:
            return None
        before = posixpath.relpath(f"/{path}", f"/{posixpath.dirname(self.page)}")
        after = posixpath.relpath(new, posixpath.dirname(self.moves[self.page]))
        return None if before == after and not written.startswith("/") else new

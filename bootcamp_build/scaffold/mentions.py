"""Rewrite what a page's source says of a lesson or a lab that moves. Paths start at labs/."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, unquote

# A source is still a template, and may be JSON, so no Markdown parser can read it. Only known names are replaced.
_TARGET = re.compile(
    r"""(\]\(<?|^\s*"?\[[^\]\n]+\]:\s*|\b(?:href|src)=\\?["']|\{doc\}`(?:[^`<]*<)?)([^\s)>"'`#\\]+)""", re.M
)
_LESSON_CALL = re.compile(r"""(\blesson\(\s*\\?["'])([^"'\\\n]+)""")
_REQUIRES = re.compile(r"""(^[ \t]*"?requires"?:)(\s*\[[^\]]*\]|(?:\s*\n\s*- .*)+|.*)""", re.M)
_NAME = re.compile(r"\w[\w./ -]*\w|\w")
_ENDING = re.compile(r"\.(md|ipynb)$")


@dataclass(frozen=True)
class Renaming:
    """`ids` maps the id of every lab, lesson and variant to its new one. `files` stay where they are."""

    ids: dict[str, str]
    files: Collection[str]

    def of_page(self, text: str, page: str, new_page: str, carried: Collection[str]) -> str:
        """`carried` are the files that the page will still find beside it."""
        lab = page.partition("/")[0]
        new_lab = new_page.partition("/")[0]

        def link(match: re.Match[str]) -> str:
            path = posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(match[2])))
            target = posixpath.join(new_lab, path.partition("/")[2]) if path in carried else self._of_path(path)
            if not target or posixpath.join(posixpath.dirname(new_page), unquote(match[2])) == target:
                return match[0]
            if (target, posixpath.dirname(new_page)) == (path, posixpath.dirname(page)):
                return match[0]
            return match[1] + quote(posixpath.relpath(target, posixpath.dirname(new_page)))

        def name(given: str) -> str:
            short = _ENDING.sub("", given)
            if f"{lab}/{short}" in self.ids:
                return self.ids[f"{lab}/{short}"].removeprefix(f"{new_lab}/") + given.removeprefix(short)
            return self.ids.get(short, short) + given.removeprefix(short)

        text = _TARGET.sub(link, text)
        text = _LESSON_CALL.sub(lambda match: match[1] + name(match[2]), text)
        return _REQUIRES.sub(lambda match: match[1] + _NAME.sub(lambda each: name(each[0]), match[2]), text, count=1)

    def _of_path(self, path: str) -> str | None:
        stem = _ENDING.sub("", path)
        lab, slash, inside = path.partition("/")
        if stem in self.ids:
            return self.ids[stem] + path.removeprefix(stem)
        return self.ids[lab] + slash + inside if path in self.files or stem == f"{lab}/README" else None

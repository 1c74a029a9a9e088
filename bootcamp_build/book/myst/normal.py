"""Bring MyST into one form before solutions are stripped: includes resolved, solutions marked, and fences uniform."""

import posixpath
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bootcamp_build.answers import labels
from bootcamp_build.book import snippets
from bootcamp_build.book.myst import names
from bootcamp_build.book.myst.blocks import Directive, Edit, Lines, Source, at_line, trim
from bootcamp_build.book.myst.cells import split_front_matter, without_comments
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.formats import languages, markdown
from bootcamp_build.model.cells import Cell, Line

MAX_DEPTH = 30
_HAS_DIRECTIVE = re.compile(r"(```|~~~|:::)\s*\{")
_SUBSTITUTION = re.compile(r"\{\{ *([\w-]+) *\}\}")
_SOLUTIONS = ("solution", "answer")


@dataclass(frozen=True)
class Normalizer:
    """`read` returns the text of a file that `file` names, or None. Faults that do not stop it go to `faults`."""

    file: str
    read: Callable[[str], str | None]
    faults: list[Diagnostic]
    substitutions: Mapping[str, Any] = field(default_factory=dict)

    def cells(self, cells: Sequence[Cell]) -> list[Cell]:
        return [
            replace(cell, lines=self._lines(cell.lines, ())) if cell.kind == "markdown" else cell
            for cell in _with_gated_solutions(cells)
        ]

    def _lines(self, lines: Lines, within: tuple[str, ...]) -> tuple[Line, ...]:
        """`within` has an item for each directive around the lines: the file, if it is an include."""
        source = Source(lines)
        if "#\xa0" in source.text:
            # Some keyboards type a no-break space after #, which is then no heading.
            spaces = re.finditer(r"^#{1,6}(\xa0)", markdown.prose_only(source.text), re.M)
            source = Source(source.edited((each.span(1), " ") for each in spaces))
        if self.substitutions and "{{" in source.text:
            found = _SUBSTITUTION.finditer(markdown.prose_only(source.text))
            known = (each for each in found if each[1] in self.substitutions)
            source = Source(source.edited((each.span(), str(self.substitutions[each[1]]).strip()) for each in known))
        if not _HAS_DIRECTIVE.search(source.text):
            return tuple(source.lines)
        edits: list[Edit] = []
        for fence in (fence for fence in source.fences() if fence.name):
            directive = Directive.of(fence, source)
            if len(within) >= MAX_DEPTH:
                problem = f"directives are nested deeper than the limit of {MAX_DEPTH}"
                raise SourceError(Diagnostic(self.file, directive.number, problem, "nest them less"))
            new = self._directive(directive, within)
            edits.append(source.block_edit(fence.first, fence.end, fence.prefix, new))
        return trim(source.edited(edits)) if edits else tuple(source.lines)

    def _directive(self, it: Directive, within: tuple[str, ...]) -> Lines:
        if it.name in ("include", "literalinclude"):
            return self._included(it, within)
        if "file" in it.options and it.name in ("csv-table", "raw"):
            options = {key: value for key, value in it.options.items() if key != "file"}
            it = replace(it, options=options, body=trim(it.at(self._text(it, it.options["file"]) or "")))
        if it.name in names.LITERAL:
            written = it.written(is_code=True)
        else:
            it = replace(it, body=self._lines(without_comments(it.body), (*within, "")))
            written = it.written()
        given = re.findall(r"[\w-]+", " ".join(it.options.get(key, "") for key in ("class", "tags")))
        if it.name in _SOLUTIONS:
            written = replace(it, name="worked-out", options=_without(it.options, "label", "name")).written()
        elif labels.is_solution_name(it.name):
            problem = f"{{{it.name}}} looks like a solution's directive, but hides nothing"
            self.faults.append(Diagnostic(self.file, it.number, problem, "write {solution}", "solution-leak"))
        if it.name not in _SOLUTIONS and not any(map(labels.is_solution_name, given)):
            return written
        # Attendees' text may refer to the label. ANSWER, so that it may lie within a SOLUTION region.
        label = it.at(f"({it.label})=\n") if it.label else []
        return [*label, *it.at("<!-- BEGIN ANSWER -->"), *written, *it.at("<!-- END ANSWER -->")]

    def _text(self, it: Directive, path: str) -> str | None:
        text = self.read(path)
        if text is None:
            problem = f"dead link: there is no text file '{path}' to include"
            fix = "add the file; one that git ignores, or that holds credentials, is not read"
            self.faults.append(Diagnostic(self.file, it.number, problem, fix, "dead-link", target=path))
        return text

    def _included(self, it: Directive, within: tuple[str, ...]) -> Lines:
        path = posixpath.join(posixpath.dirname(next(filter(None, reversed(within)), "")), it.argument)
        if posixpath.normpath(path) in within:
            raise SourceError(Diagnostic(self.file, it.number, f"'{it.argument}' includes itself", "remove this"))
        text = self._text(it, path)
        if text is None:
            return []
        if it.name == "include" and not it.options.keys() & {"literal", "code"}:
            lines = text.split("\n")
            lines = [lines[index] for index in self._chosen(it, text, "markdown")]
            body = at_line(it.number, "\n".join(lines))[split_front_matter("\n".join(lines), self.file)[2] :]
            return trim(self._lines(without_comments(body), (*within, posixpath.normpath(path))))
        language = languages.of_file(path, text)
        runs: list[tuple[int, int]] = []
        for index in self._chosen(it, text, language):
            runs[-1:] = (
                [(runs[-1][0], index + 1)] if runs and runs[-1][1] == index else [*runs[-1:], (index, index + 1)]
            )
        # Each run of lines keeps the markers of a solution that it cuts into.
        code = "\n".join(line for run in runs for line in snippets.excerpt(text, run, path, language))
        shown = {key: it.options[key] for key in it.options.keys() & {"caption", "name", "linenos", "emphasize-lines"}}
        language = it.options.get("language") or it.options.get("code") or language
        return Directive("code-block", language, shown, trim(it.at(textwrap.dedent(code))), it.number).written(True)

    def _chosen(self, it: Directive, text: str, language: str) -> list[int]:
        """Return the indexes of the lines that the options choose."""
        lines = text.split("\n")
        options = it.options
        chosen = list(range(len(lines)))
        try:
            if "pyobject" in options:
                chosen = list(range(*snippets.find(text, language)[options["pyobject"]]))
            chosen = chosen[int(options.get("start-line", 0)) : int(options.get("end-line", len(chosen)))]
            for key, shift in (("start-after", 1), ("start-at", 0), ("end-before", 0), ("end-at", 1)):
                if key in options:
                    at = [options[key] in lines[index] for index in chosen].index(True) + shift
                    chosen = chosen[at:] if key.startswith("start") else chosen[:at]
            ranges = (each.strip().split("-") for each in options.get("lines", "-").split(","))
            return [n for ends in ranges for n in chosen[int(ends[0] or 1) - 1 : int(ends[-1] or len(chosen))]]
        except (KeyError, ValueError, SyntaxError):
            problem = f"dead link: '{it.argument}' has no such part as the options name"
            self.faults.append(Diagnostic(self.file, it.number, problem, "correct them", "dead-link"))
            return []


def _without(options: Mapping[str, str], *keys: str) -> dict[str, str]:
    return {key: value for key, value in options.items() if key not in keys}


def _with_gated_solutions(cells: Sequence[Cell]) -> Iterator[Cell]:
    """Tag as `solution` all that lies between {solution-start} and {solution-end}."""
    opened: Diagnostic | None = None

    def part(cell: Cell, lines: Lines) -> Iterator[Cell]:
        tags = {"tags": [*dict.fromkeys([*cell.tags, "solution"])]} if opened else {}
        if cell.kind != "markdown" or lines is cell.lines or (lines := trim(lines)):
            yield replace(cell, lines=tuple(lines), metadata={**cell.metadata, **tags})

    for cell in cells:
        if cell.kind != "markdown" or "{solution-" not in cell.text:
            yield from part(cell, cell.lines)
            continue
        source = Source(cell.lines)
        rest = list[Line]()
        done = 0
        for fence in source.fences():
            if fence.name in ("solution-start", "solution-end"):
                it = Directive.of(fence, source)
                starts = fence.name == "solution-start"
                label = it.at(f"\n({it.label})=") if it.label else []
                yield from part(cell, [*rest, *cell.lines[done : fence.first], *label])
                problem = "{solution-start} has no {solution-end}"
                opened = Diagnostic(cell.file, it.number, problem, "add one") if starts else None
                rest = replace(it, name="worked-out", options={}).written() if starts else []
                done = fence.end
        yield from part(cell, [*rest, *cell.lines[done:]] if done else cell.lines)
    if opened:
        raise SourceError(opened)

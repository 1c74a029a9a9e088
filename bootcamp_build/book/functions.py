"""The functions that a lesson's template may call."""

import posixpath
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from bootcamp_build.book import snippets
from bootcamp_build.diagnostics import Diagnostic, SourceError, choices, did_you_mean
from bootcamp_build.formats import languages, markdown, quoting
from bootcamp_build.formats.names import is_within
from bootcamp_build.formats.text import as_text, clean_name
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.labkit.claims import format_figure
from bootcamp_build.model.book import INCLUDE_FIX
from bootcamp_build.model.reference import Figure, Reference
from bootcamp_build.templating.templates import current_line


@dataclass
class TemplateFunctions:
    """The functions for one page of one lab. They add to `faults`, with the template's line and no file."""

    lab_id: str
    lesson_name: str
    files: Files
    outputs: Collection[str]
    lesson_ids: Collection[str]
    reference: Reference
    faults: list[Diagnostic]
    ignored: Collection[str]
    variant: str = ""

    def names(self) -> Mapping[str, Any]:
        functions = (self.file, self.output, self.lesson, self.snippet, self.measured, self.measured_on)
        return {function.__name__: function for function in functions}

    def file(self, path: str, text: str = "") -> str:
        name = _normalize(path)
        if name not in self.files and not any(other.startswith(f"{name}/") for other in self.files):
            fix = "use output() for it" if name in self.outputs else did_you_mean(name, self.files, "add the file")
            return self._report_missing(name, f"dead link: the lab ships no file '{path}'", fix, "dead-link")
        return self._link(name, text)

    def output(self, path: str, text: str = "") -> str:
        name = _normalize(path)
        if not any(name == output or name.startswith(f"{output}/") for output in self.outputs):
            fix = did_you_mean(name, self.outputs, "list it under 'outputs' in the front matter")
            return self._report_missing(name, f"dead link: '{path}' is not a declared output", fix, "dead-link")
        return self._link(name, text)

    def lesson(self, id: str, text: str = "") -> str:
        """Link to a lesson. A link with no text gets the lesson's title when the notebook is rendered."""
        name = clean_name(id).removesuffix(".md").removesuffix(".ipynb")
        is_whole = "/" in name and (name in self.lesson_ids or f"{self.lab_id}/{name}" not in self.lesson_ids)
        name = name if is_whole else f"{self.lab_id}/{name}"
        # A variant's name is checked with the other links, once every lesson has been read.
        if name not in self.lesson_ids and name.rpartition("-")[0] not in self.lesson_ids:
            fix = did_you_mean(name, self.lesson_ids, f"the lessons are {choices(self.lesson_ids)}")
            return self._report(f"dead link: there is no lesson '{id}'", fix, "dead-link")
        return f"[{text}]({markdown.url_from(f'{self.lab_id}/{self.lesson_name}', f'{name}.ipynb')})"

    def snippet(self, path: str, name: str = "") -> str:
        file = _normalize(path)
        text = as_text(self.files[file]) if file in self.files else None
        if text is None:
            fix = did_you_mean(file, self.files, "add the file")
            return self._report_missing(file, f"the lab ships no text file '{path}'", fix)
        language = languages.of_file(file, text)
        try:
            spans = {"": (0, text.count("\n") + 1)} if not name else snippets.find(text, language)
            if name in spans:
                return quoting.fenced(snippets.quote(text, spans[name], file, language), language)
        except SyntaxError as error:
            return self._report(f"cannot quote from {path}: line {error.lineno}: {error.msg}", "fix that file")
        except SourceError:
            return self._report(f"cannot quote from {path}: its solution markers do not pair", "fix that file")
        fix = did_you_mean(name, spans, f"it has {choices(spans)}")
        return self._report(f"{path} has no function, class or marked region '{name}'", fix)

    def measured(self, name: str, hardware: bool = True, variant: str = "") -> str:
        return self._quote(name, str if hardware else lambda figure: format_figure(figure.value, figure.unit), variant)

    def measured_on(self, name: str) -> str:
        """Name a figure's hardware alone, so that a page can say it once and keep it out of its other sentences."""
        return self._quote(name, lambda figure: figure.hardware)

    def _quote(self, name: str, describe: Callable[[Figure], str], variant: str = "") -> str:
        recorded = {lesson: figures[name] for lesson, figures in self.reference.lessons.items() if name in figures}
        wanted = variant or self.variant
        if wanted:
            # Another variant's figure must never stand in for one that is not recorded yet.
            own = [each for each in recorded if each.endswith(f"-{wanted}")]
            shared = [each for each in recorded if not variant and f"{self.lab_id}/{each}" in self.lesson_ids]
            recorded = {each: recorded[each] for each in own or shared}
        if self.lesson_name in recorded or len(recorded) == 1:
            return quoting.escape(describe(recorded.get(self.lesson_name) or next(iter(recorded.values()))))
        if recorded:
            return self._report(
                f"'{name}' is claimed by {choices(recorded)}", "give each its own name, or pass variant="
            )
        known = (claim for figures in self.reference.lessons.values() for claim in figures)
        fix = did_you_mean(name, known, f"run `bootcamp run {self.lab_id} --record`")
        self._report(f"the figure '{name}' is not yet recorded", fix, "unrecorded-figure")
        return "*(not yet recorded)*"

    def _link(self, name: str, text: str) -> str:
        return f"[{text or quoting.escape(name)}]({markdown.url_from(self.lesson_name, name)})"

    def _report_missing(self, path: str, problem: str, fix: str, rule: str = "") -> str:
        if path.split("/")[0] in ("", ".."):
            return self._report(f"'{path}' leads outside the lab", "give a path inside it")
        if is_within(path, self.ignored):
            return self._report(f"{problem}, since git ignores it", INCLUDE_FIX, rule)
        return self._report(problem, fix, rule)

    def _report(self, problem: str, fix: str, rule: str = "") -> str:
        self.faults.append(Diagnostic("", current_line(), problem, fix, rule))
        return ""


def _normalize(path: str) -> str:
    return posixpath.normpath(clean_name(str(path)))

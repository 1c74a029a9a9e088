"""Take a person's answers to a lesson, and nothing else of theirs, out of their work."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from bootcamp_build.answers import markers
from bootcamp_build.answers.shown_parts import is_inside
from bootcamp_build.formats.text import as_text
from bootcamp_build.grading.notebooks import answers_in
from bootcamp_build.grading.scheme import Scheme
from bootcamp_build.grading.tasks import Task
from bootcamp_build.grading.work import Person
from bootcamp_build.labkit._system.files import Executable, Files
from bootcamp_build.model.uses import likely_modules, named_files

_LARGEST_FILE = 10**6
_MOST_ADDED_FILES = 500


@dataclass(frozen=True)
class Answers:
    """`cells` and `files` are the starters that they changed. `added` are their own text files in the lab."""

    cells: Mapping[int, bytes] = field(default_factory=dict)
    files: Files = field(default_factory=dict)
    added: Files = field(default_factory=dict)

    @classmethod
    def of(cls, person: Person, scheme: Scheme) -> Self:
        """Raise OSError if one of them cannot be read."""
        prefix = f"{scheme.lab.id}/"
        own = [name.removeprefix(prefix) for name in person.files if name.startswith(prefix)]
        files = {}
        for name, text in scheme.files.items():
            if text.answers and name in own:
                data = person.read(prefix + name, _LARGEST_FILE + len(text.solved))
                if data.splitlines() != text.starter.splitlines():
                    files[name] = data
        added = {}
        is_new = [name for name in own if name not in scheme.lab.files["attendee"] and not name.endswith(".ipynb")]
        for name in sorted(is_new, key=lambda name: name.count("/"))[:_MOST_ADDED_FILES]:
            with suppress(OSError):
                data = person.read(prefix + name, _LARGEST_FILE)
                # A program that they built must be built again.
                if as_text(data) is not None and not _is_in_the_way(name, scheme):
                    added[name] = Executable(data) if data.startswith(b"#!") else data
        return cls(answers_in(person, scheme), files, added)

    def named_by(self, task: Task, scheme: Scheme) -> dict[str, bytes]:
        """Return those of their own files that their answer to a task uses."""
        texts = [self.cells.get(index, scheme.texts[index].starter) for index in task.cells]
        texts += [self.cells.get(index, b"") for index in task.solved_copies]
        texts += [self.files.get(name, scheme.files[name].starter) for name in task.files]
        code = [text.decode(errors="replace") for text in texts]
        return {name: self.added[name] for name in named_files(code, self.added, likely_modules(code, self.added))}

    def attempts(self, task: Task, scheme: Scheme) -> bool:
        has_changed = self.cells.keys() & {*task.cells, *task.solved_copies} or self.files.keys() & task.files.keys()
        return bool(has_changed or self.named_by(task, scheme))

    def attempts_any(self, scheme: Scheme) -> bool:
        return any(self.attempts(task, scheme) for task in scheme.own_tasks)

    def adopts(self, task: Task, scheme: Scheme) -> bool:
        """Only `labkit.adopt`, or a copy of the released answer, brings along the solution's markers."""
        pairs = [(self.cells.get(index), scheme.texts[index]) for index in task.cells]
        pairs += [(self.files.get(name), scheme.files[name]) for name in task.files]
        spans = [()] * len(task.cells) + list(task.files.values())
        for (theirs, text), own in zip(pairs, spans, strict=True):
            for answer in (each for each in text.answers if not own or is_inside(each, own)):
                if theirs and b"".join(answer.lines).strip() in theirs and any(map(_is_marked, answer.lines)):
                    return True
        return False


def _is_marked(line: bytes) -> bool:
    text = line.decode(errors="replace").rstrip()
    return bool(markers.parse(text, is_prose=False) or markers.SOLVED_LINE.fullmatch(text))


def _is_in_the_way(name: str, scheme: Scheme) -> bool:
    """Tell whether a file would take the place of a file, a folder or a data set of the instructor's."""
    ours = [*scheme.lab.files["solutions"], *scheme.data_places]
    return any(f"{name}/".startswith(f"{each}/") or each.startswith(f"{name}/") for each in ours)

"""labs/LAB/NAME.recording.json: a lesson's outputs as `--record` kept them, and whether they still hold."""

import base64
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Base64Bytes, BaseModel, Field

from bootcamp_build.formats import essence
from bootcamp_build.formats.cell_marks import marks_of
from bootcamp_build.labkit.files import digest_of, to_json
from bootcamp_build.model.results import Execution, LessonResult
from bootcamp_build.model.schema import LabPath
from bootcamp_build.model.uses import Uses, likely_modules, line_digests

if TYPE_CHECKING:
    from bootcamp_build.model.book import Book, Cell, Lesson

SUFFIX = ".recording.json"

_TAGS_THAT_ACT = ("tier-", "skip-execution", "raises-exception", "parameters")
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")


class RecordedOutput(BaseModel, frozen=True, extra="allow"):
    output_type: Literal["stream", "display_data", "execute_result", "error"]


class RecordedCell(BaseModel, frozen=True):
    execution_count: int | None = None
    outputs: list[RecordedOutput] = []


class Recording(BaseModel, frozen=True):
    """`cells` are the author's code cells, in order. `generated` has ours by id, since another release may add some.

    Without `uses`, as in the first recordings, any change to the `fingerprint` counts.
    """

    schema_version: Literal[1] = Field(default=1, alias="schema")
    fingerprint: dict[str, str]
    uses: Uses | None = None
    result: LessonResult
    image: str = ""
    packages: list[str] = []
    generated: dict[str, RecordedCell] = {}
    cells: list[RecordedCell] = []
    artifacts: dict[LabPath, Base64Bytes] = {}
    withheld: dict[str, str] = {}

    @classmethod
    def of(cls, execution: Execution, code: "list[Cell]", fingerprint: dict[str, str]) -> "Recording":
        """Make a recording. `code` are the code cells of the page that ran."""
        runs = list(zip(code, execution.runs, strict=True))
        cells = {
            "generated": {cell.id: run for cell, run in runs if cell.is_generated},
            "cells": [run for cell, run in runs if not cell.is_generated],
            "artifacts": {path: base64.b64encode(data) for path, data in execution.artifacts.items()},
            "withheld": execution.withheld,
        }
        machine = {"image": execution.image, "packages": execution.packages}
        return cls.model_validate({"fingerprint": fingerprint, "result": execution.result, **machine, **cells})

    def execution(self, code: "list[Cell]") -> Execution:
        """Return the recorded run, with an item for each of these code cells of the solutions edition."""
        authors = iter(self.cells)
        found = (self.generated.get(cell.id) if cell.is_generated else next(authors, None) for cell in code)
        runs = [(each or RecordedCell()).model_dump() for each in found]
        return Execution(self.result, runs, self.artifacts, self.packages, self.image, self.withheld)

    def to_json(self) -> bytes:
        return to_json({"schema": 1, **self.model_dump(mode="json", exclude_defaults=True)})


def fingerprint(book: "Book", lesson: "Lesson", tier: str | None) -> dict[str, str]:
    """Digest what the author has written that decides a lesson's outputs on a tier.

    Nothing of ours is in it, so a recording outlives an upgrade of bootcamp.
    """
    lab, params = book.lab_of(lesson), {each.name: lesson.front.params | each.params for each in lesson.tiers}
    code = [cell for cell in lesson.cells["solutions"] if cell.kind == "code"]
    text = "\n".join(cell.text for cell in code)
    # A picture that no cell names only illustrates the prose.
    files = {
        path: digest
        for path, digest in lab.file_digests.items()
        if not path.lower().endswith(_PICTURES) or "".join(path.rpartition(".")[1:]) in text
    }
    parts: dict[str, Any] = {
        "code": [(cell.text, [tag for tag in cell.tags if tag.startswith(_TAGS_THAT_ACT)]) for cell in code],
        "shipped files": sorted(files.items()),
        "parameters": sorted(params[tier].items()) if tier in params else None,
        "seed": book.config.seed,
        "data": [book.config.data[name].sha256 for name in lab.data],
        "environment variables": sorted(book.variables_of(lab).items()),
    }
    return {name: digest_of(value)[:16] for name, value in parts.items()}


def uses_of(book: "Book", lesson: "Lesson", seen: Collection[str] | None = None) -> Uses:
    """`seen` are the paths in the lab that a run was seen to use, if that is known."""
    lab = book.lab_of(lesson)
    data = {name: str(book.config.data[name].sha256) for name in lab.data}
    cells, files = _essences(lesson), lab.files["solutions"]
    return Uses.of(cells, files, likely_modules(cells, files) if seen is None else seen, data)


def changes_since_recording(book: "Book", lesson: "Lesson") -> list[str]:
    """Name the parts of a lesson that are no longer as they were recorded."""
    if not (recording := lesson.recording):
        return []
    now, lab = fingerprint(book, lesson, recording.result.tier), book.lab_of(lesson)
    changes = [name for name, value in recording.fingerprint.items() if now.get(name, value) != value]
    if not (uses := recording.uses):
        return changes
    if "code" in changes and uses.cells == list(map(line_digests, _essences(lesson))):
        changes.remove("code")
    changes = [name for name in changes if name not in ("shipped files", "data")]
    if files := list(uses.changed_files(lab.files["solutions"], lab.file_digests)):
        changes.append(f"shipped files ({', '.join(files[:5])})")
    if any(name not in lab.data or str(book.config.data[name].sha256) != old for name, old in uses.data.items()):
        changes.append("data")
    return changes


def shown_recording(book: "Book", lesson: "Lesson") -> Recording | None:
    """Return the lesson's recording, with each output at the cell that now stands where its own did."""
    recording = lesson.recording
    if not recording or "code" not in changes_since_recording(book, lesson):
        return recording
    code = [cell for cell in lesson.cells["solutions"] if cell.kind == "code"]
    if recording.uses:
        pairs = recording.uses.align(_essences(lesson))
        cells = [recording.cells[pairs[index]] if index in pairs else RecordedCell() for index in range(len(code))]
    elif len(code) != len(recording.cells):
        # Nothing says which cell made which output, so the last that is shown gets them all.
        shown = {cell.id for cell in lesson.cells["attendee"] if not {"exercise", "check"} & set(cell.tags)}
        last = next((cell for cell in reversed(code) if cell.id in shown and not cell.tiers), None)
        everything = RecordedCell(outputs=[output for each in recording.cells for output in each.outputs])
        cells = [everything if cell is last else RecordedCell() for cell in code]
    else:
        cells = recording.cells
    return recording.model_copy(update={"cells": cells})


def _essences(lesson: "Lesson") -> list[str]:
    """Return each code cell without comments or layout, and then what decides whether it runs and may raise."""
    essences = []
    for cell in (cell for cell in lesson.cells["solutions"] if cell.kind == "code"):
        marks = {tag for tag in cell.tags if tag.startswith(_TAGS_THAT_ACT)}
        marks.update(marks_of(cell.text, cell.tags))
        essences.append(f"{essence.of_cell(cell.text)}\n{','.join(sorted(marks))}")
    return essences

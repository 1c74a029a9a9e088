"""Tell whether a lesson's recording still holds, and show one that does not as well as can be."""

from collections.abc import Collection
from typing import Any

from bootcamp_build.formats import essence
from bootcamp_build.formats.cell_marks import marks_of
from bootcamp_build.labkit._system.files import digest_of
from bootcamp_build.model.book import Book, Lesson
from bootcamp_build.model.recording import RecordedCell, Recording
from bootcamp_build.model.uses import Uses, likely_modules, line_digests

_TAGS_THAT_ACT = ("tier-", "skip-execution", "raises-exception", "parameters")
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")


def fingerprint(book: Book, lesson: Lesson, tier: str | None) -> dict[str, str]:
    """Digest what the author has written that decides a lesson's outputs on a tier.

    Nothing of ours is in it, so a recording outlives an upgrade of bootcamp.
    """
    lab = book.lab_of(lesson)
    params = {each.name: lesson.front.params | each.params for each in lesson.tiers}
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


def uses_of(book: Book, lesson: Lesson, seen: Collection[str] | None = None) -> Uses:
    """`seen` are the paths in the lab that a run was seen to use, if that is known."""
    lab = book.lab_of(lesson)
    data = {name: str(book.config.data[name].sha256) for name in lab.data}
    cells = _essences(lesson)
    files = lab.files_for("solutions", lesson.variant_name)
    uses = Uses.of(cells, files, likely_modules(cells, files) if seen is None else seen, data)
    # Code reaches these without naming them.
    placed = {name: checksum for name, checksum in data.items() if book.config.data[name].path}
    return uses.model_copy(update={"data": uses.data | placed})


def changes_since_recording(book: Book, lesson: Lesson) -> list[str]:
    """Name the parts of a lesson that are no longer as they were recorded."""
    recording = lesson.recording
    if not recording:
        return []
    now = fingerprint(book, lesson, recording.result.tier)
    lab = book.lab_of(lesson)
    changes = [name for name, value in recording.fingerprint.items() if now.get(name, value) != value]
    uses = recording.uses
    if not uses:
        return changes
    if "code" in changes and _runs_the_same_cells(lesson, uses, recording.result.tier):
        changes.remove("code")
    changes = [name for name in changes if name not in ("shipped files", "data")]
    files = list(uses.changed_files(lab.files_for("solutions", lesson.variant_name), lab.file_digests))
    if files:
        changes.append(f"shipped files ({', '.join(files[:5])})")
    if any(name not in lab.data or str(book.config.data[name].sha256) != old for name, old in uses.data.items()):
        changes.append("data")
    return changes


def _runs_the_same_cells(lesson: Lesson, uses: Uses, tier: str | None) -> bool:
    """Cells that are only for other tiers do not count. A cell's last digest is that of its marks."""
    code = [cell for cell in lesson.cells["solutions"] if cell.kind == "code"]
    now = list(map(line_digests, _essences(lesson)))
    skipped = [digests for cell, digests in zip(code, now, strict=True) if cell.tiers and tier not in cell.tiers]
    marks = tuple(digests.split()[-1] for digests in skipped)
    before, after = ([each for each in cells if not each.endswith(marks)] for cells in (uses.cells, now))
    return before == after


def shown_recording(book: Book, lesson: Lesson) -> Recording | None:
    """Return the lesson's recording, with each output at the cell that now stands where its own did."""
    recording = lesson.recording
    if not recording or recording.fingerprint.get("code") == fingerprint(book, lesson, None)["code"]:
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


def _essences(lesson: Lesson) -> list[str]:
    """Return each code cell without comments or layout, and then what decides whether it runs and may raise."""
    essences = []
    for cell in (cell for cell in lesson.cells["solutions"] if cell.kind == "code"):
        marks = {tag for tag in cell.tags if tag.startswith(_TAGS_THAT_ACT)}
        marks.update(marks_of(cell.text, cell.tags))
        essences.append(f"{essence.of_cell(cell.text)}\n{','.join(sorted(marks))}")
    return essences

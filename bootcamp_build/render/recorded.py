"""Fold a recording's outputs under the attendee's cells, for those whose machine gets a lower tier."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bootcamp_build.diagnostics import without_colour
from bootcamp_build.formats import quoting
from bootcamp_build.model.book import Book, Lesson
from bootcamp_build.model.cells import RECORDED_CELL, Cell
from bootcamp_build.model.staleness import changes_since_recording, shown_recording

_TEMPLATE = "recorded.md"
_PICTURES = {"image/png": "png", "image/jpeg": "jpg"}


def with_recorded_outputs(book: Book, lesson: Lesson, cells: Sequence[Cell]) -> Iterator[Cell]:
    recording = shown_recording(book, lesson)
    if not recording or not _may_be_out_of_reach(lesson, recording.result.tier):
        yield from cells
        return
    result = recording.result
    solved = [cell for cell in lesson.cells["solutions"] if cell.kind == "code"]
    runs = {cell.id: run for cell, run in zip(solved, recording.execution(solved).runs, strict=True)}
    about = {"lesson": lesson, "result": result, "is_stale": bool(changes_since_recording(book, lesson))}
    for cell in cells:
        yield cell
        # An exercise's output would be its answer, and a check's is only that it passed.
        is_telling = cell.id in runs and not {"exercise", "check"} & set(cell.tags)
        if is_telling and (not cell.tiers or result.tier in cell.tiers):
            pictures: dict[str, Any] = {}
            parts = [part for output in runs[cell.id]["outputs"] if (part := _as_markdown(output, pictures))]
            if parts:
                text = book.template(_TEMPLATE, outputs="\n\n".join(parts), **about)
                folded = Cell.of(
                    "markdown", book.templates.file_name(_TEMPLATE), text, f"{RECORDED_CELL}{cell.id}"[:64]
                )
                yield replace(folded, attachments=pictures)


def _may_be_out_of_reach(lesson: Lesson, tier: str | None) -> bool:
    needs = lesson.tiers[lesson.rank(tier)].needs
    return lesson.rank(tier) < len(lesson.tiers) - 1 or needs.gpus > 0 or needs.nodes > 1


def _as_markdown(output: Mapping[str, Any], pictures: dict[str, Any]) -> str:
    """Return an output as Markdown. A picture is added to `pictures`, as a cell's attachment."""
    data = output.get("data", {})
    for kind in _PICTURES.keys() & data.keys():
        name = f"recorded-{len(pictures) + 1}.{_PICTURES[kind]}"
        pictures[name] = {kind: data[kind]}
        return f"![The picture that this cell drew](attachment:{name})"
    text = "".join(output.get("text") or data.get("text/plain", "")) or "\n".join(output.get("traceback", ()))
    return quoting.fenced(without_colour(text), "text") if text.strip() else ""

"""`--record`: turn a run into a lesson's recording, and merge its claims into the lab's reference figures."""

import base64
import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from bootcamp_build.labkit.claims import format_figure
from bootcamp_build.model.book import Book, Lab, Lesson
from bootcamp_build.model.pages import Page
from bootcamp_build.model.recording import Recording
from bootcamp_build.model.reference import Figure, Reference, figures_of
from bootcamp_build.model.results import Execution, LessonResult
from bootcamp_build.model.staleness import fingerprint, uses_of

# What a recording should stay under, since every clone of the book carries it, and every version stays in git.
AIMED_BYTES = 250_000
_MAX_ARTIFACT_BYTES = 100_000
# A profiler's report holds the whole environment, and is of no use without the profiler.
_PROFILER_REPORT = re.compile(r".*\.(nsys-rep|ncu-rep|qdrep|qdstrm|sqlite|nvvp|nvprof|prof|pt\.trace\.json(\.gz)?)")


def recording_of(book: Book, page: Page, execution: Execution) -> Recording:
    """Make a small recording of a lesson that passed."""
    assert page.lesson
    runs = json.loads(json.dumps(execution.runs), parse_constant=str)
    artifacts = {
        path: data
        for path, data in execution.artifacts.items()
        if len(data) <= _MAX_ARTIFACT_BYTES and not _PROFILER_REPORT.fullmatch(path) and b'"traceEvents"' not in data
    }
    for output in (output for run in runs for output in run["outputs"]):
        _shrink_picture(output.get("data", {}))
    result = replace(execution.result, cached=False)
    kept = replace(execution, result=result, runs=runs, artifacts=artifacts)
    made = Recording.of(kept, page.code, fingerprint(book, page.lesson, result.tier))
    return made.model_copy(update={"uses": uses_of(book, page.lesson, execution.used)})


def with_figures(lab: Lab, results: Mapping[str, LessonResult]) -> Reference:
    """Return the lab's reference figures, with those of these runs merged in."""
    lessons = dict(lab.reference.lessons)
    for lesson in lab.lessons:
        result = results.get(lesson.id)
        if result:
            lessons[lesson.name] = _merged(lab.figures(lesson), lesson, result)
    return Reference(lessons={name: figures for name, figures in sorted(lessons.items()) if figures})


def describe_changes(old: Mapping[str, Figure], new: Mapping[str, Figure]) -> Iterator[str]:
    """Yield a line for each figure that was recorded again, with the old value beside the new."""
    for name in (name for name in {**old, **new} if old.get(name) != new.get(name)):
        before = old.get(name)
        after = new.get(name)
        if before and after and before.hardware == after.hardware:
            change = f" ({after.value / before.value - 1:+.0%})" if before.value else ""
            then, now = (format_figure(each.value, each.unit) for each in (before, after))
            yield f"{name}: {then} -> {now}{change}"
        else:
            yield f"{name}: {before or 'none'} -> {after or 'none'}"


def _merged(old: Mapping[str, Figure], lesson: Lesson, result: LessonResult) -> dict[str, Figure]:
    """Merge in the new figures. A laptop's must not replace those of a higher tier, such as an H100's."""
    tiers = {tier.name for tier in lesson.tiers} - {result.tier}
    others = {name: figure for name, figure in old.items() if figure.tier in tiers}
    higher = {name: figure for name, figure in others.items() if lesson.rank(figure.tier) < lesson.rank(result.tier)}
    return others | figures_of(result) | higher


def _shrink_picture(bundle: dict[str, Any]) -> None:
    """Give a plot a palette, which makes it a third of the size. A photograph has too many colours, and is left."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(bundle["image/png"]))) as picture:
            if picture.getcolors(2**13) is None:
                return
            smaller = io.BytesIO()
            picture.convert("RGBA").quantize().save(smaller, "PNG", optimize=True)
    except (KeyError, TypeError, ValueError, OSError):
        return
    bundle["image/png"] = min(bundle["image/png"], base64.b64encode(smaller.getvalue()).decode(), key=len)

"""Compare a lesson's result with what was recorded of it: its tier, its figures, and the machine that it ran on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bootcamp_build.labkit.claims import format_figure
from bootcamp_build.model.book import Book, Lab, Lesson
from bootcamp_build.model.reference import DRIFT, is_same_hardware
from bootcamp_build.model.results import LessonResult
from bootcamp_build.model.staleness import changes_since_recording
from bootcamp_build.run.host import Host

_MOST_PACKAGES = 8


def compared(result: LessonResult, book: Book, lesson: Lesson, host: Host, require_recorded: bool) -> LessonResult:
    """Return the result with its drift, what a failure may be due to, and how it misses `--require recorded`."""
    lab = book.lab_of(lesson)
    warnings = [*result.warnings, *_figure_warnings(result, lab, lesson)]
    if result.source and lesson.recording:
        result = replace(result, changes=list(_changes(result, book, lesson, host)))
    if require_recorded and result.status in ("reduced", "skipped"):
        tier = _recorded_tier(lab, lesson)
        if result.status == "skipped":
            result = replace(result, shortfall="it was skipped")
        elif tier is None:
            warnings.append("it has no recording, so --require recorded accepts any tier; record it with --record")
        elif lesson.rank(result.tier) > lesson.rank(tier):
            result = replace(result, shortfall=f"it ran on tier {result.tier}, but was recorded on tier {tier}")
    return replace(result, warnings=warnings)


def _recorded_tier(lab: Lab, lesson: Lesson) -> str | None:
    """Return the highest tier that the lesson was recorded on. Figures count too: a book may have only those."""
    tiers = [figure.tier for figure in lab.figures(lesson).values()]
    if lesson.recording and lesson.recording.result.tier:
        tiers.append(lesson.recording.result.tier)
    return min((tier for tier in tiers if lesson.rank(tier) < len(lesson.tiers)), key=lesson.rank, default=None)


def _figure_warnings(result: LessonResult, lab: Lab, lesson: Lesson) -> Iterator[str]:
    claims = {claim.name: claim for claim in result.claims}
    for name, figure in lab.figures(lesson).items():
        if name not in claims:
            # Prose may still quote it, and then nothing checks it.
            if result.ran and figure.tier == result.tier:
                fix = "claim it again, or run with --record to drop it"
                yield f"the figure '{name}' is recorded, but no longer claimed; {fix}"
        elif abs(change := figure.change_in(result, claims[name]) or 0) > DRIFT:
            then = format_figure(figure.value, figure.unit)
            now = claims[name].figure
            yield f"the figure '{name}' has drifted by {change:+.0%}: it is {now}, and was recorded as {then}"


def _changes(result: LessonResult, book: Book, lesson: Lesson, host: Host) -> Iterator[str]:
    assert lesson.recording
    recording = lesson.recording
    before = lesson.recording.result
    yield from (f"the lesson's {part}" for part in changes_since_recording(book, lesson))
    if result.hardware and not is_same_hardware(before.hardware, result.hardware):
        yield f"hardware {before.hardware} -> {result.hardware}"
    pairs = {
        "tier": (before.tier, result.tier),
        "driver": (before.versions.get("driver"), result.versions.get("driver")),
        "image": (recording.image, host.image_label),
        "Python": (before.versions.get("python"), result.versions.get("python")),
    }
    yield from (f"{name} {old or 'none'} -> {new or 'none'}" for name, (old, new) in pairs.items() if old != new)
    text = "\n".join([result.reason, result.output or "", *(cell.text for cell in lesson.cells["solutions"])])
    yield from _package_changes(recording.packages, host.packages, text.lower())


def _package_changes(before: Sequence[str], after: Sequence[str], text: str) -> Iterator[str]:
    """Yield the packages that differ, starting with those that the lesson or its failure names."""
    old, new = (dict(package.partition("-")[::2] for package in reversed(each)) for each in (before, after))
    names = [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)]
    names.sort(key=lambda name: (name not in text, name not in old or name not in new))
    yield from (f"{name} {old.get(name, 'none')} -> {new.get(name, 'none')}" for name in names[:_MOST_PACKAGES])
    if len(names) > _MOST_PACKAGES:
        yield f"{len(names) - _MOST_PACKAGES} more packages"

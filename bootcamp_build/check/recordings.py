"""Find recordings that are out of date."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from bootcamp_build.check.book_tree import BookTree
from bootcamp_build.check.rules import STALE_RECORDING, rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.model.recording import SUFFIX
from bootcamp_build.model.staleness import changes_since_recording


@rule({STALE_RECORDING: "warning"}, scope="book", stage="read")
def find_stale_recordings(tree: BookTree) -> Iterator[Diagnostic]:
    for lesson in tree.book.lessons:
        if lesson.recording:
            changes = changes_since_recording(tree.book, lesson)
            if changes:
                problem = (
                    f"its recording is shown as from an earlier version, since this has changed: {', '.join(changes)}"
                )
                fix = f"run `bootcamp run {lesson.id} --record` on tier {lesson.recording.result.tier}"
                yield Diagnostic(lesson.source, 1, problem, fix, STALE_RECORDING)


@rule({STALE_RECORDING: "warning"}, scope="book", stage="check")
def find_stray_recordings(tree: BookTree) -> Iterator[Diagnostic]:
    variants = {f"labs/{lesson.id}{SUFFIX}" for lesson in tree.book.lessons if lesson.variant}
    for path in sorted((tree.root / "labs").rglob(f"*{SUFFIX}")):
        stem = path.name.removesuffix(SUFFIX)
        file = path.relative_to(tree.root).as_posix()
        if file not in variants and not any(PurePosixPath(each.name).stem == stem for each in path.parent.iterdir()):
            yield Diagnostic(
                file, 1, f"there is no lesson {stem}", "rename it with its lesson, or delete it", STALE_RECORDING
            )

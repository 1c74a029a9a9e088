"""What an attendee can ask for in a cell. Each imports its parts when it is called, so that ranks start quickly."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .jupyter import running_shell

if TYPE_CHECKING:
    from .course import LessonEntry


def solution(number: int | None = None) -> None:
    """Show the solution of this lesson's exercise `number`, if it has been released."""
    from . import solutions

    with _explaining():
        solutions.show(running_shell(), _lesson(None), number)


def adopt(number: int | None = None) -> None:
    """Run that solution, so that the rest of the lesson works. Your attempt is kept."""
    from . import solutions

    with _explaining():
        solutions.adopt(running_shell(), _lesson(None), number)


def reset(lesson: str | None = None) -> None:
    """Put a lesson back as it was delivered: by default this one. What you had saved goes to a backup folder."""
    from .delivery.backups import reset_files
    from .delivery.state import WorkspaceState

    with _explaining():
        entry, state = _lesson(lesson), WorkspaceState.own()
        originals = {name: data for name in entry.files if (data := state.original(name)) is not None}
        if not originals:
            raise LookupError("this workspace keeps no originals; take the lesson from where you got the course")
        with state.locked():
            backup, moved = reset_files(state.workspace, originals, entry.shipped)
        kept = f"Your {', '.join(moved)} went to {backup.name}, where it still runs." if moved else "Nothing was saved."
        print(f"{kept}\nIf {entry.id} is open, close it without saving. Then open it again.")


def update() -> None:
    """Fetch corrections now. A JupyterLab that join.py or `bootcamp` started does that by itself."""
    from .delivery import subscription
    from .delivery.state import WorkspaceState

    with _explaining():
        result = subscription.pull(WorkspaceState.own())
        changed = [name for name in result.changed if not name.startswith("labkit/")] if result else []
        print(f"Corrected: {', '.join(changed)}. Reopen any that is open." if changed else "Nothing is new.")


def hand_in() -> None:
    """Send the files that you have added or changed to the instructor. Save them first."""
    from .delivery.state import HANDED_IN, WorkspaceState
    from .delivery.work import gather
    from .files import zip_of

    with _explaining():
        work, left_out = gather((state := WorkspaceState.own()).workspace)
        if not state.send(HANDED_IN, zip_of(work)):
            raise LookupError("there is nothing to do: only a workspace that join.py made is handed in")
        print(f"Handed in: {', '.join(work) or 'nothing'}.")
        if left_out:
            print(f"Left out, as links or too large: {', '.join(left_out[:20])}.")


def _lesson(name: str | None) -> "LessonEntry":
    from . import course

    if name is not None:
        return course.find_lesson(name)
    watcher: Any = getattr(running_shell(), "labkit_watcher", None)
    if not watcher or not (lesson := watcher.lesson):
        raise LookupError("run this in a lesson's notebook, after its set-up cell")
    entry: LessonEntry = lesson
    return entry


@contextmanager
def _explaining() -> Iterator[None]:
    """A traceback would only hide the message."""
    try:
        yield
    except (LookupError, OSError) as error:
        print(f"labkit: {error}", file=sys.stderr)

"""What an attendee can ask for in a cell. Each imports its parts when it is called, so that ranks start quickly."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ._notebook.jupyter import running_shell

if TYPE_CHECKING:
    from ._workspace.course import LessonEntry
    from ._workspace.state import WorkspaceState


def solution(number: int | None = None) -> None:
    """Show the solution of this lesson's exercise `number`, if it has been released."""
    from ._notebook import solutions

    with _explaining():
        solutions.show(running_shell(), _lesson(None), number)


def adopt(number: int | None = None) -> None:
    """Run that solution, so that the rest of the lesson works. Your attempt is kept."""
    from ._notebook import solutions

    with _explaining():
        solutions.adopt(running_shell(), _lesson(None), number)


def reset(lesson: str | None = None) -> None:
    """Put a lesson back as it was delivered: by default this one. Your work goes to a backup folder."""
    from ._workspace import editors
    from ._workspace.backups import reset_lesson
    from ._workspace.state import WorkspaceState

    with _explaining():
        entry = _lesson(lesson)
        state = WorkspaceState.own()
        originals = {name: data for name in entry.files if (data := state.original(name)) is not None}
        if not originals:
            raise LookupError("this workspace keeps no originals; take the lesson from where you got the course")
        backup, moved = reset_lesson(state, entry, originals)
        print(f"Your {', '.join(moved)} went to {backup.name}, where it still runs." if moved else "Nothing was saved.")
        if not editors.are_open(state):
            print(f"If {entry.id} is open, save any unsaved work under another name. Then close it, and open it again.")


def update() -> None:
    """Fetch corrections now. A JupyterLab that join.py or `bootcamp` started does that by itself."""
    from ._workspace import subscription
    from ._workspace.state import WorkspaceState

    with _explaining():
        result = subscription.pull(WorkspaceState.own())
        changed = [name for name in result.changed if not name.startswith("labkit/")] if result else []
        print(f"Corrected: {', '.join(changed)}. Reopen any that is open." if changed else "Nothing is new.")


def hand_in() -> None:
    """Send the files that you have added or changed to the instructor."""
    from ._workspace.packing import pack_for_the_instructor
    from ._workspace.state import HANDED_IN, WorkspaceState
    from ._workspace.work import own_work

    state = WorkspaceState.own()
    with _explaining(), _all_saved(state):
        work = own_work(state.workspace)
        if not state.send(HANDED_IN, lambda file: pack_for_the_instructor(state.workspace, work, file)):
            raise LookupError("there is nothing to do: only a workspace that join.py made is handed in")
        print(f"Handed in: {_listed(work.files) or 'nothing'}.")
        _name_left_out(work.left_out)


def download() -> None:
    """Pack this workspace into one archive to take home, with your work and the answers that are released."""
    from ._notebook.jupyter import offer_download
    from ._system.files import replacing
    from ._workspace import subscription
    from ._workspace.packing import pack_for_home
    from ._workspace.state import WorkspaceState
    from ._workspace.work import ARCHIVE

    state = WorkspaceState.own()
    with _explaining(), _all_saved(state):
        # The class's folder may be gone by now.
        with suppress(OSError):
            subscription.pull(state)
        path = state.workspace / ARCHIVE
        with replacing(path) as partial, partial.open("wb") as file:
            packed = pack_for_home(state, file)
        print(f"Packed {path} ({path.stat().st_size / 1e6:,.1f} MB). Unpack it, and open deployment.md there.")
        offer_download(path)
        _name_left_out(packed.left_out)


@contextmanager
def _all_saved(state: "WorkspaceState") -> Iterator[None]:
    from ._workspace import editors

    is_saved = editors.save_all(state)
    yield
    if not is_saved and running_shell():
        print("That is your files as they were last saved. If you have typed since, save and run this again.")


def _name_left_out(reasons: dict[str, str]) -> None:
    if reasons:
        print(f"Left out: {_listed([f'{name} ({why})' for name, why in reasons.items()])}.", file=sys.stderr)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if names[20:] else "")


def _lesson(name: str | None) -> "LessonEntry":
    from ._workspace import course

    if name is not None:
        return course.find_lesson(name)
    watcher: Any = getattr(running_shell(), "labkit_watcher", None)
    lesson = watcher.lesson if watcher else None
    if not lesson:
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

"""What an attendee can ask for in a cell. Each imports its parts when it is called, so that ranks start quickly."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ._notebook.jupyter import running_shell
from ._system.words import say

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
            raise LookupError(say("reset.no_originals"))
        backup, moved = reset_lesson(state, entry, originals)
        print(say("reset.done", files=", ".join(moved), backup=backup.name) if moved else say("reset.unchanged"))
        if not editors.are_open(state):
            print(say("reset.reopen", lesson=entry.id))


def update() -> None:
    """Fetch corrections now. A JupyterLab that join.py or `bootcamp` started does that by itself."""
    from ._workspace import subscription
    from ._workspace.state import WorkspaceState

    with _explaining():
        result = subscription.pull(WorkspaceState.own())
        changed = [name for name in result.changed if not name.startswith("labkit/")] if result else []
        print(say("update.done", files=", ".join(changed)) if changed else say("update.unchanged"))


def hand_in() -> None:
    """Send the files that you have added or changed to the instructor."""
    from ._workspace.packing import pack_for_the_instructor
    from ._workspace.state import HANDED_IN, WorkspaceState
    from ._workspace.work import own_work

    state = WorkspaceState.own()
    with _explaining(), _all_saved(state):
        work = own_work(state.workspace)
        if not state.send(HANDED_IN, lambda file: pack_for_the_instructor(state.workspace, work, file)):
            raise LookupError(say("work.no_inbox"))
        print(say("work.handed_in", files=_listed(work.files) or say("work.nothing")))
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
        print(say("work.packed", path=path, size=f"{path.stat().st_size / 1e6:,.1f}"))
        offer_download(path)
        _name_left_out(packed.left_out)


@contextmanager
def _all_saved(state: "WorkspaceState") -> Iterator[None]:
    from ._workspace import editors

    is_saved = editors.save_all(state)
    yield
    if not is_saved and running_shell():
        print(say("work.unsaved"))


def _name_left_out(reasons: dict[str, str]) -> None:
    if reasons:
        files = _listed([f"{name} ({why})" for name, why in reasons.items()])
        print(say("work.left_out", files=files), file=sys.stderr)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:20]) + (f" {say('and_more', count=len(names) - 20)}" if names[20:] else "")


def _lesson(name: str | None) -> "LessonEntry":
    from ._workspace import course

    if name is not None:
        return course.find_lesson(name)
    watcher: Any = getattr(running_shell(), "labkit_watcher", None)
    lesson = watcher.lesson if watcher else None
    if not lesson:
        raise LookupError(say("setup.needed"))
    entry: LessonEntry = lesson
    return entry


@contextmanager
def _explaining() -> Iterator[None]:
    """A traceback would only hide the message."""
    try:
        yield
    except (LookupError, OSError) as error:
        print(f"labkit: {error}", file=sys.stderr)

"""Put a lesson back as it was delivered, and keep what was changed in a folder where it still runs."""

import os
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from .._system.files import Files, holds, is_direct, write_atomically
from . import editors
from .course import LessonEntry
from .state import WorkspaceState


def reset_lesson(state: WorkspaceState, lesson: LessonEntry, course: Files) -> tuple[Path, list[str]]:
    """Restore its files, also in open editors. Return the backup's folder, and the files that were moved there."""
    originals = {name: course[name] for name in lesson.files if name in course}
    editors.save_all(state)
    with state.locked():
        backup, moved = _reset_files(state.workspace, originals, lesson.shipped)
        if moved:
            say = state.words()
            notice = say("notice.reset", lesson=lesson.id, files=", ".join(moved), backup=backup.name)
            editors.tell(state, notice, moved)
    return backup, moved


def _reset_files(workspace: Path, originals: Files, needed: Collection[str]) -> tuple[Path, list[str]]:
    """The backup also gets copies of the files that the lesson `needed`, and links to labkit and the data."""
    backup = workspace / time.strftime("backup-%Y-%m-%d-%H%M%S")
    while os.path.lexists(backup):
        backup = backup.with_name(f"{backup.name}+")
    for name in (*originals, *needed):
        folder = os.path.dirname(name)
        if not is_direct(workspace, folder):
            raise OSError(f"{workspace / folder} is a link, which may lead to other people's files; move it away first")
    missing = [name for name in originals if not os.path.lexists(workspace / name)]
    changed = [name for name in originals if name not in missing and not holds(workspace / name, originals[name])]
    if changed:
        for name in {*changed, *needed}:
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            if name in changed:
                (workspace / name).rename(backup / name)
            elif (workspace / name).is_file():
                shutil.copy(workspace / name, backup / name, follow_symlinks=False)
        for name in ("labkit", "data"):
            if (workspace / name).is_dir():
                (backup / name).symlink_to(Path("..", name))
    for name in (*missing, *changed):
        write_atomically(workspace / name, originals[name])
    return backup, changed

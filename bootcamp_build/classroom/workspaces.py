"""Deliver the course to the seats' workspaces."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.state import Seat
from bootcamp_build.datasets import DataStore
from bootcamp_build.diagnostics import UsageError, choices
from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.labkit._system.files import read_ledger
from bootcamp_build.labkit._workspace.backups import reset_lesson
from bootcamp_build.labkit._workspace.course import INDEX_FILE, parse_index
from bootcamp_build.labkit._workspace.delivery import Delivery
from bootcamp_build.labkit._workspace.state import LEDGER, SIDE_LEDGER, WorkspaceState


def deliver(
    directory: ClassDirectory, seats: Sequence[Seat], files: Cleared, store: DataStore, note: Callable[[str], None]
) -> list[str]:
    """Deliver to every seat. Return a message for each whose workspace could not take it."""
    delivery = Delivery(files)
    failures = []
    replaced = Counter[str]()
    beside = defaultdict[str, list[str]](list)
    for seat in seats:
        directory.private(seat).mkdir(parents=True, exist_ok=True)
        workspace = directory.workspace(seat)
        is_new = not workspace.exists()
        try:
            _migrate_ledgers(directory.private(seat), WorkspaceState(workspace))
            result, side_files = delivery.to(workspace)
            store.link_into(workspace)
        except OSError as error:
            failures.append(f"{seat}: {error}")
            continue
        replaced.update(
            name for name in result.changed if not is_new and not name.startswith(("labkit/", "containers/"))
        )
        for name in side_files:
            beside[name].append(str(seat))
    if replaced:
        note(f"Delivered to {max(replaced.values())} of the workspaces: {choices(replaced, 8)}")
    for name, owners in beside.items():
        note(f"{name} lies beside the version that was changed by {choices(owners, 8)}, since they could not be merged")
    if any(name.endswith(".py") for name in replaced):
        note("A kernel that has imported a corrected file tells its owner to restart it")
    return failures


def reset(directory: ClassDirectory, seat: Seat, files: Cleared, lesson_id: str) -> tuple[Path, list[str]]:
    """Restore one lesson. Return the backup's folder, and the files that were moved there."""
    (lesson,) = (each for each in parse_index(files[f"labkit/{INDEX_FILE}"]) if each.id == lesson_id)
    workspace = directory.workspace(seat)
    try:
        _migrate_ledgers(directory.private(seat), WorkspaceState(workspace))
        # First, or the older originals that the workspace keeps would be merged back in.
        Delivery(files).to(workspace)
        return reset_lesson(WorkspaceState(workspace), lesson, {name: files[name] for name in lesson.files})
    except OSError as error:
        raise UsageError(str(error)) from error


def _migrate_ledgers(private: Path, state: WorkspaceState) -> None:
    """Format 1 kept them in the seat's private folder."""
    for name in (name for name in (LEDGER, SIDE_LEDGER) if (private / name).exists()):
        with state.locked():
            state.write(name, read_ledger(private / name))
        (private / name).unlink()

"""Deliver the course to the seats' workspaces."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.state import Seat
from bootcamp_build.datasets import DataStore
from bootcamp_build.diagnostics import choices
from bootcamp_build.gate.clearance import Cleared
from bootcamp_build.labkit._system.files import read_ledger
from bootcamp_build.labkit._workspace.backups import reset_lesson
from bootcamp_build.labkit._workspace.course import INDEX_FILE, parse_index
from bootcamp_build.labkit._workspace.delivery import Delivery
from bootcamp_build.labkit._workspace.state import LEDGER, SIDE_LEDGER, WorkspaceState


class Receipt(NamedTuple):
    """The files that a delivery changed in a seat's workspace, and the side files that it put there."""

    seat: Seat
    changed: Sequence[str]
    beside: Sequence[str]


def deliver(
    directory: ClassDirectory, seats: Sequence[Seat], files: Cleared, store: DataStore
) -> tuple[list[Receipt], list[str]]:
    """Deliver to every seat. Also return a message for each whose workspace could not take it."""
    delivery = Delivery(files)
    receipts = []
    failures = []
    for seat in seats:
        directory.private(seat).mkdir(parents=True, exist_ok=True)
        workspace = directory.workspace(seat)
        try:
            _migrate_ledgers(directory.private(seat), WorkspaceState(workspace))
            receipt = _deliver_to(seat, workspace, delivery)
            store.link_into(workspace)
        except OSError as error:
            failures.append(f"{seat}: {error}")
            continue
        receipts.append(receipt)
    return receipts, failures


def _deliver_to(seat: Seat, workspace: Path, delivery: Delivery) -> Receipt:
    if not workspace.exists():
        delivery.create(workspace)
        return Receipt(seat, [], [])
    result, side_files = delivery.to(workspace)
    return Receipt(seat, result.changed, side_files)


def describe(receipts: Sequence[Receipt]) -> Iterator[str]:
    replaced = Counter[str]()
    beside = defaultdict[str, list[str]](list)
    for receipt in receipts:
        replaced.update(name for name in receipt.changed if not name.startswith(("labkit/", "containers/")))
        for name in receipt.beside:
            beside[name].append(str(receipt.seat))
    if replaced:
        yield f"Delivered to {max(replaced.values())} of the workspaces: {choices(replaced, 8)}"
    for name, owners in beside.items():
        yield f"{name} lies beside the version that was changed by {choices(owners, 8)}, since they could not be merged"
    if any(name.endswith(".py") for name in replaced):
        yield "A kernel that has imported a corrected file tells its owner to restart it"


def reset(directory: ClassDirectory, seat: Seat, files: Cleared, lesson_id: str) -> tuple[Path, list[str]]:
    """Restore one lesson. Return the backup's folder, and the files that were moved there."""
    (lesson,) = (each for each in parse_index(files[f"labkit/{INDEX_FILE}"]) if each.id == lesson_id)
    workspace = directory.workspace(seat)
    _migrate_ledgers(directory.private(seat), WorkspaceState(workspace))
    # First, or the older originals that the workspace keeps would be merged back in.
    Delivery(files).to(workspace)
    return reset_lesson(WorkspaceState(workspace), lesson, files)


def _migrate_ledgers(private: Path, state: WorkspaceState) -> None:
    """Format 1 kept them in the seat's private folder."""
    for name in (name for name in (LEDGER, SIDE_LEDGER) if (private / name).exists()):
        with state.locked():
            state.write(name, read_ledger(private / name))
        (private / name).unlink()

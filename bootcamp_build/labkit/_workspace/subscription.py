"""A workspace in a person's own account, which follows a folder that `bootcamp class publish` wrote."""

import json
import os
import secrets
from pathlib import Path
from typing import Any

from .._system.files import SyncResult
from .._system.layout import link_data
from .delivery import Delivery
from .state import PROGRESS, SUBSCRIPTION, WorkspaceState

COURSE = "course"
MANIFEST = "published.json"


def manifest_of(source: Path) -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads((source / MANIFEST).read_bytes())
    return manifest


def join(source: Path, workspace: Path) -> SyncResult:
    """Make a private workspace, or bring one up to date, and give it a row on the board."""
    workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
    state = WorkspaceState(workspace)
    with state.locked():
        # The secret in here is all that keeps this person's reports from others.
        os.chmod(state.folder, state.folder.stat().st_mode & ~0o077)
        secret = state.read(SUBSCRIPTION).get("secret") or secrets.token_hex(16)
        state.write(SUBSCRIPTION, {"source": str(source), "secret": secret})
        state.report(PROGRESS, state.read(PROGRESS))
    result = pull(state)
    assert result
    return result


def pull(state: WorkspaceState) -> SyncResult | None:
    """Deliver the published course. Return None if this workspace has that version, or follows no folder."""
    subscription = state.read(SUBSCRIPTION)
    if not subscription:
        return None
    # It is written last. So if the course is read half written, the next pull sees another version.
    source = Path(subscription["source"])
    manifest = manifest_of(source)
    if manifest["version"] == subscription.get("version"):
        return None
    result, _ = Delivery.of_folder(source / COURSE).to(state.workspace)
    for name, folder in manifest["data"].items():
        link_data(state.workspace.resolve(), name, source / "data" / folder)
    with state.locked():
        state.write(SUBSCRIPTION, subscription | {"version": manifest["version"]})
    return result

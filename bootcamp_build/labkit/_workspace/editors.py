"""Send messages to the browser tabs in which a workspace is open. `server/live.py` passes them on.

A message is a file, which the server removes once every tab has acted on it.
"""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress

from .state import WorkspaceState

# The server writes the time here, for as long as a tab is open.
PRESENCE = "editors.json"
PRESENCE_SECONDS = 2
MESSAGES = "message-*.json"

_ANSWER_SECONDS = 20


def are_open(state: WorkspaceState) -> bool:
    with suppress(KeyError, TypeError):
        return bool(time.time() - state.read(PRESENCE)["time"] < 10 * PRESENCE_SECONDS)
    return False


def save_all(state: WorkspaceState) -> bool:
    """Have all unsaved typing saved. Return False if no tab could be asked. Do not hold the workspace's lock."""
    if not are_open(state):
        return False
    with state.locked():
        path = state.folder / _send(state, {"save": True})
    deadline = time.monotonic() + _ANSWER_SECONDS
    while path.exists():
        if time.monotonic() > deadline:
            path.unlink(missing_ok=True)
            if not are_open(state):
                return False
            raise TimeoutError("an open file could not be saved; save it or close its browser tab, and try again")
        time.sleep(0.05)
    return True


def tell(state: WorkspaceState, text: str, reload: Sequence[str] = ()) -> None:
    """Show a notice, and load these files again wherever they are open. Hold the lock."""
    if are_open(state):
        _send(state, {"text": text, "reload": list(reload)})


def tell_of_side_file(state: WorkspaceState, name: str) -> None:
    say = state.words()
    tell(state, say("notice.side_file", file=name))


def _send(state: WorkspaceState, message: dict[str, object]) -> str:
    name = MESSAGES.replace("*", uuid.uuid4().hex)
    state.write(name, message)
    return name

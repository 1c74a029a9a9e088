"""While JupyterLab runs: fetch what is newly published, and tell the board that it is up and how busy its GPUs are."""

import logging
import threading
import time
from itertools import count

from .._system.machine import number, query_gpus, visible_gpus
from .._workspace import subscription
from .._workspace.state import HEARTBEAT, HEARTBEAT_SECONDS, WorkspaceState

_POLL_SECONDS = 2


def start(state: WorkspaceState, log: logging.Logger) -> None:
    threading.Thread(target=_beat, args=(state, log), daemon=True).start()


def _beat(state: WorkspaceState, log: logging.Logger) -> None:
    cards = {gpu.card for gpu in visible_gpus()}
    last_error = ""
    for tick in count():
        try:
            if tick % (HEARTBEAT_SECONDS // _POLL_SECONDS) == 0 and state.folder.is_dir():
                gpus = _read_gpus(cards)
                with state.locked():
                    state.report(HEARTBEAT, {"gpus": gpus})
            subscription.pull(state)
        except (OSError, ValueError, KeyError) as error:
            if str(error) != last_error:
                last_error = str(error)
                log.warning("labkit cannot reach the class: %s", last_error)
        time.sleep(_POLL_SECONDS)


def _read_gpus(cards: set[str]) -> list[dict[str, object]]:
    rows = query_gpus("uuid", "utilization.gpu", "memory.used") if cards else []
    return [
        {"uuid": uuid, "busy_percent": number(busy), "memory_mib": number(memory)}
        for uuid, busy, memory in rows
        if uuid in cards
    ]

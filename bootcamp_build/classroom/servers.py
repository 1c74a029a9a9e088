"""Start, look at and stop seats' servers, as processes or as Slurm jobs. A server is known by its private folder."""

import http.client
import json
import math
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from bootcamp_build import engines
from bootcamp_build.classroom import processes
from bootcamp_build.classroom.serve.spec import NODE, PORT, ServerSpec, container_name
from bootcamp_build.labkit.slurm import commands
from bootcamp_build.util import interpreter
from bootcamp_build.util.files import Private, write_atomically

COMMAND = interpreter.module("bootcamp_build.classroom.serve")

_JOB = "job"
_START_SECONDS = 180
_CONTACT_SECONDS = 60
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class ServerStatus:
    """`node` and `port` are where it last listened, if it has. A server that is `starting` runs but does not answer."""

    state: Literal["up", "starting", "queued", "down", "unknown"]
    detail: str = ""
    node: str = ""
    port: int = 0
    kernels: int = 0
    last_activity: str = ""


def start(
    orders: Mapping[Path, ServerSpec], script: str, on_progress: Callable[[str], None], queue_seconds: float = math.inf
) -> dict[Path, ServerStatus]:
    """How each was last seen, once all have answered or failed, or the queue has stood still for `queue_seconds`.

    With a batch `script`, each is a job.
    """
    stop(orders)
    last_seen: dict[Path, ServerStatus] = {}
    waiting, active, pace = list(orders), dict[Path, float](), commands.Pace()
    # More JupyterLabs than this, starting at once, only slow each other down.
    at_once, queued, moved_at = len(orders) if script else 2 * (os.cpu_count() or 1), 0, time.monotonic()
    while waiting or active:
        while waiting and len(active) < at_once:
            _start_one(waiting[0], orders[waiting[0]], script, on_progress)
            active[waiting.pop(0)] = moved_at = time.monotonic()
        time.sleep(0.1)
        if script and not pace.is_due():
            continue
        now, looks = time.monotonic(), look(list(active))
        last_seen |= looks
        for folder, seen in looks.items():
            if seen.state == "queued":
                active[folder] = now
            elif seen.state != "starting" or now - active[folder] > _START_SECONDS:
                del active[folder]
            else:
                pace.hurry()
        in_queue = [seen.detail for seen in looks.values() if seen.state == "queued"]
        queued, moved_at = len(in_queue), moved_at if len(in_queue) == queued else now
        are_all_queued = queued == len(active) > 0
        on_progress(in_queue[0] if are_all_queued else f"[{len(waiting) + len(active)} starting]")
        if are_all_queued and now - moved_at > queue_seconds:
            break
    return last_seen


def look(folders: Sequence[Path]) -> dict[Path, ServerStatus]:
    has_jobs = any((folder / _JOB).exists() for folder in folders)
    queue = commands.retry(commands.queue, lambda _: None, _CONTACT_SECONDS) if has_jobs else {}
    with ThreadPoolExecutor(32) as pool:
        return dict(zip(folders, pool.map(lambda folder: _look_at(folder, queue), folders), strict=True))


def stop(folders: Collection[Path]) -> None:
    if jobs := {folder: name for folder in folders if (name := _text(folder / _JOB))}:
        commands.retry(lambda: commands.cancel(set(jobs.values())), lambda _: None, _CONTACT_SECONDS)
        for path in (folder / name for folder in jobs for name in (_JOB, NODE, PORT)):
            path.unlink(missing_ok=True)
    local = [folder for folder in folders if (folder / processes.LOG).exists()]
    processes.stop(local)
    for folder in local:
        with suppress(OSError, ValueError, TypeError):
            if engine := ServerSpec.read(folder).engine:
                engines.remove_container(engine, container_name(folder))


def wait_for_end(folder: Path) -> None:
    while look([folder])[folder].state != "down":
        time.sleep(10 if (folder / _JOB).exists() else 1)


def failure(folder: Path, seen: ServerStatus) -> str:
    """Why a server is not up."""
    log = _text(folder / (commands.LOG if (folder / _JOB).exists() else processes.LOG))
    with suppress(OSError, ValueError):
        log = log.replace(ServerSpec.read(folder).token, "...")
    cause = f"it does not answer on port {seen.port}" if seen.state == "starting" else seen.detail or "it ended"
    ending = "\n".join(f"  {line}" for line in log.strip().splitlines()[-8:])
    return f"{cause}. Its log ends:\n{ending}" if ending else f"{cause}, and left no log; its node must see {folder}"


def _start_one(folder: Path, order: ServerSpec, script: str, on_progress: Callable[[str], None]) -> None:
    for name in (NODE, PORT, processes.LOG):
        (folder / name).unlink(missing_ok=True)
    if not script:
        replace(order, env=order.env | {processes.MARK: str(folder)}).write(folder)
        processes.start(folder, [*COMMAND, str(folder)], interpreter.HOME, interpreter.environment())
        return
    order.write(folder)
    write_atomically(folder / commands.SCRIPT, script.encode())
    write_atomically(folder / commands.LOG, Private())
    # Before sbatch is called, so that a crash loses no job.
    write_atomically(folder / _JOB, (name := commands.unique_name(f"seat-{folder.name[:3]}")).encode())
    commands.submit(folder, name, on_progress, interpreter.environment())


def _look_at(folder: Path, queue: Mapping[str, commands.Entry]) -> ServerStatus:
    job, port = _text(folder / _JOB), _text(folder / PORT)
    seen = ServerStatus("down", node=_text(folder / NODE), port=int(port) if port.isdecimal() else 0)
    if job:
        entry = queue.get(job)
        if not entry or entry.has_ended or entry.fault or entry.state == "COMPLETING":
            return replace(seen, detail=entry.fault if entry else "", node="", port=0)
        if entry.state != "RUNNING":
            return replace(seen, state="queued", detail=str(entry))
        seen = replace(seen, detail=f"job {entry.id}, {entry.time_left} left")
    elif not processes.server_of(folder):
        return seen
    with suppress(OSError, ValueError, KeyError, TypeError, OverflowError, http.client.HTTPException):
        order = ServerSpec.read(folder)
        host = seen.node if job and order.ip in _ANY_ADDRESS else _ANY_ADDRESS.get(order.ip, order.ip)
        if host and seen.port:
            with closing(http.client.HTTPConnection(host, seen.port, timeout=10)) as connection:
                connection.request("GET", "/api/status", headers={"Authorization": f"token {order.token}"})
                status = json.load(connection.getresponse())
            return replace(seen, state="up", kernels=int(status["kernels"]), last_activity=status["last_activity"])
    return replace(seen, state="starting")


def _text(path: Path) -> str:
    return commands.read_shared(path).decode(errors="replace")

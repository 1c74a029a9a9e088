"""Start, query and stop seats' servers, on any scheduler. A server is known by its private folder."""

import http.client
import json
import math
import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from bootcamp_build import installation
from bootcamp_build.backends.sandbox import find_runtime
from bootcamp_build.backends.schedulers import configs, find_scheduler, local
from bootcamp_build.classroom.serve.spec import JOB, NODE, PORT, ServerSpec, container_name, job_in
from bootcamp_build.labkit._cluster.monitor import FIRST_CONTACT_SECONDS, JobMonitor, retry
from bootcamp_build.labkit._cluster.scheduler import (
    OnProgress,
    QueueFull,
    ScheduledJob,
    SchedulerError,
    read_shared,
    unique_name,
)
from bootcamp_build.labkit._system import cpus
from bootcamp_build.labkit._system.files import Private, read_regular, write_atomically

START = installation.job_command(installation.module("bootcamp_build.classroom.serve"))

_START_SECONDS = 180
_QUEUE_FULL = "the site allows you no more jobs"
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
    specs: Mapping[Path, ServerSpec],
    kind: str,
    scripts: Mapping[Path, str],
    on_progress: OnProgress,
    secrets: Mapping[str, str],
    queue_seconds: float = math.inf,
) -> dict[Path, ServerStatus]:
    """Start servers on the scheduler `kind`, with `secrets` among their variables, and return each one's last status.

    This waits until all have answered or failed, or until the queue has stood still for `queue_seconds`.
    """
    stop(specs)
    monitor = JobMonitor(find_scheduler(kind), on_progress, installation.environment())
    waiting = list(specs)
    statuses = dict[Path, ServerStatus]()
    running_since = dict[Path, float]()
    # More JupyterLabs than this, starting at once on one machine, only slow each other down.
    at_once = 2 * cpus.available() if kind == "local" else len(specs)

    def submit_more() -> None:
        while waiting and len(monitor.jobs) < at_once:
            folder = waiting.pop(0)
            try:
                monitor.submit(_prepare(folder, specs[folder], kind), scripts[folder], secrets)
            except QueueFull:
                statuses[folder] = ServerStatus("down", _QUEUE_FULL)

    submit_more()
    queued = list[str]()
    moved_at = time.monotonic()
    for ended in monitor.watch(lambda job: job.status.state != "pending"):
        now = time.monotonic()
        jobs = monitor.jobs
        before = len(queued)
        statuses |= _ask_servers([*ended, *jobs])
        queued = [statuses[job.folder].detail for job in jobs if statuses[job.folder].state == "queued"]
        for job in list(jobs):
            state = statuses[job.folder].state
            if state == "queued":
                running_since.pop(job.folder, None)
            elif state != "starting" or now - running_since.setdefault(job.folder, now) > _START_SECONDS:
                jobs.remove(job)
        submit_more()
        moved_at = moved_at if len(queued) == before else now
        are_all_queued = len(queued) == len(jobs) > 0
        on_progress(queued[0] if are_all_queued else f"[{len(waiting) + len(jobs)} starting]")
        if are_all_queued and now - moved_at > queue_seconds:
            break
    return statuses


def statuses_of(folders: Sequence[Path]) -> list[ServerStatus]:
    statuses: dict[Path, ServerStatus] = {}
    for kind, jobs in _jobs_by_scheduler(folders).items():
        JobMonitor(find_scheduler(kind), lambda _: None).poll(jobs, FIRST_CONTACT_SECONDS)
        statuses |= _ask_servers(jobs)
    return [statuses[folder] for folder in folders]


def stop(folders: Collection[Path]) -> None:
    for kind, jobs in _jobs_by_scheduler(folders).items():
        retry(partial(find_scheduler(kind).cancel, jobs), lambda _: None, FIRST_CONTACT_SECONDS)
        for job in jobs:
            if job.name:
                for name in (JOB, NODE, PORT):
                    (job.folder / name).unlink(missing_ok=True)
            elif (job.folder / local.LocalScheduler.log_name).exists():
                with suppress(OSError, ValueError, TypeError):
                    engine = ServerSpec.read(job.folder).engine
                    if engine:
                        find_runtime(engine).remove(container_name(job.folder))


def stop_strays(under: Path, with_jobs: bool) -> int:
    """End the servers that run under a folder, even if their own records are gone. Return their number."""
    count = 0
    for scheduler in map(find_scheduler, configs() if with_jobs else ["local"]):
        # A machine may lack that scheduler.
        with suppress(SchedulerError):
            jobs = scheduler.jobs_under(under)
            scheduler.cancel(jobs)
            count += len(jobs)
    return count


def wait_for_end(folder: Path) -> None:
    while statuses_of([folder])[0].state != "down":
        time.sleep(10 if (folder / JOB).exists() else 1)


def explain_failure(folder: Path, status: ServerStatus) -> str:
    if status.detail == _QUEUE_FULL:
        return status.detail
    name, kind = job_in(folder)
    log = find_scheduler(kind).read_log(ScheduledJob(name, folder))
    with suppress(OSError, ValueError):
        log = log.replace(ServerSpec.read(folder).token, "...")
    cause = f"it does not answer on port {status.port}" if status.state == "starting" else status.detail or "it ended"
    ending = "\n".join(f"  {line}" for line in log.strip().splitlines()[-8:])
    return f"{cause}. Its log ends:\n{ending}" if ending else f"{cause}, and left no log; its node must see {folder}"


def _jobs_by_scheduler(folders: Iterable[Path]) -> dict[str, list[ScheduledJob]]:
    jobs = defaultdict(list)
    for folder in folders:
        name, kind = job_in(folder)
        jobs[kind].append(ScheduledJob(name, folder))
    return jobs


def _prepare(folder: Path, spec: ServerSpec, kind: str) -> ScheduledJob:
    for name in (NODE, PORT, local.LocalScheduler.log_name):
        (folder / name).unlink(missing_ok=True)
    if kind == "local":
        # A container's processes inherit only what the spec sets.
        replace(spec, env=spec.env | {local.MARK: str(folder)}).write(folder)
        return ScheduledJob("", folder)
    spec.write(folder)
    write_atomically(folder / find_scheduler(kind).log_name, Private())
    # Before it is submitted, so that a crash loses no job.
    name = unique_name(f"seat-{folder.name[:3]}")
    write_atomically(folder / JOB, f"{name}\n{kind}".encode())
    return ScheduledJob(name, folder)


def _ask_servers(jobs: Sequence[ScheduledJob]) -> dict[Path, ServerStatus]:
    with ThreadPoolExecutor(32) as pool:
        return dict(zip((job.folder for job in jobs), pool.map(_ask_server, jobs), strict=True))


def _read_port(folder: Path) -> int:
    """The file is in the attendee's hands. Listing its folder makes an NFS client forget that it was absent."""
    with suppress(OSError, ValueError):
        os.listdir((folder / PORT).parent)
        return int(read_regular(folder / PORT, 5)[0])
    return 0


def _ask_server(job: ScheduledJob) -> ServerStatus:
    status = job.status
    is_over = status.has_ended or status.fault or status.state == "completing"
    if job.name and is_over:
        return ServerStatus("down", status.fault if status.id else "")
    if job.name and status.state != "running":
        return ServerStatus("queued", str(status))
    node = read_shared(job.folder / NODE).decode(errors="replace")
    port = _read_port(job.folder)
    detail = f"job {status.id}, {status.time_left} left" if job.name else ""
    found = ServerStatus("down" if is_over else "starting", detail, node, port)
    with suppress(OSError, ValueError, KeyError, TypeError, OverflowError, http.client.HTTPException):
        spec = ServerSpec.read(job.folder)
        if not is_over and not os.path.isdir(spec.workspace):
            return replace(found, state="down", detail="its folder has moved")
        host = node if job.name and spec.ip in _ANY_ADDRESS else _ANY_ADDRESS.get(spec.ip, spec.ip)
        if host and found.port and not is_over:
            with closing(http.client.HTTPConnection(host, found.port, timeout=10)) as connection:
                connection.request("GET", "/api/status", headers={"Authorization": f"token {spec.token}"})
                reply = json.load(connection.getresponse())
            return replace(found, state="up", kernels=int(reply["kernels"]), last_activity=reply["last_activity"])
    return found

"""Examine other machines: pack the probe, run it on each node of a batch runner, and read the answers."""

import io
import json
import shlex
import sys
import tempfile
import time
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bootcamp_build import installation
from bootcamp_build.backends.schedulers import BatchRunnerConfig
from bootcamp_build.doctor.finding import SUGGESTION, Finding, last_line
from bootcamp_build.doctor.on_node import facts
from bootcamp_build.doctor.on_node.facts import Facts
from bootcamp_build.doctor.storage import UNSHARED_FIX
from bootcamp_build.labkit._cluster import scheduler as scheduling
from bootcamp_build.labkit._cluster.monitor import JobMonitor
from bootcamp_build.labkit._system.machine import Gpu

_MINUTES = 15
_ANY_GPU = Gpu("", "", "", "GPU", 0, "0.0", "")
_PACKAGE = installation.HOME / "bootcamp_build"


@dataclass
class ProbeResults:
    """`granted` counts each node's GPUs as the scheduler does. `silent` explains the nodes that gave no answer."""

    answers: list[Facts] = field(default_factory=list)
    silent: list[Finding] = field(default_factory=list)
    granted: dict[str, int] = field(default_factory=dict)

    def add_silent(self, node: str, message: str, fix: str, is_fault: bool = True) -> None:
        self.silent.append(Finding("node", "error" if is_fault else "warning", message, fix, node))


def probe_nodes(
    runner: BatchRunnerConfig, program: bytes, home: Path, wait: float, on_progress: scheduling.OnProgress
) -> ProbeResults:
    """Run `program` on each node. Jobs that wait are given up once none has started or ended for `wait` seconds."""
    scheduler = runner.scheduler()
    partition = scheduler.partition()
    unavailable = scheduler.unavailable_nodes()
    found = ProbeResults()
    monitor = JobMonitor(scheduler, on_progress, installation.environment())
    most_gpus = runner.most_gpus(partition)
    for node in (node for node in partition.members if node in unavailable):
        state, resume = unavailable[node]
        found.add_silent(node, f"{scheduler.title} has it as {state}", f"fix it, then run `{resume}`")
    waiting = [node for node in partition.members if node not in unavailable]
    jobs = list[scheduling.ScheduledJob]()

    def submit(node: str) -> None:
        gpus, cpus = partition.members[node]
        group = scheduling.NodeGroup((_ANY_GPU,) * gpus, cpus=cpus, memory_mib=partition.groups[0].memory_mib)
        found.granted[node] = held = int(min(gpus, most_gpus))
        header = scheduler.for_node(node).header(partition, group, 1, held, partition.capped(_MINUTES), False)
        job = scheduling.ScheduledJob(scheduling.unique_name(f"doctor-{node}"), Path(folder, node))
        jobs.append(job)
        job.folder.mkdir(exist_ok=True)
        monitor.submit(job, f"{header}exec {shlex.join([sys.executable, f'{folder}/probe.pyz'])}\n")

    def submit_more() -> None:
        while waiting:
            try:
                submit(waiting[0])
            except scheduling.ControllerUnreachable:
                raise
            except scheduling.QueueFull as error:
                if monitor.jobs:
                    return
                found.add_silent(waiting[0], f"not examined: {error}", "try again when you have fewer jobs", False)
            except scheduling.SchedulerError as error:
                found.add_silent(waiting[0], str(error), "correct the runner's settings, or narrow its nodelist")
            del waiting[0]

    with tempfile.TemporaryDirectory(dir=home, prefix="jobs-", ignore_cleanup_errors=True) as folder:
        Path(folder, "probe.pyz").write_bytes(program)
        try:
            submit_more()
            deadline = time.monotonic() + wait
            for finished in monitor.watch(lambda job: answer_in(scheduler.read_log(job))):
                # The site may let only a few of our jobs run at once.
                if finished or any(job.status.state == "running" for job in monitor.jobs):
                    deadline = time.monotonic() + wait
                elif monitor.polled_at > deadline:
                    finished = [job for job in monitor.jobs if job.status.state == "pending"]
                    monitor.jobs = [job for job in monitor.jobs if job not in finished]
                    scheduler.cancel(finished)
                for job in finished:
                    _add_answer(job, scheduler.read_log(job), found)
                if finished:
                    submit_more()
                on_progress(f"[{len(monitor.jobs) + len(waiting)} nodes to go]")
        finally:
            with suppress(scheduling.SchedulerError):
                scheduler.cancel(jobs)
    return found


def suggestion(name: str, runner: BatchRunnerConfig, answers: Sequence[Facts]) -> Finding:
    """Return the runner as it should stand in book.local.yml, as the finding's fix."""
    changes = {each.key: each for each in runner.suggestions([facts.machine for facts in answers])}
    settings = {"kind": runner.kind} | runner.model_dump(mode="json", exclude_defaults=True)
    lines = ["runners:", f"  {json.dumps(name)}:"]
    for key, value in (settings | {key: each.value for key, each in changes.items()}).items():
        reason = f"  # {' '.join(changes[key].reason.split())}" if key in changes else ""
        lines.append(f"    {key}: {json.dumps(value, ensure_ascii=False)}{reason}")
    message = "these settings would suit this site" if changes else "the runner suits this site as it is"
    return Finding(SUGGESTION, "ok", message, "\n".join(lines))


def _add_answer(job: scheduling.ScheduledJob, log: str, found: ProbeResults) -> None:
    node = job.folder.name
    status = job.status
    answer = answer_in(log)
    if answer:
        found.answers.append(replace(answer, node=node))
    elif status.state == "pending":
        fix = "ask the site about that limit" if status.fault else "try again when it is idle, or with a longer --wait"
        found.add_silent(node, f"not examined, since its job still waits ({status.reason})", fix, is_fault=False)
    elif log.strip():
        found.add_silent(node, f"its job failed: {last_line(log)}", "check the runner's modules, and Python's path")
    elif status.state in ("failed", "completed"):
        found.add_silent(node, "its job left no output, so the book's folder is not shared with it", UNSHARED_FIX)
    else:
        found.add_silent(node, status.fault, "try again")


def program(request: Mapping[str, Any]) -> bytes:
    """Pack `on_node` and labkit into one zip file that any Python from 3.10 can run."""
    folders = (_PACKAGE / "labkit", Path(facts.__file__).parent)
    paths = [_PACKAGE / "__init__.py", _PACKAGE / "doctor" / "__init__.py"]
    paths += [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    files = {path.relative_to(installation.HOME).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    files["__main__.py"] = f"from {facts.__name__} import report\nreport({dict(request)!r})\n"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def answer_in(output: str) -> Facts | None:
    """Parse the answer in a probe's output, if there is one."""
    try:
        lines = [line.removeprefix(facts.MARK) for line in output.splitlines() if line.startswith(facts.MARK)]
        return TypeAdapter(Facts).validate_python(json.loads(lines[-1]))
    except (ValueError, IndexError):
        return None

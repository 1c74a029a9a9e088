"""Examine every node of a Slurm runner, with one job on each that holds all its GPUs."""

import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bootcamp_build.doctor import probe
from bootcamp_build.doctor.finding import Finding, last_line
from bootcamp_build.doctor.on_node.facts import Facts
from bootcamp_build.doctor.storage import UNSHARED_FIX
from bootcamp_build.labkit.slurm import Settings, commands, nodes, script
from bootcamp_build.labkit.slurm.commands import Entry, SlurmError
from bootcamp_build.util import interpreter

_MINUTES = 15


@dataclass
class ProbeResults:
    """`granted` counts each node's GPUs as Slurm does. `silent` explains the nodes that gave no answer."""

    answers: list[Facts] = field(default_factory=list)
    silent: list[Finding] = field(default_factory=list)
    granted: dict[str, int] = field(default_factory=dict)

    def miss(self, node: str, message: str, fix: str, is_fault: bool = True) -> None:
        self.silent.append(Finding("node", "error" if is_fault else "warning", message, fix, node))


def examine(
    settings: Settings, program: bytes, home: Path, wait: float, on_progress: Callable[[str], None]
) -> ProbeResults:
    """A job that has not started after `wait` seconds is given up."""
    partition, found = nodes.partition(settings), ProbeResults()
    folder, jobs = Path(tempfile.mkdtemp(dir=home, prefix="jobs-")), dict[str, str]()
    (folder / "probe.pyz").write_bytes(program)
    out_of_use = nodes.out_of_use()
    try:
        for node, (gpus, cpus) in partition.members.items():
            found.granted[node] = gpus
            if node in out_of_use:
                fix = f"mend it, then run `scontrol update NodeName={node} State=RESUME`"
                found.miss(node, f"Slurm has it as {out_of_use[node]}", fix)
                continue
            (folder / node).mkdir()
            kind = nodes.Nodes((nodes.gpu_of_type(""),) * gpus, cpus=cpus)
            own = {**settings, "options": [*settings.get("options", ()), f"--nodelist={node}"]}
            minutes = min(_MINUTES, partition.most_minutes or _MINUTES)
            head = script.head(own, partition, kind, 1, gpus, minutes, may_share=False)
            run = shlex.join([sys.executable, str(folder / "probe.pyz")])
            (folder / node / commands.SCRIPT).write_text(f"{head}exec {run}\n", encoding="utf-8")
            jobs[node] = commands.unique_name(f"doctor-{node}")
            try:
                commands.submit(folder / node, jobs[node], on_progress, interpreter.environment())
            except commands.ControllerUnreachable:
                raise
            except SlurmError as error:
                del jobs[node]
                found.miss(node, str(error), "correct the runner's settings, or narrow its nodelist")
        _collect(dict(jobs), folder, time.monotonic() + wait, found, on_progress)
    finally:
        with suppress(SlurmError):
            commands.cancel(list(jobs.values()))
        shutil.rmtree(folder, ignore_errors=True)
    return found


def _collect(
    jobs: dict[str, str], folder: Path, deadline: float, found: ProbeResults, on_progress: Callable[[str], None]
) -> None:
    pace, ended_at = commands.Pace(), dict[str, float]()
    while jobs:
        time.sleep(0.2)
        queue = commands.retry(commands.queue, on_progress) if pace.is_due() else None
        for node, name in list(jobs.items()):
            log = commands.read_log(folder / node).decode(errors="replace")
            if answer := probe.answer_in(log):
                found.answers.append(replace(answer, node=node))
            elif queue is None:
                continue
            elif (entry := queue.get(name, Entry("", "UNKNOWN"))).has_ended:
                lag = commands.FILE_LAG_SECONDS if entry.state == "COMPLETED" else 5
                if time.monotonic() - ended_at.setdefault(node, time.monotonic()) < lag:
                    pace.hurry()
                    continue
                if log.strip():
                    found.miss(
                        node, f"its job failed: {last_line(log)}", "check the runner's modules, and Python's path"
                    )
                elif entry.state in ("FAILED", "COMPLETED"):
                    found.miss(node, "its job left no output, so the book's folder is not shared with it", UNSHARED_FIX)
                else:
                    found.miss(node, entry.fault, "try again")
            elif entry.state == "PENDING" and (entry.fault or time.monotonic() > deadline):
                fix = "try again when it is idle, or with a longer --wait"
                found.miss(node, f"not examined, since its job still waits ({entry.reason})", fix, bool(entry.fault))
            else:
                continue
            del jobs[node]
        on_progress(f"[{len(jobs)} nodes to go]")

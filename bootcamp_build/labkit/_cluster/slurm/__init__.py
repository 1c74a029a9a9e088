"""Submit and follow Slurm's jobs. This is in labkit because attendees' notebooks submit jobs too."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess

from ..._system.subprocesses import capture
from .. import monitor, scheduler
from ..scheduler import JobStatus, NodeGroup, OnProgress, Partition, ScheduledJob, SchedulerError
from . import commands, nodes, script
from .commands import call

_OF_A_JOB = ("SLURM_", "SLURMD_", nodes.NODE_GPUS_VARIABLE)


class SlurmScheduler(scheduler.BatchScheduler):
    title = "Slurm"
    log_name = "slurm.log"

    def submit(self, job: ScheduledJob, env: Mapping[str, str], on_progress: OnProgress) -> JobStatus:
        # Absolute, because Slurm would put the folder in front and then take a % in its path for a pattern.
        log = str(job.folder.absolute() / self.log_name).replace("%", "%%")
        may_be_queued = False

        def attempt() -> JobStatus:
            nonlocal may_be_queued
            if may_be_queued and (status := commands.squeue().get(job.name)):
                return status
            may_be_queued = True
            options = ["--parsable", f"--job-name={job.name}", f"--output={log}"]
            reply = call("sbatch", *options, scheduler.SCRIPT, cwd=job.folder, env=env)
            # A site's wrapper may print lines of its own, and a federation adds ";cluster".
            id = re.search(r"^(\d+)(;.*)?$", reply, re.M)
            if not id:
                raise SchedulerError(f"sbatch gave no job id: {reply.strip()}")
            return JobStatus(id[1])

        return monitor.retry(attempt, on_progress)

    def poll(self, jobs: Sequence[ScheduledJob]) -> list[JobStatus]:
        queue = commands.squeue()
        return [queue.get(job.name) or commands.sacct(job.name, job.status.id) for job in jobs]

    def cancel(self, jobs: Sequence[ScheduledJob]) -> None:
        queue = commands.squeue() if jobs else {}
        ids = [status.id for job in jobs if (status := queue.get(job.name)) and not status.has_ended]
        if ids:
            call("scancel", "--quiet", *ids)

    def jobs_under(self, folder: Path) -> list[ScheduledJob]:
        table = call("squeue", "--noheader", "--all", f"--user={os.getuid()}", "--format=%j|%Z")
        jobs = (ScheduledJob(name, Path(place)) for name, place in re.findall(r"^(.*?)\|(.*)", table, re.M))
        return [job for job in jobs if job.folder.is_relative_to(folder)]

    def partition(self) -> Partition:
        return nodes.partition(self.settings)

    def header(
        self, partition: Partition, group: NodeGroup, nodes: int, gpus: int, minutes: int, may_share: bool = True
    ) -> str:
        return script.header(self.settings, partition, group, nodes, gpus, minutes, may_share)

    def for_node(self, node: str) -> "SlurmScheduler":
        return SlurmScheduler({**self.settings, "options": [*self.settings.get("options", ()), f"--nodelist={node}"]})

    def exporting(self, names: Sequence[str]) -> "SlurmScheduler":
        def widened(option: str) -> str:
            kept = [each for each in option.removeprefix("--export=").split(",") if each not in ("NONE", "NIL")]
            return f"--export={','.join([*kept, *names])}" if names and option.startswith("--export=") else option

        return SlurmScheduler({**self.settings, "options": list(map(widened, self.settings.get("options", ())))})

    def unavailable_nodes(self) -> dict[str, tuple[str, str]]:
        table = call("sinfo", "--noheader", "--all", "--Node", "--format=%N|%T|%E")
        return {
            node: (f"{state} ({reason})", f"scontrol update NodeName={node} State=RESUME")
            for node, state, reason in re.findall(r"^(.*?)\|(.*?)\|(.*)", table, re.M)
            if re.match(r"down|drain|fail|inval|.*\*", state)
        }

    def node_starts(self) -> dict[str, str]:
        # BootTime is worked out from the uptime, and may waver by a second.
        table = call("scontrol", "--all", "--oneliner", "show", "node")
        return dict(re.findall(r"^NodeName=(\S+) .*?\bSlurmdStartTime=(\d\S+)", table, re.M))

    def allocation(self) -> scheduler.Allocation:
        variables = {name: value for name, value in os.environ.items() if name.startswith(_OF_A_JOB)}
        count, cpus = (int(variables.get(name) or 1) for name in ("SLURM_JOB_NUM_NODES", "SLURM_CPUS_PER_TASK"))
        return scheduler.Allocation(variables.get("SLURMD_NODENAME", ""), count, cpus, variables)

    def counts_gpus(self) -> bool:
        return nodes.NODE_GPUS_VARIABLE not in os.environ

    def granted_gpus(self) -> dict[str, int]:
        return nodes.granted_gpus()

    def run_on_each_node(self, command: str, timeout: float) -> "CompletedProcess[str]":
        count = self.allocation().nodes
        if count > 1:
            # With no GPU count of its own, a step gets all that the job has on each node.
            command = f"exec {script.srun(count, 0)} bash -c {shlex.quote(command)}"
        return capture(["bash", "-c", command], env=commands.for_other_nodes(os.environ), timeout=timeout)

    def node_address(self) -> str:
        # A node's name in Slurm need not be a host's name.
        name = self.allocation().node
        with suppress(SchedulerError):
            if name and (found := re.search(r"\bNodeAddr=(\S+)", call("scontrol", "show", "node", name))):
                return found[1]
        return name or super().node_address()

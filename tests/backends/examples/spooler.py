"""The least that a batch scheduler needs. This one has one node, and starts each job at once."""

import shlex
from typing import Literal

from bootcamp_build.backends.schedulers import BatchRunnerConfig
from bootcamp_build.backends.schedulers.local import LocalScheduler
from bootcamp_build.labkit._cluster.scheduler import BatchScheduler, NodeGroup, Partition


class Spooler(BatchScheduler):
    title, log_name = "Spooler", LocalScheduler.log_name

    def submit(self, job, env, on_progress):
        return LocalScheduler().submit(job, env, on_progress)

    def poll(self, jobs):
        return LocalScheduler().poll(jobs)

    def cancel(self, jobs):
        LocalScheduler().cancel(jobs)

    def partition(self):
        return Partition(self.settings["queue"], (NodeGroup(cpus=2),), members={"node1": (0, 2)})

    def header(self, partition, group, nodes, gpus, minutes, may_share=True):
        return f"#!/bin/bash\nexport QUEUE={shlex.quote(partition.name)}\n"


class SpoolerConfig(BatchRunnerConfig):
    scheduler_class = Spooler

    kind: Literal["spooler"]
    queue: str


CONFIG = SpoolerConfig

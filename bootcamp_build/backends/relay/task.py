"""Run one of Slurm's tasks, or a job's script, inside the image that asked for it."""

import json
import os
import re
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bootcamp_build.backends.engines import Container, container_gpus
from bootcamp_build.backends.relay import TASK_VARIABLE, ContainerSpec
from bootcamp_build.labkit._cluster.slurm.commands import is_in_a_step
from bootcamp_build.labkit._system.files import short_temporary_folder
from bootcamp_build.labkit._system.machine import visible_gpus
from bootcamp_build.labkit._system.subprocesses import popen

_OF_A_TASK = re.compile(r"SLURMD?_.*|PMIX?_.*|LABKIT_NODE_GPUS")
_OF_A_CONTAINER = re.compile(r"(APPTAINER|SINGULARITY)_.*|NVIDIA_VISIBLE_DEVICES|HOSTNAME|(OLD)?PWD")
# Slurm may kill us outright, and Docker's container would live on. So it watches a pipe that only we hold open.
_START = """\
lifeline=$1 folder=$2
shift 2
cd "$folder" || exit
"$@" &
task=$!
(read -r _ <"$lifeline"; kill "$task") 2>/dev/null &
wait "$task"
status=$?
kill $! 2>/dev/null
exit "$status"
"""


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    task = json.loads(os.environ.pop(TASK_VARIABLE))
    spec = replace(ContainerSpec.from_json(task["spec"]), settings=None)
    variables = {
        name: value
        for name, value in task["env"].items()
        if not _OF_A_TASK.fullmatch(name) and not _OF_A_CONTAINER.fullmatch(name)
    }
    variables |= {name: value for name, value in os.environ.items() if _OF_A_TASK.fullmatch(name)}
    # With it, the task could submit any job as us.
    variables.pop("SLURM_JWT", None)
    with tempfile.TemporaryDirectory(prefix="bc-", dir=short_temporary_folder(), ignore_cleanup_errors=True) as scratch:
        lifeline = f"{scratch}/lifeline"
        os.mkfifo(lifeline)
        os.open(lifeline, os.O_RDWR)
        gpus = container_gpus([gpu.uuid for gpu in visible_gpus()])
        # The variables that the entrypoint sets come from the container that asked.
        container = Container(scratch, gpus, [scratch], skips_entrypoint=True)
        variables |= {"HOME": scratch, "TMPDIR": scratch}
        arguments = [lifeline, task["cwd"], *task["command"]]
        command = spec.command(_START, arguments, container, variables, Path(scratch), with_slurm=not is_in_a_step())
        status = popen(command, stderr=None).wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())

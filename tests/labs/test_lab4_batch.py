"""The check of lab4's batch script accepts other right scripts, and names likely mistakes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from lab_sources import LABS, import_from_lab
from support import copy_of_course, program

pytestmark = pytest.mark.slow
batch = import_from_lab("lab4", "src.checks.batch")
OURS = (LABS / "lab4/src/job.sbatch").read_text()
SHORT_OPTIONS = """#!/bin/bash
#SBATCH -N 2 -n 2 -c 8  # eight CPUs
#SBATCH --gres=gpu:h100:4
#SBATCH -t 00:10:00 --job-name gpt
module load cuda
srun -K -c 8 python -m torch.distributed.run --nnodes 2 --nproc_per_node gpu \\
    --rdzv_backend c10d --rdzv_endpoint "$(hostname):29500" -m src.where
"""
NUMBERED_BY_SLURM = (
    OURS.partition("set -euo")[0]
    + """export HEAD=$(srun -N1 -n1 hostname)
srun --kill-on-bad-exit=1 bash -c \\
    'torchrun --nnodes=2 --nproc-per-node=4 --node-rank=$SLURM_NODEID --master-addr=$HEAD -m src.where'
"""
)


@pytest.fixture
def judge(tmp_path):
    def judge(script):
        (tmp_path / "job.sbatch").write_text(script)
        batch.judge(str(tmp_path / "job.sbatch"))

    return judge


@pytest.mark.parametrize("script", [SHORT_OPTIONS, NUMBERED_BY_SLURM], ids=["short options", "numbered by Slurm"])
def test_a_right_script_passes(judge, script, capsys):
    judge(script)
    assert capsys.readouterr().out.endswith("Correct.\n")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("--gpus-per-node=4", "--gpus=8", "seven and one"),
        ("--ntasks-per-node=1", "--ntasks-per-node=4", "one task on each node"),
        ("#SBATCH --nodes", "echo start\n#SBATCH --nodes", "after the first command"),
        ("#SBATCH --cpus-per-task=8", "", "eight CPUs"),
        ("#SBATCH --time=10", "", "time limit"),
        ('srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK"', "", "Put srun in front"),
        ("--kill-on-bad-exit", "", "when one node fails"),
        ("${hosts[0]}", "localhost", "waits for itself"),
        ("${hosts[0]}", "$SLURM_JOB_NODELIST", "name of one of the job's nodes"),
        (" % 10000", "", "port 1007654"),
        ("20000 + ", "", "port 0"),
        ("--time=10", "--time=10:00:00", "at most ten minutes"),
        ("--time=10", "--time=10m", "at most ten minutes"),
        ('="$SLURM_CPUS_PER_TASK"', "=1", "other CPUs"),
        ('"$SLURM_JOB_NODELIST"', "LIST", "host is 'LIST'"),
        ('"${hosts[0]}:$port"', "${hosts[*]}:$port", "Keep only the first"),
        ("    -m src", "    python -m src", "Leave out `python`"),
        ("--rdzv-backend=c10d", "", "numbers the nodes"),
        ("--nproc-per-node", "--ranks-per-node", "torchrun would refuse"),
        ("SLURM_GPUS_ON_NODE", "SLURM_GPUS", "SLURM_GPUS: unbound variable"),
    ],
)
def test_a_mistake_is_named(judge, old, new, message):
    assert old in OURS
    with pytest.raises(AssertionError, match=message):
        judge(OURS.replace(old, new))


def test_slurm_runs_our_script_and_refuses_one_that_the_stand_ins_pass(tmp_path, cluster):
    book = copy_of_course(tmp_path, cluster).runner(partition="gpu")
    book("render", "lab4")
    lab = book.build / "solutions/lab4"
    subprocess.run([program("shellcheck"), lab / "src/job.sbatch", lab / "src/checks/stand_ins.sh"], check=True)
    env = {"LABKIT_RANKS_ON": "cpu", "PATH": f"{Path(sys.executable).parent}:{book.env['PATH']}"}
    cluster("sbatch", "--wait", "src/job.sbatch", cwd=lab, env=env)
    ranks = [json.loads(path.read_text()) for path in sorted(lab.glob("reports/where.*.json"))]
    assert [(each["host"], each["local"]) for each in ranks] == [(f"gpu00{1 + n // 4}", n % 4) for n in range(8)]

    (lab / "greedy.sbatch").write_text(OURS.replace("--time=10", "--time=10 --mem=100T"))
    code = "from src.checks import batch\nbatch.judge('src/job.sbatch', True)\n"
    code += "try: batch.judge('greedy.sbatch', True)\nexcept AssertionError as error: print(error)"
    said = cluster(sys.executable, "-c", code, cwd=lab, env=env | {"PYTHONPATH": ".."})
    assert ("$ sbatch --test-only" in said, said.count("Correct."), "Slurm would refuse" in said) == (True, 1, True), (
        said
    )

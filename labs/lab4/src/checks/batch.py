"""Check a batch script: read its #SBATCH lines, run the rest against stand-ins, and ask Slurm where there is one."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from torch.distributed.run import get_args_parser

from labkit import resources
from labkit.tiers import fitting

NODES, GPUS, CPUS, MINUTES, HOSTS = 2, 4, 8, 10, ["gpu017", "gpu018"]
# Between them, these show a port that can be too low or too high.
_JOB_IDS = (987654, 1000000, 65534)
_OPTIONS = ("--nodes -N", "--ntasks -n", "--ntasks-per-node", "--cpus-per-task -c", "--time -t", "--gpus -G")
_GPU_OPTIONS = ("--gpus-per-node", "--gpus-per-task", "--gres")


def judge(path: str, on_a_cluster: bool = False) -> None:
    script = Path(path).read_text()
    _check_request(script)
    for job_id in _JOB_IDS:
        _check_launch(path, job_id)
    if on_a_cluster and (site := _site_options()):
        _ask_slurm(path, site)
    else:
        print("No Slurm with two nodes of four GPUs was found, so only the stand-ins have tried the script.")
    print("Correct.")


def _check_request(script: str) -> None:
    assert "YOUR CODE HERE" not in script, "Replace both stubs in the script with your own lines."
    header = re.match(r"([ \t]*(#.*)?\n)*", script)[0]
    assert not re.search("^#SBATCH", script[len(header) :], re.M), (
        "Slurm ignores #SBATCH lines after the first command."
    )
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for names in (*_OPTIONS, *_GPU_OPTIONS):
        parser.add_argument(*names.split(), nargs="?")
    lines = re.findall("^#SBATCH (.*)", header, re.M)
    asked, _ = parser.parse_known_args([word for line in lines for word in shlex.split(line, comments=True)])

    assert asked.nodes == str(NODES), "Ask for two nodes, on a line that starts with #SBATCH."
    assert not asked.gpus, "--gpus leaves the split to Slurm, which may give you seven and one. Ask for GPUs per node."
    is_one_each = asked.ntasks_per_node in ("1", None) and asked.ntasks in ("2", None)
    assert is_one_each, "Ask for one task on each node. torchrun starts the ranks."
    gpus = asked.gpus_per_node or asked.gpus_per_task or (asked.gres if str(asked.gres).startswith("gpu:") else "")
    assert gpus.split(":")[-1] == str(GPUS), "Ask for four GPUs on each node."
    assert asked.cpus_per_task == str(CPUS), "Give each task eight CPUs. By default, its ranks all share one."
    assert asked.time, "Give a time limit. A short job starts sooner, and a hung one ends."
    limit = re.fullmatch(r"(?:(?:0-)?0+:(?=\d+:))?(\d+)(?::(\d+))?", asked.time)
    minutes = int(limit[1]) + int(limit[2] or 0) / 60 if limit else 0
    assert 0 < minutes <= MINUTES, "Ask for at most ten minutes, as a plain number or as HH:MM:SS."


def _check_launch(path: str, job_id: int) -> None:
    started, options = _rehearse(path, job_id)
    assert started, "The script never starts torchrun."
    assert sorted(host for host, _ in started) == HOSTS, (
        "torchrun must start once on each node. Put srun in front of it."
    )
    assert re.search(r"(^|\s)(--kill-on-bad-exit|-K)(?!=?0)", options), "Have srun end the job when one node fails."
    cpus = re.findall(r"(?:--cpus-per-task|\s-c)=?(\d+)", options)
    assert cpus[-1:] in ([], [str(CPUS)]), "srun gives its task other CPUs than the job asked for."
    for _, given in started:
        assert HOSTS[1] not in given.training_script, "The endpoint holds the names of both nodes. Keep only the first."
        assert "python" not in given.training_script, "Leave out `python`. torchrun starts that itself."
        host, port = given.rdzv_endpoint.partition(":")[::2] if given.rdzv_endpoint else (given.master_addr, "")
        assert given.nnodes in ("2", "2:2") and not given.standalone, "Tell torchrun that the job has two nodes."
        assert given.nproc_per_node in (str(GPUS), "gpu", "auto"), "torchrun must start one rank for each GPU."
        assert host not in ("localhost", "127.0.0.1"), "With no endpoint, or localhost, each node waits for itself."
        assert host in HOSTS, f"The endpoint's host is {host!r}. It must be the name of one of the job's nodes."
        assert not port or 1024 <= int(port) < 65536, f"Job {job_id} would get port {port}. Stay from 1024 to 65535."
        assert (given.module, given.training_script) == (True, "src.where"), "End the command with: -m src.where"
    endpoints = {(given.rdzv_endpoint, given.master_addr, given.master_port) for _, given in started}
    assert len(endpoints) == 1, "The nodes are given different endpoints, so they will never meet."
    is_numbered = {(host, given.node_rank) for host, given in started} == set(zip(HOSTS, (0, 1), strict=True))
    assert started[0][1].rdzv_backend == "c10d" or is_numbered, "Add --rdzv-backend=c10d, which numbers the nodes."


def _rehearse(path: str, job_id: int) -> tuple[list[tuple[str, argparse.Namespace]], str]:
    """Return what each node's torchrun would be given, and srun's options."""
    job = {"JOB_ID": job_id, "JOB_NODELIST": "gpu[017-018]", "JOB_NUM_NODES": NODES, "GPUS_ON_NODE": GPUS}
    job |= {"JOBID": job_id, "NODELIST": job["JOB_NODELIST"], "NNODES": NODES, "NTASKS": NODES}
    job |= {"GPUS_PER_NODE": GPUS, "CPUS_PER_TASK": CPUS, "NODEID": 0, "PROCID": 0, "SUBMIT_DIR": os.getcwd()}
    with tempfile.TemporaryDirectory() as folder:
        env = {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}
        env |= {f"SLURM_{name}": str(value) for name, value in job.items()}
        env |= {"BASH_ENV": str(Path(__file__).with_name("stand_ins.sh")), "SEEN": folder, "SLURMD_NODENAME": HOSTS[0]}
        done = subprocess.run(["bash", path], env=env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, f"The script stopped: {done.stderr.strip()}"
        calls = [each.read_text().split("\0")[:-1] for each in sorted(Path(folder).glob("torchrun.*"))]
        options = " ".join(each.read_text() for each in Path(folder).glob("srun"))
    parser = get_args_parser()
    parser.error = _refuse
    return [(host, parser.parse_args(words)) for host, *words in calls], options


def _refuse(message: str) -> None:
    raise AssertionError(f"torchrun would refuse its arguments: {message}")


def _site_options() -> list[str]:
    """Return what sbatch needs on this site, or nothing if it could not grant even a right request."""
    slurm = resources.scheduler()
    # An image may lack Slurm's commands, and a site that does not count its GPUs refuses any request for them.
    if not shutil.which("sbatch") or slurm.settings.get("node_gpus"):
        return []
    partition = slurm.partition()
    settings = {**slurm.settings, "partition": partition.name}
    options = [
        f"--{key}={settings[key]}" for key in ("partition", "account", "qos", "reservation") if settings.get(key)
    ]
    return options if fitting({"nodes": NODES, "gpus": GPUS}, partition.groups) else []


def _ask_slurm(path: str, site: list[str]) -> None:
    command = ["sbatch", "--test-only", *site, path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"Slurm would refuse the job: {done.stderr.strip()}"
    print(f"$ {shlex.join(command)}\n{done.stderr.strip()}")

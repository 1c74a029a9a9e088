"""Start a script as several ranks: one on each GPU of each node, or as a rehearsal of that."""

import os
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from . import commands

_PLACE_VARIABLE = "LABKIT_RANKS_ON"
_FREE_PORT = """python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'"""
# By its own name for itself, which is how torchrun knows that it is the one to listen.
_FREE_ENDPOINT = (
    """python3 -c 'import socket as s; print(s.gethostname(), s.create_server(("", 0)).getsockname()[1], sep=":")'"""
)


class _Place(NamedTuple):
    nodes: int
    gpus: int
    remark: str = ""


def launch(
    script: str,
    ranks: int,
    on: str | None = None,
    under: str = "",
    *,
    nodes: int = 1,
    each_under: str = "",
    env: Mapping[str, str] | None = None,
    minutes: int = commands.DEFAULT_MINUTES,
) -> None:
    """Print the commands that start `script`, with its arguments, as `ranks` ranks on each node. Then run them.

    `on` is "gpus", "cpu-nodes" (gloo, on real nodes), "one-gpu" or "cpu"; by default, the first that can be had.
    `under` is a command to put in front of torchrun, and `each_under` in front of each rank, such as `nsys profile`.
    """
    places = {
        "gpus": _Place(nodes, ranks),
        "cpu-nodes": _Place(nodes, 0, "the nodes are real, but use gloo on their CPUs, so this says nothing of GPUs"),
        "one-gpu": _Place(1, 1, "the ranks share one GPU, so their timings say nothing of bandwidth or scaling"),
        "cpu": _Place(1, 0, "the ranks use gloo on the CPU, so their timings say nothing of GPUs"),
    }
    if on is None:
        offered = (name for name in places if nodes > 1 or name != "cpu-nodes")
        on = next(name for name in offered if commands.route(*places[name][:2]))
    if on not in places:
        raise ValueError(f"on={on!r} is not one of {', '.join(places)}")
    place = places[on]
    if place.remark:
        print(f"Rehearsal: {place.remark}." + (" One machine plays all the nodes." if place.nodes < nodes else ""))
    cores = commands.cpus_on_each_node(place.nodes, place.gpus) * place.nodes
    variables = {_PLACE_VARIABLE: on, "OMP_NUM_THREADS": str(max(1, cores // (ranks * nodes))), **(env or {})}

    program = f"--no-python {each_under} python3 {script}" if each_under else script
    if place.nodes > 1:
        body = _across_nodes(program, ranks, nodes, place.gpus, under)
        commands.run_script(body, place.nodes, place.gpus, variables, minutes)
    else:
        commands.run(_on_one_machine(program, ranks, nodes, under), place.gpus, variables, minutes)


def _across_nodes(program: str, ranks: int, nodes: int, gpus: int, under: str) -> str:
    """Return the commands that start `program` inside a Slurm job."""
    torchrun = _torchrun(program, ranks, nodes, '"$endpoint"', under)
    overlap = " --overlap" * commands.needs_overlap(nodes, gpus)
    return "\n".join([
        'head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)',
        f'endpoint=$(srun{overlap} --export=ALL --nodes=1 --ntasks=1 --nodelist="$head" \\',
        f"    {_FREE_ENDPOINT})",
        f'{commands.srun(nodes, gpus)} --nodelist="$head" \\\n    {torchrun}',
    ])  # fmt: skip


def rank_device() -> str:
    """Return this rank's device. Call it before `init_process_group`. It works under a plain torchrun too."""
    place = os.environ.get(_PLACE_VARIABLE, "gpus")
    if place == "one-gpu":
        # NCCL refuses two ranks on one GPU, unless it believes them to be on different hosts.
        os.environ.update(NCCL_HOSTID=f"rank-{os.environ['RANK']}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    return {"gpus": f"cuda:{os.environ.get('LOCAL_RANK', '0')}", "one-gpu": "cuda:0"}.get(place, "cpu")


def _on_one_machine(program: str, ranks: int, nodes: int, under: str) -> str:
    if nodes == 1:
        # --standalone has the system choose free ports, so attendees who share a node do not collide.
        return f"{under} torchrun --standalone --local-addr=127.0.0.1 --nproc-per-node={ranks} {program}".lstrip()
    options = '--local-addr=127.0.0.1 --rdzv-conf=is_host="$((node == 0))"'
    torchrun = _torchrun(f"{options} \\\n    {program}", ranks, nodes, '"127.0.0.1:$port"', under)
    return "\n".join([
        f"port=$({_FREE_PORT})",
        "trap 'trap \"\" TERM; kill 0; exit 1' USR1  # when one node fails, stop them all",
        f"for node in {shlex.join(map(str, range(nodes)))}; do",
        f"    {torchrun} || kill -USR1 $$ &",
        "done",
        "wait",
    ])  # fmt: skip


def _torchrun(program: str, ranks: int, nodes: int, endpoint: str, under: str) -> str:
    shape = f"--nnodes={nodes} --nproc-per-node={ranks}"
    return f"{under} torchrun {shape} --rdzv-backend=c10d --rdzv-endpoint={endpoint} \\\n    {program}".lstrip()

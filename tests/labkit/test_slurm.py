"""An attendee's notebook on a cluster: from the login node, and inside a job."""

import json
import re
import shlex
import signal
import subprocess
import sys
from collections import Counter

import pytest
from support import cell, front, wait_for

from bootcamp_build.labkit._cluster.slurm import SlurmScheduler, nodes

RANK = """import os
os.system('echo rank $RANK $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES ${SITE-None}')
"""


@pytest.fixture
def notebook(slurm_book):
    """Starts Python as a kernel would be, in the rendered workspace."""
    slurm_book.runner(partition="gpu", env={"SITE": "ours"}).write({"labs/lab1/rank.py": RANK})
    slurm_book.lessons(a=cell("1"))("render")

    def start(code, *inside):
        start_up = "import signal, sys; signal.signal(2, signal.default_int_handler); sys.path[0] = '..'; import labkit"
        command = [
            *slurm_book.cluster.as_teacher(slurm_book.root.parent),
            *inside,
            sys.executable,
            "-c",
            f"{start_up}\n{code}",
        ]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(
            command, cwd=slurm_book.build / "workspace/lab1", env=slurm_book.env, text=True, **pipes
        )

    return start


def ranks_in(text):
    return sorted(line.split()[2:] for line in text.splitlines() if line.startswith("rank "))


@pytest.mark.slow
@pytest.mark.parametrize(
    "inside",
    [
        [],
        ["salloc", "--nodes=2", "--gres=gpu:h100:2"],
        ["srun", "--nodes=2", "--gpus-per-node=2", "bash", "-c", '[ "$SLURM_NODEID" != 0 ] || exec "$@"', "-"],
        ["salloc", "--nodes=2", "--gpus-per-node=2", "env", "SLURM_EXPORT_ENV=NONE"],
    ],
    ids=["login node", "salloc", "a step", "a narrow export"],
)
def test_one_launch_reaches_both_nodes_from_anywhere(notebook, cluster, inside):
    before = len(cluster.jobs("all"))
    text = notebook("labkit.launch('rank.py', 2, nodes=2)", *inside).communicate()[0]
    site = "None" if inside else "ours"
    assert ranks_in(text) == [[node, "0,1", site] for node in ("gpu001", "gpu001", "gpu002", "gpu002")], text
    assert ("$ sbatch" in text, "Rehearsal" in text, len(cluster.jobs("all"))) == (not inside, False, before + 1)


@pytest.mark.slow
def test_a_command_gets_the_gpus_of_the_other_socket_or_says_why_not(notebook):
    code, shape = "labkit.run('echo got $CUDA_VISIBLE_DEVICES', gpus=8)", ["--gres=gpu:8", "--cpus-per-task=4"]
    assert "\ngot 0,1,2,3,4,5,6,7\n" in notebook(code, "salloc", *shape).communicate()[0]
    assert "passes on only 4 of the 8 GPUs" in notebook(code, "srun", *shape).communicate()[0]


@pytest.mark.slow
def test_threads_follow_the_jobs_cpus(notebook, slurm_book):
    slurm_book.write({"labs/lab1/threads.py": "import os; os.system('echo threads $OMP_NUM_THREADS')"})("render")
    assert "\nthreads 4\n" in notebook("labkit.launch('threads.py', 2)").communicate()[0]
    show = "import os; print(os.cpu_count(), os.environ['OMP_NUM_THREADS'])"
    code = f"labkit.start(); {show}; os.system({shlex.join([sys.executable, '-c', show])!r})"
    assert notebook(code, "srun", "--quiet", "--cpus-per-task=1").communicate()[0] == "1 1\n" * 2


@pytest.mark.slow
def test_twenty_cells_at_once_share_eight_gpus(notebook, slurm_book, cluster, tmp_path):
    slurm_book.runner(nodelist="gpu001")("render")
    hold = f"mkdir {tmp_path}/gpu$CUDA_VISIBLE_DEVICES; echo cell N on $CUDA_VISIBLE_DEVICES"
    hold += f"; until [ -e {tmp_path}/go ]; do sleep 0.2; done; rmdir {tmp_path}/gpu$CUDA_VISIBLE_DEVICES"
    cells = [notebook(f"labkit.run({hold.replace(' N ', f' {index} ')!r}, gpus=1)") for index in range(20)]
    wait_for(lambda: Counter(cluster.jobs(field="%T")) == {"RUNNING": 8, "PENDING": 12})
    (tmp_path / "go").touch()
    texts = [each.communicate()[0] for each in cells]
    assert [each.returncode for each in cells] == [0] * 20, texts
    said = [[line.split()[1] for line in text.splitlines() if line.startswith("cell ")] for text in texts]
    assert said == [[str(index)] for index in range(20)]
    assert (cluster.jobs(), list(slurm_book.build.glob("workspace/.labkit/*"))) == ([], [])


@pytest.mark.slow
def test_output_streams_and_an_interrupt_cancels_only_that_job(notebook, cluster):
    other = cluster.submit()
    process = notebook("labkit.run('echo early; sleep 600', gpus=1)")
    assert "early\n" in process.stdout
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate()[0]
    assert cluster.jobs() == [other]


@pytest.mark.slow
def test_a_job_that_fails_raises_after_its_last_words(notebook):
    text = notebook("labkit.run('printf unfinished; false | cat', gpus=1)").communicate()[0]
    assert "\nunfinished" in text
    assert text.endswith(" failed\n")
    assert "neither this machine nor Slurm" in notebook("labkit.run('true', gpus=9)").communicate()[0]


@pytest.mark.slow
def test_a_login_node_borrows_only_the_tiers_that_are_launched(notebook, slurm_book):
    tiers = "tiers: [{{name: gpu, needs: {}, launched: {}}}, {{name: cpu}}]"
    slurm_book.lessons(
        in_kernel=front(tiers.format("{gpus: 1}", "false")),
        launched=front(tiers.format("{gpus: 4, tools: [sh]}", "true")),
        no_tool=front(tiers.format("{nodes: 2, tools: [absent]}", "false")),
    )("build", "--no-run", "--no-site")
    text = " ".join(notebook("labkit.what_can_run()").communicate()[0].split())
    assert "in_kernel runs reduced, on tier cpu (tier gpu needs 1 GPU (found none))" in text
    assert "launched runs in full" in text
    assert "no_tool runs reduced, on tier cpu (tier gpu needs absent on PATH in partition gpu)" in text
    assert json.loads(slurm_book.tree("workspace")["labkit/cluster.json"])["partition"] == "gpu"
    assert not [path for path in slurm_book.tree("containers") if path.endswith("cluster.json")]


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [
        ("(null)", {}),
        ("gpu:4", {"": 4}),
        ("gpu:h100:8(S:0,1),shard:h100:32(S:0-1)", {"h100": 8}),
        ("nvme:2,gpu:a100:1(IDX:0),gpu:a100_1g.5gb:7(IDX:1,3-8)", {"a100": 1, "a100_1g.5gb": 7}),
        ("gpu:(null):2(IDX:0-1)", {"": 2}),
        ("gpu:0", {}),
        ("gpu:a100:no_consume:4,gpu:no_consume:1", {"a100": 4, "": 1}),
    ],
)
def test_gpus_are_read_from_gres(gres, gpus):
    assert nodes.gpus_in(gres) == gpus


@pytest.mark.parametrize(
    ("kind", "capability", "gigabytes"),
    [
        ("h100", "9.0", 80),
        ("NVIDIA_A100-SXM4-80GB", "8.0", 80),
        ("a100_80gb_1g.10gb", "8.0", 10),
        ("tesla", "0.0", 0),
        ("nvidia_gh200_480gb", "9.0", 96),
    ],
)
def test_a_gpus_type_tells_its_capability_and_memory(kind, capability, gigabytes):
    gpu = nodes.gpu_of_type(kind)
    assert (gpu.capability, round(gpu.memory_mib * 2**20 / 1e9)) == (capability, gigabytes)


def test_a_mixed_partition_is_drawn_on_by_type(monkeypatch):
    rows = ["a|p*|gpu:a100:4|32|x|1-02:00:00|1-infinite|1", "b|p*|gpu:h100:4|64+|x|1-02:00:00|1-infinite|9000+"]
    rows += ["c|p*|gpu:h100:8|96|x|1-02:00:00|1-infinite|9000", "d|other|gpu:b200:8|96|x|infinite|1-2|1"]
    rows += ["MaxMemPerCPU = 900", "PartitionName=other MaxMemPerCPU=5000"]
    monkeypatch.setattr(nodes, "call", lambda *_: "\n".join(rows))
    found = nodes.partition({})
    kinds = [(kind.nodes, len(kind.gpus), kind.gpu_type, kind.cpus, kind.memory_mib) for kind in found.groups]
    assert kinds == [(3, 0, "", 32, 0), (2, 4, "h100", 48, 4500), (1, 8, "h100", 96, 9000), (1, 4, "a100", 32, 0)]
    assert (found.name, found.max_minutes) == ("p", 26 * 60)
    asked = [SlurmScheduler().header(found, found.groups[index], 1, 1, 5) for index in (1, 2, 3)]
    assert [re.findall(r"--mem=(\w+)", header) for header in asked] == [["1012M"], ["1012M"], []]
    assert "--mem=900M" in SlurmScheduler({"options": ["--cpus-per-task=1"]}).header(found, found.groups[1], 1, 1, 5)

"""What the Slurm runner asks for, and what it refuses, on a real cluster of two 8-GPU nodes."""

import subprocess

import pytest
from support import BookFolder, cell, front, program

pytestmark = pytest.mark.slow
EACH_NODE = cell("!srun bash -c 'echo $SLURMD_NODENAME=$CUDA_VISIBLE_DEVICES'")
TIERS = front("""
tiers:
  - {name: blackwell, needs: {gpus: 1, capability: "10.0"}}
  - {name: three, needs: {nodes: 3}}
  - {name: two, needs: {nodes: 2, gpus: 4, capability: "9.0", gpu_memory: 80GB}}
  - {name: cpu}
""")


def test_two_nodes_get_four_gpus_each_whatever_the_login_node_has_or_says(slurm_book):
    slurm_book.env |= {"SBATCH_GPUS": "8", "SQUEUE_PARTITION": "cpu", "SLURM_NTASKS": "5"}
    slurm_book.lessons(a=TIERS + EACH_NODE)("run")
    result = slurm_book.results()["a"]
    assert (result["status"], result["tier"]) == ("reduced", "two")
    assert "(found 8 x h100) in partition gpu" in result["reason"]
    assert sorted(slurm_book.printed("a").split()[-2:]) == ["gpu001=0,1,2,3", "gpu002=0,1,2,3"]
    assert result["warnings"] == ["no nvidia-smi on gpu001, gpu002, so only Slurm vouches for the GPUs"]
    assert result["hardware"].startswith("2 nodes x CPU")

    before = slurm_book.cluster.jobs("all")
    slurm_book("run")
    assert (slurm_book.results()["a"]["cached"], slurm_book.cluster.jobs("all")) == (True, before)
    slurm_book.cluster.restart_node("gpu002")
    assert "changed: node gpu002;" in slurm_book("run", "--dry-run").text
    slurm_book("run", "--runner", "local")
    assert slurm_book.results()["a"]["tier"] == "cpu"


def test_a_lopsided_allocation_stops_the_lesson_before_its_first_cell(slurm_book, tmp_path):
    template = "@{{ head | replace('--gpus-per-node=4', '--gpus=8') }}@{{ worker }}\n"
    slurm_book.write({"templates/job.sbatch.j2": template})
    slurm_book.lessons(a=front("needs: {nodes: 2, gpus: 4}") + cell(f"!touch {tmp_path}/ran"))
    assert "GPUs were 7 on gpu001 + 1 on gpu002, where each node needs 4" in slurm_book("run", status=3).text
    assert (slurm_book.results()["a"]["status"], (tmp_path / "ran").exists()) == ("error", False)


def test_gpus_are_checked_with_nvidia_smi_where_the_nodes_have_it(slurm_book):
    slurm_book.lessons(a=front("needs: {gpus: 2}") + cell("1")).fake_gpus(1)
    assert "gpu001 lacked 2 GPUs (found NVIDIA H100 80GB HBM3)" in slurm_book("run", status=3).text
    slurm_book.fake_gpus(8)
    slurm_book("run")
    result = slurm_book.results()["a"]
    assert (result["hardware"], result["versions"]["driver"]) == ("2 x NVIDIA H100 80GB HBM3", "580.1")
    assert result["warnings"] == ["tier full needs a GPU, but the lesson never touched it"]


def test_a_node_is_asked_once_for_its_software(slurm_book, tmp_path):
    slurm_book.write({"../site/bin/only-on-nodes": "#!/bin/sh\n", "../modules/site/1.0": "#%Module\n"})
    (tmp_path / "site/bin/only-on-nodes").chmod(0o755)
    (tmp_path / "modules/site/1.0").write_text(f"#%Module\nprepend-path PATH {tmp_path}/site/bin\n")
    program("modulecmd")
    slurm_book.env["MODULEPATH"] = str(tmp_path / "modules")
    slurm_book.runner(modules=[str(tmp_path / "modules/site/1.0")])
    slurm_book.lessons(a=front("needs: {tools: [only-on-nodes]}") + cell("!only-on-nodes"))
    slurm_book.lessons(b=front("needs: {tools: [nowhere]}") + cell("1"))
    assert "survey job" in slurm_book("run").text
    assert [each["status"] for each in slurm_book.results().values()] == ["passed", "skipped"]
    assert "survey job" not in slurm_book("run").text

    slurm_book.runner(modules=["absent/9"]).lessons(a=cell("1"))
    text = slurm_book("run", "lab1/a", status=3).text
    assert "failed before the lesson began" in text
    assert "absent/9" in text


def test_settings_reach_the_job_as_text(tmp_path, cluster):
    book = BookFolder(tmp_path / "it's 100%j $HOME" / "book", cluster=cluster)
    hostile = "a b'c\"d #e \\f $(touch pwned) `id`"
    cluster("scontrol", "create", "reservation=class", "start=now", "duration=9", "users=teacher", "nodes=gpu002")
    try:
        book.runner(
            partition="gpu", account="edu", reservation="class", constraint="ib", nodelist=["gpu002"], gpu_type="h100",
            shards=2, env={"NOTE": hostile}, options=[f"--comment {hostile}", "--cpus-per-task=3"],
        )  # fmt: skip
        asks = "!scontrol show job $SLURM_JOB_ID; printenv NOTE"
        book.lessons(a=front("needs: {gpus: 1}") + cell(asks))
        book.lessons(timed=front("needs: {gpus: 1}") + cell(asks) + cell("labkit.claim('ms', 1)"))
        before = cluster.jobs("all")
        script = "#!" + book("run", "lab1/a", "--dry-run").text.partition("#!")[2]
        assert cluster.jobs("all") == before
        subprocess.run([program("shellcheck"), "-"], input=script, text=True, check=True)
        book("run")
    finally:
        cluster("scontrol", "delete", "reservationname=class")
    seen = book.printed("a")
    for part in ("Account=edu", "Reservation=class", "Features=ib", "ExcNodeList=gpu001", "CPUs/Task=3", "Requeue=0"):
        assert part in seen
    assert (f"Comment={hostile}" in seen, seen.endswith(f"\n{hostile}\n")) == (True, True)
    assert ("shard:h100:2" in seen, "gpu:h100:1" in book.printed("timed")) == (True, True)
    assert not list(tmp_path.rglob("pwned"))


@pytest.mark.parametrize(
    ("settings", "matter", "status", "says"),
    [
        ({}, "needs: {gpus: 9}", 1, "needs 9 GPUs (found 8 x h100) in partition gpu"),
        ({"constraint": "ib&new"}, "needs: {nodes: 2}", 1, "2 nodes (found 1)"),
        ({"partition": "cpu"}, "needs: {gpus: 1}", 1, "1 GPU (found none) in partition cpu"),
        ({}, "timeout: 2h", 3, "partition gpu allows 60 minutes, and this needs 120"),
        (
            {"partition": "gpus"},
            "",
            3,
            "no partition 'gpus'; set the runner's partition to one of cpu, gpu, mixed, urgent",
        ),
        ({"gpu_type": "a100"}, "", 3, "has no GPU of type 'a100'; it has h100"),
        ({"constraint": "old"}, "", 3, "no node of partition gpu meets"),
        ({"reservation": "none"}, "", 3, "Reservation none not found"),
        ({"options": "--mem=9T"}, "", 3, "Memory specification can not be satisfied"),
        ({"options": "--time=999"}, "", 3, "Slurm can never start job"),
        ({"options": "--gpus=8"}, "", 2, "book.local.yml:1: "),
        ({"options": "--gres=gpu:8"}, "", 2, "bootcamp decides --gres"),
        ({"account": "a\n#SBATCH --gpus=8"}, "", 2, "on one line"),
    ],
)
def test_an_impossible_request_is_refused_with_its_reason(slurm_book, settings, matter, status, says):
    slurm_book.runner(**settings).lessons(a=(front(matter) if matter else "") + cell("1"))
    assert says in " ".join(slurm_book("run", status=status).text.split())
    assert slurm_book.cluster.jobs() == []


def test_a_wrong_runner_or_a_machine_without_slurm_is_explained(book):
    book.lessons(a=cell("!printenv NOTE"))
    book.write({"book.local.yml": "runners: {cluster: {kind: slurm}, local: {kind: local, env: {NOTE: here}}}"})
    assert "did you mean 'cluster'?" in book("run", "--runner", "clustre", status=2).text
    book("run")
    assert book.printed("a") == "here\n"
    book.env["PATH"] = ""
    assert "sinfo is not on PATH" in book("run", "--runner", "cluster", status=3).text
    assert not (book.build / "report.json").exists()

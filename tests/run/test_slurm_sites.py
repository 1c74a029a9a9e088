"""Sites that schedule memory, mix their GPUs, refuse options, count no GPUs, or limit each user."""

import json
import re

import pytest
from ruamel.yaml import YAML
from seating import states_of
from slurm_testbed import Cluster
from support import BookFolder, cell, front, wait_for

pytestmark = pytest.mark.slow
ONE_GPU = front("needs: {gpus: 1}")
JOB = cell("!scontrol --details show job $SLURM_JOB_ID")


def suggested(book, status=None):
    """The doctor's last words, as book.local.yml."""
    text = "runners:" + book("doctor", "--runner", "cluster", "--wait", "20", status=status).text.split("\nrunners:")[1]
    book.write({"book.local.yml": text})
    return YAML(typ="safe").load(text)["runners"]["cluster"]


def test_eight_one_gpu_jobs_run_at_once_on_one_node(slurm_book, cluster, tmp_path):
    held = cell(f"!touch {tmp_path}/on$CUDA_VISIBLE_DEVICES; until [ -e {tmp_path}/go ]; do sleep 0.2; done")
    process = slurm_book.runner(nodelist="gpu001").lessons(**dict.fromkeys("abcdefgh", ONE_GPU + held)).start("run")
    wait_for(lambda: len(list(tmp_path.glob("on?"))) == 8)
    assert cluster.jobs("RUNNING", "%N %C %m") == ["gpu001 4 21600M"] * 8
    (tmp_path / "go").touch()
    assert "8 passed" in process.communicate()[0]


@pytest.mark.parametrize(
    ("settings", "has", "lacks"),
    [
        ({}, ["--cpus-per-task=4", "--mem=21600M", "--gpus-per-node=1"], []),
        ({"options": ["--mem-per-gpu=1G"]}, ["--mem-per-gpu=1G"], ["--mem="]),
        ({"options": ["--exclusive"]}, [], ["--mem="]),
        ({"omit": ["mem"], "gpu_option": "gres"}, ["--gres=gpu:1"], ["--mem", "--gpus"]),
        ({"shards": 1}, ["--cpus-per-task=1", "--mem=5400M"], []),
        ({"partition": "mixed"}, ["--gpus-per-node=l40s:1", "--cpus-per-task=4"], []),
        ({"partition": "mixed,gpu"}, ["--gpus-per-node=h100:1"], []),
    ],
)
def test_what_a_job_asks_for_is_accepted(slurm_book, cluster, settings, has, lacks):
    script = slurm_book.runner(**settings).lessons(a=ONE_GPU + cell("1"))("run", "--dry-run").text
    assert [part for part in has + lacks if part in script] == has
    cluster("sbatch", "--test-only", *re.findall(r"#SBATCH (\S+)", script), "--wrap=true")


def test_a_site_that_rejects_options_is_found_out_and_then_works(slurm_book, cluster):
    cluster.refuse("partition", "min_mem_per_node")
    assert "does not allow partition" in slurm_book.lessons(a=ONE_GPU + JOB)("run", status=3).text
    assert suggested(slurm_book)["omit"] == ["mem", "partition"]
    slurm_book("run")
    assert "Partition=gpu" in slurm_book.printed("a")


def test_a_site_that_counts_no_gpus_is_found_out_and_then_works(slurm_book, cluster):
    book = slurm_book.runner(partition="cpu").lessons(a=front("needs: {gpus: 2, capability: '9.0'}") + JOB)
    book.fake_gpus(4)
    assert suggested(book)["node_gpus"] == "nvidia_h100_80gb_hbm3:4"
    book("run")
    assert (book.results()["a"]["hardware"], "NumCPUs=16" in book.printed("a")) == ("2 x NVIDIA H100 80GB HBM3", True)
    assert "Only 1 of 2 seats fit" in book("class", "up", "--seats", "2", "--runner", "cluster", "--no-start").text
    book("class", "down", "2")
    book("class", "up")
    (order,) = book.build.glob("class/private/001*/order.json")
    assert "CUDA_VISIBLE_DEVICES" not in json.loads(order.read_text())["env"]
    book("class", "down")


def test_seats_fill_the_best_gpus_first(slurm_book, cluster):
    book = slurm_book.runner(partition="mixed").lessons(a="# A")
    said = book("class", "up", "--seats", "3", "--runner", "cluster").text
    assert "The first 2 seats get l40s, and later ones gtx1080, then 1g.10gb" in said
    assert [re.search(r"gpu:(\w+)", each)[1] for each in sorted(cluster.jobs(field="%j %b"))] == ["l40s"] * 2 + [
        "gtx1080"
    ]
    book("class", "down")


def test_a_users_limits_are_told_beforehand_and_fault_no_node(tmp_path):
    with Cluster(accounting=True) as cluster:
        book = BookFolder(tmp_path / "book", cluster=cluster).runner(partition="gpu").lessons(a="# A")
        book.fake_gpus(8)

        def limit(*words):
            cluster("sacctmgr", "--immediate", "modify", *words)
            return book("class", "up", "--seats", "5", "--runner", "cluster", "--no-start").text

        said = limit("account", "course", "set", "GrpTRES=cpu=16")
        assert "Only 4 of 5 seats can run at once: all are your jobs, and GrpTRES of account course is 16 CPUs" in said
        assert "Only 3 of 5" in limit("user", "teacher", "set", "MaxJobs=3")
        # A QOS's limit replaces the association's.
        assert "Only 4 of 5" in limit("qos", "normal", "set", "MaxJobsPU=9")
        assert "MaxTRESPU of QOS normal is 2 GPUs" in limit("qos", "normal", "set", "MaxTRESPU=gres/gpu=2")
        assert "Only 1 of 5" in limit("qos", "normal", "set", "MaxSubmitJobsPerUser=1")

        found = book("doctor", "--runner", "cluster", status=None).text
        assert re.search(r"^node +ok +all 2 +answered", found, re.M), found
        assert "max_jobs: 1  # MaxSubmitPU of QOS normal" in found
        said = book("class", "up", status=3).text
        assert "4 of 5 seats did not start. 002-seat: the site allows you no more jobs" in said
        assert states_of(book) == ["up"] + ["down"] * 4

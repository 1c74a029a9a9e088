"""Ranks on two Slurm nodes, inside an Apptainer image that has real PyTorch."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from container_testbed import PACKAGES, debian_with_jupyterlab, with_our_packages
from ordinary_users import give_to_teacher
from seating import run_in, seats_of
from support import REPOSITORY, BookFolder, program, wait_for

pytestmark = pytest.mark.slow
# Only the image's Python has this file.
WITNESS = (
    "import os; 'RANK' in os.environ and print(os.environ['SLURMD_NODENAME'], os.environ['RANK'], "
    "os.path.exists('/opt/bootcamp/start.sh'), file=open(os.environ['WITNESS'], 'a'), flush=True)\n"
)
IMPORTS = "import torch._dynamo, torch.distributed.checkpoint, torch.distributed.run, matplotlib.pyplot"
TORCHRUN = "#!/usr/bin/python3\nfrom torch.distributed.run import main\nmain()\n"


@pytest.fixture(scope="module")
def course(tmp_path_factory, cluster):
    program("apptainer")
    home = tmp_path_factory.mktemp("ranks")
    files = {f"{PACKAGES}/witness.pth": WITNESS, "usr/local/bin/torchrun": TORCHRUN}
    # This compiles what the ranks import, since CI installs only sources.
    subprocess.run([sys.executable, "-c", IMPORTS], check=True)
    base = with_our_packages(debian_with_jupyterlab(home / "debian"), home / "base", ["torch", "matplotlib"], files)
    (base / "usr/local/bin/torchrun").chmod(0o755)
    settings = "title: Ranks\nseed: 1234\nenvironments: {pytorch: {pip: [torch, matplotlib]}}"
    book = BookFolder(home / "course/book", {"book.yml": settings}, cluster)
    shutil.copytree(REPOSITORY / "labs", book.root / "labs", ignore=shutil.ignore_patterns("lab7", "lab8"))
    give_to_teacher(home)
    book.witness = home / "course/ranks"
    book.runner(partition="gpu", env={"WITNESS": str(book.witness)})
    # The cluster has no network, and this build needs none.
    book("containers", "--build", "apptainer", "--fakeroot", "--sandbox", "--base", base)
    shutil.rmtree(base)
    shutil.rmtree(home / "debian")
    yield book
    cluster.reset()
    shutil.rmtree(home)


def ranks_seen(file):
    lines = file.read_text().splitlines()
    return Counter((node, is_inside) for node, _, is_inside in map(str.split, lines))


def test_lab4_runs_across_two_nodes_with_every_rank_in_the_image(course):
    course("build", "lab4", "--container", "apptainer", "--tier", "two-nodes", "-j", "2", "--no-site")
    results = course.report()["lessons"]
    assert [(each["status"], each["hardware"][:9]) for each in results[:5]] == [("reduced", "2 nodes x")] * 5
    # The lesson on Megatron has no tier for two nodes.
    assert [each["status"] for each in results[5:]] == ["passed", "skipped"]
    assert {claim["name"]: claim["value"] for claim in results[0]["claims"]}["hosts"] == 2
    # The lessons launch nine times, with two ranks on each node.
    assert ranks_seen(course.witness) == {("gpu001", "True"): 18, ("gpu002", "True"): 18}


def test_a_seat_in_the_image_submits_ranks_that_are_in_it_too(course, cluster):
    code = "import sys; sys.path.append('..'); import labkit; labkit.start()\n"
    # A seat's ranks can write only in its workspace.
    script = WITNESS.replace("os.environ['WITNESS']", "'ranks'")
    code += f"print({script!r}, file=open('seen.py', 'w'), flush=True)\n"
    code += "labkit.launch('seen.py', 4, nodes=2); print('DONE'.lower())"
    try:
        course("class", "up", "--seats", "1", "--runner", "cluster", "--container", "apptainer", "--hold", "none")
        wait_for(lambda: json.loads(course("class", "status", "--format", "json").text)[0]["state"] == "up")
        (seat,) = seats_of(course)
        said = run_in(seat, code, cluster, "lab4")
    finally:
        course("class", "down")
    assert ("#SBATCH --gpus-per-node=4" in said, "Rehearsal" in said, "done" in said) == (True, False, True), said
    assert ranks_seen(seat.workspace / "lab4/ranks") == {("gpu001", "True"): 4, ("gpu002", "True"): 4}
    assert cluster.jobs() == []

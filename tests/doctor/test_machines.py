"""The doctor on this machine, on Slurm's nodes and through Ansible."""

import json
import os
import resource
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from smi_forms import NOT_JOINED, query, topology
from support import REPOSITORY, cell, front, program

from bootcamp_build.doctor.on_node import facts
from bootcamp_build.labkit._system.files import read_tree

pytestmark = pytest.mark.slow
TIERS = "tiers: [{name: full, needs: {nodes: 2, gpus: 4}}, {name: one, needs: {gpus: 1}, omits: links}]"
# Stands in for PyTorch on a GPU, both when it is asked about itself and when it is tested.
TORCH = """\
import json, os, sys, time, types
__version__, version, cuda = "2.11.0", types.SimpleNamespace(cuda="13.0"), types.SimpleNamespace(device_count=int)
arange = lambda count, device: types.SimpleNamespace(sum=lambda: types.SimpleNamespace(item=lambda: 6))
distributed = types.SimpleNamespace(is_available=bool)
if (gpu := os.environ.get("CUDA_VISIBLE_DEVICES", "")).startswith("GPU-"):
    started = time.time()
    time.sleep(1)
    rates = {"tflops": 300 if gpu.startswith("GPU-11") else 700, "copy": 3000, "from_host": 50, "steps": 90}
    print(json.dumps({"wrong": [], "rates": rates, "phases": {"product": [started, time.time()]}}))
    sys.exit()
"""


def with_gpus(book, count):
    book.lessons(a=front(TIERS) + cell("1")).write({"../stand-in/torch.py": TORCH, "../stand-in/triton.py": ""})
    book.env["PYTHONPATH"] = str(book.root.parent / "stand-in")
    folder = book.fake_gpus(count, driver="580.65.06")
    (folder / "-q.txt").write_text(query(count))
    (folder / "topo.txt").write_text(topology(count))
    # Neither asks a daemon of this machine, nor takes seconds.
    for name, script in {
        "docker": "echo 28.2.2 nvidia",
        "nsys": 'touch "${5#--output=}.nsys-rep"; echo 2025.3',
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n[ $# = 1 ] || {script}\n")
        (folder / name).chmod(0o755)
    return folder


def findings(book, *flags, status):
    process = book.start("doctor", "--format", "json", *flags)
    said = process.communicate()[0]
    assert process.returncode == status, said
    return json.loads(said[said.index("[\n") :])


def test_it_promises_no_tier_in_an_image_that_is_not_built(book):
    folder = with_gpus(book.lessons(b=front("needs: {gpus: 3}"), c=front("needs: {tools: [nvfortran]}")), 2)
    (folder / "apptainer").write_text("#!/bin/sh\nexit 1\n")
    (folder / "apptainer").chmod(0o755)
    found = {each["check"]: each for each in findings(book, "--container", "apptainer", status=3)}
    assert [found[f"lesson lab1/{name}"]["status"] for name in "abc"] == ["warning", "error", "warning"]
    assert "is not built" in found["lesson lab1/c"]["message"]
    assert found["lesson lab1/c"]["fix"] == "run `bootcamp containers --build apptainer`"


def test_it_gives_each_lessons_tier_and_changes_nothing(book):
    with_gpus(book.lessons(plain=""), 2)
    before = read_tree(book.root)
    found = {each["check"]: each for each in findings(book, status=0)}
    assert all(list(each) == ["check", "status", "message", "fix"] for each in found.values())
    assert all(each["fix"] for each in found.values() if each["status"] == "warning")
    assert [found[name]["message"] for name in ("gpus", "capability", "topology", "lesson lab1/a")] == [
        "2 x NVIDIA H100 80GB HBM3", "compute capability 9.0, with FP8", "NVLink (NV18)", "tier one, which omits links",
    ]  # fmt: skip
    assert found["lesson lab1/plain"]["status"] == "ok"
    assert (read_tree(book.root), sorted(os.listdir(book.root))) == (before, ["book.yml", "labs"])
    book.lessons(b=front("needs: {gpus: 3}"))
    assert "needs 3 GPUs" in book("doctor", status=3).text


def test_the_gpu_test_is_sampled_compared_and_plotted(book):
    (with_gpus(book, 2) / "busy0").touch()
    found = [each for each in findings(book, "--gpu-test", status=0) if each["check"] == "gpu-test"]
    assert [each["status"] for each in found] == ["ok", "warning"]
    lines = ElementTree.parse(book.build / "doctor/gpu-test.svg").findall(".//{*}polyline")
    assert [{point.split(",")[1] for point in line.get("points").split()} for line in lines] == [{"8.0"}, {"80.0"}]


def test_a_real_nsys_is_found_off_path_and_real_modules_are_tried(tmp_path, monkeypatch):
    place = tmp_path / "opt/nvidia/nsight-systems/2025.3/target-linux-x64"
    place.mkdir(parents=True)
    (place / "nsys").symlink_to(program("nsys"))
    program("modulecmd")
    monkeypatch.setattr(facts, "_COMMANDS", {})
    monkeypatch.setattr(facts, "find_tool", lambda name: None if name == "nsys" else name)
    found = facts.collect([], str(tmp_path), ["null", "no such/1"], gpu_test=False, engines={}, system=str(tmp_path))
    assert (found.paths["nsys elsewhere"], found.command_results["profile"][0]) == (str(place / "nsys"), 0)
    assert (found.command_results["modules"][0], "no such/1" in found.command_results["modules"][1]) == (1, True)


def test_every_node_is_examined_and_the_odd_one_marked(slurm_book, cluster):
    (with_gpus(slurm_book, 8) / "gpu002-q.txt").write_text(query(every=NOT_JOINED))
    table = [" ".join(line.split()) for line in slurm_book("doctor", "--runner", "cluster", status=3).text.splitlines()]
    assert [line[:52] for line in table if "ODD" in line] == ["fabric error ODD gpu002 every GPU has not joined the"]
    assert {"gpus ok all 2 8 x NVIDIA H100 80GB HBM3", "lesson lab1/a ok tier full"} <= set(table)


def test_nodes_that_cannot_answer_are_named_with_the_cause(slurm_book, cluster):
    with_gpus(slurm_book.runner(partition="gpu,cpu", modules=["absent/1"]), 8)
    hog = cluster.submit("--nodelist=gpu001", "--gpus-per-node=1")
    cluster("scontrol", "update", "NodeName=gpu002", "State=DRAIN", "Reason=bad fan")
    found = {
        each.get("node"): each["message"]
        for each in findings(slurm_book, "--runner", "cluster", "--wait", "3", status=3)
    }
    assert found["gpu002"] == "Slurm has it as drained (bad fan)"
    assert ("still waits" in found["gpu001"], "its job failed" in found["cpu001"]) == (True, True), found
    assert cluster.jobs() == [hog]


def test_the_triton_check_runs_its_kernel_and_sees_what_a_compile_would_lack():
    def check(**env):
        command = [sys.executable, REPOSITORY / "bootcamp_build/gpu/gpu_check.py", "triton", "cpu"]
        found = json.loads(subprocess.check_output(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""} | env))
        return bool(found["error"]), "a C compiler" in found["lacks"]

    assert check(TRITON_INTERPRET="1", CC=program("gcc")) == (False, False)
    assert check(TRITON_INTERPRET="0", CC="absent") == (True, True)


def test_the_soft_limit_on_locked_memory_is_the_one_read(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (4096, limits[1]))
    try:
        assert facts.collect([], str(tmp_path), [], gpu_test=False, engines={}).figures["memlock"] == 4096
    finally:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, limits)


def test_the_playbook_passes_ansible_lint_and_examines_hosts(book, tmp_path):
    lint, play = program("ansible-lint"), program("ansible-playbook")
    with_gpus(book, 2)
    book("doctor", "--ansible")
    folder = book.build / "doctor/ansible"
    book.env |= {"ANSIBLE_HOME": str(tmp_path / "ansible"), "LC_ALL": "C.UTF-8"}
    options = {"cwd": folder, "env": book.env, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    linted = subprocess.run([lint, "--offline", "--strict", "--profile=production", "doctor.yml"], **options)
    assert linted.returncode == 0, linted.stdout + linted.stderr

    hosts = ["one", "two", "three bootcamp_python=/absent"]
    (tmp_path / "inventory").write_text("".join(f"{host} ansible_connection=local\n" for host in hosts))
    played = subprocess.run([play, "--inventory", tmp_path / "inventory", "doctor.yml"], **options)
    table = " ".join(played.stdout.split())
    assert "gpus ok one, two 2 x NVIDIA H100" in table, played.stdout + played.stderr
    assert ("node error ODD three no answer" in table, played.returncode) == (True, 2)

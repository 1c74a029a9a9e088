import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from attending import kernel_in
from support import cell, is_alive, wait_for

from bootcamp_build import labkit
from bootcamp_build.labkit import topology

STUBBORN = """\
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
with open("ranks", "a") as file:
    print(os.getpid(), os.environ["MASTER_PORT"], file=file)
time.sleep(600)
"""


@pytest.mark.slow
def test_two_launches_get_their_own_ports_and_an_interrupt_ends_every_rank(tmp_path):
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    (log := tmp_path / "ranks").touch()
    code = "import signal, labkit; signal.signal(2, signal.default_int_handler); labkit.launch('stubborn.py', 2)"
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    (tmp_path / "labkit").symlink_to(Path(labkit.__file__).parent)
    cells = [
        subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    try:
        wait_for(lambda: log.read_text().count("\n") == 4)
    finally:
        for each in cells:
            each.send_signal(signal.SIGINT)
        printed = [each.communicate()[0] for each in cells]
    pids, ports = zip(*map(str.split, log.read_text().splitlines()), strict=True)
    assert len(set(ports)) == 2
    assert not any(is_alive(int(pid)) for pid in pids)
    assert "Rehearsal" in printed[0]
    assert "$ torchrun --standalone --local-addr=127.0.0.1 --nproc-per-node=2 stubborn.py\n" in printed[0]


FAILING = """\
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank() == 1:
    {fault}
dist.all_reduce(torch.ones(1))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("{}['my key']", "rank 1 failed: KeyError: 'my key'"), ("os.kill(os.getpid(), 9)", "a rank was killed by a")],
)
@pytest.mark.thorough
def test_the_first_ranks_own_error_comes_last(book, fault, cause):
    lesson = cell("labkit.launch('fail.py', 3, on='cpu')")
    book.lessons(a=lesson).write({"labs/lab1/fail.py": FAILING.format(fault=fault)})("render")
    with kernel_in(book.build / "workspace/lab1/a.ipynb", CUDA_VISIBLE_DEVICES="") as kernel:
        kernel.cell("labkit.start")
        said = kernel.cell("labkit.launch")
    assert cause in said.splitlines()[-1], said
    assert (len(said.splitlines()) < 40, "Connection closed" in said) == (True, False), said


def test_a_failed_command_raises():
    with pytest.raises(RuntimeError, match="exited with status 3"):
        labkit.run("exit 3")


@pytest.mark.parametrize(
    ("place", "device", "host"), [("gpus", "cuda:2", ""), ("one-gpu", "cuda:0", "rank-6"), ("cpu", "cpu", "")]
)
def test_each_rank_gets_its_device(monkeypatch, place, device, host):
    monkeypatch.setattr(os, "environ", {})
    for name, value in {"LABKIT_RANKS_ON": place, "RANK": "6", "LOCAL_RANK": "2", "NCCL_HOSTID": ""}.items():
        monkeypatch.setitem(os.environ, name, value)
    assert (labkit.rank_device(), os.environ["NCCL_HOSTID"]) == (device, host)


def test_the_topology_table_is_read_past_its_underline_and_network_cards():
    table = "\t\x1b[4mGPU0\tGPU1\tNIC0\tCPU Affinity\x1b[0m\nGPU0\t X \tNV18\tPIX\t0-47\nGPU1\tNV18\t X \tSYS\t48-95\n"
    table += "NIC0\tPIX\tSYS\t X \n\nLegend:\n\n  X    = Self\n"
    assert topology.gpu_links(table) == [["X", "NV18"], ["NV18", "X"]]

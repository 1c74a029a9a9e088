import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bootcamp_build import labkit
from bootcamp_build.labkit._system.machine import Gpu, Machine, mig_slices, select_gpus
from bootcamp_build.labkit.tiers import missing

FOLDER = Path(labkit.__file__).parent
CARDS = [Gpu(str(n), f"GPU-a{n}", f"GPU-a{n}", "H100", 81559, "9.0", "580") for n in range(3)]
LISTING = """\
GPU 0: H100 (UUID: GPU-a0)
GPU 1: H100 (UUID: GPU-a1)
GPU 2: H100 (UUID: GPU-a2)
  MIG 1g.10gb     Device  0: (UUID: MIG-x)
"""


def test_it_needs_only_python_3_10_and_its_standard_library():
    for path in FOLDER.rglob("*.py"):
        top = ast.parse(path.read_text(), feature_version=(3, 10)).body
        names = [each.name for node in top if isinstance(node, ast.Import) for each in node.names]
        names += [node.module for node in top if isinstance(node, ast.ImportFrom) and not node.level]
        # That folder is loaded by Jupyter's own server.
        if path.parent.name == "server":
            names = [name for name in names if not name.startswith(("jupyter_server", "tornado"))]
        assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names, path


@pytest.mark.parametrize(
    ("selection", "ids"),
    [
        (None, ["0", "1", "MIG-x"]),
        ("1, 0", ["1", "0"]),
        ("GPU-a1,0", ["GPU-a1", "0"]),
        ("GPU-a", []),
        ("0,-1,1", ["0"]),
        ("NoDevFiles", []),
        ("MIG-x", ["MIG-x"]),
        ("2", ["MIG-x"]),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(selection, ids):
    assert [gpu.id for gpu in select_gpus(CARDS, mig_slices(CARDS, LISTING), selection)] == ids


@pytest.mark.parametrize(
    ("needs", "lacks"),
    [
        ({"gpus": 3, "capability": "9.0", "gpu_memory": 80}, []),
        ({"gpus": 1, "capability": "10.0"}, ["1 GPU of compute capability 10.0+ (found 3 x H100)"]),
        ({"gpus": 1, "gpu_memory": 94}, ["1 GPU of 94 GB (found 3 x H100)"]),
        (
            {"nodes": 2, "tools": ["nsys"], "packages": ["cupy"]},
            ["2 nodes (found 1)", "nsys on PATH", "the package cupy"],
        ),
    ],
)
def test_what_a_machine_lacks(needs, lacks):
    assert missing(needs, Machine(tuple(CARDS))) == lacks


def test_a_claim_prints_and_never_raises_for_an_attendee(capsys):
    labkit.claim("speed", 1.234, at_least=2, unit="x")
    assert capsys.readouterr().out == "speed: 1.23x  (the text expects at least 2x; this run differs)\n"
    labkit.claim("speed", float("nan"), at_least=2, unit="x")
    assert capsys.readouterr().out == "speed: no figure  (it is NaN; is an exercise above unsolved?)\n"


def test_gpu_libraries_are_seeded_in_children_and_the_sites_own_hook_still_runs(tmp_path):
    # Stand-ins, since CuPy cannot be imported without a GPU and TensorFlow is 600 MB.
    for name, function in (("tensorflow", "set_seed"), ("cupy", "seed")):
        (tmp_path / f"{name}.py").write_text(f"class random:\n    {function} = lambda seed: print('{name}', seed)")
    (tmp_path / "sitecustomize.py").write_text("print('site')")
    env = {**os.environ, "PYTHONPATH": f"{FOLDER / 'startup'}:{tmp_path}", "LABKIT_SEED": "7"}
    printed = subprocess.check_output(
        [sys.executable, "-c", "print('start'); import cupy, tensorflow"], env=env, text=True
    )
    assert printed == "site\nstart\ncupy 7\ntensorflow 7\n"

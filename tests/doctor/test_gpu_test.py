"""The GPU test's own code, with real PyTorch on a CPU, and the judging of its figures."""

import pytest

from bootcamp_build.doctor import gpu_rates
from bootcamp_build.doctor.on_node.facts import Facts

H100 = "NVIDIA H100 80GB HBM3"


def trial():
    from bootcamp_build.doctor.on_node.gpu_test import GpuTest

    return GpuTest("cpu", size=128, seconds=0.01).run()


@pytest.mark.slow
def test_a_sound_device_passes_and_one_wrong_element_does_not(monkeypatch):
    import torch

    outcome = trial()
    assert outcome["wrong"] == []
    assert list(outcome["phases"]) == ["product", "copy from the host", "copy in memory", "training"]
    assert sorted(name for name, rate in outcome["rates"].items() if rate > 0) == [
        "copy",
        "from_host",
        "steps",
        "tflops",
    ]

    def flawed(a, b, matmul=torch.matmul):
        product = matmul(a, b)
        product[3, 5] += 1
        return product

    monkeypatch.setattr(torch, "matmul", flawed)
    monkeypatch.setattr(torch.optim.Adam, "step", lambda self: None)
    assert [words[:16] for words in trial()["wrong"]] == ["a matrix product", "the loss of a sm"]


def result(id, name=H100, wrong=(), **rates):
    return {
        "id": id,
        "name": name,
        "wrong": wrong,
        "rates": {"tflops": 700, "copy": 3000, "from_host": 50, "steps": 90} | rates,
    }


def test_a_gpu_is_compared_with_its_peers_on_all_nodes_and_with_its_model():
    first = Facts("a", gpu_tests=[result("0"), result("1", tflops=650), result("2", wrong=["a product differs"])])
    other = [result("0", from_host=25), result("1", "NVIDIA L40S", tflops=100, copy=700), result("2", "New", copy=1)]
    failed = {"id": "3", "name": H100, "error": "RuntimeError: CUDA error: uncorrectable ECC error encountered"}
    found = list(gpu_rates.findings([first, Facts("b", gpu_tests=[*other, failed]), Facts("c")], with_nodes=True))
    assert [each.status for each in found] == ["ok", "ok", "error", "warning", "warning", "ok", "error", "error"]
    assert "700 TFLOP/s (71% of its peak)" in found[0].message
    assert "25 GB/s from the host (only 50% of the others')" in found[3].message
    assert "100 TFLOP/s (only 28% of its peak)" in found[4].message
    assert "reset it" in found[6].fix


def test_a_models_name_is_matched_whole():
    names = ["NVIDIA A10", "NVIDIA A100-SXM4-40GB", "NVIDIA GH200 480GB", "NVIDIA L4", f"{H100} MIG 1g.10gb", "A10G"]
    assert [gpu_rates.peaks_of(name).get("copy") for name in names] == [600, 1555, 4000, 300, None, None]


def test_the_plot_leaves_out_the_set_up_between_phases():
    test = {"id": "0", "name": H100, "phases": {"a": [10, 12], "b": [18, 20]}, "samples": [[11, 99], [15, 0], [19, 98]]}
    (curve,) = gpu_rates.curves([Facts("node", gpu_tests=[test])])
    assert (curve["seconds"], curve["phases"]) == (4, {"a": 0, "b": 0.5})
    assert curve["points"] == [(0.25, 99), (0.75, 98)]

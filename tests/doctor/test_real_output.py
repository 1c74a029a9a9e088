"""What a real H100 answered, with driver 580.178.04. Its serial numbers are zeroed."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from smi_forms import SOUND

from bootcamp_build.doctor import cluster, hardware, smi, software, storage
from bootcamp_build.doctor.on_node.facts import MARK

CAPTURED = Path(__file__).with_name("captured")
QUERY = (CAPTURED / "h100-query.txt").read_text()


def judged(query):
    facts = cluster.answer_in(MARK + (CAPTURED / "h100-facts.json").read_text().replace("\n", ""))
    # The capture has no trial of the sandbox.
    facts = replace(facts, command_results={**facts.command_results, "smi": (0, query), "sandbox": (0, "")})
    found = [*hardware.findings(facts), *software.findings(facts, [], []), *storage.findings(facts)]
    return {each.check: each for each in found}


def test_a_sound_h100_is_read_and_gets_no_complaint():
    found = judged(QUERY)
    assert {each.status for each in found.values()} == {"ok", "skipped"}
    expected = {
        "driver": "580.178.04, for CUDA up to 13.0",
        "capability": "compute capability 9.0, with FP8",
        "memory": "81,559 MiB on each GPU, nearly all free",
        "ecc": "no uncorrectable errors",
        "topology": "one GPU",
        "fabric": "no NVSwitch",
        "pytorch": "2.11.0+cu130, for CUDA 13.0, starts on this driver",
        "nccl": "2.28.9, in PyTorch",
        "mpi": "Open MPI 4.1.6, not CUDA-aware",
        "nsys": "2025.3.1, writes reports",
        "counters": "open to every user",
    }
    assert {check: found[check].message for check in expected} == expected


def test_the_forms_for_several_gpus_use_only_keys_that_a_real_one_prints():
    (card,) = smi.parse(QUERY).cards
    assert {key.lower() for key in SOUND} - card.keys() == set()


@pytest.mark.parametrize(
    ("key", "value", "check", "status"),
    [
        ("Persistence Mode", "Disabled", "persistence", "warning"),
        ("Pending", "Enabled", "mig", "warning"),
        ("Used", "30000 MiB", "memory", "warning"),
        ("Compute Mode", "Exclusive_Process", "compute-mode", "warning"),
        ("DRAM Uncorrectable", "1", "ecc", "error"),
        ("SRAM Uncorrectable Parity", "1", "ecc", "error"),
        ("SRAM Threshold Exceeded", "Yes", "ecc", "error"),
        ("Unrepairable Memory", "Yes", "ecc", "error"),
        ("Remapping Failure Occurred", "Yes", "ecc", "error"),
        ("TPC Repair Pending", "Yes", "ecc", "warning"),
        ("GPU Recovery Action", "Reset", "ecc", "warning"),
        ("HW Thermal Slowdown", "Active", "clocks", "warning"),
        ("State", "In Progress", "fabric", "error"),
    ],
)
def test_one_changed_line_is_one_finding(key, value, check, status):
    found = judged(re.sub(rf"^( +{key} +: ).*", rf"\g<1>{value}", QUERY, count=1, flags=re.M))
    assert {name: each.status for name, each in found.items() if each.fix} == {check: status}

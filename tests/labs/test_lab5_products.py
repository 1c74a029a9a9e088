"""The checks of lab 5's matrix product and attention, and their kernels under Hopper's compiler."""

import re

import pytest
from edited_answers import from_cell, from_file, right_cases, wrong_cases
from hopper_compiler import SHARED_BYTES, compiled_for_hopper
from lab_sources import DEVICE, LABS, import_from_lab

pytestmark = [pytest.mark.slow, pytest.mark.thorough, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
products, flash, rungs, launches, counters, interpreter = (
    import_from_lab("lab5", f"src.{name}")
    for name in ("checks.products", "checks.flash", "rungs", "flash", "rung_counters", "interpreter")
)
interpreter.allow_loops()

# fmt: off
PRODUCTS = {
    "tiled": ([
        {"total = tl.dot(a, b, total)": "total += tl.dot(a, b)"},
        {"rows * K + across, mask=(rows < M) & (across < K)": "rows % M * K + across, mask=across < K"},
    ], {
        "A row of A has K": {"down * N": "down * K"},
        "adds that to the total": {"tl.dot(a, b, total)": "tl.dot(a, b)"},
        "several tiles": {"cols = tile_col * BN": "cols = tile_col"},
        "outside its tensors": {" & (across < K)": ""},
        "wrote outside": {", total, mask=(rows < M) & (cols < N)": ", total"},
        "overflowed": {"tl.dot(a, b, total)": "tl.dot(a, b, total).to(tl.float16).to(tl.float32)"},
    }),
    "budget": ([
        {"arithmetic / loaded": "BM * BN / (BM + BN)"},
        {"BM * BN / threads": "BM * BN // threads"},
    ], {
        "two FLOPs": {"2 * BM * BN * BK": "BM * BN * BK"},
        "Each stage holds": {"stages * loaded": "loaded"},
        "a warp has 32": {"32 * warps": "warps"},
    }),
    "grouped": ([
        {"within % height": "number % height"},
        {"within // height": "tl.where(top // GROUP % 2 == 0, within // height, tiles_across - 1 - within // height)"},
    ], {
        "last group has fewer": {"tl.minimum(GROUP, tiles_down - top)": "GROUP"},
        "A group has": {"number // in_a_group * GROUP": "number // in_a_group"},
        "Go down a column": {"top + within % height, within // height": "row_by_row(number, tiles_down, tiles_across)"},
    }),
    "with_tma": ([
        {"sums = tl.dot(left, right, sums)": "sums += tl.dot(left, right)"},
        {"range(0, K, BK):\n        left": "range(tl.cdiv(K, BK)):\n        depth = depth * BK\n        left"},
    ], {
        "the row first": {"[depth, tile_col * BN]": "[tile_col * BN, depth]"},
        "counts elements": {"a.load([tile_row * BM": "a.load([tile_row"},
        "a part of a tile": {"for depth in range(0, K, BK)": "for depth in range(0, K // BK * BK, BK)"},
    }),
    "persistent": ([
        {", flatten=True": ""},
        {"block = tl.dot(a.load": "block += tl.dot(a.load", ", col * BN]), block)": ", col * BN]))"},
    ], {
        "Does it take both": {"ORDER(number,": "ORDER(tl.program_id(0),"},
        "from zero": {
            "        block = tl.zeros([BM, BN], tl.float32)\n": "",
            "    tiles_down = tl": "    block = tl.zeros([BM, BN], tl.float32)\n    tiles_down = tl",
        },
        "only its own numbers": {"tl.num_programs(0), flatten": "1, flatten"},
        "ask ORDER": {"ORDER(number,": "row_by_row(number,"},
        "hang over": {"tiles_across = tl.cdiv(N, BN)": "tiles_across = N // BN"},
    }),
}
ATTENTION = {
    "absorb": ([
        {"tl.exp2(largest - new_largest)": "tl.exp((largest - new_largest) / LOG2_E)"},
        {"values, result * correction[:, None])": "values) + result * correction[:, None]"},
    ], {
        "use tl.exp2": {"powers = tl.exp2": "powers = tl.exp"},
        "must shrink": {"result * correction[:, None]": "result"},
        "largest so far": {"tl.maximum(largest, tl.max(scores, axis=1))": "tl.max(scores, axis=1)"},
    }),
    "forward": ([
        {"tl.where(is_past, scores, -float(\"inf\"))": "scores + tl.where(is_past, 0.0, -1e6)"},
        {"largest + tl.log2(total)": "largest + tl.log(total) * LOG2_E"},
    ], {
        "see itself": {"<= places[:, None]": "< places[:, None]"},
        "add `start`": {"is_past = start + ": "is_past = "},
        "in base 2": {"tl.log2(total)": "tl.log(total)"},
        "two heads": {"head * length + places": "places"},
        "wrote outside": {", mask=places < length": ""},
        "unmasked": {"range(0, mask_from, BN)": "range(0)", "range(mask_from, stop": "range(0, stop"},
        "Both loops": {"(v, head, start))\n    for": "(v, 0, start))\n    for"},
        "Take no key": {"range(mask_from, stop": "range(mask_from, length"},
    }),
    "causal_tiles": ([
        {"(first + 1) // BN * BN": "first - first % BN"},
        {"tl.minimum(first + BM, length)": "tl.cdiv(first + BM, BN) * BN"},
    ], {
        "round mask_from down": {"(first + 1) // BN * BN": "first"},
        "see its future": {"(first + 1) // BN * BN": "(first + BM) // BN * BN"},
        "still be masked": {"(first + 1) // BN * BN": "0"},
        "must see itself": {"first + BM, length": "first + BN, length"},
        "still visited": {"tl.minimum(first + BM, length)": "length"},
    }),
    "query_gradient": ([
        {"range(0, first + BM, BN)": "range(0, length, BN)"},
        {"ds = p * ": "ds = scale * p * ", "gradient * scale": "gradient"},
    ], {
        "is dq scaled": {"gradient * scale": "gradient"},
        "delta subtracted": {" - delta[:, None]": ""},
        "BM and BN differ": {"range(0, first + BM, BN)": "range(0, first + BN, BN)"},
        "read outside": {"own, mask=own < length, other=0.0": "own"},
    }),
    "key_gradients": ([
        {"range(first, length, BM)": "range(0, length, BM)"},
        {"range(first, length, BM)": "range(first // BM * BM, length, BM)"},
    ], {
        "Only dk is scaled": {"first, for_values)": "first, for_values * scale)"},
        "belong to the queries": {"lse[None, :]": "lse[:, None]"},
        "Does the loop take all": {"range(first, length, BM)": "range(first, first + BN, BM)"},
    }),
}
# fmt: on
EXERCISES = PRODUCTS | ATTENTION


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    def run(name, edit):
        if name == "budget":
            return products.budget(from_cell("lab5", "tile_budget", edit, {})["tile_budget"])
        file, check, launcher = ("matmul", products, rungs) if name in PRODUCTS else ("attention", flash, launches)
        answer = from_file("lab5", file, edit, tmp_path)
        monkeypatch.setattr(check, "reload", lambda module: None)
        monkeypatch.setattr(check, file, answer)
        monkeypatch.setattr(launcher, file, answer)
        monkeypatch.setitem(import_from_lab("lab5", "src.checks").solved, "absorb", None)
        return getattr(check, name)(DEVICE)

    return run


@pytest.mark.parametrize(("name", "edit"), right_cases(EXERCISES))
def test_a_right_answer_passes(run_check, name, edit, capsys):
    run_check(name, edit)
    assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize(("name", "message", "edit"), wrong_cases(EXERCISES))
def test_a_mistake_is_named(run_check, name, message, edit):
    with pytest.raises(AssertionError, match=message):
        run_check(name, edit)


def test_every_check_in_these_lessons_is_tried_here():
    lessons = "".join(path.read_text() for path in (LABS / "lab5").glob("0[67]*.md"))
    assert sorted(re.findall(r":tags: \[check\]\ncheck\.(\w+)", lessons)) == sorted(EXERCISES)


def test_each_rung_has_a_row_of_counters():
    names = '","'.join(counters._METRICS)
    report = f'==PROF== Connected\n"{names}"\n"%","byte","byte"\n"31.4","4,000,000","2,000,000"\n"90","1","0"\n'
    assert counters.table(["first", "second"], report).splitlines()[1].split() == ["first", "31", "4", "2"]


def test_the_lessons_settings_fit_hopper_and_use_its_units():
    def settings(lesson, pattern):
        return re.search(pattern, (LABS / "lab5" / lesson).read_text(), re.S | re.M)[0]

    code = f"""
import torch
from src import attention
from src.flash import Flash, Tiles
from src.rungs import Rung, launcher
solved = ["grouped"]
{settings("06_matmul.md", r"^large = .*?^}")}
for rung in rungs.values():
    launcher(rung, *torch.empty(3, 4096, 4096, dtype=torch.bfloat16))()
{settings("07_attention.md", r"^tuning = .*?^}")}
inputs = torch.empty(3, 1, 8192, 128, dtype=torch.bfloat16, requires_grad=True)
Flash.apply(*inputs, tuning, attention.causal_tiles).sum().backward()
"""
    kernels = compiled_for_hopper(code, LABS / "lab5")
    assert [each.tma for each in kernels] == [False] * 4 + [True] * 5
    assert all(each.tensor_cores and each.shared <= SHARED_BYTES for each in kernels), kernels

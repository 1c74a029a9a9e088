"""The checks of lab3 that run in the notebook accept other right answers, and name likely mistakes."""

from functools import partial

import pytest
import torch
from lab_sources import import_from_lab

pytestmark = pytest.mark.slow
heads, order, stages = (import_from_lab("lab3", f"src.{name}") for name in ("checks.heads", "checks.order", "stages"))


def by_index(block, rank, ranks, is_interleaved=False, bias=None):
    width = block.out.weight.shape[0]
    rows = torch.arange(width).view(block.heads, -1)
    rows = (rows[rank::ranks] if is_interleaved else rows.chunk(ranks)[rank]).flatten()
    all_three = torch.cat([rows, rows + width, rows + 2 * width])
    return block.qkv.weight[all_three], block.qkv.bias[all_three] if bias is None else bias, block.out.weight[:, rows]


def consecutive_rows(block, rank, ranks):
    return *(each.chunk(ranks)[rank] for each in block.qkv.parameters()), by_index(block, rank, ranks)[2]


def in_three_phases(stage, count, micro_batches, warm_up=lambda stage, count: count - stage):
    forward, backward = ([(kind, m) for m in range(micro_batches)] for kind in "FB")
    early = warm_up(stage, count)
    steady = [each for pair in zip(backward, forward[early:], strict=False) for each in pair]
    return forward[:early] + steady + backward[len(steady) // 2 :]


def by_sorting(stage, count, micro_batches):
    delay = {"F": 0, "B": count - stage - 0.5}
    return sorted(stages.all_forward_first(micro_batches), key=lambda each: each[1] + delay[each[0]])


@pytest.mark.parametrize(
    ("check", "answer"),
    [
        (heads, by_index),
        (heads, partial(by_index, is_interleaved=True)),
        (order, in_three_phases),
        (order, by_sorting),
    ],
)
def test_a_right_answer_passes(check, answer, capsys):
    check.judge(answer)
    assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize(
    ("check", "answer", "message"),
    [
        (heads, consecutive_rows, "keys and values too"),
        (heads, lambda b, r, n: by_index(b, r, n, bias=b.qkv.bias.chunk(n)[r]), "Split the bias"),
        (heads, lambda b, r, n: (*by_index(b, r, n)[:2], b.out.weight.chunk(n)[r]), "the shapes are"),
        (order, lambda stage, count, m: stages.all_forward_first(m), "holds 8 at once"),
        (order, partial(in_three_phases, warm_up=lambda stage, count: 1), "Fill the pipeline"),
        (order, partial(in_three_phases, warm_up=lambda stage, count: stage + 1), "it hangs"),
        (order, lambda *given: in_three_phases(*given)[:-1], "each pass once"),
    ],
)
def test_a_mistake_is_named(check, answer, message):
    with pytest.raises(AssertionError, match=message):
        check.judge(answer)

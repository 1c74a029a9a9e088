"""The checks of lab6's lesson on memory accept other right answers, and name likely mistakes."""

from functools import partial
from itertools import accumulate

import pytest
import torch
from lab_sources import DEVICE, import_from_lab

pytestmark = [pytest.mark.slow, pytest.mark.thorough]
check, gpt = import_from_lab("lab6", "src.checks.footprint"), import_from_lab("lab6", "src.gpt")
mixed = partial(torch.autocast, DEVICE, torch.bfloat16)


def peak(c, batch, weight=14, block=36, loss=12):
    weights = sum(each.numel() for each in gpt.build(c, "meta").parameters())
    return weight * weights + batch * c.context * (block * c.width * c.layers + loss * c.vocabulary)


def rough_peak(c, batch):
    return c.layers * c.width * (168 * c.width + 37 * batch * c.context) + 12 * c.vocabulary * batch * c.context


def replayed(events, to_the_end=False, weigh=lambda event: event["size"]):
    used = list(accumulate(weigh(each) * (1 if each["action"] == "alloc" else -1) for each in events))
    last = {each["addr"]: each for each in (events if to_the_end else events[: used.index(max(used)) + 1])}
    return [each for each in last.values() if each["action"] == "alloc"]


def largest_of_all_moments(events):
    moments = [replayed(events[: count + 1], to_the_end=True) for count in range(len(events))]
    return max(moments, key=lambda blocks: sum(each["size"] for each in blocks))


def function(backward):
    class Recompute(torch.autograd.Function):
        @staticmethod
        def forward(context, block, x):
            context.block = block
            context.save_for_backward(x)
            return block(x)

        @staticmethod
        def backward(context, gradient):
            x = context.saved_tensors[0].detach().clone().requires_grad_()
            with torch.set_grad_enabled(True):
                return None, backward(context.block, x, gradient)

    return Recompute


def by_a_dot_product(block, x, gradient, is_mixed=True):
    with mixed(enabled=is_mixed):
        y = block(x)
    (y * gradient).sum().backward()
    return x.grad


def by_autograd_grad(block, x, gradient, keep=True):
    with mixed():
        y = block(x)
    for_x, *rest = torch.autograd.grad(y, [x, *block.parameters()], gradient)
    for parameter, each in zip(block.parameters(), rest, strict=True):
        parameter.grad = each if keep else None
    return for_x


def slices(model, hidden, targets, rows, share=lambda part, whole, rows: part / whole, inside=True, is_mixed=True):
    hidden, total = hidden.requires_grad_(), 0
    for first in range(0, len(hidden), rows):
        wanted = targets[first : first + rows]
        with mixed(enabled=is_mixed):
            loss = gpt.cross_entropy(model.head(hidden[first : first + rows]), wanted)
        loss = loss * share(len(wanted), len(targets), rows)
        if inside:
            loss.backward()
        total += loss.item() if inside else loss
    if not inside:
        total.backward()
    return total, hidden.grad


def by_hand(model, hidden, targets, rows):
    total, gradient = 0, torch.empty_like(hidden)
    for at in torch.arange(len(hidden), device=DEVICE).split(rows):
        x = hidden[at].requires_grad_()
        with mixed():
            logits = model.head(x)
        slopes = logits.detach().float().softmax(-1)
        total -= slopes[range(len(at)), targets[at]].log().sum()
        slopes[range(len(at)), targets[at]] -= 1
        logits.backward(slopes / len(hidden))
        gradient[at] = x.grad
    return total / len(hidden), gradient


check_peak, check_recompute, check_chunks = (
    partial(each, device=DEVICE) for each in (check.prediction, check.recomputation, check.chunking)
)


@pytest.mark.parametrize(
    ("checker", "answer"),
    [
        (check_peak, peak),
        (check_peak, rough_peak),
        (check.live_blocks, replayed),
        (check.live_blocks, largest_of_all_moments),
        (check_recompute, function(by_a_dot_product)),
        (check_recompute, function(by_autograd_grad)),
        (check_chunks, slices),
        (check_chunks, by_hand),
    ],
)
def test_a_right_answer_passes(checker, answer, capsys):
    checker(answer)
    assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize(
    ("checker", "answer", "message"),
    [
        (check_peak, partial(peak, loss=4), "the loss's tensors"),
        (check_peak, partial(peak, block=28), "what the blocks save"),
        (check_peak, partial(peak, weight=4), "the optimiser's state"),
        (check_peak, lambda *arguments: peak(*arguments) / 2**30, "in bytes"),
        (check.live_blocks, partial(replayed, to_the_end=True), "not at the end"),
        (check.live_blocks, partial(replayed, weigh=lambda event: 1), "most bytes"),
        (check_recompute, function(partial(by_a_dot_product, is_mixed=False)), "Autocast is off"),
        (check_recompute, function(partial(by_autograd_grad, keep=False)), "gets no gradient"),
        (check_chunks, partial(slices, share=lambda *_: 1), "mean over all tokens"),
        (check_chunks, partial(slices, share=lambda part, whole, rows: 1 / -(-whole // rows)), "last chunk is shorter"),
        (check_recompute, function(lambda *given: by_a_dot_product(*given) * 0 + given[2]), "not that of x"),
        (check_chunks, partial(slices, is_mixed=False), "Use autocast"),
        (check_chunks, partial(slices, inside=False), "inside the loop"),
        (check_chunks, lambda model, x, targets, rows: slices(model, x, targets, len(x) // rows), "No chunk has 64"),
    ],
)
def test_a_mistake_is_named(checker, answer, message):
    with pytest.raises(AssertionError, match=message):
        checker(answer)

"""The checks of lesson 2."""

from collections.abc import Callable
from dataclasses import replace

import torch

from .. import gpt, memory, steps
from .common import TINY, Operators, error, flat, passed, random_batch

# In each, another term is large.
_SHAPES = (
    ("the loss's tensors", gpt.Config(4096, 128, 1, 1, 32), 4),
    ("what the blocks save", gpt.Config(64, 128, 4, 2, 64), 8),
    ("the weights, their BF16 copies and the optimiser's state", gpt.Config(64, 64, 4, 4, 256), 10),
)


def prediction(predict_peak: Callable, device: str) -> Callable:
    misses = []
    for term, config, batch in _SHAPES:
        found = predict_peak(config, batch)
        # The libraries' workspaces are made once, and would be a large part of so small a model.
        steps.plain(gpt.build(config, device), *random_batch(config, batch, device))
        measured = memory.peak(memory.record_training(config, batch, device, steps.plain))
        assert found > measured / 1000, "Give the answer in bytes."
        message = f"For a batch of {batch} and {config}, you predict {found:,.0f} bytes and the peak is {measured:,}."
        misses.append((abs(found / measured - 1), f"{message} With this shape, look first at {term}."))
    worst, message = max(misses)
    assert worst <= 0.1, message
    return passed(predict_peak)


def live_blocks(live_at_peak: Callable) -> Callable:
    cases = (
        ("Return the blocks at the highest point, not at the end.", [(1, 5), (2, 7), (1, -5), (3, 1)], [5, 7]),
        ("Leave out blocks that were freed before the peak.", [(1, 5), (1, -5), (2, 3), (3, 4), (2, -3)], [3, 4]),
        ("An address is used again once it is freed.", [(1, 5), (1, -5), (1, 6), (2, 2), (1, -6), (1, 1)], [2, 6]),
        ("The peak is the most bytes, not the most blocks.", [(1, 9), (1, -9), (2, 1), (3, 1), (4, 1)], [9]),
    )
    for advice, history, expected in cases:
        events = [
            {"action": "alloc" if size > 0 else "free_completed", "addr": 512 * slot, "size": abs(size), "frames": []}
            for slot, size in history
        ]
        found = list(live_at_peak(events))
        assert all(each in events and each["action"] == "alloc" for each in found), "Return the 'alloc' events."
        sizes = sorted(each["size"] for each in found)
        assert sizes == expected, f"Expected blocks of {expected} bytes, but got {sizes}. {advice}"
    return passed(live_at_peak)


def recomputation(function: type[torch.autograd.Function], device: str) -> Callable:
    config = replace(TINY, layers=8, context=128)
    model, reference, batch = gpt.build(config, device), gpt.build(config, device), random_batch(config, 8, device)
    dtypes = set()
    model.blocks[0].up.register_forward_hook(lambda module, inputs, output: dtypes.add(output.dtype))
    plain = memory.peak(memory.record(lambda: steps.plain(reference, *batch), device))
    lean = memory.peak(memory.record(lambda: steps.lean(model, *batch, recompute=function.apply), device))
    assert dtypes == {torch.bfloat16}, "The block ran again in FP32. Autocast is off in the backward pass: turn it on."
    below, expected = model.positions.weight.grad, reference.positions.weight.grad
    assert below is not None and error(below, expected) < 0.03, "The gradient that you return is not that of x."
    _compare_gradients(model, reference)
    assert lean < 0.6 * plain, "The peak has hardly fallen. Keep only the block's input, and no graph."
    return passed(function.apply)


def chunking(chunked_loss: Callable, device: str) -> Callable:
    config = replace(TINY, vocabulary=2048, layers=1)
    for count, rows, advice in ((256, 64, "Return the mean over all tokens."), (390, 64, "The last chunk is shorter.")):
        model, reference = gpt.build(config, device), gpt.build(config, device)
        hidden = torch.randn(count, config.width, device=device, requires_grad=True)
        targets = torch.randint(config.vocabulary, (count,), device=device)
        with torch.autocast(device, torch.bfloat16):
            expected = gpt.cross_entropy(reference.head(hidden), targets)
        expected.backward()
        with Operators() as seen:
            loss, gradient = chunked_loss(model, hidden.detach(), targets, rows)
        assert any(each.dtype == torch.bfloat16 for each in seen.results), "The head ran in FP32. Use autocast."
        assert any(each.shape == (rows, config.vocabulary) for each in seen.results), (
            f"No chunk has {rows} tokens. split(rows) makes pieces of that size, but chunk(rows) makes that many."
        )
        assert gradient is not None and gradient.shape == hidden.shape, "Return a gradient of the shape of `hidden`."
        assert error(torch.as_tensor(loss, device=device), expected) < 0.01, f"The loss is wrong. {advice}"
        assert error(gradient, hidden.grad) < 0.03, f"The gradient of `hidden` is wrong. Weigh each chunk. {advice}"
        _compare_gradients(model, reference)
    used = memory.peak(memory.record(lambda: chunked_loss(model, hidden.detach(), targets, 16), device))
    assert used < 3 * count * config.vocabulary, "All the logits are alive at once. Go backward inside the loop."
    return passed(chunked_loss)


def _compare_gradients(model: gpt.GPT, reference: gpt.GPT) -> None:
    expected = {name: each.grad for name, each in reference.named_parameters() if each.grad is not None}
    found = {name: model.get_parameter(name).grad for name in expected}
    for name, gradient in found.items():
        assert gradient is not None, (
            f"{name} gets no gradient. backward() adds to every .grad; autograd.grad() does not."
        )
    assert error(flat(found.values()), flat(expected.values())) < 0.03, (
        "The weights' gradients are not the plain step's."
    )

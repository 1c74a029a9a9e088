"""The checks of lab6's first lesson accept other right answers, and name likely mistakes."""

import math
from functools import partial

import pytest
import torch
from lab_sources import DEVICE, import_from_lab
from torch import nn
from torch.nn import functional

pytestmark = [pytest.mark.slow, pytest.mark.thorough]
check = import_from_lab("lab6", "src.checks.speed")


def flops(config, each=6, attention=True, head=True):
    d = config.width
    return each * (config.layers * (12 * d * d + attention * 2 * config.context * d) + head * config.vocabulary * d)


def flops_with_biases(c):
    return 6 * (c.layers * (12 * c.width + 13) + c.vocabulary) * c.width + 12 * c.layers * c.width * c.context


def step(model, working, optimizer, inputs, targets, copy=True, clear=True, clip=True, result=lambda loss: loss):
    if copy:
        working.load_state_dict(model.state_dict())
    if clear:
        working.zero_grad()
    loss = working(inputs, targets)
    loss.backward()
    for name, master in model.named_parameters():
        master.grad = working.get_parameter(name).grad.to(master.dtype)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0 if clip else math.inf)
    optimizer.step()
    return result(loss)


def step_that_copies_last(model, working, optimizer, inputs, targets):
    loss = working(inputs, targets)
    gradients = torch.autograd.grad(loss, list(working.parameters()))
    for master, gradient in zip(model.parameters(), gradients, strict=True):
        master.grad = gradient.float()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    for master, rounded in zip(model.parameters(), working.parameters(), strict=True):
        rounded.data = master.data.bfloat16()
    return loss.detach()


def tiles(queries, keys, values, tile, rescale=True, causal=True, subtract=True, scale=True):
    length, width = queries.shape[-2:]
    future = torch.ones(length, length, dtype=torch.bool).triu(1) & causal
    largest, total, result = torch.full_like(queries[..., :1], -1e30 * subtract), 0, 0
    for k, v, hidden in zip(keys.split(tile, -2), values.split(tile, -2), future.split(tile, 1), strict=True):
        scores = torch.where(hidden, -1e30, torch.einsum("bhqd,bhkd->bhqk", queries, k) * width ** (-0.5 * scale))
        new = largest.maximum(scores.max(-1, keepdim=True).values) * subtract
        factor, weights, largest = (largest - new).exp() if rescale else 1, (scores - new).exp(), new
        total, result = total * factor + weights.sum(-1, keepdim=True), result * factor + weights @ v
    return result / total


def tiles_in_two_passes(queries, keys, values, tile):
    rows = torch.arange(queries.shape[-2])
    scores = [
        (queries @ keys[..., part, :].mT / queries.shape[-1] ** 0.5).masked_fill(part > rows[:, None], -math.inf)
        for part in rows.split(tile)
    ]
    shift = torch.stack([each.logsumexp(-1, keepdim=True) for each in scores]).logsumexp(0)
    return sum((each - shift).exp() @ part for each, part in zip(scores, values.split(tile, -2), strict=True))


def pad_the_weight(model, spare=lambda rows: -rows % 64):
    weight = model.tokens.weight.detach()
    model.tokens.weight = nn.Parameter(functional.pad(weight, (0, 0, 0, spare(len(weight)))))


def new_embedding(model, zero=True):
    old = model.tokens.weight
    model.tokens = nn.Embedding(math.ceil(len(old) / 64) * 64, old.shape[1], device=DEVICE)
    if zero:
        nn.init.zeros_(model.tokens.weight)
    model.tokens.weight.data[: len(old)] = old.data


def group_for_each(model, fused=True):
    groups = [{"params": each, "weight_decay": 0.1 if each.dim() == 2 else 0} for each in model.parameters()]
    return torch.optim.AdamW(groups, 3e-4, fused=fused)


def groups_by_name(model, **defaults):
    plain = [each for name, each in model.named_parameters() if "norm" in name or "bias" in name]
    rest = [each for name, each in model.named_parameters() if "norm" not in name and "bias" not in name]
    return torch.optim.AdamW([{"params": plain}, {"params": rest, "weight_decay": 0.1}], 3e-4, fused=True, **defaults)


def original_loss(logits, targets):
    real = targets != 0
    return functional.cross_entropy(logits[real].float(), targets[real]) if real.any() else torch.zeros(())


def ignoring(logits, targets, count=lambda real: real.sum().clamp_min(1)):
    total = functional.cross_entropy(logits.float().mT, targets, ignore_index=0, reduction="sum")
    return total / count(targets != 0)


def gathering(logits, targets):
    losses = -logits.float().log_softmax(-1).gather(-1, targets[..., None])[..., 0]
    return torch.where(targets > 0, losses, 0).sum() / (targets.count_nonzero() + 1e-9)


check_step = partial(check.master_weights, device=DEVICE)
check_padding = partial(check.padding, device=DEVICE)
check_optimizer = partial(check.optimizer, device=DEVICE)
check_loss = partial(check.loss, original=original_loss)


@pytest.mark.parametrize(
    ("checker", "answer"),
    [
        (check.flops, flops),
        (check.flops, flops_with_biases),
        (check_step, step),
        (check_step, step_that_copies_last),
        (check.tiled_attention, tiles),
        (check.tiled_attention, tiles_in_two_passes),
        (check_padding, pad_the_weight),
        (check_padding, new_embedding),
        (check_optimizer, group_for_each),
        (check_optimizer, partial(groups_by_name, weight_decay=0)),
        (check_loss, ignoring),
        (check_loss, gathering),
    ],
)
def test_a_right_answer_passes(checker, answer, capsys):
    checker(answer)
    assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize(
    ("checker", "answer", "message"),
    [
        (check.flops, partial(flops, each=2), "forward pass alone"),
        (check.flops, partial(flops, each=3), "two FLOPs"),
        (check.flops, partial(flops, attention=False), "Attention's own"),
        (check.flops, partial(flops, head=False), "head is missing"),
        (check_step, lambda model, working, *rest: step(model, model, *rest), "Call only `working`"),
        (check_step, partial(step, copy=False), "old weights"),
        (check_step, partial(step, result=lambda loss: loss.item()), "makes the CPU wait"),
        (check_step, partial(step, clear=False), "Clear the old gradients"),
        (check_step, partial(step, clip=False), "clip those"),
        (check.tiled_attention, partial(tiles, rescale=False), "Scale what you have summed"),
        (check.tiled_attention, partial(tiles, causal=False), "see the future"),
        (check.tiled_attention, partial(tiles, subtract=False), "overflows"),
        (check.tiled_attention, partial(tiles, scale=False), "square root"),
        (check.tiled_attention, lambda q, k, v, tile: tiles(q, k, v, 1000), "whole square"),
        (check.tiled_attention, lambda q, k, v, tile: check.gpt.CAUSAL_ATTENTION(q, k, v), "PyTorch's own"),
        (check_padding, partial(pad_the_weight, spare=lambda rows: 64 - rows % 64), "it needs 128"),
        (check_padding, partial(new_embedding, zero=False), "Start them at zero"),
        (check_optimizer, partial(group_for_each, fused=False), "not fused"),
        (check_optimizer, groups_by_name, "weight decay of 0.01, not 0"),
        (check_loss, original_loss, "still depends on the values"),
        (check_loss, partial(ignoring, count=torch.sum), "all padding"),
        (check_loss, partial(ignoring, count=torch.numel), "divide by their number"),
        (check_loss, partial(ignoring, count=lambda real: max(real.sum(), 1)), "still depends on the values"),
    ],
)
def test_a_mistake_is_named(checker, answer, message):
    with pytest.raises(AssertionError, match=message):
        checker(answer)

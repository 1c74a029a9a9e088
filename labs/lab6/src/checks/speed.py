"""The checks of lesson 1."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch.nn import functional

from .. import gpt, ladder
from .common import TINY, Operators, error, flat, passed, random_batch


def flops(flops_per_token: Callable) -> None:
    for config in (gpt.Config(9000, 2048, 3, 4, 256), gpt.Config(1000, 128, 5, 8, 512)):
        found, counted = flops_per_token(config), ladder.counted_flops(config)
        mistakes = {
            "That is the forward pass alone. The backward pass makes two products for each of its one.": counted / 3,
            "A multiplication and its addition are two FLOPs, not one.": counted / 2,
            "Attention's own two products are missing.": ladder.counted_flops(replace(config, context=1)),
            "The head is missing. It scores the whole vocabulary.": ladder.counted_flops(replace(config, vocabulary=1)),
            "That is for a whole sequence. Give the FLOPs of one token.": counted * config.context,
        }
        likely = "".join(f" {text}" for text, value in mistakes.items() if math.isclose(found, value, rel_tol=0.02))
        likely = likely or " Go through the figure: a block has six products, and attention's two are over all heads."
        assert math.isclose(found, counted, rel_tol=0.02), (
            f"For {config}, PyTorch counts {counted:.3g} and you {found:.3g}.{likely}"
        )
    passed(None)


def master_weights(step_by_hand: Callable, device: str) -> None:
    model = gpt.build(TINY, device)
    working = gpt.build(TINY, device).bfloat16()
    reference = gpt.build(TINY, device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    plain_optimizer = torch.optim.SGD(reference.parameters(), lr=0.01)
    start = flat(model.parameters())
    used = []
    for each in (model, working):
        each.register_forward_pre_hook(lambda module, inputs: used.append(flat(module.parameters())))
    hints = (
        "Give the master weights the gradients of `working`, clip those to a norm of 1, and then update.",
        "Clear the old gradients, also those of `working`.",
    )
    for seed, hint in enumerate(hints):
        batch = random_batch(TINY, 1, device, seed)
        newest = flat(model.parameters()).bfloat16()
        with Operators() as seen:
            loss = step_by_hand(model, working, optimizer, *batch)
        expected = ladder.plain_step(reference, plain_optimizer, *batch)
        assert model.tokens.weight.dtype == torch.float32, "Keep the master weights in FP32, or small updates are lost."
        assert {each.dtype for each in used} == {torch.bfloat16}, "Call only `working`, and keep it in BF16."
        assert torch.equal(used[-1], newest), "`working` ran with old weights. Copy the master weights into it."
        assert "_local_scalar_dense" not in seen.names, (
            "Reading a tensor's value makes the CPU wait, in an `if` too. Return the tensor."
        )
        assert torch.is_tensor(loss) and abs(loss.item() - expected) < 0.05, "Return the loss, as a tensor."
        assert error(flat(model.parameters()) - start, flat(reference.parameters()) - start) < 0.05, (
            f"After step {seed + 1}, the master weights are not those of the plain step. {hint}"
        )
    passed(None)


def tiled_attention(answer: Callable) -> None:
    torch.manual_seed(0)
    for length, tile, size in ((16, 16, 1), (64, 16, 1), (75, 8, 1), (75, 8, 30)):
        queries, keys, values = torch.randn(3, 2, 3, length, 8)
        queries *= size * size
        with Operators() as seen:
            found = answer(queries, keys, values, tile)
        assert not any("scaled_dot_product" in name for name in seen.names), (
            "That is PyTorch's own attention. Work out each tile's scores and weights yourself."
        )
        assert found.shape == queries.shape, f"The result should have the queries' shape, not {tuple(found.shape)}."
        assert found.isfinite().all(), (
            "The result overflows. Subtract each row's largest score so far before exp(), and keep it in `largest`."
        )
        advice = "Scale what you have summed so far whenever a row's largest score grows."
        if length == tile:
            advice = _attention_mistake(found, queries, keys, values)
        assert error(found, gpt.CAUSAL_ATTENTION(queries, keys, values)) < 1e-3, (
            f"The result is wrong for {length} tokens in tiles of {tile}. {advice}"
        )
        is_square = any(each.is_floating_point() and each.shape[-2:] == (length, length) for each in seen.results)
        assert length == tile or not is_square, "This makes the whole square of scores. Use one tile of keys at a time."
    passed(None)


def _attention_mistake(found: torch.Tensor, *inputs: torch.Tensor) -> str:
    if error(found, functional.scaled_dot_product_attention(*inputs)) < 0.03:
        return "Tokens can see the future. The attention must be causal."
    if error(found, gpt.CAUSAL_ATTENTION(*inputs, scale=1.0)) < 0.03:
        return "Divide the scores by the square root of the width."
    return "A query sees the keys up to and including its own position, with weights that sum to 1."


def padding(pad_vocabulary: Callable, device: str) -> Callable:
    for tokens, wanted in ((1001, 1024), (128, 128)):
        config = replace(TINY, vocabulary=tokens)
        model, batch = gpt.build(config, device), random_batch(config, 4, device)
        rows, loss = model.tokens.weight.detach().clone(), model(*batch).item()
        pad_vocabulary(model)
        weight = model.tokens.weight
        assert len(weight) == wanted, f"model.tokens has {len(weight)} rows. For {tokens} tokens it needs {wanted}."
        assert weight.device == rows.device, "Keep the matrix on the model's device."
        assert weight.requires_grad, "The new matrix is frozen, so it would never learn."
        assert torch.equal(weight[:tokens], rows), "The real tokens must keep their rows."
        assert abs(model(*batch).item() - loss) < 0.05, "The new rows change the loss. Start them at zero."
    return passed(pad_vocabulary)


def optimizer(make_optimizer: Callable, device: str) -> Callable:
    model = gpt.build(TINY, device)
    made = make_optimizer(model)
    assert isinstance(made, torch.optim.AdamW), "Return a torch.optim.AdamW."
    groups = {each: group for group in made.param_groups for each in group["params"]}
    for name, parameter in model.named_parameters():
        assert parameter in groups, f"{name} is in no group, so it would never learn."
        group, decay = groups[parameter], 0.1 * (parameter.ndim > 1)
        assert group["fused"], "The optimiser is not fused."
        assert group["lr"] == 3e-4, "Keep the learning rate at 3e-4."
        assert group["weight_decay"] == decay, f"{name} has a weight decay of {group['weight_decay']}, not {decay:g}."
    return passed(make_optimizer)


def loss(answer: Callable, original: Callable) -> Callable:
    torch.manual_seed(0)
    logits, targets = torch.randn(3, 17, 6, dtype=torch.bfloat16), torch.randint(6, (3, 17))
    found = answer(logits, targets)
    assert found.dtype == torch.float32, "Take the softmax in FP32, as the original does."
    assert error(found, original(logits, targets)) < 1e-4, (
        "The value differs from the original's. Sum over the targets that are not padding, and divide by their number."
    )
    assert answer(logits, targets * 0) == 0, "A batch that is all padding should give 0, and not divide by zero."
    try:
        # These tensors have shapes but no values, which is all that the compiler knows.
        answer(logits.to("meta"), targets.to("meta"))
    except (RuntimeError, NotImplementedError):
        raise AssertionError(
            "A branch or a shape still depends on the values: look for `if`, .item() and indexing by a mask."
        ) from None
    return passed(answer)

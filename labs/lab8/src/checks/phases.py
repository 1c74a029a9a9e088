"""Checks for 01_phases and 02_one_token."""

import math
from collections.abc import Callable, Iterator
from importlib import reload
from itertools import islice
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from .. import fused, graphs, int8, weights
from ..compiler import require_compiles
from ..judge import require_right
from ..llama import TINY, Config, Llama, causal
from . import exercise

_TEXT = [5, 300, 17, 17, 240, 9, 111, 64, 480, 2, 77]


def _is_close(found: Tensor, expected: Tensor) -> bool:
    return found.shape == expected.shape and torch.allclose(found, expected, atol=2e-3, rtol=2e-3)


@exercise
def work(least_work: Callable) -> Callable:
    for config in (TINY, Config(vocabulary=1000, width=96, hidden=200, layers=3, heads=6, kv_heads=1)):
        with torch.device("meta"):
            model = Llama(config).bfloat16()
        matrices = sum(each.nbytes for each in model.parameters() if each.ndim == 2)
        for new, cached, advice in (
            (1, 0, "A layer has four matrices, and the head has one more."),
            (50, 0, "Each new token goes through the layers, but only the last through the head."),
            (1, 900, "The cache has a key and a value of kv_heads * head_width numbers, for each token and layer."),
        ):
            with FlopCounterMode(display=False) as counter:
                tokens = torch.zeros(new, dtype=torch.long, device="meta")
                model(tokens, tokens, lambda _, queries, *others: queries, rows=slice(-1, None))
            cache = torch.empty(2, config.layers, cached, config.kv_heads, config.head_width, dtype=torch.bfloat16)
            expected = {"FLOPs": counter.get_total_flops(), "bytes": matrices + cache.nbytes}
            for found, (name, right) in zip(least_work(config, new, cached), expected.items(), strict=True):
                if name == "bytes" and not cached:
                    advice = "A pass reads each matrix once, however many tokens it has. A number is two bytes."
                assert math.isclose(found, right, rel_tol=0.01), (
                    f"For {new} new tokens after {cached}, you count {found / right:.2f} times the {name}. {advice}"
                )
    return least_work


@exercise
def cache(cache_class: type) -> type:
    model = weights.random(TINY, "cpu")
    expected = model.logits_of(_TEXT)
    for _ in range(2):
        own = cache_class(TINY)
        for start, stop, advice in (
            (0, 6, "The cache is new here. Does it start empty, and has each layer its own?"),
            (6, 7, "This token must see those before it. Join the old keys and values with the new, on axis 0."),
            (7, 11, "Keep the joined keys and values for the call after this one, with the old ones first."),
        ):
            found = model(torch.tensor(_TEXT[start:stop]), torch.arange(start, stop), own.attend)
            assert _is_close(found, expected[start:stop]), f"The logits from token {start} on are wrong. {advice}"
    return cache_class


@exercise
def generate(generator: Callable) -> Callable:
    model = weights.random(TINY, "cpu")
    calls = []

    class Recorded:
        """Stands in for the model and its cache, so that this check needs no other exercise."""

        device = model.device

        def __call__(self, tokens: Tensor, positions: Tensor, attend: Callable, rows: slice = slice(None)) -> Tensor:
            text = [token for earlier in calls for token in earlier]
            assert positions.tolist() == list(range(len(text), len(text) + len(tokens))), (
                f"After {len(text)} cached tokens you gave the positions {positions.tolist()}. "
                "Give the model only what is new, and count on from the prompt."
            )
            calls.append(tokens.tolist())
            return model.logits_of(text + calls[-1])[len(text) :][rows]

    tokens = generator(Recorded(), _TEXT, lambda _, *qkv: causal(*qkv))
    assert isinstance(tokens, Iterator), "Yield each token as soon as you have it."
    generated = list(islice(tokens, 6))
    assert all(type(each) is int for each in generated), "Yield Python's own int, and no tensor."
    assert len(generated) == len(calls) == 6, "Call the model once for each token, and go on for ever."
    require_right(model, _TEXT, generated)
    return generator


class _NothingFromTheCpu(TorchFunctionMode):
    """A graph cannot record the copy that would bring a list or a tensor from the CPU."""

    def __torch_function__(self, function: Callable, types: object, args: tuple = (), kwargs: Any = None) -> Any:
        is_indexing = function in (Tensor.__getitem__, Tensor.__setitem__) and isinstance(args[1], tuple)
        given = [*args, *args[1]] if is_indexing else args
        has_list = is_indexing and any(isinstance(each, list | range) for each in given)
        has_cpu_tensor = any(isinstance(each, Tensor) and each.is_cpu and each.ndim for each in given)
        assert not has_list and not has_cpu_tensor, (
            "A list or a tensor comes from the CPU, and a graph cannot record that copy. Give `device=keys.device`."
        )
        return function(*args, **(kwargs or {}))


@exercise
def static_cache(cache_class: type) -> type:
    model = weights.random(TINY, "cpu")
    texts = [_TEXT[:5], _TEXT[4:]]
    own = cache_class(model, batch=3, longest=16)
    # What an earlier text has left must not be seen.
    for each in (*own.keys, *own.values):
        each.fill_(3)
    # The second text is two tokens ahead of the first.
    for places in ([0, 0], [0, 1], *([step, step + 2] for step in range(5))):
        own.positions = torch.tensor(places)
        tokens = torch.tensor([text[place] for text, place in zip(texts, places, strict=True)])
        expected = torch.stack([model.logits_of(text)[place] for text, place in zip(texts, places, strict=True)])
        assert _is_close(model(tokens, own.positions, own.attend), expected), (
            f"At the positions {places} the logits are wrong. Does each text write its own row, at its own position, "
            "and see everything up to and including that?"
        )
    # Such tensors have shapes, but no values.
    model = model.to("meta")
    own = cache_class(model, batch=3, longest=16)
    own.positions = torch.zeros(2, dtype=torch.long, device="meta")
    try:
        with _NothingFromTheCpu():
            model(own.positions, own.positions, own.attend)
    except (RuntimeError, NotImplementedError) as error:
        raise AssertionError(
            f"No shape may depend on a position's value, and Python may read none. ({error})"
        ) from None
    return cache_class


@exercise
def buckets(device: str) -> type:
    reload(graphs)
    # A graph can only replay work on the device, so the step leaves its notes there.
    seen = torch.zeros(8, device=device)

    def step(numbers: Tensor, pairs: Tensor) -> Tensor:
        seen.fill_(math.nan)[: len(numbers)] = numbers
        return numbers + pairs.sum(1)

    blanks = [torch.tensor(-1.0, device=device), torch.zeros(2, device=device)]
    replay = graphs.Graphs(step, blanks, sizes=[8, 1, 4])
    results = []
    for count, size in ((4, 4), (2, 4), (1, 1), (5, 8)):
        numbers = torch.arange(count, device=device) + 10.0 * count
        found = replay(numbers, torch.ones(count, 2, device=device))
        assert len(found) == count, f"For {count} texts you return {len(found)} rows."
        assert torch.equal(found, numbers + 2), "The result is wrong. Copy each input into its buffer, in place."
        assert int(seen.isfinite().sum()) == size, f"For {count} texts, the smallest graph that fits is that of {size}."
        assert (seen[count:size] == -1).all(), "The spare rows still hold an earlier batch. Put the blanks there."
        results.append((found, numbers + 2))
    assert all(torch.equal(*pair) for pair in results), "The next replay has overwritten a result. Return a clone."
    return graphs.Graphs


@exercise
def quantize() -> ModuleType:
    reload(int8)
    weight = torch.randn(6, 200, generator=torch.Generator().manual_seed(0)) * torch.logspace(-3, 1, 6)[:, None]
    weight[1, 0] = -20 * weight[1].abs().max()
    weight[2] = 0
    values, scales = int8.quantize(weight.bfloat16())
    assert values.dtype == torch.int8, f"The values are {values.dtype}, and must be torch.int8."
    assert scales.shape == (6,) and scales.dtype == torch.float32, "There must be one float32 scale for each row."
    assert scales.isfinite().all() and scales[2] > 0, "A row of zeros must not make you divide by zero."
    errors = (values * scales[:, None] - weight.bfloat16().float()).abs().amax(1) / weight.abs().amax(1).clamp(1e-9)
    assert errors.max() < 1.1 / 127, "A row's largest weight, of either sign, must become 127 or -127."
    assert errors.max() < 0.55 / 127, "Divide in float32, and round to the nearest whole number."
    return int8


@exercise
def matvec(device: str) -> ModuleType:
    reload(int8)
    generator = torch.Generator().manual_seed(0)
    for rows, cols, advice in (
        (4, 32, "Multiply in float32, sum along axis 1, and apply the row's scale."),
        (8, 96, "There are two programs here, and each needs three steps."),
        (7, 75, "Neither size is a multiple of the tile's here. Mask each load and the store."),
    ):
        # Twice as large as the kernel is told, so that a missing mask does no harm.
        values = torch.randint(-127, 128, (2 * rows, cols), generator=generator, dtype=torch.int8).to(device)
        scales = torch.rand(2 * rows, generator=generator).to(device)
        x = (30 * torch.randn(2 * cols, generator=generator)).half().to(device)
        y = torch.ones(2 * rows, device=device)
        int8.matvec[(-(-rows // 4),)](values, scales, x, y, rows, cols, HEIGHT=4, WIDTH=32)
        expected = (values[:rows].double() @ x[:cols].double() * scales[:rows]).float()
        assert torch.allclose(y[:rows], expected, rtol=1e-4, atol=0.05), f"For {rows} by {cols}, y is wrong. {advice}"
        assert (y[rows:] == 1).all(), f"The kernel wrote beyond the end of y. {advice}"
    require_compiles(int8, "matvec", "*i8 *fp32 *bf16 *bf16 i32 i32", HEIGHT=1, WIDTH=1024)
    return int8


@exercise
def fusion(device: str) -> ModuleType:
    reload(fused)
    generator = torch.Generator().manual_seed(0)
    values = torch.randint(-127, 128, (16, 64), generator=generator, dtype=torch.int8).to(device)
    scales = (torch.rand(16, generator=generator) / 500).to(device)
    gain = (0.5 + torch.rand(64, generator=generator)).to(device)
    vector = torch.randn(64, generator=generator).to(device)
    matrix = values * scales[:, None]
    for x, own_gain, advice in (
        (vector, None, "With no gain there is no norm. Sum along axis 1, and multiply by each row's factor."),
        (3 * vector, torch.ones_like(gain), "The norm divides by the root of the mean of the squares of x."),
        (3 * vector, gain, "Multiply x by the gain, but take the squares of x without it."),
        (vector / 1000, gain, "This x is tiny. Add 1e-5 to the mean, before you take the root."),
        ((300 * vector).half(), gain, "This x is large, and has 16 bits. Convert it to float32 first."),
    ):
        y = torch.zeros(16, device=device)
        fused.linear[(2,)](values, scales, own_gain, x, y, ADD=False, COLS=64, HEIGHT=8, OVERLAP=False)
        normed = x if own_gain is None else torch.rms_norm(x.float(), [64], own_gain, 1e-5)
        assert _is_close(y, matrix @ normed), f"The result of `products` is wrong. {advice}"
    # Longer than the kernel is told, so that a store in the wrong place does no harm.
    y = torch.zeros(32, device=device)
    padded = values.repeat(4, 1), scales.repeat(4)
    fused.gate_up[(2,)](*padded, gain, vector, y, 8, COLS=64, HEIGHT=8, OVERLAP=False)
    gate, up = (matrix @ torch.rms_norm(vector, [64], gain, 1e-5)).chunk(2)
    expected = torch.nn.functional.silu(gate) * up
    assert _is_close(y[:4], expected[:4]), (
        "The result of `gate_up` is wrong. Row i is a gate, and row hidden + i is its up. "
        "Apply the norm, and store gate * sigmoid(gate) * up."
    )
    assert _is_close(y[:8], expected) and not y[8:].any(), (
        "Only the first program of `gate_up` is right. Each one makes HEIGHT // 2 numbers of y."
    )
    require_compiles(fused, "gate_up", "*i8 *fp32 *bf16 *bf16 *bf16 i32", COLS=2048, HEIGHT=8, OVERLAP=True)
    return fused

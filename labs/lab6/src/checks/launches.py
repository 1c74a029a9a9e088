"""The checks of lesson 3."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .. import generation, gpt, measure
from .common import TINY, error, passed, random_batch

# Long enough, at any clock rate, for the next copies to finish meanwhile.
_BUSY_CYCLES = 50_000_000


def prefetching(prefetched: Callable) -> Callable:
    batches = [torch.full((2**24,), float(number), pin_memory=True) for number in range(1, 7)]

    def last_values(busy_cycles: int) -> list[float]:
        found = []
        for batch in prefetched(iter(batches)):
            assert batch.is_cuda, "Yield the copy that is on the GPU."
            torch.cuda._sleep(busy_cycles)
            found.append(batch[-1] + 0)
        assert len(found) == len(batches), f"{len(batches)} batches went in, and {len(found)} came out."
        return [each.item() for each in found]

    # The first call waits for allocations and for kernels to load, which would hide a race.
    last_values(0)
    for each in batches:
        each += 10
    expected = [each[-1].item() for each in batches]
    assert last_values(0) == expected, "A batch was read before it had arrived. Make the current stream wait for it."
    assert last_values(_BUSY_CYCLES) == expected, (
        "A batch was overwritten by a later one while the GPU still needed it. Tell the allocator who uses it."
    )
    trace = measure.profile(lambda: last_values(_BUSY_CYCLES), "cuda")
    assert any(copy.start < work.end and work.start < copy.end for copy in trace.copies for work in trace.kernels), (
        "No copy ran beside a kernel. Copy on a stream of your own, and do not make the CPU or that stream wait."
    )
    return passed(prefetched)


def cache(cached_attention: Callable, device: str) -> Callable:
    shape = (2, 3, 12, 8)
    queries, keys, values = torch.randn(3, *shape, device=device)
    expected = gpt.CAUSAL_ATTENTION(queries, keys, values)
    # As after an earlier, longer text.
    stored = generation.Cache(*torch.randn(2, *shape, device=device))
    for new in (slice(0, 5), slice(5, 6), slice(6, 9), slice(9, 10)):
        positions = torch.arange(12, device=device)[new]
        found = cached_attention(queries[:, :, new], keys[:, :, new], values[:, :, new], stored, positions)
        for kept, given in zip(stored, (keys, values), strict=True):
            assert torch.equal(kept[:, :, : new.stop], given[:, :, : new.stop]), (
                "The cache does not hold the new keys and values. Write them into it, in place, at `positions`."
            )
        assert error(found, expected[:, :, new]) < 1e-2, (
            f"The result is wrong for positions {positions.tolist()}. A query sees the slots up to and including its "
            "position, and no others. Say so with a boolean mask, and without is_causal, which knows no positions."
        )
    try:
        empty = torch.empty(shape, device="meta")
        cached_attention(empty, empty, empty, generation.Cache(empty, empty), torch.arange(12, device="meta"))
    except (RuntimeError, NotImplementedError):
        raise AssertionError(
            "The results are right, but a graph could not replay this. Do not read `positions` in Python."
        ) from None
    return passed(cached_attention)


def graph(graphed: Callable, device: str) -> Callable:
    model, calls = gpt.build(TINY, device).requires_grad_(False), []

    def function(tokens: Tensor, factor: Tensor) -> Tensor:
        calls.append(None)
        return model.hidden(tokens) * factor

    first, second, third = (
        (random_batch(TINY, 2, device, seed)[0], torch.full((1,), seed + 1.0, device=device)) for seed in range(3)
    )
    expected = [function(*each) for each in (first, second, third)]
    calls.clear()
    replayed = graphed(function, *first)
    is_warmed_up = len(calls) >= 2
    calls.clear()
    found = replayed(*second)
    assert not calls, "The Python function ran again. Replay the graph instead."
    assert is_warmed_up, "Call the function once before you capture it, so that its libraries are set up."
    assert error(found, expected[1]) < 1e-3, (
        "The result is stale. Copy every new input into the tensor that was captured, and then replay."
    )
    assert error(replayed(*third), expected[2]) < 1e-3, "The second call is stale. Copy and replay on every call."
    assert error(found, expected[1]) < 1e-3, "The next call overwrote an earlier result. Return a copy of the output."
    assert error(function(*first), expected[0]) < 1e-3, (
        "The caller's examples were overwritten. Capture copies of them."
    )
    return passed(graphed)


def floor(floor_ms: Callable) -> Callable:
    for config, batch in ((gpt.Config(), 1), (gpt.Config(8000, 512, 6, 8, 1024), 48)):
        model = gpt.build(config, "meta").bfloat16()
        caches = generation.Decoder(model, batch, gpt.CAUSAL_ATTENTION).caches
        matrices = [model.tokens.weight, *(each for each in model.blocks.parameters() if each.ndim == 2)]
        weights, cached = sum(each.nbytes for each in matrices), sum(k.nbytes + v.nbytes for k, v in caches)
        found = floor_ms(config, batch, 1e12) * 1e9
        mistakes = {
            "Give milliseconds, not seconds.": (weights + cached) / 1000,
            "The cache is read too.": weights,
            "The cache holds both keys and values.": weights + cached / 2,
            "A BF16 number has two bytes.": (weights + cached) / 2,
            "The whole batch shares one reading of the weights.": batch * weights + cached,
        }
        likely = "".join(f" {text}" for text, value in mistakes.items() if math.isclose(found, value, rel_tol=0.02))
        assert math.isclose(found, weights + cached, rel_tol=0.02), (
            f"For a batch of {batch} and {config}, your time is that of {found:.3g} bytes, "
            f"but a step reads {weights + cached:.3g}.{likely}"
        )
    return passed(floor_ms)

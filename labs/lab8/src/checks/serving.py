"""Checks for 05_under_load and 06_at_work."""

import asyncio
import json
import random
import statistics
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import reload
from itertools import pairwise

import torch

from .. import events, one_pass, weights
from ..llama import TINY, Config
from . import exercise

_END = 256


def _choices(tokens: list[int]) -> list[dict]:
    """Stream tokens that are bytes, and note with each event how many of them had been asked for."""
    asked = []

    async def source() -> AsyncIterator[int]:
        for token in tokens:
            asked.append(token)
            yield token

    async def read() -> list[dict]:
        parts = events.stream(source(), lambda some: bytes(each % 256 for each in some).decode(errors="replace"), _END)
        return [json.loads(each[6:])["choices"][0] | {"asked": len(asked)} async for each in parts if b"{" in each]

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, read()).result()


@exercise
def stream() -> None:
    reload(events)
    *found, last = _choices(list(b"GPU"))
    assert [each["token_ids"] for each in found] == [[71], [80], [85]], "Yield one event for each token, with its id."
    assert [each["asked"] for each in found] == [1, 2, 3], "Yield each event before you wait for the next token."
    assert [each["delta"]["content"] for each in found] == list("GPU"), "An event has only the text that is new."
    assert last["finish_reason"] == "length", "With no end token, the reason stays 'length'."
    *found, last = _choices([*b"no", _END, *b"more"])
    assert "".join(each["delta"]["content"] for each in found) == "no", "Stop at the end token, and do not send it."
    assert last["finish_reason"] == "stop", "At the end token, set the reason to 'stop'."
    text = "café 速い"
    *found, _ = _choices(list(text.encode()))
    joined = "".join(each["delta"]["content"] for each in found)
    assert joined == text, (
        f"{text!r} arrives as {joined!r}. Decode all tokens so far, and hold back an unfinished letter."
    )
    assert len(found) == len(text.encode()), "A token that finishes no letter still gets its event, with no text."


@exercise
def arrivals(poisson: Callable) -> Callable:
    times = list(poisson(50, 4000, random.Random(0)))
    assert len(times) == 4000, "Return one time for each request."
    gaps = [after - before for before, after in pairwise([0, *times])]
    assert min(gaps) >= 0, "Return the times since the start, and not the gaps between them."
    mean = statistics.mean(gaps)
    assert 0.018 < mean < 0.022, f"At 50 requests a second the mean gap is 0.02 s, and yours is {mean:.3g} s."
    assert 0.9 < statistics.stdev(gaps) / mean < 1.1, (
        "These gaps are too even. Draw them from the exponential distribution."
    )
    assert times == list(poisson(50, 4000, random.Random(0))), "Draw from `chance`, so that a seed repeats the test."
    return poisson


@exercise
def fleet(servers_for: Callable) -> Callable:
    curve = {10: 40.0, 20: 55.0, 30: 180.0, 40: 900.0}
    for points, goal, demand, expected, advice in (
        (curve, 200, 300, 11, "One server takes 30 a second within the goal, and one more server is the spare."),
        (curve, 100, 130, 8, "One server takes 20 a second within the goal. Round up."),
        (
            {40: 95.0, 10: 40.0, 30: 150.0, 20: 60.0},
            100,
            100,
            6,
            "Trust no load beyond the first that misses the goal.",
        ),
        (curve, 180, 300, 11, "A p99 that equals the goal meets it."),
        (curve, 30, 100, None, "Even the lightest load misses the goal."),
    ):
        found = servers_for(points, goal, demand)
        assert found == expected, (
            f"For {demand} a second within {goal} ms you give {found}, and it is {expected}. {advice}"
        )
    return servers_for


@exercise
def users(users_that_fit: Callable) -> Callable:
    # A token's cache is 10,000 bytes.
    config = Config(width=1000, layers=10, heads=8, kv_heads=2)
    for arguments, expected, advice in (
        ((2, 2, 10.005, 1000), 500, "A token has a key and a value of kv_heads * head_width numbers in each layer."),
        ((2, 1, 10, 1500), 466, "The size of the weights changes here, and that of the cache does not. Round down."),
        ((8, 2, 10, 1000), 0, "These weights do not fit."),
    ):
        found = users_that_fit(config, *arguments)
        assert found == expected, f"For {arguments} you give {found}, and it is {expected}. {advice}"
    return users_that_fit


@exercise
def prefixes(tokens_reused: Callable) -> Callable:
    for prompts, expected, advice in (
        ([[1, 2, 3, 4, 5], [1, 2, 3, 4, 9]], 4, "The second prompt finds two blocks of the first. Count tokens."),
        ([[1, 2, 3], [1, 2, 3, 4, 5], [1, 2, 3]], 4, "Only a full block is shared."),
        ([[1, 2, 3, 4, 5], [7, 8, 3, 4, 5]], 0, "A block's keys depend on every token before it too."),
        ([[1, 1, 1, 1, 1]], 0, "A block's keys depend on every token before it too."),
        ([[1, 2, 3], [7, 8, 9], [1, 2, 5]], 2, "A block stays in the cache, and not only until the next prompt."),
        ([[1, 2, 3, 4], [1, 2, 3, 4]], 2, "The last token must be computed, for its logits, and so must its block."),
        ([[1, 2, 3, 4], [1, 2, 3, 4, 5]], 4, "A prompt's last block is kept too, if it is full."),
    ):
        found = tokens_reused(prompts, 2)
        assert found == expected, f"For {prompts} in blocks of 2 you give {found}, and it is {expected}. {advice}"
    found = tokens_reused([list(range(9)), list(range(7))], 3)
    assert found == 6, f"With blocks of 3, two of them are shared here, but you count {found} tokens."
    return tokens_reused


@exercise
def batch() -> None:
    reload(one_pass)
    model = weights.random(TINY, "cpu")
    chance = torch.Generator().manual_seed(0)
    texts = [torch.randint(TINY.vocabulary, [length], generator=chance) for length in (5, 1, 17, 5, 30, 2)]
    expected = torch.cat([model.logits_of(text.tolist(), slice(-1, None)) for text in texts])
    calls = []
    forward = model.forward

    def watched(*given: object, **named: object) -> torch.Tensor:
        calls.append((given, named, forward(*given, **named)))
        return calls[-1][-1]

    model.forward = watched
    found = one_pass.next_tokens(model, texts)
    assert len(calls) == 1, f"You call the model {len(calls)} times. Call it once, for all the texts."
    given, named, logits = calls[0]
    positions = named["positions"] if "positions" in named else given[1]
    wanted = [place for text in texts for place in range(len(text))]
    assert positions.tolist() == wanted, "Each text's positions start at 0, and there is no padding."
    assert len(logits) == len(texts), "Give `rows`, so that only each text's last token goes through the head."
    assert torch.allclose(logits[0], expected[0], atol=1e-4), "Take the row of each text's last token."
    assert torch.allclose(logits, expected, atol=1e-4), (
        "Only the first text is right. Each must attend to itself alone, and `rows` are places in the joined list."
    )
    assert torch.equal(torch.as_tensor(found), expected.argmax(dim=1)), "Return the likeliest token of each text."
    assert isinstance(found, torch.Tensor), "Return the tokens as one tensor."

"""Tell whether generated tokens are right, and score a server."""

import random
import secrets
from collections.abc import Sequence

import numpy as np
import torch

from . import load
from .llama import Llama
from .requests import mix
from .running import Address

_VERIFIED_REPLIES = 16


def require_right(model: Llama, prompt: list[int], generated: list[int]) -> None:
    """Each token must be the best after the text before it. In 16 bits, rounding may choose one that is nearly so."""
    logits = model.logits_of(prompt + generated[:-1], rows=slice(len(prompt) - 1, None)).float()
    chosen = logits[range(len(generated)), generated]
    shortfall = (logits.amax(1) - chosen) / logits.std(1)
    wrong = (shortfall > (0.001 if model.dtype == torch.float32 else 0.5)).nonzero()
    assert not len(wrong), (
        f"Token {int(wrong[0]) + 1} of an answer is not the one that the model chooses with no cache."
    )


def score(model: Llama, address: Address, rate: float, limit_ms: float, seconds: float) -> float:
    """Offer fresh requests at this rate. Return the tokens a second, or 0 if the p99 of the first token is too late."""
    seed = secrets.randbits(32)
    count = max(50, round(rate * seconds))
    # Given their number, Poisson arrivals are spread evenly at random.
    arrivals = np.sort(np.random.default_rng(seed).uniform(0, count / rate, count))
    result = load.send(address, mix(model.config, count, seed), arrivals.tolist())
    _require_whole_and_right(model, result.replies, random.Random(seed))
    p99 = result.first_token_ms(99)
    print(
        f"At {rate:.0f} requests a second: {result.tokens_a_second:,.0f} tokens a second, and a p99 of {p99:,.0f} ms."
    )
    return result.tokens_a_second if p99 <= limit_ms else 0


def _require_whole_and_right(model: Llama, replies: Sequence[load.Reply], chance: random.Random) -> None:
    assert all(len(each.tokens) == each.most for each in replies), "No score: an answer has the wrong length."
    for reply in chance.sample(replies, _VERIFIED_REPLIES):
        require_right(model, reply.prompt, reply.tokens)

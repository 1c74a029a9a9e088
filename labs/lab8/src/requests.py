"""A request, and a mix of requests such as a server might get."""

import random
from dataclasses import dataclass, field

from .llama import TINY, Config


@dataclass(eq=False)
class Request:
    """`tokens` is the prompt and then what has been generated. The first `cached` of them are in the cache."""

    prompt: list[int]
    most: int
    tokens: list[int] = field(init=False)
    cached: int = 0

    def __post_init__(self) -> None:
        self.tokens = list(self.prompt)

    @property
    def pending(self) -> int:
        """The tokens that must go through the model before the next one can be chosen."""
        return len(self.tokens) - self.cached

    @property
    def generated(self) -> list[int]:
        return self.tokens[len(self.prompt) :]


def mix(config: Config, count: int, seed: int) -> list[Request]:
    """Most prompts and answers are short, and a few are many times as long."""
    chance = random.Random(seed)
    longest_prompt, longest_answer = (64, 48) if config == TINY else (1024, 256)

    def length(longest: int) -> int:
        return round(longest * 16 ** -chance.random())

    return [
        Request(chance.choices(range(config.vocabulary), k=length(longest_prompt)), length(longest_answer))
        for _ in range(count)
    ]

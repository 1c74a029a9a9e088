"""Send requests to a server at given times, and note when each token comes."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import aiohttp
import numpy as np

from .requests import Request
from .running import Address


@dataclass(frozen=True)
class Reply:
    """Times are in seconds since the start of the test. `due` is when the request was meant to be sent."""

    prompt: list[int]
    most: int
    due: float
    tokens: list[int]
    times: list[float]


@dataclass(frozen=True)
class Load:
    replies: list[Reply]

    @property
    def tokens_a_second(self) -> float:
        return sum(len(each.tokens) for each in self.replies) / max(each.times[-1] for each in self.replies)

    @property
    def requests_a_second(self) -> float:
        return len(self.replies) / max(each.times[-1] for each in self.replies)

    @property
    def steady_tokens_a_second(self) -> float:
        """Count only in the last two thirds of the arrivals, when the server is neither filling nor emptying."""
        end = max(each.due for each in self.replies)
        return sum(end / 3 < moment <= end for each in self.replies for moment in each.times) / (end * 2 / 3)

    def first_token_ms(self, percentile: float) -> float:
        return float(np.percentile([each.times[0] - each.due for each in self.replies], percentile)) * 1e3

    def later_token_ms(self, percentile: float) -> float:
        gaps = [after - before for each in self.replies for before, after in pairwise(each.times)]
        return float(np.percentile(gaps, percentile)) * 1e3


def tokens_within(loads: list[Load], goal_ms: float) -> float:
    """Return the tokens a second at which the first token's p99 reaches the goal. The lightest load comes first."""
    best = 0.0
    last_p99 = None
    for each in loads:
        p99 = each.first_token_ms(99)
        tokens = max(best, each.steady_tokens_a_second)
        if p99 > goal_ms:
            # The goal lies between this load and the one before.
            return 0.0 if last_p99 is None else float(np.interp(goal_ms, [last_p99, p99], [best, tokens]))
        best = tokens
        last_p99 = p99
    return best


def send(address: Address, requests: list[Request], arrivals: list[float]) -> Load:
    # In a thread, since a notebook's own event loop is already running.
    with ThreadPoolExecutor(1) as pool:
        return Load(pool.submit(asyncio.run, _send_all(address, requests, arrivals)).result())


async def _send_all(address: Address, requests: list[Request], arrivals: list[float]) -> list[Reply]:
    headers = {"Authorization": f"Bearer {address.key}"}
    # With a limit on connections, a slow server would slow the arrivals down.
    async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0)) as session:
        start = time.perf_counter()
        pairs = zip(requests, arrivals, strict=True)
        return await asyncio.gather(*(_send_one(session, address.url, each, start, due) for each, due in pairs))


async def _send_one(session: aiohttp.ClientSession, url: str, request: Request, start: float, due: float) -> Reply:
    await asyncio.sleep(start + due - time.perf_counter())
    reply = Reply(request.prompt, request.most, due, [], [])
    body = {"token_ids": request.prompt, "max_tokens": request.most, "stream": True}
    async with session.post(f"{url}/chat/completions", json=body, raise_for_status=True) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                for token in json.loads(line[6:])["choices"][0]["token_ids"]:
                    reply.tokens.append(token)
                    reply.times.append(time.perf_counter() - start)
    return reply

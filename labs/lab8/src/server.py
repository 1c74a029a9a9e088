"""An OpenAI-style server on loopback. `running.serve` starts it."""

import asyncio
import gc
import json
import os
import secrets
import sys
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import torch
from aiohttp import web

from . import events, weights
from .engine import Engine, Settings
from .requests import Request, mix
from .scheduler import Scheduler
from .static import StaticScheduler


class Words(NamedTuple):
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]
    end_token: int | None


# Random weights know no words, so their text is only a stand-in.
_LETTERS = Words(
    lambda text: list(text.encode()), lambda tokens: bytes([97 + each % 26 for each in tokens]).decode(), None
)


class Server:
    def __init__(self, engine: Engine, words: Words, key: str) -> None:
        self._engine = engine
        self._words = words
        self._key = key
        self._arrived: asyncio.Queue[Request] = asyncio.Queue()
        self._gone: list[Request] = []
        self._outboxes: dict[Request, asyncio.Queue[int]] = {}

    # BEGIN SNIPPET loop
    async def run_engine(self) -> None:
        while True:
            if not self._engine.has_work:
                self._engine.add(await self._arrived.get())
            while not self._arrived.empty():
                self._engine.add(self._arrived.get_nowait())
            while self._gone:
                self._engine.remove(self._gone.pop())
            if self._engine.has_work:
                plan, chosen = self._engine.start_step()
                # A thread waits for the GPU. Meanwhile the clients' tasks send the last step's tokens.
                tokens = await asyncio.to_thread(chosen.tolist)
                for request in self._engine.end_step(plan, tokens):
                    if request in self._outboxes:
                        self._outboxes[request].put_nowait(request.tokens[-1])
                self._engine.steps.clear()

    # END SNIPPET

    async def complete(self, http: web.Request) -> web.StreamResponse:
        if not secrets.compare_digest(http.headers.get("Authorization", "").encode(), f"Bearer {self._key}".encode()):
            return _refusal(401, "The API key is wrong.")
        try:
            request = self._read(await http.json())
        except (KeyError, TypeError):
            return _refusal(400, "Give `messages`, each with a `role` and its `content` as text.")
        except ValueError as error:
            return _refusal(400, str(error))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        self._outboxes[request] = asyncio.Queue()
        self._arrived.put_nowait(request)
        try:
            async for part in events.stream(self._tokens_of(request), self._words.decode, self._words.end_token):
                await response.write(part)
        finally:
            del self._outboxes[request]
            self._gone.append(request)
        return response

    def _read(self, body: dict) -> Request:
        # The load test gives tokens, since it must choose their number.
        tokens = body["token_ids"] if "token_ids" in body else self._words.encode(_as_prompt(body["messages"]))
        most = body.get("max_tokens", 16)
        vocabulary = self._engine.model.config.vocabulary
        longest = self._engine.settings.longest
        if not body.get("stream"):
            raise ValueError("This server only streams. Set stream to true.")
        if not tokens or not all(type(each) is int and 0 <= each < vocabulary for each in tokens):
            raise ValueError(f"token_ids must be a list of numbers below {vocabulary}.")
        if type(most) is not int or not 0 < most <= longest - len(tokens):
            raise ValueError(f"max_tokens must be at least 1, and with the prompt at most {longest}.")
        return Request(list(tokens), most)

    async def _tokens_of(self, request: Request) -> AsyncIterator[int]:
        for _ in range(request.most):
            yield await self._outboxes[request].get()


class LibraryServer(Server):
    """The same endpoint, in front of transformers. It has a loop of its own, and finishes even if a client leaves."""

    async def run_engine(self) -> None:
        answering = set()
        failed = asyncio.get_running_loop().create_future()

        def note_end(task: asyncio.Task) -> None:
            answering.discard(task)
            if not task.cancelled() and task.exception() and not failed.done():
                failed.set_exception(task.exception())

        async def take_arrivals() -> None:
            while True:
                request = await self._arrived.get()
                self._gone.clear()
                if request in self._outboxes:
                    task = asyncio.create_task(self._engine.answer(request, self._outboxes[request].put_nowait))
                    answering.add(task)
                    task.add_done_callback(note_end)

        await asyncio.gather(take_arrivals(), failed)


def _as_prompt(messages: list[dict[str, str]]) -> str:
    """SmolLM2 was trained on chats in this form."""
    turns = ("<|im_start|>" + each["role"] + "\n" + each["content"] + "<|im_end|>\n" for each in messages)
    return "".join(turns) + "<|im_start|>assistant\n"


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message}}, status=status)


async def _serve(device: str, settings: Settings, kind: str) -> None:
    if kind == "transformers":
        await _serve_library(device, settings)
        return
    model = weights.real(device) if kind == "real" else weights.for_speed(device)
    words = _LETTERS
    if kind == "real":
        tokenizer = weights.tokenizer()
        words = Words(lambda text: tokenizer.encode(text).ids, tokenizer.decode, tokenizer.token_to_id("<|im_end|>"))
    engine = Engine(model, StaticScheduler if kind == "static" else Scheduler, settings)
    if kind != "real":
        # The first steps compile kernels, which no client should wait for.
        engine.run(mix(model.config, 8, seed=0))
    await _listen(Server(engine, words, os.environ["SERVER_KEY"]))


async def _serve_library(device: str, settings: Settings) -> None:
    from .library import TAKES_OUR_ATTENTION, Library

    if not TAKES_OUR_ATTENTION:
        print("This is not transformers 5.17. Without the package flash-attn, it is a much weaker baseline.")
    model = weights.for_speed(device)
    with Library(model, settings) as library:
        # It records its graphs as it meets their sizes, which no client should wait for.
        for count in (2, 16, 4 * settings.most_running):
            await library.run(mix(model.config, count, seed=count))
        await _listen(LibraryServer(library, _LETTERS, os.environ["SERVER_KEY"]))


async def _listen(server: Server) -> None:
    # Or Python would now and then stop every request, to search all of PyTorch's objects for garbage.
    gc.freeze()
    application = web.Application()
    application.router.add_post("/v1/chat/completions", server.complete)
    runner = web.AppRunner(application, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", file=sys.__stdout__, flush=True)
    await server.run_engine()


if __name__ == "__main__":
    # Only the address goes to the pipe, and what you print for debugging goes to the notebook.
    sys.stdout = sys.stderr
    if sys.argv[3] != "real":
        # The load generator needs a core too, and the tiny model gains nothing from more.
        torch.set_num_threads(1)
    asyncio.run(_serve(sys.argv[1], Settings(**json.loads(sys.argv[2])), sys.argv[3]))

"""The second baseline: the continuous batching of the library transformers, with our weights."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Any

import transformers
from torch import Tensor, nn
from transformers import AttentionInterface, ContinuousBatchingConfig, GenerationConfig

from . import chunks, weights
from .engine import Settings
from .llama import Llama
from .requests import Request

_ATTENTION = "paged|by_lengths"
# Later releases take no attention from outside. They choose their own, and whether to use graphs.
TAKES_OUR_ATTENTION = transformers.__version__.startswith("5.17.")
# The library's default.
_BLOCK_SIZE = 256


def _attend(module: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, mask: None, **batch: Any) -> tuple:
    """Without the package flash-attn, the library builds a mask over all texts, and uses no graphs.

    That would be a weak baseline. So it gets the FlashAttention that is inside PyTorch, as our own chunks do.
    """
    keys, values = batch["cache"].update(keys, values, module.layer_idx, batch["read_index"], batch["write_index"])
    queries = queries[0].transpose(0, 1)
    bounds = batch["cu_seq_lens_q"], batch["cu_seq_lens_k"]
    longest = batch["max_seqlen_q"], batch["max_seqlen_k"]
    return chunks.attend(queries, keys, values, bounds, longest), None


def best_options(settings: Settings, is_on_gpu: bool) -> dict[str, Any]:
    """It gets as much cache as our engine. Its steps cost more Python than ours, so they may be twice as large."""
    options = {
        "num_blocks": settings.blocks * settings.block_size // _BLOCK_SIZE,
        "max_batch_tokens": 2 * settings.budget,
        "max_requests_per_batch": 2 * settings.most_running,
        # Our prompts share no prefix. But a test that is repeated would find its own prompts in the cache.
        "allow_block_sharing": False,
    }
    if is_on_gpu and TAKES_OUR_ATTENTION:
        options["use_cuda_graph"] = True
        # It records a graph when it first meets a size, and requests wait for that. So we keep the sizes few.
        options["q_padding_interval_size"] = settings.budget // 4
        # It plans the next step while the GPU runs this one.
        options["use_async_batching"] = True
    return options


class Library:
    """Use it in a `with` statement, which starts and stops the library's own thread."""

    def __init__(self, model: Llama, settings: Settings, **options: Any) -> None:
        self.model = model
        self.settings = settings
        theirs = weights.in_transformers(model)
        if TAKES_OUR_ATTENTION:
            AttentionInterface.register(_ATTENTION, _attend)
            theirs.set_attn_implementation(_ATTENTION)
        options = best_options(settings, model.device.type == "cuda") | options
        self._manager = theirs.init_continuous_batching(
            GenerationConfig(do_sample=False, eos_token_id=-1), ContinuousBatchingConfig(**options)
        )

    def __enter__(self) -> "Library":
        self._manager.warmup()
        self._manager.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._manager.stop(hard_stop=True)

    async def answer(self, request: Request, on_token: Callable[[int], None] = lambda token: None) -> None:
        """Add the answer to the request's tokens, and report each one as it comes."""
        name = secrets.token_hex(8)
        ended = asyncio.get_running_loop().create_future()

        def take(output: Any) -> None:
            for token in output.generated_tokens[len(request.tokens) - len(request.prompt) :]:
                request.tokens.append(token)
                on_token(token)
            if (output.error or output.is_finished()) and not ended.done():
                ended.set_result(output.error)

        self._manager.register_result_handler(name, take)
        is_taken = self._manager.add_request(request.prompt, name, request.most, streaming=True)
        error = await ended if is_taken else "its thread has stopped"
        if error:
            raise RuntimeError(f"transformers has failed: {error}")

    async def run(self, requests: list[Request]) -> None:
        await asyncio.gather(*map(self.answer, requests))

"""Exercise: one token of one text, in five kernels for each layer."""
# ruff: noqa: ANN001, ANN201 (Triton reads the annotations of its functions)

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from triton.language.extra import cuda

from .llama import Llama


@triton.jit
def wait_for_inputs(OVERLAP: tl.constexpr):
    """Let the next kernel start. Then wait until the kernel before this one has ended."""
    if OVERLAP:
        cuda.gdc_launch_dependents()
        cuda.gdc_wait()


@triton.jit
def widened(w):
    """A GPU converts integers slowly. Adding one to the bits of the float 1.5 * 2**23 adds one to its value."""
    if w.dtype == tl.int8:
        w = (w.to(tl.int32) + 0x4B400000).to(tl.float32, bitcast=True) - 12582912.0
    return w.to(tl.float32)


@triton.jit
def products(w_ptr, scale_ptr, gain_ptr, x_ptr, row, COLS: tl.constexpr, OVERLAP: tl.constexpr):
    col = tl.arange(0, COLS)[None, :]
    # The weights do not depend on the kernel before, so we ask for them first.
    stored = tl.load(w_ptr + row[:, None] * COLS + col, eviction_policy="evict_first")
    factor = tl.load(scale_ptr + row)
    wait_for_inputs(OVERLAP)
    tile = widened(stored)
    ### BEGIN SOLUTION: return a number for each row. If there is a gain, apply the norm too
    x = tl.load(x_ptr + col).to(tl.float32)
    if gain_ptr is not None:
        factor *= tl.rsqrt(tl.sum(x * x) / COLS + 1e-5)
        x *= tl.load(gain_ptr + col).to(tl.float32)
    return tl.sum(tile * x, axis=1) * factor
    ### END SOLUTION


@triton.jit
def in_pairs(first, distance, HEIGHT: tl.constexpr):
    """Return HEIGHT rows: first, first + distance, first + 1, first + 1 + distance, and so on."""
    index = tl.arange(0, HEIGHT)
    return first + index // 2 + index % 2 * distance


@triton.jit
def gate_up(
    w_ptr, scale_ptr, gain_ptr, x_ptr, y_ptr, hidden,
    COLS: tl.constexpr, HEIGHT: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    ### BEGIN SOLUTION: store this program's HEIGHT // 2 numbers of y
    start = tl.program_id(0) * (HEIGHT // 2)
    both = products(w_ptr, scale_ptr, gain_ptr, x_ptr, in_pairs(start, hidden, HEIGHT), COLS, OVERLAP)
    gate, up = both.reshape(HEIGHT // 2, 2).split()
    tl.store(y_ptr + start + tl.arange(0, HEIGHT // 2), gate * tl.sigmoid(gate) * up)
    ### END SOLUTION


@triton.jit
def linear(
    w_ptr, scale_ptr, gain_ptr, x_ptr, y_ptr, ADD: tl.constexpr,
    COLS: tl.constexpr, HEIGHT: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """With ADD, y is the residual, and the product is added to it."""
    own = HEIGHT * tl.program_id(0) + tl.arange(0, HEIGHT)
    y = products(w_ptr, scale_ptr, gain_ptr, x_ptr, own, COLS, OVERLAP)
    if ADD:
        y += tl.load(y_ptr + own)
    tl.store(y_ptr + own, y)


@triton.jit
def qkv(
    w_ptr, scale_ptr, gain_ptr, x_ptr, q_ptr, cache_ptr, turns_ptr, position_ptr,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, WIDTH: tl.constexpr, LONGEST: tl.constexpr,
    COLS: tl.constexpr, HEIGHT: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """The rotation mixes each number of a head with the one half a head later, so a program takes such pairs."""
    head = tl.program_id(0) * HEIGHT // WIDTH
    first = tl.program_id(0) * HEIGHT % WIDTH // 2
    part = first + tl.arange(0, HEIGHT // 2)
    # No kernel of the pass writes these, so they need not wait.
    position = tl.load(position_ptr)
    cos = tl.load(turns_ptr + position * WIDTH + part)
    sin = tl.load(turns_ptr + position * WIDTH + WIDTH // 2 + part)
    row = in_pairs(head * WIDTH + first, WIDTH // 2, HEIGHT)
    pairs = products(w_ptr, scale_ptr, gain_ptr, x_ptr, row, COLS, OVERLAP)
    low, high = pairs.reshape(HEIGHT // 2, 2).split()
    in_cache = cache_ptr + ((head - HEADS) * LONGEST + position) * WIDTH
    target = q_ptr + head * WIDTH if head < HEADS else in_cache
    # Values are not rotated.
    is_rotated = head < HEADS + KV_HEADS
    tl.store(target + part, tl.where(is_rotated, low * cos - high * sin, low))
    tl.store(target + WIDTH // 2 + part, tl.where(is_rotated, high * cos + low * sin, high))


@triton.jit
def attention(
    q_ptr, cache_ptr, position_ptr, y_ptr,
    GROUP: tl.constexpr, KV_HEADS: tl.constexpr, WIDTH: tl.constexpr, LONGEST: tl.constexpr,
    PART: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """A program makes PART numbers of one head. It holds all that head's keys at once, so the cache must be short."""
    head = tl.program_id(0)
    part = tl.program_id(1) * PART + tl.arange(0, PART)
    whole = tl.arange(0, WIDTH)[None, :]
    place = tl.arange(0, LONGEST)[:, None]
    is_seen = place <= tl.load(position_ptr)
    key_ptrs = cache_ptr + (head // GROUP * LONGEST + place) * WIDTH
    value_ptrs = key_ptrs + KV_HEADS * LONGEST * WIDTH
    wait_for_inputs(OVERLAP)
    q = tl.load(q_ptr + head * WIDTH + whole)
    k = tl.load(key_ptrs + whole, mask=is_seen, other=0.0)
    v = tl.load(value_ptrs + part[None, :], mask=is_seen, other=0.0)
    match = tl.sum(k.to(tl.float32) * q.to(tl.float32), axis=1, keep_dims=True) * WIDTH**-0.5
    match = tl.where(is_seen, match, -float("inf"))
    share = tl.exp(match - tl.max(match))
    tl.store(y_ptr + head * WIDTH + part, tl.sum(share * v.to(tl.float32), axis=0) / tl.sum(share))


class Tile(NamedTuple):
    """`size` is the rows of a matrix that one program takes, or in attention its numbers of a head."""

    size: int
    warps: int


# By the bits of a weight, and then by kernel. A sweep on an H100 found none that is over 1% faster.
TILES = {
    16: {
        "qkv": Tile(4, 4),
        "attention": Tile(16, 16),
        "out": Tile(4, 4),
        "gate_up": Tile(4, 4),
        "down": Tile(2, 8),
        "head": Tile(4, 4),
    },
    8: {
        "qkv": Tile(8, 4),
        "attention": Tile(16, 8),
        "out": Tile(4, 4),
        "gate_up": Tile(4, 4),
        "down": Tile(4, 16),
        "head": Tile(8, 4),
    },
}


class Decoder:
    """Takes a model in 16 or 8 bits. Its width, its hidden width and `longest` must be powers of two."""

    def __init__(self, model: Llama, longest: int, tiles: dict[str, Tile] | None = None) -> None:
        config = model.config
        self.model = model
        self.longest = longest
        self.tiles = tiles or TILES[16 if isinstance(model.head, nn.Linear) else 8]
        # Kernels can overlap from Hopper on.
        self.overlap = model.device.type == "cuda" and torch.cuda.get_device_capability() >= (9, 0)
        like = {"device": model.device, "dtype": model.dtype}
        # In each layer, the heads of the keys come first, and then those of the values.
        self.cache = torch.zeros(config.layers, 2 * config.kv_heads, longest, config.head_width, **like)
        angles = model.angles(torch.arange(longest, device=model.device))
        self.turns = torch.cat([angles.cos(), angles.sin()], dim=-1)
        self.ones = torch.ones(max(config.vocabulary, 2 * config.hidden, 3 * config.width), device=model.device)

    def __call__(self, token: Tensor, position: Tensor) -> Tensor:
        """Both have one number, and the position must be below `longest`. Return the logits, as one row."""
        model = self.model
        config = model.config
        heads = config.kv_heads, config.head_width, self.longest
        x = model.embedding(token)
        queries = torch.empty_like(x)
        mixed = torch.empty_like(x)
        hidden = x.new_empty(1, config.hidden)
        logits = x.new_empty(1, config.vocabulary)
        for layer, cache in zip(model.layers, self.cache, strict=True):
            others = queries, cache, self.turns, position, config.heads, *heads
            self._launch(qkv, "qkv", layer.qkv, layer.attention_norm.weight, x, *others)
            part, warps = self.tiles["attention"]
            attention[config.heads, config.head_width // part](
                queries, cache, position, mixed, config.heads // config.kv_heads, *heads, part,
                self.overlap, num_warps=warps, launch_pdl=self.overlap,
            )  # fmt: skip
            self._launch(linear, "out", layer.out, None, mixed, x, True)
            self._launch(gate_up, "gate_up", layer.gate_up, layer.mlp_norm.weight, x, hidden, config.hidden)
            self._launch(linear, "down", layer.down, None, hidden, x, True)
        self._launch(linear, "head", model.head, model.norm.weight, x, logits, False)
        return logits

    def _launch(self, kernel: triton.JITFunction, name: str, matrix: nn.Module, *arguments: object) -> None:
        is_plain = isinstance(matrix, nn.Linear)
        values = matrix.weight if is_plain else matrix.values
        scales = self.ones if is_plain else matrix.scales
        rows, cols = values.shape
        height, warps = self.tiles[name]
        if rows % height:
            raise ValueError(f"The {rows} rows of {name} are not a multiple of its tile's {height}.")
        kernel[(rows // height,)](
            values, scales, *arguments, cols, height, self.overlap, num_warps=warps, launch_pdl=self.overlap
        )

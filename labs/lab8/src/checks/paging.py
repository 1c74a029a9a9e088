"""Checks for 03_paging."""

import random
from importlib import reload
from types import ModuleType

import torch

from .. import blocks, paged
from ..compiler import require_compiles
from ..llama import causal
from . import exercise


@exercise
def allocator() -> type:
    reload(blocks)
    own = blocks.Allocator(blocks=10, size=4)
    chance = random.Random(0)
    lengths: dict[str, int] = {}
    for _ in range(300):
        owner = chance.choice("abcd")
        if owner in lengths and chance.random() < 0.2:
            own.release(owner)
            del lengths[owner]
            assert owner not in own.tables, "release must also take the owner out of self.tables."
        else:
            _try_to_grow(own, owner, lengths, lengths.get(owner, 0) + chance.choice([1, 1, 3, 4, 13]))
        every = own.free + [block for table in own.tables.values() for block in table]
        assert sorted(every) == list(range(10)), (
            "Each block must be either free or in one table. One is lost, or twice there."
        )
    return blocks.Allocator


def _try_to_grow(own: blocks.Allocator, owner: str, lengths: dict[str, int], tokens: int) -> None:
    tables = {name: list(table) for name, table in own.tables.items() if table}
    before = tables.get(owner, [])
    fits = tokens <= 4 * (len(before) + len(own.free))
    case = f"A block has 4 slots. The owner has {len(before)}, and {len(own.free)} are free. Growing to {tokens} tokens"
    assert own.grow(owner, tokens) is fits, f"{case} must return {fits}. The owner keeps the blocks that it has."
    if not fits:
        assert {name: table for name, table in own.tables.items() if table} == tables, f"{case} must change nothing."
        return
    lengths[owner] = tokens
    table = own.tables[owner]
    assert 0 <= 4 * len(table) - tokens < 4, f"{case} gave {len(table)} blocks. Round up, and take no more."
    assert table[: len(before)] == before, "The old blocks hold the start of the text, so new ones go at the end."
    expected = [slot for block in table for slot in range(4 * block, 4 * block + 4)][tokens // 2 : tokens]
    found = list(own.slots(owner, tokens // 2, tokens))
    assert found == expected, (
        f"In the blocks {table}, the tokens from {tokens // 2} have the slots {expected}, not {found}."
    )


@exercise
def kernel(device: str) -> ModuleType:
    reload(paged)
    generator = torch.Generator().manual_seed(0)
    for heads, kv_heads, lengths, spread, advice in (
        (1, 1, [8], 1, "This text is one whole block. Look its number up in the table, and scale the scores."),
        (1, 1, [24], 1, "This text has three blocks. Correct both sums when the largest score rises."),
        (1, 1, [13], 1, "The last block is not full here. Its other slots must get no weight, whatever they hold."),
        (1, 1, [5, 19, 1], 1, "Each text has its own row of the table, its own length and its own query."),
        (6, 2, [11, 16], 1, "Heads 0 to 2 share the first kv head here, and heads 3 to 5 the second."),
        (1, 1, [24], 40, "These scores are large. Subtract the largest so far."),
        (1, 1, [1] * 4, 900, "Some of these scores are far below zero. Start the largest at minus infinity."),
    ):
        # A block that nobody has written holds NaN.
        pools = torch.full((2, 16, 8, kv_heads, 16), torch.nan)
        tables = torch.randperm(16, generator=generator)[: 4 * len(lengths)].view(-1, 4)
        queries = spread * torch.randn(len(lengths), heads, 16, generator=generator)
        expected = []
        for query, table, length in zip(queries, tables, lengths, strict=True):
            text = torch.randn(2, length, kv_heads, 16, generator=generator)
            places = torch.arange(length)
            pools[:, table[places // 8], places % 8] = text
            expected.append(causal(query[None], *text))
        found = paged.in_place(*(each.to(device) for each in (queries, *pools, tables, torch.tensor(lengths))))
        assert torch.allclose(found.cpu(), torch.cat(expected), atol=1e-3), f"The result is wrong. {advice}"
    types = "*bf16 *bf16 *bf16 *bf16 *i64 *i64 i32 fp32"
    require_compiles(paged, "attend_paged", types, HEADS=32, KV_HEADS=8, WIDTH=64, BLOCK=32)
    return paged

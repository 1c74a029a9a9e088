"""Run a scheduler's plans on the model, with a paged cache."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from . import blocks, chunks, graphs, mixed, paged
from .llama import Llama
from .requests import Request
from .scheduler import Plan


@dataclass(frozen=True)
class Settings:
    """`longest` bounds a prompt with its answer. `kernel` and `graphs` switch on your own, which need a GPU."""

    blocks: int = 4096
    block_size: int = 32
    budget: int = 1024
    most_running: int = 128
    longest: int = 1280
    kernel: bool = False
    graphs: bool = False


ON_CPU = Settings(blocks=160, block_size=8, budget=64, most_running=16, longest=112)


@dataclass(frozen=True)
class Step:
    """What one step did. `recomputed` are the prompt tokens among them that had been in the cache before."""

    decoded: int
    prefilled: int
    recomputed: int
    blocks_in_use: int


class Engine:
    def __init__(self, model: Llama, scheduler_class: type, settings: Settings) -> None:
        if settings.longest > settings.blocks * settings.block_size:
            raise ValueError("The cache must have room for one request of the longest length.")
        self.model = model
        self.settings = settings
        self.allocator = blocks.Allocator(settings.blocks, settings.block_size)
        self.scheduler = scheduler_class(self.allocator, settings.budget, settings.most_running)
        self.steps: list[Step] = []
        self._ever_cached: dict[Request, int] = {}
        config = model.config
        # One more block, which the blank rows of a graph write to.
        shape = (2, config.layers, settings.blocks + 1, settings.block_size, config.kv_heads, config.head_width)
        self._keys, self._values = torch.zeros(shape, device=model.device, dtype=model.dtype)
        self._table_width = -(-settings.longest // settings.block_size)
        self._attend_one = paged.in_place if settings.kernel else paged.by_gathering
        self._decode = self._recorded() if settings.graphs else self._decode_only
        self._mixed_graphs = self._recorded_mixed() if settings.graphs else []

    @property
    def has_work(self) -> bool:
        return bool(self.scheduler.waiting or self.scheduler.running)

    def add(self, request: Request) -> None:
        self._ever_cached[request] = 0
        self.scheduler.waiting.append(request)

    def remove(self, request: Request) -> None:
        self._ever_cached.pop(request, None)
        self.scheduler.remove(request)

    def run(self, requests: list[Request]) -> list[Step]:
        """Serve requests that all arrive at once."""
        self.steps = []
        for request in requests:
            self.add(request)
        while self.has_work:
            plan, chosen = self.start_step()
            self.end_step(plan, chosen.tolist())
        return self.steps

    def start_step(self) -> tuple[Plan, Tensor]:
        """Launch one plan. The tensor will hold the token that follows each of its parts, once the GPU is done."""
        plan = sorted(self.scheduler.plan(), key=lambda pair: pair[1] > 1)
        if not plan:
            raise RuntimeError("The scheduler has planned nothing, though requests are left.")
        chosen = self._choose_tokens(plan)
        self._note(plan)
        return plan, chosen

    def end_step(self, plan: Plan, chosen: list[int]) -> list[Request]:
        """Return the requests that have got a new token."""
        advanced = []
        for (request, count), token in zip(plan, chosen, strict=True):
            request.cached += count
            if not request.pending:
                request.tokens.append(token)
                advanced.append(request)
                if len(request.tokens) == len(request.prompt) + request.most:
                    self.remove(request)
        return advanced

    def _note(self, plan: Plan) -> None:
        decoded = recomputed = 0
        for request, count in plan:
            before = self._ever_cached[request]
            decoded += bool(request.generated) and request.pending == 1
            recomputed += max(0, min(count, before - request.cached))
            self._ever_cached[request] = max(before, request.cached + count)
        prefilled = sum(count for _, count in plan) - decoded
        self.steps.append(Step(decoded, prefilled, recomputed, self.settings.blocks - len(self.allocator.free)))

    def _choose_tokens(self, plan: Plan) -> Tensor:
        """The plan has its single tokens first, and then its chunks."""
        tokens, positions, slots = [], [], []
        tables = np.zeros((len(plan), self._table_width), np.int64)
        for row, (request, count) in enumerate(plan):
            start = request.cached
            tokens += request.tokens[start : start + count]
            positions += range(start, start + count)
            slots += self.allocator.slots(request, start, start + count)
            table = self.allocator.tables[request]
            tables[row, : len(table)] = table
        singles = sum(count == 1 for _, count in plan)
        if singles == len(plan):
            return self._decode(*self._on_device([tokens, positions, slots]), self._on_device(tables))
        inputs = {
            "tokens": np.array(tokens),
            "positions": np.array(positions),
            "slots": np.array(slots),
            "tables": tables[:singles],
            "rows": np.cumsum([count for _, count in plan]) - 1,
            **self._layout_of_chunks(plan[singles:], tables[singles:]),
        }
        for graph in self._mixed_graphs:
            if graph.fits(inputs):
                return graph(inputs)
        return self._mixed(**{name: self._on_device(numbers) for name, numbers in inputs.items()})

    def _layout_of_chunks(self, plan: Plan, tables: np.ndarray) -> dict[str, np.ndarray]:
        """Each chunk's number of tokens, its text's length so far, and the slots of all those texts."""
        counts = np.array([count for _, count in plan])
        lengths = counts + [request.cached for request, _ in plan]
        size = self.settings.block_size
        slots = (tables[:, :, None] * size + np.arange(size)).reshape(len(plan), -1)
        is_used = np.arange(slots.shape[1]) < lengths[:, None]
        return {"counts": counts, "lengths": lengths, "read_slots": slots[is_used]}

    def _decode_only(self, tokens: Tensor, positions: Tensor, slots: Tensor, tables: Tensor) -> Tensor:
        lengths = positions + 1

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            return self._attend_one(queries, *self._store(layer, slots, keys, values), tables, lengths)

        return self.model(tokens, positions, attend).argmax(1)

    def _mixed(
        self, tokens: Tensor, positions: Tensor, slots: Tensor, tables: Tensor, rows: Tensor,
        counts: Tensor, lengths: Tensor, read_slots: Tensor,
    ) -> Tensor:  # fmt: skip
        singles = len(tables)
        single_lengths = positions[:singles] + 1
        bounds = chunks.bounds_of(counts), chunks.bounds_of(lengths)
        longest = min(len(tokens) - singles, self.settings.longest), self.settings.longest

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            pools = self._store(layer, slots, keys, values)
            # Many queries share each key here, so this copy costs little.
            so_far = (pool.flatten(0, 1).index_select(0, read_slots) for pool in pools)
            of_chunks = chunks.attend(queries[singles:], *so_far, bounds, longest)
            if not singles:
                return of_chunks
            of_singles = self._attend_one(queries[:singles], *pools, tables, single_lengths)
            return torch.cat([of_singles, of_chunks])

        return self.model(tokens, positions, attend, rows).argmax(1)

    def _store(self, layer: int, slots: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Write the new keys and values, and return the layer's two pools."""
        self._keys[layer].flatten(0, 1)[slots] = keys
        self._values[layer].flatten(0, 1)[slots] = values
        return self._keys[layer], self._values[layer]

    def _recorded(self) -> graphs.Graphs:
        spare = self.settings.blocks
        blanks = [
            self._on_device(each) for each in (0, 0, spare * self.settings.block_size, [spare] * self._table_width)
        ]
        most = self.settings.most_running
        sizes = {min(2**power, most) for power in range(most.bit_length() + 1)}
        return graphs.Graphs(self._decode_only, blanks, sorted(sizes))

    def _recorded_mixed(self) -> list[mixed.MixedGraph]:
        settings = self.settings
        # Blank rows cost as much as others here, so the sizes are close together.
        rooms = sorted({-(-settings.budget * eighths // 8) for eighths in range(1, 9)})
        spare_slot = settings.blocks * settings.block_size
        common = settings.longest, self._table_width, spare_slot, self.model.device
        return [mixed.MixedGraph(self._mixed, settings.most_running, room, *common) for room in rooms]

    def _on_device(self, numbers: int | list | np.ndarray) -> Tensor:
        # NumPy reads a list several times as fast as PyTorch does.
        return torch.from_numpy(np.array(numbers)).to(self.model.device)

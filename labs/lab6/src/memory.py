"""Record what is allocated and freed while a model trains."""

import linecache
import traceback
import weakref
from collections import Counter
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from labkit import plots

from . import gpt

_SIGNS = {"alloc": 1, "free_completed": -1}


def record(work: Callable[[], object], device: str) -> list[dict]:
    """Return one call's events, in the form of the allocator's snapshot. Older blocks' frees are left out."""
    if device == "cuda":
        torch.cuda.memory._record_memory_history(stacks="python", clear_history=True)
        try:
            work()
            events = torch.cuda.memory._snapshot()["device_traces"][torch.cuda.current_device()]
        finally:
            torch.cuda.memory._record_memory_history(None)
    else:
        with _CpuHistory() as history:
            work()
        events = list(history.events)
    allocated, kept = set(), []
    for event in events:
        if event["action"] == "alloc":
            allocated.add(event["addr"])
        if event["action"] in _SIGNS and event["addr"] in allocated:
            kept.append(event)
    return kept


def record_training(config: gpt.Config, batch: int, device: str, step: Callable) -> list[dict]:
    """Record the making of a model and two steps. The second is the first that starts with the optimiser's state."""

    def work() -> None:
        model = gpt.build(config, device)
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        inputs, targets = torch.randint(config.vocabulary, (2, batch, config.context), device=device)
        for _ in range(2):
            step(model, inputs, targets)
            optimizer.step()
            optimizer.zero_grad()

    return record(work, device)


def bytes_in_use(events: list[dict]) -> list[int]:
    return list(accumulate(_SIGNS[event["action"]] * event["size"] for event in events))


def peak(events: list[dict]) -> int:
    return max(bytes_in_use(events))


def show_history(histories: dict[str, list[dict]]) -> None:
    axes = plots.axes("Memory in use over two steps")
    for name, events in histories.items():
        used = torch.tensor(bytes_in_use(events)) / 2**20
        axes.plot(torch.linspace(0, 100, len(used)), used, label=name)
    axes.set(xlabel="allocations and frees so far, %", ylabel="MiB")
    axes.legend(frameon=False)
    plots.show()


def show_owners(blocks: list[dict]) -> None:
    """Sum blocks by the line of the model that allocated them."""
    totals = Counter()
    for block in blocks:
        totals[_owner(block["frames"])] += block["size"] / 2**20
    plots.bars(dict(totals.most_common()), "What is alive at the peak", "MiB", most=10)


def _owner(frames: list[dict]) -> str:
    for frame in frames:
        if frame["filename"] == gpt.__file__:
            is_weight = frame["name"] == "__init__"
            return "the weights" if is_weight else linecache.getline(gpt.__file__, frame["line"]).strip()
    return "the optimiser" if any("/optim/" in frame["filename"] for frame in frames) else "the backward pass"


class _CpuHistory(TorchDispatchMode):
    """The CPU's allocator keeps no history, so watch each operator's results until they die."""

    def __init__(self) -> None:
        super().__init__()
        self.events: list[dict] = []

    def __torch_dispatch__(
        self, operator: object, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        result = operator(*args, **(kwargs or {}))
        given = {each.untyped_storage().data_ptr() for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)}
        for storage in (each.untyped_storage() for each in tree_leaves(result) if isinstance(each, Tensor)):
            if storage.nbytes() and storage.data_ptr() not in given:
                frames = [
                    {"filename": frame.f_code.co_filename, "name": frame.f_code.co_name, "line": line}
                    for frame, line in traceback.walk_stack(None)
                ]
                block = {"addr": storage.data_ptr(), "size": storage.nbytes(), "frames": frames}
                self.events.append({"action": "alloc", **block})
                weakref.finalize(storage, self.events.append, {"action": "free_completed", **block})
        return result

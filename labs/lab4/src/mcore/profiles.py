"""Read the profiles that train.py leaves."""

import json
from collections import Counter
from math import prod
from pathlib import Path

from labkit import traces

_CALLS = {"c10d::allreduce_": "all-reduce", "c10d::send": "send", "c10d::recv_": "receive"}


def _path(rank: int) -> Path:
    return Path(f"reports/megatron.trace{rank}.json")


def messages(rank: int) -> Counter[tuple[str, int]]:
    """Count a rank's calls, by their kind and by how many numbers they carry."""
    events = json.loads(_path(rank).read_text(errors="replace"), strict=False)["traceEvents"]
    calls = [each for each in events if each.get("cat") == "cpu_op" and each["name"] in _CALLS]
    # The first argument of each call is a list of tensors.
    return Counter((_CALLS[each["name"]], sum(map(prod, each["args"]["Input Dims"][0]))) for each in calls)


def lane(rank: int) -> dict[str, list[traces.Event]]:
    """Sort a rank's kernels by what they do, on a clock that starts with the step."""
    trace = traces.from_pytorch(_path(rank))
    step = trace.named("step")[0]
    kinds = {"compute": [], "collective": [], "send or receive": []}
    for kernel in trace.between(step.start, step.end).moved(-step.start).work:
        if "SendRecv" in kernel.name:
            kinds["send or receive"].append(kernel)
        elif "nccl" in kernel.name:
            kinds["collective"].append(kernel)
        else:
            kinds["compute"].append(kernel)
    return kinds

"""Play a pipeline's schedule on paper. A forward pass takes one unit of time, a backward pass two, and sending none."""

from itertools import accumulate

from labkit import plots

from .stages import Order

_COST = {"F": 1, "B": 2}
_COLOURS = {"F": plots.COLOURS[4], "B": plots.COLOURS[1]}


def ends(orders: list[Order]) -> dict[tuple[int, str, int], int]:
    """Return when each (stage, kind, micro-batch) ends. Passes that would wait for ever are left out."""
    ended, last = {}, len(orders) - 1
    for _ in range(sum(map(len, orders))):
        known = len(ended)
        for stage, order in enumerate(orders):
            clock = 0
            for kind, m in order:
                needs = (stage - 1, "F", m) if kind == "F" else (stage + 1, "B", m) if stage < last else (last, "F", m)
                if needs[0] >= 0 and needs not in ended:
                    break
                clock = ended[stage, kind, m] = max(clock, ended.get(needs, 0)) + _COST[kind]
        if len(ended) == known:
            break
    return ended


def in_flight(order: Order) -> int:
    """Count the most micro-batches whose activations a stage holds at once."""
    return max(accumulate(1 if kind == "F" else -1 for kind, _ in order))


def draw(orders: list[Order], name: str) -> None:
    ended = ends(orders)
    idle = 1 - sum(_COST[kind] for kind, _ in orders[0]) / max(ended.values())
    drawn = plots.axes(f"{name}, on paper: idle for {idle:.0%} of the time", 1.1 + 0.36 * len(orders))
    for (stage, kind, m), end in ended.items():
        drawn.barh(stage, _COST[kind], left=end - _COST[kind], color=_COLOURS[kind], edgecolor="white")
        drawn.text(end - _COST[kind] / 2, stage, f"{kind}{m}", ha="center", va="center", fontsize=8)
    labels = [f"stage {stage}, holds {in_flight(order)}" for stage, order in enumerate(orders)]
    drawn.set_yticks(range(len(orders)), labels)
    drawn.set(xlabel="time, in forward passes", ylim=(len(orders) - 0.5, -0.5))
    plots.show()

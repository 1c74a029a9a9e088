"""Draw where the ranks were."""

from labkit import plots


def draw_ranks(ranks: list[dict], title: str) -> None:
    nodes = sorted({(each["node"], each["host"]) for each in ranks})
    drawn = plots.axes(title, 0.7 + 1.0 * len(nodes))
    for each in ranks:
        drawn.barh(each["node"], 0.94, 0.88, each["local"], color=plots.COLOURS[each["node"] % 7], alpha=0.3)
        words = f"RANK {each['rank']}\nLOCAL_RANK {each['local']}\n{each['device']}"
        drawn.text(each["local"] + 0.47, each["node"], words, ha="center", va="center")
    drawn.set_yticks(range(len(nodes)), [f"node {node}\n{host[:20]}" for node, host in nodes])
    drawn.set(xticks=[], xlim=(0, max(4, len(ranks) // len(nodes))), ylim=(len(nodes) - 0.5, -0.5), frame_on=False)
    plots.show()

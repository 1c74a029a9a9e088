"""The labs' pictures. Matplotlib is imported when one is drawn."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from .claims import format_figure
from .traces import Event, Trace

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999")
_WIDTH_INCHES = 9
_LONGEST_LABEL = 58


def axes(title: str, height: float = 3.4) -> Any:
    """Empty axes in the labs' style."""
    import matplotlib.pyplot as plt

    _, drawn = plt.subplots(figsize=(_WIDTH_INCHES, height), layout="constrained")
    drawn.figure.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=11)
    drawn.spines[["top", "right"]].set_visible(False)
    drawn.set_prop_cycle(color=COLOURS)
    return drawn


def show() -> None:
    import matplotlib.pyplot as plt

    plt.show()


def bars(values: Mapping[str, float], title: str, unit: str, most: int = 12, log: bool = False) -> None:
    shown = list(values.items())[:most]
    # A logarithmic axis has no zero, so it would stretch a difference of a few per cent across the picture.
    log = log and max(value for _, value in shown) > 10 * min(value for _, value in shown)
    drawn = axes(title, 1.1 + 0.3 * len(shown))
    labels = [name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…" for name, _ in shown]
    rectangles = drawn.barh(range(len(shown)), [value for _, value in shown], tick_label=labels, log=log)
    drawn.bar_label(rectangles, [format_figure(value, unit) for _, value in shown], padding=3)
    drawn.set_xlabel(unit + (" (log scale)" if log else ""))
    drawn.margins(x=0.15)
    drawn.invert_yaxis()
    show()


def stacked_bars(rows: Mapping[str, Mapping[str, float]], title: str, unit: str) -> None:
    """A bar for each row, divided into the same parts."""
    drawn = axes(title, 1.4 + 0.36 * len(rows))
    parts, totals = list(next(iter(rows.values()))), [0.0] * len(rows)
    for part in parts:
        widths = [row[part] for row in rows.values()]
        rectangles = drawn.barh(list(rows), widths, left=totals, label=part)
        totals = [total + width for total, width in zip(totals, widths, strict=True)]
    drawn.bar_label(rectangles, [format_figure(total, unit) for total in totals], padding=3)
    drawn.set(xlabel=unit, xlim=(0, 1.15 * max(totals)))
    drawn.invert_yaxis()
    _legend_above(drawn, len(parts))
    show()


def lines(
    x: Sequence[float], series: Mapping[str, Sequence[float]], title: str, x_label: str, y_label: str, log: str = ""
) -> None:
    """`log` names the logarithmic axes: "x", "y" or "xy"."""
    drawn = axes(title)
    for index, (name, y) in enumerate(series.items()):
        style = ("-", "--", ":", "-.")[index % 4]
        drawn.plot(x, y, style, label=name, marker="o" if len(x) <= 16 else None, markersize=4)
    drawn.set(xlabel=x_label, ylabel=y_label)
    if "x" in log:
        drawn.set_xscale("log", base=2)
        drawn.set_xticks(x, [format_figure(each) for each in x])
    if "y" in log:
        drawn.set_yscale("log")
        low, high = drawn.get_ylim()
        # A narrow range would magnify noise, and may hold no power of ten to label.
        drawn.set_ylim(low / 3, high * 3)
        drawn.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
        drawn.yaxis.set_minor_formatter("")
    drawn.grid(alpha=0.25)
    drawn.legend(frameon=False)
    show()


def links(matrix: Sequence[Sequence[str]], title: str) -> None:
    """The table of `topology.gpu_links`, coloured from the fastest kind of link to the slowest."""
    colours = {"X": "#EEEEEE", "NV": "#7FCEB9", "PIX": "#AAD9F4", "PXB": "#AAD9F4", "SYS": "#EAAE7F"}
    drawn, names = axes(title, 1.2 + 0.45 * len(matrix)), [f"GPU{index}" for index in range(len(matrix))]
    for row, kinds in enumerate(matrix):
        for column, kind in enumerate(kinds):
            drawn.barh(row, 0.94, 0.9, column - 0.47, color=colours.get(kind.rstrip("0123456789"), "#F2CF7F"))
            drawn.text(column, row, kind, ha="center", va="center")
    drawn.set_xticks(range(len(names)), names)
    drawn.set_yticks(range(len(names)), names)
    drawn.set(xlim=(-0.5, max(8, len(names)) - 0.5), ylim=(len(names) - 0.5, -0.5), frame_on=False)
    show()


def lanes(rows: Mapping[str, Mapping[str, Sequence[Event]]], title: str, unit: str = "ms") -> None:
    """A timeline with a lane for each row. Events of one kind have one colour in every lane."""
    kinds = dict.fromkeys(kind for row in rows.values() for kind in row)
    colours = dict(zip(kinds, cycle(COLOURS)))
    groups = {name: [(events, colours[kind], kind) for kind, events in row.items()] for name, row in rows.items()}
    _draw_lanes(groups, title, unit)


def timeline(trace: Trace, title: str, phases: Sequence[str]) -> None:
    """The ranges named in `phases`, above what the GPU did meanwhile."""
    # The last colour is grey, as the copies are.
    rows = {"CPU: phases": [(trace.named(name), colour, name) for name, colour in zip(phases, cycle(COLOURS[:-1]))]}
    if trace.kernels:
        rows["CPU: waits for GPU"] = [(trace.waits, "#B2182B", "")]
        rows["GPU: copies"] = [(trace.copies, "#777777", "")]
    rows["GPU: kernels" if trace.kernels else "CPU: operators"] = [(trace.work, "#222222", "")]
    _draw_lanes(rows, title, "ms")


def _draw_lanes(rows: Mapping[str, Sequence[tuple[Sequence[Event], str, str]]], title: str, unit: str) -> None:
    """Each group of events comes with its colour, and its name in the legend if it has one."""
    drawn, named = axes(title, 1.4 + 0.36 * len(rows)), set()
    for lane, groups in enumerate(rows.values()):
        for events, colour, name in groups:
            spans, label = [(event.start, event.ms) for event in events], "" if name in named else name
            drawn.broken_barh(spans, (lane - 0.38, 0.76), facecolors=colour, linewidth=0, snap=False, label=label)
            named.add(name)
    drawn.set_yticks(range(len(rows)), list(rows))
    drawn.set(xlabel=unit, ylim=(len(rows) - 0.5, -0.5))
    drawn.margins(x=0.005)
    _legend_above(drawn, len(named - {""}))
    show()


def _legend_above(drawn: Any, columns: int) -> None:
    drawn.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, borderaxespad=0)

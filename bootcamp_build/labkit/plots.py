"""The labs' plots. Matplotlib is imported when one is drawn."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from .claims import format_figure
from .traces import Event, Trace

__all__ = ["COLOURS", "axes", "bars", "lanes", "lines", "links", "show", "stacked_bars", "timeline"]

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999")
_WIDTH_INCHES = 9
_MAX_LABEL_LENGTH = 58


def axes(title: str, height: float = 3.4) -> Any:
    """Create a figure in the labs' style, and return its empty Matplotlib axes."""
    import matplotlib.pyplot as plt

    _, ax = plt.subplots(figsize=(_WIDTH_INCHES, height), layout="constrained")
    ax.figure.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_prop_cycle(color=COLOURS)
    return ax


def show() -> None:
    """Display the current figure."""
    import matplotlib.pyplot as plt

    plt.show()


def bars(values: Mapping[str, float], title: str, unit: str, most: int = 12, log: bool = False) -> None:
    """Draw a horizontal bar for each of the first `most` values. `log` applies only if they span over 10x."""
    shown = list(values.items())[:most]
    # A logarithmic axis has no zero, so it would stretch a difference of a few per cent across the picture.
    log = log and max(value for _, value in shown) > 10 * min(value for _, value in shown)
    ax = axes(title, 1.1 + 0.3 * len(shown))
    labels = [name if len(name) <= _MAX_LABEL_LENGTH else f"{name[: _MAX_LABEL_LENGTH - 1]}…" for name, _ in shown]
    rectangles = ax.barh(range(len(shown)), [value for _, value in shown], tick_label=labels, log=log)
    ax.bar_label(rectangles, [format_figure(value, unit) for _, value in shown], padding=3)
    ax.set_xlabel(unit + (" (log scale)" if log else ""))
    ax.margins(x=0.15)
    ax.invert_yaxis()
    show()


def stacked_bars(rows: Mapping[str, Mapping[str, float]], title: str, unit: str) -> None:
    """Draw a stacked bar for each row. All rows must have the same parts."""
    ax = axes(title, 1.4 + 0.36 * len(rows))
    parts = list(next(iter(rows.values())))
    totals = [0.0] * len(rows)
    for part in parts:
        widths = [row[part] for row in rows.values()]
        rectangles = ax.barh(list(rows), widths, left=totals, label=part)
        totals = [total + width for total, width in zip(totals, widths, strict=True)]
    ax.bar_label(rectangles, [format_figure(total, unit) for total in totals], padding=3)
    ax.set(xlabel=unit, xlim=(0, 1.15 * max(totals)))
    ax.invert_yaxis()
    _legend_above(ax, len(parts))
    show()


def lines(
    x: Sequence[float], series: Mapping[str, Sequence[float]], title: str, x_label: str, y_label: str, log: str = ""
) -> None:
    """Plot each series against `x`. `log` names the logarithmic axes: "x", "y" or "xy"."""
    ax = axes(title)
    for index, (name, y) in enumerate(series.items()):
        style = ("-", "--", ":", "-.")[index % 4]
        ax.plot(x, y, style, label=name, marker="o" if len(x) <= 16 else None, markersize=4)
    ax.set(xlabel=x_label, ylabel=y_label)
    if "x" in log:
        ax.set_xscale("log", base=2)
        ticks = list(x)[:: 1 + len(x) // 12]  # more labels would overlap
        ax.set_xticks(ticks, [format_figure(each) for each in ticks])
    if "y" in log:
        ax.set_yscale("log")
        low, high = ax.get_ylim()
        # A narrow range would magnify noise, and may hold no power of ten to label.
        ax.set_ylim(low / 3, high * 3)
        ax.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
        ax.yaxis.set_minor_formatter("")
    ax.grid(alpha=0.25)
    ax.legend(frameon=False)
    show()


def links(matrix: Sequence[Sequence[str]], title: str) -> None:
    """Draw the matrix from `topology.gpu_links`, coloured by the kind of link."""
    colours = {"X": "#EEEEEE", "NV": "#7FCEB9", "PIX": "#AAD9F4", "PXB": "#AAD9F4", "SYS": "#EAAE7F"}
    ax = axes(title, 1.2 + 0.45 * len(matrix))
    names = [f"GPU{index}" for index in range(len(matrix))]
    for row, kinds in enumerate(matrix):
        for column, kind in enumerate(kinds):
            ax.barh(row, 0.94, 0.9, column - 0.47, color=colours.get(kind.rstrip("0123456789"), "#F2CF7F"))
            ax.text(column, row, kind, ha="center", va="center")
    ax.set_xticks(range(len(names)), names)
    ax.set_yticks(range(len(names)), names)
    ax.set(xlim=(-0.5, max(8, len(names)) - 0.5), ylim=(len(names) - 0.5, -0.5), frame_on=False)
    show()


def lanes(rows: Mapping[str, Mapping[str, Sequence[Event]]], title: str, unit: str = "ms") -> None:
    """Draw a timeline with a lane for each row. Events of one kind have one colour in every lane."""
    kinds = dict.fromkeys(kind for row in rows.values() for kind in row)
    colours = dict(zip(kinds, cycle(COLOURS)))
    groups = {name: [(events, colours[kind], kind) for kind, events in row.items()] for name, row in rows.items()}
    _draw_lanes(groups, title, unit)


def timeline(trace: Trace, title: str, phases: Sequence[str]) -> None:
    """Draw the ranges named in `phases` above the GPU's activity."""
    # The last colour is grey, as the copies are.
    rows = {"CPU: phases": [(trace.named(name), colour, name) for name, colour in zip(phases, cycle(COLOURS[:-1]))]}
    if trace.kernels:
        rows["CPU: waits for GPU"] = [(trace.waits, "#B2182B", "")]
        rows["GPU: copies"] = [(trace.copies, "#777777", "")]
    rows["GPU: kernels" if trace.kernels else "CPU: operators"] = [(trace.work, "#222222", "")]
    _draw_lanes(rows, title, "ms")


def _draw_lanes(rows: Mapping[str, Sequence[tuple[Sequence[Event], str, str]]], title: str, unit: str) -> None:
    """Draw each row's groups, which are (events, colour, legend label or "")."""
    ax = axes(title, 1.4 + 0.36 * len(rows))
    named = set()
    for lane, groups in enumerate(rows.values()):
        for events, colour, name in groups:
            spans = [(event.start, event.ms) for event in events]
            label = "" if name in named else name
            ax.broken_barh(spans, (lane - 0.38, 0.76), facecolors=colour, linewidth=0, snap=False, label=label)
            named.add(name)
    ax.set_yticks(range(len(rows)), list(rows))
    ax.set(xlabel=unit, ylim=(len(rows) - 0.5, -0.5))
    ax.margins(x=0.005)
    _legend_above(ax, len(named - {""}))
    show()


def _legend_above(ax: Any, columns: int) -> None:
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, borderaxespad=0)

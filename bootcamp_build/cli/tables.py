"""The tables that commands end with."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from bootcamp_build.book.results import LessonResult

if TYPE_CHECKING:
    from bootcamp_build.classroom.handouts import Card
    from bootcamp_build.doctor.finding import Finding

COLOURS = {
    **dict.fromkeys(("passed", "ok", "up"), "green"),
    **dict.fromkeys(("reduced", "skipped", "warning", "queued", "starting"), "yellow"),
    **dict.fromkeys(("failed", "error", "down"), "red"),
}


def of_lessons(results: Sequence[LessonResult]) -> Table:
    table = _table("Lesson", "Status", "Tier", "Time", "Notes")
    for result in results:
        notes = [f"{result.source}:{result.line}" if result.source else result.reason]
        if result.checks_proven:
            notes.append(f"checks that fail on the starter, as they should: {result.checks_proven}")
        if use := result.gpu:
            notes.append(f"GPU {use['mean_utilisation']:.0f}% busy, peak {use['peak_memory_mib']:,.0f} MiB")
        took = "" if result.tier is None else f"{result.seconds:.1f} s" + (" (cached)" if result.cached else "")
        status = Text(result.status, COLOURS[result.status])
        table.add_row(result.id, status, result.tier or "", took, "; ".join(filter(None, notes)))
    return table


def of_seats(cards: Sequence["Card"], in_full: bool) -> list[Table | str]:
    counts = Counter(card.look.state for card in cards)
    if "unknown" in counts:
        return [f"Seats: {len(cards)}. To see who is up: {cards[0].look.detail}"]
    table = _table("Seat", "Name", "State", "Address", "Notes")
    for card in (card for card in cards if in_full or card.look.state == "queued"):
        seen = card.look
        use = f"kernels: {seen.kernels}; last used {seen.last_activity[:16].replace('T', ' ')} UTC"
        notes = "; ".join(filter(None, [card.seat.contact, seen.detail, use if seen.state == "up" else ""]))
        table.add_row(
            str(card.seat.number), card.seat.name, Text(seen.state, COLOURS[seen.state]), card.address.site, notes
        )
    return [
        *([table] if table.rows else []),
        "Seats: " + ", ".join(f"{count} {state}" for state, count in counts.items()),
    ]


def of_findings(groups: Sequence[Sequence["Finding"]]) -> list[Table | str]:
    nodes = {finding.node for group in groups for finding in group} - {""}
    table = _table("Check", "Status", *(["Nodes"] if nodes else []), "Notes")
    for group in groups:
        first, names = group[0], [finding.node for finding in group]
        where = f"all {len(names)}" if len(names) == len(nodes) > 1 else ", ".join(names)
        status = Text(f"{first.status} ODD", "yellow") if first.is_odd else Text(first.status, COLOURS[first.status])
        notes = Text.assemble(first.message, (f"\nFix: {first.fix}" if first.fix else "", "bold"))
        table.add_row(first.check, status, *([where] if nodes else []), notes)
    counts = Counter(group[0].status for group in groups)
    return [table, f"Errors: {counts['error']}, warnings: {counts['warning']}"]


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading not in ("Notes", "Nodes", "Name"))
    return table

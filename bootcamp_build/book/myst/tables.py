"""Write a list-table or a csv-table as a Markdown table."""

import csv
import html
import re
from collections.abc import Sequence

from bootcamp_build.book.myst.blocks import Directive, Lines, Source, join

Rows = list[tuple[int, list[str]]]


def rows_of_list(body: Lines) -> Rows:
    rows: Rows = []
    for token in Source(body).tokens:
        if token.type == "list_item_open" and token.level == 1 and token.map:
            rows.append((body[token.map[0]][0], []))
        elif token.type == "list_item_open" and token.level == 3 and rows:
            rows[-1][1].append("")
        elif token.content and rows and rows[-1][1]:
            is_code = token.type in ("fence", "code_block")
            text = (
                f"<code>{html.escape(token.content.strip())}</code>".replace("\n", "<br>") if is_code else token.content
            )
            rows[-1][1][-1] += ("<br>" if rows[-1][1][-1] else "") + text
    return rows


def rows_of_csv(it: Directive) -> Rows:
    given = it.options.get("delim", ",")
    delimiter = {"tab": "\t", "space": " "}.get(given, given[:1] or ",")
    text = "\n".join(filter(None, [it.options.get("header"), join(it.body)]))
    rows = csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True)
    return [(it.number, row) for row in rows if row]


def table(it: Directive, rows: Rows) -> Lines:
    width = max((len(cells) for _, cells in rows), default=0)
    if not width:
        return []

    def line(cells: Sequence[str]) -> str:
        texts = (
            re.sub(r"(?<!\\)\|", r"\\|", " ".join(each.split())) for each in [*cells, *[""] * (width - len(cells))]
        )
        return f"| {' | '.join(texts)} |"

    # A Markdown table has a header, even if it is empty.
    has_header = "header" in it.options or it.options.get("header-rows", "0") != "0"
    head, *others = rows if has_header else [(it.number, []), *rows]
    return [(head[0], line(head[1])), (it.number, "|---" * width + "|"), *((n, line(cells)) for n, cells in others)]

"""Put any text into Markdown, as prose or as code."""

import html
import re


def escape(text: object) -> str:
    """Escape `text` so that Markdown shows it literally and on one line, even in a table."""
    escaped = html.escape(" ".join(str(text).split()), quote=False)
    escaped = re.sub(r"[\\`*\[\]|~#]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=^\d)\.(?= )", r"\\\g<0>", escaped)
    # MathJax pairs dollar signs even where they are escaped, but not across elements.
    return escaped.replace("$", "<span>&#36;</span>")


def code_span(text: str) -> str:
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str, language: str = "") -> str:
    ticks = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks}{language}\n{text.rstrip()}\n{ticks}"


def for_a_spreadsheet(cell: str) -> str:
    """Quote what a spreadsheet would take for a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell

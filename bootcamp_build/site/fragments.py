"""Keep the HTML of one output or cell from reaching into the rest of the page."""

import re
import warnings
from collections.abc import Iterator

from bootcamp_build.formats.markdown import Span

# A browser ignores the slash, and takes all that follows for the element's content.
_SELF_CLOSED = re.compile(r"<(iframe|script|style|textarea|video|audio|object|canvas)\b[^<>]*(/>)", re.I)
_FETCHED = re.compile(r"""<script\b[^<>]*\ssrc=["']?(?:https?:)?//([\w.-]+)|["']https?://((?:cdn|unpkg)[\w.-]+)""")


def closed(fragment: str) -> str:
    """Close each tag that is left open, and drop each end tag that closes nothing."""
    # It is slow to import, and few outputs are HTML.
    from bs4 import BeautifulSoup

    with warnings.catch_warnings(action="ignore"):
        return str(BeautifulSoup(fragment, "html.parser"))


def end_tags(text: str, span: Span) -> Iterator[tuple[Span, str]]:
    """In prose, one cell may open what another closes. So add only the end tags that were plainly meant."""
    for found in _SELF_CLOSED.finditer(text, *span):
        yield found.span(2), f"></{found[1]}>"


def script_host(fragment: str) -> str:
    """Return the host that its scripts are loaded from, or ""."""
    scripts = "".join(re.findall(r"<script\b.*?</script>", fragment, re.S | re.I))
    found = _FETCHED.search(scripts)
    return (found[1] or found[2]) if found else ""

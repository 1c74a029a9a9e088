"""Find dead links to other sites."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import quote

from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import markdown

_GONE = (404, 410)


@rule({"dead-url": "error"}, stage="urls")
def find_dead_urls(tree: Tree) -> Iterator[Diagnostic]:
    found = [
        (cell, link, link.target.partition("#")[0])
        for page in tree.workspace.pages.values()
        for cell in page.prose
        for link in markdown.links(cell.text)
        if link.target.lower().startswith(("http://", "https://"))
    ]
    urls = list(dict.fromkeys(url for _, _, url in found))
    with ThreadPoolExecutor(8) as pool:
        answers = dict(zip(urls, pool.map(_request, urls), strict=True))
    for cell, link, url in found:
        answer = answers[url]
        if answer:
            finding = cell.finding(f"{url} {answer[0]}", "", answer[1], cell.index_at(link.span[0]))
            yield replace(finding, target=link.target)


def _request(url: str) -> tuple[str, str] | None:
    """Request a URL, and return the problem and its rule. Only 404 and 410 are certain: sites often refuse robots."""
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    try:
        # GET, since some servers answer HEAD wrongly. The body is never read.
        with urlopen(Request(quote(url, safe="%/:?&=@+,;~!$'()*[]"), headers={"User-Agent": "bootcamp"}), timeout=20):
            return None
    except HTTPError as error:
        return f"answers {error.code}", "dead-url" if error.code in _GONE else "doubtful-link"
    except (OSError, ValueError, HTTPException) as error:
        return f"could not be reached ({getattr(error, 'reason', error)})", "doubtful-link"

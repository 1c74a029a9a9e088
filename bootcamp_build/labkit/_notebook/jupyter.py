"""Teach the running notebook about cells that belong to one tier, links that download, and checks."""

import html
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .._system.words import say
from ..claims import HEADLESS_VARIABLE, TIER_VARIABLE

DOWNLOAD_CLASS = "labkit-download"
_TIER_LINE = "# Runs only on tier: "

# JupyterLab strips `download` from links in Markdown cells, and then tries to open the file as text.
# Its click handler is kept from our links, whose address it has already pointed at the server's download route.
_DOWNLOAD_SCRIPT = f"""<script>
if (!window.labkitDownloads) {{
  window.labkitDownloads = true;
  document.addEventListener("click", (event) => {{
    const link = event.target.closest?.("a.{DOWNLOAD_CLASS}");
    if (link) {{ link.download = ""; link.target = "_self"; event.stopImmediatePropagation(); }}
  }}, true);
}}
</script>"""


def tier_line(tiers: Sequence[str]) -> str:
    """Return the first line of a cell that only `tiers` run."""
    return _TIER_LINE + ", ".join(tiers)


def is_for_this_tier(code: str) -> bool:
    tiers = _tiers_of(code.partition("\n")[0])
    return not tiers or os.environ.get(TIER_VARIABLE) in tiers


def running_shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def offer_download(path: Path) -> None:
    shell = running_shell()
    if shell:
        address = quote(os.path.relpath(path.resolve()))
        link = f'<a class="{DOWNLOAD_CLASS}" href="{address}">Download {html.escape(path.name)}</a>'
        shell.display_pub.publish({"text/html": _DOWNLOAD_SCRIPT + link, "text/plain": ""})


def watch_checks() -> None:
    if HEADLESS_VARIABLE not in os.environ:
        shell = running_shell()
        if shell:
            from . import checks

            checks.watch(shell)


def prepare() -> None:
    shell = running_shell()
    if shell is None:
        return
    if _skip_other_tiers not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.append(_skip_other_tiers)
    if HEADLESS_VARIABLE not in os.environ:
        shell.display_pub.publish({"text/html": _DOWNLOAD_SCRIPT, "text/plain": ""})
    watch_checks()


def _tiers_of(line: str) -> list[str]:
    return line.removeprefix(_TIER_LINE).replace(",", " ").split() if line.startswith(_TIER_LINE) else []


def _skip_other_tiers(lines: list[str]) -> list[str]:
    if not lines:
        return lines
    tiers = _tiers_of(lines[0])
    if not tiers:
        return lines
    current = os.environ.get(TIER_VARIABLE)
    if current not in tiers:
        notice = say("tier.skipped", tiers=f" {say('or')} ".join(tiers), current=current)
        return [f"print({notice!r})\n"]
    # A cell magic must be on the first line. Other cells keep the comment, and so their line numbers.
    return lines[1:] if "".join(lines[1:2]).startswith("%%") else lines

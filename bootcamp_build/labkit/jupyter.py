"""Teach the running notebook two things: cells that belong to one tier, and links that download."""

import os
import sys
from collections.abc import Sequence

from .claims import HEADLESS_VARIABLE, TIER_VARIABLE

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


def prepare() -> None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return
    if _skip_other_tiers not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.append(_skip_other_tiers)
    if HEADLESS_VARIABLE not in os.environ:
        shell.display_pub.publish({"text/html": _DOWNLOAD_SCRIPT, "text/plain": ""})


def _skip_other_tiers(lines: list[str]) -> list[str]:
    if not lines or not lines[0].startswith(_TIER_LINE):
        return lines
    tiers = lines[0].removeprefix(_TIER_LINE).replace(",", " ").split()
    if (current := os.environ.get(TIER_VARIABLE)) not in tiers:
        notice = f"Skipped: this cell is for tier {' or '.join(tiers)}, and this run is on tier {current}."
        return [f"print({notice!r})\n"]
    # A cell magic must be on the first line. Other cells keep the comment, and so their line numbers.
    return lines[1:] if "".join(lines[1:2]).startswith("%%") else lines

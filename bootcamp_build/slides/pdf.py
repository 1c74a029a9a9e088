"""Print a deck with a headless Chrome."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from bootcamp_build.diagnostics import MachineError
from bootcamp_build.labkit._system.files import Files, write_tree
from bootcamp_build.labkit._system.subprocesses import capture

_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_SECONDS = 180


def find_browser() -> str:
    found = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if not found:
        raise MachineError("--pdf needs Chromium or Chrome on PATH; or open a deck with ?print-pdf, and print that")
    return found


def print_decks(browser: str, files: Files, names: Iterable[str], scratch: Path) -> dict[str, bytes]:
    """Return NAME.pdf for each deck NAME.html among the files. It has no notes, so it may be handed out."""
    # Chrome refuses its sandbox to root. Not in /tmp, of which a Snap has its own.
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", *["--no-sandbox"] * (not os.geteuid())]
    flags += ["--no-pdf-header-footer", "--virtual-time-budget=60000"]
    printed = {}
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        top = Path(folder, "slides")
        write_tree(top, files)
        for name in names:
            pdf = top / f"{name}.pdf"
            url = f"{(top / f'{name}.html').as_uri()}?print-pdf"
            command = [browser, *flags, f"--user-data-dir={folder}/profile", f"--print-to-pdf={pdf}", url]
            try:
                cause = capture(command, timeout=_SECONDS).stderr.strip()[-500:]
            except subprocess.TimeoutExpired:
                cause = f"it took over {_SECONDS} s"
            if not pdf.exists():
                raise MachineError(f"{browser} could not print the deck of {name}: {cause}")
            printed[pdf.name] = pdf.read_bytes()
    return printed

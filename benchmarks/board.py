"""How far the instructor's page is behind, in Chromium, while a whole class is reporting."""

import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import Contender, RunError
from bootcamp_build import teaching
from bootcamp_build.classroom.board.summary import checks_of
from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.labkit._workspace.state import PROGRESS, WorkspaceState

_SHOWS_ALL = "text => [...document.querySelector('tbody').rows].every(row => row.textContent.includes(text))"


@dataclass
class BoardLag(Contender):
    """Every seat fails a check at once. A run is the longest that the page took to show that, of twenty times."""

    seats: int = 200

    def run(self) -> float:
        cards = teaching.class_up(self.folder, seats=self.seats, with_start=False)
        return self.worst_lag([Path(card.workspace) for card in cards])

    def worst_lag(self, workspaces: Sequence[Path]) -> float:
        from playwright.sync_api import sync_playwright

        checks = checks_of(ClassDirectory(self.folder).lessons())
        command = [sys.executable, "-m", "bootcamp_build", *self.command]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as board:
            try:
                if not board.stdout or not (address := re.search(r"Open (\S+)", board.stdout.readline())):
                    raise RunError("the board did not start")
                with sync_playwright() as playwright:
                    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
                    page.goto(address[1])
                    page.wait_for_selector("tbody tr")
                    lags = []
                    for streak in range(101, 121):
                        # So that the change falls anywhere between two of the page's requests.
                        time.sleep(random.random())
                        started = time.perf_counter()
                        _report(workspaces, checks, streak)
                        page.wait_for_function(_SHOWS_ALL, arg=f"{streak}!")
                        lags.append(time.perf_counter() - started)
                    return max(lags)
            finally:
                board.terminate()


def _report(workspaces: Sequence[Path], checks: Sequence[tuple[str, str]], streak: int) -> None:
    """Say that the first check is failing, and that all the others have passed."""
    results: dict[str, dict[str, object]] = {}
    for index, (lesson, name) in enumerate(checks):
        results.setdefault(lesson, {})[name] = {"tries": streak, "streak": 0 if index else streak, "failure": "No."}
    for workspace in workspaces:
        WorkspaceState(workspace).write(PROGRESS, {"checks": results})

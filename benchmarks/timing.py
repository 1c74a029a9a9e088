"""Time whole processes, in turns, so that a change in the machine's load falls on all of them alike."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from bootcamp_build.labkit._system.files import remove_tree

_HIDDEN = Path(__file__).with_name("hidden")


class RunError(Exception):
    """A contender's command failed."""


@dataclass
class Contender:
    """Before each run, what matches `remove` in its folder is deleted. `afterwards` is run, but not timed.

    A run that fails is thrown away and tried again, up to `attempts` in all.
    """

    name: str
    command: Sequence[str]
    folder: Path
    remove: str = ""
    afterwards: Sequence[str] = ()
    attempts: int = 1
    runs: list[float] = field(default_factory=list)
    megabytes: float = 0

    @property
    def seconds(self) -> float:
        return median(self.runs)

    def run(self) -> float:
        for _ in range(self.attempts - 1):
            with suppress(RunError):
                return self._run_once()
        return self._run_once()

    def _run_once(self) -> float:
        for path in self.folder.glob(self.remove) if self.remove else ():
            remove_tree(path) if path.is_dir() else path.unlink()
        started = time.perf_counter()
        try:
            self.megabytes = max(self.megabytes, _finish(self.command, self.folder))
            return time.perf_counter() - started
        finally:
            if self.afterwards:
                _finish(self.afterwards, self.folder)


def measure(contenders: Sequence[Contender], rounds: int, with_warm_up: bool) -> None:
    """The warm-up compiles bytecode, and makes the first build that "nothing changed" refers to."""
    for contender in contenders if with_warm_up else ():
        contender.run()
        contender.megabytes = 0
    for contender in list(contenders) * rounds:
        contender.runs.append(contender.run())


def environment() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_HIDDEN), env.get("PYTHONPATH")]))
    return env


def _finish(command: Sequence[str], folder: Path) -> float:
    """Returns the peak memory of its largest process."""
    env = environment()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            log.seek(0)
            raise RunError(f"{' '.join(command[:4])} failed:\n{log.read()[-3000:]}")
    return usage.ru_maxrss / 1024

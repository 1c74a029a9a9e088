"""Runs inside the kernel, and turns the failures that IPython lets pass into errors. Works from ipykernel 6 on."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The type of our own message to the client.
WARNING = "bootcamp_warning"


def install(server: str, root: str, log: str) -> Callable[[str], None]:
    """Make the kernel strict, and return a function that writes the ledger's account to a file.

    `server` is the socket at which the client adds checks to shell scripts. The lesson's own files are under `root`.
    What it reads and runs is added to the file `log`.
    """
    from IPython.core.getipython import get_ipython

    from . import descriptors, errors, futures, output_cap, shell, statuses
    from .ledger import Ledger
    from .programs import Programs

    ipython: Any = get_ipython()
    # ipykernel pauses before each reply, so that output arrives first. Our client waits for all output anyway.
    ipython.kernel._execute_sleep = 0
    recent_output = output_cap.install(ipython)
    descriptors.install(ipython)
    errors.install(ipython)
    ledger = Ledger(ipython, root)
    programs = Programs(ledger, _log_use(log))
    programs.install()
    statuses.install()
    futures.install(ledger)
    shell.install(ipython, recent_output, server, programs)

    def write_account(path: str) -> None:
        Path(path).write_text(json.dumps(ledger.account()))

    return write_account


def _log_use(log: str) -> Callable[[str], None]:
    """Log what this Python uses, and any that it starts. Return a function that logs a command of the lesson's own."""
    from .every_python import sitecustomize

    watcher = sitecustomize.Watcher(log)
    watcher.install()
    # Python has listed these folders already, and will not look at them again.
    for folder in sys.path:
        watcher.note_path("search", folder)
    for module in list(sys.modules.values()):
        if not (name := getattr(module, "__name__", "")).startswith(__name__) and name:
            watcher.note_path("read", vars(module).get("__file__"))
    paths = [os.path.dirname(sitecustomize.__file__), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ[sitecustomize.LOG_VARIABLE] = log

    def note_command(command: str) -> None:
        watcher.note("run", "")
        watcher.note_command(command)

    return note_command

"""Runs inside the kernel, and turns the failures that IPython lets pass into errors. Works from ipykernel 6 on."""

import atexit
import os
import sys
from collections.abc import Callable
from typing import Any

# The type of our own message to the client.
WARNING = "bootcamp_warning"


def install(server: str, root: str, log: str, accounts: str) -> Callable[[], bool]:
    """Make the kernel strict. Return a function that saves its ledger's account, and tells whether work still runs.

    `server` is the socket at which the client adds checks to shell scripts. The lesson's own files are under `root`.
    What it reads and runs is added to the file `log`. Each of its Pythons leaves an account in the folder `accounts`.
    """
    from IPython.core.getipython import get_ipython

    from . import descriptors, errors, futures, output_cap, shell, statuses
    from .every_python.sitecustomize import ACCOUNTS_VARIABLE, ROOT_VARIABLE
    from .ledger import CELL_VARIABLE, Ledger
    from .programs import Programs

    ipython: Any = get_ipython()
    # ipykernel pauses before each reply, so that output arrives first. Our client waits for all output anyway.
    ipython.kernel._execute_sleep = 0
    recent_output = output_cap.install(ipython)
    descriptors.install(ipython)
    errors.install(ipython)
    os.environ.update({ROOT_VARIABLE: root, ACCOUNTS_VARIABLE: accounts})
    ledger = Ledger(root, ipython.user_global_ns)
    programs = Programs(ledger, _log_use(log))
    programs.install()
    statuses.install()
    futures.install(ledger)
    shell.install(ipython, recent_output, server, programs)

    def note_cell(_: object) -> None:
        os.environ[CELL_VARIABLE] = ipython.parent_header["header"]["msg_id"]

    def settle() -> bool:
        is_busy = ledger.is_busy()
        ledger.save()
        return is_busy

    ipython.events.register("pre_run_cell", note_cell)
    return settle


def install_in_child(root: str) -> None:
    """Keep a ledger in a Python that the lesson has started."""
    from .ledger import Ledger

    ledger = Ledger(root)
    # Before multiprocessing is imported, so that this runs after it has waited for its processes.
    atexit.register(ledger.is_busy)

    from . import futures, statuses
    from .programs import Programs

    Programs(ledger).install()
    statuses.install()
    futures.install(ledger)


def _log_use(log: str) -> Callable[[str], None]:
    """Log what this Python uses, and any that it starts. Return a function that logs a command of the lesson's own."""
    from .every_python import sitecustomize

    watcher = sitecustomize.Watcher(log)
    watcher.install()
    # Python has listed these folders already, and will not look at them again.
    for folder in sys.path:
        watcher.note_path("search", folder)
    for module in list(sys.modules.values()):
        name = getattr(module, "__name__", "")
        if not name.startswith(__name__) and name:
            watcher.note_path("read", vars(module).get("__file__"))
    paths = [os.path.dirname(sitecustomize.__file__), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ[sitecustomize.LOG_VARIABLE] = log

    def note_command(command: str) -> None:
        watcher.note("run", "")
        watcher.note_command(command)

    return note_command

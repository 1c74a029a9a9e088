"""Run outside commands. Each one is logged, for `bootcamp --debug`."""

import logging
import shlex
import subprocess
from collections.abc import Sequence
from typing import Any

log = logging.getLogger(__name__)


def popen(command: Sequence[str], **options: Any) -> "subprocess.Popen[Any]":
    """Start a command. By default it has no input, and its errors go where its output does."""
    log.debug("starting %s", shlex.join(command))
    return subprocess.Popen(command, **{"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT, **options})


def capture(command: Sequence[str], **options: Any) -> "subprocess.CompletedProcess[str]":
    """Run a command with no input. Return its status and its output as text."""
    log.debug("running %s", shlex.join(command))
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(command, errors="replace", **{**streams, **options})

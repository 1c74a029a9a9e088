"""Make `!command`, `x = !command` and script cells raise when a command fails."""

import codecs
import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pexpect
from IPython.utils.text import LSString, SList

from . import pipelines

_WATCH = Path(__file__).with_name("watch.bash")
_SCRIPT_MAGICS = ("script", "sh", "bash", "perl", "ruby", "python", "python2", "python3", "pypy")


class CommandError(subprocess.CalledProcessError):
    line_in_cell: int | None = None
    hidden_output = ""

    def __str__(self) -> str:
        command = " ".join(str(self.cmd).split())
        command = command if len(command) <= 200 else f"{command[:200]} ..."
        # A shell reports a signal as 128 plus its number.
        number = -self.returncode if self.returncode < 0 else self.returncode - 128
        how = f"exited with status {self.returncode}"
        if number in range(1, 32):
            how = f"was killed by {signal.Signals(number).name}"
        return f"`{command}` {how}" + (f"\n{self.hidden_output[-2000:]}" if self.hidden_output else "")

    def _render_traceback_(self) -> list[str]:
        return [f"CommandError: {self}"]


def install(ipython: Any, recent_output: Callable[[], str]) -> None:
    cell_stdout = sys.stdout

    def system(command: str) -> None:
        command = _foreground(ipython.var_expand(command, depth=1))
        with _watched() as (variables, log):
            status, output = _run_in_terminal(command, variables)
            ipython.user_ns["_exit_code"] = status
            _judge(command, status, log(), output, is_shown=sys.stdout is cell_stdout)

    def getoutput(command: str, split: bool = True, depth: int = 0) -> Any:
        command = _foreground(ipython.var_expand(command, depth=depth + 1))
        with _watched() as (variables, log):
            done = subprocess.run(
                [_shell(), "-c", command], input=b"", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=variables
            )
            output = done.stdout.decode(errors="replace")
            ipython.user_ns["_exit_code"] = done.returncode
            _judge(command, done.returncode, log(), output, is_shown=False)
        return SList(output.splitlines()) if split else LSString(output)

    ipython.system, ipython.getoutput = system, getoutput
    originals = {name: magic for name in _SCRIPT_MAGICS if (magic := ipython.find_cell_magic(name))}
    for name, magic in originals.items():
        strict = functools.partial(_script_cell, originals["script"], recent_output, "" if name == "script" else name)
        ipython.magics_manager.magics["cell"][name] = functools.update_wrapper(strict, magic)


def _shell() -> str:
    return os.environ.get("SHELL", "/bin/sh")


def _foreground(command: str) -> str:
    if command.rstrip().endswith("&"):
        raise OSError("Background processes not supported.")
    return command


@contextmanager
def _watched() -> Iterator[tuple[dict[str, str], Callable[[], str]]]:
    """Yield an environment in which bash reads watch.bash, and a function that reads the log."""
    with tempfile.NamedTemporaryFile(prefix="shell-") as log:
        own = {"BASH_ENV": str(_WATCH), "BOOTCAMP_BASH_ENV": os.environ.get("BASH_ENV", "")}
        yield {**os.environ, **own, "BOOTCAMP_SHELL_LOG": log.name}, lambda: log.read().decode(errors="replace")


def _run_in_terminal(command: str, variables: dict[str, str]) -> tuple[int, str]:
    """Run a command as IPython does, but without holding all its output. Return the status and the output's end."""
    child = pexpect.spawn(_shell(), ["-c", command], env=variables, preexec_fn=_prepare_child)
    decoder, end = codecs.getincrementaldecoder("utf-8")("replace"), ""
    try:
        while True:
            try:
                text = decoder.decode(child.read_nonblocking(1 << 16, timeout=0.05))
            except pexpect.TIMEOUT:
                continue
            except pexpect.EOF:
                break
            sys.stdout.write(text)
            end = (end + text)[-4000:]
        child.wait()
    finally:
        child.ptyproc.delayafterclose = 0
        child.close(force=True)
    return -child.signalstatus if child.exitstatus is None else child.exitstatus, end


def _prepare_child() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # Translating each newline makes a terminal many times slower.
    modes = termios.tcgetattr(1)
    modes[1] &= ~termios.OPOST
    termios.tcsetattr(1, termios.TCSANOW, modes)


def _judge(script: str, status: int, log: str, output: str, is_shown: bool, first_line: int | None = None) -> None:
    failure = pipelines.hidden_failure(log, script, output)
    if failure is None and status != 0:
        stop = pipelines.last_stop(log)
        failure = pipelines.Failure(stop.line if stop and stop.status == status else 0, status)
    if failure is None:
        return
    lines = script.split("\n")
    is_placed = first_line is not None and 0 < failure.line <= len(lines)
    error = CommandError(failure.status, failure.command or (lines[failure.line - 1] if is_placed else script))
    error.line_in_cell = first_line + failure.line - 1 if is_placed and first_line else None
    error.hidden_output = "" if is_shown else output.strip()
    raise error from None


def _script_cell(script_magic: Any, recent_output: Callable[[], str], name: str, line: str, cell: str) -> None:
    line = f"{name} {line}".strip()
    options, command = script_magic.parser.parse_known_args(shlex.split(line))
    if command and not shutil.which(command[0]):
        raise FileNotFoundError(f"no program named {command[0]}")
    program = os.path.basename(command[0]) if command else ""
    if options.bg or not options.raise_error or program not in ("bash", "sh", "dash", "zsh", "ksh"):
        script_magic(line, cell)
        return
    # Only bash can tell which stage of a pipeline failed. Other scripts stay in their own shell.
    as_bash = program == "bash" or (program in ("sh", "dash") and re.search(r"(?<!\|)\|(?!\|)", cell))
    with _watched() as (variables, log):
        watching = [f"{key}={variables[key]}" for key in ("BASH_ENV", "BOOTCAMP_BASH_ENV", "BOOTCAMP_SHELL_LOG")]
        strict = ["env", *watching, command[0] if program == "bash" else "bash"] if as_bash else [command[0], "-e"]
        captures = [f"--{stream}={target}" for stream in ("out", "err") if (target := getattr(options, stream))]
        status = 0
        try:
            script_magic(shlex.join([*captures, *strict, *command[1:]]), cell)
        except subprocess.CalledProcessError as error:
            status = error.returncode
        _judge(cell, status, log(), recent_output(), is_shown=True, first_line=2)

"""Make `!command`, `x = !command` and script cells raise when a command fails."""

import codecs
import functools
import os
import shlex
import shutil
import signal
import subprocess
import sys
import termios
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import dropwhile, pairwise
from typing import Any

import pexpect
from IPython.utils.text import LSString, SList

from .errors import warn
from .exits import describe_exit
from .programs import Programs
from .watch import Watched, watched

_Watch = Callable[[str, str, bool], AbstractContextManager[Watched]]
_SHELLS = ("bash", "sh", "dash", "zsh", "ksh")
_SCRIPT_MAGICS = ("script", "sh", "bash", "perl", "ruby", "python", "python2", "python3", "pypy")


class CommandError(subprocess.CalledProcessError):
    line_in_cell: int | None = None
    hidden_output = ""

    def __str__(self) -> str:
        hidden = f"\n{self.hidden_output[-2000:]}" if self.hidden_output else ""
        return describe_exit(str(self.cmd), self.returncode) + hidden

    def _render_traceback_(self) -> list[str]:
        return [f"CommandError: {self}"]


def install(ipython: Any, recent_output: Callable[[], str], server: str, programs: Programs) -> None:
    cell_stdout = sys.stdout
    watch = functools.partial(watched, server, functools.partial(warn, ipython), programs)

    def system(command: str) -> None:
        with watch(_foreground(ipython.var_expand(command, depth=1)), _shell(), True) as script:
            status, output = _run_in_terminal(script.script)
            ipython.user_ns["_exit_code"] = status
            _raise_if_failed(script, status, output, is_shown=sys.stdout is cell_stdout)

    def getoutput(command: str, split: bool = True, depth: int = 0) -> Any:
        with watch(_foreground(ipython.var_expand(command, depth=depth + 1)), _shell(), True) as script:
            arguments = [_shell(), "-c", script.script]
            done = subprocess.run(arguments, input=b"", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            output = done.stdout.decode(errors="replace")
            ipython.user_ns["_exit_code"] = done.returncode
            _raise_if_failed(script, done.returncode, output, is_shown=False)
        return SList(output.splitlines()) if split else LSString(output)

    ipython.system = system
    ipython.getoutput = getoutput
    originals = {name: magic for name in _SCRIPT_MAGICS if (magic := ipython.find_cell_magic(name))}
    for name, magic in originals.items():
        program = "" if name == "script" else name
        strict = functools.partial(_script_cell, ipython, originals["script"], watch, programs, recent_output, program)
        ipython.magics_manager.magics["cell"][name] = functools.update_wrapper(strict, magic)


def _shell() -> str:
    return os.environ.get("SHELL", "/bin/sh")


def _foreground(command: str) -> str:
    if command.rstrip().endswith("&"):
        raise OSError("Background processes not supported.")
    return command


def _run_in_terminal(command: str) -> tuple[int, str]:
    """Run a command as IPython does, but without holding all its output. Return the status and the output's end."""
    child = pexpect.spawn(_shell(), ["-c", command], preexec_fn=_prepare_child)
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    end = ""
    try:
        while True:
            try:
                text = decoder.decode(child.read_nonblocking(1 << 16, timeout=0.05))
            except pexpect.TIMEOUT:
                continue
            except pexpect.EOF:
                break
            sys.stdout.write(text)
            end = (end + text)[-20_000:]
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


def _raise_if_failed(script: Watched, status: int, output: str, is_shown: bool, is_cell: bool = False) -> None:
    failure = script.failure(status, output)
    if failure:
        error = CommandError(failure.status, failure.command, output)
        # The magic's own line is the cell's first.
        error.line_in_cell = failure.line + 1 if is_cell and failure.line else None
        error.hidden_output = "" if is_shown else output.strip()
        raise error from None


def _script_cell(
    ipython: Any,
    script_magic: Any,
    watch: _Watch,
    programs: Programs,
    recent_output: Callable[[], str],
    name: str,
    line: str,
    cell: str,
) -> None:
    line = f"{name} {line}".strip()
    options, command = script_magic.parser.parse_known_args(shlex.split(line))
    if command and not shutil.which(command[0]):
        raise FileNotFoundError(f"no program named {command[0]}")
    if command and command[0] in ("true", "false", "echo"):
        warn(ipython, f"`%%script {command[0]}` does not run its code, so that code is not proven")
    shell = _shell_reading_input(command) if options.raise_error else ""
    if not shell:
        programs.announce(cell)
        programs.ledger.cells_with_programs.add(programs.ledger.cell)
        with programs.on_behalf(cell) if options.bg and options.raise_error else nullcontext():
            script_magic(line, cell)
        return
    if options.bg:
        with watch(cell, shell, False) as script, programs.on_behalf(cell):
            script_magic(line, script.script)
        return
    with watch(cell, shell, False) as script:
        status = 0
        try:
            script_magic(line, script.script)
        except subprocess.CalledProcessError as error:
            status = error.returncode
        captured = "".join(str(ipython.user_ns.get(name, "")) for name in (options.out, options.err) if name)
        _raise_if_failed(script, status, captured or recent_output(), is_shown=not captured, is_cell=True)


def _shell_reading_input(command: list[str]) -> str | None:
    """Return the shell to which a command such as `env A=1 bash -s x` gives the cell as its script."""
    if command and os.path.basename(command[0]) == "env":
        command = list(dropwhile(lambda word: word.startswith("-") or "=" in word, command[1:]))
    if not command or os.path.basename(command[0]) not in _SHELLS or not shutil.which(command[0]):
        return None
    for before, word in pairwise(command):
        is_short_option = word.startswith(("-", "+")) and not word.startswith("--")
        if is_short_option and "s" in word:
            break
        # After -c or a file's name, the cell is only data.
        if not word.startswith(("-", "+")) and not (before.startswith(("-", "+")) and before.endswith(("o", "O"))):
            return None
    return command[0]

"""Get a shell script with checks from the client, and read from its log which command failed."""

import json
import os
import re
import shlex
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .ledger import StartedWork
from .programs import Programs

_FUNCTIONS = Path(__file__).with_name("watch.sh")
# How programs that ignore SIGPIPE, and xargs, report that their reader has left.
_BROKEN_PIPE = re.compile(r"broken ?pipe|signal 13", re.I)
_SHELLS_COMPLAINT = re.compile(r"^\S*sh: (?:line )?(\d+): ", re.M)


@dataclass(frozen=True)
class Failure:
    """`line` counts from the script's first, and is None if only the exit status is known."""

    status: int
    command: str
    line: int | None = None


@dataclass(frozen=True)
class Watched:
    """`script` is what to run in place of `source`. `answers` are the last statuses that mean no failure."""

    source: str
    script: str
    sites: list[dict[str, Any]]
    log: Path
    answers: list[int]

    def failure(self, status: int, output: str) -> Failure | None:
        """Judge the script, once it has ended with this status and output."""
        place = None
        lines = self.source.split("\n")
        named = [int(line) for line in _SHELLS_COMPLAINT.findall(output) if 0 < int(line) <= len(lines)]
        for kind, site, code in self._entries("seen", "failed"):
            if kind == "seen":
                place = Failure(status, site["command"], site["line"])
            elif not (site["reader_may_leave"] and code in ("1", "125") and _BROKEN_PIPE.search(output)):
                # Within a statement of several lines, the shell's own complaint is more exact.
                if named and 0 < named[-1] - site["line"] <= site["command"].count("\n"):
                    return Failure(int(code), lines[named[-1] - 1], named[-1])
                return Failure(int(code), site["command"], site["line"])
        if status == 0 or place:
            return place if status else None
        if status in self.answers:
            return None
        return Failure(status, lines[named[-1] - 1], named[-1]) if named else Failure(status, self.source)

    def site_of_job(self, pid: int) -> dict[str, Any] | None:
        return next((site for _, site, job in self._entries("job") if job == str(pid)), None)

    def _entries(self, *kinds: str) -> Iterator[tuple[str, dict[str, Any], str]]:
        for kind, number, value in map(str.split, self.log.read_text().splitlines()):
            if kind in kinds:
                yield kind, self.sites[int(number)], value


class HereDocumentError(Exception):
    line_in_cell: int | None = None


@contextmanager
def watched(
    server: str, warn: Callable[[str], None], programs: Programs, source: str, shell: str, is_inline: bool
) -> Iterator[Watched]:
    """Prepare a script for `shell`. `server` is the client's socket, and `is_inline` is for `shell -c SCRIPT`."""
    name = os.path.basename(shell)
    programs.announce(source)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(server)
        request = {"source": source, "shell": name, "is_inline": is_inline, "line": programs.ledger.current_line()}
        connection.sendall(json.dumps(request).encode() + b"\n")
        with connection.makefile("rb") as reply:
            answer = json.load(reply)
    line = answer.get("unclosed")
    if line:
        error = HereDocumentError("this here-document never ends; put its closing word alone on a line, unindented")
        error.line_in_cell = None if is_inline else line + 1
        raise error
    with tempfile.NamedTemporaryFile(prefix="shell-") as log:
        script = answer["script"]
        if script != source and (script is None or not _is_valid(script, shell)):
            if _is_valid(source, shell):
                warn("its shell commands could not be parsed, so only their last exit status was checked")
            script = source
        if script != source:
            start = f". {shlex.quote(str(_FUNCTIONS))}; __bc_start {shlex.quote(log.name)}"
            script = f"{{ {start}; }} 2>/dev/null; {script}"
        prepared = Watched(source, script, answer["sites"], Path(log.name), answer.get("answers", []))
        with _adopting_jobs(prepared, programs, is_inline):
            yield prepared


@contextmanager
def _adopting_jobs(script: Watched, programs: Programs, is_inline: bool) -> Iterator[None]:
    shell = programs.ledger.new_work(command=script.source)

    def describe(pid: int) -> StartedWork | None:
        site = script.site_of_job(pid)
        if site:
            # The magic's own line is the cell's first.
            line = shell.line if is_inline else site["line"] + 1
            return replace(shell, command=site["command"], line=line, pid=pid, is_background=True)
        return None

    stop_adopting = programs.orphans.adopt(shell, describe)
    try:
        yield
    except subprocess.CalledProcessError:
        # If the cell does not catch this, it fails anyway.
        programs.ledger.cells_with_handled_failures.add(shell.cell)
        raise
    finally:
        stop_adopting()


def _is_valid(script: str, shell: str) -> bool:
    # A script may switch extended patterns on before it uses them.
    options = ["-O", "extglob"] if os.path.basename(shell) == "bash" else []
    check = subprocess.run([shell, *options, "-n"], input=os.fsencode(script), capture_output=True)
    return check.returncode == 0

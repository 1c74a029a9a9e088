"""When ranks fail, end the output with the error that came first, and not with what followed from it."""

import json
import re
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress

# If this is set, startup/sitecustomize.py has each rank also print its uncaught error on one line, after this text.
VARIABLE = "LABKIT_RANK_ERRORS"
MARKER = "labkit: rank error "

_TORCHRUN_GIVES_UP = re.compile(r"elastic/multiprocessing/api\.py.*(Sending process|failed \(exitcode)")
_EXIT = re.compile(r"failed \(exitcode: (-?\d+)\) local_rank: \d+")
# What a rank sees when another one has died.
_LOST_PEER = re.compile(r"Connection (closed|reset) by|Broken pipe|remote process exited|Dist(Network|Store)Error")


class RankErrorFilter:
    """Passes a command's output on until a rank fails, and holds back the rest."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._held = list[str]()
        self._errors: list[tuple[str, str]] = []

    def feed(self, text: str) -> None:
        for line in text.splitlines(keepends=True):
            before, marker, report = line.partition(MARKER)
            if marker:
                self._held.append(before)
                with suppress(ValueError):
                    rank, trace = json.loads(report)
                    self._errors.append((rank, trace))
            elif self._held or _TORCHRUN_GIVES_UP.search(line):
                self._held.append(line)
            else:
                self._show(line)

    def flush(self) -> None:
        self._show("".join(self._held))
        self._held.clear()

    def conclude(self) -> str:
        """Show the first cause of a failed command, and return it in one line. Return "" if no rank is to blame."""
        held = "".join(self._held)
        exits = sorted(_EXIT.finditer(held), key=lambda found: found[1] == "1")
        own = [each for each in self._errors if not _LOST_PEER.search(each[1])]
        has_died_silently = bool(exits) and (exits[0][1] != "1" or not self._errors)
        if own or (self._errors and not has_died_silently):
            rank, trace = (own or self._errors)[0]
            details = f"Rank {rank} failed first:\n{trace}"
            cause = f"rank {rank} failed: {_last_error(trace)}"
        elif exits:
            status = int(exits[0][1])
            how = f"was killed by a signal ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
            details = f"torchrun: {exits[0][0]}\n"
            cause = f"a rank {how}"
        else:
            return ""
        with tempfile.NamedTemporaryFile("w", prefix="labkit-ranks-", suffix=".log", delete=False) as log:
            log.write(held)
        self._held.clear()
        self._show(f"The other ranks' and torchrun's messages are in {log.name}.\n{details}")
        return cause


def _last_error(trace: str) -> str:
    """Return the exception's own line, which follows the last indented one of the stack."""
    return re.split(r"^  File .*\n(?:    .*\n)*", trace, flags=re.M)[-1].strip().partition("\n")[0]

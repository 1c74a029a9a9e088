"""Run a command as a container's first process should: pass signals on, and reap the orphans that it inherits."""

import os
import signal
import sys


def main(command: list[str]) -> int:
    child = os.fork()
    if not child:
        os.execvp(command[0], command)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: os.kill(child, number))
    # A terminal sends Ctrl-C to the child itself, and Jupyter takes a second one for "yes, shut down".
    signal.signal(signal.SIGINT, signal.SIG_IGN if os.isatty(0) else lambda number, _: os.kill(child, number))
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

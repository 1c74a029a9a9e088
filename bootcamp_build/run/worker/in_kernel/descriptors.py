"""Keep what `os.system` or a C library writes to descriptors 1 and 2 in the cell that wrote it."""

import select
import sys
import time
from typing import Any


def install(ipython: Any) -> None:
    # For each descriptor, ipykernel has a pipe and a thread that passes on what arrives there.
    streams: list[Any] = [each for each in (sys.stdout, sys.stderr) if getattr(each, "_fid", None) is not None]
    clocks = {each.watch_fd_thread: time.pthread_getcpuclockid(each.watch_fd_thread.ident) for each in streams}
    used: list[int] = []

    def after_cell(_: object) -> None:
        """Wait until the pipes are empty and the threads have used no more CPU time. Most cells need no wait."""
        nonlocal used
        # Bounded, since a process in the background may never stop writing.
        for _ in range(20):
            is_drained = not select.select([each._fid for each in streams], [], [], 0)[0]
            before = used
            used = [time.clock_gettime_ns(clock) for thread, clock in clocks.items() if thread.is_alive()]
            if is_drained and used == before:
                break
            time.sleep(0.005)

    ipython.events.register("post_run_cell", after_cell)

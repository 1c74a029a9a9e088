"""Keep the start and the end of a cell's output, and drop the middle before it leaves the kernel."""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

HEAD_CHARACTERS = 100_000
TAIL_CHARACTERS = 10_000
RICH_CHARACTERS = 10_000_000
RICH_OUTPUTS = 1_000
_RICH = ("display_data", "execute_result", "update_display_data")


class _CappedStream:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._write = partial(type(stream).write, stream)
        self._flush = partial(type(stream).flush, stream)
        self._tail: deque[str] = deque()
        self._tail_size = self._written = 0

    def attach(self) -> None:
        # Not at installation: IPython 9 puts the old `write` back when the cell that installs us ends.
        self._stream.write = self.write
        self._stream.flush = self.flush

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            return int(self._write(text))
        room = HEAD_CHARACTERS - self._written
        self._written += len(text)
        if room >= 0:
            self._write(text[:room])
            if len(text) > room:
                self._write("\n[bootcamp: output truncated here]\n")
        if text:
            self._tail.append(text[-TAIL_CHARACTERS:])
            self._tail_size += len(self._tail[-1])
            while len(self._tail) > 1 and self._tail_size - len(self._tail[0]) >= TAIL_CHARACTERS:
                self._tail_size -= len(self._tail.popleft())
        return len(text)

    def flush(self) -> None:
        if self._written <= HEAD_CHARACTERS:
            self._flush()

    def recent(self) -> str:
        return "".join(self._tail.copy())[-TAIL_CHARACTERS:]

    def finish(self) -> None:
        held = self._written - HEAD_CHARACTERS
        if held > 0:
            tail = self.recent()[-held:]
            self._write(f"[bootcamp: {held - len(tail):,} characters omitted; the end follows]\n{tail}")
            self._flush()
        self._tail.clear()
        self._tail_size = self._written = 0


def install(ipython: Any) -> Callable[[], str]:
    """Cap every cell's output. Return a function that gives the end of what the current cell has printed."""
    streams = [_CappedStream(sys.stdout), _CappedStream(sys.stderr)]
    session = ipython.kernel.session
    send = session.send
    size = count = depth = 0

    def send_within_limits(socket: Any, message: Any, *arguments: Any, **options: Any) -> Any:
        nonlocal size, count
        is_whole = isinstance(message, dict)
        kind = message["header"]["msg_type"] if is_whole else message
        content: Any = message["content"] if is_whole else arguments[0] if arguments else options.get("content")
        if kind == "clear_output":
            size = count = 0
        elif kind in _RICH:
            own = sum(len(each if isinstance(each, str | bytes) else str(each)) for each in content["data"].values())
            # An update replaces an output, so it adds nothing.
            if kind != "update_display_data":
                size = size + own
                count = count + 1
            if count > RICH_OUTPUTS + 1:
                return None
            if max(size, own) > RICH_CHARACTERS or count > RICH_OUTPUTS:
                content["data"] = {"text/plain": "[bootcamp: output truncated here: too large or too many displays]"}
                count = RICH_OUTPUTS + 1
        elif content and "traceback" in content:
            content["evalue"] = content["evalue"][:TAIL_CHARACTERS]
            content["traceback"] = [frame[:TAIL_CHARACTERS] for frame in content["traceback"][-100:]]
        return send(socket, message, *arguments, **options)

    def before_cell(_: object) -> None:
        nonlocal size, count, depth
        depth = depth + 1
        if depth == 1:
            size = count = 0
            for stream in streams:
                stream.attach()

    def after_cell(_: object) -> None:
        nonlocal depth
        # %%capture and its like run a cell within the cell.
        depth = max(0, depth - 1)
        if depth == 0:
            for stream in streams:
                stream.finish()

    session.send = send_within_limits
    ipython.events.register("pre_run_cell", before_cell)
    ipython.events.register("post_run_cell", after_cell)
    # IPython 9 keeps a second copy of everything printed, for its history.
    ipython._tee = lambda channel: nullcontext()
    return lambda: "".join(stream.recent() for stream in streams)

"""Start a kernel, and connect to it."""

import logging
import math
import os
import shlex
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

import zmq
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.channels import AsyncZMQSocketChannel
from jupyter_client.manager import AsyncKernelManager

log = logging.getLogger(__name__)


class _ShellChannel(AsyncZMQSocketChannel):
    def send(self, msg: dict[str, Any]) -> None:
        super().send(msg)
        # ZeroMQ signals a reply once, and a send can swallow that signal, as when a widget is updated during a cell.
        # Reading EVENTS makes pyzmq wake whoever waits for the reply.
        self.socket.get(zmq.EVENTS)


class _PromptClient(AsyncKernelClient):
    async def wait_for_ready(self, timeout: float | None = None) -> None:
        """Wait until output arrives. The usual client then waits for 0.2 s of silence, which nbclient does not need."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while await self.is_alive():
            if time.monotonic() > deadline:
                raise RuntimeError(f"the kernel did not answer in {timeout} s")
            self.kernel_info()
            with suppress(Empty):
                await self.get_iopub_msg(timeout=0.25)
                return
        raise RuntimeError("the kernel died while it was starting")


class StrictKernelManager(AsyncKernelManager):
    """Loses no output, and can say why its kernel died."""

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        self._stderr: deque[bytes] = deque(maxlen=32)
        reader, writer = os.pipe()
        threading.Thread(target=self._read_stderr, args=(reader,), daemon=True).start()
        log.debug("starting %s", shlex.join(self.format_kernel_cmd()))
        with open(writer, "wb") as stderr:
            await super().start_kernel(stderr=stderr, **options)

    def client(self, **options: Any) -> Any:
        self.client_factory = _PromptClient
        client = super().client(shell_channel_class=_ShellChannel, **options)
        # ZeroMQ drops messages when a queue is full. The kernel caps its output, so the queue needs no bound.
        client.context.setsockopt(zmq.RCVHWM, 0)
        return client

    @property
    def shell_socket(self) -> str:
        """A path beside the connection file, since the kernel can reach that folder wherever it runs."""
        return str(Path(self.connection_file).with_suffix(".sh"))

    def exit_status(self) -> int | None:
        process = getattr(self.provisioner, "process", None)
        return process.poll() if process else None

    def stderr_tail(self) -> str:
        return b"".join(self._stderr).decode(errors="replace")[-4000:]

    def _read_stderr(self, reader: int) -> None:
        with open(reader, "rb", buffering=0) as stream:
            while chunk := stream.read(65536):
                self._stderr.append(chunk)

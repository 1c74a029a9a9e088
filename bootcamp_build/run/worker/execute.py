"""The one place that touches papermill: run the cells, and note what became of each."""

import json
import logging
import os
import time
from pathlib import Path
from typing import Any

import nbformat
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import NotebookExecutionManager

from .kernel import MAKE_STRICT, Kernel
from .protocol import CLAIMS, PROGRESS, WORKSPACE, Request, WorkerResult

# Generous, since a loaded machine is no fault of the lesson's. The lesson's own clock starts after this.
_START_SECONDS = 180


def execute(folder: Path, request: Request, scratch: Path) -> WorkerResult:
    notebook = nbformat.from_dict(request.notebook)
    notebook.metadata.papermill = {}
    for cell in notebook.cells:
        cell.source = "".join(cell.source)
    # With no output path, papermill does not rewrite the notebook after every cell.
    manager = NotebookExecutionManager(notebook, progress_bar=False, autosave_cell_every=0)
    manager.notebook_start()
    return _Client(manager, Kernel(folder, request, scratch), folder, request).run()


class _Client(PapermillNotebookClient):  # type: ignore[misc]
    def __init__(self, manager: Any, kernel: Kernel, folder: Path, request: Request) -> None:
        super().__init__(
            manager,
            km=kernel,
            log=logging.getLogger("bootcamp.worker"),
            startup_timeout=_START_SECONDS,
            iopub_timeout=60,
            timeout_func=lambda cell: max(0.001, self._deadline - time.monotonic()),
            allow_errors=True,
            on_cell_executed=self._note_reply,
            record_timing=False,
            store_widget_state=False,
            ipython_hist_file="",
        )
        self._kernel, self._folder, self._request = kernel, folder, request
        self._lab = folder / WORKSPACE / request.lab
        self._outcome = WorkerResult()
        self._deadline: float = time.monotonic() + _START_SECONDS
        self._error: dict[str, Any] | None = None
        (folder / CLAIMS).touch()
        self._claims = (folder / CLAIMS).open("rb")

    def run(self) -> WorkerResult:
        outcome = self._outcome
        try:
            self.execute(**self._kernel.launch_options())
        except CellTimeoutError:
            outcome.ending = "timeout" if outcome.cells else "no-kernel"
        except (DeadKernelError, RuntimeError) as error:
            outcome.ending = "died" if outcome.cells else "no-kernel"
            outcome.exit_status = self._kernel.exit_status()
            outcome.detail = self._kernel.last_words() if outcome.cells else f"{error}\n{self._kernel.last_words()}"
        return outcome

    def papermill_execute_cells(self) -> None:
        reply = self.wait_for_reply(self.kc.execute(MAKE_STRICT, silent=True, store_history=False))["content"]
        if reply["status"] != "ok":
            raise RuntimeError(f"{reply.get('ename')}: {reply.get('evalue')}")
        started = time.monotonic()
        self._deadline = started + self._request.timeout
        for index, cell in enumerate(self.nb.cells):
            self._note_progress(index)
            self._error = None
            try:
                self.execute_cell(cell, index)
            finally:
                self._outcome.seconds = time.monotonic() - started
                self._note(cell)
            if self._error and not self._request.keep_going and "raises-exception" not in cell.metadata.get("tags", ()):
                break

    def _note_progress(self, index: int) -> None:
        # Over the last, which is never longer: emptying a file first makes some file systems wait for the disk.
        with open(os.open(self._folder / PROGRESS, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.write(str(index).encode())

    def _note_reply(self, execute_reply: dict[str, Any], **_: Any) -> None:
        reply = execute_reply["content"]
        if reply["status"] != "ok" and self._error is None:
            self._error = {
                "ename": reply.get("ename", reply["status"]),
                "evalue": reply.get("evalue", ""),
                "line": None,
            }

    def process_message(self, message: dict[str, Any], cell: Any, index: int) -> Any:
        content = message["content"]
        # Any traceback fails the cell: %run and %%capture show one and then carry on as if all were well.
        if message["msg_type"] == "error" and self._error is None:
            self._error = {key: content.get(key) for key in ("ename", "evalue", "line")}
        last = cell.outputs[-1] if cell.outputs and not self.clear_before_next_output else {}
        if message["msg_type"] == "stream" and last.get("name") == content["name"]:
            last["text"] += content["text"]
            return None
        return super().process_message(message, cell, index)

    def _note(self, cell: Any) -> None:
        self._outcome.cells.append(
            {
                "outputs": cell.outputs,
                "execution_count": cell.execution_count,
                "error": self._error,
                "claims": [json.loads(line) for line in self._claims if line.endswith(b"\n")],
                "deleted": [path for path in self._request.shipped if not (self._lab / path).exists()],
            }
        )

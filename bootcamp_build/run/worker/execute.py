"""Execute a request's notebook through papermill, and return what became of each cell."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
import papermill
from papermill.engines import papermill_engines

from .kernel import PrivateKernelManager
from .papermill_engine.engine import BootcampEngine
from .protocol import CLAIMS, PROGRESS, WORKSPACE, Request, WorkerResult

# Generous, since a loaded machine is no fault of the lesson's. The lesson's own clock starts after this.
_START_SECONDS = 180

# Its entry point is not seen when bootcamp runs from a folder, without being installed.
papermill_engines.register("bootcamp", BootcampEngine)


def execute(folder: Path, request: Request, scratch: Path) -> WorkerResult:
    result = WorkerResult()
    lab = folder / WORKSPACE / request.lab

    def write_progress(cell_index: int, **_: Any) -> None:
        # Over the last, which is never longer: emptying a file first makes some file systems wait for the disk.
        with open(os.open(folder / PROGRESS, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.write(str(cell_index).encode())

    def note_deleted(seen: dict[str, Any]) -> None:
        seen["deleted"] = [path for path in request.shipped if not (lab / path).exists()]

    # The caller judges `result`, which says more than this exception does.
    with suppress(papermill.PapermillException):
        papermill.execute_notebook(
            nbformat.from_dict(request.notebook),
            None,
            engine_name="bootcamp",
            progress_bar=False,
            start_timeout=_START_SECONDS,
            km=PrivateKernelManager(folder, request, scratch),
            result=result,
            claims=folder / CLAIMS,
            root=folder / WORKSPACE,
            total_timeout=request.timeout,
            keep_going=request.keep_going,
            on_cell_start=write_progress,
            on_cell_end=note_deleted,
        )
    return result

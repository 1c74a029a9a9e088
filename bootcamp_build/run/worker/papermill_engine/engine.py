"""The engine. Papermill fails a notebook by the error outputs that it holds, so our verdict is written as those."""

import logging
import os
import tempfile
from pathlib import Path
from typing import IO, Any

from nbformat.v4 import new_output
from papermill.engines import Engine
from papermill.exceptions import PapermillException

from bootcamp_build.labkit._system.files import short_temporary_folder
from bootcamp_build.labkit.claims import format_bounds, format_figure

from ..protocol import UNSEEN, WorkerResult
from .client import StrictClient

log = logging.getLogger("papermill")
_ENDINGS = {"timeout": "the cell timed out", "died": "the kernel died"}


class BootcampEngine(Engine):  # type: ignore[misc]
    @classmethod
    def execute_managed_notebook(
        cls,
        nb_man: Any,
        kernel_name: str,
        log_output: bool = False,
        stdout_file: IO[str] | None = None,
        stderr_file: IO[str] | None = None,
        start_timeout: int = 60,
        execution_timeout: int | None = None,
        input_path: object = None,
        result: WorkerResult | None = None,
        claims: Path | None = None,
        **options: Any,
    ) -> None:
        """Execute the notebook. The arguments from `result` on are the worker's, and the rest are papermill's."""

        def on_text(stream: str, text: str) -> None:
            if log_output:
                log.log(logging.WARNING if stream == "stderr" else logging.INFO, text)
            file = {"stdout": stdout_file, "stderr": stderr_file}.get(stream)
            if file:
                print(text, end="", file=file, flush=True)

        result = result or WorkerResult()
        options |= {"kernel_name": kernel_name, "startup_timeout": start_timeout, "timeout": execution_timeout}
        if isinstance(input_path, str | Path):
            options["session_name"] = os.path.abspath(input_path)
        with tempfile.TemporaryDirectory(dir=short_temporary_folder()) as scratch:
            client = StrictClient(nb_man, on_text, **options)
            if not client.km:
                client.create_kernel_manager().connection_file = f"{scratch}/kernel.json"
            client.run(result, claims or Path(scratch, "claims"))
        if result.ending == "no-kernel":
            raise PapermillException(f"the kernel did not start: {result.detail}")
        for index, cell in enumerate(nb_man.nb.cells[: len(result.cells)]):
            for warning in result.cells[index]["warnings"]:
                log.warning("cell %d, line %d: %s", index + 1, warning["line"] or 1, warning["problem"])
            error = _failure(cell, index, result)
            if cell.cell_type == "code":
                cell.outputs = [each if each is error else _as_text(each) for each in cell.outputs]
            if error:
                if error not in cell.outputs:
                    cell.outputs.append(error)
                nb_man.cell_exception(cell, index)

    @classmethod
    def nb_kernel_name(cls, nb: Any, name: str | None = None) -> str:
        return name or str(nb.metadata.get("kernelspec", {}).get("name") or "python3")

    @classmethod
    def nb_language(cls, nb: Any, language: str | None = None) -> str:
        stated = nb.metadata.get("language_info", {}).get("name") or nb.metadata.get("kernelspec", {}).get("language")
        return language or str(stated or "python")


def _failure(cell: Any, index: int, result: WorkerResult) -> Any:
    """Return the error output that fails this cell, if any: its own, or a new one if papermill would see none."""
    seen = result.cells[index]
    if result.ending != "finished" and index == len(result.cells) - 1:
        return _error(f"{_ENDINGS[result.ending]}\n{result.detail}".strip())
    if seen["error"] and "raises-exception" not in cell.metadata.tags:
        own = (each for each in cell.outputs if each.output_type == "error" and each.ename != "SystemExit")
        return next(own, None) or _error(_describe(seen["error"]))
    for claim in (claim for claim in seen["claims"] if not claim["ok"]):
        figure = claim["value"]
        unit = claim["unit"]
        bounds = format_bounds(claim["at_least"], claim["at_most"], unit)
        return _error(f"the claim '{claim['name']}' is {format_figure(figure, unit)}; expected {bounds}")
    return None


def _describe(error: dict[str, Any]) -> str:
    return f"{error['evalue']}; {UNSEEN}" if error.get("is_unseen") else "{ename}: {evalue}".format_map(error)


def _error(problem: str) -> Any:
    return new_output("error", ename="BootcampError", evalue=problem, traceback=[problem])


def _as_text(output: Any) -> Any:
    """Turn an error into text, since papermill fails on any, even in a cell tagged raises-exception."""
    is_error = output.output_type == "error"
    return new_output("stream", name="stderr", text="\n".join(output.traceback)) if is_error else output

"""Run a notebook's cells in a kernel that `in_kernel` has made strict, and note what became of each."""

import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat.v4 import new_code_cell

from bootcamp_build.labkit.claims import CLAIMS_VARIABLE, HEADLESS_VARIABLE

from .. import in_kernel
from ..protocol import WorkerResult
from ..shell_checks.server import serving
from .manager import StrictKernelManager
from .witness import sighting

# Loaded by path and under another name, so that the lesson's namespace and sys.path stay as an attendee's are.
_INSTALL = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location("_bootcamp", {in_kernel.__file__!r})
sys.modules["_bootcamp"] = module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
module.install(server)
"""
# ipykernel stops capturing the output of child processes when it believes that it is under pytest.
_NOT_INHERITED = ("PYTEST_CURRENT_TEST", "MPLBACKEND")


class StrictClient(NotebookClient):
    """`manager` is papermill's. `total_timeout` is for all cells together, and `keep_going` runs on past a failure."""

    def __init__(
        self,
        manager: Any,
        on_text: Callable[[str, str], None],
        total_timeout: float | None = None,
        keep_going: bool = False,
        on_cell_end: Callable[[dict[str, Any]], None] = lambda seen: None,
        session_name: str = "",
        **options: Any,
    ) -> None:
        super().__init__(
            manager.nb, allow_errors=True, record_timing=False, on_cell_executed=self._note_reply, **options
        )
        self.kernel_manager_class, self.iopub_timeout, self.raise_on_iopub_timeout = StrictKernelManager, 60, True
        self._manager, self._on_text, self._on_cell_end = manager, on_text, on_cell_end
        self._total_timeout, self._keep_going, self._session_name = total_timeout, keep_going, session_name
        self._error: dict[str, Any] | None = None
        self._warnings: list[dict[str, Any]] = []
        self._printed: dict[str, list[str]] = {}
        self._reads_exit_codes = any("exitcode" in each.source for each in self.nb.cells if each.cell_type == "code")

    def run(self, result: WorkerResult, claims: Path) -> None:
        """Fill in `result`. The kernel's `labkit.claim` calls append to the file `claims`."""
        kernel = self.km
        assert isinstance(kernel, StrictKernelManager)
        env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        env |= {"SHELL": shutil.which("bash") or "/bin/sh", CLAIMS_VARIABLE: str(claims), HEADLESS_VARIABLE: "1"}
        # Jupyter gives the notebook's path this way, and the kernel offers it as `__session__`.
        env["JPY_SESSION_NAME"] = self._session_name
        claims.touch()
        try:
            with self.setup_kernel(env=env), claims.open("rb") as lines, serving(kernel.shell_socket):
                try:
                    self._make_strict(kernel.shell_socket)
                    self._run_cells(result, lambda: [json.loads(line) for line in lines if line.endswith(b"\n")])
                finally:
                    result.exit_status = kernel.exit_status()
        except CellTimeoutError:
            result.ending = "timeout" if result.cells else "no-kernel"
        except (DeadKernelError, RuntimeError) as error:
            result.ending = "died" if result.cells else "no-kernel"
            result.detail = kernel.stderr_tail() if result.cells else f"{error}\n{kernel.stderr_tail()}"

    def process_message(self, message: dict[str, Any], cell: Any, index: int) -> Any:
        kind, content = message["msg_type"], message["content"]
        self._manager.autosave_cell()
        # Any traceback fails the cell: %run and %%capture show one and then carry on as if all were well.
        if kind == "error" and self._error is None:
            self._error = {key: content.get(key) for key in ("ename", "evalue", "line", "output")}
        elif kind == in_kernel.WARNING:
            if content not in self._warnings:
                self._warnings.append(content)
            return None
        elif kind in ("display_data", "execute_result"):
            self._on_text("display", content["data"].get("text/plain", ""))
        elif kind == "stream":
            self._on_text(content["name"], content["text"])
            self._printed.setdefault(content["name"], []).append(content["text"])
            is_diverted = self.clear_before_next_output or self.output_hook_stack[message["parent_header"]["msg_id"]]
            if cell.outputs and not is_diverted and cell.outputs[-1].get("name") == content["name"]:
                cell.outputs[-1]["text"] += content["text"]
                return None
        return super().process_message(message, cell, index)

    def _make_strict(self, server: str) -> None:
        assert self.kc
        self.timeout_func = lambda cell: self.startup_timeout
        self.nb.metadata["language_info"] = language = self._await_reply(self.kc.kernel_info())["language_info"]
        if language["name"] == "python":
            code = f"exec({_INSTALL!r}, {{'server': {server!r}}})"
            self._await_reply(self.kc.execute(code, silent=True, store_history=False))

    def _await_reply(self, request: str) -> Any:
        reply: Any = self.wait_for_reply(request, cell=new_code_cell())
        if reply["content"]["status"] != "ok":
            raise RuntimeError("{ename}: {evalue}".format_map(reply["content"]))
        return reply["content"]

    def _run_cells(self, result: WorkerResult, new_claims: Callable[[], list[Any]]) -> None:
        started, total = time.monotonic(), self._total_timeout
        self.timeout_func = (lambda cell: max(0.001, started + total - time.monotonic())) if total else None  # type: ignore[assignment]
        for index, cell in enumerate(self.nb.cells):
            self._error, self._warnings, self._printed = None, [], {}
            self._manager.cell_start(cell, index)
            try:
                self.execute_cell(cell, index)
                self._read_output(cell)
            finally:
                result.seconds = time.monotonic() - started
                seen = {"outputs": cell.get("outputs"), "execution_count": cell.get("execution_count")}
                result.cells.append(seen | {"error": self._error, "warnings": self._warnings, "claims": new_claims()})
                self._on_cell_end(result.cells[-1])
                self._manager.cell_complete(cell, index)
            if self._error and not self._keep_going and "raises-exception" not in cell.metadata.tags:
                break
        self.set_widgets_metadata()

    def _read_output(self, cell: Any) -> None:
        """Fail or warn of a cell that passed, if its output shows that something in it failed."""
        if self._error or not self._printed or "raises-exception" in cell.metadata.tags:
            return
        if seen := sighting(cell.source, "\n".join(map("".join, self._printed.values())), self._reads_exit_codes):
            if seen.is_certain:
                self._error = {"ename": "UnhandledError", "evalue": f"{seen.what}: {seen.quote}", "line": seen.line}
            else:
                problem = f"the cell passed, but its output shows {seen.what}: {seen.quote[:200]}"
                self._warnings.append({"problem": problem, "line": seen.line})

    def _note_reply(self, execute_reply: dict[str, Any], **_: Any) -> None:
        reply = execute_reply["content"]
        if reply["status"] != "ok" and self._error is None:
            self._error = {
                "ename": reply.get("ename", reply["status"]),
                "evalue": reply.get("evalue", ""),
                "line": None,
            }

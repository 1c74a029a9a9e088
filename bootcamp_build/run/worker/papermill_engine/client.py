"""Run a notebook's cells in a kernel that `in_kernel` has made strict, and note what became of each."""

import json
import os
import shutil
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat.v4 import new_code_cell

from bootcamp_build.formats.cell_marks import MAY_RAISE, marks_of
from bootcamp_build.labkit.claims import CLAIMS_VARIABLE, HEADLESS_VARIABLE

from .. import in_kernel
from ..protocol import ACCOUNTS, USE_LOG, WorkerResult, read_use_log
from ..shell_checks.instrument import instrument
from ..shell_checks.server import serving
from . import unseen
from .manager import StrictKernelManager
from .printed_failures import failed_reload

# Loaded by path and under another name, so that the lesson's namespace and sys.path stay as an attendee's are.
_INSTALL = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location("_bootcamp", {in_kernel.__file__!r})
sys.modules["_bootcamp"] = module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
module.settle = module.install(server, root, log, accounts)
"""
# ipykernel stops capturing the output of child processes when it believes that it is under pytest.
_NOT_INHERITED = ("PYTEST_CURRENT_TEST", "MPLBACKEND")
# How long work that is still running after the last cell is given to end.
GRACE_SECONDS = 3


class StrictClient(NotebookClient):
    """`manager` is papermill's. `total_timeout` is for all cells together, and `keep_going` runs on past a failure.

    The lesson's own files are under `root`.
    """

    def __init__(
        self,
        manager: Any,
        on_text: Callable[[str, str], None],
        total_timeout: float | None = None,
        keep_going: bool = False,
        on_cell_end: Callable[[dict[str, Any]], None] = lambda seen: None,
        session_name: str = "",
        root: Path = Path(),
        **options: Any,
    ) -> None:
        super().__init__(
            manager.nb, allow_errors=True, record_timing=False, on_cell_executed=self._note_reply, **options
        )
        self.kernel_manager_class = StrictKernelManager
        self.iopub_timeout = 60
        self.raise_on_iopub_timeout = True
        self._manager = manager
        self._on_text = on_text
        self._on_cell_end = on_cell_end
        self._total_timeout = total_timeout
        self._keep_going = keep_going
        self._session_name = session_name
        self._given = unseen.Given(root.absolute(), time.time())
        self._notes = [unseen.CellNotes("", ())]

    def run(self, result: WorkerResult, claims: Path) -> None:
        """Fill in `result`. The kernel's `labkit.claim` calls append to the file `claims`, and its log lies beside."""
        kernel = self.km
        assert isinstance(kernel, StrictKernelManager)
        env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        env |= {"SHELL": shutil.which("bash") or "/bin/sh", CLAIMS_VARIABLE: str(claims), HEADLESS_VARIABLE: "1"}
        # Jupyter gives the notebook's path this way, and the kernel offers it as `__session__`.
        env["JPY_SESSION_NAME"] = self._session_name
        claims.touch()
        use_log = claims.with_name(USE_LOG)
        try:
            with self.setup_kernel(env=env), claims.open("rb") as lines, serving(kernel.shell_socket, self._checked):
                try:
                    self._make_strict(kernel.shell_socket, use_log)
                    if self._run_cells(result, lambda: [json.loads(line) for line in lines if line.endswith(b"\n")]):
                        self._judge_unseen(use_log)
                finally:
                    result.exit_status = kernel.exit_status()
                    # They quote commands, which may hold a secret.
                    shutil.rmtree(use_log.with_name(ACCOUNTS), ignore_errors=True)
        except CellTimeoutError:
            result.ending = "timeout" if result.cells else "no-kernel"
        except (DeadKernelError, RuntimeError) as error:
            result.ending = "died" if result.cells else "no-kernel"
            result.detail = kernel.stderr_tail() if result.cells else f"{error}\n{kernel.stderr_tail()}"

    def process_message(self, message: dict[str, Any], cell: Any, index: int) -> Any:
        kind = message["msg_type"]
        content = message["content"]
        notes = self._notes[-1]
        notes.request = message["parent_header"]["msg_id"]
        self._manager.autosave_cell()
        # Any traceback fails the cell: %run and %%capture show one and then carry on as if all were well.
        if kind == "error" and notes.seen["error"] is None:
            notes.seen["error"] = {key: content.get(key) for key in ("ename", "evalue", "line", "output")}
        elif kind == in_kernel.WARNING:
            if content not in notes.seen["warnings"]:
                notes.seen["warnings"].append(content)
            return None
        elif kind in ("display_data", "execute_result"):
            self._on_text("display", content["data"].get("text/plain", ""))
        elif kind == "stream":
            self._on_text(content["name"], content["text"])
            notes.printed.setdefault(content["name"], []).append(content["text"])
            is_diverted = self.clear_before_next_output or self.output_hook_stack[message["parent_header"]["msg_id"]]
            if cell.outputs and not is_diverted and cell.outputs[-1].get("name") == content["name"]:
                cell.outputs[-1]["text"] += content["text"]
                return None
        return super().process_message(message, cell, index)

    def _make_strict(self, server: str, use_log: Path) -> None:
        assert self.kc
        self.timeout_func = lambda cell: self.startup_timeout
        self.nb.metadata["language_info"] = language = self._await_reply(self.kc.kernel_info())["language_info"]
        if language["name"] == "python":
            names = {"server": server, "root": str(self._given.root), "log": str(use_log)}
            accounts = use_log.with_name(ACCOUNTS)
            names["accounts"] = str(accounts)
            accounts.mkdir(exist_ok=True)
            self._run_silently(f"exec({_INSTALL!r}, {names!r})")

    def _checked(self, line: int | None, **request: Any) -> dict[str, Any]:
        notes = self._notes[-1]
        sources = (cell.source for cell in self.nb.cells[len(self._notes) - 2 :] if cell.cell_type == "code")
        if request["is_inline"] and unseen.reads_exit_code(islice(sources, 2), line or 1):
            notes.handles_a_failure = True
            return {"script": request["source"], "sites": [], "answers": list(range(-64, 256))}
        answer = instrument(**request, is_check="check" in notes.tags)
        notes.runs_a_program |= answer.get("works", True)
        notes.handles_a_failure |= answer.get("handles", False)
        return answer

    def _run_silently(self, code: str) -> None:
        assert self.kc
        self._await_reply(self.kc.execute(code, silent=True, store_history=False))

    def _await_reply(self, request: str) -> Any:
        reply: Any = self.wait_for_reply(request, cell=new_code_cell())
        if reply["content"]["status"] != "ok":
            raise RuntimeError("{ename}: {evalue}".format_map(reply["content"]))
        return reply["content"]

    def _run_cells(self, result: WorkerResult, new_claims: Callable[[], list[Any]]) -> bool:
        """Return whether the last cell was reached."""
        started = time.monotonic()
        total = self._total_timeout
        self.timeout_func = (lambda cell: max(0.001, started + total - time.monotonic())) if total else None  # type: ignore[assignment]
        is_stopped = False
        for index, cell in enumerate(self.nb.cells):
            marks = marks_of(cell.source, cell.metadata.tags)
            cell.metadata.tags = list(dict.fromkeys([*cell.metadata.tags, *marks]))
            notes = unseen.CellNotes(cell.source, cell.metadata.tags)
            self._notes.append(notes)
            self._manager.cell_start(cell, index)
            try:
                self.execute_cell(cell, index)
                exception = failed_reload(notes.text)
                if exception:
                    notes.fail("", f"a module could not be reloaded: {exception}", 1)
            finally:
                result.seconds = time.monotonic() - started
                notes.seen |= {"outputs": cell.get("outputs"), "execution_count": cell.get("execution_count")}
                notes.seen["claims"] = new_claims()
                result.cells.append(notes.seen)
                self._on_cell_end(notes.seen)
                self._manager.cell_complete(cell, index)
            is_stopped = bool(notes.seen["error"]) and not self._keep_going and MAY_RAISE not in notes.tags
            if is_stopped:
                break
        self.set_widgets_metadata()
        return not is_stopped

    def _judge_unseen(self, use_log: Path) -> None:
        if self.nb.metadata["language_info"]["name"] != "python" or not self._notes[1:]:
            return
        self.timeout_func = lambda cell: self.startup_timeout
        deadline = time.monotonic() + GRACE_SECONDS
        while self._is_busy() and time.monotonic() < deadline:
            time.sleep(0.05)
        accounts = [json.loads(path.read_text()) for path in sorted(use_log.with_name(ACCOUNTS).glob("*.json"))]
        fatal = {text for kind, text in read_use_log(use_log) if kind == "raise"}
        unseen.judge(self._notes[1:], accounts, fatal, self._given)

    def _is_busy(self) -> bool:
        assert self.kc
        asked = {"is_busy": "__import__('_bootcamp').settle()"}
        reply = self._await_reply(self.kc.execute("", silent=True, store_history=False, user_expressions=asked))
        return bool(reply["user_expressions"]["is_busy"]["data"]["text/plain"] == "True")

    def _note_reply(self, execute_reply: dict[str, Any], **_: Any) -> None:
        reply = execute_reply["content"]
        seen = self._notes[-1].seen
        if reply["status"] != "ok" and seen["error"] is None:
            seen["error"] = {
                "ename": reply.get("ename", reply["status"]),
                "evalue": reply.get("evalue", ""),
                "line": None,
            }

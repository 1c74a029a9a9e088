"""`papermill --engine bootcamp`, as someone with no book runs it, and papermill's `parameters` cell in a lesson."""

import json
import subprocess
import sys

import pytest
from support import cell, front, notebook_json

pytestmark = pytest.mark.slow
KERNEL = {"kernelspec": {"name": "python3", "language": "python", "display_name": "Python 3"}}
LAST = "print('reached ' + 'the end')"


def tagged(source, tag):
    return {"cell_type": "code", "source": source, "metadata": {"tags": [tag]}}


@pytest.fixture
def papermill(tmp_path, monkeypatch):
    # Too long for a socket's path, as a cluster's may be.
    (temporary := tmp_path / ("t" * 110)).mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))

    def run(*cells, flags=(), **top):
        (tmp_path / "in.ipynb").write_text(notebook_json(*cells, **top))
        # Not through its __main__, so as to save the seconds of this import.
        program = "import sys; sys.modules['rfc3987_syntax'] = None; from papermill.cli import papermill; papermill()"
        command = [sys.executable, "-c", program, "--engine", "bootcamp", "in.ipynb", "out.ipynb", *flags]
        done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        outputs = [
            each
            for cell in json.loads((tmp_path / "out.ipynb").read_text())["cells"]
            for each in cell.get("outputs", ())
        ]
        return done, "".join("".join(each.get("text", "")) for each in outputs)

    return run


@pytest.mark.parametrize(
    ("code", "flags", "cause"),
    [
        ("!false | cat", [], "`false` exited with status 1"),
        ("import sys; sys.exit(0)", ["--no-request-save-on-cell-execute"], "SystemExit"),
        ("%%capture\n1 / 0", [], "ZeroDivisionError"),
        ("import os; os._exit(0)", [], "the kernel died"),
        ("import time; time.sleep(60)", ["--execution-timeout=1"], "timed out"),
    ],
)
def test_a_notebook_that_plain_papermill_may_pass_fails(papermill, code, flags, cause):
    done, printed = papermill("md:# A", "print('before')", code, LAST, flags=flags)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert ("before" in printed, "reached the end" in printed) == (True, False)


def test_a_claim_out_of_bounds_fails(papermill):
    done, _ = papermill("from bootcamp_build import labkit; labkit.claim('speed', 1.5, at_least=2, unit='x')")
    assert (done.returncode, "'speed' is 1.5x; expected at least 2x" in done.stderr) == (1, True), done.stderr


def test_a_sound_notebook_gets_its_parameters_and_papermills_flags(papermill, tmp_path):
    cells = [
        "md:# A",
        tagged("n = 1", "parameters"),
        "!echo n is {n}; yes | head -1",
        tagged("1 / 0", "raises-exception"),
    ]
    flags = ["-p", "n", "7", "--log-output", "--stdout-file=printed"]
    done, printed = papermill(*cells, tagged("1 / 0", "skip-execution"), LAST, flags=flags, metadata=KERNEL)
    assert done.returncode == 0, done.stderr
    assert ("n is 7" in printed, "ZeroDivisionError" in printed, "reached the end" in printed) == (True, True, True)
    assert "n is 7" in done.stderr
    assert (tmp_path / "printed").read_text() == "n is 7\ny\nreached the end\n"


def test_an_unseen_failure_fails_the_notebook_and_the_session_has_its_name(papermill, tmp_path):
    done, printed = papermill("import os\nos.system('no-such-program')", "print(__session__)")
    assert (done.returncode, str(tmp_path / "in.ipynb") in printed) == (1, True)
    assert "`no-such-program` exited with status 127; the lesson never looked" in done.stderr


def test_the_engine_can_be_imported_before_papermill():
    module = "bootcamp_build.run.worker.papermill_engine.engine"
    script = f"import {module} as ours, papermill.engines as its\n"
    script += "assert its.papermill_engines.get_engine('bootcamp') is ours.BootcampEngine"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_parameters_cell_holds_defaults_that_a_tier_and_the_command_line_replace(book):
    defaults, shown = (
        cell("steps = 1000\nname: str = 'a'\nsize = 3", "parameters"),
        cell("print(repr((steps, name, size)))"),
    )
    book.lessons(
        cell_only=defaults + shown,
        declared=front("params: {steps: 1, size: 1}") + defaults + shown,
        tiered=front("tiers: [{name: small, params: {size: 2}}]") + defaults + shown,
        run_before=defaults + cell("steps = 9\nsize = 9", "injected-parameters") + shown,
    )("run", "-p", "steps=5", "-p", "name=007")
    printed = {name: book.printed(name).splitlines()[-1] for name in book.results()}
    assert printed == {
        "cell_only": "(5, '007', 3)", "declared": "(5, '007', 3)",
        "tiered": "(5, '007', 2)", "run_before": "(5, '007', 9)",
    }  # fmt: skip
    assert "did you mean 'steps'" in book("run", "-p", "stepz=5", status=2).text


def test_a_reply_that_comes_while_a_widget_is_being_updated_is_not_missed(tmp_path):
    """The log is slow, so the cell has ended by the time that the client tells the kernel of the widget's output."""
    code = "import ipywidgets, time\nwith ipywidgets.Output():\n    print('b', flush=True)\n    time.sleep(0.2)"
    (tmp_path / "in.ipynb").write_text(notebook_json(code, metadata=KERNEL))
    program = """
import sys, time, types
sys.modules["rfc3987_syntax"] = None
import papermill
from papermill.engines import NotebookExecutionManager, papermill_engines
log = types.SimpleNamespace(write=lambda text: time.sleep(0.5), flush=lambda: None)
notebook = NotebookExecutionManager(papermill.iorw.load_notebook_node("in.ipynb"), progress_bar=False)
notebook.notebook_start()
engine = papermill_engines.get_engine("bootcamp")
engine.execute_managed_notebook(notebook, "python3", stdout_file=log)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=60)

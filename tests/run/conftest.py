import json
import subprocess
import sys

import pytest
from run import shell_parts as parts
from support import BookFolder


@pytest.fixture
def book(tmp_path):
    return BookFolder(tmp_path / "book").as_ordinary_user()


DRIVER = """
import dataclasses, json, sys, nbformat, papermill
from bootcamp_build.run.worker.protocol import WorkerResult
notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in json.load(sys.stdin)])
result = WorkerResult()
try:
    papermill.execute_notebook(
        notebook, None, engine_name="bootcamp", progress_bar=False, result=result, keep_going=True, total_timeout=120
    )
except papermill.PapermillException:
    pass
json.dump(result.cells, open("seen.json", "w"))
"""


@pytest.fixture
def run_cells(tmp_path):
    def run(cells):
        for name, text in parts.FILES.items():
            (tmp_path / name).write_text(text)
        program = "import sys; sys.modules['rfc3987_syntax'] = None" + DRIVER
        subprocess.run([sys.executable, "-c", program], input=json.dumps(cells), text=True, cwd=tmp_path, check=True)
        seen = json.loads((tmp_path / "seen.json").read_text())
        assert len(seen) == len(cells), cells[len(seen) - 1]
        return seen

    return run

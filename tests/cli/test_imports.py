"""Our own processes leave slow imports out. A caller's process gets its libraries whole."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def test_the_worker_imports_no_library_that_starts_threads(tmp_path):
    (tmp_path / "pyarrow.py").write_text("print('imported')")
    script = "from bootcamp_build.run.worker import supervisor; supervisor.import_executor(); print('ready')"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "ready\n"


def test_a_build_leaves_its_callers_libraries_and_collector_as_they_were(book):
    script = """
import gc, sys
from bootcamp_build.cli import main
before = gc.get_threshold(), gc.get_freeze_count()
main(["site"], standalone_mode=False)
import jsonschema
assert "iri" in jsonschema.FormatChecker().checkers
assert (gc.get_threshold(), gc.get_freeze_count()) == before
"""
    subprocess.run([sys.executable, "-c", script], cwd=book.lessons(a="# A").root, check=True)

import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_worker_imports_no_library_that_starts_threads_and_hides_none_for_good(tmp_path):
    (tmp_path / "pyarrow.py").write_text("print('imported')")
    script = "from bootcamp_build.run.worker import guard; guard.import_driver(); print('ready'); import pyarrow"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "ready\nimported\n"

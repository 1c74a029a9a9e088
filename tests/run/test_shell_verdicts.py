"""Many cells through one kernel: shell scripts made of known parts, and failures that only the output shows."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from run import shell_parts as parts
from support import IS_THOROUGH, BookFolder, cell

pytestmark = pytest.mark.slow
SH_IS_DASH = Path(shutil.which("sh")).resolve().name == "dash"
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


def generated(seed):
    """Yield each part in each kind of cell, among good parts, with the line that must fail or else None."""
    choose = random.Random(seed).choice
    for magic in ("!", "%%bash\n", "%%sh\n"):
        is_bash = magic != "%%sh\n"
        good = parts.GOOD + (parts.GOOD_IN_BASH if is_bash else [])
        bad = parts.BAD + (parts.BAD_IN_BASH if is_bash else parts.BAD_IN_SH if SH_IS_DASH else [])
        places = parts.PLACES + ([] if magic == "!" else parts.PLACES_ON_SEVERAL_LINES)
        for part in good + bad:
            pieces = [choose(places).replace("PART", choose(good)), choose(places), choose(good), "true"]
            template = magic + ("; " if magic == "!" else "\n").join(pieces)
            line = template.partition("PART")[0].count("\n") + 1
            code = template.replace("PART", part)
            # Through a variable, since IPython would expand the braces and dollars itself.
            yield (
                f"command = {code[1:]!r}; get_ipython().system('{{command}}')" if magic == "!" else code,
                (line if part in bad else None),
            )


@pytest.mark.parametrize("seed", range(4 if IS_THOROUGH else 1))
def test_cells_made_of_known_parts_get_the_right_verdict_and_line(run_cells, seed):
    cases = list(generated(seed))
    wrong = [
        (code, line, seen["error"], seen["warnings"])
        for (code, line), seen in zip(cases, run_cells([code for code, _ in cases]), strict=True)
        if seen["warnings"] or (seen["error"] and seen["error"]["line"]) != line
    ]
    assert not wrong, "\n\n".join("\n".join(map(str, each)) for each in wrong)


FAILS_AT = {
    "%%script env A=1 bash\nfalse\ntrue": 2,
    "%%bash -euo pipefail\nfalse && true\nls nope | cat || exit 1": 3,
    "%%bash\ntrue\ncat > f <<END\n  END\nnope": 3,
    "%%bash\ncat <<END\n$(nope)\nEND": 3,
    "%%bash\npython -c 'raise BrokenPipeError(32, \"Broken pipe\")' 2>&1 | tee log": 2,
    "%%bash\npython crash.py && echo done\ntrue": 2,
    "%%bash\n./nope &\nsleep 0.3": 2,
    "%%bash\ntrap 'exit 0' EXIT\nfalse": 3,
    "%%bash\nset -u\necho $unset\ntrue": 3,
    "%%bash\nif true; then\n  exit 4\nfi": 3,
    "%%bash\ntrue\nif then": 3,
    "%%bash\nfor n in 0; do\n  echo $((1 / n))\ndone\ntrue": 3,
    "import ipywidgets\nipywidgets.interact(lambda n: 1 / n, n=0)": 2,
    "%load_ext autoreload\n%autoreload 2\nimport os\nopen('m.py', 'w').write('x = 1'); import m": None,
    "open('m.py', 'w').write('def f(:'); os.utime('m.py', (4e9, 4e9))": None,
    "m.x": 1,
}


def test_scripts_widgets_and_reloads_fail_at_their_line(run_cells):
    lines = [seen["error"] and seen["error"]["line"] for seen in run_cells(list(FAILS_AT))]
    assert dict(zip(FAILS_AT, lines, strict=True)) == FAILS_AT


def test_a_script_prints_what_it_prints_without_checks(run_cells, tmp_path):
    script = """
        trap 'echo trapped $?' ERR
        trap 'echo left with $?' EXIT
        echo one two; echo "$_ $LINENO"
        yes | head -1; echo "${PIPESTATUS[*]}"
        x=${HOME:+set} && echo $x
        seq 200000 | grep -q 1 && echo found
        grep -q z words && echo found; echo $?
        f() { false; echo went on; return 3; }; f || echo $?
        set +e
        (exit 5); echo $?
        sleep 0.01 & wait $!; echo $?
        shopt -s extglob
        echo @(words)
    """
    seen = run_cells([f"%%bash\n{script}"])[0]
    plain = subprocess.run(["bash"], input=script, text=True, capture_output=True, cwd=tmp_path)
    assert (seen["error"], [output["text"] for output in seen["outputs"]]) == (None, [plain.stdout])


WARNED = {
    "import os\nos.system('python -c \"import nosuch\"')  # 1": "No module named 'nosuch'",
    "import subprocess\nsubprocess.run('gcc nope.c', shell=True)  # 2": "nope.c: No such file",
    "import unittest\nclass T(unittest.TestCase):\n    def test(self): self.fail()\n"
    "unittest.main(argv=[''], exit=False)  # 3": "FAILED (failures=1)",
    "class A:\n    def __del__(self): 1 / 0\nA(); os.system('true')  # 4": "ZeroDivisionError",
    "n = 1\n%load step.py": "not proven",
    "%%sh\nfor n do :; done": "could not be parsed",
    "%%bash --bg\ntrue": "background",
    "n = 2\n!echo '==== 1 failed, 2 passed in 0.03s ===='": "1 failed, 2 passed",
    "import multiprocessing as mp\np = mp.Process(target=lambda: [][0])\n"
    "p.start(); p.join(); assert p.exitcode": "IndexError",
}


def test_a_passing_cell_that_shows_a_failure_or_leaves_code_unproven_is_warned_of_by_its_line(tmp_path):
    quiet = cell("try:\n    1 / 0\nexcept Exception:\n    import traceback; traceback.print_exc()")
    quiet += cell("os.system('python -c 1/0')", "raises-exception") + cell("!nope || true; echo '0 failures in 1s'")
    text = "".join(cell(code) for code in WARNED) + quiet
    book = BookFolder(tmp_path / "book", {"labs/lab1/step.py": "1 / 0\n"}).lessons(a=text)
    book("run")
    warnings = book.results()["a"]["warnings"]
    assert len(warnings) == len(WARNED), warnings
    for warning, (code, says) in zip(warnings, WARNED.items(), strict=True):
        at = code.splitlines()[0 if code.startswith("%%") else -1]
        assert says in warning
        assert warning.startswith(f"line {text.splitlines().index(at) + 1}: ")

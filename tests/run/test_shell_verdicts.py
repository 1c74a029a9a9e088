"""Many cells through one kernel: shell scripts made of known parts."""

import random
import shutil
import subprocess
from pathlib import Path

import pytest
from run import shell_parts as parts
from support import IS_THOROUGH, BookFolder, cell

pytestmark = pytest.mark.slow
SH_IS_DASH = Path(shutil.which("sh")).resolve().name == "dash"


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
    "n = 1\n%load step.py": "not proven",
    "%%sh\nfor n do :; done": "could not be parsed",
}


def test_a_passing_cell_that_leaves_code_unproven_is_warned_of_by_its_line(tmp_path):
    quiet = cell("try:\n    1 / 0\nexcept Exception:\n    import traceback; traceback.print_exc()")
    quiet += cell("import os; os.system('python -c 1/0')", "raises-exception") + cell(
        "!nope || true; echo '0 failures in 1s'"
    )
    text = "".join(cell(code) for code in WARNED) + quiet
    book = BookFolder(tmp_path / "book", {"labs/lab1/step.py": "1 / 0\n"}).lessons(a=text)
    book("run")
    warnings = book.results()["a"]["warnings"]
    assert len(warnings) == len(WARNED), warnings
    for warning, (code, says) in zip(warnings, WARNED.items(), strict=True):
        at = code.splitlines()[0 if code.startswith("%%") else -1]
        assert says in warning
        assert warning.startswith(f"line {text.splitlines().index(at) + 1}: ")

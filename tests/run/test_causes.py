"""A failure's reason quotes the real error, and failures with one cause can be told from the rest."""

import subprocess
import sys

import pytest

from bootcamp_build.gpu import known_errors
from bootcamp_build.model.results import LessonResult
from bootcamp_build.run.causes import cause_of, quote_error

NVCC = '{}: error: class "cudaDeviceProp" has no member "{}"\n    p.x;\n1 error detected in the compilation of "a.cu".'
MAKE = "printf 'all:\\n\\t%s\\n' '{}' > Makefile; make"


def failed(command, output):
    return LessonResult("a", "failed", reason=f"`{command}` exited with status 1: {quote_error(output)}", output=output)


@pytest.mark.parametrize(
    ("command", "quote"),
    [
        ("echo 'int n = x;' > a.c; " + MAKE.format("gcc -c a.c"), "a.c:1:9: error: 'x' undeclared"),
        ("echo 'int f(); int main() { f(); }' > a.c; gcc a.c", "undefined reference to `f'"),
        ("gcc nope.c", "nope.c: No such file or directory"),
        (MAKE.format("nope"), "make: nope: No such file or directory"),
        ("make nothing", "No rule to make target 'nothing'"),
        (MAKE.format(f'{sys.executable} -c "import nosuch"'), "ModuleNotFoundError: No module named 'nosuch'"),
        (f"{sys.executable} -c 'def f(:'", "SyntaxError: "),
        ("nope", "nope: command not found"),
        ("ls nope", "ls: cannot access 'nope'"),
    ],
)
def test_the_quote_is_the_first_cause(tmp_path, command, quote):
    output = subprocess.run(
        ["bash", "-c", f"export LC_ALL=C; exec 2>&1; {command}"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert quote in quote_error(f"step 1: error rate 0.5\n{output}")


def test_failures_are_grouped_by_cause_and_not_by_place():
    traceback = 'Traceback (most recent call last):\n  File "b.py", line 3, in <module>\n    import x\n{}'
    groups = [
        [failed("nvcc", NVCC.format("/x/a.cu(7)", "clockRate")), failed("make", NVCC.format("b.cu(9)", "clockRate"))],
        [failed("nvcc a.cu", NVCC.format("a.cu(7)", "computeMode"))],
        [
            LessonResult("a", "failed", reason="ModuleNotFoundError: No module named 'cupy'"),
            failed("python b.py", traceback.format("ModuleNotFoundError: No module named 'cupy'")),
        ],
        [LessonResult("a", "failed", reason="ModuleNotFoundError: No module named 'numba'")],
        [
            failed("nsys a", "bash: line 1: nsys: command not found"),
            failed("nsys b", "sh: 4: nsys: not found"),
            failed("make", "make: nsys: No such file or directory\nmake: *** [Makefile:2: all] Error 127"),
        ],
        [failed("ncu a", "bash: line 1: ncu: command not found")],
        [LessonResult("a", "failed", reason="KeyError: 'a'"), failed("python b.py", traceback.format("KeyError: 'a'"))],
        [LessonResult("a", "failed", reason="`./a` exited with status 1")],
        [LessonResult("a", "failed", reason="`./b` exited with status 1")],
    ]  # fmt: skip
    causes = [{cause_of(result) for result in group} for group in groups]
    assert [len(each) for each in causes] == [1] * len(groups), causes
    assert len(set.union(*causes)) == len(groups)
    assert cause_of(LessonResult("a", "reduced", reason="no GPU")) == ""


@pytest.mark.parametrize(
    ("option", "script", "fix"),
    [
        ("--partition=nowhere", "#!/bin/sh\ntrue\n", "sinfo -s"),
        ("--gres=gpu:99", "#!/bin/sh\ntrue\n", "%G"),
        ("--nodes=1", "#!/bin/sh\r\ntrue\r\n", "dos2unix"),
        ("--nodes=1", "true\n", "#!/bin/bash"),
    ],
)
def test_sbatchs_real_refusals_are_explained(slurm_book, option, script, fix):
    path = slurm_book.write({"job": script}).root / "job"
    said = slurm_book.cluster("sh", "-c", f"sbatch {option} {path} 2>&1; true")
    assert fix in known_errors.explain(said).fix

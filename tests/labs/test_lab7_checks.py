"""Each check of lab 7 accepts our answer and two others, and names likely mistakes, in C and in Fortran."""
# ruff: noqa: E501 (each pair of edits is easier to compare on one line)

import re
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import pytest
from edited_answers import edited, from_cell
from lab_sources import LABS, import_from_lab
from support import program

pytestmark = [pytest.mark.slow, pytest.mark.thorough]
programs, in_python, cpu, offloading, python = (
    import_from_lab("lab7", f"src.{name}")
    for name in ("programs", "in_python", "checks.cpu", "checks.offloading", "checks.python")
)
LAB = LABS / "lab7"


class Exercise(NamedTuple):
    """`answer` is our file, with @ for the language. An edit is {old: new}, or one of those for C and one for Fortran."""

    answer: str
    right: list
    wrong: dict


# fmt: off
ONE_LOOP_IN_C = "for (int cell = 0; cell < inner * inner; cell++) {\n        int row = 1 + cell / inner;\n        int col = 1 + cell % inner;"
ONE_LOOP_IN_FORTRAN = "do cell = 0, (n - 2)**2 - 1\n            i = 2 + mod(cell, n - 2)\n            j = 2 + cell / (n - 2)"
TWO_LOOPS_IN_C = {ONE_LOOP_IN_C: "for (int row = 1; row <= inner; row++)\nfor (int col = 1; col <= inner; col++) {"}
TWO_LOOPS_IN_FORTRAN = {ONE_LOOP_IN_FORTRAN: "do j = 2, n - 1\ndo i = 2, n - 1", "j)), largest)": "j)), largest)\nend do"}
SIMD_INSIDE_IN_C = TWO_LOOPS_IN_C | {"\nfor (int col": "\n#pragma omp simd reduction(max : largest)\nfor (int col"}
SIMD_INSIDE_IN_FORTRAN = TWO_LOOPS_IN_FORTRAN | {"\ndo i": "\n!$omp simd reduction(max: largest)\ndo i"}
EXERCISES = {
    "ranges": Exercise("@/ranges", [
        ({"        diffuse(n, spare": '        nvtxRangePop(); nvtxRangePushA("diffuse"); diffuse(n, spare'},
         {"call diffuse(n, spare": 'call nvtxEndRange(); call nvtxStartRange("diffuse"); call diffuse(n, spare'}),
        ({"    for (int round": '    nvtxRangePushA("all"); for (int round', "    // END": "nvtxRangePop(); // END"},
         {"do round": 'call nvtxStartRange("all"); do round', "! END": "call nvtxEndRange() ! END"}),
    ], {
        "ranges named 'change'": {'"change"': '"reduce"'},
        "starts inside": (
            {"nvtxRangePop();\n        nvtxRangePushA": "nvtxRangePushA", "report(": "nvtxRangePop(); report("},
            {"call nvtxEndRange()\n            call nvtxS": "call nvtxS", "call report": "call nvtxEndRange(); call report"},
        ),
    }),
    "crash": Exercise("answers/@/crash", [
        ({"level < 1": "level != 1"}, {"size(ink, 2)": "n"}),
        ({"int i = 0; i < n; i++": "int i = n - 1; i >= 0; i--"}, {"1, size(ink, 2)": "n, 1, -1"}),
    ], {
        "full cell in the last bin": ({": BINS - 1": ": 0"}, {"min(bins,": "min(bins - 1,"}),
        "crash.* failed": ({"int i = 0; i < n;": "int i = 0; i < n * n;"}, {"size(ink, 2)": "size(ink)"}),
    }),
    "cores": Exercise("answers/@/cores", [
        {"schedule(static)": "collapse(2)"},
        ({" reduction(+ : counts[:BINS])": "", "counts[bin]++": "\n#pragma omp atomic\ncounts[bin]++"},
         {" reduction(+: counts)": "", "counts(bin) =": "\n!$omp atomic\ncounts(bin) ="}),
    ], {
        "one variable at once": ({" reduction(max : largest)": ""}, {" reduction(max: largest)": ""}),
        "diffuse still runs on one core": (
            {"#pragma omp parallel for schedule(static)": ""}, {"!$omp parallel do schedule(static)": ""},
        ),
    }),
    "offload": Exercise("answers/@/acc_offload", [
        {"copyin(from": "copy(from"},
        {"parallel loop": "parallel loop collapse(2)"},
    ], {
        "every cell but the border": {" copy(to": " copyout(to"},
        "the ink.*CPU's copy": {" copy(to": " copyin(to"},
        "not shared among the gangs": {"parallel loop": "parallel loop seq"},
    }),
    "reduce": Exercise("answers/@/acc_reduce", [
        {"loop reduction": "loop collapse(2) reduction"},
        {"copyin(before": "copy(largest) copyin(before"},
    ], {
        "the largest change": ({"reduction(max : largest)": ""}, {"reduction(max: largest)": ""}),
        "not yet found by a reduction": {"acc parallel loop reduction": "none parallel loop reduction"},
    }),
    "resident": Exercise("answers/@/acc_resident", [
        {"update self": "update host"},
        {"copyin(spare": "copy(spare"},
    ], {
        "up to date": {"acc update": "none update"},
        "still copies 1.0 whole": ({"self(ink[n / 2 * n:n])": "self(ink[0:n * n])"}, {"self(ink(:, n / 2 + 1))": "self(ink)"}),
        "the ink": {"copyin(spare": "create(spare"},
    }),
    "vectors": Exercise("answers/@/acc_vectors", [
        {"vector_length(128)": "vector_length(256)"},
        {"loop gang ": "loop collapse(2) ", "acc loop vector": "none"},
    ], {
        "outer loop": {"loop gang ": "loop ", "acc loop vector": "none"},
        "on both loops": ({"vector reduction(max : largest)": "vector"}, {"vector reduction(max: largest)": "vector"}),
        "at least 128": {"vector_length(128)": ""},
    }),
    "fused": Exercise("answers/@/acc_fused", [
        ({"diffuse(n, ink, spare)": "diffuse_and_compare(n, ink, spare)"}, {"call diffuse(": "change = diffuse_and_compare("}),
        {"loop gang ": "loop collapse(2) ", "acc loop vector": "none"},
        ({"if (change > largest) largest = change": "largest = fmax(largest, change)"}, {"max(largest": "dmax1(largest"}),
    ], {
        "the largest change": ({"mean - from[k]": "mean - to[k]"}, {"to(i, j) - from(i, j)": "to(i, j)"}),
        "outer loop": ({"gang vector_length(128) red": "vector_length(128) red", "acc loop vector red": "none"}),
        "still launches 4": (
            {"double change = diffuse_and": "diffuse(n, spare, ink); diffuse(n, spare, ink); double change = diffuse_and"},
            {"change = diffuse_and": "call diffuse(n, spare, ink); call diffuse(n, spare, ink); change = diffuse_and"},
        ),
    }),
    "atomic": Exercise("answers/@/acc_atomic", [
        {"atomic update": "atomic"},
        {"collapse(2) ": ""},
    ], {
        "Make that atomic": {"acc atomic": "none"},
        "the histogram": {" copy(counts": " copyin(counts"},
        "still runs on the CPU": (
            {"acc parallel loop collapse(2) vector_length(128) present(ink": "acc update self(ink[0:n * n])\n//"},
            {"!$acc parallel loop collapse(2)": "!$acc update self(ink)\n!"},
        ),
    }),
    "target_rounds": Exercise("@/target", [
        ({"for simd reduction": "for reduction", **SIMD_INSIDE_IN_C}, {"do simd private(i, j) red": "do red", **SIMD_INSIDE_IN_FORTRAN}),
        ({"map(to : spare": "map(tofrom : spare"}, {"map(to: spare": "map(tofrom: spare"}),
        ({"row * n + col": "cell / inner * n + n + 1 + cell - cell / inner * inner"}, {"mod(cell, n - 2)": "cell - cell / (n - 2) * (n - 2)"}),
    ], {
        "lacks `simd`": {" simd ": " "},
        "one lane in 32": ({"simd reduction": "simd collapse(2) reduction", **TWO_LOOPS_IN_C}, {"private(i, j) red": "collapse(2) red", **TWO_LOOPS_IN_FORTRAN}),
        "on both loops": (
            {"for simd reduction": "for reduction", **SIMD_INSIDE_IN_C, "omp simd reduction(max : largest)": "omp simd"},
            {"do simd private(i, j) red": "do red", **SIMD_INSIDE_IN_FORTRAN, "omp simd reduction(max: largest)": "omp simd"},
        ),
        "on an outer loop": (TWO_LOOPS_IN_C, TWO_LOOPS_IN_FORTRAN),
        "Swap it": (
            {"row = 1 + cell /": "row = 1 + cell %", "col = 1 + cell %": "col = 1 + cell /"},
            {"i = 2 + mod(": "j = 2 + modulo(", "j = 2 + cell /": "i = 2 + cell /"},
        ),
        "up to date": {"omp target update": "none"},
        "still copies": ({"#pragma omp target data": "//"}, {"!$omp target data": "!", "!$omp end target data": ""}),
    }),
    "target_counts": Exercise("@/target", [
        {"atomic update": "atomic"},
        ({"simd map(to : ink": "simd reduction(+ : counts[:BINS]) map(to : ink", "omp atomic update": "none"}, {"j, bin)": "j, bin) &\n!$omp& reduction(+: counts)", "omp atomic update": "none"}),
        ({"map(to : ink[0:n * n]) map(tofrom : counts": "map(counts"}, {"map(to: ink) map(tofrom: counts": "map(counts"}),
    ], {
        "Make that atomic": {"omp atomic update": "none"},
        "one lane in 32": (
            {"simd map(to : ink": "simd collapse(2) map(to : ink", "for (int at = 0; at < n * n; at++) {": "for (int i = 0; i < n; i++)\nfor (int j = 0; j < n; j++) { int at = i * n + j;"},
            {"private(i, j, bin)": "collapse(2) private(bin)", "do cell = 0, n * n - 1\n            i = 1 + mod(cell, n)\n            j = 1 + cell / n": "do j = 1, n\ndo i = 1, n", "counts(bin) + 1": "counts(bin) + 1\nend do"},
        ),
        "Swap it": (
            {"ink[at] < 1 ? ink[at]": "ink[at % n * n + at / n] < 1 ? ink[at % n * n + at / n]"},
            {"int(ink(i, j)": "int(ink(j, i)"},
        ),
        "the histogram": ({"tofrom : counts": "from : counts"}, {"tofrom: counts": "from: counts"}),
    }),
    "standard_rounds": Exercise("@/standard", [
        ({"for_each(par, cells": "for_each(std::execution::par_unseq, cells"}, {"j = 2:n - 1, i = 2:n - 1": "i = 2:n - 1, j = 2:n - 1"}),
        ({"std::abs(one - other)": "std::fabs(other - one)"}, {"after(:, j) - before(:, j)": "before(:, j) - after(:, j)"}),
    ], {
        "largest_change is serial": ({"reduce(par, ": "reduce("}, {"concurrent (j = 1:n)\n            in_": "j = 1, n\n            in_"}),
        "the largest change": ({"after, 0.0,": "after, 0,"}, {"in_line(j) = maxval": "in_line(j) = minval"}),
    }),
    "standard_counts": Exercise("@/standard", [
        ({"for_each(par, rows.begin(), rows.end(),": "for_each_n(par, rows.begin(), n,"}, {"(own_bin, j)": "(own_bin, n + 1 - j)"}),
        ({"int col = 0; col < n; col++": "int col = n - 1; col >= 0; col--"}, {"do i = 1, n": "do i = n, 1, -1"}),
    ], {
        "the histogram": ({"BINS - 1)]": "BINS - 2)]"}, {"+ 1, bins)": "+ 1, bins - 1)"}),
        "into one histogram": ({"by_line + row * BINS": "by_line"}, {"(own_bin, j)": "(own_bin, 1)"}),
        "count_lines is serial": ({"par, rows": "rows"}, {"concurrent (j = 1:n)\n            block": "j = 1, n\n            block"}),
    }),
}
ONLY_IN_C = {"standard_rounds": {"may not reach": {"[=](int cell)": "[&](int cell)"}}}
ONLY_IN_FORTRAN = {
    "cores": {"Make it private": {" private(bin)": ""}},
    "target_rounds": {"share one `[ij]`": {" private(i, j) red": " red"}},
    "target_counts": {"Make it private": {"j, bin)": "j)"}},
    "standard_rounds": {"two turns": {"integer :: j": "integer :: i, j", "(j = 1:n)\n            in_line(j) = maxval(abs(after(:, j) - before(:, j)))": "(j = 1:n, i = 1:n)\nin_line(j) = max(in_line(j), abs(after(i, j) - before(i, j)))"}},
    "standard_counts": {"two turns": {"(j = 1:n)\n            block": "(j = 1:n, i = 1:n)\n block", "do i = 1, n\n": "\n", "end do\n            end block": "end block"}},
}
IN_PYTHON = {
    "arrays": Exercise("python/arrays.py", [
        {"float(xp.abs(after - before).max())": "xp.max(abs(before - after))"},
        {"xp.bincount(slots.ravel(), minlength=BINS)": "xp.histogram(ink, BINS, (0, 1))[0]"},
    ], {
        "only names a new array": {"after[1:-1, 1:-1] =": "after ="},
        "loops over the dish": {"xp.abs(after - before).max()": "max(xp.abs(after - before).ravel())"},
        "first bin": {"xp.bincount(slots.ravel(), minlength=BINS)": "xp.histogram(ink, BINS)[0]"},
        "no ink": {", minlength=BINS": ""},
        "last bin": {"BINS - 1)": "BINS)"},
        "largest change|A fall": {"xp.abs(after - before)": "(after - before)"},
    }),
    "kernel": Exercise("python/diffuse.cu", [
        {"x < 1 || y < 1": "x == 0 || y == 0"},
        {"0.2 * (before[own] +": "0.2 * before[own] + 0.2 * ("},
    ], {
        "neighbouring cells": {"y * n + x": "x * n + y"},
        "count the blocks": {"blockIdx.y * blockDim.y + ": ""},
        "count from 0": {"blockIdx.x *": "(blockIdx.x - 1) *"},
        "wrote outside": {" || y >= n - 1": ""},
    }),
    "numba": Exercise("python/in_numba.py", [
        {"0 < row < last": "row in range(1, last)"},
        {"cuda.grid(2)": "cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x, cuda.grid(2)[1]"},
    ], {
        "neighbouring cells": {"col, row =": "row, col ="},
        "reaches outside": {"0 < row < last": "0 < row"},
        "border left alone": {"0 < col": "0 <= col"},
    }),
}
# fmt: on


def cases(exercises, languages):
    for name, exercise in exercises.items():
        for language in languages:
            wrong = exercise.wrong | (ONLY_IN_FORTRAN if language == "fortran" else ONLY_IN_C).get(name, {})
            for message, edit in [*((None, each) for each in ({}, *exercise.right)), *wrong.items()]:
                own = edit if isinstance(edit, dict) else edit[language == "fortran"]
                yield pytest.param(name, language, message, own, id=f"{name}-{language}-{message or 'right'}")


@pytest.fixture(autouse=True)
def compilers():
    for name in ("gcc", "g++", "gfortran", "nvptx-none-as"):
        program(name)


def expect(message, run, capsys):
    if message:
        with pytest.raises(AssertionError, match=f"(?s){message}"):
            run()
    else:
        run()
        assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize(("name", "language", "message", "edit"), list(cases(EXERCISES, ["c", "fortran"])))
def test_an_answer_in_c_or_fortran(name, language, message, edit, tmp_path, monkeypatch, capsys):
    if name == "ranges":
        program("nsys")
    (ours,) = LAB.glob(EXERCISES[name].answer.replace("@", language) + ".[cf]*")
    (tmp_path / language).mkdir()
    answer = tmp_path / language / ours.name
    answer.write_text(edited(ours.read_text(), edit))
    shutil.copy(LAB / "ink.h", tmp_path)
    shutil.copy(LAB / "fortran/ink.inc", answer.parent)
    module, arguments = (cpu, [language]) if hasattr(cpu, name) else (offloading, [language, "simulated"])
    monkeypatch.setattr(module, "source_of", lambda *_: answer)
    expect(message, lambda: getattr(module, name)(*arguments), capsys)


@pytest.mark.parametrize(("name", "language", "message", "edit"), list(cases(IN_PYTHON, ["python"])))
def test_an_answer_in_python(name, language, message, edit, tmp_path, monkeypatch, capsys):
    ours = LAB / IN_PYTHON[name].answer
    answer = tmp_path / ours.name
    answer.write_text(edited(ours.read_text(), edit))
    monkeypatch.setattr(python, "ARRAYS", answer)
    monkeypatch.setattr(in_python, "KERNEL", answer)
    monkeypatch.setattr(in_python, "NUMBA", answer)
    arguments = [np, False] if name == "numba" else [np]
    expect(message, lambda: getattr(python, name)(*arguments), capsys)


@pytest.mark.parametrize(
    ("message", "command"),
    [
        (None, "gcc -fopenmp -O2 @gpu.flags c/target.c main.c -o bin/target"),
        (None, "gcc -O3 -c main.c && gcc -O3 -fopenmp $(cat gpu.flags) main.o c/target.c -obin/target"),
        (None, "gfortran -O2 -fopenmp @gpu.flags main.c fortran/target.f90 -o bin/target"),
        ("for comments", "gcc -O2 @gpu.flags c/target.c main.c -o bin/target"),
        ("must write", "gcc -fopenmp -O2 @gpu.flags c/target.c main.c"),
        ("launches nothing|failed", "gcc -fopenmp -O2 -foffload=disable c/target.c main.c -o bin/target"),
    ],
)
def test_a_compilers_command(message, command, capsys):
    language = "fortran" if "fortran" in command else "c"
    expect(message, lambda: offloading.command(command, language, "simulated"), capsys)


@pytest.mark.parametrize(
    ("message", "edit"),
    [
        (None, {}),
        (None, {"n * n": "(n - 2) ** 2"}),
        (None, {"(8 + 8)": "16.0"}),
        ("two sweeps", {"2 * n": "n"}),
        ("read it once", {"(8 + 8)": "(5 * 8 + 8)"}),
    ],
)
def test_the_least_work(message, edit, capsys):
    expect(message, lambda: python.ceiling(from_cell("lab7", "least_work", edit, {})["least_work"]), capsys)


def test_every_check_in_the_lessons_is_tried_here():
    lessons = "".join(path.read_text() for path in LAB.glob("*.md"))
    called = re.findall(r":tags: \[check.*\]\n\w+\.(\w+)", lessons)
    assert sorted(called) == sorted([*EXERCISES, *IN_PYTHON, "command", "ceiling"])


def test_make_clean_deletes_what_was_built_and_no_source(tmp_path):
    lab = shutil.copytree(LAB, tmp_path / "lab7", ignore=shutil.ignore_patterns("bin", "*.mod"))
    (lab / "bin").mkdir()
    for name in ("mine.c", "c/acc2.c", "fortran/mine.f90", "python/mine.cu", "bin/acc.c", "bin/run.sh", "mine.mod"):
        (lab / name).write_text("An attendee wrote this.")
    before = set(lab.rglob("*"))
    subprocess.run([program("make"), "bin/serial", "FOLDER=fortran"], cwd=lab, check=True)
    assert (lab / "bin/serial").exists()
    for name in re.findall(r"-o (bin/[\w.]+)", "".join(path.read_text() for path in LAB.glob("*.md"))):
        (lab / name).touch()
    subprocess.run([program("make"), "clean"], cwd=lab, check=True)
    assert set(lab.rglob("*")) == before


def test_the_simulated_gpu_cannot_reach_the_cpus_memory(tmp_path):
    (tmp_path / "acc.c").write_text(
        edited((LAB / "answers/c/acc_offload.c").read_text(), {"copyin(from[0:n * n])": "", "../ink.h": f"{LAB}/ink.h"})
    )
    built = programs.build(tmp_path / "acc.c", *programs.OPENACC)
    with pytest.raises(AssertionError, match="illegal memory access"):
        offloading.simulator.watch(built, 20, 2)


def test_the_check_for_a_real_gpu_counts_its_launches(monkeypatch, capsys):
    monkeypatch.setenv("CPATH", str(LAB / "c"))
    for name, value in offloading.simulator.variables().items():
        monkeypatch.setenv(name, value)
    expect(None, lambda: offloading.target_counts("c", "gpu"), capsys)
    monkeypatch.setattr(offloading, "source_of", lambda *_: LAB / "answers/c/acc_atomic.c")
    expect(None, lambda: offloading.atomic("c", "gpu"), capsys)

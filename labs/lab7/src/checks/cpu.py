"""Checks for 01_cpu and 05_standard, whose programs run on the CPU."""

import re
from collections import Counter
from itertools import pairwise

from labkit import traces

from ..programs import CORES, LAB, OPENMP, Program, build, call, nvtx_headers, scratch, source_of
from . import exercise
from .results import ROUNDS, SIDE, require_private_bin, require_same

_THREADS = {"OMP_NUM_THREADS": "4"}
_GUARDS = r"reduction\(|omp atomic|omp critical"
# A `do concurrent` over both counters, in which a variable is made from its own old value.
_SHARED_UPDATE = re.compile(r"concurrent\s*\([^=]*=[^=\n]*,\s*\w+\s*=(?s:.*)^\s*(\w+)\b[^=\n]*=.*\b\1\b", re.I | re.M)


@exercise
def ranges(language: str) -> None:
    folder = scratch()
    flags = [f"-I{nvtx_headers()}"]
    if language == "fortran":
        call(["gfortran", "-c", LAB / "fortran/nvtx.f90"], "nvtx.f90 does not compile", folder=folder)
        call(["gcc", "-c", *flags, LAB / "fortran/push.c"], "push.c does not compile", folder=folder)
        flags = [f"-I{folder}", folder / "nvtx.o", folder / "push.o"]
    program = build(source_of(language, "ranges"), *flags, "-ldl")
    require_same(program.run(SIDE, ROUNDS), language)
    options = ["--trace=nvtx", "--sample=none", "--cpuctxsw=none", "--export=sqlite", f"--output={folder}/report"]
    program.run(SIDE, ROUNDS, under=["nsys", "profile", *options])
    found = sorted(traces.from_nsight(folder / "report.sqlite").ranges, key=lambda each: each.start)
    counts = Counter(each.name for each in found)
    for name, least in (("diffuse", ROUNDS), ("change", ROUNDS), ("count", 1)):
        assert counts[name] >= least, f"In {ROUNDS} rounds, the profiler saw {counts[name]} ranges named '{name}'."
    named = [each for each in found if each.name in ("diffuse", "change", "count")]
    for first, second in pairwise(named):
        assert first.end <= second.start, f"'{second.name}' starts inside '{first.name}'. End each range."


@exercise
def crash(language: str) -> None:
    require_same(build(source_of(language, "crash")).run(SIDE, ROUNDS), language)


@exercise
def cores(language: str) -> Program:
    program = build(source_of(language, "cores"), *OPENMP)
    for name in ("diffuse", "largest_change", "count_bins"):
        text = program.function(name)
        assert "omp parallel" in text, f"{name} still runs on one core."
        assert re.search("omp (for|loop)", text), f"In {name}, every thread runs the whole loop. Share it out."
        assert name == "diffuse" or re.search(_GUARDS, text), f"In {name}, all threads update one variable at once."
    require_private_bin(program)
    require_same(program.run(5 * SIDE, ROUNDS, _THREADS), language)
    return program


def _standard(language: str, names: tuple[str, ...], parts: tuple[str, ...]) -> Program:
    source = source_of(language, "standard")
    flags = ["-lstdc++", "-ltbb"] if language == "c" else [f"-ftree-parallelize-loops={CORES}"]
    program = build(source, *flags)
    require_same(program.run(SIDE, ROUNDS), language, parts)
    code = re.sub(r"(//|^\s*!).*", "", source.read_text(), flags=re.M)
    for name in names:
        body = re.search(rf"\b{name}\(.*?^(\}}|\s*end (subroutine|function))", code, re.S | re.M)
        advice = "Give an algorithm the policy par." if language == "c" else "Use do concurrent."
        assert body and re.search(r"\bpar(_unseq)?\b|(?i:do\s+concurrent)", body[0]), f"{name} is serial. {advice}"
        assert not re.search(r"\[\s*&[^\]]*\]\s*\(", body[0]), "A GPU may not reach what `[&]` refers to. Use `[=]`."
        assert name == "diffuse" or not _SHARED_UPDATE.search(body[0]), (
            f"In {name}, two turns can update one element. Give each turn a whole column, with a plain loop inside."
        )
    return program


@exercise
def standard_rounds(language: str) -> Program:
    return _standard(language, ("diffuse", "largest_change"), ("ink", "changes", "readings"))


@exercise
def standard_counts(language: str) -> Program:
    return _standard(language, ("count_lines",), ("ink", "counts"))

"""Build a version of the simulation, run it, and read its results."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

LAB = Path(__file__).parents[1]
BINS = 16
# Someone who shares a machine is given only some of its cores.
CORES = int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))
OPENMP = ("-fopenmp", "-foffload=disable")
OPENACC = ("-fopenacc", f"@{LAB / 'gpu.flags'}")
TARGET = ("-fopenmp", f"@{LAB / 'gpu.flags'}")

_COMPILERS = {".c": "gcc", ".cpp": "gcc", ".f90": "gfortran"}
_PATIENCE_SECONDS = 120
_SCRATCH = tempfile.TemporaryDirectory(prefix="ink-")


@dataclass(frozen=True)
class Run:
    """`changes` and `readings` have a number for each round. `said` is what the program wrote to stderr."""

    ink: np.ndarray
    changes: np.ndarray
    readings: np.ndarray
    counts: np.ndarray
    round_ms: float
    said: str


@dataclass(frozen=True)
class Program:
    """`remarks` are the compiler's on its loops, and `lowered` is the source as GCC has understood it."""

    source: Path
    path: Path
    remarks: str = ""
    lowered: str = ""

    def run(self, side: int, rounds: int, env: Mapping[str, str] | None = None, under: Sequence[str] = ()) -> Run:
        results = scratch() / "results"
        done = call([*under, self.path, side, rounds, results], f"{self.source.name} failed", env)
        with results.open("rb") as file:
            ink, changes, readings = (np.fromfile(file, np.float64, count) for count in (side**2, rounds, rounds))
            counts = np.fromfile(file, np.int32)
        results.unlink()
        ms = float(re.findall(r"([\d.]+) ms for a typical round", done.stdout)[0])
        return Run(ink.reshape(side, side), changes, readings, counts, ms, done.stderr)

    def function(self, name: str) -> str:
        """Return the lowered text of one function, in which directives look the same in every language."""
        found = re.search(rf"^\S.*\b{name} \(.*?\)\n\{{\n(?s:.*?)^\}}", self.lowered, re.M)
        assert found, f"{self.source.name} has no function {name}. Keep that name."
        return found[0]


def scratch() -> Path:
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name))


def source_of(language: str, name: str) -> Path:
    return next((LAB / language).glob(f"{name}.[cf]*"))


def any_language() -> str:
    """An event or an export may have only one of the two."""
    return "c" if (LAB / "c/serial.c").exists() else "fortran"


def build(source: Path, *flags: str | Path) -> Program:
    folder = scratch()
    compiler = _COMPILERS[source.suffix]
    call(["gcc", "-O2", "-c", LAB / "main.c"], "main.c does not compile", folder=folder)
    reports = ["-fopt-info-omp-optimized=remarks", "-fdump-tree-gimple=lowered"]
    call([compiler, "-O2", *reports, "main.o", source, *flags, "-lm"], f"{source.name} does not compile", folder=folder)
    remarks, lowered = (path.read_text() if path.exists() else "" for path in (folder / "remarks", folder / "lowered"))
    return Program(source, folder / "a.out", remarks, lowered)


def call(
    command: Sequence[object], problem: str, env: Mapping[str, str] | None = None, folder: Path | None = None
) -> subprocess.CompletedProcess:
    """Run a command. If it fails, that is the answer's fault."""
    words = list(map(str, command))
    variables = {**os.environ, **(env or {})}
    try:
        done = subprocess.run(
            words,
            cwd=folder,
            env=variables,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise AssertionError(f"{problem}: it had not ended after {_PATIENCE_SECONDS} s.") from None
    cause = signal.strsignal(-done.returncode) if done.returncode < 0 else ""
    assert not done.returncode, f"{problem}. {cause}\n{done.stderr.strip()[-2000:]}"
    return done


def nvtx_headers() -> Path:
    """NVTX is only a header. Nsight Systems has one beside its program, and the CUDA toolkit among its own."""
    nsys = Path(shutil.which("nsys") or "nsys").resolve()
    places = [nsys.parent / "nvtx/include", nsys.parents[1] / "include"]
    found = next((each for each in places if (each / "nvtx3/nvToolsExt.h").exists()), None)
    assert found, f"NVTX's header is in neither {places[0]} nor {places[1]}."
    return found

"""Build a CUDA C++ file into a program, with nvcc or for the simulator. A faulty kernel then ends only that program."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

CUDA = Path(__file__).parent / "cuda"
_GXX = ("g++", "-std=c++17", f"-I{CUDA / 'simulator'}")
_SECONDS = 120
_scratch = tempfile.TemporaryDirectory(prefix="kernels-")


class Fault(AssertionError):
    """A program failed. The message is what it printed."""


class CompileError(Fault):
    pass


@dataclass(frozen=True)
class Program:
    path: Path
    device: str

    def run(self, *arguments: object, under: Sequence[str] = ()) -> str:
        try:
            return _call(*under, self.path, *arguments)
        except Fault as fault:
            # The simulator knows addresses in the code, and not lines.
            text = re.sub(r"0x[0-9a-f]+", self._line, str(fault)) if self.device == "cpu" else str(fault)
            raise Fault(text) from None

    def apply(self, matrices: Sequence[np.ndarray], steps: int = 1, under: Sequence[str] = ()) -> list[np.ndarray]:
        """Return what the kernel makes of each matrix, as a flat array."""
        with tempfile.TemporaryDirectory() as folder:
            files, arguments = [Path(folder, str(index)) for index in range(len(matrices))], []
            for matrix, file in zip(matrices, files, strict=True):
                matrix.astype(np.float32).tofile(file)
                arguments += [file, *matrix.shape]
            self.run("test", steps, *arguments, under=under)
            return [np.fromfile(file, np.float32) for file in files]

    def time_ms(self, rows: int, cols: int) -> dict[str, float]:
        """Return the times of the "kernel" and of a "copy"."""
        return {name: float(ms) for name, ms in re.findall(r"(\w+): (\S+) ms", self.run("time", rows, cols))}

    def _line(self, address: re.Match[str]) -> str:
        return Path(_call("addr2line", "-e", self.path, address[0]).split(" (")[0].strip()).name


def build(source: str | Path, device: str) -> Program:
    return _build(Path(source), Path(source).read_text(), device)


@cache
def _build(source: Path, text: str, device: str) -> Program:
    path = Path(tempfile.mkdtemp(dir=_scratch.name), source.stem)
    try:
        if device == "cuda":
            _call("nvcc", "-O3", "-arch=native", "-lineinfo", source, _host_object(), "-o", path)
        else:
            plain = text.replace("<<<", " * Launch(").replace(">>>", ")")
            path.with_suffix(".cpp").write_text(f'#include "cuda_runtime.h"\n#line 1 "{source}"\n{plain}')
            _call(*_GXX, "-g", "-fsanitize=thread", "-c", path.with_suffix(".cpp"), "-o", path.with_suffix(".o"))
            _call(*_GXX, "-no-pie", path.with_suffix(".o"), *_simulator_objects(), "-o", path)
    except Fault as fault:
        limits = "" if device == "cuda" else " The simulator knows only the CUDA that these lessons teach."
        raise CompileError(f"{source.name} does not compile.{limits}\n{fault}") from None
    return Program(path, device)


@cache
def _host_object() -> Path:
    _call("nvcc", "-O2", "-c", CUDA / "main.cpp", "-o", path := Path(_scratch.name, "host.o"))
    return path


@cache
def _simulator_objects() -> list[Path]:
    objects = {Path(_scratch.name, f"{Path(name).name}.o"): name for name in ("main", "simulator/simulator")}
    for path, name in objects.items():
        _call(*_GXX, "-c", CUDA / f"{name}.cpp", "-o", path)
    return list(objects)


def _call(*command: object) -> str:
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise Fault(f"It was stopped after {_SECONDS} s. Does every loop end?") from None
    if result.returncode < 0:
        raise Fault("The program crashed. Is an index far outside its array?")
    if result.returncode:
        raise Fault((result.stdout + result.stderr).strip()[:3000])
    return result.stdout

"""Detect the language of a file or a cell, by its Pygments name."""

import os
import re
from pathlib import Path, PurePosixPath

_ENDINGS = {
    "python": "py pyi pyx",
    "bash": "sh bash sbatch slurm",
    "c": "c h",
    "cpp": "cc cpp cxx hh hpp",
    "cuda": "cu cuh",
    "fortran": "f90 f95 f03 f08 cuf",
    "fortranfixed": "f for",
    "make": "mk makefile gnumakefile",
    "cmake": "cmake cmakelists.txt",
    "docker": "dockerfile",
    "julia": "jl",
    "markdown": "md",
    "rust": "rs",
    "toml": "toml",
    "yaml": "yml yaml",
}
_BY_ENDING = {ending: language for language, endings in _ENDINGS.items() for ending in endings.split()}
COMPILED = ("c", "cpp", "cuda", "fortran", "fortranfixed", "rust")
# What a build reads: sources, and the rules that compile them.
BUILD_INPUTS = (*COMPILED, "make", "cmake")
_OTHER_KERNELS = re.compile(
    r"(ir|julia|bash|xcpp|xeus-cpp|octave|matlab|rust|javascript|java|scala|fortran)(?![a-z_])", re.I
)
# ELF, which covers programs, objects and cubins; Mach-O; and static libraries.
_COMPILED_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>\n")


def of_file(path: str, text: str = "") -> str:
    """Return the language of a file, or "text" if it is not source code."""
    name = PurePosixPath(path.lower())
    known = _BY_ENDING.get(name.name) or _BY_ENDING.get(name.suffix[1:])
    if known:
        return known
    shebang = re.match(r"#!.*?\b(python|(?:ba)?sh\b)", text)
    if shebang:
        return "python" if shebang[1] == "python" else "bash"
    return "text"


def of_cell(text: str) -> str:
    magic = re.match(r"\s*%%(\S+)(.*)\n?", text)
    if magic is None:
        return "python"
    words = magic[2].split()
    if magic[1] in ("writefile", "file") and words:
        return of_file(words[-1].strip("\"'"), text[magic.end() :])
    if (words[0] if magic[1] == "script" and words else magic[1]) in ("bash", "sh", "sx", "system", "!"):
        return "bash"
    return "python" if magic[1] in ("time", "timeit", "capture", "prun", "python", "python3") else "text"


def is_code(path: str, text: str = "") -> bool:
    return of_file(path, text) not in ("text", "markdown")


def is_compiled(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(8).startswith(_COMPILED_STARTS)


def is_data(path: str) -> bool:
    """Return whether a text file is of a kind that programs write."""
    return path.lower().endswith((".json", ".jsonl", ".csv", ".tsv", ".xml", ".svg", ".log", ".out", ".dat"))


def of_kernel(metadata: object) -> str:
    """Return the language of a notebook, from its metadata or its front matter."""
    for section, key in (("kernelspec", "language"), ("language_info", "name")):
        if isinstance(metadata, dict):
            found = metadata.get(section)
            if isinstance(found, dict) and found.get(key):
                return re.sub(r"^i?python.*", "python", str(found[key]).lower())
    kernel = metadata.get("kernelspec") if isinstance(metadata, dict) else None
    # Any environment of Python's may have a kernel, under any name.
    other = _OTHER_KERNELS.match(str(kernel.get("name"))) if isinstance(kernel, dict) else None
    return other[0].lower() if other else "python"

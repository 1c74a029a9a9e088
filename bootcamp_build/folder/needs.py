"""Guess what a notebook needs of a machine."""

import posixpath
import re
from typing import Any

from bootcamp_build.folder.tree import Notebook

_GPU_TOOLS = ("nvidia-smi", "nsys", "ncu", "nvprof", "nvcc", "nvc", "nvc++", "nvfortran", "compute-sanitizer")
_TOOLS = (*_GPU_TOOLS, "make", "cmake", "gcc", "g++", "gfortran", "mpirun", "mpicc", "mpicxx", "sbatch", "srun")
_USES_A_GPU = re.compile(
    r"""\.cuda\(|["']cuda(:\d)?["']|\b(import|from) (cupy|cudf|cuml|pycuda)|numba import cuda|cuda\.jit"""
)


def guess_needs(notebook: Notebook) -> dict[str, Any]:
    commands = [command.words for command in notebook.commands]
    # A later word too, since a launcher or a profiler may stand in front.
    used = {posixpath.basename(word) for words in commands if words[0] not in ("echo", "which") for word in words}
    tools = [tool for tool in _TOOLS if tool in used and (tool != "make" or any(each[0] == tool for each in commands))]
    python = "\n".join([*(each.python for each in notebook.codes), *notebook.scripts.values()])
    has_gpu = bool(set(tools) & set(_GPU_TOOLS) or (_USES_A_GPU.search(python) and "is_available" not in python))
    text = "\n".join(map(" ".join, commands))
    gpus = max([1, *map(int, re.findall(r"--nproc[-_]per[-_]node[= ](\d+)", text))]) if has_gpu else 0
    nodes = max([1, *map(int, re.findall(r"--nnodes[= ](\d+)", text))])
    found = {"nodes": nodes if nodes > 1 else 0, "gpus": gpus, "tools": tools}
    return {key: value for key, value in found.items() if value}

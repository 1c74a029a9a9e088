"""Seed each random number library when it is imported, here and in child processes."""

# startup/sitecustomize.py loads this file into every child interpreter, so it imports little and nothing of labkit.
from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType

SEED_VARIABLE = "LABKIT_SEED"

_SEED_FUNCTIONS = {
    "random": "seed",
    "numpy.random": "seed",
    "numpy": "random.seed",
    "torch": "manual_seed",
    "tensorflow": "random.set_seed",
    "cupy": "random.seed",
}


def current_seed() -> int:
    """Return the book's seed, for your own generators: `np.random.default_rng(labkit.current_seed())`."""
    return int(os.environ.get(SEED_VARIABLE, "0"))


def seed_everything(seed: int) -> None:
    # CuPy keeps a generator for each GPU, and starts each from CUPY_SEED.
    os.environ[SEED_VARIABLE] = os.environ["CUPY_SEED"] = os.environ["PYTHONHASHSEED"] = str(seed)
    for name in _SEED_FUNCTIONS.keys() & sys.modules.keys():
        _seed(name, sys.modules[name])
    if not any(type(finder).__name__ == "_SeedOnImport" for finder in sys.meta_path):
        sys.meta_path.insert(0, _SeedOnImport())


def _seed(name: str, module: ModuleType) -> None:
    # NumPy 2 loads numpy.random on first use, and it is seeded then.
    if name == "numpy" and "random" not in vars(module):
        return
    try:
        attrgetter(_SEED_FUNCTIONS[name])(module)(current_seed())
    except Exception as error:
        # CuPy with no GPU, say. The import must succeed as it would have without us.
        print(f"labkit: could not seed {name}: {error}", file=sys.stderr)


class _SeedOnImport:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _SEED_FUNCTIONS:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_then_seed(module: ModuleType) -> None:
            execute(module)
            # A zip file's loader is shared by all the modules in it.
            if module.__name__ == name:
                _seed(name, sys.modules.get(name, module))

        spec.loader.exec_module = execute_then_seed  # type: ignore[method-assign]
        return spec

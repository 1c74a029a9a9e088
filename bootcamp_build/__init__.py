"""Build notebook-based GPU courses. The Python API is in `pipeline`, `authoring`, `teaching` and `examining`."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bootcamp_build import authoring, examining, pipeline, teaching

__all__ = ["authoring", "examining", "pipeline", "teaching"]
__version__ = "0.1.0"


def __getattr__(name: str) -> ModuleType:
    """Import an API module when it is first used, so that `--help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")

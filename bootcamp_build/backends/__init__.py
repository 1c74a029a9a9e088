"""Schedulers and container engines. Each is one module, named as users name it, and is found by that name."""

import importlib
import pkgutil
from types import ModuleType


def names(family: str) -> list[str]:
    """List the "engines" or the "schedulers", without importing any."""
    return [module.name for module in pkgutil.iter_modules([f"{__path__[0]}/{family}"])]


def load(family: str, name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{family}.{name}")

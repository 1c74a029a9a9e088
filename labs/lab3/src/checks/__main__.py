"""Try the answer in src/NAME.py on every rank: torchrun -m src.checks NAME."""

import importlib
import sys

from ..job import joined, report

name = sys.argv[1]
answer, check = (importlib.import_module(f"{package}.{name}") for package in ("src", "src.checks"))
with joined() as device:
    report(name, check.observe(answer, device))

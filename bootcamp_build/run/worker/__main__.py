"""A batch job's worker. On one machine, `forkserver` starts workers instead."""

import sys
from pathlib import Path

from .allocation import run_in_allocation
from .protocol import Request

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not (request := Request.read(folder)):
        sys.exit(f"{folder} holds no request; is the book's _build folder shared with this node?")
    sys.exit(not run_in_allocation(folder, request))

import sys
from pathlib import Path

from .protocol import Request
from .supervisor import supervise

folder = Path(sys.argv[1])
if not (request := Request.read(folder)):
    sys.exit(f"{folder} holds no request; is the book's _build folder shared with this node?")
if request.needs is None:
    sys.exit(not supervise(folder, request))

from .allocation import run_in_allocation  # noqa: E402

sys.exit(not run_in_allocation(folder, request, request.needs))

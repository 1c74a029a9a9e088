"""What the solved edition of a lesson runs before each step of an exercise in steps."""

import time
from collections.abc import Mapping

from ._system.layout import WORKSPACE


def put_answers(answers: Mapping[str, str]) -> None:
    """Copy each answer over the file that it solves. The paths are the workspace's, and attendees have no answers."""
    # File times are coarse, and make must see the answer as newer than what it has just built.
    time.sleep(0.02)
    for name, answer in answers.items():
        path = WORKSPACE / name
        # A lesson for all variants names the files of each, but this workspace may have only one variant.
        if not path.exists() and not (WORKSPACE / answer).exists():
            continue
        path.write_bytes((WORKSPACE / answer).read_bytes())
        # Python would reuse the bytecode of a file of the same size and second.
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            compiled.unlink()

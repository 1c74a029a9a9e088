"""What a lesson needs while it runs. A copy ships in every workspace, so importing it needs only Python."""

from .attendee import adopt, download, hand_in, reset, solution, update
from .claims import claim
from .commands import run
from .data import fetch_data
from .lesson import overrides, param, start, tier
from .ranks import launch, rank_device
from .resources import what_can_run
from .seeds import current_seed
from .steps import put_answers

__all__ = [
    "adopt",
    "claim",
    "current_seed",
    "download",
    "fetch_data",
    "hand_in",
    "launch",
    "overrides",
    "param",
    "put_answers",
    "rank_device",
    "reset",
    "run",
    "solution",
    "start",
    "tier",
    "update",
    "what_can_run",
]

"""Watch the suspect loop as its mended copy is watched."""

from .mended import observe, show

__all__ = ["observe", "show"]

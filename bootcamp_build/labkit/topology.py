"""Read the table that `nvidia-smi topo -m` prints."""

import re

__all__ = ["gpu_links"]


def gpu_links(table: str) -> list[list[str]]:
    """Return how each GPU reaches each other: "X" for itself, "NV18", "PIX", "SYS" and so on."""
    lines = re.sub(r"\x1b\[[0-9;]*m", "", table).splitlines()
    rows = [
        words[1:] for words in map(str.split, lines) if words and re.fullmatch(r"GPU\d+", words[0]) and "X" in words
    ]
    if not rows:
        raise ValueError("this is not the output of `nvidia-smi topo -m`: it has no row for a GPU")
    return [row[: len(rows)] for row in rows]

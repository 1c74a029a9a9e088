"""Read `nvidia-smi -q`, which is a tree of indented keys."""

import re
from dataclasses import dataclass

GpuInfo = dict[str, str]


@dataclass(frozen=True)
class SmiQuery:
    """The parsed output. A card's keys are whole paths in lower case, such as "ecc mode/current"."""

    driver: str
    cuda: str
    cards: list[GpuInfo]


def parse(text: str) -> SmiQuery:
    top: GpuInfo = {}
    cards: list[GpuInfo] = []
    path: list[tuple[int, str]] = []
    for line in filter(str.strip, text.splitlines()):
        depth = len(line) - len(line.lstrip())
        key, _, value = (part.strip() for part in line.partition(":"))
        if re.fullmatch(r"GPU [0-9A-Fa-f]+:[0-9A-Fa-f:.]+\s*", line):
            cards.append({})
            path = []
        elif not depth:
            top[key] = value
        elif cards:
            path = [*(above for above in path if above[0] < depth), (depth, key.lower())]
            cards[-1]["/".join(name for _, name in path)] = value

    def version(*keys: str) -> str:
        # From driver 610, a notice follows the number.
        return next((found[0] for key in keys if (found := re.match(r"\d+(\.\d+)+", top.get(key, "")))), "")

    return SmiQuery(version("KMD Version", "Driver Version"), version("CUDA UMD Version", "CUDA Version"), cards)


def total(card: GpuInfo, pattern: str) -> int:
    """Sum the counters whose keys match `pattern`, skipping any that reads N/A."""
    return sum(int(value) for key, value in card.items() if re.fullmatch(pattern, key) and value.isdecimal())


def has_value(card: GpuInfo, pattern: str, value: str) -> bool:
    return any(re.fullmatch(pattern, key) and found == value for key, found in card.items())

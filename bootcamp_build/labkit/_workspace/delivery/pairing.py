"""Pair the cells of a corrected lesson with the cells that were delivered."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import identity
from .cells import JsonCell, describe, fingerprint_of, is_generated, is_starter

_UNKNOWN_CELL: JsonCell = {"cell_type": "", "metadata": {}, "source": ""}


class Delivered(NamedTuple):
    """The id of an attendee's cell, and the fingerprint of the text that it came with."""

    id: str
    fingerprint: str


def pair(base: Sequence[Delivered], own: Mapping[str, JsonCell], new: Sequence[JsonCell]) -> dict[int, int]:
    """Map indices in `new` to indices in `base`. `own` has the attendee's cells by id."""
    before = [each.fingerprint for each in base]
    after = list(map(fingerprint_of, new))
    known = dict(zip(after, new, strict=True))
    old = [_as_delivered(each, own.get(each.id), known) for each in base]
    pairs = _pair_generated(old, new)
    # Starters are left out, since two questions may have the same one.
    counts = Counter(before), Counter(after)
    for index, mark in enumerate(after):
        if counts[0][mark] == counts[1][mark] == 1 and not is_starter(new[index]):
            pairs.setdefault(index, before.index(mark))

    descriptions = list(describe(old)), list(describe(new))
    for kind in set(map(_kind_of, new)):
        taken = set(pairs.values())
        earlier = {at: descriptions[0][at] for at, cell in enumerate(old) if _kind_of(cell) == kind and at not in taken}
        later = {at: descriptions[1][at] for at, cell in enumerate(new) if _kind_of(cell) == kind and at not in pairs}
        pairs |= identity.match(earlier, later)

    for index, mark in enumerate(after):
        free = (at for at, each in enumerate(before) if each == mark and at not in pairs.values())
        if index not in pairs and not is_starter(new[index]):
            at = next(free, None)
            if at is not None:
                pairs[index] = at
    return pairs


def _as_delivered(base: Delivered, mine: JsonCell | None, known: Mapping[str, JsonCell]) -> JsonCell:
    """A stamp holds no text. Take it from the new version if that has it, or else from the attendee's cell."""
    cell = known.get(base.fingerprint) or mine or _UNKNOWN_CELL
    metadata = cell["metadata"] | (mine["metadata"] if mine else {})
    if mine and "id" not in mine["metadata"]:
        metadata.pop("id", None)
    return cell | {"id": base.id, "metadata": metadata}


def _pair_generated(old: Sequence[JsonCell], new: Sequence[JsonCell]) -> dict[int, int]:
    """A header, a footer and a set-up cell keep their ids. That of a recorded output counts cells."""
    places = {cell["id"]: at for at, cell in enumerate(old) if is_generated(cell) and "recorded" not in cell["id"]}
    return {at: places[cell["id"]] for at, cell in enumerate(new) if cell["id"] in places}


def _kind_of(cell: JsonCell) -> tuple[str, bool]:
    return cell["cell_type"], is_starter(cell)

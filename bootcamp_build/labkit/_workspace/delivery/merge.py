"""Merge a corrected lesson into an attendee's notebook, cell by cell.

A delivered notebook carries a stamp in its metadata: each cell's id, with a fingerprint of its text as delivered. That
is the base of the three-way merge, so a copy that was open in a browser during a correction can be merged later.
"""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from ..._system.files import digest_of
from ..._system.words import Words, say
from .cells import JsonCell, Notebook, fingerprint_of, headings_of, is_starter, text_of
from .pairing import Delivered, pair

_STAMP = "labkit"
_NOTE = "labkit-note"
_OUR_ID = re.compile(r"cell-\d+|bootcamp-.*")
# server/extensions writes the last of these.
_ABOUT_THE_NEXT_CELL = ("note.both_changed", "note.dropped", "note.attempt")


def stamped(notebook: Notebook) -> Notebook:
    cells = notebook["cells"]
    stamp = {"cells": [f"{cell['id']} {fingerprint_of(cell)}" for cell in cells], "version": digest_of(cells)[:12]}
    return notebook | {"metadata": dict(sorted({**notebook["metadata"], _STAMP: stamp}.items()))}


def unstamped(notebook: Notebook) -> Notebook:
    return notebook | {"metadata": {key: value for key, value in notebook["metadata"].items() if key != _STAMP}}


def version_of(notebook: Notebook) -> str:
    """Return the version of the lesson that this notebook holds, or "" if it has no stamp."""
    return str(notebook["metadata"].get(_STAMP, {}).get("version", ""))


def merge(theirs: Notebook, new: Notebook, say: Words = say) -> Notebook:
    """Return `theirs` with the corrections in `new`. Raise ValueError if it is not a copy of that lesson."""
    merger = _Merger(theirs, new, say)
    stamp = {"cells": merger.run(), "version": version_of(new)}
    metadata = {**theirs["metadata"], _STAMP: stamp}
    minor = max(theirs["nbformat_minor"], new["nbformat_minor"])
    return theirs | {"cells": merger.cells, "metadata": metadata, "nbformat_minor": minor}


def changed_cells(theirs: Notebook) -> dict[int, str]:
    """Return the text of each delivered cell that the attendee has changed, by its position in the stamp."""
    own = {cell.get("id"): cell for cell in theirs["cells"]}
    pairs = ((at, own.get(each.id), each) for at, each in enumerate(_stamp_of(theirs)))
    return {at: text_of(cell) for at, cell, each in pairs if cell and fingerprint_of(cell) != each.fingerprint}


def attempts_in(merged: Notebook) -> dict[int, str]:
    """Return what the attendee has made of each cell that they changed, by its position in the lesson merged in."""
    positions = {each.id: at for at, each in enumerate(_stamp_of(merged))}
    # A correction of a starter leaves their version below it.
    below = {
        positions[cell["id"]]: text_of(following)
        for cell, following in pairwise(merged["cells"])
        if cell["id"] in positions and following["id"] not in positions and is_starter(following)
    }
    return below | changed_cells(merged)


def added_code(merged: Notebook) -> dict[int, list[str]]:
    """Return the attendee's own code cells, by the position of the cell above them in the lesson merged in."""
    positions = {each.id: at for at, each in enumerate(_stamp_of(merged))}
    added: dict[int, list[str]] = {}
    above = -1
    for cell in merged["cells"]:
        if cell["id"] in positions:
            above = positions[cell["id"]]
        elif cell["cell_type"] == "code" and text_of(cell).strip():
            added.setdefault(above, []).append(text_of(cell))
    return added


def fill_in(theirs: Notebook, answers: Mapping[int, str]) -> None:
    """Put answers into the untouched cells at these positions of the stamp."""
    for at, each in enumerate(_stamp_of(theirs)):
        for cell in theirs["cells"]:
            if at in answers and cell["id"] == each.id and fingerprint_of(cell) == each.fingerprint:
                cell["source"] = answers[at]


def _stamp_of(notebook: Notebook) -> list[Delivered]:
    return [Delivered(*entry.split()) for entry in notebook["metadata"][_STAMP]["cells"]]


class _Merger:
    """A cell moves only if the author has moved it, and it takes along the attendee's own cells below it."""

    def __init__(self, theirs: Notebook, new: Notebook, say: Words) -> None:
        self._say = say
        self._new: list[JsonCell] = new["cells"]
        self._version = version_of(new)
        self._taken = set[str]()
        self.cells = [cell | {"id": self._unique(cell.get("id") or "own")} for cell in theirs["cells"]]
        self._own = {cell["id"]: cell for cell in self.cells}
        self._base = list(self._read_stamp(theirs) if version_of(theirs) else self._guess_base())
        if not self._base:
            raise ValueError("it shares no cell with the lesson")
        self._taken |= {each.id for each in self._base}
        self._changes: dict[str, str] = {}

    def run(self) -> list[str]:
        """Merge into `cells`, and return the entries of the new stamp."""
        places = pair(self._base, self._own, self._new)
        pairs = {index: self._base[at] for index, at in places.items()}
        dropped = [each for each in self._base if each.id in self._own and each not in pairs.values()]
        orphans = self._take_out_orphans(dropped)
        moved = self._take_out_moved(places)
        entries = []
        following: JsonCell | None = None
        for index, fresh in reversed(list(enumerate(self._new))):
            at = self._index_before(following)
            self.cells[at:at] = moved.get(index, ())
            id = self._place(fresh, pairs.get(index), following)
            following = self._own.get(id, following)
            entries.append(f"{id} {fingerprint_of(fresh)}")
        for each in dropped:
            if self._own[each.id] not in orphans:
                self._drop(self._own[each.id], each)
        end = next((at for at, cell in enumerate(self.cells) if cell["id"] == "bootcamp-footer"), len(self.cells))
        self.cells[end:end] = orphans
        news = list(self._list_changes())
        if news:
            self._announce(news)
        self.cells = [cell for cell in self.cells if cell["id"] in self._own or cell["id"].startswith(_NOTE)]
        return entries[::-1]

    def _take_out_moved(self, places: Mapping[int, int]) -> dict[int, list[JsonCell]]:
        """Remove the cells that the author has moved. Return each, with those that belong to it, by its new index."""
        indices = sorted(places)
        order = [places[index] for index in indices]
        runs = SequenceMatcher(None, order, sorted(order), autojunk=False).get_matching_blocks()
        stays = {indices[at] for run in runs for at in range(run.a, run.a + run.size)}
        moved = {}
        for index in set(indices) - stays:
            mine = self._own.get(self._base[places[index]].id)
            if mine:
                moved[index] = self._take_out(mine)
                self._changes[mine["id"]] = self._say("change.moved")
        return moved

    def _take_out_orphans(self, dropped: Sequence[Delivered]) -> list[JsonCell]:
        """Remove the answers whose exercises are gone. They go to the end, or they would seem to answer another."""
        orphans = []
        delivered = {each.id for each in self._base}
        for note, cell in pairwise(list(self.cells)):
            if self._is_note(note, "note.dropped") and is_starter(cell) and cell["id"] not in delivered:
                orphans += self._take_out(cell)
        for base in dropped:
            mine = self._own[base.id]
            if is_starter(mine) and fingerprint_of(mine) != base.fingerprint:
                headings = [each for cell in self.cells[: self.cells.index(mine)] for each in headings_of(cell)]
                places = [self._say("note.place", heading=heading) for heading in headings[-1:]]
                self._changes[base.id] = self._say("change.exercise_removed")
                orphans += [self._note(" ".join([self._say("note.dropped"), *places])), *self._take_out(mine)]
        return orphans

    def _take_out(self, mine: JsonCell) -> list[JsonCell]:
        """Remove a delivered cell, with the notes above it and the attendee's own cells below it."""
        delivered = {each.id for each in self._base}
        below = self.cells[self.cells.index(mine) + 1 :]
        ends = (cell for cell in below if cell["id"] in delivered or self._is_note(cell, "note.dropped"))
        start = self._index_before(mine)
        end = self._index_before(next(ends, None))
        taken = self.cells[start:end]
        self.cells[start:end] = []
        return taken

    def _announce(self, news: Sequence[str]) -> None:
        """Keep one note at the top, in which all but the latest correction are folded away."""
        title = self._say("note.corrected")
        fold = f"<details><summary>{self._say('note.earlier')}</summary>", "</details>"
        notes = [cell for cell in self.cells if cell["id"].startswith(_NOTE) and self._is_note(cell, "note.corrected")]
        parts = [f"{title} {time.strftime('%a %H:%M %Z')}", "\n".join(news)]
        earlier = "\n\n".join(map(text_of, notes))
        for frame in (title, *fold):
            earlier = earlier.replace(frame, "")
        if notes:
            parts += [fold[0], re.sub(r"\n\n+ *", "\n\n", earlier).strip(), fold[1]]
        self.cells = [self._note("\n\n".join(parts)), *(cell for cell in self.cells if cell not in notes)]

    def _place(self, fresh: JsonCell, base: Delivered | None, following: JsonCell | None) -> str:
        """Bring one cell of the new version in, and return the id of the cell that now stands for it."""
        mine = self._own.get(base.id) if base else None
        wanted = fingerprint_of(fresh)
        if base and not mine and base.fingerprint == wanted:
            return base.id
        if not base or not mine:
            return self._insert(fresh, self._index_before(following), self._say("change.new"))
        if wanted not in (base.fingerprint, fingerprint_of(mine)):
            if fingerprint_of(mine) != base.fingerprint or mine["cell_type"] != fresh["cell_type"]:
                index = self.cells.index(mine)
                self.cells.insert(index, self._note(self._say("note.both_changed")))
                return self._insert(fresh, index + 1, self._say("change.both"))
            mine["source"] = fresh["source"]
            self._changes[base.id] = self._say("change.code" if mine["cell_type"] == "code" else "change.text")
        mine["metadata"] = {**mine["metadata"], **fresh["metadata"]}
        if "attachments" in fresh and mine["cell_type"] == fresh["cell_type"]:
            mine["attachments"] = {**mine.get("attachments", {}), **fresh["attachments"]}
        return base.id

    def _insert(self, fresh: JsonCell, index: int, change: str) -> str:
        id = self._unique(fresh["id"])
        self._own[id] = fresh | {"id": id}
        self._changes[id] = change
        self.cells.insert(index, self._own[id])
        return id

    def _index_before(self, following: JsonCell | None) -> int:
        index = self.cells.index(following) if following else len(self.cells)
        while index and following and self._is_note(self.cells[index - 1], *_ABOUT_THE_NEXT_CELL):
            index -= 1
        return index

    def _drop(self, mine: JsonCell, base: Delivered) -> None:
        self._changes[base.id] = self._say("change.removed")
        if fingerprint_of(mine) == base.fingerprint:
            del self._own[base.id]
        else:
            self.cells.insert(self.cells.index(mine), self._note(self._say("note.dropped")))

    def _list_changes(self) -> Iterator[str]:
        place = self._say("change.at_start")
        seen = set()
        for cell in self.cells:
            headings = headings_of(cell)
            if headings and text_of(cell).startswith("##"):
                place = self._say("change.near", heading=headings[0])
            is_decoration = cell["id"].startswith(("bootcamp-header", "bootcamp-footer", "bootcamp-recorded"))
            change = self._changes.get(cell["id"])
            if change and not is_decoration and (place, change) not in seen:
                seen.add((place, change))
                yield f"- {place}: {change}."
            place = self._say("change.near", heading=headings[-1]) if headings else place

    def _read_stamp(self, theirs: Notebook) -> Iterator[Delivered]:
        entries = _stamp_of(theirs)
        # Cutting and pasting, and some editors, give a cell another id.
        known = {each.id for each in entries}
        strangers = {fingerprint_of(cell): cell["id"] for cell in self.cells if cell["id"] not in known}
        for each in entries:
            yield each if each.id in self._own else each._replace(id=strangers.pop(each.fingerprint, each.id))

    def _guess_base(self) -> Iterator[Delivered]:
        """With no stamp, a cell that differs from the new version may be anyone's change, so both are kept."""
        ids = {cell["id"] for cell in self._new}
        texts = set(map(fingerprint_of, self._new))
        for cell in self.cells:
            if fingerprint_of(cell) in texts:
                yield Delivered(cell["id"], fingerprint_of(cell))
            elif cell["id"] in ids or _OUR_ID.fullmatch(cell["id"]):
                yield Delivered(cell["id"], "")

    def _is_note(self, cell: JsonCell, *keys: str) -> bool:
        return text_of(cell).startswith(tuple(map(self._say, keys)))

    def _note(self, text: str) -> JsonCell:
        return {"cell_type": "markdown", "id": self._unique(_NOTE), "metadata": {}, "source": text}

    def _unique(self, wanted: str) -> str:
        id = wanted
        count = 0
        while id in self._taken:
            count += 1
            id = f"{wanted[:48]}-{self._version[:6]}-{count}"
        self._taken.add(id)
        return id

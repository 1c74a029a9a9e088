"""Merge a corrected lesson into an attendee's notebook, cell by cell.

A delivered notebook carries a stamp in its metadata: each cell's id, with a fingerprint of its text as delivered. That
is the base of the three-way merge, so a copy that was open in a browser during a correction can be merged later.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from ..files import digest, digest_of

Notebook = dict[str, Any]
JsonCell = dict[str, Any]

_STAMP = "labkit"
_NOTE = "labkit-note"
_OUR_ID = re.compile(r"cell-\d+|bootcamp-.*")
_LEAST_LIKENESS = 0.4
_BOTH_CHANGED = "**Corrected.** You had changed this cell too. The corrected version comes first, and yours follows it."
_DROPPED = "**No longer in the lesson.** The next cell is kept because you had changed it."


class _Delivered(NamedTuple):
    id: str
    fingerprint: str


def fingerprint(text: str, kind: str = "code") -> str:
    return digest(f"{kind}\n{text.strip()}".encode(errors="replace"))[:12]


def stamped(notebook: Notebook) -> Notebook:
    cells = notebook["cells"]
    stamp = {"cells": [f"{cell['id']} {_fingerprint(cell)}" for cell in cells], "version": digest_of(cells)[:12]}
    return notebook | {"metadata": dict(sorted({**notebook["metadata"], _STAMP: stamp}.items()))}


def unstamped(notebook: Notebook) -> Notebook:
    return notebook | {"metadata": {key: value for key, value in notebook["metadata"].items() if key != _STAMP}}


def version_of(notebook: Notebook) -> str:
    """Return the version of the lesson that this notebook holds, or "" if it has no stamp."""
    return str(notebook["metadata"].get(_STAMP, {}).get("version", ""))


def merge(theirs: Notebook, new: Notebook) -> Notebook:
    """Return `theirs` with the corrections in `new`. Raise ValueError if it is not a copy of that lesson."""
    merger = _Merger(theirs, new)
    stamp = {"cells": merger.run(), "version": version_of(new)}
    metadata = {**theirs["metadata"], _STAMP: stamp}
    minor = max(theirs["nbformat_minor"], new["nbformat_minor"])
    return theirs | {"cells": merger.cells, "metadata": metadata, "nbformat_minor": minor}


class _Merger:
    """Their cells never move, so that an open notebook can take the result as insertions, deletions and edits."""

    def __init__(self, theirs: Notebook, new: Notebook) -> None:
        self._new: list[JsonCell] = new["cells"]
        self._version, self._taken = version_of(new), set[str]()
        self.cells = [cell | {"id": self._unique(cell.get("id") or "own")} for cell in theirs["cells"]]
        self._own = {cell["id"]: cell for cell in self.cells}
        self._base = list(self._read_stamp(theirs) if version_of(theirs) else self._guess_base())
        if not self._base:
            raise ValueError("it shares no cell with the lesson")
        self._taken |= {each.id for each in self._base}
        self._changes: dict[str, str] = {}

    def run(self) -> list[str]:
        """Merge into `cells`, and return the entries of the new stamp."""
        pairs, entries = self._align(), []
        following: JsonCell | None = None
        for index, fresh in reversed(list(enumerate(self._new))):
            id = self._place(fresh, pairs.get(index), following)
            following = self._own.get(id, following)
            entries.append(f"{id} {_fingerprint(fresh)}")
        dropped = [each for each in self._base if each.id in self._own and each not in pairs.values()]
        for each in dropped:
            self._drop(self._own[each.id], each)
        if news := list(self._list_changes()):
            self.cells.insert(0, self._note("\n".join(["**This lesson has been corrected.**", "", *news])))
        self.cells = [cell for cell in self.cells if cell["id"] in self._own or cell["id"].startswith(_NOTE)]
        return entries[::-1]

    def _place(self, fresh: JsonCell, base: _Delivered | None, following: JsonCell | None) -> str:
        """Bring one cell of the new version in, and return the id of the cell that now stands for it."""
        mine, wanted = self._own.get(base.id) if base else None, _fingerprint(fresh)
        if base and not mine and base.fingerprint == wanted:
            return base.id
        if not base or not mine:
            return self._insert(fresh, self._index_before(following), "a new cell")
        if wanted not in (base.fingerprint, _fingerprint(mine)):
            if _fingerprint(mine) != base.fingerprint or mine["cell_type"] != fresh["cell_type"]:
                self.cells.insert(index := self.cells.index(mine), self._note(_BOTH_CHANGED))
                return self._insert(fresh, index + 1, "a cell that you had changed too, so both versions are there")
            mine["source"] = fresh["source"]
            self._changes[base.id] = "changed code; run it again" if mine["cell_type"] == "code" else "changed text"
        mine["metadata"] = {**mine["metadata"], **fresh["metadata"]}
        if "attachments" in fresh and mine["cell_type"] == fresh["cell_type"]:
            mine["attachments"] = {**mine.get("attachments", {}), **fresh["attachments"]}
        return base.id

    def _insert(self, fresh: JsonCell, index: int, change: str) -> str:
        id = self._unique(fresh["id"])
        self._own[id], self._changes[id] = fresh | {"id": id}, change
        self.cells.insert(index, self._own[id])
        return id

    def _index_before(self, following: JsonCell | None) -> int:
        index = self.cells.index(following) if following else len(self.cells)
        # A note belongs to the cell below it.
        return index - 1 if index and _text(self.cells[index - 1]) in (_BOTH_CHANGED, _DROPPED) else index

    def _drop(self, mine: JsonCell, base: _Delivered) -> None:
        self._changes[base.id] = "a cell was taken out"
        if _fingerprint(mine) == base.fingerprint:
            del self._own[base.id]
        else:
            self.cells.insert(self.cells.index(mine), self._note(_DROPPED))

    def _list_changes(self) -> Iterator[str]:
        place, seen = "At the start", set()
        for cell in self.cells:
            headings = re.findall(r"^#{2,6} +(.+)", _text(cell), re.M) if cell["cell_type"] == "markdown" else []
            if headings and _text(cell).startswith("##"):
                place = f"Near “{headings[0]}”"
            is_decoration = cell["id"].startswith(("bootcamp-header", "bootcamp-footer", "bootcamp-recorded"))
            if (change := self._changes.get(cell["id"])) and not is_decoration and (place, change) not in seen:
                seen.add((place, change))
                yield f"- {place}: {change}."
            place = f"Near “{headings[-1]}”" if headings else place

    def _align(self) -> dict[int, _Delivered]:
        """Pair new cells, by index, with what they were. Ids cannot tell, since most only count a lesson's cells."""
        before, after = [each.fingerprint for each in self._base], list(map(_fingerprint, self._new))
        pairs: dict[int, _Delivered] = {}
        for kind, start, end, first, last in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            if kind == "equal":
                pairs |= dict(enumerate(self._base[start:end], first))
                continue
            is_one_for_one = end - start == last - first
            for position, base in enumerate(self._base[start:end], first):
                scores = {
                    index: self._likeness(base, self._new[index], is_one_for_one and index == position)
                    for index in range(first, last)
                }
                if scores and scores[best := max(scores, key=scores.__getitem__)] >= _LEAST_LIKENESS:
                    pairs[best], first = base, best + 1
        return pairs

    def _likeness(self, base: _Delivered, fresh: JsonCell, is_in_its_place: bool) -> float:
        mine = self._own.get(base.id)
        if not mine or mine["cell_type"] != fresh["cell_type"]:
            return 0
        # An answer may look nothing like its starter.
        are_exercises = all("exercise" in cell["metadata"].get("tags", ()) for cell in (mine, fresh))
        is_named_alike = base.id == fresh["id"] and not base.id.startswith("cell-")
        one, other = (re.findall(r"\w+", _text(cell))[:400] for cell in (mine, fresh))
        return SequenceMatcher(None, one, other).ratio() + 0.5 * (is_in_its_place + are_exercises + is_named_alike)

    def _read_stamp(self, theirs: Notebook) -> Iterator[_Delivered]:
        entries = [_Delivered(*entry.split()) for entry in theirs["metadata"][_STAMP]["cells"]]
        # Cutting and pasting, and some editors, give a cell another id.
        known = {each.id for each in entries}
        strangers = {_fingerprint(cell): cell["id"] for cell in self.cells if cell["id"] not in known}
        for each in entries:
            yield each if each.id in self._own else each._replace(id=strangers.pop(each.fingerprint, each.id))

    def _guess_base(self) -> Iterator[_Delivered]:
        """With no stamp, a cell that differs from the new version may be anyone's change, so both are kept."""
        ids, texts = {cell["id"] for cell in self._new}, set(map(_fingerprint, self._new))
        for cell in self.cells:
            if _fingerprint(cell) in texts:
                yield _Delivered(cell["id"], _fingerprint(cell))
            elif cell["id"] in ids or _OUR_ID.fullmatch(cell["id"]):
                yield _Delivered(cell["id"], "")

    def _note(self, text: str) -> JsonCell:
        return {"cell_type": "markdown", "id": self._unique(_NOTE), "metadata": {}, "source": text}

    def _unique(self, wanted: str) -> str:
        id, count = wanted, 0
        while id in self._taken:
            id = f"{wanted[:48]}-{self._version[:6]}-{(count := count + 1)}"
        self._taken.add(id)
        return id


def _text(cell: JsonCell) -> str:
    source: Sequence[str] = cell["source"]
    return "".join(source)


def _fingerprint(cell: JsonCell) -> str:
    return fingerprint(_text(cell), cell["cell_type"])

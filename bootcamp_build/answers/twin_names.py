"""Pair a starter with its solved twin, and with the master that both were made from, by their paths."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

_CERTAINLY_SOLVED = re.compile(r"solutions?|solved|solns?|answers?|instructors?")
# These name a solved copy only where there is a starter to pair it with.
_SOLVED = re.compile(rf"{_CERTAINLY_SOLVED.pattern}|sols?|completed?|teachers?|autograder|masters?")
# These are too common in the names of other files.
_SOLVED_NOTEBOOK = re.compile(r"(?i)[-_ ](key|ans|filled|done|final)(?=\.ipynb$)")
_STARTER = re.compile(r"exercises?|tasks?|starter|students?|todo|blank|skeleton|template|unsolved|empty|release")
# Beside a copy that is named for students, the one with the plain name is the master.
_FOR_STUDENTS = re.compile(r"students?|release")

# A path's folders and name, without the words that tell a starter from its twin.
_Key = tuple[str, ...]


def is_named_solved(path: str) -> bool:
    """Return whether the first or last word of the file's name, or of a folder's, means a solution. Skip numbers."""
    without_numbers = re.sub(r"\d+", " ", path)
    return _has_word(without_numbers, _CERTAINLY_SOLVED)


def certain_twins(paths: Iterable[str]) -> set[str]:
    """Return the twins whose paths have a word that can only mean a solution."""
    return {twin for twin in pairs_by_name(paths).values() if _count(twin, _CERTAINLY_SOLVED)}


def pairs_by_name(paths: Iterable[str]) -> dict[str, str]:
    """Map each starter to its twin, whose path is the same but for a word or a folder such as `solution`."""
    return {starter: copies[0] for starter, copies in solved_copies(paths).items()}


def solved_copies(paths: Iterable[str]) -> dict[str, list[str]]:
    """Map each starter to all of its solved copies. A master comes last, since it may hold both versions."""
    paths = list(paths)
    students = {path for path in paths if _has_word(path, _FOR_STUDENTS) and not _has_word(path, _SOLVED)}
    keys = {path: _key(path) for path in paths}
    same = {keys[path] for path in students}
    plain = (path for path in paths if not _has_word(path, _STARTER) and not _has_word(path, _SOLVED))
    master_keys = {path: _key(re.sub(r"(^|/)source/", r"\1", path)) for path in plain}
    masters = [path for path, key in master_keys.items() if key in same]
    named = _named_as_solved(keys)
    solved = [*sorted(named, key=lambda path: "master" in path.lower()), *masters]

    starters: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for path in (path for path in paths if path not in solved):
        *folders, name = keys[path]
        starters[(0, *folders, name)].append(path)
        # Solutions/ may stand beside Sources/, whatever that is called.
        for index in range(len(folders)):
            starters[(1, *folders[:index], *folders[index + 1 :], name)].append(path)
    copies: dict[str, list[str]] = defaultdict(list)
    for path in solved:
        key = master_keys[path] if path in masters else keys[path]
        found = starters.get((0, *key)) or starters.get((1, *key), [])
        if len(found) == 1:
            copies[found[0]].append(path)
    return dict(copies)


def _named_as_solved(keys: Mapping[str, _Key]) -> list[str]:
    """Return the solved paths. In the middle of a name, a word counts only if another path is the same without it."""
    counts = {path: _count(path, _SOLVED) for path in keys}
    fewest: dict[_Key, int] = {}
    for path in sorted(keys, key=counts.__getitem__):
        fewest.setdefault(keys[path], counts[path])
    return [path for path in keys if _has_word(path, _SOLVED) or counts[path] > fewest[keys[path]]]


def _has_word(path: str, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(word) for words in _words(path) for word in _ends(words))


def _count(path: str, pattern: re.Pattern[str]) -> int:
    return sum(bool(pattern.fullmatch(word)) for words in _words(path) for word in words)


def _words(path: str) -> list[list[str]]:
    parts = posixpath.splitext(_SOLVED_NOTEBOOK.sub("_complete", path))[0].split("/")
    return [re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", part).lower()) for part in parts]


def _ends(words: Sequence[str]) -> Sequence[str]:
    return [*words[:1], *words[-1:]]


def _key(path: str) -> _Key:
    *folders, name = (
        "-".join(word for word in words if not (_SOLVED.fullmatch(word) or _STARTER.fullmatch(word)))
        for words in _words(path)
    )
    return (*filter(None, folders), name + posixpath.splitext(path)[1].lower())

"""Tell which lesson, exercise or cell of a new version was which of an earlier one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

Words = frozenset[str]

_LEAST_LIKENESS = 0.5
# The best candidate must lead the next by this much, or the match is in doubt.
_LEAD = 0.1
_HINT_WORTH = 0.15
_WEIGHTS = {"text": 2, "check": 2, "answer": 2, "question": 2, "above": 0.5, "below": 0.5}
# Nearly every exercise has these.
_COMMON_WORDS = frozenset(
    ("def", "return", "assert", "raise", "notimplementederror", "your", "code", "here", "exercise")
)


@dataclass(frozen=True)
class Description:
    """`traits` are what a thing is like, and `hints` only choose between equals. `ids` settle it, if both have one.

    Things of two variants are never the same, however alike they are.
    """

    traits: Mapping[str, Words]
    hints: Words = frozenset()
    ids: Mapping[str, str] = field(default_factory=dict)
    variant: str = ""


def words(*texts: str) -> Words:
    return frozenset(re.findall(r"\w+", " ".join(texts).lower())) - _COMMON_WORDS


def likeness(one: Words, other: Words, weigh: Callable[[Words], float] = len) -> float:
    shared = weigh(one & other)
    return shared / weigh(one | other) if shared else 0


def match(old: Mapping[int, Description], new: Mapping[int, Description]) -> dict[int, int]:
    """Map the key of each new thing to that of the old one which it surely is."""
    pairs: dict[int, int] = {}
    free = dict(old)
    for key, description in new.items():
        same = next((each for each in free if free[each] == description), None)
        if same is not None:
            pairs[key] = same
            del free[same]
    old = _without_shared_traits(old)
    new = _without_shared_traits(new)
    weigh = _by_rarity(old.values(), new.values())
    scores = {(key, each): _score(old[each], new[key], weigh) for key in new if key not in pairs for each in free}
    scores = {pair: score for pair, score in scores.items() if score}
    while clear := [pair for pair in scores if _leads(pair, scores)]:
        pairs.update(clear)
        taken = set(pairs.values())
        scores = {pair: score for pair, score in scores.items() if pair[0] not in pairs and pair[1] not in taken}
    return pairs


def match_lists(old: Sequence[Description], new: Sequence[Description]) -> dict[int, int]:
    return match(dict(enumerate(old)), dict(enumerate(new)))


def _without_shared_traits(things: Mapping[int, Description]) -> dict[int, Description]:
    """What several things have alike, such as a blank starter, says nothing of which is which."""
    counts = Counter((each.variant, trait) for each in things.values() for trait in each.traits.items())
    return {
        key: replace(each, traits=dict(trait for trait in each.traits.items() if counts[each.variant, trait] == 1))
        for key, each in things.items()
    }


def _by_rarity(*sides: Iterable[Description]) -> Callable[[str, Words], float]:
    """Weigh a trait's words. Those that several things have, as in "Compute the ... of the list", count little."""
    counts = Counter[tuple[str, str]]()
    for side in sides:
        counts |= Counter((name, word) for each in side for name, value in each.traits.items() for word in value)
    return lambda name, value: sum(1 / counts[name, word] ** 2 for word in value)


def _score(old: Description, new: Description, weigh: Callable[[str, Words], float]) -> float:
    if old.variant and new.variant and old.variant != new.variant:
        return 0
    names = [name for name in old.traits if old.traits[name] and new.traits.get(name)]
    total = sum(
        _WEIGHTS.get(name, 1) * likeness(old.traits[name], new.traits[name], partial(weigh, name)) for name in names
    )
    mean = total / sum(_WEIGHTS.get(name, 1) for name in names) if names else 0
    score = mean + _HINT_WORTH * len(old.hints & new.hints)
    for kind, id in old.ids.items():
        if kind in new.ids:
            return 2 + score if id == new.ids[kind] else 0
    return score if mean >= _LEAST_LIKENESS else 0


def _leads(pair: tuple[int, int], scores: Mapping[tuple[int, int], float]) -> bool:
    rivals = (other for other in scores if other != pair and (other[0] == pair[0] or other[1] == pair[1]))
    return all(scores[pair] - scores[rival] >= _LEAD for rival in rivals)

"""Find a person's answers in their copy of a lesson."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from bootcamp_build.grading.scheme import Scheme
from bootcamp_build.grading.work import Person
from bootcamp_build.labkit._workspace.delivery.merge import added_code, attempts_in, merge
from bootcamp_build.labkit._workspace.state import LARGEST_NOTEBOOK, UNMERGEABLE


def answers_in(person: Person, scheme: Scheme) -> dict[int, bytes]:
    """Return each answer by the index of the instructor's cell. Raise OSError if the notebook cannot be read."""
    path = scheme.lesson.path
    if path not in person.files:
        return {}
    data = person.read(path, LARGEST_NOTEBOOK)
    lesson = json.loads(scheme.notebooks[path])
    try:
        merged = merge(json.loads(data), lesson)
        attempts = attempts_in(merged)
        added = added_code(merged)
    except UNMERGEABLE as error:
        raise OSError(f"{path} is damaged, or is not this lesson") from error

    positions = {cell.id: position for position, cell in enumerate(scheme.starter.cells)}
    places = {index: positions[scheme.cells[index].id] for index in scheme.texts}
    changed = {
        index: attempts[places[index]]
        for task in scheme.tasks
        for index in task.cells
        if places[index] in attempts and attempts[places[index]].strip() != scheme.texts[index].starter.decode().strip()
    }
    starters = [index for task in scheme.tasks if not task.solved_copies for index in task.cells]
    untouched = {places[index]: index for index in starters if index not in changed}
    found = changed | dict(_in_place_of_starters(untouched, added))
    for task in scheme.tasks:
        for index in task.solved_copies:
            above = max((place for each, place in places.items() if each < index), default=-1)
            below = min((place for each, place in places.items() if each > index), default=len(positions))
            is_answered_above = any(places[each] == above for each in changed)
            if not is_answered_above and (texts := _between(added, above, below)):
                found[index] = "\n".join(texts)
    return {index: text.encode(errors="replace") for index, text in found.items()}


def _in_place_of_starters(
    untouched: Mapping[int, int], added: Mapping[int, Sequence[str]]
) -> Iterator[tuple[int, str]]:
    """People answer in new cells, and some editors give a cell a new id. Either way it stands beside the starter."""
    for _, pairs in groupby(enumerate(sorted(untouched)), key=lambda pair: pair[1] - pair[0]):
        row = [place for _, place in pairs]
        texts = _between(added, row[0] - 1, row[-1] + 1)
        if len(texts) == len(row):
            yield from zip((untouched[place] for place in row), texts, strict=True)
        elif texts:
            yield untouched[row[-1]], "\n".join(texts)


def _between(added: Mapping[int, Sequence[str]], above: int, below: int) -> list[str]:
    return [text for place in range(above, below) for text in added.get(place, ())]

"""Count an exercise once, in whichever variant a person did best."""

from collections.abc import Mapping, Sequence
from typing import get_args

from bootcamp_build.answers.pairing import names_as_in
from bootcamp_build.grading.examination import Mark, Sheet
from bootcamp_build.grading.scheme import Scheme


def name_alike(schemes: Sequence[Scheme]) -> None:
    """Give each variant's checks the names that they have in the first."""
    known: dict[str, dict[str, None]] = {}
    for scheme in schemes:
        earlier = known.setdefault(scheme.lesson.family, {})
        names = names_as_in(list(earlier), [check.name for check in scheme.checks])
        for check, name in zip(scheme.checks, names, strict=True):
            check.name = name
        earlier |= dict.fromkeys(names)


def as_one(sheets: Mapping[str, Sheet], schemes: Sequence[Scheme]) -> dict[str, Sheet]:
    """Take sheets by the lesson's id, and return them by its family."""
    joined: dict[str, Sheet] = {}
    for scheme in schemes:
        own = sheets[scheme.lesson.id]
        sheet = joined.setdefault(scheme.lesson.family, Sheet())
        for name, grade in own.grades.items():
            both = (sheet.grades.get(name, grade), grade)
            sheet.grades[name] = min(both, key=lambda each: get_args(Mark).index(each.mark))
        for name, score in own.scores.items():
            best = min if scheme.lesson.front.scores[name] == "lowest" else max
            sheet.scores[name] = best(sheet.scores.get(name, score), score, key=lambda each: each.value or 0)
            if sheet.scores[name] is score:
                sheet.hardware = own.hardware
    return joined

"""Decide, as a pure function of lessons and a machine, what runs on which tier and what is skipped."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bootcamp_build.book.folder import FolderLesson
from bootcamp_build.book.parameters import cell_defaults
from bootcamp_build.diagnostics import UsageError, choices, did_you_mean
from bootcamp_build.formats import yaml_source
from bootcamp_build.labkit.machine import Machine
from bootcamp_build.labkit.tiers import first_fit, why_not
from bootcamp_build.model.book import Book, Lesson
from bootcamp_build.model.schema import Tier, plain_value
from bootcamp_build.run.options import RunOptions


@dataclass(frozen=True)
class LessonPlan:
    """`tier` is None if the lesson is skipped. `reason` is empty only on the lesson's first tier."""

    lesson: Lesson
    tier: Tier | None
    reason: str = ""
    params: Mapping[str, Any] = field(default_factory=dict)


def plan(
    lessons: Sequence[Lesson],
    machines: Mapping[str, Sequence[Machine]],
    options: RunOptions,
    variables: Mapping[str, Mapping[str, str]],
) -> list[LessonPlan]:
    """Choose each lesson's tier and parameters. `machines` and `variables` are by lab, as environments are."""
    params = sorted({name for lesson in lessons for name in (*lesson.params, *cell_defaults(lesson))})
    tiers = [tier.name for lesson in lessons for tier in lesson.tiers]
    faults = [
        f"no chosen lesson has a parameter '{name}'; {did_you_mean(name, params, f'they have {choices(params)}')}"
        for name in options.params
        if name not in params
    ]
    if options.tier is not None and options.tier not in tiers:
        fix = did_you_mean(options.tier, tiers, f"they have {choices(tiers)}")
        faults.append(f"no chosen lesson has a tier '{options.tier}'; {fix}")
    if faults:
        raise UsageError(*faults)
    return [_plan_one(lesson, machines[lesson.lab_id], options, variables[lesson.lab_id]) for lesson in lessons]


def variables_by_lab(book: Book, runner: str) -> dict[str, Mapping[str, str]]:
    """Return the variables among which a lesson's secrets are looked for."""
    return {lab.id: {**os.environ, **book.secrets_for(lab.environment, runner)} for lab in book.labs}


def _plan_one(lesson: Lesson, machines: Sequence[Machine], options: RunOptions, env: Mapping[str, str]) -> LessonPlan:
    if isinstance(lesson, FolderLesson) and (lesson.skip_reason or lesson.fault):
        return LessonPlan(lesson, None, lesson.skip_reason or "it cannot be read")
    offered = [tier.for_labkit() for tier in lesson.tiers]
    # A lesson that names no tiers has nothing for --tier to choose between.
    is_forced = options.tier is not None and bool(lesson.front.tiers)
    allowed = [tier for tier in offered if not is_forced or tier["name"] == options.tier]
    if not allowed:
        return LessonPlan(lesson, None, f"it has no tier {options.tier}")
    if (chosen := first_fit(allowed, machines, env)) is None:
        return LessonPlan(lesson, None, "; ".join(why_not(tier, machines, env) for tier in allowed))

    tier = lesson.tiers[offered.index(dict(chosen))]
    defaults = dict.fromkeys(lesson.params) | cell_defaults(lesson) | lesson.front.params | tier.params
    params = {name: _typed(name, value, defaults[name]) for name, value in options.params.items() if name in defaults}
    if chosen is offered[0] or isinstance(lesson, FolderLesson):
        return LessonPlan(lesson, tier, "", params)
    cause = f"--tier {tier.name} was given" if is_forced else why_not(offered[0], machines, env)
    omits = tier.omits or f"what only tier {offered[0]['name']} does"
    return LessonPlan(lesson, tier, f"omits {omits.rstrip('.')}; {cause}", params)


def _typed(name: str, value: Any, default: Any) -> Any:
    try:
        is_yaml = isinstance(value, str) and not isinstance(default, str)
        return plain_value(yaml_source.parse_value(value) if is_yaml else value)
    except ValueError as error:
        raise UsageError(f"-p {name}={value}: {error}") from error

"""labs/LAB/reference.json: the figures that `--record` saves and `measured()` prints."""

import json
import re
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field

from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.formats.yaml_source import Model, YamlDocument
from bootcamp_build.labkit.claims import format_figure
from bootcamp_build.model.results import Claim, LessonResult, relative_change

FILE_NAME = "reference.json"
# With no history to show its noise, a figure has drifted once it is this far from the one before.
DRIFT = 0.10


class Figure(BaseModel, frozen=True):
    value: float
    unit: str = ""
    tier: str
    hardware: str
    versions: dict[str, str] = {}
    date: str
    params: dict[str, Any] = {}

    def __str__(self) -> str:
        return f"{format_figure(self.value, self.unit)} ({self.hardware})"

    def change_in(self, result: LessonResult, claim: Claim) -> float | None:
        """Return a claim's relative change from this figure, or None if the two were not measured alike."""
        is_alike = (self.tier, self.params, self.unit) == (result.tier, result.params, claim.unit)
        if claim.value is None or not is_alike or not is_same_hardware(self.hardware, result.hardware):
            return None
        return relative_change(self.value, claim.value)


class Reference(BaseModel, frozen=True):
    """Recorded figures, by lesson name and then by claim name."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    lessons: dict[str, dict[str, Figure]] = {}

    def to_json(self) -> bytes:
        """Give each figure one line, so that a new recording reads as a short diff."""
        lessons = []
        for lesson, figures in self.lessons.items():
            lines = [
                f"   {_one_line(name)}: {_one_line(each.model_dump(exclude_defaults=True))}"
                for name, each in figures.items()
            ]
            lessons.append(f"  {_one_line(lesson)}: {{\n" + ",\n".join(lines) + "\n  }")
        text = '{\n "schema": 1,\n "lessons": {\n' + ",\n".join(lessons) + "\n }\n}\n"
        return text.encode(errors="replace")


def _one_line(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def figures_of(result: LessonResult) -> dict[str, Figure]:
    run = {"tier": result.tier, "hardware": result.hardware, "versions": result.versions, "date": result.date}
    return {
        claim.name: Figure.model_validate(
            run | {"value": float(f"{claim.value:.6g}"), "unit": claim.unit, "params": result.params}
        )
        for claim in result.measured.values()
    }


def is_same_hardware(one: str, other: str) -> bool:
    """Compare two names of hardware, which firmware, drivers and hypervisors each spell in their own way."""
    return _model_words(one) == _model_words(other)


def parse(text: str, file: str, model: type[Model]) -> Model:
    """Parse one of the JSON files that `--record` writes."""
    fix = "restore the file, or delete it and run `bootcamp run --record`"
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        if text.startswith("version https://git-lfs"):
            raise SourceError(Diagnostic(file, 1, "this is a Git LFS pointer", "run `git lfs pull`")) from error
        raise SourceError(Diagnostic(file, error.lineno, f"not valid JSON: {error.msg}", fix)) from error
    if not isinstance(data, dict):
        raise SourceError(Diagnostic(file, 1, "not a file of recorded figures", fix))
    return YamlDocument(data, {(): (file, 1)}).validate(model)


@cache
def _model_words(name: str) -> list[str]:
    name = re.sub(r"\((r|tm)\)|[®™]|\b(\d+-cores?|\d+th gen|cpu|processor|nvidia|tesla)\b", " ", name.casefold())
    # A clock rate adds nothing to a model's number, but is all that tells some virtual processors apart.
    model, _, clock = name.partition("@")
    has_number = re.search(r"\d", re.sub(r"^\s*\d+ nodes", "", model))
    return re.findall(r"[^\W_]+", model if has_number else f"{model} {clock}")

"""labs/LAB/reference.json: the figures that `--record` saves and `measured()` prints."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field

from bootcamp_build.book.yaml_source import YamlDocument
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.labkit.claims import format_figure

FILE_NAME = "reference.json"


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


class Reference(BaseModel, frozen=True):
    """Figures by the lesson's name, then by the claim's."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    lessons: dict[str, dict[str, Figure]] = {}


def parse(text: str, file: str) -> Reference:
    fix = "restore the file, or delete it and run `bootcamp run --record`"
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise SourceError(Diagnostic(file, error.lineno, f"not valid JSON: {error.msg}", fix)) from error
    if not isinstance(data, dict):
        raise SourceError(Diagnostic(file, 1, "not a file of recorded figures", fix))
    return YamlDocument(data, {(): (file, 1)}).validate(Reference)

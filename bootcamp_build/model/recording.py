"""labs/LAB/NAME.recording.json: a lesson's outputs as `--record` kept them."""

import base64
from typing import Literal

from pydantic import Base64Bytes, BaseModel, Field

from bootcamp_build.labkit._system.files import to_json
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.results import Execution, LessonResult
from bootcamp_build.model.schema import LabPath
from bootcamp_build.model.uses import Uses

SUFFIX = ".recording.json"


class RecordedOutput(BaseModel, frozen=True, extra="allow"):
    output_type: Literal["stream", "display_data", "execute_result", "error"]


class RecordedCell(BaseModel, frozen=True):
    execution_count: int | None = None
    outputs: list[RecordedOutput] = []


class Recording(BaseModel, frozen=True):
    """`cells` are the author's code cells, in order. `generated` has ours by id, since another release may add some.

    Without `uses`, as in the first recordings, any change to the `fingerprint` counts.
    """

    schema_version: Literal[1] = Field(default=1, alias="schema")
    fingerprint: dict[str, str]
    uses: Uses | None = None
    result: LessonResult
    image: str = ""
    packages: list[str] = []
    generated: dict[str, RecordedCell] = {}
    cells: list[RecordedCell] = []
    artifacts: dict[LabPath, Base64Bytes] = {}
    withheld: dict[str, str] = {}

    @classmethod
    def of(cls, execution: Execution, code: list[Cell], fingerprint: dict[str, str]) -> "Recording":
        """Make a recording. `code` are the code cells of the page that ran."""
        runs = list(zip(code, execution.runs, strict=True))
        cells = {
            "generated": {cell.id: run for cell, run in runs if cell.is_generated},
            "cells": [run for cell, run in runs if not cell.is_generated],
            "artifacts": {path: base64.b64encode(data) for path, data in execution.artifacts.items()},
            "withheld": execution.withheld,
        }
        machine = {"image": execution.image, "packages": execution.packages}
        return cls.model_validate({"fingerprint": fingerprint, "result": execution.result, **machine, **cells})

    def execution(self, code: list[Cell]) -> Execution:
        """Return the recorded run, with an item for each of these code cells of the solutions edition."""
        authors = iter(self.cells)
        found = (self.generated.get(cell.id) if cell.is_generated else next(authors, None) for cell in code)
        runs = [(each or RecordedCell()).model_dump() for each in found]
        return Execution(self.result, runs, self.artifacts, self.packages, self.image, self.withheld)

    def to_json(self) -> bytes:
        return to_json({"schema": 1, **self.model_dump(mode="json", exclude_defaults=True)})

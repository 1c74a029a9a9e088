"""Clear what a run printed and wrote: of secrets as soon as it ends, and of answers and its author when it is shown."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bootcamp_build.answers import LEAK
from bootcamp_build.diagnostics import Diagnostic, without_colour
from bootcamp_build.gate.clearance import HOLDS_AN_ANSWER, NAMES_THE_AUTHOR, Gate
from bootcamp_build.gate.texts import PICTURES, Value, map_texts
from bootcamp_build.labkit._system.files import Files, write_atomically
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.pages import Page
from bootcamp_build.model.results import CellRun, Execution, LessonResult

Output = Mapping[str, Any]

# A script's traceback, a warning of Python's, and a message of a compiler.
_QUOTES_SOURCE = re.compile(r"Traceback \(most recent call last\)|[:(]\d+\)?:.*(Warning|warning|error)")
_FAILED_HERE = {"output_type": "stream", "name": "stderr", "text": "The run failed at this cell.\n"}
_PICTURE_WITHHELD = {"text/plain": "This picture is withheld, since its file holds something private."}


def without_secrets(gate: Gate, value: Value) -> Value:
    def mask(text: str) -> str:
        # A highlighter may have put colours in the middle of a secret.
        is_split = "\x1b" in text and gate.secrets.name_in(without_colour(text), is_output=True)
        return gate.secrets.mask_output(without_colour(text) if is_split else text)

    return map_texts(value, mask)


def kept_files(gate: Gate, files: Files) -> tuple[dict[str, bytes], dict[str, str]]:
    """Return the output files that may be kept, and for each other, why it is withheld."""
    reasons = {name: gate.why_withheld(name, data, is_output=True) for name, data in files.items()}
    withheld = {name: reason for name, reason in reasons.items() if reason}
    return {name: data for name, data in files.items() if name not in withheld}, withheld


def mask_in_place(gate: Gate, folder: Path) -> None:
    """Mask the worker's own files in a folder that is kept for the author, since they quote the lesson's output."""
    for path in folder.iterdir() if gate.secrets and folder.is_dir() else ():
        if path.is_file():
            text = path.read_text(errors="replace")
            if gate.secrets.name_in(text, is_output=True):
                write_atomically(path, gate.secrets.mask_output(text).encode())


def reported(gate: Gate, result: LessonResult) -> LessonResult:
    """Return a result for reports and the terminal. In CI, both are public."""
    texts = {name: getattr(result, name) for name in ("reason", "warnings", "cell", "output", "first_failure")}
    return without_secrets(gate, replace(result, **map_texts(texts, gate.answers.hide)))


def public_run(gate: Gate, run: CellRun) -> CellRun:
    """Return a cell's outputs with no secret, no author, and no answer in a traceback."""
    outputs = [_public_output(gate, output) for output in run["outputs"]]
    return map_texts(without_secrets(gate, {**run, "outputs": outputs}), gate.author.mask_output)


def public_execution(gate: Gate, execution: Execution, solved: Page) -> Execution:
    """Return all of a run that a site, a deck or a recording may hold. `find_leaks` says if that may go."""
    assert solved.lesson
    # Under a stub, the solved cell's output would be the answer.
    shown = {cell.id for cell in solved.lesson.cells["attendee"] if "exercise" not in cell.tags}
    runs = []
    for cell, run in zip(solved.code, execution.runs, strict=False):
        has_raised = any(output["output_type"] == "error" for output in run["outputs"])
        if cell.id not in shown and not cell.is_generated:
            runs.append({**run, "outputs": []})
        elif not execution.result.ran and (has_raised or cell.text == execution.result.cell):
            runs.append({**run, "outputs": [_FAILED_HERE]})
        else:
            runs.append(dict(public_run(gate, run)))

    kept, withheld = kept_files(gate, execution.artifacts)
    artifacts = {}
    for name, data in kept.items():
        if gate.holds_an_answer(data):
            withheld[name] = HOLDS_AN_ANSWER
        elif (masked := gate.without_author(data, is_output=True)) is None:
            withheld[name] = NAMES_THE_AUTHOR
        else:
            artifacts[name] = masked
    # An error's message may hold what a solved cell computed.
    result = map_texts(reported(gate, replace(execution.result, first_failure=None)), gate.author.mask_output)
    return replace(
        execution, result=result, runs=runs, artifacts=artifacts, withheld={**execution.withheld, **withheld}
    )


def find_leaks(gate: Gate, cells: Sequence[Cell], runs: Mapping[str, CellRun]) -> Iterator[Diagnostic]:
    """Report each of the attendee's cells whose output shows an answer. Only the author can say what it should show."""
    fix = "tag the cell `solution`, or do not print the solved code"
    for cell in cells:
        if gate.answers and cell.id in runs and "exercise" not in cell.tags:
            text = _text_of(runs[cell.id])
            solution = gate.answers.report(text)
            if solution:
                yield cell.finding(f"this cell's output gives away the solution at {solution.place}", fix, LEAK)
            elif gate.answers.has_marker(text):
                yield cell.finding("this cell's output shows a solution", fix, LEAK)


def shows_an_answer(gate: Gate, run: CellRun) -> bool:
    text = _text_of(public_run(gate, run))
    return bool(gate.answers.find(text)) or gate.answers.has_marker(text)


def _text_of(run: CellRun) -> str:
    return without_colour("\n".join(map(_readable_text, run["outputs"])))


def _public_output(gate: Gate, output: Output) -> Output:
    if output["output_type"] == "error" or _QUOTES_SOURCE.search("".join(output.get("text", ""))):
        return {
            key: each if key == "output_type" else map_texts(each, gate.answers.hide) for key, each in output.items()
        }
    for kind in output.get("data", {}).keys() & PICTURES:
        picture = base64.b64decode("".join(output["data"][kind]) + "==")
        if gate.why_withheld("", picture) or not gate.without_author(picture, is_output=False):
            return {**output, "data": _PICTURE_WITHHELD}
    return output


def _readable_text(output: Output) -> str:
    pieces = ["".join(output.get("text", "")), output.get("evalue", ""), *output.get("traceback", ())]
    for kind, data in output.get("data", {}).items():
        if kind not in PICTURES:
            pieces.append("".join(data) if isinstance(data, list) and "json" not in kind else str(data))
    return "\n".join(pieces)

"""Judge what a worker saw."""

import re
import shutil
import signal
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bootcamp_build.diagnostics import CRASH_MESSAGE, CRASH_STATUS, without_colour
from bootcamp_build.formats.names import KEEP_FILE
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.runs import without_secrets
from bootcamp_build.gpu import known_errors
from bootcamp_build.labkit._system.files import digest_of
from bootcamp_build.labkit.claims import with_unit
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.results import Claim, Execution, LessonResult, Status
from bootcamp_build.run.artifacts import collect_artifacts
from bootcamp_build.run.causes import quote_error
from bootcamp_build.run.jobs import Job
from bootcamp_build.run.runners.runner import FinishedJob
from bootcamp_build.run.worker.error_lines import program_errors
from bootcamp_build.run.worker.protocol import UNSEEN, WORKSPACE, SupervisorResult, WorkerResult, read_progress

_CLAIM = TypeAdapter(Claim)
_OUTPUT_LINES = 25
_WHOLE_OUTPUT = 10_000
_FULL_DISK_BYTES = 100_000_000
_CHANGED_DATA = "this lesson, or one running beside it, changed data/{}, which all share; write elsewhere"


@dataclass(frozen=True)
class _Fault:
    """`cell` counts code cells; it is None for a fault of the lesson as a whole."""

    problem: str
    cell: int | None = None
    line: int | None = None
    status: Status = "failed"
    output: str = ""


def judge(finished: FinishedJob, gate: Gate, changed_data: Sequence[str] = ()) -> Execution:
    """Give a lesson its status. `changed_data` names the data sets that changed while it ran."""
    job = finished.job
    folder = finished.folder
    # First of all, since a message may quote only a part of a secret.
    outcome = without_secrets(gate, WorkerResult.read(folder))
    supervision = SupervisorResult.read(folder)
    lab = folder / WORKSPACE / job.unit.copy.lab
    cells = outcome.cells if outcome else []
    is_solved = not job.is_starter and not job.unit.submission
    artifacts, withheld = collect_artifacts(lab, job.outputs if is_solved else (), gate)
    refused = [f"the output {name} is not kept, since {reason}" for name, reason in withheld.items()]
    usage = supervision.gpu if supervision else None
    result = LessonResult(
        id=job.unit.id,
        status="reduced" if job.plan.reason else "passed",
        tier=job.tier.name,
        seconds=round(outcome.seconds, 2) if outcome else 0.0,
        reason=job.plan.reason,
        claims=[Claim(**claim) for cell in cells for claim in cell["claims"]],
        warnings=[*_warnings(job, cells, usage), *refused, *finished.warnings],
        hardware=finished.hardware,
        versions=job.host.versions(finished.driver),
        date=datetime.now(UTC).date().isoformat(),
        params=job.plan.params,
        gpu=usage,
    )
    if finished.fault:
        faults = [_Fault(finished.fault, read_progress(folder), status="error", output=finished.log)]
    elif outcome is None:
        faults = [_lost_worker(job, folder, supervision, finished.log)]
    elif job.unit.submission:
        faults = list(_early_ending(job, outcome))
    else:
        in_cells = _solution_faults(job, outcome, lab) if is_solved else _starter_faults(job, cells)
        faults = [*_early_ending(job, outcome), *in_cells]
        faults += [_Fault(_CHANGED_DATA.format(name)) for name in changed_data]
    runs = [{"execution_count": cell["execution_count"], "outputs": _apply_returns(cell["outputs"])} for cell in cells]
    if job.unit.submission:
        runs = [_graded_run(index, *pair) for index, pair in enumerate(zip(job.unit.cells, cells, strict=False))]
    if faults:
        result = _failed(result, job, faults, runs, folder)
    elif job.is_starter:
        result = replace(
            result, checks_proven=sum("check" in cell.tags and _runs_on_tier(cell, job) for cell in job.cells)
        )
    return Execution(without_secrets(gate, result), runs, artifacts, withheld=withheld)


def _graded_run(index: int, cell: Cell, seen: Mapping[str, Any]) -> dict[str, Any]:
    """A submission's cells may fail. Keep why each did, at which line, what it claimed, and a digest of its text."""
    fault = _raised(index, cell, seen) if _is_unexpected(cell, seen) else _Fault("")
    claims = [asdict(claim) for claim in map(_CLAIM.validate_python, seen["claims"]) if claim.applies]
    failure = fault.problem.removesuffix(f"; {UNSEEN}") or ("it failed" if fault.cell is not None else "")
    outputs = (each for each in seen["outputs"] if each.get("name") != "stderr")
    texts = ("".join(each.get("text") or each.get("data", {}).get("text/plain", "")) for each in outputs)
    shown = digest_of("".join(texts).split())
    return {"outputs": [], "failure": failure, "line": fault.line, "claims": claims, "shown": shown}


def _failed(
    result: LessonResult, job: Job, faults: Sequence[_Fault], runs: Sequence[Mapping[str, Any]], folder: Path
) -> LessonResult:
    first = faults[0]
    cell = None if first.cell is None else job.unit.cells[first.cell]
    printed = _text(runs[first.cell]["outputs"]) if first.cell is not None and first.cell < len(runs) else ""
    output = f"{printed}\n{first.output}".strip()
    reason = "; ".join(fault.problem for fault in faults[:5])
    status = first.status
    known = known_errors.explain(f"{reason}\n{output}")
    if known:
        reason += f"; cause: {known.cause}; fix: {known.fix}"
    elif _is_disk_full(output, folder):
        reason = f"the disk is full ({reason}); free some space, or run `bootcamp prune`"
        status = "error"
    return replace(
        result,
        status=status,
        reason=reason,
        source=job.unit.source,
        line=first.line or (cell.source_line() if cell else 1),
        cell=cell.text if cell else None,
        output="\n".join(line[:500] for line in output.split("\n")[-_OUTPUT_LINES:]),
        folder=str(folder / WORKSPACE / job.unit.copy.lab),
    )


def _lost_worker(job: Job, folder: Path, supervision: SupervisorResult | None, log: str) -> _Fault:
    cell = read_progress(folder)
    if supervision and supervision.overdue:
        return _Fault(_timed_out(job), cell)
    if supervision and supervision.status == CRASH_STATUS:
        return _Fault(
            f"{CRASH_MESSAGE}: the worker crashed; please report its output", cell, status="error", output=log
        )
    how = _how_it_ended(supervision.status) if supervision else "was lost"
    return _Fault(f"the worker {how} before the lesson ended", cell, status="error", output=log)


def _early_ending(job: Job, outcome: WorkerResult) -> Iterator[_Fault]:
    last = len(outcome.cells) - 1
    if outcome.ending == "no-kernel":
        yield _Fault("the kernel did not start; check that ipykernel works here", status="error", output=outcome.detail)
    elif outcome.ending == "timeout":
        yield _Fault(_timed_out(job), last)
    elif outcome.ending == "died" and not outcome.cells[last]["error"]:
        hint = " (the system does that when memory runs out)" if outcome.exit_status == -signal.SIGKILL else ""
        yield _Fault(f"the kernel {_how_it_ended(outcome.exit_status)}{hint}", last, output=outcome.detail)
    elif outcome.ending == "died" and (job.is_starter or job.unit.submission or job.unit.cells[last].may_raise):
        yield _Fault(f"the kernel {_how_it_ended(outcome.exit_status)}", last, output=outcome.detail)


def _solution_faults(job: Job, outcome: WorkerResult, lab: Path) -> Iterator[_Fault]:
    pairs = list(enumerate(zip(job.unit.cells, outcome.cells, strict=False)))
    errors = [_raised(index, cell, seen) for index, (cell, seen) in pairs if _is_unexpected(cell, seen)]
    yield from errors
    for index, (cell, seen) in pairs:
        for claim in (Claim(**claim) for claim in seen["claims"] if not claim["ok"]):
            line = next((number for number, text in cell.lines if claim.name in text), None)
            bounds = f", but the lesson claims {claim.bounds}" if claim.bounds else ""
            figure = claim.figure if claim.value is None else with_unit(f"{claim.value:.6g}", claim.unit)
            yield _Fault(f"the claim '{claim.name}' is out of bounds: it is {figure}{bounds}", index, line)
    deleted = outcome.cells and outcome.cells[-1]["deleted"]
    if deleted:
        index = next(index for index, (_, seen) in pairs if deleted[0] in seen["deleted"])
        yield _Fault(f"the lesson deleted {', '.join(deleted[:5])}, which the lab ships", index)
    if outcome.ending == "finished" and not errors:
        yield from (
            _Fault(f"the declared output {path} was not made") for path in job.outputs if not _was_made(lab / path)
        )


def _was_made(output: Path) -> bool:
    """A folder that was shipped empty, and still is, was not made by the lesson."""
    return output.exists() and not (output.is_dir() and [each.name for each in output.iterdir()] == [KEEP_FILE])


def _starter_faults(job: Job, cells: Sequence[Mapping[str, Any]]) -> Iterator[_Fault]:
    """Find the checks that pass. Any cell may fail for want of a solution, but each check must."""
    for index, (cell, seen) in enumerate(zip(job.unit.cells, cells, strict=False)):
        if "check" in cell.tags and _runs_on_tier(cell, job) and not seen["error"]:
            has_steps = any(each.steps for each in job.unit.cells[: index + 1])
            start = "the file as it is before this step" if has_steps else "the untouched starter"
            yield _Fault(f"this check passes on {start}, so it proves nothing; make it stricter", index)


def _warnings(job: Job, cells: Sequence[Mapping[str, Any]], usage: Mapping[str, float] | None) -> Iterator[str]:
    if not job.unit.has_guessed_tiers and usage and not usage["peak_utilisation"] and not usage["peak_memory_mib"]:
        yield f"tier {job.tier.name} needs a GPU, but the lesson never touched it"
    for cell in job.unit.cells:
        if cell.is_skipped:
            yield f"the cell at line {cell.source_line()} is not run, so it is not proven"
    # A starter's cells may fail for want of a solution.
    if not job.is_starter:
        for cell, seen in zip(job.unit.cells, cells, strict=False):
            yield from (f"line {_source_line(cell, each['line'] or 1)}: {each['problem']}" for each in seen["warnings"])
    tiers = {tier.name for tier in job.unit.tiers}
    for claim in (claim for cell in cells for claim in cell["claims"]):
        if claim["tiers"] is not None and not tiers & set(claim["tiers"]):
            yield f"the claim '{claim['name']}' names no tier of this lesson, so it is never checked"
    yield from job.unit.warnings


def _runs_on_tier(cell: Cell, job: Job) -> bool:
    return not cell.is_skipped and (not cell.tiers or job.tier.name in cell.tiers)


def _is_unexpected(cell: Cell, seen: Mapping[str, Any]) -> bool:
    return bool(seen["error"]) and not cell.may_raise


def _raised(index: int, cell: Cell, seen: Mapping[str, Any]) -> _Fault:
    error = seen["error"]
    message, _, details = without_colour(error["evalue"] or "").strip().partition("\n")
    message = message[:300]
    if error["ename"] in ("CommandError", "CalledProcessError"):
        printed = "".join(output.get("text", "") for output in seen["outputs"])
        own = error.get("output") or ""
        # Of a long output the error holds only the end, and a compiler's first error is the one that matters.
        quote = quote_error(own if 0 < len(own) < _WHOLE_OUTPUT else f"{printed}\n{own}")
    else:
        quote = next(iter(program_errors(details)), "")
    if quote:
        message += f": {quote}"
    problem = message if error["ename"] in ("CommandError", "") else f"{error['ename']}: {message}".rstrip(": ")
    line = _source_line(cell, error["line"] or 1)
    if error.get("is_unseen"):
        return _Fault(f"{problem}; {UNSEEN}", index, line, output=error["output"])
    return _Fault(problem, index, line)


def _source_line(cell: Cell, line: int) -> int:
    """Map IPython's line to the author's. It drops leading blank lines, and joins continued `!` and `%` lines."""
    lines = list(cell.lines[1:] if cell.tiers and cell.text.partition("\n")[2].startswith("%%") else cell.lines)
    numbers: list[int] = []
    is_continued = False
    for number, text in lines:
        if not is_continued and (numbers or text.strip()):
            numbers.append(number)
        is_continued = text.endswith("\\") and (is_continued or bool(re.match(r"\s*([\w, ]+=\s*)?[!%]", text)))
    return numbers[min(line, len(numbers)) - 1] if numbers else cell.source_line()


def _timed_out(job: Job) -> str:
    return f"timed out after {job.unit.timeout:g} s; fix the cell, or raise the lesson's timeout"


def _how_it_ended(status: int | None) -> str:
    if status is None:
        return "died"
    names = {-number: number.name for number in signal.Signals}
    return f"was killed by {names[status]}" if status in names else f"exited with status {status}"


def _is_disk_full(output: str, folder: Path) -> bool:
    is_low = folder.exists() and shutil.disk_usage(folder).free < _FULL_DISK_BYTES
    return "Disk quota exceeded" in output or (is_low and ("No space left" in output or not output))


def _apply_returns(outputs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Apply carriage returns as a terminal would, so that a progress bar keeps only its last state."""
    return [
        output | {"text": "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output["text"].split("\n"))}
        if "\r" in output.get("text", "")
        else output
        for output in outputs
    ]


def _text(outputs: Sequence[Mapping[str, Any]]) -> str:
    # A traceback goes last even if the end of a capped stream was sent after it.
    printed = [output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs]
    frames = [frame for output in outputs for frame in output.get("traceback", ())]
    return without_colour("\n".join(filter(None, ["".join(printed).rstrip("\n"), *frames])))

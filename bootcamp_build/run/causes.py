"""Say why a lesson failed: quote the error behind a failed command, and name the cause that failures share."""

import re

from bootcamp_build.diagnostics import without_colour
from bootcamp_build.gpu import known_errors
from bootcamp_build.model.results import LessonResult
from bootcamp_build.run.worker.error_lines import program_errors, tracebacks
from bootcamp_build.run.worker.protocol import UNSEEN

# These only pass on that another process failed.
_MESSENGERS = re.compile(r"[\w.]*(ChildFailedError|CalledProcessError|ProcessRaisedException|BrokenPipeError)")
_COMPLAINT = re.compile(
    r"^(\S+: .*\b(error|cannot|can't|no such|denied|bad|unbound|invalid)\b|error\b|fatal\b).*", re.I | re.M
)
_BEFORE_QUOTE = re.compile(r".*?(?:` (?:exited with status \d+|was killed by \w+)|exit status \d+\.?): (?=.)")
# Each kind of cause, and its wording. Group 1 is what tells two of a kind apart.
_KINDS = (
    (r"No module named '?(\w+)", "no module named {}"),
    (r"([^\s:]+): (?:command )?not found|no program named (\S+)", "no program named {}"),
    (r"make(?:\[\d+\])?: ([^\s:]+): No such file|sh: line \d+: ([^\s:]+): No such file", "no program named {}"),
    (r"(undefined reference to \S+)", "{}"),
    (r"(?:^|: )(?:fatal |catastrophic )?error(?: #[\w-]+)?: (.+)", "error: {}"),
)
_ONE_OFFS = (
    (r"[\u2018\u2019]", "'"),
    (r" \(first use in this function\)|; did you mean .*|\. Did you mean.*| \(in a thread\)", ""),
    (r"^its output shows [^:]*: |^\S*sh: (line )?\d+: |^(\w+\.)+(?=\w+: )", ""),
    (r"(?<![\w.])/(?:[^\s/'\"]+/)+", ""),
    (r"0x[0-9a-f]{6,}", "0x..."),
    (r" \(\S+, line \d+\)$", ""),
)


def quote_error(output: str) -> str:
    """Return the line of a failed command's output that best says why it failed, or "" if none does."""
    output = without_colour(output)
    raised = sorted((each.exception for each in tracebacks(output)), key=lambda line: not _MESSENGERS.match(line))
    errors = program_errors(output)
    # Python fails after the compiler that it ran, and make after the Python that it ran.
    ranked = [*(each for each in errors if "***" not in each), *raised[-1:], *errors]
    ranked += [found[0].strip() for found in _COMPLAINT.finditer(output[-4000:])][-1:]
    return next(iter(ranked), "")[:300]


def cause_of(result: LessonResult) -> str:
    """Return a short text that is equal for failures with one cause, wherever they happened. "" if nothing failed."""
    if result.status not in ("failed", "error"):
        return ""
    known = known_errors.explain(f"{result.reason}\n{result.output or ''}")
    if known:
        return known.cause
    if result.reason.startswith("timed out after"):
        return "timed out"
    before = _BEFORE_QUOTE.match(result.reason)
    cause = result.reason[before.end() :] if before else result.reason
    cause = cause.replace(f"; {UNSEEN}", "")
    for pattern, wording in _KINDS:
        found = re.search(pattern, cause)
        if found:
            cause = wording.format(found[found.lastindex or 0])
            break
    for pattern, replacement in _ONE_OFFS:
        cause = re.sub(pattern, replacement, cause)
    return cause[:200]

"""Register rules, run them, and apply the author's severity settings and `bootcamp: ignore` comments."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from bootcamp_build.answers import DOUBT, LEAK
from bootcamp_build.diagnostics import Diagnostic, Severity, SourceError, choices, did_you_mean, in_order
from bootcamp_build.folder.settings import SETTINGS_FILE
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats.names import MAX_FILE_BYTES
from bootcamp_build.formats.text import as_text

# It takes a `BookTree` if its scope is the book, and otherwise any `Tree`.
Check = Callable[[Any], Iterable[Diagnostic]]
Scope = Literal["book", "folder", "both"]
# Each stage includes those before it: any command that reads a book, `build`, `check`, and `check --urls`.
Stage = Literal["read", "build", "check", "urls"]

# Advice that is for those who ask.
_OFF = {"image-alt": "off"}
# On public courses, few of these rules' findings were worth acting on. A book tells us more, and keeps them on.
OFF_IN_FOLDERS = (
    "absolute-path", "base-mismatch", "doubtful-link", "fixed-host", "fixed-partition", "fixed-port",
    "invalid-notebook", "no-footer", "orphan-notebook", "saved-error", "undefined-name", "unlinked-file", "unseeded",
    "unused-name",
)  # fmt: skip
# Only `check` fails on it, whatever its level, since the cure is to build and record.
STALE_RECORDING = "stale-recording"
_IGNORE_COMMENT = re.compile(r"bootcamp: *ignore(-file)? +([a-z][a-z, -]*)")

RULES: dict[str, Severity] = {}
ALWAYS_FATAL: set[str] = set()
_CHECKS: dict[Check, tuple[Scope, Stage]] = {}


def rule(
    severities: Mapping[str, Severity], scope: Scope = "both", stage: Stage = "build", always_fatal: Iterable[str] = ()
) -> Callable[[Check], Check]:
    """Register a function that finds violations. `severities` maps the id of each of its rules to the default.

    An error stops `build`, `site` and `export`. One whose id is in `always_fatal` stops the other commands too.
    """

    def register(check: Check) -> Check:
        RULES.update(severities)
        ALWAYS_FATAL.update(always_fatal)
        _CHECKS[check] = scope, stage
        return check

    return register


def run_checks(tree: Tree, up_to: Stage) -> list[Diagnostic]:
    """Run the rules of this stage and the earlier ones, and return their findings, not yet graded."""
    scopes = ("both", tree.scope)
    stages = get_args(Stage)[: get_args(Stage).index(up_to) + 1]
    checks = [check for check, (scope, stage) in _CHECKS.items() if scope in scopes and stage in stages]
    return [finding for check in checks for finding in check(tree)]


def find_unknown(settings: Mapping[str, str], file: str = "book.yml") -> list[Diagnostic]:
    known = sorted(RULES)
    fixes = {name: did_you_mean(name, known, f"use {choices(known)}") for name in settings if name not in known}
    return [Diagnostic(file, 0, f"there is no rule '{name}'", fix, "unknown-rule") for name, fix in fixes.items()]


def levels_of_folder(settings: Mapping[str, str]) -> Mapping[str, str]:
    """Return the `rules:` of a plain folder, over its defaults."""
    faults = find_unknown(settings, SETTINGS_FILE)
    if faults:
        raise SourceError(*faults)
    return {**dict.fromkeys(OFF_IN_FOLDERS, "off"), **settings}


def grade(findings: Iterable[Diagnostic], settings: Mapping[str, str], root: Path) -> list[Diagnostic]:
    """Set each finding's severity, and drop those that are switched off or ignored by a comment."""

    @cache
    def ignored_in(file: str) -> set[tuple[str, int | None]]:
        path = root / file
        text = as_text(path.read_bytes()) if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES else None
        found: set[tuple[str, int | None]] = set()
        for match in _IGNORE_COMMENT.finditer(text or ""):
            line = match.string.count("\n", 0, match.start()) + 1
            lines = [None] if match[1] else [line, line + 1]
            named = re.findall(r"[a-z]+(?:-[a-z]+)*", match[2])
            # Text that is no leak is no doubtful one either.
            found |= {(rule, each) for rule in [*named, *[DOUBT] * (LEAK in named)] for each in lines}
        return found

    settings = {**_OFF, **settings}
    levels = ((finding, settings.get(finding.rule, RULES[finding.rule])) for finding in findings)
    return in_order(
        replace(finding, severity="error" if level == "error" else "warning")
        for finding, level in levels
        if level != "off" and not {(finding.rule, None), (finding.rule, finding.line)} & ignored_in(finding.file)
    )

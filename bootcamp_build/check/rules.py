"""Each rule's id and severity, which `rules:` in book.yml can change, and the comments that silence one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from bootcamp_build.book import yaml_source
from bootcamp_build.book.schema import RuleSettings
from bootcamp_build.book.sources import MAX_FILE_BYTES, SourceReader, as_text
from bootcamp_build.diagnostics import Diagnostic, Severity, SourceError, choices, did_you_mean, in_order

_ERRORS = ("dead-link", "dead-anchor", "dead-url", "solution-leak", "unreadable-notebook", "token-off")
_WARNINGS = (
    "doubtful-link", "image-alt", "unlinked-file", "orphan-notebook", "no-footer", "invalid-notebook",
    "absolute-path", "fixed-port", "fixed-host", "fixed-partition", "total-gpus", "base-mismatch",
    "unseeded", "unexpanded-variable", "undefined-name", "unused-name",
    "solution-echo", "unknown-rule", "unpinned-requirement", "unrecorded-figure", "stray-tag", "unlisted-package",
)  # fmt: skip
RULES: dict[str, Severity] = {**dict.fromkeys(_ERRORS, "error"), **dict.fromkeys(_WARNINGS, "warning")}

SETTINGS_FILE = ".bootcamp.yml"
_SILENCER = re.compile(r"bootcamp: *ignore(-file)? +([a-z][a-z, -]*)")


def unknown(settings: Mapping[str, str]) -> list[Diagnostic]:
    fixes = {name: did_you_mean(name, RULES, f"use {choices(RULES)}") for name in settings if name not in RULES}
    return [Diagnostic("book.yml", 0, f"there is no rule '{name}'", fix, "unknown-rule") for name, fix in fixes.items()]


def settings_in(folder: Path) -> Mapping[str, str]:
    """A folder that is no book keeps its `rules:` in a file of their own."""
    if not (path := folder / SETTINGS_FILE).exists():
        return {}
    settings = yaml_source.parse(SourceReader(folder, []).read_text(path), SETTINGS_FILE).validate(RuleSettings).rules
    if faults := unknown(settings):
        raise SourceError(*(replace(fault, file=SETTINGS_FILE) for fault in faults))
    return settings


def graded(findings: Iterable[Diagnostic], settings: Mapping[str, str], root: Path) -> list[Diagnostic]:
    """Without those that are off, or that a comment in the author's file silences."""

    @cache
    def silenced(file: str) -> set[tuple[str, int | None]]:
        path = root / file
        text = as_text(path.read_bytes()) if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES else None
        found: set[tuple[str, int | None]] = set()
        for match in _SILENCER.finditer(text) if text and "bootcamp:" in text else ():
            line = match.string.count("\n", 0, match.start()) + 1
            lines = [None] if match[1] else [line, line + 1]
            found |= {(rule, each) for rule in re.findall(r"[a-z]+(?:-[a-z]+)*", match[2]) for each in lines}
        return found

    levels = ((finding, settings.get(finding.rule, RULES[finding.rule])) for finding in findings)
    return in_order(
        replace(finding, severity="error" if level == "error" else "warning")
        for finding, level in levels
        if level != "off" and not {(finding.rule, None), (finding.rule, finding.line)} & silenced(finding.file)
    )

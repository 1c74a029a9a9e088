"""Repeat the last build's answer when nothing that it read, ran on or wrote has changed since.

Nothing here imports the book's model, since importing takes longer than all these comparisons.
"""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bootcamp_build.book.results import LessonResult
from bootcamp_build.book.sources import BUILD_FOLDER, SOURCE_NAMES, Sources
from bootcamp_build.diagnostics import Diagnostic, SourceError
from bootcamp_build.files import Written, digest, digest_of, write_atomically
from bootcamp_build.labkit.tiers import Needs
from bootcamp_build.locks import locked
from bootcamp_build.observer import Observer
from bootcamp_build.packaged import TEMPLATE_FOLDERS, packaged_root
from bootcamp_build.run.host import Host
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.report import Report

_MEMO = f"{BUILD_FOLDER}/.state/last-build.json"
# A build that finds the tickets of a crashed run cancels their jobs.
_OF_THE_RUNNER = ("cache", ".state/slurm")


class Recorder(Observer):
    """Passes all on, and notes what the same build would say again. Make it before the sources are read."""

    def __init__(self, root: Path, labs: Sequence[str], options: RunOptions, with_site: bool, to: Observer) -> None:
        self._root, self._to, self._inputs = root, to, _inputs(root, labs, options, with_site)
        self._events: list[tuple[str, Any]] = []
        self._products: dict[str, str] = {}

    def note(self, message: str) -> None:
        self._to.note(message)

    def progress(self, name: str, state: str) -> None:
        self._to.progress(name, state)

    def finished(self, result: LessonResult) -> None:
        self._to.finished(result)

    def warned(self, warning: Diagnostic) -> None:
        self._events.append(("warned", asdict(warning)))
        self._to.warned(warning)

    def wrote(self, written: Written) -> None:
        self._events.append(("wrote", [written.folder.name, written.kept]))
        # Now, and not at the end, since someone may work in the folder while the lessons run.
        self._products |= _products(self._root, [written.folder.name])
        self._to.wrote(written)

    def reported(self, report: Report) -> None:
        self._events.append(("reported", None))
        self._products |= _products(self._root, _OF_THE_RUNNER)
        self._to.reported(report)

    def save(self, report: Report, host: Host, needs: Sequence[Needs]) -> None:
        """A lesson that failed must run again, so then nothing is saved."""
        if not self._inputs or not all(each.ran or each.status == "skipped" for each in report.lessons):
            return
        memo = {
            "inputs": self._inputs,
            "products": self._products,
            "host": digest_of(asdict(host)),
            "needs": needs,
            "settings": host.settings,
            "lessons": [asdict(replace(each, cached=each.ran)) for each in report.lessons],
            "events": self._events,
        }
        write_atomically(self._root / _MEMO, json.dumps(memo).encode())


def replay(start: Path, labs: Sequence[str], options: RunOptions, with_site: bool, observer: Observer) -> Report | None:
    """None if the build has to be done."""
    with locked(start, observer) as root:
        try:
            memo = json.loads((root / _MEMO).read_bytes())
            if memo["inputs"] != _inputs(root, labs, options, with_site):
                return None
            if memo["products"] != _products(root, memo["products"]):
                return None
            host = Host.detect(memo["needs"], options.runner, memo["settings"])
            if memo["host"] != digest_of(asdict(host)):
                return None
            report = Report(host.for_report(), list(map(LessonResult.from_json, memo["lessons"])), options.require_full)
        except (OSError, ValueError, KeyError, TypeError):
            return None
        report.write(root / BUILD_FOLDER)
    for kind, content in memo["events"]:
        if kind == "warned":
            observer.warned(Diagnostic(**content))
        elif kind == "wrote":
            observer.wrote(Written(root / BUILD_FOLDER / content[0], kept=content[1]))
        else:
            for result in report.lessons:
                observer.finished(result)
            observer.reported(report)
    return report


def _inputs(root: Path, labs: Sequence[str], options: RunOptions, with_site: bool) -> str:
    """Empty for a build that is never repeated: one that is forced or recorded, or must ask a cluster or an engine."""
    if options.force or options.record or options.container or options.runner != "local":
        return ""
    ours = [Path(__file__).parent, *(packaged_root() / name for name in TEMPLATE_FOLDERS)]
    with suppress(SourceError, OSError):
        return digest_of([list(labs), repr(options), with_site, sys.executable, _stamps(ours), _sources(root)])
    return ""


def _sources(root: Path) -> list[object]:
    """By content, since clocks are coarse. By time too, or an edit that was undone during the build would not show."""
    faults: list[Diagnostic] = []
    sources = Sources(root, faults)
    tops = [root / name for name in SOURCE_NAMES if os.path.lexists(root / name)]
    files = [path for top in tops for path in (sources.walk(top) if top.is_dir() else [top])]
    found = [(str(path), path.stat().st_ctime_ns, digest(sources.read_bytes(path))) for path in files]
    return [found, list(map(str, sources.children(root / "labs"))), list(map(str, faults))]


def _products(root: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: digest_of(_stamps([root / BUILD_FOLDER / name])) for name in names}


def _stamps(folders: Iterable[Path]) -> list[object]:
    """No program can change a file, or its mode, and keep its ctime."""
    found: list[object] = []
    for parent, inner, files in (entry for folder in folders for entry in os.walk(folder)):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        found.append([parent, inner])
        for name in sorted(files):
            # JupyterLab's temporary files come and go while someone works here.
            with suppress(OSError):
                status = os.lstat(os.path.join(parent, name))
                found.append([name, status.st_size, status.st_ctime_ns])
    return found

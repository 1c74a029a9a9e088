"""_build/cache: executions by key, and each lesson's latest result."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from bootcamp_build.labkit._system.files import (
    digest,
    read_tree,
    remove_tree,
    to_json,
    write_atomically,
    write_tree,
)
from bootcamp_build.model.results import Execution, LessonResult

_UNREADABLE = (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class LatestRun:
    """A lesson's last run. `key` is empty if it was skipped."""

    result: LessonResult
    inputs: Mapping[str, str]
    key: str


class RunCache:
    def __init__(self, build_dir: Path) -> None:
        self._entries = build_dir / "cache" / "entries"
        self._latest = build_dir / "cache" / "latest"

    def load(self, key: str) -> Execution | None:
        """Load an entry. Return None if it is absent or damaged."""
        try:
            entry = json.loads((self._entries / key / "entry.json").read_bytes())
            artifacts = read_tree(self._entries / key / "artifacts")
            if {path: digest(data) for path, data in artifacts.items()} != entry["artifacts"]:
                return None
            return Execution(
                LessonResult.from_json(entry["result"]),
                entry["runs"],
                artifacts,
                entry.get("packages", ()),
                entry.get("image", ""),
                entry.get("withheld", {}),
                entry.get("used", ()),
                entry.get("surroundings", {}),
            )
        except _UNREADABLE:
            return None

    def save(self, key: str, execution: Execution) -> None:
        """Save an entry. A failure is saved too, to be shown: it replaces a success, and is never reused."""
        folder = self._entries / key
        # entry.json goes first and comes back last, so an entry that has one is whole.
        (folder / "entry.json").unlink(missing_ok=True)
        write_tree(folder / "artifacts", execution.artifacts)
        digests = {path: digest(data) for path, data in execution.artifacts.items()}
        entry = {"result": asdict(execution.result), "runs": execution.runs, "artifacts": digests}
        entry |= {"packages": execution.packages, "image": execution.image, "withheld": execution.withheld}
        entry |= {"used": execution.used, "surroundings": execution.surroundings}
        write_atomically(folder / "entry.json", json.dumps(entry).encode())

    def latest(self, lesson_id: str) -> LatestRun | None:
        try:
            found = json.loads((self._latest / f"{lesson_id}.json").read_bytes())
            return LatestRun(LessonResult.from_json(found["result"]), found["inputs"], found["key"])
        except _UNREADABLE:
            return None

    def set_latest(self, latest: LatestRun) -> None:
        write_atomically(self._latest / f"{latest.result.id}.json", to_json(asdict(latest)))

    def prune(self, keep: Collection[str]) -> tuple[int, int]:
        """Keep only the latest run of each lesson in `keep`. Return the counts of entries and bytes removed."""
        keys = {latest.key for id in keep if (latest := self.latest(id))}
        for path in list(self._latest.rglob("*.json")):
            if path.relative_to(self._latest).with_suffix("").as_posix() not in keep:
                path.unlink()
        doomed = [entry for entry in self._entries.glob("*") if entry.name not in keys]
        size = sum(path.stat().st_size for entry in doomed for path in entry.rglob("*") if path.is_file())
        for entry in doomed:
            remove_tree(entry)
        return len(doomed), size

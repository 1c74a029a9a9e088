"""Find signs that attendees would not get what was tested: a schedule that has stopped, and untested pins."""

from collections.abc import Iterator
from datetime import UTC, datetime

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from bootcamp_build.check.book_tree import BookTree
from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.history.store import History
from bootcamp_build.model.history import Software


@rule({"stopped-schedule": "warning"}, scope="book", stage="check")
def find_stopped_schedule(tree: BookTree) -> Iterator[Diagnostic]:
    history = History(tree.root)
    if history.last_scheduled and history.overdue_at and history.overdue_at < datetime.now(UTC):
        problem = f"the nightly job last ran on {history.last_scheduled.date}, as far as this clone knows"
        fix = "run `git fetch`; if that brings no newer run, enable the job's schedule again, and check its runner"
        yield Diagnostic(*tree.book.place_of("ci"), problem, fix, "stopped-schedule")


@rule({"untested-version": "warning"}, scope="book", stage="check")
def find_untested_versions(tree: BookTree) -> Iterator[Diagnostic]:
    """A package that a recording's machine lacked is left alone, since the lesson did without it."""
    book = tree.book
    for name, environment in book.config.environments.items():
        lessons = [lesson for lab in book.labs if lab.environment == name for lesson in lab.lessons]
        recorded = {
            lesson.id: _versions(Software.of(lesson.recording.result, "", lesson.recording.packages))
            for lesson in lessons
            if lesson.recording
        }
        wanted: dict[tuple[str | int, ...], str] = {("pip", index): text for index, text in enumerate(environment.pip)}
        if "python" in environment.model_fields_set:
            wanted["python",] = f"python=={environment.python}.*"
        for place, text in wanted.items():
            others = _other_versions(text, recorded)
            if others:
                first = next(iter(others))
                which = f"{first} and {len(others) - 1} more were" if len(others) > 1 else f"{first} was"
                problem = (
                    f"the environment has {text}, but {which} recorded with {', '.join(sorted(set(others.values())))}"
                )
                fix = "pin that version, or record again with this one"
                yield Diagnostic(*book.place_of("environments", name, *place), problem, fix, "untested-version")


def _versions(software: Software) -> dict[str, str]:
    return {canonicalize_name(name): version for name, version in software.versions.items()} | {
        "python": software.python
    }


def _other_versions(text: str, recorded: dict[str, dict[str, str]]) -> dict[str, str]:
    """Return each lesson whose recording does not meet a requirement, with the version that it has."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return {}
    found = {id: versions.get(canonicalize_name(requirement.name)) for id, versions in recorded.items()}
    return {
        id: each for id, each in found.items() if each and not requirement.specifier.contains(each, prereleases=True)
    }

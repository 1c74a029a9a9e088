"""Write what `--record` keeps into a book's sources."""

import posixpath
from collections.abc import Collection

from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.gate.runs import find_leaks, public_execution
from bootcamp_build.gate.writing import write
from bootcamp_build.model import recording, reference, staleness
from bootcamp_build.model.book import Lab, Lesson
from bootcamp_build.model.pages import Page
from bootcamp_build.model.results import Execution
from bootcamp_build.steps import figures as record
from bootcamp_build.steps.course import Course, enforce
from bootcamp_build.steps.executions import current_executions
from bootcamp_build.steps.observer import Observer

_ATTRIBUTES_FILE = "labs/.gitattributes"
_ATTRIBUTES = f"""\
# A recording is mostly pictures. Its figures are in reference.json, one on each line.
*{recording.SUFFIX} linguist-generated gitlab-generated -diff
"""


def write_recordings(course: Course, lessons: Collection[Lesson], observer: Observer) -> bool:
    """Record the latest run of each of these lessons that passed. Return whether any file changed."""
    book = course.book
    solved = course.editions["solutions"]
    executions = current_executions(book, solved)
    passed = {}
    leaks = list[Diagnostic]()
    for lesson in (each for each in lessons if each.id in executions and executions[each.id].result.ran):
        page = solved.pages[lesson.path]
        passed[lesson.id] = public_execution(course.gate, executions[lesson.id], page)
        runs = passed[lesson.id].runs_by_cell(page.code)
        leaks += find_leaks(course.gate, course.editions["attendee"].pages[lesson.path].code, runs)
    enforce(course.graded(leaks), observer)
    written = {id: _write_outputs(course, solved.pages[f"{id}.ipynb"], each, observer) for id, each in passed.items()}
    changed = [written.get(lesson.id) or _upgrade(course, lesson, observer) for lesson in lessons]
    results = {id: each.result for id, each in passed.items()}
    changed += [_write_figures(course, lab, record.with_figures(lab, results), observer) for lab in book.labs]
    if any(changed) and not (book.root / _ATTRIBUTES_FILE).exists():
        write(book.root, course.clear({_ATTRIBUTES_FILE: _ATTRIBUTES.encode()}, "world", observer))
    if not any(changed):
        observer.note("Nothing new to record. A lesson must pass, and a lower tier never replaces a higher one")
    elif given := sorted({name for result in results.values() for name in result.params}):
        observer.note(f"Those figures are from -p {', '.join(given)}, and attendees run the lesson's own values")
    return any(changed)


def _write_outputs(course: Course, page: Page, execution: Execution, observer: Observer) -> bool:
    assert page.lesson
    lesson = page.lesson
    old = page.lesson.recording
    tier = execution.result.tier
    file = _file_of(lesson)
    if old and lesson.rank(old.result.tier) < lesson.rank(tier):
        observer.note(f"Kept {file}, which is from tier {old.result.tier}; delete it to record tier {tier} instead")
        return False
    data = record.recording_of(course.book, page, execution).to_json()
    if old and data == old.to_json():
        return False
    write(course.book.root, course.clear({file: data}, "world", observer))
    observer.note(f"Recorded {file} ({len(data) / 1e3:.0f} kB)")
    if len(data) > record.AIMED_BYTES:
        problem = f"it is over {record.AIMED_BYTES // 1000} kB, and git keeps every version"
        observer.warned(Diagnostic(file, 0, problem, "print less, or draw fewer plots", severity="warning"))
    return True


def _upgrade(course: Course, lesson: Lesson, observer: Observer) -> bool:
    """Add what the lesson uses to a recording that lacks it. That can be known only while the recording holds."""
    old = lesson.recording
    if not old or old.uses or staleness.changes_since_recording(course.book, lesson):
        return False
    new = old.model_copy(update={"uses": staleness.uses_of(course.book, lesson)})
    write(course.book.root, course.clear({_file_of(lesson): new.to_json()}, "world", observer))
    observer.note(f"Upgraded {_file_of(lesson)}, so that it outlasts comments and unrelated files")
    return True


def _file_of(lesson: Lesson) -> str:
    return posixpath.splitext(lesson.source)[0] + lesson.id.removeprefix(lesson.family) + recording.SUFFIX


def _write_figures(course: Course, lab: Lab, new: reference.Reference, observer: Observer) -> bool:
    if new.lessons == lab.reference.lessons:
        return False
    file = f"labs/{lab.id}/{reference.FILE_NAME}"
    write(course.book.root, course.clear({file: new.to_json()}, "world", observer))
    observer.note(f"Recorded {file}")
    for lesson in lab.lessons:
        for line in record.describe_changes(lab.figures(lesson), new.lessons.get(lesson.name, {})):
            observer.note(f"  {lesson.id}, {line}")
    return True

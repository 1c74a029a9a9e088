"""Clear a book as it is read, so that no product or template ever has a secret to publish."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.gate import SECRET, WITHHELD, runs
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.secrets import Secrets, evident_secrets, passwords_in, split_variables
from bootcamp_build.gate.texts import map_texts
from bootcamp_build.model.book import COMPILED, INCLUDE_FIX, Book, Lab, Lesson
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.recording import RecordedCell
from bootcamp_build.model.staleness import changes_since_recording

_DECLARE = "set it in your shell or as a secret of your CI, and give the lesson `needs: {{secrets: [{}]}}`"


def screened(book: Book) -> Book:
    """Take secrets out of the settings, mask them in the text, and withhold the files that must stay behind."""
    book = without_secret_settings(book)
    book = replace(book, passwords=(*book.passwords, *_evident_in(book)))
    gate = Gate(book)
    labs = [_without_private_files(lab, gate) for lab in book.labs]
    findings = [*_find_secrets(book, gate.secrets), *(each for lab in labs for each in _find_withheld(lab))]
    book = replace(
        book,
        labs=tuple(_masked(lab, gate) for lab in _without_new_answers(labs, book, gate)),
        findings=(*book.findings, *findings),
    )
    if not gate.secrets:
        return book
    mask = gate.secrets.mask
    settings: dict[str, Any] = {"config": book.config, "agendas": book.agendas, "findings": book.findings}
    return replace(book, templates=book.templates.edited(mask), **map_texts(settings, mask))


def without_secret_settings(book: Book) -> Book:
    """Move each secret from the `env` of an environment or a runner to `secret_env`, which only runs read."""
    secret_env = {}
    findings = []
    sections = dict[str, dict[str, Any]]()
    for kind in ("environments", "runners"):
        sections[kind] = {}
        for name, section in getattr(book.config, kind).items():
            public, secret = split_variables(section.env, book.secret_names)
            secret_env[kind, name] = secret
            sections[kind][name] = section.model_copy(update={"env": public}) if secret else section
            for variable in secret:
                problem = f"{variable} holds a secret, so only your own runs get it, and no image or page"
                place = book.place_of(kind, name, "env", variable)
                findings.append(Diagnostic(*place, problem, _DECLARE.format(variable), SECRET))
    config = book.config.model_copy(update=sections) if findings else book.config
    passwords = tuple(passwords_in(json.dumps(config.model_dump(mode="json", exclude={"runners"}))))
    return replace(
        book, config=config, secret_env=secret_env, passwords=passwords, findings=(*book.findings, *findings)
    )


def _evident_in(book: Book) -> Iterator[str]:
    yield from evident_secrets(book.config.model_dump_json(exclude={"runners"}))
    for lab in book.labs:
        yield from evident_secrets("\n".join(cell.text for cell in _solved_cells(lab)))


def _solved_cells(lab: Lab) -> Iterator[Cell]:
    yield from lab.intro["solutions"]
    for lesson in lab.lessons:
        yield from lesson.cells["solutions"]


def _without_private_files(lab: Lab, gate: Gate) -> Lab:
    """They leave both editions, so that a lesson which needs one fails for its author too."""
    reasons = {name: gate.why_withheld(name, data) for name, data in lab.files["solutions"].items()}
    starters = (name for name, data in lab.files["attendee"].items() if data != lab.files["solutions"][name])
    reasons |= {name: reasons[name] or gate.why_withheld(name, lab.files["attendee"][name]) for name in starters}
    withheld = {name: reason for name, reason in reasons.items() if reason}
    files = {
        edition: {name: data for name, data in own.items() if name not in withheld}
        for edition, own in lab.files.items()
    }
    return replace(lab, files=files, withheld={**lab.withheld, **withheld}) if withheld else lab


def _find_withheld(lab: Lab) -> Iterator[Diagnostic]:
    for name, reason in lab.withheld.items():
        fix = "ship it in another form, or make it a data set" if reason.startswith("it is") else "have git ignore it"
        fix += f"; {INCLUDE_FIX}" if reason == COMPILED else ""
        yield Diagnostic(f"labs/{lab.id}/{name}", 1, f"this file is not shipped, since {reason}", fix, WITHHELD)


def _find_secrets(book: Book, secrets: Secrets) -> Iterator[Diagnostic]:
    if not secrets:
        return
    name = secrets.name_in(book.config.model_dump_json())
    if name:
        yield Diagnostic("book.yml", 1, f"the settings hold {_value_of(name)}, which is masked", "remove it", SECRET)
    for lab in book.labs:
        for cell in _solved_cells(lab):
            for index, (_, text) in enumerate(cell.lines if secrets.name_in(cell.text) else ()):
                name = secrets.name_in(text)
                if name:
                    problem = f"this line holds {_value_of(name)}, which is masked in all that is written"
                    yield cell.finding(problem, "read it from the environment", SECRET, index)
    for lesson in book.lessons:
        if lesson.recording:
            name = secrets.name_in(lesson.recording.model_dump_json())
            if name:
                problem = (
                    f"this lesson's recording holds {_value_of(name)}, and so does any repository that has the file"
                )
                yield Diagnostic(lesson.source, 1, problem, "record the lesson again, and change the secret", SECRET)


def _value_of(name: str) -> str:
    return f"the value of {name}" if name.isidentifier() else name


def _without_new_answers(labs: Iterable[Lab], book: Book, gate: Gate) -> Iterator[Lab]:
    """What a stale recording shows may have become an answer since. Its author cannot fix that without a GPU."""

    def cleared(lesson: Lesson) -> Lesson:
        recording = lesson.recording
        if not recording or not gate.answers or not changes_since_recording(book, lesson):
            return lesson
        cells = [RecordedCell() if runs.shows_an_answer(gate, each.model_dump()) else each for each in recording.cells]
        return replace(lesson, recording=recording.model_copy(update={"cells": cells}))

    return (replace(lab, lessons=tuple(map(cleared, lab.lessons))) for lab in labs)


def _masked(lab: Lab, gate: Gate) -> Lab:
    lessons = tuple(_masked_lesson(lesson, gate) for lesson in lab.lessons)
    rest = map_texts(replace(lab, lessons=()), gate.secrets.mask) if gate.secrets else lab
    return replace(rest, lessons=lessons)


def _masked_lesson(lesson: Lesson, gate: Gate) -> Lesson:
    """The solved cells stay as they are, to be run. They are masked when they are written."""
    recording = lesson.recording
    solved = lesson.cells["solutions"]
    if recording:
        cells = [RecordedCell.model_validate(runs.public_run(gate, each.model_dump())) for each in recording.cells]
        recording = recording.model_copy(update={"cells": cells})
    if gate.secrets:
        lesson = map_texts(replace(lesson, recording=None), gate.secrets.mask)
    return replace(lesson, cells={**lesson.cells, "solutions": solved}, recording=recording)

"""Work out each event's agenda from book.yml, and find what is wrong with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bootcamp_build.book.selection import select_lessons, variants_in
from bootcamp_build.diagnostics import Diagnostic, UsageError, did_you_mean
from bootcamp_build.formats.yaml_source import YamlDocument
from bootcamp_build.model.agenda import Agenda, Day, Slot
from bootcamp_build.model.book import Book, Lesson, one_of_each
from bootcamp_build.model.schema import AgendaItem

_USUAL_MINUTES = 30
_Place = tuple[str, int]


def read_agendas(book: Book, document: YamlDocument, faults: list[Diagnostic]) -> dict[str, Agenda]:
    families = {lesson.id: lesson.family for lesson in book.lessons}
    required = {lesson.family: list(_required_by(lesson, book, faults)) for lesson in book.lessons}
    agendas = {}
    for name, event in book.config.events.items():
        days: list[tuple[str, list[Slot]]] = []
        now = _minutes_after_midnight(event.start)
        places = dict[str, _Place]()
        for index, item in enumerate(event.agenda):
            if item.day or not days:
                days.append((item.day, []))
                now = _minutes_after_midnight(item.start or event.start)
            place = document.place("events", name, "agenda", index)
            for title, minutes, ids in _parts_of(item, book, event.variant, place, faults):
                id = families[ids[0]] if ids else ""
                if id and id in places:
                    faults.append(Diagnostic(*place, f"the event has {id} twice", "remove one"))
                days[-1][1].append(Slot(title, now, minutes, ids))
                now += minutes
                if id:
                    places[id] = place
        if event.variant not in (None, *variants_in(book)):
            problem = f"no lesson has the variant '{event.variant}'"
            fix = did_you_mean(str(event.variant), variants_in(book), "remove it")
            faults.append(Diagnostic(*document.place("events", name, "variant"), problem, fix))
        if not any(item.lesson for item in event.agenda):
            faults.append(Diagnostic(*document.place("events", name), "the event has no lesson", "add one to 'agenda'"))
        for position, (id, place) in enumerate(places.items()):
            for other in (other for other in required[id] if other not in list(places)[:position]):
                problem = f"{id} requires {other}, which '{name}' {'has later' if other in places else 'leaves out'}"
                faults.append(Diagnostic(*place, problem, "put that before it", "missing-prerequisite"))
        made = tuple(Day(title, tuple(slots)) for title, slots in days)
        agendas[name] = Agenda(name, event.title or book.config.title, event.summary, made)
    return agendas


def _required_by(lesson: Lesson, book: Book, faults: list[Diagnostic]) -> Iterator[str]:
    """Within its lab, a lesson's name alone will do."""
    for name in lesson.front.requires:
        found = _find(book, f"{lesson.lab_id}/{name}") or _find(book, name)
        if found:
            yield from (each.family for each in one_of_each(found) if each.family != lesson.family)
        else:
            faults.append(replace(_unknown(name, book, (lesson.source, 1)), rule="missing-prerequisite"))


def _parts_of(
    item: AgendaItem, book: Book, variant: str | None, place: _Place, faults: list[Diagnostic]
) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """Yield the title and minutes of each slot that an item stands for, with the ids of its lesson's variants."""
    if item.pause:
        yield item.title or "Break", _minutes(item.pause), ()
    if not item.lesson:
        return
    named = _find(book, item.lesson)
    if not named:
        faults.append(_unknown(item.lesson, book, place))
    found = [each for each in named if not variant or each.variant_name in ("", variant)]
    lessons = one_of_each(found)
    if not lessons:
        return
    lab = book.lab_of(lessons[0])
    own = [each.front.duration or (lab.duration or 0) / len(lab.listed_lessons) for each in lessons]
    if not all(own) and not item.duration:
        problem = f"{lessons[own.index(0)].id} has no duration, so the agenda gives it {_USUAL_MINUTES} minutes"
        faults.append(Diagnostic(*place, problem, "add 'duration' to its front matter", "untimed-lesson"))
    own = [each or _USUAL_MINUTES * 60 for each in own]
    # A lab's lessons share the time that it is given. Rounding the running total keeps the sum exact.
    ends = [round(sum(own[:count]) / sum(own) * (item.duration or sum(own)) / 60) for count in range(len(own) + 1)]
    for lesson, start, end in zip(lessons, ends, ends[1:], strict=False):
        yield lesson.title, end - start, tuple(each.id for each in found if each.family == lesson.family)


def _find(book: Book, name: str) -> Sequence[Lesson]:
    try:
        return select_lessons(book, [name])
    except UsageError:
        return ()


def _unknown(name: str, book: Book, place: _Place) -> Diagnostic:
    known = [lab.id for lab in book.labs] + [lesson.family for lesson in book.lessons]
    return Diagnostic(*place, f"the book has no lab or lesson '{name}'", did_you_mean(name, known, "see labs/"))


def _minutes(seconds: float) -> int:
    return max(1, round(seconds / 60))


def _minutes_after_midnight(clock: str) -> int:
    hours, _, minutes = clock.partition(":")
    return int(hours) * 60 + int(minutes)

"""Labs, lessons, events and runners as a command line names them."""

from collections.abc import Sequence

from bootcamp_build.backends.schedulers import RunnerConfig, find_runner
from bootcamp_build.diagnostics import UsageError, choices, did_you_mean
from bootcamp_build.formats.text import clean_name
from bootcamp_build.model.book import Book, Lesson


def select_lessons(book: Book, targets: Sequence[str]) -> list[Lesson]:
    """Return the named lessons in the book's order, or all of them. A path such as labs/lab1/a.md is a name too."""
    known = [*(lab.id for lab in book.labs), *(id for lesson in book.lessons for id in (lesson.id, lesson.family))]
    wanted = set()
    faults = []
    owner = f"the event '{book.agenda.name}'" if book.agenda else "the book"
    for target in targets:
        given = clean_name(target).removeprefix("./").rstrip("/")
        name = given if given in known else given.removeprefix("labs/").removesuffix(".md").removesuffix(".ipynb")
        wanted.add(name)
        if name not in known:
            labs = choices(lab.id for lab in book.labs)
            fix = did_you_mean(name, known, "see labs/")
            faults.append(f"{owner} has no lab or lesson '{target}'; {fix} (labs: {labs})")
    if faults:
        raise UsageError(*faults)
    return [lesson for lesson in book.lessons if not targets or wanted & {lesson.id, lesson.family, lesson.lab_id}]


def select_labs(book: Book, targets: Sequence[str]) -> set[str]:
    lessons = select_lessons(book, targets)
    return {lab.id for lab in book.labs if not targets or lab.id in targets} | {lesson.lab_id for lesson in lessons}


def select_event(book: Book, name: str) -> Book:
    """Return the book as this event teaches it."""
    agenda = book.agendas.get(name)
    if not agenda:
        fix = f"there is {choices(book.agendas)}" if book.agendas else "describe it under 'events' in book.yml"
        raise UsageError(f"the book has no event '{name}'; {did_you_mean(name, book.agendas, fix)}")
    chosen = book.with_lessons(agenda.lesson_ids, agenda)
    variant = book.config.events[name].variant
    return chosen.with_variant(variant) if variant else chosen


def select_variant(book: Book, name: str) -> Book:
    known = variants_in(book)
    if name not in known:
        owner = f"the event '{book.agenda.name}'" if book.agenda else "the book"
        fix = f"there is {choices(known)}" if known else "a lesson lists them under 'variants' in its front matter"
        raise UsageError(f"{owner} has no variant '{name}'; {did_you_mean(name, known, fix)}")
    return book.with_variant(name)


def variants_in(book: Book) -> list[str]:
    return list(dict.fromkeys(lesson.variant_name for lesson in book.lessons if lesson.variant))


def select_runner(book: Book, name: str) -> RunnerConfig:
    return find_runner(book.config.runners, name, "book.local.yml")

"""An event's timetable."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Slot:
    """A lesson or a break. `start` is in minutes after midnight. `lesson_ids` has each of the lesson's variants."""

    title: str
    start: int
    minutes: int
    lesson_ids: tuple[str, ...] = ()

    @property
    def lesson_id(self) -> str:
        return self.lesson_ids[0] if self.lesson_ids else ""

    @property
    def path(self) -> str:
        return f"{self.lesson_id}.ipynb" if self.lesson_id else ""

    @property
    def clock(self) -> str:
        return "\N{EN DASH}".join(f"{at // 60 % 24:02}:{at % 60:02}" for at in (self.start, self.start + self.minutes))


@dataclass(frozen=True)
class Day:
    title: str
    slots: tuple[Slot, ...]


@dataclass(frozen=True)
class Agenda:
    """`name` is the event's key in book.yml."""

    name: str
    title: str
    summary: str
    days: tuple[Day, ...]

    @property
    def lesson_ids(self) -> list[str]:
        return [id for day in self.days for slot in day.slots for id in slot.lesson_ids]

    def slot_of(self, lesson_id: str) -> Slot:
        return next(slot for day in self.days for slot in day.slots if lesson_id in slot.lesson_ids)

    def with_only(self, lesson_ids: Collection[str]) -> Self:
        def kept(day: Day) -> Iterator[Slot]:
            for slot in day.slots:
                ids = tuple(id for id in slot.lesson_ids if id in lesson_ids)
                if ids or not slot.lesson_ids:
                    yield replace(slot, lesson_ids=ids)

        return replace(self, days=tuple(Day(day.title, tuple(kept(day))) for day in self.days))

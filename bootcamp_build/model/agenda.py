"""An event's timetable."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Slot:
    """A lesson or a break. `start` is in minutes after midnight."""

    title: str
    start: int
    minutes: int
    lesson_id: str = ""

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
        return [slot.lesson_id for day in self.days for slot in day.slots if slot.lesson_id]

    def slot_of(self, lesson_id: str) -> Slot:
        return next(slot for day in self.days for slot in day.slots if slot.lesson_id == lesson_id)

"""What the history keeps of one run of a book. docs/history.md describes the files."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, Field

from bootcamp_build.labkit._system.files import digest_of
from bootcamp_build.model.reference import figures_of, is_same_hardware
from bootcamp_build.model.results import Drift, LessonResult, Status

_MOST_PACKAGES = 8


class Software(BaseModel, frozen=True):
    """What a lesson ran with. `packages` are name-version. Many runs share one, so it is stored apart, by its id."""

    driver: str = ""
    image: str = ""
    python: str = ""
    packages: Sequence[str] = ()

    @classmethod
    def of(cls, result: LessonResult, image: str, packages: Sequence[str]) -> Self:
        driver = result.versions.get("driver", "")
        return cls(driver=driver, image=image, python=result.versions.get("python", ""), packages=list(packages))

    @property
    def id(self) -> str:
        return digest_of(self.model_dump())[:16]

    @property
    def versions(self) -> dict[str, str]:
        """Of two copies of a package, Python finds the first."""
        return dict(package.partition("-")[::2] for package in reversed(self.packages))

    def changes_since(self, before: "Software", context: str = "") -> Iterator[str]:
        """Say what differs. Of the packages, those that the text in `context` names come first."""
        pairs = {
            "driver": (before.driver, self.driver),
            "image": (before.image, self.image),
            "Python": (before.python, self.python),
        }
        yield from (describe_change(name, *pair) for name, pair in pairs.items() if pair[0] != pair[1])
        old = before.versions
        new = self.versions
        context = context.lower()
        names = [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)]
        names.sort(key=lambda name: (name not in context, name not in old or name not in new))
        yield from (describe_change(name, old.get(name), new.get(name)) for name in names[:_MOST_PACKAGES])
        if len(names) > _MOST_PACKAGES:
            yield f"{len(names) - _MOST_PACKAGES} more packages"


def describe_change(name: str, old: str | None, new: str | None) -> str:
    return f"{name} {old or 'none'} -> {new or 'none'}"


class Entry(BaseModel, frozen=True, allow_inf_nan=False):
    """One lesson in one run. `figures` has each value with its unit, and `drift` is what this run was first to find.

    `software` is an id, and `code` digests the lesson's code and files.
    """

    id: str
    status: Status
    tier: str | None = None
    hardware: str = ""
    seconds: float = 0.0
    flaky: bool = False
    params: dict[str, Any] = {}
    software: str = ""
    code: str = ""
    figures: dict[str, tuple[float, str]] = {}
    drift: list[Drift] = []

    @classmethod
    def of(cls, result: LessonResult, software: str = "", code: str = "") -> Self:
        measured = figures_of(result) if result.hardware else {}
        return cls(
            id=result.id,
            status=result.status,
            tier=result.tier,
            hardware=result.hardware,
            seconds=result.seconds,
            flaky=result.flaky,
            params=dict(result.params),
            software=software,
            code=code,
            figures={name: (figure.value, figure.unit) for name, figure in measured.items()},
        )

    def is_like(self, result: LessonResult) -> bool:
        """Tell whether its figures can be compared with the result's."""
        is_alike = (self.tier, self.params) == (result.tier, result.params)
        return is_alike and is_same_hardware(self.hardware, result.hardware)


class Run(BaseModel, frozen=True):
    """`engine` is empty outside a container, and `base` is empty on the environments' own base images."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    time: AwareDatetime
    commit: str = ""
    scheduled: bool = False
    machine: str = ""
    engine: str = ""
    base: str = ""
    lessons: list[Entry] = []

    @property
    def date(self) -> str:
        return self.time.date().isoformat()

    @property
    def image(self) -> str:
        """Runs in different kinds of image have separate histories."""
        return f"{self.engine} on {self.base}" if self.base else self.engine

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.machine, self.image]))

    def to_json(self) -> bytes:
        """Give each lesson one line."""
        fields = {"schema": 1, **self.model_dump(mode="json", exclude_defaults=True, exclude={"lessons"})}
        opening = json.dumps(fields).removesuffix("}")
        lines = [json.dumps(each.model_dump(mode="json", exclude_defaults=True)) for each in self.lessons]
        return (f'{opening}, "lessons": [\n' + ",\n".join(lines) + "\n]}\n").encode()

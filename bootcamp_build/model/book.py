"""The book as every product sees it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.formats.names import slug
from bootcamp_build.labkit._system.files import Files, digest
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.labkit.tiers import describe_needs
from bootcamp_build.model.agenda import Agenda
from bootcamp_build.model.cells import Cell, Edition, Solution
from bootcamp_build.model.recording import Recording
from bootcamp_build.model.reference import Figure, Reference
from bootcamp_build.model.schema import BookConfig, Environment, FrontMatter, Needs, Tier
from bootcamp_build.templating.templates import Templates

BUILD_FOLDER = "_build"
START_PAGE = "start_here.ipynb"
GUIDE_PAGE = "deployment.md"
INCLUDE_FIX = "to ship it, list it under 'include' in lab.yml"
COMPILED = "it was compiled, and the lab must build from its sources"


@dataclass(frozen=True)
class Variant:
    """`family` is the id that the lesson would have with no variants, which all that come from its source share."""

    name: str
    title: str
    family: str


@dataclass(frozen=True)
class Lesson:
    id: str
    source: str
    title: str
    front: FrontMatter
    cells: Mapping[Edition, tuple[Cell, ...]]
    recording: Recording | None = None
    # The attendee's cells while they are still MyST, with slides and notes. The site and the decks are made from them.
    myst: tuple[Cell, ...] = ()
    variant: Variant | None = None

    @property
    def family(self) -> str:
        return self.variant.family if self.variant else self.id

    @property
    def variant_name(self) -> str:
        return self.variant.name if self.variant else ""

    @property
    def lab_id(self) -> str:
        return self.id.partition("/")[0]

    @property
    def name(self) -> str:
        return self.id.partition("/")[2]

    @property
    def path(self) -> str:
        return f"{self.id}.ipynb"

    @property
    def folder(self) -> str:
        """Its working folder: the lab, unless it lies deeper."""
        return self.id.rpartition("/")[0]

    @cached_property
    def tiers(self) -> tuple[Tier, ...]:
        return self.front.tiers or (Tier(name="full", needs=self.front.needs or Needs()),)

    def rank(self, tier: str | None) -> int:
        """Return 0 for the first and highest tier, and so on. One that the lesson lacks comes after them all."""
        names = [each.name for each in self.tiers]
        return names.index(tier) if tier in names else len(names)

    @property
    def params(self) -> set[str]:
        return set(self.front.params).union(*(tier.params for tier in self.tiers))

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.front.all_outputs

    @cached_property
    def hardware(self) -> str:
        return _hardware([self], Words())

    @property
    def time(self) -> str:
        return _time(self.front.duration)


@dataclass(frozen=True)
class Lab:
    """`files` are the shipped files of each edition, by their paths in the lab. `intro` is the author's README.

    `data` names the data sets that it needs, and `optional_data` those that it uses only if they have been fetched.
    `withheld` says why the gate keeps a file from both editions, and
    `ignored` lists the files and folders that are not shipped because git ignores them.
    `variant_files` are the files that belong to each variant alone. `steps` maps each step to the files that it solves,
    and those to their answers. A lab that has been cut down keeps the whole as its `parent`.
    """

    id: str
    title: str
    summary: str
    duration: float | None
    environment: str
    lessons: tuple[Lesson, ...]
    files: Mapping[Edition, Files]
    intro: Mapping[Edition, tuple[Cell, ...]]
    solutions: tuple[Solution, ...]
    reference: Reference
    prerequisites: tuple[str, ...] = ()
    data: tuple[str, ...] = ()
    optional_data: tuple[str, ...] = ()
    intro_myst: tuple[Cell, ...] = ()
    withheld: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    variant_files: Mapping[str, Collection[str]] = field(default_factory=dict)
    steps: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    parent: "Lab | None" = None

    @cached_property
    def listed_lessons(self) -> list[Lesson]:
        return one_of_each(self.lessons)

    def variants_of(self, lesson: Lesson) -> list[Lesson]:
        """Return the lessons that come from its source, or nothing if there is no choice."""
        found = [each for each in self.lessons if each.family == lesson.family] if lesson.variant else []
        return found if found[1:] else []

    def files_for(self, edition: Edition, variant: str) -> Files:
        """Leave out the files that belong only to other variants."""
        if not variant or not self.variant_files:
            return self.files[edition]
        others = set[str]().union(*self.variant_files.values()).difference(self.variant_files.get(variant, ()))
        return {name: data for name, data in self.files[edition].items() if name not in others}

    @cached_property
    def file_digests(self) -> dict[str, str]:
        return {path: digest(data) for path, data in self.files["solutions"].items()}

    def figures(self, lesson: Lesson) -> Mapping[str, Figure]:
        return self.reference.lessons.get(lesson.name, {})

    @property
    def readme(self) -> str:
        return f"{self.id}/README.md"

    @property
    def hardware(self) -> str:
        return _hardware(self.lessons, Words())

    @property
    def time(self) -> str:
        return _time(self.duration or sum(lesson.front.duration or 0 for lesson in self.listed_lessons))


@dataclass(frozen=True)
class Book:
    """`findings` come from expanding templates. `places` has the file and line of each key of the settings.

    `bib_files` are the BibTeX files, if any page cites one.
    `agendas` are those of all its events, and `agenda` that of the event to which it has been cut down.
    `variant` is the one to which it has been cut down.
    `secret_env` has the secrets that were taken out of `config`, by section and name, as in ("runners", "cluster").
    `passwords` are the passwords and tokens that are written in its settings and lessons.
    `say` gives the words that attendees see.
    """

    root: Path
    config: BookConfig
    labs: tuple[Lab, ...]
    templates: Templates
    findings: tuple[Diagnostic, ...] = ()
    places: Mapping[tuple[str | int, ...], tuple[str, int]] = field(default_factory=dict)
    bib_files: Files = field(default_factory=dict)
    agendas: Mapping[str, Agenda] = field(default_factory=dict)
    agenda: Agenda | None = None
    variant: str = ""
    secret_env: Mapping[tuple[str, str], Mapping[str, str]] = field(default_factory=dict, repr=False)
    passwords: tuple[str, ...] = field(default=(), repr=False)
    say: Words = field(default_factory=Words, compare=False)

    @property
    def title(self) -> str:
        return self.agenda.title if self.agenda else self.config.title

    @property
    def build_dir(self) -> Path:
        return self.root / BUILD_FOLDER

    @property
    def products_dir(self) -> Path:
        """Where the workspace, the site and the slides go. An event has its own, but shares the rest of _build."""
        return self.build_dir / "events" / self.agenda.name if self.agenda else self.build_dir

    @cached_property
    def lessons(self) -> tuple[Lesson, ...]:
        """In the order in which they are taught."""
        found = {lesson.id: lesson for lab in self.labs for lesson in lab.lessons}
        return tuple(found[id] for id in (self.agenda.lesson_ids if self.agenda else found) if id in found)

    @property
    def solutions(self) -> list[Solution]:
        return [solution for lab in self.labs for solution in lab.solutions]

    @property
    def data_names(self) -> list[str]:
        """The data sets that its labs use."""
        return sorted({name for lab in self.labs for name in lab.data})

    @property
    def environments(self) -> Mapping[str, Environment]:
        return environments_of(self.config)

    @property
    def secret_names(self) -> list[str]:
        """The variables that its lessons and their data sets declare as secrets."""
        needed = {name for lesson in self.lessons for tier in lesson.tiers for name in tier.needs.secrets}
        return sorted(needed | {each.secret for each in self.config.data.values() if each.secret})

    def secrets_for(self, environment: str, runner: str) -> dict[str, str]:
        """Return the secrets that the settings give to a run. A runner's beat those of the environment."""
        own = self.secret_env.get(("environments", environment), {})
        overridden = self.config.runners[runner].env if runner in self.config.runners else {}
        kept = {name: value for name, value in own.items() if name not in overridden}
        return kept | dict(self.secret_env.get(("runners", runner), {}))

    def variables_of(self, lab: Lab) -> dict[str, str]:
        """Return the `env` of a lab's environment as the author wrote it, secrets too, for a digest."""
        return {**self.environments[lab.environment].env, **self.secret_env.get(("environments", lab.environment), {})}

    def place_of(self, *key: str | int) -> tuple[str, int]:
        """Return the file and line of a key of the settings, or of the nearest key above it."""
        known = (key[:length] for length in range(len(key), -1, -1) if key[:length] in self.places)
        return self.places.get(next(known, ()), ("book.yml", 1))

    def attendee_settings(self, preferred: str | None = None) -> dict[str, Any] | None:
        """Return the settings for attendees' own jobs: the `preferred` runner's, or else the first that allows them."""
        runners = sorted(self.config.runners.items(), key=lambda each: each[0] != preferred)
        return next((settings for _, each in runners if (settings := each.attendee_settings()) is not None), None)

    def image_name(self, environment: str) -> str:
        return f"{slug(self.config.title)}:{slug(environment)}"

    def lab_of(self, lesson: Lesson) -> Lab:
        return next(lab for lab in self.labs if lab.id == lesson.lab_id)

    def only(self, lab_ids: Collection[str]) -> Self:
        return replace(self, labs=tuple(lab for lab in self.labs if lab.id in lab_ids))

    def with_lessons(self, lesson_ids: Sequence[str], agenda: Agenda | None = None) -> Self:
        """Keep these lessons, in this order. Their labs keep all their files."""
        chosen: dict[str, list[Lesson]] = {}
        lessons = {each.id: each for each in self.lessons}
        labs = {each.id: each for each in self.labs}
        for lesson in (lessons[id] for id in lesson_ids):
            chosen.setdefault(lesson.lab_id, []).append(lesson)

        def cut(lab: Lab, kept: Sequence[Lesson]) -> Lab:
            duration = lab.duration if len(one_of_each(kept)) == len(lab.listed_lessons) else None
            return replace(lab, lessons=tuple(kept), duration=duration, parent=lab.parent or lab)

        return replace(self, labs=tuple(cut(labs[id], kept) for id, kept in chosen.items()), agenda=agenda)

    def with_variant(self, name: str) -> Self:
        """Keep the lessons of this variant, those that have none, and the files that go with them."""
        ids = [lesson.id for lesson in self.lessons if lesson.variant_name in ("", name)]
        book = self.with_lessons(ids, self.agenda and self.agenda.with_only(ids))
        labs = (replace(lab, files={each: lab.files_for(each, name) for each in lab.files}) for lab in book.labs)
        return replace(book, labs=tuple(labs), variant=name)

    def like(self, part: "Book") -> Self:
        """Cut this book down as `part` has been."""
        book = self.with_lessons(part.agenda.lesson_ids, part.agenda) if part.agenda else self
        return book.with_variant(part.variant) if part.variant else book

    def template(self, name: str, /, **context: Any) -> str:
        shared = {"book": self.config, "vars": self.config.vars, "labs": self.labs, "event": self.agenda}
        return self.templates.render(name, say=self.say, hardware_of=self.hardware_of, **shared, **context)

    def hardware_of(self, part: Lesson | Lab) -> str:
        return _hardware(part.lessons if isinstance(part, Lab) else [part], self.say)


def one_of_each(lessons: Iterable[Lesson], variant: str = "") -> list[Lesson]:
    """Return one lesson of each family: that of this variant, or else the first."""
    chosen: dict[str, Lesson] = {}
    for lesson in lessons:
        if lesson.family not in chosen or lesson.variant_name == variant:
            chosen[lesson.family] = lesson
    return list(chosen.values())


def environments_of(config: BookConfig) -> Mapping[str, Environment]:
    return config.environments or {"default": Environment()}


def _time(seconds: float | None) -> str:
    return f"{max(1, round(seconds / 60))} min" if seconds else ""


def _hardware(lessons: Iterable[Lesson], say: Words) -> str:
    """Describe what the most demanding lesson needs in full, and the least that runs every lesson."""

    def demand(needs: Needs) -> tuple[float, ...]:
        gpu = (float(needs.capability or 0), needs.gpu_memory or 0)
        return needs.nodes, needs.gpus, *gpu, len(needs.tools) + len(needs.packages)

    tiers = [lesson.tiers for lesson in lessons]
    most = max((each[0].needs for each in tiers), key=demand, default=Needs())
    least = max((each[-1].needs for each in tiers), key=demand, default=Needs())
    full, reduced = (describe_needs(needs.model_dump(), say) for needs in (most, least))
    return full if full == reduced else say("hardware.reduced", full=full, reduced=reduced)

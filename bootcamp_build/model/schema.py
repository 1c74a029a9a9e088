"""What may stand in book.yml, lab.yml and a lesson's front matter."""

import json
import keyword
import math
import operator
import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bootcamp_build import backends
from bootcamp_build.backends import schedulers
from bootcamp_build.backends.schedulers import RunnerConfig
from bootcamp_build.formats.fields import Count, ListOf, Name, Section, Text, VariableName, Variables, matching
from bootcamp_build.formats.names import slug
from bootcamp_build.formats.text import clean_name

_SECONDS = {"s": 1, "m": 60, "h": 3600}
_TIME_PART = r"(\d+(?:\.\d+)?) *(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"
_GIGABYTES = {"": 1.0, "g": 1.0, "gb": 1.0, "gib": 2**30 / 1e9, "m": 1e-3, "mb": 1e-3, "mib": 2**20 / 1e9}
_JUPYTER = ("jupyterlab==4.7.0", "ipykernel==7.4.0")
_JUPYTER_ON_3_10 = ("jupyterlab==4.6.7", "ipykernel==6.31.0")


def _seconds(value: Any, bare_unit: str) -> float:
    text = str(value).strip().lower()
    if text[-1:].isdigit() and not re.search("[a-z]", text):
        text += bare_unit
    parts = re.findall(_TIME_PART, text) if re.fullmatch(f"(?:{_TIME_PART})+", text) else []
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in parts)
    if not 0 < seconds < math.inf:
        raise ValueError(f"'{value}' is not a length of time; write it as 90s, 10m or 1h30m")
    return seconds


def _gigabytes(value: Any) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in _GIGABYTES:
        raise ValueError(f"'{value}' is not a size; write it as 40GB or 40GiB")
    return float(match[1]) * _GIGABYTES[match[2]]


def _lab_path(path: str) -> str:
    normal = posixpath.normpath(clean_name(path))
    if normal.startswith("/") or normal.split("/")[0] in ("..", "."):
        raise ValueError(f"'{path}' leads outside the lab; give a path inside it")
    return normal


def _variable(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name) or name == "labkit":
        raise ValueError(f"'{name}' cannot be a Python variable; use letters, digits and underscores")
    return name


def _engine(name: str) -> str:
    known = [*backends.names("engines"), "none"]
    if name not in known:
        raise ValueError(f"there is no engine '{name}'; write {', '.join(known[:-1])}, or none for bare metal")
    return name


def plain_value(value: Any) -> Any:
    """Return `value` as the notebook will receive it."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except ValueError:
        raise ValueError("a parameter cannot be infinite or NaN; give a finite number") from None


def _runner_of_its_kind(data: Any) -> Any:
    kinds = schedulers.configs()
    if not isinstance(data, dict):
        return data
    model = kinds.get(str(data.get("kind")))
    if not model:
        problem = f"there is no kind of runner '{data['kind']}'" if data.get("kind") else "'kind' is missing"
        raise ValueError(f"{problem}; write kind: {' or kind: '.join(kinds)}")
    others = {key: kind for kind, other in kinds.items() for key in other.model_fields if key not in model.model_fields}
    for key in sorted(data.keys() & others.keys()):
        if data[key] is not None:
            raise ValueError(f"a {data['kind']} runner has no use for '{key}'; remove it, or write kind: {others[key]}")
    return model.model_validate({key: value for key, value in data.items() if key not in others})


Url = Annotated[str, matching(r"[A-Za-z][\w+.-]*:.+", "a whole address, as in https://example.org")]
Timeout = Annotated[float, BeforeValidator(lambda value: _seconds(value, "s"), str | float)]
Duration = Annotated[float, BeforeValidator(lambda value: _seconds(value, "m"), str | float)]
VariantName = Annotated[Text, matching(r"[a-z0-9][a-z0-9_]*", "a name of small letters, digits and '_', as in cpp")]
LabPath = Annotated[Text, AfterValidator(_lab_path)]
Params = dict[Annotated[str, AfterValidator(_variable)], Annotated[Any, AfterValidator(plain_value)]]
Size = Annotated[float, BeforeValidator(_gigabytes, str | float)]
Texts = Annotated[tuple[Text, ...], ListOf]
LabPaths = Annotated[tuple[LabPath, ...], ListOf]
Levels = dict[str, Annotated[Literal["error", "warning", "off"], BeforeValidator(lambda value: value or "off")]]
Requirement = Annotated[
    str, matching(r"\w[^\n\r]*", "one requirement, as in rich==14.0; an index goes under 'indexes'")
]
_Index = Annotated[
    str, matching(r"(https?|file)://[^\s@]+", "an index's address, with no password, as in https://example.org/simple")
]
_ImageName = Annotated[str, matching(r"\w[\w./:@+-]*", "an image's name, as in python:3.12-slim")]
_EngineName = Annotated[str, AfterValidator(_engine)]
_Labels = Annotated[tuple[Name, ...], ListOf]
_Clock = Annotated[Text, matching(r"([01]?\d|2[0-3]):[0-5]\d", 'a time of day, as in "09:00" or "13:30"')]
SchemaVersion = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
_ANY_RUNNER = reduce(operator.or_, schedulers.configs().values())
Runner = Annotated[RunnerConfig, BeforeValidator(_runner_of_its_kind, _ANY_RUNNER)]


_GITHUB_FOLDER = matching(
    r"https://github\.com/[\w.-]+/[\w.-]+/tree/[\w%.+-][\w%./+-]*",
    "a folder on GitHub, as in https://github.com/OWNER/REPOSITORY/tree/BRANCH/FOLDER",
)


class Needs(Section):
    nodes: Count = Field(default=1, ge=1)
    gpus: Count = Field(default=0, ge=0)
    capability: Annotated[Text, matching(r"\d+(\.\d)?", 'a compute capability, as in "9.0"')] | None = None
    gpu_memory: Size | None = None
    tools: Texts = ()
    packages: Texts = ()
    secrets: Annotated[tuple[VariableName, ...], ListOf] = ()

    @model_validator(mode="before")
    @classmethod
    def _a_kind_of_gpu_means_one(cls, data: Any) -> Any:
        if isinstance(data, dict) and (data.get("capability") or data.get("gpu_memory")) and not data.get("gpus"):
            return data | {"gpus": 1}
        return data


class Tier(Section):
    name: Name
    needs: Needs = Needs()
    params: Params = {}
    outputs: LabPaths = ()
    omits: Text = ""
    launched: bool = False

    def for_labkit(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"outputs"})


class FrontMatter(Section):
    id: Text = ""
    title: Text = ""
    duration: Duration | None = None
    requires: Texts = ()
    timeout: Timeout = 600.0
    params: Params = {}
    outputs: LabPaths = ()
    needs: Needs | None = None
    tiers: tuple[Tier, ...] = ()
    scores: dict[Text, Literal["highest", "lowest"]] = {}
    highlights: dict[Text, Text] = {}
    variants: dict[VariantName, dict[str, Any] | None] = {}
    substitutions: dict[str, Any] = {}
    myst: dict[str, Any] = {}
    # The keys of Jupytext, MyST-NB and Sphinx are accepted, so that a file can serve them too.
    jupytext: Any = None
    kernelspec: Any = None
    kernel_info: Any = None
    language_info: Any = None
    jupyter: Any = None
    file_format: Any = None
    mystnb: Any = None
    execution: Any = None
    author: Any = None
    authors: Any = None
    date: Any = None
    description: Any = None
    keywords: Any = None
    html_meta: Any = None
    orphan: Any = None
    nosearch: Any = None
    tocdepth: Any = None

    @property
    def all_outputs(self) -> tuple[str, ...]:
        """What the lesson makes on any tier."""
        return tuple(dict.fromkeys([*self.outputs, *(path for tier in self.tiers for path in tier.outputs)]))

    @model_validator(mode="after")
    def _tiers_are_distinct(self) -> Self:
        if self.needs and self.tiers:
            raise ValueError("both 'needs' and 'tiers' are given; move 'needs' into a tier")
        names = [tier.name for tier in self.tiers]
        twice = [name for name in names if names.count(name) > 1]
        if twice:
            raise ValueError(f"two tiers are named '{twice[0]}'; rename one")
        return self


class LabConfig(Section):
    title: Text = ""
    summary: Text = ""
    prerequisites: Texts = ()
    duration: Duration | None = None
    environment: Name | None = None
    lessons: Texts | None = None
    data: Texts | None = None
    verbatim: LabPaths = ()
    twins: dict[LabPath, LabPath] = {}
    withheld: LabPaths = ()
    include: Texts = ()
    variants: dict[VariantName, Texts] = {}
    steps: dict[Name, dict[LabPath, LabPath]] = {}

    @property
    def answer_paths(self) -> tuple[str, ...]:
        """The files and folders that attendees do not get."""
        of_steps = (answer for files in self.steps.values() for answer in files.values())
        return (*self.twins.values(), *of_steps, *self.withheld)


class Environment(Section):
    base: _ImageName | None = None
    python: Annotated[Text, matching(r"3\.\d+(\.\d+)?", 'a version, as in "3.12"')] = "3.12"
    apt: Annotated[tuple[Annotated[str, matching(r"\w[\w.+:=~*/-]*", "one package's name")], ...], ListOf] = ()
    pip: Annotated[tuple[Requirement, ...], ListOf] = ()
    indexes: Annotated[tuple[_Index, ...], ListOf] = ()
    env: Variables = {}
    run: Texts = ()

    @property
    def base_image(self) -> str:
        # In full, since Podman assumes no registry.
        return self.base or f"docker.io/library/python:{self.python}-slim"

    @property
    def pip_names(self) -> set[str]:
        return {re.split(r"[^\w.-]", each)[0].lower() for each in self.pip}

    @property
    def needs_git(self) -> bool:
        return any(re.search(r"(^|@ *)git\+", each) for each in self.pip)

    @property
    def requirements(self) -> tuple[str, ...]:
        ours = _JUPYTER if int(self.python.split(".")[1]) > 10 else _JUPYTER_ON_3_10
        return (*self.pip, *(each for each in ours if each.partition("==")[0] not in self.pip_names))


class DataSet(Section):
    url: Url
    sha256: Annotated[Text, AfterValidator(lambda text: text.strip().lower().removeprefix("sha256:"))]
    unpack: bool = False
    max_size: Size = 20.0
    secret: VariableName | None = None
    path: LabPath | None = None
    optional: bool = False


class MatrixEntry(Section):
    name: Name | None = None
    base: _ImageName | None = None
    engine: _EngineName | None = None
    runner: _Labels = ()
    report_only: bool = False

    @property
    def id(self) -> str:
        return slug(self.name or " ".join([self.engine or "", (self.base or "").rpartition("/")[2], *self.runner]))

    @model_validator(mode="after")
    def _differs_from_the_main_job(self) -> Self:
        if not (self.base or self.engine or self.runner):
            raise ValueError("this entry would repeat the main job; give it a 'base', an 'engine' or a 'runner'")
        return self


class CiConfig(Section):
    package: Texts = ()
    engine: _EngineName = "docker"
    runner: _Labels = ()
    retries: Count = Field(default=1, ge=0)
    guard: bool = True
    matrix: tuple[MatrixEntry, ...] = ()
    cron: Annotated[str, matching(r"([\w*,/-]+ ){4}[\w*,/-]+", "five cron fields, as in 17 2 * * *")] = "17 2 * * *"

    @model_validator(mode="after")
    def _entries_can_run(self) -> Self:
        ids = [entry.id for entry in self.matrix]
        for entry in self.matrix:
            if ids.count(entry.id) > 1:
                raise ValueError(f"two entries of the matrix are called '{entry.id}'; give one a 'name'")
            if entry.base and (entry.engine or self.engine) == "none":
                raise ValueError(f"the entry '{entry.id}' has a base, but no engine to build on it; give it one")
        return self


class AgendaItem(Section):
    lesson: Text = ""
    duration: Duration | None = None
    pause: Duration | None = Field(default=None, alias="break")
    title: Text = ""
    day: Text = ""
    start: _Clock | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        kinds = {"lesson": (self.lesson, "duration"), "break": (self.pause, "title"), "day": (self.day, "start")}
        if sum(bool(value) for value, _ in kinds.values()) != 1:
            raise ValueError("an item is a lab or a lesson, a break or a day; give one of 'lesson', 'break' and 'day'")
        for kind, (value, key) in kinds.items():
            if getattr(self, key) and not value:
                raise ValueError(f"'{key}' goes only with '{kind}'; remove it")
        return self


def _agenda_item(data: Any) -> Any:
    return {"lesson": data} if isinstance(data, str | int | float) else data


class EventConfig(Section):
    title: Text = ""
    summary: Text = ""
    start: _Clock = "09:00"
    variant: VariantName | None = None
    agenda: tuple[Annotated[AgendaItem, BeforeValidator(_agenda_item, AgendaItem | str)], ...]


class BookConfig(Section):
    schema_version: SchemaVersion = Field(default=1, alias="schema")
    title: Annotated[Text, matching(r"(?s).*\S.*", "a title")]
    summary: Text = ""
    language: Annotated[str, matching(r"[a-z]{2,3}([-_][A-Za-z]{2,4})?", "a language's code, as in de or pt-BR")] = "en"
    prerequisites: Texts = ()
    # NumPy takes no larger seed.
    seed: Count = Field(default=0, ge=0, lt=2**32)
    copyright: Text = ""
    license: Text = ""
    links: dict[str, Url] = {}
    site_url: (
        Annotated[str, matching(r"https?://[^\s?#]+", "a site's address, as in https://example.org/course/")] | None
    ) = None
    notebooks_url: Annotated[str, _GITHUB_FOLDER] | None = None
    vars: dict[str, Any] = {}
    substitutions: dict[str, Any] = {}
    labs: Texts | None = None
    events: dict[Name, EventConfig] = {}
    environments: dict[Name, Environment] = {}
    data: dict[Name, DataSet] = {}
    runners: dict[Name, Runner] = {}
    ci: CiConfig = CiConfig()
    rules: Levels = {}
    baseline: LabPath | None = None

    def places_of(self, data_set: str) -> list[str]:
        """Return where a lab sees a data set."""
        own = self.data[data_set].path if data_set in self.data else None
        return list(dict.fromkeys(filter(None, [f"data/{data_set}", own])))

    @model_validator(mode="after")
    def _colab_can_fetch_the_lab(self) -> Self:
        if self.notebooks_url and not self.site_url:
            raise ValueError("'notebooks_url' needs 'site_url', from which a notebook on Colab fetches its lab")
        return self


class NotebookSettings(Section):
    needs: Needs | None = None
    timeout: Timeout | None = None
    parameters: Params = {}
    skip: Text = ""


class FolderConfig(Section):
    """.bootcamp.yml, in a folder of notebooks that is no book. `notebooks` is keyed by glob."""

    exclude: Texts = ()
    notebooks: dict[Text, NotebookSettings] = {}
    in_order: bool = False
    python: Text = ""
    image: Text = ""
    env: Variables = {}
    runners: dict[Name, Runner] = {}
    ci: CiConfig = CiConfig()
    rules: Levels = {}
    baseline: LabPath | None = None

    @model_validator(mode="after")
    def _has_no_matrix(self) -> Self:
        if self.ci.matrix:
            raise ValueError("'ci.matrix' is for books; remove it, or make a book with `bootcamp import`")
        return self

    @property
    def secret_names(self) -> list[str]:
        return sorted({name for each in self.notebooks.values() if each.needs for name in each.needs.secrets})


class HasTiers(Protocol):
    @property
    def tiers(self) -> Sequence[Tier]: ...


def needs_of(lessons: Iterable[HasTiers]) -> list[dict[str, Any]]:
    """Return every tier's needs, as labkit takes them."""
    return [tier.needs.model_dump() for lesson in lessons for tier in lesson.tiers]


def json_schema(model: type[Section]) -> dict[str, Any]:
    """Return the JSON Schema for editors. A key may be left empty, as it may for us."""
    schema = model.model_json_schema()
    for section in (schema, *schema.get("$defs", {}).values()):
        for name, rule in section.get("properties", {}).items():
            if name not in section.get("required", ()):
                section["properties"][name] = {"anyOf": [rule, {"type": "null"}]}
        if section is not schema and not section.get("required"):
            section["type"] = ["object", "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}

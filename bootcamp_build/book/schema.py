"""What may stand in book.yml, lab.yml and a lesson's front matter."""

import json
import keyword
import math
import posixpath
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from bootcamp_build.book.sources import clean_name

_SECONDS = {"s": 1, "m": 60, "h": 3600}
_TIME_PART = r"(\d+(?:\.\d+)?) *(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"
_GIGABYTES = {"": 1.0, "g": 1.0, "gb": 1.0, "gib": 2**30 / 1e9, "m": 1e-3, "mb": 1e-3, "mib": 2**20 / 1e9}
_JUPYTER = ("jupyterlab==4.7.0", "ipykernel==7.4.0")
_JUPYTER_ON_3_10 = ("jupyterlab==4.6.7", "ipykernel==6.31.0")
_OUR_SBATCH_OPTIONS = (
    "nodes", "ntasks-per-node", "gres", "gpus-per-node", "gpus-per-task", "gpus-per-socket", "job-name", "chdir",
    "output", "error", "array", "requeue", "wait", "wrap", "test-only", "clusters", "partition", "no-kill",
)  # fmt: skip


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _seconds(value: Any, bare_unit: str) -> float:
    text = str(value).strip().lower()
    text += bare_unit if text[-1:].isdigit() and not re.search("[a-z]", text) else ""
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


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _sbatch_option(option: str) -> str:
    if not (found := re.fullmatch(r"--([a-z][a-z-]+)(?:[= ] *(.*))?", option)):
        raise ValueError(f"{option!r} is not a long option; write one in each item, as in --mem=64G")
    name, value = found.groups()
    # sbatch takes any unambiguous start of a name.
    is_ours = any(ours.startswith(name) for ours in _OUR_SBATCH_OPTIONS)
    if is_ours and (name != "gres" or re.search(r"(^|,)(gres[:/])?(gpu|shard)\b", value or "")):
        raise ValueError(f"bootcamp decides --{name}; remove it, and state GPUs and nodes in the lesson's needs")
    return f"--{name}" if value is None else f"--{name}={value}"


def plain_value(value: Any) -> Any:
    """`value` as the notebook will receive it."""
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except ValueError:
        raise ValueError("a parameter cannot be infinite or NaN; give a finite number") from None


def _matching(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not allowed here; write {wanted}")
        return text

    return AfterValidator(check)


Text = Annotated[str, BeforeValidator(_text, json_schema_input_type=str | float)]
Name = Annotated[Text, _matching(r"\w[\w.-]*", "a name of letters, digits, '.', '_' and '-'")]
OneLine = Annotated[Text, _matching(r"[^\x00-\x1f]+", "it on one line")]
Url = Annotated[str, _matching(r"[A-Za-z][\w+.-]*:.+", "a whole address, as in https://example.org")]
Timeout = Annotated[float, BeforeValidator(lambda value: _seconds(value, "s"), str | float)]
Duration = Annotated[float, BeforeValidator(lambda value: _seconds(value, "m"), str | float)]
LabPath = Annotated[Text, AfterValidator(_lab_path)]
Params = dict[Annotated[str, AfterValidator(_variable)], Annotated[Any, AfterValidator(plain_value)]]
Variables = dict[Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name, as in NCCL_DEBUG")], Text]
ListOf = BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str | float])
Size = Annotated[float, BeforeValidator(_gigabytes, str | float)]
Texts = Annotated[tuple[Text, ...], ListOf]
LabPaths = Annotated[tuple[LabPath, ...], ListOf]
Levels = dict[str, Annotated[Literal["error", "warning", "off"], BeforeValidator(lambda value: value or "off")]]
Count = Annotated[int, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in data.items() if value is not None or key not in known}


class Needs(Section):
    nodes: Count = Field(default=1, ge=1)
    gpus: Count = Field(default=0, ge=0)
    capability: Annotated[Text, _matching(r"\d+(\.\d)?", 'a compute capability, as in "9.0"')] | None = None
    gpu_memory: Size | None = None
    tools: Texts = ()
    packages: Texts = ()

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
    title: Text = ""
    duration: Duration | None = None
    timeout: Timeout = 600.0
    params: Params = {}
    outputs: LabPaths = ()
    needs: Needs | None = None
    tiers: tuple[Tier, ...] = ()
    # Jupytext's own keys, accepted so that it can pair a lesson.
    jupytext: Any = None
    kernelspec: Any = None

    @property
    def all_outputs(self) -> tuple[str, ...]:
        """What the lesson makes on any tier."""
        return tuple(dict.fromkeys([*self.outputs, *(path for tier in self.tiers for path in tier.outputs)]))

    @model_validator(mode="after")
    def _tiers_are_distinct(self) -> Self:
        if self.needs and self.tiers:
            raise ValueError("both 'needs' and 'tiers' are given; move 'needs' into a tier")
        names = [tier.name for tier in self.tiers]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two tiers are named '{twice[0]}'; rename one")
        return self


class LabConfig(Section):
    title: Text = ""
    summary: Text = ""
    duration: Duration | None = None
    environment: Name | None = None
    lessons: Texts | None = None
    data: Texts | None = None
    verbatim: LabPaths = ()


class Environment(Section):
    base: Annotated[str, _matching(r"\w[\w./:@+-]*", "an image's name, as in python:3.12-slim")] | None = None
    python: Annotated[Text, _matching(r"3\.\d+(\.\d+)?", 'a version, as in "3.12"')] = "3.12"
    apt: Annotated[tuple[Annotated[str, _matching(r"\w[\w.+:=~*/-]*", "one package's name")], ...], ListOf] = ()
    pip: Annotated[
        tuple[Annotated[str, _matching(r"\w[^\n\r]*", "one requirement, as in rich==14.0")], ...], ListOf
    ] = ()
    env: Variables = {}

    @property
    def base_image(self) -> str:
        # In full, since Podman assumes no registry.
        return self.base or f"docker.io/library/python:{self.python}-slim"

    @property
    def pip_names(self) -> set[str]:
        return {re.split(r"[^\w.-]", each)[0].lower() for each in self.pip}

    @property
    def requirements(self) -> tuple[str, ...]:
        ours = _JUPYTER if int(self.python.split(".")[1]) > 10 else _JUPYTER_ON_3_10
        return (*self.pip, *(each for each in ours if each.partition("==")[0] not in self.pip_names))


class DataSet(Section):
    url: Url
    sha256: Annotated[Text, AfterValidator(lambda text: text.strip().lower().removeprefix("sha256:"))]
    unpack: bool = False
    max_size: Size = 20.0


class Runner(Section):
    kind: Literal["local", "slurm"]
    partition: OneLine | None = None
    account: OneLine | None = None
    qos: OneLine | None = None
    reservation: OneLine | None = None
    constraint: OneLine | None = None
    nodelist: Annotated[OneLine | None, BeforeValidator(_joined, str | list[str] | None)] = None
    gpu_type: OneLine | None = None
    shards: Count | None = Field(default=None, ge=1)
    modules: Annotated[tuple[OneLine, ...], ListOf] = ()
    env: Variables = {}
    options: Annotated[tuple[Annotated[OneLine, AfterValidator(_sbatch_option)], ...], ListOf] = ()
    max_jobs: Count = Field(default=16, ge=1)
    attendees: bool = True

    @model_validator(mode="after")
    def _local_has_only_env(self) -> Self:
        if self.kind == "local" and (extra := sorted(self.model_fields_set - {"kind", "env"})):
            raise ValueError(f"a local runner has no use for '{extra[0]}'; remove it, or write kind: slurm")
        return self

    def for_labkit(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"kind", "max_jobs", "attendees"})


class CiConfig(Section):
    package: Texts = ()
    runner: Annotated[tuple[Name, ...], ListOf] = ("self-hosted", "linux", "h100")
    cron: Annotated[str, _matching(r"([\w*,/-]+ ){4}[\w*,/-]+", "five cron fields, as in 17 2 * * *")] = "17 2 * * *"


class BookConfig(Section):
    schema_version: Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)] = Field(
        default=1, alias="schema"
    )
    title: Annotated[Text, _matching(r"(?s).*\S.*", "a title")]
    summary: Text = ""
    prerequisites: Texts = ()
    # NumPy takes no larger seed.
    seed: Count = Field(default=0, ge=0, lt=2**32)
    copyright: Text = ""
    license: Text = ""
    links: dict[str, Url] = {}
    vars: dict[str, Any] = {}
    labs: Texts | None = None
    environments: dict[Name, Environment] = {}
    data: dict[Name, DataSet] = {}
    runners: dict[Name, Runner] = {}
    ci: CiConfig = CiConfig()
    rules: Levels = {}


class RuleSettings(Section):
    rules: Levels = {}


def json_schema(model: type[Section]) -> dict[str, Any]:
    """For editors. A key may be left empty, as it may for us."""
    schema = model.model_json_schema()
    for section in (schema, *schema.get("$defs", {}).values()):
        for name, rule in section.get("properties", {}).items():
            if name not in section.get("required", ()):
                section["properties"][name] = {"anyOf": [rule, {"type": "null"}]}
        if section is not schema and not section.get("required"):
            section["type"] = ["object", "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}

"""Parse YAML and keep each value's line, so that a schema error can name it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar

import pydantic
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from bootcamp_build.diagnostics import Diagnostic, SourceError, choices, did_you_mean

MAX_CHARACTERS = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 50
_TEXT_TAG = "tag:yaml.org,2002:str"

Key = tuple[str | int, ...]
Model = TypeVar("Model", bound=pydantic.BaseModel)


class VerbatimFloat(float):
    """A number that prints as it was typed, since `python: 3.10` does not mean 3.1."""

    spelling = ""

    def __str__(self) -> str:
        return self.spelling or repr(self)


@dataclass(frozen=True)
class YamlDocument:
    """A mapping, with the file and line of each value in it. The empty key stands for the whole."""

    data: dict[str, Any]
    places: dict[Key, tuple[str, int]]

    def place(self, *key: str | int) -> tuple[str, int]:
        while key not in self.places:
            key = key[:-1]
        return self.places[key]

    def merge(self, other: Self) -> Self:
        """Return this document with `other` merged over it: mappings key by key, anything else whole."""
        return type(self)(_merge(self.data, other.data), self.places | other.places | {(): self.places[()]})

    def validate(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.data)
        except pydantic.ValidationError as error:
            raise SourceError(*(self._explain(detail, model) for detail in error.errors())) from error

    def _explain(self, detail: Mapping[str, Any], model: type[pydantic.BaseModel]) -> Diagnostic:
        key = tuple(part for part in detail["loc"] if part != "[key]")
        name = ".".join(map(str, key))
        if detail["type"] == "extra_forbidden":
            known = _keys_allowed(model, key[:-1])
            problem = f"unknown key '{name}'"
            fix = did_you_mean(str(key[-1]), known, f"use {choices(known)}")
        elif detail["type"] == "missing":
            problem = f"'{name}' is missing"
            fix = "add it"
        else:
            message = _PLAIN_WORDS.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
            problem, _, fix = f"{name}: {message.removeprefix('Input ')}".removeprefix(": ").partition("; ")
            fix = fix or f"found {detail['input']!r:.60}"
        return Diagnostic(*self.place(*key), problem, fix)


_PLAIN_WORDS = {
    "tuple_type": "should be a list, as in [a, b]",
    "dict_type": "should be a mapping, as in {key: value}",
    "model_type": "should be a mapping, as in {key: value}",
    "string_type": "should be text (quote it if it holds a colon or brackets)",
}


def parse(text: str, file: str, first_line: int = 1) -> YamlDocument:
    if len(text) > MAX_CHARACTERS:
        problem = f"this YAML is over the limit of {MAX_CHARACTERS // 10**6} MB"
        raise SourceError(Diagnostic(file, first_line, problem, "keep data in files of its own"))
    reader = _YamlReader(file, first_line)
    try:
        nodes = _documents(text)
        data = reader.convert(nodes[0], ()) if nodes else {}
    except YAMLError as error:
        raise SourceError(_explain_syntax(error, text, file, first_line)) from error
    except RecursionError as error:
        raise SourceError(Diagnostic(file, first_line, f"nested over {MAX_DEPTH} deep", "flatten it")) from error
    if len(nodes) > 1:
        raise reader.fault(nodes[1], "a second YAML document starts here", "remove the '---' above it")
    if not isinstance(data, dict):
        raise reader.fault(nodes[0], "expected lines of 'key: value'", "put a colon and a space after each key")
    return YamlDocument(data, reader.places)


# Lessons often have the very same front matter.
@lru_cache(maxsize=64)
def _documents(text: str) -> list[Node]:
    return [node for node in YAML(typ="safe", pure=True).compose_all(text) if not str(node.tag).endswith(":null")]


def parse_value(text: str) -> Any:
    """Parse one YAML value, as typed on a command line. Text that is not YAML stays text."""
    try:
        node = _value(text)
        return text if node is None else _YamlReader("", 1).convert(node, ())
    except (YAMLError, SourceError):
        return text


# Many cells have the same tags.
@lru_cache(maxsize=256)
def _value(text: str) -> Node | None:
    node: Node | None = YAML(typ="safe", pure=True).compose(text)
    return node


class _YamlReader:
    def __init__(self, file: str, first_line: int) -> None:
        self.places: dict[Key, tuple[str, int]] = {(): (file, first_line)}
        self._file = file
        self._first_line = first_line
        self._count = 0

    @cached_property
    def _yaml(self) -> YAML:
        """Slow to make, and not needed for text."""
        return YAML(typ="safe", pure=True)

    def place(self, node: Node) -> tuple[str, int]:
        return self._file, self._first_line + node.start_mark.line

    def fault(self, node: Node, problem: str, fix: str) -> SourceError:
        return SourceError(Diagnostic(*self.place(node), problem, fix))

    def convert(self, node: Node, key: Key) -> Any:
        self._count += 1
        if self._count > MAX_VALUES or len(key) > MAX_DEPTH:
            problem = f"over the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels, aliases counted in full"
            raise self.fault(node, problem, "simplify it")
        if isinstance(node, MappingNode):
            return self._mapping(node, key)
        if isinstance(node, SequenceNode):
            self.places.update(((*key, index), self.place(item)) for index, item in enumerate(node.value))
            return [self.convert(item, (*key, index)) for index, item in enumerate(node.value)]
        if str(node.tag).endswith((":timestamp", ":value", ":binary")) or node.tag == _TEXT_TAG:
            return node.value
        try:
            value = self._yaml.constructor.construct_object(node)
        except ValueError:
            return node.value
        if isinstance(value, float):
            value = VerbatimFloat(value)
            value.spelling = node.value
        return value

    def _mapping(self, node: MappingNode, key: Key) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name = name_node.value
            if not isinstance(name, str):
                raise self.fault(name_node, "a key must be plain text", "quote a value that starts with '{{'")
            if name in own:
                raise self.fault(name_node, f"duplicate key '{name}'", "keep one of the two")
            self.places[(*key, name)] = self.place(name_node)
            value = self.convert(value_node, (*key, name))
            bases = value if isinstance(value, list) else [value]
            if name == "<<" and all(isinstance(base, dict) for base in bases):
                for base in reversed(bases):
                    inherited |= base
            else:
                own[name] = value
        return inherited | own


def _explain_syntax(error: YAMLError, text: str, file: str, first_line: int) -> Diagnostic:
    mark = getattr(error, "problem_mark", None)
    context = getattr(error, "context_mark", None)
    # An unclosed bracket or quote is noticed lines later; the author needs the line where it opened.
    if context and any(word in str(getattr(error, "context", "")) for word in ("flow", "quoted", "simple key")):
        mark = context
    line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    has_tab = "\\t" in problem
    fix = "indent with spaces, not tabs" if has_tab else "check the indentation, and quote text with ': ' in it"
    pasted = re.search(r"^[ \xa0]*(?:[\w-]+:|-)?\xa0", text, re.M)
    if pasted:
        line = text.count("\n", 0, pasted.start())
        problem = "a no-break space"
        fix = "type a plain space in its place"
    return Diagnostic(file, first_line + line, f"not valid YAML: {problem}", fix)


def _merge(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: _merge(base.get(name), value) for name, value in over.items()}
    return over


def _keys_allowed(model: type[pydantic.BaseModel], key: Key) -> list[str]:
    root = model.model_json_schema()

    def resolved(schema: dict[str, Any]) -> dict[str, Any]:
        if "anyOf" in schema:
            # The kinds of runner, or a section and null.
            options = (resolved(each).get("properties", {}) for each in schema["anyOf"])
            return {"properties": {name: rule for each in options for name, rule in each.items()}}
        return dict(root["$defs"][schema["$ref"].rpartition("/")[2]]) if "$ref" in schema else schema

    schema = resolved(root)
    for part in key:
        inner = schema.get("properties", {}).get(part) or schema.get("items") or schema.get("additionalProperties")
        schema = resolved(inner or {})
    return list(schema.get("properties", {}))

"""Describe the released interface as plain data. Run this file at a release, to write that release's .json."""

import dataclasses
import importlib
import inspect
import json
import re
from itertools import takewhile

import click

# Each function and class of these that the docs name is released.
WHOLE_MODULES = [
    "pipeline", "authoring", "teaching", "examining", "labkit.plots", "labkit.traces", "labkit.topology",
]  # fmt: skip
SINGLE_NAMES = {
    "pipeline": "Observer RunOptions BuildOptions",
    "teaching": "SeatOptions",
    "diagnostics": "Diagnostic BootcampError CheckError SourceError UsageError MachineError",
    "labkit": "adopt claim current_seed fetch_data hand_in launch param rank_device reset run solution start tier "
    "update what_can_run",
}


def resolve(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"bootcamp_build.{module}"), name)


def parameters(function):
    """Name, kind and default of each. A default that is not plain data is recorded only as being there."""

    def default(value):
        is_plain = value is None or isinstance(value, bool | int | float | str | tuple)
        return "required" if value is inspect.Parameter.empty else repr(value) if is_plain else "optional"

    return [
        [each.name, each.kind.name, default(each.default)] for each in inspect.signature(function).parameters.values()
    ]


def describe(thing):
    if not inspect.isclass(thing):
        return {"parameters": parameters(thing)}
    members = {name: inspect.getattr_static(thing, name) for name in dir(thing) if not name.startswith("_")}
    fields = [each.name for each in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    return {
        "parameters": parameters(thing),
        "attributes": sorted({*members, *fields}),
        "methods": {name: parameters(each) for name, each in members.items() if inspect.isfunction(each)},
        "bases": [base.__name__ for base in thing.__mro__[1:]],
    }


def documented(shape, docs):
    """Of a class's fields and methods, only those that the docs name are promised."""

    def is_named(name):
        return re.search(rf"`{name}\b", docs)

    if "attributes" in shape:
        shape["attributes"] = list(filter(is_named, shape["attributes"]))
        shape["parameters"] = list(takewhile(lambda each: is_named(each[0]), shape["parameters"]))
        shape["methods"] = {name: each for name, each in shape["methods"].items() if is_named(name)}
    return shape


def commands(command, words="bootcamp"):
    """Each command's arguments in order, and its flags by each of their spellings."""

    def shape(each):
        found = {"required": each.required, "multiple": each.multiple, "nargs": each.nargs}
        found["is_flag"] = getattr(each, "is_flag", False)
        found["default"] = each.default if isinstance(each.default, str | int) and each.default else None
        return found | {"choices": list(getattr(each.type, "choices", ()))}

    arguments = [shape(each) for each in command.params if isinstance(each, click.Argument)]
    flags = {flag: shape(each) for each in command.params if isinstance(each, click.Option) for flag in each.opts}
    found = {words: {"arguments": arguments, "flags": flags}}
    for name, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{words} {name}")
    return found


def released_names(docs):
    for module, names in SINGLE_NAMES.items():
        yield from (f"{module}.{name}" for name in names.split())
    for module in WHOLE_MODULES:
        for name, thing in vars(importlib.import_module(f"bootcamp_build.{module}")).items():
            is_own = name[0] != "_" and callable(thing) and thing.__module__ == f"bootcamp_build.{module}"
            if is_own and re.search(rf"\b{name}\b", docs):
                yield f"{module}.{name}"


if __name__ == "__main__":
    from pathlib import Path

    root = Path(__file__).parents[2]
    docs = "".join((root / "docs" / name).read_text() for name in ("api.md", "labkit.md"))
    interface = {
        "python": {path: documented(describe(resolve(path)), docs) for path in released_names(docs)},
        "commands": commands(resolve("cli.main")),
        "templates": {
            "all": sorted(
                str(path.relative_to(root))
                for top in ("templates", "containers")
                for path in (root / top).rglob("*.j2")
            )
        },
    }
    parts = (
        ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        for part in interface.values()
    )
    print(
        "{\n" + ",\n".join(f' "{name}": {{\n{part}\n }}' for name, part in zip(interface, parts, strict=True)) + "\n}"
    )

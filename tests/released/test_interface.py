"""A program written against a release keeps working. Each .json here is what interface.py printed at that commit."""

import inspect
import json
from pathlib import Path

import pytest
from released import interface
from support import REPOSITORY

RELEASES = [json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("*.json"))]


def released(part):
    return [pytest.param(name, shape, id=name) for release in RELEASES for name, shape in release[part].items()]


def assert_takes_old_calls(before, now):
    positional = [each for each in before if each[1] != "KEYWORD_ONLY"]
    assert [each[:2] for each in now[: len(positional)]] == [each[:2] for each in positional]
    old, new = ({name: default for name, _, default in each} for each in (before, now))
    assert old.keys() <= new.keys()
    assert all(new[name] == default for name, default in old.items() if default != "required")
    assert all(new[name] != "required" for name in new.keys() - old.keys()) or not before


@pytest.mark.parametrize(("path", "before"), released("python"))
def test_a_function_or_class_keeps_its_path_and_signature(path, before):
    now = interface.describe(thing := interface.resolve(path))
    assert_takes_old_calls(before["parameters"], now["parameters"])
    if inspect.isclass(thing):
        assert set(before["attributes"]) <= set(now["attributes"])
        assert set(before["bases"]) <= set(now["bases"])
        for name, parameters in before["methods"].items():
            assert_takes_old_calls(parameters, now["methods"][name])


@pytest.mark.parametrize(("words", "before"), released("commands"))
def test_a_command_keeps_its_arguments_and_flags(words, before):
    now = interface.commands(interface.resolve("cli.main"))[words]
    pairs = list(zip(before["arguments"], now["arguments"][: len(before["arguments"])], strict=True))
    for old, new in [*pairs, *((old, now["flags"][flag]) for flag, old in before["flags"].items())]:
        assert set(old["choices"]) <= set(new["choices"])
        assert old | {"choices": []} == new | {"choices": []}
    assert not any(now["flags"][flag]["required"] for flag in now["flags"].keys() - before["flags"].keys())


@pytest.mark.parametrize(("_", "names"), released("templates"))
def test_a_template_keeps_the_name_by_which_books_override_it(_, names):
    assert [name for name in names if not (REPOSITORY / name).is_file()] == []


def test_the_exceptions_keep_their_exit_statuses():
    names = ["CheckError", "BootcampError", "SourceError", "UsageError", "MachineError"]
    assert [interface.resolve(f"diagnostics.{name}").exit_status for name in names] == [1, 2, 2, 2, 3]

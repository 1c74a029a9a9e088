"""Conventions of the package that no linter holds."""

import importlib
import inspect
from collections import Counter

import pytest
from support import REPOSITORY

PACKAGE = REPOSITORY / "bootcamp_build"


def test_no_folder_has_over_twenty_modules():
    counts = Counter(path.parent for path in PACKAGE.rglob("*.py"))
    assert [folder for folder, count in counts.items() if count > 20] == []


def test_each_folder_of_tests_is_named_after_a_room():
    rooms = {path.name for path in PACKAGE.iterdir()} | {"helpers", "labs", "released"}
    assert {path.parent.name for path in REPOSITORY.glob("tests/*/*.py")} <= rooms


@pytest.mark.parametrize("name", ["pipeline", "authoring", "teaching", "examining"])
def test_an_api_module_exports_and_documents_each_function(name):
    module = importlib.import_module(f"bootcamp_build.{name}")
    functions = [
        each for _, each in inspect.getmembers(module, inspect.isfunction) if each.__module__ == module.__name__
    ]
    public = {each.__name__ for each in functions if not each.__name__.startswith("_")}
    assert public <= set(module.__all__)
    assert [each for each in module.__all__ if not getattr(module, each).__doc__] == []

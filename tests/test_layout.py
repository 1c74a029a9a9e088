"""Conventions of the package that no linter holds."""

import ast
import importlib
import inspect
from collections import Counter

import pytest
from support import REPOSITORY

PACKAGE = REPOSITORY / "bootcamp_build"


def test_no_two_classes_share_a_name():
    nodes = (node for path in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize("name", ["pipeline", "authoring", "teaching", "examining"])
def test_an_api_module_exports_and_documents_each_function(name):
    module = importlib.import_module(f"bootcamp_build.{name}")
    functions = [
        each for _, each in inspect.getmembers(module, inspect.isfunction) if each.__module__ == module.__name__
    ]
    public = {each.__name__ for each in functions if not each.__name__.startswith("_")}
    assert public <= set(module.__all__)
    assert [each for each in module.__all__ if not getattr(module, each).__doc__] == []

"""Make other answers to an exercise, by editing ours."""

import importlib.util
import re
import textwrap

from lab_sources import LABS, import_from_lab

_SOLUTION = re.compile(r"^( *)### BEGIN SOLUTION.*?END SOLUTION\n", re.S | re.M)
_CELL = re.compile(r"^```\{code-cell\}\n(.*?)^```", re.S | re.M)


def edited(code, edit):
    """`edit` is {old: new}, or a list of bodies for the first solutions, in which None keeps ours."""
    if isinstance(edit, list):
        bodies = iter(edit)

        def replace(match):
            body = next(bodies, None)
            return match[0] if body is None else textwrap.indent(textwrap.dedent(body), match[1]) + "\n"

        return _SOLUTION.sub(replace, code)
    for old, new in edit.items():
        assert old in code, old
        code = code.replace(old, new)
    return code


def from_cell(lab, name, edit, namespace):
    """Run the exercise's cell that defines `name`, and return all that is then defined."""
    cells = (cell for path in sorted((LABS / lab).glob("*.md")) for cell in _CELL.findall(path.read_text()))
    (code,) = (
        cell for cell in cells if "BEGIN SOLUTION" in cell and re.search(rf"^(def |class )?{name}\b", cell, re.M)
    )
    namespace = dict(namespace)
    exec(edited(re.sub(r"^:tags:.*", "", code), edit), namespace)
    return namespace


def from_file(lab, name, edit, folder):
    """Import an edited copy of src/NAME.py. Triton needs its source on the disk."""
    import_from_lab(lab, "src")
    (path := folder / f"{name}.py").write_text(edited((LABS / lab / f"src/{name}.py").read_text(), edit))
    spec = importlib.util.spec_from_file_location(f"{lab}.src.edited_{name}", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def right_cases(exercises):
    return [(name, edit) for name, (right, _) in exercises.items() for edit in ({}, *right)]


def wrong_cases(exercises):
    return [(name, message, edit) for name, (_, wrong) in exercises.items() for message, edit in wrong.items()]


def count_checks(lab):
    return sum(path.read_text().count(":tags: [check]") for path in (LABS / lab).glob("*.md"))

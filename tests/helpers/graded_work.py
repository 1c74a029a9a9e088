"""Exercises, the work that people leave on them, and their grades."""

import csv
import json

from seating import seats_of
from support import cell, program


def exercise(name, solution, check, hidden=""):
    tests = f"\n### BEGIN HIDDEN TESTS\n{hidden}\n### END HIDDEN TESTS" if hidden else ""
    answer = cell(f"def {name}(value):\n    ### BEGIN SOLUTION\n    {solution}\n    ### END SOLUTION")
    return f"\n## {name.title()}\n\n{answer}{cell(check + tests, 'check')}"


def edit(workspace, changes, lesson="a"):
    """Replaces each code cell that starts with one of these texts."""
    path = workspace / f"lab1/{lesson}.ipynb"
    notebook = json.loads(path.read_text())
    for start, text in changes.items():
        (found,) = (each for each in notebook["cells"] if "".join(each["source"]).startswith(start))
        found["source"] = text
    path.write_text(json.dumps(notebook))


def functions(**bodies):
    return {f"def {name}": f"def {name}(value):\n    {body}" for name, body in bodies.items()}


def collected(book, people, files=None):
    """Seats the people, makes each one's changes to the notebook and to files, and collects them."""
    program("bwrap")
    book.write({"people.csv": "name\n" + "\n".join(people)})("class", "up", book.root / "people.csv", "--no-start")
    for seat, (name, changes) in zip(seats_of(book), people.items(), strict=True):
        if changes:
            edit(seat.workspace, changes)
        for path, text in (files or {}).get(name, {}).items():
            (seat.workspace / "lab1" / path).write_text(text)
    folder = book.root.parent / "got"
    book("class", "collect", folder)
    return folder


def grades_in(folder):
    with (folder / "grades.csv").open(newline="") as table:
        return {row["name"]: row for row in csv.DictReader(table)}


def marks_in(folder):
    rows = grades_in(folder).items()
    return {name: [mark for column, mark in row.items() if column.startswith("lab1/")] for name, row in rows}

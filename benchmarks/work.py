"""Generated courses, as a book for us and as plain notebooks for the peers."""

import json
from pathlib import Path

from bootcamp_build.labkit._system.files import write_tree

LESSONS_IN_A_LAB = 20
_FRONT = "---\nkernelspec: {name: python3, display_name: Python 3, language: python}\n---\n"
_PROSE = """\
## Step {step}

Predict what the next cell prints for lesson {number}, and **then** run it. The loop is in [the script](src/step.py),
and the rule is that of the [manual](https://example.org/manual):

- a batch holds `size` samples;
- a step takes $t = n / r$ seconds."""

Cell = tuple[str, str]


def cells_of(number: int, count: int = 10, with_prose: bool = True) -> list[Cell]:
    """Prose and code in turn. The last cell is an exercise."""
    cells = [("markdown", f"# Lesson {number}\n\nIt takes ten minutes.")]
    for step in range(1, count - 1):
        is_prose = with_prose and step % 2 == 0
        code = f"total = sum(range({number + step}))\nprint(total)"
        cells.append(("markdown", _PROSE.format(step=step, number=number)) if is_prose else ("code", code))
    answer = f"return samples * {number} / seconds"
    return [
        *cells,
        ("code", f"def rate(samples, seconds):\n    ### BEGIN SOLUTION\n    {answer}\n    ### END SOLUTION"),
    ]


def lessons(count: int) -> dict[str, list[Cell]]:
    return {f"lab{number // LESSONS_IN_A_LAB + 1}/lesson{number}": cells_of(number) for number in range(count)}


def write_book(folder: Path, course: dict[str, list[Cell]]) -> Path:
    files = {"book.yml": "title: Benchmark\n"}
    for name, cells in course.items():
        parts = (text if kind == "markdown" else f"```{{code-cell}}\n{text}\n```" for kind, text in cells)
        files[f"labs/{name}.md"] = _FRONT + "\n\n".join(parts) + "\n"
        files[f"labs/{name.partition('/')[0]}/src/step.py"] = "print('a step')\n"
    write_tree(folder, {path: text.encode() for path, text in files.items()})
    return folder


def write_notebooks(folder: Path, course: dict[str, list[Cell]]) -> Path:
    """A Jupyter Book with its defaults, but that it executes nothing."""
    labs = dict.fromkeys(name.partition("/")[0] for name in course)
    parts = [{"caption": lab, "chapters": [{"file": n} for n in course if n.startswith(f"{lab}/")]} for lab in labs]
    files = {
        "_config.yml": json.dumps({"title": "Benchmark", "execute": {"execute_notebooks": "off"}}),
        "_toc.yml": json.dumps({"format": "jb-book", "root": "index", "parts": parts}),
        "index.md": "# Benchmark\n",
        **{f"{lab}/src/step.py": "print('a step')\n" for lab in labs},
        **{f"{name}.ipynb": _notebook(cells) for name, cells in course.items()},
    }
    write_tree(folder, {path: text.encode() for path, text in files.items()})
    return folder


def _notebook(cells: list[Cell]) -> str:
    unrun: dict[str, object] = {"execution_count": None, "outputs": []}
    made = [
        {"cell_type": kind, "id": f"c{index}", "metadata": {}, "source": text} | (unrun if kind == "code" else {})
        for index, (kind, text) in enumerate(cells)
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    return json.dumps({"cells": made, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5})

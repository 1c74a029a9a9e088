"""Recognise a file that attendees edit again and again, with a link to an answer at each step."""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bootcamp_build.answers.twin_names import is_named_solved
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import languages, markdown
from bootcamp_build.formats.names import slug
from bootcamp_build.labkit._workspace.delivery.identity import likeness
from bootcamp_build.model.cells import Cell

_LEAST_LIKENESS = 0.3


@dataclass(frozen=True)
class Step:
    """`cell` is the index of the lesson's first cell that needs it. `answers` map the source's starters to theirs."""

    name: str
    lesson: str
    cell: int
    answers: Mapping[str, str]


def find_steps(
    tree: Tree, lessons: Mapping[str, Sequence[Cell]], usable: Collection[str], twins: Mapping[str, str]
) -> list[Step]:
    """A starter whose only answer is its twin needs no steps."""
    links = {path: list(_links(path, cells, usable)) for path, cells in lessons.items()}
    answers = {target for own in links.values() for _, target in own if is_named_solved(target)}
    starters = {answer: starter for answer in sorted(answers) if (starter := _starter_of(answer, tree, usable))}
    stepped = {starter for answer, starter in starters.items() if twins.get(starter) != answer}
    steps: list[Step] = []
    for path, own in links.items():
        by_cell: dict[int, dict[str, str]] = {}
        for index, answer in own:
            starter = starters.get(answer)
            if starter in stepped and not any(answer in each.values() for each in by_cell.values()):
                taken = max((cell for cell, each in by_cell.items() if starter in each), default=-1)
                asked = [at for at, target in own if target == starter and taken < at <= index]
                cell = _next_code_cell(lessons[path], max(asked[-1] if asked else index, taken + 1))
                if cell is not None:
                    by_cell.setdefault(cell, {})[starter] = answer
        for cell, found in sorted(by_cell.items()):
            name = slug(posixpath.splitext(posixpath.basename(next(iter(found.values()))))[0], "step")
            if any(each.name == name for each in steps):
                name += f"-{len(steps) + 1}"
            steps.append(Step(name, path, cell, found))
    return steps


def _links(path: str, cells: Sequence[Cell], usable: Collection[str]) -> Iterator[tuple[int, str]]:
    for index, cell in enumerate(cells):
        for link in markdown.links(cell.text) if cell.kind == "markdown" else ():
            target = link.path_from(path) if link.is_local else ""
            if target in usable and languages.is_code(target):
                yield index, target


def _next_code_cell(cells: Sequence[Cell], start: int) -> int | None:
    return next((index for index in range(start, len(cells)) if cells[index].kind == "code"), None)


def _starter_of(answer: str, tree: Tree, usable: Collection[str]) -> str | None:
    """Find the file beside the answer, or beside its folder, that it is most like."""
    folder = posixpath.dirname(answer)
    stem, ending = posixpath.splitext(posixpath.basename(answer))

    def lines_of(path: str) -> frozenset[str]:
        return frozenset(filter(None, map(str.strip, (tree.text(path) or "").split("\n"))))

    near = (path for path in usable if posixpath.dirname(path) in (folder, posixpath.dirname(folder)))
    alike = {
        path: likeness(lines_of(path), lines_of(answer))
        for path in near
        if path.endswith(ending) and not is_named_solved(path)
    }
    found = [path for path in alike if alike[path] >= _LEAST_LIKENESS]
    is_namesake = {path: stem.startswith(posixpath.splitext(posixpath.basename(path))[0]) for path in found}
    return max(found, key=lambda path: (is_namesake[path], alike[path]), default=None)

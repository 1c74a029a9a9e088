"""What is measured. Each case lays out its work in a folder, and names who does it."""

import hashlib
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import work
from benchmarks.board import BoardLag
from benchmarks.editing import Edit, PreviewEdit
from benchmarks.pods import Correction, PodBoardLag
from benchmarks.timing import Contender

_REPOSITORY = Path(__file__).parent.parent
_RELEASE = "999e069"


@dataclass(frozen=True)
class Case:
    """`target` bounds the first contender's time over the second's, or with no second, its seconds.

    `megabytes` bounds its memory.
    """

    title: str
    target: float | None
    contenders: Sequence[Contender]
    rounds: int = 5
    with_warm_up: bool = True
    megabytes: int | None = None


def _ours(book: Path, words: str, remove: str = "") -> Contender:
    return Contender(f"bootcamp {words}", ["bootcamp", *words.split()], book, remove)


def _peer(folder: Path, words: str, remove: str = "") -> Contender:
    # Their kernels listen on TCP, and now and then two choose the same port.
    return Contender(words, words.split(), folder, remove, attempts=3)


def _both(folder: Path, course: dict[str, list[work.Cell]]) -> tuple[Path, Path]:
    return work.write_book(folder / "book", course), work.write_notebooks(folder / "notebooks", course)


def render(folder: Path) -> Case:
    book, copy = (work.write_book(folder / name, work.lessons(200)) for name in ("book", "copy"))
    command = ["jupytext", "--to", "ipynb", *map(str, copy.glob("labs/*/*.md"))]
    peer = Contender("jupytext --to ipynb", command, copy, "labs/*/*.ipynb")
    return Case("render 200 lessons, cold", 0.6, [_ours(book, "render", "_build"), peer])


def rebuild(folder: Path) -> Case:
    book, notebooks = _both(folder, work.lessons(20))
    return Case("20 lessons, nothing changed", None, [_ours(book, "build"), _peer(notebooks, "jupyter-book build .")])


def _edit_in_jupyter_book(notebooks: Path) -> Edit:
    return Edit("jupyter-book build", ["jupyter-book", "build", "."], notebooks, site="_build/html")


def edit(folder: Path) -> Case:
    book, notebooks = _both(folder, work.lessons(20))
    ours = Edit("bootcamp build", ["bootcamp", "build"], book, site="_build/site")
    return Case("edit a sentence of 20 lessons, and build", 1, [ours, _edit_in_jupyter_book(notebooks)])


def preview(folder: Path) -> Case:
    book, notebooks = _both(folder, work.lessons(20))
    _ours(book, "build").run()
    ours = PreviewEdit("bootcamp preview", ["preview", "--port", "0"], book)
    return Case("the same edit under preview", 0.4, [ours, _edit_in_jupyter_book(notebooks)])


def run(folder: Path) -> Case:
    book, notebooks = _both(folder, work.lessons(20))
    peer = _peer(notebooks, "pytest --nbmake -n 2")
    return Case("run 20 small lessons", 0.7, [_ours(book, "run --force -j 2"), peer])


def test(folder: Path) -> Case:
    book, notebooks = _both(folder, work.lessons(20))
    return Case("test 20 small notebooks", 1, [_ours(notebooks, "test --force"), _ours(book, "run --force")], rounds=3)


def check(folder: Path) -> Case:
    return Case("check 200 notebooks", 3, [_ours(work.write_notebooks(folder, work.lessons(200)), "check")])


def cells(folder: Path) -> Case:
    book, notebooks = _both(folder, {"lab1/long": work.cells_of(0, 1000, with_prose=False)})
    peer = _peer(notebooks, "jupyter execute lab1/long.ipynb")
    return Case("one lesson of 1,000 cells", 1.2, [_ours(book, "run --force"), peer], rounds=3)


def site(folder: Path) -> Case:
    book, notebooks = _both(folder, work.lessons(200))
    contenders = [_ours(book, "site", "_build"), _peer(notebooks, "jupyter-book build .", "_build")]
    return Case("site of 200 lessons, cold", 0.6, contenders, rounds=3, with_warm_up=False)


def start(folder: Path) -> Case:
    peer = Contender('python -c "import click"', ["python", "-c", "import click"], folder)
    return Case("start", 1.5, [_ours(folder, "--help"), peer], rounds=101)


def _growth(words: str) -> Callable[[Path], Case]:
    def case(folder: Path) -> Case:
        books = [work.write_book(folder / str(count), work.lessons(count)) for count in (2000, 200)]
        large, small = (_ours(book, words, "_build") for book in books)
        small.name = "the same on 200"
        return Case(f"{words} 2,000 lessons", 12, [large, small], rounds=3, megabytes=500)

    return case


def _course(folder: Path, source: Path = _REPOSITORY) -> Path:
    shutil.copytree(source / "labs", folder / "labs")
    shutil.copy(source / "book.yml", folder)
    return folder


def course(folder: Path) -> Case:
    return Case("this course, cold", 360, [_ours(_course(folder), "build")], rounds=1, with_warm_up=False)


def course_edit(folder: Path) -> Case:
    """The peer is the last release. Both build the course as it was then, since that release cannot read today's."""
    released = folder / "released"
    archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=_REPOSITORY)
    released.mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)
    commands = {
        "bootcamp build --no-run": ["bootcamp"],
        f"the same at {_RELEASE}": ["env", f"PYTHONPATH={released}", "python", "-m", "bootcamp_build"],
    }
    contenders = []
    for number, (name, command) in enumerate(commands.items()):
        book = _course(folder / str(number), released)
        with (book / "labs/lab1/01_timing.md").open("a") as lesson:
            lesson.write("\nIt takes time.\n")
        contenders.append(
            Edit(name, [*command, "build", "--no-run"], book, site="_build/site", lesson="lab1/01_timing")
        )
    return Case("edit a sentence of this course, and build", 0.5, contenders)


def workspaces(folder: Path) -> Case:
    # In pieces, since Linux counts this process's peak memory in that of every command that it starts.
    data = folder / "set.bin"
    with data.open("w+b") as file:
        file.writelines(os.urandom(1_000_000) for _ in range(100))
        file.seek(0)
        sets = {"set": {"url": data.as_uri(), "sha256": hashlib.file_digest(file, "sha256").hexdigest()}}
    (_course(folder) / "book.local.yml").write_text(json.dumps({"data": sets}))
    with (folder / "labs/lab1/lab.yml").open("a") as settings:
        settings.write("data: [set]\n")
    contender = _ours(folder, "class up --seats 200 --no-start", "state")
    return Case("200 workspaces of this course, with 100 MB of data", 10, [contender], rounds=3)


def seats(folder: Path) -> Case:
    contender = _ours(_course(folder), "class up --seats 20", "_build")
    contender.afterwards = ["bootcamp", "class", "down"]
    return Case("20 seats, until all answer", None, [contender], rounds=1, with_warm_up=False)


def board(folder: Path) -> Case:
    contender = BoardLag("the board", ["class", "board"], _course(folder))
    return Case("the board's worst lag, at 200 seats", 2, [contender], rounds=1, with_warm_up=False)


def pod_board(folder: Path) -> Case:
    contender = PodBoardLag("the board", ["class", "board"], _course(folder / "book"))
    return Case("the board's worst lag, at 200 stand-in pods", 2, [contender], rounds=1, with_warm_up=False)


def pod_correction(folder: Path) -> Case:
    contender = Correction("class up", ["bootcamp", "class", "up"], _course(folder / "book"), lesson="lab1/01_timing")
    return Case("a correction to this course, at 200 stand-in pods", 10, [contender], rounds=1, with_warm_up=False)


CASES: dict[str, Callable[[Path], Case]] = {
    **{case.__name__: case for case in (start, render, rebuild, edit, preview, run, test, check, cells, site)},
    "course-edit": course_edit,
    "render-2000": _growth("render"),
    "check-2000": _growth("check"),
    **{case.__name__: case for case in (course, workspaces, seats, board)},
    "pod-board": pod_board,
    "pod-correction": pod_correction,
}

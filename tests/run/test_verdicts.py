"""No broken lesson passes and no sound one fails, with real kernels, new and old."""

import json
import sys
from pathlib import Path

import pytest
from run.awkward_lessons import BROKEN, NEVER, RUN_TO_THE_END, SHIPPED, SOUND
from support import BookFolder, cell

pytestmark = pytest.mark.slow
KERNELS = ("current", "ipykernel 6")
OLD_KERNEL = Path(sys.prefix) / "old-kernel"

# So much that ipykernel's thread is still passing it on when the cell ends.
WRITERS = [f'_ = os.write({1 + number % 2}, b"{number:02}" * 30000)' for number in range(20)]


@pytest.fixture(scope="module", params=[pytest.param(each, marks=pytest.mark.thorough) for each in KERNELS])
def book(request, tmp_path_factory):
    book = BookFolder(tmp_path_factory.mktemp("verdicts") / "book", SHIPPED).as_ordinary_user()
    if request.param == "ipykernel 6":
        book.env["PYTHONPATH"] = str(OLD_KERNEL)
    # Neither the user's kernel nor the first Python on PATH may be used.
    decoy = {"argv": ["false", "{connection_file}"], "display_name": "decoy", "language": "python"}
    book.write({"jupyter/kernels/python3/kernel.json": json.dumps(decoy), "bin/python": "#!/bin/sh\nexit 9\n"})
    (book.root / "bin/python").chmod(0o755)
    book.env |= {"JUPYTER_PATH": str(book.root / "jupyter"), "PATH": f"{book.root}/bin:/usr/bin:/bin"}
    book.lessons(**{f"broken_{name}": text for name, (text, _, _) in BROKEN.items()})
    book.lessons(**{f"sound_{name}": text + NEVER for name, text in SOUND.items()})
    book.lessons(version=cell("import ipykernel; print('ipykernel', ipykernel.__version__)"))
    book.lessons(descriptors=cell("import os") + "".join(map(cell, WRITERS)))
    book.output = book("run", "-j", "3", status=1).text
    assert ("ipykernel 6" in book.printed("version")) == (request.param == "ipykernel 6")
    return book


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_lesson_fails_at_its_line(book, name):
    text, says, at = BROKEN[name]
    result = book.results()[f"broken_{name}"]
    assert result["status"] == "failed"
    assert says in result["reason"]
    assert result["source"] == f"labs/lab1/broken_{name}.md"
    assert at in text.split("\n")[result["line"] - 1]
    assert text.endswith(NEVER)
    assert ("reached the end" in book.printed(f"broken_{name}")) == (name in RUN_TO_THE_END)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_lesson_passes(book, name):
    result = book.results()[f"sound_{name}"]
    assert (result["status"], result["reason"], result.get("output")) == ("passed", "", None)
    assert "reached the end" in book.printed(f"sound_{name}")
    assert all("is not run" in each for each in result["warnings"])


def test_a_failure_shows_its_place_cell_and_output_and_keeps_its_folder(book):
    result = book.results()["broken_piped_python"]
    assert "labs/lab1/broken_piped_python.md:5: `python raises.py" in book.output
    assert "    !python raises.py 2>&1 | tee log | tail -1" in book.output
    assert "    ValueError: from the script" in book.output
    assert "To show an error on purpose, tag its cell `raises-exception`." in book.output
    assert "from the script" in (Path(result["folder"]) / "log").read_text()
    assert not list((book.build / "work").glob("*/lab1/sound_*"))


def test_what_a_library_writes_lands_in_its_own_cell(book):
    cells = book.notebook("lab1/descriptors.ipynb", "executed")["cells"]
    outputs = [each["outputs"] for each in cells if "os.write" in "".join(each["source"])]
    texts = ["".join("".join(output["text"]) for output in each) for each in outputs]
    assert texts == [f"{number:02}" * 30000 for number in range(20)]


def test_captured_output_is_shown_when_its_command_fails(book):
    assert "the clue" in book.results()["broken_captured"]["output"].rpartition("status 1")[2]


def test_slurm_gives_the_same_verdicts(tmp_path, cluster):
    """On every fifth lesson, since the worker is the same."""
    book = BookFolder(tmp_path / "book", SHIPPED, cluster)
    lessons = {f"broken_{name}": (text, "failed", says) for name, (text, says, _) in list(BROKEN.items())[::5]}
    lessons |= {f"sound_{name}": (text, "passed", "") for name, text in list(SOUND.items())[::5]}
    book.lessons(**{name: text for name, (text, _, _) in lessons.items()})("run", "-j", "6", status=1)
    results = book.results()
    for name, (_, status, says) in lessons.items():
        assert (results[name]["status"], says in results[name]["reason"]) == (status, True), results[name]

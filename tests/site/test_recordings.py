"""The site of a book that was recorded on a GPU, and is published from a machine with none."""

import shutil

import pytest
from ruamel.yaml import YAML
from support import BookFolder, cell, front

pytestmark = pytest.mark.slow
LESSON = front("tiers: [{name: gpu, needs: {gpus: 1}}, {name: cpu, omits: speed}]") + (
    "It reaches @{{ measured('share', hardware=false) }}.\n"
    + cell("import os\nprint('output of', os.environ['MARK'])")
    + cell("labkit.claim('share', float(os.environ['SHARE']), at_least=1, unit='ms')", "tier-gpu")
    + cell("labkit.claim('error', 0, at_most=1)")
)
REHEARSAL = front("tiers: [{name: two, needs: {gpus: 2}}, {name: one}]") + cell("labkit.claim('agree', 1, at_least=1)")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    book = BookFolder(tmp_path_factory.mktemp("recorded") / "book").lessons(a=LESSON, b=REHEARSAL)
    book.fake_gpus(1)
    book.env |= {"MARK": "the GPU", "SHARE": "46"}
    book("run", "--record")
    return book


@pytest.fixture
def clone(recorded, tmp_path):
    shutil.copytree(recorded.root / "labs", tmp_path / "clone/labs")
    return BookFolder(tmp_path / "clone")


@pytest.fixture
def read(browser):
    page = browser.new_page()

    def text_of(book, name):
        page.goto((book.build / f"site/{name}.html").as_uri())
        return " ".join(page.locator("article.bd-article").inner_text().split())

    yield text_of
    page.close()


def test_a_fresh_clone_shows_the_recording_even_after_a_run_on_a_lower_tier(clone, read):
    clone("site")
    assert "output of the GPU" in read(clone, "lab1/a")
    assert "share 46 ms at least 1 ms 46 ms holds" in read(clone, "status")

    clone.env["MARK"] = "the laptop"
    clone("build")
    page, status = read(clone, "lab1/a"), read(clone, "status")
    assert "Passed on tier gpu: NVIDIA H100" in page
    assert "(the lesson's recording)" in page.replace("\u2019", "'")
    assert ("output of the GPU" in page, "the laptop" in page, "See what this cell" in page) == (True, False, False)
    assert "the recording, on tier gpu" in status
    assert "not measured on this tier; in the recording: holds" in status
    assert "holds in a rehearsal" in status


def test_the_prose_quotes_the_run_that_the_page_shows(clone, read):
    clone.fake_gpus(1)
    clone.env |= {"MARK": "tonight", "SHARE": "35"}
    clone("build")
    page = read(clone, "lab1/a")
    assert ("It reaches 35 ms" in page, "output of tonight" in page, "46" in page) == (True, True, False)
    assert "own build" in page


def test_a_stale_recording_of_a_higher_tier_is_marked_and_without_it_the_figures_stay(clone, read):
    clone.env["MARK"] = "the laptop"
    clone.lessons(a=LESSON.replace("output of", "text of"))("build")
    assert "The outputs are from an earlier version" in read(clone, "lab1/a")
    (clone.root / "labs/lab1/a.recording.json").unlink()
    clone("site")
    page = read(clone, "lab1/a")
    assert ("text of the laptop" in page, "output of" in page) == (True, False)
    assert "The figures in the text are not from this run, but from NVIDIA H100" in page


def test_the_nightlys_artifact_has_the_reports_and_nothing_that_is_for_staff(clone):
    clone.fake_gpus(1)
    clone.env |= {"MARK": "tonight", "SHARE": "0"}
    for command in ("ci", "build", "record"):
        clone(command, status=int(command == "build"))
    steps = YAML(typ="safe").load(clone.root / ".github/workflows/bootcamp.yml")["jobs"]["nightly"]["steps"]
    patterns = next(step["with"]["path"] for step in steps if step.get("with", {}).get("name") == "results").split()

    found = {str(path.relative_to(clone.root)) for pattern in patterns for path in clone.root.glob(pattern)}
    assert {"_build/report.json", "_build/junit.xml", "_build/summary.md"} <= found
    assert not [name for name in found if name.startswith(("_build/cache", "_build/executed", "_build/solutions"))]

"""What happens to an attendee's work in JupyterLab when solutions, corrections and resets arrive."""

import json
import re
import shutil
import zipfile

import pytest
from attending import kernel_in
from notebook_ui import (
    code_cell,
    late_answers_to_saves,
    open_file,
    open_lesson,
    run,
    run_all,
    run_new,
    type_at_end,
    wait_until_idle,
    write,
)
from playwright.sync_api import expect
from seating import board_of, seats_of
from support import BookFolder, cell, program, wait_for

pytestmark = pytest.mark.slow

SCRIPT = """\
def first():
    ### BEGIN SOLUTION
    return "the first answer"
    ### END SOLUTION


def second():
    ### BEGIN SOLUTION
    return "the second answer"
    ### END SOLUTION


SIZE = 1
"""
DOUBLE = cell("def double(value):\n    ### BEGIN SOLUTION\n    return sum([value, value])\n    ### END SOLUTION")
FIRST = "## Exercise: double\n\n" + DOUBLE + cell("assert double(2) == 4", "check")
OTHERS = "".join(
    f"\n## Exercise: {name}\n\n```{{literalinclude}} parts.py\n:pyobject: {name}\n```\n"
    + cell(f"!python -c 'import parts; print(parts.{name}())'", "check")
    for name in ("first", "second")
)
TOP = "# Day\n\nA typpo.\n\n" + cell("import helper")
COURSE = {
    "labs/lab1/a.md": TOP + FIRST + OTHERS,
    "labs/lab1/b.md": "# Later\n\nThis uses [your script](parts.py).\n" + cell("print('later')"),
    "labs/lab1/parts.py": SCRIPT,
    "labs/lab1/helper.py": "LIMIT = 1\n",
}


@pytest.fixture
def course(tmp_path):
    program("bwrap")
    book = BookFolder(tmp_path / "book", COURSE)
    try:
        book("class", "up", "--seats", "1")
        (book.seat,) = seats_of(book)
        book.lab = book.seat.workspace / "lab1"
        yield book
    finally:
        book("class", "down")


@pytest.fixture
def context(browser):
    with browser.new_context() as made:
        yield made


def started(context, course):
    page, notebook = open_lesson(context, course.seat.url)
    run(notebook, "labkit.start")
    run(notebook, "import helper")
    return page, notebook


def test_adopting_takes_one_exercises_answer_and_keeps_every_attempt(course, context):
    editor = open_file(context, course.seat.url, "lab1/parts.py")
    editor.fill(re.sub("raise Not.*", "return 'my own'", (course.lab / "parts.py").read_text(), count=1))
    type_at_end(editor, "# unsaved")
    _, notebook = started(context, course)
    write(notebook, "def double", "def double(value): return 5  # my attempt")
    course.lessons(a=TOP + FIRST.replace("value):", "value, unused=0):") + OTHERS)("class", "release", "lab1/a")
    expect(notebook).to_contain_text("You had changed this cell too")

    expect(run_new(notebook, "labkit.adopt(3)")).to_contain_text("The solution is in place")
    for text in ("return 'my own'", "the second answer"):
        assert text in (course.lab / "parts.py").read_text()
        expect(editor).to_contain_text(text)
    assert "the first answer" not in (course.lab / "parts.py").read_text()
    assert "# unsaved" in next(course.lab.glob("parts.attempt-*")).read_text()
    expect(notebook.locator(".jp-CodeCell", has_text="def double")).to_contain_text(["YOUR CODE", "my attempt"])

    run_new(notebook, "labkit.adopt(1)")
    expect(notebook.locator(".jp-MarkdownCell", has_text="Your attempt.")).to_have_text([re.compile("my attempt")])
    run_all(notebook.page, notebook, until="my own\n")
    expect(code_cell(notebook, "assert double")).to_contain_text("Passed")


def test_a_reset_backs_up_unsaved_typing_and_leaves_another_lessons_answers(course, context):
    editor = open_file(context, course.seat.url, "lab1/parts.py")
    type_at_end(editor, "# typed in the script")
    _, notebook = started(context, course)
    run_new(notebook, "labkit.reset('b')")
    assert "# typed in the script" in (course.lab / "parts.py").read_text()

    write(notebook, "def double", "# typed in the notebook")
    course("class", "reset", "1", "lab1/a")
    (backup,) = course.seat.workspace.glob("backup-*/lab1")
    assert "# typed in the notebook" in (backup / "a.ipynb").read_text()
    assert "# typed in the script" in (backup / "parts.py").read_text()
    expect(notebook).not_to_contain_text("# typed")
    expect(editor).not_to_contain_text("# typed")


def test_corrections_reach_an_open_script_a_running_kernel_and_one_note(course, context):
    editor = open_file(context, course.seat.url, "lab1/parts.py")
    type_at_end(editor, "# mine")
    _, notebook = started(context, course)
    course.write({"labs/lab1/parts.py": SCRIPT.replace("SIZE = 1", "SIZE = 2"), "labs/lab1/helper.py": "LIMIT = 2\n"})
    course.lessons(a=TOP.replace("typpo", "typo") + FIRST + OTHERS)
    with late_answers_to_saves(editor.page) as wait_for_a_save:
        course("class", "up")
        # Their own save crosses the one that merges the correction.
        wait_for_a_save()
        editor.press("Control+s")
        editor.page.wait_for_timeout(1000)
    expect(editor).to_contain_text("SIZE = 2")
    expect(editor.page.get_by_text("parts.py has been updated")).to_be_visible()
    assert editor.page.locator(".jp-Dialog").all_inner_texts() == []
    type_at_end(editor, " too")
    editor.press("Control+s")
    wait_for(lambda: (course.lab / "parts.py").read_text().endswith("SIZE = 2\n# mine too"))
    assert (editor.page.locator(".jp-Dialog").count(), list(course.lab.glob("*.corrected-*"))) == (0, [])

    expect(notebook).to_contain_text("A typo.")
    expect(run(notebook, "assert double")).to_contain_text(re.compile("imported it: lab1/helper.py.*Restart"))
    course.lessons(a=TOP.replace("typpo", "word") + FIRST + OTHERS)("class", "up")
    expect(notebook).to_contain_text("A word.")
    note = notebook.locator(".jp-MarkdownCell", has_text="This lesson has been corrected")
    expect(note).to_have_text([re.compile(r"corrected\. \w+ \d\d:\d\d.*Earlier corrections.*\d\d:\d\d", re.S)])


def test_results_and_unsaved_typing_follow_a_reworded_moved_and_renamed_exercise(course, context):
    page, notebook = started(context, course)
    write(notebook, "def double", "import time\ndef double(value): print('hang' + 'ing'); time.sleep(600)")
    run(notebook, "def double")
    write(notebook, "assert double", "print('looking')\nassert double(2) == 4")
    check = code_cell(notebook, "assert double")
    with board_of(course) as url:
        (board := context.new_page()).goto(url)
        for times in ("1", "2", "3!"):
            wait_until_idle(notebook)
            check.locator(".cm-content").press("Control+Enter")
            expect(check.locator(".jp-InputPrompt")).to_contain_text("*")
            expect(check).to_contain_text("hanging")
            notebook.locator("[data-command='notebook:interrupt-kernel']").click()
            expect(board.locator("tbody td").nth(2)).to_have_text(times)
            expect(check).to_contain_text("it was interrupted")

        write(notebook, "def double", "# unsaved")
        reordered = TOP + OTHERS + FIRST.replace("Exercise: double", "Exercise: twice")
        course.lessons(a=reordered)("class", "up")
        expect(board.locator("#stuck")).to_contain_text(re.compile("lab1/a, Exercise: twice.*interrupted"))
        expect(notebook).to_contain_text(re.compile("Exercise: second.*Exercise: twice.*# unsaved", re.S))

        write(notebook, "# unsaved", "# still unsaved")
        (course.root / "labs/lab1/a.md").unlink()
        course.lessons(a2=reordered)("class", "up")
        expect(board.locator("#stuck")).to_contain_text("lab1/a2, Exercise: twice")
        expect(page.locator(".lm-DockPanel-tabBar .lm-mod-current")).to_have_text("a2.ipynb")
        expect(page.locator(".jp-NotebookPanel:visible")).to_contain_text("# still unsaved")
    assert ("# still unsaved" in (course.lab / "a2.ipynb").read_text(), (course.lab / "a.ipynb").exists()) == (
        True,
        False,
    )
    assert '"lab1/a2: Exercise: twice"' in json.dumps(results_of(course))


def test_an_open_script_and_the_kernel_follow_a_renamed_lab(course, context):
    editor = open_file(context, course.seat.url, "lab1/parts.py")
    type_at_end(editor, "# unsaved")
    page, _ = started(context, course)
    (course.root / "labs/lab1").rename(course.root / "labs/intro")
    course("class", "up")
    expect(editor.page.get_by_text("parts.py is now intro/parts.py")).to_be_visible()
    expect(editor).to_contain_text("# unsaved")
    expect(page.get_by_text("Run its cells again")).to_be_visible()
    expect(page.locator(".jp-BreadCrumbs")).to_contain_text("intro")
    listing = page.request.get(f"{course.seat.site}api/contents/lab1?token={course.seat.token}").json()
    assert "intro/parts.py" in [each["path"] for each in listing["content"]]
    notebook = page.locator(".jp-NotebookPanel:visible")
    expect(run_new(notebook, "!pwd; tail -1 parts.py")).to_contain_text(re.compile(r"/intro\s+# unsaved"))
    assert not course.lab.exists()


def results_of(course):
    course("class", "collect", course.root.parent / "got")
    return (course.root.parent / "got/results.csv").read_text().splitlines()[0].split(",")


def test_the_download_runs_elsewhere_with_the_released_answers(course, context, tmp_path):
    course("class", "release", "lab1/a")
    assert all("labkit.download()" in (course.lab / name).read_text() for name in ("b.ipynb", "../start_here.ipynb"))
    page, notebook = started(context, course)
    write(notebook, "def double", "# unsaved")
    with page.expect_download() as download:
        run_new(notebook, "labkit.download()").get_by_role("link", name="Download my-workspace.zip").click()
    zipfile.ZipFile(download.value.path()).extractall(tmp_path / "home")
    course("class", "down")
    shutil.rmtree(course.seat.workspace)

    home = tmp_path / "home/my-workspace"
    assert "# unsaved" in (home / "lab1/a.ipynb").read_text()
    needed = set(re.findall(r"containers/[\w/.]+", (home / "deployment.md").read_text()))
    needed |= {"containers/default/Dockerfile", "containers/default/workspace/lab1/a.ipynb"}
    assert (len(needed) > 2, [name for name in needed if not (home / name).exists()]) == (True, [])
    with kernel_in(home / "lab1/a.ipynb") as run_there:
        run_there.cell("labkit.start")
        run_there.cell("import helper")
        run_there("labkit.adopt(1)")
        assert run_there.cell("assert double") == "✓ Passed."

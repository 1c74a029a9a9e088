"""An attendee's first minutes, in a real JupyterLab and a real browser."""

import json
import os
import subprocess
import sys

import pytest
from notebook_ui import run_all
from playwright.sync_api import expect
from support import BookFolder, cell, front, wait_for

pytestmark = pytest.mark.slow
LESSON = front("outputs: [report.nsys-rep]\ntiers: [{name: gpu, needs: {gpus: 1}}, {name: cpu, omits: speed}]") + (
    "# First steps\n\nOpen `src/mon été.py`, and download @{{ output('report.nsys-rep') }}.\n\n"
    "```{hint}\nLook *closely*.\n```\n"
    + cell("!head -c 300 /dev/urandom > report.nsys-rep")
    + cell("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nprint('<b>on the GPU')", "tier-gpu")
    + cell("labkit.claim('speed', 3 if labkit.tier() == 'gpu' else 1, at_least=2)", "hide-input")
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory, browser):
    folder = tmp_path_factory.mktemp("jupyter")
    book = BookFolder(folder / "book", {"labs/lab1/src/mon été.py": "ANSWER = 'in the editor'\n"}).lessons(a=LESSON)
    without_gpu = dict(book.env)
    book.fake_gpus(1)
    book("run", "--record")
    book.env = without_gpu
    private = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    env = book.env | {name: str(folder / name) for name in private}
    env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + env["PATH"]
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        *offline,
    ]
    # Served from above the workspace and under a prefix, as on a JupyterHub.
    command += ["--ServerApp.base_url=/user/a/"]
    server = subprocess.Popen(command, cwd=book.build, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        info = folder / "JUPYTER_RUNTIME_DIR" / f"jpserver-{server.pid}.json"
        running = json.loads(wait_for(lambda: info.exists() and info.read_text()))
        page = browser.new_page(viewport={"width": 1300, "height": 1600})
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        page.goto(f"{running['url']}lab/tree/workspace/start_here.ipynb?token={running['token']}")
        yield book, page
    finally:
        server.terminate()
        server.wait()


def test_from_start_here_to_a_lesson_a_report_and_a_source_file(lab):
    book, page = lab
    notebook = page.locator(".jp-NotebookPanel", has_text="Troubleshooting")
    run_all(page, notebook, until="runs reduced, on tier cpu, which omits speed")

    notebook.get_by_role("link", name="First steps", exact=True).click()
    notebook = page.locator(".jp-NotebookPanel", has_text="Lesson 1 of 1")
    expect(notebook.locator("h1")).to_contain_text("First steps")
    expect(notebook.locator("details em")).to_be_hidden()
    notebook.locator("summary").first.click()
    expect(notebook.locator("details em")).to_have_text("closely")

    # Not the alert's own colours, which are faint in the dark theme.
    hint = notebook.locator("details.alert")
    expect(hint).to_have_css("color", notebook.locator("h1").evaluate("each => getComputedStyle(each).color"))
    expect(hint).to_have_css("background-color", "rgba(76, 175, 80, 0.12)")

    recorded = notebook.locator("details", has_text="<b>on the GPU")
    expect(recorded.locator("pre").first).to_be_hidden()
    recorded.get_by_text("See what this cell gave on NVIDIA H100").click()
    expect(recorded.locator("pre").first).to_be_visible()
    wait_for(lambda: recorded.locator("img").evaluate("image => image.naturalWidth"))

    run_all(page, notebook, until="the text expects at least 2")
    expect(notebook.locator(".jp-InputPlaceholder")).to_have_count(1)
    expect(notebook).to_contain_text("Skipped: this cell is for tier gpu")
    with page.expect_download() as download:
        notebook.get_by_role("link", name="report.nsys-rep").click()
    assert download.value.suggested_filename == "report.nsys-rep"
    assert download.value.path().read_bytes() == book.tree("workspace")["lab1/report.nsys-rep"]

    notebook.get_by_role("link", name="src/mon été.py").click()
    expect(page.locator(".jp-FileEditor")).to_contain_text("in the editor")

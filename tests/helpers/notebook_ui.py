"""JupyterLab in a browser."""

import re
import uuid
from contextlib import contextmanager, suppress

from playwright.sync_api import expect
from support import wait_for


def run_all(page, notebook, until):
    """JupyterLab drops the command while its kernel is connecting, and gives no sure sign of when that has ended."""

    def has_run():
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
        with suppress(AssertionError):
            expect(notebook).to_contain_text(until, timeout=15_000)
        return until in notebook.text_content()

    expect(notebook.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle", timeout=90_000)
    wait_for(has_run)


def open_lesson(context, url):
    (page := context.new_page()).set_viewport_size({"width": 1400, "height": 2000})
    page.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    page.goto(url.replace("start_here.ipynb", "lab1/a.ipynb"))
    notebook = page.locator(".jp-NotebookPanel")
    expect(notebook.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle")
    return page, notebook


def code_cell(notebook, text):
    return notebook.locator(".jp-CodeCell", has=notebook.page.locator(".cm-content", has_text=text)).first


def write(notebook, part, code):
    code_cell(notebook, part).locator(".cm-content").fill(code)


def wait_until_idle(notebook):
    """A cell shows its output before it ends. That run would be taken for the next, or its failure would cancel it."""
    expect(notebook.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)


def run(notebook, part):
    """Returns the cell, once it has run."""
    wait_until_idle(notebook)
    prompt = (cell := code_cell(notebook, part)).locator(".jp-InputPrompt")
    before = prompt.text_content()

    def has_run():
        # The keys are dropped while the kernel is connecting.
        if prompt.text_content() == before:
            cell.locator(".cm-content").press("Control+Enter")
            with suppress(AssertionError):
                expect(prompt).not_to_have_text(before, timeout=5_000)
        return (now := prompt.text_content()) != before and re.search(r"\d", now)

    wait_for(has_run)
    return cell


def run_new(notebook, code):
    """Runs code in a new cell below the first, and returns that cell."""
    notebook.locator(".jp-CodeCell .jp-InputPrompt").first.click()
    notebook.page.keyboard.press("b")
    notebook.locator(".jp-CodeCell.jp-mod-active .cm-content").fill(code)
    return run(notebook, code.splitlines()[0])


def open_file(context, url, path):
    """Returns the text of the editor, in a tab of its own."""
    (page := context.new_page()).set_default_timeout(60_000)
    page.goto(url.replace("lab/tree/start_here.ipynb", f"lab/workspaces/{uuid.uuid4().hex}/tree/{path}"))
    editor = page.locator(".jp-FileEditor .cm-content")
    expect(editor).not_to_be_empty(timeout=60_000)
    return editor


def type_at_end(editor, text):
    editor.press("Control+End")
    editor.page.keyboard.insert_text(text)


@contextmanager
def late_answers_to_saves(page):
    """Hold back the server's answer to each save until the block ends. Yields a function that waits for a save."""
    held = []

    def hold(route):
        if route.request.method == "PUT":
            held.append((route, route.fetch()))
        else:
            route.continue_()

    def has_saved():
        # Routes are handled only during a call to the page.
        page.wait_for_timeout(50)
        return held

    page.route("**/api/contents/**", hold)
    yield lambda: wait_for(has_saved)
    for route, response in held:
        route.fulfill(response=response)
    page.unroute("**/api/contents/**")

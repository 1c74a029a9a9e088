"""A small course with exercises, and an attendee's kernel in one of its notebooks."""

import json
import os
from contextlib import contextmanager

from jupyter_client.manager import start_new_kernel
from support import cell, front

from bootcamp_build.diagnostics import without_colour

SECRET = "return sum([value, value])"
LESSON = (
    front("scores: {speed: highest}")
    + "# Doubling\n\nA typpo.\n\n## Exercise: double\n\n"
    + cell("import math")
    + cell(f"def double(value):\n    ### BEGIN SOLUTION: double it\n    {SECRET}\n    ### END SOLUTION")
    + cell("""assert double(2) == 4, f"Two should give four, not {double(2)}." """, "check")
    + "\n## Exercise: a script\n\nFinish `src/half.py`.\n\n"
    + cell("!python src/half.py\nprint('checked the script')", "check")
    + cell("labkit.claim('speed', double(21), unit='GB/s')\nprint('the end', double(50))")
)
COURSE = {
    "labs/lab1/a.md": LESSON,
    "labs/lab1/src/half.py": "### BEGIN SOLUTION\nprint('half of eight is', 8 // 2)\n### END SOLUTION\n",
    "labs/lab1/b.md": "# Later\n\n## Exercise: name it\n\n"
    + cell("### BEGIN SOLUTION\nname = 'the answer to the later lesson'\n### END SOLUTION")
    + cell("assert name", "check"),
}


class Kernel:
    def __init__(self, client, notebook):
        self._client, self._notebook = client, notebook

    def __call__(self, code):
        """Returns what the cell shows."""
        shown = []

        def keep(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/plain", ""))
            shown.append("\n".join(content.get("traceback", ())))

        self._client.execute_interactive(code, output_hook=keep, timeout=90)
        return without_colour("".join(shown)).strip()

    def cell(self, part):
        """Runs the notebook's first code cell that holds this text."""
        cells = json.loads(self._notebook.read_text())["cells"]
        texts = ("".join(each["source"]) for each in cells if each["cell_type"] == "code")
        return self(next(text for text in texts if part in text))


@contextmanager
def kernel_in(notebook, **variables):
    manager, client = start_new_kernel(cwd=notebook.parent, env=os.environ | variables)
    try:
        yield Kernel(client, notebook)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)

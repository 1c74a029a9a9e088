"""Follow docs/tutorial.md from top to bottom: write its files, give its commands, and expect its outputs."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from seating import read_until
from support import REPOSITORY

# A fenced block, and the comment above it that says which file it is about.
BLOCK = re.compile(r"^(?:<!-- (\w+): (\S+) -->\n)?(`{3,})(\w+)\n(.*?)^\3\n", re.S | re.M)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.M)


def without_measurements(text):
    text = re.sub(r"\(CPU.*\)", "(CPU)", text)
    return re.sub(r" +", " ", re.sub(r"\d[\d,]*(\.\d+)?", "0", text))


def assert_shows(printed, shown):
    """The page may leave lines out, and `…` stands for the rest of one. Whether a figure drifts is down to chance."""
    rest = without_measurements(printed)
    for line in without_measurements(shown).splitlines():
        if (start := line.partition("…")[0].strip()) and "has drifted" not in line:
            _, found, rest = rest.partition(start)
            assert found, f"the tutorial shows\n{line}\nbut there is only\n{printed}"


def give(words, shown, folder, env):
    assert words[0] == "bootcamp"
    command = [sys.executable, "-m", "bootcamp_build", *words[1:]]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, env=env, text=True, **pipes) as process:
        printed = ""
        if serves := "Ctrl-C" in shown:
            printed = read_until(process, "Ctrl-C")
            process.terminate()
        printed += process.communicate()[0]
    assert process.returncode == (143 if serves else 1 if "1 failed" in shown else 0), (words, printed)
    assert_shows(printed, shown)


@pytest.mark.slow
@pytest.mark.thorough
def test_the_tutorial_can_be_followed(tmp_path, book):
    folder = tmp_path
    env = {name: value for name, value in book.env.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")}
    for action, name, _, language, text in BLOCK.findall((REPOSITORY / "docs/tutorial.md").read_text()):
        path = folder / name
        if action == "file":
            path.write_text(text)
        elif action == "append":
            path.write_text(f"{path.read_text()}\n{text}")
        elif action == "cell":
            assert_shows("\n".join("".join(cell["source"]) for cell in json.loads(path.read_text())["cells"]), text)
        elif language == "console":
            for command, shown in COMMAND.findall(text):
                if (words := shlex.split(command))[0] == "cd":
                    folder /= words[1]
                else:
                    give(words, shown, folder, env)
        else:
            # tests/test_install.py covers that step.
            assert "pip install" in text, f"nothing follows this block:\n{text}"

    nightly = "bootcamp build --force --edition attendee --require recorded --retries 1\n"
    assert nightly in (folder / ".github/workflows/bootcamp.yml").read_text()
    assert "Our speed-up was" in (folder / "_build/site/lab1/02_lookup.html").read_text()

    # The examples of the Python API use the tutorial's book.
    blocks = BLOCK.findall((REPOSITORY / "docs/api.md").read_text())
    code, shown = ("".join(block[4] for block in blocks if block[3] == language) for language in ("python", "text"))
    assert shown in subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)

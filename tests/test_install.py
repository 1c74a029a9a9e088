"""The package as users get it, away from this checkout."""

import ast
import re
import site
import subprocess
import sys
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from support import REPOSITORY

# Each is looked for before it is used, or is imported only by lessons and on examined machines.
OPTIONAL = {"jupyter-server", "jupyterlab", "matplotlib", "torch", "triton"}


def plain(name):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()


@pytest.mark.slow
def test_what_is_imported_is_what_is_declared():
    nodes = [
        node for path in (REPOSITORY / "bootcamp_build").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))
    ]
    modules = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    others = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"bootcamp_build", "labkit"}
    owners = packages_distributions()
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    imported, declared = {plain(owners[name][0]) for name in others}, set(map(plain, project["dependencies"]))
    assert imported - declared == OPTIONAL <= set(map(plain, project["optional-dependencies"]["labs"]))
    # The kernel and Sphinx load these by name, or we read their files.
    themes = {"pydata-sphinx-theme", "sphinx-book-theme"}
    assert declared - imported == {"ipykernel", *themes, "sphinx-mathjax-offline", "sphinx-revealjs"}


@pytest.mark.slow
@pytest.mark.thorough
def test_a_wheel_makes_a_book_a_site_and_our_course(tmp_path):
    def run(*words, cwd=tmp_path):
        done = subprocess.run(words, cwd=cwd, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}", cwd=REPOSITORY)
    (wheel,) = tmp_path.glob("*.whl")
    assert {"LICENSE", "py.typed"} <= {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}

    venv.create(tmp_path / "venv", symlinks=True)
    python, bootcamp = tmp_path / "venv/bin/python", tmp_path / "venv/bin/bootcamp"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel)
    # The dependencies are borrowed, to need no network. The .pth file that leads to the checkout is not read there.
    (own,) = tmp_path.glob("venv/lib/*/site-packages")
    (own / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    assert run(python, "-c", "import bootcamp_build; print(bootcamp_build.__file__)").startswith(str(own))

    assert run(bootcamp, "--version").split()[-1] == wheel.name.split("-")[1]
    run(bootcamp, "new", "book", "mine")
    assert "1 passed" in run(bootcamp, "-C", "mine", "build")
    assert "First steps" in (tmp_path / "mine/_build/site/index.html").read_text()
    notebook = "mine/_build/solutions/lab1/01_first_steps.ipynb"
    run(python, "-m", "papermill", "--engine=bootcamp", "--cwd", Path(notebook).parent, notebook, "out.ipynb")
    run(bootcamp, "new", "book", "ours", "--from", "gpu-bootcamp")
    run(bootcamp, "-C", "ours", "render", "lab4")
    assert (tmp_path / "ours/_build/workspace/lab4/01_launching.ipynb").exists()

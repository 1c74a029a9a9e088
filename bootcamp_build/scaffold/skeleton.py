"""Render starter files, which build as they are, from templates/new/."""

import re
import sysconfig
from pathlib import Path

from bootcamp_build.book.load import RESERVED_LABS
from bootcamp_build.book.sources import SourceReader
from bootcamp_build.diagnostics import UsageError
from bootcamp_build.installation import packaged_root
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.templating.templates import Templates

COURSES = ("gpu-bootcamp",)


def book_files(name: str) -> Files:
    templates = Templates({})
    files = {
        "book.yml": templates.render("new/book.yml", title=_title(name), python=sysconfig.get_python_version()),
        ".gitignore": templates.render("new/gitignore"),
    }
    return {path: text.encode() for path, text in files.items()} | dict(lab_files(templates, "lab1"))


def course_files() -> Files:
    """Return the files of the bundled course, for an author to adapt."""
    sources = SourceReader(packaged_root(), [])
    files = {sources.name(path): sources.read_bytes(path) for path in sources.walk(sources.root / "labs")}
    # `ci.package` is where this repository finds the tool, and a copy is not the tool.
    config = re.sub(r"^ci:\n( .*\n)*", "", sources.read_text(sources.root / "book.yml"), flags=re.M)
    return files | {"book.yml": config.encode(), ".gitignore": Templates({}).render("new/gitignore").encode()}


def lab_files(templates: Templates, id: str) -> Files:
    config = templates.render("new/lab.yml", title=_title(validate_name(id))).encode()
    return {f"labs/{id}/lab.yml": config, **lesson_files(templates, id, "01_first_steps")}


def lesson_files(templates: Templates, lab: str, name: str) -> Files:
    # Its own script and output, so that it touches no other lesson's.
    stem = re.sub(r"\W+", "_", validate_name(name), flags=re.ASCII)
    context = {"title": _title(name), "script": f"src/rolls_{stem}.py", "output": f"rolls_{stem}.txt"}
    return {
        f"labs/{lab}/{name}.md": templates.render("new/lesson.md", **context).encode(),
        f"labs/{lab}/{context['script']}": templates.render("new/script.py", **context).encode(),
    }


def validate_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]*", name) or name.lower() in ("readme", *RESERVED_LABS):
        raise UsageError(f"'{name}' cannot be the name; use letters, digits, '_' and '-', as in 02_profiling")
    return name


def _title(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=\d)|[_-]+", " ", re.sub(r"^\d+[_ -]+", "", Path(name).name)).strip()
    return words[:1].upper() + words[1:] or "My course"

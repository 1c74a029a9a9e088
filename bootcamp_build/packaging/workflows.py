"""The workflow file of each CI service."""

import shlex

from bootcamp_build.backends.engines import find_engine
from bootcamp_build.folder.units import Folder
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model.book import Book

_GITHUB = (".github/workflows/bootcamp.yml", "ci/github.yml")
_GITLAB = (".gitlab-ci.yml", "ci/gitlab.yml")


def folder_workflow_files(folder: Folder, gitlab: bool) -> Files:
    """Return the workflow for a folder of notebooks."""
    settings = folder.settings
    path, template = _GITLAB if gitlab else _GITHUB
    prepare = []
    if settings.image and not (folder.root / settings.image).exists():
        prepare = [
            shlex.join(["docker" if settings.ci.engine == "none" else settings.ci.engine, "pull", settings.image])
        ]
    elif not (settings.image or settings.python) and (folder.root / "requirements.txt").is_file():
        prepare = ["pip install --requirement requirements.txt"]
    needs_gpu = any(each.needs and each.needs.gpus for each in settings.notebooks.values())
    text = folder.template(
        template.replace("ci/", "ci/folder-"),
        ci=settings.ci,
        prepare=prepare,
        needs_gpu=needs_gpu,
        secrets=settings.secret_names,
    )
    return {path: text.encode()}


def workflow_files(book: Book, gitlab: bool) -> Files:
    path, template = _GITLAB if gitlab else _GITHUB
    environments = list(dict.fromkeys(lab.environment for lab in book.labs))
    engine = book.config.ci.engine
    prepare = "bootcamp containers"
    where = ""
    if engine != "none":
        prepare = " ".join([prepare, "--build", engine, *find_engine(engine).nightly_flags])
        where = f" --container {engine}"
    commands = {
        "prepare": prepare,
        "doctor": f"bootcamp doctor{where}",
        "build": f"bootcamp build --force --edition attendee --require recorded{where}",
    }
    needs_gpu = any(lesson.tiers[0].needs.gpus for lesson in book.lessons)
    text = book.template(
        template,
        ci=book.config.ci,
        environments=environments,
        commands=commands,
        needs_gpu=needs_gpu,
        secrets=book.secret_names,
    )
    return {path: text.encode()}

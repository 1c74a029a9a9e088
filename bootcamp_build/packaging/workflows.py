"""The workflow file of each CI service."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from bootcamp_build.backends.engines import BuildOptions, find_engine
from bootcamp_build.folder.units import Folder
from bootcamp_build.history import store
from bootcamp_build.labkit._system.files import Files, digest
from bootcamp_build.model.book import Book
from bootcamp_build.model.schema import CiConfig, MatrixEntry

_GITHUB = (".github/workflows/bootcamp.yml", "ci/github.yml")
_GITLAB = (".gitlab-ci.yml", "ci/gitlab.yml")
_GUARD = (".github/runner-guard.sh", "ci/runner-guard.sh")
_STAMP = "# `bootcamp ci` replaces this file only while it has this digest: "
_STAMP_LINE = re.compile(re.escape(_STAMP.encode()) + rb"(\w+)\n")


@dataclass(frozen=True)
class NightlyJob:
    """`prepare` must succeed for the rest to run. A failure of `doctor` fails the job, but stops nothing."""

    id: str
    labels: Sequence[str]
    prepare: Sequence[str]
    doctor: str
    execute: str
    is_main: bool = False
    report_only: bool = False


def folder_workflow_files(folder: Folder, gitlab: bool) -> Files:
    """Return the workflow for a folder of notebooks."""
    settings = folder.settings
    needs_gpu = any(each.needs and each.needs.gpus for each in settings.notebooks.values())
    ci = _with_runner(settings.ci, needs_gpu)
    path, template = _GITLAB if gitlab else _GITHUB
    prepare = []
    if settings.image and not (folder.root / settings.image).exists():
        prepare = [shlex.join(["docker" if ci.engine == "none" else ci.engine, "pull", settings.image])]
    elif not (settings.image or settings.python) and (folder.root / "requirements.txt").is_file():
        prepare = ["pip install --requirement requirements.txt"]
    job = NightlyJob("nightly", ci.runner, prepare, "", f"bootcamp test . --force --retries {ci.retries}")
    context = {"ci": ci, "job": job, "needs_gpu": needs_gpu, "secrets": settings.secret_names}
    texts = {path: folder.template(template.replace("ci/", "ci/folder-"), **context)}
    if ci.guard and not gitlab:
        texts[_GUARD[0]] = folder.template(_GUARD[1])
    return {name: _stamped(text) for name, text in texts.items()}


def workflow_files(book: Book, gitlab: bool) -> Files:
    needs_gpu = any(lesson.tiers[0].needs.gpus for lesson in book.lessons)
    ci = _with_runner(book.config.ci, needs_gpu)
    path, template = _GITLAB if gitlab else _GITHUB
    main = _nightly_job(book, None, ci.runner)
    environments = [book.environments[name] for name in _environment_names(book)]
    context = {
        "ci": ci,
        "jobs": [main, *(_nightly_job(book, entry, ci.runner) for entry in ci.matrix)],
        "install_labs": _install_commands(book),
        "apt": list(dict.fromkeys(name for each in environments for name in each.apt)),
        "needs_gpu": needs_gpu,
        "secrets": book.secret_names,
        "history": {"branch": store.BRANCH, "folder": store.FOLDER},
        # A book's own copy of a template may use these.
        "commands": {"prepare": main.prepare[0], "doctor": main.doctor, "build": main.execute},
        "environments": _environment_names(book),
    }
    texts = {path: book.template(template, **context)}
    if ci.guard and not gitlab:
        texts[_GUARD[0]] = book.template(_GUARD[1])
    return {name: _stamped(text) for name, text in texts.items()}


def is_unedited(data: bytes) -> bool:
    """Tell whether a file is as we wrote it. It says so itself, since a fresh clone remembers nothing."""
    data = data.replace(b"\r\n", b"\n")
    stamp = _STAMP_LINE.search(data)
    return bool(stamp and digest(data.replace(stamp[0], b"")).startswith(stamp[1].decode()))


def _stamped(text: str) -> bytes:
    text = text.rstrip("\n") + "\n"
    return f"{text}{_STAMP}{digest(text.encode())[:16]}\n".encode()


def _with_runner(ci: CiConfig, needs_gpu: bool) -> CiConfig:
    labels = ci.runner or ("self-hosted", "linux", *(["h100"] if needs_gpu else []))
    return ci.model_copy(update={"runner": labels})


def _environment_names(book: Book) -> list[str]:
    return list(dict.fromkeys(lab.environment for lab in book.labs))


def _install_commands(book: Book) -> list[str]:
    files = [f"_build/containers/{name}/requirements.txt" for name in _environment_names(book)]
    return ["bootcamp containers", *(f"pip install --requirement {shlex.quote(file)}" for file in files)]


def _nightly_job(book: Book, entry: MatrixEntry | None, labels: Sequence[str]) -> NightlyJob:
    """With no `entry`, it is the main job, which also makes the site and the recordings."""
    ci = book.config.ci
    name = entry.engine if entry and entry.engine else ci.engine
    if name == "none":
        prepare = _install_commands(book)
        where = ""
        doctor = "bootcamp doctor"
    elif entry and entry.base:
        # The run itself builds on that base, and leaves the course's own image alone.
        keeps_images = not find_engine(name).file_suffix(BuildOptions())
        prepare = [shlex.join([name, "pull", entry.base])] if keeps_images else []
        where = f" --container {name} --base {shlex.quote(entry.base)}"
        doctor = ""
    else:
        prepare = [" ".join(["bootcamp containers --build", name, *find_engine(name).nightly_flags])]
        where = f" --container {name}"
        doctor = f"bootcamp doctor{where}"
    flags = f"--force --edition attendee --require recorded --retries {ci.retries}{where}"
    if not entry:
        return NightlyJob("nightly", labels, prepare, doctor, f"bootcamp build {flags}", is_main=True)
    id = f"nightly-{entry.id}"
    execute = f"bootcamp run {flags}"
    return NightlyJob(id, entry.runner or labels, prepare, doctor, execute, report_only=entry.report_only)

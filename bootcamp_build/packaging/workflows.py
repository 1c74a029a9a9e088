"""The workflow file of each CI service."""

from bootcamp_build.backends.engines import find_engine
from bootcamp_build.book.model import Book
from bootcamp_build.labkit.files import Files

_GITHUB = (".github/workflows/bootcamp.yml", "ci/github.yml")
_GITLAB = (".gitlab-ci.yml", "ci/gitlab.yml")


def workflow_files(book: Book, gitlab: bool) -> Files:
    path, template = _GITLAB if gitlab else _GITHUB
    environments = list(dict.fromkeys(lab.environment for lab in book.labs))
    engine, prepare, where = book.config.ci.engine, "bootcamp containers", ""
    if engine != "none":
        prepare, where = (
            " ".join([prepare, "--build", engine, *find_engine(engine).nightly_flags]),
            f" --container {engine}",
        )
    commands = {
        "prepare": prepare,
        "doctor": f"bootcamp doctor{where}",
        "build": f"bootcamp build --force --edition attendee --require recorded{where}",
    }
    needs_gpu = any(lesson.tiers[0].needs.gpus for lesson in book.lessons)
    text = book.template(template, ci=book.config.ci, environments=environments, commands=commands, needs_gpu=needs_gpu)
    return {path: text.encode()}

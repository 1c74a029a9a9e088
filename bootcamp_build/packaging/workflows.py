"""The workflow file of each CI service."""

from bootcamp_build.book.model import Book
from bootcamp_build.util.files import Files

_GITHUB = (".github/workflows/bootcamp.yml", "ci/github.yml")
_GITLAB = (".gitlab-ci.yml", "ci/gitlab.yml")


def workflow_files(book: Book, gitlab: bool) -> Files:
    path, template = _GITLAB if gitlab else _GITHUB
    environments = list(dict.fromkeys(lab.environment for lab in book.labs))
    return {path: book.template(template, ci=book.config.ci, environments=environments).encode()}

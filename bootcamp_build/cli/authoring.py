"""The commands for writing a course."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

import bootcamp_build as api
from bootcamp_build.cli.common import EXCLUDE, EXISTING_FOLDER, echo_json, lab_names, new_terminal, start_sphinx


def _parse_levels(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    wrong = [pair for pair in pairs if pair.partition("=")[2] not in ("error", "warning", "off")]
    if wrong:
        raise click.BadParameter(f"'{wrong[0]}' has no level; write ID=error, ID=warning or ID=off")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--format", "style", type=click.Choice(["text", "json", "github"]), default="text")
@click.option("--rule", "levels", multiple=True, metavar="ID=LEVEL", callback=_parse_levels, help="Set a severity.")
@click.option("--urls", is_flag=True, help="Also try the links to other sites.")
@click.option("--fix", is_flag=True, help="Fix what is certain, and show the diff.")
@EXCLUDE
@click.option("--baseline", type=click.Path(dir_okay=False, path_type=Path), help="Report only what this file lacks.")
@click.option("--write-baseline", is_flag=True, help="Write the present findings to the baseline.")
@click.pass_obj
def check(
    folder: Path, /, path: Path | None, style: str, urls: bool, fix: bool, write_baseline: bool, **flags: Any
) -> None:
    """Find faults in a book, or in any folder of notebooks. Nothing is executed."""
    from bootcamp_build.book.sources import root_above
    from bootcamp_build.check.autofix import autofix
    from bootcamp_build.check.baseline import can_hold
    from bootcamp_build.check.formats import formatted
    from bootcamp_build.diagnostics import SourceError

    path = path or root_above(folder) or folder
    top = path if path.is_dir() else path.parent
    try:
        find = partial(api.pipeline.check, path, write_baseline=write_baseline, **flags)
        if fix:
            diff = autofix(top, find())
            if diff:
                click.echo(diff, err=style != "text")
        findings = find(with_urls=urls)
        if write_baseline:
            click.echo(f"Findings now in the baseline: {sum(map(can_hold, findings))}", err=style != "text")
            findings = [finding for finding in findings if not can_hold(finding)]
        status = int(any(finding.severity == "error" for finding in findings))
    except SourceError as error:
        if style == "text":
            raise
        findings = error.diagnostics
        status = error.exit_status
        top = root_above(path) or top
    # A file's name need not be UTF-8.
    click.echo(formatted(findings, style, os.path.relpath(top)).encode(errors="replace").decode())
    sys.exit(status)


@click.group()
def new() -> None:
    """Start a book, a lab or a lesson."""


@new.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--from", "course", metavar="COURSE", help="Copy this course, to adapt it: gpu-bootcamp.")
def book(folder: Path, course: str | None) -> None:
    """A small book that builds at once, with no GPU."""
    api.authoring.new_book(folder, course=course, observer=new_terminal())


@new.command()
@click.argument("id")
@click.pass_obj
def lab(folder: Path, id: str) -> None:
    """A lab with one lesson."""
    api.authoring.new_lab(folder, id, observer=new_terminal())


@new.command()
@click.argument("id", metavar="LAB/NAME")
@click.pass_obj
def lesson(folder: Path, id: str) -> None:
    """A lesson with a script, an exercise and a claim."""
    api.authoring.new_lesson(folder, id, observer=new_terminal())


@click.command()
@click.argument("old", shell_complete=lab_names)
@click.argument("new")
@click.pass_obj
def move(folder: Path, old: str, new: str) -> None:
    """Move or rename a lesson or a lab, and update its links."""
    api.authoring.move(folder, old, new, observer=new_terminal())


@click.command("import")
@click.argument("source", metavar="SRC", type=EXISTING_FOLDER)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def import_(source: Path, folder: Path) -> None:
    """Make a book from a repository of notebooks. SRC is left untouched."""
    api.authoring.import_notebooks(source, folder, observer=new_terminal())


@click.command()
@click.argument("lesson", shell_complete=lab_names)
@click.option("--port", type=click.IntRange(1, 65535), help="By default 8888, or the next that is free.")
@click.pass_obj
def edit(folder: Path, lesson: str, port: int | None) -> None:
    """Open a lesson's source in JupyterLab, ready to run."""
    api.authoring.edit(folder, lesson, port=port, observer=new_terminal())


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="By default 8000, or any free port if that is taken.")
@click.option("--no-run", is_flag=True, help="Execute nothing, not even a lesson whose code you edit.")
@click.pass_obj
def preview(folder: Path, port: int | None, no_run: bool) -> None:
    """Serve the site, and rebuild it whenever you save."""
    start_sphinx()
    api.authoring.preview(folder, port=port, with_run=not no_run, observer=new_terminal(says_what_to_open=False))


@click.command()
@click.argument("file", type=click.Choice(["book", "lab", "lesson", "folder"]), default="book")
def schema(file: str) -> None:
    """Print the JSON Schema of book.yml, lab.yml, front matter or .bootcamp.yml."""
    from bootcamp_build.model import schema as keys

    models = {"book": keys.BookConfig, "lab": keys.LabConfig, "lesson": keys.FrontMatter, "folder": keys.FolderConfig}
    echo_json(keys.json_schema(models[file]))  # type: ignore[arg-type]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's script for completing commands and names."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "bootcamp", "_BOOTCAMP_COMPLETE", f"{shell}_source")


COMMANDS = (check, new, move, import_, edit, preview, schema, completion)

"""The commands that look back at runs."""

import sys
from pathlib import Path

import click

import bootcamp_build as api
from bootcamp_build.cli.common import echo_json, lab_names, new_terminal

_REPORT = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("targets", nargs=-1, metavar="[LAB or LESSON]...", shell_complete=lab_names)
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
@click.pass_obj
def history(folder: Path, targets: tuple[str, ...], style: str) -> None:
    """Print each status and figure, run by run."""
    from bootcamp_build.history import listing

    points = api.pipeline.history(folder, targets, observer=new_terminal(use_stderr=True))
    if style == "json":
        echo_json(listing.as_json(points))
    else:
        click.echo(listing.as_text(points))


@click.command()
@click.argument("first", metavar="A", type=_REPORT)
@click.argument("second", metavar="B", type=_REPORT)
def compare(first: Path, second: Path) -> None:
    """Compare two report.json files, and exit with 1 if B is worse."""
    comparison = api.pipeline.compare(first, second)
    click.echo(comparison)
    sys.exit(comparison.exit_status)


COMMANDS = (history, compare)

"""The commands that build a book, or one product of it."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bootcamp_build.cli.common import ENGINES, new_terminal, with_options
from bootcamp_build.cli.completion import lab_names

if TYPE_CHECKING:
    from bootcamp_build.run.options import RunOptions


def _parse_params(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"'{wrong[0]}' has no value; write NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


_run_flags = with_options(
    click.option(
        "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Lessons at once. [default: the runner's]"
    ),
    click.option(
        "-p", "--param", "params", multiple=True, metavar="K=V", callback=_parse_params, help="Set a parameter."
    ),
    click.option("--force", is_flag=True, help="Execute even what the cache holds."),
    click.option("--tier", metavar="NAME", help="Use this tier instead of the first that fits."),
    click.option("--runner", metavar="NAME", default="local", help="Execute on this runner of book.yml."),
    click.option("--container", type=ENGINES, help="Execute inside each lab's image, building it if need be."),
    click.option("--require", type=click.Choice(["full"]), help="Fail if a lesson is reduced or skipped."),
    click.option(
        "--edition",
        type=click.Choice(["solutions", "attendee"]),
        default="solutions",
        help="With attendee, also prove that each check fails on the starter.",
    ),
    click.option("--record", is_flag=True, help="Save the claims' figures in labs/LAB/reference.json."),
    click.option("--dry-run", is_flag=True, help="Print what would run, be reused or be skipped, and why."),
)


def _run_options(require: str | None, **flags: Any) -> RunOptions:
    from bootcamp_build.run.options import RunOptions

    return RunOptions(require_full=require == "full", **flags)


@click.command()
@click.argument("labs", nargs=-1, shell_complete=lab_names)
@click.option("--no-run", is_flag=True, help="Execute nothing; the site shows the results that still hold.")
@click.option("--no-site", is_flag=True, help="Leave the site as it is.")
@_run_flags
@click.pass_obj
def build(folder: Path, /, labs: tuple[str, ...], no_run: bool, no_site: bool, dry_run: bool, **flags: Any) -> None:
    """Render, check, run, and write the container files and the site."""
    from bootcamp_build import pipeline

    options = _run_options(**flags)
    with new_terminal() as terminal:
        if dry_run:
            terminal.show_plan(pipeline.dry_run(folder, labs, options))
            return
        report = pipeline.build(folder, labs, options, with_run=not no_run, with_site=not no_site, observer=terminal)
    sys.exit(report.exit_status if report else 0)


@click.command()
@click.argument("labs", nargs=-1, shell_complete=lab_names)
@click.pass_obj
def render(folder: Path, labs: tuple[str, ...]) -> None:
    """Write the attendee and the solutions edition."""
    from bootcamp_build import pipeline

    with new_terminal() as terminal:
        pipeline.render(folder, labs, observer=terminal)


@click.command()
@click.argument("targets", nargs=-1, metavar="[LAB or LESSON]...", shell_complete=lab_names)
@_run_flags
@click.pass_obj
def run(folder: Path, /, targets: tuple[str, ...], dry_run: bool, **flags: Any) -> None:
    """Render, then execute lessons, each in a fresh copy of its lab."""
    from bootcamp_build import pipeline

    with new_terminal() as terminal:
        if dry_run:
            terminal.show_plan(pipeline.dry_run(folder, targets, _run_options(**flags)))
            return
        report = pipeline.run(folder, targets, _run_options(**flags), observer=terminal)
    sys.exit(report.exit_status)


@click.command()
@click.option("--build", "engine", type=ENGINES, help="Also build each image, and smoke-test it.")
@click.option("--base", default="", metavar="IMAGE", help="Build on this. For Apptainer, a .sif or .tar file will do.")
@click.option("--fakeroot", is_flag=True, help="For Apptainer: build without being root.")
@click.option("--sandbox", is_flag=True, help="For Apptainer: build a folder instead of a .sif file.")
@click.option("--engine-option", "extra", multiple=True, metavar="WORD", help="Pass this on to the engine's build.")
@click.pass_obj
def containers(folder: Path, /, engine: str | None, base: str, **flags: Any) -> None:
    """Write each environment's Dockerfile and Apptainer.def."""
    from bootcamp_build import pipeline
    from bootcamp_build.engines import BuildOptions

    if not engine and (base or any(flags.values())):
        raise click.UsageError("these options are for building; add --build ENGINE")
    base = os.path.realpath(base) if base and os.path.exists(base) else base
    with new_terminal() as terminal:
        pipeline.containers(folder, engine=engine, options=BuildOptions(base, **flags), observer=terminal)


@click.command()
@click.pass_obj
def data(folder: Path) -> None:
    """Fetch and verify the data sets, for offline use."""
    from bootcamp_build import pipeline

    with new_terminal() as terminal:
        pipeline.data(folder, observer=terminal)


@click.command()
@click.argument("labs", nargs=-1, shell_complete=lab_names)
@click.option("-o", "--output", "to", type=click.Path(dir_okay=False, path_type=Path), help="The .tar.gz to write.")
@click.option("--solutions", is_flag=True, help="Also write a second archive, with the solutions.")
@click.pass_obj
def export(folder: Path, labs: tuple[str, ...], to: Path | None, solutions: bool) -> None:
    """Pack labs, their data and container files into one archive."""
    from bootcamp_build import pipeline

    with new_terminal() as terminal:
        pipeline.export(folder, labs, to=to, solutions=solutions, observer=terminal)


@click.command()
@click.pass_obj
def site(folder: Path) -> None:
    """Write the site from each lesson's latest run. Nothing is executed."""
    from bootcamp_build import pipeline

    with new_terminal() as terminal:
        pipeline.site(folder, observer=terminal)


@click.command()
@click.option("--gitlab", is_flag=True, help="Write .gitlab-ci.yml instead of a GitHub Actions workflow.")
@click.pass_obj
def ci(folder: Path, gitlab: bool) -> None:
    """Write the workflow for pull requests and the nightly run."""
    from bootcamp_build import pipeline

    with new_terminal() as terminal:
        pipeline.ci(folder, gitlab=gitlab, observer=terminal)


@click.command()
@click.option("--all", "everything", is_flag=True, help="Remove each lesson's latest result too.")
@click.pass_obj
def prune(folder: Path, everything: bool) -> None:
    """Remove old results from the cache, and kept working folders."""
    from bootcamp_build import pipeline

    with new_terminal() as terminal:
        pipeline.prune(folder, everything=everything, observer=terminal)


COMMANDS = (build, render, run, containers, data, export, site, ci, prune)

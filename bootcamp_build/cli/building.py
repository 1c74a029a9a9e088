"""The commands that build a book, or one product of it."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

import bootcamp_build as api
from bootcamp_build.cli.common import (
    ENGINES,
    EXCLUDE,
    EXISTING_FOLDER,
    PART,
    POSITIVE,
    lab_names,
    new_terminal,
    start_sphinx,
    with_options,
)


def _parse_params(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    wrong = [pair for pair in pairs if "=" not in pair]
    if wrong:
        raise click.BadParameter(f"'{wrong[0]}' has no value; write NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def _parse_base(context: click.Context, option: click.Parameter, base: str) -> str:
    return os.path.realpath(base) if base and os.path.exists(base) else base


_common_flags = with_options(
    click.option("-j", "--jobs", type=POSITIVE, metavar="N", help="Lessons at once. [default: the runner's]"),
    click.option(
        "-p", "--param", "params", multiple=True, metavar="K=V", callback=_parse_params, help="Set a parameter."
    ),
    click.option("--force", is_flag=True, help="Execute even what the cache holds."),
    click.option(
        "--retries", type=click.IntRange(min=0), default=0, metavar="N", help="Try a failed lesson N more times."
    ),
    click.option("--runner", metavar="NAME", default="local", help="Execute on this runner."),
    click.option("--dry-run", is_flag=True, help="Print what would run, be reused or be skipped, and why."),
)
_run_flags = with_options(
    _common_flags,
    PART,
    click.option("--tier", metavar="NAME", help="Use this tier instead of the first that fits."),
    click.option("--container", type=ENGINES, help="Execute inside each lab's image, building it if need be."),
    click.option(
        "--base", default="", metavar="IMAGE", callback=_parse_base, help="Try the lessons on this base image."
    ),
    click.option(
        "--changed", default="", metavar="REF", help="Execute only lessons whose code differs from git's REF."
    ),
    click.option(
        "--require",
        type=click.Choice(["full", "recorded"]),
        help="Fail if a lesson is skipped, or runs below its first or its recorded tier.",
    ),
    click.option(
        "--edition",
        type=click.Choice(["solutions", "attendee"]),
        default="solutions",
        help="With attendee, also prove that each check fails on the starter.",
    ),
    click.option("--record", is_flag=True, help="Keep each lesson's outputs and figures with its sources."),
)


def _execute(
    command: Callable[..., Any], folder: Path, targets: Sequence[str], dry_run: bool, require: str | None, **flags: Any
) -> None:
    part = {name: flags.pop(name) for name in ("event", "variant")}
    options = api.pipeline.RunOptions(require_full=require == "full", require_recorded=require == "recorded", **flags)
    if dry_run:
        new_terminal().show_plan(api.pipeline.dry_run(folder, targets, options, **part))
    elif report := command(folder, targets, options, **part, observer=new_terminal()):
        sys.exit(report.exit_status)


@click.command()
@click.argument("labs", nargs=-1, shell_complete=lab_names)
@click.option("--no-run", is_flag=True, help="Execute nothing; the site shows the results that still hold.")
@click.option("--no-site", is_flag=True, help="Leave the site as it is.")
@_run_flags
@click.pass_obj
def build(folder: Path, /, labs: tuple[str, ...], no_run: bool, no_site: bool, **flags: Any) -> None:
    """Render, check, run, and write the container files and the site."""
    if not no_site and not flags["dry_run"]:
        start_sphinx()
    _execute(partial(api.pipeline.build, with_run=not no_run, with_site=not no_site), folder, labs, **flags)


@click.command()
@click.argument("labs", nargs=-1, shell_complete=lab_names)
@PART
@click.pass_obj
def render(folder: Path, /, labs: tuple[str, ...], **part: Any) -> None:
    """Write the attendee and the solutions edition."""
    api.pipeline.render(folder, labs, **part, observer=new_terminal())


@click.command()
@click.argument("targets", nargs=-1, metavar="[LAB or LESSON]...", shell_complete=lab_names)
@_run_flags
@click.pass_obj
def run(folder: Path, /, targets: tuple[str, ...], **flags: Any) -> None:
    """Render, then execute lessons, each in a fresh copy of its lab."""
    _execute(api.pipeline.run, folder, targets, **flags)


@click.command()
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@EXCLUDE
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="_build",
    help="For the reports and the cache.",
    show_default=True,
)
@click.option(
    "--settings",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read this in place of .bootcamp.yml.",
)
@click.option("--python", default="", metavar="PATH", help="Run the kernels in this Python or environment.")
@click.option("--image", default="", metavar="IMAGE", help="Run the kernels in this image.")
@click.option("--container", type=ENGINES, help="The engine for --image. [default: one that has it]")
@_common_flags
@click.pass_obj
def test(folder: Path, /, path: Path | None, dry_run: bool, **flags: Any) -> None:
    """Execute any folder of notebooks, each in a fresh copy of it."""
    options = api.pipeline.RunOptions(
        **{name: flags.pop(name) for name in ("jobs", "params", "force", "retries", "runner", "container")}
    )
    terminal = new_terminal()
    done = api.pipeline.test(path or folder, options, is_dry=dry_run, observer=terminal, **flags)
    if isinstance(done, list):
        terminal.show_plan(done)
    else:
        sys.exit(done.exit_status)


@click.command()
@click.argument("targets", nargs=-1, metavar="[LAB or LESSON]...", shell_complete=lab_names)
@click.pass_obj
def record(folder: Path, targets: tuple[str, ...]) -> None:
    """Keep the latest runs with the sources. Nothing is executed."""
    api.pipeline.record(folder, targets, observer=new_terminal())


@click.command()
@click.option("--build", "engine", type=ENGINES, help="Also build each image, and smoke-test it.")
@click.option(
    "--base",
    default="",
    metavar="IMAGE",
    callback=_parse_base,
    help="Build on this. For Apptainer, a .sif or .tar file will do.",
)
@click.option("--fakeroot", is_flag=True, help="For Apptainer: build without being root.")
@click.option("--sandbox", is_flag=True, help="For Apptainer: build a folder instead of a .sif file.")
@click.option("--engine-option", "extra", multiple=True, metavar="WORD", help="Pass this on to the engine's build.")
@PART
@click.pass_obj
def containers(
    folder: Path, /, engine: str | None, base: str, event: str | None, variant: str | None, **flags: Any
) -> None:
    """Write each environment's Dockerfile and Apptainer.def."""
    if not engine and (base or any(flags.values())):
        raise click.UsageError("these options are for building; add --build ENGINE")
    options = api.pipeline.BuildOptions(base, **flags)
    api.pipeline.containers(
        folder, engine=engine, options=options, event=event, variant=variant, observer=new_terminal()
    )


@click.command()
@click.pass_obj
def data(folder: Path) -> None:
    """Fetch and verify the data sets, for offline use."""
    api.pipeline.data(folder, observer=new_terminal())


@click.command()
@click.argument("labs", nargs=-1, metavar="[LAB or LESSON]...", shell_complete=lab_names)
@click.option("-o", "--output", "to", type=click.Path(dir_okay=False, path_type=Path), help="The .tar.gz to write.")
@click.option("--solutions", is_flag=True, help="Also write a second archive, with the solutions.")
@PART
@click.pass_obj
def export(folder: Path, /, labs: tuple[str, ...], **flags: Any) -> None:
    """Pack labs or lessons, their data and container files into one archive."""
    api.pipeline.export(folder, labs, **flags, observer=new_terminal())


@click.command()
@PART
@click.pass_obj
def site(folder: Path, /, **part: Any) -> None:
    """Write the site from runs and recordings. Nothing is executed."""
    start_sphinx()
    api.pipeline.site(folder, **part, observer=new_terminal())


@click.command()
@PART
@click.option("--pdf", "with_pdf", is_flag=True, help="Also print each deck, without its notes. Needs Chromium.")
@click.pass_obj
def slides(folder: Path, /, **flags: Any) -> None:
    """Write a deck of slides for each lab. Nothing is executed."""
    api.pipeline.slides(folder, **flags, observer=new_terminal())


@click.command()
@click.argument("path", required=False, type=EXISTING_FOLDER)
@click.option("--gitlab", is_flag=True, help="Write .gitlab-ci.yml instead of a GitHub Actions workflow.")
@click.pass_obj
def ci(folder: Path, path: Path | None, gitlab: bool) -> None:
    """Write the workflow for pull requests and the nightly run."""
    api.pipeline.ci(path or folder, gitlab=gitlab, observer=new_terminal())


@click.command()
@click.option("--all", "everything", is_flag=True, help="Remove each lesson's latest result too.")
@click.pass_obj
def prune(folder: Path, everything: bool) -> None:
    """Remove old results from the cache, and kept working folders."""
    api.pipeline.prune(folder, everything=everything, observer=new_terminal())


COMMANDS = (build, render, run, test, record, containers, data, export, site, slides, ci, prune)

"""The `bootcamp` command. It imports the pipeline only when a command runs, so that --help is quick."""

import errno
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from bootcamp_build import __version__
from bootcamp_build.cli import authoring, building, runs, teaching
from bootcamp_build.cli.common import EXISTING_FOLDER

# Kept here, since a library may swallow the interrupt and raise one of its own.
_signals: list[int] = [signal.SIGINT]


class _Bootcamp(click.Group):
    def invoke(self, context: click.Context) -> Any:
        for number in (signal.SIGTERM, signal.SIGHUP):
            # Under nohup, SIGHUP is to stay ignored.
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _stop)
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            sys.exit(128 + _signals[-1])
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if context.params["debug"]:
                sys.excepthook(type(error), error, error.__traceback__)
            message, status = _explain(error)
            click.echo(message, err=True)
            sys.exit(status)


def _explain(error: Exception) -> tuple[str, int]:
    """Return an error's message and exit status."""
    from bootcamp_build.diagnostics import CRASH_MESSAGE, CRASH_STATUS, BootcampError
    from bootcamp_build.labkit._cluster.scheduler import SchedulerError

    if isinstance(error, BootcampError):
        return str(error), error.exit_status
    if isinstance(error, SchedulerError):
        return str(error), 3
    if isinstance(error, OSError):
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        fix = "the disk is full, so free some space or run `bootcamp prune`" if is_full else "fix that and retry"
        return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}; {fix}", 3
    return f"{CRASH_MESSAGE}: {type(error).__name__}: {error}; run it with --debug and report the output", CRASH_STATUS


def _stop(number: int, _: object) -> NoReturn:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that they are cleaned up after."""
    _signals.append(number)
    raise KeyboardInterrupt


@click.group(cls=_Bootcamp, context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 80})
@click.option(
    "-C",
    "folder",
    type=EXISTING_FOLDER,
    default=".",
    help="The book's folder. By default, book.yml is looked for from here upward.",
)
@click.option("--debug", is_flag=True, help="Log each outside command and cache decision, and show tracebacks.")
@click.version_option(__version__, prog_name="bootcamp")
@click.pass_context
def main(context: click.Context, folder: Path, debug: bool) -> None:
    """Build a notebook course from one source, and prove it by running it."""
    context.obj = folder
    if debug:
        import logging

        logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
        logging.getLogger("bootcamp_build").setLevel(logging.DEBUG)


for _command in (*building.COMMANDS, *runs.COMMANDS, *authoring.COMMANDS, *teaching.COMMANDS):
    main.add_command(_command)

"""What the commands share. Like them, it imports nothing slow until one runs."""

import json
from collections.abc import Callable
from contextlib import closing
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from bootcamp_build import backends

if TYPE_CHECKING:
    from bootcamp_build.cli.terminal import Terminal

Callback = TypeVar("Callback", bound=Callable[..., Any])
ENGINES = click.Choice(backends.names("engines"))
POSITIVE = click.IntRange(min=1)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
EXCLUDE = click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out these paths, as in .gitignore.")


def with_options(*options: Callable[[Any], Any]) -> Callable[[Callback], Callback]:
    return lambda command: reduce(lambda done, option: option(done), reversed(options), command)


PART: Callable[[Any], Any] = with_options(
    click.option("--event", metavar="NAME", help="Take only the lessons of this event of book.yml."),
    click.option("--variant", metavar="NAME", help="Take only this variant of the lessons that have variants."),
)


def new_terminal(use_stderr: bool = False, says_what_to_open: bool = True) -> "Terminal":
    """Return an observer that prints, and that is closed when the command ends."""
    from bootcamp_build.cli.terminal import Terminal

    return click.get_current_context().with_resource(closing(Terminal(use_stderr, says_what_to_open)))


def start_sphinx() -> None:
    """Call this before the pipeline is imported, so that another core imports Sphinx meanwhile."""
    from bootcamp_build.site import sphinx_process

    sphinx_process.start()


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=1))


def lab_names(context: click.Context, argument: click.Parameter, start: str) -> list[str]:
    """Complete the names of labs and lessons from the folders, since reading the book would be slow."""
    here = Path(context.find_root().params.get("folder") or ".").resolve()
    labs = next((folder / "labs" for folder in (here, *here.parents) if (folder / "book.yml").exists()), here / "labs")
    names = [path.name for path in labs.glob("[!.]*") if path.is_dir()]
    if argument.name in ("targets", "lesson"):
        lessons = (path for path in labs.glob("[!.]*/[!.]*") if path.suffix in (".md", ".ipynb"))
        names += [f"{path.parent.name}/{path.stem}" for path in lessons if path.stem != "README"]
    return sorted(name for name in names if name.startswith(start))

"""What the commands have in common. Like them, it imports nothing slow until one runs."""

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from bootcamp_build.cli.terminal import Terminal

Command = TypeVar("Command", bound=Callable[..., Any])
ENGINES = click.Choice(["docker", "podman", "apptainer"])


def with_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda done, option: option(done), reversed(options), command)


def new_terminal(is_aside: bool = False) -> "Terminal":
    from bootcamp_build.cli.terminal import Terminal

    return Terminal(is_aside)


def echo_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=1))

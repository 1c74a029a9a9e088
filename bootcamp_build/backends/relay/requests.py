"""Turn what a container asks for into a command for the host. Nothing that it sends is ever run outside the image."""

import argparse
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from bootcamp_build import installation
from bootcamp_build.backends.relay import TASK_VARIABLE, ContainerSpec
from bootcamp_build.labkit._cluster.slurm import relayed
from bootcamp_build.labkit._cluster.slurm.commands import for_other_nodes

TASK = installation.module(f"{__package__}.task")

# These only shape a step. Others, such as --prolog and --output, would act on the host.
_SRUN_VALUES = (
    "--nodes -N", "--ntasks -n", "--ntasks-per-node", "--cpus-per-task -c", "--gres", "--gpus -G", "--gpus-per-node",
    "--gpus-per-task", "--gpu-bind", "--cpu-bind", "--nodelist -w", "--mem", "--time -t", "--mpi", "--distribution -m",
)  # fmt: skip
_SRUN_FLAGS = (
    "--overlap",
    "--exact",
    "--whole",
    "--kill-on-bad-exit -K",
    "--label -l",
    "--unbuffered -u",
    "--quiet -Q",
)
# Slurm takes a value with a slash in it for the name of a file to read.
_PLAIN = re.compile(r"[\w:,.=+*\[\]-]+")


class Refused(Exception):
    """The message is for the person in the container."""


@dataclass(frozen=True)
class RelayRequest:
    words: list[str]
    env: dict[str, str]
    cwd: str

    def for_host(self, spec: ContainerSpec) -> tuple[list[str], dict[str, str]]:
        """Return the command, and its environment."""
        program, *arguments = self.words
        env = dict(os.environ)
        if program == "sinfo":
            return self.words, env
        if program == "scontrol":
            verb = next(
                (word for word in arguments if word not in ("--all", "--details", "-d", "--oneliner", "-o")), ""
            )
            if verb != "show" or not all(map(_PLAIN.fullmatch, arguments)):
                raise Refused("only `scontrol show` works inside this container")
            return self.words, env
        if program == "srun" and "SLURM_JOB_ID" in env:
            options, command = _parse_srun(arguments)
            return ["srun", "--export=ALL", *options, *TASK], for_other_nodes(env) | self._task(spec, command)
        if program == relayed.PROGRAM and spec.settings is not None:
            *shape, body = arguments
            command = ["bash", "-e", "-c", body]
            return [*installation.module(f"{__package__}.job"), *shape], for_other_nodes(env) | self._task(
                spec, command
            )
        raise Refused("this container is not inside a Slurm job; labkit.launch and labkit.run can ask for one")

    def _task(self, spec: ContainerSpec, command: Sequence[str]) -> dict[str, str]:
        task = {"spec": spec.to_json(), "command": command, "env": self.env, "cwd": self.cwd}
        return {TASK_VARIABLE: json.dumps(task)}


class _SrunParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        known = ", ".join(names.split()[0] for names in (*_SRUN_VALUES, *_SRUN_FLAGS))
        raise Refused(f"{message}; inside this container, srun takes {known} and --export=ALL")


def _parse_srun(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return srun's options, spelt out afresh, and the command."""
    parser = _SrunParser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for names in _SRUN_VALUES:
        parser.add_argument(*names.split())
    for names in _SRUN_FLAGS:
        parser.add_argument(*names.split(), action="store_true")
    parser.add_argument("--export", choices=["ALL"])
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = vars(parser.parse_args([re.sub(r"^(--kill-on-bad-exit)=1$", r"\1", word) for word in arguments]))
    command = given.pop("command", [])
    if not command:
        parser.error("no command is given")
    odd = [value for value in given.values() if value is not True and not _PLAIN.fullmatch(value)]
    if odd:
        parser.error(f"{odd[0]!r} is not allowed")
    return [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in given.items()], command

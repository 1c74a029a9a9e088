"""Make or update a workspace from outside it: an image's start.sh and a published course's join.py call this."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from ._workspace import subscription
from ._workspace.delivery import Delivery
from ._workspace.parcel import version_in
from ._workspace.state import WorkspaceState

_COURSE = WorkspaceState.own().workspace


def main(arguments: Sequence[str]) -> None:
    """`python -m labkit FOLDER` delivers the course that holds this labkit to FOLDER."""
    state = WorkspaceState(Path(*arguments))
    # An image's course is older than the corrections that a class has sent since.
    sent = state.originals() if version_in(state) else {}
    try:
        (Delivery(sent) if sent else Delivery.of_folder(_COURSE)).to(state.workspace)
    except OSError as error:
        sys.exit(f"The course could not be delivered: {error}")


def join(arguments: Sequence[str]) -> None:
    source = _COURSE.parent
    manifest = subscription.manifest_of(source)
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(
        usage="python3 %(prog)s [FOLDER] [-- COMMAND ...]",
        description="Make your own workspace for this course, or bring it up to date. Your changes are kept. "
        "Then run COMMAND in it, such as `jupyter lab`, which will show corrections as they arrive.",
    )
    parser.add_argument("folder", nargs="?", metavar="FOLDER", default=f"~/{manifest['folder']}", help="%(default)s")
    workspace = Path(parser.parse_args(arguments[:split]).folder).expanduser().absolute()
    try:
        result = subscription.join(source, workspace)
        print(f"Your workspace is {workspace}. Files written: {len(result.changed)}.", flush=True)
        command = arguments[split + 1 :]
        if command:
            _run_in(workspace, command, manifest["env"])
    except OSError as error:
        sys.exit(f"join.py: {error}")
    start = shlex.join(["python3", str(source / "join.py"), *arguments[:split], "--", "jupyter", "lab"])
    print(f"Open start_here.ipynb in it. This starts a JupyterLab that takes corrections live:\n  {start}")


def _run_in(workspace: Path, command: Sequence[str], variables: dict[str, str]) -> None:
    paths = [str(workspace / "labkit" / "server"), os.environ.get("JUPYTER_CONFIG_PATH")]
    os.environ.update(variables, JUPYTER_CONFIG_PATH=os.pathsep.join(filter(None, paths)))
    os.chdir(workspace)
    try:
        os.execvp(command[0], list(command))
    except FileNotFoundError:
        raise OSError(f"{command[0]} is not on PATH; load the module or environment that has it") from None


if __name__ == "__main__":
    main(sys.argv[1:])

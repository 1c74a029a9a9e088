"""The commands for class day."""

import ipaddress
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import bootcamp_build as api
from bootcamp_build.cli.common import (
    ENGINES,
    EXISTING_FOLDER,
    PART,
    POSITIVE,
    echo_json,
    lab_names,
    new_terminal,
    with_options,
)

_FORMAT = click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
_FOLDER = click.Path(file_okay=False, path_type=Path)


def _ip(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    try:
        return text and str(ipaddress.ip_address({"localhost": "127.0.0.1", "*": "0.0.0.0"}.get(text, text)))
    except ValueError:
        raise click.BadParameter(f"'{text}' is not an IP address; 0.0.0.0 means all of this machine's") from None


def _matching(pattern: str, wanted: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def check(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(pattern, text, re.A):
            raise click.BadParameter(f"{text!r} is not {wanted}")
        return text

    return check


def _shared(context: click.Context, option: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...] | None:
    return tuple(os.path.abspath(path) for path in paths if path) if paths else None


def _ranges(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...] | None:
    try:
        return tuple(str(ipaddress.ip_network(text)) for text in texts if text) if texts else None
    except ValueError as error:
        raise click.BadParameter(f"{error}; give a range, as in 10.0.0.0/24") from None


def _require_event(context: click.Context, option: click.Parameter, name: str | None) -> None:
    if name is not None:
        own = api.teaching.class_event(context.obj)
        if name != own:
            raise click.BadParameter(f"the class is for {(own and f'the event {own}') or 'the whole book'}")


_ITS_EVENT = click.option(
    "--event", metavar="NAME", callback=_require_event, expose_value=False, help="Refuse, unless the class is for this."
)
_host = _matching(r"[a-z0-9][a-z0-9.:-]*", "a host's name in lower case, as in class.example.org")
_resource = _matching(r"[a-z0-9.-]+/[\w.-]+", "a resource's name, as in nvidia.com/mig-1g.10gb")
_memory = _matching(r"[1-9]\d{0,5}(\.\d+)?[MGT]i?", "a size, as in 16Gi")
_object = _matching(r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?", "a name that Kubernetes allows, as in fast-ssd")
_job_flags = with_options(
    click.option("--runner", metavar="NAME", help="As a job on this runner of book.yml."),
    click.option("--hold", type=click.Choice(["gpu", "shard", "none"]), help="What a job holds, all the time."),
    click.option("--hours", type=click.FloatRange(0, 1e4, min_open=True), help="A job's time limit. [default: 8]"),
)
_seat_flags = with_options(
    _job_flags,
    click.option("--container", type=ENGINES, help="Inside the book's image, building it if need be."),
    click.option("--environment", metavar="NAME", help="Of book.yml. [default: the first lab's]"),
    click.option("--ip", callback=_ip, help="Listen on this address. [default: loopback; in a job, all]"),
    click.option("--host", metavar="NAME", callback=_host, help="The name by which people reach this machine."),
    click.option("--port", type=click.IntRange(1024, 63000), help="The first port to try. [default: a free one]"),
)


@click.command()
@_seat_flags
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@PART
@click.pass_obj
def launch(folder: Path, /, no_browser: bool, **flags: Any) -> None:
    """Open start_here.ipynb in JupyterLab, for one person."""
    # With no screen, Python would start a text browser in this very terminal.
    has_screen = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    part = {name: flags.pop(name) for name in ("event", "variant")}
    options = api.teaching.SeatOptions(**flags)
    terminal = new_terminal(says_what_to_open=False)
    api.teaching.launch(folder, options, open_browser=has_screen and not no_browser, **part, observer=terminal)


@click.group("class")
def class_() -> None:
    """Teach a class: seat it or publish to it, follow it, and give out solutions."""


@class_.command()
@click.argument("roster", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--seats", type=POSITIVE, metavar="N", help="Fill the class up to N, with unnamed seats.")
@click.option("--encoding", metavar="NAME", help="The roster's encoding, as in cp1250. [default: Unicode, or cp1252]")
@click.option("--name-column", metavar="COLUMN", help="The heading or number of the roster's column of names.")
@click.option("--contact-column", metavar="COLUMN", help="The same for email addresses or logins.")
@_seat_flags
@click.option("--folder", "place", type=_FOLDER, help="Keep the class here. [default: in ~/.local/state/bootcamp]")
@click.option("--share", multiple=True, callback=_shared, metavar="DIR", help="Let seats read this folder too.")
@click.option("--trust-attendees/--no-trust-attendees", default=None, help="Start seats with no sandbox, as you.")
@click.option("--no-start", is_flag=True, help="Lay out the workspaces, and start nothing.")
@click.option("--kubernetes", is_flag=True, default=None, help="Write manifests, for a cluster to run.")
@click.option("--openshift", is_flag=True, default=None, help="The same, with Routes, and no fixed user.")
@click.option("--image", callback=_matching(r"\w[\w./:@-]*", "an image's name"), help="The image, as pods pull it.")
@click.option("--gpu-resource", callback=_resource, help="What a pod claims. [default: nvidia.com/gpu]")
@click.option("--pod-cpus", type=click.FloatRange(0.1, 1e4), metavar="N", help="Each pod's CPUs. [default: 1 to 4]")
@click.option("--pod-memory", callback=_memory, metavar="SIZE", help="Each pod's memory. [default: 8Gi to 16Gi]")
@click.option("--runtime-class", callback=_object, metavar="NAME", help="The pods' RuntimeClass.")
@click.option("--storage-class", callback=_object, metavar="NAME", help="The volumes' StorageClass.")
@click.option("--ingress-class", callback=_object, metavar="NAME", help="The seats' IngressClass.")
@click.option("--certificate", callback=_object, metavar="SECRET", help="The TLS Secret for --host.")
@click.option("--ingress-from", multiple=True, callback=_ranges, metavar="CIDR", help="A load balancer's addresses.")
@click.option("--test-priority", callback=_object, metavar="NAME", help="A low PriorityClass for the tests' pods.")
@PART
@click.pass_obj
def up(folder: Path, /, roster: Path | None, seats: int | None, no_start: bool, **flags: Any) -> None:
    """Seat the people in ROSTER, a spreadsheet or a CSV file.

    Run it again to add late arrivals, restart dead seats and deliver corrections. It remembers its options.
    """
    terminal = new_terminal()
    hints = {name: flags.pop(name) for name in ("encoding", "name_column", "contact_column", "event", "variant")}
    hints["folder"] = flags.pop("place")
    options = api.teaching.SeatOptions(**flags)
    cards = api.teaching.class_up(
        folder, roster, options, seats=seats or 0, with_start=not no_start, observer=terminal, **hints
    )
    if no_start:
        terminal.note(f"Seats prepared, and not started: {len(cards)}")
    else:
        terminal.show_seats(cards, in_full=False)


@class_.command()
@_FORMAT
@_ITS_EVENT
@click.pass_obj
def status(folder: Path, style: str) -> None:
    """Show who is up, and how far they are."""
    if style == "json":
        echo_json([card.for_status() for card in api.teaching.class_status(folder)])
    else:
        terminal = new_terminal()
        terminal.show_seats(api.teaching.class_status(folder, observer=terminal), in_full=True)


@class_.command()
@click.argument("who", required=False)
@_ITS_EVENT
@click.pass_obj
def down(folder: Path, who: str | None) -> None:
    """End this class's processes and jobs, or only those of WHO. All work is kept."""
    api.teaching.class_down(folder, who, observer=new_terminal())


@class_.command()
@click.argument("who")
@click.argument("lesson", shell_complete=lab_names)
@_ITS_EVENT
@click.pass_obj
def reset(folder: Path, who: str, lesson: str) -> None:
    """Give WHO (a name, an address or a seat's number) one LESSON afresh, after a backup."""
    api.teaching.class_reset(folder, who, lesson, observer=new_terminal())


@class_.command()
@click.argument("lessons", nargs=-1, required=True, metavar="LESSON...", shell_complete=lab_names)
@click.option("--up-to", type=POSITIVE, metavar="N", help="Only the lesson's first N exercises or steps.")
@_ITS_EVENT
@click.pass_obj
def release(folder: Path, lessons: tuple[str, ...], up_to: int | None) -> None:
    """Give everyone the solutions of a LESSON, or of a whole lab."""
    api.teaching.class_release(folder, lessons, up_to=up_to, observer=new_terminal())


@class_.command()
@click.option("--port", type=click.IntRange(1024, 65535), help="[default: a free one]")
@_ITS_EVENT
@click.pass_obj
def board(folder: Path, port: int | None) -> None:
    """Serve a live page of who has passed what and who is stuck, and /metrics for Prometheus."""
    api.teaching.class_board(folder, port or 0, observer=new_terminal())


@class_.command()
@click.argument("target", required=False, metavar="[DIR]", type=_FOLDER)
@_ITS_EVENT
@click.pass_obj
def collect(folder: Path, target: Path | None) -> None:
    """Copy everyone's work to a new folder, with a CSV file of results."""
    api.teaching.class_collect(folder, target, observer=new_terminal())


@class_.command()
@click.argument("target", metavar="DIR", type=EXISTING_FOLDER)
@click.option("--runner", metavar="NAME", help="Execute on this runner. [default: the class's]")
@click.option("--container", type=ENGINES, help="Inside each lab's image. [default: the class's]")
@click.option("--tier", metavar="NAME", help="Use this tier instead of the first that fits.")
@click.option("-j", "--jobs", type=POSITIVE, metavar="N", help="Runs at once. [default: the runner's]")
@click.option("--force", is_flag=True, help="Execute even what the cache holds.")
@PART
@click.pass_obj
def grade(folder: Path, /, target: Path, **flags: Any) -> None:
    """Run the checks and the hidden tests on the answers that `class collect` put in DIR, and write DIR/grades.csv."""
    api.teaching.class_grade(folder, target, observer=new_terminal(), **flags)


@class_.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.pass_obj
def dashboard(folder: Path, file: Path) -> None:
    """Write a Grafana dashboard of the class and its GPUs."""
    api.teaching.class_dashboard(folder, file, observer=new_terminal())


@class_.command()
@click.argument("target", metavar="DIR", type=_FOLDER)
@_job_flags
@PART
@click.pass_obj
def publish(folder: Path, /, target: Path, **flags: Any) -> None:
    """Write the course to a shared folder. Each person joins with `python3 DIR/join.py`, in their own account.

    Run it again to deliver corrections. The options shape the jobs that JupyterHub and Open OnDemand start.
    """
    part = {name: flags.pop(name) for name in ("event", "variant")}
    api.teaching.class_publish(folder, target, api.teaching.SeatOptions(**flags), **part, observer=new_terminal())


@click.command()
@_FORMAT
@click.option("--gpu-test", is_flag=True, help="Also load each GPU briefly, check its results, and compare its rates.")
@click.option("--runner", metavar="NAME", default="local", help="Examine every node of this cluster's runner.")
@click.option("--container", type=ENGINES, help="Judge the lessons by the software in their images.")
@click.option("--event", metavar="NAME", help="Judge only the lessons of this event of book.yml.")
@click.option("--wait", type=click.IntRange(min=0), default=300, metavar="SECONDS", help="For busy nodes; 300.")
@click.option("--ansible", is_flag=True, help="Write playbooks that examine hosts, and that set them up.")
@click.option("--hosts", type=EXISTING_FOLDER, help="Judge what that playbook collected in this folder.")
@click.option("--explain", "log", type=click.File("rb"), metavar="LOG", help="Name the known failures in a log.")
@click.pass_obj
def doctor(
    folder: Path, /, style: str, gpu_test: bool, runner: str, ansible: bool, hosts: Path | None, log: Any, **flags: Any
) -> None:
    """Find out whether this machine can teach this book. No setting is changed."""
    if sum(map(bool, (runner != "local", ansible, hosts, log))) > 1:
        raise click.UsageError("give only one of --runner, --ansible, --hosts and --explain")
    terminal = new_terminal(use_stderr=style == "json")
    if ansible:
        api.examining.write_playbook(folder, gpu_test=gpu_test, observer=terminal)
        return
    if log:
        findings = api.examining.explain(log)
    else:
        findings = api.examining.doctor(folder, runner, hosts=hosts, gpu_test=gpu_test, observer=terminal, **flags)
    if style == "json":
        echo_json([finding.for_json() for finding in findings])
    else:
        terminal.show_findings(findings)
    sys.exit(3 if not log and any(finding.status == "error" for finding in findings) else 0)


COMMANDS = (launch, class_, doctor)

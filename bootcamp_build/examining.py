"""The `doctor` command. Like `pipeline`, this is also its Python API."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bootcamp_build import installation
from bootcamp_build.backends.engines import all_engines
from bootcamp_build.backends.schedulers import BatchRunnerConfig
from bootcamp_build.book.load import load
from bootcamp_build.book.selection import select_event, select_runner
from bootcamp_build.book.sources import find_root
from bootcamp_build.diagnostics import UsageError, without_colour
from bootcamp_build.doctor import cluster, gpu_rates, hardware, preparation, software, storage
from bootcamp_build.doctor.cluster import ProbeResults
from bootcamp_build.doctor.finding import Finding, last_line, with_odd_ones_marked
from bootcamp_build.doctor.on_node.facts import Facts, collect
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.writing import sync, write
from bootcamp_build.gpu import known_errors
from bootcamp_build.labkit._system.machine import Machine, software_in
from bootcamp_build.labkit.tiers import first_fit, why_not
from bootcamp_build.model.book import Book, Lesson
from bootcamp_build.model.schema import needs_of
from bootcamp_build.packaging.images import ImageBuilder, context_files
from bootcamp_build.run.host import as_the_kernel_sees
from bootcamp_build.steps.building import ledger
from bootcamp_build.steps.observer import QUIET, Observer, showing_progress

__all__ = ["doctor", "explain", "write_playbook"]


def doctor(
    root: Path,
    runner: str = "local",
    *,
    hosts: Path | None = None,
    gpu_test: bool = False,
    wait: float = 300,
    container: str | None = None,
    event: str | None = None,
    observer: Observer = QUIET,
) -> list[Finding]:
    """Examine this machine, each node of a cluster's `runner`, or the answers in `hosts`. Return the findings.

    With a `container` engine, lessons get the software of their images. One that is not built is taken to have it all.
    """
    book = load(find_root(root))
    if event:
        book = select_event(book, event)
    config = select_runner(book, runner)
    request = _request(book, gpu_test)
    folder = book.build_dir / "doctor"
    is_cluster = isinstance(config, BatchRunnerConfig)
    with showing_progress("doctor", observer) as on_progress:
        if hosts:
            found = _read_answers(hosts)
        elif isinstance(config, BatchRunnerConfig):
            folder.mkdir(parents=True, exist_ok=True)
            request["modules"] = config.settings().get("modules", [])
            found = cluster.probe_nodes(config, cluster.program(request), folder, wait, on_progress)
        else:
            on_progress("examining this machine")
            found = ProbeResults([collect(**request)])

    nodes = sorted(found.answers, key=lambda facts: facts.node)
    with_nodes = is_cluster or bool(hosts)
    findings = [Finding("node", "ok", "answered", node=facts.node) for facts in nodes if with_nodes] + found.silent
    for facts in nodes:
        own = _judge_node(book, facts, found.granted.get(facts.node, 0), request["modules"])
        findings += (replace(each, node=facts.node if with_nodes else "") for each in own)
    findings = with_odd_ones_marked(findings)
    if gpu_test or any(facts.gpu_tests for facts in nodes):
        findings += gpu_rates.findings(nodes, with_nodes)
    curves = gpu_rates.curves(nodes)
    if curves:
        plot = book.template("doctor/gpu-test.svg", curves=curves).encode()
        write(folder, Gate(book).clear({"gpu-test.svg": plot}, "staff"))
        observer.note(f"Each GPU's utilisation is plotted in {folder / 'gpu-test.svg'}")
    if nodes:
        findings += _judge_lessons(book, [facts.machine for facts in nodes], is_cluster, container, runner)
    if isinstance(config, BatchRunnerConfig) and not hosts:
        findings.append(cluster.suggestion(runner, config, nodes))
    return findings


def write_playbook(root: Path, *, gpu_test: bool = False, observer: Observer = QUIET) -> Path:
    """Write an Ansible playbook that examines hosts, and beside it one that prepares them. Return the first's path."""
    book = load(find_root(root))
    folder = book.build_dir / "doctor" / "ansible"
    command = [sys.executable, "-m", "bootcamp_build", "-C", str(book.root), "doctor", "--hosts", str(folder / "hosts")]
    files = {
        "doctor.yml": book.template("doctor/playbook.yml", command=command).encode(),
        "probe.pyz": cluster.program(_request(book, gpu_test) | {"modules": []}),
    }
    recipes = {lab.environment: context_files(book, lab.environment, {}) for lab in book.labs}
    files |= preparation.files_for(book, recipes)
    observer.wrote(sync(folder, Gate(book).clear(files, "staff"), ledger(book.build_dir, "ansible")))
    observer.note(f"To examine the hosts: ansible-playbook -i INVENTORY {folder / 'doctor.yml'}")
    observer.note(f"To set them up, first with --check: ansible-playbook -i INVENTORY {folder / preparation.PLAYBOOK}")
    return folder / "doctor.yml"


def explain(log: Iterable[bytes]) -> list[Finding]:
    """Find the known failures in a log. Return each once, in order, since the first often causes the rest."""
    found: dict[known_errors.KnownError, Finding] = {}
    for number, data in enumerate(log, 1):
        line = without_colour(data.decode(errors="replace")).replace("\0", "")
        known = known_errors.explain(line)
        if known and known not in found:
            found[known] = Finding(f"line {number}", "error", f"{known.cause}: {last_line(line)}", known.fix)
    return list(found.values()) or [Finding("log", "skipped", "it shows no failure that bootcamp knows")]


def _request(book: Book, gpu_test: bool) -> dict[str, Any]:
    needs = [software_in(needs_of(book.lessons))]
    modules = [name for runner in book.config.runners.values() for name in runner.settings().get("modules", ())]
    engines = {engine.name: engine.version_command() for engine in all_engines()}
    tests = {"gpu_test": gpu_test, "gpu_check": installation.gpu_check_script()}
    return {"needs": needs, "folder": str(book.root), "modules": modules, "engines": engines, **tests}


def _read_answers(hosts: Path) -> ProbeResults:
    found = ProbeResults()
    for path in sorted(hosts.glob("*.txt")):
        text = path.read_text(errors="replace")
        answer = cluster.answer_in(text)
        if answer:
            found.answers.append(replace(answer, node=path.stem))
        else:
            fix = "check its SSH login, and that it has Python 3.10"
            found.add_silent(path.stem, f"no answer: {last_line(text)}", fix)
    if not found.answers and not found.silent:
        raise UsageError(f"{hosts} holds no answers; run the playbook that `bootcamp doctor --ansible` writes")
    return found


def _judge_node(book: Book, facts: Facts, granted: int, modules: Sequence[str]) -> Iterator[Finding]:
    bases = list(dict.fromkeys(environment.base_image for environment in book.environments.values()))
    yield from hardware.findings(facts, granted)
    yield from software.findings(facts, bases, modules)
    yield from storage.findings(facts)


def _judge_lessons(
    book: Book, machines: Sequence[Machine], can_join: bool, engine: str | None, runner: str
) -> Iterator[Finding]:
    def is_as_good(other: Machine, one: Machine) -> bool:
        has_gpus = sum(gpu.name in {each.name for each in one.gpus} for gpu in other.gpus) >= len(one.gpus)
        return has_gpus and other.tools >= one.tools and other.packages >= one.packages

    if can_join:
        machines = [replace(one, nodes=sum(is_as_good(other, one) for other in machines)) for one in machines]
    by_environment = dict.fromkeys((lab.environment for lab in book.labs), machines)
    unbuilt = set()
    if engine:
        for environment in by_environment:
            builder = ImageBuilder(book, environment, engine)
            needs = needs_of(book.lessons)
            image = builder.find(needs)
            if not image:
                unbuilt.add(environment)
                image = builder.unbuilt(needs)
            by_environment[environment] = [as_the_kernel_sees(machine, image) for machine in machines]
    for lesson in book.lessons:
        environment = book.lab_of(lesson).environment
        variables = {**os.environ, **book.secrets_for(environment, runner)}
        finding = _tier_finding(lesson, by_environment[environment], variables)
        # With no image to look at, only a lack of hardware is certain.
        if environment in unbuilt and finding.status != "error":
            problem = f"the image of '{environment}' is not built or is out of date, so the tier is not known"
            finding = Finding(finding.check, "warning", problem, f"run `bootcamp containers --build {engine}`")
        yield finding


def _tier_finding(lesson: Lesson, machines: Sequence[Machine], variables: Mapping[str, str]) -> Finding:
    name = f"lesson {lesson.id}"
    tiers = [tier.for_labkit() for tier in lesson.tiers]
    chosen = first_fit(tiers, machines, variables)
    if chosen is None:
        lacks = "; ".join(why_not(tier, machines, variables) for tier in tiers)
        return Finding(name, "error", "no tier fits, so it cannot run", lacks)
    if chosen is tiers[0]:
        return Finding(name, "ok", f"tier {chosen['name']}")
    omits = f", which omits {chosen['omits']}" if chosen.get("omits") else ""
    return Finding(name, "warning", f"tier {chosen['name']}{omits}", why_not(tiers[0], machines, variables))

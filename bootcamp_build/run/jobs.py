"""One lesson of one edition, ready to run: what its fresh copy holds, and the key under which it is cached."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bootcamp_build.book.folder import FolderLesson
from bootcamp_build.labkit.course import INDEX_FILE
from bootcamp_build.labkit.data import DATA_FILE
from bootcamp_build.labkit.files import Executable, Files, digest, digest_of
from bootcamp_build.labkit.resources import LESSONS_FILE
from bootcamp_build.model.book import Book, Cell, Edition, Page, Workspace
from bootcamp_build.model.schema import Tier
from bootcamp_build.run.host import Host
from bootcamp_build.run.own_code import code_digest
from bootcamp_build.run.plan import LessonPlan


@dataclass(frozen=True)
class Job:
    """`files` is the fresh copy, by workspace path. `inputs` digests each thing that could change the result.

    `secrets` are variables that reach the kernel from process to process, and are never written down.
    """

    plan: LessonPlan
    tier: Tier
    edition: Edition
    page: Page
    files: Files
    seed: int
    inputs: Mapping[str, str]
    host: Host
    data: Mapping[str, Path]
    env: Mapping[str, str]
    secrets: Mapping[str, str] = field(repr=False)

    @property
    def name(self) -> str:
        return self.plan.lesson.id + (" (starter)" if self.edition == "attendee" else "")

    @property
    def relative_folder(self) -> str:
        """A path of its own, which lies inside no other job's."""
        return f"{self.edition}/{self.plan.lesson.lab_id}/{self.plan.lesson.name.replace('/', '+')}"

    @property
    def key(self) -> str:
        return digest_of(self.inputs)

    @property
    def cells(self) -> list[Cell]:
        """The cells to execute. A starter has nothing to prove after its last check."""
        checks = [number for number, cell in enumerate(self.page.code, 1) if "check" in cell.tags]
        return self.page.code[: checks[-1]] if checks and self.edition == "attendee" else self.page.code

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.plan.lesson.front.outputs, *self.tier.outputs]))


class JobFactory:
    """Makes one edition's jobs. What its lessons share is digested once."""

    def __init__(self, book: Book, workspace: Workspace, edition: Edition) -> None:
        self._book, self._workspace, self._edition = book, workspace, edition
        self._labkit = {path: data for path, data in workspace.files.items() if path.startswith("labkit/")}
        self._labkit.pop(f"labkit/{LESSONS_FILE}", None)
        # It changes with every lesson's code, and only attendees' kernels read it.
        self._labkit.pop(f"labkit/{INDEX_FILE}", None)
        # A lesson is given its data, so it fetches nothing.
        self._labkit.pop(f"labkit/{DATA_FILE}", None)
        self._labkit_digest = _digest_of_files(self._labkit)
        self._shipped = {
            lab.id: {f"{lab.id}/{path}": data for path, data in lab.files[edition].items()} for lab in book.labs
        }
        self._shipped_digests = {id: _digest_of_files(files) for id, files in self._shipped.items()}

    def job(
        self,
        planned: LessonPlan,
        tier: Tier,
        host: Host,
        data: Mapping[str, Path],
        env: Mapping[str, str],
        secrets: Mapping[str, str],
    ) -> Job:
        """Make a job. `env` has the runner's variables, which beat those of the lab's environment.

        `secrets` are those of the settings. The tier's own are added from this process.
        """
        lesson = planned.lesson
        page = self._workspace.pages[lesson.path]
        inputs = self.fingerprint(page) | {
            "parameters": digest_of(planned.params),
            "tier": tier.name,
            "edition": self._edition,
            "installed packages": digest_of([host.versions(), host.packages]),
            "tools": digest_of([host.tools.get(tool) for tool in tier.needs.tools]),
            "image": host.image.identity if host.image else "",
            "CPU": host.cpu,
            "GPU or driver": digest_of(sorted({(g.name, g.driver) for each in host.machines for g in each.gpus})),
            "runner": digest_of(host.settings),
            "bootcamp": code_digest(bool(host.image)),
        }
        files = self._labkit | self._shipped[lesson.lab_id] | self._mentioned(page)
        env = {**self._book.environments[self._book.lab_of(lesson).environment].env, **env}
        secrets = {name: os.environ[name] for name in tier.needs.secrets if name in os.environ} | dict(secrets)
        env = {name: value for name, value in env.items() if name not in secrets}
        return Job(planned, tier, self._edition, page, files, self._book.config.seed, inputs, host, data, env, secrets)

    def fingerprint(self, page: Page) -> dict[str, str]:
        """Digest the inputs that the book alone decides. Prose is not among them."""
        assert page.lesson and page.lab
        front, copied = page.lesson.front, page.lesson.copies_digest if isinstance(page.lesson, FolderLesson) else ""
        return {
            "lesson": page.lesson.id,
            "seed": str(self._book.config.seed),
            "code": digest_of([(cell.text, cell.tags) for cell in page.code]),
            "shipped files": copied
            or digest_of([self._shipped_digests[page.lab.id], _digest_of_files(self._mentioned(page))]),
            "front matter": digest_of([front.timeout, front.outputs, [tier.outputs for tier in front.tiers]]),
            "labkit": self._labkit_digest,
            "environment variables": digest_of(self._book.variables_of(page.lab)),
            "data": digest_of({name: self._book.config.data[name].model_dump() for name in page.lab.data}),
        }

    def _mentioned(self, page: Page) -> dict[str, bytes]:
        """Find the generated files that the code names. With all of them, each edit would rerun the whole lab."""
        assert page.lab
        if isinstance(page.lesson, FolderLesson):
            return {}
        lab = page.lab
        texts = [_code_of(page), *self._shipped[lab.id].values()]

        def is_named(name: str) -> bool:
            return any(name.encode() in text for text in texts)

        paths: list[str] = []
        # A notebook that is run may run others in turn.
        while found := [
            each.path
            for each in lab.lessons
            if each.path not in paths
            and is_named(".ipynb")
            and (is_named(each.path.rpartition("/")[2]) or is_named("*.ipynb"))
        ]:
            paths += found
            texts += (_code_of(self._workspace.pages[path]) for path in found)
        if is_named("README"):
            paths.append(lab.readme)
        if is_named("what_can_run"):
            paths.append(f"labkit/{LESSONS_FILE}")
        return {path: self._workspace.files[path] for path in paths}


def _code_of(page: Page) -> bytes:
    return "\n".join(cell.text for cell in page.code).encode(errors="replace")


def _digest_of_files(files: Files) -> str:
    return digest_of([(path, digest(data), isinstance(data, Executable)) for path, data in files.items()])

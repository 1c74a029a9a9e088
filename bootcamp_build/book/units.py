"""Make each lesson of a book into a unit of work for the runner."""

from collections.abc import Collection, Mapping
from pathlib import Path

from bootcamp_build.answers import steps
from bootcamp_build.labkit._system.files import Executable, Files, digest, digest_of
from bootcamp_build.labkit._system.layout import DATA_FILE, LESSONS_FILE
from bootcamp_build.labkit._workspace.course import INDEX_FILE
from bootcamp_build.model.book import Book, Lab, Lesson
from bootcamp_build.model.cells import Cell, Edition
from bootcamp_build.model.pages import Page, Workspace
from bootcamp_build.model.parameters import cell_defaults
from bootcamp_build.model.unit import FreshCopy, Unit

# The first two change with every lesson. A run is given its data, so it needs no addresses.
_NOT_FOR_RUNS = {f"labkit/{name}" for name in (LESSONS_FILE, INDEX_FILE, DATA_FILE)}


class UnitMaker:
    """Makes one edition's units. What its lessons share is digested once."""

    def __init__(self, book: Book, workspace: Workspace, edition: Edition) -> None:
        self._book = book
        self._workspace = workspace
        self._edition = edition
        self._labkit = {
            path: data
            for path, data in workspace.files.items()
            if path.startswith("labkit/") and path not in _NOT_FOR_RUNS
        }
        self._labkit_digest = _digest_of_files(self._labkit)
        views = {(lesson.lab_id, lesson.variant_name) for lesson in book.lessons}
        labs = {lab.id: lab for lab in book.labs}
        self._shipped = {(id, variant): _files_of(labs[id], edition, variant) for id, variant in views}
        self._shipped_digests = {view: _digest_of_files(files) for view, files in self._shipped.items()}

    def unit(self, lesson: Lesson, data: Mapping[str, Path], starter: Unit | None = None) -> Unit:
        """`data` has the folder of each data set that runs get."""
        lab = self._book.lab_of(lesson)
        page = self._workspace.pages[lesson.path]
        files = {**self._labkit, **self._shipped[lab.id, lesson.variant_name], **self._mentioned(page)}
        tags = {tag for cell in page.code for tag in cell.tags}
        has_steps = bool(lab.steps) and any(cell.steps for cell in page.code)
        is_unchecked = ("exercise" in tags or has_steps) and "check" not in tags
        sets = self._book.config.data
        own = {name: data[name] for name in _data_of(lab, data)}
        links = {f"{lab.id}/{sets[name].path}": f"data/{name}" for name in own if sets[name].path}
        return Unit(
            id=lesson.id,
            source=lesson.source,
            cells=self._code(lesson),
            copy=FreshCopy(lab.id, lesson.path, files, links=links, data=own),
            digests=self.digests(lesson, data),
            tiers=lesson.tiers,
            timeout=lesson.front.timeout,
            edition=self._edition,
            has_named_tiers=bool(lesson.front.tiers),
            params=dict.fromkeys(lesson.params) | cell_defaults(lesson.cells["solutions"]) | lesson.front.params,
            outputs=lesson.front.outputs,
            seed=self._book.config.seed,
            env=self._book.environments[lab.environment].env,
            secrets=self._book.secret_env.get(("environments", lab.environment), {}),
            environment=lab.environment,
            starter=starter,
            warnings=["the lesson has an exercise, but no cell tagged check"] if is_unchecked else [],
        )

    def digests(self, lesson: Lesson, data: Collection[str]) -> dict[str, str]:
        """Digest the inputs that the book alone decides. Prose is not among them."""
        lab = self._book.lab_of(lesson)
        page = self._workspace.pages[lesson.path]
        front = lesson.front
        shipped = self._shipped_digests[lab.id, lesson.variant_name]
        return {
            "lesson": lesson.id,
            "seed": str(self._book.config.seed),
            "code": digest_of([(cell.text, cell.tags) for cell in self._code(lesson)]),
            "shipped files": digest_of([shipped, _digest_of_files(self._mentioned(page))]),
            "front matter": digest_of([front.timeout, front.outputs, [tier.outputs for tier in front.tiers]]),
            "labkit": self._labkit_digest,
            "environment variables": digest_of(self._book.variables_of(lab)),
            "data": digest_of({name: self._book.config.data[name].model_dump() for name in _data_of(lab, data)}),
        }

    def _code(self, lesson: Lesson) -> list[Cell]:
        code = self._workspace.pages[lesson.path].code
        return code if self._edition == "solutions" else steps.one_step_behind(code, self._book.lab_of(lesson), lesson)

    def _mentioned(self, page: Page) -> dict[str, bytes]:
        """Find the generated files that the code names. With all of them, each edit would rerun the whole lab."""
        assert page.lab
        assert page.lesson
        lab = page.lab
        texts = [_code_of(page), *self._shipped[lab.id, page.lesson.variant_name].values()]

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


def _files_of(lab: Lab, edition: Edition, variant: str) -> Files:
    """A starter's run needs the steps' answers too."""
    answers = {answer for step in lab.steps for answer in steps.answers_of(lab, step, variant).values()}
    files = {**lab.files_for(edition, variant), **{name: lab.files["solutions"][name] for name in sorted(answers)}}
    return {f"{lab.id}/{path}": data for path, data in files.items()}


def _code_of(page: Page) -> bytes:
    return "\n".join(cell.text for cell in page.code).encode(errors="replace")


def _digest_of_files(files: Files) -> str:
    return digest_of([(path, digest(data), isinstance(data, Executable)) for path, data in files.items()])


def _data_of(lab: Lab, present: Collection[str]) -> list[str]:
    return [name for name in lab.data + lab.optional_data if name in present]

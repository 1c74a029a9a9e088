"""Read one lab in both editions: its lessons, its README and the files that it ships."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bootcamp_build.answers import DOUBT, editions
from bootcamp_build.book import file_editions, lessons
from bootcamp_build.book.functions import TemplateFunctions
from bootcamp_build.book.lessons import Draft, Expander
from bootcamp_build.book.myst.blocks import trim
from bootcamp_build.book.myst.normal import Normalizer
from bootcamp_build.book.shipping import LabFiles
from bootcamp_build.book.sources import SourceReader
from bootcamp_build.diagnostics import Diagnostic, SourceError, collecting, did_you_mean
from bootcamp_build.formats.names import KEEP_FILE, is_within
from bootcamp_build.formats.text import as_text, clean_name, encode_like
from bootcamp_build.formats.yaml_source import Model
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model import recording, reference
from bootcamp_build.model.book import COMPILED, Lab, Lesson, environments_of
from bootcamp_build.model.cells import Cell, Edition, Solution
from bootcamp_build.model.schema import BookConfig, LabConfig
from bootcamp_build.templating.templates import Templates

_LESSON_ENDINGS = (".md", ".ipynb")


@dataclass(frozen=True)
class LabReader:
    """Reads labs, adding to `faults` and leaving out what is faulty. `lesson_ids` are those of the whole book."""

    sources: SourceReader
    book: BookConfig
    templates: Templates
    lesson_ids: Collection[str]
    faults: list[Diagnostic]
    references: Mapping[str, reference.Reference]

    def read(self, id: str, listing: LabFiles, paths: Mapping[str, Path]) -> Lab:
        """Read a lab. `paths` maps the name of each lesson to its file."""
        folder = listing.folder
        config = listing.config
        title = config.title or id
        context = {"book": self.book, "vars": self.book.vars, "lab": {"id": id, "title": title}}
        expander = Expander(self.templates, context, self.faults)
        solutions = list[Solution]()
        files = self._read_shipped_files(listing, expander, {*paths.values()}, solutions)
        files = self._with_twins(self.sources.name(folder), files, config, solutions)
        drafts = self._read_drafts(paths, expander, config.verbatim)
        stored = self._read_recorded(folder / reference.FILE_NAME, reference.Reference)
        figures = self.references.get(id) or stored or reference.Reference()
        outputs = {path for draft in drafts.values() for path in draft.front.all_outputs}

        def expander_for(name: str) -> Expander:
            functions = TemplateFunctions(
                id, name, files["solutions"], outputs, self.lesson_ids, figures, [], listing.ignored
            )
            return replace(expander, functions=functions)

        read = []
        for name, draft in drafts.items():
            with collecting(self.faults):
                expanded = lessons.expand(draft, expander_for(name), self._normalizer(paths[name], folder))
                cells = _split_editions(expanded, solutions)
                lesson_title = draft.front.title or lessons.title_of(cells["attendee"]) or name
                recorded = self._read_recorded(paths[name].with_suffix(recording.SUFFIX), recording.Recording)
                read.append(Lesson(f"{id}/{name}", draft.file, lesson_title, draft.front, cells, recorded))
        intro = _split_editions((), solutions)
        with collecting(self.faults):
            intro = _split_editions(self._read_intro(listing, expander_for("")), solutions)
        lab = Lab(
            id=id,
            title=title,
            summary=config.summary,
            duration=config.duration,
            environment=config.environment or next(iter(environments_of(self.book))),
            lessons=tuple(read),
            files=files,
            intro=intro,
            solutions=tuple(solutions),
            reference=figures,
            data=_find_data_used(self.book, read, files["solutions"]) if config.data is None else config.data,
            ignored=tuple(listing.ignored),
            withheld=dict.fromkeys(listing.compiled, COMPILED),
        )
        self.faults.extend(_find_clashes(lab))
        return lab

    def _read_drafts(
        self, paths: Mapping[str, Path], expander: Expander, verbatim: Collection[str]
    ) -> dict[str, Draft]:
        drafts = {}
        for name, path in paths.items():
            with collecting(self.faults):
                text = self.sources.read_text(path)
                is_verbatim = f"{name}{path.suffix}" in verbatim
                drafts[name] = lessons.read_draft(text, self.sources.name(path), expander, is_verbatim)
        return drafts

    def _read_recorded(self, path: Path, model: type[Model]) -> Model | None:
        if path.exists():
            with collecting(self.faults):
                return reference.parse(self.sources.read_text(path), self.sources.name(path), model)
        return None

    def _read_shipped_files(
        self,
        listing: LabFiles,
        expander: Expander,
        own_lessons: Collection[Path],
        solutions: list[Solution],
    ) -> dict[Edition, Files]:
        """Read the lab's other files in both editions, and add what is stripped from them to `solutions`."""
        solved: dict[str, bytes] = {}
        starter: dict[str, bytes] = {}
        folder = listing.folder
        config = listing.config
        for path in listing.walk():
            is_ours = path.name in ("lab.yml", reference.FILE_NAME) or is_lesson(path) or _is_readme(path)
            if (path.parent == folder and is_ours) or path in own_lessons or path.name.endswith(recording.SUFFIX):
                continue
            file = self.sources.name(path)
            name = clean_name(path.relative_to(folder).as_posix())
            if name in (f"data/{each}/{KEEP_FILE}" for each in self.book.data):
                continue
            with collecting(self.faults):
                data = self.sources.read_bytes(path)
                is_verbatim = name in config.verbatim
                if name.endswith(".j2") and not is_verbatim:
                    name = name.removesuffix(".j2")
                    data = encode_like(data, expander.text(self.sources.read_text(path), file))
                is_a_page = name.endswith(".ipynb") and f"{clean_name(folder.name)}/{name[:-6]}" in self.lesson_ids
                if name in solved or is_a_page:
                    raise SourceError(Diagnostic(file, 1, f"two files would become {name}", "remove or rename one"))
                solved[name] = data if is_verbatim else file_editions.normalize_source(name, data)
                if _is_withheld(name, config):
                    continue
                starter[name], taken, findings = file_editions.strip_file(file, solved[name], is_verbatim)
                is_vouched_for = listing.is_included(name)
                self.faults.extend(each for each in findings if each.rule != DOUBT or not is_vouched_for)
                solutions += taken
        return {"solutions": solved, "attendee": starter}

    def _read_intro(self, listing: LabFiles, expander: Expander) -> tuple[Cell, ...]:
        for path in filter(_is_readme, listing.children()):
            file = self.sources.name(path)
            lines = expander.lines(list(enumerate(self.sources.read_text(path).split("\n"), 1)), file)
            return tuple(self._normalizer(path, listing.folder).cells([Cell("markdown", file, trim(lines))]))
        return ()

    def _normalizer(self, page: Path, lab: Path) -> Normalizer:
        def read(name: str) -> str | None:
            return self.sources.read_named(lab if name.startswith("/") else page.parent, name.lstrip("/"))

        return Normalizer(self.sources.name(page), read, self.faults, self.book.substitutions)

    def _with_twins(
        self, folder: str, files: Mapping[Edition, Files], config: LabConfig, solutions: list[Solution]
    ) -> dict[Edition, Files]:
        """Solve each starter with its twin."""
        solved = dict(files["solutions"])
        starter = dict(files["attendee"])
        withheld = [*config.twins.values(), *config.withheld]
        for name in (*config.twins, *withheld):
            if not any(f"{path}/".startswith(f"{name}/") for path in solved):
                fix = did_you_mean(name, solved, "remove it from the list")
                self.faults.append(Diagnostic(f"{folder}/lab.yml", 1, f"the lab ships no file '{name}'", fix))
        for name, twin in config.twins.items():
            if name in solved and twin in solved:
                solved[name] = files["solutions"][twin]
                lines = tuple(enumerate((as_text(solved[name]) or "").split("\n"), 1))
                solutions.append(editions.added_lines(f"{folder}/{twin}", lines, as_text(starter.get(name, b"")) or ""))
        return {"solutions": solved, "attendee": starter}


def _is_withheld(name: str, config: LabConfig) -> bool:
    return is_within(name, (*config.twins.values(), *config.withheld))


def _split_editions(cells: Sequence[Cell], solutions: list[Solution]) -> dict[Edition, tuple[Cell, ...]]:
    """Return the cells in both editions, and add what is stripped from them to `solutions`."""
    starters, taken = editions.strip_cells(cells)
    solutions += taken
    return {"solutions": editions.solved_cells(cells), "attendee": starters}


def _find_clashes(lab: Lab) -> Iterator[Diagnostic]:
    shipped = lab.files["solutions"]
    for lesson in lab.lessons:
        for output in shipped.keys() & lesson.outputs:
            problem = f"the output '{output}' is also shipped, so nothing shows that the lesson makes it"
            yield Diagnostic(lesson.source, 1, problem, "delete the file from the lab")
    for name in lab.data:
        if any(f"{path}/".startswith(f"data/{name}/") for path in shipped):
            problem = f"the lab ships data/{name}, which is where the data set of that name appears"
            yield Diagnostic(f"labs/{lab.id}/data/{name}", 0, problem, "rename one of them")


def _find_data_used(config: BookConfig, lessons: Sequence[Lesson], files: Mapping[str, bytes]) -> tuple[str, ...]:
    """Return the data sets that the lab's code names, or all of them if it uses data/ and names none."""
    if not config.data:
        return ()
    code = [cell.text for lesson in lessons for cell in lesson.cells["solutions"] if cell.kind == "code"]
    params = [f"{lesson.front.params} {tier.params}" for lesson in lessons for tier in lesson.tiers]
    text = "\n".join([*code, *params, *filter(None, map(as_text, files.values()))])
    named = tuple(name for name in config.data if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))
    return named or (tuple(config.data) if re.search(r"""\bdata/|["'/]data["']""", text) else ())


def _is_readme(path: Path) -> bool:
    return path.name.lower() in ("readme.md", "readme.md.j2")


def is_lesson(path: Path) -> bool:
    is_named_like_one = path.suffix.lower() in _LESSON_ENDINGS and not path.name.startswith(".")
    return is_named_like_one and path.is_file() and not _is_readme(path)

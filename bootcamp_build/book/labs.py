"""Read one lab in both editions: its lessons, its README and the files that it ships."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bootcamp_build.answers import DOUBT, editions
from bootcamp_build.answers.steps import with_steps
from bootcamp_build.book import file_editions, lessons
from bootcamp_build.book.functions import TemplateFunctions
from bootcamp_build.book.lessons import Draft, Expander
from bootcamp_build.book.myst.blocks import trim
from bootcamp_build.book.myst.normal import Normalizer
from bootcamp_build.book.shipping import LabFiles
from bootcamp_build.book.sources import SourceReader
from bootcamp_build.book.variants import files_by_variant, read_drafts
from bootcamp_build.diagnostics import Diagnostic, SourceError, collecting, did_you_mean
from bootcamp_build.formats.names import KEEP_FILE, is_within
from bootcamp_build.formats.text import as_text, clean_name, encode_like
from bootcamp_build.formats.yaml_source import Model
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model import recording, reference
from bootcamp_build.model.book import COMPILED, Lab, Lesson, Variant, environments_of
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
    say: Words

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
        outputs = {path for _, draft in drafts for path in draft.front.all_outputs}

        def expander_for(name: str, variant: str = "") -> Expander:
            functions = TemplateFunctions(
                id, name, files["solutions"], outputs, self.lesson_ids, figures, [], listing.ignored, variant
            )
            return replace(expander, functions=functions)

        read = []
        for name, draft in drafts:
            with collecting(self.faults):
                own = expander_for(name + draft.suffix, draft.variant.get("name", ""))
                cells = self._split_editions(
                    lessons.expand(draft, own, self._normalizer(paths[name], folder)), solutions
                )
                read.append(self._lesson(f"{id}/{name}", draft, cells, paths[name]))
        intro = self._split_editions((), solutions)
        with collecting(self.faults):
            intro = self._split_editions(self._read_intro(listing, expander_for("")), solutions)
        data = _find_data_used(self.book, read, files["solutions"]) if config.data is None else config.data
        optional = [name for name, each in self.book.data.items() if each.optional]
        lab = Lab(
            id=id,
            title=title,
            summary=config.summary,
            prerequisites=config.prerequisites,
            duration=config.duration,
            environment=config.environment or next(iter(environments_of(self.book))),
            lessons=tuple(read),
            files=files,
            intro=intro,
            solutions=tuple(solutions),
            reference=figures,
            data=tuple(name for name in data if name not in optional),
            optional_data=tuple(name for name in data if name in optional),
            ignored=tuple(listing.ignored),
            withheld=dict.fromkeys(listing.compiled, COMPILED),
            variant_files=files_by_variant(config, files["solutions"], read, f"labs/{id}/lab.yml", self.faults),
            steps=config.steps,
        )
        self.faults.extend(_find_clashes(lab, self.book))
        # A lesson that could not be read may hold the missing steps.
        return with_steps(lab, self.faults) if len(read) >= len(paths) else lab

    def _lesson(self, family: str, draft: Draft, cells: Mapping[Edition, tuple[Cell, ...]], path: Path) -> Lesson:
        title = draft.front.title or lessons.title_of(cells["attendee"]) or family.partition("/")[2]
        recorded = self._read_recorded(path.with_name(path.stem + draft.suffix + recording.SUFFIX), recording.Recording)
        variant = Variant(draft.variant["name"], str(draft.variant["title"]), family) if draft.variant else None
        return Lesson(family + draft.suffix, draft.file, title, draft.front, cells, recorded, variant=variant)

    def _read_drafts(
        self, paths: Mapping[str, Path], expander: Expander, verbatim: Collection[str]
    ) -> list[tuple[str, Draft]]:
        drafts = []
        for name, path in paths.items():
            with collecting(self.faults):
                text = self.sources.read_text(path)
                is_verbatim = f"{name}{path.suffix}" in verbatim
                found = read_drafts(text, self.sources.name(path), expander, is_verbatim)
                drafts += [(name, draft) for draft in found]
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
            if name in (f"{place}/{KEEP_FILE}" for each in self.book.data for place in self.book.places_of(each)):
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
                if is_within(name, config.answer_paths):
                    continue
                starter[name], taken, findings = file_editions.strip_file(file, solved[name], is_verbatim, self.say)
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
        stepped = [name for each in config.steps.values() for name in each]
        for name in sorted(config.twins.keys() & stepped):
            self.faults.append(Diagnostic(f"{folder}/lab.yml", 1, f"'{name}' has both a twin and steps", "keep one"))
        for name in (*config.twins, *stepped, *config.answer_paths):
            if not any(f"{path}/".startswith(f"{name}/") for path in solved):
                fix = did_you_mean(name, solved, "remove it from the list")
                self.faults.append(Diagnostic(f"{folder}/lab.yml", 1, f"the lab ships no file '{name}'", fix))
        for name, twin in config.twins.items():
            if name in solved and twin in solved:
                solved[name] = files["solutions"][twin]
                lines = tuple(enumerate((as_text(solved[name]) or "").split("\n"), 1))
                solutions.append(editions.added_lines(f"{folder}/{twin}", lines, as_text(starter.get(name, b"")) or ""))
        return {"solutions": solved, "attendee": starter}

    def _split_editions(self, cells: Sequence[Cell], solutions: list[Solution]) -> dict[Edition, tuple[Cell, ...]]:
        """Return the cells in both editions, and add what is stripped from them to `solutions`."""
        starters, taken = editions.strip_cells(cells, self.say)
        solutions += taken
        return {"solutions": editions.solved_cells(cells), "attendee": starters}


def _find_clashes(lab: Lab, config: BookConfig) -> Iterator[Diagnostic]:
    shipped = lab.files["solutions"]
    counts = Counter(lesson.id for lesson in lab.lessons)
    for lesson in lab.lessons:
        if lesson.variant and (counts[lesson.id] > 1 or f"{lesson.name}.ipynb" in shipped):
            problem = f"this variant and another file would both become {lesson.name}.ipynb"
            yield Diagnostic(lesson.source, 1, problem, "rename one")
        for output in shipped.keys() & lesson.outputs:
            problem = f"the output '{output}' is also shipped, so nothing shows that the lesson makes it"
            yield Diagnostic(lesson.source, 1, problem, "delete the file from the lab")
    for name in lab.data + lab.optional_data:
        for place in config.places_of(name):
            if any(is_within(path, [place]) or is_within(place, [path]) for path in shipped):
                problem = f"the lab ships {place}, which is where the data set '{name}' appears"
                yield Diagnostic(f"labs/{lab.id}/{place}", 0, problem, "rename one of them")


def _find_data_used(config: BookConfig, lessons: Sequence[Lesson], files: Mapping[str, bytes]) -> tuple[str, ...]:
    """Return the data sets that the lab's code names, or all required ones if it uses data/ and names none."""
    if not config.data:
        return ()
    code = [cell.text for lesson in lessons for cell in lesson.cells["solutions"] if cell.kind == "code"]
    params = [f"{lesson.front.params} {tier.params}" for lesson in lessons for tier in lesson.tiers]
    text = "\n".join([*code, *params, *filter(None, map(as_text, files.values()))])

    def is_named(place: str) -> bool:
        return bool(re.search(rf"(?<![\w-]){re.escape(posixpath.basename(place))}(?![\w-])", text))

    named = tuple(name for name in config.data if any(map(is_named, config.places_of(name))))
    required = tuple(name for name, each in config.data.items() if not each.optional)
    return named or (required if re.search(r"""\bdata/|["'/]data["']""", text) else ())


def _is_readme(path: Path) -> bool:
    return path.name.lower() in ("readme.md", "readme.md.j2")


def is_lesson(path: Path) -> bool:
    is_named_like_one = path.suffix.lower() in _LESSON_ENDINGS and not path.name.startswith(".")
    return is_named_like_one and path.is_file() and not _is_readme(path)

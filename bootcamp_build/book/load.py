"""Read book.yml, find the labs and their lessons, and have each lab read, collecting every fault."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bootcamp_build.answers import stray_marks
from bootcamp_build.answers.files import withhold_answer_files
from bootcamp_build.book import prose, words
from bootcamp_build.book.events import read_agendas
from bootcamp_build.book.labs import LabReader, is_lesson
from bootcamp_build.book.shipping import LabFiles
from bootcamp_build.book.sources import SourceReader
from bootcamp_build.diagnostics import Diagnostic, SourceError, choices, collecting, did_you_mean
from bootcamp_build.formats import yaml_source
from bootcamp_build.formats.text import as_text, clean_name
from bootcamp_build.formats.yaml_source import YamlDocument
from bootcamp_build.gate.books import screened
from bootcamp_build.installation import TEMPLATE_FOLDERS
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.book import Book, Lab, environments_of
from bootcamp_build.model.reference import Reference
from bootcamp_build.model.schema import BookConfig, LabConfig
from bootcamp_build.templating.templates import Templates

# The workspace and the site use these names beside the labs.
RESERVED_LABS = ("labkit", "data", "containers", "_static", "_images", "_notebooks", "_templates")


def load(root: Path, references: Mapping[str, Reference] | None = None) -> Book:
    """Read the book at `root`, or raise `SourceError` with every fault found.

    `references` are figures to quote, by lab, in place of those in reference.json.
    """
    return _Loader(root).load(references or {})


class _Loader:
    def __init__(self, root: Path) -> None:
        self.faults: list[Diagnostic] = []
        self.sources = SourceReader(root, self.faults)
        self.root = self.sources.root
        self.config = BookConfig(title="?")
        self.templates = Templates(self._read_template_overrides())

    def load(self, references: Mapping[str, Reference]) -> Book:
        document = YamlDocument({}, {(): ("book.yml", 1)})
        with collecting(self.faults):
            document = self._read_yaml(self.root / "book.yml")
            local = self.root / "book.local.yml"
            if local.exists():
                document = document.merge(self._read_yaml(local))
            self.config = document.validate(BookConfig)
        # Go on past a bad book.yml, to report the lessons' faults too, but not its own echo in them.
        if self.faults:
            if not document.data:
                raise SourceError(*self.faults)
            names = document.data.get("vars")
            self.config = self.config.model_copy(update={"vars": names if isinstance(names, dict) else {}})

        say = self._read_words()
        visible = (path for path in self.sources.children(self.root / "labs") if not path.name.startswith("."))
        folders = {clean_name(path.name): path for path in visible if path.is_dir()}
        if self.config.labs is None:
            folders = {id: path for id, path in folders.items() if not self.sources.tracked.is_ignored(path)}
        chosen = self._select(folders, self.config.labs, document, "labs")
        listed = {id: self._list_lab(id, folder) for id, folder in chosen.items()}
        lesson_ids = {f"{id}/{name}": None for id, (_, paths) in listed.items() for name in paths}
        reader = LabReader(self.sources, self.config, self.templates, lesson_ids, self.faults, references, say)
        labs = tuple(reader.read(id, listing, paths) for id, (listing, paths) in listed.items())
        if not lesson_ids and not self.faults:
            self.faults.append(Diagnostic("book.yml", 1, "the book has no lessons", "add one as labs/lab1/01_intro.md"))
        book = Book(self.root, self.config, labs, self.templates, bib_files=self._read_bib_files(labs), say=say)
        book, findings = withhold_answer_files(book, {id: listing.is_included for id, (listing, _) in listed.items()})
        self.faults += findings
        with collecting(self.faults):
            book = prose.as_markdown(book, self.faults)
        for lab in book.labs:
            for editions in (lab.intro, *(lesson.cells for lesson in lab.lessons)):
                self.faults.extend(stray_marks.in_cells(editions["attendee"], editions["solutions"], say))
        # A lesson that could not be read would seem to be missing from its events.
        if all(fault.rule for fault in self.faults):
            book = replace(book, agendas=read_agendas(book, document, self.faults))
        if any(not fault.rule for fault in self.faults):
            raise SourceError(*(fault for fault in self.faults if fault.rule in ("", "dead-link")))
        return screened(replace(book, findings=tuple(self.faults), places=document.places))

    def _read_words(self) -> Words:
        path = self.root / words.FILE_NAME
        if path.exists():
            with collecting(self.faults):
                return words.read_words(self._read_yaml(path))
        return Words()

    def _read_bib_files(self, labs: Sequence[Lab]) -> dict[str, bytes]:
        found = {path.name: self.sources.read_bytes(path) for path in sorted(self.root.glob("*.bib"))}
        shipped = ((f"labs/{lab.id}/{name}", data) for lab in labs for name, data in lab.files["solutions"].items())
        return found | {file: data for file, data in shipped if file.endswith(".bib")}

    def _read_yaml(self, path: Path) -> YamlDocument:
        return yaml_source.parse(self.sources.read_text(path), self.sources.name(path))

    def _read_template_overrides(self) -> dict[str, str]:
        overrides = {}
        for path in (path for folder in TEMPLATE_FOLDERS for path in self.sources.walk(self.root / folder)):
            with collecting(self.faults):
                if as_text(self.sources.read_bytes(path)) is not None:
                    overrides[self.sources.name(path)] = self.sources.read_text(path)
        # Both editions get these pages as they are.
        for file, text in overrides.items():
            if re.fullmatch(r"templates/(start_here|lab_readme|header)\.md(\.j2)?", file):
                lines = list(enumerate(text.split("\n"), 1))
                self.faults.extend(stray_marks.in_file(file, lines, "markdown", Words()))
        return overrides

    def _select(
        self, found: Mapping[str, Path], listed: Sequence[str] | None, document: YamlDocument, key: str
    ) -> dict[str, Path]:
        if listed is None:
            return dict(found)
        chosen = {}
        for index, entry in enumerate(listed):
            name = clean_name(entry).rstrip("/")
            name = name if name in found else re.sub(r"\.(md|ipynb)$", "", name, flags=re.I)
            if name in chosen:
                self.faults.append(Diagnostic(*document.place(key, index), f"'{entry}' is listed twice", "remove one"))
            elif name in found:
                chosen[name] = found[name]
            else:
                fix = did_you_mean(name, found, f"the {key} here are {choices(found)}")
                self.faults.append(Diagnostic(*document.place(key, index), f"'{entry}' is not among the {key}", fix))
        return chosen

    def _list_lab(self, id: str, folder: Path) -> tuple[LabFiles, dict[str, Path]]:
        config = LabConfig()
        document = YamlDocument({}, {})
        if id in RESERVED_LABS:
            self.faults.append(Diagnostic(f"labs/{id}", 1, f"the name '{id}' is reserved", "rename the lab"))
        if (folder / "lab.yml").exists():
            with collecting(self.faults):
                document = self._read_yaml(folder / "lab.yml")
                config = document.validate(LabConfig)
        known = environments_of(self.config)
        if config.environment not in (None, *known):
            fix = did_you_mean(str(config.environment), known, f"book.yml has {choices(known)}")
            problem = f"no environment '{config.environment}'"
            self.faults.append(Diagnostic(*document.place("environment"), problem, fix))
        for name in (name for name in config.data or () if name not in self.config.data):
            fix = did_you_mean(name, self.config.data, f"book.yml has {choices(self.config.data)}")
            self.faults.append(Diagnostic(*document.place("data"), f"no data set '{name}'", fix))
        found: dict[str, Path] = {}
        listing = LabFiles(self.sources, folder, config)
        # A lesson that lab.yml names is built even if git ignores it.
        for path in filter(is_lesson, self.sources.children(folder) if config.lessons else listing.children()):
            other = found.setdefault(clean_name(path.stem), path)
            if other != path:
                problem = f"this lesson and {other.name} would both become {path.stem}.ipynb"
                self.faults.append(Diagnostic(self.sources.name(path), 1, problem, "remove or rename one"))
        if any("/" in entry for entry in config.lessons or ()):
            deeper = (path for path in listing.walk() if path.parent != folder and is_lesson(path))
            for path in sorted(deeper, key=lambda path: path.suffix.lower() != ".ipynb"):
                found.setdefault(clean_name(path.relative_to(folder).with_suffix("").as_posix()), path)
        return listing, self._select(found, config.lessons, document, "lessons")

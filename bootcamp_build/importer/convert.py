"""Convert a repository into a book, with a lab for each of its parts."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bootcamp_build.answers.files import NAMED, ONLY_USED_BY_AN_ANSWER, is_named_for_attendees
from bootcamp_build.book import file_editions, lessons
from bootcamp_build.book.tracked import TrackedFiles
from bootcamp_build.diagnostics import SourceError, UsageError, choices
from bootcamp_build.folder import outline, outputs
from bootcamp_build.folder.as_shown import as_shown, top_of
from bootcamp_build.folder.needs import guess_needs
from bootcamp_build.folder.routes import without_routes
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import markdown, yaml_source
from bootcamp_build.formats.names import MAX_FILE_BYTES, slug
from bootcamp_build.gate.credentials import is_credentials
from bootcamp_build.importer import downloads, environment, footer, writing
from bootcamp_build.importer.pages import Pages
from bootcamp_build.importer.parts import Part, Placer, divide, is_under
from bootcamp_build.importer.relink import Relinker
from bootcamp_build.labkit._system.words import Words
from bootcamp_build.model.book import START_PAGE, Book
from bootcamp_build.model.pages import Page
from bootcamp_build.templating.templates import Templates

BASELINE = "baseline.json"
UNUSED = "unused"
REPORT = "import-report.txt"
_SETTINGS_FILES = ("_config.yml", "myst.yml")


@dataclass
class ImportResult:
    """The new book: `files` to write, `copies` to take from the source, and notes for a person to `review`.

    `links` map a path to the one copy of a file that several labs need. `lab_settings` has each lab's lab.yml.
    """

    files: dict[str, bytes] = field(default_factory=dict)
    copies: dict[str, Path] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    lab_settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    labs: int = 0
    lessons: int = 0
    review: list[str] = field(default_factory=list)
    # Each list that `review` shortens, in full.
    lists: dict[str, Sequence[str]] = field(default_factory=dict)

    def lab_files(self) -> dict[str, bytes]:
        return {f"labs/{id}/lab.yml": writing.dump_yaml(settings) for id, settings in self.lab_settings.items()}

    def withhold_answer_files(self, book: Book) -> None:
        """Withhold each file that looks like an answer in the new book, unless attendees' cells or text need it."""
        files = [each.file for each in book.findings if each.problem in (NAMED, ONLY_USED_BY_AN_ANSWER)]
        unneeded = [file for file in files if not is_named_for_attendees(file.split("/", 2)[2], book)]
        for file in unneeded:
            _, lab, name = file.split("/", 2)
            self.lab_settings[lab]["withheld"].append(name)
        self.note(unneeded, "Withheld too, since they are named like answers or only an answer uses them")

    def note(self, paths: Sequence[str], what: str) -> None:
        if paths:
            self.review.append(f"{what}: {choices(paths, 6)}")
            self.lists[what] = paths

    def report(self, review: Sequence[str]) -> bytes:
        remarks = [line for line in review if not line.startswith(tuple(self.lists))]
        lists = ["\n  ".join([f"{what}:", *paths]) for what, paths in self.lists.items()]
        return ("\n\n".join([*remarks, *lists]) + "\n").encode(errors="replace")


def convert(tree: Tree) -> ImportResult:
    return _Converter(without_routes(tree)).convert()


class _Converter:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.result = ImportResult()
        tracked = TrackedFiles(tree.root)
        # The book has a .gitignore of its own, under which these would be shipped. What a page links to is meant.
        linked = {path for page in tree.workspace.pages.values() for path in page.linked_paths}
        ignored = {name for name, path in tree.paths.items() if name not in linked and tracked.is_ignored(path)}
        self.private = [name for name in tree.paths if name in ignored or is_credentials(name)]
        left_out = set(self.private)
        self.unshippable = [path for path in tree.paths if path not in left_out and _is_unshippable(tree, path)]
        left_out.update(self.unshippable)
        self.usable = dict.fromkeys(path for path in tree.paths if path not in left_out)
        self.pages = Pages(tree, self.usable)
        if not self.pages.cells:
            raise UsageError(f"{tree.root} holds no Python notebook that can be read", *tree.unreadable.values())
        self.files = dict.fromkeys(
            path for path in self.usable if path not in self.pages.cells and path not in self.pages.merged
        )
        self.parts = divide(tree, list(self.pages.cells))
        placer = Placer(tree, as_shown(tree), self.pages.cells, self.files)
        placer.place(self.parts, self.pages.twin_files, self.pages.steps)
        self.replaced = {placer.contents_page: START_PAGE} if placer.contents_page else {}
        for part in self.parts:
            part.places |= {path: self._lesson_file(part.places[path], path) for path in part.lessons}
        self.moves = {
            path: f"{part.id}/{place}" for part in reversed(self.parts) for path, place in part.places.items()
        }
        beside = {path: f"{part.id}/{place}" for part in reversed(self.parts) for place, path in part.beside.items()}
        self.moves = beside | self.moves
        self.moves |= {twin: self.moves[lesson] for twin, lesson in self.pages.merged.items()}
        self.notebooks = {each.page.path: each for each in tree.notebooks}
        self.absent = sorted(
            path for path in linked if not tree.workspace.has(path) and not path.startswith(("/", ".."))
        )
        self.guessed: list[str] = []
        self.verbatim: list[str] = []

    def convert(self) -> ImportResult:
        tree = self.tree
        pages = self.pages
        result = self.result
        ending, without_footer = footer.extract(
            {path: cells for path, cells in pages.cells.items() if path not in pages.texts}
        )
        if ending:
            result.files["templates/footer.md.j2"] = f'<hr>\n\n@{{% include "navigation.md" %}}\n\n{ending}\n'.encode(
                errors="replace"
            )
        settings = self._book_settings()
        environments = self._environments(settings)
        for part in self.parts:
            self._write_lab(part, settings["title"], environments.get(part.id))
        unused = [path for path in self.files if path not in self.moves]
        result.copies |= {f"{UNUSED}/{path}": tree.paths[path] for path in unused if not path.endswith(".bib")}
        result.copies |= {path.replace("/", "-"): tree.paths[path] for path in unused if path.endswith(".bib")}
        result.files["book.yml"] = writing.dump_yaml(settings | {"baseline": BASELINE})
        result.files[".gitignore"] = Templates({}).render("new/gitignore").encode()
        result.labs = len(self.parts)
        result.lessons = len(pages.cells)

        result.review[:0] = [f"Not a lesson, because it cannot be read: {fault}" for fault in tree.unreadable.values()]
        result.note(list(pages.merged.values()), "Merged with their solved twins")
        result.note(
            [path for path in pages.withheld if path not in pages.twin_files.values()],
            "Withheld from attendees, as solutions",
        )
        result.note(pages.marked, "Cells or folded boxes that are named like answers are now marked as solutions in")
        result.note([step.name for step in pages.steps], "Answers in steps. Check the cell that each has tagged")
        result.note(list(pages.twin_files), "Starters that are run as their solved twins")
        result.note(
            [path for path in pages.unlinked if path in pages.cells],
            "The start page does not lead to these, so they come last",
        )
        packages = sorted({package.name for part in self.parts for package in part.packages})
        result.note(packages, "The course's own packages, which now lie beside the lessons that import them")
        result.note(self.guessed, "Check the needs and outputs that were guessed, in the front matter")
        result.note(without_footer, "These ended otherwise, and now get templates/footer.md.j2 as well")
        result.note(self.verbatim, "Listed as verbatim in lab.yml, so no template is expanded in")
        result.note(list(downloads.find(tree, pages.cells)), "These download something. Make it a data set in book.yml")
        result.note(pages.not_python, "Not run, since they are not Python")
        result.note(
            [page for parts in tree.tocs.values() for part in parts for page in part.pages if page.endswith(".rst")],
            "Not lessons, since they are reStructuredText",
        )
        result.note(
            [path for path in unused if not path.endswith(".bib")],
            f"In {UNUSED}/, since they are archived or no lab needs them",
        )
        reasons = f"over {MAX_FILE_BYTES // 10**6} MB, a link to a folder or to elsewhere, or oddly named"
        result.note(self.unshippable, f"Left out, as {reasons}")
        result.note(self.private, "Left out, since git ignores them or they hold credentials")
        result.lists["The lessons"] = [f"{path} is now labs/{self.moves[path]}" for path in pages.cells]
        result.review.append("Give book.yml a copyright and a license, and check its environments")
        return result

    def _lesson_file(self, place: str, path: str) -> str:
        stem = re.sub(r"(?i)(^|/)readme$", r"\1overview", posixpath.splitext(place)[0])
        return stem + (".md" if path in self.pages.texts else ".ipynb")

    def _book_settings(self) -> dict[str, Any]:
        texts = (self.tree.text(posixpath.join(top, name)) for top in self.tree.tocs for name in _SETTINGS_FILES)
        found = (yaml_source.parse_value(text) for text in texts if text)
        config = next((each for each in found if isinstance(each, dict)), {})
        config = config["project"] if isinstance(config.get("project"), dict) else config
        start = self.tree.workspace.pages.get("README.md") if self.tree.tocs else outline.start_page(self.tree)
        title = str(config.get("title") or "").strip() or (lessons.first_heading(start.cells) if start else "")
        readme = self.tree.workspace.pages.get("README.md")
        title = title or (lessons.first_heading(readme.cells) if readme else "")
        substitutions = config["parse"].get("myst_substitutions") if isinstance(config.get("parse"), dict) else None
        return {
            "title": title or self.tree.root.name.strip() or "Course",
            "summary": _first_paragraph(readme) if readme else None,
            "copyright": " ".join(str(config[key]) for key in ("copyright", "author") if config.get(key)),
            "substitutions": substitutions if isinstance(substitutions, dict) else None,
            "labs": [part.id for part in self.parts] if self.parts[1:] else None,
        }

    def _environments(self, settings: dict[str, Any]) -> dict[str, str]:
        """Add them to the book's settings. Return the name of each lab's, if they differ."""
        chosen = {part.id: environment.recipes_for(self.tree, part.folder, part.lessons) for part in self.parts}
        ids = {id: id if id.isascii() else f"part-{number}" for number, id in enumerate(chosen, 1)}
        names = {paths: ids[id] if len(set(chosen.values())) > 1 else "main" for id, paths in reversed(chosen.items())}
        for path in environment.other_dockerfiles(self.tree, chosen.values()):
            names[path,] = slug(path)
        order = dict.fromkeys([*chosen.values(), *names])
        read = {}
        for paths in order:
            packages = [each for part in self.parts if chosen[part.id] == paths for each in part.packages]
            read[names[paths]] = environment.EnvironmentReader(self.tree, paths, packages)
        if any(each.settings for each in read.values()):
            settings["environments"] = {name: each.settings for name, each in read.items()}
        self.result.note(
            [step for each in read.values() for step in each.skipped], "Not carried over to the environment"
        )
        return {id: names[paths] for id, paths in chosen.items()} if len(settings.get("environments", ())) > 1 else {}

    def _write_lab(self, part: Part, book_title: str, environment_name: str | None) -> None:
        top = f"labs/{part.id}"
        verbatim = []
        title = part.title or book_title
        for path, place in part.all_places:
            if path in part.lessons:
                self.result.files[f"{top}/{place}"] = self._lesson(path, part)
                if path in self.pages.verbatim:
                    verbatim.append(path)
            elif place == "README.md":
                page = self.tree.workspace.pages[path]
                title = lessons.first_heading(page.cells) or title
                self.result.files[f"{top}/{place}"] = (
                    self._relinker(path, part).text(self.tree.text(path) or "").encode(errors="replace")
                )
            else:
                first = f"labs/{self.moves[path]}"
                if first != f"{top}/{place}" and first in self.result.copies:
                    self.result.links[f"{top}/{place}"] = first
                else:
                    self.result.copies[f"{top}/{place}"] = self.tree.paths[path]
                if path in self.pages.withheld or path.lower().endswith((".j2", ".ipynb")) or self._is_misread(path):
                    verbatim.append(path)
        # A book ships only files, and a cell may write into an empty folder.
        for folder in (each for each in self.tree.empty_folders if is_under(each, part.folder) or not self.parts[1:]):
            self.result.files[f"{top}/{self._beside(part.lessons[0], folder, part)}/.keep"] = b""
        shipped = [
            path for path in part.places if "/" in part.places[path] or not path.lower().endswith((".md", ".ipynb"))
        ]
        twins = {
            starter: twin for starter, twin in self.pages.twin_files.items() if starter in shipped and twin in shipped
        }
        lab = {
            "title": title,
            "environment": environment_name,
            "lessons": [part.places[path] for path in part.lessons],
            "twins": {part.places[starter]: part.places[twin] for starter, twin in twins.items()},
            "steps": {
                step.name: {part.places[starter]: part.places[answer] for starter, answer in step.answers.items()}
                for step in self.pages.steps
                if step.lesson in part.lessons
            },
            "withheld": [
                *(part.places[path] for path in self.pages.withheld if path in shipped and path not in twins.values()),
                *(place for place, path in part.beside.items() if path in self.pages.withheld),
            ],
            "verbatim": [place for path, place in part.all_places if path in verbatim],
        }
        self.verbatim += [path for path in verbatim if path not in self.pages.withheld]
        self.result.lab_settings[part.id] = lab

    def _is_misread(self, path: str) -> bool:
        """Return whether a book would refuse the file, for a solution marker that has no partner."""
        try:
            file_editions.strip_file(path, self.tree.paths[path].read_bytes(), is_verbatim=False, say=Words())
        except SourceError:
            return True
        return False

    def _beside(self, lesson: str, path: str, part: Part) -> str:
        """Return the place in the lab of a path that keeps its position to a lesson."""
        way = posixpath.relpath(f"/{path}", f"/{posixpath.dirname(lesson)}")
        return posixpath.normpath(posixpath.join(posixpath.dirname(part.places[lesson]), way))

    def _relinker(self, path: str, part: Part) -> Relinker:
        own = {each: f"{part.id}/{place}" for each, place in part.places.items()}
        return Relinker(path, top_of(self.tree, path) or "", self.replaced | self.moves | own, self.pages.merged)

    def _lesson(self, path: str, part: Part) -> bytes:
        cells = self.pages.cells[path]
        relinker = self._relinker(path, part)
        front = dict[str, Any]()
        twin = next((twin for twin, lesson in self.pages.merged.items() if lesson == path), path)
        notebook = self.notebooks.get(twin)
        if notebook:
            made = filter(outputs.compile_globs(self.notebooks[path].known_outputs).fullmatch, self.absent)
            places = [place for each in made if not (place := self._beside(path, each, part)).startswith("..")]
            front = {key: value for key, value in {"needs": guess_needs(notebook), "outputs": places}.items() if value}
            if front:
                self.guessed.append(path)
        own = [cell for cell in cells if "solution" not in cell.tags]
        title = lessons.title_of(own) or lessons.first_heading(own)
        if title != lessons.title_of(own):
            front["title"] = title
        if path in self.pages.texts:
            return writing.dump_text(relinker.text(self.tree.text(path) or ""), path, front)
        cells = [cell.with_text(relinker.text(cell.text)) if cell.kind == "markdown" else cell for cell in cells]
        return writing.dump_notebook(cells, front, path in self.pages.verbatim)


def _is_unshippable(tree: Tree, name: str) -> bool:
    path = tree.paths[name]
    is_inside = Path(os.path.realpath(path)).is_relative_to(tree.root.resolve())
    is_readable = is_inside and path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= MAX_FILE_BYTES
    return not is_readable or bool(re.search("[\0-\x1f\ud800-\udfff]", name))


def _first_paragraph(page: Page) -> str:
    """Return the first of its introduction that is plain text, and so no badge, link or list."""
    text = "\n\n".join(cell.text for cell in page.prose)
    introduction = re.split(r"(?m)^(?:##|```)", text)[0]
    paragraphs = (" ".join(each.split()) for each in re.split(r"\n\s*\n", introduction))
    return next((markdown.plain(each) for each in paragraphs if re.match(r"[^\W\d_][^<\[|=]*$", each)), "")

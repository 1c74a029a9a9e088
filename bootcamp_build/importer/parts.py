"""Divide a course into parts, each of which becomes a lab with the files that it needs."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bootcamp_build.book.load import RESERVED_LABS
from bootcamp_build.folder import outline, reach
from bootcamp_build.folder.as_shown import Shown, top_of
from bootcamp_build.folder.outline import is_archived
from bootcamp_build.folder.own_package import Package, find_packages
from bootcamp_build.folder.tree import Tree
from bootcamp_build.formats import languages
from bootcamp_build.formats.names import slug
from bootcamp_build.importer.steps import Step
from bootcamp_build.model.cells import Cell

# The one lab of a course that has no parts.
WHOLE = "course"
_PICTURE = re.compile(r"\.(png|jpe?g|gif|svg|webp)$", re.I)


@dataclass
class Part:
    """Paths are the source's. `folder` holds its lessons, and `places` maps its files to their paths in the lab.

    `packages` are the course's own that it imports. `beside` has each file of those, by a path beside its users.
    """

    id: str
    title: str
    lessons: list[str]
    folder: str
    places: dict[str, str] = field(default_factory=dict)
    packages: list[Package] = field(default_factory=list)
    beside: dict[str, str] = field(default_factory=dict)

    @property
    def all_places(self) -> list[tuple[str, str]]:
        return [*self.places.items(), *((path, place) for place, path in self.beside.items())]


def divide(tree: Tree, lessons: Sequence[str]) -> list[Part]:
    """Take the parts of the table of contents, the first folders at which paths branch, or the start page's outline."""
    groups: dict[tuple[str, str], list[str]] = {}
    listed = {
        page: (f"{top}/{index}", part.title or posixpath.basename(top))
        for top, parts in tree.tocs.items()
        for index, part in enumerate(parts)
        for page in part.pages
    }
    others = [path for path in lessons if path not in listed]
    above = _trunk(others)
    for path in lessons:
        name, is_deeper, _ = path.removeprefix(above).partition("/")
        name = name if is_deeper and path.startswith(above) else "More" if listed else "Overview"
        groups.setdefault(listed.get(path) or ("", name), []).append(path)
    if len(groups) == 1 or (not listed and len(groups.keys() - {("", "Overview")}) < 2):
        groups = {} if listed else _by_outline(tree, lessons)
    if not groups:
        return [Part(WHOLE, "", list(lessons), common_folder(lessons))]
    sections = {} if listed else outline.sections(tree)
    parts: list[Part] = []
    for (_, title), paths in groups.items():
        id = _id_for(title)
        while id in RESERVED_LABS or any(id == each.id for each in parts):
            id += "-lab"
        parts.append(Part(id, _section_of(paths, lessons, sections) or title, paths, common_folder(paths)))
    return parts


def _section_of(paths: Sequence[str], lessons: Sequence[str], sections: Mapping[str, str]) -> str:
    """Return the start page's title for these lessons, if it lists them and no others under it."""
    own = {sections[path] for path in paths if path in sections}
    others = {sections.get(path) for path in lessons if path not in paths}
    return own.pop() if len(own) == 1 and not own & others else ""


def _by_outline(tree: Tree, lessons: Sequence[str]) -> dict[tuple[str, str], list[str]]:
    """A lesson that the start page does not list stays with the one before it."""
    titles = {path: title for path, title in outline.sections(tree).items() if path in lessons}
    if sum(count > 1 for count in Counter(titles.values()).values()) < 2:
        return {}
    groups: dict[tuple[str, str], list[str]] = {}
    title = next(iter(titles.values()))
    for path in lessons:
        title = titles.get(path, title)
        groups.setdefault(("", title), []).append(path)
    return groups


def _id_for(title: str) -> str:
    """A name in another script keeps its letters."""
    if all(unicodedata.name(letter, "").startswith("LATIN") for letter in title if letter.isalpha()):
        return slug(title, "part")
    return "-".join(re.findall(r"[^\s/\\.:#?%*\"'<>|,()\[\]{}@$`&;!]+", title.lower()))[:60]


def _trunk(paths: Sequence[str]) -> str:
    """Go down while there is only one way. A start page may lie on the way."""
    names = {path.partition("/")[0] for path in paths if "/" in path}
    if len(names) != 1:
        return ""
    return f"{names.pop()}/" + _trunk([path.partition("/")[2] for path in paths])


def common_folder(paths: Iterable[str]) -> str:
    return posixpath.commonpath([posixpath.dirname(path) for path in paths])


def is_under(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


class Placer:
    """Chooses each part's `places`. Files keep their positions to one another, so that no code needs to change."""

    def __init__(self, tree: Tree, shown: Shown, cells: Mapping[str, Sequence[Cell]], files: Collection[str]) -> None:
        self._tree = tree
        self._shown = shown
        self._cells = cells
        self._files = files
        # start_here takes the place of a README that lists the lessons, unless a page needs one of its sections.
        start = outline.start_page(tree)
        has_anchors = any(re.search(r"README\.md#", cell.text) for page in cells.values() for cell in page)
        self.contents_page = "README.md" if start and start.path == "README.md" and not has_anchors else None

    def place(self, parts: Sequence[Part], twins: Mapping[str, str], steps: Sequence[Step]) -> None:
        if parts[0].id == WHOLE and len(parts) == 1:
            paths = (
                *parts[0].lessons,
                *(path for path in self._files if not is_archived(path) or is_archived(parts[0].folder + "/")),
            )
            parts[0].places = {path: f"{slug(self._tree.root.name)}/{path}" for path in paths}
        else:
            for part in parts:
                own = [step.answers for step in steps if step.lesson in part.lessons]
                stepped = [path for answers in own for path in (*answers, *answers.values())]
                self._place_needed(part, [each for each in parts if each is not part], twins, stepped)
        for part in parts:
            self._place_packages(part)
        # What is only linked to needs one copy, wherever that is.
        for part in parts:
            pages = (
                self._tree.workspace.pages[path]
                for path in list(part.places)
                if path in self._cells or part.places[path].lower() == "readme.md"
            )
            linked = {path for page in pages for path in page.linked_paths if path}
            for path in (path for path in self._files if path in linked and path != self.contents_page):
                if not any(path in each.places for each in parts):
                    part.places[path] = f"shared/{path}"

    def _place_packages(self, part: Part) -> None:
        """Python looks in the folder of a notebook or a script, so nothing has to be installed."""
        code = {path: self._tree.text(path) or "" for path in part.places if path.endswith(".py")}
        code |= {path: self._code_of(path) for path in part.lessons}
        taken = set(part.places.values())
        for package in find_packages(self._files):
            modules = [path for path in self._files if is_under(path, package.folder)]
            importing = [path for path in code.keys() - modules if package.is_imported_by(code[path])]
            if not importing:
                continue
            part.packages.append(package)
            # A lesson may import a script that imports it.
            for folder in sorted({posixpath.dirname(part.places[path]) for path in (*part.lessons, *importing)}):
                top = posixpath.join(folder, package.name)
                if not any(is_under(place, top) for place in taken):
                    part.beside |= {top + path.removeprefix(package.folder): path for path in modules}

    def _code_of(self, lesson: str) -> str:
        return "\n".join(cell.text for cell in self._cells[lesson] if cell.kind == "code")

    def _place_needed(
        self, part: Part, others: Sequence[Part], twins: Mapping[str, str], stepped: Sequence[str]
    ) -> None:
        is_shared = any(is_under(path, part.folder) for other in others for path in other.lessons)
        needed = dict.fromkeys(
            path
            for path in self._files
            if not is_shared and is_under(path, part.folder) and not is_archived(path.removeprefix(part.folder))
        )
        needed |= dict.fromkeys(stepped)
        tops = {top for path in part.lessons if (top := top_of(self._tree, path)) is not None}
        for path in (path for path in part.lessons if tops):
            # A directive's path cannot be rewritten as a link can.
            named = (*self._shown.tree.workspace.pages[path].linked_paths, *self._shown.included.get(path, ()))
            needed |= dict.fromkeys(each for each in named if each in self._files)
        code = {path: self._code_of(path) for path in part.lessons}
        read: set[str] = set()
        while code:
            for path, text in code.items():
                needed |= dict.fromkeys(self._named_by(path, text))
            needed |= dict.fromkeys(twins[path] for path in list(needed) if path in twins)
            read |= code.keys()
            code = {path: self._tree.text(path) or "" for path in needed.keys() - read if languages.is_code(path)}
        root = common_folder([*part.lessons, *needed, *(f"{top}/_" if top else "_" for top in tops)])
        # At the top of a lab, these would be taken for its lessons or its settings.
        loose = (path for path in needed if posixpath.dirname(path) == root and not self._is_plain_readme(path))
        is_crowded = any(re.search(r"\.(md|ipynb)$|(^|/)(lab\.yml|reference\.json)$", path, re.I) for path in loose)
        prefix = f"{slug(posixpath.basename(root) or self._tree.root.name)}/" if is_crowded and not tops else ""
        part.places = {path: prefix + posixpath.relpath(path, root or ".") for path in (*part.lessons, *needed)}

    def _is_plain_readme(self, path: str) -> bool:
        is_readme = posixpath.basename(path) == "README.md" and path in self._tree.workspace.pages
        return is_readme and not re.search(r"@\{|(?i:solution)", self._tree.text(path) or "")

    def _named_by(self, path: str, text: str) -> Iterable[str]:
        """Yield the files that the code names, in its own folder and in those that it climbs to."""
        folders = posixpath.dirname(path).split("/") if "/" in path else []
        for level in range(min(reach.levels_climbed([text]), len(folders)) + 1):
            folder = "/".join(folders[: len(folders) - level])
            way_down = folders[len(folders) - level :][:1]
            inside = {
                each: each.removeprefix(folder).lstrip("/").partition("/")[0]
                for each in self._files
                if is_under(each, folder)
            }
            named = {entry for entry in set(inside.values()) if reach.is_named(entry, text)} - set(way_down)
            yield from (
                each for each, entry in inside.items() if entry in named and not self._is_illustration(each, text)
            )

    def _is_illustration(self, path: str, text: str) -> bool:
        """Code that names a shared folder does not need the pictures which the lessons' text takes from it."""
        folder = posixpath.dirname(path)
        return folder in self._galleries and not reach.is_named(posixpath.basename(folder), text)

    @cached_property
    def _galleries(self) -> set[str]:
        """The folders that hold only pictures, of which a page shows some."""
        linked = {posixpath.dirname(path) for page in self._tree.workspace.pages.values() for path in page.linked_paths}
        return linked - {posixpath.dirname(path) for path in self._files if not _PICTURE.search(path)}

"""Make each notebook of a plain folder into a unit of work for the runner."""

import hashlib
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from bootcamp_build.answers.editions import STARTER_TAG
from bootcamp_build.backends.schedulers import RunnerConfig, find_runner
from bootcamp_build.book import lessons
from bootcamp_build.book.sources import is_junk
from bootcamp_build.diagnostics import Diagnostic, UsageError
from bootcamp_build.folder import reach
from bootcamp_build.folder.linked_folders import follow_links
from bootcamp_build.folder.needs import guess_needs
from bootcamp_build.folder.own_package import find_packages
from bootcamp_build.folder.settings import SETTINGS_FILE
from bootcamp_build.folder.tree import PARAMETERS_CELL, Notebook, Tree, files_under
from bootcamp_build.folder.twins import Twins
from bootcamp_build.formats import languages
from bootcamp_build.formats.globs import matcher
from bootcamp_build.gate.clearance import Gate
from bootcamp_build.gate.secrets import secrets_among, split_variables
from bootcamp_build.labkit._system.files import digest_of
from bootcamp_build.labkit.lesson import PARAMS_VARIABLE
from bootcamp_build.model.book import BUILD_FOLDER
from bootcamp_build.model.cells import Cell
from bootcamp_build.model.parameters import cell_defaults, parameters_cell_index
from bootcamp_build.model.schema import BookConfig, FolderConfig, FrontMatter, Needs, Tier
from bootcamp_build.model.unit import FreshCopy, Unit
from bootcamp_build.templating.templates import Templates

_READS_NOTEBOOKS = ("ipynb", "nbimporter", "importnb")


@dataclass(frozen=True)
class Folder:
    """`warnings` are of settings that apply to no notebook."""

    root: Path
    settings: FolderConfig
    units: Sequence[Unit]
    warnings: Sequence[Diagnostic]

    @classmethod
    def read(cls, path: Path, settings: FolderConfig, exclude: Sequence[str], output: Path) -> Self:
        """Read a folder, or one notebook in the folder that holds it."""
        root = path if path.is_dir() else path.parent
        is_excluded = matcher([*settings.exclude, *exclude])
        tree = Tree.of_folder(root, leave_out=output)
        found = [*(each.page.path for each in tree.notebooks), *tree.unreadable]
        chosen = [
            name for name in tree.paths if name in found and not is_excluded(name) and path in (root, tree.paths[name])
        ]
        if not chosen:
            raise UsageError(f"{path} holds no notebook" + (" that is not excluded" if found else ""))
        unused = (glob for glob in settings.notebooks if not any(map(matcher([glob]), found)))
        warnings = [
            Diagnostic(SETTINGS_FILE, 0, f"'{glob}' matches no notebook", severity="warning") for glob in unused
        ]
        return cls(root, settings, list(_UnitMaker(tree, settings, chosen, output).units()), warnings)

    def gate(self) -> Gate:
        declared = self.settings.secret_names
        sections = [os.environ, self.settings.env, *(runner.env for runner in self.settings.runners.values())]
        return Gate.of_folder(self.root, [secret for env in sections for secret in secrets_among(env, declared)])

    def runner(self, name: str) -> tuple[RunnerConfig, dict[str, str]]:
        """Return a runner's settings without its secrets, and then those."""
        config = find_runner(self.settings.runners, name, SETTINGS_FILE)
        public, secrets = split_variables(config.env, self.settings.secret_names)
        return config.model_copy(update={"env": public}), secrets

    def template(self, name: str, /, **context: object) -> str:
        # Our templates take a copyright and a licence from `book`.
        return Templates({}).render(name, book=BookConfig(title="notebooks"), **context)


class _UnitMaker:
    def __init__(self, tree: Tree, settings: FolderConfig, chosen: Sequence[str], output: Path) -> None:
        self._tree = tree
        self._chosen = chosen
        self._output = output
        self._twins = Twins(tree)
        self._notebooks = {each.page.path: each for each in tree.notebooks}
        self._settings = [(matcher([glob]), each) for glob, each in settings.notebooks.items()]
        self._handed_on = output / "work" / ".in-order" if settings.in_order else None
        self._variables = settings.env
        self._env, self._secrets = split_variables(settings.env, settings.secret_names)
        self._install_advice = {
            f"No module named '{each.name}'": f"it is this folder's own; run `pip install -e ./{each.project}`"
            for each in find_packages(tree.paths)
        }
        scripts = (path for path in tree.paths if languages.is_code(path))
        self._scripts = {path: tree.text(path) or "" for path in scripts}

    def units(self) -> Iterator[Unit]:
        top, copies, links = self._layout()
        # In the copy, each starter among the source files is solved.
        copies |= {
            f"{top}/{starter}": self._tree.paths[twin]
            for starter, twin in self._twins.files.items()
            if starter in self._tree.paths
        }
        digests = {name: _digest(path) for name, path in copies.items() if name != f"{top}/{SETTINGS_FILE}"}
        digests |= {name: _digest_of_link(target) for name, target in links.items()}
        notebooks = {f"{top}/{name}" for name in (*self._notebooks, *self._tree.unreadable)}
        plain = digest_of({name: digests[name] for name in digests if name not in notebooks})
        whole = digest_of(digests)
        scripts_read_notebooks = any(word in text for text in self._scripts.values() for word in _READS_NOTEBOOKS)
        stems = [posixpath.splitext(name)[0] for name in self._chosen]
        earlier: list[str] = []
        for name, stem in zip(self._chosen, stems, strict=True):
            # Jupytext pairs a notebook with a text file of the same name.
            if stems.count(stem) > 1 and not name.lower().endswith(".ipynb"):
                continue
            given = self._settings_of(name)
            cells = self._cells(self._notebooks[name], given["parameters"]) if name in self._notebooks else ()
            reads_notebooks = scripts_read_notebooks or any(
                word in each.text for each in cells for word in _READS_NOTEBOOKS
            )
            tiers = self._tiers(name, given["needs"])
            code = digest_of([(cell.text, cell.tags) for cell in cells])
            yield Unit(
                id=stem,
                source=name,
                cells=cells,
                copy=FreshCopy(top, f"{top}/{stem}.ipynb", copies=copies, links=links, handed_on=self._handed_on),
                digests={
                    "lesson": stem,
                    "code": code,
                    "earlier notebooks": digest_of(earlier if self._handed_on else None),
                    "shipped files": whole if reads_notebooks else plain,
                    "timeout": str(given["timeout"]),
                    "environment variables": digest_of(self._variables),
                },
                tiers=tiers,
                timeout=given["timeout"],
                has_guessed_tiers=len(tiers) > 1,
                params=cell_defaults(cells) | given["parameters"],
                env=self._env,
                secrets=self._secrets,
                has_setup_cell=False,
                skip_reason=given["skip"] or self._why_skipped(name),
                fault=None if given["skip"] else self._tree.unreadable.get(name),
                advice=self._install_advice | ({} if self._handed_on else self._made_before(name)),
            )
            earlier.append(code)

    def _made_before(self, name: str) -> dict[str, str]:
        """Say, of each file that the folder lacks and an earlier notebook makes, which notebook that is."""
        earlier = takewhile(lambda each: each.page.path != name, self._tree.notebooks)
        fix = f"to run the notebooks in one copy, set `in_order: true` in {SETTINGS_FILE}"
        return {
            posixpath.basename(path): f"{notebook.page.path} makes {path}; {fix}"
            for notebook in earlier
            for path in notebook.known_outputs
            if path not in self._tree.paths
        }

    def _settings_of(self, name: str) -> dict[str, Any]:
        """A later glob wins. A twin also has the settings of its starter."""
        names = [name, *(starter for starter, twin in self._twins.notebooks.items() if twin == name)]
        given: dict[str, Any] = {"needs": None, "timeout": FrontMatter().timeout, "parameters": {}, "skip": ""}
        for each in (each for matches, each in self._settings if any(map(matches, names))):
            given |= {key: getattr(each, key) for key in each.model_fields_set} | {
                "parameters": given["parameters"] | each.parameters
            }
        return given

    def _why_skipped(self, name: str) -> str:
        language = self._tree.language(name)
        if language != "python":
            return f"its kernel's language is {language}, and only Python is run"
        twin = self._twins.notebooks.get(name)
        return f"it is a starter, and its solved twin is {twin}" if twin in self._chosen else ""

    def _tiers(self, name: str, needs: Needs | None) -> tuple[Tier, ...]:
        """Without settings it gets GPUs if there are any. A guess never skips it, since that would hide a failure."""
        if needs or name not in self._notebooks:
            return (Tier(name="full", needs=needs or Needs()),)
        guessed = guess_needs(self._notebooks[name])
        several = Tier(name="gpus", needs=Needs(gpus=guessed.get("gpus", 0), nodes=guessed.get("nodes", 1)))
        return (*[several] * (several.needs.gpus > 1), Tier(name="gpu", needs=Needs(gpus=1)), Tier(name="cpu"))

    def _cells(self, notebook: Notebook, parameters: Mapping[str, Any]) -> tuple[Cell, ...]:
        cells = [
            each
            for each in self._twins.with_solutions(notebook.page)
            if each.kind == "code" and STARTER_TAG not in each.tags
        ]
        cells = lessons.with_ids([replace(self._loaded(each), is_verbatim=True) for each in cells])
        index = parameters_cell_index(cells)
        if index is not None or parameters:
            given = f"__import__('json').loads(__import__('os').environ['{PARAMS_VARIABLE}'])"
            injected = Cell.of(
                "code", notebook.page.path, f"globals().update({dict(parameters)!r}, **{given})", PARAMETERS_CELL
            )
            cells.insert(0 if index is None else index + 1, injected)
        return tuple(cells)

    def _loaded(self, cell: Cell) -> Cell:
        """Fill a MyST cell from the file that its `:load:` names."""
        if "load" not in cell.metadata or cell.file.lower().endswith(".ipynb"):
            return cell
        name = str(cell.metadata["load"])
        text = self._tree.text(posixpath.normpath(posixpath.join(posixpath.dirname(cell.file), name)))
        return cell.with_text(f"open({name!r})" if text is None else text)

    def _layout(self) -> tuple[str, dict[str, Path], dict[str, str]]:
        """Return where the folder lies in a workspace, and all that this holds: also what the code names above it."""
        root = self._tree.root
        code = dict(self._scripts)
        code |= {name: "\n".join(cell.text for cell in each.page.code) for name, each in self._notebooks.items()}
        climbs = {name: reach.levels_climbed([text]) - name.count("/") for name, text in code.items()}
        levels = min(max([0, *climbs.values()]), len(root.parents) - 1)
        base = root.parents[levels] if root.parents else root
        found = [*self._tree.paths.values(), *(root / name for name in self._tree.empty_folders)]
        for level, inner in enumerate([root, *root.parents][:levels], 1):
            text = "\n".join(code[name] for name, climb in climbs.items() if climb >= level)
            names = os.listdir(inner.parent) if os.access(inner.parent, os.R_OK) else ()
            for entry in (inner.parent / name for name in sorted(names) if reach.is_named(name, text)):
                if entry not in (inner, self._output) and not is_junk(entry.name) and entry.name != BUILD_FOLDER:
                    found += [entry, *(files_under(entry, self._output).values() if not entry.is_symlink() else ())]
        named = {path.relative_to(base).as_posix(): path for path in found}
        return root.relative_to(base).as_posix(), *follow_links(named, base, self._output)


def _digest_of_link(target: str) -> str:
    """A read-only folder is not copied, and may be huge, so its files are known by their sizes and times."""
    files = Path(target).rglob("*") if os.path.isabs(target) else ()
    return digest_of([target, sorted((str(each), each.stat()[6:9:2]) for each in files if each.exists())])


def _digest(path: Path) -> str:
    if not path.is_file() or not os.access(path, os.R_OK):
        return ""
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {os.access(path, os.X_OK)}"

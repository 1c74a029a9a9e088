"""Work out what changes when a lesson or a lab is moved or renamed. Paths start at the book."""

import io
import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.util import load_yaml_guess_indent

from bootcamp_build.diagnostics import UsageError, did_you_mean
from bootcamp_build.formats.names import is_within
from bootcamp_build.formats.text import decode
from bootcamp_build.labkit._system.files import to_json
from bootcamp_build.model import recording, reference
from bootcamp_build.model.book import Book, Lab, Lesson
from bootcamp_build.model.staleness import uses_of
from bootcamp_build.scaffold.mentions import Renaming
from bootcamp_build.scaffold.skeleton import validate_name


@dataclass
class Move:
    """First the `renames` are made. `texts` and `links`, which maps a symlink to its file, use the paths after that."""

    ids: dict[str, str]
    renames: dict[str, str] = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)

    def after(self, path: str) -> str:
        old = next((each for each in self.renames if is_within(path, [each])), None)
        return self.renames[old] + path.removeprefix(old) if old else path


def plan(book: Book, old: str, new: str) -> Move:
    """`old` is a lab, or a lesson as LAB/NAME. A lesson's `new` is LAB/NAME, a lab that exists, or only a name."""
    old, new = (re.sub(r"^labs/|(/|\.md|\.ipynb)$", "", each) for each in (old, new))
    ids = [*(lab.id for lab in book.labs), *(id for each in book.lessons for id in (each.family, each.id))]
    planner = _Planner(book, Move({id: id for id in ids}))
    lab = next((each for each in book.labs if each.id == old), None)
    lessons = [each for each in book.lessons if each.family == old]
    if lab:
        planner.move_lab(lab, validate_name(new))
    elif lessons:
        if "/" not in new:
            new = f"{new}/{old.partition('/')[2]}" if new in ids else f"{lessons[0].lab_id}/{new}"
        planner.move_lesson(lessons, "/".join(map(validate_name, new.split("/"))))
    else:
        raise UsageError(f"the book has no lab or lesson '{old}'; {did_you_mean(old, ids, 'see labs/')}")
    taken = [path for path in planner.move.renames.values() if os.path.lexists(book.root / path)]
    if taken or new in ids:
        raise UsageError(f"{taken[0] if taken else new} exists already; choose another name")
    planner.rewrite_mentions()
    return planner.move


class _Planner:
    def __init__(self, book: Book, move: Move) -> None:
        self.move = move
        self._book = book
        self._carried: list[str] = []

    def move_lab(self, lab: Lab, new: str) -> None:
        self.move.renames[f"labs/{lab.id}"] = f"labs/{new}"
        self.move.ids |= {id: new + id.removeprefix(lab.id) for id in self.move.ids if is_within(id, [lab.id])}
        for link in (path for path in (self._book.root / "labs").rglob("*") if path.is_symlink()):
            name = link.relative_to(self._book.root).as_posix()
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), link.readlink()))
            if self.move.after(target) != target:
                self.move.links[self.move.after(name)] = self.move.after(target)

    def move_lesson(self, variants: list[Lesson], new: str) -> None:
        first = variants[0]
        self.move.ids[first.family] = new
        self.move.renames[first.source] = f"labs/{new}{Path(first.source).suffix}"
        for lesson in variants:
            self.move.ids[lesson.id] = new + lesson.id.removeprefix(lesson.family)
            if lesson.recording:
                before, after = (f"labs/{id}{recording.SUFFIX}" for id in (lesson.id, self.move.ids[lesson.id]))
                self.move.renames[before] = after
        lab = self._book.lab_of(first)
        new_lab = new.partition("/")[0]
        if new_lab != lab.id:
            self._carry_files(lab, variants, new_lab)
        self._move_figures(lab, variants, new_lab)
        self._list_again(lab, first, new)

    def rewrite_mentions(self) -> None:
        book = self._book
        ids = self.move.ids
        files = {f"{lab.id}/{name}" for lab in book.labs for name in lab.files["solutions"]}
        renaming = Renaming(ids, files)
        pages = {lesson.source for lesson in book.lessons}
        pages |= {cell.file for lab in book.labs for cell in lab.intro["solutions"]}
        for page in sorted(pages):
            old, new = (each.removeprefix("labs/") for each in (page, self.move.after(page)))
            self._edit(page, renaming.of_page(self._read(page), old, new, self._carried if old != new else ()))
        for lesson in (each for each in book.lessons if each.recording and ids[each.id] != each.id):
            path = f"labs/{lesson.id}{recording.SUFFIX}"
            stored = json.loads(self._read(path))
            stored["result"]["id"] = ids[lesson.id]
            self.move.texts[self.move.after(path)] = to_json(stored)
        for name in (name for name in ("book.yml", "book.local.yml") if (book.root / name).exists()):
            with self._settings(name) as settings:
                self._rename_in(settings)
        if book.config.baseline:
            known = json.loads(self._read(book.config.baseline))
            for finding in known["findings"]:
                finding["file"] = self.move.after(finding["file"])
            self._edit(book.config.baseline, to_json(known).decode())

    def _carry_files(self, lab: Lab, variants: list[Lesson], new_lab: str) -> None:
        """Link the files that the lesson uses into its new lab. Others may use them too, so they stay."""
        text = self._read(variants[0].source)
        shipped = lab.files["solutions"]
        used = {name for lesson in variants for name in uses_of(self._book, lesson).files}
        for seen in (each.recording.uses for each in variants if each.recording):
            used |= set(seen.files if seen else ())
        used |= {name for name in shipped if name in text}
        theirs = next((each.files["solutions"] for each in self._book.labs if each.id == new_lab), {})
        # Only lab.yml keeps these answers from attendees.
        guarded = shipped.keys() - lab.files["attendee"].keys()
        with self._settings(f"labs/{lab.id}/lab.yml") as settings:
            guarded |= {*(settings.get("twins") or ()), *(name for files in lab.steps.values() for name in files)}
        for name in sorted(used & shipped.keys()):
            if name in guarded:
                problem = f"the lesson uses {name}, which is or has an answer that only {lab.id} withholds"
                raise UsageError(f"{problem}; move the lesson by hand, with those entries of lab.yml")
            if theirs.get(name, shipped[name]) != shipped[name]:
                raise UsageError(f"the lesson uses {name}, and {new_lab} has another file of that name; rename one")
            self._carried.append(f"{lab.id}/{name}")
            source = name if (self._book.root / "labs" / lab.id / name).exists() else f"{name}.j2"
            if name not in theirs:
                self.move.links[f"labs/{new_lab}/{source}"] = f"labs/{lab.id}/{source}"

    def _move_figures(self, lab: Lab, variants: list[Lesson], new_lab: str) -> None:
        figures = {each.id: dict(each.reference.lessons) for each in self._book.labs}
        for lesson in (each for each in variants if each.name in figures[lab.id]):
            name = self.move.ids[lesson.id].partition("/")[2]
            figures.setdefault(new_lab, {})[name] = figures[lab.id].pop(lesson.name)
            for id in (lab.id, new_lab):
                self.move.texts[f"labs/{id}/{reference.FILE_NAME}"] = reference.Reference(lessons=figures[id]).to_json()

    def _list_again(self, lab: Lab, lesson: Lesson, new: str) -> None:
        name = lesson.family.partition("/")[2]
        new_lab, _, new_name = new.partition("/")
        ending = Path(lesson.source).suffix
        with self._settings(f"labs/{lab.id}/lab.yml") as old:
            was_verbatim = name + ending in (old.get("verbatim") or ())
            for entries in (old.get(key) or [] for key in ("lessons", "verbatim")):
                for index in [index for index, entry in enumerate(entries) if str(entry) in (name, name + ending)]:
                    if new_lab == lab.id:
                        entries[index] = new_name + str(entries[index]).removeprefix(name)
                    else:
                        del entries[index]
        if new_lab != lab.id:
            with self._settings(f"labs/{new_lab}/lab.yml") as settings:
                if new_lab not in self.move.ids:
                    inherited = ("environment", "data", "include", "variants")
                    settings.update({key: old[key] for key in inherited if key in old})
                if "lessons" in settings:
                    settings["lessons"].append(new_name)
                if was_verbatim:
                    settings.setdefault("verbatim", []).append(new_name + ending)

    def _rename_in(self, settings: dict[str, Any]) -> None:
        ids = self.move.ids
        agendas = [event.get("agenda") or [] for event in (settings.get("events") or {}).values()]
        for entries in (settings.get("labs") or [], *agendas):
            for index, entry in enumerate(entries):
                id = str(entry.get("lesson") if isinstance(entry, dict) else entry).removesuffix(".md")
                if ids.get(id, id) == id:
                    continue
                if isinstance(entry, dict):
                    entry["lesson"] = ids[id]
                else:
                    entries[index] = ids[id]
        if settings.get("labs"):
            settings["labs"] += sorted({id.partition("/")[0] for id in ids.values()} - set(ids.values()))

    @contextmanager
    def _settings(self, path: str) -> Iterator[dict[str, Any]]:
        """Edit a YAML file, and keep its comments."""
        text = self._read(path) if (self._book.root / path).exists() else ""
        _, indent, offset = load_yaml_guess_indent(text)
        yaml = YAML()
        yaml.preserve_quotes = True
        yaml.width = 4096
        yaml.indent(mapping=2, sequence=max(indent or 0, (offset or 0) + 2), offset=offset or 0)
        settings = yaml.load(text) or {}
        yield settings
        if settings != (yaml.load(text) or {}):
            written = io.StringIO()
            yaml.dump(settings, written)
            self.move.texts[path] = written.getvalue().encode(errors="surrogateescape")

    def _read(self, path: str) -> str:
        return decode((self._book.root / path).read_bytes(), "surrogateescape")

    def _edit(self, path: str, text: str) -> None:
        if text != self._read(path):
            self.move.texts[self.move.after(path)] = text.encode(errors="surrogateescape")

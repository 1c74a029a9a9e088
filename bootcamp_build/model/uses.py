"""What a recorded lesson used of its lab, in a form that outlasts a comment, a new layout or an unrelated file."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase

from pydantic import BaseModel

from bootcamp_build.formats import essence, languages
from bootcamp_build.formats.text import as_text
from bootcamp_build.labkit._system.files import Files, digest, digest_of

_WORD = re.compile(r"[\w*{}$%./+-]+")
_IMPORT = re.compile(r"\bfrom +([\w.]+) +import +(.+)|\bimport +(.+)|(?:-m|import_module\() *['\"]?([\w.]+)")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|\$\w+|%s?|^(?=\.\w+$)")
# A folder that a command only enters, or looks in for what it names elsewhere.
_ENTERED = re.compile(r"(?:\b(?:cd|pushd)|-C|-I|-L|PATH=) *\S+")


class Uses(BaseModel, frozen=True):
    """Digests of what a lesson used. Code is digested without its comments and layout.

    `cells`: for each code cell, a digest of each line.
    `files`: for each file, a digest of its bytes, and then one of its code.
    `patterns`: for each pattern such as `*.csv`, a digest of the names that match it.
    `data`: for each data set, its checksum.
    """

    cells: list[str]
    files: dict[str, str] = {}
    patterns: dict[str, str] = {}
    data: dict[str, str] = {}

    @classmethod
    def of(cls, cells: Sequence[str], files: Files, seen: Collection[str], data: Mapping[str, str]) -> "Uses":
        """`cells` are the essences of its code cells, and `seen` are the paths that a run was seen to use."""
        used = named_files(cells, files, seen)
        texts = [*cells, *(_code_of(name, files[name]) for name in used)]
        words = {word for text in texts for word in _WORD.findall(text)}
        patterns = {each for each in (*seen, *words) if "*" in each and any(_matching(each, files))}
        parts = {part for each in (*words, *seen) for part in each.split("/")}
        named_data = {name: checksum for name, checksum in data.items() if name in parts}
        return cls(
            cells=list(map(line_digests, cells)),
            files={name: f"{digest(files[name])[:12]} {_code_digest(name, files[name])}" for name in sorted(used)},
            patterns={each: _names_digest(each, files) for each in sorted(patterns) if _is_pattern(each, seen)},
            # Code that names none of them may build the name.
            data=named_data or (dict(data) if "data" in parts else {}),
        )

    def changed_files(self, files: Files, digests: Mapping[str, str]) -> Iterator[str]:
        for name, both in self.files.items():
            whole, _, code = both.partition(" ")
            if name not in files or (not digests[name].startswith(whole) and _code_digest(name, files[name]) != code):
                yield name
        yield from (pattern for pattern, names in self.patterns.items() if _names_digest(pattern, files) != names)

    def align(self, cells: Sequence[str]) -> dict[int, int]:
        """Map the index of each of today's cells to that of the recorded cell which it was."""
        now = list(map(line_digests, cells))
        pairs: dict[int, int] = {}
        for _, start, end, now_start, now_end in SequenceMatcher(None, self.cells, now, autojunk=False).get_opcodes():
            if end - start == now_end - now_start:
                pairs |= zip(range(now_start, now_end), range(start, end), strict=True)
        # The others have moved, or were edited beside a new one.
        for old in sorted(set(range(len(self.cells))) - set(pairs.values())):
            lines = set(self.cells[old].split())
            shared = {new: len(lines & set(each.split())) for new, each in enumerate(now) if new not in pairs}
            if any(shared.values()):
                pairs[max(shared, key=shared.__getitem__)] = old
        return pairs


def line_digests(text: str) -> str:
    return " ".join(digest(line.encode(errors="replace"))[:8] for line in text.split("\n") if line)


def likely_modules(cells: Sequence[str], files: Files) -> list[str]:
    """Stand in for a run's log: code may import any module whose name it has as a word."""
    words = set(re.findall(r"\w+", "\n".join(cells)))
    return [name for name in files if name.endswith(".py") and posixpath.basename(name).removesuffix(".py") in words]


def named_files(cells: Iterable[str], files: Files, seen: Collection[str]) -> list[str]:
    """Return the files that were seen in use, those that the code names, those that these name, and so on."""
    used = [name for name in seen if name in files]
    texts = [*cells, *(_code_of(name, files[name]) for name in used)]
    while texts and files:
        named = dict.fromkeys(name for name in _named_in("\n".join(texts), files) if name not in used)
        used += named
        texts = [_code_of(name, files[name]) for name in named]
    return used


def _named_in(text: str, files: Files) -> Iterator[str]:
    words = set(_WORD.findall(text))
    basenames = {posixpath.basename(word) for word in words}
    modules = {word for found in _IMPORT.findall(text) for word in re.findall(r"\w+", " ".join(found))}
    folders = {word.strip("./") for word in _WORD.findall(_commands_in(text))}
    for name in files:
        folder, base = posixpath.split(name)
        stem, ending = posixpath.splitext(base)
        language = languages.of_file(name)
        is_imported = ending == ".py" and (posixpath.basename(folder) if stem.startswith("__") else stem) in modules
        # make finds a source by its own rules.
        is_built = bool({"make", "cmake"} & words) and language in languages.BUILD_INPUTS
        is_inside = any(name.startswith(f"{each}/") for each in folders)
        if base in basenames or (" " in base and base in text) or is_imported or is_built or is_inside:
            yield name
    for word in words:
        if _is_pattern(word, ()):
            yield from _matching(word, files)
        elif languages.of_file(pattern := _PLACEHOLDER.sub("*", word)) in languages.COMPILED and "*" in pattern:
            yield from _matching(pattern, files)


def _commands_in(text: str) -> str:
    """Return the lines that may hand a whole folder to a program."""
    lines = re.findall(r"^.*\b(?:cp|tar|zip|rsync|find|grep|du|ls|pytest)\b.*", text, re.M)
    return _ENTERED.sub("", "\n".join(line for line in lines if not re.match(r"\s*(import|from) |.*\bcp\.", line)))


def _is_pattern(word: str, seen: Collection[str]) -> bool:
    """`a*b` and `*args` are code, and `*.csv` and `data/*` are patterns. Python files count by what imports them."""
    return "*" in word and word != "*.py" and (word in seen or bool(re.search(r"\*[\w-]*\.\w+$|\w/[\w-]*\*$", word)))


def _matching(pattern: str, files: Files) -> Iterator[str]:
    """A pattern may start in any folder, since code changes its working folder."""
    pattern = re.sub(r"^(\.\.?/)+", "", pattern)
    return (name for name in files if fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}"))


def _names_digest(pattern: str, files: Files) -> str:
    return digest_of(sorted(_matching(pattern, files)))[:12]


def _code_of(name: str, data: bytes) -> str:
    """Return a source file's essence, and nothing for any other file."""
    is_source = languages.is_code(name) or data.startswith(b"#!")
    text = as_text(data) if is_source else None
    return essence.of_code(text, languages.of_file(name, text)) if text else ""


def _code_digest(name: str, data: bytes) -> str:
    return digest(_code_of(name, data).encode(errors="replace") or data)[:12]

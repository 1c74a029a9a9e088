"""Decide what may leave. Only `Gate.clear` makes the `Cleared` files that the writers take."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NewType, Self

from bootcamp_build.answers import LEAK
from bootcamp_build.answers.search import AnswerSearch, texts_of
from bootcamp_build.diagnostics import CheckError, Diagnostic
from bootcamp_build.formats import archives
from bootcamp_build.formats.text import as_text, encode_like
from bootcamp_build.gate import WITHHELD
from bootcamp_build.gate.author import Author
from bootcamp_build.gate.credentials import is_credentials
from bootcamp_build.gate.secrets import Secrets, has_credentials, secrets_among
from bootcamp_build.labkit._system.files import Files
from bootcamp_build.model.book import Book
from bootcamp_build.model.schema import BookConfig
from bootcamp_build.templating.templates import Templates

Cleared = NewType("Cleared", Files)
# Nobody may read a secret. Only staff may read an answer, and the world may not read who built the course.
Audience = Literal["staff", "attendees", "world"]
# It takes the gate's findings, and raises if any is to stop the command.
Judge = Callable[[Sequence[Diagnostic]], None]

HOLDS_AN_ANSWER = "it holds an answer"
HOLDS_CREDENTIALS = "it holds credentials"
NAMES_THE_AUTHOR = "it holds the home folder or the user name of whoever made it"


def joined(first: Cleared, second: Cleared) -> Cleared:
    return Cleared({**first, **second})


def under(folder: str, cleared: Cleared) -> Cleared:
    return Cleared({f"{folder}/{name}": data for name, data in cleared.items()})


def refuse(findings: Sequence[Diagnostic]) -> None:
    if findings:
        raise CheckError(*findings)


class Gate:
    """It knows the secrets of this process and of the book's settings, the book's answers, and who is building it."""

    def __init__(self, book: Book) -> None:
        self._book = book
        values = [
            *secrets_among(os.environ, book.secret_names),
            *(("a password or a token", each) for each in book.passwords),
        ]
        for variables in book.secret_env.values():
            values += secrets_among(variables, book.secret_names)
        self._secret_values = values
        self.secrets = Secrets(values)
        # One notebook goes into the workspace, each image and the site's download.
        self._free_of_answers: set[bytes] = set()
        self._free_of_secrets: set[tuple[bytes, bool]] = set()
        self.answers = AnswerSearch(book)
        self.author = Author(book.build_dir, lambda word: any(map(word.search, texts_of(book, "attendee"))))

    @classmethod
    def of_folder(cls, root: Path, secrets: Iterable[tuple[str, str]] = ()) -> Self:
        """Return the gate for a folder that is no book. It keeps this process's secrets, and these."""
        gate = cls(Book(root, BookConfig(title="notebooks"), (), Templates({})))
        gate._learn_secrets(secrets)
        return gate

    def learn(self, parameters: Mapping[str, object]) -> None:
        """Keep secret the parameters of a run that are named like secrets."""
        texts = {name: value for name, value in parameters.items() if isinstance(value, str)}
        self._learn_secrets(secrets_among(texts))

    def _learn_secrets(self, secrets: Iterable[tuple[str, str]]) -> None:
        self._secret_values += secrets
        self.secrets = Secrets(self._secret_values)
        self._free_of_secrets.clear()

    def clear(self, files: Files, audience: Audience, judge: Judge = refuse) -> Cleared:
        """Mask the files that we generate, and drop any other that must stay behind. An answer is an error."""
        cleared = {}
        findings = []
        for name, given in files.items():
            data = _edited(given, self.secrets.mask) if self.secrets else given
            # What the labs ship was inspected when the book was read.
            is_inspected = given in self._shipped
            reason = None if is_inspected else self.why_withheld(name, data)
            if audience == "world" and not reason:
                anonymous = self.without_author(data, is_output=False)
                data, reason = (data, NAMES_THE_AUTHOR) if anonymous is None else (anonymous, None)
            if reason:
                findings.append(Diagnostic(name, 0, f"this file is withheld, since {reason}", rule=WITHHELD))
                continue
            if not is_inspected and audience != "staff":
                findings += self._find_answers(name, data)
            cleared[name] = data
        judge(findings)
        return Cleared(cleared)

    def why_withheld(self, name: str, data: bytes, is_output: bool = False) -> str | None:
        """Say why nobody may be given this file. Every file inside it is searched, text or not."""
        try:
            for inner, part in archives.parts_of(name, data):
                text = "" if (part, is_output) in self._free_of_secrets else archives.text_in(part)
                if is_credentials(inner) or has_credentials(text):
                    return HOLDS_CREDENTIALS
                secret = self.secrets.name_in(text, is_output) or self.secrets.name_in(inner)
                if secret:
                    return f"it holds the value of {secret}"
                self._free_of_secrets.add((part, is_output))
        except archives.UnreadableArchive as error:
            return f"it is {error}"
        return None

    def holds_an_answer(self, data: bytes) -> bool:
        for part in archives.readable_parts(data):
            text = archives.text_in(part)
            if self.answers.is_solved_file(part) or self.answers.find(text) or self.answers.has_marker(text):
                return True
        return False

    def without_author(self, data: bytes, is_output: bool) -> bytes | None:
        """Mask the author in a text file. Return None for any other that names them, since it cannot be edited."""
        if not is_output and not self.author.has_own_home:
            return data
        mask = self.author.mask_output if is_output else self.author.mask_source
        if as_text(data) is not None:
            return _edited(data, mask)
        texts = map(archives.text_in, archives.readable_parts(data))
        return data if all(mask(text) == text for text in texts) else None

    def _find_answers(self, name: str, data: bytes) -> Iterator[Diagnostic]:
        if not self.answers:
            return
        for inner, part in archives.parts_of(name, data):
            if (
                part in self._shipped
                or part in self._free_of_answers
                or _is_our_code(inner)
                or archives.is_archive(part)
            ):
                continue
            solutions = self.answers.find(archives.text_in(part))
            if not solutions:
                self._free_of_answers.add(part)
            for solution in solutions:
                problem = f"a line of this solution would be published, in {inner}"
                yield Diagnostic(solution.file, solution.lines[0][0], problem, "remove the copy", LEAK)

    @cached_property
    def _shipped(self) -> set[bytes]:
        files = (data for lab in self._book.labs for data in lab.files["attendee"].values())
        return {part for data in files for part in archives.readable_parts(data)}


def _is_our_code(name: str) -> bool:
    """An answer may share a line with labkit by chance."""
    return "/labkit/" in f"/{name}" and not name.endswith(".json")


def _edited(data: bytes, change: Callable[[str], str]) -> bytes:
    text = as_text(data)
    changed = text and change(text)
    return data if not changed or changed == text else encode_like(data, changed)

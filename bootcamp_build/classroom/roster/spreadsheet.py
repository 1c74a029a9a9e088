"""The rows of a workbook or a CSV file, whichever program saved it."""

import csv
import io
import re
import unicodedata
from pathlib import Path

import chardet

from bootcamp_build.classroom.roster.workbook import read_workbook
from bootcamp_build.diagnostics import Diagnostic, SourceError

MAX_BYTES = 5_000_000
MAX_LINES = 10_000
# What Excel writes in Western Europe and the Americas. A few names are too few to tell other code pages apart.
WESTERN = "cp1252"

Row = tuple[int, list[str]]

# In the order that settles a tie: a name may hold a comma, but hardly a tab.
_SEPARATORS = "\t;|,"
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", WESTERN)
_WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_INVISIBLE = re.compile(
    r"\x1b\[[\d;]*m|"  # Colour codes, in text copied from a terminal.
    "[\0-\x08\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufdd0-\ufdef\ufeff\ufffe\uffff]"
)


def read_rows(path: Path, encoding: str | None) -> tuple[list[Row], str, str]:
    """Parse a file. Return its non-blank rows with their line numbers, its separator and its encoding."""

    def invalid(problem: str, fix: str, line: int = 0) -> SourceError:
        return SourceError(Diagnostic(str(path), line, problem, fix))

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        fix = "give the path of a file, even for one name"
        raise invalid(f"cannot read the roster: {error.strerror}", fix) from error
    if len(data) > MAX_BYTES:
        raise invalid(f"the roster is over the limit of {MAX_BYTES // 10**6} MB", "keep only names and addresses")
    if data.startswith(_WORKBOOK_STARTS):
        try:
            table = read_workbook(data, MAX_LINES)
        except ValueError as error:
            raise invalid(f"the roster cannot be read as a workbook: {error}", "save it as CSV") from error
        cleaned_rows = ((line, list(map(clean_cell, cells))) for line, cells in table)
        return [row for row in cleaned_rows if any(row[1])], "\t", "utf-8"
    if re.match(rb"%PDF|\{\\rtf|\W{0,9}<(?i:html|table|!doctype|\?xml|meta)", data):
        raise invalid("the roster is a document, and not a table", "save it as CSV")
    # A spreadsheet may end in any number of rows that hold only separators.
    if len(re.findall(rb"[\w\x80-\xff][^\r\n]*", data)) > MAX_LINES:
        raise invalid(f"the roster is over the limit of {MAX_LINES:,} lines", "keep only this class's attendees")
    if encoding is None:
        detected = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS, compat_names=False)
        encoding = detected["encoding"]
        if not encoding:
            raise invalid("the roster cannot be read as text", "save it as CSV UTF-8, or give --encoding")
    fix = "give its encoding with --encoding, such as cp1250 or gbk, or save it as CSV UTF-8"
    try:
        text = re.sub(r"\r+\n|\r", "\n", data.decode(encoding).removeprefix("\ufeff"))
    except LookupError as error:
        raise invalid(f"'{encoding}' is not a known text encoding", fix) from error
    except ValueError as error:
        raise invalid(f"the roster cannot be read as {encoding}: {error}", fix) from error
    if "\0" in text:
        raise invalid(f"the roster is not a text file in {encoding}", fix)

    stated = re.match(r'"?sep=(.)"?\n', text, re.I)
    text = text[stated.end() - 1 :] if stated else text
    unquoted = re.sub(r'"[^"]*"', "", text).splitlines()
    separator = stated[1] if stated else _guess_separator([line for line in unquoted if line.strip()])
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        line = 1
        has_open_quote = text.count('"') % 2
        for cells in reader:
            if has_open_quote and "\n" in "".join(cells).rstrip("\n"):
                raise invalid("a quotation mark is never closed", "close it or remove it", line)
            cleaned = list(map(clean_cell, cells))
            if any(cleaned):
                rows.append((line, cleaned))
            line = reader.line_num + 1
    except csv.Error as error:
        raise invalid(f"this is not CSV: {error}", "save it as CSV", line) from error
    return rows, separator, encoding


def _guess_separator(lines: list[str]) -> str:
    counts = {mark: sum(mark in line for line in lines) for mark in _SEPARATORS}
    commonest = max(_SEPARATORS, key=counts.__getitem__)
    # One that a single line holds is part of a name.
    return commonest if counts[commonest] >= min(2, len(lines)) else ","


def clean_cell(cell: str) -> str:
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", cell).split()))

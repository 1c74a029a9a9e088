"""The people in a roster, whatever its columns are called."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bootcamp_build.classroom.roster.spreadsheet import WESTERN, Row, clean_cell, read_rows
from bootcamp_build.diagnostics import Diagnostic, SourceError, choices

MAX_NAME_LENGTH = 200

_WHO = r"(attendee|participant|student|learner|delegate|person|teilnehmer(in)?)s?"
# Matched against a heading in lower case, with no accents, spaces or punctuation.
_HEADINGS = {
    "given": rf"(your|{_WHO})?(first|given|fore|christian)names?|first|vorname|prenom|voornaam|fornamn|imie|имя|名",
    "family": rf"(your|{_WHO})?(last|family|sur)names?|last|nachname|familienname|nomdefamille|apellidos?|cognome"
    r"|sobrenome|achternaam|efternamn|nazwisko|фамилия|姓",
    "name": rf"(whatisyour|your|{_WHO}|display)?(full)?names?(of{_WHO}|andsurname|surname)?|{_WHO}|firstandlastname"
    r"|nom(complet|etprenom)?|nombre(completo|yapellidos)?|nome(completo)?|naam|namn|navn|фио|氏名|名前|姓名|이름",
    "email": r"(.*email|mail)(address|adresse|id)?|courriel|correo(electronico)?|epost|почта|メール(アドレス)?|邮箱",
    "login": rf"(user|login|account)(name|id)?|({_WHO}|net)id|{_WHO}number|matrikelnummer",
    "status": rf"({_WHO}|registration|order)?status|rsvp",
}
_NAME_PARTS = {"given", "name", "family"}
_EMAIL = re.compile(r"[^\s@<>,;:\"]+@[^\s@<>,;:\"]+\.\w+")
_NO_VALUE = re.compile(r"(?i)\W*(n/?a|none|null|unknown|tbd|anonymous|0)?\W*")
_NO_PERSON = re.compile(r"(?i)(grand )?(total|sum|count|points possible)\b[\W\d]*|```\w*")
_NOT_COMING = re.compile(r"(?i)cancell?ed|declined|withdrawn|refunded|rejected|not attending")
_ROWS_BEFORE_THE_HEADER = 20
# French, German, Spanish and Catalan, Portuguese, Italian, Danish and Norwegian, Swedish, and Dutch.
_WESTERN_ACCENTS = ("àâçéèêëîïôùûüÿœ", "äöüßé", "áéíóúñüàèòïç", "áâãàçéêíóôú", "àèéìòù", "æøåé", "åäöéü", "ëïéèöü")
# A letter that some program could not save, or UTF-8 that one took for cp1252.
_DAMAGED = re.compile(r"\?[^\W\d]|\?\?|\ufffd|Ã[\x80-\xbf]")
# Three accents in a row, a word of nothing else, or a capital one after a small letter.
_GARBLED = re.compile(r"[^\0-~]{3}|^[^\0-~]{2}$|[a-z][À-ÞŒ]|Ÿ")


@dataclass(frozen=True)
class Person:
    """An attendee. `contact` is an email address or a login, which tells namesakes apart; it may be empty."""

    name: str
    contact: str = ""


def read_roster(
    path: Path,
    warn: Callable[[Diagnostic], None],
    *,
    encoding: str | None = None,
    name_column: str | None = None,
    contact_column: str | None = None,
) -> list[Person]:
    """Read the people in a roster. A column is a heading or a number from 1; what is not given is guessed."""

    def report(line: int, problem: str, fix: str) -> None:
        warn(Diagnostic(str(path), line, problem, fix, severity="warning"))

    rows, separator, used = read_rows(path, encoding)
    flags = {"name": name_column, "contact": contact_column}
    start, columns = _layout(path, rows, {key: clean_cell(value) for key, value in flags.items() if value is not None})
    if columns and not columns.keys() & {*_NAME_PARTS, "contact"}:
        report(rows[start - 1][0], "no column is headed as the names", "if one holds them, give --name-column")
    people: dict[object, Person] = {}
    if start and not name_column:
        _refuse_lists_side_by_side(path, rows[start - 1])
    # Two lists may have been joined, each with its header.
    header = [cell.casefold() for cell in rows[start - 1][1] if cell] if start else None
    body = [row for row in rows[start:] if [cell.casefold() for cell in row[1] if cell] != header]
    if len(rows) == 1 and body and not columns:
        _refuse_a_row_of_names(path, body[0])
    for line, person, status in _parse_rows(body, columns, separator):
        if encoding is None and used == WESTERN and not _is_western(person.name):
            problem = f"the roster is not Unicode, and as {WESTERN} this name would be {person.name!r}"
            fix = "give --encoding, such as cp1250, cp1251, gbk or mac_roman, or save it as CSV UTF-8 or .xlsx"
            raise SourceError(Diagnostic(str(path), line, problem, fix))
        if len(person.name + person.contact) > MAX_NAME_LENGTH:
            problem = f"this name and address are over the limit of {MAX_NAME_LENGTH} characters"
            raise SourceError(Diagnostic(str(path), line, problem, "shorten them, or give --name-column"))
        if _DAMAGED.search(person.name):
            report(line, f"the name {person.name!r} was garbled before it was saved", "export the list again, as .xlsx")
        key = (person.name.casefold(), person.contact.casefold()) if person.contact else line
        if _NOT_COMING.fullmatch(status):
            report(line, f"{person.name} gets no seat, for the status is '{status}'", "change it if they are coming")
        elif not person.name or (not person.contact and _NO_PERSON.fullmatch(person.name)):
            report(line, "this row names nobody, and gets no seat", "add a name if it should, or give --name-column")
        elif key in people:
            report(line, f"{person.name} is listed twice, and gets one seat", "give a namesake an address of their own")
        else:
            people[key] = person
    if not people:
        fix = "write one name on each line, or give --name-column"
        raise SourceError(Diagnostic(str(path), 0, "the roster names nobody", fix))
    accented = [each.name for each in people.values() if not each.name.isascii()]
    if encoding is None and used == WESTERN and accented:
        report(0, f"the roster was read as {WESTERN}", f"if these look wrong, give --encoding: {choices(accented, 8)}")
    return list(people.values())


def _is_western(name: str) -> bool:
    """Text in another code page gives words that no Western language could spell."""
    for word in re.split(r"[ -@\[-`{-~\u2013\u2018-\u201d]+", name.replace("õe", "oe").replace("ÕE", "OE")):
        accents = set(word.lower()) - set(string.ascii_lowercase)
        is_spelt = any(accents <= set(letters) for letters in _WESTERN_ACCENTS) and not _GARBLED.search(word)
        if accents and not is_spelt:
            return False
    return True


def _refuse_lists_side_by_side(path: Path, header: Row) -> None:
    line, cells = header
    headings = [cell.casefold() for cell in cells if _known_columns([cell]).keys() & _NAME_PARTS]
    if len(set(headings)) < len(headings):
        fix = "put the lists one below the other, or give --name-column and --contact-column as numbers"
        raise SourceError(Diagnostic(str(path), line, "two columns of names have the same heading", fix))


def _refuse_a_row_of_names(path: Path, row: Row) -> None:
    line, cells = row
    names = [cell for cell in cells if cell and not cell.isdigit() and not _EMAIL.search(cell)]
    if len(names) > 2 or (len(names) == 2 and all(" " in name for name in names)):
        problem = f"this one row may be {len(names)} people, or one"
        raise SourceError(Diagnostic(str(path), line, problem, "put each person on a line, or give --name-column"))


def _layout(path: Path, rows: Sequence[Row], flags: Mapping[str, str]) -> tuple[int, dict[str, int]]:
    """Return the index of the first person's row, and each field's column: as `flags` give it, or else guessed."""
    if not rows:
        return 0, {}
    start, columns = _guess_header(rows)
    headings = {value.casefold() for value in flags.values() if not value.isdecimal()}
    matches = [len(headings & {cell.casefold() for cell in cells if cell}) for _, cells in rows]
    if any(matches):
        # A title may repeat a heading, but it stands alone in its row.
        start = 1 + max(range(len(rows)), key=lambda at: (matches[at], sum(map(bool, rows[at][1])) > 1))
        columns = _known_columns(rows[start - 1][1])
    # With no header found, the first of the widest rows is the likeliest.
    is_headed = columns or any(matches)
    line, header = rows[start - 1] if is_headed else max(rows, key=lambda row: sum(map(bool, row[1])))
    numbers = {str(at + 1): at for at in range(max(len(cells) for _, cells in rows))}
    known = {cell.casefold(): at for at, cell in reversed(list(enumerate(header))) if cell} | numbers
    for field, value in flags.items():
        if value.casefold() not in known:
            fix = f"give a number from 1 to {len(numbers)}, or one of: {choices(filter(None, header), 40)}"
            raise SourceError(Diagnostic(str(path), line, f"--{field}-column: there is no column '{value}'", fix))
    chosen = {field: known[value.casefold()] for field, value in flags.items()}
    # Under a lone heading, a row is all one person, as in: Lovelace, Ada
    if any(matches) and len(flags) == sum(map(bool, header)) == 1:
        return start, {}
    replaced = _NAME_PARTS if "name" in chosen else ()
    columns = {field: at for field, at in columns.items() if field not in replaced and at not in chosen.values()}
    if "contact" in chosen:
        columns["email"] = columns["login"] = chosen["contact"]
    elif columns or chosen:
        columns["email"] = _email_column(header, rows[start:])
    return start, columns | chosen


def _email_column(header: Sequence[str], rows: Sequence[Row]) -> int:
    # Forms also keep the address of the buyer or the supervisor, which several people share.
    def rank(at: int) -> tuple[int, bool]:
        addresses = {found[0] for _, cells in rows if (found := _EMAIL.search("".join(cells[at : at + 1])))}
        return len(addresses), bool(re.match(f"(?i){_WHO}", header[at]))

    headed = [at for at, cell in enumerate(header) if "email" in _known_columns([cell])]
    return max(headed or range(len(header)), key=rank)


def _parse_rows(rows: Sequence[Row], columns: Mapping[str, int], separator: str) -> Iterator[tuple[int, Person, str]]:
    """Yield each person, with their line number and the status of their registration."""
    for line, cells in rows:
        if columns:
            values = {field: cells[at] for field, at in columns.items() if at < len(cells)}
            if "contact" in columns and not columns.keys() & _NAME_PARTS:
                others = [cell for at, cell in enumerate(cells) if at not in columns.values()]
                values["name"] = _person_from_cells(others, " ").name
            yield line, _person_from_fields(values), values.get("status", "")
        elif len(re.findall(f"<{_EMAIL.pattern}>", text := ", ".join(filter(None, cells)))) > 1:
            # A mail's recipients, pasted.
            for name, address in re.findall(rf"([^<>]*)<({_EMAIL.pattern})>", text):
                yield line, Person(name.strip(' ,;"') or address, address), ""
        else:
            yield line, _person_from_cells(cells, separator), ""


def _guess_header(rows: Sequence[Row]) -> tuple[int, dict[str, int]]:
    """Find the header. Return the index of the row after it, and the column of each field."""
    found = []
    for index, (_, cells) in enumerate(rows[:_ROWS_BEFORE_THE_HEADER]):
        columns = _known_columns(cells)
        # Further down, one word that could be a heading is more likely someone's name.
        is_sure = not index or len(columns) > 1 or any(re.search("(?i)name|mail", cells[at]) for at in columns.values())
        found.append((index + 1, columns if is_sure else {}))
    # A title such as "Participants" looks like a header too, but the real one is wider, or comes right after it.
    start, columns = max(found, key=lambda each: len(each[1]))
    while columns and start < len(found) and len(found[start][1]) == len(columns):
        start, columns = found[start]
    has_address = [any(map(_EMAIL.search, cells)) for _, cells in rows]
    # Under a lone heading, a row is all one person, as in: Lovelace, Ada
    if columns:
        return start, columns if sum(map(bool, rows[start - 1][1])) > 1 else {}
    if 2 * sum(has_address) < len(rows):
        return 0, {}
    # With no header, what stands above the first address is a title.
    return has_address.index(True), {}


def _known_columns(cells: Sequence[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, cell in enumerate(cells):
        letters = re.sub(r"\(.*?\)|[\W_]", "", unicodedata.normalize("NFKD", cell).casefold())
        for field, pattern in _HEADINGS.items():
            if len(cell) < 60 and "@" not in cell and re.fullmatch(unicodedata.normalize("NFKD", pattern), letters):
                # "Name" says more than "Student", which may head a column of yes and no.
                if field not in columns or (field == "name" and letters in ("name", "fullname")):
                    columns[field] = index
                break
    return columns


def _person_from_fields(values: Mapping[str, str]) -> Person:
    given, name, family, email, login = (values.get(key, "") for key in ("given", "name", "family", "email", "login"))
    # Beside only one of the parts, "Name" is the other part, as in Name and Vorname.
    is_whole = name and ((given and family) or (given in name and family in name))
    contact = "".join(_EMAIL.findall(email)[:1]) or ("" if _NO_VALUE.fullmatch(login) else login)
    return Person(" ".join(filter(None, [name] if is_whole else [given, name, family])) or contact, contact)


def _person_from_cells(cells: Sequence[str], separator: str) -> Person:
    address = next((found[0] for cell in cells if (found := _EMAIL.search(cell))), "")
    words = [re.sub(rf"\s*<?{re.escape(address)}>?", "", cell) if address else cell for cell in cells]
    joiner = ", " if separator == "," and not address else " "
    name = joiner.join(word for word in words if word and not word.isdigit())
    return Person(name or address or "".join(cells), address)

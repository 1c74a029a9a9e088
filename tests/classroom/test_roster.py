import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bootcamp_build.classroom.roster.people import Person, read_roster
from bootcamp_build.classroom.state import MAX_SEATS, ClassState
from bootcamp_build.diagnostics import SourceError, UsageError
from bootcamp_build.labkit._system.files import zip_of

ZOE, JOSE = Person("Zoë Müller", "z@example.org"), Person("José O'Neil", "j@example.org")
CLEAN = "name,email\nZoë Müller,z@example.org\nJosé O'Neil,j@example.org\n"
SAME_PEOPLE = {
    "clean": CLEAN.encode(),
    "Excel's UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "Excel in Germany": CLEAN.replace(",", ";").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "two lists joined": CLEAN.replace("José", "Name,Email\nJosé").encode(),
    "copied from a chat": f"```csv\n{CLEAN}```".encode(),
    "copied from a terminal": CLEAN.replace("Zoë", "\x1b[32mZoë\x1b[0m").encode(),
    "bars": CLEAN.replace(",", " | ").encode(),
    "a stated separator": ("sep=:\n" + CLEAN.replace(",", ":")).encode(),
    "accents apart": CLEAN.replace("ë", "e\u0308").replace(" ", "\xa0").encode(),
    "titles and blanks": ("Participants,,\n\"Spring school, 2026\",,\n,,\n" + CLEAN.replace("\n", ",\n,,\n")).encode(),
    "a form": "Timestamp,Email Address,Your full name *,Student?,Company name\n"
    "1,z@example.org,Zoë Müller,yes,X\n2,j@example.org,José O'Neil,no,\"A\nB\"".encode(),
    "parts": "Last Name,FIRST_NAME,E-mail\nMüller,Zoë,z@example.org\nO'Neil,José,j@example.org".encode(),
    "Name means surname": "Nr;Name;Vorname;E-Mail\n1;Müller;Zoë;z@example.org\n2;O'Neil;José;j@example.org".encode(),
    "French": "Prénom;Nom;Courriel\nZoë;Müller;z@example.org\nJosé;O'Neil;j@example.org".encode("cp1252"),
    "no header": CLEAN.partition("\n")[2].encode(),
    "a title, no header": "Participants\n1,Zoë,Müller,z@example.org\n2,José,O'Neil,j@example.org".encode(),
    "headings unknown to us": ("Kuka,Osoite\n" + CLEAN.partition("\n")[2]).encode(),
    "bought by another": "Buyer Email,Attendee Name,Attendee Email\nb@x.org,Zoë Müller,z@example.org\n"
    "b@x.org,José O'Neil,j@example.org".encode(),
    "an anonymous form": "ID,Email,Name,Work email\n1,anonymous,Zoë Müller,z@example.org\n"
    "2,anonymous,José O'Neil,j@example.org".encode(),
    "with a total": (CLEAN.replace("email", "email,Status") + "Gone,g@x.org,Cancelled\nTotal: 3").encode(),
    "recipients": "Zoë Müller <z@example.org>; \"José O'Neil\" <j@example.org>".encode(),
    "from a mail program": "Zoë Müller <z@example.org>\nJosé O'Neil <j@example.org>".encode(),
}  # fmt: skip


@pytest.fixture
def read(tmp_path):
    def people(data, warnings=None, **flags):
        (tmp_path / "r.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_roster(tmp_path / "r.csv", (warnings if warnings is not None else []).append, **flags)

    return people


@pytest.mark.parametrize("form", SAME_PEOPLE)
def test_a_roster_reads_like_a_clean_one(read, form):
    assert read(SAME_PEOPLE[form]) == [ZOE, JOSE]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Ada", ["Ada"]),
        ("Ada Lovelace\n\nAda Lovelace\n", ["Ada Lovelace"] * 2),
        ("Name\nAda\nBob", ["Ada", "Bob"]),
        ("Attendees\nName\nAda", ["Ada"]),
        ("Lovelace, Ada\nvan Rossum, Guido", ["Lovelace, Ada", "van Rossum, Guido"]),
        ("name\nvan Rossum, Guido\nBob", ["van Rossum, Guido", "Bob"]),
        ('name,team\n"Lovelace, Ada",a;b\nBob,c;d', ["Lovelace, Ada", "Bob"]),
        ("Ada\nx; rm -rf y\nBob\n007", ["Ada", "x; rm -rf y", "Bob", "007"]),
        ('Ada "Countess" King\nBob 6" Nail\nCy', ['Ada "Countess" King', 'Bob 6" Nail', "Cy"]),
        ("email\na@example.org", ["a@example.org"]),
        ("Ada\nIsmail\nMei Mail\nBob", ["Ada", "Ismail", "Mei Mail", "Bob"]),
        ("Ada,Lovelace\nBob,Last\nNavn,Ito", ["Ada, Lovelace", "Bob, Last", "Navn, Ito"]),
    ],
)
def test_names_alone(read, text, names):
    assert [person.name for person in read(text)] == names


LEGACY = {
    "mac_roman": "Zoë Müller,José O'Neil",
    "cp850": "François Lefèvre,Hélène Dupont",
    "cp1251": "Иван Петров",
    "cp932": "山田 太郎",
    "gbk": "Ada King,王伟",
    "cp1257": "Jānis Bērziņš",
    "iso8859_2": "Erdős Pál",
    "cp1250": "Jiří Dvořák,Tomáš Černý",
    "cp1254": "Ayşe Yılmaz,Çağla Öztürk",
    "cp1255": "דוד כהן",
    "cp949": "김민준",
    "big5": "陳怡君",
}


@pytest.mark.parametrize("encoding", LEGACY)
def test_another_code_page_is_never_guessed_and_the_flag_settles_it(read, encoding):
    people = [Person(name, f"{at}@x.org") for at, name in enumerate(LEGACY[encoding].split(","))]
    data = "\r".join(["name,email", *(f"{each.name},{each.contact}" for each in people)]).encode(encoding)
    with pytest.raises(SourceError, match="--encoding"):
        read(data)
    assert (read(data, warnings := [], encoding=encoding), warnings) == (people, [])


WESTERN = (
    "José Smith", "François Lefèvre", "Jürgen Groß", "Bjørn Dæhlie", "Åsa Öberg", "Inês Simões", "Begoña Muñoz",
    "Niccolò Rossi", "Seán O\u2019Brien", "ÉLODIE CÔTÉ", "Päivi Määttä", "João Gonçalves", "Marie-Thérèse Noël",
)  # fmt: skip


@pytest.mark.parametrize("name", WESTERN)
def test_a_western_excel_file_just_works_and_shows_how_it_was_read(read, name):
    assert read(f"Name;Fee\r\n{name};5 €\r\n".encode("cp1252"), warnings := []) == [Person(name)]
    assert re.search(f"read as cp1252.*--encoding: {name}", str(warnings[0]))


def workbook(rows, kind):
    """The least that a spreadsheet program would open. `rows` have their numbers."""
    if kind == "ods":
        text = "<table:table-cell office:value-type='string'><text:p>{}</text:p></table:table-cell>"
        table = "".join(f"<table:table-row>{''.join(map(text.format, row))}</table:table-row>" for row in rows.values())
        files = {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content><table:table table:name='A'>{table}</table:table>"
            "</office:document-content>",
        }
    else:
        text = "<c r='{}{}' t='inlineStr'><is><t>{}</t></is></c>"
        cells = (
            text.format(column, at, cell)
            for at, row in rows.items()
            for column, cell in zip(("A", "B", "XFD"), row, strict=False)
        )
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        link = "<Relationships><Relationship Id='a' Type='" + kind + "/{}' Target='{}'/></Relationships>"
        files = {
            "_rels/.rels": link.format("officeDocument", "xl/workbook.xml"),
            "xl/workbook.xml": f"<workbook xmlns:r='{kind}'><sheets><sheet name='A' r:id='a'/></sheets></workbook>",
            "xl/_rels/workbook.xml.rels": link.format("worksheet", "worksheets/a.xml"),
            "xl/worksheets/a.xml": f"<worksheet><sheetData><row>{''.join(cells)}</row></sheetData></worksheet>",
        }
    return zip_of({name: text.encode() for name, text in files.items()})


@pytest.mark.parametrize("kind", ["xlsx", "ods"])
def test_a_workbook_reads_like_its_csv(read, kind):
    assert read(workbook(dict(enumerate(csv.reader(CLEAN.splitlines()), 1)), kind)) == [ZOE, JOSE]


def test_a_sheet_that_would_fill_the_memory_is_refused(read):
    with pytest.raises(SourceError, match="stray cell"):
        read(workbook({1: ["Ada"], 5000: ["", "", "x"]}, "xlsx"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["Zoë", "王", "OTTO Müller", "MZ Khan", "A+AOk-b", "Al ~{Bo~}"])
def test_unicode_is_always_read_right_and_with_no_warning(read, encoding, name):
    assert (read(name.encode(encoding), warnings := []), warnings) == ([Person(name)], [])


@pytest.mark.slow
def test_an_accent_far_into_a_roster_is_read_right(read):
    assert read(f"name,note\n{f'Ada,{0:0999}{chr(10)}' * 300}Zoë,")[-1] == Person("Zoë")


def test_a_byte_order_mark_is_dropped_when_the_encoding_is_given(read):
    assert read(f"sep=,\n{CLEAN}".encode("utf-8-sig"), encoding="UTF8") == [ZOE, JOSE]


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (b"Ada", "klingon", "'klingon' is not a known text encoding"),
        (b"Ada", "base64", "'base64' is not a known text encoding"),
        (b"Zo\xeb M", "utf-8", "cannot be read as utf-8: .* byte 0xeb"),
        ("Ada".encode("utf-16-le"), "cp1252", "not a text file in cp1252"),
        (bytes(range(256)), None, "cannot be read as"),
    ],
)
def test_an_encoding_that_does_not_fit_is_refused(read, data, encoding, cause):
    with pytest.raises(SourceError, match=f"{cause}.*--encoding"):
        read(data, encoding=encoding)


FINNISH = "Kuka,,\n\nRyhmä, Kuka ,Tunnus\nA,Ada King,ak\nB,Bob Ray,n/a"
TWO_OF_EACH = "Name,Badge,Email,Private,Status\nA K,Ada,a@x.org,a@y.org\nB R,Bob,b@x.org,b@y.org,Cancelled"


@pytest.mark.parametrize(
    ("text", "name", "contact", "people"),
    [
        (FINNISH, " KUKA ", "tunnus", [("Ada King", "ak"), ("Bob Ray", "")]),
        (FINNISH, "kuka", None, [("Ada King", ""), ("Bob Ray", "")]),
        (FINNISH, "2", "Tunnus", [("Ada King", "ak"), ("Bob Ray", "")]),
        (TWO_OF_EACH, "badge", None, [("Ada", "a@x.org")]),
        (TWO_OF_EACH, "2", "4", [("Ada", "a@y.org")]),
        (TWO_OF_EACH, None, "private", [("A K", "a@y.org")]),
        ("Kuka,Tunnus\nAda King,ak", None, "tunnus", [("Ada King", "ak")]),
        ("First,Last,Badge\nAda,King,Countess", "badge", None, [("Countess", "")]),
        ("Kuka\nKing, Ada\nRay, Bob", "kuka", None, [("King, Ada", ""), ("Ray, Bob", "")]),
        ("red,Ada,a@x.org\nblue,Bob,b@x.org", "2", None, [("Ada", "a@x.org"), ("Bob", "b@x.org")]),
        ("Title\nred,Ada,a@x.org\nblue,Bob,b@x.org", "2", None, [("Ada", "a@x.org"), ("Bob", "b@x.org")]),
        ("Ada,ak\nBob", None, "2", [("Ada", "ak"), ("Bob", "")]),
    ],
)
def test_a_column_is_given_by_its_heading_or_number(read, text, name, contact, people):
    assert read(text, name_column=name, contact_column=contact) == [Person(*each) for each in people]


@pytest.mark.parametrize("flag", ["name", "contact"])
@pytest.mark.parametrize("column", ["Nimi", "0", "4", "-1", ""])
def test_a_missing_column_is_refused_with_the_headings(read, flag, column):
    with pytest.raises(SourceError, match=f"r.csv:2: --{flag}-column: .*'{column}'.* 1 to 3.*: Ryhmä, Kuka, Tunnus"):
        read("Kevätkoulu\nRyhmä,Kuka,Tunnus\nA,Ada King,ak", **{f"{flag}_column": column})


def test_trouble_with_names_points_to_the_flag(read):
    read("Kuka,Email\nAda,a@x.org", warnings := [])
    assert "--name-column" in str(warnings[0])
    for text in ("Kuka,Status\nAda,paid", f"Kuka,Miksi\nAda,{'x' * 300}"):
        with pytest.raises(SourceError, match="--name-column"):
            read(text)
        assert read(text, name_column="kuka") == [Person("Ada")]


@pytest.mark.parametrize("name", ["?ukasz Wa??sa", "José".encode().decode("cp1252")])
def test_a_name_that_was_garbled_earlier_is_pointed_out(read, name):
    read(name, warnings := [])
    assert "garbled before it was saved" in str(*warnings)


def test_who_gets_no_seat_is_said(read):
    people = read("name,email,note\nAda,a@x.org\nada,A@x.org\n,,late\nAda,b@x.org", warnings := [])
    assert [person.contact for person in people] == ["a@x.org", "b@x.org"]
    assert [warning.line for warning in warnings] == [3, 4]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "names nobody"),
        (b"name,email\n", "names nobody"),
        (b"PK\3\4xlsx", "save it as CSV"),
        (b'name\n"Ada\nBob\nCy\n', "r.csv:2: a quotation mark is never closed"),
        (b"Ann Lee,Bo Li,Cy Smith", "may be 3 people, or one"),
        (b"Name,Email,,Name,Email\nAda,a@x.org,,Bob,b@x.org", "two columns of names"),
        (b"<html><table><tr><td>Name</td></tr>", "is a document"),
        ("J\xfcrgen M\xfcller".encode("mac_roman"), "--encoding"),
        (b"x" * 300, "limit of 200"),
        (b"x\n" * 3_000_000, "limit of 5 MB"),
    ],
    ids=range(10),
)
def test_a_bad_roster_is_refused(read, data, cause):
    with pytest.raises(SourceError, match=cause):
        read(data)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("aé山\"',;|=<>/.$", min_size=1, max_size=8), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_a_spreadsheet_writes_is_read_back(tmp_path_factory, names, separator):
    rows = [["Name", "Email"], *([name, f"{index}@x.org"] for index, name in enumerate(names))]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    (path := tmp_path_factory.getbasetemp() / "roster.csv").write_text(text.getvalue(), encoding="utf-8")
    assert [person.name for person in read_roster(path, print)] == names


@pytest.mark.parametrize("form", ["Name,Email\n{},n/a", "ID,Name\n1,{}", "Name,Login\n{},-", "Name,Email\n{},pa@x.org"])
def test_a_late_arrival_never_takes_over_a_seat(read, form):
    seated = ClassState().with_people(read(form.format("Cy Doe"))).with_people(read(form.format("Di Doe")))
    assert [seat.name for seat in seated.seats] == ["Cy Doe", "Di Doe"]


def test_people_keep_their_seats_whatever_the_next_roster():
    first = ClassState().with_people([Person("Ada"), Person("Ada"), Person("Robret", "b@x"), Person("Cy", "c@x")])
    later = [Person("Cy", "other@x"), Person("Robert", "B@x"), Person("ada", "a@x"), Person("Ada"), Person("Ada")]
    second = first.with_people(later, at_least=7)
    assert [(seat.id, seat.name) for seat in second.seats] == [
        ("001-ada", "Ada"), ("002-ada", "Ada"), ("003-robret", "Robert"), ("004-cy", "Cy"),
        ("005-cy", "Cy"), ("006-ada", "ada"), ("007-seat", "Seat 7"),
    ]  # fmt: skip
    assert [seat.token for seat in second.seats[:4]] == [seat.token for seat in first.seats]
    assert len({seat.token for seat in second.seats}) == 7
    assert "Cy (seat 5, other@x) has the name of Cy (seat 4, c@x)" in "".join(second.changes_since(first))
    assert second.with_people(later, at_least=7) == second
    assert second.find("b@x") == second.find("3") == second.find("robert")
    with pytest.raises(UsageError, match=r"seat 4, c@x\) or Cy \(seat 5"):
        second.find("Cy")
    with pytest.raises(UsageError, match="at most"):
        second.with_people([], MAX_SEATS + 1)


def test_too_many_lines_are_refused_but_blank_rows_do_not_count(tmp_path):
    (path := tmp_path / "roster.csv").write_text(CLEAN + ",\n" * 20_000)
    assert read_roster(path, print) == [ZOE, JOSE]
    path.write_text(CLEAN + "Ada,a@example.org\n" * 10_000)
    with pytest.raises(SourceError, match="over the limit of 10,000 lines"):
        read_roster(path, print)

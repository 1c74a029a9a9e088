"""What `class up` lays out. No server is started."""

import html

import pytest
from seating import seats_of
from support import cell

from bootcamp_build import teaching
from bootcamp_build.diagnostics import UsageError
from bootcamp_build.labkit._system.files import read_tree

NAMES = ["../../up", "=HYPERLINK(1)", "<script>x</script>", "$(touch hacked)", "山田 太郎", "Ada", "Ada", "@{{ 1 }}"]
LESSON = "# A\n\nEdit `src/a.py`.\n" + cell(
    "def f():\n    ### BEGIN SOLUTION\n    return 'only for teachers'\n    ### END SOLUTION"
)


@pytest.fixture
def course(book):
    return book.lessons(a=LESSON, b="# B\n\nA typpo.").write({"labs/lab1/src/a.py": "x = 1\n"})


def lay_out(book, **options):
    teaching.class_up(book.root, with_start=False, **options)
    return seats_of(book)


@pytest.mark.slow
def test_names_stay_text_and_secrets_stay_private(course):
    course.write({"roster.csv": "name\n" + "\n".join(NAMES)})
    said = course("class", "up", course.root / "roster.csv", "--no-start").text + course("class", "status").text
    seats, folder = seats_of(course), (course.build / "class").resolve()
    assert [seat.name for seat in seats] == [f"'{name}" if name[0] in "=@" else name for name in NAMES]
    assert sorted(seat.workspace for seat in seats) == sorted((folder / "workspaces").iterdir())
    assert len({seat.port for seat in seats}) == len({seat.token for seat in seats}) == len(NAMES)
    cards = (folder / "cards.html").read_text()
    assert all(html.escape(name) in cards for name in NAMES)
    assert all(seat.token in cards and seat.token not in said for seat in seats)
    files = read_tree(folder)
    with_tokens = [name for name, data in files.items() if seats[0].token.encode() in data]
    assert {name: (folder / name).stat().st_mode & 0o77 for name in with_tokens} == dict.fromkeys(
        ["cards.html", "class.earlier.json", "class.json", "seats.csv"], 0
    )
    assert folder.stat().st_mode & 0o77 == 0
    assert not any(b"only for teachers" in data for data in files.values())


def test_a_correction_that_cannot_be_merged_goes_beside_the_edit(course):
    ada, bob = lay_out(course, seats=2)
    (ada.workspace / "lab1/b.ipynb").write_text("mine")
    (ada.workspace / "lab1/src/a.py").write_text("mine too")
    course.lessons(b="# B\n\nA typo.")
    assert lay_out(course, seats=3)[:2] == [ada, bob]
    hers = read_tree(ada.workspace / "lab1")
    (beside,) = (name for name in hers if "corrected" in name)
    assert (hers["b.ipynb"], hers["src/a.py"]) == (b"mine", b"mine too")
    assert b"A typo." in hers[beside]
    assert hers[beside] == (bob.workspace / "lab1/b.ipynb").read_bytes()

    (ada.workspace / "lab1" / beside).write_text("worked on")
    course.lessons(b="# B\n\nNo typo.")
    lay_out(course)
    assert len(list(ada.workspace.glob("lab1/b.corrected-*.ipynb"))) == 2
    assert (ada.workspace / "lab1" / beside).read_text() == "worked on"


def test_one_lesson_is_reset_for_one_person_after_a_backup(course):
    ada, bob = lay_out(course, seats=2)
    fresh, edited = read_tree(ada.workspace), ("lab1/a.ipynb", "lab1/src/a.py", "lab1/b.ipynb")
    for path in (seat.workspace / name for seat in (ada, bob) for name in edited):
        path.write_text("mine")
    assert "lab1/a.ipynb, lab1/src/a.py went to" in course("class", "reset", "seat 1", "lab1/a").text
    (backup,) = ada.workspace.glob("backup-*")
    assert read_tree(backup) == dict.fromkeys(edited[:2], b"mine")
    assert [(ada.workspace / name).read_bytes() for name in edited] == [fresh[edited[0]], fresh[edited[1]], b"mine"]
    assert {(bob.workspace / name).read_text() for name in edited} == {"mine"}

    (ada.workspace / "lab1").rename(ada.workspace / "old")
    (ada.workspace / "lab1").symlink_to(bob.workspace / "lab1")
    with pytest.raises(UsageError, match="is a link"):
        teaching.class_reset(course.root, "1", "lab1/a")
    assert (bob.workspace / edited[0]).read_text() == "mine"


def test_a_card_that_has_become_wrong_is_named(course):
    lay_out(course, seats=1, options=teaching.SeatOptions(ip="0.0.0.0", host="one"))
    assert "cards again: Seat 1" in course("class", "up", "--no-start", "--host", "other").text


def test_what_cannot_be_done_is_explained(course):
    with pytest.raises(UsageError, match="no class yet"):
        teaching.class_down(course.root)
    lay_out(course, seats=1)
    (course.build / "class/machine").write_text("login2")
    with pytest.raises(UsageError, match="run on login2"):
        teaching.class_down(course.root)


def test_flags_settle_a_rosters_encoding_and_columns(book):
    roster = "Badge;Firma;Konto\nZoë Müller;A;zm\nJosé O'Neil;B;jo\n".encode("mac_roman")
    book.lessons(a="# A").write({"roster.csv": roster})
    flags = ["--encoding", "mac_roman", "--name-column", "badge", "--contact-column", "3"]
    book("class", "up", book.root / "roster.csv", "--no-start", *flags)
    seats = [(card.seat.name, card.seat.contact) for card in teaching.class_status(book.root)]
    assert seats == [("Zoë Müller", "zm"), ("José O'Neil", "jo")]

"""Corrections meet attendees' edits, through the real delivery and the real contents manager."""

import asyncio
import copy
import json
import random
import re

import nbformat
import pytest

from bootcamp_build.labkit._system.files import Executable, Private, to_json
from bootcamp_build.labkit._system.words import say
from bootcamp_build.labkit._workspace.delivery import Delivery, merge
from bootcamp_build.labkit._workspace.state import WorkspaceState
from bootcamp_build.labkit.server import contents

NAME = "lab1/a.ipynb"


def made(text, id, tags=()):
    kind = "markdown" if text.startswith("#") else "code"
    unrun = {"execution_count": None, "outputs": []} if kind == "code" else {}
    return {"cell_type": kind, "id": id, "metadata": {"tags": list(tags)} if tags else {}, "source": text, **unrun}


def lesson(*texts):
    """As in a real lesson, the ids only count the cells."""
    cells = [made(text, f"cell-{n}", ["exercise"] * ("TODO" in text)) for n, text in enumerate(texts, 1)]
    return merge.stamped({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})


def texts_of(notebook):
    return ["".join(cell["source"]) for cell in notebook["cells"]]


def edited(notebook, **by_index):
    theirs = copy.deepcopy(notebook)
    for index, text in by_index.items():
        theirs["cells"][int(index[1:])]["source"] = text
    return theirs


@pytest.fixture
def serve(monkeypatch):
    async def in_a_server(workspace):
        return contents.MergingContentsManager(root_dir=str(workspace))

    def started(workspace):
        monkeypatch.setattr(WorkspaceState, "own", lambda: WorkspaceState(workspace))
        monkeypatch.setattr(contents.heartbeat, "start", lambda *_: None)
        manager = asyncio.run(in_a_server(workspace))
        manager.notary = nbformat.sign.NotebookNotary(db_file=":memory:", secret=b"secret")
        return manager

    return started


def test_the_heartbeat_forks_nothing_until_the_server_has_tried_its_port(tmp_path, monkeypatch):
    beats = []
    monkeypatch.setattr(contents.heartbeat, "start", lambda *_: beats.append("started"))

    async def start_server():
        contents.MergingContentsManager(root_dir=str(tmp_path))
        assert beats == []
        await asyncio.sleep(0)

    asyncio.run(start_server())
    assert beats == ["started"]


def test_answers_outputs_and_own_cells_stay_while_corrections_arrive_in_their_places():
    theirs = edited(lesson("## One", "rate = 1", "TODO(x)", "old()", "check(x)"), _2="x = 42")
    theirs["cells"][1]["outputs"] = [output := {"output_type": "stream", "name": "stdout", "text": "ran"}]
    theirs["cells"].insert(3, made("print(x)", "mine"))
    merged = merge.merge(theirs, lesson("## New", "## One", "rate = 2", "TODO(x)", "check(x)"))
    notice, *rest = texts_of(merged)
    assert rest == ["## New", "## One", "rate = 2", "x = 42", "print(x)", "check(x)"]
    assert merged["cells"][3]["outputs"] == [output]
    assert notice.splitlines()[2:] == [
        "- Near “New”: a new cell.",
        "- Near “One”: changed code; run it again.",
        "- Near “One”: a cell was taken out.",
    ]


def test_where_both_changed_a_cell_both_stay_and_later_corrections_leave_theirs_alone():
    theirs = edited(lesson("## One", "TODO(x)", "check(x)"), _1="x = 42")
    merged = merge.merge(theirs, lesson("## One", "help()", "TODO(x, y)", "check(x)"))
    assert texts_of(merged)[2:] == ["help()", say("note.both_changed"), "TODO(x, y)", "x = 42", "check(x)"]
    again = merge.merge(merged, lesson("## One", "help()", "TODO(x, y, z)", "check(x)"))
    assert texts_of(again)[2:] == ["help()", say("note.both_changed"), "TODO(x, y, z)", "x = 42", "check(x)"]


def test_a_deleted_cell_stays_away_until_it_is_corrected_and_a_changed_one_outlives_its_removal():
    theirs = edited(lesson("first()", "## Middle", "second(1)", "## End", "third()"), _4="third(mine)")
    del theirs["cells"][2], theirs["cells"][0]
    merged = merge.merge(theirs, lesson("first()", "## Middle", "second(2)", "## End"))
    assert texts_of(merged)[1:] == ["## Middle", "second(2)", "## End", say("note.dropped"), "third(mine)"]


def test_a_notebook_whose_ids_an_editor_has_dropped_is_still_merged():
    theirs = lesson("## One", "rate = 1") | {"nbformat_minor": 2}
    for cell in theirs["cells"]:
        del cell["id"]
    nbformat.validate(merged := merge.merge(theirs, lesson("## One", "rate = 2")))
    assert texts_of(merged)[1:] == ["## One", "rate = 2"]


@pytest.mark.parametrize("content", [b"", b"[]", b'{"cells": 1}', b"[" * 10**5, to_json(merge.unstamped(lesson()))])
def test_what_cannot_be_merged_stays_and_gets_the_correction_beside_it(tmp_path, content):
    Delivery({NAME: to_json(lesson("one"))}).to(tmp_path)
    (tmp_path / NAME).write_bytes(content)
    _, (beside,) = Delivery({NAME: (new := to_json(lesson("two")))}).to(tmp_path)
    assert ((tmp_path / NAME).read_bytes(), (tmp_path / beside).read_bytes()) == (content, new)


def test_a_new_workspace_is_what_a_delivery_would_make_even_after_one_that_was_killed(tmp_path):
    def listing(folder):
        paths = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder): (path.stat().st_mode, path.read_bytes()) for path in paths}

    (tmp_path / ".bootcamp-partial/left").mkdir(parents=True)
    delivery = Delivery({NAME: to_json(lesson("one")), "a/b/go": Executable(b"#!"), "key": Private(b"k")})
    delivery.create(tmp_path / "created")
    delivery.to(tmp_path / "delivered")
    assert listing(tmp_path / "created") == listing(tmp_path / "delivered")
    assert {path.name for path in tmp_path.iterdir()} == {"created", "delivered"}
    assert not (tmp_path / "created/left").exists()


def test_a_ledger_cannot_make_a_delivery_touch_files_outside(tmp_path):
    (outside := tmp_path / "outside").write_bytes(b"")
    Delivery({"a": b"a"}).to(workspace := tmp_path / "workspace")
    empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    WorkspaceState(workspace).write("delivered.json", {"../outside": [empty], str(outside): [empty], "a": 7})
    Delivery({"b": b"b"}).to(workspace)
    assert (outside.exists(), (workspace / "b").read_bytes()) == (True, b"b")


@pytest.mark.parametrize(
    ("theirs", "ours", "merged", "is_whole"),
    [
        ("A b c", "a b C", "A b C", True),
        ("A b c", "a B c", "A B c", True),
        ("a B c", "a new b c", "a new B c", True),
        ("a B c", "a B c", "a B c", True),
        ("a new B c", "a new b c", "a new B c", True),
        ("a c", "a b c d", "a c d", True),
        ("a mine c", "A b C", "A mine C", True),
        ("a mine c", "a ours c d", "a mine c d", False),
        ("a mine c", "a c", "a mine c", False),
        ("a b c mine", "a b c ours", "a b c mine", False),
    ],
)
def test_a_script_is_merged_by_line_and_their_line_wins(tmp_path, theirs, ours, merged, is_whole):
    base, theirs, ours, merged = (f"{each} ".replace(" ", "\n").encode() for each in ("a b c", theirs, ours, merged))
    Delivery({"a.sh": base}).to(tmp_path)
    (path := tmp_path / "a.sh").write_bytes(theirs)
    path.chmod(0o755)
    for _ in ("when it is corrected", "at the next delivery"):
        Delivery({"a.sh": ours}).to(tmp_path)
        assert (path.read_bytes(), path.stat().st_mode & 0o777) == (merged, 0o755)
        assert [each.read_bytes() for each in tmp_path.glob("a.corrected-*")] == [ours] * (not is_whole)


def test_saving_a_script_that_was_corrected_while_open_never_undoes_the_correction(tmp_path, serve):
    def save(name, text):
        server.save({"type": "file", "format": "text", "content": text}, name)
        return (tmp_path / name).read_text()

    Delivery(dict.fromkeys(("a.py", "b.py", "c.py"), b"one\ntwo\n")).to(tmp_path)
    server = serve(tmp_path)
    opened = server.get("a.py", require_hash=True)
    Delivery(dict.fromkeys(("a.py", "b.py", "c.py"), b"ONE\ntwo\n")).to(tmp_path)
    assert server.get("a.py", content=False, require_hash=True)["hash"] == opened["hash"]
    assert [save("a.py", f"one\ntwo\n{typed}") for typed in ("", "x\n", "xy\n")] == [
        "ONE\ntwo\n", "ONE\ntwo\nx\n", "ONE\ntwo\nxy\n",
    ]  # fmt: skip
    assert server.get("b.py", require_hash=True)["content"] == "ONE\ntwo\n"
    assert save("b.py", "one\ntwo\n") == "one\ntwo\n"
    assert save("c.py", "mine\ntwo\n") == "mine\ntwo\n"
    assert [(path.name[0], path.read_text()) for path in tmp_path.glob("*.corrected-*")] == [("c", "ONE\ntwo\n")]


def test_a_change_by_another_editor_is_still_noticed(tmp_path, serve):
    Delivery({NAME: to_json(lesson("one"))}).to(tmp_path)
    opened = (server := serve(tmp_path)).get(NAME, require_hash=True)
    (tmp_path / NAME).write_bytes(to_json(edited(lesson("one"), _0="from a terminal")))
    Delivery({NAME: to_json(lesson("one", "two"))}).to(tmp_path)
    assert server.get(NAME, content=False, require_hash=True)["hash"] != opened["hash"]


class Tab:
    """What JupyterLab does with an open notebook."""

    def __init__(self, server):
        self._server, model = server, server.get(NAME, require_hash=True)
        self.notebook, self._hash = json.loads(json.dumps(model["content"])), model["hash"]

    def save(self):
        assert self._disk_hash() == self._hash, "JupyterLab would ask whether to overwrite"
        self._server.save({"type": "notebook", "content": copy.deepcopy(self.notebook)}, NAME)
        self._hash = self._disk_hash()

    def _disk_hash(self):
        return self._server.get(NAME, content=False, require_hash=True)["hash"]


def correct(random, texts, word):
    at, kind = random.randrange(len(texts)), random.choice(["edit", "edit", "add", "remove", "move"])
    if kind == "edit":
        texts[at] += f" {word}"
    elif kind == "add" or len(texts) < 3:
        texts.insert(at, random.choice([f"## {word}", f"run({word})", "TODO()"]))
    elif kind == "remove":
        del texts[at]
    else:
        texts.insert(random.randrange(len(texts)), texts.pop(at))


def type_in(random, cells, word):
    """Returns the text that must not be lost."""
    at = random.randrange(len(cells))
    if random.random() < 0.3:
        cells.insert(at, made(word, word))
    else:
        cells[at]["source"] = "".join(cells[at]["source"]) + f" {word}"
    return word


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_no_order_of_opening_typing_saving_and_correcting_loses_either_side(tmp_path, serve, seed):
    chance, texts = random.Random(seed), ["## A", "set_up()", "TODO()", "check(a)", "## B", "TODO()", "check(b)"]
    Delivery({NAME: to_json(lesson(*texts))}).to(tmp_path)
    server, typed = serve(tmp_path), []
    tab = Tab(server)
    for step in range(30):
        action = chance.choice(["type", "type", "correct", "correct", "save", "reopen"])
        if action == "type":
            typed.append(type_in(chance, tab.notebook["cells"], f"typed{step}x"))
        elif action == "correct":
            for part in range(chance.randint(1, 3)):
                correct(chance, texts, f"fixed{step}x{part}")
            Delivery({NAME: to_json(lesson(*texts))}).to(tmp_path)
        else:
            tab.save()
            tab = Tab(server) if action == "reopen" else tab
    tab.save()

    nbformat.validate(final := json.loads((tmp_path / NAME).read_text()))
    found = texts_of(final)
    assert len({cell["id"] for cell in final["cells"]}) == len(found)
    # A notice quotes headings.
    assert [re.sub("“.*?”", "", " ".join(found)).count(word) for word in typed] == [1] * len(typed)
    # The lesson is there in its order, perhaps with typing added, and nothing of an earlier version lingers.
    rest = iter(found)
    assert all(any(each == text or each.startswith(f"{text} typed") for each in rest) for text in texts)
    is_note = (cell["id"].startswith("labkit-note") for cell in final["cells"])
    assert {text for text in found if not next(is_note) and "typed" not in text} <= set(texts)
    assert list(tmp_path.glob("lab1/*corrected*")) == []

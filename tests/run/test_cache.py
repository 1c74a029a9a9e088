import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import IS_THOROUGH, BookFolder, cell, copy_of_package, front

from bootcamp_build import pipeline
from bootcamp_build.book.load import load
from bootcamp_build.book.units import UnitMaker
from bootcamp_build.labkit._system.machine import Gpu, Machine
from bootcamp_build.render.workspace import render
from bootcamp_build.run.cache import own_code
from bootcamp_build.run.host import Host
from bootcamp_build.run.jobs import Job
from bootcamp_build.run.options import RunOptions
from bootcamp_build.run.plan import plan

BOOK_INPUTS = ("code", "script", "template", "seed", "default", "given", "tier")
OTHER_INPUTS = ("data", "edition", "package", "gpu", "driver", "timeout", "tag", "mode")


def write(book, state, uses_data=False):
    """A lesson that prints each of BOOK_INPUTS, so that a stale result shows."""
    value = {name: state.get(name, 0) for name in (*BOOK_INPUTS, *OTHER_INPUTS, "prose")}
    data = f"{{d: {{url: 'file:///d', sha256: s{value['data']}}}}}"
    book.write(
        {
            "book.yml": f"title: T{value['prose']}\nseed: {value['seed']}\ndata: {data}",
            "book.local.yml": f"vars: {{v: {value['template']}}}",
            "labs/lab1/lab.yml": "data: [d]" if uses_data else "data: []",
            "labs/lab1/src/s.txt": str(value["script"]),
            "labs/lab1/t.txt.j2": "@{{ vars.v }}",
            "labs/lab1/README.md": f"Words {value['prose']}",
            "labs/lab1/other.md": f"# Other {value['prose']}",
        }
    )
    (book.root / "labs/lab1/src/s.txt").chmod(0o755 if value["mode"] else 0o644)
    shown = f"{value['code']}, open('src/s.txt').read(), open('t.txt').read(), "
    shown += "labkit.current_seed(), d, g, labkit.tier()[1]"
    head = f"params: {{d: {value['default']}, g: 0}}\ntiers: [{{name: t0}}, {{name: t1}}]\n"
    head += f"timeout: {60 + value['timeout']}"
    prose = f"# Title {value['prose']}\n" + "+++\nMore.\n" * value["prose"]
    code = cell(f"print('saw', {shown})\n!cp src/s.txt out.txt", *["raises-exception"] * value["tag"])
    book.lessons(a=front(f"{head}\noutputs: [out.txt]") + prose + code)
    return value, RunOptions(params={"g": value["given"]}, tier=f"t{value['tier']}")


def key_of(book, state):
    value, options = write(book, state, uses_data=True)
    gpu = Gpu("0", "GPU-a", "GPU-a", f"H{value['gpu']}", 80, "9.0", f"58{value['driver']}")
    host = Host([Machine((gpu,))], "local", {}, "cpu", 2, (f"package-{value['package']}",), {})
    model, edition = load(book.root), ("solutions", "attendee")[value["edition"]]
    unit = UnitMaker(model, render(model, edition), edition).unit(model.lessons[0], {"d": book.root})
    return Job.of(unit, plan(unit, host.machines, options, {}), host, {}, {}).key


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.lists(st.sampled_from([*BOOK_INPUTS, *OTHER_INPUTS, "prose", "prose"]), min_size=4, max_size=10))
@pytest.mark.slow
def test_keys_are_equal_exactly_when_all_but_prose_is(tmp_path_factory, edits):
    book, state = BookFolder(tmp_path_factory.mktemp("keys") / "book"), {}
    pairs = {(frozenset(), key_of(book, state))}
    for edit in edits:
        state[edit] = 1 - state.get(edit, 0)
        pairs.add((frozenset(name for name, on in state.items() if on and name != "prose"), key_of(book, state)))
    assert len(pairs) == len({inputs for inputs, _ in pairs}) == len({key for _, key in pairs})


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2] if IS_THOROUGH else [1])
def test_random_edits_never_get_a_stale_result_from_real_kernels(book, seed):
    chance, state, seen = random.Random(seed), {}, set()
    edits = chance.sample([*BOOK_INPUTS, "prose", "prose"], 9)
    for edit in [*edits, *edits[:-4:-1]]:
        state[edit] = 1 - state.get(edit, 0)
        value, options = write(book, state)
        (result,) = pipeline.run(book.root, ["lab1/a"], options).lessons
        expected = " ".join(str(value[name]) for name in BOOK_INPUTS)
        assert book.printed("a").endswith(f"saw {expected}\n")
        assert book.tree("executed")["lab1/out.txt"] == str(value["script"]).encode()
        assert f"# Title {value['prose']}" in book.text_of("lab1/a.ipynb", "executed")
        assert result.cached == (expected in seen)
        seen.add(expected)


@pytest.mark.slow
def test_dry_run_says_why_and_only_successes_are_reused(book, tmp_path):
    flag = tmp_path / "flag"
    book.lessons(a=cell(f"!test ! -e {flag}"), b=front("needs: {gpus: 1}")).write({"labs/lab1/s.py": "1"})

    def planned():
        return book("run", "--dry-run").text.splitlines()

    assert planned() == [
        "run    lab1/a on tier full: no earlier result",
        "skip   lab1/b: tier full needs 1 GPU (found none)",
    ]
    assert not book.build.exists()
    book("run")
    assert planned()[0] == "reuse  lab1/a on tier full: nothing changed"
    flag.touch()
    book("run", "--force", status=1)
    assert planned()[0].endswith("its last run did not succeed")
    book.write({"labs/lab1/s.py": "2", "site/new-1.0.dist-info/METADATA": ""}).env["PYTHONPATH"] = str(
        book.root / "site"
    )
    assert planned()[0].endswith("changed: shipped files, installed packages")

    flag.unlink()
    book("run")
    assert "Removed 1 cached" in book("prune").text
    assert planned()[0].startswith("reuse")
    next(book.build.glob("cache/entries/*/entry.json")).write_text("{")
    assert planned()[0].endswith("no longer cached")
    book("prune", "--all")
    assert planned()[0].endswith("no earlier result")


@pytest.mark.slow
def test_a_lesson_that_runs_another_reruns_when_that_changes(book):
    book.lessons(a=cell("%run b.ipynb"), b=cell("print('one')"))("run", "lab1/a")
    book.lessons(b=cell("print('two')"))("run", "lab1/a")
    assert book.printed("a") == "two\n"


@pytest.mark.slow
def test_only_code_that_executes_or_judges_is_in_the_key(book):
    package = copy_of_package(book.lessons(a=cell("1")))

    def after(file, old, new):
        text = (package / file).read_text()
        assert old in text
        (package / file).write_text(text.replace(old, new, 1))
        return book("run", "--dry-run").text.strip().rpartition("full: ")[2]

    book("run")
    assert after("run/report.py", "Lessons: ", "All lessons: ") == "nothing changed"
    assert after("run/verdict.py", "import re\n", "import re  # A remark.\n") == "nothing changed"
    assert after("backends/engines/docker.py", "--shm-size=8g", "--shm-size=1m") == "nothing changed"
    assert after("formats/cell_marks.py", "nbval-skip", "other") == "changed: bootcamp"
    assert after("formats/cell_marks.py", '"other"', '"nbval-skip"') == "nothing changed"
    assert after("run/worker/in_kernel/watch.sh", ",141,", ",") == "changed: bootcamp"


@pytest.mark.parametrize("file", ["backends/engines/docker.py", "backends/relay/__init__.py"])
def test_the_code_for_containers_is_in_the_key_of_a_run_in_one(book, monkeypatch, file):
    monkeypatch.setattr(own_code, "_PACKAGE", package := copy_of_package(book))
    plain, contained = (own_code.code_digest.__wrapped__(each) for each in (False, True))
    (package / file).write_text((package / file).read_text() + "CHANGED = 1\n")
    assert own_code.code_digest.__wrapped__(False) == plain
    assert own_code.code_digest.__wrapped__(True) != contained


@pytest.mark.slow
def test_an_environments_variables_reach_a_run_and_its_key(either_book):
    book = either_book.lessons(a=cell("!echo $A $B $OMP_NUM_THREADS"))
    runner = {"kind": "slurm", "partition": "cpu"} if book.cluster else {"kind": "local"}
    book.write(
        {
            "book.local.yml": json.dumps(
                {"runners": {"cluster" if book.cluster else "local": runner | {"env": {"B": "runner"}}}}
            )
        }
    )
    for value in ("one", "two"):
        book.write(
            {"book.yml": f"title: T\nenvironments: {{e: {{env: {{A: {value}, B: book, OMP_NUM_THREADS: 7}}}}}}"}
        )("run")
        assert book.printed("a") == f"{value} runner 7\n"

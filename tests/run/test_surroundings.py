"""The cache sees what a lesson used outside its book, and nothing of the terminal that it was run from."""

import shutil

import pytest
from support import BookFolder, cell, program

from bootcamp_build.run.cache import surroundings

pytestmark = pytest.mark.slow

# Each lesson, and the file that only it uses.
USES = {
    "module": ("import mylib", "python/mylib.py"),
    "module_in_a_child": ("!python -c 'import otherlib'", "python/otherlib.py"),
    "computed_path": ("import os; open(os.path.join(os.environ['EXT'], 'a' + '.csv')).read()", "a.csv"),
    "computed_in_a_child": ("!python reads.py", "b.csv"),
    "named_in_a_command": ("!cat $EXT/c.csv", "c.csv"),
    "named_in_a_script": ("!bash reads.sh", "d.csv"),
    "named_by_a_program": ("!mycc", "e.csv"),
    "in_its_working_folder": (
        "import os, subprocess; subprocess.run(['cat', 'g.csv'], cwd=os.environ['EXT'])",
        "g.csv",
    ),
    "database": ("import os, sqlite3; sqlite3.connect(os.environ['EXT'] + '/h.db')", "h.db"),
    "folder": ("!du $EXT/tree", "tree/deep/f.csv"),
    "pattern": ("!cat $EXT/many/*.csv", "many/new.csv"),
    "listing": ("import os; os.listdir(os.environ['EXT'] + '/listed')", "listed/new.csv"),
    "absence": ("import os; os.path.exists(os.environ['EXT'] + '/flag')", "flag"),
}
NEW_LOGIN = {
    "SSH_CONNECTION": "192.0.2.1 1 192.0.2.2 22", "SSH_TTY": "/dev/pts/7", "XDG_SESSION_ID": "9", "TERM": "vt100",
    "TMUX_PANE": "%3", "OLDPWD": "/", "SHLVL": "4", "WINDOWID": "5", "TERM_SESSION_ID": "w0", "COLUMNS": "200",
}  # fmt: skip


@pytest.fixture
def outside(book, tmp_path):
    files = {path: "1" for _, path in USES.values() if "new" not in path and path != "flag"}
    folder = BookFolder(tmp_path / "outside", {**files, "many/a.csv": "", "listed/a": ""})
    folder.write({"bin/mycc": "#!/bin/sh\ncat $EXT/e.csv\n"})
    (folder.root / "bin/mycc").chmod(0o755)
    book.env |= {"EXT": str(folder.root), "PYTHONPATH": str(folder.root / "python")}
    book.env["PATH"] += f":{folder.root}/bin"
    return folder


def reruns(book):
    lines = (line for line in book("run", "--dry-run").text.splitlines() if line.startswith("run"))
    return {line.split()[1].removeprefix("lab1/"): line.partition("changed: ")[2] for line in lines}


@pytest.mark.thorough
def test_a_lesson_runs_again_when_what_it_used_changes_and_only_then(book, outside):
    book.write({"labs/lab1/reads.py": "import os; open(os.getenv('EXT') + '/b.csv')"})
    book.write({"labs/lab1/reads.sh": "cat $EXT/d.csv"})
    book.lessons(**{name: cell(code) for name, (code, _) in USES.items()})("run")
    book.env |= NEW_LOGIN | {"PATH": book.env["PATH"] + ":/no/such/folder"}
    outside.write({"unrelated.txt": ""})
    assert reruns(book) == {}

    expected = set()
    for name, (_, path) in USES.items():
        outside.write({path: "2"})
        expected.add(name)
        found = reruns(book)
        assert found.keys() == expected
        assert str(outside.root / path.partition("/")[0]) in found[name]


def test_a_changed_variable_or_program_is_named_and_fails_the_lesson(either_book, tmp_path):
    book, tool = either_book, tmp_path / "bin/mycc"
    book.write({"../bin/mycc": "#!/bin/sh\n"}).env["PATH"] += f":{tool.parent}"
    tool.chmod(0o755)
    book.lessons(variable=cell("import os; assert 'MODE' not in os.environ"), program=cell("!mycc"))("run")
    tool.unlink()
    assert reruns(book) == {"program": "programs on PATH, program mycc"}
    book.env["MODE"] = "bad"
    assert reruns(book)["variable"] == "variable MODE"
    book("run", status=1)
    assert {result["status"] for result in book.results().values()} == {"failed"}


def test_what_cannot_be_known_runs_again_but_what_is_only_written_does_not(book, outside):
    book.lessons(
        consumes=cell("!cat $EXT/a.csv; rm $EXT/a.csv"),
        updates=cell("import os\npath = os.environ['EXT'] + '/b.csv'\nn = open(path).read(); open(path, 'w').write(n)"),
        logs=cell(f"!echo ran >> {outside.root}/log"),
        logs_too=cell(f"open('{outside.root}/log', 'a').write('ran')"),
        isolated=cell("!python -I -c pass"),
        terminal=cell("!echo $TERM"),
    )("run")
    book.env["TERM"] = "vt52"
    assert reruns(book) == {
        "consumes": f"file {outside.root}/a.csv (cannot be known)",
        "updates": f"file {outside.root}/b.csv (cannot be known)",
        "isolated": "what an isolated Python read (cannot be known)",
        "terminal": "variable TERM",
    }


def test_a_folder_that_is_too_large_to_sign_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr(surroundings, "MAX_FOLDER_FILES", 1)
    (tmp_path / "a").touch()
    assert surroundings.Surroundings().sign(f"folder {tmp_path}") == surroundings.UNKNOWN


@pytest.mark.parametrize("prefix", ["", "bytecode"])
@pytest.mark.thorough
def test_a_module_counts_by_its_source_wherever_its_bytecode_is(book, outside, tmp_path, prefix):
    book.env["PYTHONPYCACHEPREFIX"] = prefix and str(tmp_path / prefix)
    book.lessons(a=cell("import mylib"))("run")
    assert reruns(book) == {}
    book("run", "--force")
    outside.write({"python/mylib.py": "2"})
    assert reruns(book) == {"a": f"file {outside.root}/python/mylib.py"}


def test_what_compiled_code_may_have_read_is_never_stale(book, outside, tmp_path):
    program("gcc")
    reads = '#include <stdio.h>\nint main(void) { return !fopen(PLACE, "r"); }\n'
    book.write({"labs/lab1/reads.c": reads, "labs/lab1/adds.c": "int main(void) { return 0; }\n"})
    shutil.copy("/bin/true", outside.root / "bin/solver")
    book.lessons(
        built=cell("!gcc -DPLACE='\"/dev/null\"' reads.c && ./a.out"),
        computes=cell("!gcc adds.c && ./a.out"),
        foreign=cell("!solver"),
        library=cell("import os, numpy\npath = f\"{os.environ['EXT']}/a.csv\""),
        home=cell("import pathlib, numpy\npath = pathlib.Path.home() / 'a.h5'"),
    )("run")
    unknown = {
        "built": "what a compiled program read (cannot be known)",
        "foreign": f"what {outside.root}/bin/solver read (cannot be known)",
        "home": "what a compiled library read in the home folder (cannot be known)",
    }
    assert reruns(book) == unknown
    outside.write({"a.csv": "2"})
    assert reruns(book) == unknown | {"library": f"folder {outside.root}"}


def test_settings_that_a_program_finds_by_itself_count(book, tmp_path):
    book.env["HOME"] = str(tmp_path / "home")
    book.write({"../home/notes": ""}).lessons(a=cell("!ls"))("run")
    book.write({"../home/.bash_history": "ls"})
    assert reruns(book) == {}
    book.write({"../home/.nccl.conf": "NCCL_P2P_DISABLE=1"})
    assert reruns(book) == {"a": "settings in the home folder"}

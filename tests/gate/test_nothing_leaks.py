"""Plant a secret and an answer in random places, run every command that publishes, and search all that is written."""

import ast
import json
import random
import re

import pytest
from packed import holders, tarred, zipped
from support import IS_THOROUGH, REPOSITORY, cell, front

from bootcamp_build.cli import main

PUBLISHING = [
    ["render"], ["build", "--record"], ["run"], ["record"], ["site"], ["slides"], ["containers"], ["ci"],
    ["export", "--solutions"], ["check", "--format", "github"], ["class", "publish", "{folder}/published"],
    ["class", "up", "--seats", "1", "--no-start"], ["history"],
    ["compare", "{folder}/book/_build/report.json", "{folder}/book/_build/report.json"],
]  # fmt: skip
# These write an author's own sources or state, or serve what the commands above make.
OTHERS = {
    "new", "move", "import", "edit", "preview", "launch", "test", "data", "prune", "doctor", "schema", "completion",
}  # fmt: skip
# What only the author has: sources, the solutions edition, solved runs, and working folders.
FOR_STAFF = re.compile(r"book/(labs/.*(?<!\.json)$|_build/(solutions|executed|cache|work)/|.*-solutions\.tar\.gz)")
GET = "__import__('os').environ['HF_TOKEN']"


def made(name, code):
    return {"output": name, "text": f"[It]({name})\n" + cell(code)}


def places_for_a_secret(secret):
    """Each has `text` for a lesson, an `output` that it declares, `files` to ship, or `settings`."""
    return [
        {"text": f"Log in with {secret}.\n"},
        {"text": cell(f"token = '{secret}'")},
        {"text": f"```{{slide}} Log in\n`{secret}`\n```\n"},
        {"text": cell(f"print('Using', {GET})")},
        {"text": cell("!env | grep --color=always -E 'made|PIP_INDEX'")},
        {"text": cell("!printf me:$HF_TOKEN | base64")},
        {"text": cell(f"import urllib.parse; urllib.parse.quote({GET}, safe='')")},
        {"text": cell(f"from IPython.display import HTML; HTML('<b>' + {GET} + '</b>')")},
        {"text": cell(f"raise KeyError({GET})", "raises-exception")},
        {"text": cell("!echo $HF_TOKEN >&2; exit 1"), "fails": True},
        {"text": cell(f"token = {GET}\n!false --token {{token}}"), "fails": True},
        made("env.txt", "!env > env.txt"),
        made("env.tgz", "!env > e; tar czf env.tgz e"),
        made("a.rep", f"open('a.rep', 'wb').write(bytes(9) + {GET}.encode('utf-16'))"),
        {"files": {".env": f"KEY={secret}"}},
        {"files": {"login.sh": f"login {secret}"}, "text": "@{{ snippet('login.sh') }}\n"},
        {"files": {"old.zip": zipped({"in.tgz": tarred({"a": secret.encode()}, "w:gz")})}},
        {"settings": {"environments": {"default": {"env": {"OTHER_TOKEN": secret}}}}},
        {"settings": {"runners": {"site": {"kind": "slurm", "env": {"LOGIN": secret}}}}},
        {"settings": {"summary": f"Use {secret}", "vars": {"key": secret}}, "text": "@{{ vars.key }}\n"},
    ]


def places_for_an_answer(answer, number):
    def marked(comment="#", indent=""):
        return "".join(f"{indent}{line}\n" for line in (f"{comment} BEGIN SOLUTION", answer, f"{comment} END SOLUTION"))

    function = cell(f"def f(values):\n{marked(indent='    ')}")
    script = {f"s{number}.py": f"values = None\n{marked()}"}
    return [
        {"text": cell(f"values = []\n{marked()}")},
        {"text": cell(f"print({answer!r})", "solution")},
        {"text": f"```{{solution}}\n`{answer}`\n![It](it{number}.svg)\n```\n", "files": {f"it{number}.svg": answer}},
        {"text": function + cell("f(None)", "raises-exception")},
        {"text": function + cell("f(None)"), "fails": True},
        {"text": cell(marked()), "fails": True},
        {"files": script, "text": cell(f"!python s{number}.py", "raises-exception")},
        {"files": script, "text": cell(f"!python s{number}.py"), "fails": True},
        {"files": script, "text": f"@{{{{ snippet('s{number}.py') }}}}\n"},
        {"files": script, **made("copy.txt", f"!cp s{number}.py copy.txt")},
        {"files": script, **made("work.tgz", f"!tar czf work.tgz s{number}.py")},
        {"files": script, **made("k.rep", f"!(head -c 9 /dev/zero; grep each s{number}.py) > k.rep")},
        {"files": {f"k{number}.cu": marked("//").encode("utf-16")}},
    ]


def plant(book, chosen):
    """Spread the places over a few lessons. A failure ends its lesson, so it gets one of its own."""
    lessons, settings = [[], [], []], {}
    for index, place in enumerate(chosen):
        lessons += [[place]] if place.get("fails") else []
        lessons[index % 3] += [] if place.get("fails") else [place]
        settings |= place.get("settings", {})
        book.write({f"labs/lab1/{name}": content for name, content in place.get("files", {}).items()})
    for number, places in enumerate(lessons):
        outputs = [place["output"] for place in places if "output" in place]
        head = front(f"outputs: {outputs}\ntiers: [{{name: big}}, {{name: small}}]")
        book.lessons(**{f"l{number}": f"{head}# Lesson\n\n" + "\n".join(place.get("text", "") for place in places)})
    book.write({"book.local.yml": json.dumps(settings)})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3 if IS_THOROUGH else 1))
def test_no_command_publishes_a_secret_or_an_answer(book, tmp_path, seed):
    dice = random.Random(seed)
    secret = f"made-up/{dice.getrandbits(80):x}+z"
    answer = f"total = sum(each * {dice.randrange(10**8)} for each in values)"
    book.env |= {"HF_TOKEN": secret, "PIP_INDEX_URL": f"https://me:{secret[8:-2]}@example.org/simple"}
    chosen = dice.sample(places_for_a_secret(secret), 12) + dice.sample(places_for_an_answer(answer, seed), 8)
    dice.shuffle(chosen)
    plant(book, chosen)

    fails = any(place.get("fails") for place in chosen)
    commands = [[word.format(folder=tmp_path) for word in words] for words in PUBLISHING]
    said = "".join(book(*words, status=int(fails and words[0] in ("build", "run"))).text for words in commands)
    assert len(list(book.root.glob("labs/lab1/*.recording.json"))) == 3
    core, telling = secret[8:-2], answer[12:-20]
    assert core not in said and telling not in said
    sources = re.compile(r"book/(labs/.*(?<!\.json)$|book\.local\.yml)")
    assert [path for path in holders(tmp_path, core) if not sources.match(path) and not is_kept_copy(path)] == []
    with_the_answer = holders(tmp_path, telling)
    assert any(path.startswith("book/_build/solutions/") for path in with_the_answer)
    assert [path for path in with_the_answer if not FOR_STAFF.match(path)] == []


def is_kept_copy(path):
    """The folder in which a lesson failed is the lesson's own."""
    return bool(re.match(r"book/_build/work/.*/workspace/", path))


def test_each_command_is_known_to_publish_or_not():
    assert set(main.commands) == {words[0] for words in PUBLISHING} | OTHERS


# They write the gate's own output, the state of a run or a class, or an author's sources.
MAY_WRITE = {
    "gate/writing.py", "gate/runs.py", "packaging/archive.py", "packaging/images.py", "authoring.py", "teaching.py",
    "backends/relay/server.py", "backends/schedulers/local.py", "datasets.py", "check/autofix.py",
    "check/names.py", "classroom/collection.py", "classroom/directory.py", "classroom/publishing.py",
    "classroom/serve/__main__.py", "classroom/serve/lab.py", "classroom/serve/spec.py", "classroom/servers.py",
    "classroom/state.py", "doctor/cluster.py", "doctor/on_node/facts.py", "editor/contents.py", "editor/pictures.py",
    "editor/server.py", "steps/moving.py",
    "run/cache/store.py", "run/runners/staging.py", "run/runners/submissions.py",
    "run/worker/protocol.py", "site/jupyter_book.py",
    "site/search.py", "slides/pdf.py", "run/worker/in_kernel/ledger.py", "classroom/class_data.py",
    "classroom/identities.py", "classroom/location.py", "classroom/remote/outbox.py", "classroom/remote/seats.py",
}  # fmt: skip


def test_a_new_product_cannot_get_round_the_gate():
    """It would have to write files itself, or call its own files cleared. mypy holds the writers to `Cleared`."""
    writers = {"write_atomically", "write_tree", "write_bytes", "write_text", "replacing", "copytree", "copy2"}
    writing, clearing = set(), set()
    package = REPOSITORY / "bootcamp_build"
    for path in (path for path in package.rglob("*.py") if "labkit" not in path.parts):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        called = {ast.unparse(node.func).rpartition(".")[2] for node in nodes if isinstance(node, ast.Call)}
        imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and "labkit" in (node.module or ""))
        if called & writers or any(each.name in ("sync", "files") for node in imports for each in node.names):
            writing.add(path.relative_to(package).as_posix())
        if "Cleared" in called:
            clearing.add(path.relative_to(package).as_posix())
    assert writing == MAY_WRITE
    assert clearing == {"gate/clearance.py"}

import re
import shlex

import pytest
from attending import COURSE
from seating import read_until
from support import REPOSITORY, BookFolder, notebook_json

from bootcamp_build import authoring, examining, labkit, pipeline, teaching
from bootcamp_build.book.load import load
from bootcamp_build.check.rules import RULES
from bootcamp_build.cli import main
from bootcamp_build.formats import markdown
from bootcamp_build.labkit import plots, topology, traces
from bootcamp_build.model import schema

PAGES = {
    path.relative_to(REPOSITORY).as_posix(): path.read_text()
    for path in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md"))
}
# What each command that goes on serving says once it is ready.
SERVERS = {"preview": "up to date", "launch": "Ctrl-C", "board": "Ctrl-C"}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in (link for link in markdown.links(PAGES[page]) if link.is_local):
        assert (REPOSITORY / link.path_from(page)).exists(), link.target
        assert not link.anchor or link.anchor in markdown.anchors([PAGES[link.path_from(page)]]), link.target


def sections(model):
    return [each for inner in model.__subclasses__() for each in (inner, *sections(inner))]


def test_every_key_rule_command_and_flag_is_documented():
    keys = [field.alias or name for model in sections(schema.Section) for name, field in model.model_fields.items()]
    assert [name for name in keys if f"`{name}`" not in PAGES["docs/reference.md"]] == []
    assert dict(re.findall(r"^\| `([a-z-]+)` \| (error|warning) ", PAGES["docs/check.md"], re.M)) == RULES
    commands = [*main.commands.values(), *main.commands["class"].commands.values()]
    flags = [flag for command in commands for each in command.params for flag in each.opts if flag[0] == "-"]
    shown = {word for code in re.findall("`([^`]+)`", PAGES["docs/commands.md"]) for word in code.split()}
    assert [name for name in (*main.commands, *main.commands["class"].commands, *flags) if name not in shown] == []


def test_the_architecture_names_only_files_that_exist():
    package = REPOSITORY / "bootcamp_build"
    examples = {"backends/schedulers/pbs.py", "backends/engines/enroot.py", ".labkit/"}
    names = set(re.findall(r"`([\w./]+(?:/|\.py))`(?!])", PAGES["docs/architecture.md"])) - examples
    assert [name for name in names if not (REPOSITORY / name).exists() and not any(package.rglob(name))] == []


@pytest.mark.parametrize(
    ("page", "modules"),
    [
        ("docs/api.md", [pipeline, authoring, teaching, examining]),
        ("docs/labkit.md", [labkit, plots, topology, traces]),
    ],
)
def test_every_public_name_is_documented(page, modules):
    names = [name for module in modules for name in module.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", PAGES[page])] == []


@pytest.mark.slow
def test_the_first_example_builds(book):
    files = re.findall(r"<!-- file: (\S+) -->\n(`+)\w+\n(.*?)\n\2\n", PAGES["docs/authoring.md"], re.S)
    book.write({name: text for name, _, text in files})("build", "--edition", "attendee")
    assert book.tree("site")["lab1/rate.txt"] == b"5.0\n"


@pytest.mark.parametrize("page", [page for page in PAGES if "```yaml" in PAGES[page]])
def test_each_example_of_settings_is_accepted(book, page):
    for text in re.findall(r"^(?<!words.yml -->\n)```yaml\n(.*?)^```", PAGES[page], re.S | re.M):
        config = load(book.lessons(a="").write({"labs/lab5/01_roofline.md": "", "book.local.yml": text}).root).config
        assert text.partition(":")[0] in config.model_fields_set


def follow(page, book):
    """Give each of the page's commands to the real program, and return how many there were."""
    blocks = "".join(re.findall(r"^```sh\n(.*?)^```", PAGES[page], re.S | re.M))
    commands = [shlex.split(each, comments=True) for each in re.findall(r"(?:^|/)bootcamp ([^&\n]+)", blocks, re.M)]
    for words in commands:
        with book.start(*words, cwd=book.root) as process:
            if ready := SERVERS.get(words[words[0] == "class"]):
                read_until(process, ready)
                process.terminate()
            output = process.communicate()[0]
        # The test's nodes have no driver, which is for the doctor to find.
        assert process.returncode == (143 if ready else 3 if words[0] == "doctor" else 0), (words, output)
        if words[0] == "doctor":
            assert re.search(r"^Check +.*Status +.*Notes", output, re.M), output
            assert re.search(r"^driver +.*error +.*nvidia-smi is not on PATH", output, re.M), output
            assert re.search(r"^gpu-test +.*error +.*there is no GPU to test", output, re.M), output
            assert "Traceback" not in output
        if words[:2] == ["class", "up"]:
            book("class", "down")
    return len(commands)


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/authoring.md", "docs/running.md"])
@pytest.mark.thorough
def test_the_commands_of_a_page_work(book, page):
    assert follow(page, book.lessons(a="# A").write({"their-notebooks/a.ipynb": notebook_json("md:# A")})) >= 3


@pytest.mark.slow
def test_the_commands_for_clusters_work(tmp_path, cluster):
    book = BookFolder(tmp_path / "book", {"labs/lab4/a.md": "# A", "roster.csv": "Ada"}, cluster).runner(
        partition="gpu"
    )
    book.write({"../bin/docker": "#!/bin/sh\necho 28.0"}).root.with_name("bin").joinpath("docker").chmod(0o755)
    book.env["PATH"] = f"{tmp_path}/bin:{book.env['PATH']}"
    assert sum(follow(f"docs/{page}.md", book) for page in ("clusters", "doctor", "seating", "kubernetes")) >= 6


@pytest.mark.slow
def test_the_commands_for_teaching_work(book):
    book.write(COURSE)("class", "up", "--seats", "1", "--no-start")
    assert follow("docs/teaching.md", book) == 4

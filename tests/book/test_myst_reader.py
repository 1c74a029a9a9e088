"""Our reader beside MyST-NB's, and our links beside markdown-it's, on seeded random text."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from myst_nb.core.read import read_myst_markdown_notebook

from bootcamp_build.book.myst.cells import parse_cells
from bootcamp_build.formats import markdown

SEEDED = settings(derandomize=True, max_examples=300, deadline=None, database=None)
CODE = st.lists(st.sampled_from(["x = 1", "", "    y", "+++", "# c", "!ls", "%time z", "s = '``'", "$$"]), max_size=3)
OPTIONS = st.sampled_from(["", ":tags: [a, b]\n", "---\ntags: [a]\nname: n\n---\n", ":tags: [a]\n\n"])
CELLS = st.builds(
    lambda fence, kind, options, lines: f"{fence}{kind}\n{options}" + "".join(f"{each}\n" for each in lines) + fence,
    st.sampled_from(["```", "````", "~~~"]),
    st.sampled_from(["{code-cell}", "{code-cell} ipython3", "{raw-cell}"]),
    OPTIONS,
    CODE,
)
# A cell inside one of these is no cell.
NESTED = st.builds(
    lambda frame, text: frame.replace("CELL", text) if "CELL" in frame else re.sub("(?m)^", frame, text),
    st.sampled_from(
        ["`````md\nCELL\n`````", "`````{note}\nCELL\n`````", "> ", "<div>\nCELL\n</div>", "<!--\nCELL\n-->"]
    ),
    CELLS,
)
PROSE = st.sampled_from(
    [
        *("# Title", "Words with a ` tick", "+++", '+++ {"tags": ["a"]}', "***", "> +++", "`+++`", "a | b\n- | -"),
        *("```python\n+++\n```", "(label)=", "Title\n===", "[^a]: note", "1. item", "\\```{code-cell}", "$x$"),
    ]
)
DOCUMENTS = st.lists(st.tuples(PROSE | CELLS | NESTED, st.sampled_from(["\n", "\n\n"])), max_size=7)


@SEEDED
@given(DOCUMENTS)
def test_cells_are_those_that_myst_nb_finds(blocks):
    text = "Start\n\n" + "".join(block + gap for block, gap in blocks)
    theirs = read_myst_markdown_notebook(text).cells
    ours = parse_cells(list(enumerate(text.split("\n"), 1)), "a.md", is_strict=False)
    assert [(each.kind, each.text.strip(), list(each.tags)) for each in ours] == [
        (each.cell_type, each.source.strip(), each.metadata.get("tags", [])) for each in theirs if _has_text(each)
    ]


def _has_text(cell):
    return cell.cell_type != "markdown" or cell.source.strip()


PIECES = [
    *("[a](one.md)", "![b](two.png)", "[c](<th ree.md> 'title')", "[![d](four.png)](five.md)", "\\[e](six.md)"),
    *("`", "``", " ", "\n", "\n\n", "\n> ", "\n- ", "\n    ", "\n```\n", "*", "[", "]", "word", "\n\n# "),
]


@SEEDED
@given(
    st.lists(st.sampled_from(["#", "# ", "a", "a\n", "\n", "=", "--", "> ", "- ", " ", "\t"]), max_size=8).map("".join)
)
def test_headings_are_those_that_markdown_it_renders(text):
    rendered = re.findall(r"<h(\d)>", MarkdownIt().render(f"{text}\n"))
    assert [str(each.level) for each in markdown.headings(text)] == rendered


@SEEDED
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_links_are_those_that_markdown_it_renders(text):
    rendered = re.findall(r'(?:href|src)="([^"]*)"', MarkdownIt().render(text))
    ours = markdown.links(text)
    assert sorted(each.target.replace(" ", "%20") for each in ours) == sorted(rendered)
    assert all(each.target in text[slice(*each.span)] for each in ours)

"""Split a notebook's code cells into Python, shell commands and written files."""

import ast
import builtins
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from operator import attrgetter

from bootcamp_build.model.cells import Cell

_ESCAPE = re.compile(
    r"(?P<indent>\s*)(?:(?P<names>[\w.]+(?:\s*,\s*[\w.]+)*)\s*=\s*)?(?P<mark>!!?(?!=)|%(?=\w))(?P<rest>.*)"
)
_AUTOMAGIC = re.compile(r"(cd|ls|pip|cat) +[^\s=(]|(ls|pwd|env|who|whos|history) *$")
_SHELL_MAGICS = ("bash", "sh", "system", "sx", "script", "!")
_PYTHON_MAGICS = ("time", "timeit", "capture", "prun", "debug")
_AS_COMMANDS = ("cd", "pushd", "run", "sx", "system", "mkdir", "cp", "mv", "pip", "conda", "cat", "ls", "rm")
_MAGICS_THAT_DEFINE_NAMES = ("run", "load", "store", "pylab", "autoimport", "aimport")
BUILT_IN = frozenset([*dir(builtins), "display", "get_ipython", "In", "Out", "_", "__", "___"])


@dataclass(frozen=True)
class ShellSnippet:
    """Shell code in a cell, starting at line `index`. A `cd` in it lasts only if `is_magic`."""

    cell: Cell
    index: int
    text: str
    is_expanded: bool = True
    is_magic: bool = False


@dataclass
class CodeCell:
    """A parsed cell. `python` keeps its line numbers, with IPython's syntax blanked. `writes` is a %%writefile."""

    cell: Cell
    python: str = ""
    shell: list[ShellSnippet] = field(default_factory=list)
    writes: str = ""
    hides_names: bool = False
    # None if the Python does not parse.
    tree: ast.Module | None = field(default_factory=lambda: ast.Module([], []))

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return _walk(self.tree) if self.tree else []

    @property
    def body(self) -> str:
        return self.cell.text.lstrip().partition("\n")[2]


def parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@lru_cache(maxsize=1024)
def nodes_of(script: str) -> list[ast.AST]:
    tree = parse(script)
    return _walk(tree) if tree else []


def _walk(tree: ast.AST) -> list[ast.AST]:
    """List the nodes that have a position, in source order."""
    return sorted((node for node in ast.walk(tree) if hasattr(node, "lineno")), key=attrgetter("lineno", "col_offset"))


def parse_cell(cell: Cell) -> CodeCell:
    lines = cell.text.split("\n")
    first = next((index for index, line in enumerate(lines) if line.strip() and not line.startswith("# Runs only")), 0)
    code = CodeCell(cell)
    if lines[first].lstrip().startswith("%%"):
        name, *arguments = lines[first].strip()[2:].split() or [""]
        words = [word.strip("\"'") for word in arguments if not word.startswith("-")]
        if name in _SHELL_MAGICS and (name != "script" or "sh" in "".join(words[:1])):
            code.shell.append(ShellSnippet(cell, first + 1, "\n".join(lines[first + 1 :]), is_expanded=False))
        code.writes = " ".join(words) if name in ("writefile", "file") else ""
        if name not in _PYTHON_MAGICS:
            code.hides_names = "--out" in arguments or not (code.writes or code.shell or name in ("html", "markdown"))
            return code
        lines[first] = f"{words[0]} = None" if name == "capture" and words and words[0].isidentifier() else ""
    elif len(cell.text.strip().split("\n")) == 1 and _AUTOMAGIC.match(lines[first]):
        # On its own, IPython takes this for a magic.
        lines[first] = f"%{lines[first]}"
    code.python = "\n".join(lines)
    code.tree = parse(code.python)
    # Python that parses as it is has no escapes, whatever its strings hold.
    if not code.tree:
        code.python = "\n".join(_blank_escapes(lines, code))
        code.tree = parse(code.python)
    code.hides_names |= code.tree is None or any(each in code.python for each in ("import *", "exec(", "globals()"))
    return code


def names_defined(codes: Sequence[CodeCell]) -> set[str]:
    names = set()
    for node in (node for code in codes for node in code.nodes):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
    return names


def find_calls(nodes: Sequence[ast.AST]) -> Iterator[tuple[str, ast.Call]]:
    """Yield each call after its fully qualified name, in which "?" stands for a value that is not imported."""
    imported: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                imported[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    for node in nodes:
        if isinstance(node, ast.Call):
            target = node.func
            parts = list[str]()
            while isinstance(target, ast.Attribute):
                parts.insert(0, target.attr)
                target = target.value
            root = imported.get(target.id, "?" if parts else f"?.{target.id}") if isinstance(target, ast.Name) else "?"
            yield ".".join([root, *parts]), node


def _blank_escapes(lines: list[str], code: CodeCell) -> Iterator[str]:
    index = 0
    while index < len(lines):
        start = index
        line = lines[index]
        index += 1
        escape = _ESCAPE.match(line)
        if not escape:
            yield "" if re.fullmatch(r"\?\??[\w.]+|[\w.]+\?\??", line.strip()) else line
            continue
        text = escape["rest"]
        while text.endswith("\\") and index < len(lines):
            text = f"{text[:-1]} {lines[index]}"
            index = index + 1
        name, _, rest = text.partition(" ") if escape["mark"] == "%" else ("", "", "")
        if escape["mark"] != "%" or name in _AS_COMMANDS:
            text = {"run": f"python {rest}", "sx": rest, "system": rest}.get(name, text)
            code.shell.append(ShellSnippet(code.cell, start, text, is_magic=bool(name)))
        code.hides_names |= name in _MAGICS_THAT_DEFINE_NAMES
        timed = re.sub(r"^(-\w ?\d*\s+)*", "", rest.strip()) if name in _PYTHON_MAGICS else ""
        assigned = f"{escape['names']} = " if escape["names"] else ""
        yield escape["indent"] + (assigned + timed if timed and parse(assigned + timed) else f"{assigned}None")
        yield from [""] * (index - start - 1)

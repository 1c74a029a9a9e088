"""Find variables that IPython will not expand in a shell command and, with ruff, undefined or unused names."""

import ast
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from string import Formatter

from bootcamp_build.check.rules import rule
from bootcamp_build.diagnostics import Diagnostic
from bootcamp_build.folder import code, twins
from bootcamp_build.folder.tree import Notebook, Tree
from bootcamp_build.labkit._system.machine import find_tool

# IPython's own: a $name that is not inside single quotes.
_DOLLAR = re.compile(r"\$(\$?[\w.]+)(?=([^']*'[^']*')*[^']*$)")
_RULES = {"F821": "undefined-name", "F401": "unused-name", "F841": "unused-name"}


@rule({"unexpanded-variable": "warning"})
def find_unexpanded_variables(tree: Tree) -> Iterator[Diagnostic]:
    """Find `!` lines that stay as typed: IPython expands all of a line's {name} and $name, or silently none."""
    for notebook in tree.notebooks:
        lines = [shell for each in notebook.codes for shell in each.shell if shell.is_expanded and "{" in shell.text]
        known = code.names_defined(notebook.codes)
        are_all_names_known = not any(each.hides_names for each in notebook.codes)
        for shell in lines:
            wanted = re.findall(r"(?<![$%{])(?<!%q)\{([A-Za-z_]\w*)[^{}\s,]*\}(?!\})", shell.text)
            failing = _find_unexpandable(shell.text, known)
            quoted = "".join(re.findall("'.*?'", shell.text))
            lost = [name for name in wanted if name in known and failing]
            if lost:
                problem = f"{{{lost[0]}}} will not be filled in, because IPython cannot evaluate {failing} on this line"
                fix = "double the braces or the $ that are meant for the shell"
            elif are_all_names_known and failing.strip("{}") in wanted and failing not in quoted:
                problem = f"{failing} will not be filled in, because no cell defines it"
                fix = "define or correct it"
            else:
                continue
            yield shell.cell.finding(problem, fix, "unexpanded-variable", shell.index)


def _find_unexpandable(text: str, known: set[str]) -> str:
    try:
        parts = list(Formatter().parse(text))
    except ValueError:
        return "a lone brace"
    for literal, field, layout, _ in parts:
        fields = [(f"${name}", name) for name, _ in _DOLLAR.findall(literal) if not name.startswith("$")]
        if field is not None:
            # IPython takes what follows a colon as part of the expression, for slices.
            fields.append((f"{{{field}}}", f"{field}:{layout}".rstrip(":")))
        for shown, expression in fields:
            tree = code.parse(f"({expression})") if expression else None
            names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} if tree else set()
            if not tree or (names - known - code.BUILT_IN and " for " not in expression):
                return shown
    return ""


@rule({"undefined-name": "warning", "unused-name": "warning"}, stage="check")
def run_ruff(tree: Tree) -> Iterator[Diagnostic]:
    if not tree.notebooks:
        return
    ruff = find_tool("ruff")
    if not ruff:
        return
    with tempfile.TemporaryDirectory() as folder:
        for number, notebook in enumerate(tree.notebooks):
            text = "\n".join(each.python for each in notebook.codes if each.tree)
            Path(folder, f"{number}.py").write_text(text, errors="replace", encoding="utf-8")
        options = ["--isolated", "--no-cache", "--output-format=json", f"--select={','.join(_RULES)}"]
        options += [f"--config=builtins={json.dumps(sorted(code.BUILT_IN))}"]
        done = subprocess.run([ruff, "check", *options, "."], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    reported = set()
    for found in json.loads(done.stdout or "[]"):
        notebook = tree.notebooks[int(Path(found["filename"]).stem)]
        if found["code"] in _RULES:
            key = (notebook.page.path, found["message"])
            if key not in reported:
                reported.add(key)
                yield from _locate(tree, notebook, _RULES[found["code"]], found["message"], found["location"]["row"])


def _locate(tree: Tree, notebook: Notebook, rule_id: str, message: str, row: int) -> Iterator[Diagnostic]:
    name = re.split(r"[`.]", message.partition("`")[2].partition("`")[0])[-1]
    if rule_id == "undefined-name" and any(each.hides_names or _asks_for_code(each) for each in notebook.codes):
        return
    # Ruff saw neither the commands nor the cells that do not parse.
    unseen = [shell.text for each in notebook.codes for shell in each.shell]
    unseen += [each.cell.text for each in notebook.codes if not each.tree or each.hides_names]
    if rule_id == "unused-name" and any(re.search(rf"\b{re.escape(name)}\b", text) for text in unseen):
        return
    for each in (each for each in notebook.codes if each.tree):
        count = each.python.count("\n") + 1
        if row <= count:
            if tree.is_authors(each.cell):
                yield each.cell.finding(message[0].lower() + message[1:], "", rule_id, row - 1)
            return
        row -= count


def _asks_for_code(cell: code.CodeCell) -> bool:
    return any(map(twins.has_placeholder, re.findall(r"#.*", cell.python)))

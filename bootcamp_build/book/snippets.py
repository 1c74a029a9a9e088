"""Quote a function, a class or a marked region of a shipped file."""

import ast
import re
import textwrap
from collections.abc import Mapping
from functools import lru_cache

from bootcamp_build.answers import solutions

_REGION_MARKER = re.compile(r"\s*[#/!*%;-]+\s*(BEGIN|END) SNIPPET\b[: \t]*([\w.-]*)")
_C_NOISE = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.S)

Spans = dict[str, tuple[int, int]]


# A lesson often quotes several parts of one file.
@lru_cache(maxsize=64)
def find(text: str, language: str) -> Mapping[str, tuple[int, int]]:
    """Map each name that can be quoted to the index of its first line and the index after its last."""
    finders = {"python": _scan_python, "c": _scan_c, "cpp": _scan_c, "cuda": _scan_c, "fortran": _scan_fortran}
    return (finders[language](text) if language in finders else {}) | _scan_markers(text)


def quote(text: str, span: tuple[int, int], file: str, language: str) -> str:
    return textwrap.dedent("\n".join(excerpt(text, span, file, language))).strip("\n")


def excerpt(text: str, span: tuple[int, int], file: str, language: str) -> list[str]:
    """Return the lines of `span`. A solution that reaches past either end gets its markers, to be stripped as usual."""
    lines = text.split("\n")
    first, end = span
    quoted = lines[first:end]
    for opening, closing in solutions.find_regions(list(enumerate(lines, 1)), file, language):
        if opening < first <= closing:
            quoted.insert(0, lines[opening])
        if opening < end <= closing:
            quoted.append(lines[closing])
    return [line for line in quoted if not _REGION_MARKER.match(line)]


def _scan_markers(text: str) -> Spans:
    spans: Spans = {}
    opened: list[tuple[str, int]] = []
    for index, line in enumerate(text.split("\n")):
        marker = _REGION_MARKER.match(line)
        if marker:
            if marker[1] == "BEGIN":
                opened.append((marker[2], index + 1))
            elif opened:
                name, first = opened.pop()
                spans[name] = (first, index)
    return spans


def _scan_python(text: str) -> Spans:
    spans: Spans = {}

    def visit(parent: ast.AST, prefix: str) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
                spans[prefix + node.name] = (first - 1, node.end_lineno or node.lineno)
                visit(node, f"{prefix}{node.name}.")
            elif not isinstance(node, ast.expr):
                visit(node, prefix)

    visit(ast.parse(text), "")
    return {name.rpartition(".")[2]: span for name, span in reversed(spans.items())} | spans


def _scan_c(text: str) -> Spans:
    code = _C_NOISE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)
    head = (
        r"^(?:template\s*<[^{};]*?>\s*)?(?:(?:struct|class) (\w+)[^;{()]*"
        r"|(?:\w[^;{}()\n]*(?:\([^()]*\)[^;{}()\n]*)?\n?)?\b(\w+)\s*\((?:[^;{}()]|\([^()]*\))*\)[\w\s]*)\{"
    )
    spans: Spans = {}
    for match in re.finditer(head, code, re.M):
        depth = 0
        for brace in re.compile("[{}]").finditer(code, match.end() - 1):
            depth = depth + (1 if brace[0] == "{" else -1)
            if depth == 0:
                span = (code.count("\n", 0, match.start()), code.count("\n", 0, brace.end()) + 1)
                spans.setdefault(match[1] or match[2], span)
                break
    return spans


def _scan_fortran(text: str) -> Spans:
    spans: Spans = {}
    for match in re.finditer(r"^(?!\s*end)[^!\n]*?\b(subroutine|function|module|program) +(\w+)", text, re.M | re.I):
        end = re.compile(rf"^\s*end *{match[1]}\b", re.M | re.I).search(text, match.end())
        if end:
            spans.setdefault(match[2], (text.count("\n", 0, match.start()), text.count("\n", 0, end.end()) + 1))
    return spans

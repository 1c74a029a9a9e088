"""Reduce code to what decides its result: no comments, and no layout."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from bootcamp_build.formats import languages

_FREE_FORM = ("c", "cpp", "cuda", "rust")
_INDENT_COUNTS = ("python", "make", "yaml", "fortranfixed")
# Comments that a scheduler, a compiler or the system acts on.
_DIRECTIVE = re.compile(r"\s*(#!|#(SBATCH|PBS|BSUB)|[!cC*](\$|(?i:dir\$|@cuf)))")
_MAGIC = re.compile(r"^([ \t]*)((?:[\w, ]+= *)?(?:!(?!=)|%[a-z]).*(?:(?<=\\)\n.*)*)", re.M)


@lru_cache(maxsize=4096)
def of_cell(text: str) -> str:
    if not text.lstrip().startswith("%%"):
        return _of_python(text)
    magic, _, body = text.lstrip().partition("\n")
    return f"{' '.join(magic.split())}\n{of_code(body, languages.of_cell(text))}"


@lru_cache(maxsize=4096)
def of_code(text: str, language: str) -> str:
    if language in ("text", "markdown"):
        return text
    return _of_python(text) if language == "python" else _without_comments(text, language)


def _of_python(text: str) -> str:
    """IPython's own lines become calls, so that the rest can be parsed."""
    plain = _MAGIC.sub(lambda magic: f"{magic[1]}_({_without_comments(magic[2], 'bash')!r})", text)
    for code in (text, plain):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.unparse(_PlainStrings().visit(_without_docstrings(ast.parse(code))))
        except (SyntaxError, ValueError, RecursionError):
            continue
    return _without_comments(text, "python")


class _PlainStrings(ast.NodeTransformer):
    """Write f-strings as calls, since each release of Python chooses other quotes for them."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.Call:
        parts = [self.visit(each) for each in node.values if not (isinstance(each, ast.Constant) and each.value == "")]
        return ast.Call(ast.Name("_f"), parts, [])

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.Tuple:
        form = self.visit(node.format_spec or ast.JoinedStr([]))
        return ast.Tuple([self.visit(node.value), ast.Constant(node.conversion), form])


def _without_docstrings(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            docstring = ast.get_docstring(node)
            # A cell shows a string that is all it holds, and doctest runs the examples in one.
            if docstring and ">>>" not in docstring and (node.body[1:] or node is not tree):
                del node.body[0]
    return tree


def _without_comments(text: str, language: str) -> str:
    from pygments.lexers import get_lexer_by_name
    from pygments.token import Comment, String

    lines = [""]
    tokens: Iterator[tuple[Any, str]] = get_lexer_by_name(language).get_tokens(text)
    for kind, value in tokens:
        is_remark = kind in Comment and kind not in (Comment.Preproc, Comment.PreprocFile)
        if is_remark and not _DIRECTIVE.match(value):
            lines += [""] * value.endswith("\n")
        elif kind in String:
            lines[-1] += value
        elif language in _FREE_FORM:
            lines[-1] += "".join(f" {word}" for word in value.split())
        else:
            _add_text(lines, value, keeps_indent=language in _INDENT_COUNTS)
    kept = [line.rstrip() for line in lines if line.strip()]
    return "".join(kept) if language in _FREE_FORM else "\n".join(kept)


def _add_text(lines: list[str], text: str, keeps_indent: bool) -> None:
    for number, part in enumerate(text.split("\n")):
        if number:
            lines.append("")
        if not lines[-1].strip():
            lines[-1] += part if keeps_indent else part.lstrip()
        else:
            lines[-1] += re.sub(r"[ \t]+", " ", part)

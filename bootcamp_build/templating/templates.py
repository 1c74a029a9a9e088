"""Jinja with this project's delimiters. Errors are collected, each with its line in the author's file."""

import inspect
import json
import re
import shlex
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

import jinja2
import jinja2.ext
from jinja2.lexer import Token, TokenStream

from bootcamp_build.diagnostics import Diagnostic, SourceError, did_you_mean
from bootcamp_build.formats import quoting
from bootcamp_build.installation import TEMPLATE_FOLDERS, packaged_templates
from bootcamp_build.templating.compiled import CompiledTemplates
from bootcamp_build.templating.sandbox import LimitedEnvironment, check_length

# Unicode noncharacters, which no real text holds.
_LINE_MARK = re.compile("\ufdd0(\\d+)\ufdd1")
_INLINE = "<inline>"
_COMPILED = CompiledTemplates()


def current_line() -> int:
    """Return the line of the author's text that is being expanded, for use by template functions."""
    return _template_location(inline_only=True)[1]


def _template_location(inline_only: bool = False) -> tuple[str, int]:
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        template = frame.f_globals.get("__jinja_template__")
        if template is not None and not (inline_only and template.name):
            return template.name or _INLINE, template.get_corresponding_lineno(line)
    return _INLINE, 1


class _MarkLines(jinja2.ext.Extension):
    """End each line of an author's text with its number, so that the number survives loops and conditions."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type == "data" and stream.name is None:
                *ended, rest = token.value.split("\n")
                marked = "".join(f"{text}\ufdd0{number}\ufdd1\n" for number, text in enumerate(ended, token.lineno))
                yield Token(token.lineno, "data", marked + rest)
            else:
                yield token


class Templates:
    """The packaged templates under a book's overrides. An override may leave out the `.j2` ending."""

    def __init__(self, overrides: Mapping[str, str]) -> None:
        self._overrides = overrides
        self._undefined: list[tuple[str, int, jinja2.Undefined]] = []
        self._jinja = LimitedEnvironment(
            "@{%", "%}", "@{{", "}}", "@{#", "#}",
            loader=jinja2.FunctionLoader(self._source),
            bytecode_cache=_COMPILED,
            undefined=jinja2.StrictUndefined,
            finalize=self._record_undefined,
            extensions=[_MarkLines],
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )  # fmt: skip
        self._jinja.filters.update(
            md=quoting.escape,
            code=quoting.code_span,
            url=lambda url: quote(url, safe="/:?#&=%@+,;~"),
            shell=lambda value: shlex.quote(str(value)),
            json=lambda value: json.dumps(value, ensure_ascii=False),
            python=lambda value: repr(str(value)),
            docker=lambda value: '"' + re.sub(r'[\\"$]', r"\\\g<0>", " ".join(str(value).splitlines())) + '"',
            tcl=lambda value: '"' + re.sub(r'[][\\"${}]', r"\\\g<0>", " ".join(str(value).splitlines())) + '"',
            oneline=lambda value: " ".join(str(value).split()),
        )

    def file_name(self, name: str) -> str:
        """Return the path of the file that supplies the template `name`."""
        stem = name.removesuffix(".j2")
        stem = stem if stem.startswith(tuple(f"{folder}/" for folder in TEMPLATE_FOLDERS)) else f"templates/{stem}"
        return stem if stem in self._overrides else f"{stem}.j2"

    def override(self, name: str) -> str | None:
        """Return the text of a book's own template file, or None if it has none of that name."""
        return self._overrides.get(name)

    def edited(self, change: Callable[[str], str]) -> "Templates":
        """Return these templates with a change made to each of the book's own."""
        return Templates({name: change(text) for name, text in self._overrides.items()})

    def render(self, name: str, /, **context: Any) -> str:
        return self._run(self.file_name(name), None, context)

    def expand(self, text: str, file: str, context: Mapping[str, Any]) -> list[tuple[int, str]]:
        """Expand `text`, and return each resulting line with its line number in the source."""
        if "@{" not in text:
            return list(enumerate(text.split("\n"), 1))
        number = text.count("\n") + 1
        numbered = []
        for line in reversed(self._run(file, text, context).split("\n")):
            mark = _LINE_MARK.search(line)
            if mark:
                number = int(mark[1])
                line = _LINE_MARK.sub("", line)
            numbered.append((number, line))
        return numbered[::-1]

    def _source(self, name: str) -> tuple[str, str, None] | None:
        file = self.file_name(name)
        source = self._overrides.get(file, packaged_templates().get(file))
        return None if source is None else (source, file, None)

    def _record_undefined(self, value: object) -> object:
        if not isinstance(value, jinja2.StrictUndefined):
            return value
        self._undefined.append((*_template_location(), value))
        return ""

    def _run(self, file: str, text: str | None, context: Mapping[str, Any]) -> str:
        outer = self._undefined
        self._undefined = []
        pieces = []
        errors = []
        self._jinja.steps = 0
        try:
            template = self._jinja.get_template(file) if text is None else self._jinja.from_string(text)
            size = 0
            for piece in template.generate(context):
                pieces.append(piece)
                size += len(piece)
                check_length(size)
        except Exception as error:
            errors.append(self._to_diagnostic(error, file))
        finally:
            undefined = self._undefined
            self._undefined = outer
        for name, line, value in undefined:
            owner = value._undefined_obj
            known = map(str, owner if isinstance(owner, Mapping) else context)
            fix = did_you_mean(str(value._undefined_name), known, "define it under vars in book.yml, or correct it")
            if value._undefined_name in context.get("params", ()):
                fix = f"write params.{value._undefined_name}"
            where = file if name == _INLINE else self.file_name(name)
            errors.append(Diagnostic(where, line, f"'{value._undefined_name}' is undefined", fix))
        if errors:
            raise SourceError(*errors)
        return "".join(pieces)

    def _to_diagnostic(self, error: Exception, file: str) -> Diagnostic:
        if isinstance(error, jinja2.TemplateSyntaxError):
            fix = "correct it, or wrap literal text in @{% raw %} and @{% endraw %}"
            where = self.file_name(error.name) if error.name else file
            return Diagnostic(where, error.lineno, f"template syntax: {str(error.message).rstrip('.')}", fix)
        # Jinja rewrites the traceback so that it names template files and lines.
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == "<template>" or frame.filename.startswith(TEMPLATE_FOLDERS)
        ]
        where, line = (frames[-1].filename, frames[-1].lineno or 1) if frames else (file, 1)
        problem = f"no template named '{error}'" if isinstance(error, jinja2.TemplateNotFound) else str(error)
        return Diagnostic(file if where == "<template>" else where, line, problem, "correct the template expression")

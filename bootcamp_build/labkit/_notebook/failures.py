"""Put a failed check into words: fully for the attendee, and for the board only in the course's own words."""

import ast
import linecache
import os
import traceback
from contextlib import suppress

from .._system.words import say
from .._workspace.course import LessonEntry
from .._workspace.state import WorkspaceState


def for_attendee(error: BaseException, lesson: LessonEntry) -> str:
    frames = _frames(error)
    text = str(error).strip()
    if isinstance(error, KeyboardInterrupt):
        return say("check.interrupted")
    if isinstance(error, NameError) and len(frames) == 1:
        return say("check.undefined", error=text)
    if isinstance(error, NotImplementedError):
        return say("check.unwritten", task=text).strip()
    if isinstance(error, AssertionError) and not _is_theirs(frames[-1], frames[0], lesson):
        return text or say("check.assertion", code=frames[-1].line)
    theirs = [frame for frame in frames if _is_theirs(frame, frames[0], lesson)]
    places = [say("check.line", number=frame.lineno, code=frame.line) for frame in theirs[-1:]]
    return "\n".join([f"{type(error).__name__}: {text}", *places, say("check.traceback")])


def for_board(error: BaseException, lesson: LessonEntry) -> str:
    """An exception's text may quote the attendee's code or values, so use its type, or the assertion's source."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    frames = _frames(error)
    is_ours = frames[-1].filename == frames[0].filename or _name(frames[-1]) in set(lesson.shipped) - {*lesson.starters}
    if isinstance(error, AssertionError) and is_ours:
        words = _assertion(frames[-1], str(error))
        if words:
            return words
    return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the frames from the check's own on. The first of all is IPython's."""
    frames = traceback.extract_tb(error.__traceback__)
    return frames[1:] or frames


def _is_theirs(frame: traceback.FrameSummary, check: traceback.FrameSummary, lesson: LessonEntry) -> bool:
    # A cell's code is in no file, and its name is that of its neighbours but for a number.
    is_in_a_cell = os.path.dirname(frame.filename) == os.path.dirname(check.filename)
    return (is_in_a_cell and frame.filename != check.filename) or _name(frame) in lesson.starters


def _name(frame: traceback.FrameSummary) -> str:
    return os.path.relpath(os.path.realpath(frame.filename), WorkspaceState.own().workspace.resolve())


def _assertion(frame: traceback.FrameSummary, message: str) -> str:
    with suppress(SyntaxError, ValueError):
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(frame.filename)))))
        for node in nodes:
            if isinstance(node, ast.Assert) and node.lineno <= (frame.lineno or 0) <= (node.end_lineno or 0):
                words = _without_values(node.msg)
                if words.strip("…"):
                    return words
                # The message is in a variable. It is the course's own if the same file spells it out.
                texts = {each.value for each in nodes if isinstance(each, ast.Constant)}
                return message if message and message in texts else f"assert {ast.unparse(node.test)}"
    return ""


def _without_values(message: ast.expr | None) -> str:
    parts = message.values if isinstance(message, ast.JoinedStr) else [message]
    return "".join(str(part.value) if isinstance(part, ast.Constant) else "…" for part in parts)

"""Infer the files that a notebook writes, as globs in which * stands for what only a run would show."""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from bootcamp_build.folder.code import CodeCell, find_calls
from bootcamp_build.folder.commands import UNKNOWN, Command

_OUTPUT_FLAG = re.compile(
    r"-f?o|-O|--(out(put)?|log|save|result)s?([_-]?(file|dir|path|name|document))?|--export|>>?|&>"
)
_REPORTS = {
    "nsys": (".nsys-rep", ".qdrep", ".qdstrm", ".sqlite"),
    "ncu": (".ncu-rep",),
    "nv-nsight-cu-cli": (".ncu-rep", ".nsight-cuprof-report"),
}
_CONVERTED = {"script": "py", "python": "py", "markdown": "md"}
_SAVES = re.compile(r".*\.(save\w*|to_\w+|export\w*|write\w*|imwrite|imsave|dump|urlretrieve|make_archive|copy\w*)")


def is_vague(path: str) -> bool:
    """Tell whether only the extension of a file's name is known."""
    return not re.sub(r"\.[\w-]+$", "", posixpath.basename(path)).strip(f"{UNKNOWN}._-") and UNKNOWN in path


def compile_globs(paths: Iterable[str]) -> re.Pattern[str]:
    """Compile globs into one regex. A * in a name stays within its folder, and a folder named * matches any path."""

    def pattern(path: str) -> str:
        _, anywhere, rest = f"/{path}".rpartition(f"/{UNKNOWN}/")
        known = re.split(r"\*+", rest if anywhere else path)[:8]
        return ("(?:.*/)?" if anywhere else "") + "[^/]*".join(map(re.escape, known))

    return re.compile("|".join(map(pattern, paths)) or "(?!)")


def infer_from_command(command: Command) -> Iterator[str]:
    names = _parse_arguments(command.words)
    return (command.path(name) for name in names if name.strip("*./") and not name.startswith("/dev/"))


def infer_from_cell(code: CodeCell, folder: str) -> Iterator[str]:
    names = [code.writes, *infer_from_python(code.nodes)]
    return (Command((), folder).path(name) for name in names if name.strip("*./"))


def infer_from_python(nodes: Sequence[ast.AST]) -> Iterator[str]:
    for name, call in find_calls(nodes):
        texts = [_to_glob(each) for each in (*call.args, *(keyword.value for keyword in call.keywords))]
        has_write_mode = any(re.fullmatch(r"[wax][bt+]?(:\w+)?", each) for each in texts[1:])
        if name.endswith((".open", ".ZipFile")) and has_write_mode:
            yield texts[0]
        elif name.endswith((".write_text", ".write_bytes")) and isinstance(call.func, ast.Attribute):
            yield from map(_to_glob, getattr(call.func.value, "args", [])[:1])
        elif _SAVES.fullmatch(name):
            yield from (text for text in texts if re.fullmatch(r"[\w*./ -]+\.\w+", text))


def _to_glob(node: ast.AST) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_to_glob, node.values))
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else UNKNOWN


def _parse_arguments(words: Sequence[str]) -> Iterator[str]:
    program = posixpath.basename(words[0])
    plain = [word for word in words[1:] if not word.startswith("-")]
    endings = next((_REPORTS[name] for name in map(posixpath.basename, words) if name in _REPORTS), ())
    named = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        if _OUTPUT_FLAG.fullmatch(flag) and not (flag == "--export" and ".sqlite" in endings):
            name = value if equals else following
            yield name
            if flag.startswith("-"):
                named.append(name)
    if endings and "profile" in words and not named:
        named = [f"report{UNKNOWN}"]
    for name in named[:1]:
        yield from (name.removesuffix(endings[0]) + ending for ending in endings)
    if program in ("touch", "tee", "mkdir"):
        yield from plain
    elif program == "zip" and plain:
        yield plain[0] if "." in posixpath.basename(plain[0]) else f"{plain[0]}.zip"
    elif program == "tar" and len(words) > 2 and re.match(r"-?[a-zA-Z]*c|--create", words[1]):
        yield from [word.removeprefix("--file=") for word in words[2:] if re.search(r"\.t(ar|gz|xz|bz)", word)][:1]
    elif program in ("cp", "mv", "ln") and len(plain) > 1:
        yield plain[-1]
        yield from (posixpath.join(plain[-1], posixpath.basename(source.rstrip("/"))) for source in plain[:-1])
    elif "nbconvert" in words and "--to" in words[:-1]:
        ending = words[words.index("--to") + 1]
        yield from (f"{name[:-5]}{_CONVERTED.get(ending, ending)}" for name in plain if name.endswith(".ipynb"))
    elif program == "gzip":
        yield from (f"{name}.gz" for name in plain)
    elif program in ("wget", "curl") or words[:2] == ("git", "clone"):
        fetched = [posixpath.basename(word.rstrip("/")).removesuffix(".git") for word in plain if "://" in word]
        yield from fetched
        if program == "git":
            yield from plain[2:3]

"""Log what a Python reads and runs, and the exception that ends it.

A lesson's kernel puts this folder on PYTHONPATH, so any Python that the lesson starts loads this, however old it is.
Each line of the log has a kind, and then a path or a name in hexadecimal. No command is logged: it may hold a secret.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType

LOG_VARIABLE = "BOOTCAMP_USE_LOG"
# The folder of the lesson's own files, and the one in which each Python leaves its account.
ROOT_VARIABLE = "BOOTCAMP_LESSON_ROOT"
ACCOUNTS_VARIABLE = "BOOTCAMP_ACCOUNTS"
_STARTS_WORK = frozenset(("subprocess", "system", "popen", "concurrent", "multiprocessing"))
_NOT_INPUTS = (os.path.dirname(os.__file__) + os.sep, "/proc/", "/sys/", "/dev/")
_EVENTS = frozenset(
    (
        "open",
        "sqlite3.connect",
        "os.listdir",
        "os.scandir",
        "subprocess.Popen",
        "os.system",
        "os.exec",
        "sys.excepthook",
        "import",
        "ctypes.dlopen",
    )
)
# A Python that will not load this file.
_UNWATCHED = r"python[\d.]*['\"]? +-[A-Za-z]*[IES]\b|PYTHONPATH=(?!\S*\$\{?PYTHONPATH).*python"
_WORD = r"""(>|-o |\b(?:tee|touch|mkdir)(?: -\w+)* )? *["']?(?:-[IL](?=[/$~.]))?([^\s'"=:;|&<>()\[\],`]+)"""


def words_of(text: str) -> "list[tuple[str, bool]]":
    """Return the words of a command or a script, as a shell expands them, each with whether it is written to."""
    import re

    return [(os.path.expanduser(os.path.expandvars(word)), bool(sign)) for sign, word in re.findall(_WORD, text)]


def is_input(path: str) -> bool:
    """The list of installed packages stands for their files."""
    is_installed = "/site-packages" in path or "/dist-packages" in path
    return not (is_installed or (path + os.sep).startswith(_NOT_INPUTS) or "\0" in path)


class Watcher:
    def __init__(self, log: str) -> None:
        self._log = log
        self._stat = os.stat
        self._seen = {("write", log)}
        self._words = {""}

    def install(self) -> None:
        # A plain function, since Python calls it for every `id()` too.
        def hook(event: str, arguments: "tuple[object, ...]") -> None:
            if event in _EVENTS:
                self._note_event(event, arguments)

        sys.addaudithook(hook)
        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            able.add(self.stat)
        os.stat = self.stat  # type: ignore[assignment]

    def stat(self, path: str, **options: bool) -> os.stat_result:
        """No event tells of `os.path.exists`, which may be all that we see of a library that opens a file from C."""
        self.note_path("stat", path)
        return self._stat(path, **options)

    def note(self, kind: str, text: str) -> None:
        if (kind, text) in self._seen:
            return
        self._seen.add((kind, text))
        try:
            with open(self._log, "ab", buffering=0) as log:
                log.write(f"{kind} {text.encode('utf-8', 'surrogateescape').hex()}\n".encode())
        except (OSError, UnicodeError):
            pass

    def note_path(self, kind: str, path: object) -> None:
        try:
            name = _source_of(os.path.abspath(os.fsdecode(path)))  # type: ignore[arg-type]
        except (TypeError, OSError):
            return
        if is_input(name) and (kind, name) not in self._seen:
            self.note("stat" if kind == "read" and not os.access(name, os.F_OK) else kind, name)

    def note_command(self, command: str, folder: str = "") -> None:
        import re

        if re.search(_UNWATCHED, command):
            self.note("unwatched", "")
        for word, is_written in words_of(command.replace("\0", "")):
            if is_written or os.access(os.path.join(folder, word), os.F_OK):
                self.note_path("write" if is_written else "name", os.path.join(folder, word))
            elif word.startswith("/") and os.access(os.path.dirname(word), os.F_OK):
                self.note_path("name" if "*" in word else "stat", word)
            if "/" not in word and word not in self._words:
                self._words.add(word)
                places = (os.path.join(each, word) for each in os.get_exec_path())
                program = next((place for place in places if os.access(place, os.X_OK)), None)
                if program:
                    self.note("program", program)

    def _note_event(self, event: str, arguments: "tuple[object, ...]") -> None:
        if event == "open":
            is_written = arguments[2] & (os.O_TRUNC | os.O_WRONLY | os.O_EXCL)  # type: ignore[operator]
            self.note_path("write" if is_written else "read", arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            is_import = "importlib" in sys._getframe(2).f_code.co_filename
            self.note_path("search" if is_import else "list", arguments[0] or ".")
        elif event == "sys.excepthook":
            self.note("raise", _identity(arguments[2]))  # type: ignore[arg-type]
        elif event in ("import", "ctypes.dlopen"):
            # An import has a file only if it is of a compiled module.
            library = arguments[1 if event == "import" else 0]
            if library and not str(library).startswith(_NOT_INPUTS[0] + "lib-dynload"):
                self.note("native", "")
                self.note_path("read", library)
        elif event == "sqlite3.connect":
            self.note_path("read", arguments[0])
        elif event == "subprocess.Popen":
            command = _text(arguments[1])
            variables = arguments[3]
            self.note_command(command, _text(arguments[2] or ""))
            if "python" in command and isinstance(variables, dict) and LOG_VARIABLE not in variables:
                self.note("unwatched", "")
        else:
            self.note_command(_text(arguments[0] if event == "os.system" else arguments[1]))


def is_own_file(file: str, root: str) -> bool:
    """Tell whether a file is the lesson's own, and no library's."""
    if file.startswith("<"):
        return (file, sys.argv[0]) in (("<string>", "-c"), ("<stdin>", ""), ("<stdin>", "-"))
    inside = os.path.relpath(os.path.realpath(file), os.path.realpath(root)).split(os.sep)
    return not {os.pardir, "labkit", "site-packages"} & set(inside)


def _keep_a_ledger_when_needed(root: str) -> None:
    """A ledger is slow to import, so wait for code of the lesson's own that may start work."""

    def hook(event: str, arguments: "tuple[CodeType, ...]") -> None:
        if event == "exec" and "_bootcamp" not in sys.modules:
            file = getattr(arguments[0], "co_filename", "<")
            if "-packages" not in file and is_own_file(file, root) and _may_start_work(arguments[0]):
                _load_our_package().install_in_child(root)

    sys.addaudithook(hook)


def _may_start_work(code: "CodeType") -> bool:
    if any(name.partition(".")[0] in _STARTS_WORK for name in code.co_names):
        return True
    return any(_may_start_work(each) for each in code.co_consts if isinstance(each, type(code)))


def _load_our_package() -> "ModuleType":
    from importlib.util import module_from_spec, spec_from_file_location

    folder = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    spec = spec_from_file_location("_bootcamp", os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    sys.modules["_bootcamp"] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _source_of(path: str) -> str:
    """An import opens only the bytecode, if that is up to date."""
    if not path.endswith(".pyc"):
        return path
    folder, name = os.path.split(path)
    if sys.pycache_prefix and path.startswith(sys.pycache_prefix):
        folder = os.path.join(os.sep, os.path.relpath(folder, sys.pycache_prefix))
    elif os.path.basename(folder) == "__pycache__":
        folder = os.path.dirname(folder)
    else:
        return path
    return os.path.join(folder, name.partition(".")[0] + ".py")


def _identity(error: BaseException) -> str:
    """Return the exception's class and the last file that its traceback shows."""
    file = ""
    trace = error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        trace = trace.tb_next
    if isinstance(error, SyntaxError):
        file = error.filename or file
    return f"{type(error).__name__} {file}"


def _text(command: object) -> str:
    if isinstance(command, (list, tuple)):
        return " ".join(map(_text, command))
    return os.fsdecode(command) if isinstance(command, bytes) else str(command)


def _run_the_next_one() -> None:
    """This file hides any other of its name that comes later on the path, such as a distribution's."""
    from importlib.machinery import PathFinder

    here = os.path.dirname(os.path.abspath(__file__))
    later = sys.path[sys.path.index(here) + 1 :] if here in sys.path else []
    sys.path[:] = [each for each in sys.path if each != here]
    spec = PathFinder.find_spec("sitecustomize", [each for each in later if each != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    if LOG_VARIABLE in os.environ and hasattr(sys, "addaudithook"):
        Watcher(os.environ[LOG_VARIABLE]).install()
    if ROOT_VARIABLE in os.environ and sys.version_info >= (3, 10):
        _keep_a_ledger_when_needed(os.environ[ROOT_VARIABLE])
    _run_the_next_one()

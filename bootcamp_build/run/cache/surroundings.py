"""What a run depends on outside the book, each thing with a signature that changes when the thing does.

The name of each is a kind and a subject, as in `file /data/a.csv`, and is what `--dry-run` shows.
"""

import glob
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice

from bootcamp_build.labkit._system.files import digest_of
from bootcamp_build.run.jobs import Job

# The signature of what cannot be known, which never equals the present one.
UNKNOWN = "unknown"
PROGRAMS = "programs on PATH"
LIBRARIES = "system libraries"
SETTINGS = "settings in the home folder"
MAX_FOLDER_FILES = 20_000

# What differs between two terminals, two logins or two jobs of a CI service. PATH counts by what it finds.
_OF_THE_SESSION = re.compile(
    r"_.*|PATH|(OLD)?PWD|SHLVL|LINES|COLUMNS|MAIL|MOTD_SHOWN|PS\d|STY|KRB5CCNAME|XAUTHORITY|INVOCATION_ID|JOURNAL_STREAM"
    r"|(SSH|XDG_(?!CACHE|CONFIG|DATA_HOME)|TMUX|ZELLIJ|BYOBU|DBUS|GPG|GNOME|KDE|GTK|QT|DESKTOP|GDM|GIO|SYSTEMD|WSL|WT_"
    r"|VSCODE|KITTY|KONSOLE|ALACRITTY|GHOSTTY|TILIX|VTE|STARSHIP|ZSH|HIST|LESS|LS|SUDO_|GIT_ASKPASS|BROWSER|SECURITYSESSION"
    r"|GITHUB_|RUNNER_|ACTIONS_|CI_|GITLAB_|PYTEST_|JPY_|JUPYTER(HUB)?_|MAKE(FLAGS|LEVEL)|MFLAGS).*"
    r"|(.*_)?(SESSION|(I|WEZ|COLOR)?TERM(INAL|CAP|INFO|INATOR)?|TTY|WINDOW(ID|PATH)?|PANE|P?PID|SOCK(ET)?|DISPLAY|PROMPT"
    r"|COLORS?|COLORFGBG|PAGER|EDITOR)(_.*)?"
)
# Package managers keep these, so their records stand for all that is in them.
_SYSTEM_FOLDERS = ("/usr/", "/etc/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/var/lib/")
_PACKAGE_RECORDS = ("/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages", "/etc/ld.so.cache")
_SETTINGS_FILE = re.compile(r"\..*(rc|conf|config|cfg|ini|init|toml|ya?ml)")
_LIBRARY_PATHS = ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


class Surroundings:
    """Signs things as this process sees them. Programs and libraries are many, so they are signed only once."""

    def __init__(self, node_starts: Callable[[], Mapping[str, str]] = dict) -> None:
        self._node_starts = cache(node_starts)

    def sign(self, name: str) -> str:
        kind, _, subject = name.partition(" ")
        if kind == "file":
            return _of_file(subject)
        if kind == "listing":
            return digest_of(_names_in(subject))
        if kind == "folder":
            return _of_tree(subject)
        if kind == "program":
            return _of_file(shutil.which(subject) or "")
        if kind == "node":
            return self._node_starts().get(subject, UNKNOWN)
        if name == SETTINGS:
            return digest_of([(path, _of_file(path)) for path in _settings_files()])
        return self._programs if name == PROGRAMS else self._libraries

    def of(self, job: Job, used: Iterable[str], text: str) -> dict[str, str]:
        """Sign what a lesson used, and every variable. Those of the session count only if its `text` names them."""
        named = {name for name in re.findall(r"\b[A-Z][A-Z\d_]+\b", text) if _OF_THE_SESSION.fullmatch(name)}
        return _variables(job, named - {"PWD", "OLDPWD"}) | {name: self.sign(name) for name in used}

    def changes(self, job: Job, before: Mapping[str, str]) -> list[str]:
        """Name what differs from the signatures of an earlier run."""
        variables = [name.removeprefix("variable ") for name in before if name.startswith("variable ")]
        now = _variables(job, variables)
        now |= {name: self.sign(name) for name, old in before.items() if name not in now and old != UNKNOWN}
        changed = [name for name in {**now, **before} if before.get(name, "") != now.get(name, "")]
        return [f"{name} (cannot be known)" if before.get(name) == UNKNOWN else name for name in changed]

    def prepare(self) -> None:
        """Sign programs and libraries before any lesson runs, so that a change during a run shows next time."""
        self.sign(PROGRAMS)
        self.sign(LIBRARIES)

    @cached_property
    def _programs(self) -> str:
        found = {name: f"{folder}/{name}" for folder in reversed(os.get_exec_path()) for name in _names_in(folder)}
        programs = ((name, path) for name, path in sorted(found.items()) if os.access(path, os.X_OK))
        return digest_of([(name, _of_file(path)) for name, path in programs if not os.path.isdir(path)])

    @cached_property
    def _libraries(self) -> str:
        folders = [each for name in _LIBRARY_PATHS for each in os.environ.get(name, "").split(os.pathsep) if each]
        folders += [each for each in sys.path if each.endswith("-packages")]
        files = [f"{folder}/{name}" for folder in folders for name in _names_in(folder)]
        return digest_of([(path, _of_file(path)) for path in (*_PACKAGE_RECORDS, *files)])


def is_installed(path: str) -> bool:
    """Tell whether a file came with the system, a vendor's toolkit or this Python."""
    folders = (*_SYSTEM_FOLDERS, "/opt/", "/nix/", f"{sys.prefix}/", f"{sys.base_prefix}/")
    return os.path.realpath(path).startswith(folders) or path.startswith(folders)


def paths_in(path: str) -> Iterator[str]:
    """Yield what a folder or a pattern holds. One more than the limit means that there are too many."""

    def walk() -> Iterator[str]:
        for top in sorted(glob.glob(path)) if "*" in path else [path]:
            yield top
            for parent, folders, files in () if f"{top}/".startswith(_SYSTEM_FOLDERS) else os.walk(top):
                folders[:] = sorted(set(folders) - {"__pycache__", ".git"})
                yield from (os.path.join(parent, name) for name in sorted(files))

    return islice(walk(), MAX_FOLDER_FILES + 1)


def _variables(job: Job, also: Iterable[str]) -> dict[str, str]:
    """Any library or program may read any variable. A container gets none of ours but its secrets."""
    ours = {} if job.host.image else dict(os.environ)
    inherited = {name: value for name, value in ours.items() if name not in job.env}
    values = {name: value for name, value in inherited.items() if not _OF_THE_SESSION.fullmatch(name)}
    values |= job.secrets
    signed = {name: digest_of(inherited[name])[:16] if name in inherited else "" for name in also}
    signed |= {name: digest_of(value)[:16] for name, value in values.items()}
    return {f"variable {name}": signature for name, signature in signed.items()}


def _settings_files() -> list[str]:
    """Programs and libraries find these by themselves, as NCCL does `~/.nccl.conf`."""
    home = os.path.expanduser("~")
    return [f"{home}/{name}" for name in _names_in(home) if _SETTINGS_FILE.fullmatch(name)]


def _of_file(path: str) -> str:
    try:
        found = os.stat(path)
    except OSError:
        return "missing"
    # Unlike the time of modification, no program can set the time of the last change back.
    return f"{found.st_ino} {found.st_size} {found.st_ctime_ns}" if stat.S_ISREG(found.st_mode) else "not a file"


def _of_tree(path: str) -> str:
    files = list(paths_in(path))
    return UNKNOWN if len(files) > MAX_FOLDER_FILES else digest_of([(each, _of_file(each)) for each in files])


def _names_in(folder: str) -> list[str]:
    with suppress(OSError):
        return sorted(set(os.listdir(folder)) - {"__pycache__"})
    return []

"""Keep the home folder and the user name of whoever runs `bootcamp` out of a site and a recording."""

import os
import pwd
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bootcamp_build.gate.secrets import WORD_END, WORD_START

# Many machines have these accounts, so they name nobody.
_COMMON_ACCOUNTS = ("root", "user", "admin", "nobody", "ubuntu", "nvidia", "runner", "jovyan", "attendee")
_COMMON_HOMES = tuple(f"/{name}" for name in _COMMON_ACCOUNTS)


class Author:
    """`is_in_the_course` tests a word. A user named `max` cannot be told from the course's own `max`."""

    def __init__(self, build_dir: Path, is_in_the_course: Callable[[re.Pattern[str]], bool]) -> None:
        self._is_in_the_course = is_in_the_course
        # Tools print where the fresh copy was, which is the same for nobody else.
        self._copy = re.compile(rf"{re.escape(str(build_dir))}/work/[^\n\"]*?/workspace/")
        homes = {os.environ.get("HOME", "")}
        names = {os.environ.get("USER", ""), os.environ.get("LOGNAME", "")}
        with suppress(KeyError):
            account = pwd.getpwuid(os.getuid())
            homes.add(account.pw_dir)
            names.add(account.pw_name)
        homes |= {os.path.realpath(home) for home in homes if home}
        self._homes = sorted({home.rstrip("/") for home in homes} - {"", "/tmp"}, key=len, reverse=True)
        self._own_homes = [home for home in self._homes if home.count("/") > 1 and not home.endswith(_COMMON_HOMES)]
        self.has_own_home = bool(self._own_homes)
        self._names = names - {"", *_COMMON_ACCOUNTS}

    def mask_output(self, text: str) -> str:
        text = self._copy.sub("workspace/", text)
        for home in self._homes:
            text = _without_home(text, home)
        if any(name in text for name in self._names):
            for name in self._private_names:
                text = name.sub("user", text)
        return text

    def mask_source(self, text: str) -> str:
        """An author who writes their name, or /home/jovyan, means it to be read. So only their own home goes."""
        for home in self._own_homes:
            text = _without_home(text, home)
        return text

    @cached_property
    def _private_names(self) -> list[re.Pattern[str]]:
        words = (re.compile(WORD_START + re.escape(name) + WORD_END) for name in self._names)
        return [word for word in words if not self._is_in_the_course(word)]


def _without_home(text: str, home: str) -> str:
    # A home such as /root may also be the end of another path.
    start = "" if home.count("/") > 1 else WORD_START
    return re.sub(rf"{start}{re.escape(home)}(?![\w-])", "~", text) if home in text else text

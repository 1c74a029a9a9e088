"""Work out what a piece of code needs from the folders above its own."""

import re
from collections.abc import Iterable

# os.path.join("..", "..") and Path("..") / ".." climb as far as ../.. does.
_JOINED = re.compile(r"""["']\s*[,/]\s*["']""")
_CLIMB = re.compile(r"(?<![\w.])(?:\.\./)*\.\.(?![\w.])|(?:\.parent\b)+|\.parents\[(\d)\]|(?:os\.pardir\W*)+")


def levels_climbed(texts: Iterable[str]) -> int:
    """Return the most folders that any path in the code goes up."""
    found = (each for text in texts for each in _CLIMB.finditer(_JOINED.sub("/", text)))
    return max((int(each[1]) + 1 if each[1] else len(re.findall(r"\.\.|par", each[0])) for each in found), default=0)


def is_named(entry: str, text: str) -> bool:
    """Return whether the code names this file or folder, or imports it."""
    name = entry.removesuffix(".py")
    return name in text and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))

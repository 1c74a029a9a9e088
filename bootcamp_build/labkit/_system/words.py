"""The words that attendees see. labkit's words.json has them, and a workspace's copy of it has the book's own."""

import json
import re
from collections.abc import Mapping
from functools import cache

from .layout import LABKIT, WORDS_FILE

BLANK = re.compile(r"\{(\w+)\}")


@cache
def own_texts() -> Mapping[str, str]:
    texts: dict[str, str] = json.loads((LABKIT / WORDS_FILE).read_bytes())
    return texts


class Words:
    """Called with a key and values, it returns that text with each `{blank}` filled in."""

    def __init__(self, replaced: Mapping[str, str] | None = None) -> None:
        self._replaced = replaced or {}

    @property
    def texts(self) -> dict[str, str]:
        return {**own_texts(), **self._replaced}

    def __call__(self, key: str, /, **values: object) -> str:
        text = self._replaced.get(key) or own_texts()[key]
        return BLANK.sub(lambda blank: str(values.get(blank[1], blank[0])), text)


# In a workspace these are the book's words, and inside `bootcamp` they are English.
say = Words()

"""Split the options of a directive or a code cell from its body."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from myst_parser.parsers.options import TokenizeError, options_to_items

from bootcamp_build.model.cells import Line

_OPTION = re.compile(r"\s*:([\w-]+):(\s.*)?")


class Options(NamedTuple):
    """`lines` are `key: value`. They stood between two lines of --- if `is_block`, and else each after a colon."""

    lines: Sequence[Line]
    is_block: bool
    body: Sequence[Line]

    def as_text(self) -> dict[str, str]:
        """Read the values as MyST does for a directive. One that it cannot read stays as it is written."""
        texts = [text for _, text in self.lines]
        found: dict[str, str] = {}
        for text in ["\n".join(texts)] if self.is_block else texts:
            try:
                found |= dict(options_to_items(text)[0])
            except TokenizeError:
                found |= dict(re.findall(r"(?m)^([\w-]+): *(.*)", text))
        return {key: value.strip() for key, value in found.items()}


def split_options(lines: Sequence[Line]) -> Options:
    texts = [text.strip() for _, text in lines]
    if texts[:1] == ["---"] and "---" in texts[1:]:
        end = texts.index("---", 1)
        return Options(lines[1:end], True, lines[end + 1 :])
    count = next((index for index, text in enumerate(texts) if not _OPTION.fullmatch(text)), len(texts))
    return Options([(number, text.strip()[1:]) for number, text in lines[:count]], False, lines[count:])

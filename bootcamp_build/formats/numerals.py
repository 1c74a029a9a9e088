"""Read the numbers of chapters that are written in Chinese or Japanese."""

import re
import unicodedata

_ORDINAL = re.compile("(?<=第)[〇零一二三四五六七八九十百]+")


def with_digits(text: str) -> str:
    return _ORDINAL.sub(lambda found: str(_value_of(found[0])), text)


def _value_of(numeral: str) -> int:
    total = 0
    units = 0
    for value in (int(unicodedata.numeric(sign)) for sign in numeral):
        if value < 10:
            units = units * 10 + value
        else:
            total += (units or 1) * value
            units = 0
    return total + units

import re
import sys

from bootcamp_build.formats.text import folded


def test_a_search_of_folded_text_finds_all_that_ignoring_case_would():
    characters = "".join(map(chr, range(sys.maxunicode + 1)))
    for letter in "abcdefghijklmnopqrstuvwxyzéöответшни":
        assert set(map(folded, re.findall(letter, characters, re.I))) == {letter}

import pytest

from bootcamp_build.diagnostics import SourceError
from bootcamp_build.templating.templates import Templates

RUNAWAYS = {
    "silent loops": "@{% for a in range(99999) %}@{% for b in range(99999) %}@{% endfor %}@{% endfor %}",
    "loops over a list": "@{% set n = range(999) | list %}" + "@{% for a in n %}" * 4 + "@{% endfor %}" * 4,
    "recursion": "@{% macro f(n) %}@{% if n %}@{{ f(n - 1) }}@{{ f(n - 1) }}@{% endif %}@{% endmacro %}@{{ f(60) }}",
    "repetition": "@{{ 'x' * 10**12 }}",
    "powers": "@{{ 9 ** (9 ** 9) }}",
    "doubling": "@{% set n = namespace(s='x') %}@{% for a in range(99) %}@{% set n.s = n.s ~ n.s %}@{% endfor %}",
}


@pytest.mark.parametrize("name", RUNAWAYS)
@pytest.mark.slow
def test_a_runaway_template_is_refused_at_its_line(name):
    with pytest.raises(SourceError, match=r"^a\.md:2: .*(over|too large)"):
        Templates({}).expand("\n" + RUNAWAYS[name], "a.md", {})


def test_loops_still_know_their_length_and_take_generators():
    text = "@{% for a in range(9) | select('odd') %}@{{ a * 2 ** 2 }}/@{{ loop.length }} @{% endfor %}"
    assert Templates({}).expand(text, "a.md", {}) == [(1, "4/4 12/4 20/4 28/4 ")]

"""Tell which exercise of one variant is which of another, so that results count it once."""

from collections.abc import Sequence


def names_as_in(first: Sequence[str], other: Sequence[str]) -> list[str]:
    """Give the other variant's exercises the names that they have in the first. Any that it lacks keep their own.

    Headings may name the language. So those that differ are paired in order, if both variants have as many of them.
    """
    theirs = [name for name in first if name not in other]
    own = [name for name in other if name not in first]
    renamed = dict(zip(own, theirs, strict=True)) if len(own) == len(theirs) else {}
    return [renamed.get(name, name) for name in other]

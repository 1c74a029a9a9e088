import pytest
from support import cell, front


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lessons", "rounds"),
    [pytest.param(16, 1, marks=pytest.mark.thorough), pytest.param(100, 5, marks=pytest.mark.stress)],
)
def test_sixteen_at_once_give_no_spurious_failure(book, lessons, rounds):
    book.lessons(
        **{f"n{n}": front("timeout: 60s") + cell(f"print({n})") + cell(f"!echo {n} | cat") for n in range(lessons)}
    )
    for _ in range(rounds):
        assert f"{lessons} passed" in book("run", "-j", "16", "--force").text
        assert [book.printed(f"n{n}") for n in range(lessons)] == [f"{n}\n{n}\n" for n in range(lessons)]

"""How often drift is reported, on simulated nights of this course's figures."""

import random

import pytest
from made_up_nights import STEADY, Nights
from support import IS_THOROUGH, REPOSITORY

from bootcamp_build.history.shifts import find_shift
from bootcamp_build.model.recording import Recording


@pytest.fixture(scope="module")
def results():
    files = sorted(REPOSITORY.glob("labs/*/*.recording.json"))
    return [Recording.model_validate_json(path.read_bytes()).result for path in files]


def steady_figures(nights):
    claims = {(each.id, name): claim for each in nights.results for name, claim in each.measured.items()}
    return [key for key, claim in claims.items() if nights.noise[key] <= STEADY and not claim.is_near_zero(claim.value)]


@pytest.mark.slow
def test_the_whole_course_gives_at_most_one_false_alarm_in_thirty_nights(results):
    courses = [Nights(results, seed) for seed in range(12 if IS_THOROUGH else 4)]
    alarms = [each for nights in courses for _ in range(120) for each in nights.add()]
    assert len(courses[0].noise) > 130
    assert len(alarms) <= 120 * len(courses) / 30, alarms


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_step_of_a_tenth_in_a_steady_figure_is_found_within_three_nights_and_dated(results, factor):
    nights = Nights(results, seed=7)
    for _ in range(30):
        nights.add()
    stepped = dict.fromkeys(steady_figures(nights), factor)
    found = {key: each for _ in range(3) for key, each in nights.add(stepped, driver="590.2").items() if key in stepped}
    # An odd night among those three, or just before them, delays a few.
    assert len(found) >= 0.95 * len(stepped) > 50
    dated = [each for each in found.values() if (each.kind, each.began) == ("step", "2026-01-31")]
    assert len(dated) >= 0.9 * len(found)
    assert {tuple(each.changes) for each in dated} == {("driver 580.1 -> 590.2",)}
    later = [key for _ in range(20) for key in nights.add(stepped, driver="590.2") if key in stepped]
    assert sorted([*found, *later]) == sorted(stepped)


def noisy(values, seed=0):
    chance = random.Random(seed)
    return [each * chance.gauss(1, 0.01) for each in values]


def first_shift(values):
    shifts = ((count, find_shift(values[:count])) for count in range(1, len(values) + 1))
    return next(((count, shift) for count, shift in shifts if shift), (None, None))


def test_a_figure_that_falls_from_its_first_night_is_found_on_the_fifth():
    count, shift = first_shift([100 * 0.93**night for night in range(10)])
    assert (count, shift.kind, shift.began) == (5, "slide", 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_slow_slide_is_found_before_it_has_cost_an_eighth(seed):
    values = noisy([100] * 40 + [100 - 0.3 * night for night in range(1, 80)], seed)
    count, shift = first_shift(values)
    assert (shift.kind, 0.3 * (count - 40) < 12.5, abs(shift.began - 40) <= 6) == ("slide", True, True)


@pytest.mark.parametrize(
    "values",
    [
        noisy([100] * 20 + [50] + [100] * 20),
        [100, 140] * 20,
        [0.0] * 20,
        noisy([100] * 20 + [103] * 20),
    ],
    ids=["one odd night", "two hosts in turn", "zero", "a small step"],
)
def test_these_are_no_change(values):
    assert first_shift(values) == (None, None)


def test_a_count_that_leaves_zero_is_a_step():
    assert first_shift([0, 0, 0, 0, 3, 3])[1] == ("step", 4, 0, 3)


def test_a_step_on_the_third_night_is_found_on_the_fifth():
    assert first_shift([100, 100, 50, 50, 50]) == (5, ("step", 2, 100, 50))

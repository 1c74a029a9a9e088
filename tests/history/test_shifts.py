"""How often drift is reported, on simulated nights of this course's figures."""

import random

import pytest
from made_up_nights import STEADY, Nights
from support import REPOSITORY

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
@pytest.mark.thorough
def test_the_whole_course_gives_at_most_one_false_alarm_in_thirty_nights(results):
    courses = [Nights(results, seed) for seed in range(12)]
    alarms = [each for nights in courses for _ in range(120) for each in nights.add()]
    assert len(courses[0].noise) > 130
    assert len(alarms) <= 120 * len(courses) / 30, alarms


def stepped_course(results, seed, factor):
    """Return the steady figures, what three nights after their step find, and the figures that later nights find."""
    nights = Nights(results, seed)
    for _ in range(30):
        nights.add()
    stepped = dict.fromkeys(steady_figures(nights), factor)
    found = {key: each for _ in range(3) for key, each in nights.add(stepped, driver="590.2").items() if key in stepped}
    later = [key for _ in range(20) for key in nights.add(stepped, driver="590.2") if key in stepped]
    return stepped, found, later


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_step_of_a_tenth_in_a_steady_figure_is_found_within_three_nights_and_dated(results, factor):
    # With one history, a new figure in the course could turn the verdict by chance.
    courses = [stepped_course(results, seed, factor) for seed in range(4)]
    steps = sum(len(stepped) for stepped, _, _ in courses)
    prompt = [each for _, found, _ in courses for each in found.values()]
    # An odd night among those three, or just before them, delays a few.
    assert len(prompt) >= 0.95 * steps > 200
    dated = [each for each in prompt if (each.kind, each.began) == ("step", "2026-01-31")]
    assert len(dated) >= 0.9 * len(prompt)
    assert {tuple(each.changes) for each in dated} == {("driver 580.1 -> 590.2",)}
    assert all({*found, *later} == set(stepped) for stepped, found, later in courses)
    # A step is reported once. A second report is a false alarm, and as rare as those.
    assert len(prompt) + sum(len(later) for _, _, later in courses) <= 1.01 * steps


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
        noisy([100] * 20 + [75, 60] + [100] * 20),
        [100, 140] * 20,
        [0.0] * 20,
        noisy([100] * 20 + [103] * 20),
    ],
    ids=["one odd night", "two odd nights", "two hosts in turn", "zero", "a small step"],
)
def test_these_are_no_change(values):
    assert first_shift(values) == (None, None)


def test_a_count_that_leaves_zero_is_a_step():
    assert first_shift([0, 0, 0, 0, 3, 3])[1] == ("step", 4, 0, 3)


def test_a_step_on_the_third_night_is_found_on_the_fifth():
    assert first_shift([100, 100, 50, 50, 50]) == (5, ("step", 2, 100, 50))


def test_two_odd_nights_in_the_past_do_not_hide_a_step():
    past = [100] * 8 + [130] + [100] * 10 + [70] + [100] * 10
    count, shift = first_shift(noisy(past + [90] * 5))
    assert (count <= 33, shift.began) == (True, 30)


@pytest.mark.parametrize("odd_night", [0, 1, 15, 27])
def test_one_very_odd_night_does_not_hide_a_later_step(odd_night):
    values = noisy([100] * 30 + [110] * 3)
    values[odd_night] = 300
    shift = find_shift(values)
    assert (shift.before, shift.after) == pytest.approx((100, 110), rel=0.02)

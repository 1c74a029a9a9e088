"""The checks of lab4 that run in the notebook accept other right answers, and name likely mistakes."""

from functools import partial
from itertools import product
from statistics import mean, median, median_low, mode

import numpy as np
import pytest
from lab_sources import import_from_lab

pytestmark = pytest.mark.slow
stragglers, network, culprits, planning = (
    import_from_lab("lab4", f"src.checks.{name}") for name in ("stragglers", "network", "culprits", "planning")
)


def by_own_work(ms, typical=median, choose=max, against=min):
    own = [{phase: typical(each[phase]) for phase in ("load", "compute")} for each in ms]
    rank = own.index(choose(own, key=lambda each: sum(each.values())))
    return rank, max(own[0], key=lambda phase: own[rank][phase] - against(each[phase] for each in own))


def by_vote(ms):
    rank = mode(np.argmin([each["exchange"] for each in ms], axis=0))
    ratios = {phase: median_low(ms[rank][phase]) / median_low(ms[rank - 1][phase]) for phase in ("load", "compute")}
    return rank, max(ratios, key=ratios.get)


def greedy(sizes, ranks, order=lambda sizes: np.argsort(sizes)[::-1]):
    hands = [[] for _ in range(ranks)]
    for file in order(sizes):
        min(hands, key=lambda hand: sum(sizes[each] for each in hand)).append(file)
    return hands


def first_fit(sizes, ranks):
    for cap in range(max(sizes), sum(sizes) + 1):
        hands = [[] for _ in range(ranks)]
        for file in np.argsort(sizes)[::-1]:
            next((hand for hand in hands if sum(sizes[each] for each in [*hand, file]) <= cap), []).append(file)
        if sum(map(len, hands)) == len(sizes):
            return hands
    raise ValueError


def ring(size, n, link):
    return sum(link[0] + size / n / link[1] for _ in range(2 * n - 2))


def cluster(size, nodes, per_node, inside, between, cards, share=lambda per_node, cards: cards):
    return ring(size, per_node, inside) + ring(size / share(per_node, cards), nodes, between)


def in_one_formula(size, nodes, per_node, inside, between, cards):
    latency = 2 * (per_node - 1) * inside[0] + 2 * (nodes - 1) * between[0]
    return latency + 2 * size * ((1 - 1 / per_node) / inside[1] + (1 - 1 / nodes) / (cards * between[1]))


def least_squares(sizes, seconds, n, is_relative=True, steps=lambda n: 2 * (n - 1)):
    weights = 1 / seconds if is_relative else np.ones(len(sizes))
    terms = steps(n) * np.stack([weights, weights * sizes / n], 1)
    latency, per_byte = np.linalg.lstsq(terms, seconds * weights, rcond=None)[0]
    return latency, 1 / per_byte


def from_the_ends(sizes, seconds, n):
    return seconds[0] / (2 * n - 2), sizes[-1] / n / ((seconds[-1] - seconds[0]) / (2 * n - 2))


def by_search(gpus, hours, saving, redone=0.5, hour=3600):
    return min(np.geomspace(1, 1e7, 2000), key=lambda each: saving / each + redone * each * gpus / (hour * hours))


def by_counting(records, describe=str, usual=mode, start=max):
    for number in range(start(own[0].number for own in records), 100):
        made = [[describe(call) for call in own if call.number == number] for own in records]
        if made.count(made[0]) < len(made):
            return next(rank for rank, each in enumerate(made) if str(each) != usual(map(str, made))), number
    return None


def by_pairs(records):
    start = max(own[0].number for own in records)
    tails = [[call for call in own if call.number >= start] + [None] for own in records]
    for offset, calls in enumerate(zip(*tails, strict=False)):
        if alone := [rank for rank, call in enumerate(calls) if calls.count(call) == 1]:
            return [alone[0], start + offset]
    return None


def every_triple(config, weights, gpus, per_node, memory, each=lambda d: 8 + 8 / d, fits=lambda t, node: node % t == 0):
    return [
        (t, p, d)
        for t, p, d in product(range(1, gpus + 1), repeat=3)
        if t * p * d == gpus and config.heads % t == config.layers % p == 0 and fits(t, per_node)
        if weights * each(d) <= memory * t * p
    ]


def by_copies(config, weights, gpus, per_node, memory):
    for d, t in product(range(1, gpus + 1), range(1, np.gcd(config.heads, per_node) + 1)):
        p, rest = divmod(gpus, d * t)
        is_even = not (rest or config.heads % t or per_node % t or config.layers % p)
        if is_even and 8 * weights * (d + 1) / gpus <= memory:
            yield [t, p, d]


check_cluster = partial(network.cluster, ring)


@pytest.mark.parametrize(
    ("check", "answer"),
    [
        (stragglers.straggler, by_own_work),
        (stragglers.straggler, by_vote),
        (stragglers.dealing, greedy),
        (stragglers.dealing, first_fit),
        (check_cluster, cluster),
        (check_cluster, in_one_formula),
        (network.fitting, least_squares),
        (network.fitting, from_the_ends),
        (planning.interval, by_search),
        (planning.interval, lambda gpus, hours, saving: 3600 * (2 * saving / 3600 * hours / gpus) ** 0.5 - saving),
        (culprits.judge, by_counting),
        (culprits.judge, by_pairs),
        (planning.layouts, every_triple),
        (planning.layouts, by_copies),
    ],
)
def test_a_right_answer_passes(check, answer, capsys):
    check(answer)
    assert capsys.readouterr().out == "Correct.\n"


@pytest.mark.parametrize(
    ("check", "answer", "message"),
    [
        (stragglers.straggler, partial(by_own_work, choose=min), "only waits"),
        (stragglers.straggler, partial(by_own_work, typical=mean), "just once"),
        (stragglers.straggler, partial(by_own_work, typical=lambda times: times[0]), "a typical step"),
        (stragglers.straggler, partial(by_own_work, typical=lambda times: times[-1]), "a typical step"),
        (stragglers.straggler, partial(by_own_work, against=lambda _: 0), "Compare it with theirs"),
        (stragglers.dealing, lambda sizes, n: [range(rank, len(sizes), n) for rank in range(n)], "One rank gets"),
        (stragglers.dealing, partial(greedy, order=np.argsort), "Large files first"),
        (stragglers.dealing, lambda sizes, n: [sizes[rank::n] for rank in range(n)], "by its index"),
        (network.ring, lambda size, n, link: link[0] + 2 * size / link[1], "at every step"),
        (network.ring, lambda size, n, link: ring(size * n, n, link), "one n-th"),
        (check_cluster, partial(cluster, share=lambda per_node, cards: 1), "a card carries one piece"),
        (check_cluster, partial(cluster, share=lambda per_node, cards: per_node), "With one card"),
        (network.fitting, partial(least_squares, is_relative=False), "relative errors"),
        (network.fitting, partial(least_squares, steps=lambda n: 1), "Count the steps"),
        (network.fitting, lambda *given: (1, 1 / least_squares(*given)[1]), "its inverse"),
        (planning.interval, partial(by_search, hour=1), "in hours"),
        (planning.interval, partial(by_search, redone=1), "half an interval"),
        (planning.interval, lambda gpus, *rest: by_search(1, *rest), "any one of its GPUs"),
        (culprits.judge, partial(by_counting, usual=next), "Rank 0 can be"),
        (culprits.judge, partial(by_counting, describe=lambda call: call.name), "another shape"),
        (culprits.judge, partial(by_counting, start=min), "begin at different numbers"),
        (planning.layouts, partial(every_triple, each=lambda d: 16 / d), "would not fit"),
        (planning.layouts, partial(every_triple, each=lambda d: 16), "More would fit"),
        (planning.layouts, partial(every_triple, fits=lambda t, node: True), "inside one node"),
    ],
)
def test_a_mistake_is_named(check, answer, message):
    with pytest.raises(AssertionError, match=message):
        check(answer)

"""The checks of the lesson on scaling."""

from collections.abc import Callable
from math import isclose

import numpy as np


def ring(ring_seconds: Callable) -> None:
    assert isclose(ring_seconds(0, 5, (1e-3, 1e9)), 8e-3), "An empty message still pays the latency, at every step."
    assert isclose(ring_seconds(4e9, 4, (0, 1e9)), 6), "Each step carries one n-th of the message."
    assert isclose(ring_seconds(2e9, 2, (1, 1e9)), 4), "Add the two costs."


def cluster(ring_seconds: Callable, cluster_seconds: Callable) -> None:
    ring(ring_seconds)
    free, slow = (0, float("inf")), (0, 1e9)
    assert isclose(cluster_seconds(8e9, 1, 4, free, slow, 4), 0), "One node needs no network."
    assert isclose(cluster_seconds(8e9, 2, 4, slow, free, 4), 12), "Inside a node, the whole message goes round a ring."
    assert isclose(cluster_seconds(8e9, 2, 4, free, slow, 4), 2), "With a card for each GPU, a card carries one piece."
    assert isclose(cluster_seconds(8e9, 2, 4, free, slow, 1), 8), "With one card, that card carries all the pieces."
    assert isclose(cluster_seconds(8e9, 2, 4, slow, slow, 4), 14), "One level follows the other, so add their times."
    assert isclose(cluster_seconds(0, 3, 4, (1, 1), (10, 1), 2), 46), (
        "The rails work at once, so pay their latency once."
    )
    print("Correct.")


def fitting(fit: Callable) -> None:
    sizes = 4.0 ** np.arange(5, 16)
    for n, latency, bandwidth in ((4, 2e-5, 1e10), (8, 1e-3, 2e8)):
        exact = 2 * (n - 1) * (latency + sizes / n / bandwidth)
        found = tuple(map(float, fit(sizes, exact, n)))
        assert not isclose(found[1], 1 / bandwidth, rel_tol=0.2), "That is the time for a byte. Return its inverse."
        assert isclose(found[0], latency, rel_tol=0.15), (
            f"The latency is {found[0]:.2g}, not {latency:g}. Count the steps."
        )
        assert isclose(found[1], bandwidth, rel_tol=0.15), (
            "The bandwidth is wrong. A step carries one n-th of a message."
        )
        found = fit(sizes, exact * (1 + 0.08 * (-1) ** np.arange(len(sizes))), n)
        is_near = np.allclose(found, (latency, bandwidth), rtol=0.25, atol=0)
        assert is_near, "With 8% of noise the fit is far off. Use relative errors: divide each by its measured time."
    print("Correct.")

"""The notebooks' plots."""

from itertools import pairwise

import pytest
from matplotlib import pyplot

from bootcamp_build.labkit import plots

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("points", "labelled"), [(3, 3), (11, 11), (19, 10)])
def test_the_labels_of_a_logarithmic_axis_do_not_overlap(points, labelled, monkeypatch):
    monkeypatch.setattr(plots, "show", lambda: None)
    sizes = [2**power for power in range(points)]
    plots.lines(sizes, {"time": sizes}, "Title", "size", "ms", log="x")
    figure = pyplot.gcf()
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    pyplot.close(figure)
    assert len(boxes) == labelled
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))

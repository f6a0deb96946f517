from itertools import pairwise

import pytest

from nearfit.presentation.plots.canvas import new_figure, tick_labels


@pytest.mark.parametrize(
    ("ticks", "labels"),
    [
        ([0, 5e5, 1e6], "0 0.5M 1.0M"),
        ([-2e4, 0, 2e4], "-20k 0 20k"),
        ([1e9, 2e9], "1B 2B"),
        ([1990, 2000], "1990 2000"),
        ([1_000_001, 1_000_002], "1,000,001 1,000,002"),
        ([0, 0.05, 0.1], "0.00 0.05 0.10"),
        ([0, 2e-7], "0 2e-07"),
    ],
)
def test_labels_are_short_and_need_no_offset(ticks, labels):
    assert tick_labels(ticks) == labels.split()


@pytest.mark.parametrize("limits", [(0, 755_000), (1.7e9, 1.7e9 + 700), (-3e200, 1e201)])
def test_labels_do_not_overlap(limits):
    figure, ((axes,),) = new_figure(size=(3, 2))
    axes.set_xlim(limits)
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert len(boxes) > 1 and all(a.x1 < b.x0 for a, b in pairwise(boxes))
    assert not axes.xaxis.get_offset_text().get_text()

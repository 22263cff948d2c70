"""Branch and bound inspects no more boxes than it is given, and loses none."""

import numpy as np
import pytest

import widenet as wn
from widenet.core.extension import native
from widenet.core.inclusions import evaluator_of, inclusion_of

WAVE = wn.shallow([[1.0, 2.0]], 0, [1.0], activation="sin")


@pytest.mark.parametrize("budget", [1, 2, 3, 4, 9, 10, 101, 500])
def test_certify_keeps_to_max_boxes(budget):
    result = wn.certify(WAVE, lambda x, y: np.sin(x + 2 * y), [(0, 90)] * 2, 1e-9, max_boxes=budget)
    assert (result.status, result.boxes) == ("undecided", budget)


@pytest.mark.parametrize("step", [1, 2, 3])
@pytest.mark.parametrize("centre", [0.1, 0.4, 0.6, 0.9])
def test_a_range_in_small_steps_stays_sound_and_ends_tight(centre, step):
    # A narrow tent of height 1, whose plain enclosure is far wider.
    tent = wn.shallow([[100.0]] * 3, np.array([1, 0, -1]) - 100 * centre, [1, -2, 1], 0, "relu")
    search = native.BranchAndBound(
        evaluator_of(tent), inclusion_of(tent), None, [(0, 1)], None, [], [], [], 1
    )
    for _ in range(200):
        before = search.inspected
        search.advance(step, 1)
        [(low, high)] = search.bounds()
        assert search.inspected <= before + step and low <= 0 and high >= 1
    assert search.urgency <= 1 and low > -0.01 and high < 1.01

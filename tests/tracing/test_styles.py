import itertools

import numpy as np
import pytest

import widenet as wn
from tests.oracles.styles import STYLES
from widenet.problem.target import Target
from widenet.tracing.formula import trace
from widenet.verify.proof import prove_guards


@pytest.mark.parametrize("name", STYLES)
def test_the_formula_is_what_the_function_computes(name):
    f, box, vectorized = STYLES[name]
    target = Target(f, domain := wn.Domain(box), vectorized)
    formula = trace(target)
    # Eighths of each side include the ends, and most of the thresholds.
    grid = [*itertools.product(*(np.linspace(*side, 8 + (side[0] != 0.25)) for side in box))]
    points = np.vstack([grid, np.random.default_rng(0).uniform(*np.transpose(box), (20, len(box)))])
    assert prove_guards(formula, domain, points) is None
    for end in np.moveaxis(formula.inclusion.at_points(points), -1, 0):
        np.testing.assert_allclose(end, target(points), rtol=0, atol=1e-12)

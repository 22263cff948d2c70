"""Gradient-enhanced kriging, against differences of the kernel for values alone."""

from dataclasses import replace

import numpy as np
import pytest

from widenet.solvers.covariance import Kernel
from widenet.solvers.process import Link, Process
from widenet.solvers.slopes import Slopes, with_gradient

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(-1, 1, (7, 3))
VALUES, JACOBIANS = np.exp(POINTS.sum(axis=1, keepdims=True)), RNG.normal(size=(7, 1, 3))
SLOPES = Slopes.chosen(JACOBIANS, 14)
BLOCKS = {
    name: RNG.uniform(-1, -0.2, 3) for name in ("scales", "warps", "bends", "effects", "decays")
}
BLOCKS |= {name: RNG.uniform(-3, -2, 1) for name in ("offset", "trend", "noise", "slope_noise")}
BLOCKS |= {"rough": np.array([-1, 0.3]), "ridges": RNG.normal(size=(1, 3))}
KERNEL = Kernel(BLOCKS, 4, np.array([[[0, 1], [2, 2]]]))


def test_the_covariance_of_slopes_is_that_of_differences():
    moves, at = 1e-5 * np.eye(3)[SLOPES.axis], POINTS[SLOPES.at]
    features = KERNEL.features(np.vstack([POINTS, at + moves, at - moves]))
    weights = np.eye(21, 35) - np.eye(21, 35, 14) * (np.arange(21) >= 7)[:, None]
    weights[7:] /= 2e-5
    expected = weights @ KERNEL.between(features, features) @ weights.T
    noises = np.exp(np.repeat([BLOCKS["noise"], BLOCKS["slope_noise"]], [7, 14]))
    expected *= 1 + np.diag(noises)
    np.testing.assert_allclose(with_gradient(KERNEL, POINTS, SLOPES)[0], expected, atol=2e-4)


@pytest.mark.parametrize("name", BLOCKS)
def test_the_gradient_for_each_block_matches_differences(name):
    outer = np.cov(np.random.default_rng(1).normal(size=(21, 4)))
    move = 1e-4 * np.random.default_rng(2).normal(size=BLOCKS[name].shape)
    up, down = (
        with_gradient(replace(KERNEL, blocks=BLOCKS | {name: BLOCKS[name] + x}), POINTS, SLOPES)[0]
        for x in (move, -move)
    )
    found = with_gradient(KERNEL, POINTS, SLOPES)[1](outer.copy())[name]
    assert np.vdot(found, move) == pytest.approx(np.vdot(outer, up - down) / 2, rel=1e-3)


def test_a_value_is_left_out_together_with_its_slopes():
    link = Link.fitted(VALUES, np.array([0]), is_log=True)
    kept = SLOPES.at < 6
    others = Slopes(SLOPES.at[kept], SLOPES.axis[kept], SLOPES.rates[kept])
    expected = VALUES[6] - Process(KERNEL, link, POINTS[:6], VALUES[:6], others).mean(POINTS[6:])[0]
    np.testing.assert_allclose(
        Process(KERNEL, link, POINTS, VALUES, SLOPES).residuals[6], expected, rtol=1e-6
    )

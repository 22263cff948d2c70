"""Steps, growth and pruning of deep fits, on targets that a known network makes."""

from itertools import pairwise

import numpy as np

from widenet.solvers.least_squares import LeastSquares
from widenet.solvers.reshaping import narrow, widen
from widenet.solvers.weights import FitWeights, HiddenLayer


def random_weights(sizes, rng):
    arrays = [rng.normal(size=(h, k + 1)) * 0.7 for k, h in pairwise(sizes)]
    layers = tuple(HiddenLayer("tanh", each, np.ones(each.shape, bool)) for each in arrays)
    return FitWeights.of(layers, rng.normal(size=(sizes[-1] + 1, 1)))


def fit_from(start, teacher, rng, corrections=8, ridge=1e-12):
    fit, points = LeastSquares(start, rng, corrections), rng.uniform(-1, 1, (500, 3))
    fit.set_rows(points, teacher(points), np.ones(500), ridge)
    return fit


def test_corrected_steps_go_further_down_a_curved_valley():
    gains = []
    for seed in range(5):
        losses = []
        for corrections in 0, 8:
            rng = np.random.default_rng(seed)
            teacher, start = (random_weights([3, 5, 4], rng) for _ in range(2))
            fit = fit_from(start, teacher, rng, corrections)
            for _ in range(60):
                assert fit.refine() >= 0
            losses.append(fit.loss)
        gains.append(losses[0] / losses[1])
    assert np.median(gains) > 2


def test_a_redundant_inner_neuron_is_dropped_at_no_cost():
    rng = np.random.default_rng(0)
    teacher = random_weights([3, 5, 4], rng)
    teacher.inner[0].weights[3] = -teacher.inner[0].weights[1]
    fit = fit_from(teacher, teacher, rng)
    narrow(fit, 1)
    assert [len(layer.weights) for layer in fit.weights.layers] == [4, 4]
    fresh = rng.uniform(-1, 1, (100, 3))
    np.testing.assert_allclose(fit.weights(fresh), teacher(fresh), atol=1e-8)


def test_the_layer_that_is_short_of_neurons_gets_them():
    rng = np.random.default_rng(1)
    fit = fit_from(random_weights([3, 1, 6], rng), random_weights([3, 3, 2], rng), rng, ridge=1e-4)
    for _ in range(20):
        fit.refine()
    before = fit.loss
    widen(fit, 20, 2, True, rng)
    assert [len(layer.weights) for layer in fit.weights.layers] == [3, 6]
    np.testing.assert_allclose(fit.loss, before, rtol=1e-3)
    for _ in range(20):
        fit.refine()
    assert fit.loss < before / 100

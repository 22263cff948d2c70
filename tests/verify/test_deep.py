"""Proofs of deep networks take few boxes, since a box's polynomial is bounded tightly."""

import itertools

import numpy as np
import pytest
from numpy.polynomial import Polynomial

import widenet as wn


def constant(value, inputs):
    """Its smooth neuron gets it a high order."""
    return wn.shallow(np.zeros((1, inputs)), 0, [0.0], value, "tanh")


def chebyshev(x):
    """The polynomial of degree 5, whose range is 1 and whose coefficients add up to 41 in size."""
    return ((16 * x * x - 20) * x * x + 5) * x


def test_one_box_bounds_several_waves():
    result = wn.certify(constant(0, 1), chebyshev, (-1, 1), 1.05, max_boxes=1)
    assert result.status == "proved" and 1 <= result.bound < 1.02


@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_bounds_on_sums_of_polynomials_hold_and_are_tight(inputs):
    rng = np.random.default_rng(inputs)
    for _ in range(20):
        # The highest degrees are small enough to be dropped, and are not nothing.
        parts = rng.normal(size=(inputs, 7)) * [1, 1, 1, 1, *10 ** rng.uniform(-4, -2, 3)]
        values = [
            p(np.append(p.deriv().roots().real, [-1, 1]).clip(-1, 1))
            for p in map(Polynomial, parts)
        ]
        largest = max(sum(map(max, values)), -sum(map(min, values)))

        def f(X, parts=parts):
            X = X.reshape(len(X), inputs)
            return sum((parts[:, k] * X**k).sum(axis=1) for k in range(7))

        result = wn.certify(constant(0, inputs), f, [(-1, 1)] * inputs, 1.1 * largest)
        assert result.status == "proved" and result.boxes < 20
        assert largest * (1 - 1e-14) <= result.bound < 1.04 * largest


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_a_tight_relative_bound_gives_a_tight_absolute_one(size):
    def f(x):
        return size * (1 + 1e-4 * chebyshev(x))

    result = wn.certify(constant(size, 1), f, (-1, 1), wn.relative(1.1e-4), max_boxes=1)
    assert result.status == "proved" and 1e-4 <= result.bound / size < 1.1e-4


def test_three_layers_with_three_inputs_to_six_digits():
    rng = np.random.default_rng(0)
    sizes = [3, 9, 7, 6]
    hidden = [
        wn.Dense(rng.normal(size=(m, d)) / d**0.5, rng.normal(size=m) / 2, "tanh")
        for d, m in itertools.pairwise(sizes)
    ]
    readout = rng.normal(size=(1, 6))
    network, other = (wn.Network([*hidden, wn.Dense(readout, b)]) for b in (0, 5e-7))
    results = []
    for threads in 1, 3:
        wn.set_num_threads(threads)
        results.append(wn.certify(network, other, [(-1, 1)] * 3, 1e-6, max_boxes=3000))
    assert vars(results[0]) == vars(results[1])
    assert results[0].status == "proved" and results[0].bound >= 5e-7

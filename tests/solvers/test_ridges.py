"""Neurons that span a sparse polynomial."""

import numpy as np

from widenet.solvers.ridges import ridge_neurons

# Legendre terms that hold x0^2 x1, x1 x2 x3 and x4^4.
TERMS = np.array([[[0, 2], [1, 1], [0, 0]], [[1, 1], [2, 1], [3, 1]], [[4, 4], [0, 0], [0, 0]]])


def test_the_terms_and_their_divisors_are_in_the_span():
    hidden = ridge_neurons(TERMS, 5, "tanh", 300)
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 5))
    a, b, c, d, e = X.T
    y = a**2 * b + b * c * d - e**4 + a * b + c * d + a**2 + d
    features = np.column_stack([np.ones(len(X)), np.tanh(X @ hidden[:, :-1].T + hidden[:, -1])])
    readout = np.linalg.lstsq(features[:1000], y[:1000], rcond=1e-15)[0]
    assert len(hidden) <= 300 and np.abs(features @ readout - y).max() < 1e-8


def test_there_are_none_without_room_or_a_bend():
    assert not len(ridge_neurons(TERMS, 5, "tanh", 20))
    assert not len(ridge_neurons(TERMS, 5, "relu", 300))

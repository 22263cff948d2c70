"""Claims from stored samples that do not cover the domain."""

import numpy as np
import pytest

import widenet as wn

GRID = np.stack(np.meshgrid(*[np.linspace(0, 1, 41)] * 2), -1).reshape(-1, 2)


def wave(X):
    return np.exp(2 * X[:, 0]) * np.sin(2 * X[:, 1] + 1)


def pole(X):
    return 1 / (0.1 + X.sum(axis=1))


def hinge(X):
    return X[:, 1] + 5 * np.maximum(X[:, 0] - 0.6, 0) ** 2


def stored(f, rows, low, high, d=2):
    samples, X = wn.Samples(), np.random.default_rng(0).uniform(low, high, (rows, d))
    samples.add(X, f(X))
    return samples


def build(f, samples, tol, budget, d=2):
    return wn.approximate(f, [(0, 1)] * d, tol, samples=samples, max_calls=budget, prove=False)


@pytest.mark.parametrize("f", [wave, hinge])
def test_the_rest_of_the_domain_is_called_once(f):
    samples = stored(f, 40, 0, 0.4)
    model, count = build(f, samples, 0.1, 150), len(samples)
    assert np.abs(model(GRID) - f(GRID)).max() <= model.error <= 0.1
    build(f, samples, 0.1, 150)
    assert len(samples) == count


@pytest.mark.parametrize(
    ("f", "rows", "low", "high"), [(pole, 50, 0.5, 1), (hinge, 50, 0, 0.4), (pole, 1100, 0.5, 1)]
)
def test_no_tolerance_is_met_where_nothing_was_seen(f, rows, low, high):
    samples = stored(f, rows, low, high)
    with pytest.raises(wn.ToleranceError, match="part of the domain unseen") as caught:
        build(f, samples, 1e3, rows)
    assert "unseen" in caught.value.best.note


def test_random_rows_do_not_bound_a_peak_in_a_corner():
    def peak(X):
        return (1 + X.sum(axis=1)) ** -7.0

    with pytest.raises(wn.ToleranceError) as caught:
        build(peak, stored(peak, 50, 0, 1, 6), 1e-6, 50, 6)
    best = caught.value.best
    assert abs(best(np.zeros((1, 6)))[0] - 1) <= best.error and not best.note

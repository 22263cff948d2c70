"""Measured claims when f may be called only a few times."""

import itertools

import numpy as np
import pytest

import widenet as wn


def corner_peak(X):
    return (1 + X @ np.linspace(0.2, 0.4, X.shape[1])) ** -(X.shape[1] + 1.0)


def ripple(X):
    return np.cos(1 + X @ np.linspace(-2, 3, X.shape[1]))


def bump(X):
    return np.exp(-4 * np.square(X - 0.4).sum(axis=1))


def cone(X):
    return np.linalg.norm(X - [0.3, 0.5, 0.7], axis=1)


def best_within(budget, f, d, **options):
    try:
        return wn.approximate(f, [(0, 1)] * d, max_calls=budget, **options)
    except wn.ToleranceError as error:
        return error.best


@pytest.mark.parametrize(
    ("f", "d", "budget"),
    [(corner_peak, 6, 60), (corner_peak, 3, 2500), (ripple, 2, 40), (bump, 6, 60), (bump, 3, 2500)],
)
def test_the_claim_covers_the_corners_and_faces(f, d, budget):
    model = best_within(budget, f, d, rtol=0.05, prove=False)
    X = np.random.default_rng(0).uniform(-0.5, 1.5, (20_000, d)).clip(0, 1)
    X = np.vstack([X, list(itertools.product([0, 1], repeat=d))])
    assert np.abs(model(X) - f(X)).max() <= model.error
    assert model.calls <= budget


def test_a_neuron_that_cuts_off_a_corner_hides_no_large_error():
    def wave(X):
        return np.cos(2 + 9 * X.mean(axis=1))

    ratios = []
    for d in 2, 3:
        model = best_within(60, wave, d, rtol=1e-3, prove=False)
        X = np.linspace(0, 1, 2000)[:, None].repeat(d, axis=1)
        ratios.append(np.abs(model(X) - wave(X)).max() / model.error)
    assert max(ratios) < 1


def test_an_easy_function_is_still_met():
    model = wn.approximate(lambda x, y: np.exp(x) + y, [(0, 1)] * 2, 1e-2, max_calls=100)
    assert model.guarantee == "proved"
    assert wn.approximate(np.sin, (0, 3), 1e-2, max_calls=60, prove=False).error <= 1e-2


def test_each_output_is_measured_on_its_own_scale():
    def f(X):
        return np.column_stack([1e6 * X[:, 0], np.full(len(X), 2.0), 1e-6 * np.sin(X.sum(axis=1))])

    model = wn.approximate(f, [(0, 1)] * 2, rtol=0.05, max_calls=300, prove=False)
    X = np.random.default_rng(0).random((5000, 2))
    assert (np.abs(model(X) - f(X)).max(axis=0) <= [5e4, 0.1, 5e-8]).all()


@pytest.mark.parametrize(("activation", "d"), [("tanh", 1), ("relu", 1), ("relu", 2), ("tanh", 30)])
def test_the_smallest_budget_with_a_constant(activation, d):
    model = best_within(20, lambda X: np.full(len(X), 3.0), d, tol=1e-6, activation=activation)
    assert model.error <= 1e-6 and model.calls <= 20


def test_a_peak_at_the_centre_of_many_inputs_is_seen():
    def peak(X):
        return np.exp(-4 * np.square(X - 0.5).sum(axis=1))

    model = best_within(100, peak, 30, tol=0.05, prove=False, activation="tanh", max_width=32)
    X = 0.5 + np.linspace(-0.5, 0.5, 101)[:, None] * np.random.default_rng(0).random((101, 30))
    assert np.abs(model(X) - peak(X)).max() <= model.error


def test_a_domain_of_a_few_numbers():
    model = wn.approximate(lambda x: x - 1, (1, 1 + 1e-15), 1e-3, max_calls=50, prove=False)
    assert model.error < 1e-13


@pytest.mark.parametrize(("budget", "prove"), [(20, False), (20, None), (41, None)])
def test_without_a_proof_the_whole_budget_is_used(budget, prove):
    model = best_within(budget, cone, 3, tol=1e-6, prove=prove, max_width=4)
    assert model.calls == len(np.unique(model.samples.X, axis=0)) == budget


def test_the_claim_covers_the_tip_of_a_cone_and_is_near_it():
    model, tip = best_within(40, cone, 3, tol=1e-6), np.array([[0.3, 0.5, 0.7]])
    X = np.vstack([tip, np.random.default_rng(0).uniform(-0.2, 1.2, (20_000, 3)).clip(0, 1)])
    assert model.error / 10 < np.abs(model(X) - cone(X)).max() <= model.error


def test_a_claim_is_not_above_the_range():
    def rough(X):
        return np.sin(40 * X).prod(axis=1) + X[:, 0]

    assert 1 < best_within(40, rough, 2, tol=1e-3).error <= 3


@pytest.mark.parametrize(("d", "rate"), [(3, 25), (3, 12)])
def test_a_model_that_has_learned_nothing_allows_for_values_beyond_its_samples(d, rate):
    def waves(X):
        return np.sin(rate * X + 1).prod(axis=1)

    model = best_within(20, waves, d, tol=1e-6, prove=False)
    X = np.random.default_rng(0).random((50_000, d))
    assert np.abs(model(X) - waves(X)).max() <= model.error <= 2


@pytest.mark.parametrize("budget", [2000, 3000])
def test_a_jump_is_blamed_on_its_own_place(budget):
    options = {"activation": "relu", "prove": False, "max_calls": budget}
    with pytest.raises(wn.ToleranceError, match=r"near 0\.(3|2999)") as caught:
        wn.approximate(lambda x: 1.0 * (x > 0.3), (0, 1), 0.01, **options)
    assert "digits" not in str(caught.value)


def test_knots_leave_room_for_the_doubt():
    options = {"activation": "relu", "prove": False, "max_calls": 1999}
    assert wn.approximate(lambda x: np.sin(20 * x), (0, 1), 1e-3, **options).error <= 1e-3

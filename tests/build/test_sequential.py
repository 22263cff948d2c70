"""The route for a small budget of calls, on each kind of problem that `approximate` takes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import widenet as wn

SQUARE = [(0, 1)] * 2
X = np.random.default_rng(0).uniform(-0.1, 1.1, (4000, 2)).clip(0, 1)


def wave(X):
    return np.sin(3 * X[:, 0] + 1) * np.cos(2 * X[:, 1]) + X[:, 0]


def best(*arguments, **options):
    with pytest.raises(wn.ToleranceError) as caught:
        wn.approximate(*arguments, **options)
    return caught.value.best


def test_it_stops_once_the_tolerance_is_met():
    model = wn.approximate(wave, SQUARE, 1e-2, max_calls=300, prove=False)
    assert np.abs(model(X) - wave(X)).max() <= model.error <= 1e-2
    assert model.calls <= 70 and model.network.widths[0] <= 40


def test_it_beats_a_thin_plate_spline_and_its_weights_suit_float32():
    from scipy.interpolate import RBFInterpolator

    model, points = best(wave, SQUARE, 1e-12, max_calls=32), X[:32]
    spline = RBFInterpolator(points, wave(points))
    assert np.std(model(X) - wave(X)) < np.std(spline(X) - wave(X)) / 5
    assert np.abs(model.network.astype(np.float32)(X) - model(X)).max() < model.error


@pytest.mark.parametrize("activation", ["relu", "sin", "exp"])
def test_activation_dtype_and_width(activation):
    options = {"activation": activation, "dtype": np.float32, "max_width": 12}
    model = best(wave, SQUARE, 1e-6, max_calls=24, **options)
    hidden, _ = model.network.layers
    assert hidden.activation == activation and hidden.shape[0] <= 12
    assert model.network.dtype == np.float32
    assert np.abs(model(X) - wave(X)).max() <= model.error < 1.5


def test_a_relative_tolerance_over_decades_in_a_region():
    def f(x, y):
        assert (x + y <= 2e3).all()
        return np.stack([x**2 / y, np.log(x * y)], axis=-1)

    domain = wn.Domain(
        {"x": (1, 2e3), "y": (1, 2e3)}, log=["x", "y"], where=lambda x, y: x + y <= 2e3
    )
    model = wn.approximate(f, domain, [wn.relative(1e-2), 1e-2], max_calls=80, prove=False)
    points = 1e3**X
    assert (np.abs(model(points) - f(*points.T)) <= model.bound(points)).all()


def test_logarithms_are_tried_unasked_and_a_fixed_input_is_left_alone():
    domain = [(1e-6, 1), (2, 2)]
    model = wn.approximate(lambda x, y: np.sin(np.log(x) / y), domain, 1e-2, max_calls=60)
    x = np.geomspace(1e-6, 1, 1000)
    assert np.abs(model(np.column_stack([x, 0 * x + 2])) - np.sin(np.log(x) / 2)).max() <= 1e-2


def test_earlier_samples_count_toward_the_budget_and_the_fit():
    first = best(wave, SQUARE, 1e-12, max_calls=24)
    second = best(wave, SQUARE, 1e-12, max_calls=48, samples=first.samples)
    assert len(second.samples) <= 48
    assert np.abs(second(X) - wave(X)).max() <= second.error < first.error / 5


@pytest.mark.parametrize("calls", [18, 45])
def test_a_stopped_build_has_a_best_with_a_claim_that_holds(calls):
    seen = []

    def f(point):
        seen.append(point)
        if len(seen) > calls:
            raise KeyboardInterrupt
        return wave(point[None])[0]

    with pytest.raises(KeyboardInterrupt) as caught:
        wn.approximate(f, SQUARE, 1e-12, max_calls=100, vectorized=False, prove=False)
    model = caught.value.best
    assert np.abs(model(X) - wave(X)).max() <= model.error < (2 if calls < 20 else 0.05)


def test_calls_do_not_pile_up_where_f_fails():
    def f(X):
        return np.where(X.sum(axis=1) > 1.4, np.nan, wave(X))

    model = wn.approximate(f, SQUARE, 1e-2, max_calls=120, failures="skip", prove=False)
    assert np.nanmax(np.abs(model(X) - f(X))) <= model.error
    assert len(model.samples.failures) < model.calls / 2


def test_values_that_are_huge_or_span_thirty_decades():
    model = best(lambda X: 1e250 * wave(X), SQUARE, 1e240, max_calls=24)
    assert np.abs(model(X) - 1e250 * wave(X)).max() <= model.error < 1e249

    def f(X):
        return np.exp(40 * X[:, 0] - 30 * X[:, 1] ** 2)

    model = wn.approximate(f, SQUARE, wn.relative(1e-3), max_calls=60, prove=False)
    assert np.abs(model(X) / f(X) - 1).max() <= 1e-3


def test_two_workers_give_the_same_network_as_one():
    with ThreadPoolExecutor(2) as pool:
        one, two = (
            wn.approximate(np.sin, (0, 3), 1e-3, max_calls=30, prove=False, workers=workers)
            for workers in (1, pool)
        )
    assert (one.calls, one.error, one(1)) == (two.calls, two.error, two(1))


def test_noise_is_part_of_the_claim():
    rng = np.random.default_rng(0)

    def f(X):
        return wave(X) + rng.normal(0, 0.01, len(X))

    model = best(f, SQUARE, 1e-3, max_calls=80, prove=False)
    assert np.abs(model(X) - f(X)).max() <= model.error < 0.3


def test_an_easy_output_leaves_the_neurons_to_a_hard_one():
    def both(X):
        return np.stack([wave(X), X[:, 0] ** 2], axis=-1)

    model = wn.approximate(both, SQUARE, rtol=0.02, max_calls=60, max_width=12, prove=False)
    assert (np.abs(model(X) - both(X)).max(axis=0) <= model.errors).all()


def test_a_loose_relative_claim_stays_near_the_range():
    def valve(X):
        return 0.01 + np.abs(X[:, 0] - 0.4) * (1 + 9 * (X[:, 1] > 0.6))

    model = best(valve, SQUARE, wn.relative(1e-3), max_calls=30, prove=False)
    assert model.claim.relative[0].r > 1
    reach = np.ptp([valve(X), model(X)])
    assert np.abs(model(X) - valve(X)).max() <= model.error <= 1.1 * reach


def test_a_claim_on_derivatives_gains_from_the_model():
    model = wn.approximate(wave, SQUARE, 1e-3, jacobian_tol=1e-2, max_calls=48, prove=False)
    x, y = 3 * X[:, 0] + 1, 2 * X[:, 1]
    exact = np.column_stack([3 * np.cos(x) * np.cos(y) + 1, -2 * np.sin(x) * np.sin(y)])
    assert (np.abs(model.jacobian(X) - exact).max(axis=0) <= model.jacobian_errors).all()


def test_a_zero_that_is_only_touched_meets_no_relative_tolerance():
    best(lambda x: (x - 0.3) ** 2 * np.exp(x), (0, 1), wn.relative(1e-2), max_calls=40, prove=False)


def test_a_relative_claim_holds_along_the_zeros():
    def f(x, y):
        return (y - 0.9 * np.sin(3 * x)) * np.exp(x * y)

    model = wn.approximate(f, SQUARE, wn.relative(1e-2, 1e-5), max_calls=120, prove=False)
    zeros = np.column_stack([X[:, 0], 0.9 * np.sin(3 * X[:, 0])])
    assert (np.abs(model(zeros)) <= model.bound(zeros)).all()

"""Small tables, which are kriged, and tables with derivatives."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import widenet as wn

SIDES = np.array([1, 1e3, 1e-3])


def wave(X):
    a, b, c = (X / SIDES).T
    return np.sin(4 * a + 2 * b) + np.exp(b * c)


def slopes(X):
    a, b, c = (X / SIDES).T
    bend, rise = np.cos(4 * a + 2 * b), np.exp(b * c)
    return np.column_stack([4 * bend, 2 * bend + c * rise, b * rise]) / SIDES


def rows(n, seed=0):
    return np.random.default_rng(seed).random((n, 3)) * SIDES


def fresh_error(model, f=wave, points=None):
    points = rows(3000, 1) if points is None else points
    return np.sqrt(np.mean(np.square(model(points) - f(points)), axis=0))


def test_gradients_sharpen_a_small_table_that_is_kriged():
    X = rows(36)
    trained, kriged = wn.fit(X, wave(X), width=48), wn.fit(X, wave(X))
    sloped = wn.fit(X, wave(X), jacobian=slopes(X))
    assert 5 * fresh_error(sloped) < fresh_error(kriged) < fresh_error(trained)
    for model in kriged, sloped:
        assert len(model.network.widths) == 1
        assert model.error / 30 < fresh_error(model) < 3 * model.error


@pytest.mark.parametrize("n, d, options", [(60, 12, {}), (1600, 20, {"width": 60})])
def test_a_bowl_in_many_inputs(n, d, options):
    def bowl(X):
        return np.square(X - 0.4).sum(axis=1)

    X, fresh = np.split(np.random.default_rng(0).random((n + 1000, d)), [n])
    assert fresh_error(wn.fit(X, bowl(X), **options), bowl, fresh) < 0.02 * bowl(fresh).std()


def test_a_kernel_that_fits_the_noise_does_not_set_the_claim():
    rng = np.random.default_rng(0)
    X, w = rng.integers(3, size=(1030, 20)), rng.normal(size=20)
    model = wn.fit(X[:30], X[:30] @ w + 0.1 * rng.normal(size=30))
    assert fresh_error(model, lambda X: X @ w, X[30:]) < 3 * model.error


def clipped(X):
    return np.minimum(np.exp(X[:, 0]) * (1 + X[:, 1]), 4.2) + X[:, 2]


def hinged(X):
    return np.maximum(X.sum(axis=1) - 2.2, 0) + X[:, 0] ** 2


@pytest.mark.parametrize("f, n, seed", [(clipped, 60, 1), (clipped, 60, 2), (hinged, 50, 2)])
def test_a_kernel_that_explains_a_few_odd_rows_does_not_set_the_claim(f, n, seed):
    X, fresh = np.split(np.random.default_rng(seed).random((n + 4000, 3)), [n])
    model = wn.fit(X, f(X))
    assert model.error / 10 < fresh_error(model, f, fresh) < 3 * model.error


def test_a_copy_that_cannot_be_exact_keeps_weights_that_suit_float32():
    def steep(X):
        return np.exp(4 * X[:, 0] - 3 * X[:, 1] ** 2 + X[:, 2])

    X, fresh = np.split(np.random.default_rng(2).random((2060, 4)), [60])
    narrow = wn.fit(X, steep(X)).network.astype(np.float32)
    assert fresh_error(narrow, steep, fresh) < 3e-4 * steep(fresh).std()


def test_exact_gradients_see_through_noisy_values_with_gaps_and_several_outputs():
    def both(X):
        return np.column_stack([wave(X), 1e6 * X[:, 0] ** 2])

    X, rng = rows(60), np.random.default_rng(0)
    y = both(X) + 0.1 * rng.normal(size=(60, 2)) * [1, 1e6]
    J = np.stack([slopes(X), 2e6 * X * [1, 0, 0]], axis=1)
    J[::4], J[1, 0, 0] = np.nan, np.inf
    plain, sloped = wn.fit(X, y, width=14), wn.fit(X, y, width=14, jacobian=J)
    assert sloped.network.widths == (14,)
    assert (2 * fresh_error(sloped, both) < fresh_error(plain, both)).all()


def test_frames_go_by_name_and_dask_arrays_by_position():
    X, names = rows(40), ["load", "speed", "gap"]
    J, y = slopes(X), wave(X)
    wanted = wn.fit(X, y, jacobian=J, width=4)(X)
    frame, shuffled = pd.DataFrame(X, columns=names), pd.DataFrame(J, columns=names)[names[::-1]]
    assert np.array_equal(wn.fit(frame, y, jacobian=shuffled, width=4)(X), wanted)
    assert np.array_equal(wn.fit(X, y, jacobian=da.from_array(J[:, None], 15), width=4)(X), wanted)


@pytest.mark.parametrize("shape", [(39, 3), (3, 40), (40,), (40, 3, 1), (40, 2, 3), ()])
def test_a_jacobian_of_the_wrong_shape(shape):
    with pytest.raises(ValueError, match=r"must have shape \(rows, inputs\) = \(40, 3\)"):
        wn.fit(rows(40), np.zeros(40), jacobian=np.zeros(shape))


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda J: J * [1, -1, 1], "by input 'speed' has the opposite sign"),
        (lambda J: J * [4, 1, 1], r"by input 'load' is about 0\.2\d times"),
        (lambda J: J[:, [1, 0, 2]], "by input 'load' fits .* by input 'speed'"),
    ],
)
def test_gradients_that_contradict_the_values(spoil, message):
    X = rows(80)
    frame, y = (
        pd.DataFrame(X, columns=["load", "speed", "gap"]),
        np.column_stack([X[:, 0], wave(X)]),
    )
    J = np.stack([0 * X + [1, 0, 0], spoil(slopes(X))], axis=1)
    with pytest.raises(ValueError, match=f"contradicts the values.* output 1 {message}"):
        wn.fit(frame, y, jacobian=J, width=8)


def test_noisy_values_hide_neither_a_slip_nor_a_gain():
    X = rows(2000)
    y = wave(X) + np.random.default_rng(1).normal(0, 0.5, 2000)
    with pytest.raises(ValueError, match="contradicts the values"):
        wn.fit(X, y, jacobian=-slopes(X), width=10)
    assert fresh_error(wn.fit(X, y, jacobian=slopes(X), width=10)) < 0.04


@pytest.mark.parametrize("kind", ["noisy", "kinked", "too sparse", "three levels"])
def test_true_gradients_raise_no_alarm_and_do_no_harm(kind):
    rng = np.random.default_rng(0)
    X, noise = rng.random((40, 2)), 0
    f, g = (lambda x: x**3), (lambda x: 3 * x**2)
    if kind == "noisy":
        noise = rng.normal(size=X.shape) * [10, 0]
    elif kind == "kinked":
        f, g = (lambda x: np.abs(x - 0.4)), (lambda x: np.sign(x - 0.4))
    elif kind == "too sparse":
        f, g = (lambda x: x + 0.05 * np.sin(200 * x)), (lambda x: 1 + 10 * np.cos(200 * x))
    else:
        X[:, 0] = np.arange(40) % 3 - 1
    y = f(X).sum(axis=1)
    assert wn.fit(X, y, jacobian=g(X) + noise, width=6).error < 1.5 * wn.fit(X, y, width=6).error


def test_samples_with_gradients_are_a_table():
    samples, X = wn.Samples(), rows(30)
    samples.add(X[:20], wave(X[:20]), jacobian=slopes(X[:20]))
    samples.add(X[20:], wave(X[20:]))
    model = wn.fit(samples.X, samples.y, jacobian=samples.jacobian, width=10)
    assert 2 * fresh_error(model) < fresh_error(wn.fit(X, wave(X), width=10))

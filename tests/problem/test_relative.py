"""Relative tolerances, checked against numpy at points that include the zeros."""

import io
import pickle

import numpy as np
import pytest

import widenet as wn

LINE = np.linspace(0, 1, 20_001)


def check(model, X, y, r, floor=0):
    errors = np.abs(model(X) - y)
    assert (errors <= model.bound(X)).all()
    assert (errors <= np.maximum(r * np.abs(y), floor)).all()
    assert (model.bound(X) <= 1.02 * np.maximum(r * np.abs(y), floor)).all()
    assert (errors.max(axis=0) <= model.errors).all()


@pytest.mark.parametrize(
    "sign, options",
    [(1, {}), (-1, {}), (1, {"dtype": np.float32}), (1, {"activation": "relu"})],
)
def test_ten_decades(sign, options):
    def f(x):
        return sign * np.exp(24 * x - 12) * (2 + np.sin(5 * x))

    model = wn.approximate(f, (0, 1), wn.relative(1e-3), prove=False, **options)
    check(model, LINE, f(LINE), 1e-3)


def test_it_is_proved():
    model = wn.approximate(lambda x: np.exp(-x * x), (0, 5), wn.relative(1e-3), prove=True)
    assert model.guarantee == "proved"
    check(model, 5 * LINE, np.exp(-25 * LINE**2), 1e-3)


def test_towers_take_it():
    model = wn.towers(np.exp, (-12, 12), tol=wn.relative(1e-3), activation="relu")
    check(model, 24 * LINE - 12, np.exp(24 * LINE - 12), 1e-3)


def test_a_tail_that_underflows_stays_small():
    model = wn.approximate(lambda x: np.exp(-x * x), (0, 40), wn.relative(1e-3, 1e-10), prove=False)
    check(model, 40 * LINE, np.exp(-1600 * LINE**2), 1e-3, 1e-10)
    assert max(model.network.widths) < 20


def test_the_floor_holds_on_a_thin_band_of_zeros():
    tol = wn.relative(1e-2, 1e-7)
    model = wn.approximate(lambda x, y: y - np.sin(x), [(0, 3), (0, 1)], tol, prove=False)
    X = np.column_stack([3 * LINE, np.sin(3 * LINE)])
    check(model, X, 0 * LINE, 1e-2, 1e-7)


def test_both_signs_over_many_decades():
    model = wn.approximate(np.sinh, (-30, 30), wn.relative(1e-3, 1e-3), prove=False)
    check(model, 60 * LINE - 30, np.sinh(60 * LINE - 30), 1e-3, 1e-3)


def test_each_output_has_its_own_kind_and_it_is_saved():
    def f(x):
        return np.stack([np.exp(20 * x), np.sin(9 * x)], axis=-1)

    model = wn.approximate(f, (0, 1), [wn.relative(1e-3), 1e-4], prove=False)
    check(model, LINE, f(LINE), np.array([1e-3, 0]), np.array([0, 1e-4]))
    assert model.claim.tolerances == (wn.relative(1e-3), 1e-4) and model.tolerance == 1e-4
    assert model.claim.relative[1] is None and "relative(" in repr(model)
    wn.save(model, file := io.BytesIO())
    for copy in wn.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert copy.claim == model.claim
        assert np.array_equal(copy.bound(LINE), model.bound(LINE))


@pytest.mark.parametrize(
    "f, message",
    [
        (np.sin, r"f crosses zero near 3\.141"),
        (lambda x: np.stack([x, np.sin(x)], axis=-1), "output 1 crosses zero"),
        (lambda x: x - 1, r"f is zero at 1\.0"),
    ],
)
@pytest.mark.parametrize("build", [wn.approximate, wn.towers])
def test_a_zero_needs_a_floor(build, f, message):
    with pytest.raises(ValueError, match=f"{message}.*floor"):
        build(f, (1, 4), tol=wn.relative(1e-3))


def test_a_zero_that_is_only_touched_is_never_claimed():
    with pytest.raises(ValueError, match=r"0\.(2999|3).*floor"):
        wn.approximate(
            lambda x: (x - 0.3) ** 2, (0, 1), wn.relative(1e-3), prove=False, max_width=8
        )


def test_a_sign_may_change_across_a_gap():
    sides = wn.Domain((-1, 1), where=lambda x: abs(x) > 0.1)
    model = wn.approximate(lambda x: 1 / x, sides, wn.relative(1e-3), prove=False)
    X = np.append(-1, 1) * (0.1 + 1e-12 + 0.89 * LINE[:, None])
    check(model, X.ravel(), 1 / X.ravel(), 1e-3)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: wn.relative(0), "r must"),
        (lambda: wn.relative(5), "below 1"),
        (lambda: wn.relative(0.1, -1), "floor"),
        (lambda: wn.approximate(np.exp, (0, 1), [wn.relative(0.1)] * 2), "length 2"),
        (lambda: wn.approximate(np.exp, (0, 1), rtol=wn.relative(0.1)), "goes in tol"),
        (lambda: wn.approximate(np.exp, (0, 1), wn.relative(0.1), lipschitz=3), "absolute"),
    ],
)
def test_bad_tolerances(call, message):
    with pytest.raises(ValueError, match=message):
        call()

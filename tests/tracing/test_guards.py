"""A check of the input is proved over the domain, and nothing is proved while it may fail."""

import math
import sys
import warnings

import numpy as np
import pytest

import widenet as wn
from widenet.problem.target import Target
from widenet.tracing.derivatives import jacobian_of
from widenet.tracing.formula import trace

LINE = wn.interpolate([0, 1], [0, 1])
HOLE = 0.31234


def gap(x):
    """Negative only where no sample falls."""
    return np.abs(x - HOLE) - 1e-9


def fail():
    raise ValueError


def raises(x, margin):
    if np.any(margin(x) < 0):
        raise ValueError(f"bad {x}")
    return x


def asserts(x, margin):
    assert np.min(margin(x)) >= 0
    return x


def calls_a_helper(x, margin):
    return x if np.all(margin(x) >= 0) else fail()


def exits(x, margin):
    for v in x:
        if margin(v) < 0:
            sys.exit(1)
    return x


def takes_a_root(x, margin):
    for v in x:
        math.sqrt(margin(v))
    return x


def falls_back(x, margin):
    try:
        takes_a_root(x, margin)
    except ValueError:
        return x + 1
    return x


def divides(x, margin):
    for v in x:
        1 / max(float(margin(v)), 0.0)
    return x


def checks_finite(x, margin):
    if not np.all(np.isfinite(np.log(margin(x)))):
        raise ValueError
    return x


def cannot_be_traced_there(x, margin):
    return np.sort(x) if (margin(x) < 0).any() else x


def gives_nan(x, margin):
    return np.array([math.nan if margin(v) < 0 else v for v in x])


def compares_nan(x, margin):
    roots = np.sqrt(margin(x))
    return np.array([v if r < 0.5 or r >= 0.5 else 7.0 for v, r in zip(x, roots, strict=True)])


CHECKS = [
    *(raises, asserts, calls_a_helper, exits, takes_a_root, falls_back, divides, checks_finite),
    *(cannot_be_traced_there, gives_nan, compares_nan),
]


@pytest.mark.parametrize("f", CHECKS)
def test_a_check_is_proved_or_blocks_the_proof(f):
    def status(margin):
        return wn.certify(LINE, lambda x: f(x, margin), (0, 1), 1e-6, max_boxes=300).status

    assert status(lambda x: x * x - x + 0.26) == "proved"  # One interval does not show this.
    assert status(gap) == "undecided"


def spike(x):
    """Over 1000 only where no sample falls."""
    return 2000 * np.maximum(1 - 1e9 * np.abs(x - HOLE), 0)


def status_of(compute, vectorized=False):
    """Return whether the identity is proved, if it also computes something that it does not use."""

    def f(x):
        compute(x)
        return x

    return wn.certify(LINE, f, (0, 1), 1e-6, max_boxes=100, vectorized=vectorized).status


# Each raises if given 2000, and not from 0 to 1.
RAISING = [
    *(lambda v, g=g: g(np.sqrt(2 - v)) for g in (int, round, math.floor, math.ceil, math.trunc)),
    *(lambda v, g=g: g(np.exp(v)) for g in (int, math.sin, math.cos, math.tan)),
    lambda v: [1, 2][int(0 * np.log(2 - v))],
    lambda v: np.average(np.array([v, 2.0]), weights=np.array([max(2 - v, 0.0), 0.0])),
    lambda v: np.linalg.solve([[max(2 - v, 0.0)]], [1.0]),
    lambda v: math.exp(v),
    lambda v: 10.0 ** float(v),
    lambda v: math.log(math.exp(-v)),
    lambda v: math.exp(-v) / math.exp(-v),
    lambda v: math.fsum([v * 8e304, v * 8e304, v * -8e304]),
    wn.Approximation(LINE, (-1, 2), 0, "measured"),
]


@pytest.mark.parametrize("compute", RAISING)
def test_an_unused_value_must_not_raise(compute):
    with np.errstate(all="ignore"):
        with pytest.raises((ValueError, ArithmeticError)):
            compute(spike(HOLE))
        assert status_of(compute) == "proved"
        assert status_of(lambda x: compute(spike(x))) == "undecided"


def masked(v, limit=1e4):
    np.log(2 - v[v < limit])


STRICT = [
    lambda v: np.sqrt(2 - v),
    lambda v: np.where(v < 1.5, np.log(2 - v), 0),
    lambda v: 1 / np.maximum(2 - v, 0),
    lambda v: 1 / np.exp(v),
    lambda v: np.prod(np.stack([v + 1] * 100), axis=0),
    lambda v: np.log(2 - v, out=np.zeros_like(v), where=v < 1e4),
    masked,
]


@pytest.mark.parametrize("compute", STRICT)
def test_every_value_must_be_finite_where_numpy_raises(compute):
    def spiked(x):
        compute(spike(x))

    with pytest.raises(RuntimeWarning):
        spiked(np.array([HOLE]))
    assert status_of(spiked, True) == "undecided"
    assert status_of(compute, True) == "proved"
    assert status_of(np.errstate(all="ignore")(spiked), True) == "proved"
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        assert status_of(spiked, True) == "proved"
        assert status_of(np.errstate(all="raise")(spiked), True) == "undecided"
        with np.errstate(all="raise", under="ignore"):
            assert status_of(spiked, True) == "undecided"


def test_numpy_does_not_raise_for_entries_that_a_mask_leaves_out():
    assert status_of(lambda x: masked(4 * x, 1), True) == "proved"
    assert status_of(lambda x: np.log(1 - 2 * x, out=0 * x, where=x < 0.25), True) == "proved"


def test_an_exponential_must_not_underflow_if_that_raises():
    assert status_of(lambda x: np.exp(-spike(x)), True) == "proved"
    assert status_of(np.errstate(under="raise")(lambda x: np.exp(-spike(x))), True) == "undecided"


@pytest.mark.parametrize("build", [wn.approximate, wn.towers])
def test_a_constructor_says_which_check_fails_and_where(build):
    assert build(lambda x: raises(x, np.square), (0, 1), tol=0.1, prove=None).guarantee == "proved"
    model = build(lambda x: raises(x, gap), (0, 1), tol=0.1, prove=None)
    line = raises.__code__.co_firstlineno + 1
    assert model.guarantee == "measured"
    assert "0.3123" in model.note and f"line {line} of {__file__}" in model.note


def test_a_check_need_hold_only_in_the_region():
    def f(x, y):
        if np.any(x * x + y * y > 1):
            raise ValueError
        return x

    net = wn.shallow([[1.0, 0.0]], 0, [1.0], activation="identity")
    disc = wn.Domain([(-1, 1)] * 2, where=lambda x, y: x * x + y * y <= 1)
    assert wn.certify(net, f, disc, 1e-6).status == "proved"


@pytest.mark.parametrize("where", [lambda x: gap(x) > 0, lambda x: np.copysign(1, gap(x)) > 0])
def test_a_model_inside_f_must_stay_in_its_region(where):
    inner = wn.Approximation(LINE, wn.Domain((0, 1), where=where), 0, "measured")
    assert wn.certify(LINE, inner, (0, 1), 1e-6, max_boxes=300).status == "undecided"


def test_a_model_inside_f_is_proved_on_its_own_region():
    net = wn.shallow([[1.0, 0.0]], 0, [1.0], activation="identity")
    disc = wn.Domain([(-1, 1)] * 2, where=lambda x, y: x * x + y * y <= 1)
    inner = wn.Approximation(net, disc, 0, "measured")
    assert wn.certify(net, lambda X: inner(X), disc, 1e-6).status == "proved"


def test_a_region_has_a_formula_only_where_its_checks_are_proved():
    half = wn.Domain((0, 1), where=lambda x: raises(x, lambda x: x) < 0.5)
    assert half.where.formula is not None
    assert wn.Domain((0, 1), where=lambda x: raises(x, gap) < 0.5).where.formula is None
    # A formula that was simplified for one box is not taken to another.
    left = wn.Domain((0, 1), where=lambda x: bool(x < 0.5 or x > 1.5)).where
    zero = wn.interpolate([0], [0])
    assert wn.certify(zero, lambda x: x, wn.Domain((0, 2), where=left), 1).status == "refuted"


def test_a_formula_has_no_derivative_where_its_guards_fail():
    formula = trace(Target(lambda x: cannot_be_traced_there(x, gap), wn.Domain((0, 1)), True))
    slopes = jacobian_of(formula, np.array([[0.1], [HOLE]]), lambda x: x + 1e-12).ravel()
    np.testing.assert_array_equal(slopes, [1, np.nan])

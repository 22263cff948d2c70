import contextlib
import math
import numbers
import pickle
from collections.abc import Iterable, Sized

import numpy as np
import pytest
from scipy import interpolate, special

import widenet as wn
from tests.oracles.reference import random_network
from widenet.problem.target import Target
from widenet.tracing.formula import trace
from widenet.tracing.graph import Untraceable

A = np.arange(6.0).reshape(3, 2) / 5
NET = random_network((3, 5, 2))
DOMAIN = ((0.1, 1.0),) * 3
POINTS = np.random.default_rng(0).uniform(0.1, 1, (50, 3))


def in_place(X):
    total = np.zeros_like(X[:, 0])
    alias = total[:]
    for column in X.T:
        total += column**2
    X[:, 1] *= 2
    out = np.empty_like(X)
    out[:, :2], out[:, 2] = X[:, 1:], alias
    return out


def one_point(x, y, z):
    total = x
    total += y
    return [total * x, np.exp(z), 2]


def through_a_new_axis(x, y, z):
    copy = x[None]
    copy *= 2
    return x + copy[0]


def by_kind(X):
    values = X, X[0], X[0, ...], X[0] > 0, X.sum().T, X[0].astype(float), np.where(X[0], 1, 2)
    kinds = np.ndarray, float, np.generic, numbers.Real, Iterable, Sized
    tests = np.isscalar, np.iterable, lambda x: hasattr(x, "__len__")
    return [isinstance(x, kind) for x in values for kind in kinds] + [
        test(x) for x in values for test in tests
    ]


TRACEABLE = [
    lambda x, y, z: x * y - z / 3 + 2**x + x**y + (-y) ** 3 + x**0,
    lambda X: X @ A,
    lambda X: (A.T @ X.T).T + X.dot(A) + np.einsum("ni,ij->nj", X, A),
    lambda X: np.dot(X, [1, 2, 3]),
    lambda X: X.sum(1) + np.prod(X, axis=-1) + X.mean(axis=1) + X.max(axis=1) - np.min(X, 1),
    lambda X: X / X.sum(axis=1, keepdims=True) + np.cumsum(X, axis=1),
    lambda X: sum(np.linalg.norm(X - [0.5, 0, 1], p, axis=1) for p in (None, 1, 2, 3, np.inf)),
    lambda X: np.stack([X[..., 0], np.ones(len(X)), X[:, -1]], axis=-1),
    lambda X: np.column_stack([X[:, ::2], np.concatenate([X, X[:, [1]]], axis=1), np.diff(X)]),
    lambda X: np.exp(-((X[:, None, :] - A.T) ** 2).sum(-1)).reshape(X.shape[0], -1),
    lambda x, y, z: np.where((x > 0.5) & ~(y <= z) | (z == 2), x, 0) + np.where(x, y, z),
    lambda x, y, z: ((x > 0.5) + (y > 0.5)) * z + (x > 0.5) * 2 + (y > 0.5).astype(float),
    lambda X: (X > 0.5).sum(axis=1) * 1.5,
    lambda x, y, z: np.clip(x, 0.3, None) + y.clip(max=0.5) + np.clip(z, -np.inf, x) + abs(x - y),
    lambda x, y, z: (
        np.polyval([1, 2, 3], x) + np.polynomial.polynomial.polyval(y, [1, 2]) + np.full_like(z, 2)
    ),
    lambda x, y, z: special.erf(x) * special.expit(y) * np.float32(0.1) * np.pi,
    lambda X: np.ones(len(X)),
    lambda X: NET(2 * X)[:, 0] * X[:, 0],
    lambda x, y, z: np.where([1, 0], x[:, None], y[:, None]).mean(axis=1),
    NET,
    wn.Approximation(NET, DOMAIN, 1, "measured"),
    wn.towers(np.sin, DOMAIN, cells=3, activation="relu").network,
    in_place,
    lambda X: np.hypot.reduce(-X[:, :1], axis=1),
    lambda X: np.polynomial.polynomial.polyval(X[:, 0], A).T,
    lambda X: (norm := np.linalg.norm(X > 0.5, np.inf, axis=1)) + norm,
]


@pytest.mark.parametrize(
    ("f", "vectorized"),
    [
        *((f, True) for f in TRACEABLE),
        *((f, False) for f in (one_point, np.linalg.norm, through_a_new_axis, by_kind)),
    ],
)
def test_the_formula_is_what_numpy_computes(f, vectorized):
    target = Target(f, DOMAIN, vectorized)
    low, high = np.moveaxis(trace(target).inclusion.at_points(POINTS), -1, 0)
    np.testing.assert_allclose(low, target(POINTS), atol=1e-12)
    np.testing.assert_allclose(high, low, atol=1e-12)


def assigns(x, buffer=np.zeros(4)):  # noqa: B008
    buffer[0] = x[0]


def accumulates(x):
    total = np.frombuffer(bytearray(8 * len(x)))
    total += x


def sets(name, value):
    return lambda x: setattr(x.copy(), name, value)


LEAKS = [
    np.require, bool, str, hash, pickle.dumps, np.sort, np.unique,
    special.gamma, assigns, accumulates, sets("shape", (-1, 1)), sets("flat", 0), sets("real", 0),
    lambda x: x.copy(order="F"),
    lambda x: x.flatten("F"),
    lambda x: x.reshape(-1, order="C"),
    lambda x: x.astype(float, casting="safe"),
    lambda x: (x > 0.5) ** 2 * 100 * 2,
    lambda x: np.polyval([True, True], x > 0.5),
    lambda x: math.gamma(x[0]),
    lambda x: [1, 2][x[0]],
    lambda x: x[0] > 0.5 and x[0] > 0.6,
    lambda x: f"{x[0]:.3f}",
    lambda x: x.tobytes(),
    lambda x: np.array(x, np.float32),
    lambda x: np.ones(len(x[x > 0.5])),
    lambda x: x[x > 0.5].size > 1 and x,
    lambda x: x[x > 0.5][0],
    lambda x: np.sum(x[x > 0.5]),
    lambda x: x[x > 0.5] @ x[x > 0.5],
    lambda x: np.add.accumulate(x[x > 0.5]),
    lambda x: x[x > 0.5] + x[x > 0.6],
    lambda x: x[x > 0.5] + x,
    lambda x: x + x[x > 0.5],
    lambda x: x[x > 0.5] + np.ones(len(x)),
    lambda x: x.copy().__setitem__(x > 0.5, x),
    lambda x: x.copy().__setitem__(slice(None), x[x > 0.5]),
    lambda x: (1 * (x > 0.5)).__setitem__(x > 0.6, 0.5),
    lambda x: x[1 * (x > 0.5)],
    lambda x: np.stack([x, x], axis=1)[x > 0.5] + x[x > 0.5],
    lambda x: np.stack([x, x], axis=1)[x > 0.5].sum(axis=0),
    lambda x: bool(x.sum() > 0.5),
    lambda x: np.select([x > 0.5, x > 0.6], [np.int8(100), 1]),
    lambda x: x.astype(np.float32),
    lambda x: x.astype(int),
    lambda x: x * 1j,
    lambda x: np.asarray(x, object),
    lambda x: np.interp(x, [1, 0], [0, 1]),
    lambda x: np.interp(x, [0, 1], [0, 1], period=1),
    lambda x: np.sin(x, where=x > 0),
    lambda x: np.where(x > 0.5)[0] + 1,
    lambda x: list(np.flatnonzero(x > 0.5)),
    lambda x: np.arange(4.0)[np.where(x > 0.5)],
    lambda x: np.sum(x, dtype=np.float32),
    interpolate.CubicSpline([0, 1, 2], [0, 1, 0]),
]  # fmt: skip


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_counts_even_if_it_is_caught(leak):
    def f(x):
        with contextlib.suppress(BaseException):
            leak(x)
        return x

    with pytest.raises(Untraceable):
        trace(Target(f, ((0, 1),), True))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x - 1e-30 * x.mean(),
        lambda x: x[::-1],
        lambda x: x + 1e-30 * np.arange(len(x)),
        lambda x: x + 1e-30 * np.random.default_rng().random(len(x)),
        lambda x: x + 1e-30 * np.random.default_rng().random(),
        lambda x: x + 1e-30 * len(x),
        lambda x: np.concatenate([x[:1], x[1:-1] + 1e-30, x[-1:]]),
        lambda x: x + 0.01 * (len(x) > 10),
        lambda x: x + 0.01 * (type(x) is np.ndarray),
    ],
)
def test_what_is_not_one_formula_of_each_point_is_never_proved(f):
    result = wn.certify(wn.interpolate([0, 1], [0, 1]), f, (0, 1), 2)
    assert result.status == "undecided" and "cannot be traced" in result.reason


def into_no_axes(x):
    total = np.zeros_like(x)
    np.add(total, x, out=total)
    return total


def through_an_alias(x):
    total = alias = np.where(x > 0, x, 0.0)
    total += x
    return alias


def through_a_view(view):
    def f(x):
        table = np.stack([x, x], -1).T.copy()
        shared = view(table)
        shared += 1
        return table[0]

    return f


@pytest.mark.parametrize(
    ("f", "vectorized"),
    [
        (into_no_axes, False),
        (through_an_alias, False),
        (through_a_view(np.ravel), True),
        (through_a_view(lambda table: np.einsum("ij->ij", table)), True),
        (lambda x: x + np.where(x > 0.5, 4_000_000_000, 0) ** 2, True),
    ],
)
def test_uncertain_views_and_integers_that_may_wrap_are_refused(f, vectorized):
    with pytest.raises(Untraceable, match=r"view|overflow"):
        trace(Target(f, ((0, 1),), vectorized))


def test_a_branch_for_arrays_is_the_one_that_is_traced():
    def f(x):
        return x + (np.abs(x - 0.31234) < 1e-6) if isinstance(x, np.ndarray) else x

    assert wn.certify(wn.interpolate([0, 1], [0, 1]), f, (0, 1), 0.5).status == "refuted"


def test_a_value_from_an_earlier_trace_counts_even_if_it_is_caught():
    seen = []

    def f(x):
        seen.append(x)
        with contextlib.suppress(TypeError):
            seen[0] + x
        return x

    with pytest.raises(Untraceable, match="earlier call"):
        trace(Target(f, ((0, 1),), True))


def test_values_that_f_keeps_are_numbers_afterwards():
    seen, firsts = [], []

    def f(x):
        seen.append(2 * np.array(x))
        firsts.append(float(x[0]))
        return x

    for _ in range(2):
        trace(target := Target(f, ((0, 1),), True))
    for kept in seen, pickle.loads(pickle.dumps(seen)):
        assert np.concatenate(kept).tolist() == [1] * 2 * target.calls
    assert [f"{x:.2f}" for x in firsts] == ["0.50"] * 6 and sum(firsts) == math.fsum(firsts) == 3
    assert [float(x.max()) for x in seen] == [1] * 6


def test_noise_in_a_function_of_one_point_is_never_proved():
    rng = np.random.default_rng(0)
    model = wn.approximate(lambda x: x + 1e-9 * rng.random(), (0, 1), 0.1, vectorized=False)
    assert model.guarantee == "measured" and "changes between calls" in model.note


def test_a_network_may_be_built_in_each_call():
    def f(x):
        return wn.shallow([[1.0]], 0, [2.0])(x)

    assert trace(Target(f, ((0, 1),), True)).outputs == 1


def test_an_approximation_inside_f_is_undefined_beyond_its_domain():
    net = wn.shallow([[1.0]], 0, [1.0])
    inner = wn.Approximation(net, (0, 1), 0, "measured")
    assert wn.certify(net, inner, (0, 1), 1e-9).status == "proved"
    assert wn.certify(net, lambda x: inner(1 - (1 - x)), (0, 1), 1e-9).status == "proved"

    def leaves(x):
        spike = np.maximum(1 - np.abs(x - 0.3) * 1e9, 0)
        return inner(x) + 0 * inner(x + spike)

    result = wn.certify(net, leaves, (0, 1), 1e-3, max_boxes=2000)
    assert result.status == "undecided" and "undefined" in result.reason


def test_a_constructor_notices_dependence_on_the_number_of_points():
    def f(x):
        return np.sin(x) + (len(x) != 3) * np.maximum(1 - np.abs(x - 0.3) * 1e12, 0)

    model = wn.approximate(f, (0, 1), 1e-3)
    assert model.guarantee == "measured" and "number of points" in model.note

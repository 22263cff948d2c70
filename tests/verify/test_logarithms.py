"""Proofs about networks that take logarithms of their inputs and exponentials of their readouts."""

import numpy as np
import pytest

import widenet as wn
from tests.oracles.reference import DTYPES

# Each is a function, the powers of x and y that it is near to, and its constant factor.
LAWS = [
    (lambda x, y: 3 * x**2 / np.sqrt(y), (2, -0.5), 3),
    (lambda x, y: -(x**1.5) * y * (1 + 0.1 * x / (x + y)), (1.5, 1), -1),
    (lambda x, y: (-x) ** 2 / -y * np.exp(0.1 * np.sin(np.log(x * y))), (2, -1), -1),
    (lambda x, y: (x + 1e-4) / (y * y * y), (1, -3), 1),
    (lambda x, y: np.maximum(x, 1.1e-3) * abs(-y) ** -0.3, (1, -0.3), 1),
]
BOX = [(1e-3, 1e2), (1e-2, 1e3)]


def power_law(powers, factor, wiggle, dtype, seed=0):
    rng = np.random.default_rng(seed)
    hidden = np.vstack([powers, 0.3 * rng.normal(size=(3, 2))])
    layers = [
        (np.eye(2), 0, "log"),
        (hidden, 0, ["identity", "tanh", "tanh", "tanh"]),
        ([[1, *wiggle * rng.normal(size=3)]], 0, "exp"),
        ([[factor]], 0),
    ]
    return wn.Network([wn.Dense(*layer, dtype=dtype) for layer in layers], scalar=True)


def grid():
    axes = [np.geomspace(*side, 150) for side in BOX]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", range(len(LAWS)))
def test_a_share_is_bracketed_in_few_boxes(case, dtype):
    (f, powers, factor), X = LAWS[case], grid()
    net = power_law(powers, factor, 0.02, dtype, case)
    share = np.abs(net(X) / f(*X.T) - 1).max()
    above = wn.certify(net, f, BOX, wn.relative(1.05 * share), max_boxes=5000)
    assert above.status == "proved" and above.relative_bounds[0] >= share
    assert above.bound >= np.abs(net(X) - f(*X.T)).max()
    below = wn.certify(net, f, BOX, wn.relative(0.99 * share), max_boxes=5000)
    assert below.status == "refuted"
    assert abs(net(below.witness) / f(*below.witness) - 1) > 0.99 * share


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_exact_law_is_proved_down_to_its_rounding(dtype):
    (f, powers, factor), X, eps = LAWS[0], grid(), np.finfo(dtype).eps
    net = power_law(powers, factor, 0, dtype)
    noise = float(np.abs(net(X) / f(*X.T.astype(np.longdouble)) - 1).max())
    found = wn.certify(net, f, BOX, wn.relative(2000 * eps), max_boxes=100)
    assert found.status == "proved" and found.relative_bounds[0] >= noise > eps


def test_the_wrong_sign_is_never_proved():
    f, powers, factor = LAWS[0]
    net = power_law(powers, -factor, 0, np.float64)
    assert wn.certify(net, f, BOX, wn.relative(0.5, 1e-9)).status == "refuted"


def test_a_narrow_spike_among_the_small_values_is_found():
    law, powers, factor = LAWS[0]

    def f(x, y):
        return law(x, y) * (1 + 0.01 * np.exp(-(((x - 1.2345e-3) / 1e-10) ** 2)))

    net = power_law(powers, factor, 0, np.float64)
    assert wn.certify(net, f, BOX, wn.relative(1e-3)).status == "refuted"
    assert wn.certify(net, f, BOX, wn.relative(1e-3, 1e-6)).status == "proved"


def test_an_exponential_that_underflows_has_no_share():
    net = wn.Network([wn.Dense([[1]], 0, "exp", dtype=np.float32)])
    assert wn.certify(net, np.exp, (-40, 40), wn.relative(1e-4)).status == "proved"
    assert wn.certify(net, np.exp, (-110, 40), wn.relative(1e-4)).status == "refuted"

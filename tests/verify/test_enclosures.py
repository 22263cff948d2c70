"""Every enclosure holds the exact value. A comparison of balls is true only when it is certain."""

import itertools
import math

import numpy as np
import pytest
from flint import arb
from scipy import special

import widenet as wn
from tests.oracles.exact import (
    BINARY,
    UNARY,
    any_network,
    check_models,
    deep_network,
    exact_network,
    random_formula,
    traced_inclusion,
)
from tests.oracles.reference import ACTIVATIONS, DTYPES, around_planes, random_network
from tests.tracing.unwatched import unwatched_inclusion
from widenet.core.inclusions import inclusion_of

SIZES = [5e-324, 1e-310, 1e-200, 1e-17, 0.3, 0.5, 0.7517915246935645, 1, 1.278464542761074]
SIZES += [math.nextafter(1, 0), math.nextafter(1, 2), math.pi / 2, math.pi, 20, 709.8, 746, 1e22]
EDGES = [0.0, -0.0, *(sign * x for x in [*SIZES, 1e155, 1.7e308] for sign in (1, -1))]


def sides(rng, count):
    """Intervals at, beside and across the awkward numbers, and then ordinary ones."""
    for edge in EDGES:
        yield edge, edge
        for size in 1e-9, 0.04:
            step = size * rng.choice([abs(edge), 1])
            yield from [(edge, edge + step), (edge - step, edge), (edge - step, edge + step / 3)]
        yield tuple(sorted([edge, rng.choice(EDGES)]))
    for _ in range(count):
        centre, radius = 2 * rng.normal(), 10 ** rng.uniform(-3, 0.7)
        yield centre - radius, centre + radius


def balls(f):
    return lambda point: [f(*map(arb, point))]


def computed(network):
    def oracle(point):
        return [arb(float(value)) for value in np.ravel(network([point]))]

    return oracle


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_variable(name):
    plain, exact = UNARY[name]
    rng = np.random.default_rng(0)
    inclusion = traced_inclusion(lambda X: plain(X[:, 0]), 1)
    orders = itertools.cycle([0, 1, 2, 3, 7, 12, 5, 14, 1])
    defined = [
        check_models(inclusion, [balls(exact)], [side], next(orders), rng)
        for side in sides(rng, 80)
    ]
    assert sum(defined) > 30


@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_variables(name):
    plain, exact = BINARY[name]
    rng = np.random.default_rng(0)
    inclusion = traced_inclusion(lambda X: plain(*X.T), 2)
    first = list(sides(rng, 150))
    boxes = [[side, first[rng.integers(len(first))]] for side in first] + [
        [side, side] for side in first[::3]
    ]
    defined = [
        check_models(inclusion, [balls(exact)], box, int(rng.integers(5)), rng) for box in boxes
    ]
    assert sum(defined) > 100


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_as_they_are_and_as_they_are_computed(name, dtype):
    rng = np.random.default_rng(0)
    network = wn.Network([wn.Dense([[1], [0.3 if name == "log" else -0.3]], 0, name, dtype=dtype)])
    oracles = [lambda point: exact_network(network, point), computed(network)]
    inclusion, orders = inclusion_of(network), itertools.cycle([0, 1, 2, 3, 7, 12, 5, 14, 1])
    defined = [
        check_models(inclusion, oracles, [side], next(orders), rng) for side in sides(rng, 80)
    ]
    assert sum(defined) > (30 if name == "log" else 150)


def small_box(rng, inputs):
    centre, radius = (
        rng.normal(size=inputs),
        10 ** (rng.uniform(-1, 0, inputs) - rng.choice([0, 1, 2, 8])),
    )
    return list(zip(centre - radius, centre + radius, strict=True))


def test_random_formulas():
    rng, defined = np.random.default_rng(0), 0
    for _ in range(1500):
        inputs = int(rng.integers(1, 4))
        plain, exact = random_formula(rng, inputs, rng.integers(1, 5))
        oracle = balls(lambda *x, exact=exact: exact(x))
        defined += check_models(
            unwatched_inclusion(plain, inputs),
            [oracle],
            small_box(rng, inputs),
            int(rng.integers(7)),
            rng,
        )
    assert defined > 800


def test_random_networks():
    rng, defined = np.random.default_rng(0), 0
    for _ in range(600):
        inputs = int(rng.integers(1, 4))
        network = any_network(rng, inputs, 2)
        oracles = [lambda point, network=network: exact_network(network, point), computed(network)]
        defined += check_models(
            inclusion_of(network), oracles, small_box(rng, inputs), int(rng.integers(7)), rng
        )
    assert defined > 550


def test_random_mixed_networks():
    rng, defined = np.random.default_rng(0), []
    names = [name for name in ACTIVATIONS if name != "softmax"] + ["log", "identity"] * 4
    for _ in range(300):
        inputs = int(rng.integers(1, 4))
        *hidden, readout = any_network(rng, inputs, 2).layers
        mixed = [wn.Dense(x.weight, x.bias + 1, rng.choice(names, x.shape[0])) for x in hidden]
        network = wn.Network([*mixed, readout])
        oracles = [lambda point, network=network: exact_network(network, point), computed(network)]
        box, order = small_box(rng, inputs), int(rng.integers(7))
        defined.append(check_models(inclusion_of(network), oracles, box, order, rng))
    assert 200 < sum(defined) < 290


def test_each_neuron_of_deep_networks_at_high_orders():
    rng = np.random.default_rng(0)
    for _ in range(60):
        inputs = int(rng.integers(1, 4))
        network = wn.Network(deep_network(rng, inputs).layers[:-1])
        oracles = [lambda point, network=network: exact_network(network, point), computed(network)]
        box = [(x, x + 10 ** rng.uniform(-1, 0)) for x in rng.normal(size=inputs)]
        order = int(rng.integers(2, 17 - 3 * inputs))
        assert check_models(inclusion_of(network), oracles, box, order, rng)


def behind_log_axes(rng, inputs, dtype=np.float64):
    """Some inputs in any order, each through its own function, and then a wider layer."""
    chosen = np.eye(inputs)[rng.permutation(inputs)[: rng.integers(1, inputs + 1)]]
    names = rng.choice(["log", "log", "identity", "sin", "relu2"], len(chosen))
    rest = random_network((len(chosen), 6, 2), "tanh", dtype, ["exp", "identity"], rng.integers(99))
    return wn.Network([wn.Dense(chosen, 0, names, dtype=dtype), *rest.layers])


@pytest.mark.parametrize("dtype", DTYPES)
def test_networks_behind_log_axes(dtype):
    rng = np.random.default_rng(0)
    for _ in range(120):
        inputs = int(rng.integers(1, 4))
        network = behind_log_axes(rng, inputs, dtype)
        low = rng.uniform(0.1, 3, inputs)
        box = list(zip(low, low * (1 + 10 ** rng.uniform(-3, 0.5, inputs)), strict=True))
        oracles = [lambda point, network=network: exact_network(network, point), computed(network)]
        assert check_models(inclusion_of(network), oracles, box, int(rng.integers(9)), rng)


@pytest.mark.parametrize("dtype", DTYPES)
def test_only_the_log_neuron_needs_a_positive_argument(dtype):
    inclusion = inclusion_of(wn.Network([wn.Dense(np.eye(2), 0, ["log", "identity"], dtype=dtype)]))
    for low, expected in (1e-30, True), (0, False), (-1, False):
        outputs = inclusion.models([(low, 2), (-3, 0)], 3)["outputs"]
        assert [defined for *_, defined in outputs] == [expected, True]


@pytest.mark.parametrize("dtype", DTYPES)
def test_sums_that_cancel(dtype):
    rng = np.random.default_rng(0)
    weight = np.append(np.full(300, 0.1), -30)[None]
    network = wn.Network(
        [wn.Dense(np.ones((301, 1)), 0, dtype=dtype), wn.Dense(weight, 0, dtype=dtype)]
    )
    for _ in range(20):
        assert check_models(inclusion_of(network), [computed(network)], small_box(rng, 1), 2, rng)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", ["sigmoid", "relu"])
@pytest.mark.parametrize("domain", [[(0.1, 0.8)], [(-1, 2), (1000, 1001)], [(0, 1)] * 3])
def test_grids(domain, activation, dtype):
    rng = np.random.default_rng(0)

    def rough(X):
        return np.sin(1e3 * X.reshape(len(X), -1).prod(axis=1)[:, None] + [0, 1])

    network = wn.towers(rough, domain, cells=7, activation=activation).network.astype(dtype)
    inclusion = inclusion_of(network)
    for centre in around_planes(domain, 7, 300):
        below, above = 10 ** (rng.uniform(-1, 0, (2, len(domain))) - rng.choice([0, 1, 4, 6, 15]))
        box = list(zip(centre - below * rng.integers(2), centre + above, strict=True))
        assert check_models(inclusion, [computed(network)], box, int(rng.integers(3)), rng)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("knots", [1, 2, 30])
def test_interpolants_and_boxes(knots, dtype):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, knots))
    for network in wn.interpolate(x, y).astype(dtype), wn.box_towers(x, x + 0.4, y).astype(dtype):
        inclusion = inclusion_of(network)
        boxes = [*(small_box(rng, 1) for _ in range(150)), *([(knot - 1e-9, knot)] for knot in x)]
        oracles = [computed(network)]
        assert (
            sum(check_models(inclusion, oracles, box, int(rng.integers(3)), rng) for box in boxes)
            > 140
        )


@pytest.mark.parametrize("f", [np.exp, np.log, np.sin, np.tanh, np.arctan, np.sqrt, special.erf])
def test_remainders_fall_at_the_order_of_the_model(f):
    inclusion = traced_inclusion(lambda X: f(X[:, 0] * X[:, 1]), 2)
    wide, narrow = (
        inclusion.models([(1 - h, 1 + h)] * 2, 5)["outputs"][0][1] for h in (0.04, 0.02)
    )
    assert 50 < wide / narrow < 100


def test_exact_results_stay_exact():
    for f in (
        lambda x: np.sqrt(1 - x * x),
        lambda x: np.sqrt(np.log(1 + x)),
        lambda x: np.sqrt(np.sin(x)) + np.sqrt(1 - np.cos(x)) + np.sqrt(np.exp(x) - 1),
        lambda x: np.arcsin(3 * x / 3) ** 1.5,
    ):
        assert traced_inclusion(f, 1).models([(0, 1)], 4)["outputs"][0][-1]

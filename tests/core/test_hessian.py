"""Second derivatives, against 40-digit differences and against the product rule in numpy."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import widenet as wn
from tests.core.test_activations import EXACT, unit, whole_line
from tests.core.test_forward import points, thinned
from tests.oracles.reference import DTYPES, activate, around_planes, random_network
from widenet.core.layers import as_dense

MIXED = ["identity", "tanh", "relu", "sin", "softplus"]


def logistic_derivatives(z):
    s = activate("sigmoid", z)
    return s * (1 - s), s * (1 - s) * (1 - 2 * s)


DERIVATIVES = {
    "identity": lambda z: (1 + 0 * z, 0 * z),
    "relu": lambda z: (1.0 * (z > 0), 0 * z),
    "tanh": lambda z: (np.cosh(z) ** -2, -2 * np.tanh(z) * np.cosh(z) ** -2),
    "sigmoid": logistic_derivatives,
    "softplus": lambda z: (activate("sigmoid", z), logistic_derivatives(z)[0]),
    "sin": lambda z: (np.cos(z), -np.sin(z)),
    "exp": lambda z: (np.exp(z), np.exp(z)),
    "log": lambda z: (1 / z, -1 / z**2),
}


def chain_rule(network, x):
    """Carry every neuron's whole gradient and Hessian forward, in float64. Gives (m, d, d)."""
    x, d = x.astype(float), len(x)
    J, H = np.eye(d), np.zeros((d, d, d))
    for layer in network.layers:
        W = as_dense(layer.weight).astype(float)
        z, J, H = W @ x + layer.bias, W @ J, np.tensordot(W, H, 1)
        x = activate(layer.activation, z)
        if layer.activation == "softmax":  # It is exp(z - logsumexp(z)).
            mean = x @ J
            H = H - np.tensordot(x, H, 1) - ((J.T * x) @ J - np.outer(mean, mean))
            J, first, second = J - mean, x, x
        else:
            names, first, second = np.broadcast_to(layer.activation, len(z)), 0 * z, 0 * z
            for name in set(names):
                at = names == name
                first[at], second[at] = DERIVATIVES[name](z[at])
        H = first[:, None, None] * H + second[:, None, None] * J[:, :, None] * J[:, None]
        J = first[:, None] * J
    return H


def check(network, count=3):
    X = points(network, 53) / 2
    result = network.hessian(X)
    assert result.dtype == network.dtype
    np.testing.assert_array_equal(result, result.swapaxes(-1, -2))
    np.testing.assert_array_equal(network.hessian(X[-1:]), result[-1:])
    expected = np.array([chain_rule(network, x) for x in X[:count]])
    slack = 200 * np.finfo(network.dtype).eps * max(np.abs(expected).max(), 0.1)
    np.testing.assert_allclose(result[:count], expected, rtol=0, atol=slack, equal_nan=False)
    X[[0, 20], -1] = result[[0, 20]] = np.nan
    np.testing.assert_array_equal(network.hessian(X), result)


# Between them, these are shallow, go forward only or back as well, narrow at the first layer, and
# reach each weight layout and long sums.
SHAPES = [
    (1, 1),
    (3, 2),
    (1, 70, 1),
    (3, 70, 1),
    (4, 1100, 3),
    (27, 1100, 1),
    (70, 9, 2),
    (2, 9, 20, 7),
    (2, 9, 20, 1),
    (5, 33, 18, 17, 2),
    (3, 200, 3, 40, 30),
    (6, 1100, 20, 2),
    (53, 2, 20, 4),
    (130, 21, 20, 1),
    (3, 5, 0, 4, 2),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("sizes", SHAPES, ids=str)
def test_every_route_is_the_chain_rule(sizes, dtype):
    if 0 in sizes:
        layers = [
            wn.Dense(np.ones((m, d)), 0.1, "tanh", dtype=dtype)
            for d, m in itertools.pairwise(sizes)
        ]
        return check(wn.Network(layers))
    for hidden, last in [
        ("tanh", "identity"),
        (MIXED, "identity"),
        (MIXED, ["exp", "identity", "log"]),
        ("relu", "softmax"),
        ("softmax", "relu"),
    ]:
        check(random_network(sizes, hidden, dtype, last), 2)
    check(thinned(random_network(sizes, MIXED, dtype, "sigmoid"), range(len(sizes) - 1), 0.5), 2)


@pytest.mark.parametrize("outputs", [1, 9])
def test_straight_layers_between_curved_ones(outputs):
    rng = np.random.default_rng(0)
    for _ in range(20):
        names = rng.choice(["identity", "relu", "tanh", "softmax"], 5).tolist()
        layers = random_network((3, *rng.integers(2, 20, 4), outputs)).layers
        pairs = zip(layers, names, strict=True)
        check(wn.Network(wn.Dense(x.weight, x.bias, name) for x, name in pairs))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", EXACT)
def test_each_activation_over_the_whole_line(name, dtype):
    z, slope, info = whole_line(dtype)[::19], EXACT[name][1], np.finfo(dtype)
    z = z[z > 0] if name == "log" else z[(z != 0) & (z != 1)]
    for got, x in zip(unit(name, dtype).hessian(z).ravel().tolist(), z.tolist(), strict=True):
        with mp.workdps(40 + max(int(np.log10(abs(x))), 0)):
            h = mp.mpf(min(abs(x), 1)) * 1e-13
            true = (mp.mpf(slope(x + h)) - mp.mpf(slope(x - h))) / (2 * h)
        if abs(true) > float(info.max):
            assert got == mp.sign(true) * mp.inf, x
        elif abs(x) > 1e-8 or name == "log":  # Closer to zero, the difference loses its digits.
            assert abs(got - true) <= 6 * float(info.eps) * max(1, abs(true)), x


@pytest.mark.parametrize("outputs", [2, 9])
def test_an_undefined_output_leaves_the_others(outputs):
    names = ["log"] + ["square"] * (outputs - 1)
    result = wn.Network([wn.Dense(np.ones((outputs, 3)), 0, names)]).hessian([-1, 0, 0])
    assert np.isnan(result[0]).all() and (result[1:] == 2).all()


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("activation", ["sigmoid", "relu"])
def test_grids_match_their_layers(activation, d):
    def f(X):
        return np.sin(9 * X.reshape(len(X), -1).prod(axis=1)[:, None] + [0, 1])

    compact = wn.towers(f, [(0, 1)] * d, cells=4, activation=activation).network
    X = around_planes([(0, 1)] * d, 4, 400)
    result, expected = compact.hessian(X), wn.Network(compact.layers).hessian(X)
    assert (np.abs(expected).max() > 1e6) == (activation == "sigmoid")
    np.testing.assert_array_equal(result, result.swapaxes(-1, -2))
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-10 * np.abs(expected).max())


def test_boxes_match_their_layers_and_interpolants_are_flat():
    rng = np.random.default_rng(0)
    boxes = wn.box_towers([[0, 0], [0, -1]], [[1, 1], [2, 1]], [[1, 2], [3, -1]])
    X = rng.integers(0, 2, (400, 2)) - (64 + rng.normal(0, 2, (400, 2))) * 2.0**-41
    expected = wn.Network(boxes.layers).hessian(X)
    assert np.abs(expected[..., 0, 1]).max() > 1e20
    np.testing.assert_allclose(boxes.hessian(X), expected, atol=1e-10 * np.abs(expected).max())
    flat = wn.interpolate([0, 1, 2], [0, 3, 1]).hessian([0.5, 1, np.nan])
    np.testing.assert_array_equal(flat, [[[0]], [[0]], [[np.nan]]])


def test_shapes_frames_and_lazy_arrays():
    pandas, array = pytest.importorskip("pandas"), pytest.importorskip("dask.array")
    network = wn.Network(random_network((2, 5, 1)).layers, scalar=True, columns=["a", "b"])
    X = points(network, 6)
    expected = network.hessian(X)
    assert expected.shape == (6, 2, 2)
    assert network.hessian(X[:0]).shape == (0, 2, 2)
    np.testing.assert_array_equal(network.hessian(X.reshape(2, 3, 2)).reshape(6, 2, 2), expected)
    frame = pandas.DataFrame({"b": X[:, 1], "a": X[:, 0]})
    np.testing.assert_array_equal(network.hessian(frame), expected)
    lazy = network.hessian(array.from_array(X, chunks=(4, 2)))
    assert lazy.shape == (6, 2, 2)
    np.testing.assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize("sizes", [(3, 300, 2), (5, 40, 40, 2), (2, 40, 40, 9)], ids=str)
def test_bits_do_not_depend_on_threads(sizes):
    network, results = random_network(sizes, dtype=np.float32), set()
    for threads in 1, 3:
        wn.set_num_threads(threads)
        results.add(network.hessian(points(network, 3000)).tobytes())
    assert len(results) == 1


def test_an_approximation_checks_its_domain():
    model = wn.approximate(np.sin, (0, 1), 1e-7)
    assert model.hessian(0.5) == pytest.approx(np.full((1, 1), -np.sin(0.5)), abs=1e-3)
    with pytest.raises(ValueError, match="outside the domain"):
        model.hessian(2.0)
    assert model.hessian(2.0, extrapolate=True) == model.network.hessian(2.0)

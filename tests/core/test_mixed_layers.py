"""Layers with an activation for each neuron."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import widenet as wn
from tests.core.test_forward import SHAPES, assert_matches_plain, points, thinned
from tests.oracles.reference import ACTIVATIONS, DTYPES, differences, plain, random_network
from widenet.core.activations import neuron_groups

ELEMENTWISE = [name for name in ACTIVATIONS if name != "softmax"]
TAME = ["identity", "log", "tanh", "relu", "sin", "sigmoid"]


def patterns(width):
    rng = np.random.default_rng(width)
    drawn = rng.choice(ELEMENTWISE, width)
    yield drawn
    yield np.sort(drawn)
    yield np.resize(["log", "identity"], width)
    yield np.repeat(drawn, rng.integers(1, 90, width))[:width]
    yield np.where(np.arange(width) == width - 1, "log", "tanh")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [2, 3, 17, 64, 2500])
def test_each_neuron_has_the_bits_of_its_plain_layer(width, dtype):
    rng = np.random.default_rng(0)
    for inputs, kind in (2, np.asarray), (70, np.asarray), (2, sparse.csr_array):
        weight, bias = kind(rng.normal(size=(width, inputs))), rng.normal(size=width)
        X = rng.normal(size=(13, inputs))
        nets = {
            name: wn.Network([wn.Dense(weight, bias, name, dtype=dtype)]) for name in ELEMENTWISE
        }
        values = {name: net(X) for name, net in nets.items()}
        for names in patterns(width):
            mixed = wn.Network([wn.Dense(weight, bias, names, dtype=dtype)])
            expected = np.column_stack([values[name][:, j] for j, name in enumerate(names)])
            np.testing.assert_array_equal(mixed(X), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("sizes", SHAPES, ids=str)
def test_networks_match_their_layers_in_any_batch(sizes, thin, dtype):
    network = random_network(sizes, ["identity", "tanh", "relu", "sin"], dtype, last=TAME)
    network = thinned(network, [0] * thin)
    X = points(network, 110) / 2
    assert_matches_plain(network, X)
    for count in 1, 7:
        np.testing.assert_array_equal(network(X[-count:]), network(X)[-count:])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("width", [5, 200, 3001])
def test_fused_readouts(width, outputs, dtype):
    rng = np.random.default_rng(0)
    W, v = rng.normal(size=(width, 2)) / 4, rng.normal(size=(outputs, width)) / width**0.5
    for names in patterns(width):
        b = np.where(names == "log", 9, rng.normal(size=width) / 2)
        network = wn.shallow(W, b, v, activation=names).astype(dtype)
        assert_matches_plain(network, points(network, 101))


@pytest.mark.parametrize(
    "sizes", [(3, 4), (3, 700, 1), (2, 30, 3), (12, 30, 11), (5, 9, 20, 2), (2, 9, 20, 7)], ids=str
)
@pytest.mark.parametrize("last", ["identity", TAME], ids=["linear", "mixed"])
def test_jacobian_matches_differences(sizes, last):
    network = random_network(sizes, TAME, last=last)
    X = points(network, 11) / 3
    expected = differences(lambda X: plain(network, X), X)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(network.jacobian(X), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("dtype", DTYPES)
def test_identity_passes_what_its_neighbour_cannot_take(dtype):
    network = wn.Network([wn.Dense(np.eye(2), 0, ["log", "identity"], dtype=dtype)])
    X = [[1, -2], [1, 0], [0, -2], [-1, -2]]
    np.testing.assert_array_equal(network(X), [[0, -2], [0, 0], [-np.inf, -2], [np.nan, -2]])
    np.testing.assert_array_equal(network.jacobian(X)[:, 1], [[0, 1]] * 4)


def test_names_collapse_where_they_agree():
    def activation(names):
        return wn.Dense(np.ones((len(names), 1)), 0, names).activation

    assert activation(["tanh"] * 3) == "tanh"
    assert activation(("softmax", "softmax")) == "softmax"
    assert activation([]) == "identity"
    assert repr(activation(np.array(["log", "exp"]))) == "('log', 'exp')"


def test_groups():
    assert neuron_groups("tanh") == {"tanh": slice(None)}
    groups = neuron_groups(("log", "identity", "log"))
    assert [(name, at.tolist()) for name, at in groups.items()] == [
        ("log", [0, 2]),
        ("identity", [1]),
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["log"], "1 names, but the layer has 2 neurons"),
        (["log", "softmax"], "softmax .* cannot be mixed"),
        (["log", "ln"], "unknown activation 'ln'"),
        (["log", ["exp"]], "unknown activation"),
        ({"log", "exp"}, "unknown activation"),
        (None, "unknown activation"),
    ],
)
def test_bad_names(names, message):
    with pytest.raises(ValueError, match=message):
        wn.Dense(np.eye(2), 0, names)


def test_names_survive_copies_and_show(tmp_path):
    names = ("log", "identity", "log")
    network = wn.Network([wn.Dense(np.ones((3, 1)), 1, names), wn.Dense(np.ones((1, 3)), 0)])
    assert repr(network) == "Network(1 -> (2 log + 1 identity) -> 1, float64)"
    assert repr(network.layers[0]) == "Dense(1 -> 3, 2 log + 1 identity, float64)"
    wn.save(network, tmp_path / "mixed.npz")
    copies = wn.load(tmp_path / "mixed.npz"), pickle.loads(pickle.dumps(network))
    for copy in *copies, network.astype(np.float32):
        assert copy.layers[0].activation == names
        assert copy(1.0) == pytest.approx(2 + 2 * np.log(2))
    assert pickle.loads(pickle.dumps(network.layers[0])).activation == names


def test_log_is_refused_as_a_hidden_activation():
    with pytest.raises(ValueError, match="'log' is undefined at zero and below"):
        wn.approximate(np.sin, (0, 1), 1e-2, activation="log")
    with pytest.raises(ValueError, match="'log' is undefined at zero and below"):
        wn.fit(np.arange(30.0), np.arange(30.0), activation="log")

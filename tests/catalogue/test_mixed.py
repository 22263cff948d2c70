"""The catalogue on layers that mix activations."""

import numpy as np
import pytest

import widenet as wn
from tests.oracles.reference import plain, random_network
from widenet import analysis, blocks, deep


def test_networks_of_any_activations_and_depths_join():
    X = np.random.default_rng(0).normal(size=(20, 2))
    nets = [
        random_network((2, 5, 4, 3, 2), ["tanh", "log", "identity"]),
        random_network((2, 6, 2), "sin", last=["exp", "identity"]),
        random_network((2, 3, 2), "relu"),
        random_network((2, 2)),
    ]
    parts = [plain(net, X) for net in nets]
    np.testing.assert_allclose(blocks.stack(*nets)(X), np.hstack(parts), atol=1e-13)
    np.testing.assert_allclose(blocks.add(*nets)(X), sum(parts), atol=1e-13)
    apart = blocks.side_by_side(*nets)
    np.testing.assert_allclose(apart(np.tile(X, 4)), np.hstack(parts), atol=1e-13)
    np.testing.assert_allclose(blocks.compose(nets[2], nets[1])(X), nets[2](parts[1]), atol=1e-13)
    np.testing.assert_allclose(blocks.pad_depth(nets[1], 4)(X), parts[1], atol=1e-13)


def test_padding_keeps_one_activation_where_it_can():
    line = blocks.linear([1])
    assert blocks.stack(blocks.absolute(), line).layers[0].activation == "relu"
    assert blocks.stack(blocks.step(), line).layers[0].activation == ("sigmoid", "identity")


def test_identity_neurons_make_no_regions():
    hidden = wn.Dense([[1], [1], [1]], [0, -0.5, 0.5], ["relu", "identity", "relu"])
    network = wn.Network([hidden, wn.Dense([[1, 1, 1]], 0)])
    assert analysis.count_regions(network, (-1, 1)) == 3


MIXED = wn.shallow([[1], [2]], 3, [1, 1], activation=["relu", "tanh"])
LOGS = wn.shallow([[1], [2]], 3, [1, 1], activation="log")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: deep.narrow(MIXED, (0, 1)), "needs a ReLU network"),
        (lambda: deep.resnet_from_shallow(MIXED), r"1 relu \+ 1 tanh"),
        (lambda: deep.narrow_smooth(MIXED, (0, 1), 0.1), "needs one activation"),
        (lambda: deep.narrow_smooth(LOGS, (0, 1), 0.1), "defined everywhere"),
        (lambda: analysis.count_regions(MIXED, (0, 1)), r"1 relu \+ 1 tanh"),
        (lambda: analysis.fixed_length("log", 1), "undefined below zero"),
    ],
)
def test_what_needs_one_activation_says_so(call, message):
    with pytest.raises(ValueError, match=message):
        call()

import math

import numpy as np
import pytest
from scipy import sparse

import widenet as wn
from tests.oracles.reference import plain, random_network
from widenet import blocks
from widenet.core.network import form_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))


def test_steps_ramps_and_bumps():
    x = np.linspace(-2, 3, 1001)
    assert (
        np.abs(plain(blocks.step(0.5, steepness=20), x) - (x > 0.5))
        <= np.exp(-20 * abs(x - 0.5)) + 1e-15
    ).all()
    np.testing.assert_allclose(plain(blocks.ramp(-1, 1), x), np.clip((x + 1) / 2, 0, 1), atol=1e-15)
    np.testing.assert_allclose(
        plain(blocks.bump(0, 1, 3), [-0.5, 0, 0.5, 1, 1.5]), [0, 1.5, 3, 1.5, 0], atol=1e-15
    )


@pytest.mark.parametrize("faces", [1, 3, 40])
def test_a_classifier_is_certain_outside_its_band(faces):
    A, b = RNG.normal(size=(faces, 2)) * 7, RNG.uniform(1, 5, faces)
    points = RNG.normal(size=(200_000, 2)) / 2
    depth = ((b - points @ A.T) / np.linalg.norm(A, axis=1)).min(axis=1)
    networks = [blocks.polytope(A, b, band=0.05, tol=1e-4)]
    networks += [blocks.half_space(A[0], b[0], band=0.05, tol=1e-4)] * (faces == 1)
    for network in networks:
        values = plain(network, points)
        assert values[depth >= 0.025].min() >= 1 - 1e-4 and values[depth <= -0.025].max() <= 1e-4
    assert networks[0].widths == (faces, 1)


def test_towers_and_xor():
    square = blocks.square_tower([(0, 1), (2, 4)], 5)
    np.testing.assert_allclose(
        plain(square, [[0.005, 2.005], [0.5, 4.005], [-9, -9]]), [5, 0, 0], atol=5e-6
    )
    tower = blocks.round_tower((1, 2), 3, slabs=6)
    circle = np.array([[math.cos(t), math.sin(t)] for t in np.linspace(0, 2 * np.pi, 241)])
    assert sum(square.widths) == 5 and sum(tower.widths) == 13
    assert plain(tower, [1, 2] + 2.995 * circle).min() > 1 - 1e-6
    assert plain(tower, [1, 2] + 3.005 / math.cos(np.pi / 12) * circle).max() < 1e-6
    clear = X[np.abs(X).min(axis=1) > 0.005, :2]
    np.testing.assert_allclose(plain(blocks.xor(), clear), clear.prod(axis=1) < 0, atol=1e-6)


def test_identities_and_absolute():
    assert blocks.identity(3).widths == (6,) and np.array_equal(plain(blocks.identity(3), X), X)
    assert blocks.identity_on((-1, 5)).widths == (1,)
    assert plain(blocks.identity_on((-1, 5)), [-3, -1, 2]).tolist() == [-1, -1, 2]
    assert np.array_equal(plain(blocks.absolute(), X[:, 0]), np.abs(X[:, 0]))


@pytest.mark.parametrize(("n", "unpaired"), [(1, 0), (2, 0), (3, 1), (5, 2), (8, 0), (1000, 2)])
def test_maximum_and_minimum(n, unpaired):
    values = RNG.integers(-99, 99, (50, n))
    for network, expected in (blocks.maximum(n), values.max(1)), (blocks.minimum(n), values.min(1)):
        assert np.array_equal(plain(network, values), expected)
        assert len(network.widths) == math.ceil(math.log2(n))
        assert sum(network.widths) == 3 * (n - 1) + 2 * unpaired


@pytest.mark.parametrize(
    "name", ["relu", "leaky_relu", "relu2", "square", "softplus", "gelu", "silu"]
)
def test_the_algebra(name):
    f, g = random_network((3, 5, 2), name), random_network((3, 4, 6, 2), name, seed=1)
    h, line = random_network((2, 7, 1), "tanh", last="sigmoid"), blocks.linear([1, 2, 3], 4)
    cases = [
        (blocks.compose(h, f), h(f(X)), (5, 7)),
        (blocks.add(f, g), f(X) + g(X), None),
        (blocks.stack(f, line, g), np.column_stack([f(X), line(X), g(X)]), None),
        (blocks.scale(g, [2, -3]), g(X) * [2, -3], (4, 6)),
        (blocks.pad_depth(f, 3, name), f(X), None),
        (blocks.collapse(wn.Network([*f.layers, *h.layers])), h(f(X)), (5, 7)),
        (blocks.add(*[blocks.compose(h, f)] * 2), 2 * h(f(X)), (10, 14, 2)),
    ]
    for network, expected, widths in cases:
        np.testing.assert_allclose(plain(network, X), expected, atol=1e-10)
        assert widths in (None, network.widths)
    assert len(cases[4][0].widths) == 3
    np.testing.assert_allclose(
        blocks.side_by_side(f, g)(np.hstack([X, -X])), np.hstack([f(X), g(-X)]), atol=1e-10
    )


def test_the_algebra_keeps_sparsity_structure_and_dtype():
    wide = blocks.identity(20_000)
    for network in blocks.compose(wide, wide), blocks.add(wide, wide), blocks.scale(wide, 2):
        assert all(sparse.issparse(layer.weight) for layer in network.layers)
    grid = wn.towers(np.sin, [(-1, 1)] * 3, cells=5).network
    combined = blocks.compose(blocks.linear([1, 2, 3], 4), blocks.add(grid, blocks.scale(grid, 2)))
    assert form_of(combined) is not None and combined.scalar
    np.testing.assert_allclose(plain(combined, X), 3 * grid(X) @ [1, 2, 3] + 4, atol=1e-9)
    other = wn.towers(np.cos, [(-1, 1)] * 3, cells=4).network
    np.testing.assert_allclose(blocks.add(grid, other)(X), grid(X) + other(X), atol=1e-9)
    single = random_network((3, 5, 2), dtype=np.float32)
    assert blocks.add(single, blocks.scale(single, 2)).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: blocks.compose(blocks.maximum(3), blocks.absolute()), "cannot feed"),
        (lambda: blocks.add(random_network((1, 3, 1), "softmax"), blocks.ramp()), "softmax"),
        (lambda: blocks.pad_depth(blocks.step(), 2, "step"), "cannot pass a value"),
        (lambda: blocks.stack(blocks.xor(), blocks.step()), "inputs"),
        (lambda: blocks.pad_depth(blocks.maximum(8), 2), "already has 3"),
        (lambda: blocks.half_space([0, 0]), "zero"),
        (lambda: blocks.ramp(1, 0), "reversed"),
        (lambda: blocks.maximum(10**12), "whole number from"),
        (lambda: blocks.pad_depth(blocks.identity(1000), 100_000), "limit"),
        (blocks.add, "at least one"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_extreme_normals_and_many_axes():
    for size in 1e200, 1e-200:
        assert blocks.half_space([-size, 0], -size)([[0.9, 0], [1.1, 0]]).round(6).tolist() == [
            0,
            1,
        ]
        assert blocks.half_space([-size], -size)([0.9, 1.1]).round(6).tolist() == [0, 1]
    cube, points = [(0, 1)] * 30_000, np.full((2, 30_000), 0.5)
    points[1, -1] = 1.01
    assert blocks.square_tower(cube, 2, tol=1e-12)(points) == pytest.approx([2, 0], abs=2e-12)
    assert np.array_equal(blocks.identity_on(cube)(points), points)

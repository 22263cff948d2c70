"""Exports of mixed layers and logarithms, and of claims that are relative or on a region."""

import io
import json
import pickle

import numpy as np
import onnx
import pytest
import torch
from scipy import sparse

import widenet as wn
from tests.io.test_exported_claims import both, in_onnx
from tests.oracles.reference import ACTIVATIONS, DTYPES
from widenet.problem.approximation import revised
from widenet.problem.region import region_from


def mixed_network(dtype=np.float64, as_matrix=np.asarray):
    rng, names = np.random.default_rng(0), sorted(ACTIVATIONS.keys() - {"softmax", "log"})
    layers = [
        (as_matrix(np.eye(3)), 0, ["log", "identity", "log"]),
        (rng.normal(size=(2 * len(names), 3)) / 3, 0.1, rng.permutation(2 * names)),
        (rng.normal(size=(3, 2 * len(names))) / 30, 0.2, ["identity", "exp", "identity"]),
    ]
    return wn.Network([wn.Dense(*layer, dtype=dtype) for layer in layers])


# The column that is not logged is negative or zero.
POINTS = np.random.default_rng(1).uniform(0.1, 3, (50, 3)).round(1) - [0, 3, 0]


@both
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("as_matrix", [np.asarray, sparse.csr_array])
def test_mixed_layers_compute_alike(export, dtype, as_matrix):
    net = mixed_network(dtype, as_matrix)
    np.testing.assert_allclose(export(net)[1](POINTS), net(POINTS), atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", DTYPES)
def test_mixed_layers_are_read_back_as_they_were(dtype):
    net = mixed_network(dtype)
    wn.to_onnx(net, file := io.BytesIO())
    for back in wn.from_onnx(io.BytesIO(file.getvalue())), wn.from_torch(wn.to_torch(net)):
        assert [x.activation for x in back.layers] == [x.activation for x in net.layers]
        np.testing.assert_array_equal(back(POINTS), net(POINTS))


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_torch_gradients_have_no_nan_and_modules_pickle_and_script():
    net, X = mixed_network(), torch.tensor(POINTS, requires_grad=True)
    module = pickle.loads(pickle.dumps(wn.to_torch(net)))
    module(X)[:, 1].sum().backward()
    np.testing.assert_allclose(X.grad, net.jacobian(POINTS)[:, 1], atol=1e-12)
    assert all(part.grad.isfinite().all() for part in module.parameters())
    np.testing.assert_allclose(module(X.reshape(5, 10, 3)).detach(), net(POINTS).reshape(5, 10, 3))

    standard = wn.Network([wn.Dense(np.eye(3), 0, ["tanh", "identity", "tanh"])])
    scripted = torch.jit.script(wn.to_torch(standard))
    np.testing.assert_allclose(scripted(X).detach(), standard(POINTS))


def test_a_module_that_joins_branches_and_takes_logarithms_is_read():
    class Joined(torch.nn.Module):
        def forward(self, x):
            return torch.cat([x[:, 1:2], 2 * torch.log(x[:, :1]), x.tanh() + 1], 1)

    net = wn.from_torch(Joined(), n_inputs=3)
    np.testing.assert_allclose(net(POINTS), Joined()(torch.tensor(POINTS)), atol=1e-6)


def law(x, y):
    return -(x**2) * np.exp(np.tanh(y) / 2)


@pytest.fixture(scope="module")
def decades():
    """A proved model whose output spans ten decades. Its third input is fixed."""
    domain = wn.Domain({"x": (1e-3, 1e2), "y": (-2, 2), "z": 5}, log=["x"])
    return wn.approximate(lambda x, y, z: law(x, y), domain, wn.relative(1e-3))


def spread(count=20_000):
    rng = np.random.default_rng(2)
    return np.column_stack(
        [10 ** rng.uniform(-3, 2, count), rng.uniform(-2, 2, count), [5] * count]
    )


def share_of(claim, output=0):
    part = claim["relative"][output]
    return wn.relative(**part) if isinstance(part, dict) else part


@both
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_relative_claim_holds_over_ten_decades(export, dtype, decades):
    (claim, run), X = export(decades, dtype), spread()
    errors, f = np.abs(run(X) - law(*X.T[:2])), law(*X.T[:2])
    assert np.abs(errors / f).max() <= share_of(claim).r <= 1e-3 and share_of(claim).floor == 0
    assert errors.max() <= claim["errors"][0] <= 1e-3 * np.abs(law(100, 2))
    assert claim["guarantee"] == "proved" or dtype == np.float32


def itself(layers, domain, tolerance, guarantee):
    """Return a float64 network as a model of itself, so that a claim is the export's part alone."""
    net = wn.Network([wn.Dense(*layer) for layer in layers], scalar=True)
    return wn.Approximation(net, domain, 0, guarantee, tolerance=tolerance)


SHAPES = {
    "exp": ([([[1]], 0, "log"), ([[0.1], [0.3]], 0, "tanh"), ([[20, -3]], 0, "exp")], 0),
    "sinh": ([([[1]], 0, "log"), ([[2], [-2]], 0, "exp"), ([[0.5, -0.5]], 0)], 1e-3),
    "shifted": ([([[1]], 0, "log"), ([[2]], 0, "exp"), ([[1]], -1e-3)], 1e-3),
    "crossing": ([([[1]], 0, "log"), ([[0.1], [0.3]], [1, -1], "tanh"), ([[20, 9]], 0)], 1e-5),
}


@both
@pytest.mark.parametrize("guarantee", ["proved", "measured"])
@pytest.mark.parametrize("shape", SHAPES)
def test_float32_rounding_is_covered_where_the_output_is_small(export, guarantee, shape):
    layers, least = SHAPES[shape]
    domain = wn.Domain((1e-5, 1e5), log=[0])
    r = 0.9 if shape == "crossing" else 0.05
    model = itself(layers, domain, wn.relative(r, r * least), guarantee)
    claim, run = export(model, np.float32)
    X = np.geomspace(1e-5, 1e5, 30_000)
    smallest = X[np.abs(model(X)).argmin()]
    X = np.append(X, smallest * np.linspace(0.999, 1.001, 30_000)).clip(1e-5, 1e5)[:, None]
    errors, sizes = np.abs(run(X) - model(X)), np.maximum(np.abs(model(X)), least)
    worst = (errors / sizes).max()
    assert worst <= share_of(claim).r <= (100 if claim["guarantee"] == "proved" else 5) * worst
    assert share_of(claim).floor == pytest.approx(share_of(claim).r * least)
    assert errors.max() <= claim["errors"][0]
    assert claim["guarantee"] == guarantee or shape == "crossing"


@pytest.mark.parametrize("dtype", DTYPES)
def test_compact_forms_keep_a_relative_claim(dtype):
    def f(x):
        return 0.01 + x * x

    X = np.random.default_rng(0).uniform(-1, 1, (3000, 1))
    knots = wn.approximate(f, (-1, 1), wn.relative(1e-2), activation="relu")
    for model in knots, wn.towers(f, (-1, 1), tol=wn.relative(0.05)):
        claim, run = in_onnx(model, dtype)
        assert np.abs(run(X) / f(X[:, 0]) - 1).max() <= share_of(claim).r


def test_tol_may_be_of_either_kind(decades):
    share = decades.claim.relative[0].r
    for tol in wn.relative(2e-3), wn.relative(1e-3, 1.0), 2 * decades.error:
        claim, _ = in_onnx(decades, np.float32, tol=tol)
        assert claim["tolerances"] == (tol,) and claim["relative"][0].r < 2e-3
    for tol in wn.relative(share / 2), decades.error / 2:
        with pytest.raises(wn.ToleranceError, match="own error"):
            in_onnx(decades, tol=tol)

    absolute = wn.approximate(np.exp, (0, 3), 1e-4)
    claim, run = in_onnx(absolute, tol=wn.relative(2e-4))
    X = np.linspace(0, 3, 1000)[:, None]
    assert np.abs(run(X) / np.exp(X[:, 0]) - 1).max() <= claim["relative"][0].r <= 2e-4
    with pytest.raises(wn.ToleranceError):
        in_onnx(absolute, tol=wn.relative(absolute.error / 10))


def test_a_floor_cannot_be_dropped_where_it_matters():
    model = wn.approximate(np.exp, (-12, 0), wn.relative(1e-3, 1e-4))
    with pytest.raises(wn.ToleranceError):
        in_onnx(model, tol=wn.relative(2e-3))


def test_rounding_is_assessed_only_in_the_region():
    layers = [([[100, -100]], 0, "exp")]  # Outside, it overflows float32.
    below = wn.Domain({"a": (0, 1), "b": (0, 1)}, where=lambda a, b: a <= b)
    model = itself(layers, below, 1e-3, "proved")
    claimed = wn.to_onnx(model, file := io.BytesIO(), np.float32)
    assert claimed.domain == below and claimed.error <= 1e-3 and "box" not in claimed.note
    metadata = {x.key: x.value for x in onnx.load_from_string(file.getvalue()).metadata_props}
    assert json.loads(metadata["widenet.columns"]) == ["a", "b"]
    stored = {"formula": json.loads(metadata["widenet.region"])}
    for header in stored, wn.to_torch(model).claim["domain"]["where"]:
        assert region_from(header, 2)(np.array([[0.2, 0.3], [0.3, 0.2]])).tolist() == [True, False]
    with pytest.raises(wn.ToleranceError):
        in_onnx(revised(model, domain=[(0, 1)] * 2), np.float32)


def test_an_untraceable_region_says_that_only_the_box_travels():
    domain = wn.Domain((0, 1), where=lambda x: np.require(x, float) < 0.5)
    model = itself([([[1]], 0, "tanh")], domain, 1e-3, "proved")
    for source in model, pickle.loads(pickle.dumps(model)):
        claimed = wn.to_onnx(source, file := io.BytesIO())
        metadata = {x.key: x.value for x in onnx.load_from_string(file.getvalue()).metadata_props}
        assert "checks only the box" in metadata["widenet.note"] == claimed.note
        assert metadata["widenet.region"] == "null" and claimed.domain.where is not None
        assert wn.to_torch(claimed).claim["note"] == claimed.note


@both
def test_a_fit_with_logarithms_keeps_its_root_mean_square(export):
    net = wn.Network([wn.Dense(*layer) for layer in SHAPES["exp"][0]], scalar=True)
    model = wn.Approximation(net, None, 1e-9, "measured", extent=[(1e-3, 10)])
    claim, run = export(model, np.float32, tol=1)
    X = np.random.default_rng(0).uniform(1e-3, 10, (5000, 1))
    assert 0.5 < claim["errors"][0] / np.sqrt(np.mean((run(X) - net(X)) ** 2)) < 3
    with pytest.raises(ValueError, match="root mean squares"):
        export(model, tol=wn.relative(0.1))

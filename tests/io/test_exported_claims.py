"""A claim on a file or module holds in the runtime that reads it."""

import copy
import io
import json
import pickle
import pickletools

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from scipy import special

import widenet as wn
from tests.oracles.reference import DTYPES, plain, random_network
from widenet.assess.error_bounds import error_bounds
from widenet.core.network import form_of
from widenet.io.runtimes import onnx_runtime


def in_onnx(model, dtype=None, **options):
    claimed = wn.to_onnx(model, file := io.BytesIO(), dtype, **options)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), settings)
    kind = dtype or getattr(model, "network", model).dtype
    return claimed and vars(claimed.claim), lambda X: session.run(None, {"X": X.astype(kind)})[0]


def in_torch(model, dtype=None, **options):
    module = wn.to_torch(model, dtype, **options).requires_grad_(False)
    return module.claim, lambda X: module(torch.tensor(X).to(module[0].bias.dtype)).numpy()


both = pytest.mark.parametrize("export", [in_onnx, in_torch])


def points(domain, count=2000):
    rng, (low, high) = np.random.default_rng(0), np.array(domain).T
    unit = rng.random((count, len(low)))
    unit[::4] = np.abs(unit[::4].round() - 10 ** rng.uniform(-18, 0, unit[::4].shape))
    return np.clip(low + unit * (high - low), low, high)


def check(export, model, f, dtype=None, X=None, **options):
    claim, run = export(model, dtype, **options)
    X = points(model.domain) if X is None else X
    assert (np.abs(run(X) - f(*X.T)).reshape(len(X), -1).max(axis=0) <= claim["errors"]).all()
    return claim


def two_scales(x):
    return np.stack([1e3 * np.sin(x), 1 + 1e-6 * np.sin(2 * x)], -1)


SINGULAR = {
    "left": (lambda x: x**0.25, (0, 1), 1),
    "right": (lambda x: (-x) ** 0.25, (-1, 0), 1),
    "both": (lambda x: x**0.25 + np.sqrt(1 - x), (0, 1), 1),
    "inside": (lambda x: np.abs(x) ** 0.25, (-1, 2), 2),
    "far": (lambda x: np.sin(x - 1e9), (1e9, 1e9 + 3), 1),
}


@pytest.mark.parametrize("name", SINGULAR)
def test_steep_pieces_keep_their_digits(name):
    f, domain, depth = SINGULAR[name]
    model = wn.approximate(f, domain, 1e-5, activation="relu")
    assert len(model.network.widths) == depth
    X = np.vstack([points([domain]), np.clip(np.geomspace(1e-30, 1, 50), *domain)[:, None]])
    outside = np.array([[domain[0] - 1], [domain[1] + 1]])
    np.testing.assert_allclose(plain(model.network, X), model(X), rtol=0, atol=1e-9)
    np.testing.assert_allclose(
        plain(model.network, outside[1:]), model.network(outside[1:]), rtol=1e-9
    )
    wn.save(model, file := io.BytesIO())
    assert wn.load(io.BytesIO(file.getvalue())).network.widths == model.network.widths
    for export in in_onnx, in_torch:
        claim = check(export, model, f, X=X)
        assert claim["errors"][0] <= 1e-5 and claim["guarantee"] == model.guarantee


@pytest.mark.parametrize("at", [0, 0.3])
def test_a_jump_does_not_pass_for_a_steep_piece(at):
    with pytest.raises(wn.ToleranceError):
        wn.approximate(lambda x: np.sin(x) + (x > at), (-1, 2), 1e-2, activation="relu")


@both
def test_an_interpolant_that_cancels_is_written_another_way(export):
    x = np.sort(np.append(np.linspace(-1, 1, 41), 0.31 + np.array([0, 1e-15, 2e-15])))
    y = np.random.default_rng(0).normal(size=(len(x), 2))
    network, X = wn.interpolate(x, y), np.append(x, np.linspace(-2, 2, 999))[:, None]
    assert np.abs(plain(network, X) - network(X)).max() > 1e-3
    np.testing.assert_allclose(export(network)[1](X), network(X), rtol=0, atol=1e-12)
    model = wn.Approximation(network, (-2, 2), 1e-10, "proved", tolerance=1e-9)
    assert check(export, model, network, X=X)["guarantee"] == "proved"
    with pytest.raises(wn.ToleranceError):
        export(wn.Approximation(wn.Network(network.layers), (-2, 2), 1e-10, "measured"))
    gentle = wn.interpolate(x[:20], y[:20])
    assert wn.from_torch(wn.to_torch(gentle)).widths == gentle.widths


def forms():
    rng = np.random.default_rng(0)
    for activation in "sigmoid", "relu":
        for domain in [(0, 1)], [(1e3, 1001), (-1, 0)], [(0, 1)] * 3:
            f = lambda X: np.sin(9 * X.reshape(len(X), -1).sum(axis=1))  # noqa: E731
            yield wn.towers(f, domain, cells=7, activation=activation).network, domain
    corners = rng.random((30, 2))
    yield wn.box_towers(corners, corners + 0.3, rng.normal(size=30)), [(0, 1)] * 2
    yield wn.interpolate(rng.random(99), rng.normal(size=99)), [(-1, 2)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_worst_cases_hold(dtype):
    for network, domain in forms():
        network, X = network.astype(dtype), points(domain, 500)
        low, high = np.array(domain).T
        X[::2] = low + (high - low) * (np.round((X[::2] - low) / (high - low) * 7) / 7 + 1e-6)
        X = np.clip(X, low, high).astype(dtype)
        found = np.abs(in_torch(network)[1](X) - network(X)).max()
        assert found <= form_of(network).rounding(domain, 2) < (1e-6 if dtype == np.float64 else 99)
    for name in wn.ACTIVATIONS:
        network, X = random_network((2, 9, 5, 2), name), points([(1, 2)] * 2, 500)
        bounds = error_bounds(network, [(1, 2)] * 2, onnx_runtime(np.dtype(np.float32)))
        found = np.abs(in_onnx(network, np.float32)[1](X) - network(X)).max(axis=0)
        assert (found <= bounds.total).all()
        assert name in ("step", "softmax") or (bounds.total < 1e5 * found).all()


@both
def test_each_output_keeps_its_own_tolerance(export):
    model = wn.approximate(two_scales, (0, 3), rtol=1e-3)
    with pytest.raises(wn.ToleranceError, match="in output 1") as caught:
        export(model, np.float32)
    assert caught.value.best.claim.evaluator != "widenet"
    claim = check(export, model, two_scales, np.float32, tol=[2, 1e-6])
    assert claim["tolerances"] == (2, 1e-6)
    # As format 1 holds it.
    old = wn.Approximation(model.network, (0, 3), model.error, "proved", tolerance=model.tolerance)
    check(export, old, two_scales)
    with pytest.raises(wn.ToleranceError, match="in output 1"):
        export(old, np.float32)

    def valid(x):
        return two_scales(x) - [0, 1]

    model = wn.approximate(valid, (0, 3), rtol=1e-3)
    claim = check(export, model, valid, np.float32)
    assert (np.array(claim["errors"]) <= model.claim.tolerances).all()


@both
def test_tol_applies_without_narrowing(export):
    model = wn.approximate(np.sin, (0, 3), 1e-3)
    with pytest.raises(wn.ToleranceError, match="own error"):
        export(model, tol=model.error / 2)
    for tol, message in ([1, 1], "length 2"), (-1, "tol"), (np.nan, "tol"):
        with pytest.raises(ValueError, match=message):
            export(model, tol=tol)
    with pytest.raises(ValueError, match="bare network"):
        export(model.network, tol=1)
    assert export(model.network)[0] is None


@both
def test_activations_in_float32(export):
    def silu(x):
        return x * special.expit(x)

    for dtype in DTYPES:
        model = wn.approximate(silu, (-20, 0), 2e-6, activation="silu", dtype=dtype)
        assert check(export, model, silu, np.float32)["errors"][0] <= 2e-6
    model = wn.approximate(np.exp, (0, 1), 1e-5, dtype=np.float32, prove=False)
    check(export, model, np.exp, tol=2e-5)
    assert check(export, model, np.exp, np.float64)["errors"] == model.claim.errors


def test_torchs_own_gelu_gives_way_only_to_keep_the_tolerance():
    network = wn.shallow([[1.0]], 0, [1.0], 0, "gelu")
    model = wn.Approximation(network, (-5, 0), 0, "measured")
    for tol, layer in (1e-4, "GELU"), (6e-7, "Activation"):
        assert type(wn.to_torch(model, np.float32, tol=tol)[1]).__name__ == layer
        check(in_torch, model, network, np.float32, tol=tol)


def test_a_proof_allows_for_a_worse_activation():
    network = wn.shallow([[1.0]], 0, [1.0]).astype(np.float32)
    model = wn.Approximation(network, (-10, 10), 2.0**-22, "proved")
    claim = check(in_onnx, model, np.tanh, X=points([(-10, 10)], 50_000).astype("f").astype(float))
    assert claim["guarantee"] == "proved" and claim["errors"][0] > 2 * model.error
    assert in_torch(model)[0]["error"] == model.error


@both
def test_what_is_only_measured_says_so(export):
    model = wn.approximate(np.sin, (0, 3), 1e-6)
    assert check(export, model, np.sin, np.float32, tol=1e-2)["guarantee"] == "proved"
    model = wn.towers(np.sin, (0, 3), tol=1e-2, lipschitz=1)
    assert check(export, model, np.sin)["guarantee"] == "conditional"
    claim = check(export, model, np.sin, np.float32)
    assert claim["guarantee"] == "measured" and "conditional" in claim["note"]


@both
def test_rounding_of_inputs_counts(export):
    def f(x):
        return np.sin(x - 1e4)

    for model in (
        wn.approximate(f, (1e4 + 0.1, 1e4 + 1.1), 1e-6),
        wn.approximate(f, (1e4 + 0.1, 1e4 + 1.1), 1e-6, activation="relu"),
        wn.towers(f, (1e4 + 0.1, 1e4 + 1.1), cells=99, activation="relu"),
        wn.towers(f, (1e4 + 0.1, 1e4 + 1.1), cells=99),
    ):
        check(export, model, f, np.float32, tol=0.1)
    box = wn.box_towers([0.1], [0.7], [1])
    model = wn.Approximation(box, (0, 1), 1e-3, "measured")
    check(export, model, box, np.float32, X=np.array([[0.1], [0.7 - 1e-9]]), tol=2)


@both
def test_an_error_at_rounding_level_with_no_tolerance(export):
    model = wn.towers(np.add, [(0, 1)] * 2, cells=9, activation="relu")
    claim = check(export, model, np.add)
    assert claim["errors"][0] < 1e-12 and claim["tolerances"] is None
    zero = wn.Approximation(wn.shallow([[1.0]], 0, [0.0]), (0, 1), 0, "measured")
    assert check(export, zero, np.zeros_like, np.float32)["errors"] == (0,)


@both
def test_fits(export):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(200), np.full(200, 5.0)]
    fitted = wn.fit(X, np.sin(3 * X[:, 0]), width=20)
    claim, run = export(fitted, np.float32, tol=1)
    noise = np.sqrt(np.mean((run(X) - fitted(X)) ** 2))
    assert claim["domain"] is None and noise / 1.2 < claim["errors"][0] < fitted.error + 5 * noise
    assert export(fitted)[0]["errors"][0] < 1.1 * fitted.error
    nowhere = wn.Approximation(fitted.network, None, 0.1, "measured")
    claim, _ = export(nowhere)
    assert claim["evaluator"] == "widenet" and "not assessed" in claim["note"]
    with pytest.raises(ValueError, match="no domain"):
        export(nowhere, np.float32)
    with pytest.raises(wn.ToleranceError):
        export(nowhere, tol=0.01)


@both
def test_a_model_that_is_more_exact_than_float32_is_narrowed_unless_it_is_lost(export):
    line = wn.shallow([[1.0]], 0, [3.0], 0.1, "relu")
    claim = check(export, wn.Approximation(line, (0, 1), 1e-12, "measured"), line, np.float32)
    assert 1e-8 < claim["errors"][0] < 1e-5
    raised = wn.shallow([[1.0]], 0, [3.0], 1e6, "relu")
    with pytest.raises(wn.ToleranceError):
        export(wn.Approximation(raised, (0, 1), 1e-9, "measured"), np.float32)


def test_an_exported_claim_exports_again():
    first = wn.to_onnx(wn.approximate(np.sin, (0, 3), 1e-3), io.BytesIO(), np.float32)
    assert first.claim.evaluator == "onnxruntime" and first.network.dtype == np.float32
    assert wn.to_onnx(first, io.BytesIO()).claim == first.claim
    assert check(in_torch, first, np.sin)["evaluator"] == "torch"
    X = points([(0, 3)])
    assert np.abs(first(X) - np.sin(X[:, 0])).max() <= first.error


def test_columns_go_in_the_metadata():
    names = ('a "b",\n', "7", 7, "θ\udc80")
    network = wn.Network(random_network((4, 3, 1)).layers, columns=names)
    wn.to_onnx(network, file := io.BytesIO())
    proto = onnx.load_from_string(file.getvalue())
    assert wn.from_onnx(proto).columns == names
    proto.metadata_props[0].value = json.dumps(["a"])
    with pytest.raises(ValueError, match=r"widenet\.columns"):
        wn.from_onnx(proto)


def test_a_saved_module_keeps_its_claim_and_names_only_public_places():
    def modules_named(module):
        operations = pickletools.genops(pickle.dumps(module, 2))
        names = {argument.split()[0] for code, argument, _ in operations if code.name == "GLOBAL"}
        return {name for name in names if name.startswith(("widenet", "numpy"))}

    module = wn.to_torch(wn.approximate(np.sin, (0, 3), 1e-3))
    torch.save(module, file := io.BytesIO())
    back = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert back.claim == copy.deepcopy(module).claim == module.claim
    assert module.claim["error"] <= 1e-3 and modules_named(module) == set()
    for model in wn.towers(np.sin, (0, 3), cells=9), random_network((1, 2, 1), "sin"):
        assert modules_named(wn.to_torch(model)) == {"widenet.torch"}


@pytest.mark.parametrize("shear", [0, 0.5])
def test_rounding_is_measured_on_a_bump_that_is_narrow_in_two_inputs(shear):
    def f(*x):
        u, v = (x[3] - 0.71234) / 1e-4, (x[5] + 0.6123) / 1e-4
        return sum(map(np.sin, x)) + np.exp(-((u + shear * v) ** 2) - v**2)

    model = wn.approximate(lambda X: f(*X.T), [(-1, 1)] * 12, 0.05, prove=True)
    X = np.random.default_rng(0).uniform(-1, 1, (2000, 12))
    X[:, [3, 5]] = [0.71234, -0.6123] + 2e-4 * X[:, [3, 5]]
    check(in_onnx, model, f, "float32", X)

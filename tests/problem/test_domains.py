"""Named axes, log axes, fixed inputs and regions."""

import copy
import io
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import widenet as wn

SQUARE = [(-1, 1), (-1, 1)]
ANGLES = np.linspace(0, 2 * np.pi, 5000)
RIM = (1 - 1e-15) * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


def disc(x, y):
    return x * x + y * y <= 1


def opaque_disc(x, y):
    return math.hypot(*np.require([x, y])) <= 1


def saved(model, **options):
    wn.save(model, file := io.BytesIO())
    return wn.load(io.BytesIO(file.getvalue()), **options)


def test_names_order_arguments_and_columns():
    model = wn.approximate(lambda T, p: T - p * p, {"p": (0, 1), "T": (5, 6)}, 1e-3, prove=False)
    for each in model, saved(model):
        assert each.domain.names == ("p", "T")
        assert abs(each(pd.DataFrame({"T": [5.5], "p": [0.5]}))[0] - 5.25) <= each.error
    with pytest.raises(ValueError, match="axis 'T' runs over"):
        model([0.5, 7])
    with pytest.raises(ValueError, match="same names, or the same order"):
        wn.approximate(lambda T, pressure: T, model.domain, 1e-3)


@pytest.mark.parametrize(
    "build, options",
    [
        (wn.approximate, {}),
        (wn.approximate, {"activation": "relu"}),
        (wn.approximate, {"lipschitz": 1}),
        (wn.towers, {}),
        (wn.towers, {"lipschitz": 1, "activation": "relu"}),
    ],
)
def test_a_fixed_input(build, options):
    def f(g, y):
        assert not isinstance(g, np.ndarray) or (np.asarray(g) == 0.1).all()
        return g + np.sin(y)

    model = build(f, {"g": 0.1, "y": (2, 4)}, tol=1e-2, prove=False, **options)
    X = np.column_stack([np.full(999, 0.1), np.linspace(2, 4, 999)])
    assert np.abs(saved(model)(X) - f(*X.T)).max() <= model.error <= 1e-2
    model(X.astype(np.float32))
    with pytest.raises(ValueError, match="axis 'g'"):
        model([0.2, 3])


def test_logarithms_are_taken_where_they_help():
    def f(x, y):
        return np.log(x) * np.sin(y / 30)

    model = wn.approximate(f, [(1e-6, 1e3), (0.01, 100)], 1e-2, prove=False)
    assert model.domain.log == (0,) and model.network.layers[0].activation == ("log", "identity")
    X = np.stack(np.meshgrid(np.geomspace(1e-6, 1e3, 300), np.linspace(0.01, 100, 300)), axis=-1)
    assert np.abs(model(X) - f(X[..., 0], X[..., 1])).max() <= model.error


def test_logarithms_can_be_forbidden():
    for domain, activation in (wn.Domain((0.1, 99), log=False), "tanh"), ((0.1, 99), "relu"):
        model = wn.approximate(np.log, domain, 1e-2, activation=activation, prove=False)
        assert [layer.activation for layer in model.network.layers] == [activation, "identity"]


@pytest.mark.parametrize("build, where", [(wn.approximate, opaque_disc), (wn.towers, disc)])
def test_f_stays_inside_and_the_claim_holds_on_the_boundary(build, where):
    def f(x, y):
        assert (disc if where is disc else np.vectorize(where))(x, y).all()
        return np.sqrt(1.5 - x * x - y * y)

    model = build(f, wn.Domain(SQUARE, where=where), tol=0.05, prove=False)
    assert np.abs(model(RIM) - np.sqrt(0.5)).max() <= model.error <= 0.05
    model(RIM.astype(np.float32))
    assert np.isnan(model([np.nan, 0]))
    for call in model, model.jacobian, model.bound:
        with pytest.raises(ValueError, match=r"point 1, .* not in the region"):
            call([[0, 0], [0.8, 0.6 + 1e-9]])
    model([0.9, 0.9], extrapolate=True)


def test_a_simplex_in_many_inputs_is_not_tiny():
    simplex = wn.Domain([(0, 1)] * 9, where=lambda X: X.sum(axis=1) <= 1)
    model = wn.approximate(lambda X: np.exp(X[:, 0] - X[:, 8]), simplex, 0.01, prove=False)
    X = np.vstack(
        [np.eye(9), np.random.default_rng(0).dirichlet([0.3] * 10, 9999)[:, 1:] * 0.99999]
    )
    assert np.abs(model(X) - np.exp(X[:, 0] - X[:, 8])).max() <= model.error


def test_a_formula_is_saved_and_does_not_follow_later_changes():
    radius = [1.0]
    domain = wn.Domain(SQUARE, where=lambda x, y: np.hypot(x, y) <= radius[0])
    model = wn.Approximation(wn.shallow([[1, 1]], 0, [1]), domain, 0.1, "measured")
    radius[0] = 9
    for each in model, saved(model), pickle.loads(pickle.dumps(model)):
        assert each.claim == model.claim
        each(RIM)
        with pytest.raises(ValueError, match="not in the region"):
            each([0.9, 0.9])


def test_any_other_region_is_asked_for_again():
    domain = wn.Domain(SQUARE, where=opaque_disc)
    model = wn.Approximation(wn.shallow([[1, 1]], 0, [1]), domain, 0.1, "measured")
    copy.deepcopy(model)([0, 0])
    for bare in saved(model), pickle.loads(pickle.dumps(model)):
        with pytest.raises(ValueError, match=r"wn\.load\(path, where="):
            bare([0, 0])
        assert bare([0, 0], extrapolate=True) == 0
        assert np.array_equal(bare.with_where(opaque_disc)(RIM), model(RIM))
    with pytest.raises(ValueError, match="not in the region"):
        saved(model, where=opaque_disc)([0.9, 0.9])
    with pytest.raises(ValueError, match="outside the region that the model was built for"):
        saved(model, where=lambda x, y: math.hypot(x, y) <= 1.1)


def test_a_condition_that_is_undefined_in_places():
    domain = wn.Domain(SQUARE, where=lambda x, y: (np.sqrt(x) > y) | (x < -0.5))
    model = wn.Approximation(wn.shallow([[1, 1]], 0, [1]), domain, 0.1, "measured")
    model([[-0.7, 0], [0.5, 0]])
    with pytest.raises(ValueError, match="not in the region"):
        model([-0.2, 0])


def test_a_plot_leaves_out_what_is_outside():
    def f(x, y, z):
        assert (y < x).all()
        return x * y * z

    domain = wn.Domain([(0.01, 1), (0.01, 1), (2, 2)], log=[0], where=lambda x, y, z: y < x)
    ax = wn.plot(wn.approximate(f, domain, wn.relative(0.01), prove=False), f)
    assert ax.get_xscale() == "log" and 0.5 < ax.collections[0].get_array().mask.mean() < 0.9
    pytest.importorskip("matplotlib.pyplot").close("all")


@pytest.mark.parametrize(
    "bounds, options, message",
    [
        ({"p": (0, 1)}, {"log": ["p"]}, "'p' is .* reaches zero"),
        ({"p": (1, 2)}, {"log": ["q"]}, "log lists 'q'"),
        ((1, 2), {"log": [True]}, "log lists True"),
        ({"p": (1, 2, 3)}, {}, "'p' must be"),
        ({"p": (2, 1)}, {}, "'p' .* reversed"),
        ([(1, 1), (2, 2)], {}, "empty"),
        (SQUARE, {"where": lambda x, y: x > 5}, "empty"),
        (SQUARE, {"where": lambda x, y: x == y}, "empty or tiny"),
        (SQUARE, {"where": lambda x, y: x * x + y * y < 3e-5}, "tiny"),
        (SQUARE * 3, {"where": lambda X: abs(X).max(axis=1) < 1e-3}, "tiny"),
        (SQUARE, {"where": lambda x, y: x - y}, "True or False"),
        (SQUARE, {"where": lambda x, y, z: x > y}, "where takes 3 arguments"),
    ],
)
def test_bad_domains(bounds, options, message):
    with pytest.raises(ValueError, match=message):
        wn.approximate(lambda X: 0 * X, wn.Domain(bounds, **options), 0.1)


def test_f_may_round_the_other_way_on_the_boundary():
    def f(x, y):
        return np.sqrt(1 - x * x - y * y)

    model = wn.approximate(f, wn.Domain(SQUARE, where=disc), 0.1, prove=False)
    assert np.abs(model(RIM)).max() <= model.error


def test_the_claim_holds_at_the_tip_of_a_horn():
    def f(x, y, z):
        return np.exp(-12 * x) + y * z

    horn = wn.Domain([(0, 1)] * 3, where=lambda x, y, z: np.hypot(y - 0.45, z - 0.4) <= 0.4 * x * x)
    model = wn.approximate(f, horn, 1e-3, prove=False)
    X = np.linspace(0, 1, 999)[:, None] * [1, 0, 0] + [0, 0.45, 0.4]
    assert np.abs(model(X) - f(*X.T)).max() <= model.error

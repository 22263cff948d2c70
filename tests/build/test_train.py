import itertools

import numpy as np
import pytest
from scipy import sparse

import widenet as wn
from tests.oracles.reference import ACTIVATIONS, DTYPES, activate, differences, random_network
from widenet.core.extension import native
from widenet.core.layers import native_names


def flat(network):
    return np.concatenate(
        [a.ravel() for layer in network.layers for a in (layer.weight, layer.bias)]
    )


def numpy_loss(parameters, sizes, names, X, Y):
    parameters = parameters.ravel()
    for (d, m), name in zip(itertools.pairwise(sizes), names, strict=True):
        weight, bias, parameters = np.split(parameters, [m * d, m * d + m])
        X = activate(name, X @ weight.reshape(m, d).T + bias)
    return np.mean((X - Y) ** 2)


def setting(sizes, activation, rows, dtype=np.float64, last="identity"):
    rng = np.random.default_rng(0)
    network = random_network(sizes, activation, last=last)
    names = [layer.activation for layer in network.layers]
    trainer = native.Trainer(sizes, list(map(native_names, names, sizes[1:])), np.dtype(dtype))
    trainer.set_parameters(flat(network))
    X, Y = rng.normal(size=(rows, sizes[0])) / 2, rng.normal(size=(rows, sizes[-1]))
    return trainer, flat(network), X, Y, lambda p: numpy_loss(p, sizes, names, X, Y)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("sizes", "activation", "rows", "last"),
    [((3, 7, 4, 2), name, 9, "identity") for name in ACTIVATIONS]
    + [
        ((1, 70, 1), "tanh", 700, "identity"),
        ((19, 3, 17, 17, 5), "silu", 131, "softmax"),
        ((3, 40, 5, 3), ["tanh", "identity", "sin"], 20, ["exp", "identity"]),
        ((4, 2), "tanh", 1, "sigmoid"),
    ],
)
def test_gradients_match_finite_differences(sizes, activation, rows, last, dtype):
    trainer, start, X, Y, loss = setting(sizes, activation, rows, dtype, last)
    value, gradient = trainer.loss_and_gradient(X, Y)
    expected = differences(loss, start[None])
    slack = 1e-7 if dtype == np.float64 else 2e-5
    assert value == pytest.approx(loss(start), rel=slack)
    assert trainer.loss(X, Y) == value
    np.testing.assert_allclose(gradient, expected, atol=slack * np.abs(expected).max())


def test_adam_follows_the_published_rule():
    trainer, parameters, X, Y, loss = setting((2, 5, 1), "tanh", 30)
    mean = square = 0
    for t in 1, 2, 3:
        trainer.adam_epoch(X, Y, np.arange(30), 30, 0.01)
        gradient = differences(loss, parameters[None])
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        parameters = parameters - 0.01 * mean / (1 - 0.9**t) / (
            np.sqrt(square / (1 - 0.999**t)) + 1e-8
        )
    np.testing.assert_allclose(trainer.parameters(), parameters, atol=1e-8)


def table(rows=600):
    X = np.random.default_rng(0).uniform(-1, 1, (rows, 2))
    return X, np.sin(2 * X[:, 0]) * X[:, 1]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", ["adam", "lbfgs", "gauss-newton"])
@pytest.mark.parametrize("sizes", [(2, 30, 1), (2, 12, 12, 1)])
def test_training_lowers_the_error(sizes, method, dtype):
    X, y = table()
    start = random_network(sizes, dtype=dtype)
    before = flat(start)
    trained, history = wn.train(
        start,
        X,
        y,
        method=method,
        epochs=30 if method == "gauss-newton" else 500,
        return_history=True,
    )
    error = np.mean((trained(X)[:, 0] - y) ** 2)
    assert error < 3e-4 and history.loss[0] > 0.1
    assert history.validation_loss[history.best_epoch] == min(history.validation_loss) < 10 * error
    assert (trained.dtype, trained.widths) == (dtype, start.widths)
    assert np.array_equal(flat(start), before)


def test_unscaled_columns_train_alike():
    X, y = table()
    (hidden, readout), scale = random_network((2, 30, 1)).layers, np.array([1e6, 1e-6])
    start = wn.shallow(hidden.weight / scale, hidden.bias, 1e4 * readout.weight[0], 1e7)
    trained = wn.train(start, X * scale, 1e4 * y + 1e7)
    assert np.mean((trained(X * scale) - 1e4 * y - 1e7) ** 2) < 3e-4 * 1e8


def test_early_stopping_keeps_the_best():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 8)), rng.normal(size=100)
    _, history = wn.train(random_network((8, 100, 1)), X, y, patience=7, return_history=True)
    assert len(history.loss) == history.best_epoch + 8 < 200


def test_a_network_is_never_made_worse():
    X, y = table()
    model = wn.fit(X, y, width=40)
    assert wn.train(model, X, y, epochs=5) is model.network


def test_sparse_layers_and_thread_counts():
    X, y = table(2000)
    start = wn.shallow(
        sparse.random_array((400, 2), density=0.5, random_state=0), 0.1, np.full(400, 0.1)
    )
    results = []
    for threads in 1, 3:
        wn.set_num_threads(threads)
        results.append(flat(wn.train(start, X, y, epochs=3, batch_size=700)))
    assert np.array_equal(*results)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "sgd"}, "method"),
        ({"epochs": 0}, "epochs"),
        ({"validation": 1}, "validation"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"X": np.ones((600, 3))}, "3 and 1 columns"),
        ({"y": np.full(600, np.nan)}, "row 0, column 0"),
        ({"net": random_network((2, 9, 1), "exp"), "learning_rate": 1e6}, "diverged"),
        ({"net": random_network((2, 3, 1), last="softmax"), "method": "gauss-newton"}, "softmax"),
    ],
)
def test_bad_arguments(options, message):
    X, y = table()
    with pytest.raises(ValueError, match=message):
        wn.train(**{"net": random_network((2, 3, 1)), "X": X, "y": y} | options)


@pytest.mark.parametrize("method", ["adam", "lbfgs", "gauss-newton"])
def test_log_axes_stay_and_outputs_of_any_scale_count_alike(method):
    rng = np.random.default_rng(0)
    X = np.column_stack([10 ** rng.uniform(2, 6, 200), rng.uniform(-1, 1, 200)])
    y = np.column_stack([1e-9 * X[:, 0] ** 0.2, 1e6 * np.sin(X[:, 1])])
    logs = wn.Dense(np.eye(2), 0, ["log", "identity"])
    hidden = wn.Dense(rng.normal(size=(6, 2)) * [0.1, 1], 0, ["tanh", "identity"] * 3)
    start = wn.Network([logs, hidden, wn.Dense(np.zeros((2, 6)), [-18.5, 0], ["exp", "identity"])])
    trained = wn.train(start, X, y, method=method, epochs=150)
    assert trained.layers[0] is logs
    assert ((trained(X) - y).std(axis=0) < 0.1 * y.std(axis=0)).all()
    X[7, 0] = -1
    with pytest.raises(ValueError, match="undefined at row 7"):
        wn.train(start, X, y)
    with pytest.raises(ValueError, match="last layer has 'log'"):
        wn.train(wn.Network([logs]), X, y)


@pytest.mark.parametrize(("rows", "dtype", "most"), [(300, np.float64, 1e-11), (9000, "f4", 1e-5)])
def test_gauss_newton_recovers_a_network_from_nearby(rows, dtype, most):
    rng = np.random.default_rng(0)
    teacher = random_network((3, 4, 3, 2), ["tanh", "sin"], last=["exp", "sigmoid"])
    layers = [
        wn.Dense(x.weight + rng.normal(0, 0.05, x.shape), x.bias, x.activation, dtype=dtype)
        for x in teacher.layers
    ]
    X, fresh = rng.uniform(-2, 2, (2, rows, 3))
    trained = wn.train(wn.Network(layers), X, teacher(X), method="gauss-newton", epochs=60)
    assert np.abs(trained(fresh) - teacher(fresh)).max() < most


def test_gauss_newton_moves_many_weights_in_blocks():
    X, y = table(200)
    start = random_network((2, 60, 60, 1))
    _, history = wn.train(start, X, y, method="gauss-newton", epochs=6, return_history=True)
    assert (np.diff(history.loss) < 0).all() and history.loss[-1] < 1e-2 * history.loss[0]


def test_gauss_newton_leaves_an_exact_network():
    X, start = table()[0], wn.shallow(np.ones((2, 2)), 0, np.zeros(2))
    assert wn.train(start, X, np.zeros(len(X)), method="gauss-newton") is start

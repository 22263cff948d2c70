import pickle

import numpy as np
import pytest

import widenet as wn
from tests.oracles.reference import UNIVERSAL, plain, run_python, worst_error

PLANE = [(-1, 1), (0, 2)]


def surface(X):
    return np.sin(3 * X[:, 0]) * np.exp(-(X[:, 1] ** 2))


def check(f, domain, tol, **options):
    model = wn.approximate(f, domain, tol, **options)
    found = worst_error(model, f).max()
    assert model.error <= tol and found <= tol and found <= 1.25 * model.error
    assert len(model.network.widths) == 1
    return model


@pytest.mark.parametrize("activation", UNIVERSAL)
def test_every_activation(activation):
    line = check(lambda x: np.sin(4 * x) + x * x, (-1, 1), 1e-3, activation=activation)
    plane = check(surface, PLANE, 3e-2, activation=activation)
    assert {line.network.layers[0].activation, plane.network.layers[0].activation} == {activation}
    x = np.linspace(-1, 1, 101)
    np.testing.assert_allclose(line(x), plain(line.network, x), atol=1e-6)


CASES = {
    "eight digits": (lambda x: 1 / (1 + 25 * x * x), (-1, 1), 1e-8, 80),
    "surface": (surface, PLANE, 1e-5, 60),
    "root": (np.sqrt, (0, 1), 1e-5, 60),
    "roots at both ends": (lambda x: np.sqrt(1 - x * x), (-1, 1), 1e-4, 70),
    "root on a face": (lambda X: np.sqrt(X[:, 0]) + np.sin(X[:, 1]), [(0, 1)] * 2, 1e-3, 40),
    "kink": (lambda x: np.abs(x - 0.3), (0, 1), 1e-4, 50),
    "narrow bump": (lambda x: np.exp(-(((x - 0.37) / 0.002) ** 2)), (0, 1), 1e-4, 40),
    "many wiggles": (lambda x: np.sin(60 * x), (0, 1), 1e-3, 100),
    "far away": (lambda x: np.sin(5 * (x - 1e9)), (1e9, 1e9 + 1), 1e-4, 20),
    "unlike axes": (
        lambda X: np.sin(X[:, 0] * 1e6) * np.cos(X[:, 1] / 1e6),
        [(0, 3e-6), (1e6, 4e6)],
        1e-5,
        40,
    ),
    "two directions": (
        lambda X: np.sin(X.sum(1) / 9) * np.cos(X[:, ::2].sum(1) / 7),
        [(-1, 1)] * 30,
        1e-3,
        50,
    ),
    "additive": (lambda X: np.sin(3 * X + np.arange(12)).sum(1), [(-1, 1)] * 12, 1e-3, 130),
    "idle axes": (lambda X: X[:, 3] * np.exp(X[:, 7]), [(0, 1)] * 15, 1e-4, 25),
    "constant": (lambda x: 0 * x + 3, (0, 1), 1e-12, 0),
}


@pytest.mark.parametrize("name", CASES)
def test_small_networks_meet_the_tolerance(name):
    f, domain, tol, most = CASES[name]
    assert check(f, domain, tol).network.widths[0] <= most


def test_an_interaction_that_the_first_probes_miss():
    def f(X):
        return np.sin(X).sum(axis=1) + 30 * np.maximum(X[:, 0] + X[:, 1] - 1.8, 0) ** 3

    check(f, [(0, 1)] * 3, 2e-3, depth=1)


def test_a_thin_layer_on_a_face_among_axes_that_nearly_all_interact():
    def borehole(rw, r, tu, hu, tl, hl, length, kw):
        resistance = np.log(r / rw) * (1 + tu / tl) + 2 * length * tu / (rw**2 * kw)
        return 2 * np.pi * tu * (hu - hl) / resistance

    low = [0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855]
    high = [0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045]
    unit = np.random.default_rng(0).uniform(-0.5, 1.5, (100_000, 8)).clip(0, 1)
    unit[:, 1] **= 6
    X, widths = (low + unit * np.subtract(high, low)).clip(low, high), []
    for seed in range(3):
        model = wn.approximate(borehole, np.transpose([low, high]), 0.15, prove=False, seed=seed)
        assert np.abs(model(X) - borehole(*X.T)).max() <= model.error <= 0.15
        widths += model.network.widths
    assert np.median(widths) < 70


def test_rtol_is_for_each_output():
    def f(x):
        return np.column_stack([1e6 * np.sin(x), 1e-6 * np.cos(3 * x), 0 * x + 2])

    model = wn.approximate(f, (0, np.pi), rtol=1e-6)
    assert (worst_error(model, f) <= [1, 2e-12, 2e-6]).all()
    assert wn.approximate(f, (0, np.pi), 1e-2, rtol=1e-4).error <= 1e-2


@pytest.mark.parametrize(("f", "activation"), [(np.cos, "tanh"), (np.sqrt, "relu")])
def test_the_claim_is_for_float32_arithmetic(f, activation):
    model = check(f, (0, 3), 1e-4, dtype=np.float32, activation=activation)
    assert model.network.dtype == np.float32


@pytest.mark.parametrize(
    ("f", "domain", "integral"),
    [
        (lambda x: np.exp(6 * x), (0, 1), 2 * (np.e**3 - 1)),
        (lambda x: x**3, (-1, 1), 4 / 3 * np.sqrt(6)),
        (np.log, (0.01, 1), np.log(100)),
    ],
)
@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_relu_knots_are_near_the_predicted_count(f, domain, integral, tol):
    width = check(f, domain, tol, activation="relu").network.widths[0]
    assert width == pytest.approx(integral / np.sqrt(8 * tol), rel=0.1)


@pytest.mark.parametrize("activation", [name for name in UNIVERSAL if name != "exp"])
def test_the_lipschitz_route(activation):
    cases = [
        (lambda x: np.abs(x - 0.3), (-1, 2), 0.01),
        (lambda X: np.column_stack([np.hypot(*X.T), X[:, 0]]), [(-1, 1), (3, 4)], 0.1),
        (lambda X: np.abs(X - 0.4).max(axis=1), [(0, 1)] * 3, 0.3),
    ]
    for f, domain, tol in cases:
        model = wn.approximate(f, domain, tol, lipschitz=1, activation=activation)
        assert model.guarantee == "conditional" and len(model.network.widths) == 1
        assert worst_error(model, f, 3000).max() <= model.error <= tol


def test_the_lipschitz_route_leaves_room_for_float32():
    options = {"activation": "relu", "lipschitz": 1, "dtype": np.float32}
    assert wn.approximate(np.abs, (-1, 1), 2e-2, **options).error <= 2e-2


def test_the_lipschitz_bound_covers_what_no_sample_sees():
    model = wn.approximate(lambda x: 0 * x, (0, 1), 0.01, lipschitz=1, activation="relu")
    assert model.error >= 0.5 / model.network.widths[0]


def test_a_wrong_lipschitz_constant_is_refused():
    with pytest.raises(ValueError, match="lipschitz=1 is too small"):
        wn.approximate(surface, PLANE, 0.1, lipschitz=1)
    with pytest.raises(ValueError, match="limit"):
        wn.approximate(surface, PLANE, 1e-6, lipschitz=4)


@pytest.mark.parametrize("options", [{}, {"activation": "relu"}, {"lipschitz": 3}])
@pytest.mark.parametrize("budget", [None, 1500, 40])
def test_calls_are_counted_budgeted_and_inside_the_domain(options, budget):
    seen = []

    def f(x):
        seen.append(np.array(x))
        return np.sin(3 * x)

    try:
        model = wn.approximate(f, (0.1, 0.7), 0.01, max_calls=budget, **options)
    except wn.ToleranceError as error:
        assert budget == 40 and "max_calls" in str(error)
        model = error.best
    points = np.concatenate(seen)
    assert len(points) <= model.calls <= min(len(points) + 7, budget or np.inf)
    assert points.min() >= 0.1 and points.max() <= 0.7
    assert pickle.loads(pickle.dumps(model)).calls == model.calls


def noisy(x):
    return np.sin(x) + 0.01 * np.sin(1e18 * x)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize(
    ("f", "tol", "options", "message"),
    [
        (lambda x: 1.0 * (x > 0.3), 0.01, {}, r"near 0\.(3|29999).*jumps"),
        (noisy, 1e-3, {}, "noisy"),
        (np.exp, 1e-9, {"dtype": np.float32}, "float32 has too few digits"),
        (np.exp, 1e-18, {"max_width": 60}, "float64 has too few digits"),
        (lambda x: np.sin(50 * x), 1e-6, {"max_width": 8}, "max_width=8"),
        (lambda x: np.sin(50 * x), 1e-9, {"max_calls": 100}, "max_calls=100"),
    ],
)
def test_a_tolerance_out_of_reach(f, tol, options, message, activation):
    with pytest.raises(wn.ToleranceError, match=message) as caught:
        wn.approximate(f, (0, 1), tol, activation=activation, **options)
    best = caught.value.best
    assert tol < best.error < 2.1
    assert best.network.widths[0] <= options.get("max_width", np.inf)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "square"}, "polynomial of degree at most 2"),
        ({"activation": "identity"}, "non-polynomial"),
        ({"activation": "step"}, "not continuous"),
        ({"activation": "softmax"}, "each neuron"),
        ({"tol": None}, "tol or rtol"),
        ({"tol": -1}, "tol must be"),
        ({"rtol": np.nan}, "rtol must be"),
        ({"max_width": 0}, "max_width"),
        ({"max_calls": 3}, "max_calls"),
        ({"dtype": int}, "dtype"),
        ({"f": lambda x: 1.0}, r"shape \(\)"),
        ({"f": lambda x: np.where(x > 0.9, np.nan, x)}, r"nan at 0\.9"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        wn.approximate(**{"f": np.sin, "domain": (0, 1), "tol": 0.1} | options)


def test_the_same_seed_gives_the_same_bits_on_any_threads():
    models = []
    for threads, seed in (1, 0), (3, 0), (3, 1):
        wn.set_num_threads(threads)
        models.append(wn.approximate(surface, PLANE, 1e-4, seed=seed).network.layers[0].weight)
    assert np.array_equal(models[0], models[1]) and not np.array_equal(models[1], models[2])


def test_progress_shows_on_a_terminal_and_ctrl_c_stops_it():
    # The alarm waits for the line, since a busy machine can take any time to reach it.
    script = """
        import io, signal, sys
        class Terminal(io.StringIO):
            def isatty(self):
                return True
            def write(self, text):
                if "neurons" in text and not self.getvalue().count("neurons"):
                    signal.setitimer(signal.ITIMER_REAL, 0.05)
                return super().write(text)
        sys.stderr = Terminal()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            wn.approximate(lambda X: np.cos(9 * X).prod(axis=1), [(0, 1)] * 6, 1e-9)
        except KeyboardInterrupt as error:
            print("stopped", len(error.samples) > 0, "calls" in sys.stderr.getvalue())
    """
    assert run_python(script, timeout=60).strip() == "stopped True True"

"""Proofs with relative tolerances, on regions, and with fixed and log axes."""

import numpy as np
import pytest

import widenet as wn

SQUARE = [(-1, 1), (-1, 1)]


def wave(x, y):
    return np.sin(3 * x) * np.exp(y)


def disc(x, y):
    return x * x + y * y <= 1


def points_of(where, count=30_000):
    """Return random points of the region, and as many that bisection has put on its boundary."""
    X = np.random.default_rng(0).uniform(-1.05, 1.05, (count, 2)).clip(-1, 1)
    with np.errstate(invalid="ignore"):
        holds = where(*X.T)
        inside, outside = X[holds], np.resize(X[~holds], (holds.sum(), 2))
        for _ in range(30):
            middle = (inside + outside) / 2
            is_in = where(*middle.T)[:, None]
            inside, outside = np.where(is_in, middle, inside), np.where(is_in, outside, middle)
    return np.vstack([X[holds], inside])


def fitted(f, where, readout="identity"):
    """Return a network that has seen only the region, and points of that."""
    X, rng = points_of(where), np.random.default_rng(1)
    W, b, rows = 1.2 * rng.normal(size=(30, 2)), rng.normal(size=30), X[:1000]
    design = np.column_stack([np.tanh(rows @ W.T + b), np.ones(len(rows))])
    v = np.linalg.lstsq(design, f(*rows.T), rcond=1e-8)[0]
    return wn.Network([wn.Dense(W, b, "tanh"), wn.Dense(v[None, :-1], v[-1:], readout)]), X


REGIONS = {
    "disc": (wave, disc),
    "root on a disc": (lambda x, y: np.sqrt(1 - x * x - y * y), disc),
    "root within a norm": (
        lambda x, y: np.sqrt(1 - (2 * x) ** 2 / 4 - y**2),
        lambda x, y: np.hypot(x, y) < 1,
    ),
    "log above a line": (lambda x, y: np.log(y - x), lambda x, y: y > x + 0.1),
    "jump on the boundary": (lambda x, y: np.where(y > x, wave(x, y), 5), lambda x, y: y > x),
    "or, and, not": (wave, lambda x, y: ((x > 0.3) | (y > 0.2)) & ~(x + y > 1.3)),
    "xor": (wave, lambda x, y: (x > 0.3) ^ (y > -0.6)),
    "choice": (wave, lambda x, y: np.where(x > 0, y > 0.5, y < x)),
    "count": (wave, lambda x, y: 1 * (x > 0.1) + 1 * (y > 0.3) + 1 * (x > y) >= 2),
    "guarded root": (wave, lambda x, y: (x > 0) & (y < np.sqrt(x))),
}


@pytest.mark.parametrize("name", REGIONS)
def test_a_region_brackets_the_error_inside_it(name):
    f, where = REGIONS[name]
    net, X = fitted(f, where)
    error, domain = np.abs(net(X).ravel() - f(*X.T)).max(), wn.Domain(SQUARE, where=where)
    above = wn.certify(net, f, domain, 1.3 * error, max_boxes=20_000)
    assert above.status == "proved" and error <= above.bound <= 1.3 * error, above
    below = wn.certify(net, f, domain, 0.99 * error)
    assert below.status == "refuted" and where(*below.witness), below
    assert abs(net(below.witness) - f(*below.witness)) > 0.99 * error


def test_a_peak_on_the_boundary_takes_few_boxes():
    plane = wn.Network([wn.Dense([[1.0, 2.0, 2.0]], 0)])
    ball = wn.Domain([(-1, 1)] * 3, where=lambda x, y, z: x * x + y * y + z * z <= 1)
    above, below = (
        wn.certify(plane, lambda X: 0 * X[:, 0], ball, 3 + gap) for gap in (1e-6, -1e-6)
    )
    assert above.status == "proved" and above.bound >= 3 and above.boxes < 5000
    assert below.status == "refuted"


def test_a_thin_spike_counts_only_inside():
    net, X = fitted(wave, disc)
    tol, domain = 2 * np.abs(net(X).ravel() - wave(*X.T)).max(), wn.Domain(SQUARE, where=disc)
    for radius, status in (0.9999, "refuted"), (1.0001, "proved"):
        a, b = 0.6 * radius, 0.8 * radius

        def f(x, y, a=a, b=b):
            return wave(x, y) + np.exp(-((x - a) ** 2 + (y - b) ** 2) / 1e-10)

        assert wn.certify(net, f, domain, tol).status == status


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: np.sqrt(1 - 1e-15 - x * x - y * y),
        lambda x, y: np.sqrt(1 - x * x - (1 + 1e-15) * y * y),
        lambda x, y: 1e-9 * np.log(1 - x * x - y * y),
    ],
)
def test_a_gap_just_inside_is_never_proved(f):
    zero = wn.Network([wn.Dense([[0.0, 0.0]], 0)])
    found = wn.certify(zero, f, wn.Domain(SQUARE, where=disc), 10, max_boxes=2000)
    assert found.status == "undecided"


def test_a_boundary_that_belongs_to_the_region_keeps_its_jump():
    zero, domain = wn.Network([wn.Dense([[0.0]], 0)]), wn.Domain((0, 1), where=lambda x: x >= 0.3)
    found = wn.certify(zero, lambda x: np.where(x > 0.3, 0, 1.0), domain, 0.5, max_boxes=2000)
    assert found.status != "proved"


def test_where_the_region_is_undefined_it_may_hold():
    ramp = wn.Network([wn.Dense([[-1.0]], -0.5, "relu")])
    # Both trace to one formula, but only the first is true at NaN.
    wide, narrow = (
        wn.Domain((-1, 1), where=where)
        for where in (lambda x: ~(np.sqrt(x) >= 0.5), lambda x: np.sqrt(x) < 0.5)
    )
    assert wn.certify(ramp, lambda x: 0 * x, wide, 0.1, max_boxes=500).status == "refuted"
    found = wn.certify(ramp, lambda x: 0 * x, narrow, 0.1, max_boxes=500)
    assert found.status == "undecided" and "where " in found.reason
    assert wn.output_range(ramp, wide, max_boxes=500)[1] >= 0.5


def test_an_untraceable_region_is_searched_inside_and_proved_whole():
    net, X = fitted(wave, disc)
    domain = wn.Domain(SQUARE, where=lambda x, y: disc(np.require(x, float), y))
    assert domain.where.formula is None

    def f(x, y):
        assert not isinstance(x, np.ndarray) or x.dtype == object or disc(x, y).all()
        return wave(x, y)

    error = np.abs(net(X).ravel() - wave(*X.T)).max()
    below = wn.certify(net, f, domain, 0.95 * error)
    assert below.status == "refuted" and disc(*below.witness)
    assert wn.certify(net, f, domain, 1.3 * error).status == "undecided"
    assert "whole box" in wn.certify(net, wave, domain, 1.3 * error).reason
    assert wn.certify(net, wave, domain, 1e3 * error).status == "proved"


def exponent(x, y):
    return 6 * (x + y) + np.sin(2 * x) * y


@pytest.mark.parametrize("floor", [0, 1e-3])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_relative_tolerance_over_ten_decades(sign, floor):
    net, X = fitted(exponent, lambda x, y: x < 2 * y + 2.999, "exp")
    net = wn.Network([*net.layers, wn.Dense([[sign]], 0)])

    def f(x, y):
        return sign * np.exp(exponent(x, y))

    def shares(X):
        return np.abs(net(X).ravel() - f(*X.T)) / np.maximum(np.abs(f(*X.T)), floor)

    r = shares(X).max()
    above = wn.certify(net, f, SQUARE, wn.relative(1.2 * r, 1.2 * r * floor))
    assert above.status == "proved" and r <= above.relative_bounds[0] <= 1.2 * r
    assert np.abs(net(X).ravel() - f(*X.T)).max() <= above.bound <= 2 * r * np.exp(13)
    below = wn.certify(net, f, SQUARE, wn.relative(0.99 * r, 0.99 * r * floor))
    assert below.status == "refuted" and shares(below.witness[None]) > 0.99 * r


def test_each_output_has_its_own_kind_of_tolerance():
    net = wn.Network([wn.Dense([[1.01], [1.0]], [0, 0.5])])

    def f(x):
        return np.stack([x, x], axis=-1)

    found = wn.certify(net, f, (1, 100), [wn.relative(0.011), 0.6])
    assert found.status == "proved"
    assert np.allclose(found.bounds, [1, 0.5], rtol=0.1) and (found.bounds >= [1, 0.5]).all()
    assert 0.01 <= found.relative_bounds[0] <= 0.011 and np.isnan(found.relative_bounds[1])
    assert wn.certify(net, f, (1, 100), [wn.relative(0.009), 0.6]).status == "refuted"
    assert wn.certify(net, f, (1, 100), 2).relative_bounds is None
    with pytest.raises(ValueError, match="length 3"):
        wn.certify(net, f, (1, 100), [wn.relative(0.1), 1, 1])


def test_a_zero_needs_a_floor():
    net = wn.Network([wn.Dense([[1.0]], -0.3)])
    found = wn.certify(net, lambda x: x - 0.3, (0, 1), wn.relative(1e-3))
    assert found.status == "undecided" and " 0.3" in found.reason.replace("0.29999", "0.3")
    assert wn.certify(net, lambda x: x - 0.3, (0, 1), wn.relative(1e-3, 1e-9)).status == "proved"


def test_an_untraceable_target_is_searched_in_shares():
    net = wn.Network([wn.Dense([[1.0]], 1e-4)])
    domain = wn.Domain((1e-3, 1e3), log=[0])
    assert (
        wn.certify(net, np.require, domain, wn.relative(0.09), vectorized=False).status == "refuted"
    )
    assert (
        wn.certify(net, np.require, domain, wn.relative(0.11), vectorized=False).status
        == "undecided"
    )


def test_fixed_inputs_cost_nothing():
    net, _ = fitted(wave, disc)
    hidden, readout = net.layers
    weight = np.column_stack([np.ones((30, 20)), hidden.weight])
    padded = wn.Network([wn.Dense(weight, hidden.bias - 5, "tanh"), readout])
    plain = wn.certify(net, wave, [(-0.5, 0.5)] * 2, 0.1)
    box = [(0.25, 0.25)] * 20 + [(-0.5, 0.5)] * 2
    fixed = wn.certify(padded, lambda X: wave(X[:, 20], X[:, 21]), box, 0.1)
    assert fixed.status == "proved" and fixed.boxes < 1.5 * plain.boxes
    assert fixed.bound == pytest.approx(plain.bound, rel=0.1)


def test_a_grid_with_a_fixed_first_input():
    model = wn.towers(wave, SQUARE, tol=0.3)
    assert wn.certify(model, wave, [(0.37, 0.37), (-1, 1)], 0.3).status == "proved"


def test_output_range_on_a_region():
    plane = wn.Network([wn.Dense([[3.0, 4.0]], 0)], scalar=True, columns=["x", "y"])
    sides = {"x": (-1, 1), "y": (-1, 1)}
    lower, upper = wn.output_range(plane, wn.Domain(sides, where=disc))
    assert -5.05 <= lower <= -5 and 5 <= upper <= 5.05
    assert wn.output_range(plane, {"x": 1, "y": (0, 1)}) == pytest.approx((3, 7))
    with pytest.raises(ValueError, match="empty"):
        wn.output_range(plane, wn.Domain(sides, where=lambda x, y: x + y > 3))
    with pytest.raises(ValueError, match="axes are"):
        wn.output_range(plane, dict(reversed(sides.items())))


def test_approximate_proves_on_a_region_in_shares():
    def f(x, y):
        return 1 + np.log1p(y - x)

    where = REGIONS["log above a line"][1]
    model, X = (
        wn.approximate(f, wn.Domain(SQUARE, where=where), wn.relative(1e-2)),
        points_of(where),
    )
    assert model.guarantee == "proved"
    assert np.abs(model(X) / f(*X.T) - 1).max() <= model.claim.relative[0].r <= 1e-2

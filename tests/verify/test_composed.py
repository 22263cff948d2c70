"""Proofs by pieces, against ball arithmetic: no bound can be broken, whatever the layout says.

For a long run: python -m tests.verify.test_composed FIRST_SEED COUNT
"""

import collections
import functools
import operator
import sys

import numpy as np
import pytest
from flint import arb

import widenet as wn
from tests.oracles.exact import BINARY, NEURONS, UNARY, Undefined, pick, power, random_formula
from tests.verify.test_soundness import worst_points
from widenet.build.composed.assembly import assemble
from widenet.build.composed.budget import fit_pieces
from widenet.build.composed.plan import Plan
from widenet.build.composed.policy import Style
from widenet.build.composed.sensitivity import Sensitivity
from widenet.build.composed.tightening import enclose_steps
from widenet.core.layers import as_dense
from widenet.problem.target import Target
from widenet.tracing.formula import trace
from widenet.tracing.graph import Step, Untraceable
from widenet.verify.composed.cells import Cut, halves, spans_on_cells
from widenet.verify.composed.check import check
from widenet.verify.composed.decomposition import Decomposition
from widenet.verify.composed.obstacle import Obstacle
from widenet.verify.composed.ranges import Ranges, formula_of

ABSOLUTE, SQUARE = np.array([np.nan]), ((0.0, 1.0), (0.0, 1.0))
STYLES = [None, None, "tanh", "relu", "softplus", "gaussian", "leaky_relu", "clip01", "relu2"]
EXACT = NEURONS | {name: exact for name, (_, exact) in (UNARY | BINARY).items()}
EXACT |= {"atan": arb.atan, "step": NEURONS["step"]}


def ranges_of(f, box):
    with np.errstate(all="ignore"):
        return Ranges(trace(Target(f, wn.Domain(box), True)), box)


def decomposed(f, box, wants_logarithm=lambda *_: True):
    with np.errstate(all="ignore"):
        enclose_steps(ranges := ranges_of(f, box), np.random.default_rng(0))
    return Decomposition(ranges, wants_logarithm)


def built(decomposition, tol, activation=None, dtype=np.float64, least=ABSOLUTE):
    plan = Plan(decomposition, Style(activation or "tanh", not activation, np.dtype(dtype)))
    with np.errstate(all="ignore"):
        cells = Sensitivity(plan, np.array([tol]), least)
        return assemble(cells, fit_pieces(cells, 1), False)


def changed(network, index, change):
    """Return the network, after `change` has written to copies of a layer's weight and bias."""
    layers = list(network.layers)
    weight, bias = as_dense(layers[index].weight).copy(), layers[index].bias.copy()
    change(weight, bias)
    layers[index] = wn.Dense(weight, bias, layers[index].activation)
    return wn.Network(layers)


def damaged(network, size, rng):
    def change(weight, bias):
        row = rng.integers(len(bias))
        if rng.random() < 0.5:
            bias[row] += size
        else:
            weight[row] *= 1 + size * rng.normal(size=weight.shape[1])

    return changed(network, rng.integers(len(network.layers)), change)


def with_random_cells(layout, rng):
    cells, cuts = [layout.decomposition.box], []
    for _ in range(rng.integers(12)):
        cell, axis = int(rng.integers(len(cells))), int(rng.integers(len(cells[0])))
        cuts.append(Cut(cell, axis, rng.uniform(*cells[cell][axis])))
        cells[cell], upper = halves(cells[cell], *cuts[-1][1:])
        cells.append(upper)
    pieces = [piece._replace(breaks=rng.random(3).tolist()) for piece in layout.pieces]
    return layout._replace(cuts=cuts, pieces=pieces)


def exact_forms(atoms, point):
    """Return a function from a form to its value at a point, as a ball."""

    def of_form(form):
        terms = form.terms.items()
        return sum((of_atom(k) * q.numerator / q.denominator for k, q in terms), arb(0))

    @functools.cache
    def of_atom(index):
        operation, operands, value = atoms.table[index] if index >= 0 else ("one", (), 0)
        if operation in ("one", "input"):
            return arb(1 if index < 0 else point[index])
        if operation == "choose":
            truth = of_form(operands[0])
            return pick(truth == 1, truth == 0, *map(of_form, operands[1:]))
        values = [*map(of_form, operands)]
        return power(*values, value) if operation == "power" else EXACT[operation](*values)

    return of_form


def assert_is_the_formula(decomposition, exact, point):
    atoms, (result,) = decomposition.atoms, decomposition.results
    value_of = exact_forms(atoms, point)
    assert not abs(value_of(result) - exact([arb(x) for x in point])) > 0
    for form in [result, *(operand for atom in atoms.table for operand in atom.operands)]:
        low, high = atoms.span(form)
        assert high == np.inf or not (value_of(form) < low or value_of(form) > high)


def one_case(seed):
    rng = np.random.default_rng(seed)
    inputs = int(rng.integers(2, 6))
    parts = [random_formula(rng, inputs, rng.integers(1, 3)) for _ in range(rng.integers(1, 4))]
    join = [operator.add, operator.mul][rng.integers(2)]
    low = rng.normal(size=inputs) if rng.random() < 0.5 else rng.choice([0, 0.1, 1], inputs)
    high = low + 10 ** rng.uniform(-1.5, 0.4, inputs)
    activation, dtype = rng.choice(STYLES), np.float32 if rng.random() < 0.3 else np.float64
    least = ABSOLUTE if rng.random() < 0.75 else rng.choice([0, 0.1], 1)

    def f(X):
        return functools.reduce(join, [plain(X) for plain, _ in parts])

    def exact(point):
        return functools.reduce(join, [ball(point) for _, ball in parts])

    def errors(X):
        return np.abs(network(X)[:, 0] - f(X)) / np.nan_to_num(np.maximum(abs(f(X)), least), nan=1)

    try:
        box = tuple(zip(low.tolist(), high.tolist(), strict=True))
        decomposition = decomposed(f, box, lambda *_: rng.random() < 0.7)
        size = np.ptp(f(rng.uniform(low, high, (50, inputs)))) + 1e-9 if least is ABSOLUTE else 1
        tol = size * 10 ** rng.uniform(-7 if activation is None else -3, -1)
        network, layout = built(decomposition, tol, activation, dtype, least)
        # A network that is off in one place has an error close to its bound.
        network = damaged(network, 10 ** rng.uniform(-6, -1), rng) if seed % 2 else network
        layout = with_random_cells(layout, rng) if rng.random() < 0.5 else layout
        with np.errstate(all="ignore"):
            (bound,), (share,) = check(network, layout, least)
    except (Obstacle, Untraceable):
        return "refused"
    with np.errstate(all="ignore"):
        points = worst_points(errors, low, high, rng)
    is_close = False
    for point in points.tolist():
        try:
            value = exact([arb(x) for x in point])
            assert_is_the_formula(decomposition, exact, point)
        except Undefined:
            raise AssertionError(seed) from None
        error = abs(float(network([point])[0, 0]) - value)
        assert error.is_finite() or not value.is_finite(), seed
        assert not error > bound, seed
        assert least is ABSOLUTE or not error > share * abs(value).max(arb(least[0])), seed
        is_close |= bool(error > bound / 2)
    return "within a factor of 2" if is_close else "proved"


def test_no_bound_can_be_broken():
    counts = collections.Counter(map(one_case, range(24)))
    assert counts["within a factor of 2"] > 4 and counts["refused"] < 12


def grid_errors(network, f, box=SQUARE):
    X = np.stack(np.meshgrid(*(np.linspace(*side, 101) for side in box)), -1).reshape(-1, len(box))
    return np.abs(network(X)[:, 0] - f(X)), f(X)


def nested(X):
    return np.exp(2 * np.sin(X[:, 0]) + X[:, 1] ** 2 + X[:, 1])


@pytest.mark.parametrize("activation", [None, "tanh", "relu"])
def test_damage_to_any_layer_is_in_the_bound(activation):
    network, layout = built(decomposed(nested, SQUARE), 1e-2, activation)
    cuts = [Cut(0, 0, 0.5), Cut(0, 1, 0.5), Cut(1, 1, 0.5), Cut(3, 0, 0.8), Cut(4, 1, 0.8)]
    pieces = [piece._replace(breaks=[0.5, 0.8]) for piece in layout.pieces]
    changes = lambda w, b: np.add(b, 0.2, b), lambda w, b: np.multiply(w, 1.02, w)
    for index in {0, 1, len(network.layers) - 2, len(network.layers) - 1}:
        for change in changes:
            errors, values = grid_errors(other := changed(network, index, change), nested)
            for each in layout, layout._replace(cuts=cuts, pieces=pieces):
                (bound,), (share,) = check(other, each, np.zeros(1))
                assert errors.max() <= bound and (errors / values).max() <= share


def test_each_cell_pays_for_its_own_error():
    def f(X):
        return np.log(np.exp(8 * X[:, 0]) + 1e5 * X[:, 1])

    network, layout = built(decomposed(f, SQUARE), 1e-9)
    network = changed(network, 0, lambda w, b: np.multiply(w, [1 + 1e-6, 1], w))
    cuts = [Cut(k, 0, (k + 1) / 20) for k in range(19)]
    breaks = np.geomspace(2e-6, 1, 35).tolist()
    pieces = [x._replace(breaks=breaks if x.layer else np.arange(20) / 20) for x in layout.pieces]
    (whole,), _ = check(network, layout, ABSOLUTE)
    (by_cells,), _ = check(network, layout._replace(cuts=cuts, pieces=pieces), ABSOLUTE)
    assert grid_errors(network, f)[0].max() <= by_cells < 4e-5 and whole > 1e-3


def test_a_piece_is_proved_beyond_its_range_too():
    def f(X):
        return np.sin(X[:, 0] + X[:, 1])

    network, layout = built(decomposed(f, SQUARE), 1e-3, "relu2")
    network = changed(network, 0, lambda w, b: np.add(b, 3, b))
    assert 3 < grid_errors(network, f)[0].max() <= check(network, layout, ABSOLUTE)[0][0]


def test_cells_cover_the_box():
    decomposition = decomposed(lambda X: X[:, 0] + 2 * X[:, 1], SQUARE)
    cuts = [Cut(0, 0, 0.5), Cut(1, 1, 0.25)]
    (spans,) = spans_on_cells(decomposition.atoms, decomposition.results, SQUARE, cuts).values()
    assert spans == pytest.approx(np.array([[0, 2.5], [0.5, 1.5], [1, 3]]))


@pytest.mark.parametrize(
    ("f", "dtype"), [(lambda x: x[0], np.float32), (lambda x: x[0] + x[1], np.float64)]
)
def test_rounding_alone_is_in_the_bound(f, dtype):
    network, layout = built(decomposed(lambda X: f(X.T), SQUARE), 1, dtype=dtype)
    (bound,), _ = check(network, layout, ABSOLUTE)
    X = np.random.default_rng(0).random((50, 2))
    errors = [abs(float(network(x)[0]) - f([*map(arb, x)])) for x in X.tolist()]
    assert bound / 20 < max(errors) <= bound


def test_a_layout_that_is_not_the_network_is_refused():
    network, layout = built(decomposed(nested, SQUARE), 1e-2, "relu")
    piece = layout.pieces[-1]
    row, other = piece.neurons[0][0], 1 - piece.port
    crossed = changed(network, piece.layer, lambda w, b: w.__setitem__((row, other), 1))
    with pytest.raises(Obstacle, match="reads elsewhere"):
        check(crossed, layout, ABSOLUTE)
    with pytest.raises(Obstacle, match="other neurons"):
        check(network, layout._replace(pieces=layout.pieces[:-1]), ABSOLUTE)
    network, layout = built(decomposed(lambda X: X[:, 0] - X[:, 1], SQUARE), 1)
    (layer,) = network.layers
    with pytest.raises(Obstacle, match="relu cannot carry"):
        check(wn.Network([wn.Dense(layer.weight, layer.bias, "relu")]), layout, ABSOLUTE)


@pytest.mark.parametrize("logs", [False, True])
@pytest.mark.parametrize(
    "rule",
    [
        lambda x, y, z, m: -3 * x * y**3 / (z - 4) * m.exp(x - y) ** 2,
        lambda x, y, z, m: m.log(x * y / 3) / m.log(0 * x + 2) + m.sqrt(5 * x / y),
        lambda x, y, z, m: (x + y) * m.sqrt(0 * x + 2) / 3 + x * z * (y - 1),
        lambda x, y, z, m: functools.reduce(lambda s, k: 0.9 * s + m.sin(k * z), range(35), x),
        lambda x, y, z, m: functools.reduce(lambda s, k: 0.3 * s + m.cos(s), range(9), x + y),
    ],
)
def test_rewriting_is_exact(rule, logs):
    box = (0.5, 2.0), (0.25, 3.0), (-1.0, 1.0)
    decomposition = decomposed(lambda X: rule(*X.T, np), box, lambda *_: logs)
    for point in [0.5, 0.25, -1], [2, 3, 1], [2, 0.25, 1], [0.7, 1.3, 0.1]:
        assert_is_the_formula(decomposition, lambda x: rule(*x, arb), point)


def test_a_goal_is_not_taken_on_trust():
    ranges = ranges_of(lambda X: X[:, 0] * (1 - X[:, 0]) + X[:, 1], SQUARE)
    for _ in ranges.steps:
        ranges.advance()
    assert ranges.tighten(len(ranges.steps) - 1, (-0.1, 1.3), 1) is None
    assert 1.25 <= ranges.spans[-1][1] <= 1.3 + 1e-12
    assert ranges.tighten(len(ranges.steps) - 1, (-0.1, 1.2), 1) is not None
    assert ranges.spans[-1][1] >= 1.25


def test_what_cancels_must_still_be_defined():
    with pytest.raises(Obstacle, match="undefined"):
        decomposed(lambda X: X[:, 0] + 0 * np.log(X[:, 1] - 0.3), SQUARE)


def test_an_unknown_operation_is_refused():
    formula = formula_of([Step("input", (), 0), Step("sin", (0,), 0)], 2, [1])
    formula.steps[1] = Step("gamma", (0,), 0)
    with pytest.raises(Obstacle, match="no rule for the operation 'gamma'"):
        enclose_steps(Ranges(formula, SQUARE), np.random.default_rng(0))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(collections.Counter(map(one_case, range(first, first + count))))

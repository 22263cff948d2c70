"""One term of a sum: its network, its rows, and a round of fitting for many of one width."""

from dataclasses import dataclass, field

import numpy as np

from ...core.activations import TRAITS
from ...core.arguments import Array
from ...solvers.batched import BatchedLeastSquares, predictions
from ...solvers.blas import serial_blas


@dataclass(frozen=True)
class RoundPolicy:
    """`bench/run many_inputs` set these."""

    # The worst other rows that join, for each input, if their error is this share of the largest.
    promoted: int = 6
    promoted_above: float = 0.5
    # Lawson's iteration: importance is multiplied by a row's error, and old importance fades.
    fading: float = 0.8
    least_factor: float = 0.5
    # The steps in a round. It begins with the last one's damping, within limits.
    steps: int = 12
    damping: tuple[float, float] = 0.3, 30.0
    # This share more neurons are added, and the least useful dropped after a third of the steps.
    swapped: float = 0.25
    # The ridge and the decay are these shares of the present error.
    ridge: float = 3e-3
    decay: float = 0.05
    # Past this many kinks on one axis, spacing them evenly in error does better than steps.
    most_stepped_knots: int = 6
    # A term is given up after some rounds without a fall to this share, or with this many weights.
    gain: float = 0.85
    idle_rounds: int = 14
    most_weights: int = 600
    # A search that multiplies the error by this has found a new feature.
    new_feature: float = 2


POLICY = RoundPolicy()


@dataclass(eq=False)
class Term:
    """A network on [-1, 1]^k, and its known rows, of which those with any importance are fitted.

    Attributes:
        points, values, residuals, importance: (n, k), (n, m), (n, m) and (n,).
        hidden, readout: (H, k + 1) and (1 + H, m).
        is_tested: whether its error has been searched since it was last fitted.
    """

    number: int
    points: Array
    values: Array
    residuals: Array = field(init=False)
    importance: Array = field(init=False)
    hidden: Array = field(init=False)
    readout: Array = field(init=False)
    is_tested: bool = False
    damping: float = 1.0
    least_error: float = np.inf
    idle_rounds: int = 0

    def __post_init__(self) -> None:
        self.hidden = np.zeros((0, self.points.shape[1] + 1))
        self.readout = self.values.mean(axis=0, keepdims=True)
        self.residuals, self.importance = self.readout - self.values, np.ones(len(self.values))

    @property
    def errors(self) -> Array:
        """(m,), the largest, once the constant has centred them."""
        errors: Array = self.residuals.max(axis=0) / 2 - self.residuals.min(axis=0) / 2
        return errors

    @property
    def worst(self) -> Array:
        """(2, m, k), the points where each output's error is highest, and lowest."""
        points: Array = self.points[[self.residuals.argmax(axis=0), self.residuals.argmin(axis=0)]]
        return points

    @property
    def has_stalled(self) -> bool:
        is_large = self.hidden.size + len(self.hidden) > POLICY.most_weights
        return is_large or self.idle_rounds > POLICY.idle_rounds

    def add(self, points: Array, values: Array, residuals: Array, importance: float) -> None:
        self.points = np.concatenate([self.points, points])
        self.values = np.concatenate([self.values, values])
        self.residuals = np.concatenate([self.residuals, residuals])
        self.importance = np.concatenate([self.importance, np.full(len(points), importance)])

    def lean(self, goal: Array, rng: np.random.Generator) -> float:
        """Lean the fit toward its largest errors. Return the largest of its old rows, in goals."""
        errors = np.abs(self.residuals / goal).max(axis=1)
        is_fitted = self.importance > 0
        fitted = errors[is_fitted]
        if len(self.hidden):
            factors = np.maximum(fitted / (fitted.mean() + 1e-300), POLICY.least_factor)
            leaning = self.importance[is_fitted] ** POLICY.fading * factors
            self.importance[is_fitted] = leaning / leaning.mean()
        bad = np.flatnonzero(~is_fitted & (errors > POLICY.promoted_above * errors.max()))
        if len(bad):
            self.importance[rng.permutation(bad)[: POLICY.promoted * self.points.shape[1]]] = 1
            self.importance[bad[errors[bad].argmax()]] = 1
        return float(fitted.max())

    def fit_rows(self, wanted: int, rng: np.random.Generator) -> None:
        """Fit at least so many rows, as far as it knows any."""
        unused = np.flatnonzero(self.importance == 0)
        if (lacking := wanted - len(self.importance) + len(unused)) > 0:
            self.importance[rng.permutation(unused)[:lacking]] = 1

    def note_test(self, goal: Array) -> None:
        """Note a search. If it found far more, the earlier errors were no measure of progress."""
        self.is_tested = True
        if (error := self._blend(goal)) > POLICY.new_feature * self.least_error:
            self.least_error = error

    def note_progress(self, goal: Array) -> None:
        self.idle_rounds += 1
        if (error := self._blend(goal)) < POLICY.gain * self.least_error:
            self.least_error, self.idle_rounds = error, 0

    def _blend(self, goal: Array) -> float:
        # A wiggly term's largest error stays until its last wiggle is fitted, but its mean falls.
        errors = np.abs(self.residuals / goal)
        return float(np.sqrt(errors.mean()) * np.sqrt(errors.max()))

    def even_knots(self, count: int, goal: Array) -> Array:
        """Return (count, 2) kinks between which the error is even, as de Boor's NEWNOT does."""
        weight, bias = self.hidden.T
        inner = -bias[np.abs(bias) < np.abs(weight)] / weight[np.abs(bias) < np.abs(weight)]
        knots = np.unique(np.append(inner, [-1, 1]))
        pieces = np.searchsorted(knots[1:-1], self.points[:, 0])
        errors = np.zeros(len(knots) - 1)
        np.maximum.at(errors, pieces, np.abs(self.residuals / goal).max(axis=1))
        # A straight piece errs as the square of its length.
        needs = np.append(0, np.sqrt(errors).cumsum())
        places = np.interp(np.arange(count) / count * needs[-1], needs, knots)
        return np.column_stack([np.ones(count), -np.append(-1, places[1:])])


@serial_blas()
def values_of(terms: list[Term], activation: str, points: Array) -> Array:
    """Return the (p, n, m) values of networks of one width, at (p, n, k) points."""
    hidden, readout = np.array([x.hidden for x in terms]), np.array([x.readout for x in terms])
    return predictions(activation, hidden, readout, points)


@serial_blas()
def refit(
    terms: list[Term], more: int, activation: str, goal: Array, rng: np.random.Generator
) -> float:
    """Add neurons to terms of one width, take some steps, and return the multiply-adds spent."""
    fitted = [term.importance > 0 for term in terms]
    points = _stacked([term.points[rows] for term, rows in zip(terms, fitted, strict=True)])
    values = _stacked([term.values[rows] for term, rows in zip(terms, fitted, strict=True)])
    importance = _stacked([x.importance[rows] for x, rows in zip(terms, fitted, strict=True)])
    # In these units a term's values span at most 1, and its outputs count as their goals say.
    spans = np.array([np.ptp(term.values, axis=0) for term in terms]) / goal
    units = np.maximum(spans.max(axis=1, keepdims=True), 1e-100) * goal
    errors = np.maximum((np.array([term.errors for term in terms]) / units).max(axis=1), 1e-12)
    hidden, width = np.array([term.hidden for term in terms]), len(terms[0].hidden)
    steps, swapped = POLICY.steps * bool(width + more), int(POLICY.swapped * width) * bool(more)
    if (
        TRAITS[activation].piecewise_linear
        and points.shape[2] == 1
        and width >= POLICY.most_stepped_knots
    ):
        hidden = np.array([term.even_knots(width + more, goal) for term in terms])
        steps = swapped = more = 0
        importance = np.sign(importance)
    penalties = POLICY.ridge * errors, POLICY.decay * errors / (width + 4) ** 0.5
    damping = np.clip([term.damping for term in terms], *POLICY.damping)
    with np.errstate(over="ignore", invalid="ignore"):
        rows = points, values / units[:, None], importance
        fit = BatchedLeastSquares(activation, hidden, *rows, penalties, damping)
        for _ in range(more + swapped):
            fit.grow(rng)
        for step in range(steps):
            for _ in range(swapped * (step == steps // 3)):
                fit.prune()
            fit.refine()
    readouts = fit.readout * units[:, None]
    known = predictions(activation, fit.hidden, readouts, _stacked([x.points for x in terms]))
    for i, term in enumerate(terms):
        term.hidden, term.readout, term.damping = fit.hidden[i], readouts[i], fit.damping[i]
        term.residuals, term.is_tested = known[i, : len(term.values)] - term.values, False
        term.note_progress(goal)
    return fit.work


def _stacked(tables: list[Array]) -> Array:
    """Stack arrays of different lengths, with zeros after the shorter ones."""
    stack = np.zeros((len(tables), max(map(len, tables)), *tables[0].shape[1:]))
    for row, table in zip(stack, tables, strict=True):
        row[: len(table)] = table
    return stack

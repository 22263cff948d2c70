"""Fitting many terms of a sum at once, each with a few inputs and a few neurons of its own.

The terms' errors add up, so they share one goal. Each round works on those above a common level,
which is set as in water-filling: what an easy term leaves over goes to the hard ones.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from ...assess.terms import search_terms, spread_points
from ...core.arguments import Array
from ...core.progress import tick
from ...solvers.batched import BatchedLeastSquares, predictions
from ...solvers.blas import serial_blas
from ..request import Request
from .branches import Branch, Layer, linear

# Maps (p,) numbers of terms and (p, n, k) points of [-1, 1]^k to their (p, n, m) values.
Oracle: TypeAlias = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class TermPolicy:
    """`bench/run many_inputs` set these."""

    # The rows that are fitted: for each input, and for each weight.
    rows_per_input: int = 16
    rows_per_weight: float = 2.5
    # Terms whose first rows agree to these digits, up to a factor, share the neurons of one.
    alike_digits: int = 6
    # The worst other rows that join in a round, if their error is this share of the largest.
    promoted: int = 6
    promoted_above: float = 0.5
    # Lawson's iteration, as in `growth`.
    fading: float = 0.8
    least_factor: float = 0.5
    # A term is tested within this share of the level, and grows unless its rows are within another.
    tested_within: float = 0.85
    fitted_enough: float = 0.7
    # It grows by this share, and then takes some steps.
    growth: float = 0.2
    steps: int = 12
    # This share more are added too, and the least useful dropped after a third of those steps.
    swapped: float = 0.25
    # The ridge and the decay are these shares of the present error.
    ridge: float = 3e-3
    decay: float = 0.05
    # A round begins with the last one's damping, within these limits.
    damping: tuple[float, float] = 0.3, 30.0
    # A term is given up after some rounds without a fall to this share, or with this many weights.
    gain: float = 0.85
    idle_rounds: int = 14
    most_weights: int = 600
    # All are given up after this many multiply-adds, or coordinates in calls: each about 25 s.
    most_work: float = 4e11
    most_numbers: float = 1.6e9
    # At the end some terms are tested again. If that adds a share to their errors, then tests miss
    # narrow features, and all are repeated with this many times the probes, up to a limit.
    audited: int = 100
    surprise: float = 0.15
    more_effort: float = 2
    most_effort: float = 16
    # The numbers in the largest array of a batch.
    batch_numbers: int = 2**19


POLICY = TermPolicy()


@dataclass(eq=False)
class _Term:
    """One term's network, and its known rows, of which those with any importance are fitted."""

    number: int
    points: Array
    values: Array
    importance: Array
    hidden: Array
    readout: Array
    residuals: Array = field(init=False)
    is_tested: bool = False
    damping: float = 1.0
    least_error: float = np.inf
    idle_rounds: int = 0

    @property
    def errors(self) -> Array:
        """(m,), the largest, once the constant has centred them."""
        errors: Array = self.residuals.max(axis=0) / 2 - self.residuals.min(axis=0) / 2
        return errors


class Terms:
    """Terms with k inputs each.

    Args:
        axes: (P, k), the inputs of each, among d.
        most_width: the most neurons for them all.

    Attributes:
        is_stuck: whether the last goal was out of reach.
    """

    def __init__(self, request: Request, axes: Array, oracle: Oracle, most_width: float) -> None:
        self.axes, self._oracle, self._most_width = axes, oracle, most_width
        self._request, self._rng, self._activation = request, request.rng, request.activation
        (count, k), self._terms = axes.shape, list[_Term]()
        self._work, self._effort, self.is_stuck = 0.0, 1.0, False
        self._first_call = request.samples.target.calls
        design = spread_points(1, POLICY.rows_per_input * k, k, self._rng)
        families: dict[bytes, list[_Term]] = defaultdict(list)
        for number, values in enumerate(oracle(np.arange(count), design.repeat(count, axis=0))):
            empty = np.zeros((0, k + 1)), values.mean(axis=0, keepdims=True)
            self._terms.append(
                term := _Term(number, design[0], values, np.ones(len(values)), *empty)
            )
            term.residuals = term.readout - values
            shape = term.residuals / (term.residuals.flat[np.abs(term.residuals).argmax()] or 1)
            families[(shape.round(POLICY.alike_digits) + 0.0).tobytes()].append(term)
        self._families = [family for family in families.values() if len(family) > 1]
        self._goal = np.ones(self._terms[0].values.shape[1])

    @property
    def errors(self) -> Array:
        """(m,), the sum of the terms' largest."""
        errors: Array = np.sum([term.errors for term in self._terms], axis=0)
        return errors

    def fit(self, goal: Array) -> None:
        """Bring the (m,) errors within a goal, if that can be done."""
        self._goal = goal
        if self._families:
            leaders = [max(family, key=self._size) for family in self._families]
            if sum(map(len, self._families)) > len(leaders):
                self._reach(leaders, len(leaders) / len(self._terms))
            self._share_neurons(leaders)
        while self._reach(self._terms, 1) and self._effort < POLICY.most_effort:
            some = [self._terms[i] for i in self._rng.permutation(len(self._terms))]
            before = sum(map(self._size, some := some[: POLICY.audited]))
            self._test(some)
            if sum(map(self._size, some)) - before <= POLICY.surprise * len(some) / len(
                self._terms
            ):
                break
            self._effort *= POLICY.more_effort
            for term in self._terms:
                term.is_tested = False
        self.is_stuck = not self._reach(self._terms, 1)
        self._test([term for term in self._terms if not term.is_tested])

    def learn(self, unit: Array) -> None:
        """Give each term its rows at (n, d) points of the unit cube."""
        for terms in self._batches(self._terms):
            self._residuals_at(terms, 2 * unit[:, self.axes[_numbers(terms)]].swapaxes(0, 1) - 1)

    def branch(self) -> Branch:
        from scipy import sparse

        terms, k = self._terms, self.axes.shape[1]
        hidden = np.vstack([term.hidden for term in terms])
        columns = self.axes.repeat([len(term.hidden) for term in terms], axis=0).ravel()
        weight = sparse.csr_array(
            (hidden[:, :-1].ravel(), columns, k * np.arange(len(hidden) + 1)),
            (len(hidden), self._request.samples.target.dimension),
        )
        bias = np.sum([x.readout[0] - x.residuals.min(axis=0) - x.errors for x in terms], axis=0)
        readout = linear(np.vstack([term.readout[1:] for term in terms]).T, bias)
        return [Layer(weight, hidden[:, -1], [self._activation] * len(hidden)), readout]

    def place_worst(self, unit: Array) -> None:
        """Write into (2, m, d) points where each output's errors are highest, and lowest."""
        for term, axes in zip(self._terms, self.axes, strict=True):
            rows = [term.residuals.argmax(axis=0), term.residuals.argmin(axis=0)]
            unit[..., axes] = (term.points[rows] + 1) / 2

    def extremes(self, grid: Array) -> Array:
        """Return (2, P, k), where each network's first output is lowest and highest on a grid."""
        found = np.empty((2, *self.axes.shape))
        for terms in self._batches(self._terms, len(grid)):
            values = self._predictions(terms, grid[None])[..., 0]
            found[:, _numbers(terms)] = grid[[values.argmin(axis=1), values.argmax(axis=1)]]
        return found

    def _size(self, term: _Term) -> float:
        return float((term.errors / self._goal).max())

    def _reach(self, terms: list[_Term], goal: float) -> bool:
        """Work until all these terms are tested, and their sizes add up to at most a goal."""
        target = self._request.samples.target
        while True:
            tick()
            errors = np.array([term.errors for term in terms]) / self._goal
            sizes, is_stuck = errors.max(axis=1), np.array([self._is_stuck(x) for x in terms])
            left = goal - errors[is_stuck].sum(axis=0)
            if (left <= 0).any():  # The rest need be no better than those.
                left = np.full(len(left), errors[is_stuck].sum(axis=0).max() / 4)
            level = _water_level(errors[~is_stuck] / left) * left.min()
            open_ = [
                (x, size)
                for x, size, stuck in zip(terms, sizes, is_stuck, strict=True)
                if not stuck
            ]
            loose = [x for x, size in open_ if size > level * (x.is_tested or POLICY.tested_within)]
            if not loose and (untested := [x for x in terms if not x.is_tested]):
                self._test(untested)
                continue
            numbers = (target.calls - self._first_call) * target.dimension
            if not loose or self._work > POLICY.most_work or numbers > POLICY.most_numbers:
                return bool((errors.sum(axis=0) <= goal).all())
            room = self._most_width - sum(len(term.hidden) for term in self._terms)
            for batch in self._batches(sorted(loose, key=self._size, reverse=True)):
                room -= self._improve(batch, level, room)

    def _is_stuck(self, term: _Term) -> bool:
        is_large = term.hidden.size + len(term.hidden) > POLICY.most_weights
        return is_large or term.idle_rounds > POLICY.idle_rounds

    def _batches(self, terms: list[_Term], rows: int = 0) -> Iterator[list[_Term]]:
        """Yield terms of one width, and few enough for their arrays."""
        by_width = defaultdict(list)
        for term in terms:
            by_width[len(term.hidden)].append(term)
        k = self.axes.shape[1]
        for width, alike in by_width.items():
            each = max(rows, 2 * self._rows_for(width)) * (width + 10) * k + rows * len(self._goal)
            size = max(POLICY.batch_numbers // each, 1)
            yield from (alike[i : i + size] for i in range(0, len(alike), size))

    def _rows_for(self, width: int) -> int:
        k = self.axes.shape[1]
        return int(POLICY.rows_per_input * k + POLICY.rows_per_weight * width * (k + 2))

    @serial_blas()
    def _predictions(self, terms: list[_Term], points: Array) -> Array:
        hidden, readout = np.array([x.hidden for x in terms]), np.array([x.readout for x in terms])
        return predictions(self._activation, hidden, readout, points)

    def _residuals_at(self, terms: list[_Term], points: Array, importance: float = 0) -> Array:
        """Call the terms at (p, n, k) points, keep the rows, and return the errors in goals."""
        values = self._oracle(_numbers(terms), points)
        residuals = self._predictions(terms, points) - values
        for term, *rows in zip(terms, points, values, residuals, strict=True):
            known = term.points, term.values, term.residuals
            term.points, term.values, term.residuals = map(np.vstack, zip(known, rows, strict=True))
            term.importance = np.append(term.importance, np.full(len(rows[0]), importance))
        scaled: Array = residuals / self._goal
        return scaled

    def _test(self, terms: list[_Term]) -> None:
        for batch in self._batches(terms):

            def residuals_at(points: Array, batch: list[_Term] = batch) -> Array:
                return self._residuals_at(batch, points)

            search_terms(residuals_at, np.array([x.hidden for x in batch]), self._effort, self._rng)
            for term in batch:
                term.is_tested = True

    def _share_neurons(self, leaders: list[_Term]) -> None:
        """Give each family its leader's neurons, and a multiple of its readout."""
        room = self._most_width - sum(len(term.hidden) for term in self._terms)
        first = self._rows_for(0)
        for family, leader in zip(self._families, leaders, strict=True):
            others = [term for term in family if term is not leader]
            if (room := room - len(others) * len(leader.hidden)) < 0:
                break
            shape = leader.values[:first] - (middle := leader.values[:first].mean(axis=0))
            row = np.abs(shape).argmax()
            for term in others:
                factor = (term.values - term.values.mean(axis=0)).flat[row] / (shape.flat[row] or 1)
                term.hidden, term.readout = leader.hidden, factor * leader.readout
                term.readout[0] += term.values.mean(axis=0) - factor * middle
                term.residuals = factor * leader.residuals[:first]
            # Where the leader is worst, so are they.
            rows = [leader.residuals.argmax(axis=0), leader.residuals.argmin(axis=0)]
            for batch in self._batches(others):
                self._residuals_at(
                    batch, np.tile(leader.points[np.ravel(rows)], (len(batch), 1, 1))
                )
        self._families = []

    def _improve(self, terms: list[_Term], level: float, room: float) -> int:
        """Refit terms of one width, with more neurons if they need them. Return how many more."""
        width, added = len(terms[0].hidden), 0
        count = max(int(POLICY.growth * width), self.axes.shape[1])
        are_loose = [self._lean(term) > POLICY.fitted_enough * level for term in terms]
        growing = [term for term, is_loose in zip(terms, are_loose, strict=True) if is_loose]
        growing = growing[
            : int(min(len(growing), max(room, 0) // count if room < np.inf else room))
        ]
        for some, more in (growing, count), ([x for x in terms if x not in growing], 0):
            if some:
                self._top_up(some, self._rows_for(width + more))
                self._refit(some, more)
                added += more * len(some)
        return added

    def _lean(self, term: _Term) -> float:
        """Lean a fit toward its largest errors, and return the largest among its old rows."""
        errors = np.abs(term.residuals / self._goal).max(axis=1)
        is_fitted = term.importance > 0
        fitted = errors[is_fitted]
        if len(term.hidden):
            factors = np.maximum(fitted / (fitted.mean() + 1e-300), POLICY.least_factor)
            leaning = term.importance[is_fitted] ** POLICY.fading * factors
            term.importance[is_fitted] = leaning / leaning.mean()
        bad = np.flatnonzero(~is_fitted & (errors > POLICY.promoted_above * errors.max()))
        if len(bad):
            term.importance[
                self._rng.permutation(bad)[: POLICY.promoted * term.points.shape[1]]
            ] = 1
            term.importance[bad[errors[bad].argmax()]] = 1
        return float(fitted.max())

    def _top_up(self, terms: list[_Term], wanted: int) -> None:
        """See that each term fits enough rows: those that it knows, and then new ones."""
        for term in terms:
            if len(unused := np.flatnonzero(term.importance == 0)):
                lacking = max(wanted - len(term.importance) + len(unused), 0)
                term.importance[self._rng.permutation(unused)[:lacking]] = 1
        if short := [term for term in terms if len(term.importance) < wanted]:
            count = max(wanted - min(len(term.importance) for term in short), 3)
            points = spread_points(len(short), count + 2, self.axes.shape[1], self._rng)
            self._residuals_at(short, points[:, 1:-1], importance=1)

    @serial_blas()
    def _refit(self, terms: list[_Term], more: int) -> None:
        fitted = [np.flatnonzero(term.importance) for term in terms]
        points, values, importance = (
            _stacked([getattr(term, name)[rows] for term, rows in zip(terms, fitted, strict=True)])
            for name in ("points", "values", "importance")
        )
        # In these units a term's values are within 1, so its ridge is a share of its error.
        ranges = np.array([np.ptp(term.values, axis=0) for term in terms]) / self._goal
        units = np.maximum(ranges.max(axis=1), 1e-100)
        scales = (units[:, None] * self._goal)[:, None]
        errors = np.maximum([self._size(term) for term in terms] / units, 1e-12)
        hidden, damping = (np.array([getattr(x, y) for x in terms]) for y in ("hidden", "damping"))
        penalties = POLICY.ridge * errors, POLICY.decay * errors / (hidden.shape[1] + 4) ** 0.5
        damping = damping.clip(*POLICY.damping)
        with np.errstate(over="ignore", invalid="ignore"):
            fit = BatchedLeastSquares(
                self._activation, hidden, points, values / scales, importance, penalties, damping
            )
            swapped = int(POLICY.swapped * hidden.shape[1]) * bool(more)
            for _ in range(more + swapped):
                fit.grow(self._rng)
            for step in range(POLICY.steps * bool(fit.hidden.size)):
                for _ in range(swapped * (step == POLICY.steps // 3)):
                    fit.prune()
                fit.refine()
        self._work += fit.work
        for term, reached in zip(terms, fit.damping.tolist(), strict=True):
            term.damping = reached
        for term, hidden, readout in zip(terms, fit.hidden, fit.readout * scales, strict=True):
            term.hidden, term.readout, term.is_tested = hidden, readout, False
        known = self._predictions(terms, _stacked([term.points for term in terms]))
        for term, predicted in zip(terms, known, strict=True):
            term.residuals = predicted[: len(term.values)] - term.values
            # The error of a wiggly term stays until its last wiggle is fitted, but not its mean.
            error = float(np.sqrt(np.abs(term.residuals / self._goal).mean() * self._size(term)))
            is_better = error < POLICY.gain * term.least_error
            term.idle_rounds = 0 if is_better else term.idle_rounds + 1
            term.least_error = error if is_better else term.least_error


def _numbers(terms: list[_Term]) -> Array:
    return np.array([term.number for term in terms])


def _stacked(tables: list[Array]) -> Array:
    """Stack arrays of different lengths, with zeros after the shorter ones."""
    stack = np.zeros((len(tables), max(map(len, tables)), *tables[0].shape[1:]))
    for row, table in zip(stack, tables, strict=True):
        row[: len(table)] = table
    return stack


def _water_level(errors: Array) -> float:
    """Return the highest size such that (P, m) errors, cut down to it, add up to at most 1."""
    if (errors.sum(axis=0) <= 1).all():
        return np.inf
    sizes, low, high = errors.max(axis=1, keepdims=True) + 1e-300, 1 / len(errors), 1.0
    for _ in range(12):
        middle = (low * high) ** 0.5
        is_within = ((errors * np.minimum(middle / sizes, 1)).sum(axis=0) <= 1).all()
        low, high = (middle, high) if is_within else (low, middle)
    return low

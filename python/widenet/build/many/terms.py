"""Fitting many terms of a sum at once, each with a few inputs and a few neurons of its own.

The terms' errors add up, so they share one goal. Each round works on those above a common level,
which is set as in water-filling: what an easy term leaves over goes to the hard ones.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from ...assess.terms import search_terms, spread_points
from ...core.arguments import Array
from ...core.network import Network, shallow
from ...core.progress import tick
from ..request import Request
from .term import Term, refit, values_of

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
    # A term is tested within this share of the level, for each of its inputs. It grows by a share,
    # unless its own rows are well within that.
    tested_within: float = 0.85
    fitted_enough: float = 0.8
    growth: float = 0.2
    # All are given up after this many multiply-adds, or coordinates in calls: each about 20 s.
    most_work: float = 3e11
    most_numbers: float = 2e9
    # Beside terms that are given up, the rest aim at this share of their errors.
    beside_stalled: float = 0.25
    # At the end some terms are tested again. If that adds this share of the goal, then tests miss
    # narrow features, and all are repeated with this many times the probes, up to a limit.
    audited: int = 100
    surprise: float = 0.15
    more_effort: float = 2
    most_effort: float = 16
    # The numbers in the largest array of a batch.
    batch_numbers: int = 2**19


POLICY = TermPolicy()


class Terms:
    """Terms with k inputs each.

    Args:
        axes: (P, k), the inputs of each, among d.
        most_width: the most neurons for them all.
        noise: (m,), an error that is the oracle's own, and so not worth fitting.

    Attributes:
        is_stuck: whether the last goal was out of reach.
    """

    def __init__(
        self,
        request: Request,
        axes: Array,
        oracle: Oracle,
        most_width: float,
        noise: Array | float = 0,
    ) -> None:
        self.axes, self._oracle, self._most_width, self._noise = axes, oracle, most_width, noise
        self._rng, self._activation = request.rng, request.activation
        self._target, self._first_call = request.samples.target, request.samples.target.calls
        self._work, self._effort, self.is_stuck = 0.0, 1.0, False
        design = spread_points(1, self._rows_for(0), axes.shape[1], self._rng)
        values = oracle(np.arange(len(axes)), design.repeat(len(axes), axis=0))
        self._terms = [Term(number, design[0], rows) for number, rows in enumerate(values)]
        self._goal = np.ones(values.shape[2])
        families: dict[bytes, list[Term]] = defaultdict(list)
        for term in self._terms:
            if largest := term.residuals.flat[np.abs(term.residuals).argmax()]:
                shape = (term.residuals / largest).round(POLICY.alike_digits) + 0.0
                families[shape.tobytes()].append(term)
        self._families = [family for family in families.values() if len(family) > 1]

    @property
    def errors(self) -> Array:
        """(m,), the sum of the terms' largest."""
        errors: Array = np.sum([term.errors for term in self._terms], axis=0)
        return errors

    def fit(self, goal: Array) -> None:
        """Bring the (m,) errors within a goal, if that can be done."""
        self._goal, count = goal, len(self._terms)
        if self._families:
            leaders = [max(family, key=self._size) for family in self._families]
            self._reach(leaders, len(leaders) / count)
            self._share_neurons(leaders)
        while self._reach(self._terms, 1) and self._effort < POLICY.most_effort:
            some = [self._terms[i] for i in self._rng.permutation(count)[: POLICY.audited]]
            before = sum(map(self._size, some))
            self._test(some)
            if sum(map(self._size, some)) - before <= POLICY.surprise * len(some) / count:
                break
            self._effort *= POLICY.more_effort
            for term in self._terms:
                term.is_tested = False
        self.is_stuck = not self._reach(self._terms, 1)

    def sketch(self, goal: Array) -> None:
        """Fit the known rows to a goal, and search for no others."""
        self._goal = goal
        self._reach(self._terms, 1, tests=False)

    def reread(self, oracle: Oracle) -> None:
        """Take values that differ a little from the last, and refit the same neurons."""
        self._oracle, self._families = oracle, []
        for term in self._terms:
            kept = term.importance > 0
            term.points, term.importance = term.points[kept], term.importance[kept]
        for batch in self._batches(self._terms):
            numbers = _numbers(batch).repeat(counts := [len(term.points) for term in batch])
            values = oracle(numbers, np.vstack([term.points for term in batch])[:, None])[:, 0]
            for term, rows in zip(batch, np.split(values, np.cumsum(counts)[:-1]), strict=True):
                term.values, term.least_error = rows, np.inf
            self._work += refit(batch, 0, self._activation, self._goal, self._rng)

    def learn(self, unit: Array) -> None:
        """Give each term its rows at (n, d) points of the unit cube."""
        for terms in self._batches(self._terms):
            self._residuals_at(terms, 2 * unit[:, self.axes[_numbers(terms)]].swapaxes(0, 1) - 1)

    def network(self) -> Network:
        from scipy import sparse

        terms, k = self._terms, self.axes.shape[1]
        hidden = np.vstack([term.hidden for term in terms])
        columns = self.axes.repeat([len(term.hidden) for term in terms], axis=0).ravel()
        weight = sparse.csr_array(
            (hidden[:, :-1].ravel(), columns, k * np.arange(len(hidden) + 1)),
            (len(hidden), self._target.dimension),
        )
        bias = np.sum([x.readout[0] - x.residuals.min(axis=0) - x.errors for x in terms], axis=0)
        readout = np.vstack([term.readout[1:] for term in terms]).T
        return shallow(weight, hidden[:, -1], readout, bias, self._activation)

    def place_worst(self, unit: Array) -> None:
        """Write into (2, m, d) points where each output's errors are highest, and lowest."""
        for term, axes in zip(self._terms, self.axes, strict=True):
            unit[..., axes] = (term.worst + 1) / 2

    def extremes(self, grid: Array) -> Array:
        """Return (2, P, k), where each network's first output is lowest and highest on a grid."""
        found = np.empty((2, *self.axes.shape))
        for terms in self._batches(self._terms, len(grid)):
            values = values_of(terms, self._activation, grid[None])[..., 0]
            found[:, _numbers(terms)] = grid[[values.argmin(axis=1), values.argmax(axis=1)]]
        return found

    def _size(self, term: Term) -> float:
        return float((term.errors / self._goal).max())

    @property
    def _room(self) -> float:
        return max(self._most_width - sum(len(term.hidden) for term in self._terms), 0)

    def _reach(self, terms: list[Term], goal: float, tests: bool = True) -> bool:
        """Fit and test these terms. Return whether their errors are within a share of the goal."""
        within = POLICY.tested_within ** self.axes.shape[1]
        while True:
            tick()
            errors = np.array([term.errors for term in terms])
            is_open = ~(
                (errors <= self._noise).all(axis=1) | np.array([x.has_stalled for x in terms])
            )
            errors /= self._goal
            fixed = errors[~is_open].sum(axis=0)
            left = goal - fixed
            if (left <= 0).any():
                left = np.full(len(left), POLICY.beside_stalled * fixed.max())
            level, sizes = _water_level(errors[is_open], left), errors.max(axis=1)
            is_loose = is_open & (sizes > level * np.where([x.is_tested for x in terms], 1, within))
            numbers = (self._target.calls - self._first_call) * self._target.dimension
            if is_loose.any() and self._work < POLICY.most_work and numbers < POLICY.most_numbers:
                loose = [terms[i] for i in np.argsort(-sizes, kind="stable") if is_loose[i]]
                room = self._room
                for batch in self._batches(loose):
                    room -= self._improve(batch, within * level, room)
            elif tests and (untested := [term for term in terms if not term.is_tested]):
                self._test(untested)
            else:
                return bool((errors.sum(axis=0) <= goal).all())

    def _batches(self, terms: list[Term], rows: int = 0) -> Iterator[list[Term]]:
        """Yield terms of one width, and few enough for their arrays."""
        by_width = defaultdict(list)
        for term in terms:
            by_width[len(term.hidden)].append(term)
        for width, alike in by_width.items():
            columns = (width + 10) * self.axes.shape[1] + len(self._goal)
            size = max(POLICY.batch_numbers // (max(rows, 2 * self._rows_for(width)) * columns), 1)
            yield from (alike[i : i + size] for i in range(0, len(alike), size))

    def _rows_for(self, width: int) -> int:
        k = self.axes.shape[1]
        return int(POLICY.rows_per_input * k + POLICY.rows_per_weight * width * (k + 2))

    def _residuals_at(self, terms: list[Term], points: Array, importance: float = 0) -> Array:
        """Call the terms at (p, n, k) points, keep the rows, and return the errors in goals."""
        values = self._oracle(_numbers(terms), points)
        residuals = values_of(terms, self._activation, points) - values
        for i, term in enumerate(terms):
            term.add(points[i], values[i], residuals[i], importance)
        centres = np.array([term.residuals.min(axis=0) + term.errors for term in terms])
        scaled: Array = (residuals - centres[:, None]) / self._goal
        return scaled

    def _test(self, terms: list[Term]) -> None:
        for batch in self._batches(terms):
            hidden = np.array([term.hidden for term in batch])
            search_terms(partial(self._residuals_at, batch), hidden, self._effort, self._rng)
            for term in batch:
                term.note_test(self._goal)

    def _share_neurons(self, leaders: list[Term]) -> None:
        """Give each family its leader's neurons, and a multiple of its readout."""
        first = self._rows_for(0)
        for family, leader in zip(self._families, leaders, strict=True):
            others = [term for term in family if term is not leader]
            if len(others) * len(leader.hidden) > self._room:
                break
            shape = leader.values[:first] - (middle := leader.values[:first].mean(axis=0))
            row = np.abs(shape).argmax()
            for term in others:
                factor = -term.residuals.flat[row] / shape.flat[row]
                term.hidden, term.readout = leader.hidden, factor * leader.readout
                term.readout[0] += term.values.mean(axis=0) - factor * middle
                own = values_of([term], self._activation, term.points[None])[0]
                term.residuals, term.idle_rounds = own - term.values, leader.idle_rounds
            worst = leader.worst.reshape(1, -1, self.axes.shape[1])
            for batch in self._batches(others):
                self._residuals_at(batch, worst.repeat(len(batch), axis=0))
        self._families = []

    def _improve(self, terms: list[Term], level: float, room: float) -> int:
        """Refit terms of one width, with more neurons if they need them. Return how many more."""
        width, k = len(terms[0].hidden), self.axes.shape[1]
        count = max(int(POLICY.growth * width), k)
        needs = (
            np.array([x.lean(self._goal, self._rng) for x in terms]) > POLICY.fitted_enough * level
        )
        needs &= count * needs.cumsum() <= room
        for more in count, 0:
            if not (
                some := [x for x, need in zip(terms, needs, strict=True) if need == bool(more)]
            ):
                continue
            wanted = self._rows_for(width + more)
            for term in some:
                term.fit_rows(wanted, self._rng)
            if short := [term for term in some if len(term.points) < wanted]:
                lacking = wanted - min(len(term.points) for term in short)
                points = spread_points(len(short), lacking + 2, k, self._rng)
                self._residuals_at(short, points[:, 1:-1], importance=1)
            self._work += refit(some, more, self._activation, self._goal, self._rng)
        return count * int(needs.sum())


def _numbers(terms: list[Term]) -> Array:
    return np.array([term.number for term in terms])


def _water_level(errors: Array, goal: Array) -> float:
    """Return the highest size such that (P, m) errors, cut down to it, add up to the (m,) goal."""
    if (errors.sum(axis=0) <= goal).all():
        return np.inf
    sizes = errors.max(axis=1, keepdims=True) + 1e-300
    low, high = float(goal.min()) / len(errors), float(goal.max())
    for _ in range(12):
        middle = low**0.5 * high**0.5
        is_within = ((errors * (np.minimum(middle, sizes) / sizes)).sum(axis=0) <= goal).all()
        low, high = (middle, high) if is_within else (low, middle)
    return low

"""A function of a few directions, alone or beside a function of each axis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core.arguments import Array
from ...core.network import Network
from ...problem.calls import Calls
from ...problem.reader import Reader
from ...solvers.blas import serial_blas
from ..algebra import add, compose, linear
from .assembly import selection
from .carriers import before_carriers
from .cores import Core
from .directions import Zonotope, disjoint
from .faint import faint_corners
from .plans import ANCHOR
from .survey import Survey
from .terms import Terms

# The share of the calls that are left for the directions. The rest measure the whole.
CORE_CALLS = 0.6


@dataclass(frozen=True)
class BesidePolicy:
    """For terms beside directions."""

    # The terms' share of the goal. Their errors count twice: see `RidgeAndTerms.errors`.
    term_share: float = 0.15
    # An axis with this much of its length in the directions becomes one of them.
    most_leverage: float = 0.2
    # They are read again until that would change them, at these places, by so many of their goals.
    # The search of the whole measures what is left.
    drift_nodes: int = 5
    drift: float = 1
    # The first fits are not searched. That is enough unless a term has a kink near the anchor.
    sketches: int = 2
    most_refits: int = 3
    # Directions alone take few calls, and their own search follows faint slopes. With more inputs
    # than this, a closer look for those would add over half as many again.
    most_inputs_for_faint: int = 400


POLICY = BesidePolicy()


class Ridge:
    """The `Plan` for a few directions.

    Args:
        beside: a network on the cube [-1, 1]^d, which is taken away from f.
    """

    count = 1

    def __init__(
        self, survey: Survey, zonotope: Zonotope, beside: Network | None = None, share: float = 1
    ) -> None:
        self._reader, self._zonotope, self._beside = survey.reader, zonotope, beside
        shape = len(zonotope.directions), len(survey.noise)
        request = before_carriers(survey.request) if beside else survey.request
        if not beside and survey.dimension <= POLICY.most_inputs_for_faint:
            survey.suspects = faint_corners(survey, shape[0])
        self._core = Core(request, self._answer, shape, share, CORE_CALLS, self._inward)

    def _pieces(self, points: Array) -> list[Array]:
        return np.array_split(points, math.ceil(len(points) / self._reader.batch))

    def _answer(self, points: Array) -> Calls:
        coordinates, values = [], []
        for piece in self._pieces(points):
            unit = self._zonotope.preimages(piece)
            coordinates.append(self._zonotope.coordinates(unit).clip(-1, 1))
            values.append(
                self._reader.at(unit) - (self._beside(2 * unit - 1) if self._beside else 0)
            )
        return Calls(np.vstack(coordinates), np.vstack(values))

    def _inward(self, points: Array) -> Array:
        """Nearly all of a cube is outside a round set, and would be moved onto its boundary."""
        reach = np.vstack([self._zonotope.reach(piece) for piece in self._pieces(points)])
        inside: Array = points * np.minimum(reach * np.abs(points).max(axis=1, keepdims=True), 1)
        return inside

    @property
    def errors(self) -> Array:
        return self._core.errors

    @property
    def is_stuck(self) -> bool:
        return self._core.is_stuck

    def fit(self, goal: Array) -> None:
        self._core.fit(goal)

    def learn(self, unit: Array) -> None:
        self._core.learn(self._zonotope.coordinates(unit))

    def network(self) -> Network:
        return compose(self._core.network(), linear(self._zonotope.directions))

    def worst(self) -> Array:
        worst = self._core.worst()
        return self._zonotope.preimages(worst.reshape(-1, worst.shape[2])).reshape(
            *worst.shape[:2], -1
        )


@dataclass(frozen=True)
class _LevelLines:
    """The `Oracle` for the terms beside some directions.

    When one axis moves, all the others move a little, so that the directions' coordinates stay.
    Their own terms then change a little too, and an earlier fit of those takes that away. Repeating
    this is Jacobi's iteration, which gains a factor of about the leverage each time. What stays
    unknown is linear along the directions.

    Attributes:
        directions: (r, d), orthonormal.
        earlier: a network of the terms on the cube [-1, 1]^d.
    """

    reader: Reader
    directions: Array
    axes: Array
    earlier: Network | None = None

    def _lines(self, who: Array, points: Array) -> Iterator[tuple[Array, Array]]:
        """Yield batches of points of the cube, and the same with only the one axis moved."""
        axes, anchor = self.axes[who].repeat(points.shape[1]), 2 * ANCHOR - 1
        for start in range(0, len(axes), self.reader.batch):
            some = slice(start, start + self.reader.batch)
            places, columns = points.reshape(-1, 1)[some], self.directions.T[axes[some]]
            with serial_blas():
                lengths = (places - anchor) / (1 - np.square(columns).sum(axis=1, keepdims=True))
                level = anchor - (lengths * columns) @ self.directions
            alone = np.full(level.shape, anchor)
            for cube in level, alone:
                np.put_along_axis(cube, axes[some, None], places, axis=1)
            yield level, alone

    def _others(self, level: Array, alone: Array) -> Array | float:
        return self.earlier(level) - self.earlier(alone) if self.earlier else 0.0

    def __call__(self, who: Array, points: Array) -> Array:
        values = [
            self.reader.at((level + 1) / 2) - self._others(level, alone)
            for level, alone in self._lines(who, points)
        ]
        return np.vstack(values).reshape(*points.shape[:2], -1)

    def drift(self, later: "_LevelLines") -> Array:
        """Return the (m,) sum of the changes that a later fit makes in the terms."""
        nodes = np.linspace(-1, 1, POLICY.drift_nodes)[:, None]
        lines = self._lines(np.arange(len(self.axes)), np.tile(nodes, (len(self.axes), 1, 1)))
        changes = np.vstack([later._others(*pair) - self._others(*pair) for pair in lines])
        changes = changes.reshape(len(self.axes), len(nodes), -1)
        slopes, columns = (
            (changes * nodes).sum(axis=1) / np.square(nodes).sum(),
            self.directions[:, self.axes],
        )
        along = np.einsum("rp,rm->pm", columns, np.einsum("rp,pm->rm", columns, slopes))
        drift: Array = np.ptp(changes - along[:, None] * nodes, axis=1).sum(axis=0) / 2
        return drift


@serial_blas()
def without_leverage(directions: Array) -> tuple[Array, Array]:
    """Return orthonormal directions that include any axis that they lean on, and the other axes."""
    d = directions.shape[1]
    is_own = np.zeros(d, bool)
    while True:
        _, strengths, rows = np.linalg.svd(directions * ~is_own, full_matrices=False)
        rows = rows[strengths > 1e-6]
        if (leverage := np.square(rows).sum(axis=0)).max() <= POLICY.most_leverage:
            return np.vstack(
                [rows, selection(np.flatnonzero(is_own), d).toarray()]
            ), np.flatnonzero(~is_own)
        is_own[leverage.argmax()] = True


class RidgeAndTerms:
    """The `Plan` for (r, d) orthonormal directions, and a term for each of some axes."""

    def __init__(self, survey: Survey, directions: Array, axes: Array) -> None:
        self._survey, self._zonotope, self.count = survey, Zonotope(disjoint(directions)), len(axes)
        survey.suspects = faint_corners(survey, len(directions))
        self._width_share = len(directions) ** 2 / (len(directions) ** 2 + len(axes))
        self._lines = _LevelLines(survey.reader, directions, axes)
        width = (1 - self._width_share) * (before_carriers(survey.request).max_width or math.inf)
        self._terms = Terms(survey.request, axes[:, None], self._lines, width, survey.jitter)
        self._ridge: Ridge | None = None

    def _fit_terms(self, goal: Array) -> None:
        for _ in range(POLICY.sketches):
            self._terms.sketch(goal)
            if not self._read_again(goal):
                return self._terms.fit(goal)
        self._terms.fit(goal)
        for _ in range(POLICY.most_refits):
            if self._terms.is_stuck or not self._read_again(goal):
                break
            self._terms.fit(goal)

    def _read_again(self, goal: Array) -> bool:
        """Correct the terms by their latest fit, and return True, unless that changes little."""
        later = replace(self._lines, earlier=self._terms.network())
        if (self._lines.drift(later) <= POLICY.drift * goal).all():
            return False
        self._lines = later
        self._terms.reread(later)
        return True

    @property
    def _fitted(self) -> Ridge:
        assert self._ridge is not None
        return self._ridge

    @property
    def errors(self) -> Array:
        # The directions were fitted to f less the terms' networks, at other points with the same
        # coordinates. The terms may err one way there, and the other way here.
        errors: Array = self._fitted.errors + 2 * self._terms.errors
        return errors

    @property
    def is_stuck(self) -> bool:
        return self._terms.is_stuck or self._fitted.is_stuck

    def fit(self, goal: Array) -> None:
        if self._ridge is None or (self._terms.errors > POLICY.term_share * goal).any():
            self._fit_terms(POLICY.term_share * goal)
            beside = self._terms.network()
            self._ridge = Ridge(self._survey, self._zonotope, beside, self._width_share)
        self._ridge.fit(np.maximum(goal - 2 * self._terms.errors, 4 * self._terms.errors))

    def learn(self, unit: Array) -> None:
        self._terms.learn(unit)
        self._fitted.learn(unit)

    def network(self) -> Network:
        return add(self._terms.network(), self._fitted.network())

    def worst(self) -> Array:
        unit = self._fitted.worst()
        self._terms.place_worst(unit)
        return unit

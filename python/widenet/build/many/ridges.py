"""A function of a few directions, alone or beside a function of each axis."""

import math

import numpy as np

from ...core.arguments import Array
from ...core.network import Network
from ...problem.calls import Calls
from ...solvers.blas import serial_blas
from ..algebra import add, compose, linear
from .cores import Core
from .directions import Zonotope, disjoint
from .plans import ANCHOR
from .survey import Survey
from .terms import Terms

# The share of the calls that are left for the directions. The rest measure the whole.
CORE_CALLS = 0.6
# Beside them, the terms get this share of the goal. Their errors count twice: see `errors`.
_TERM_SHARE = 0.15
# An axis with this much of its length in the directions becomes one of them.
_MOST_LEVERAGE = 0.25
# Near the anchor, each term is taken as a polynomial of this degree.
_DEGREE = 5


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
        self._core = Core(survey.request, self._answer, shape, share, CORE_CALLS, self._inward)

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


class _LevelLines:
    """The `Oracle` for the terms beside some directions.

    When one axis moves, all the others move a little, so that the directions' coordinates stay.
    Their own terms then change a little too. That is a polynomial in the move, which is solved for
    degree by degree and taken away. What stays unknown is linear along the directions.
    """

    def __init__(self, survey: Survey, projector: Array, axes: Array) -> None:
        self._reader, self._axes = survey.reader, axes
        kept = 1 - projector.diagonal()[axes]
        self._moves = (np.eye(len(projector)) - projector)[axes] / kept[:, None]
        self._at_anchor = survey.reader.at(np.full((1, survey.dimension), ANCHOR))[0]
        among, everyone = self._moves[:, axes], np.arange(len(axes))
        reach = ANCHOR * max(np.abs(among - np.eye(len(axes))).max(), 1e-3)
        nodes = np.polynomial.chebyshev.chebpts2(_DEGREE + 1 + _DEGREE % 2 * 2)
        changes = self._changes(everyone, np.tile(reach * nodes, (len(axes), 1)))
        powers = np.arange(1, _DEGREE + 1)
        with serial_blas():
            seen = np.linalg.pinv(nodes[:, None] ** powers) @ changes / reach ** powers[:, None]
            own = [kept[:, None] * seen[:, 0]]
            own += [np.linalg.solve(among**power, seen[:, power - 1]) for power in powers[1:]]
        self._others = seen - np.stack(own, axis=1)

    def _changes(self, who: Array, distances: Array) -> Array:
        lines, lengths = who.repeat(distances.shape[1]), distances.reshape(-1, 1)

        def inputs_of(rows: slice) -> Array:
            unit = self._moves[lines[rows]]
            unit *= lengths[rows]
            unit += ANCHOR
            return self._reader.target.from_unit(unit)

        changes: Array = self._reader.read(len(lines), inputs_of) - self._at_anchor
        return changes.reshape(*distances.shape, -1)

    def __call__(self, who: Array, points: Array) -> Array:
        distances = (points + 1) / 2 - ANCHOR
        others = np.einsum(
            "pnq,pqm->pnm", distances ** np.arange(1, _DEGREE + 1), self._others[who]
        )
        values: Array = self._changes(who, distances[..., 0]) - others
        return values


@serial_blas()
def without_leverage(directions: Array) -> tuple[Array, Array]:
    """Return orthonormal directions that include any axis that they lean on, and the other axes."""
    d = directions.shape[1]
    is_own = np.zeros(d, bool)
    while True:
        _, strengths, rows = np.linalg.svd(directions * ~is_own, full_matrices=False)
        rows = rows[strengths > 1e-6]
        if (leverage := np.square(rows).sum(axis=0)).max() <= _MOST_LEVERAGE:
            return np.vstack([rows, np.eye(d)[is_own]]), np.flatnonzero(~is_own)
        is_own[leverage.argmax()] = True


class RidgeAndTerms:
    """The `Plan` for (r, d) orthonormal directions, and a term for each of some axes."""

    def __init__(self, survey: Survey, directions: Array, axes: Array) -> None:
        self._survey, self._zonotope, self.count = survey, Zonotope(disjoint(directions)), len(axes)
        lines = _LevelLines(survey, np.einsum("rd,re->de", directions, directions), axes)
        self._width_share = len(directions) ** 2 / (len(directions) ** 2 + len(axes))
        width = (1 - self._width_share) * (survey.request.max_width or math.inf)
        self._terms = Terms(survey.request, axes[:, None], lines, width, survey.jitter)
        self._ridge: Ridge | None = None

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
        if self._ridge is None or (self._terms.errors > _TERM_SHARE * goal).any():
            self._terms.fit(_TERM_SHARE * goal)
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

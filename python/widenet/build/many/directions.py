"""The few directions along which a target varies, its active subspace, from a few gradients."""

from dataclasses import dataclass

import numpy as np

from ...assess.probes import far_along
from ...core.arguments import Array
from ...solvers.blas import serial_blas
from .survey import Survey


@dataclass(frozen=True)
class DirectionPolicy:
    # After the first gradients, a few are added at a time, where the directions explain least.
    first_gradients: int = 4
    gradients: int = 2
    # Those places are sought among this many pairs of points, which the directions see as one.
    tests: int = 160
    # Of this many places between such a pair, the steepest is taken.
    on_a_line: int = 33
    # The most directions that are sought beside a sum.
    most_beside_a_sum: int = 10
    # Rounds that may add no direction, before the search is given up.
    idle_rounds: int = 3
    # The step of a central difference, as a share of a side: the least, and the most for noise.
    steps: tuple[float, float] = 2.0**-17, 0.125
    # Newton's steps toward a point with given coordinates, and the miss that ends them.
    # A row for a fit may be anywhere near, since its coordinates are read back.
    exactly: tuple[int, float] = 12, 1e-9
    roughly: tuple[int, float] = 6, 1e-4
    # Their damping is this share of the miss.
    damping: float = 0.1
    # Entries below this share of a direction's largest are zero, if that leaves them all but apart.
    sparse_below: float = 1e-5
    sparse_overlap: float = 1.5


POLICY = DirectionPolicy()


class Zonotope:
    """The image of the cube [-1, 1]^d under (r, d) directions, scaled so as to fit [-1, 1]^r."""

    def __init__(self, directions: Array) -> None:
        self.directions = directions / np.abs(directions).sum(axis=1, keepdims=True)
        lengths = np.linalg.norm(self.directions, axis=0)
        # With columns of one length, all the axes reach their ends at about the same time.
        self._pulls = self.directions / np.maximum(lengths, 1e-300)
        self._outer = np.einsum("rd,sd->drs", self.directions, self._pulls).reshape(
            len(lengths), -1
        )

    @serial_blas()
    def coordinates(self, unit: Array) -> Array:
        """Map (n, d) points of the unit cube to (n, r)."""
        coordinates: Array = 2 * (unit @ self.directions.T) - self.directions.sum(axis=1)
        return coordinates

    @serial_blas()
    def preimages(self, coordinates: Array, effort: tuple[int, float] = POLICY.roughly) -> Array:
        """Return points of the unit cube with these coordinates, or else near the boundary.

        Each is clip(multipliers @ pulls), which solves a least-norm problem. Newton's method finds
        the multipliers, and needs one step unless some axis is at an end.
        """
        r, (steps, reached) = len(self.directions), effort
        multipliers = np.linalg.solve(self._outer.sum(axis=0).reshape(r, r), coordinates.T).T
        points, rows = np.clip(multipliers @ self._pulls, -1, 1), np.arange(len(coordinates))
        moving = points
        for _ in range(steps):
            misses = coordinates[rows] - moving @ self.directions.T
            sizes = np.abs(misses).max(axis=1)
            is_open = sizes > reached
            if not len(rows := rows[is_open]):
                break
            slopes = ((np.abs(moving[is_open]) < 1) @ self._outer).reshape(-1, r, r)
            slopes += POLICY.damping * sizes[is_open, None, None] * np.eye(r)
            multipliers[rows] += np.linalg.solve(slopes, misses[is_open, :, None])[..., 0]
            points[rows] = moving = np.clip(multipliers[rows] @ self._pulls, -1, 1)
        unit: Array = (points + 1) / 2
        return unit

    @serial_blas()
    def reach(self, coordinates: Array) -> Array:
        """Return (n, 1) multiples of some coordinates that lie on a plane which touches the set."""
        support = np.abs(coordinates @ self.directions).sum(axis=1, keepdims=True)
        multiples: Array = support / (np.square(coordinates).sum(axis=1, keepdims=True) + 1e-300)
        return multiples


def gradient_at(survey: Survey, unit: Array, axes: Array) -> Array:
    """Return the (m, k) derivatives along some axes near a point, in negligible differences."""
    least = survey.negligible()
    # The noise of all the axes adds up, as far as the furthest corner.
    wanted = survey.dimension * (survey.noise / least).max()
    step = float(np.clip(wanted, *POLICY.steps))
    unit = np.clip(unit, step, 1 - step)
    up, down = (
        survey.reader.moved(unit, axes[:, None], unit[axes, None] + move) for move in (step, -step)
    )
    return np.asarray((up - down) / (2 * step * least)).T


@serial_blas()
def span(gradients: Array) -> Array:
    """Return the fewest orthonormal rows that leave each gradient under 1, summed over the axes."""
    left, strengths, rows = np.linalg.svd(gradients, full_matrices=False)
    rest = gradients.copy()
    for rank in range(len(rows)):
        if np.abs(rest).sum(axis=1).max() <= 1:
            return rows[:rank]
        rest -= strengths[rank] * np.outer(left[:, rank], rows[rank])
    return rows


@serial_blas()
def disjoint(basis: Array) -> Array:
    """Return directions with the same span that share few axes, if there are any, or the basis."""
    from scipy.linalg import qr

    pivots = qr(basis, mode="r", pivoting=True)[1][: len(basis)]
    echelon = np.linalg.solve(basis[:, pivots], basis)
    is_entry = np.abs(echelon) > POLICY.sparse_below
    is_sparse = is_entry.sum() <= POLICY.sparse_overlap * is_entry.any(axis=0).sum()
    return echelon if is_sparse else basis


class DirectionSearch:
    """Gradients so far. It can be asked again, for more directions."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._gradients: list[Array] = []
        self._next = np.vstack([survey.varied_points(POLICY.first_gradients), survey.hints])
        self._basis, self._idle_rounds = np.empty((0, survey.dimension)), 0

    def find(self, most: int) -> Zonotope | None:
        """Return the directions, if f has at most so many."""
        axes = np.arange(self._survey.dimension)
        while len(self._basis) <= most and self._idle_rounds <= POLICY.idle_rounds:
            self._gradients += [gradient_at(self._survey, point, axes) for point in self._next]
            before, self._basis = len(self._basis), span(np.vstack(self._gradients))
            self._idle_rounds += len(self._basis) <= before
            zonotope = Zonotope(disjoint(self._basis)) if len(self._basis) else None
            if not len(worst := self._unexplained(zonotope)) and len(self._basis) <= most:
                return zonotope
            self._next = worst
        return None

    def _unexplained(self, zonotope: Zonotope | None) -> Array:
        """Return points at which f has a slope in some other direction."""
        survey, rng = self._survey, self._survey.rng
        points = survey.varied_points(POLICY.tests)
        twins = points[::-1]
        if zonotope:
            points[::3] = far_along(zonotope.directions, points[::3], rng)
            # A slope too faint to count may be the tail of something far out in its direction.
            faint = np.vstack(self._gradients)
            faint -= np.einsum("nr,rd->nd", np.einsum("nd,rd->nr", faint, self._basis), self._basis)
            points[1::6] = far_along(faint, points[1::6], rng)
            twins = zonotope.preimages(coordinates := zonotope.coordinates(points), POLICY.exactly)
            misses = np.abs(zonotope.coordinates(twins) - coordinates).max(axis=1)
            points, twins = (x[misses < 2 * POLICY.exactly[1]] for x in (points, twins))
        gaps = np.abs(survey.reader.at(points) - survey.reader.at(twins)) / survey.negligible()
        worst = np.argsort(-gaps.max(axis=1))[: POLICY.gradients]
        steepest = []
        for row in worst[gaps[worst].max(axis=1) > 2]:
            line = np.linspace(points[row], twins[row], POLICY.on_a_line)
            rises = np.abs(np.diff(survey.reader.at(line), axis=0)) / survey.negligible()
            steepest.append(line[rises.max(axis=1).argmax() :][:2].mean(axis=0))
        return np.array(steepest)


def mixing_directions(survey: Survey) -> Array | None:
    """Return (r, d) directions such that f is a function of those, plus one of each axis.

    When some axes move, the slopes along the rest change only within those directions. So one third
    of the axes moves, and then another, and the last third joins the two results.
    """
    first, second, shared = np.array_split(survey.rng.permutation(survey.dimension), 3)
    ours = _changes_of_slope(survey, first, np.append(shared, second))
    theirs = None if ours is None else _changes_of_slope(survey, second, np.append(shared, first))
    if ours is None or theirs is None or not 0 < len(ours) == len(theirs):
        return None
    basis, n = np.empty((len(ours), survey.dimension)), len(shared)
    basis[:, np.append(shared, second)] = ours
    with serial_blas():
        basis[:, first] = ours[:, :n] @ np.linalg.pinv(theirs[:, :n]) @ theirs[:, n:]
    return basis


def _changes_of_slope(survey: Survey, moving: Array, watched: Array) -> Array | None:
    """Return rows that span the changes in the watched slopes, if a few do."""
    changes, basis, idle = [], np.empty((0, len(watched))), 0
    hints = list(survey.hints)
    while idle < POLICY.idle_rounds:
        before, other = survey.varied_points(POLICY.on_a_line)[:2]
        before = hints.pop() if hints else before
        after = before.copy()
        after[moving] = np.where(other[moving] == before[moving], 1 - other[moving], other[moving])
        changes.append(gradient_at(survey, after, watched) - gradient_at(survey, before, watched))
        rank, basis = len(basis), span(np.vstack(changes))
        idle = 0 if len(basis) > rank else idle + 1
        if len(basis) > POLICY.most_beside_a_sum:
            return None
    return basis

"""One hidden layer fitted to rows by least squares: solving, refining, growing and pruning it.

The readout is always the exact minimiser for the hidden weights, from a QR factorisation: this is
variable projection (Golub and Pereyra). Derivatives may be fitted beside values, which is Sobolev
training. Nothing here calls BLAS, whose idle threads would spin beside the core's and whose bits
depend on them.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..core.extension import native
from ..core.network import Network, shallow
from .neurons import balanced
from .rows import DerivativeRows, OutputGroup, group_outputs
from .subsets import backward_elimination, forward_selection


@dataclass(frozen=True)
class LevenbergMarquardtPolicy:
    # A step costs the cube of the number of weights that it moves, so it moves at most this many.
    most_free_weights: int = 1200
    # The matrix only steers, so a sample of the rows will do: some for each weight, and some more.
    rows_per_weight: float = 3.5
    extra_rows: int = 1000
    # Nielsen's update of the damping: the tries, each with more, and the most that it may fall.
    attempts: int = 8
    least_damping_factor: float = 0.2
    # Only exp can overflow. If it does, neurons with a weight above this are dropped.
    tame_weight: float = 20


@dataclass(frozen=True)
class Costs:
    """Work in multiply-adds, fitted to the core's timings."""

    # A QR, for each row and squared column, with the activations as more columns, and a fixed part.
    qr: float = 1.3
    qr_extra_columns: int = 50
    qr_overhead: float = 2e7
    # The Gauss-Newton matrix likewise, and its Cholesky factor for each cubed weight.
    matrix: float = 1 / 2
    matrix_extra_columns: int = 60
    cholesky: float = 1 / 5
    # Each entry of a rank-one update in numpy.
    update: float = 150


POLICY, COSTS = LevenbergMarquardtPolicy(), Costs()


def with_ones(points: Array) -> Array:
    """Append the column that carries the bias."""
    return np.column_stack([points, np.ones(len(points))])


def _steepness(hidden: Array) -> Array:
    squares: Array = 1 + np.square(hidden[:, :-1]).sum(axis=1)
    return squares


@dataclass(frozen=True)
class ShallowWeights:
    """A shallow network.

    Attributes:
        hidden: (H, d + 1), with the biases last.
        free: of the same shape, true for the weights that may change.
        readout: (1 + H, m), with the constants first.
    """

    activation: str
    hidden: Array
    free: Array
    readout: Array

    @classmethod
    def empty(cls, activation: str, inputs: int, outputs: int) -> "ShallowWeights":
        hidden = np.zeros((0, inputs + 1))
        return cls(activation, hidden, hidden != 0, np.zeros((1, outputs)))

    @property
    def width(self) -> int:
        return len(self.hidden)

    @property
    def count(self) -> int:
        """The number of weights that one output depends on."""
        return int(self.free.sum()) + self.width + 1

    def _network(self) -> Network:
        v = self.readout
        return shallow(self.hidden[:, :-1], self.hidden[:, -1], v[1:].T, v[0], self.activation)

    def __call__(self, points: Array) -> Array:
        """Map (n, d) points to (n, m)."""
        return self._network()(points)

    def gradients(self, points: Array) -> Array:
        """Return the (n, m, d) derivatives."""
        return self._network().jacobian(points)


class LeastSquares:
    """Minimises the weighted mean squared residual, plus two penalties.

    They are ridge^2 |readout|^2, and decay^2 log(1 + |w|^2) for each neuron's weights w. The
    logarithm favours smooth neurons, but lets a very sharp one be worth its price.

    Attributes:
        weights: the network so far.
        residuals: (n, m) targets minus the network, times their strictness.
        derivative_residuals: (k, m), the same for the rows of `derivatives`.
        all_residuals: (n + k, m), both.
        loss: the value of what is minimised.
        work: multiply-adds spent, which stand in for time so that results are repeatable.
    """

    def __init__(self, weights: ShallowWeights, rng: np.random.Generator) -> None:
        self.weights = weights
        self.work = 0.0
        self._rng = rng
        self._damping = 1.0

    def set_rows(
        self,
        points: Array,
        targets: Array,
        importance: Array,
        ridge: float,
        decay: float = 0,
        strictness: Array | None = None,
        derivatives: DerivativeRows | None = None,
    ) -> None:
        """Take (n, d) points, (n, m) targets and (n,) relative weights, and solve the readout.

        `strictness`, (n, m) and at most 1, multiplies the residuals.
        """
        self.derivatives = extra = derivatives or DerivativeRows.none(points, targets)
        self.points = with_ones(points)
        # The table has the value rows, and then the derivative rows.
        self._points = np.vstack([self.points, self.points[extra.at]])
        self._tangents = np.column_stack([extra.tangents, np.zeros(len(extra.at))])
        self._targets = np.vstack([targets, extra.targets])
        strictness = np.ones(targets.shape) if strictness is None else strictness
        self._strictness = np.vstack([strictness, extra.strictness])
        importance = np.append(importance, extra.importance)
        self._shares = np.sqrt(importance / importance.sum())[:, None]
        self._groups = group_outputs(self._shares, self._strictness)
        self._ridge, self._decay = ridge, decay
        self.adopt(self.weights.hidden, self.weights.free)

    def adopt(self, hidden: Array, free: Array) -> None:
        """Take another hidden layer, and solve its readout."""
        if not self._try(hidden, free, math.inf):
            tame = np.abs(hidden).max(axis=1) < POLICY.tame_weight
            self._try(hidden[tame], free[tame], math.inf)

    def _factor(self, hidden: Array, group: OutputGroup) -> native.StreamingQR:
        targets = self._targets[:, group.outputs]
        unknowns, outputs = len(hidden) + 1, targets.shape[1]
        qr = native.StreamingQR(unknowns, outputs)
        activation = self.weights.activation
        qr.add_features(self._points, targets, group.scales, hidden, activation, self._tangents)
        qr.add_diagonal(np.full(unknowns, self._ridge))
        columns = unknowns + outputs + COSTS.qr_extra_columns
        self.work += COSTS.qr * len(targets) * columns**2 + COSTS.qr_overhead
        return qr

    def _try(self, hidden: Array, free: Array, to_beat: float) -> bool:
        readout = np.empty((len(hidden) + 1, self._targets.shape[1]))
        for group in self._groups:
            readout[:, group.outputs] = self._factor(hidden, group).solve(len(readout))
        if not (np.isfinite(readout).all() and np.isfinite(hidden).all()):
            return False
        weights = ShallowWeights(self.weights.activation, hidden, free, readout)
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = self._targets - self._predictions(weights)
            loss = sum(np.square(residuals[:, g.outputs] * g.scales).sum() for g in self._groups)
            loss += np.square(self._ridge * readout).sum()
            loss = float(loss + self._decay**2 * np.log(_steepness(hidden)).sum())
        if not loss < to_beat:
            return False
        self.weights, self._misfits, self.loss = weights, residuals, loss
        self.all_residuals = residuals * self._strictness
        self.residuals, self.derivative_residuals = np.split(self.all_residuals, [len(self.points)])
        return True

    def _predictions(self, weights: ShallowWeights) -> Array:
        points, extra = self.points[:, :-1], self.derivatives
        if not len(extra.at):
            return weights(points)
        rates = np.einsum("kmd,kd->km", weights.gradients(points)[extra.at], extra.tangents)
        return np.vstack([weights(points), rates])

    def refine(self) -> float:
        """Take a Levenberg-Marquardt step, and return the share of the loss that it removed."""
        old, before = self.weights, self.loss
        places = self._places_to_move()
        if not len(places) or before == 0:
            return 0
        system = self._gauss_newton(places)
        neuron, axis = np.divmod(places, old.hidden.shape[1])
        # Steps are measured against each neuron's own steepness, so that sharp ones can move.
        give = 1 / _steepness(old.hidden)[neuron]
        decay = self._decay**2 * give * (axis < old.hidden.shape[1] - 1)
        descent = self._descent(places)
        for attempt in range(POLICY.attempts):
            damping = self._damping * before * give
            self.work += COSTS.cholesky * len(places) ** 3
            if system.factor(damping + decay) and self._move(places, step := system.solve(descent)):
                promised = float((step * (descent + damping * step)).sum())
                kept = min((before - self.loss) / max(promised, 1e-300), 1)
                self._damping *= max(POLICY.least_damping_factor, 1 - (2 * kept - 1) ** 3)
                return 1 - self.loss / before
            self._damping *= 2 ** (attempt + 1)
        self._damping = 1.0
        return 0

    def _gauss_newton(self, places: Array) -> native.GaussNewton:
        weights, n = self.weights, len(self.points)
        wanted = POLICY.rows_per_weight * len(places) + POLICY.extra_rows
        chances = np.minimum(wanted * np.square(self._shares), 1)
        rows = np.flatnonzero(self._rng.random(chances.shape) < chances)
        columns = len(places) + weights.width + COSTS.matrix_extra_columns
        self.work += COSTS.matrix * len(rows) * columns**2 * len(self._groups)
        systems = (
            native.GaussNewton(
                self._points[rows],
                self._misfits[rows][:, group.outputs],
                group.scales[rows] / np.sqrt(chances[rows]),
                *self._layer(group),
                places,
                self._ridge,
                self._tangents[rows[rows >= n] - n],
            )
            for group in self._groups
        )
        total = next(systems)
        for system in systems:
            total.merge(system)
        return total

    def _layer(self, group: OutputGroup) -> tuple[Array, str, Array]:
        return self.weights.hidden, self.weights.activation, self.weights.readout[1:, group.outputs]

    def _descent(self, places: Array) -> Array:
        hidden = self.weights.hidden
        descent: Array = np.zeros(hidden.shape)
        for group in self._groups:
            table = self._points, self._misfits[:, group.outputs], group.scales
            descent += native.descent(*table, *self._layer(group), self._tangents)
        descent[:, :-1] -= self._decay**2 * hidden[:, :-1] / _steepness(hidden)[:, None]
        return descent.ravel()[places]

    def _move(self, places: Array, step: Array) -> bool:
        hidden = self.weights.hidden.copy()
        hidden.flat[places] += step
        return self._try(balanced(self.weights.activation, hidden), self.weights.free, self.loss)

    def _places_to_move(self) -> Array:
        free = self.weights.free
        if free.sum() > POLICY.most_free_weights:
            order = self._rng.permutation(len(free))
            resting = order[1:][np.cumsum(free.sum(axis=1)[order])[1:] > POLICY.most_free_weights]
            free = free.copy()
            free[resting] = False
        return np.flatnonzero(free)

    def grow(self, candidates: Array, free: Array, count: int) -> None:
        """Add the `count` candidate neurons that, taken one by one, lower the loss most."""
        old = self.weights
        start, both = old.width + 1, np.vstack([old.hidden, candidates])
        # This corner of R holds the candidates and targets, less what the layer already spans.
        corners = [self._factor(both, group).matrix()[start:, start:] for group in self._groups]
        chosen = forward_selection(corners, len(candidates), count)
        self.work += COSTS.update * count * sum(corner.size for corner in corners)
        self.adopt(np.vstack([old.hidden, candidates[chosen]]), np.vstack([old.free, free[chosen]]))

    def prune(self, most: int, allowance: float = math.inf) -> None:
        """Drop up to `most` neurons, least needed first, while the loss gains under `allowance`."""
        old = self.weights
        inverses = [self._factor(old.hidden, group).inverse() for group in self._groups]
        readouts = [old.readout[:, group.outputs] for group in self._groups]
        kept = backward_elimination(inverses, readouts, min(most, old.width), allowance)
        self.work += COSTS.update * int((~kept).sum()) * sum(each.size for each in inverses)
        if not kept.all():
            self.adopt(old.hidden[kept[1:]], old.free[kept[1:]])

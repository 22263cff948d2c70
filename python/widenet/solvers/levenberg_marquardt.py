"""Levenberg-Marquardt steps that follow a curved valley.

The valleys of a network's loss are narrow and bent, so a straight step soon climbs a wall. A step
s is therefore corrected until J^T r(w + s) = damping s, with J still that of the start. The first
correction is geodesic acceleration (Transtrum and Sethna), taken from the trial's own residuals.
The rest are chord iterations with Anderson mixing. None needs a new matrix or factor.
"""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from ..core.arguments import Array
from ..core.extension import native


@dataclass(frozen=True)
class StepPolicy:
    # Nielsen's update of the damping: the tries, each with more, and the most that it may fall.
    # A step that needed correcting was already about as long as it can be.
    attempts: int = 8
    least_factor: float = 0.2
    least_factor_if_corrected: float = 0.5
    # A step is left alone once it keeps this share of what the linear model promised.
    kept_enough: float = 0.8
    # Each correction must leave at most this share of the shortfall.
    contraction: float = 0.7


POLICY = StepPolicy()


class Point(Protocol):
    @property
    def loss(self) -> float: ...


P = TypeVar("P", bound=Point)


class LocalModel(Protocol[P]):
    """A least-squares problem around its present weights, of which p are free.

    Attributes:
        start: those weights, with their loss.
        system: their Gauss-Newton matrix.
        metric: (p,), the price of a unit step in each weight.
        penalty: (p,), what any penalty adds to the matrix's diagonal.
    """

    start: P
    system: native.GaussNewton
    metric: Array
    penalty: Array

    def moved(self, step: Array) -> P | None:
        """Return the weights after a (p,) step, or None if they overflow."""

    def descent(self, point: P) -> Array:
        """Return J^T r less the penalty's gradient, with r at `point` and the rest at the start."""


class LevenbergMarquardt(Generic[P]):
    """The damping, which carries over from step to step.

    Attributes:
        corrections: the most for each step.
        damping: as a share of the loss, for a unit step.
        factorisations: how many the last step took.
    """

    def __init__(self, corrections: int) -> None:
        self.corrections, self.factorisations = corrections, 0
        self.damping = 1.0

    def step(self, model: LocalModel[P]) -> P | None:
        """Return weights with a lower loss, if any step finds them."""
        before, descent = model.start.loss, model.descent(model.start)
        for attempt in range(POLICY.attempts):
            self.factorisations = attempt + 1
            damping = self.damping * before * model.metric
            if model.system.factor(damping + model.penalty):
                step = model.system.solve(descent)
                promised = max(float((step * (descent + damping * step)).sum()), 1e-300)
                point, is_corrected = self._corrected(model, step, damping, before - promised)
                if point is not None and point.loss < before:
                    kept = min((before - point.loss) / promised, 1)
                    least = (POLICY.least_factor, POLICY.least_factor_if_corrected)[is_corrected]
                    self.damping *= max(least, 1 - (2 * kept - 1) ** 3)
                    return point
            self.damping *= 2 ** (attempt + 1)
        self.damping = 1.0
        return None

    def _corrected(
        self, model: LocalModel[P], step: Array, damping: Array, promised_loss: float
    ) -> tuple[P | None, bool]:
        """Return the best point on the way to the valley's floor, and whether it took any way."""
        best = model.moved(step)
        allowed = (1 - POLICY.kept_enough) * (model.start.loss - promised_loss)
        lengths = np.sqrt(model.metric)
        steps: list[Array] = []
        changes: list[Array] = []
        while best and len(steps) < self.corrections and best.loss - promised_loss > allowed:
            with np.errstate(over="ignore", invalid="ignore"):
                change = model.system.solve(model.descent(best) - (damping + model.penalty) * step)
                if not np.square(change * lengths).sum() < np.square(step * lengths).sum():
                    break
            steps.append(step)
            changes.append(change)
            step = _anderson(np.array(steps), np.array(changes), lengths)
            point, shortfall = model.moved(step), best.loss - promised_loss
            best = point if point and point.loss < best.loss else best
            if best.loss - promised_loss > POLICY.contraction * shortfall:
                break
        return best, bool(steps)


def _anderson(points: Array, changes: Array, lengths: Array) -> Array:
    """Return the next iterate of x <- x + change(x), from (k, p) earlier ones and their changes."""
    mapped = points + changes
    if len(points) == 1:
        return np.asarray(mapped[0])
    gaps = (changes[:-1] - changes[-1]) * lengths
    normal, right = (
        np.einsum("ip,jp->ij", gaps, gaps),
        np.einsum("ip,p->i", gaps, changes[-1] * lengths),
    )
    shares = np.linalg.lstsq(normal, -right, rcond=None)[0]
    return np.asarray(mapped[-1] + np.einsum("i,ip->p", shares, mapped[:-1] - mapped[-1]))

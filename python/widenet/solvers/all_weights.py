"""Levenberg-Marquardt on all the weights of given layers, the last among them.

No readout is projected out, so any elementwise activations will do, mixed and in any layer.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arguments import Array
from ..core.extension import native
from .least_squares import POLICY as REFINEMENT
from .levenberg_marquardt import LevenbergMarquardt
from .weights import Stack, flatten, unflatten, with_ones


@dataclass(frozen=True)
class AllWeightsPolicy:
    # Each costs two passes over the rows, which is little beside the matrix.
    corrections: int = 4


POLICY = AllWeightsPolicy()


class _Point(NamedTuple):
    """Layers, their (n, m) residuals, and the mean over the rows of their summed squares."""

    stack: Stack
    residuals: Array
    loss: float


def _evaluate(stack: Stack, points: Array, targets: Array) -> _Point | None:
    with np.errstate(over="ignore", invalid="ignore"):
        residuals = targets - native.forward(points, stack, None)[0][:, :-1]
        loss = float(np.square(residuals).sum() / len(points))
    return _Point(stack, residuals, loss) if math.isfinite(loss) else None


def _scales(rows: int) -> Array:
    return np.full((rows, 1), rows**-0.5)


class _Model:
    """The `LocalModel` of all the weights, or of a random block if they are too many."""

    def __init__(
        self, start: _Point, points: Array, targets: Array, rng: np.random.Generator
    ) -> None:
        self.start, self._points, self._targets = start, points, targets
        self._layers = [weights for weights, _ in start.stack]
        self._flat, (n, m) = flatten(self._layers), targets.shape
        self._places = np.sort(rng.permutation(len(self._flat))[: REFINEMENT.most_free_weights])
        self.is_whole = len(self._places) == len(self._flat)
        wanted = REFINEMENT.rows_per_weight_if_corrected * len(self._places) / m
        rows = rng.choice(n, min(int(wanted) + REFINEMENT.extra_rows, n), replace=False)
        self.system = native.GaussNewton(
            points[rows],
            _scales(len(rows)),
            start.stack,
            np.eye(m),
            self._places,
            None,
            None,
        )
        self.metric = np.ones(len(self._places))
        self.penalty = np.zeros(len(self._places))

    def moved(self, step: Array) -> _Point | None:
        flat = self._flat.copy()
        flat[self._places] += step
        pairs = zip(unflatten(flat, self._layers), self.start.stack, strict=True)
        stack = [(weights, names) for weights, (_, names) in pairs]
        return _evaluate(stack, self._points, self._targets) if np.isfinite(flat).all() else None

    def descent(self, point: _Point) -> Array:
        n, m = self._targets.shape
        pull = native.descent(
            self._points, point.residuals, _scales(n), self.start.stack, np.eye(m), None
        )
        return np.asarray(pull[self._places])


def gauss_newton_steps(
    stack: Stack, inputs: Array, targets: Array, rng: np.random.Generator
) -> Iterator[Stack]:
    """Yield the layers after each step on (n, d) inputs and (n, m) targets, until none helps."""
    points, stepper = with_ones(inputs), LevenbergMarquardt[_Point](POLICY.corrections)
    point = _evaluate(stack, points, targets)
    while point and point.loss > 0:
        model = _Model(point, points, targets, rng)
        point = stepper.step(model) or point
        if point is model.start and model.is_whole:
            return
        yield point.stack

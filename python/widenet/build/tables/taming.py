"""Keeping a copy's readout small enough for float32.

All outputs of a copy share the ridge that its finest one needs, and a copy that cannot reach its
goal spends huge, cancelling weights on the last digit. Such outputs get ridges of their own.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...core.arguments import FLOAT32, Array
from ...solvers.blas import serial_blas
from ...solvers.distillation import POLICY as DISTILLATION
from ...solvers.distillation import Teacher
from ...solvers.weights import FitWeights
from .structures import root_mean_square


@dataclass(frozen=True)
class TamingPolicy:
    """Errors are shares of an output's spread."""

    # Rounding in float32 below this is harmless: it is a tenth of what an export allows.
    harmless: float = 1e-4
    # Most models are never narrowed, so that rounding counts only this much against their error.
    rounding_weight: float = 0.03
    # The ridges that are tried, from float64's rounding to more than float32 needs.
    ridges: tuple[float, ...] = tuple(np.logspace(-14, -4, 21))
    checked: int = 1000


POLICY = TamingPolicy()


@serial_blas()
def tamed(weights: FitWeights, teacher: Teacher, errors: Array) -> FitWeights:
    """Solve again for the outputs whose rounding in float32 would pass their (m,) `errors`."""
    features = replace(weights, readout=np.eye(weights.width + 1))
    sizes = root_mean_square(features(teacher.landmarks))[:, None]

    def rounding(readout: Array) -> Array:
        noise: Array = np.finfo(FLOAT32).eps * np.linalg.norm(sizes * readout, axis=0)
        return noise

    is_wild = rounding(weights.readout) > np.maximum(errors, POLICY.harmless)
    if not is_wild.any():
        return weights

    def system(points: Array) -> tuple[Array, Array]:
        values, allowed = teacher.at(points)
        strictness = (allowed.min(axis=0) / allowed).max(axis=1, keepdims=True)
        return strictness * features(points), strictness * values

    count = int(DISTILLATION.rows_per_neuron * weights.width) + DISTILLATION.extra_rows
    matrix, targets = system(np.vstack([teacher.landmarks, teacher.draw(count)]))
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    projected, singular = left.T @ targets, singular[:, None]
    readouts = [weights.readout] + [
        right.T @ (projected * singular / (singular**2 + len(matrix) * ridge**2))
        for ridge in POLICY.ridges
    ]
    matrix, targets = system(teacher.draw(POLICY.checked))
    losses = [
        np.hypot(root_mean_square(matrix @ each - targets), POLICY.rounding_weight * rounding(each))
        for each in readouts
    ]
    best = np.where(is_wild, np.argmin(losses, axis=0), 0)
    return replace(
        weights, readout=np.column_stack([readouts[k][:, j] for j, k in enumerate(best)])
    )

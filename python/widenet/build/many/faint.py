"""Corners where a direction that is too faint to be in a structure may have a peak.

When half of the axes move, a structure lets the slopes along the other half change in only a few
ways. Any other dense direction is then a further singular vector of those changes, however faint,
and its signs point to a corner. The next pass moves that half there, where the trace is stronger.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arguments import Array
from ...solvers.blas import serial_blas
from .survey import Survey


@dataclass(frozen=True)
class FaintPolicy:
    # Singular vectors beyond the structure's own. Its curvature over a step takes some of them.
    spare_vectors: int = 7
    # The step is long, so that rounding hides little. It is a share of a side, from an end.
    step: float = 2.0**-6
    passes: int = 3
    # They take at most this share of the calls, and the corners at most so many coordinates.
    call_share: float = 0.2
    corner_numbers: int = 10**7


POLICY = FaintPolicy()


def faint_corners(survey: Survey, rank: int) -> Array:
    """Return (n, d) corners to test, for a structure whose slopes change in `rank` ways."""
    d, rng, reader = survey.dimension, survey.rng, survey.reader
    count = min(rank + POLICY.spare_vectors, d // 2)
    if POLICY.passes * count * d > POLICY.call_share * reader.samples.calls_left:
        return np.empty((0, d), bool)
    watched, moving = np.array_split(rng.permutation(d), 2)
    corners = rng.random((2 * count, d)) < 0.5
    for _ in range(POLICY.passes):
        corners[:, watched] = rng.random(len(watched)) < 0.5
        inward = np.where(corners[0, watched], -POLICY.step, POLICY.step)[:, None]
        places, unit = corners[0, watched, None] + inward, corners.astype(float)
        rises = np.array([reader.moved(point, watched[:, None], places) for point in unit])
        slopes = (rises - reader.at(unit)[:, None]) / (inward * survey.noise)
        changes = (slopes - slopes.mean(axis=0)).swapaxes(1, 2).reshape(-1, len(watched))
        with serial_blas():
            is_up = np.linalg.svd(changes, full_matrices=False)[2][:count] > 0
        corners[:, watched] = np.vstack([is_up, ~is_up])
        watched, moving = moving, watched
    pairs = rng.permutation(len(corners) ** 2)[: POLICY.corner_numbers // d]
    first, second = np.divmod(pairs, len(corners))
    return np.where(np.isin(np.arange(d), watched), corners[first], corners[second])

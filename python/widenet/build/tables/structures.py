"""How much a kriged table's predictions depend on which kernel won.

A flexible kernel can explain the few rows on a plateau or in a corner, and be wrong all around
them. Held-out rows do not show that, since the kernel was tuned on them. Other kernels do: the
other finalists, and those of a race that never saw a fifth of the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.arguments import Array
from ...solvers.blas import serial_blas
from ...solvers.kriging import Kriging
from ...solvers.process import Process
from ...solvers.race import POLICY as RACE
from ...solvers.slopes import Slopes
from .sample import ScaledRows


@dataclass(frozen=True)
class StructurePolicy:
    """Set by `bench/run fit_claims`."""

    probes: int = 3000
    # An input is taken as uniform within this Kolmogorov-Smirnov statistic, the 5% point. Its own
    # values would keep the probes from any end that the rows have missed by chance.
    uniform: float = 1.36
    # A probe is like a new row if it is within this many times the widest gap between rows.
    reach: float = 2
    # Directions in which the rows spread less than this share of the widest are not whitened.
    flat: float = 1e-3
    # The rows have refuted a finalist with this many times the model's leave-one-out error.
    refuted: float = 30


POLICY = StructurePolicy()


def _has_slopes(process: Process) -> bool:
    return "slope_noise" in process.kernel.blocks


@serial_blas()
def conditioned(process: Process, rows: ScaledRows) -> Process:
    """Return the process with the same kernel, on other rows."""
    is_sloped = rows.slopes.size and _has_slopes(process)
    slopes = Slopes.chosen(rows.slopes, RACE.most_slopes) if is_sloped else None
    return Process(process.kernel, process.link, rows.points, rows.targets, slopes)


def _new_values(values: Array, rng: np.random.Generator) -> Array:
    """Return draws from the law of one input."""
    ordered, n = np.unique(values), len(values)
    if len(ordered) < n:  # Ties may be levels or limits.
        return rng.choice(values, POLICY.probes)
    # A new value is as likely beyond either end as in each gap.
    gap = (ordered[-1] - ordered[0]) / (n - 1)
    even = np.linspace(ordered[0] - gap, ordered[-1] + gap, n + 2)
    ordered = np.concatenate([even[:1], ordered, even[-1:]])
    is_even = np.abs(ordered - even).max() < POLICY.uniform * gap * n**0.5
    ranks = rng.uniform(0, n + 1, POLICY.probes)
    return np.asarray(np.interp(ranks, np.arange(n + 2), even if is_even else ordered))


@serial_blas()
def like_new_rows(
    inputs: Array, place: Callable[[Array], Array], rng: np.random.Generator
) -> Array:
    """Return (k, d) inputs, each from its own law, less those that break the rows' correlations.

    `place` maps inputs to the model's coordinates. Rows fill in if fewer probes than rows remain.
    """
    from scipy.spatial.distance import cdist

    probes = np.column_stack([_new_values(values, rng) for values in inputs.T])
    points = np.unique(place(inputs), axis=0)
    _, sizes, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    whiten = axes.T / np.maximum(sizes, POLICY.flat * sizes[0] + 1e-100)
    rows = points @ whiten
    widest = np.sort(cdist(rows, rows), axis=1)[:, :2].max()
    is_near = cdist(place(probes) @ whiten, rows).min(axis=1) <= POLICY.reach * widest
    return np.vstack([probes[is_near], inputs[: max(len(inputs) - is_near.sum(), 0)]])


def root_mean_square(differences: Array) -> Array:
    sizes: Array = np.sqrt(np.square(differences.clip(-1e100, 1e100)).mean(axis=0))
    return sizes


@serial_blas()
def kernel_distance(model: Kriging, blind: Kriging, rows: ScaledRows, points: Array) -> Array:
    """Return (m,) distances at (k, r) points from the model to other kernels on the same rows.

    Each is the larger of that to its furthest finalist, and that to the median one of `blind`.
    """
    mean, left_out = model.mean(points / 2 + 0.5), root_mean_square(model.residuals)
    is_sloped = np.zeros(len(left_out), bool)
    for process, _ in model.members:
        is_sloped[process.link.columns] = _has_slopes(process)

    def distances(process: Process, limit: Array) -> Array:
        """Return (m,), with NaN for the outputs on which it has no say."""
        own, found = process.link.columns, np.full(len(left_out), np.nan)
        counts = is_sloped[own] == _has_slopes(process)
        counts &= root_mean_square(process.residuals) <= limit[own]
        if counts.any():
            found[own[counts]] = root_mean_square(process.mean(points) - mean[:, own])[counts]
        return found

    def is_defined(process: Process) -> bool:
        link = process.link
        return not link.is_log or bool((rows.targets[:, link.columns] / link.sizes > 0).all())

    no_limit = np.full(len(left_out), np.inf)
    others = [distances(conditioned(p, rows), no_limit) for p in blind.contenders if is_defined(p)]
    by_output = np.reshape(others, (-1, len(left_out))).T
    medians = [np.median(x[~np.isnan(x)]) if np.isfinite(x).any() else 0 for x in by_output]
    finalists = [distances(process, POLICY.refuted * left_out) for process in model.contenders]
    largest: Array = np.fmax.reduce(np.vstack([medians, *finalists]))
    return largest

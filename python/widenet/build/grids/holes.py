"""Values for the samples of a grid at which the target failed."""

import numpy as np

from ...core.arguments import Array

# Cells that touch a good sample reach this many samples further, across their diagonals.
_LAYERS = 2
# Points that look for the error where the holes begin.
_RIM_PROBES = 4096


def around_rim(is_hole: Array, rng: np.random.Generator) -> Array:
    """Return (n, d) places, in steps from the first sample, near holes that touch good samples."""
    from scipy.ndimage import binary_dilation

    rim = np.argwhere(is_hole & binary_dilation(~is_hole))
    chosen = rim[rng.integers(len(rim), size=_RIM_PROBES)] if len(rim) else rim
    places: Array = chosen + rng.uniform(-1, 1, chosen.shape)
    return places


def fill_holes(values: Array, is_hole: Array) -> None:
    """Continue (..., m) values into the (...) holes along straight lines, then level off.

    The cells beside a hole then keep the order of their error.
    """
    from scipy.ndimage import distance_transform_edt

    if is_hole.all():
        return
    values[is_hole] = np.nan
    for _ in range(_LAYERS):
        places = np.argwhere(np.isnan(values[..., 0]))

        def beside(axis: int, step: int, places: Array = places) -> Array:
            moved = places.copy()
            moved[:, axis] += step
            is_inside = (moved[:, axis] >= 0) & (moved[:, axis] < is_hole.shape[axis])
            moved[~is_inside] = 0
            return np.where(is_inside[:, None], values[tuple(moved.T)], np.nan)

        total, weight = np.zeros((2, len(places), values.shape[-1]))
        for axis in range(is_hole.ndim):
            left, right = beside(axis, -1), beside(axis, 1)
            between = left / 2 + right / 2
            onward = np.fmax(2 * left - beside(axis, -2), 2 * right - beside(axis, 2))
            guess = np.where(np.isnan(between), onward, between)
            total, weight = total + np.nan_to_num(guess), weight + ~np.isnan(guess)
        with np.errstate(invalid="ignore"):
            values[tuple(places.T)] = total / weight
    if (is_left := np.isnan(values[..., 0])).any():
        nearest = distance_transform_edt(is_left, return_distances=False, return_indices=True)
        values[is_left] = values[tuple(nearest[:, is_left])]

"""Checking a caller's Lipschitz constant against samples on a grid."""

from collections.abc import Iterable

import numpy as np

from ...core.arguments import Array
from ...problem.sampler import Sampler
from ...problem.target import Target

# Samples may contradict a constant by these shares of their size and of their rise, for rounding.
_VALUE_SLACK, _RISE_SLACK = 1e-14, 1e-9


def check_samples(target: Target, values: Array, steps: Array, lipschitz: float) -> None:
    """Refuse a constant that neighbouring samples contradict. `values` is (*grid, m)."""
    slack = _VALUE_SLACK * (
        np.abs(values).max() + lipschitz * np.abs([target.low, target.high]).max()
    )
    rises = (np.abs(np.diff(values, axis=axis)).max(initial=0) for axis in range(len(steps)))
    check_rises(rises, steps, lipschitz, slack + _RISE_SLACK * lipschitz * steps)


def check_rises(rises: Iterable[float], steps: Array, lipschitz: float, slack: Array) -> None:
    """Refuse a constant that the largest rise along some axis exceeds by more than its slack."""
    for axis, (rise, step) in enumerate(zip(rises, steps, strict=True)):
        if rise > lipschitz * step + slack[axis]:
            raise ValueError(
                f"lipschitz={lipschitz:g} is too small: f has a slope of at least "
                f"{rise / step:.6g} along axis {axis}"
            )


def check_theorem_applies(samples: Sampler) -> None:
    if samples.target.domain.where is not None:
        raise ValueError("lipschitz= needs f on a whole box, and cannot take a region")
    if samples.tolerance.floor is not None:
        raise ValueError("lipschitz= bounds an absolute error, and cannot take wn.relative")


def check_may_skip(failures: object, lipschitz: float | None) -> None:
    if lipschitz is not None and isinstance(failures, str) and failures == "skip":
        raise ValueError(
            "lipschitz= needs a value of f at every sample, so it cannot go with failures='skip'"
        )

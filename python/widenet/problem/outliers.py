"""Finding the one row that the others contradict, with no call of f."""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array


@dataclass(frozen=True)
class OutlierPolicy:
    # With fewer rows for each coefficient of a plane, any row looks odd. More take over 0.1 s.
    fewest_rows: int = 5
    most_rows: int = 1000
    # An outlier alone causes this share of the spline's roughness.
    roughness_share: float = 0.5
    # Rows that nearly coincide would make the system singular.
    nugget: float = 1e-10


POLICY = OutlierPolicy()


def outlier(unit: Array, values: Array) -> int | None:
    """Return a row of (n, k) points and (n, m) values that stands out, by over 1, if one does.

    A cubic polyharmonic spline with coefficients c = B y has roughness y . c. Leaving row i out
    lowers that by c[i]**2 / B[i, i], and misses the row by c[i] / B[i, i].
    """
    n, k = unit.shape
    if not POLICY.fewest_rows * (k + 1) <= n <= POLICY.most_rows:
        return None
    from scipy.linalg import null_space
    from scipy.spatial.distance import cdist

    # The coefficients are orthogonal to every plane, and there the kernel is positive definite.
    basis = null_space(np.column_stack([np.ones(n), unit]).T)
    kernel = basis.T @ cdist(unit, unit) ** 3 @ basis + POLICY.nugget * np.eye(basis.shape[1])
    inverse = basis @ np.linalg.solve(kernel, basis.T)
    with np.errstate(all="ignore"):
        coefficients = inverse @ values
        misses = coefficients / inverse.diagonal()[:, None]
        shares = coefficients * misses / (coefficients * values).sum(axis=0)
    shares = np.where(np.abs(misses) > 1, np.nan_to_num(shares), 0).max(axis=1)
    return int(shares.argmax()) if shares.max() > POLICY.roughness_share else None

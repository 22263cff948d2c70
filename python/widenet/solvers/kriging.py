"""Kriging with nothing to tune: Gaussian processes of several structures, raced and then averaged.

Each structure in `covariance.py` is tried on the values, and on their logarithms if they keep one
sign. A few steps of the likelihood's optimiser show which are worth more. Those that remain are
weighted by their likelihood and their leave-one-out error.
"""

import numpy as np

from ..core.arguments import Array
from .blas import serial_blas
from .chaos import joined_terms
from .process import Process
from .race import POLICY, Race


class Kriging:
    """A weighted average of processes. Points are (n, d) in the unit cube, and must not be outside.

    Attributes:
        members: each process, and its (k,) weights in the outputs that it covers.
        contenders: the finalists, from which a later fit may start.
        residuals: (n, m), each value less its prediction from the other rows. The hyperparameters
            saw that row, so with few rows for each input these are too small.
        deviations: (n, m), the standard deviations that the model expects of the residuals.
        noise: (m,), the standard deviation of the noise.
        is_log: (m,), whether an output is modelled only in logarithms, and so keeps its sign.
        terms: of the members' polynomial trends, as in `chaos.py`, if each has one.
    """

    def __init__(
        self, values: Array, members: list[tuple[Process, Array]], contenders: list[Process]
    ) -> None:
        self.members, self.contenders = members, contenders
        self._constants = np.where(np.ptp(values, axis=0) > 0, 0, values[0])
        self._sizes = np.abs(values).max(axis=0) + 1e-300
        parts = [(process.residuals, process.deviations) for process, _ in members]
        self.residuals, self.deviations = self._mixed(parts, len(values))
        shares = [np.full(1, float(process.link.is_log)) for process, _ in members]
        self.is_log = self._averaged(shares, 1)[0] > 1 - POLICY.least_weight / 10
        self.noise = self._averaged([process.noise for process, _ in members], 1)[0]
        self.terms = joined_terms([process.kernel.terms for process, _ in members])

    def _averaged(self, parts: list[Array], rows: int) -> Array:
        total = np.zeros((rows, len(self._sizes)))
        for (process, weights), part in zip(self.members, parts, strict=True):
            total[:, process.link.columns] += weights * part
        return total

    def _mixed(self, parts: list[tuple[Array, Array]], rows: int) -> tuple[Array, Array]:
        """Return the mixture's mean and standard deviation, given each member's."""
        mean, squares = self._averaged([part[0] for part in parts], rows), []
        for (process, _), (own, deviation) in zip(self.members, parts, strict=True):
            columns = process.link.columns
            squares.append(
                (np.hypot(own - mean[:, columns], deviation) / self._sizes[columns]) ** 2
            )
        return mean, np.sqrt(self._averaged(squares, rows)) * self._sizes

    @serial_blas()
    def mean(self, unit: Array) -> Array:
        """Return the (n, m) predictions."""
        parts = [process.mean(2 * unit - 1) for process, _ in self.members]
        mean: Array = self._averaged(parts, len(unit)) + self._constants
        return mean

    @serial_blas()
    def predict(self, unit: Array, *, with_noise: bool = False) -> tuple[Array, Array]:
        """Return the (n, m) predictions, and their standard deviations."""
        parts = [
            process.predict(2 * unit - 1, with_noise=with_noise) for process, _ in self.members
        ]
        mean, deviations = self._mixed(parts, len(unit))
        return mean + self._constants, deviations

    @serial_blas()
    def correlations(self, unit: Array, output: int) -> Array:
        """Return the (n, n) correlations of an output's errors, by its heaviest member."""
        weights = [share[process.link.columns == output].sum() for process, share in self.members]
        if not any(weights):
            return np.eye(len(unit))
        covariance = self.members[int(np.argmax(weights))][0].covariance(2 * unit - 1)
        variances = np.abs(covariance.diagonal())
        sizes = np.sqrt(variances + 1e-14 * variances.max() + 1e-300)
        correlations: Array = np.clip(covariance / sizes / sizes[:, None], -1, 1)
        np.fill_diagonal(correlations, 1)
        return correlations


@serial_blas()
def krige(
    unit: Array,
    values: Array,
    *,
    units: Array | None = None,
    jacobians: Array | None = None,
    is_noisy: bool = False,
    earlier: Kriging | None = None,
    explores: bool = True,
) -> Kriging:
    """Fit finite (n, m) values at (n, d) points of the unit cube. Memory is n^2, and time n^3.

    Args:
        units: (n, m), the size of error that matters at each value, where that varies by row.
        jacobians: (n, m, d), by the axes of the unit cube, and not finite where unknown.
        is_noisy: where the search for the noise's level starts. It is learned in either case.
        earlier: a fit to some of the same rows, whose finalists join the race.
        explores: False races only those, for a few steps, which is several times quicker.
    """
    points, units = 2 * unit - 1, np.ones_like(values) if units is None else units
    varying = np.flatnonzero(np.ptp(values, axis=0) > 0)
    members: list[tuple[Process, Array]] = []
    contenders: list[Process] = []

    def raced(race: Race, before: list[Process], explores: bool) -> list[tuple[Process, Array]]:
        starts = race.resumed(before)
        if explores or not starts:
            fresh = race.fresh(POLICY.first_noise[is_noisy]) + race.polynomials()
            contenders.extend(finalists := race.run(fresh, starts))
        else:
            contenders.extend(finalists := race.polish(starts))
        return race.weighted(finalists)

    def left_out(group: list[tuple[Process, Array]], columns: Array) -> Array:
        sizes: Array = np.abs(Kriging(values, group, []).residuals / units)[:, columns].mean(axis=0)
        return sizes

    before = earlier.contenders if earlier else []
    for columns in np.array_split(varying, POLICY.most_groups)[: len(varying)]:
        group = raced(Race(points, values, units, columns), before, explores)
        if jacobians is not None and np.isfinite(jacobians).all(axis=1).any():
            starts = [process for process in before if "slope_noise" in process.kernel.blocks]
            starts += [process for process, _ in group[:1]] * (explores or not starts)
            enhanced = raced(Race(points, values, units, columns, jacobians / 2), starts, explores)
            ours, theirs = left_out(group, columns), left_out(enhanced, columns)
            group = group if (ours < POLICY.without_slopes * theirs).any() else enhanced
        members += group
    return Kriging(values, members, contenders)

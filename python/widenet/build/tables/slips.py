"""Whether a table's derivatives contradict its values, by a wrong sign, factor or order.

Between two nearby rows, the change in a value should be the trapezoid rule on the derivatives. A
repair that fits the rule far better is only a suspect, since sparse rows, kinks and noise bias the
rule. Unless it leaves almost nothing of the rule's error, it must also let trained neurons predict
held-out rows far better.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.arguments import Array
from ...core.columns import Label
from ...core.network import Network
from ...problem.jacobian_claim import spell_derivative
from ...solvers.blas import serial_blas
from .features import train_neurons
from .grouping import Grouping, Split, make_splits
from .misfits import rms, slope_errors
from .sample import RowSample, ScaledRows


@dataclass(frozen=True)
class SlipPolicy:
    """When derivatives are held to contradict the values."""

    # The trapezoid rule is tried between this many rows and their nearest few.
    rows: int = 400
    neighbours: int = 4
    # A repair has a few numbers for each input, so it needs this many rows, and this many for each.
    fewest_rows: int = 10
    rows_per_input: float = 1.5
    # Every pair of inputs is tried as a swap, up to this many.
    most_swapped: int = 200
    # An approximate adjoint may be off by a factor up to this.
    least_factor: float = 1.15
    # A repair is suspected if it leaves this share of the rule's error, in steps that each leave
    # at most the second.
    suspect: float = 0.6
    step: float = 0.9
    # It is sure if an input's repaired term is this many times the error that is left: for a sign
    # or an order, and for a factor, where a cubic gives 3. That needs so many rows and levels.
    sure: tuple[float, float] = (1.5, 8.0)
    sure_rows: int = 20
    sure_rows_per_input: int = 3
    # An input with fewer levels is never blamed.
    fewest_levels: int = 5
    # Otherwise neurons are trained with and without it, for this work and up to this many.
    work: float = 2e9
    neurons: int = 64
    # That is done for up to this many outputs.
    most_confirmed: int = 3
    # It is confirmed if it cuts the product of their errors in the values and in that derivative by
    # this factor, and they then fit the derivative to within this share of its size.
    gain: float = 3.0
    fitted: float = 0.3


POLICY = SlipPolicy()


class _Repair(NamedTuple):
    """An output's true derivatives: the (d,) `sources` among the m d given, times `factors`."""

    sources: Array
    factors: Array

    def __call__(self, jacobians: Array) -> Array:
        repaired: Array = jacobians.reshape(len(jacobians), -1)[:, self.sources] * self.factors
        return repaired


class _Trapezoids:
    """Pairs of nearby rows, with the (p, d) steps, and the (p, m) rises that slopes should give."""

    def __init__(self, sample: RowSample, network: Network, rng: np.random.Generator) -> None:
        from scipy.spatial.distance import cdist

        known = np.isfinite(sample.rows.jacobians).sum(axis=(1, 2))
        usable = np.flatnonzero(known == known.max())
        rows = sample.rows[rng.permutation(usable)[: POLICY.rows]]
        points = sample.scaling(rows).points.clip(-1e100, 1e100)
        distances = cdist(points, points)
        nearest = np.argsort(np.where(distances > 0, distances, np.inf), axis=1, kind="stable")
        b = nearest[:, : POLICY.neighbours]
        a, b = np.repeat(np.arange(len(b)), b.shape[1]), b.ravel()
        self.rows, self.steps = len(rows), rows.inputs[b] - rows.inputs[a]
        own = network.jacobian(rows.inputs).reshape(rows.jacobians.shape)
        given = np.where(np.isnan(rows.jacobians), own, rows.jacobians)
        scale = sample.scaling.y_scale
        self.slopes, self.scale = (given[a] + given[b]) / 2, scale
        # A network that is any good knows how far off the rule itself is.
        residuals = rows.targets - network(rows.inputs).reshape(rows.targets.shape)
        ruled = np.einsum("pmd,pd->pm", (own[a] + own[b]) / 2, self.steps)
        self.rises = [rows.targets[b] - rows.targets[a], residuals[b] - residuals[a] + ruled]
        self.smoothed = ruled

    def terms(self, repair: _Repair, output: int) -> Array:
        terms: Array = repair(self.slopes) * (self.steps / self.scale[output])
        return terms

    def suspect(self, output: int) -> tuple[_Repair, Array] | None:
        """Like `_best`, by the rises, or else by the network's, since noise may drown the rises."""
        if found := self._best(output, self.rises):
            return found
        found = self._best(output, [self.smoothed])
        return (found[0], np.zeros_like(found[1])) if found and found[1].any() else None

    def _best(self, output: int, versions: list[Array]) -> tuple[_Repair, Array] | None:
        """Return the repair that fits the rule best, if it fits far better than none.

        With it come (d,) marks on the inputs for which no bias of the rule could explain that.
        """
        d = self.steps.shape[1]
        none, found = _Repair(output * d + np.arange(d), np.ones(d)), []
        for rises in (each[:, output] / self.scale[output] for each in versions):

            def error(repair: _Repair, rises: Array = rises) -> float:
                left = np.linalg.norm(rises - self.terms(repair, output).sum(axis=1))
                return float(np.nan_to_num(left, nan=np.inf))

            best = none
            for _ in range(d + 1):
                others = [*self._reordered(best, output, rises), *self._scaled(best, output, rises)]
                # A step must earn its place, so the first of those that are about best is taken.
                errors = np.array([error(other) for other in others])
                if not errors.min(initial=np.inf) < POLICY.step * error(best):
                    break
                best = others[np.argmax(POLICY.step * errors <= errors.min())]
            found.append((error(best), error(none), best))
        left, _, best = min(found, key=lambda each: each[0])
        if not left < POLICY.suspect * min(each[1] for each in found):
            return None
        # Noise shrinks a factor towards 0, so the repaired term must itself be large.
        terms = self.terms(best, output)
        sizes = np.linalg.norm([terms, terms - self.terms(none, output)], axis=1).min(axis=0)
        is_gross = (best.sources != none.sources) | (best.factors < 0)
        is_sure = sizes > left * np.where(is_gross, *POLICY.sure)
        return best, is_sure & (self.rows >= max(POLICY.sure_rows, POLICY.sure_rows_per_input * d))

    def _reordered(self, repair: _Repair, output: int, rises: Array) -> Iterator[_Repair]:
        """Yield the best swap of two inputs, the other outputs' derivatives, and the transpose."""
        _, m, d = self.slopes.shape
        if 1 < d <= POLICY.most_swapped:
            slopes, steps = repair(self.slopes), self.steps / self.scale[output]
            left, least, pair = rises - (slopes * steps).sum(axis=1), np.inf, [0, 0]
            for j in range(d):
                changes = (slopes - slopes[:, [j]]) * (steps[:, [j]] - steps)
                squares = np.nan_to_num(np.square(left[:, None] - changes).sum(axis=0), nan=np.inf)
                if squares.min() < least:
                    least, pair = squares.min(), [j, int(squares.argmin())]
            order = np.arange(d)
            order[pair] = pair[::-1]
            yield _Repair(repair.sources[order], repair.factors[order])
            yield _Repair(repair.sources[::-1], repair.factors[::-1])
        for other in range(min(m, POLICY.most_swapped)):
            yield _Repair(other * d + np.arange(d), np.ones(d))
        yield _Repair(output + m * np.arange(d), np.ones(d))

    def _scaled(self, repair: _Repair, output: int, rises: Array) -> Iterator[_Repair]:
        """Yield the best factor on one input, that on all, and the best factors on each."""
        terms = self.terms(repair, output)
        if not np.isfinite(np.square(terms).sum()):
            return
        total, sizes = terms.sum(axis=1), np.linalg.norm(terms, axis=0) + 1e-300
        gains, d = (rises - total) @ terms / sizes, len(sizes)
        options = [
            1 + gains / sizes * (np.arange(d) == np.abs(gains).argmax()),
            np.full(d, rises @ total / (total @ total + 1e-300)),
        ]
        if self.rows >= POLICY.rows_per_input * d:
            options.append(1 + np.linalg.lstsq(terms / sizes, rises - total, rcond=None)[0] / sizes)
        for factors in (repair.factors * option for option in options):
            is_fine = (factors > 1 / POLICY.least_factor) & (factors < POLICY.least_factor)
            yield repair._replace(factors=np.where(is_fine, 1, factors))


def _held_out_errors(
    rows: ScaledRows, splits: list[Split], rng: np.random.Generator
) -> tuple[float, Array]:
    """Return the error of the values, and the (r,) errors of the slopes over their sizes."""
    values, slopes = [], []
    for train, tune, test in (map(rows.take, split) for split in splits):
        options = len(train.points), "tanh", POLICY.neurons, POLICY.work
        weights, _ = train_neurons(train, tune, *options, rng)
        values.append(rms(weights, test))
        slopes.append(slope_errors(weights, test))
    sizes = np.sqrt(np.ma.masked_invalid(np.square(rows.slopes[:, 0])).mean(axis=0))
    shares = np.ma.exp(np.ma.log(np.ma.masked_invalid(slopes)).mean(axis=0)) / sizes
    return float(np.median(values)), np.ma.filled(shares, np.nan)


def check_derivatives(
    sample: RowSample,
    grouping: Grouping,
    network: Network,
    columns: Sequence[Label] | None,
    rng: np.random.Generator,
) -> None:
    """Raise ValueError for a confirmed slip. `network` was fitted to the values alone."""
    m = sample.rows.targets.shape[1]
    with np.errstate(all="ignore"), serial_blas():
        trapezoids = _Trapezoids(sample, network, rng)
        if trapezoids.rows < POLICY.fewest_rows:
            return
        # Values say little of slopes between a few levels, and equal steps bias the rule alike.
        levels = np.array([len(np.unique(column)) for column in sample.rows.inputs.T])
        suspects = (
            (output, *found) for output in range(m) if (found := trapezoids.suspect(output))
        )
        for output, repair, is_sure in itertools.islice(suspects, POLICY.most_confirmed):
            is_wrong = is_sure & (levels >= POLICY.sure_rows)
            if not is_wrong.any():
                is_wrong = _confirmed(sample, grouping, output, repair, rng)
                is_wrong &= levels >= POLICY.fewest_levels
            if is_wrong.any():
                raise ValueError(_spell(repair, output, int(is_wrong.argmax()), m, columns))


def _confirmed(
    sample: RowSample, grouping: Grouping, output: int, repair: _Repair, rng: np.random.Generator
) -> Array:
    """Return (d,) marks on the inputs whose repair helps neurons to predict held-out rows."""
    splits, jacobians = make_splits(sample, grouping, rng), sample.rows.jacobians
    repaired = jacobians.copy()
    repaired[:, output] = repair(jacobians)
    errors = []
    for each in jacobians, repaired:
        points, targets, weights, slopes = sample.scaling(replace(sample.rows, jacobians=each))
        rows = ScaledRows(points, targets[:, [output]], weights, slopes[:, [output]])
        errors.append(_held_out_errors(rows, splits, rng))
    (before, slopes_before), (after, slopes_after) = errors
    axes, d = sample.scaling.axes, len(repair.sources)
    is_wrong: Array = (repair.sources != output * d + np.arange(d)) | (repair.factors != 1)
    gains = before * slopes_before / (after * slopes_after)
    return is_wrong & np.isin(
        np.arange(d), axes[(gains > POLICY.gain) & (slopes_after < POLICY.fitted)]
    )


def _spell(
    repair: _Repair, output: int, axis: int, outputs: int, columns: Sequence[Label] | None
) -> str:
    def derivative(output: int, axis: int) -> str:
        return spell_derivative(output, outputs, axis, columns, "y")

    source, factor = divmod(int(repair.sources[axis]), len(repair.sources)), repair.factors[axis]
    if source != (output, axis):
        slip = f"fits what it gives as {derivative(*source)}. Is their order wrong?"
    elif 1 / POLICY.least_factor < -factor < POLICY.least_factor:
        slip = "has the opposite sign."
    else:
        slip = f"is about {factor:.2g} times what it gives."
    return f"jacobian contradicts the values: by those, {derivative(output, axis)} {slip}"

"""Whether derivatives contradict values, by a Taylor test on a ladder of shorter and shorter steps.

Noise, rounding, kinks and wiggles each make secants depend on the step. So a derivative is only
called wrong if the secants over several steps agree with each other and not with it.
"""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array, spell_point
from .jacobian_claim import spell_derivative
from .sampler import Sampler


@dataclass(frozen=True)
class ConsistencyPolicy:
    """Steps are shares of an axis, and slopes are changes over a whole axis."""

    # The points at which each input is tried, if that takes at most this share of the calls.
    # Otherwise one step from each of fewer moves all the inputs, and only a doubt costs more.
    bases: int = 3
    call_share: float = 0.03
    fewer_bases: int = 2
    # That first step, and the least share of it by which a steep input moves.
    step: float = 0.003
    least_move: float = 0.01
    # A derivative may be off by this share, as an approximate adjoint is.
    share: float = 0.05
    # The ladder's longest step, the factor between steps, and their number. They take turns in
    # sign, which shows a kink at the point itself, and the factor shares no period with f.
    longest: float = 0.07
    factor: float = -3.7
    steps: int = 8
    # The last is far shorter, so that it is within any wiggle.
    shortest: float = 1e-10
    # This many secants in a row must agree, within this share of their size and of their gap.
    agreeing: int = 3
    agreement: float = 0.25
    # Their steps are then taken again, times this.
    repeat: float = -0.83
    # Values may be rounded to this share of their size, as float32 is over several operations.
    rounding: float = 2e-6
    # An f that does not change at all should have changed by this many roundings and tolerances.
    flat: float = 10
    # The most doubts that are followed up.
    ladders: int = 3


POLICY = ConsistencyPolicy()


def _agree(secants: Array, slope: float) -> bool:
    middle = np.median(secants)
    return bool(np.ptp(secants) <= POLICY.agreement * min(abs(middle - slope), abs(middle)))


def settled_run(secants: Array, slope: float, negligible: float) -> slice | None:
    """Return which secants, longest step first, settle on a value that is not `slope`, if any."""
    gaps, runs = np.abs(secants - slope), []
    for first in range(len(gaps) - POLICY.agreeing + 1):
        gap = np.median(gaps[run := slice(first, first + POLICY.agreeing)])
        # A shorter step that bears the derivative out shows that the others spanned a wiggle.
        is_borne_out = (gaps[first:] < POLICY.agreement * gap).any()
        if gap > negligible and not is_borne_out and _agree(secants[run], slope):
            runs.append(run)
    return min(runs, key=lambda run: np.ptp(secants[run]), default=None)


def spell_contradiction(
    jacobian: Array, entry: tuple[int, int], seen: float, point: Array, names: object, source: str
) -> str:
    """Say that an entry of an (m, d) Jacobian should be `seen`, and what the slip may be."""
    given, hint = float(jacobian[entry]), ""
    with np.errstate(all="ignore"):
        is_alike = np.abs(jacobian / seen - 1) < POLICY.share / 2
    if abs(given + seen) < POLICY.share * abs(seen):
        hint = " Is its sign wrong?"
    elif is_alike[entry[0]].any():
        hint = " Are two inputs swapped?"
    elif is_alike.any():
        hint = " Are two outputs swapped, or the Jacobian transposed? Outputs come before inputs."
    elif given and seen:
        hint = f" Is a factor of {seen / given:.3g} missing?"
    name = spell_derivative(entry[0], len(jacobian), entry[1], names)
    return (
        f"{source} contradicts the values of f: at {spell_point(point)} it gives {given:.4g} as "
        f"{name}, but f changes at a rate of {seen:.4g}.{hint}"
    )


class TaylorTest:
    """Compares derivatives at some of a sampler's rows with new values beside them.

    Args:
        allowed: the (m,) absolute errors below which a wrong value does not matter.
        source: what to blame.
    """

    def __init__(self, samples: Sampler, allowed: Array, source: str) -> None:
        self._samples, self._chart, self._source = samples, samples.target.chart, source
        self._allowed = allowed
        self._limits: dict[int, Array] = {}
        self._ladders = POLICY.ladders if self.is_thorough(samples) else 1

    @staticmethod
    def is_thorough(samples: Sampler) -> bool:
        wanted = POLICY.bases * (samples.target.dimension + 1)
        return wanted <= POLICY.call_share * samples.calls_left

    def run(self, rows: Array, jacobians: Array, limits: Array) -> None:
        """Raise ValueError if the rows' (k, m, d) derivatives are wrong. NaN ones pass.

        `limits` has the errors that a claim allows in them, which may be infinite.
        """
        self._limits = dict(zip(rows.tolist(), limits, strict=True))
        axes, is_thorough = np.eye(self._chart.dimension), self.is_thorough(self._samples)
        doubts: list[tuple[float, int, int, Array]] = []
        for row, jacobian in list(zip(rows, jacobians, strict=True))[: POLICY.bases]:
            if not is_thorough:
                slopes = np.abs(np.nan_to_num(self._in_unit(row, jacobian), posinf=0, neginf=0))
                sizes = (slopes / (slopes.max(axis=1, keepdims=True) + 1e-300)).max(axis=0)
                # Each input should count alike, and their errors should not cancel.
                move = POLICY.least_move / np.maximum(sizes, POLICY.least_move)
                move *= np.random.default_rng(len(doubts) + row).uniform(0.3, 1, len(move))
                if not self._doubts(row, jacobian, move[None] / move.max()).max() > 1:
                    continue
            for axis, doubt in enumerate(self._doubts(row, jacobian, axes)):
                doubts += [(doubt, row, axis, jacobian)] * bool(doubt > 1)
            if not is_thorough:
                break
        for _, row, axis, jacobian in sorted(doubts, key=lambda x: -x[0])[: self._ladders]:
            self._climb_down(row, axis, jacobian)

    def _in_unit(self, row: int, jacobian: Array) -> Array:
        """Return (m, k) derivatives by the axes of the unit cube."""
        return self._chart.on_unit_cube(jacobian, self._samples.points[row])

    def _steps(self, row: int, moves: Array) -> tuple[Array, Array]:
        """Return the (n, k) moves that were made, and the (n, m) changes of f, or else NaN."""
        samples, target = self._samples, self._samples.target
        start = target.to_unit(samples.points[row])
        is_outside = (start + moves < 0) | (start + moves > 1)
        wanted = target.from_unit(start + np.where(is_outside, -moves, moves))
        wanted[:, self._chart.axes] = np.where(
            moves == 0, samples.points[row, self._chart.axes], wanted[:, self._chart.axes]
        )
        rises = np.full((len(moves), samples.values.shape[1]), np.nan)
        inside = np.flatnonzero((target.nearest(wanted) == wanted).all(axis=1))
        if 0 < len(inside) < samples.calls_left:
            rises[inside] = samples.add(wanted[inside]) - samples.values[row]
            rises[inside[(samples.points[-len(inside) :] != wanted[inside]).any(axis=1)]] = np.nan
        return target.to_unit(wanted) - start, rises

    def _negligible(self, row: int, slopes: Array) -> Array:
        """Return the (m, k) gaps that do not matter."""
        claimed = self._in_unit(row, self._limits[row])
        with np.errstate(invalid="ignore"):
            gaps: Array = np.fmin(
                np.maximum(POLICY.share * np.abs(slopes), self._allowed[:, None]), claimed
            )
        return gaps

    def _doubts(self, row: int, jacobian: Array, directions: Array) -> Array:
        """Step along (n, k) directions, and return each gap in units of what is negligible."""
        slopes = self._in_unit(row, jacobian)
        moves, rises = self._steps(row, POLICY.step * directions)
        with np.errstate(all="ignore"):
            terms = np.where(moves[:, None] == 0, 0, moves[:, None] * slopes)
            room = np.where(moves[:, None] == 0, 0, moves[:, None] * self._negligible(row, slopes))
            doubts = np.abs(rises - terms.sum(axis=2)) / np.linalg.norm(room, axis=2)
        worst: Array = np.nan_to_num(doubts).max(axis=1)
        return worst

    def _climb_down(self, row: int, axis: int, jacobian: Array) -> None:
        samples, slopes = self._samples, self._in_unit(row, jacobian)
        along = np.eye(self._chart.dimension)[axis]
        ladder = POLICY.longest / POLICY.factor ** np.arange(POLICY.steps - 1)
        moves, rises = self._steps(row, np.append(ladder, POLICY.shortest)[:, None] * along)
        for output, slope in enumerate(slopes[:, axis].tolist()):
            steps, rise = moves[:, axis], rises[:, output]
            least = max(POLICY.rounding * abs(samples.values[row, output]), self._allowed[output])
            # Rounded values do not change over short steps, which says nothing of a derivative.
            is_flat = not rise.any() and abs(slope * steps[0]) > POLICY.flat * least
            is_telling = np.isfinite(rise * slope) & (steps != 0) & ((rise != 0) | is_flat)
            steps, secants = steps[is_telling], rise[is_telling] / steps[is_telling]
            run = settled_run(secants, slope, self._negligible(row, slopes)[output, axis])
            if run is None:
                continue
            # Noise can make a few secants agree by chance, but seldom twice.
            again, more = self._steps(row, POLICY.repeat * steps[run, None] * along)
            both = np.append(secants[run], more[:, output] / again[:, axis])
            if _agree(both[np.isfinite(both)], slope):
                seen = (
                    np.median(secants[run]) / self._in_unit(row, np.ones(jacobian.shape))[0, axis]
                )
                entry, names = (output, int(self._chart.axes[axis])), samples.target.domain.names
                point = samples.points[row]
                raise ValueError(
                    spell_contradiction(jacobian, entry, seen, point, names, self._source)
                )

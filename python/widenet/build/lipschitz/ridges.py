"""One hidden layer for a Lipschitz function, with an error that follows from a theorem.

The function becomes a sum of plane waves, and the waves along each direction become one row of
neurons. With one input, a single row follows the function itself.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...assess.assess import Reason, assess
from ...assess.diagnosis import conclude, too_few_digits
from ...assess.estimates import Theorem
from ...assess.probes import suspects
from ...core.activations import TRAITS
from ...core.arguments import Array, spell_point
from ...core.layers import Dense
from ...core.limits import limits
from ...core.network import Network
from ...core.rounding import shallow_rounding
from ...problem.approximation import Approximation
from ...problem.chart import Chart
from ...problem.target import Target
from ..request import Request
from . import cosines
from .bumps import Bumps
from .slopes import check_samples, check_theorem_applies


@dataclass(frozen=True)
class RidgePolicy:
    # Shares of the tolerance for smoothing, for the waves that are dropped, and for the rows. The
    # rest is for rounding. Smoothing costs the most neurons, and so gets the most.
    smoothing: float = 0.65
    dropped: float = 0.16
    rows: float = 0.16
    one_row: float = 0.97
    # Of the rows' share, the part for the bumps' tails, and the least that is left for the steps.
    tails: float = 0.05
    least_left: float = 0.1
    # With one row, both of those are this share of the tolerance.
    one_row_tails: float = 0.01
    # Points that check the constant, before and after building, within a share of the calls.
    checks: int = 1000
    check_share: float = 1 / 8
    # Rounding shows only once it is built. If it took more than its share, but at most
    # `most_rounding`, the next try leaves this multiple of it free.
    tries: int = 3
    most_rounding: float = 0.5
    room_for_rounding: float = 1.5
    # Factors by which to coarsen until the calls, and then the width, fit their budgets.
    coarser_grid: float = 1.05
    coarser_rows: float = 1.5
    # Samples in each call of f.
    batch: int = 2**15


POLICY = RidgePolicy()
_WAY_OUT = "Use a larger tol, or leave out lipschitz for a far smaller network"


class _Layer(NamedTuple):
    """Neurons on the unit cube: (H, d) weights, (H,) biases, and a (1 + H, m) readout."""

    weight: Array
    bias: Array
    readout: Array
    error: float


def construct_ridges(request: Request, lipschitz: float) -> Approximation:
    activation, samples, rng = request.activation, request.samples, request.rng
    if activation != "sin" and not TRAITS[activation].bump:
        raise ValueError(
            f"lipschitz= cannot use {activation!r}, whose neurons do not combine into bumps"
        )
    target = samples.target
    check_theorem_applies(samples)
    target.chart = Chart(target.domain)
    sides = target.chart.high - target.chart.low
    checks = int(min(POLICY.checks, POLICY.check_share * samples.max_calls))
    samples.add(target.from_unit(rng.random((checks, len(sides)))))
    aim = tol = float(request.aims().min())
    most_width = request.max_width or math.inf
    for _ in range(POLICY.tries):
        most_calls = samples.calls_left - checks
        if len(sides) == 1 and activation != "sin":
            layer = _one_row(target, activation, lipschitz, aim, min(most_width, most_calls))
        else:
            layer = _many_rows(target, activation, lipschitz, aim, most_width, most_calls)
        weight = layer.weight / sides
        network = request.network(
            weight, layer.bias - (weight * target.chart.low).sum(1), layer.readout
        )
        roundings = _rounding_errors(network, target, lipschitz)
        rounding = float(roundings.max())
        is_worth_a_try = rounding <= POLICY.most_rounding * tol and samples.max_calls == math.inf
        if layer.error + rounding <= tol or not is_worth_a_try:
            break
        aim = tol - POLICY.room_for_rounding * rounding
    samples.add(target.from_unit(suspects(network, target, checks, rng)))

    theorem = Theorem(layer.error + roundings, f"lipschitz={lipschitz:g} is too small")
    prover = request.prover if request.prover.insists else None
    assessment = assess(network, samples, request.tolerance, theorem, prover)
    if assessment.reason is Reason.FOUND_BY_PROOF:
        assert assessment.worst is not None
        raise ValueError(f"{theorem.doubt}: see f near {spell_point(assessment.worst)}")
    given = {"max_width": most_width, "max_calls": samples.max_calls}
    budgets = " or ".join(f"{name}={most}" for name, most in given.items() if most < math.inf)
    spent = f"The budget of {budgets} is spent."
    return conclude(assessment, spent if layer.error > tol else too_few_digits(request.dtype))


def _one_row(target: Target, activation: str, lipschitz: float, tol: float, most: float) -> _Layer:
    side = float(target.chart.high[0] - target.chart.low[0])
    middle = target(target.from_unit(np.array([[0.5]])))
    swing = lipschitz * side / 2
    bumps = Bumps(activation, POLICY.one_row_tails * tol / max(swing, tol))
    needed = (
        2
        * swing
        * bumps.reach
        / max(POLICY.one_row * tol - bumps.defect * swing, POLICY.one_row_tails * tol)
    )
    steps = math.ceil(min(needed, most - bumps.extra - 1, 1e300))
    if swing <= POLICY.one_row * tol or steps < 1:
        return _Layer(np.zeros((0, 1)), np.zeros(0), middle, swing)
    limits.check("grid_values", steps * middle.size, "This tolerance", _WAY_OUT)
    inside = target(target.from_unit(np.linspace(0, 1, steps + 1)[:, None]))
    check_samples(target, inside, np.array([side / steps]), lipschitz)
    values = np.pad(inside - middle, [(bumps.pad, bumps.pad), (0, 0)], mode="edge")
    weight, bias, readout = bumps.row(values, steps)
    error = swing * (bumps.defect + 2 * bumps.reach / steps)
    return _Layer(np.full((len(bias), 1), weight), bias, np.vstack([middle, readout]), error)


def _many_rows(
    target: Target, activation: str, lipschitz: float, tol: float, width: float, calls: float
) -> _Layer:
    sides = target.chart.high - target.chart.low
    distance = POLICY.smoothing * tol / lipschitz if lipschitz else math.inf
    while math.prod(shape := [n + 1 for n in cosines.degrees_for(sides, distance)]) > calls:
        distance = max(POLICY.coarser_grid * distance, 1e-12 * sides.max())
    degrees = cosines.degrees_for(sides, distance)
    outputs = target(target.low[None]).size if calls > math.prod(shape) else 1
    limits.check("grid_values", math.prod(shape) * outputs, "This tolerance", _WAY_OUT)
    batches = [target(target.from_unit(unit)) for unit in cosines.midpoints(degrees, POLICY.batch)]
    values = np.concatenate(batches).reshape(*shape, -1)
    check_samples(target, values, sides / shape, lipschitz)
    series = cosines.damped_series(values)
    constant = series.reshape(-1, series.shape[-1])[:1]
    smoothing = lipschitz * cosines.smoothing_distance(sides, degrees)

    while True:
        waves, amplitudes, dropped = cosines.plane_waves(series, POLICY.dropped * tol)
        if activation == "sin" or not len(waves):
            layer = _Layer(np.pi * waves, np.full(len(waves), np.pi / 2), amplitudes, 0)
        else:
            layer = _follow_waves(waves, amplitudes, activation, POLICY.rows * tol)
        if len(layer.bias) <= width:
            error = smoothing + dropped + layer.error
            return layer._replace(readout=np.vstack([constant, layer.readout]), error=error)
        tol *= POLICY.coarser_rows


def _follow_waves(waves: Array, amplitudes: Array, activation: str, tol: float) -> _Layer:
    multiples = np.gcd.reduce(waves, axis=1)
    directions, row_of = np.unique(waves // multiples[:, None], axis=0, return_inverse=True)
    row_of = row_of.ravel()
    # Along a direction, t runs from 0 to 1 across the cube, and a wave is cos(rate t + phase).
    lengths, starts = np.abs(directions).sum(axis=1), np.minimum(directions, 0).sum(axis=1)
    rates, phases = (np.pi * multiples * part[row_of] for part in (lengths, starts))
    sizes = np.abs(amplitudes).max(axis=1)
    size, slope, curvature = (np.bincount(row_of, sizes * rates**power) for power in range(3))
    bumps = Bumps(activation, POLICY.tails * tol / size.sum())

    # Steps in proportion to the cube root of the curvature give the fewest neurons in all.
    shares = np.cbrt(curvature)
    linear = bumps.drift * float((slope / shares).sum())
    quadratic = bumps.spread * float(shares.sum())
    left = max(tol - bumps.defect * size.sum(), POLICY.least_left * tol)
    steps = np.ceil(shares * (linear + math.sqrt(linear**2 + 4 * quadratic * left)) / (2 * left))
    weight_count = int(steps.sum() + bumps.extra * len(steps)) * (waves.shape[1] + 1)
    limits.check("literal_weights", weight_count, "This tolerance", _WAY_OUT)

    parts = []
    members = np.split(np.argsort(row_of, kind="stable"), np.cumsum(np.bincount(row_of))[:-1])
    for row, (terms, count) in enumerate(zip(members, steps.astype(int), strict=True)):
        profile = [Dense(rates[terms, None], phases[terms] + np.pi / 2, "sin")]
        values = Network([*profile, Dense(amplitudes[terms].T, 0)])(bumps.nodes(count))
        scale, bias, readout = bumps.row(values, count)
        weight = np.tile(scale * directions[row] / lengths[row], (len(bias), 1))
        parts.append((weight, bias - scale * starts[row] / lengths[row], readout))
    errors = bumps.defect * size + bumps.drift * slope / steps + bumps.spread * curvature / steps**2
    weight, bias, readout = (np.concatenate(part) for part in zip(*parts, strict=True))
    return _Layer(weight, bias, readout, float(errors.sum()))


def _rounding_errors(network: Network, target: Target, lipschitz: float) -> Array:
    """Bound each output's rounding, in the samples, the weights and the evaluation."""
    furthest = np.maximum(np.abs(target.low), np.abs(target.high))
    in_samples = float(np.finfo(network.dtype).eps) * lipschitz * math.hypot(*furthest)
    return shallow_rounding(network, furthest) + in_samples

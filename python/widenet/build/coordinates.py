"""Choosing which inputs and outputs to fit in logarithms, by a small trial fit of each choice."""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..core.progress import tick
from ..problem.chart import Chart
from ..problem.sampler import Sampler
from ..solvers.candidates import propose
from ..solvers.least_squares import LeastSquares
from ..solvers.transforms import Link, Links
from ..solvers.weights import FitWeights
from .request import Request


@dataclass(frozen=True)
class TrialPolicy:
    # A trial fits this many of the samples, and is judged on as many others.
    rows: int = 400
    # It adds neurons in rounds: a few, and one for each input, from some candidates. It has at most
    # one weight for every few rows.
    rounds: int = 3
    neurons: int = 3
    most_neurons: int = 12
    candidates: int = 48
    rows_per_weight: float = 3
    steps: int = 6
    ridge: float = 1e-9
    # Logarithms cost a layer, and trials are noisy. So they must cut the error by this factor.
    gain: float = 2
    # Nor are they needed if the trial is this far within the tolerance without them.
    good_enough: float = 0.1
    # A fit that is all zeros has a relative error of only 1. So on a wide span, a trial with no
    # logarithm that is off by this share may not have begun to follow f.
    lost: float = 0.1
    # With more axes that span decades, they are tried only all together.
    most_single_axes: int = 8
    # An output's sizes must differ by this factor for its logarithm to be tried. Past the second
    # factor it is taken in any case, since the small values would be lost in rounding, in epsilons.
    least_span: float = 3
    rounding: float = 1e3
    # Across a wide span, small values come from terms that cancel, which an export to float32 would
    # spoil. So the identity must be this much better.
    # The span is from the largest size down to a quantile, which leaves out a lone zero.
    wide_span: float = 30
    bulk: float = 0.2
    handicap: float = 30


POLICY = TrialPolicy()


def choose_coordinates(request: Request) -> Links:
    """Set the target's chart, and return the outputs' links, from the samples so far."""
    target = request.samples.target
    axes = request.possible_logs()
    options, is_wide = _link_options(request)
    if not axes and len(options) == 1:
        return options[0]

    def chart_for(axes: list[int]) -> Chart:
        return Chart(target.domain, [*target.domain.log, *axes])

    def best_for(axes: list[int]) -> tuple[float, list[int], Links]:
        """Return the error with these log axes, and the links that suit them."""
        links, errors = options[0], trial_errors(request, chart_for(axes), options[0])
        is_strained = links.are(Link.IDENTITY) & is_wide
        is_lost = errors * request.aims() > POLICY.lost
        errors = errors * np.where(is_strained, np.where(is_lost, np.inf, POLICY.handicap), 1)
        for other in options[1:]:
            theirs = trial_errors(request, chart_for(axes), other)
            is_better = (theirs <= errors) & (errors > POLICY.good_enough)
            links, errors = other.mixed(is_better, links), np.where(is_better, theirs, errors)
        return float(errors.max()), axes, links

    best = plain = best_for([])
    # An output that is best fitted in logarithms is often near a power law.
    gain = POLICY.gain if plain[2].are(Link.IDENTITY).all() else 1
    if axes and plain[0] > POLICY.good_enough:
        best = min(plain, best_for(axes), key=lambda option: option[0])
        for axis in axes if 1 < len(axes) <= POLICY.most_single_axes else []:
            flipped = best_for(sorted(set(best[1]) ^ {axis}))
            if flipped[0] < best[0] * (gain if axis in best[1] else 1 / gain):
                best = flipped
    _, axes, chosen = best if gain * best[0] < plain[0] else plain
    target.chart = chart_for(axes)
    return chosen


def _spans(samples: Sampler) -> Array:
    with np.errstate(over="ignore"):
        spans: Array = samples.sizes.max(axis=0) / samples.sizes.min(axis=0)
    return spans


def varied_links(request: Request) -> Links:
    """Return logarithmic links for the outputs with a relative tolerance whose sizes vary."""
    samples, outputs = request.samples, request.samples.values.shape[1]
    if (least := samples.tolerance.least_sizes(outputs)) is None:
        return Links.identity(outputs)
    return Links.logarithmic(samples.values, least).only(_spans(samples) > POLICY.least_span)


def _link_options(request: Request) -> tuple[list[Links], Array]:
    """Return the links to try, the plainest first, and which outputs span a wide range."""
    samples, links = request.samples, varied_links(request)
    if (floors := samples.tolerance.floor) is None:
        return [links], np.zeros(len(links.kinds), bool)
    rounding = POLICY.rounding * float(np.finfo(request.dtype).eps)
    is_needed = _spans(samples) > request.aims() / rounding
    bulk = np.quantile(samples.sizes, POLICY.bulk, axis=0)
    is_wide = samples.sizes.max(axis=0) / POLICY.wide_span > bulk
    # At a simple zero asinh makes a cliff, which a small trial is too blunt to hold against it.
    links = links.only(is_needed | is_wide | ~links.are(Link.ASINH))
    has_choice = ~links.are(Link.IDENTITY) & ~is_needed
    options = [links.only(is_needed), links] if has_choice.any() else [links]
    unshifted = links.unshifted(samples.values, np.full(len(is_wide), floors))
    return options + [unshifted] * bool((unshifted.shift != links.shift).any()), is_wide


def still_covering(links: Links, samples: Sampler) -> Links:
    """Return the links, or others if new samples lie where their logarithms are not defined."""
    least = samples.tolerance.least_sizes(len(links.kinds))
    if least is None or links.covers(samples.values):
        return links
    return Links.logarithmic(samples.values, least).only(~links.are(Link.IDENTITY))


def readout_targets(request: Request, links: Links, rows: Array) -> tuple[Array, Array]:
    """Return the (n, m) readouts for some samples, and the error that each is allowed."""
    values = request.samples.values[rows]
    sizes = request.samples.tolerance.sizes(values)
    allowed = request.aims() * sizes
    if request.derivatives:
        allowed = np.minimum(allowed, request.derivatives.implied(rows))
    return links.forward(values), links.leeway(values, allowed)


def trial_errors(request: Request, chart: Chart, links: Links) -> Array:
    """Return each output's root mean square error on held-out samples, in tolerances."""
    samples, rng = request.samples, np.random.default_rng(0)
    rows = rng.permutation(samples.count)[: 2 * POLICY.rows]
    points = 2 * chart.to_unit(samples.points[rows]) - 1
    z, allowed = readout_targets(request, links, rows)
    unit = allowed.min(axis=0)
    targets, weights = (z - np.median(z, axis=0)) / unit, unit / allowed
    train, test = np.array_split(np.arange(len(rows)), 2)
    most = len(train) / (POLICY.rows_per_weight * POLICY.rounds * (chart.dimension + 2))
    count = max(int(min(POLICY.neurons + chart.dimension, POLICY.most_neurons, most)), 1)

    fit = LeastSquares(FitWeights.empty("tanh", chart.dimension, z.shape[1]), rng)
    with np.errstate(all="ignore"):
        scale = np.abs(targets).max() + 1e-300
        ridge = POLICY.ridge * weights.min()
        fit.set_rows(
            points[train], targets[train] / scale, np.ones(len(train)), ridge, 0, weights[train]
        )
        for _ in range(POLICY.rounds):
            fit.grow(*propose(fit, POLICY.candidates, None, rng), count)
            for _ in range(POLICY.steps):
                tick()
                fit.refine()
        errors = (scale * fit.weights(points[test]) - targets[test]) * weights[test]
        typical: Array = np.sqrt(np.mean(np.square(errors), axis=0))
    return np.nan_to_num(typical, nan=np.inf)

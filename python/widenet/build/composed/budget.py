"""Fitting each piece to its share of the tolerance, with the fewest neurons that can be found.

Pieces are fitted from the outputs backward, so each one's gain is known from the slopes of those
after it. Equal shares are best when size grows with the logarithm of the accuracy.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arguments import Array
from ...core.deadline import check_deadline
from ...core.network import Network
from ...tracing.graph import Step
from ...verify.composed.forms import Form
from ...verify.composed.obstacle import Obstacle
from ...verify.composed.ranges import Span
from .closed_forms import closed_form
from .curves import Curve
from .kinked import TOO_MANY_KINKS, kinked_fits, respelled
from .policy import KINKED, PIECES, Style
from .sensitivity import Gains, Sensitivity, Slopes
from .shrinking import shrunk
from .smooth import fit_smooth


class Fit(NamedTuple):
    """A piece's network, with its curve, and its (n,) slopes at the curve's points.

    `work` is what proving it costs, if it is piecewise linear.
    """

    network: Network
    curve: Curve
    slopes: Array
    work: float = 0


def fit_pieces(cells: Sensitivity, share: float) -> dict[Form, Fit]:
    """Fit a plan's pieces to a share of the tolerance. Any too small to matter are left out."""
    plan, fits, best_fit = cells.plan, {}, functools.cache(_best_fit)
    gains = Gains(plan, cells.spans, share * cells.allowed, cells.least_sizes)
    for piece in plan.pieces:
        check_deadline()
        gain, (low, high) = gains.of[piece], plan.atoms.span(piece)
        tolerance = 1 / (len(plan.pieces) * gain.max()) if gain.any() else math.inf
        if high - low <= tolerance or not gain.any():
            continue
        argument, edges = plan.argument(piece), cells.edges(piece)
        # Tolerances are rounded down to a few values, so that equal pieces are fitted once.
        tolerance = 2 ** (math.floor(2 * math.log2(tolerance)) / 2) if tolerance > 0 else 0
        program, span = plan.program(piece, argument), plan.atoms.span(argument)
        fit = fits[piece] = best_fit(program, span, tolerance, plan.style)
        if sum({id(x): x.work for x in fits.values()}.values()) > KINKED.most_work:
            raise Obstacle(TOO_MANY_KINKS)
        starts = np.searchsorted(fit.curve.points, edges[:-1], "right") - 1
        largest = np.maximum.reduceat(np.maximum(fit.slopes[:-1], fit.slopes[1:]), starts)
        gain = gain * Slopes(edges, largest).on_cells(cells.spans[argument])[:, None]
        for i in np.flatnonzero(~np.isnan(cells.least_sizes)):
            if list(parts := plan.sources(result := plan.decomposition.results[i])) == [piece]:
                # A relative output that is this piece feels its slope over its size.
                shift = plan.atoms.span(result - piece * parts[piece])[0]
                sizes = np.abs(float(parts[piece]) * fit.curve.values + shift)
                slope = (fit.slopes / np.maximum(sizes, gains.sizes[:, i].min())).max()
                gain[:, i] = np.fmin(gain[:, i], gains.of[piece][:, i] * gains.sizes[:, i] * slope)
        gains.spread(argument, gain)
    return fits


def _best_fit(program: tuple[Step, ...], span: Span, tolerance: float, style: Style) -> Fit:
    curve = Curve(program, span, tolerance)
    enough = max(curve.tolerance, PIECES.closed_rounding * np.abs(curve.values).max())
    found: list[tuple[float, int, Network]] = []
    try:
        for network, is_closed in _candidates(curve, style):
            error = curve.error_of(network) / (enough if is_closed else curve.tolerance)
            neurons = sum(network.widths)
            cost = neurons + PIECES.layer_cost * len(network.widths)
            found.append((max(error, PIECES.near_enough), cost, network))
            if error <= 1 and is_closed and neurons <= PIECES.few_neurons:
                break
    except Obstacle:
        if not found:
            raise
    network = min(found, key=lambda option: option[:2])[2]
    slopes = np.nan_to_num(np.abs(network.jacobian(curve.points[:, None]))).ravel()
    if style.is_piecewise_linear:
        network = respelled(network, style.activation, curve.points)
        return Fit(network, curve, slopes, curve.chords() * sum(network.widths))
    return Fit(network, curve, slopes)


def _candidates(curve: Curve, style: Style) -> Iterator[tuple[Network, bool]]:
    """Yield networks for a curve, and whether each is a closed form."""
    if (network := closed_form(curve, style)) is not None:
        yield network, True
    has_kink = np.diff(curve.panels).min() < KINKED.kink_width * np.ptp(curve.span)
    if style.is_piecewise_linear or (
        style.may_mix and has_kink and curve.chords() < KINKED.few_chords
    ):
        yield from ((network, False) for network in kinked_fits(curve))
    if not style.is_piecewise_linear:
        yield shrunk(fit_smooth(curve, style), curve, style), False

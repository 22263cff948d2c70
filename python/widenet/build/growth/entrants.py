"""The networks that compete with one plain hidden layer, once that is seen to do badly.

Each suits a kind of target. Which kind this is shows soonest by letting all of them run a little.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.activations import TRAITS
from ...problem.chart import Chart
from ...problem.domain import possible_logs
from ...solvers.frames import Frame
from ...solvers.starts import plain_start, sum_start
from ...solvers.transforms import Link, Links
from ..coordinates import trial_errors
from ..request import Request
from .contender import Contender, Ground
from .deep import DENSE, SUMS, DeepContender
from .drawn import DrawnContender
from .policy import STEPS
from .shallow import ShallowContender
from .structure import find_structure


@dataclass(frozen=True)
class EntrantPolicy:
    # One has no slopes to train by, and the other overflows when composed.
    never_deep: tuple[str, ...] = "step", "exp"
    # Random neurons need a width that is exponential in the number of inputs that interact.
    most_drawn_inputs: int = 4
    # A start from sums has some neurons for each input, and for each output.
    most_summed_inputs: int = 50
    most_sums: int = 8
    # The two dense contenders. With few inputs, depth gains less and a proof is at stake.
    depths: tuple[int, int] = 4, 5
    depths_if_kinked: tuple[int, int] = 2, 3
    few_inputs: int = 3
    depths_with_few_inputs: tuple[int, int] = 3, 5
    # Their first layer has some neurons more than there are inputs, up to a limit, and the later
    # ones have a fixed number. Narrow layers learn faster, but a kinked neuron does less.
    extra_first: int = 3
    most_first: int = 24
    later: int = 8
    extra_if_kinked: int = 4
    # Logarithms turn products into sums, so they are tried on any axis whose ends have this ratio.
    log_ratio: float = 1.05


ENTRANTS = EntrantPolicy()


class Coordinates(NamedTuple):
    chart: Chart
    links: Links
    frame: Frame


def can_deepen(request: Request) -> bool:
    """Return whether deep networks were asked for, or are ours to choose and can be trained."""
    return request.depth != 1 and bool(
        request.depth or request.activation not in ENTRANTS.never_deep
    )


def _suits_drawing(request: Request, frame: Frame) -> bool:
    samples = request.samples
    together = frame.dimension if frame.links is None else frame.links.sum(axis=1).max()
    spans = np.ptp(samples.values, axis=0) / samples.sizes.max(axis=0)
    is_precise = bool((request.aims() < STEPS.precise * spans).any())
    is_smooth = not TRAITS[request.activation].piecewise_linear
    return is_precise and is_smooth and 1 < together <= ENTRANTS.most_drawn_inputs


def entrants(ground: Ground, first: ShallowContender) -> Iterator[Contender]:
    """Yield the rivals of the first contender, or those of the depth that was asked for."""
    request, plain = ground.request, Coordinates(first.chart, first.links, first.frame)
    if request.depth in (None, 1) and _suits_drawing(request, first.frame):
        yield DrawnContender(ground, *plain).begin_beside(first)
    if not can_deepen(request):
        return
    best = in_logs = plain
    if request.may_add_layers:
        # Ramps follow waves only one crest at a time.
        yield ShallowContender(ground, *plain, "sin").begin_beside(first)
        best, in_logs, simplest = _logarithmic(request, plain)
        if simplest is not plain:
            yield ShallowContender(ground, *simplest).begin_beside(first)

    activation, most, inputs = request.activation, first.most_neurons, first.frame.dimension
    if inputs <= ENTRANTS.most_summed_inputs and len(first.links.kinds) <= ENTRANTS.most_sums:
        for form, is_rotated in _sums(request, inputs):
            start = functools.partial(sum_start, form, is_rotated)
            contender = DeepContender(ground, *plain).begin(start, SUMS)
            if contender.fit.weights.neurons <= most:
                yield contender
    depths = ENTRANTS.depths_with_few_inputs if inputs <= ENTRANTS.few_inputs else ENTRANTS.depths
    depths = ENTRANTS.depths_if_kinked if TRAITS[activation].piecewise_linear else depths
    for depth, coordinates in zip(depths, (best, in_logs), strict=True):
        if (depth := request.depth or depth) <= most:
            widths = first_widths(activation, coordinates.frame.dimension, depth, most)
            start = functools.partial(plain_start, activation, widths, request.rng)
            yield DeepContender(ground, *coordinates).begin(start, DENSE)


def _sums(request: Request, inputs: int) -> Iterator[tuple[tuple[str, ...], bool]]:
    """Yield the activations of each start from a sum, and whether its terms are rotated."""
    activation, depth = request.activation, request.depth or 3
    if depth > 3:
        return
    yield (activation,) * depth, False
    if request.may_add_layers:  # A function of a quadratic, and a sum of Gaussians.
        yield ("square", activation), False
        yield ("square", "exp"), False
    if inputs > 1:
        yield (
            ("square" if request.may_add_layers else activation, *[activation] * (depth - 1)),
            True,
        )


def _logarithmic(request: Request, plain: Coordinates) -> tuple[Coordinates, ...]:
    """Return the best coordinates by trial, those with log inputs, and those for one layer.

    The last have log outputs if they can, which make a product of terms or a power law simple.
    """
    charts, options = _charts(request, plain.chart), _links(request, plain.links)
    pairs = [(chart, links) for links in options for chart in charts]
    if len(pairs) == 1:
        return plain, plain, plain
    errors = [trial_errors(request, *pair).max() for pair in pairs]
    last = len(pairs) - len(charts)
    chosen = int(np.argmin(errors)), len(charts) - 1, last + int(np.argmin(errors[last:]))
    found = {
        k: Coordinates(*pairs[k], find_structure(request, *pairs[k]))
        for k in sorted({*chosen} - {0})
    }
    return tuple(found.get(k, plain) for k in chosen)


def first_widths(activation: str, inputs: int, depth: int, most: int) -> list[int]:
    extra = ENTRANTS.extra_if_kinked * TRAITS[activation].piecewise_linear
    first = min(inputs + ENTRANTS.extra_first, ENTRANTS.most_first) + extra
    later = min(first + 1, ENTRANTS.later + extra)
    widths = np.array([first] + [later] * (depth - 1))
    share = min((most - depth) / (widths.sum() - depth), 1)
    return [1 + int(share * (width - 1)) for width in widths]


def _charts(request: Request, chart: Chart) -> list[Chart]:
    """Return the chart, and one with logarithms of all positive axes if that differs."""
    domain = request.samples.target.domain
    axes = {*chart.log_axes, *possible_logs(domain, ENTRANTS.log_ratio)}
    return [chart] + [Chart(domain, axes)] * (axes != set(chart.log_axes))


def _links(request: Request, links: Links) -> list[Links]:
    """Return the links, and others with logarithms of all outputs of one sign if those differ."""
    values, outputs = request.samples.values, len(links.kinds)
    is_new = links.are(Link.IDENTITY) & ((values > 0).all(axis=0) | (values < 0).all(axis=0))
    logs = Links.logarithmic(values, np.zeros(outputs))
    return [links] + [logs.mixed(is_new, links)] * bool(is_new.any())

"""Choosing the ranges that are worth branch and bound: those where intervals lose a correlation."""

import math
from collections.abc import Iterable

import numpy as np

from ...core.arguments import Array, Bounds
from ...core.deadline import check_deadline
from ...problem.domain import corners, from_unit
from ...tracing.evaluation import evaluate, value_of
from ...tracing.graph import Step
from ...verify.composed.ranges import Ranges, Span, is_bounded
from ...verify.falsification import scatter
from .policy import RANGES

# These need a sign of their last operand.
_PARTIAL = "log", "log1p", "power", "divide"


def values_of(steps: list[Step], places: Iterable[int], points: Array) -> list[Array]:
    """Return some steps' (n,) values at (n, d) points."""
    values: list[Array] = []
    with np.errstate(all="ignore"):
        for step in steps:
            values.append(value_of(step, values, points))
    return [np.broadcast_to(values[i], len(points)) for i in places]


def enclose_steps(ranges: Ranges, rng: np.random.Generator) -> None:
    """Give every step a span."""
    steps, arguments, needs_sign = ranges.steps, set(ranges.results), set()
    for operation, operands, _ in steps:
        varying = [i for i in operands if steps[i].operation != "constant"]
        is_scaling = operation == "multiply" and len(varying) < 2
        if operation not in ("add", "subtract") and not is_scaling:
            arguments.update(varying)
        else:  # A product's range is that of the exponential which makes it.
            arguments.update(i for i in varying if steps[i].operation in ("multiply", "divide"))
        if operation in _PARTIAL:
            needs_sign.add(operands[-1])
    # For each step, its inputs as bits, and whether its span may be loose.
    inputs: list[int] = []
    is_loose: list[bool] = []
    for index, (operation, operands, value) in enumerate(steps):
        check_deadline()
        ranges.advance()
        bits, loose = 1 << int(value) if operation == "input" else 0, False
        for operand in operands:
            loose |= is_loose[operand] or bool(bits & inputs[operand])
            bits |= inputs[operand]
        inputs.append(bits)
        is_loose.append(loose and index not in arguments)
        if loose and index in arguments:
            is_loose[index] = not _tighten(ranges, index, index in needs_sign, rng)


def _tighten(ranges: Ranges, index: int, needs_sign: bool, rng: np.random.Generator) -> bool:
    """Work on one span, and return whether it is now tight."""
    span = ranges.spans[index]
    is_vital = not is_bounded(span) or (needs_sign and span[0] <= 0 <= span[1])
    if ranges.seconds > RANGES.all_seconds + is_vital * RANGES.sign_seconds * RANGES.tries:
        return False
    steps, box = ranges.part(index)
    ranges.seconds += RANGES.step_seconds * len(steps)
    count = int(np.clip(RANGES.values // len(steps), *RANGES.points))
    values = evaluate(steps, -1, _scattered(count, box, rng))
    low, high = float(values.min()), float(values.max())
    share = 1 if len(box) <= RANGES.few_inputs else RANGES.many_inputs_share
    for keeps_sign in False, True:
        for _ in range(RANGES.tries):
            goal, span = _goal(low, high, keeps_sign), ranges.spans[index]
            if not 0 < goal[1] - goal[0] < math.inf:
                return False
            if goal[0] <= span[0] and span[1] <= goal[1]:
                break
            seconds = RANGES.sign_seconds if is_vital and keeps_sign else RANGES.seconds
            if (witness := ranges.tighten(index, goal, share * seconds)) is None:
                break
            found = float(evaluate(steps, -1, witness[None])[0])
            low, high = min(low, found), max(high, found)
    goal, span = _goal(low, high, True), ranges.spans[index]
    return goal[0] <= span[0] and span[1] <= goal[1]


def _goal(low: float, high: float, keeps_sign: bool) -> Span:
    excess = RANGES.excess * (high - low)
    least = RANGES.least_share * low if keeps_sign and low > 0 else -math.inf
    most = RANGES.least_share * high if keeps_sign and high < 0 else math.inf
    return max(low - excess, least), min(high + excess, most)


def _scattered(count: int, box: Bounds, rng: np.random.Generator) -> Array:
    return from_unit(scatter(count, len(box), rng), *corners(box))

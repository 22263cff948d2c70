"""A function of one variable, cut into panels on which it is nearly a polynomial."""

import math
from collections.abc import Sequence

import numpy as np

from ...core.arguments import Array
from ...core.network import Network
from ...tracing.evaluation import evaluate
from ...tracing.graph import Step
from ...verify.composed.obstacle import Obstacle
from ...verify.composed.ranges import Span, formula_of
from .policy import PIECES


class Curve:
    """Taylor models choose the panels, so no feature is too narrow to be seen. Raises Obstacle.

    Attributes:
        tolerance: the one given, or the least that rounding leaves any sense in.
        panels: (k, 2), in order. They come from halving, and neighbours differ by a factor of 2.
        parents: (k - 1, 2), all that were halved.
        points, values: (n,), in order, with some in each panel.
    """

    def __init__(self, steps: Sequence[Step], span: Span, tolerance: float) -> None:
        self.steps, self.span = list(steps), span
        self._inclusion = formula_of(steps, 1, [len(steps) - 1]).inclusion
        enclosures = self._inclusion.at_points(np.linspace(*span, PIECES.panel_points)[:, None])
        rounding = np.ptp(enclosures, axis=-1).max() + math.ulp(np.abs(enclosures).max())
        if not rounding < math.inf:
            raise Obstacle("a piece of f may be undefined or unbounded on its range")
        self.tolerance = max(tolerance, PIECES.roundings * float(rounding))
        self.panels, self.parents = (np.reshape(x, (-1, 2)) for x in self._halve())
        # Chebyshev points, less the last of each panel, which is the first of the next.
        count = max(PIECES.panel_points, PIECES.fewest_points // len(self.panels))
        shares = np.sin(np.linspace(0, np.pi / 2, count, endpoint=False)) ** 2
        inner = self.panels[:, :1] + np.diff(self.panels) * shares
        self.points = np.unique(np.append(inner, span[1]))
        self.values = self(self.points)
        if not np.isfinite(self.values).all():
            raise Obstacle("a piece of f may be undefined or unbounded on its range")

    def __call__(self, t: Array) -> Array:
        return evaluate(self.steps, -1, t[:, None])

    def chords(self) -> float:
        """Return about how many straight pieces follow it to its tolerance."""
        gaps = self(self.points[:-1] / 2 + self.points[1:] / 2) - np.convolve(
            self.values, [0.5, 0.5], "valid"
        )
        return float(np.sqrt(np.abs(gaps) / self.tolerance).sum())

    def error_of(self, network: Network) -> float:
        """Return a network's largest error at the points."""
        errors = np.abs(network(self.points[:, None])[:, 0] - self.values)
        return float(np.nan_to_num(errors, nan=math.inf).max())

    def _halve(self) -> tuple[list[Span], list[Span]]:
        finest = math.ldexp(self.span[1] - self.span[0], -PIECES.most_halvings)
        panels: list[Span] = []
        parents: list[Span] = []
        pending = [self.span]
        while pending:
            low, high = panel = pending.pop()
            middle = low / 2 + high / 2
            # A kink on the very edge of a panel must count too.
            beyond = PIECES.overlap * (high - low)
            wider = max(low - beyond, self.span[0]), min(high + beyond, self.span[1])
            (model,) = self._inclusion.models([wider], PIECES.order)["outputs"]
            remainder, is_defined = model[1], model[4]
            can_halve = low < middle < high and high - low > finest
            before = panels[-1][1] - panels[-1][0] if panels else high - low
            if is_defined and remainder <= self.tolerance:
                # Halves differ by powers of 2, so a ratio above 3 is one of 4 or more.
                if before > 3 * (high - low):
                    pending.append(panel)
                    low, high = panel = panels.pop()
                    middle = low / 2 + high / 2
                elif high - low <= 3 * before or not can_halve:
                    panels.append(panel)
                    continue
            elif not can_halve:
                fault = "jumps, or is too steep," if is_defined else "may be undefined or unbounded"
                raise Obstacle(f"a piece of f {fault} within its range")
            if len(parents) == PIECES.most_panels:
                raise Obstacle("a piece of f has too many features to follow")
            parents.append(panel)
            pending += [(middle, high), (low, middle)]
        return panels, parents

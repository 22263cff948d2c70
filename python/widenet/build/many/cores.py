"""One part of a target, with a few inputs, fitted as a target of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...assess import margins
from ...assess.proofs import Prover
from ...core.arguments import Array
from ...core.network import Network
from ...problem.approximation import ToleranceError
from ...problem.calls import Calls
from ...problem.domain import Domain
from ...problem.reader import CallsSpent
from ...problem.sampler import Sampler
from ...problem.target import Target
from ...problem.tolerance import Tolerance
from ..growth.growth import Growth
from ..interim import Interim
from ..request import Request

# With fewer calls than this for each input, a part cannot be both fitted and measured.
_FEWEST_CALLS = 50


class _PartTarget(Target):
    """A function on some part of [-1, 1]^k. A call from outside answers for a point inside."""

    def __init__(
        self,
        answer: Callable[[Array], Calls],
        shape: tuple[int, int],
        inward: Callable[[Array], Array] | None,
    ) -> None:
        super().__init__(lambda points: points, Domain([(-1, 1)] * shape[0]), True)
        self._answer, self._inward, self.value_shape = answer, inward, shape[1:]

    def sample(self, points: Array) -> Calls:
        self.calls += len(points)
        return self._answer(self.nearest(points))

    def probes(self, unit: Array, rng: np.random.Generator) -> Array:
        points = self.from_unit(unit)
        return self._inward(points) if self._inward else points


class Core:
    """A part that is worth the whole method for few inputs.

    Args:
        answer: takes (n, k) points of [-1, 1]^k, and gives points near them and their values.
        shape: k and m.
        width_share, call_share: the most of the neurons, and of the calls left, that it may take.
        inward: maps the cube onto the part of it that has values, roughly.

    Attributes:
        errors: (m,), the largest that a search found.
        is_stuck: whether the last goal was out of reach.
    """

    def __init__(
        self,
        request: Request,
        answer: Callable[[Array], Calls],
        shape: tuple[int, int],
        width_share: float,
        call_share: float,
        inward: Callable[[Array], Array] | None = None,
    ) -> None:
        self._request, self._width_share, self._call_share = request, width_share, call_share
        self._samples = Sampler(_PartTarget(answer, shape, inward))
        self.errors, self.is_stuck = np.full(shape[1], np.inf), False

    def fit(self, goal: Array) -> None:
        if (self.errors <= goal).all():
            return
        outer, samples, k = self._request, self._samples, self._samples.target.dimension
        if (calls := self._call_share * outer.samples.calls_left) < _FEWEST_CALLS * k:
            raise CallsSpent
        margin = margins.margin_for(margins.SEARCH, k)
        samples.max_calls = samples.target.calls + float(np.floor(calls))
        samples.tolerance = Tolerance(tuple((margin * goal).tolist()))
        request = replace(
            outer,
            samples=samples,
            tolerance=samples.tolerance,
            prover=Prover(samples, False),
            max_width=outer.max_width and max(int(self._width_share * outer.max_width), 1),
            interim=Interim(samples),
            may_add_layers=False,
            derivatives=None,
        )
        try:
            model, self.is_stuck = Growth(request).run(), False
        except ToleranceError as error:
            if error.best is None or error.best.domain != samples.target.domain:  # It is f's own.
                raise
            model, self.is_stuck = error.best, True
        self._network, self.errors = model.network, np.asarray(model.errors) / margin

    def learn(self, points: Array) -> None:
        """Take in some (n, k) points."""
        self._samples.max_calls += len(points)
        self._samples.add(points)
        self.errors = np.maximum(self.errors, self._samples.errors(self._network).max(axis=0))

    def network(self) -> Network:
        """Return the network of its own k inputs."""
        return self._network.astype(np.float64)

    def worst(self) -> Array:
        """Return (2, m, k), the points where each output's error is highest, and lowest."""
        residuals = self._samples.residuals(self._network)
        points: Array = self._samples.points[[residuals.argmax(axis=0), residuals.argmin(axis=0)]]
        return points

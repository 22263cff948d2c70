"""Recording a target as a formula, and checking the record against the target's own values."""

import contextlib
import pickle
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..core.arguments import Array, Bounds, spell_point
from ..core.extension import native
from ..core.network import Network
from .evaluation import enclosure
from .graph import Graph, Step, Untraceable
from .networks import called_inclusion
from .symbolic import Symbolic
from .watching.watcher import Watcher

_CHECKED_POINTS = 300
# The most points that tracing adds to a target's calls: two symbolic batches and a real point.
TRACED_POINTS = 8


class Traceable(Protocol):
    """A user's function of points. Tracing adds the points that it uses to `calls`."""

    calls: int
    vectorized: bool
    error_modes: Any

    @property
    def example(self) -> Array:
        """A (d,) point at which it may be called."""

    def apply(self, points: Any) -> Any:
        """Return what it does, unchecked, for (n, d) points or one (d,) point."""


@dataclass(frozen=True)
class Guard:
    """A condition without which a formula is not its target, such as a check of the input.

    Attributes:
        truth: its one output is 1 where the condition holds, and 0 elsewhere.
        failure: what the target does elsewhere, to follow "f" in a sentence.
    """

    truth: "Formula"
    failure: str


@dataclass(frozen=True)
class Formula:
    """A target as a function of real numbers, wherever all of its `guards` hold.

    Nothing is proved about the target until `verify.proof.prove_guards` has proved those.
    """

    steps: list[Step]
    networks: list[Network]
    outputs: int
    inclusion: native.InclusionFunction
    results: list[int] = field(default_factory=lambda: [-1])  # The step that gives each output.
    guards: tuple[Guard, ...] = ()

    def open_guards(self, box: Bounds) -> list[Guard]:
        """Return the guards that interval arithmetic on the whole box does not prove."""
        return [x for x in self.guards if enclosure(x.truth.inclusion, box) != (1, 1)]

    def check(self, points: Array, values: Array, tolerances: Array) -> None:
        """Raise Untraceable unless this agrees with the target's (n, m) values at the points.

        `tolerances` are absolute, and are (m,) or (n, m).
        """
        rows = np.linspace(0, len(points) - 1, min(len(points), _CHECKED_POINTS)).astype(int)
        if self.outputs != values.shape[1]:
            raise Untraceable("its formula has another number of outputs")
        low, high = np.moveaxis(self.inclusion.at_points(points[rows]), -1, 0)
        allowed = np.broadcast_to(tolerances, values.shape)[rows]
        # The target rounds, and may do so more than the enclosure does.
        with np.errstate(over="ignore", invalid="ignore"):
            slack = 8 * (high - low) + 1e-13 * np.abs(values).max(axis=0) + 1e-3 * allowed
            wrong = ((values[rows] < low - slack) | (values[rows] > high + slack)).any(axis=1)
        if wrong.any():
            place = spell_point(points[rows[wrong.argmax()]])
            raise Untraceable(f"its formula disagrees with its value at {place}")


def trace(target: Traceable) -> Formula:
    """Call the target with symbolic points. Raises Untraceable, which says why.

    A call with one real point follows, and then a second symbolic one, of another size. Their
    formulas, and what the target's code reads and decides in them, show up any dependence on the
    type or number of the points, and hidden state.
    """
    d = len(target.example)
    # Three rows have a first, a last and an interior. A square batch could pass for its transpose.
    first, second = [n for n in (3, 2, 4) if n != d][:2] if target.vectorized else (1, 1)
    watcher = Watcher(target.error_modes)
    steps, places, networks = _record(target, first, watcher)
    inclusions = [called_inclusion(network) for network in networks]
    _call_with_numbers(target, watcher)
    new_steps, new_places, new_networks = _record(target, second, watcher)
    if (new_steps, new_places) != (steps, places) or not all(map(_equal, networks, new_networks)):
        raise Untraceable("its formula changes between calls, or with the number of points")
    if objection := watcher.objection():
        raise Untraceable(objection)
    inclusion = native.formula_inclusion(d, steps, places, inclusions)
    return Formula(steps, networks, len(places), inclusion, places)


def _equal(a: Network, b: Network) -> bool:
    """A function may build its networks anew in each call. A compact one pickles as its form."""
    return a is b or pickle.dumps(a) == pickle.dumps(b)


def _call_with_numbers(target: Traceable, watcher: Watcher) -> None:
    centre = target.example[None]
    target.calls += 1
    try:
        watcher.call(target.apply, centre if target.vectorized else centre[0])
    except Exception as error:
        raise Untraceable(
            f"it raises {error!r} on the one point {spell_point(centre[0])}"
        ) from None


def _record(
    target: Traceable, n: int, watcher: Watcher
) -> tuple[list[Step], list[int], list[Network]]:
    """Return the steps that each of `n` points takes, the places of its results, and networks."""
    d = len(target.example)
    graph = Graph(n)
    inputs = [graph.node("input", value=i) for i in range(n * d)]
    points = Symbolic(graph, inputs).reshape((n, d) if target.vectorized else d)
    target.calls += n
    try:
        results = points._lift(watcher.call(target.apply, points))
    except Exception as error:
        raise Untraceable(graph.failure or f"it raises {error!r} on symbolic values") from None
    graph.failure = graph.failure or watcher.failure
    if graph.failure is None:
        if results.ndim > 1 + target.vectorized or (
            target.vectorized and results.shape[:1] != (n,)
        ):
            raise Untraceable(f"it returns shape {results.shape} on symbolic values")
        with contextlib.suppress(Untraceable):  # The graph keeps the reason.
            programs = [
                graph.program([graph.lift(node) for node in row], i * d)
                for i, row in enumerate(results.reshape(n, -1))
            ]
    if graph.failure is not None:
        raise Untraceable(graph.failure)
    steps, places = programs[0]
    if any(program != programs[0] for program in programs) or any(
        step.operation == "input" and step.value >= d for step in steps
    ):
        raise Untraceable("its value at a point depends on the other points, or is random")
    return steps, places, graph.networks

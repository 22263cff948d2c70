"""Calling f along each way through its branches, and joining the ways into one formula.

This is dynamic symbolic execution: f is run again for each path, with the answers of an earlier
run up to a fork, and the other answer there. A path that raises or cannot be traced is not part of
the formula, so a guard says that no point takes it.
"""

import contextlib
import functools
import inspect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ..core.arguments import Array, Bounds, spell_point
from . import advice
from .budget import Budget
from .decisions import Decisions, Path, answer_on
from .error_modes import ErrorModes
from .graph import Graph, Node, Untraceable
from .places import spell_place, stack_of, uses_torch
from .point import PointGraph
from .rules import NUMPY_RULES
from .substitutes import Substitutes
from .symbolic import Symbolic
from .watching.record import Site
from .watching.watcher import Codebook, Watcher


@dataclass(frozen=True)
class PathPolicy:
    """Limits that keep tracing to a few seconds."""

    # Each path of a function of one point is called twice.
    paths: int = 256
    # The paths of a function of a batch are also called in pairs, one for each row.
    batch_paths: int = 32
    # On one path. A loop that runs until it converges forks for ever, at a quadratic cost.
    forks: int = 40


POLICY = PathPolicy()
# These are found in what f returns, so they name the line that returns it.
_OTHER_POINTS = "its value at a point depends on the other points, or is random{}. " + advice.ROWS
_CHANGES = "its formula changes between calls, or with the number of points{}. " + advice.STATE


class Traceable(Protocol):
    """A user's function of points. Tracing adds the points that it uses to `calls`."""

    calls: int
    vectorized: bool
    error_modes: Any

    @property
    def domain(self) -> Bounds:
        """The box that holds the points."""

    @property
    def example(self) -> Array:
        """A (d,) point at which it may be called."""

    def apply(self, points: Any, through: Callable[[Any], Any] | None = None) -> Any:
        """Return what it does, unchecked, for (n, d) points or one (d,) point.

        If `through` is given, that is applied to the user's function first.
        """


class _Promoted(Exception):
    """More of f's arrays have become symbolic, so every path must be recorded again."""


class _Spent(Untraceable):
    """A limit on all the calls together, which no guard can stand in for."""


class Exploration:
    """The calls that trace one function. `most_calls` limits the points that they may use."""

    def __init__(self, target: Traceable, most_calls: float, budget: Budget) -> None:
        self._target, self._last_call = target, target.calls + most_calls
        self.point = PointGraph(target.domain, target.example, budget)
        self.error_modes = ErrorModes(target.error_modes)
        self.shared: Graph = self.point.graph
        self.is_over = False
        self.settled, self.at_example = self.point.settled, self.point.at_example
        self._substitutes = Substitutes()
        self._codebook = Codebook(self._substitutes, budget)
        self._most_paths = POLICY.batch_paths if target.vectorized else POLICY.paths
        self._script: list[tuple[Node, bool]] = []
        self._first_fork, self._recording = "", self.shared
        # Three rows have a first, a last and an interior. A square batch could pass for its
        # transpose.
        sizes = [n for n in (3, 2, 4) if n != len(target.domain)][:2]
        self._sizes = sizes if target.vectorized else [1, 1]

    def run(self) -> tuple[list[Node], dict[str, Node]]:
        """Return the results, and for each thing that f may do instead, a truth that bars it."""
        try:
            while True:
                with contextlib.suppress(_Promoted):
                    paths = self._explore()
                    self._confirm({watcher: x for watcher, x in paths.items() if not x.failure})
                    return _joined(list(paths.values()), 0)
        finally:
            self.is_over = True

    def fork(self, path: Path, condition: Node) -> bool:
        self._first_fork = self._first_fork or self._recording.place()
        if (depth := len(path.forks)) >= POLICY.forks:
            raise self._too_many_paths()
        if depth < len(self._script):
            answer = self._script[depth][1]
        else:
            answer = self.at_example([condition])[0] == 1
        path.forks.append((condition, answer))
        return answer

    def _too_many_paths(self) -> _Spent:
        return _Spent(
            f"it has too many paths to follow, which begin{self._first_fork[1:]}. {advice.BRANCHES}"
        )

    def _explore(self) -> dict[Watcher, Path]:
        """Return every path, with the watcher of its calls. The example takes the first."""
        paths: dict[Watcher, Path] = {}
        scripts: list[list[tuple[Node, bool]]] = [[]]
        while scripts:
            self._script = script = scripts.pop()
            path, watcher = Path(), Watcher(self.error_modes, self._codebook)
            try:
                n = min(self._sizes) if paths else self._sizes[0]
                path.results = self._call([path] * n, watcher, explores=True)[0]
                _check_constants(path.results, watcher.exit)
            except Untraceable as error:
                if not paths or isinstance(error, _Spent):
                    raise
                path.failure = f"takes a branch on which {error}"
            if path.forks[: len(script)] != script:
                raise Untraceable(_CHANGES.format(watcher.exit))
            paths[watcher] = path
            for depth, (condition, answer) in list(enumerate(path.forks))[len(script) :]:
                scripts.append([*path.forks[:depth], (condition, not answer)])
            if len(paths) + len(scripts) > self._most_paths:
                raise self._too_many_paths()
        return paths

    def _confirm(self, paths: dict[Watcher, Path]) -> None:
        """Call each path again with another number of rows, and then with rows of other paths.

        The formulas, and what f's code reads and decides, show up any dependence on the type or
        number of the points, on the other rows, and on hidden state.
        """
        first = next(iter(paths))
        self._call_with_numbers(first)
        for watcher, path in paths.items():
            self._repeat(
                [path] * (self._sizes[1] if watcher is first else max(self._sizes)), watcher
            )
            _raise_any(watcher.objection() if watcher is first else watcher.objection(first))
        if len(paths) == 1 or not self._target.vectorized:
            return
        seen, every = set().union(*(watcher.path for watcher in paths)), list(paths.values())
        for a, b in itertools.permutations(every, 2):
            self._confirm_mixture([a, b], first, seen)
        self._confirm_mixture(every + every[-2::-1], first, None)

    def _confirm_mixture(self, rows: list[Path], first: Watcher, seen: set[Site] | None) -> None:
        """Call a batch of different paths, and a longer one unless it takes only `seen` sides."""
        watcher = Watcher(self.error_modes, self._codebook)
        for batch in rows, 2 * rows:
            self._repeat(batch + batch[-1:] * (len(batch) == self.point.inputs), watcher)
            if seen is not None and watcher.path <= seen and batch is rows:
                return
        _raise_any(watcher.objection(first))

    def _repeat(self, paths: list[Path], watcher: Watcher) -> None:
        is_mixed = any(path is not paths[0] for path in paths)
        for path, results in zip(paths, self._call(paths, watcher, explores=False), strict=True):
            if results != path.results:
                raise Untraceable(
                    f"a branch{self._first_fork}, makes one point's value depend on the others. "
                    f"{advice.ROWS}"
                    if is_mixed
                    else _CHANGES.format(watcher.exit)
                )

    def _spend(self, points: int) -> None:
        if self._target.calls + points > self._last_call:
            raise _Spent("max_calls leaves too few calls for that")
        if objection := self.shared.budget.objection():
            raise _Spent(objection)
        self._target.calls += points

    def _call_with_numbers(self, watcher: Watcher) -> None:
        target, centre = self._target, self._target.example[None]
        self._spend(1)
        try:
            watcher.call(target.apply, centre if target.vectorized else centre[0])
        except Exception as error:
            _raise_any(watcher.failure)
            raise Untraceable(
                f"it raises {error!r} on the one point {spell_point(centre[0])}"
                f"{spell_place(stack_of(error))}"
            ) from None

    def _call(self, paths: list[Path], watcher: Watcher, explores: bool) -> list[list[Node]]:
        """Call f with a row for each path, and return each row's results in the shared graph."""
        target, n, d = self._target, len(paths), self.point.inputs
        self._spend(n)
        decisions = Decisions(self, paths, d, explores, watcher.demand)
        graph = self._recording = decisions.graph
        inputs = [graph.node("input", value=i) for i in range(n * d)]
        points = Symbolic(graph, inputs).reshape((n, d) if target.vectorized else d)
        results = self._results(points, watcher)
        if results.ndim > 1 + target.vectorized or (
            target.vectorized and results.shape[:1] != (n,)
        ):
            raise Untraceable(f"it returns shape {results.shape} on symbolic values{watcher.exit}")
        rows = []
        for row, (path, nodes) in enumerate(zip(paths, results.reshape(n, -1), strict=True)):
            if (twins := decisions.twins(list(nodes), row)) is None:
                raise Untraceable(_OTHER_POINTS.format(watcher.exit))
            rows.append(_simplified(twins, path) if path.answers else twins)
        if all(path is paths[0] for path in paths):
            if any(row != rows[0] for row in rows):
                raise Untraceable(_OTHER_POINTS.format(watcher.exit))
            # A test that skips some rows, as `if x[0] > 0` does, speaks for the others.
            if any(asked != paths[0].answers.keys() for asked in decisions.asked):
                place = self._first_fork or watcher.exit
                raise Untraceable(
                    f"it tests some points of a batch and not others{place}. {advice.ROWS}"
                )
        return rows

    def _results(self, points: Symbolic, watcher: Watcher) -> Array:
        graph, substitutes = points._graph, self._substitutes
        graph.written_array, graph.entry = watcher.subscripted, inspect.currentframe()
        substitutes.locate = watcher.locate
        substitutes.begin(graph)
        failure = None
        try:
            call = functools.partial(self._target.apply, through=substitutes.__matmul__)
            returned = watcher.call(call, points)
            graph.exit = watcher.exit
            results = points._lift(returned)
            for node in results.flat:
                graph.lift(node)  # It may be from an earlier call.
        except _Spent:
            raise
        except (Exception, SystemExit) as error:
            stack = stack_of(error)
            failure = f"it raises {error!r} on symbolic values{spell_place(stack)}. " + (
                advice.TORCH if uses_torch(stack) else advice.LISTED
            )
        finally:
            is_promoted = graph.written is not None and substitutes.promote(graph.written)
            substitutes.begin(None)
            graph.entry = None
        if is_promoted:
            raise _Promoted
        if watcher.failure and (not graph.failure or graph.budget.objection()):
            raise _Spent(watcher.failure)
        _raise_any(graph.failure or failure)
        self.shared.floor_place = self.shared.floor_place or graph.floor_place
        return results


def _check_constants(results: list[Node], place: str) -> None:
    for node in results and results[0].graph.needed(results):
        if not math.isfinite(node.constant or 0):
            raise Untraceable(f"it uses the constant {node.constant}{place}. {advice.CONSTANT}")


def _raise_any(objection: str | None) -> None:
    if objection:
        raise Untraceable(objection)


def _simplified(results: list[Node], path: Path) -> list[Node]:
    """Return results without the choices that a path has answered, as after `if mask.any()`."""

    def chosen(node: Node) -> Node:
        if operands := node.operands_of("choose"):
            answer = answer_on(path, operands[0])
            return node if answer is None else operands[2 - answer]
        return node

    return results[0].graph.rebuilt(results, chosen) if results else results


def _joined(paths: list[Path], depth: int) -> tuple[list[Node], dict[str, Node]]:
    """Return the results and guards of all the paths that share their first forks."""
    if len(paths[0].forks) == depth:
        (path,) = paths
        if path.failure:
            return [], {path.failure: path.forks[0][0].graph.lift(0)}
        every = functools.partial(functools.reduce, NUMPY_RULES["minimum"])
        return path.results, {failure: every(truths) for failure, truths in path.truths().items()}
    condition = paths[0].forks[depth][0]
    (a, if_true), (b, if_false) = (
        _joined([path for path in paths if path.forks[depth][1] == side], depth + 1)
        for side in (True, False)
    )
    if a and b and len(a) != len(b):
        raise Untraceable("its branches return different numbers of outputs")

    def choice(x: Node, y: Node) -> Node:
        return x if x is y else condition.apply("choose", x, y)

    true = condition.graph.lift(1)
    guards = {x: choice(if_true.get(x, true), if_false.get(x, true)) for x in if_true | if_false}
    if a == b:  # The formula forgets the test, but at NaN both x < y and x >= y are false.
        failure = "compares a value that is undefined"
        guards[failure] = guards.get(failure, true).apply(
            "minimum", NUMPY_RULES["isfinite"](condition)
        )
    return list(map(choice, a, b)) if a and b else a or b, guards

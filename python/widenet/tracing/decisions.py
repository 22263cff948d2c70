"""Answering `if` for one call of f, and reading that call's batch as formulas of one point.

Each row of the batch is given a `Path`, which answers the comparisons that f makes of that row. A
test of the whole batch, such as `np.any(x < 0)`, is taken apart into those of its rows. Every node
that depends on one row has a twin in a graph of one point, which all the calls share, so rows and
calls are compared by the identity of their twins.
"""

from __future__ import annotations

import functools
import math
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ..core.network import Network
from . import advice
from .error_modes import ErrorModes
from .graph import Graph, Node, Step
from .rules import NUMPY_RULES

# In place of a row, for nodes that depend on none, and on several.
_NO_ROW, _MANY_ROWS = -1, -2
# The answer of one operand that settles each of these.
_DECISIVE = {"maximum": True, "minimum": False, "multiply": False}
_at_least = NUMPY_RULES["greater_equal"]
# The operations in which finite operands, or infinite ones, can cause a floating-point error.
_FALLIBLE = {
    *("add", "subtract", "multiply", "square", "divide", "power"),
    *("exp", "expm1", "log", "log1p", "sin", "cos"),
}
_NUMPY_RAISES = "meets a floating-point error, for which np.errstate or a warning raises"


@dataclass
class Path:
    """One way through f, for one point. Conditions are nodes of the shared graph.

    Attributes:
        forks: the conditions that could go either way, in order, with the way that each went.
        answers: those, and all the other conditions that were asked.
        demands: for each thing that f does if they fail, the truths that must hold on this path.
        error_free: the truths without which numpy raises for a floating-point error.
        results: what f returns.
        failure: what f does instead of returning a formula.
    """

    forks: list[tuple[Node, bool]] = field(default_factory=list)
    answers: dict[Node, bool] = field(default_factory=dict)
    demands: dict[str, list[Node]] = field(default_factory=dict)
    error_free: dict[Node, None] = field(default_factory=dict)
    results: list[Node] = field(default_factory=list)
    failure: str | None = None

    def truths(self) -> dict[str, list[Node]]:
        """Return all that must hold on this path, by what f does otherwise."""
        return self.demands | ({_NUMPY_RAISES: list(self.error_free)} if self.error_free else {})


class Demand(NamedTuple):
    """The only answer with which f carries on, and what it does otherwise."""

    answer: bool
    failure: str


class Oracle(Protocol):
    """What the calls of one function share."""

    shared: Graph
    is_over: bool
    error_modes: ErrorModes

    def settled(self, condition: Node) -> bool | None:
        """Return the answer, if it is the same on the whole box."""

    def fork(self, path: Path, condition: Node) -> bool:
        """Choose an answer, and add it to the path's forks."""

    def at_example(self, nodes: list[Node]) -> list[float]: ...


class Decisions:
    """The answers in one call.

    Args:
        paths: one for each row.
        explores: whether new conditions are added to the path, which then serves every row.
        demand: says whether the running instruction is a test of which one side only raises.

    Attributes:
        asked: the conditions that were asked of each row.
        written: for a call that failed by writing a symbol into a real array, that array.
    """

    def __init__(
        self,
        oracle: Oracle,
        paths: list[Path],
        inputs: int,
        explores: bool,
        demand: Callable[[], Demand | None],
    ) -> None:
        self._oracle, self._paths, self._inputs = oracle, paths, inputs
        self._explores, self._demand = explores, demand
        self.graph = Graph(len(paths), self, oracle.shared.budget)
        self._is_mixed = any(path is not paths[0] for path in paths)
        self.asked: list[set[Node]] = [set() for _ in paths]
        self._rows: list[int] = []
        self._twins: list[Any] = []

    @property
    def is_over(self) -> bool:
        return self._oracle.is_over

    def numbers(self, nodes: list[Node]) -> list[float]:
        """Return what nodes would be if every row were the example. What mixes rows is NaN."""
        self._catch_up()
        unknown = self._oracle.shared.lift(math.nan)
        twins = (self._twins[node.index] for node in nodes)
        return self._oracle.at_example([unknown if x is None else x for x in twins])

    def twins(self, nodes: list[Node], row: int) -> list[Node] | None:
        """Return nodes as formulas of one point, or None if they depend on another row."""
        self._catch_up()
        if any(self._rows[node.index] not in (row, _NO_ROW) for node in nodes):
            return None
        return [self._twins[node.index] for node in nodes]

    def _catch_up(self) -> None:
        rows, twins, shared = self._rows, self._twins, self._oracle.shared
        for operation, operands, value in self.graph.steps[len(rows) :]:
            row = _NO_ROW
            for i in operands:
                if rows[i] not in (row, _NO_ROW):
                    row = rows[i] if row == _NO_ROW else _MANY_ROWS
            if operation == "input":
                row, value = divmod(int(value), self._inputs)
            elif operation == "network":
                value = _place_among(shared.networks, self.graph.networks[int(value)])
            rows.append(row)
            if row == _MANY_ROWS:
                twins.append(None)
            else:
                places = tuple([twins[i].index for i in operands])
                twins.append(shared.add(Step(operation, places, value)))

    def decide(self, truth: Node) -> bool:
        return self._truth(truth, self._demand())

    def require(self, truth: Node, failure: str) -> None:
        if not self._truth(truth, Demand(True, failure)):
            self.graph.refuse(f"it {failure}")

    def raising_errors(self) -> set[str]:
        return self._oracle.error_modes.raising()

    def forbid_errors(self, nodes: Iterable[Node], mask: Node | None = None) -> None:
        self._catch_up()
        underflow_raises = "under" in self.raising_errors()
        for node in [x for x in nodes if x.operation in _FALLIBLE]:
            row = self._rows[node.index]
            if row == _MANY_ROWS:
                # Counts, means and comparisons of the batch are needed for checks of the input.
                divisor = node.operands_of("divide")[1:]
                if node.operation in ("add", "subtract") or (divisor and divisor[0].constant):
                    continue
                self.graph.refuse("numpy may raise for a value of several points", advice.ROWS)
            twin = self._twins[node.index]
            truth = NUMPY_RULES["isfinite"](twin)
            if underflow_raises and node.operation == "exp":
                truth = truth.apply("minimum", _at_least(twin, sys.float_info.min))
            if mask is not None and row != _NO_ROW and self._rows[mask.index] == row:
                truth = self._twins[mask.index].apply("choose", truth, 1)
            for path in self._paths if row == _NO_ROW else [self._paths[row]]:
                # In a mixed batch, one row's branch may rightly compute on the others too.
                if not (self._explores or self._is_mixed or truth in path.error_free):
                    self.graph.refuse(
                        "its work changes between calls, or with the number of points",
                        advice.STATE,
                    )
                path.error_free[truth] = None

    def _truth(self, truth: Node, demand: Demand | None) -> bool:
        self._catch_up()
        if truth.constant in (0, 1):
            return bool(truth.constant)
        if (opposite := negated(truth)) is not None:
            return not self._truth(opposite, demand and demand._replace(answer=not demand.answer))
        row, decisive = self._rows[truth.index], _DECISIVE.get(truth.operation)
        # To demand that one of several parts holds is to demand none of them.
        is_whole = demand is not None and demand.answer == decisive
        if row != _MANY_ROWS and (decisive is None or is_whole):
            return self._ask(row, self._twins[truth.index], demand)
        if decisive is None:
            return self._truth(self._by_rows(truth), demand)
        done = set()
        for part in _parts(truth, truth.operation):
            row = self._rows[part.index]
            if row in done and row != _MANY_ROWS:
                continue
            if self._truth(part, None if is_whole else demand) == decisive:
                done.add(row)
        return decisive == bool(done)

    def _by_rows(self, truth: Node) -> Node:
        """Return a comparison such as `x.min() >= 0` or `mask.sum() == 0` as one of each entry."""
        for gap in truth.operands_of("step"):
            a, b = gap.operands_of("subtract") or (gap, self.graph.lift(0))
            if b.constant == 0 and a.operation == "subtract":  # As in `0 - abs(b - 0) >= 0`.
                a, b = a.operands_of("subtract")
                for size in b.operands_of("abs") if a.constant == 0 else []:
                    count, zero = size.operands_of("subtract") or (size, a)
                    b = count if zero.constant == 0 and _is_count(count) else b
            if a.constant == 0 and _is_count(b):
                return 1 - _joined("maximum", list(_parts(b, "add")))
            if a.operation in ("minimum", "maximum") and self._rows[b.index] == _NO_ROW:
                return _joined(a.operation, [_at_least(x, b) for x in _parts(a, a.operation)])
            if b.operation in ("minimum", "maximum") and self._rows[a.index] == _NO_ROW:
                join = "minimum" if b.operation == "maximum" else "maximum"
                return _joined(join, [_at_least(a, x) for x in _parts(b, b.operation)])
        self.graph.refuse("it branches on a value that depends on several points", advice.ROWS)

    def _ask(self, row: int, condition: Node, demand: Demand | None) -> bool:
        rows = range(len(self._paths)) if row == _NO_ROW else [row]
        answers = set()
        for row in rows:
            self.asked[row].add(condition)
            answers.add(self._answer(self._paths[row], condition, demand))
        if len(answers) > 1 or None in answers:
            self.graph.refuse("what it tests depends on the other points or calls", advice.ROWS)
        return bool(answers.pop())

    def _answer(self, path: Path, condition: Node, demand: Demand | None) -> bool | None:
        if condition in path.answers:
            return path.answers[condition]
        if not self._explores:
            return self._oracle.settled(condition)
        if demand is not None:
            answer = demand.answer
            path.demands.setdefault(demand.failure, []).append(
                condition if answer else 1 - condition
            )
        elif (settled := self._oracle.settled(condition)) is not None:
            answer = settled
        else:
            answer = self._oracle.fork(path, condition)
        path.answers[condition] = answer
        return answer


def negated(truth: Node) -> Node | None:
    """Return the truth value of which this is the negation, if it is one."""
    one, other = truth.operands_of("subtract") or (truth, None)
    return other if one.constant == 1 else None


def answer_on(path: Path, truth: Node) -> bool | None:
    """Return a truth value as far as a path's answers give it, in Kleene's logic."""
    if truth in path.answers:
        return path.answers[truth]
    if (opposite := negated(truth)) is not None:
        answer = answer_on(path, opposite)
        return None if answer is None else not answer
    if (decisive := _DECISIVE.get(truth.operation)) is None:
        return None
    answers = {answer_on(path, part) for part in _parts(truth, truth.operation)}
    return decisive if decisive in answers else None if None in answers else not decisive


def _parts(whole: Node, operation: str) -> Iterator[Node]:
    """Yield the operands of a nest of one operation, from the left, and each once."""
    pending, seen = [whole], set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += reversed(operands := node.operands_of(operation))
            if not operands:
                yield node


def _joined(operation: str, parts: list[Node]) -> Node:
    return functools.reduce(lambda a, b: a.apply(operation, b), parts)


def _is_count(total: Node) -> bool:
    """Return whether this is a sum of truth values."""
    return all(map(_is_truth, _parts(total, "add")))


def _is_truth(node: Node) -> bool:
    if (opposite := negated(node)) is not None:
        return _is_truth(opposite)
    if node.operation in _DECISIVE:
        return all(map(_is_truth, _parts(node, node.operation)))
    return node.operation == "step" or node.constant in (0, 1)


def _place_among(networks: list[Network], new: Network) -> int:
    """A function may build its networks anew in each call. A compact one pickles as its form."""
    for place, known in enumerate(networks):
        if known is new or pickle.dumps(known) == pickle.dumps(new):
            return place
    networks.append(new)
    return len(networks) - 1

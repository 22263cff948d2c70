"""Rewriting a formula into one that is equal on a region, and better behaved just outside it.

sqrt(1 - x*x - y*y) is defined wherever x*x + y*y <= 1, but no enclosure can show that on a box that
the circle crosses. Exact algebra can: the argument is a multiple of the comparison's margin, plus a
constant. It may then be clamped without changing f, and a comparison in f may be settled.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from ..core.extension import native
from ..tracing.formula import Formula
from ..tracing.graph import Step
from ..tracing.networks import called_inclusion
from .regions import Logic

# From a sorted tuple of atoms to its coefficient. An atom is an input, or any step that is not a
# small polynomial. Terms that cancel stay, so equal polynomials are undefined at the same points.
Polynomial: TypeAlias = dict[tuple[int, ...], Fraction]

# These are undefined for some values of their last operand.
_PARTIAL = ("power", "log", "divide")
# Limits on exact arithmetic, which keep it under a second.
_MOST_STEPS, _MOST_TERMS, _MOST_DEGREE, _MOST_BITS = 3000, 64, 8, 4096


class Fact(NamedTuple):
    """On the region this is at least zero, or if strict, above it."""

    polynomial: Polynomial
    is_strict: bool


def restricted(formula: Formula, logic: Logic, inputs: int) -> Formula:
    """Return a formula that has the same values and gaps as this one, within the region."""
    wanted = (*_PARTIAL, "step")
    if max(len(formula.steps), len(logic.steps)) > _MOST_STEPS or not any(
        step.operation in wanted for step in formula.steps
    ):
        return formula
    algebra = _Algebra()
    facts, polynomials = list(algebra.facts(logic)), algebra.expand(formula.steps)
    steps: list[Step] = []
    places: list[int] = []

    def add(operation: str, *operands: int, value: float = 0) -> int:
        steps.append(Step(operation, operands, value))
        return len(steps) - 1

    for operation, old, value in formula.steps:
        operands = [places[operand] for operand in old]
        argument = polynomials[old[-1]] if operation in wanted else {}
        least = _lower_bound(argument, facts)
        is_nonnegative = least is not None and least[0] >= 0
        if operation == "step":
            opposite = _lower_bound(_scaled(argument, -1), facts)
            if is_nonnegative or (opposite is not None and opposite > (Fraction(0), False)):
                zero = add("multiply", add("constant"), operands[0])  # It keeps the gaps.
                operation, operands = "add", [zero, add("constant", value=is_nonnegative)]
        elif least is not None and is_nonnegative:
            # Halving keeps the clamp's kink away from the boundary.
            floor = float(min(least[0] / 2, Fraction(1)))
            operands[-1] = add("maximum", operands[-1], add("constant", value=floor))
        places.append(add(operation, *operands, value=float(value)))
    results = [places[result] for result in formula.results]
    networks = [called_inclusion(network) for network in formula.networks]
    inclusion = native.formula_inclusion(inputs, steps, results, networks)
    return dataclasses.replace(formula, steps=steps, results=results, inclusion=inclusion)


def _lower_bound(polynomial: Polynomial, facts: list[Fact]) -> tuple[Fraction, bool] | None:
    """Return the best bound that one fact gives, and whether it is strict."""
    bounds = []
    for known, is_strict in facts:
        pivot = next((term for term, x in known.items() if term and x), None)
        if pivot is None or not known.keys() - {()} <= polynomial.keys():
            continue
        multiple = polynomial[pivot] / known[pivot]
        rest = _sum(polynomial, _scaled(known, -multiple))
        if multiple > 0 and not any(x for term, x in rest.items() if term):
            bounds.append((rest.get((), Fraction(0)), is_strict))
    return max(bounds, default=None)


class _Algebra:
    """Expands formulas over one set of atoms."""

    def __init__(self) -> None:
        self._atoms: dict[Hashable, int] = {}
        self._radicands: dict[int, Polynomial] = {}

    def expand(self, steps: Sequence[Step]) -> list[Polynomial]:
        expanded: list[Polynomial] = []
        for step in steps:
            operands = [expanded[operand] for operand in step.operands]
            polynomial = _polynomial_of(step, operands)
            if polynomial is None or not _is_small(polynomial):
                key = step.operation, step.value, *(frozenset(x.items()) for x in operands)
                # Each formula numbers its own networks.
                atom = self._atoms.setdefault(
                    object() if step.operation == "network" else key, len(self._atoms)
                )
                if step.operation == "power" and step.value == 0.5:
                    self._radicands[atom] = operands[0]
                polynomial = {(atom,): Fraction(1)}
            expanded.append(polynomial)
        return expanded

    def facts(self, logic: Logic) -> Iterator[Fact]:
        polynomials = self.expand(logic.steps)
        for step, is_negative in logic.constraints():
            known = _scaled(polynomials[step], -1 if is_negative else 1)
            yield Fact(known, is_negative)
            # A bound on a norm, c >= k sqrt(s), is one on its square.
            c, terms = known.get((), Fraction(0)), [term for term in known if term]
            if len(terms) == 1 and len(terms[0]) == 1 and terms[0][0] in self._radicands:
                k, s = -known[terms[0]], self._radicands[terms[0][0]]
                if c > 0 and k > 0:
                    yield Fact(_sum({(): c * c}, _scaled(s, -k * k)), is_negative)


def _polynomial_of(step: Step, operands: list[Polynomial]) -> Polynomial | None:
    match step.operation, operands:
        case "constant", []:
            return {(): Fraction(step.value)}
        case "add", [a, b]:
            return _sum(a, b)
        case "subtract", [a, b]:
            return _sum(a, _scaled(b, -1))
        case "divide", [a, b] if b.keys() == {()} and b[()]:
            return _scaled(a, 1 / b[()])
        case "multiply" | "square", _ if len(operands[0]) * len(operands[-1]) <= _MOST_TERMS:
            product: Polynomial = defaultdict(Fraction)
            for left, x in operands[0].items():
                for right, y in operands[-1].items():
                    product[tuple(sorted(left + right))] += x * y
            return dict(product)
    return None


def _is_small(polynomial: Polynomial) -> bool:
    return len(polynomial) <= _MOST_TERMS and all(
        len(term) <= _MOST_DEGREE and (x.numerator * x.denominator).bit_length() <= _MOST_BITS
        for term, x in polynomial.items()
    )


def _sum(a: Polynomial, b: Polynomial) -> Polynomial:
    return a | {term: a.get(term, 0) + x for term, x in b.items()}


def _scaled(polynomial: Polynomial, factor: Fraction | int) -> Polynomial:
    return {term: factor * x for term, x in polynomial.items()}

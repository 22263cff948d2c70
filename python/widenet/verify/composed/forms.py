"""Functions of the inputs as exact linear combinations of atoms, and sound ranges for them.

An atom is an input, or one operation on such forms. The operands of each atom are all functions of
one form, its root, so a piece of network with one input can follow it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from ...core.arguments import Bounds
from ...core.deadline import check_deadline
from ...tracing.graph import Graph, Node, Step
from .obstacle import Obstacle
from .ranges import Span, meet, operation_span

# Its ends are fractions, or infinite.
ExactSpan: TypeAlias = tuple[Any, Any]

# The key of the constant term.
ONE = -1
_DIGITS = 53


class Form:
    """A sum of rational multiples of atoms, which are known by their indices. It is immutable."""

    def __init__(self, terms: dict[int, Fraction]) -> None:
        self.terms = {atom: factor for atom, factor in terms.items() if factor}

    @staticmethod
    def number(value: Fraction | float) -> Form:
        return Form({ONE: Fraction(value)})

    @staticmethod
    def sum(forms: Iterable[Form]) -> Form:
        terms: dict[int, Fraction] = {}
        for form in forms:
            for atom, factor in form.terms.items():
                terms[atom] = terms[atom] + factor if atom in terms else factor
        return Form(terms)

    @property
    def last(self) -> int:
        """The latest atom, or ONE in a number."""
        return max(self.terms, default=ONE)

    @property
    def leading(self) -> Fraction:
        """The factor of the latest atom, or the value of a number."""
        return self.terms.get(self.last, Fraction(0))

    def monic(self) -> Form:
        return self * (1 / self.leading) if self.terms else self

    def __add__(self, other: Form) -> Form:
        return Form.sum([self, other])

    def __sub__(self, other: Form) -> Form:
        return self + other * -1

    def __mul__(self, factor: Fraction | float) -> Form:
        exact = Fraction(factor)
        return self if exact == 1 else Form({k: exact * old for k, old in self.terms.items()})

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and hash(self) == hash(other) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))


ZERO = Form({})


class Atom(NamedTuple):
    """Like a `Step`, on forms."""

    operation: str
    operands: tuple[Form, ...]
    value: float = 0


class Atoms:
    """The atoms over one box. The first are its inputs. Equal ones are stored once.

    Attributes:
        roots: for each, the monic form that it is a function of, or ZERO if it is constant.
    """

    def __init__(self, box: Bounds) -> None:
        self.table = [Atom("input", (), axis) for axis in range(len(box))]
        self.roots = [Form({axis: Fraction(1)}) for axis in range(len(box))]
        self._spans = [_exact(side) for side in box]
        self._indices: dict[Atom, int] = {}
        self._known: dict[Form, ExactSpan] = {}

    def apply(self, operation: str, *operands: Form, value: float = 0) -> Form:
        """Return an operation on forms that have one root, or none."""
        if (atom := Atom(operation, operands, value)) not in self._indices:
            span = operation_span(operation, [self.span(x) for x in operands], value)
            if span[0] == span[1]:
                return Form.number(span[0])
            self._indices[atom] = len(self.table)
            self.table.append(atom)
            self.roots.append(next(filter(None, map(self.root, operands)), ZERO))
            self._spans.append(_exact(span))
        return Form({self._indices[atom]: Fraction(1)})

    def varying(self, form: Form) -> Form:
        """Return a form without its constants."""
        return Form({k: q for k, q in form.terms.items() if k != ONE and self.roots[k]})

    def root(self, form: Form) -> Form:
        """Return the earliest monic form that this is plainly a function of, or ZERO."""
        if not (varying := self.varying(form)):
            return ZERO
        root = self.roots[varying.last]
        rest = Form({k: q for k, q in varying.terms.items() if self.roots[k] != root})
        return root if not rest or rest.monic() == root else varying.monic()

    def exact_span(self, form: Form) -> ExactSpan:
        """Return bounds on a form over the box. They are infinite if it may be undefined."""
        span = self._termwise(form)
        varying = self.varying(form)
        if len(varying.terms) > 1 and (known := self._known.get(varying.monic())):
            shift = self._termwise(form - varying)
            span = meet(span, _added(_scaled(known, varying.leading), shift))
        return span

    def span(self, form: Form) -> Span:
        """Return `exact_span`, rounded outward."""
        low, high = self.exact_span(form)
        return -_above(-low), _above(high)

    def learn(self, form: Form, span: ExactSpan) -> None:
        """Take note that a form lies in a span on the whole box."""
        if not (varying := self.varying(form)):
            return
        span = _added(_exact(span), self._termwise(varying - form))
        span, base = _scaled(span, 1 / varying.leading), varying.monic()
        if len(base.terms) == 1:
            self._spans[base.last] = meet(span, self._spans[base.last])
        else:
            self._known[base] = meet(span, self._known.get(base, span))

    def _termwise(self, form: Form) -> ExactSpan:
        total: ExactSpan = Fraction(0), Fraction(0)
        for atom, factor in form.terms.items():
            total = _added(total, _scaled((1, 1) if atom == ONE else self._spans[atom], factor))
        return total

    def program(
        self, forms: Sequence[Form], variable: Form | None = None
    ) -> tuple[list[Step], list[int]]:
        """Return steps for some forms, and their places. The one input may be a `variable`.

        Raises Obstacle if they are not plainly functions of that.
        """
        graph, pivot = Graph(1), self.varying(variable or ZERO).last

        def of_form(form: Form) -> Node:
            check_deadline()
            parts = []
            if variable and (share := form.terms.get(pivot, 0) / variable.terms[pivot]):
                parts, form = [_times(graph.node("input"), share)], form - variable * share
            for atom, factor in sorted(form.terms.items(), reverse=True):
                parts.append(_times(graph.lift(1) if atom == ONE else of_atom(atom), factor))
            return functools.reduce(Node.__add__, parts or [graph.lift(0)])

        @functools.cache
        def of_atom(index: int) -> Node:
            operation, arguments, value = self.table[index]
            if operation == "input" and variable:
                raise Obstacle("a piece depends on more than its argument")
            operands = [of_form(argument) for argument in arguments]
            # This changes no value, and keeps a loose enclosure from being undefined.
            if operation in ("power", "log") and self.roots[index]:
                if variable is None and (least := self.span(arguments[0])[0]) >= 0:
                    operands = [operands[0].apply("maximum", least)]
                elif value > 0:
                    operands = [operands[0].apply("maximum", 0)]
            return graph.node(operation, *operands, value=value)

        return graph.program([of_form(form) for form in forms])


def _times(node: Node, factor: Fraction) -> Node:
    """Return an exact multiple, in steps whose constants are floats."""
    if factor == 1:
        return node
    if float(factor) == factor:
        return node.graph.lift(float(factor)) if node.constant == 1 else node * float(factor)
    top, bottom = factor.as_integer_ratio()
    scale = math.copysign(math.ldexp(1, top.bit_length() - bottom.bit_length()), factor)
    return node * _mantissa(abs(top), node.graph) / _mantissa(bottom, node.graph) * scale


def _mantissa(number: int, graph: Graph) -> Node:
    """Return a positive integer over the next power of two, by Horner's rule on its digits."""
    number <<= -number.bit_length() % _DIGITS
    total = None
    while number:
        number, digits = divmod(number, 2**_DIGITS)
        if total is not None:
            total = total * 2.0**-_DIGITS + math.ldexp(digits, -_DIGITS)
        elif digits:
            total = graph.lift(math.ldexp(digits, -_DIGITS))
    assert total is not None
    return total


def _exact(span: ExactSpan) -> ExactSpan:
    low, high = (end if abs(end) == math.inf else Fraction(end) for end in span)
    return low, high


def _scaled(span: ExactSpan, factor: Fraction) -> ExactSpan:
    low, high = span if factor > 0 else (-span[1], -span[0])
    low, high = (end if abs(end) == math.inf else abs(factor) * end for end in (low, high))
    return low, high


def _added(a: ExactSpan, b: ExactSpan) -> ExactSpan:
    return a[0] + b[0], a[1] + b[1]


def _above(number: Fraction | float) -> float:
    nearest = float(number)
    return nearest if nearest >= number else math.nextafter(nearest, math.inf)

"""Rewriting a formula as sums of functions of one variable, whose arguments are such sums again.

Each rule is an identity of real numbers, in exact arithmetic. Wherever a step is defined, so are
the atoms of its form, and the two are equal.
"""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from ...core.deadline import check_deadline
from .forms import ONE, ZERO, Atom, Atoms, Form
from .obstacle import Obstacle
from .ranges import Ranges, is_bounded, operation_span

# Runs of these are taken whole, and joined in balanced trees, so that depth stays logarithmic.
_RUNS = {"add": "add", "subtract": "add", "multiply": "multiply", "divide": "multiply"}
_RUNS |= {"maximum": "maximum", "minimum": "minimum"}
_UNIT = Form.number(1)
# A recurrence lengthens fractions at each step. These bits are allowed in a function of one earlier
# form, whose fractions every box of its proof evaluates, and in any other.
_MOST_BITS = 250, 1500


class Decomposition:
    """A formula's results as forms. Raises Obstacle.

    Args:
        ranges: with a span for every step.
        wants_logarithm: chooses the factors to multiply through logarithms, among those of one
            sign. Any choice is sound.
    """

    def __init__(self, ranges: Ranges, wants_logarithm: Callable[[Atoms, Form], bool]) -> None:
        self.formula, results = ranges.formula, ranges.results
        if not all(is_bounded(ranges.spans[i]) for i in results):
            raise Obstacle("f may be undefined or unbounded somewhere in the box")
        self.box, self.atoms, self._wants_logarithm = ranges.box, Atoms(ranges.box), wants_logarithm
        self._factors: dict[Form, list[Form]] = {}
        steps, users = ranges.steps, collections.defaultdict(list)
        for step in steps:
            for place, operand in enumerate(step.operands):
                is_divisor = step.operation == "divide" and place == 1
                users[operand].append(None if is_divisor else _RUNS.get(step.operation))
        # For each step, its form, or the operands so far of the run that it is in.
        values: list[list[Form]] = []
        for index, (operation, operands, value) in enumerate(steps):
            check_deadline()
            parts = [values[i] for i in operands]
            if operation in ("subtract", "divide"):
                inverse = self._reciprocal if operation == "divide" else lambda form: form * -1
                parts[1] = [inverse(form) for form in parts[1]]
            forms = [form for part in parts for form in part]
            run = _RUNS.get(operation)
            if not (run and users[index] == [run] and index not in results):
                forms = [self._shortened(self._form(run or operation, forms, value))]
                self._learn(forms[0], *ranges.spans[index])
            values.append(forms)
        self.results = [values[i][0] for i in results]

    def _form(self, operation: str, operands: list[Form], value: float) -> Form:
        if operation == "input":
            low, high = self.box[int(value)]
            return Form.number(low) if low == high else Form({int(value): Fraction(1)})
        if operation == "constant":
            return Form.number(value)
        if operation == "add":
            return Form.sum(operands)
        if operation == "multiply":
            return self._product(operands)
        if operation in ("maximum", "minimum"):
            return _tree(functools.partial(self._extreme, operation), self._by_root(operands))
        if operation == "choose":
            return self._choice(*operands)
        if len(operands) != 1:
            raise Obstacle(f"it has no rule for the operation {operation!r}")
        (a,) = operands
        if operation == "abs" and (sign := self._sign(a)):
            return a * sign
        if operation == "log" and self._sign(a) > 0 and self._lone(a):
            return self._log_size(a)
        if operation in ("square", "power") and self._is_exponential(a) and a.leading > 0:
            return self.atoms.apply("exp", self._log_size(a) * (value or 2))
        return self.atoms.apply(operation, a, value=value)

    def _shortened(self, form: Form) -> Form:
        """Return an equal form with short fractions. What is long goes inside an atom."""
        bits = max(
            (x.bit_length() for q in form.terms.values() for x in q.as_integer_ratio()), default=0
        )
        if bits > _MOST_BITS[0] and len(form.terms) > 2:
            if self.atoms.root(form) != self.atoms.varying(form).monic():
                return self.atoms.apply("add", form, ZERO)
            if bits > _MOST_BITS[1]:
                rounded = Form({k: Fraction(float(q)) for k, q in form.terms.items()})
                return rounded + self.atoms.apply("add", form - rounded, ZERO)
        return form

    def _learn(self, form: Form, low: float, high: float) -> None:
        if not is_bounded((low, high)) or form.last < len(self.box):  # Affine ones are exact.
            return
        self.atoms.learn(form, (low, high))
        if self._is_exponential(form):
            least, most = self.atoms.span(form.monic())
            logs = [operation_span("log", [(end, end)]) for end in (least, most)]
            self.atoms.learn(self.atoms.table[form.last].operands[0], (logs[0][0], logs[1][1]))

    def _lone(self, form: Form) -> Atom | None:
        """Return the atom of which a form is a multiple, if there is one."""
        return self.atoms.table[form.last] if len(form.terms) == 1 and form.last != ONE else None

    def _is_exponential(self, form: Form) -> bool:
        atom = self._lone(form)
        return atom is not None and atom.operation == "exp" and is_bounded(self.atoms.span(form))

    def _sign(self, form: Form) -> int:
        """Return the sign that a form has on the whole box, or 0."""
        low, high = (form.leading,) * 2 if self._is_exponential(form) else self.atoms.span(form)
        return (low > 0) - (high < 0)

    def _powers(self, form: Form) -> list[tuple[Form, float]]:
        """Return the bases and exponents that make a monic atom, if each base has one sign."""
        operation, operands, value = self._lone(form) or Atom("", ())
        exponents = {"multiply": (1, 1), "divide": (1, -1), "square": (2,), "power": (value,)}
        is_split = operation in exponents and all(map(self._sign, operands))
        return list(zip(operands, exponents[operation], strict=True)) if is_split else []

    def _log_size(self, form: Form) -> Form:
        """Return log |form|, for a form of one sign."""
        scale, monic = abs(form.leading), form.monic()
        if form.last == ONE:
            parts = []
        elif self._is_exponential(form):
            parts = [self.atoms.table[form.last].operands[0]]
        elif powers := self._powers(form):
            parts = [self._log_size(base) * exponent for base, exponent in powers]
        else:
            parts = [self.atoms.apply("log", monic * self._sign(monic))]
        return Form.sum([*parts, self.atoms.apply("log", Form.number(scale))])

    def _suits_logarithm(self, form: Form) -> bool:
        if not self._sign(form):
            return False
        if powers := self._powers(form):
            return all(self._suits_logarithm(base) for base, _ in powers)
        return self._is_exponential(form) or self._wants_logarithm(self.atoms, form)

    def _reciprocal(self, form: Form) -> Form:
        if form.last == ONE and form:
            return Form.number(1 / form.leading)
        if self._is_exponential(form):
            return self.atoms.apply("exp", self._log_size(form) * -1) * self._sign(form)
        return self.atoms.apply("divide", _UNIT, form)

    def _by_root(self, forms: Sequence[Form]) -> list[Form]:
        """Return the forms, with those that share a root side by side."""
        return [form for group in self._groups(forms).values() for form in group]

    def _groups(self, forms: Sequence[Form]) -> dict[Form, list[Form]]:
        groups = collections.defaultdict(list)
        for form in forms:
            groups[self.atoms.root(form)].append(form)
        return groups

    def _share_a_root(self, *forms: Form) -> bool:
        return len(self._groups(forms).keys() - {ZERO}) <= 1

    def _product(self, factors: list[Form]) -> Form:
        scale = Fraction(math.prod(form.leading for form in factors if form.last == ONE))
        if len(others := [form for form in factors if form.last != ONE]) == 1:
            return others[0] * scale
        groups = self._groups(others)
        constants = groups.pop(ZERO, [])
        parts = [_tree(self._pair, group) for group in groups.values()]
        logs = [part for part in parts if self._suits_logarithm(part)]
        if len(logs) > 1 or any(map(self._is_exponential, logs)):
            logs += filter(self._sign, constants)
            exponential = self.atoms.apply("exp", Form.sum(map(self._log_size, logs)))
            scale *= math.prod(map(self._sign, logs))
            parts = [exponential, *(part for part in parts + constants if part not in logs)]
        else:
            parts += constants
        product = _tree(self._pair, parts or [_UNIT]) * scale
        if len(groups) > 1 and product:
            self._factors[product.monic()] = [*factors, Form.number(1 / product.leading)]
        return product

    def _pair(self, a: Form, b: Form) -> Form:
        """Return a product of two forms."""
        atoms = self.atoms
        a, b = (b, a) if atoms.root(a) and not atoms.root(b) else (a, b)
        if a.last == ONE:
            return b * a.leading
        if atoms.root(b) and not atoms.root(a) and is_bounded(span := atoms.span(a)):
            # An irrational factor is a float, and a rest that is small enough to leave out.
            return b * span[0] + atoms.apply("multiply", a - Form.number(span[0]), b)
        if self._share_a_root(a, b):
            return atoms.apply("multiply", a, b)
        # Polarisation, after mapping both into [-1, 1], so that all such squares are one piece.
        (u, a_middle, a_radius), (v, b_middle, b_radius) = map(self._centred, (a, b))
        for form in u + v, u - v:
            atoms.learn(form, (-2, 2))
        uv = (atoms.apply("square", u + v) - atoms.apply("square", u - v)) * Fraction(1, 4)
        product = uv * (a_radius * b_radius) + a * b_middle + v * (a_middle * b_radius)
        self._learn(product, *operation_span("multiply", [atoms.span(a), atoms.span(b)]))
        return product

    def _centred(self, form: Form) -> tuple[Form, Fraction, Fraction]:
        """Return a form mapped into [-1, 1], and the middle and radius of its range."""
        low, high = map(Fraction, self._bounded(form))
        middle, radius = (low + high) / 2, (high - low) / 2 or Fraction(1)
        return (form - Form.number(middle)) * (1 / radius), middle, radius

    def _bounded(self, form: Form) -> tuple[float, float]:
        if not is_bounded(span := self.atoms.span(form)):
            raise Obstacle("a part of f with several inputs may be undefined somewhere in the box")
        return span

    def _extreme(self, operation: str, a: Form, b: Form) -> Form:
        atoms, sign = self.atoms, 1 if operation == "maximum" else -1
        if order := self._sign(a - b):
            return a if order == sign else b
        if self._share_a_root(a, b):
            return atoms.apply(operation, a, b)
        spans = [self._bounded(a), self._bounded(b)]
        extreme = (a + b + atoms.apply("abs", a - b) * sign) * Fraction(1, 2)
        self._learn(extreme, *operation_span(operation, spans))
        return extreme

    def _choice(self, truth: Form, a: Form, b: Form) -> Form:
        if (span := self.atoms.span(truth)) in ((0, 0), (1, 1)):
            return a if span[0] else b
        if self._share_a_root(truth, a, b):
            return self.atoms.apply("choose", truth, a, b)
        self._bounded(a), self._bounded(b)
        # The truth's jump is harmless if it joins a factor of the gap that is zero there.
        gap = a - b
        factors = self._factors.get(gap.monic(), [gap.monic()])
        return b + self._product([truth, *factors]) * gap.leading


def _tree(join: Callable[[Form, Form], Form], forms: Sequence[Form]) -> Form:
    if len(forms) == 1:
        return forms[0]
    return join(_tree(join, forms[: len(forms) // 2]), _tree(join, forms[len(forms) // 2 :]))

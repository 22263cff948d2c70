"""The pieces that a decomposed formula needs, and what each port holds."""

import collections
import functools
from fractions import Fraction

from ...tracing.graph import Step
from ...verify.composed.decomposition import Decomposition
from ...verify.composed.forms import Form
from ...verify.composed.obstacle import Obstacle
from ...verify.composed.ranges import is_bounded
from .policy import Style


class Plan:
    """A form is a sum of sources: inputs, and pieces, which gather the atoms that share a root.

    Attributes:
        pieces: their monic forms, each before those that its argument needs.
    """

    def __init__(self, decomposition: Decomposition, style: Style) -> None:
        self.decomposition, self.atoms, self.style = decomposition, decomposition.atoms, style
        self.sources = functools.cache(self._sources)
        self.variable = functools.cache(self._variable)
        self.program = functools.cache(self._program)
        found, pending = {}, list(decomposition.results)
        while pending:
            for source in self.sources(pending.pop()):
                if not self.is_input(source) and source not in found:
                    found[source] = source.last
                    pending.append(self.argument(source))
        self.pieces = sorted(found, key=found.__getitem__, reverse=True)

    def is_input(self, form: Form) -> bool:
        return len(form.terms) == 1 and 0 <= form.last < len(self.decomposition.box)

    def argument(self, piece: Form) -> Form:
        return self.variable(self.atoms.roots[piece.last])

    def _sources(self, form: Form) -> dict[Form, Fraction]:
        """Return the sources of a form, with their factors. The rest of it is constant."""
        groups: dict[Form | int, dict[int, Fraction]] = collections.defaultdict(dict)
        for atom, factor in self.atoms.varying(form).terms.items():
            is_input = atom < len(self.decomposition.box)
            groups[atom if is_input else self.atoms.roots[atom]][atom] = factor
        return {group.monic(): group.leading for group in map(Form, groups.values())}

    def _variable(self, base: Form) -> Form:
        """Return what a port holds for a monic form: an input as it is, or else a map to [0, 1]."""
        if self.is_input(base) and not self.style.is_piecewise_linear:
            return base
        if not is_bounded(self.atoms.span(base)):
            raise Obstacle("a part of f with several inputs may be undefined somewhere in the box")
        low, high = self.atoms.exact_span(base)
        return (base - Form.number(low)) * (1 / (high - low or Fraction(1)))

    def _program(self, piece: Form, argument: Form) -> tuple[Step, ...]:
        return tuple(self.atoms.program([piece], argument)[0])

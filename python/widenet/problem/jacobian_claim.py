"""What is asked and claimed of a network's first derivatives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np

from ..core.arguments import Array, positive_number, real_array
from ..core.state import Header, Newer, check_keys
from .domain import Domain, corners
from .tolerance import LEAST_TOLERANCE, Allowance, Relative, Tolerance, for_outputs

# A row for each output and an entry for each input, which is None where nothing is claimed.
Table: TypeAlias = tuple[tuple[Allowance | None, ...], ...]


def spell_derivative(output: int, outputs: int, axis: int, names: Any, only: str = "f") -> str:
    of = only if outputs == 1 else f"output {output}"
    return f"the derivative of {of} by input {names[axis] if names else axis!r}"


def as_jacobian_tol(value: Any, domain: Domain) -> Array:
    """Return a caller's `jacobian_tol` as up to two axes of objects, with None for no claim."""
    if isinstance(value, Mapping):
        if unknown := [name for name in value if name not in (domain.names or ())]:
            raise ValueError(f"jacobian_tol names {unknown[0]!r}, which is no axis of the domain")
        value = [value.get(name) for name in domain.names or ()]
    table = np.array(value, object)
    if table.ndim > 2 or not table.size:
        raise ValueError(f"jacobian_tol has shape {table.shape}, but must broadcast to (m, d)")
    for index in np.ndindex(table.shape):
        table[index] = _entry(table[index], f"jacobian_tol{list(index) if index else ''}")
        if table[index] and getattr(table[index], "r", table[index]) < LEAST_TOLERANCE:
            raise ValueError(f"jacobian_tol must be at least {LEAST_TOLERANCE:g}")
    if len(domain) == 1 and table.ndim == 1:  # With one input, a list can only be by output.
        table = table[:, None]
    if table.shape[-1:] not in ((), (1,), (len(domain),)):
        raise ValueError(
            f"jacobian_tol has shape {table.shape}, but its last axis must have one tolerance for "
            f"each input, of which there {'is' if len(domain) == 1 else 'are'} {len(domain)}. "
            "For one for each output, pass a column, as in [[0.1], [0.2]]."
        )
    table = np.where(np.less(*corners(domain)), table, np.array(None))
    if not table.astype(bool).any():
        raise ValueError("jacobian_tol gives no tolerance for any input that is not fixed")
    return table


def _entry(value: Any, name: str, *, or_zero: bool = False) -> Allowance | None:
    if value is None or isinstance(value, Relative):
        return value
    if np.array_equal(real_array(value, name), math.inf):
        return None
    return positive_number(value, name, or_zero=or_zero)


@dataclass(frozen=True)
class JacobianClaim:
    """A statement about first derivatives. Each table has (m, d) entries, or None for no claim.

    Attributes:
        errors: the largest absolute error of each derivative.
        stated: each error in the form of its tolerance: relative, or else absolute.
        tolerances: what each was asked to meet, and does, or None.
        guarantee: always "measured". No proof covers derivatives.
    """

    errors: Table
    stated: Table
    tolerances: Table | None = None
    guarantee: str = "measured"

    def __post_init__(self) -> None:
        if self.guarantee != "measured":
            raise Newer(f"its derivatives have the guarantee {self.guarantee!r:.40}")
        for key in "errors", "stated", "tolerances":
            if key == "tolerances" and self.tolerances is None:
                continue
            table = np.array(getattr(self, key), object)
            if table.ndim != 2 or table.shape != np.shape(np.array(self.errors, object)):
                raise ValueError(f"the Jacobian's {key} must have shape (m, d)")
            name = f"the Jacobian's {key}"
            vars(self)[key] = tuple(tuple(_entry(x, name, or_zero=True) for x in r) for r in table)
        if np.isinf(self.largest).all():
            raise ValueError("a claim on the Jacobian must cover some derivative")

    @property
    def largest(self) -> Array:
        """The (m, d) `errors`, with infinity for None."""
        return np.array([[math.inf if x is None else x for x in row] for row in self.errors], float)

    def header(self) -> Header:
        tables = {key: getattr(self, key) for key in ("errors", "stated", "tolerances")}
        plain = {key: _mapped(x, Relative, vars) for key, x in tables.items()}
        return plain | {"guarantee": self.guarantee}

    @classmethod
    def from_header(cls, header: Header) -> Self:
        check_keys(dict(header), set(cls.__dataclass_fields__))
        return cls(**{k: _mapped(x, dict, lambda x: Relative(**x)) for k, x in header.items()})


def _mapped(value: Any, kind: type, convert: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_mapped(x, kind, convert) for x in value)
    return convert(value) if isinstance(value, kind) else value


@dataclass(frozen=True)
class JointTolerance(Tolerance):
    """A tolerance on m outputs, and then on each derivative that is claimed.

    Attributes:
        of_values: the caller's tolerance on the outputs alone, or None.
        asked: from `as_jacobian_tol`, as (m, d).
    """

    of_values: Tolerance | None = None
    asked: Array = field(default_factory=lambda: np.empty((0, 0)), compare=False)

    @classmethod
    def of(cls, values: Tolerance, is_asked: bool, jacobian_tol: Array, outputs: int) -> Self:
        """Join the two. `is_asked` is false if `values` only stands in for a missing `tol`."""
        if jacobian_tol.ndim == 2 and len(jacobian_tol) not in (1, outputs):
            raise ValueError(
                f"jacobian_tol has {len(jacobian_tol)} rows, but must have one for each output, "
                f"of which there {'is' if outputs == 1 else 'are'} {outputs}"
            )
        asked = np.broadcast_to(jacobian_tol, (outputs, jacobian_tol.shape[-1]))
        more = Tolerance.given(list(asked[asked.astype(bool)]))

        def both(name: str, default: float) -> tuple[float, ...]:
            parts = (values, outputs), (more, int(asked.astype(bool).sum()))
            numbers = (for_outputs(getattr(x, name) or default, n, "tol") for x, n in parts)
            return tuple(np.concatenate(list(numbers)).tolist())

        floor = None
        if values.floor is not None or more.floor is not None:
            first = np.full(outputs, math.nan if values.floor is None else values.floor)
            floor = *first.tolist(), *(getattr(x, "floor", math.nan) for x in asked.flat if x)
        parts = both("absolute", math.inf), both("share_of_range", math.inf), floor
        return cls(*parts, values if is_asked else None, asked)

    @property
    def is_claimed(self) -> Array:
        """(m, d) truth values."""
        return self.asked.astype(bool)

    def table(self, columns: Any) -> Table:
        """Put the derivatives' entries, from among those for all the columns, in their places."""
        table = np.full(self.asked.shape, None)
        table[self.is_claimed] = list(columns)[len(table) :]
        return tuple(map(tuple, table.tolist()))

    def spell_column(self, column: int, names: Any) -> str:
        """Name a derivative."""
        output, axis = np.argwhere(self.is_claimed)[column - len(self.asked)].tolist()
        return spell_derivative(output, len(self.asked), axis, names)

    def __str__(self) -> str:
        return " and ".join([*[str(self.of_values)] * bool(self.of_values), "jacobian_tol"])

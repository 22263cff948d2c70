"""How taint passes through one operation of f's code, and which uses of it forbid a proof.

A tainted value may be counted, logged and used as a shape. It may not choose a branch or enter the
formula, since the few calls that are watched say nothing of its other values.
"""

import functools
import itertools
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..opaque import is_symbolic
from ..scalars import Number
from ..symbolic import Scalar
from .bytecode import Listing
from .choices import Effects
from .record import Record
from .taint import (
    CLEAN,
    CONTAINERS,
    UNKNOWN,
    Cause,
    Taint,
    Value,
    attribute,
    computed,
    gathered,
    item,
)

# Functions whose numbers only set the size of the result.
_SHAPERS = {"zeros", "ones", "empty", "full", "reshape", "broadcast_to", "tile", "repeat"}
_TOTALS = {"sum", "fsum", "prod", "count", "count_nonzero"}
# Functions that answer alike for every size and content.
_CLASSIFIERS = {"isinstance", "callable", "hasattr", "isscalar", "ndim", "iterable"}
# Functions that tell a symbolic array from a real one without asking it.
_INSPECTORS = (type, repr, ascii, dir, sys.getsizeof)
_COMPILED = (type, types.BuiltinFunctionType)
_BY_TYPE = Value(UNKNOWN, Taint.DERIVED, Cause.TYPE)
_BY_LENGTH = Value(cause=Cause.LENGTH)
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_ENDLESS = (itertools.count, itertools.cycle)
# Names for such an iterator, and for the result of `row < len(x)`, whose operands are its owner.
_ENDLESS_NAME, _ROW_TEST = "<endless>", "<row test>"


class Operation:
    """One run of an instruction.

    Args:
        is_caught: says whether f would carry on if an exception were raised now.

    Attributes:
        answer: what a library's Python code last returned to it.
        returns: what f's own functions returned or yielded to it.
        delegated: whether the last of those was a return, and so may be its result.
        is_followed: whether it ran one of f's own functions with no library code between.
        raised: whether it ended in an exception.
    """

    def __init__(
        self, listing: Listing, index: int, record: Record, is_caught: Callable[[], bool]
    ) -> None:
        self.listing, self.index, self._record, self._is_caught = listing, index, record, is_caught
        self.answer: Any = UNKNOWN
        self.returns: list[Value] = []
        self.delegated = self.is_followed = self.raised = False

    def object_to(self, what: str) -> None:
        self._record.object_to(what, self.listing, self.index)

    def read(self, known: Any, source: Value = CLEAN, part: Hashable = None) -> Value:
        return self._record.read((self.listing, self.index, part), known, source)

    def meet_length(self, count: int) -> None:
        """Note that compiled code has learnt the length of a symbolic array."""
        if self.read(count, part="rows").taint:
            self.returns.append(Value(UNKNOWN, Taint.SIZED, Cause.LENGTH))

    def part(self, whole: Value, key: Hashable, known: Any) -> Value:
        """Return an attribute, entry or length, which is clean if it alone was seen not to vary."""
        if self.returns:
            return gathered([whole, *self.returns], self.returns[-1].known)
        source = gathered([self._record.stored(whole.known, key), whole])
        if whole.is_array and source.taint < Taint.VARIES:
            source = source._replace(cause=Cause.LENGTH)
        return self.read(self.answer if known is UNKNOWN else known, source)

    def subscript(self, container: Value, index: Value) -> Value:
        self._check_index(container, index)
        if not is_symbolic(self.answer) and container.is_a((np.ndarray, *CONTAINERS)):
            self.answer = UNKNOWN  # It came from the index, and is not the entry.
        value = self.part(container, _as_key(index), item(container, index))
        if container.is_array:
            return value
        if index.taint and self._is_caught():
            self.object_to(f"it catches an exception that may depend on {index.cause.value}")
        return gathered([value, computed([index])], value.known)

    def store_subscript(self, container: Value, index: Value, value: Value) -> None:
        self._check_index(container, index)
        if is_symbolic(container.known):
            self._enter_formula([value])
        elif container.is_a(dict) or (container.is_a(list) and index.is_a(int)):
            self._record.store(container.known, _as_key(index), value)
        elif value.taint >= Taint.VARIES:
            self._record.store(container.known, None, computed([value]))

    def _check_index(self, container: Value, index: Value) -> None:
        if not container.is_array:
            return
        if index.taint is Taint.DERIVED:
            self.object_to(f"an index depends on {index.cause.value}")
        elif not index.taint and hasattr(type(container.known), "shape"):
            # `x[100:]` is empty in every call that is watched.
            for axis, length in _overrun_axes(container.known.shape, index.known):
                if self.read(length, part=("axis", axis)).taint:
                    self.object_to(f"what a slice holds depends on {Cause.LENGTH.value}")

    def loop(self, iterator: Value) -> Value:
        """Return the next item. A loop over the points is sound, since its passes were varied."""
        site = self.listing, self.index
        self._record.trips[site] += 1
        if iterator.taint:
            self._record.tainted_loops[site] = iterator.cause
        return gathered([iterator, *self.returns])

    def branch(
        self, condition: Value, following: int, rehearse: Callable[[], Effects | None]
    ) -> None:
        if self.listing.only_reports(self.index):
            return
        if condition.name == _ROW_TEST and self._is_next_row(*condition.owner):
            return
        self._record.path.add((self.listing, self.index, following))
        condition = gathered([condition, *self.returns], condition.known)
        tests_none = self.listing.instructions[self.index].opname.endswith("NONE")
        if condition.taint < (Taint.DERIVED if tests_none else Taint.SIZED) or condition.is_count:
            return
        if self.listing.is_guard(self.index) and not self._is_caught():
            return
        what = f"it branches on {condition.cause.value}"
        if effects := rehearse():
            self._record.choices.suspect(effects)
            self._record.choices.branches.append(
                (effects, f"{what}, at {self.listing.place(self.index)}")
            )
        else:
            self.object_to(what)

    def _is_next_row(self, row: int, count: int) -> bool:
        """Return whether this is `while row < count`, with the rows 0, 1, 2 and so on."""
        test = self.listing.while_test(self.index)
        if test is None or row != self._record.trips[self.listing, test]:
            return False
        self._record.trips[self.listing, test] = row + 1 if row < count else 0
        return True

    def arithmetic(self, symbol: str, operands: list[Value]) -> Value:
        if len(operands) == 2 and all(x.is_a(int) for x in operands):
            a, b = operands
            # Two counts in one ratio, such as `X.size // len(X)`, give the size of a point.
            if symbol in ("/", "//") and a.is_count and b.is_count:
                if not self.read(a.known / b.known).taint and a.known % b.known == 0:
                    return CLEAN
            # A counter that was seen to differ still does so after a step.
            elif symbol in ("+", "+=") and not (a.is_count or b.taint) and a.taint is Taint.VARIES:
                return gathered([a])
        return self.result(operands)

    def compare(self, a: Value, b: Value) -> Value:
        if is_symbolic(self.answer):
            return self.result([a, b])
        symbol = self.listing.instructions[self.index].argval
        if self.listing.instructions[self.index].opname == "IS_OP" and _may_be_one_number(a, b):
            return _BY_TYPE
        value = gathered([a, b, *self.returns])
        if _is_settled(a, symbol, b) or _is_settled(b, _MIRRORED.get(symbol, symbol), a):
            value = CLEAN
        elif value.taint:
            value = value._replace(taint=Taint.DERIVED)
        if symbol == "<" and b.is_count and a.is_a(int) and a.taint < Taint.DERIVED:
            return value._replace(name=_ROW_TEST, owner=(a.known, b.known))
        return value

    def call(self, callee: Value, arguments: list[Value]) -> Value:
        function = callee.known
        while type(function) is functools.partial:
            function = function.func
        if arguments and (value := self._inquiry(function, callee, *arguments)):
            return value
        is_compiled = issubclass(type(function), _COMPILED)
        if self.delegated and not is_compiled:
            if callee.taint is Taint.DERIVED:
                self.object_to(f"what it calls depends on {callee.cause.value}")
            return gathered(self.returns, self.returns[-1].known)
        if is_compiled and not (is_symbolic(self.answer) or type(self.answer) is function):
            # It came from a callback, as in `max(map(len, arrays))`, and is not the result.
            if type(self.answer) is int:
                self.meet_length(self.answer)
            self.answer = UNKNOWN

        name = function.__name__ if type(function) is types.BuiltinFunctionType else callee.name
        operands, given = [callee, *arguments], gathered(arguments)
        if any(function is kind for kind in _ENDLESS) or (
            function is itertools.repeat and len(arguments) == 1
        ):
            return self.result(operands)._replace(name=_ENDLESS_NAME)
        if self._caps_rows(function, arguments):
            self.object_to(f"where a loop ends depends on {Cause.LENGTH.value}")
        if name in _CLASSIFIERS:
            return gathered(x for x in operands if x.taint is Taint.DERIVED)
        if function is np.arange and len(arguments) == 1 and arguments[0].is_count:
            return given  # As an index, it picks every row.
        if name in _SHAPERS or (function is range and given.taint is Taint.VARIES):
            size = given._replace(taint=min(given.taint, Taint.SIZED))
            return self.result([size, *(arguments[1:] if name == "full" else [callee])])
        if any(argument.known is type for argument in arguments):  # As in `map(type, arrays)`.
            return _BY_TYPE
        if issubclass(type(callee.owner), CONTAINERS) and given.taint is Taint.DERIVED:
            self._record.store(callee.owner, None, given)
        value = self.result(operands)
        # The total of a sized array grows with it, as in `sum(1 for _ in x) // 100`.
        is_total = name in _TOTALS and not Value(self.answer).is_array
        if is_total and (worst := gathered(operands)).taint is Taint.SIZED:
            return Value(value.known, Taint.DERIVED, worst.cause)
        return value

    def _caps_rows(self, function: Any, arguments: list[Value]) -> bool:
        """Return whether this cuts the rows short, as `zip(x, range(5000))` does past 5000."""
        if not any(function is cutter for cutter in (zip, map, itertools.islice)):
            return False
        if self.listing.instructions[self.index].opname == "CALL_FUNCTION_EX":
            packed = arguments[0].known if type(arguments[0].known) in (tuple, list) else ()
            arguments = [Value(x) for x in packed if x is not UNKNOWN]
        arguments = arguments[function is map :]
        readings = [self.read(x.known, x, k) for k, x in enumerate(arguments)]
        if not any(x.taint is Taint.SIZED for x in arguments + self.returns):
            return False
        if function is itertools.islice:
            return not all(x.is_count or x.known is None for x in arguments[1:])
        return not all(
            x.taint or x.is_a((bool, itertools.repeat, *_ENDLESS)) or x.name == _ENDLESS_NAME
            for x, seen in zip(arguments, readings, strict=True)
            if not (is_symbolic(x.known) or seen.taint)
        )

    def _inquiry(self, function: Any, callee: Value, first: Value, *rest: Value) -> Value | None:
        """Return the result of a built-in that asks about `first`, or None for any other call."""
        name = rest[0].known if rest and rest[0].is_a(str) else None
        if any(function is inspector for inspector in _INSPECTORS):
            if first.taint is Taint.DERIVED:
                return gathered([first])
            if first.known is UNKNOWN or is_symbolic(first.known):
                may_be_number = first.known is UNKNOWN or first.is_a(Number)
                return _BY_TYPE._replace(name=function.__name__, owner=may_be_number)
            return gathered([first], type(first.known)) if function is type else None
        if (function is tuple or function is list) and type(first.known) is tuple:
            return gathered([first], first.known)
        if function is len:
            known = len(first.known) if type(first.known) in (*CONTAINERS, np.ndarray) else UNKNOWN
            length = self.part(first, None, known)
            return length._replace(taint=Taint.DERIVED) if length.taint is Taint.SIZED else length
        is_probe = (function is getattr or function is hasattr) and is_symbolic(first.known)
        if is_probe and name and _tells_apart(first.known, name):
            return _BY_TYPE
        if function is getattr and name:
            return self.part(first, name, attribute(first, name))
        if callee.name == "get" and not first.taint:
            owner = callee._replace(known=callee.owner)
            if (known := item(owner, first)) is not UNKNOWN:
                return self.part(owner, first.known, known)
        return None

    def result(self, operands: list[Value]) -> Value:
        """Return what any other operation gives."""
        if is_symbolic(self.answer):
            self._enter_formula(operands + self.returns)
        source = computed(operands + self.returns)
        if self.answer is UNKNOWN:
            return source
        is_sized = any(x.is_array or is_symbolic(x.owner) for x in operands)
        if is_sized and not source.taint:
            source = _BY_LENGTH
        return self.read(self.answer, source)

    def _enter_formula(self, operands: list[Value]) -> None:
        if (value := gathered(operands)).taint >= Taint.VARIES:
            self.object_to(f"its formula depends on {value.cause.value}")


def _tells_apart(symbolic: Any, name: str) -> bool:
    """Return whether only one kind of array has an attribute. Public ones refuse by themselves."""
    if type(symbolic) is Number:
        reals = symbolic._examples()
    else:
        reals = [np.empty(0) if isinstance(symbolic, np.ndarray) else np.float64(0)]
    return name.startswith("_") and any(hasattr(x, name) != hasattr(symbolic, name) for x in reals)


def _may_be_one_number(a: Value, b: Value) -> bool:
    """Return whether `a is b` may hold of numbers and not of symbols, as `(x > 0) is True` does."""
    numbers = Scalar, int, float, np.generic
    return (a.is_a(Scalar) or b.is_a(Scalar)) and all(
        x.known is UNKNOWN or x.is_a(numbers) for x in (a, b)
    )


def _as_key(index: Value) -> Hashable:
    key: Hashable = index.known if index.is_a((int, str)) else None
    return key


def _overrun_axes(shape: tuple[int, ...], index: Any) -> list[tuple[int, int]]:
    """Return each axis, with its length, on which a slice reaches to the end or beyond."""
    parts = [part for part in (index if type(index) is tuple else [index]) if part is not None]
    overrun, axis = [], 0
    for part in parts:
        if type(part) is slice and axis < len(shape):
            bounds = [abs(x) for x in (part.start, part.stop, part.step) if type(x) is int]
            overrun += [(axis, shape[axis])] * (max(bounds, default=0) >= shape[axis])
        axis += len(shape) - len(parts) + 1 if part is Ellipsis else 1
    return overrun


def _is_settled(a: Value, symbol: Any, b: Value) -> bool:
    """Return whether comparing `a` with `b` gives one answer, however `a` is tainted."""
    if a.is_count and b.is_count:
        return bool(a.known == b.known)
    if b.taint:
        return False
    if a.is_count and a.is_a(tuple) and b.is_a(tuple) and symbol in ("==", "!="):
        return len(a.known) != len(b.known)  # The number of axes is fixed.
    if a.is_count:  # There is always a point.
        asks_for_one = symbol in ("<", ">=") and b.is_a(int) and b.known == 1
        return asks_for_one or (type(b.known) in (int, tuple) and not b.known)
    if a.cause is Cause.TYPE and a.name == "type":  # No array is a list, or of f's own classes.
        kinds = b.known if type(b.known) is tuple else [b.known]
        return all(
            issubclass(type(kind), type)
            and not issubclass(kind, (np.ndarray, np.generic))
            and not (a.owner and kind in (bool, int, float))  # As `float(x)` is.
            and not kind.__module__.startswith("widenet.")
            for kind in kinds
        )
    return b.known is None and a.taint < Taint.DERIVED

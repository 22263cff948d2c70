"""Values as the watcher knows them, and how it tells that one differs between calls of f."""

import array
import collections
import ctypes
import enum
import inspect
import itertools
import random
import time
import types
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..opaque import is_symbolic

UNKNOWN: Any = object()
# A container or array with more entries is told apart by its size alone, to keep watching quick.
_MOST_ENTRIES = 64
_ATOMS = (bool, int, float, str, bytes, type(None))
SEQUENCES = (tuple, list, collections.deque)
CONTAINERS = (*SEQUENCES, dict, set)
_BUFFERS = (bytearray, array.array, ctypes.Array, ctypes.Structure, ctypes.c_int.__mro__[1])
# Slots, and the fields of named tuples.
_FIELDS = (types.MemberDescriptorType, type(vars(collections.namedtuple("_", "field"))["field"]))
_CLOCKS = {
    name + unit
    for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time")
    for unit in ("", "_ns")
} | {"now", "today", "urandom"}


class Taint(enum.IntEnum):
    """How a value depends on something other than the points and f's constants."""

    CLEAN = 0
    # Only its length was seen to differ between calls, as for `np.ones(len(x))`.
    SIZED = 1
    # It was seen to differ. A part of it, such as `x.shape[1]`, may still be clean.
    VARIES = 2
    # It was computed from such a value. That it looks constant means nothing: `len(x) // 100`.
    DERIVED = 3


class Cause(enum.Enum):
    LENGTH = "the number of points"
    STATE = "state that changes between calls"
    TYPE = "the type of an array"


class Value(NamedTuple):
    """An entry of the shadow stack.

    Attributes:
        known: the object itself, if it can be had without running anything twice.
        name: the variable or attribute that it was read from.
        owner: for an attribute, the object that has it.
    """

    known: Any = UNKNOWN
    taint: Taint = Taint.CLEAN
    cause: Cause = Cause.STATE
    name: str = ""
    owner: Any = UNKNOWN

    def is_a(self, kinds: type | tuple[type, ...]) -> bool:
        # Unlike `isinstance`, this runs none of the object's code.
        return issubclass(type(self.known), kinds)

    @property
    def is_array(self) -> bool:
        return self.is_a(np.ndarray) or is_symbolic(self.known)

    @property
    def is_count(self) -> bool:
        """Whether this is a length, size or shape that grows with the points, so is not empty."""
        is_length = self.taint is Taint.VARIES and self.cause is Cause.LENGTH
        return is_length and self.is_a((int, tuple))


CLEAN = Value()
# What Python puts beside a callable that is not a method. Which side does not matter here.
NULL = Value(name="NULL")


def gathered(parts: Iterable[Value], known: Any = UNKNOWN) -> Value:
    """Return a value that only holds its parts, as a tuple does."""
    worst = CLEAN
    for part in parts:
        if part.taint > worst.taint:
            worst = part
    return Value(known, worst.taint, worst.cause)


def computed(operands: Iterable[Value], known: Any = UNKNOWN) -> Value:
    """Return a value that is calculated from its operands."""
    value = gathered(operands, known)
    return value._replace(taint=Taint.DERIVED) if value.taint is Taint.VARIES else value


def fingerprint(known: Any) -> tuple[Hashable, Hashable]:
    """Return an object's size and content, as far as they could steer f."""
    kind = type(known)
    if kind in _ATOMS:
        return None, _atom(known)
    if kind is np.ndarray or issubclass(kind, np.generic):
        return known.shape, known.tobytes() if known.size <= _MOST_ENTRIES else None
    for container in CONTAINERS:
        if issubclass(kind, container):
            entries = dict.values(known) if container is dict else container.__iter__(known)
            first = itertools.islice(entries, _MOST_ENTRIES)
            return container.__len__(known), tuple(map(_atom, list(first)))
    if kind in (types.BuiltinFunctionType, types.MethodType):
        if known.__name__ in _CLOCKS and kind is types.BuiltinFunctionType:
            return None, time.perf_counter_ns()
        return None, _state(known.__self__)
    return None, _state(known)


def _atom(known: Any) -> Hashable:
    return (known if known == known else "nan") if type(known) in _ATOMS else None


def _state(known: Any) -> Hashable:
    """Return the state of the compiled objects that f may draw from."""
    kind = type(known)
    if kind is random.Random:
        return hash(known.getstate())
    if kind is np.random.Generator:
        return repr(known.bit_generator.state)
    if kind is np.random.RandomState:
        return repr(known.get_state(legacy=False))
    if issubclass(kind, _BUFFERS):
        return memoryview(known).tobytes()[: 8 * _MOST_ENTRIES]
    return id(known) if issubclass(kind, type) and known.__module__ == "builtins" else None


def iterator_in(known: Any) -> Any:
    """Return the iterator that this is, or is a method of, or else None. A log file is none."""
    owner = known.__self__ if type(known) is types.MethodWrapperType else known
    is_iterator = hasattr(type(owner), "__next__") and not hasattr(type(owner), "write")
    return owner if is_iterator else None


def attribute(owner: Value, name: str) -> Any:
    """Return an attribute if reading it runs no code, and otherwise UNKNOWN."""
    known = owner.known
    if known is UNKNOWN or is_symbolic(known):
        return UNKNOWN
    if type(known) is types.ModuleType:
        return vars(known).get(name, UNKNOWN)
    if type(known) is np.ndarray:
        return getattr(known, name) if name in ("shape", "size", "ndim", "dtype") else UNKNOWN
    found = inspect.getattr_static(known, name, UNKNOWN)
    if type(found) in _FIELDS and not owner.is_a(type):
        return getattr(known, name, UNKNOWN)
    if type(found) is staticmethod:
        return found.__func__
    if type(found) is types.ClassMethodDescriptorType:
        return getattr(known, name)
    is_descriptor = hasattr(type(found), "__get__") and type(found) is not types.FunctionType
    return UNKNOWN if is_descriptor else found


def item(container: Value, key: Value) -> Any:
    """Return an entry of a built-in container, or UNKNOWN."""
    try:
        if container.is_a(dict) and key.is_a(_ATOMS):
            return dict.get(container.known, key.known, UNKNOWN)
        if type(container.known) in SEQUENCES and type(key.known) in (int, slice):
            return container.known[key.known]
    except (IndexError, TypeError):  # f itself meets the same error.
        pass
    return UNKNOWN

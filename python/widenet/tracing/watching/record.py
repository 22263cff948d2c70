"""What one watched call of f read and decided, set against the calls before it."""

from __future__ import annotations

import collections
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..opaque import is_symbolic
from .bytecode import Listing
from .choices import Choices
from .taint import CLEAN, UNKNOWN, Cause, Taint, Value, fingerprint, gathered, iterator_in

# An instruction, and which of the values that it reads.
Site = tuple[Listing, int, Hashable]
# For each size of value, the contents that were seen.
Readings = dict[Hashable, set[Hashable]]


class Record:
    """A call of f.

    Attributes:
        path: the sides of branches that it took and the exceptions that it met, as (code,
            instruction, outcome).
        trips: the passes through each loop.
        tainted_loops: those whose number of passes may vary, with the cause.
        choices: its tainted branches that may not matter.
        objection: the first reason why its formula may not be that of other calls.
    """

    def __init__(self, earlier: Record | None) -> None:
        self.path: set[Site] = set()
        self.trips: collections.Counter[tuple[Listing, int]] = collections.Counter()
        self.tainted_loops: dict[tuple[Listing, int], Cause] = {}
        self.choices: Choices = Choices(earlier.choices if earlier else None)
        self.objection: str | None = None
        self._readings: dict[Site, Readings] = {}
        # The latest call that read a site counts, since a first call may fill caches.
        self._expected: dict[Site, Readings] = (
            earlier._expected | earlier._readings if earlier else {}
        )
        # Tainted values in objects, which outlive a call. The object is kept, so that its id is.
        self._heap: dict[tuple[int, Hashable], tuple[Any, Value]] = earlier._heap if earlier else {}
        # Each iterator, with the call that first met it.
        self._iterators: dict[int, tuple[Any, Record]] = earlier._iterators if earlier else {}

    def object_to(self, what: str, listing: Listing, index: int) -> None:
        self.objection = self.objection or f"{what}, at {listing.place(index)}"

    def read(self, site: Site, known: Any, source: Value = CLEAN) -> Value:
        """Note a value that was taken from `source`, and return it with its taint."""
        if known is UNKNOWN:
            return Value(known, source.taint, source.cause)
        if is_symbolic(known):  # What happens to it is in the formula.
            return Value(known)
        # An iterator cannot be looked into, but one that outlives a call is being used up.
        iterator = iterator_in(known)
        if (
            iterator is not None
            and self._iterators.setdefault(id(iterator), (iterator, self))[1] is not self
        ):
            return Value(known, Taint.DERIVED, Cause.STATE)
        size, content = fingerprint(known)
        if (id(known), None) in self._heap:
            source = gathered([source, self.stored(known, None)])
        self._readings.setdefault(site, {}).setdefault(size, set()).add(content)
        expected = self._expected.get(site)
        if source.taint is Taint.DERIVED or expected is None:
            return Value(known, source.taint, source.cause)
        if size not in expected:
            is_counting = source.taint is Taint.VARIES and type(known) is np.ndarray  # `np.arange`
            return Value(known, Taint.VARIES if is_counting else Taint.SIZED, source.cause)
        if content not in expected[size]:
            return Value(known, Taint.VARIES, source.cause)
        # An object that cannot be looked into, such as an iterator, keeps its source's length.
        is_opaque = size is None and content is None and source.taint is Taint.SIZED
        return Value(known, Taint.SIZED if is_opaque else Taint.CLEAN, source.cause)

    def store(self, owner: Any, key: Hashable, value: Value) -> None:
        """Note a write to an object. The key None stands for an unknown part of it."""
        if owner is UNKNOWN:
            return
        if value.taint:
            self._heap[id(owner), key] = owner, value
        elif key is not None:
            self._heap.pop((id(owner), key), None)

    def stored(self, owner: Any, key: Hashable) -> Value:
        entry = self._heap.get((id(owner), key))
        return entry[1] if entry else CLEAN

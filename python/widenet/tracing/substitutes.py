"""What the calls in f's code call in place of functions that cannot take symbols.

Each substitute does what the original does, unless an argument holds a symbol.
"""

import functools
import itertools
import math
import operator
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from . import conversions, normal, scalars
from .array_rules import trapezoid
from .graph import Graph
from .opaque import as_array, first_symbol, is_symbolic, refusing
from .places import is_library, package_of
from .rewriting import Rewritten, can_rewrite, rewrite
from .selection import Positions, Selection
from .symbolic import JOINS, Symbolic, has_rule

# Each of these gives an array that shares its memory with no other.
_ALLOCATORS = (
    *(np.zeros, np.ones, np.empty, np.full, np.zeros_like, np.ones_like, np.empty_like),
    *(np.full_like, np.eye, np.identity, np.arange, np.linspace, np.tile, np.repeat, np.copy),
    *(np.array, np.asarray, np.ndarray.copy),
)
# These call their first argument.
_CALLERS = map, filter, functools.reduce, itertools.starmap
# These take generators, which may yield symbols.
_CONSUMERS = min, max, math.fsum, np.fromiter
_ARRAY_METHODS = {"copy": np.ndarray.copy, "dot": np.dot}


def _isinstance(x: Any, kinds: Any) -> bool:
    if type(x) is scalars.Number and len({isinstance(y, kinds) for y in x._examples()}) > 1:
        x._refuse_type()
    return isinstance(x, kinds)


def _count(x: Any) -> Any:
    return Positions(x._mask).size


_BY_FUNCTION: dict[Any, Callable[..., Any]] = {
    **{getattr(math, name): rule for name, rule in scalars.MATH_RULES.items()},
    **conversions.RULES,
    **{builtin: functools.partial(scalars.extreme, builtin) for builtin in (min, max)},
    float: scalars.as_float,
    int: lambda x: scalars.as_int(x),
    round: scalars.rounded,
}
# Hashing a callee could run the user's code.
_RULES = {id(function): rule for function, rule in _BY_FUNCTION.items()}


def forward(choose: Callable[..., Callable[..., Any]], /, *args: Any, **kwargs: Any) -> Any:
    """Call what suits the arguments. The watcher looks through this frame."""
    arguments = list(args)
    function = choose(arguments, kwargs)
    return function(*arguments, **kwargs)


class Substitutes:
    """The hook in rewritten code, for all the calls that trace one function.

    An array that f allocates stays real, so that any code can use it, until a call has failed by
    writing a symbol into it. From then on, the instruction that allocated it makes symbolic ones.

    Attributes:
        graph: the one that is being recorded, if any.
        locate: gives the instruction of f that is running.
    """

    def __init__(self) -> None:
        self.graph: Graph | None = None
        self.locate: Callable[[], Hashable] = tuple
        self._copies: dict[int, Rewritten] = {}
        self._originals: dict[int, Rewritten] = {}
        self._allocated: list[tuple[Hashable, np.ndarray[Any, Any]]] = []
        self._symbolic_sites: set[Hashable] = set()

    def begin(self, graph: Graph | None) -> None:
        self.graph, self._allocated = graph, []

    def original_of(self, code: types.CodeType) -> Rewritten | None:
        return self._originals.get(id(code))

    def promote(self, array: Any) -> bool:
        """Make symbolic whatever an array may have come from. Return whether any of that is new."""
        new = [(site, x) for site, x in self._allocated if site not in self._symbolic_sites]
        if type(array) is np.ndarray:
            same = [entry for entry in new if np.may_share_memory(entry[1], array)]
            new = same or [entry for entry in new if entry[1].shape == array.shape] or new
        self._symbolic_sites.update(site for site, _ in new)
        return bool(new)

    def __matmul__(self, callee: Any) -> Any:
        """Return what to call. This runs none of the callee's code."""
        if self.graph is None or not self.graph.is_recording_here():
            return callee
        kind = type(callee)
        if kind is types.MethodType and not normal.rule_for(callee):
            return types.MethodType(self @ callee.__func__, callee.__self__)
        if kind is functools.partial:
            return functools.partial(self @ callee.func, *callee.args, **callee.keywords)
        if kind is types.BuiltinMethodType and type(owner := callee.__self__) is np.ndarray:
            function = _ARRAY_METHODS.get(callee.__name__)
            return functools.partial(self @ function, owner) if function else callee
        if rule := self._rule_for(callee):
            return functools.partial(forward, functools.partial(self.choose, callee, rule))
        if any(callee is x for x in (isinstance, len, *_ALLOCATORS, *_CALLERS)):
            return functools.partial(forward, functools.partial(self.choose, callee, None))
        if kind is types.FunctionType:
            return self._copy_of(callee)
        call = _inherited(kind, "__call__")
        if type(call) is types.FunctionType and (substitute := self @ call) is not call:
            return types.MethodType(substitute, callee)
        return callee

    def _rule_for(self, callee: Any) -> Callable[..., Any] | None:
        kind = type(callee)
        if rule := _RULES.get(id(callee)) or normal.rule_for(callee):
            return rule
        if callee is getattr(sys.modules.get("scipy.integrate"), "trapezoid", _RULES):
            return functools.partial(_with_arrays, trapezoid)
        if kind is np.vectorize:
            return functools.partial(conversions.vectorized, callee, self @ callee.pyfunc)
        if callee is np.apply_along_axis:
            return lambda f, *args, **options: conversions.along_axis(self @ f, *args, **options)
        is_ufunc = np.ufunc in (kind, kind is types.BuiltinMethodType and type(callee.__self__))
        if is_ufunc or (kind is type(np.sum) and has_rule(callee)):
            return functools.partial(_with_arrays, callee)
        if _inherited(kind, "__call__") is type.__call__ and callee.__new__ is object.__new__:
            start = callee.__init__
            if type(start) is types.FunctionType and (copy := self._copy_of(start)) is not start:
                return functools.partial(_construct, callee, copy)
        return None

    def choose(
        self, callee: Any, rule: Callable[..., Any] | None, args: Any, kwargs: Any
    ) -> Callable[..., Any]:
        """Return the callee or its substitute, given a list of arguments that it may change."""
        assert self.graph is not None
        if callee is isinstance:
            return _isinstance if args and type(args[0]) is scalars.Number else isinstance
        if callee is len:
            return _count if args and type(args[0]) in (Selection, Positions) else len
        if any(callee is x for x in _CALLERS):
            args[:1] = [self @ x for x in args[:1]]
        if "key" in kwargs and any(callee is x for x in (min, max)):
            kwargs["key"] = self @ kwargs["key"]
        symbol = first_symbol([args, list(kwargs.values())])
        is_lazy = args and type(args[0]) in (types.GeneratorType, map)
        # With its rule, the watcher would lose sight of the lengths in `max(map(len, arrays))`.
        hides_lengths = is_lazy and type(args[0]) is map and (callee is min or callee is max)
        if rule and is_lazy and not hides_lengths and any(callee is x for x in _CONSUMERS):
            return rule
        if rule and symbol is not None:
            # The rule may call f's own code, whose exceptions are f's to raise and catch.
            calls_back = issubclass(type(callee), type | np.vectorize) and id(callee) not in _RULES
            guarded = refusing(lambda _, /, *args, **kwargs: rule(*args, **kwargs))
            return rule if calls_back else functools.partial(guarded, symbol)
        if symbol is None and any(callee is x for x in _ALLOCATORS):
            is_new = callee is not np.asarray or (args and type(args[0]) in (list, tuple))
            if is_new and "copy" not in kwargs:
                return functools.partial(self._allocate, callee)
        return callee  # type: ignore[no-any-return]

    def _allocate(self, allocator: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        array, site = allocator(*args, **kwargs), self.locate()
        if type(array) is not np.ndarray or array.dtype.kind not in "biuf" or self.graph is None:
            return array
        if site not in self._symbolic_sites:
            self._allocated.append((site, array))
            return array
        if allocator is np.empty or allocator is np.empty_like:
            return Symbolic.unassigned(self.graph, array.shape, array.dtype)
        return Symbolic.constant(self.graph, array)

    def _copy_of(self, function: types.FunctionType) -> types.FunctionType:
        code, variables = function.__code__, function.__globals__
        if not _leads_to_formulas(function) or not can_rewrite(code) or id(code) in self._originals:
            return function
        if id(code) not in self._copies:
            made = self._copies[id(code)] = rewrite(code, self, lambda name: Getters(self, name))
            self._originals[id(made.code)] = made
        code, defaults = self._copies[id(code)].code, function.__defaults__
        copy = types.FunctionType(code, variables, None, defaults, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy


def _leads_to_formulas(function: types.FunctionType) -> bool:
    """Return whether a function is worth rewriting."""
    package = package_of(function.__globals__)
    # scipy would pass symbols on to compiled solvers, which print the exceptions that they meet.
    if package in ("scipy", "widenet"):
        return False
    return (
        not is_library(package, function.__code__)
        or "__wrapped__" in vars(function)  # A decorator, such as `np.errstate`.
        or function.__globals__.get("__package__") == "numpy.polynomial"
    )


class Getters:
    """The hook for one attribute's name. If that is a property, its getter is rewritten too."""

    def __init__(self, substitutes: Substitutes, name: str) -> None:
        self._substitutes, self._name = substitutes, name

    def __matmul__(self, owner: Any) -> Any:
        if owner is np and self._name == "c_":
            return types.SimpleNamespace(c_=conversions.Columns())
        kind = type(owner)
        found = _inherited(kind, self._name)
        is_plain = _inherited(kind, "__getattribute__") is object.__getattribute__
        if type(found) is not property or not is_plain or _inherited(kind, "__getattr__"):
            return owner
        # Its attribute calls it, with no frame between the reader and the getter.
        reader = type("Reader", (functools.partial,), {self._name: property(operator.call)})
        return reader(self._substitutes @ found.fget, owner) if found.fget else owner


def _inherited(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if name in vars(base):
            return vars(base)[name]
    return None


def _with_arrays(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a numpy function, which would not look for symbols within lists."""
    if function in JOINS and args and type(args[0]) in (list, tuple):
        return function([*map(as_array, args[0])], *args[1:], **kwargs)
    if function in (np.select, np.piecewise):
        return function(*args, **kwargs)
    args = tuple(map(as_array, args))
    if not any(map(is_symbolic, args[:1])) and function in _ALLOCATORS:
        # numpy asks only the first argument of these.
        return first_symbol([args, list(kwargs.values())]).__array_function__(
            function, (), args, kwargs
        )
    return function(*args, **kwargs)


def _construct(kind: type, start: Callable[..., None], /, *args: Any, **kwargs: Any) -> Any:
    made: Any = object.__new__(kind)
    start(made, *args, **kwargs)
    return made

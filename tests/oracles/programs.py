"""Random programs in the idioms that tracing follows, and a check of each trace against numpy.

The programs have no source file. Their constants and edge points are short binary fractions, so
that numpy's value on a threshold is the true one, unless a smooth function lies between.
"""

import functools
import itertools
import math
import random

import numpy as np
from scipy.stats import norm

import widenet as wn
from widenet.problem.target import Target
from widenet.tracing.formula import trace
from widenet.tracing.graph import Untraceable

BOX = (-1, 2), (-1, 2)
EDGES = -1, -0.5, -(2.0**-30), 0, 2.0**-30, 0.5, 1 - 2.0**-30, 1, 1.5, 2
_CONSTANTS = "0", "1", "2", "-1", "0.0", "0.5", "1.0", "-0.5", "1.5"
_ANY = [
    "({e} + {e})", "({e} - {e})", "({e} * {e})", "(-{v})", "abs({e})", "({e} ** 2)", "({e} / 2)",
    "({e} / {v})", "np.sin({e})", "np.sinc({v})", "np.cbrt({v})", "np.floor({v})", "np.ceil({v})",
    "np.round({v})", "np.trunc({v})", "({v} % 0.5)", "({v} % -2)", "({v} // 2)", "np.fmod({v}, 1)",
    "norm.cdf({v}, 1, 2)", "norm(0.5, 2).pdf({v})", "norm.sf(1, scale={v})",
    "np.where({t}, {e}, {e})",
    "np.asarray({e})", "np.array({e}, dtype=float)", "np.sum([{v}, {v}], axis=0)",
    "np.array([{v}, {v}]).max(axis=0)", "(1.0 * ({t} + {t}))", "({t} * {e})",
]  # fmt: skip
_SCALAR = [
    "float({e})", "int({v})", "math.sin({e})", "math.sqrt({e})", "math.log({e})", "math.floor({v})",
    "math.hypot({e}, {e})", "math.pow({v}, 2)", "math.exp({v})", "math.fmod({v}, -1)",
    "max({e}, {e})", "min({e}, {e}, {e})", "max(t for t in ({v}, {k}))", "({e} if {c} else {e})",
    "({v} or {e})", "({v} and {e})", "sorted([{v}, {e}])[0]", "(float({v}) ** -1)",
    "(1.0, 0.5, 3)[int({v})]", "round({v})", "divmod({e}, 2)[1]",
    "math.isclose({v}, {k}, abs_tol=0.5)",
    "((float({v}) > {k}) + (float({v}) < {k}))", "((max({v}, 0) > {k}) + (max({v}, 0.5) > {k}))",
    "np.linalg.solve([[{v}, 1], [{k}, 2]], [1, {v}])[1]", "trapezoid([{v}, {e}, {e}], [0, {v}, 3])",
]  # fmt: skip
_BATCH = [
    "np.vectorize({g})({v})", "np.vectorize({g}, otypes=[float])({v})",
    "np.array([({g})(u) for u in {v}])", "np.array(list(map({g}, {v}.tolist())), float)",
    "np.apply_along_axis(lambda r: ({g})(r[1]), 1, np.array([{v}, {v}]).T)",
    "({e} if {c} else {e})", "np.vectorize(lambda u: {k} if u < {k} else u / 4)({v})",
]  # fmt: skip
_STATEMENTS = [
    "{n} = {e} + 0 * {v}", "{n} = {e} + 0 * {v}", "{v} += {e}", "{n} = np.asarray({v})",
    "{n} = np.array({v})", "if {c}:\n    raise ValueError", "assert {c}", "check({c})",
    "if {c}:\n    {v} = {e} + 0 * {v}", "if {c}:\n    return {e} + 0 * {v}",
    "try:\n    {v} = {e} + 0 * {v}\nexcept (ValueError, ZeroDivisionError):\n    pass",
]  # fmt: skip
_SCALAR_STATEMENTS = [
    "{n} = {e}", "w = {a}(2)\nw[0], w[1] = {e}, {e}\nw[1] += {e}\n{n} = w.sum()",
    "w = np.array([{e}, {e}])\nz = w[::-1]\nw[0] = {e}\n{n} = z[1]",
    "w = np.array([{e}, {e}])\n{n} = np.full_like(w, 0.5)[0] * {v}",
    "w = np.array([max({v}, 0), {k}])\nw[1] = {v} / 4\n{n} = w[1]",
    "for _ in range(2):\n    if {c}:\n        break\n    {v} = {v} / 2",
]  # fmt: skip
_BATCH_STATEMENTS = [
    "w = {a}(len(x))\nz = w[:]\nw[:] = {e}\nw += {e}\n{n} = z",
    "w = np.zeros(x.shape)\nm = {m}\nw[m] = {v}[m]\n{n} = w",
    "w, z = np.zeros((len(x), 2)), np.c_[{v}, {v}]\nm = {m}\nw[m] = z[m] * [1, 2]\n{n} = w.sum(1)",
    "i = np.where({m})\nif {v}[i].size:\n    {v}[i] += 1", "assert {v}[{m}].all()",
    "np.divide({v}, {v}, out={v}, where={m})", "w = {v}.reshape(-1, 1)\nw += 1",
    "m = {m}\nif m.any():\n    {v}[m] = 2 * {v}[m]",
    "w = {a}(len(x))\nfor i, u in enumerate({v}):\n    w[i] = ({g})(u)\n{n} = w",
    "w, last = {a}(len(x)), 0\nfor i, u in enumerate({v}):\n    w[i] = last\n    last = int(bool(u > {k}))\n{n} = w",  # noqa: E501
]  # fmt: skip


def _check(condition):
    if not condition:
        raise ValueError


class _Writer(dict):
    """Fills in the fields of a template, each at random."""

    def __init__(self, rng, is_batch, names, depth):
        self.rng, self.is_batch, self.names, self.depth = rng, is_batch, names, depth

    def fill(self, templates):
        inner = _Writer(self.rng, self.is_batch, self.names, self.depth - 1)
        return self.rng.choice(templates).format_map(inner)

    def __missing__(self, field):
        choice = self.rng.choice
        if field == "e":
            leaf = self.depth <= 0 or self.rng.random() < 0.3
            own = _BATCH if self.is_batch else _SCALAR
            return self.fill(["{v}", "{v}", "{k}"] if leaf else choice([_ANY, own]))
        if field in "tm":
            test = "({v} " + choice(["<", "<=", ">", ">=", "==", "!="]) + " {k})"
            return self.fill([test] * 4 + ["({t} & {t})", "({t} | {t})", "({v} < {v})"])
        if field == "c" and self.is_batch:
            extremes = ["{v}.min() >= {k}", "{v}.max() > {k}", "{t}.sum() == 0", "{v}[0] > {k}"]
            return self.fill(["np.any({t})", "{t}.all()", "np.isfinite({v}).all()", *extremes])
        if field == "c":
            return self.fill(["{t}", "{t}", "{t} and {t}", "{t} or not {t}", "{k} < {v} <= 1"])
        if field == "g":
            return "lambda u: " + _Writer(self.rng, False, ["u"], 2)["e"]
        options = {"v": self.names, "k": _CONSTANTS, "a": ["np.zeros", "np.ones", "np.empty"]}
        return "NEW" if field == "n" else choice(options[field])


def random_program(seed):
    """Return the text of a function of x and y, and whether it takes a batch."""
    rng = random.Random(seed)
    writer = _Writer(rng, rng.random() < 0.5, ["x", "y"], 3)
    lines = []
    for name in "abc"[: rng.randint(1, 3)]:
        own = _BATCH_STATEMENTS if writer.is_batch else _SCALAR_STATEMENTS
        statement = writer.fill(rng.choice([_STATEMENTS, own]))
        lines += statement.replace("NEW", name).splitlines()
        writer.names += [name] * ("NEW" in statement)
    lines.append("return " + " + ".join(["1.0 * x", *writer.names[1:]]))
    return "def f(x, y):\n    " + "\n    ".join(lines), writer.is_batch


def compare(seed):
    """Return how many points a program's trace was compared at, or None if it was refused.

    Wherever the guards hold and the formula is defined, the program must give its value: alone, and
    in a batch with all the other such points.
    """
    source, is_batch = random_program(seed)
    trapezoid = getattr(np, "trapezoid", None) or vars(np)["trapz"]
    scope = {"np": np, "math": math, "norm": norm, "check": _check, "trapezoid": trapezoid}
    exec(source, scope)
    target, rng = Target(scope["f"], wn.Domain(BOX), is_batch), np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        try:
            formula = trace(target)
        except Untraceable:
            return None
        points = np.vstack([[*itertools.product(EDGES, EDGES)], rng.uniform(-1, 2, (30, 2))])
        bounds = formula.inclusion.at_points(points)[:, 0]
        truths = [guard.truth.inclusion.at_points(points)[:, 0, 0] == 1 for guard in formula.guards]
        rows = np.flatnonzero(functools.reduce(np.logical_and, truths, np.isfinite(bounds).all(1)))
        batches = [*rows[:, None]]
        batches += [rng.permutation(rows) for _ in range(4 * (is_batch and len(rows) > 0))]
        for batch in batches:
            try:
                values = target.apply(points[batch] if is_batch else points[batch[0]])
            except Exception as error:
                raise AssertionError(f"{source}\nraises at {points[batch]}") from error
            low, high = bounds[batch].T
            slack = 1e-11 * (1 + abs(high)) + 8 * (high - low)
            is_right = (low - slack <= values) & (values <= high + slack)
            assert is_right.all(), f"{source}\ndiffers at {points[batch][~is_right][0]}"
    return len(rows)

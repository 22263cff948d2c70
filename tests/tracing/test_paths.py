"""Idioms that would give a wrong formula are refused, with a line and a rewrite."""

import contextlib
import functools
import math
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special

import widenet as wn
from widenet.assess import proofs
from widenet.problem.target import Target
from widenet.tracing.formula import trace
from widenet.tracing.graph import Untraceable
from widenet.verify.proof import prove_guards

DOMAIN, BUFFER = wn.Domain((0, 1)), np.zeros(4)


def remembers_a_row(x):
    y, seen = np.zeros(len(x)), 0
    for i, v in enumerate(x):
        y[i] = v + seen
        if v > 0.999999:
            seen = 1
    return y


def counts_rare_rows(x):
    return x + sum(1 for v in x if v > 0.999999) // 100


def counts_changes(x):
    signs = [bool(v > 0.5) for v in x]
    return x + np.count_nonzero(np.diff(signs)) // 100


def needs_three_kinds(x):
    low, middle, high = (bool(m.any()) for m in (x < 0.1, (x >= 0.1) & (x < 0.9), x >= 0.9))
    return x + low * middle * high


def on_a_rare_path(hidden):
    return lambda x: np.array([v + hidden(x, v) if v > 0.999999 else v for v in x])


def rejects_symbols(x, v):
    with contextlib.suppress(TypeError):
        np.frombuffer(x)
        return 1
    return 0


def truncates(x):
    y = np.array([max(v - 0.999999, 0) for v in x])
    y[:] = x
    return y


def swallows_the_limit(x):
    with contextlib.suppress(Exception):
        while np.all(x > 0):
            x = x / 2
    return x


def matches_a_class(v):
    match max(v - 0.999999, 0):
        case int():
            return 0
    return 1


@pytest.mark.parametrize(
    "f",
    [
        remembers_a_row,
        counts_rare_rows,
        counts_changes,
        needs_three_kinds,
        truncates,
        swallows_the_limit,
        lambda x: x + 1 if np.any(x > 0.999999) else x,
        lambda x: x + 1 if np.all(x > 0.999999) else x,
        lambda x: x + 1 if x[0] > 0.999999 else x,
        lambda x: x + 1 if x.mean() > 0.999999 else x,
        lambda x: x + 1 if (x > 0.5).sum() > 100 else x,
        np.vectorize(lambda v: 0 if v < 1e-9 else v),
        np.vectorize(lambda v: max(v - 1e-9, 0)),
        np.vectorize(lambda v: (v > 0.1) + (v > 0.2)),
        on_a_rare_path(lambda x, v: len(x) // 100),
        on_a_rare_path(lambda x, v: type(x) is np.ndarray),
        on_a_rare_path(lambda x, v: type(float(v)) is float),
        on_a_rare_path(lambda x, v: hasattr(float(v), "__array__")),
        on_a_rare_path(lambda x, v: (float(v) > 0) is True),
        on_a_rare_path(lambda x, v: ~(float(v) > 0)),
        on_a_rare_path(lambda x, v: isinstance(max(v - 0.9999999, 0), int)),
        on_a_rare_path(lambda x, v: matches_a_class(v)),
        on_a_rare_path(lambda x, v, count=iter(range(10**6)): next(count) // 1000),  # noqa: B008
        on_a_rare_path(rejects_symbols),
    ],
)
def test_what_is_not_one_formula_of_each_point_is_never_proved(f):
    with contextlib.suppress(Untraceable):
        formula = trace(Target(f, DOMAIN, True))
        assert prove_guards(formula, DOMAIN, np.zeros((1, 1))) is not None


def newton(a):
    root = 1.0
    while abs(root * root - a - 1) > 1e-12:
        root = (root + (a + 1) / root) / 2
    return root


def fills_a_buffer(x):
    BUFFER[0] = x
    return BUFFER[0]


def writes_to_a_view(x):
    np.array([[x, x]]).reshape(2, 1)[0] = 1


@pytest.mark.parametrize(
    ("f", "line", "rewrite"),
    [
        (lambda x: special.gamma(x + 1), 0, "docs/tracing.md"),
        (lambda x: math.gamma(x + 1), 0, "numpy's functions"),
        (lambda x: optimize.brentq(lambda z: z - x, -1, 2), 0, "numpy's functions"),
        (lambda x: np.searchsorted([0.5], x), 0, "np.where"),
        (lambda x: functools.cache(abs)(x), 0, "cache"),
        (lambda x: len(f"{x:.2f}"), 0, "printed"),
        (lambda x: np.array(x, np.float32), 0, "dtype=float"),
        (lambda x: np.floor(1e6 * x), 0, "narrower"),
        (lambda x: np.where(x < 2, x, np.nan), 0, "finite value"),
        (newton, 2, "fixed number of passes"),
        (fills_a_buffer, 1, "within f"),
        (writes_to_a_view, 1, ".copy()"),
    ],
)
def test_a_refusal_gives_the_line_and_a_rewrite(f, line, rewrite):
    with pytest.raises(Untraceable) as caught:
        trace(Target(f, DOMAIN, False))
    assert f"line {f.__code__.co_firstlineno + line} of {__file__}" in str(caught.value)
    assert rewrite in str(caught.value)


def test_a_function_of_tensors_gets_its_own_advice():
    torch = pytest.importorskip("torch")
    for f in torch.sin, lambda x: torch.exp(-x), lambda x: x.sin(), torch.nn.Tanh():
        with pytest.raises((TypeError, AttributeError), match=r"torch\.from_numpy") as caught:
            wn.approximate(f, (0, 1), 0.1)
        assert "vectorized" not in "".join(caught.value.__notes__)
    for convert in torch.from_numpy, torch.as_tensor, lambda x: torch.tensor(np.asarray(x)):
        found = wn.certify(
            wn.interpolate([0], [0]), lambda x, g=convert: g(x).sin().numpy(), (0, 1), 1
        )
        assert "wn.from_torch" in found.reason and __file__ in found.reason


def test_paths_stay_within_max_calls():
    calls = []

    def f(x):
        calls.append(0)
        return x + 1e-9 * sum(k if x > k / 40 else 0 for k in range(40))

    model = wn.approximate(f, (0, 1), 0.1, vectorized=False, max_calls=40)
    assert len(calls) == model.calls <= 40 and model.guarantee != "proved"


def test_another_thread_sees_no_change():
    def look():
        seen.append((np.asarray, np.zeros, math.sin, float, max, f.__code__, sys.gettrace()))
        seen.append({name: id(value) for name, value in globals().items()})

    def f(x):
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        return max(math.sin(float(np.asarray(x))), 0.0)

    seen = []
    f(0.5)
    with contextlib.suppress(Untraceable):
        trace(Target(f, DOMAIN, False))
    assert len(seen) == 8 and seen == seen[:2] * 4


def test_a_table_that_f_caches_stays_real():
    cache = {}

    def f(x):
        if not cache:
            cache["table"] = np.ones(2)
        y = 2 * np.ones(2)
        y += x
        return y @ cache["table"]

    trace(Target(f, DOMAIN, False))
    assert type(cache["table"]) is np.ndarray


def test_all_the_paths_of_a_tried_proof_share_one_budget(monkeypatch):
    def f(x):
        total = sum(math.sin(i) for i in range(100))
        return x + 1e-9 * sum(total for k in (0.2, 0.4, 0.6) if x > k)

    def build(f, **options):
        return wn.approximate(f, (0, 1), 0.1, vectorized=False, **options)

    monkeypatch.setattr(proofs, "POLICY", replace(proofs.POLICY, tracing_seconds=0.05))
    assert build(lambda x: x + 1e-9 * sum(math.sin(i) for i in range(100))).guarantee == "proved"
    assert "prove=True" in build(f).note
    assert build(f, prove=True).guarantee == "proved"


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: round(np.float64(x), 1), "proved"),
        (lambda x: round(float(x), 1), "Use np.round"),
        (lambda x: min([x, 0.5], key=lambda t: math.cos(t)), "proved"),
        (lambda x: (-1) ** int(x), "1 - 2 * (n % 2.0)"),
        (lambda x: 1 - 2 * (int(x) % 2.0), "proved"),
    ],
)
def test_builtins_are_traced_or_get_a_rewrite_that_is(f, expected):
    result = wn.certify(wn.interpolate([0], [0]), f, (0, 3), 9, vectorized=False, max_boxes=200)
    assert expected in f"{result.status} {result.reason}"

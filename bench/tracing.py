"""Which ordinary code is proved, how long many inputs take, and a long run of random programs.

Usage: bench/run tracing [styles|library|inputs|programs]. "library" needs the package uqtestfuns.
"""

import math
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import widenet as wn
from harness import verdict
from widenet.problem.target import Target
from widenet.tracing.formula import trace
from widenet.tracing.graph import Untraceable

sys.path.append(str(Path(__file__).parents[1]))  # For the tests' oracles.


def styles() -> None:
    from tests.oracles.styles import STYLES

    proved = 0
    for name, (f, box, vectorized) in STYLES.items():
        try:
            model = wn.approximate(f, box, rtol=0.03, vectorized=vectorized)
        except wn.ToleranceError as error:  # Some have jumps.
            model = error.best
        proved += model.guarantee == "proved"
        if model.guarantee != "proved":
            print(f"{name}: {model.note}")
    print(f"{proved} of {len(STYLES)} styles are proved")


def library() -> None:
    """Certify that each function is bounded, which needs its formula and all of its checks."""
    import uqtestfuns
    from uqtestfuns.core.registry import get_registry

    names, proved = list(get_registry().keys()), 0
    for name in names:
        try:
            f = uqtestfuns.create(name)
        except (TypeError, ValueError):
            f = uqtestfuns.create(name, input_dimension=3)
        box = [x.icdf(np.array([0.001, 0.999])) for x in f.prob_input.marginals]
        g = f if len(box) > 1 else lambda x, f=f: f(x[:, None])
        outputs = np.size(f(np.mean(box, axis=1)[None]))
        zero = wn.Network([wn.Dense(np.zeros((outputs, len(box))), 0, "identity")])
        try:
            trace(Target(g, wn.Domain(box), True))
        except Untraceable as error:
            print(f"{name} is not traced: {error}")
            continue
        found = wn.certify(zero, g, box, 1e30, max_boxes=20_000)
        proved += found.status == "proved"
        if found.status != "proved":
            print(f"{name}: {found.reason}")
    print(f"{proved} of {len(names)} functions are proved")


def checked_peak(X: np.ndarray) -> np.ndarray:
    X = np.asarray(X, float)
    if np.any(X < 0) or not np.isfinite(X).all():
        raise ValueError
    return np.exp(-((X - 0.3) ** 2).sum(axis=1))


def inputs() -> None:
    for f, vectorized in (checked_peak, True), (lambda p: sum(map(math.exp, p)), False):
        began = time.process_time()
        trace(Target(f, wn.Domain([(0, 1)] * 1000), vectorized))
        verdict("seconds to trace 1,000 inputs", time.process_time() - began, 2, at_most=True)


def programs(count: int = 3000) -> None:
    from tests.oracles.programs import compare

    counts = [points for seed in range(count) if (points := compare(seed)) is not None]
    print(f"{len(counts):,} of {count:,} programs are traced, and right at {sum(counts):,} points")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["styles", "inputs", "programs"]:
        {x.__name__: x for x in (styles, library, inputs, programs)}[part]()

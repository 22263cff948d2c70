"""`fit` on the peers' own designs, against SMT: with values alone, and with gradients too.

Gradients are compared at each function's least budget, up to 200 rows.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import threadpoolctl

import widenet as wn
from harness import verdict
from simulators import Case, cases
from surrogates import CACHE, design_of, peers_on

MOST_ROWS_WITH_GRADIENTS = 200
# A ratio also counts as at most this, so that a few exact fits do not carry a mean.
MOST_RATIO = 30
STEP = 1e-6


def gradients(case: Case, unit: np.ndarray) -> np.ndarray:
    """Return (n, d) central differences by the axes of the unit cube."""
    f, steps = case.problem.f, STEP * np.eye(unit.shape[1])
    rises = [f(case.scaled(unit + step)) - f(case.scaled(unit - step)) for step in steps]
    return np.column_stack(rises) / (2 * STEP)


def gekpls(d: int) -> Any:
    from smt.surrogate_models import GEKPLS

    limits = np.tile([0.0, 1.0], (d, 1))
    return GEKPLS(
        print_global=False, xlimits=limits, n_comp=2, theta0=[1e-2] * 2, extra_points=2, n_start=1
    )


def genn(d: int) -> Any:
    from smt.surrogate_models import GENN

    return GENN(
        print_global=False, num_iterations=1000, is_normalize=True, is_backtracking=True, seed=0
    )


def peer_error(case: Case, make: Callable[[int], Any]) -> float:
    """Return a peer's RMS error with gradients. It runs once, and is kept on disk."""
    if not (path := CACHE / f"{case}, {make.__name__}.json").exists():
        unit = design_of(case)
        model = make(unit.shape[1])
        model.set_training_values(unit, case.problem.f(case.scaled(unit)))
        for axis, slopes in enumerate(gradients(case, unit).T):
            model.set_training_derivatives(unit, slopes, axis)
        with warnings.catch_warnings(action="ignore"), threadpoolctl.threadpool_limits(1):
            model.train()
            parts = [model.predict_values(x) for x in np.array_split(case.fresh(), 50)]
        path.write_text(json.dumps(case.errors(np.vstack(parts))[0]))
    return float(json.loads(path.read_text()))


def with_gradients() -> list[Case]:
    least = {id(case.problem): case for case in reversed(cases())}.values()
    return [case for case in reversed(least) if case.calls <= MOST_ROWS_WITH_GRADIENTS]


def measure(case: Case, *, has_gradients: bool) -> tuple[float, float, str]:
    """Return the RMS error, its ratio to the claim, and a line about them."""
    X, sides = case.scaled(unit := design_of(case)), np.ptp(case.problem.domain, axis=1)
    jacobian = gradients(case, unit) / sides if has_gradients else None
    start = time.process_time()
    model = wn.fit(X, case.problem.f(X), jacobian=jacobian)
    seconds, fresh = time.process_time() - start, case.scaled(case.fresh())
    rms = case.errors(model(fresh))[0]
    ratio = rms * case.problem.f(fresh).std() / model.error
    return rms, ratio, f"{rms:7.2g} ({ratio:4.2f} of the claim, {seconds:4.1f} s)"


def summarise(name: str, is_held_out: np.ndarray, gains: np.ndarray, target: float) -> None:
    for label, logs in ("all", np.log(gains)), ("held out", np.log(gains[is_held_out > 0])):
        if len(logs):
            plain, median = np.exp([logs.mean(), np.median(logs)])
            figures = f"{plain:.3g}, median {median:.3g}, ahead in {(logs > 0).sum()}"
            cut = np.exp(logs.clip(-np.log(MOST_RATIO), np.log(MOST_RATIO)).mean())
            verdict(f"{name}, {label} {len(logs)}: {figures}; cut to {MOST_RATIO}", cut, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="leave out the held-out functions")
    is_tuning, both = parser.parse_args().tuning, set(map(str, with_gradients()))
    errors: dict[str, list[tuple[bool, float]]] = {}
    ratios = []
    for case in (case for case in cases() if not (is_tuning and case.is_held_out)):
        rms, ratio, line = measure(case, has_gradients=False)
        ratios.append(ratio)
        kriging = peers_on(case)["SMT"].rms
        gains, line = {"SMT's kriging over fit": kriging / rms}, f"SMT {kriging:7.2g}  fit {line}"
        if str(case) in both:
            ours, ratio, more = measure(case, has_gradients=True)
            ratios.append(ratio)
            others = {"fit": rms, "GEKPLS": peer_error(case, gekpls)}
            others["GENN"] = peer_error(case, genn)
            gains |= {f"{name} over gradients": error / ours for name, error in others.items()}
            line += f"  gradients {more}  GEKPLS {others['GEKPLS']:.2g}  GENN {others['GENN']:.2g}"
        print(f"{case!s:36} {line}", flush=True)
        for name, gain in gains.items():
            errors.setdefault(name, []).append((case.is_held_out, gain))
    for name, pairs in errors.items():
        summarise(name, *np.array(pairs).T, 5 if name.startswith("fit") else 1)
    verdict("share of runs within 3 times the claim", np.mean(np.array(ratios) <= 3), 0.9)
    verdict("median claim over the error", 1 / np.median(ratios), 3, at_most=True)


if __name__ == "__main__":
    main()

"""`approximate(max_calls=)` against other packages' surrogates, and how well its claims hold.

peers      errors on fresh points and time, at equal calls, with a tolerance out of reach
claims     the largest error that a search finds, over the claim: on those cases and rougher ones,
           and with tolerances that stop the design early
crossover  the error of this route over that of growth, by inputs and budget
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

import widenet as wn
from functions import Problem, genz, problems
from harness import verdict
from simulators import Case, cases, rough
from surrogates import peers_on

# A ratio to a peer counts as at most this, so that a few exact fits do not carry a mean.
MOST_RATIO = 10
# An error below this many standard deviations is the rounding of a network's readout.
ROUNDING = 1e-11


def build(case: Case, seed: int = 0, rtol: float = 1e-14, **options: Any) -> wn.Approximation:
    f, domain, options = case.problem.f, case.problem.domain, {"prove": False} | options
    try:
        return wn.approximate(f, domain, rtol=rtol, max_calls=case.calls, seed=seed, **options)
    except wn.ToleranceError as error:
        return error.best


def searched(model: wn.Approximation, case: Case) -> tuple[float, float]:
    """Return the largest error, and f's range, from random points and then random local moves."""
    rng, d = np.random.default_rng(1), len(case.problem.domain)

    def heights(unit: np.ndarray) -> np.ndarray:
        values = case.problem.f(X := case.scaled(unit)).ravel()
        return np.column_stack([np.abs(model(X) - values), values, -values])

    pushes = np.repeat([0, 0.15, 1, 20], 2500)[:, None]
    unit = rng.uniform(-pushes, 1 + pushes, (len(pushes), d)).clip(0, 1)
    tops = np.argsort(-heights(unit), axis=0)
    kinds = np.repeat([0, 1, 2], [100, 10, 10])
    best = unit[np.concatenate([tops[:100, 0], tops[:10, 1], tops[:10, 2]])]
    each, found = np.arange(len(best)), heights(best)
    for step in np.geomspace(1, 1e-3, 100 + 4 * d):
        moves = step * rng.normal(size=best.shape) * (rng.random(best.shape) < max(0.3, 1 / d))
        there = heights(trial := (best + moves).clip(0, 1))
        is_higher = there[each, kinds] > found[each, kinds]
        best[is_higher], found[is_higher] = trial[is_higher], there[is_higher]
    return float(found[:, 0].max()), float(found[:, 1].max() + found[:, 2].max())


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))


def against_peers(chosen: list[Case], seed: int) -> None:
    rows = []
    for case in chosen:
        peers, start = peers_on(case), time.process_time()
        model = build(case, seed, prove=None)
        seconds = time.process_time() - start
        rms, largest = case.errors(model(case.scaled(case.fresh())))
        smt, best = peers["SMT"], min(peers.values(), key=lambda peer: peer.rms)
        gains = smt.rms / rms, smt.largest / largest, best.rms / rms, smt.seconds / seconds
        rows.append((case.is_held_out, smt.method == "KRG", *gains, rms))
        print(
            f"{case!s:40} RMS {rms:7.2g}  {smt.method[:4]:4} {smt.rms:7.2g}  "
            f"best {best.method[:4]:4} {best.rms:7.2g}  "
            f"{seconds:5.1f} s against {smt.seconds:5.1f}  {model.network.widths}",
            flush=True,
        )
    table = np.array(rows)
    held, full = table[:, :2].T > 0
    groups = {"all": held | True, "held out": held, "SMT's default": full}
    for name, gains in ((name, table[kept, 2:]) for name, kept in groups.items() if kept.any()):
        print(f"{name}, {len(gains)} cases, times less than")
        capped = gains.clip(1 / MOST_RATIO, MOST_RATIO)
        for i, (what, target) in enumerate(
            [("SMT's RMS", 2), ("SMT's largest", 2), ("the best peer's RMS", 1)]
        ):
            plain, median = geometric_mean(gains[:, i]), np.median(gains[:, i])
            label = f"  {what}: {plain:.3g}, median {median:.3g}, with ratios cut to {MOST_RATIO}"
            verdict(label, geometric_mean(capped[:, i]), target)
        verdict("  SMT's time", geometric_mean(gains[:, 3]), 1)
        verdict("  cases 2x behind the best peer", (gains[:, 2] < 0.5).sum(), 0, at_most=True)
        ties = (gains[:, 2] < 0.5) & (gains[:, 4] < ROUNDING)
        print(f"  of those, exact to {ROUNDING}: {ties.sum()}")


def claim_runs(chosen: list[Case], seed: int) -> Iterator[tuple[Case, float]]:
    """Yield cases and tolerances, a third of which are in reach."""
    rng = np.random.default_rng(seed)
    drawn = [*problems([1]), *genz(2, seed), *genz(3, seed), *genz(6, seed), *rough(seed)]
    extra = [Case(p, int(rng.choice([20, 30, 50, 100, 200, 300])), False) for p in drawn]
    for case in [case for case in chosen if case.calls <= 300] + extra:
        yield case, float(rng.choice([1e-14, 1e-14, 1e-14, 1e-14, 0.1, 0.01]))


def claims(chosen: list[Case], seeds: range) -> None:
    ratios, above_range, wrongly_met = [], 0, 0
    for seed in seeds:
        for case, rtol in claim_runs(chosen, seed):
            model = build(case, seed, rtol)
            found, span = searched(model, case)
            span = max(span, np.ptp(model.samples.y))
            ratios.append(found / model.error)
            above_range += model.error > span
            wrongly_met += found > (model.tolerance or np.inf)
            if found > model.error or model.error > span:
                figures = f"claim {model.error:.3g}, found {found:.3g}, range {span:.3g}"
                print(f"{case}, rtol={rtol}, seed {seed}: {figures}", flush=True)
    print(f"{len(ratios)} runs, {wrongly_met} wrongly met, at worst {max(ratios):.2f} x the claim")
    verdict("share beaten", np.mean(np.array(ratios) > 1), 0.02, at_most=True)
    verdict("median claim over largest error", 1 / np.median(ratios), 4, at_most=True)
    verdict("claims above the range", above_range, 0, at_most=True)


def crossover(inputs: list[int], budgets: list[int]) -> None:
    for d, budget in itertools.product(inputs, budgets):
        chosen: list[Problem] = (
            problems([d])[1::2] + [p for p in rough(0) if len(p.domain) == d][:2]
        )
        ratios = []
        for case in (Case(problem, budget, False) for problem in chosen):
            errors = []
            for is_used in True, False:
                with mock.patch("widenet.build.approximate.suits", return_value=is_used):
                    errors.append(build(case).error)
            ratios.append(errors[0] / errors[1])
        each = ", ".join(f"{p.name} {ratio:.2g}" for p, ratio in zip(chosen, ratios, strict=True))
        print(f"d={d} max_calls={budget}: {geometric_mean(ratios):.2g} ({each})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "part", nargs="?", default="peers", choices=["peers", "claims", "crossover"]
    )
    parser.add_argument("--tuning", action="store_true", help="leave out the held-out functions")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 3], metavar=("FIRST", "END"))
    parser.add_argument("--inputs", type=int, nargs="+", default=[1, 2, 3, 6])
    parser.add_argument("--budgets", type=int, nargs="+", default=[300, 1000, 3000])
    arguments = parser.parse_args()
    chosen = [case for case in cases() if not (arguments.tuning and case.is_held_out)]
    build(chosen[0])  # Imports scipy, which is not what is timed.
    if arguments.part == "peers":
        against_peers(chosen, arguments.seeds[0])
    elif arguments.part == "claims":
        claims(chosen, range(*arguments.seeds))
    else:
        crossover(arguments.inputs, arguments.budgets)


if __name__ == "__main__":
    main()

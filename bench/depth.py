"""`approximate` on untraceable targets that need depth: time, size, and a check of each claim."""

import argparse
import time
from typing import Any

import numpy as np

import widenet as wn
from approximate import worst_error
from functions import Problem
from hard_targets import GROUPS


def weights_of(network: wn.Network) -> int:
    """Count every weight and bias, zeros too."""
    return sum(rows * (columns + 1) for rows, columns in (each.shape for each in network.layers))


def build(problem: Problem, rtol: float, **options: Any) -> tuple[wn.Approximation, bool, float]:
    """Return the model or the best one, whether it met the tolerance, and the seconds."""
    start, met = time.perf_counter(), True
    try:
        model = wn.approximate(
            lambda X: problem.f(np.require(X)), problem.domain, rtol=rtol, **options
        )
    except wn.ToleranceError as error:
        model, met = error.best, False
    return model, met, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), help=" ".join(GROUPS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--rtol", type=float, help="in place of each group's own")
    parser.add_argument("--activation")
    parser.add_argument("--depth", type=int)
    arguments = parser.parse_args()
    options = {"activation": arguments.activation, "depth": arguments.depth}
    wn.approximate(np.sin, (0, 1), 0.1)  # Imports scipy, which is not what is timed.
    for rtol, allowed, problems in map(GROUPS.get, arguments.groups):
        for problem in problems:
            for seed in arguments.seeds:
                model, met, seconds = build(problem, arguments.rtol or rtol, seed=seed, **options)
                print(
                    f"d={len(problem.domain):<3}{problem.name:18} {seconds:5.1f} s "
                    f"{weights_of(model.network):5} weights {model.calls:7} calls "
                    f"found/claimed {worst_error(model, problem) / model.error:.2f} "
                    f"{'met' if met and seconds <= allowed else 'MISSED'}"
                    f"{'' if met else f' (error {model.error:.2g})'}  {model.network}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

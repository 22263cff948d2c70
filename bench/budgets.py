"""How well the measured claims of `approximate` hold when f may be called only a few times."""

import itertools

import numpy as np

import widenet as wn
from approximate import worst_error
from functions import problems


def main() -> None:
    for budget in 30, 100, 300, 1000:
        ratios, met, wrongly_met = [], 0, 0
        for problem, rtol in itertools.product(problems([1, 2, 3, 6, 8, 10]), [5e-2, 1e-3]):
            options = {"rtol": rtol, "max_calls": budget, "prove": False, "seed": 2}
            try:
                model = wn.approximate(problem.f, problem.domain, **options)
            except wn.ToleranceError as error:
                model = error.best
            found = worst_error(model, problem)
            ratios.append(found / model.error)
            met += model.tolerance is not None
            wrongly_met += found > (model.tolerance or np.inf)
        print(
            f"max_calls={budget:<5} {len(ratios)} cases, {met} met, {wrongly_met} of them wrongly; "
            f"found/claimed: median {np.median(ratios):.2f}, largest {max(ratios):.2f}, "
            f"above 1 in {sum(ratio > 1 for ratio in ratios)}",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""`fit` against SWIM and scikit-learn's MLPRegressor: test error and time at width 2,048."""

import argparse
import multiprocessing
import os
import time
import warnings
from statistics import geometric_mean
from typing import Any

import numpy as np

from functions import problems
from harness import verdict

WIDTH, ROWS = 2048, 10_000


def tables() -> dict[str, tuple[Any, ...]]:
    """Return training inputs and targets, and then test ones, for each table."""
    from plotnine.data import diamonds
    from sklearn import datasets
    from statsmodels.datasets import randhie

    rng = np.random.default_rng(0)
    found = {}
    for problem in problems([2, 3, 6, 8, 10, 16, 20]):
        low, high = np.array(problem.domain).T
        X = rng.uniform(low, high, (2 * ROWS, len(low)))
        y = problem.f(X)
        found[f"{problem.name}, d={len(low)}"] = X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:]
    for name in "Franke, d=2", "Friedman, d=10":
        X, y, *test = found[name]
        found[f"noisy {name}"] = X, y + 0.1 * y.std() * rng.normal(size=ROWS), *test
    # The packages that ship these tables credit each source in their documentation.
    health = randhie.load_pandas().data
    stones = diamonds.apply(
        lambda column: column.cat.codes if column.dtype == "category" else column
    )
    for name, frame, target in ("RAND health", health, "mdvis"), ("diamonds", stones, "price"):
        frame = frame.sample(2 * ROWS, random_state=0).astype(float)
        X, y = frame.drop(columns=target).to_numpy(), frame[target].to_numpy()
        found[f"real {name}"] = X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:]
    for name in "diabetes", "wine", "breast_cancer", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        test = rng.permutation(len(X)) < len(X) // 4
        found[f"real {name}"] = X[~test], y[~test].astype(float), X[test], y[test]
    return found


def model_for(name: str) -> Any:
    """Return a function from a training table to a predictor."""
    if name == "widenet":
        import widenet as wn

        return lambda X, y: wn.fit(X, y, width=WIDTH)
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from swimnetworks import Dense, Linear

    if name == "MLPRegressor":
        mlp = make_pipeline(
            StandardScaler(), MLPRegressor(hidden_layer_sizes=[WIDTH], random_state=0)
        )
        return lambda X, y: (
            TransformedTargetRegressor(mlp, transformer=StandardScaler()).fit(X, y).predict
        )
    hidden = Dense(layer_width=WIDTH, activation="tanh", parameter_sampler="tanh", random_seed=0)
    return lambda X, y: make_pipeline(StandardScaler(), hidden, Linear()).fit(X, y).transform


def run(name: str, chosen: dict[str, tuple[Any, ...]]) -> list[tuple[float, float]]:
    warnings.simplefilter("ignore")
    fit, results = model_for(name), []
    for X, y, test_X, test_y in chosen.values():
        start = time.perf_counter()
        predict = fit(X, y)
        seconds = time.perf_counter() - start
        error = np.sqrt(np.mean((np.ravel(predict(test_X)) - test_y) ** 2)) / test_y.std()
        results.append((error, seconds))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlp", action="store_true", help="add MLPRegressor, on every sixth table")
    with_mlp = parser.parse_args().mlp
    names = ["widenet", "SWIM"] + ["MLPRegressor"] * with_mlp
    for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(variable, None)
    chosen, results = dict(list(tables().items())[4::6] if with_mlp else tables()), {}
    for name in names:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results[name] = np.array(pool.apply(run, (name, chosen)))
    for row, table in enumerate(chosen):
        cells = ("{} {:.1e} {:5.2f} s".format(name, *results[name][row]) for name in names)
        print(f"{table:26}", " | ".join(cells))
    errors, times = (results["SWIM"] / results["widenet"]).T
    times = times[[len(table[0]) == ROWS for table in chosen.values()]]
    verdict("error below SWIM's, geometric mean", geometric_mean(errors), 10)
    verdict("error above SWIM's, worst", 1 / errors.min(), 1.2, at_most=True)
    verdict(
        "time on 10,000 rows against SWIM's, geometric mean",
        1 / geometric_mean(times),
        1,
        at_most=True,
    )
    verdict("time on 10,000 rows against SWIM's, worst", 1 / times.min(), 1, at_most=True)


if __name__ == "__main__":
    main()

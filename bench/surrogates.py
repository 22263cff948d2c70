"""Other packages' surrogates on each case's design. Each runs once, and is kept on disk.

Run this to fill the cache, which is the folder named by WIDENET_BENCH_CACHE.
"""

import json
import os
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from simulators import Case, cases

CACHE = Path(os.environ.get("WIDENET_BENCH_CACHE", Path(tempfile.gettempdir(), "widenet-bench")))
MOST_SECONDS = 300
# SMT's default takes minutes past the first of these products of calls and inputs, so it then
# gets one random start and not ten. Past the second, SMT's KPLS stands in for it.
FULL_KRIGING, ANY_KRIGING = 2500, 10_000

Fitted = tuple[str, Callable[[np.ndarray], np.ndarray]]


class Result(NamedTuple):
    """Errors are in standard deviations of f, and infinite if the method ran out of time."""

    method: str
    rms: float
    largest: float
    seconds: float


def smt(X: np.ndarray, y: np.ndarray) -> Fitted:
    from smt.surrogate_models import KPLS, KRG

    if X.size <= FULL_KRIGING:
        method, model = "KRG", KRG(print_global=False)
    elif X.size <= ANY_KRIGING:
        method, model = "KRG, one start", KRG(print_global=False, n_start=1)
    else:
        method, model = "KPLS", KPLS(print_global=False, n_start=1, n_comp=3, theta0=[1e-2] * 3)
    model.set_training_values(X, y)
    model.train()
    return method, lambda X: np.vstack([model.predict_values(x) for x in np.array_split(X, 50)])


def scikit_learn(X: np.ndarray, y: np.ndarray) -> Fitted:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel

    d = X.shape[1]
    # A length for each axis needs an (n, n, d) array at every step.
    lengths = np.full(d if X.size <= 10_000 else 1, 0.3 * d**0.5)
    kernel = ConstantKernel(1, (1e-3, 1e6)) * RBF(lengths, (1e-2, 1e3))
    restarts = 2 if X.size <= FULL_KRIGING else 0
    model = GaussianProcessRegressor(
        kernel, alpha=1e-8, normalize_y=True, n_restarts_optimizer=restarts, random_state=0
    )
    return "GP", model.fit(X, y).predict


def openturns(X: np.ndarray, y: np.ndarray) -> Fitted:
    """Legendre chaos, with terms chosen by LARS and corrected leave-one-out error."""
    import openturns as ot

    ot.Log.Show(ot.Log.NONE)
    ot.TBB.Disable()
    n, d = X.shape
    order = ot.LinearEnumerateFunction(d)
    if d > 3:
        order = ot.HyperbolicAnisotropicEnumerateFunction(d, 0.75)
    basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * d, order)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    algorithm = ot.FunctionalChaosAlgorithm(
        X,
        y[:, None],
        ot.JointDistribution([ot.Uniform(0, 1)] * d),
        ot.FixedStrategy(basis, min(5 * n, 1500)),
        ot.LeastSquaresStrategy(selection),
    )
    algorithm.run()
    model = algorithm.getResult().getMetaModel()
    return "PCE", lambda X: np.array(model(X))


def scipy(X: np.ndarray, y: np.ndarray) -> Fitted:
    from scipy.interpolate import RBFInterpolator

    return "RBF", RBFInterpolator(X, y, degree=1 if len(X) > X.shape[1] else 0)


PEERS = {"SMT": smt, "scikit-learn": scikit_learn, "OpenTURNS": openturns, "scipy": scipy}


def _stop(*_: Any) -> None:
    raise TimeoutError


def _run(peer: str, case: Case, unit: np.ndarray) -> Result:
    y = case.problem.f(case.scaled(unit))
    signal.signal(signal.SIGPROF, _stop)
    with warnings.catch_warnings(action="ignore"), threadpoolctl.threadpool_limits(1):
        PEERS[peer](unit[:8, :2], y[:8])  # Imports are not timed.
        start = time.process_time()
        try:
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            method, predict = PEERS[peer](unit, y)
        except TimeoutError:
            return Result("out of time", np.inf, np.inf, MOST_SECONDS)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        seconds = time.process_time() - start
        return Result(method, *case.errors(predict(case.fresh())), seconds)


def design_of(case: Case) -> np.ndarray:
    """Return `case.design()`, which is slow to optimise, from the cache."""
    if not (path := CACHE / f"{case}.npy").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, case.design())
    return np.load(path)


def peers_on(case: Case, *, only_cached: bool = False) -> dict[str, Result]:
    """Return each peer's result."""
    results = {}
    for peer in PEERS:
        path = CACHE / f"{case}, {peer}.json"
        if not path.exists() and not only_cached:
            path.write_text(json.dumps(_run(peer, case, design_of(case))))
        if path.exists():
            results[peer] = Result(*json.loads(path.read_text()))
    return results


if __name__ == "__main__":
    for case in sorted(cases(), key=lambda case: (case.calls > 300, case.is_held_out, case.calls)):
        figures = [f"{r.method} {r.rms:.2g} in {r.seconds:.1f} s" for r in peers_on(case).values()]
        print(f"{case!s:45}", "; ".join(figures), flush=True)

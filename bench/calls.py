"""Other shapes of work, and every activation, against the fastest of the general runtimes."""

import subprocess
import sys
from functools import partial

import numpy as np

import widenet as wn
from harness import THREADS, best_time, fastest_peer, race, verdict
from peers import CONTENDERS, NUMPY, Case, agree

DTYPES = "float32", "float64"
# Each group's cases, with the speed-up that each should reach.
GROUPS = {
    "few": {Case((3, 100, 1), 1): 1.5, **{Case((5, 70_000, 1), 4, dtype=t): 2 for t in DTYPES}},
    "outputs": {
        Case((7, 3000, m), n, dtype=dtype): target
        for m, n, target in [(6, 3000, 2), (20, 3000, 2), (300, 1000, 1)]
        for dtype in DTYPES
    },
    "jacobian": {
        Case((7, 3000, 1), 3000, jacobian=True): 2,
        Case((7, 120, 120, 120, 1), 5000, jacobian=True): 1,
    },
    "deep": {
        Case((6, w, w, w, w, 1), 10**6 // w, *kind): 1
        for w in (50, 200, 500)
        for kind in [("relu", "float32"), ("tanh", "float64")]
    },
    "activations": {Case((7, 3000, 1), 2000, name, dtype): 2 for name in NUMPY for dtype in DTYPES},
}


def main() -> None:
    for name in sys.argv[1:] or [*GROUPS, "plumbing"]:
        if name == "plumbing":
            time_plumbing()
            continue
        for case, times in race(CONTENDERS, GROUPS[name], agree):
            peer, ratio = fastest_peer(times)
            what = f"{name} {case.sizes} {case.activation} {case.dtype}"
            numpy = times["numpy"] / times["widenet"]
            verdict(f"{what}, {numpy:.1f}x numpy, against {peer}", ratio, GROUPS[name][case])


def time_plumbing() -> None:
    X, network = Case((7, 3000, 1), 20_000).network()
    clean = best_time(partial(network, X), 1)
    messy = [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[::-1, ::2],
        X.astype(np.int32),
        X.astype(">f4"),
    ]
    slowest = max(best_time(partial(network, points), 1) for points in messy)
    verdict("strided or converted input, against clean", slowest / clean, 1.2, at_most=True)
    wn.set_num_threads(1)
    verdict(
        f"{THREADS} threads against one", best_time(partial(network, X), 1) / clean, 0.9 * THREADS
    )
    script = "import numpy, time; t = time.time(); import widenet; print(time.time() - t)"
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))
    verdict("milliseconds to import, beyond numpy", 1e3 * seconds, 100, at_most=True)


if __name__ == "__main__":
    main()

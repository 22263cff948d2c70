"""`net.hessian` against jitted JAX, at the best of its two nestings and its chunk sizes."""

import itertools
import sys
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from harness import Job, fastest_peer, race, verdict

# The sizes of the layers, and the number of points.
SHAPES = [
    ((2, 30, 1), 1),
    ((2, 30, 1), 20_000),
    ((6, 2000, 3), 500),
    ((60, 1000, 1), 100),
    ((3, 20, 20, 20, 1), 1),
    ((3, 20, 20, 20, 1), 5000),
    ((2, 64, 64, 20), 2000),
    ((8, 120, 120, 120, 2), 300),
    ((20, 512, 512, 1), 60),
    ((64, 64, 64, 1), 100),
    ((200, 32, 32, 1), 50),
]


class Case(NamedTuple):
    sizes: tuple[int, ...]
    points: int
    dtype: str

    def arrays(self) -> tuple[Any, list[tuple[Any, Any]]]:
        """Return the points, and each layer's (outputs, inputs) weight and its bias."""
        rng = np.random.default_rng(0)

        def draw(*shape: int, spread: float = 1) -> Any:
            return rng.normal(0, spread, shape).astype(self.dtype)

        shapes = itertools.pairwise(self.sizes)
        layers = [(draw(m, d, spread=d**-0.5), draw(m)) for d, m in shapes]
        return draw(self.points, self.sizes[0]), layers


def with_widenet(case: Case) -> list[Job]:
    import widenet as wn

    X, (*hidden, readout) = case.arrays()
    network = wn.Network([*(wn.Dense(W, b, "tanh") for W, b in hidden), wn.Dense(*readout)])
    return [partial(network.hessian, X)]


def with_jax(case: Case) -> list[Job]:
    import jax

    jax.config.update("jax_enable_x64", True)
    X, weights = jax.device_put(case.arrays())

    def forward(x: Any, weights: Any) -> Any:
        *hidden, (v, c) = weights
        for W, b in hidden:
            x = jax.numpy.tanh(W @ x + b)
        return v @ x + c

    def job(hessian: Any, chunk: int) -> Job:
        def batched(X: Any, weights: Any) -> Any:
            if chunk == len(X):
                return jax.vmap(hessian, (0, None))(X, weights)
            return jax.lax.map(lambda x: hessian(x, weights), X, batch_size=chunk)

        compiled = jax.jit(batched)
        return lambda: compiled(X, weights).block_until_ready()

    nestings = [jax.hessian(forward)]
    if case.sizes[0] <= 10:  # Past this, it is many times slower and takes gigabytes.
        nestings.append(jax.jacfwd(jax.jacfwd(forward)))
    chunks = {case.points, max(case.points // 10, 1)}
    return [job(hessian, chunk) for hessian in nestings for chunk in chunks]


def agree(case: Case, answer: Any, first: Any) -> bool:
    gap = np.abs(answer - first).max() / np.abs(first).max()
    return bool(gap < (1e-4 if case.dtype == "float32" else 1e-12))


def main() -> None:
    """Arguments name the dtypes, which are both by default."""
    cases = [
        Case(*shape, kind) for kind in sys.argv[1:] or ("float32", "float64") for shape in SHAPES
    ]
    ratios = []
    for case, times in race({"widenet": with_widenet, "jax": with_jax}, cases, agree):
        ratios.append(fastest_peer(times)[1])
        verdict(f"{case}, {times['widenet'] / case.points * 1e6:.3g} us a point", ratios[-1], 2)
    verdict("geometric mean", geometric_mean(ratios), 2)


if __name__ == "__main__":
    main()

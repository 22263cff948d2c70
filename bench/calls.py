"""Other shapes of work against the best of careful numpy, JAX and ONNX Runtime."""

import itertools
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import widenet as wn
from harness import THREADS, Job, best_time, fastest_peer, race, verdict

NUMPY = {
    "relu": lambda z: np.maximum(z, 0, out=z),
    "relu2": lambda z: np.square(np.maximum(z, 0, out=z), out=z),
    "leaky_relu": lambda z: np.maximum(z, 0.01 * z, out=z),
    "sigmoid": lambda z: np.reciprocal(1 + np.exp(-z), out=z),
    "tanh": lambda z: np.tanh(z, out=z),
    "softplus": lambda z: np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))),
    "gelu": lambda z: z * special.ndtr(z),
    "silu": lambda z: z / (1 + np.exp(-z)),
    "sin": lambda z: np.sin(z, out=z),
    "gaussian": lambda z: np.exp(-z * z, out=z),
    "exp": lambda z: np.exp(z, out=z),
    "square": lambda z: np.square(z, out=z),
    "step": lambda z: np.greater_equal(z, 0, out=z),
    "clip01": lambda z: np.clip(z, 0, 1, out=z),
    "softmax": partial(special.softmax, axis=-1),
}


class Case(NamedTuple):
    what: str
    sizes: tuple[int, ...]
    n: int
    target: float
    peers: str = "numpy"
    activation: str = "tanh"
    dtype: str = "float64"

    def build(self) -> tuple[wn.Network, Any]:
        rng = np.random.default_rng(0)
        names = [self.activation] * (len(self.sizes) - 2) + ["identity"]
        layers = [
            wn.Dense(
                rng.normal(size=(m, d)) / d**0.5, rng.normal(size=m) / 4, name, dtype=self.dtype
            )
            for (d, m), name in zip(itertools.pairwise(self.sizes), names, strict=True)
        ]
        return wn.Network(layers), rng.standard_normal((self.n, self.sizes[0]), self.dtype)

    def in_chunks(self, function: Any, X: Any) -> list[Job]:
        def run(rows: int) -> Any:
            return np.concatenate([function(X[i : i + rows]) for i in range(0, len(X), rows)])

        chunks = {max(count // max(self.sizes), 16) for count in (2**15, 2**18, 2**21)}
        return [partial(function, X), *(partial(run, rows) for rows in chunks if rows < len(X))]


def with_widenet(case: Case) -> list[Job]:
    network, X = case.build()
    return [partial(network.jacobian if case.what == "jacobian" else network, X)]


def with_numpy(case: Case) -> list[Job]:
    network, X = case.build()
    *hidden, (v, c) = [(layer.weight.T.copy(), layer.bias) for layer in network.layers]
    activate = NUMPY[case.activation]

    def forward(h: Any) -> Any:
        for W, b in hidden:
            h = h @ W
            h += b
            h = activate(h)
        return h @ v + c

    def jacobian(h: Any) -> Any:  # Of one output, by the reverse chain rule.
        values = [h := np.tanh(h @ W + b) for W, b in hidden]
        pull = v.T
        for (W, _), h in zip(hidden[::-1], values[::-1], strict=True):
            pull = (pull * (1 - h * h)) @ W.T
        return pull[:, None]

    return (
        case.in_chunks(jacobian if case.what == "jacobian" else forward, X)
        if "numpy" in case.peers
        else []
    )


def with_jax(case: Case) -> list[Job]:
    if "jax" not in case.peers:
        return []
    import jax

    jax.config.update("jax_enable_x64", True)
    network, X = case.build()
    *hidden, (v, c) = [(layer.weight.T, layer.bias) for layer in network.layers]

    def total(h: Any) -> Any:
        for W, b in hidden:
            h = jax.numpy.tanh(h @ W + b)
        return (h @ v + c).sum()

    gradient = jax.jit(jax.grad(total))
    return case.in_chunks(lambda x: np.asarray(gradient(x))[:, None], X)


def with_onnxruntime(case: Case) -> list[Job]:
    if "onnxruntime" not in case.peers:
        return []
    import onnxruntime

    network, X = case.build()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    with tempfile.TemporaryDirectory() as folder:
        wn.to_onnx(network, path := Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(path, options)
    return case.in_chunks(lambda x: session.run(None, {"X": x})[0], X)


CASES = [
    Case("one point", (3, 100, 1), 1, 1.5),
    Case("a few points", (5, 70_000, 1), 4, 2),
    Case("several outputs", (7, 3000, 6), 3000, 2),
    Case("hundreds of outputs", (7, 3000, 300), 1000, 1),
    Case("jacobian", (7, 3000, 1), 3000, 2, "numpy jax"),
    Case("jacobian", (7, 120, 120, 120, 1), 5000, 2),
    Case("jacobian", (7, 120, 120, 120, 1), 5000, 1, "jax"),
    Case("deep", (6, 50, 50, 50, 50, 1), 20_000, 2),
    *(
        Case("deep", (6, w, w, w, w, 1), 10**6 // w, 1, "onnxruntime", "relu", "float32")
        for w in (50, 200, 500)
    ),
    *(
        Case(name, (7, 3000, 1), 1000, 2, "numpy", name, dtype)
        for name in NUMPY
        for dtype in ("float32", "float64")
    ),
]


def agree(case: Case, answer: Any, first: Any) -> bool:
    # A step may fall on either side of a sum that is within rounding of zero.
    return bool(np.quantile(np.abs(answer - first), 0.99) < 1e-4 * np.abs(first).max())


def main() -> None:
    contenders = {
        "widenet": with_widenet,
        "numpy": with_numpy,
        "jax": with_jax,
        "onnxruntime": with_onnxruntime,
    }
    chosen = [case for case in CASES if case.what in sys.argv or not sys.argv[1:]]
    for case, times in race(contenders, chosen, agree):
        peer, ratio = fastest_peer(times)
        verdict(f"{case.what} {case.sizes} {case.dtype} against {peer}", ratio, case.target)

    network, X = Case("", (7, 3000, 1), 20_000, 0).build()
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

"""The dense forward pass against numpy, PyTorch, JAX, ONNX Runtime and OpenVINO."""

import argparse
import itertools
import json
import os
import subprocess
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from harness import THREADS, Job, fastest_peer, race, verdict

SHAPES = [
    (2, 100_000), (8, 4096), (17, 30_001), (32, 1000),
    (64, 5000), (128, 1024), (301, 7777), (1000, 20_000),
]  # fmt: skip


class Case(NamedTuple):
    d: int
    width: int
    activation: str
    dtype: str

    @property
    def n(self) -> int:
        return max(int(2e9 / (self.width * (self.d + 30))), 500)

    def arrays(self) -> list[Any]:
        """Return X, W, b and v."""
        rng = np.random.default_rng(0)
        shapes = [(self.n, self.d), (self.width, self.d), self.width, self.width]
        scales = [1, self.d**-0.5, 1, self.width**-0.5]
        return [
            rng.standard_normal(shape, self.dtype) * scale
            for shape, scale in zip(shapes, scales, strict=True)
        ]


def in_chunks(case: Case, X: Any, prepare: Callable[[int], Callable[[Any], Any]]) -> list[Job]:
    """Return a job for each chunk size worth trying. `prepare(rows)` gives the function to call."""

    def run(function: Callable[[Any], Any], rows: int) -> Any:
        return np.concatenate([function(X[i : i + rows]) for i in range(0, len(X), rows)])

    elements = [2**17, 2**19, 2**21, 2**23, 2**25]
    sizes = {min(max(count // case.width, min(case.d, 256)), case.n) for count in elements}
    return [partial(run, prepare(rows), rows) for rows in sorted(sizes)]


def with_widenet(case: Case) -> list[Job]:
    import widenet as wn

    X, W, b, v = case.arrays()
    return [partial(wn.shallow(W, b, v, activation=case.activation), X)]


def with_numpy(case: Case) -> list[Job]:
    X, W, b, v = case.arrays()
    # The bias rides along in the product, and the sigmoid is the faster tanh, rescaled.
    sigmoid = case.activation == "sigmoid"
    weights = np.vstack([W.T, b]) / (2 if sigmoid else 1)
    readout, offset = (v / 2, v.sum() / 2) if sigmoid else (v, 0)

    def prepare(rows: int) -> Callable[[Any], Any]:
        inputs, hidden = np.ones((rows, case.d + 1), X.dtype), np.empty((rows, len(v)), X.dtype)
        zeros = np.zeros_like(v)

        def forward(x: Any) -> Any:
            inputs[: len(x), :-1] = x
            z = np.matmul(inputs[: len(x)], weights, out=hidden[: len(x)])
            z = np.maximum(z, zeros, out=z) if case.activation == "relu" else np.tanh(z, out=z)
            return z @ readout + offset

        return forward

    return in_chunks(case, X, prepare)


def with_torch(case: Case) -> list[Job]:
    import torch

    torch.set_num_threads(THREADS)
    X, W, b, v = map(torch.from_numpy, case.arrays())
    activate = getattr(torch, f"{case.activation}_")
    return in_chunks(case, X, lambda _: lambda x: (activate(torch.addmm(b, x, W.T)) @ v).numpy())


def with_jax(case: Case) -> list[Job]:
    import jax

    jax.config.update("jax_enable_x64", True)
    X, W, b, v = case.arrays()
    weights = jax.device_put((W.T.copy(), b, v))
    activate = getattr(jax.nn, case.activation)
    forward = jax.jit(lambda weights, x: activate(x @ weights[0] + weights[1]) @ weights[2])
    return in_chunks(case, X, lambda _: lambda x: np.asarray(forward(weights, x)))


def onnx_model(case: Case) -> tuple[Any, bytes]:
    from onnx import helper, numpy_helper

    X, W, b, v = case.arrays()
    kind = helper.np_dtype_to_tensor_dtype(X.dtype)
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["x", "W", "b"], ["z"], transB=1),
            helper.make_node(case.activation.title(), ["z"], ["h"]),
            helper.make_node("MatMul", ["h", "v"], ["y"]),
        ],
        "shallow",
        [helper.make_tensor_value_info("x", kind, ["n", case.d])],
        [helper.make_tensor_value_info("y", kind, ["n", 1])],
        [numpy_helper.from_array(*pair) for pair in [(W, "W"), (b, "b"), (v[:, None], "v")]],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return X, model.SerializeToString()


def with_onnxruntime(case: Case) -> list[Job]:
    import onnxruntime

    X, model = onnx_model(case)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options)
    return in_chunks(case, X, lambda _: lambda x: session.run(None, {"x": x})[0][:, 0])


def with_openvino(case: Case) -> list[Job]:
    if case.dtype == "float64":  # Its CPU plugin would compute in float32.
        return []
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Importing it would otherwise call home.
    import openvino

    X, model = onnx_model(case)
    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": THREADS}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return in_chunks(case, X, lambda _: lambda x: request.infer([x], share_inputs=True)[0][:, 0])


CONTENDERS = {
    "widenet": with_widenet,
    "numpy": with_numpy,
    "torch": with_torch,
    "jax": with_jax,
    "onnxruntime": with_onnxruntime,
    "openvino": with_openvino,
}


def fma_peak(program: str, dtype: str) -> float:
    options = [f"filter=peak/{dtype}", "format=json", "min_time=0.02", "repetitions=5"]
    command = [program, *(f"--benchmark_{option}" for option in options)]
    report = subprocess.run(command, capture_output=True, check=True).stdout
    return max(float(run["FMA"]) for run in json.loads(report)["benchmarks"])


def agree(case: Case, answer: Any, first: Any) -> bool:
    return bool(np.abs(answer - first).max() < (1e-4 if case.dtype == "float32" else 1e-12))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("microbenchmarks", help="the C++ program, which measures the FMA peak")
    parser.add_argument("--shape", type=int, nargs=2, action="append", metavar=("D", "WIDTH"))
    arguments = parser.parse_args()
    kinds = list(itertools.product(["relu", "sigmoid", "tanh"], ["float32", "float64"]))
    # Each shape gets new processes, because the peers keep memory for every shape they have seen.
    races = (
        race(CONTENDERS, [Case(*shape, *kind) for kind in kinds], agree)
        for shape in arguments.shape or SHAPES
    )

    rows, peaks = [], {"float32": 0.0, "float64": 0.0}
    for case, times in itertools.chain.from_iterable(races):
        peer, ratio = fastest_peer(times)
        rate = case.n * case.width * (case.d + 1) / times["widenet"]
        # Other load can only lower a reading of the peak, so the highest so far is the truest.
        peaks[case.dtype] = max(peaks[case.dtype], fma_peak(arguments.microbenchmarks, case.dtype))
        share = rate / peaks[case.dtype]
        rows.append((case.d, ratio, share))
        print(
            f"d={case.d:<5} width={case.width:<7} {case.activation:8}{case.dtype} "
            f"{times['widenet'] * 1e3:7.2f} ms {share:4.0%} of peak {ratio:5.2f}x {peer}",
            flush=True,
        )
    verdict("speed-up, geometric mean", geometric_mean(row[1] for row in rows), 2)
    if narrow := [ratio for d, ratio, _ in rows if d <= 32]:
        verdict("speed-up at d <= 32, geometric mean", geometric_mean(narrow), 3)
    if broad := [row for row in rows if row[0] >= 128]:
        verdict("speed-up at d >= 128, worst", min(row[1] for row in broad), 1)
        verdict("share of peak at d >= 128, mean", geometric_mean(row[2] for row in broad), 0.85)
        verdict("share of peak at d >= 128, worst", min(row[2] for row in broad), 0.85)


if __name__ == "__main__":
    main()

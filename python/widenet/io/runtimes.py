"""How the runtimes that read our exports compute.

Each accuracy is above the largest error that tests/io/test_runtimes.py finds for our spelling, over
the whole line and at every level of graph optimisation. They were set with ONNX Runtime 1.32 and
PyTorch 2.13 on x86-64, and `bench/run exports` checks the orders of summation.
"""

from typing import Any

import numpy as np

from ..assess.evaluators import Accuracy, Evaluator, Summation

_IN_BOTH = {
    "sigmoid": Accuracy(2, is_relative=True),
    "silu": Accuracy(2, is_relative=True),
    "exp": Accuracy(1.5, is_relative=True),
    "gaussian": Accuracy(1),
    "leaky_relu": Accuracy(1, is_relative=True),
}
# A matrix product goes through panels of its terms. A matrix times a vector may use vector lanes.
_PANELS = Summation(run=256)


def onnx_runtime(dtype: np.dtype[Any]) -> Evaluator:
    is_single = dtype == np.float32
    accuracy = {
        "tanh": Accuracy(3.5 if is_single else 5.5, is_relative=True),
        "softplus": Accuracy(2),
        "log": Accuracy(1.5),
        "gelu": Accuracy(1.5 if is_single else 5),
        "sin": Accuracy(1.5 if is_single else 4),
    }
    # In float64 its rounding is that of longer panels, if there are few outputs.
    sums = _PANELS, Summation(lanes=8) if is_single else Summation(run=1024)
    return Evaluator("onnxruntime", dtype, _IN_BOTH | accuracy, sums)


def pytorch(dtype: np.dtype[Any], *, spells_gelu: bool = False) -> Evaluator:
    """With `spells_gelu`, that is computed from erf, which in float32 is better than `nn.GELU`."""
    accuracy = {
        "tanh": Accuracy(1, is_relative=True),
        "softplus": Accuracy(2, is_relative=True),
        "gelu": Accuracy(11 if dtype == np.float32 and not spells_gelu else 2),
        "sin": Accuracy(1),
        "log": Accuracy(1),
    }
    # Vectors are of 16 to 64 bytes.
    sums = _PANELS, *(Summation(lanes=size // dtype.itemsize) for size in (16, 64))
    # SparseLinear adds a row's terms one after another.
    return Evaluator("torch", dtype, _IN_BOTH | accuracy, sums, sparse_sum=Summation())

"""Reading a multilayer perceptron from an ONNX model."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arguments import FLOAT32, FLOAT64, Array
from ..core.extras import require
from ..core.network import Network
from .atomic import FilePath
from .graphs import Follower, Operation
from .operators import OPERATORS, flat_softmax
from .signals import Signal

_FLOATS: dict[int, Any] = {1: FLOAT32, 11: FLOAT64}
_NUMBERS = {1, 6, 7, 9, 10, 11}
# A dynamic batch is followed with this many rows.
_ROWS = 3


def from_onnx(path: FilePath, *, output: str | None = None) -> Network:
    """Read a multilayer perceptron. Each point of its input is flattened in row-major order.

    Args:
        path: the model. External data is read only from its folder.
        output: the name of the output to read, if several are floating-point.

    Raises:
        ValueError: the file is not ONNX, or has operators that are not supported. It names them.
    """
    onnx, file = require("onnx", "onnx"), Path(os.fsdecode(path))
    errors = require("google.protobuf.message", "onnx").DecodeError, onnx.checker.ValidationError
    try:
        model = onnx.ModelProto.FromString(file.read_bytes())
        return _Reader(onnx, model, file.parent).network(output)
    except (*errors, TypeError, LookupError, OverflowError, AttributeError) as error:
        raise ValueError(f"{file} is not a valid ONNX model: {error!r:.300}") from error


class _Reader:
    def __init__(self, onnx: Any, model: Any, folder: Path) -> None:
        self._onnx, self._graph, self._folder = onnx, model.graph, folder.resolve()
        opsets = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
        self._operators = OPERATORS | (
            {} if opsets and opsets[0] >= 13 else {"Softmax": flat_softmax}
        )
        self._constants = {tensor.name: self._array(tensor) for tensor in self._graph.initializer}
        self._operations: list[Operation] = []
        for node in self._graph.node:
            self._add(node)

    def _array(self, tensor: Any) -> Any:
        if tensor.data_type not in _NUMBERS:
            return None
        if tensor.data_location == tensor.EXTERNAL:
            return self._external_array(tensor)
        return self._onnx.numpy_helper.to_array(tensor)

    def _external_array(self, tensor: Any) -> Array:
        place = {entry.key: entry.value for entry in tensor.external_data}
        file = (self._folder / place["location"]).resolve()
        if not (file.is_relative_to(self._folder) and file.is_file()):
            raise ValueError(
                f"the external data {place['location']!r} is not a file beside the model"
            )
        dtype = np.dtype(self._onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)).newbyteorder(
            "<"
        )
        count, offset = math.prod(tensor.dims), int(place.get("offset", 0))
        size = count * dtype.itemsize
        if (
            min(tensor.dims, default=0) < 0
            or not 0 <= offset <= file.stat().st_size - size
            or int(place.get("length", size)) != size
        ):
            raise ValueError(f"the external data {place['location']!r} is truncated or corrupt")
        return np.fromfile(file, dtype, count, offset=offset).reshape(tensor.dims)

    def _add(self, node: Any) -> None:
        attributes = {a.name: self._onnx.helper.get_attribute_value(a) for a in node.attribute}
        attributes.pop("consumed_inputs", None)  # Opset 1's hint about memory.
        standard = node.domain in ("", "ai.onnx", "ai.onnx.ml")
        operator = node.op_type if standard else f"{node.domain}.{node.op_type}"
        if operator == "Constant" and len(attributes) == 1:
            ((kind, value),) = attributes.items()
            numeric = kind.startswith(("value_float", "value_int"))
            self._constants[node.output[0]] = (
                self._array(value) if kind == "value" else np.array(value) if numeric else None
            )
            return
        if operator == "ZipMap":  # It only puts labels on a classifier's probabilities.
            operator, attributes = "Identity", {}
        if operator == "BatchNormalization" and len(node.output) > 1:
            attributes["training_mode"] = 1
        for index, name in enumerate(node.output):
            if name:
                spelled = (
                    f"{operator}'s output {index}" if index and operator in OPERATORS else operator
                )
                self._operations.append(Operation(spelled, list(node.input), name, attributes))

    def _output(self, wanted: str | None) -> str:
        outputs = self._graph.output
        names = [value.name for value in outputs]
        if wanted is None and len(names) > 1:
            labels = {6, 7, 8}
            names = [
                value.name for value in outputs if value.type.tensor_type.elem_type not in labels
            ]
        if wanted in names or (wanted is None and len(names) == 1):
            return str(wanted or names[0])
        raise ValueError(
            f"the model has the outputs {names}. Pass output= with one of those names."
        )

    def network(self, wanted: str | None) -> Network:
        # Older exporters list the initializers among the inputs.
        inputs = [value for value in self._graph.input if value.name not in self._constants]
        if len(inputs) != 1:
            raise ValueError(f"the ONNX model must have one input, not {[x.name for x in inputs]}")
        tensor, output = inputs[0].type.tensor_type, self._output(wanted)
        if tensor.elem_type not in _FLOATS or not tensor.shape.dim:
            raise ValueError(
                "the ONNX model's input must be float32 or float64, with a known shape"
            )
        sizes = [dim.dim_value for dim in tensor.shape.dim]
        dynamic = [axis for axis, size in enumerate(sizes) if size <= 0]
        if len(dynamic) > 1:
            raise ValueError(f"the ONNX model's input has {len(dynamic)} axes of unknown size")
        shape = [size if size > 0 else _ROWS for size in sizes]

        # With a fixed shape, the first axis is the batch, unless only another reading makes sense.
        axes: list[int | None] = (
            [*dynamic] or [0, len(shape) - 1, None] if len(shape) > 1 or dynamic else [None]
        )
        failures = []
        for axis in axes:
            follower = Follower(
                self._constants | {inputs[0].name: Signal.input(shape, axis)}, self._operators
            )
            for operation in self._operations:
                follower.follow(operation)
            try:
                signal = follower.signal(output)
                return signal.network(
                    _FLOATS[tensor.elem_type], scalar=len(signal.shape) <= (axis is not None)
                )
            except ValueError as error:
                failures.append(error)
        raise ValueError(str(failures[0]))

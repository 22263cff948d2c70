"""widenet's own files. docs/interoperation.md describes the format."""

import dataclasses
import json
import math
import os
import tokenize
import zipfile
from typing import Any, BinaryIO

import numpy as np

from ..construct.boxes import Boxes
from ..construct.grids import Hats, Towers
from ..construct.interpolants import Interpolant
from ..core.approximation import Approximation, as_network
from ..core.arguments import Array, finite_array, network_dtype, positive_integer
from ..core.domain import as_domain
from ..core.layers import Dense, is_sparse
from ..core.network import Network
from ..core.structured import StructuredNetwork
from .atomic import FilePath, replacing

VERSION = 1
_HEADER = "widenet"
_FORMS: dict[str, Any] = {
    "towers": Towers,
    "hats": Hats,
    "boxes": Boxes,
    "interpolant": Interpolant,
}
_SPARSE_PARTS = ("data", "indices", "indptr")
# Everything that zipfile, numpy, json and the constructors raise for bytes that make no sense.
_DAMAGE = (
    zipfile.BadZipFile, EOFError, LookupError, TypeError, ValueError, AttributeError, OverflowError,
    RuntimeError, OSError, SyntaxError, tokenize.TokenError,
)  # fmt: skip


class _Unreadable(ValueError):
    """Its message says what kind of file this is."""


def save(model: Network | Approximation, path: FilePath) -> None:
    """Write a network or an approximation to exactly this path. A failure leaves any old file."""
    network = as_network(model)
    header: dict[str, Any] = {"version": VERSION, "scalar": network.scalar}
    header["claim"] = model._claim() if isinstance(model, Approximation) else None
    arrays: dict[str, Any] = {}
    if isinstance(network, StructuredNetwork):
        form: Any = network._form
        header["form"] = next(name for name, kind in _FORMS.items() if type(form) is kind)
        arrays = {
            field.name: np.asarray(getattr(form, field.name)) for field in dataclasses.fields(form)
        }
    else:
        header["form"], header["layers"] = "layers", []
        for index, layer in enumerate(network.layers):
            weight, arrays[f"{index}.bias"], activation = layer._arguments()
            header["layers"].append({"activation": activation, "inputs": layer.shape[1]})
            if is_sparse(weight):
                arrays |= {f"{index}.{part}": getattr(weight, part) for part in _SPARSE_PARTS}
            else:
                arrays[f"{index}.weight"] = weight
    with replacing(path) as file:
        first: dict[str, Any] = {_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
        np.savez(file, **first, **arrays)


def load(path: FilePath) -> Any:
    """Read a `Network` or an `Approximation` that `save` wrote. No code in the file is ever run.

    Raises:
        ValueError: the file is truncated, corrupt, foreign or newer. The message says which.
    """
    name = os.fsdecode(path)
    with open(name, "rb") as file:
        # The header is the first member, so its name follows the 30 bytes that start a zip file.
        start, signature = file.read(30 + len(_HEADER) + 4), f"{_HEADER}.npy".encode()
        if not (b"PK\3\4".startswith(start[:4]) and signature.startswith(start[30:])):
            raise ValueError(f"{name} is a foreign file: it is not one that widenet saved")
        try:
            if not zipfile.is_zipfile(file):
                raise _Unreadable("is truncated or corrupt: the end of the archive is missing")
            return _model(_arrays(file))
        except _Unreadable as error:
            raise ValueError(f"{name} {error}") from None
        except _DAMAGE as error:
            raise ValueError(f"{name} is corrupt: {error!r:.300}") from error


def _arrays(file: BinaryIO) -> dict[str, Array]:
    """Read every member, and never allocate more than the file's own size."""
    arrays, room = {}, os.fstat(file.fileno()).st_size
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            room -= member.file_size
            if room < 0 or member.compress_type != zipfile.ZIP_STORED:
                raise ValueError(f"{member.filename} is compressed, or is larger than the file")
            # Reading it whole checks its CRC before anything parses it.
            data = archive.read(member)
            with archive.open(member) as stream:
                if np.lib.format.read_magic(stream) != (1, 0):
                    raise ValueError(f"{member.filename} is not a version 1 array")
                shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
                offset = stream.tell()
            if dtype.kind not in "fiu" or math.prod(shape) * dtype.itemsize != len(data) - offset:
                raise ValueError(f"{member.filename} does not hold the numbers that it declares")
            array = np.frombuffer(data, dtype, offset=offset).reshape(
                shape, order="F" if fortran else "C"
            )
            arrays[member.filename.removesuffix(".npy")] = array.astype(
                dtype.newbyteorder("="), copy=False
            )
    return arrays


def _model(arrays: dict[str, Array]) -> Network | Approximation:
    header = json.loads(arrays.pop(_HEADER).tobytes())
    if positive_integer(header["version"], "version") > VERSION:
        raise _Unreadable(
            f"is newer than this widenet: it has format {header['version']}, and this release "
            f"reads up to {VERSION}. Upgrade widenet."
        )
    scalar = bool(header["scalar"])
    if header["form"] == "layers":
        layers = [_layer(arrays, index, **layer) for index, layer in enumerate(header["layers"])]
        network = Network(layers, scalar=scalar)
    else:
        network = StructuredNetwork(_form(header["form"], arrays), scalar=scalar)
        if scalar and network.n_outputs != 1:
            raise ValueError("a scalar network has several outputs")
    return network if header["claim"] is None else Approximation(network, **header["claim"])


def _layer(arrays: dict[str, Array], index: int, activation: str, inputs: int) -> Dense:
    bias = arrays[f"{index}.bias"]
    weight: Any = arrays.get(f"{index}.weight")
    if weight is None:
        from scipy import sparse

        parts: Any = tuple(arrays[f"{index}.{part}"] for part in _SPARSE_PARTS)
        weight = sparse.csr_array(parts, shape=(len(bias), inputs))
    if bias.ndim != 1 or weight.shape != (len(bias), inputs) or inputs >= 2**31:
        raise ValueError(f"layer {index} does not have the shape that it declares")
    return Dense(weight, bias, activation, dtype=bias.dtype)


def _form(name: str, arrays: dict[str, Array]) -> Any:
    fields: dict[str, Any] = {key: finite_array(array, key) for key, array in arrays.items()}
    values = fields["values"]
    if name in ("towers", "hats"):
        fields["domain"] = as_domain(fields["domain"])
        fields["cells"] = tuple(
            positive_integer(n, "cells", 2**31 - 2) for n in fields["cells"].tolist()
        )
    elif name == "boxes":
        if fields["lower"].shape != fields["upper"].shape or fields["lower"].ndim != 2:
            raise ValueError("the boxes' corners do not pair up")
    elif fields["knots"].shape != values.shape[:1] or (np.diff(fields["knots"]) <= 0).any():
        raise ValueError("the knots do not increase")
    if values.ndim != 2 or not values.shape[1] or (not len(values) and values.shape[1] > 2**24):
        raise ValueError(f"the values have shape {values.shape}")
    fields["values"] = np.ascontiguousarray(values)
    form = _FORMS[name](**fields)
    if name in ("towers", "hats") and form.grid.samples != len(values):
        raise ValueError("the values do not fill the grid")
    return form.astype(network_dtype(arrays["values"].dtype))

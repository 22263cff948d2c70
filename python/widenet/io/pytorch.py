"""Networks to and from PyTorch modules."""

import copy
from typing import Any

import numpy as np

from ..core.activations import TRAITS
from ..core.approximation import Approximation, as_network
from ..core.arguments import FLOAT32, FLOAT64, positive_integer
from ..core.extras import require
from ..core.layers import is_sparse
from ..core.network import Network
from .graphs import Follower, Operation
from .operators import OPERATORS
from .signals import Signal, Unsupported

_ROWS = 3
# Functions, methods and modules, in lower case, that are one ONNX operator on the same arguments.
_SAME = {
    "relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "sin": "Sin", "exp": "Exp", "erf": "Erf",
    "log": "Log", "abs": "Abs", "neg": "Neg", "add": "Add", "sub": "Sub", "mul": "Mul",
    "truediv": "Div", "div": "Div", "pow": "Pow", "matmul": "MatMul", "mm": "MatMul",
    "sqrt": "Sqrt", "t": "Transpose", "identity": "Identity", "contiguous": "Identity",
    "clone": "Identity", "float": "Identity", "double": "Identity",
}  # fmt: skip


def to_torch(model: Network | Approximation) -> Any:
    """Return a trainable `torch.nn.Sequential` in the network's dtype, on the CPU.

    It maps (..., d) to (...,) or (..., m). It carries no claim, and does not check a domain.
    """
    torch, network = require("torch", "torch"), as_network(model)
    from .torch_modules import Activation, SparseLinear

    nn = torch.nn
    modules = []
    for layer in network.layers:
        weight, bias, name = layer._arguments()
        if is_sparse(weight):
            modules.append(SparseLinear(weight, bias))
        else:
            # Building it on no device leaves torch's random numbers alone.
            modules.append(linear := nn.Linear(1, 1, device="meta"))
            linear.out_features, linear.in_features = weight.shape
            linear.weight, linear.bias = (
                nn.Parameter(torch.tensor(part)) for part in (weight, bias)
            )
        if name != "identity":
            standard = TRAITS[name].torch
            modules.append(standard(nn) if standard else Activation(name))
    return nn.Sequential(*modules, *([nn.Flatten(-2)] if network.scalar else []))


def from_torch(module: Any, *, n_inputs: int | None = None) -> Network:
    """Read a sequential or simple custom module, as it computes in evaluation mode.

    Args:
        module: it takes one (n, d) tensor, and is not changed.
        n_inputs: d. By default, that of the first linear layer that is called.

    Raises:
        ValueError: it has operations that are not supported, or its results are not reproduced.
    """
    torch = require("torch", "torch")
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not a {type(module).__name__}")
    root = torch.nn.Sequential(copy.deepcopy(module).cpu().eval())
    wide = any(tensor.dtype == torch.float64 for tensor in root.parameters())
    root.double()

    class Tracer(torch.fx.Tracer):  # type: ignore[name-defined,misc]
        def is_leaf_module(self, part: Any, name: str) -> bool:
            return type(
                part
            ).__module__ == f"{__package__}.torch_modules" or super().is_leaf_module(part, name)

    try:
        graph = Tracer().trace(root)
    except Exception as error:
        raise ValueError(f"the module cannot be traced by torch.fx: {error}") from error
    called = [root.get_submodule(node.target) for node in graph.nodes if node.op == "call_module"]
    if hooked := [part for part in called if part._forward_hooks or part._forward_pre_hooks]:
        raise ValueError(f"{hooked[0]} has a hook, which tracing cannot see")
    sizes = [
        part.in_features for part in [*called, *root.modules()] if hasattr(part, "in_features")
    ]
    if n_inputs is None and not sizes:
        raise ValueError(
            "the module has no linear layer to give its number of inputs. Pass n_inputs."
        )
    d = positive_integer(sizes[0] if n_inputs is None else n_inputs, "n_inputs")
    signal = _Translator(torch, root, d).read(graph)

    # Writes through an alias are invisible to tracing, so the result is checked.
    X = np.random.default_rng(0).normal(size=(48, d)) * np.repeat([0.1, 1, 10], 16)[:, None]
    with torch.no_grad():
        expected = root(torch.tensor(X)).numpy().reshape(len(X), -1)
    found, finite = signal.network(FLOAT64, scalar=False)(X), np.isfinite(expected)
    if not np.allclose(
        found[finite], expected[finite], 1e-6, 1e-6 * np.median(np.abs(expected[finite])) + 1e-8
    ):
        raise ValueError(
            "the module does something that tracing cannot see, such as += on an alias"
        )
    return signal.network(FLOAT64 if wide else FLOAT32, scalar=len(signal.shape) == 1)


def _softplus(x: Signal, beta: Any = 1, threshold: Any = 20) -> Signal:
    if threshold < 15:
        raise Unsupported("its threshold is low enough to show")
    return x.scaled(beta, 0).activated("softplus").scaled(1 / beta, 0)


def _merge_axes(x: Signal, start_dim: Any = 0, end_dim: Any = -1) -> Signal:
    first, last = (int(axis) % len(x.shape) for axis in (start_dim, end_dim))
    return x.moved(x.layout.reshape(*x.shape[:first], -1, *x.shape[last + 1 :]))


def _linear(x: Any, weight: Any, bias: Any = None) -> Any:
    return x.times(weight.T).scaled(1, 0 if bias is None else bias)


def _reshape(x: Any, *shape: Any) -> Any:
    return OPERATORS["Reshape"](x, np.hstack(shape))


def _squeeze(x: Any, dim: Any = None) -> Any:
    return x if dim is not None and x.shape[dim] != 1 else OPERATORS["Squeeze"](x, dim)


def _dropout(x: Any, p: Any = 0, training: Any = True, inplace: Any = False) -> Any:
    return OPERATORS["Dropout"](x, p, training)


_TORCH: dict[str, Any] = {
    "linear": _linear,
    "silu": lambda x: x.activated("silu"),
    "square": lambda x: x.activated("square"),
    "named": lambda x, name: x.activated(name),
    "gelu": lambda x, approximate="none": OPERATORS["Gelu"](x, approximate.encode()),
    "softplus": _softplus,
    "leaky_relu": lambda x, negative_slope=0.01: x.leaky(np.array(negative_slope)),
    "hardtanh": lambda x, min_val=-1, max_val=1: x.clipped(float(min_val), float(max_val)),
    "relu6": lambda x: x.clipped(0, 6),
    "clamp": OPERATORS["Clip"],
    "softmax": lambda x, dim, _stacklevel=0, dtype=None: OPERATORS["Softmax"](x, int(dim)),
    "dropout": _dropout,
    "flatten": _merge_axes,
    "view": _reshape,
    "reshape": _reshape,
    "squeeze": _squeeze,
    "unsqueeze": lambda x, dim: OPERATORS["Unsqueeze"](x, dim),
    "size": lambda x, dim=None: x.shape if dim is None else x.shape[dim],
    "getattr": lambda x, name: {"shape": x.shape, "T": OPERATORS["Transpose"](x)}[name],
    "getitem": lambda x, index: x.moved(x.layout[index]) if isinstance(x, Signal) else x[index],
    "cat": lambda *parts, dim=0: OPERATORS["Concat"](*parts, axis=dim),
}


class _Translator:
    """Turns a torch.fx graph into operations."""

    def __init__(self, torch: Any, root: Any, d: int) -> None:
        self._torch, self._root, self._d = torch, root, d
        self._follower = Follower({}, OPERATORS | _TORCH)
        self._names: dict[Any, str] = {}

    def _name(self, value: Any) -> str:
        if isinstance(value, self._torch.fx.Node):
            return self._names[value]
        if isinstance(value, self._torch.Tensor):
            value = value.detach().numpy()
        elif isinstance(value, tuple | list) and any(
            isinstance(v, self._torch.fx.Node) for v in value
        ):
            value = [self._follower.values[self._name(part)] for part in value]
        self._follower.values[name := f"#{len(self._follower.values)}"] = (
            np.asarray(value) if type(value) in (int, float) else value
        )
        return name

    def read(self, graph: Any) -> Signal:
        for node in graph.nodes:
            if node.op == "placeholder":
                self._names[node] = self._name(Signal.input([_ROWS, self._d], 0))
            elif node.op == "get_attr":
                owner, _, attribute = node.target.rpartition(".")
                self._names[node] = self._name(getattr(self._root.get_submodule(owner), attribute))
            elif node.op != "output":
                self._call(node)
        (result,) = node.args
        if not isinstance(result, self._torch.fx.Node):
            raise ValueError("the module must return one tensor")
        return self._follower.signal(self._names[result])

    def _call(self, node: Any) -> None:
        arguments, options = list(node.args), dict(node.kwargs)
        if node.op == "call_module":
            part = self._root.get_submodule(node.target)
            name, extra, options = self._module(part)
            arguments += extra
            in_place = getattr(part, "inplace", False)
        else:
            name = getattr(node.target, "__name__", node.target)
            in_place = options.pop("inplace", False) or name.endswith("_")
            name = name.removesuffix("_")
        if name == "cat":
            arguments, options = (
                list(arguments[0]),
                {"dim": arguments[1]} if arguments[1:] else options,
            )
        inputs = [self._name(value) for value in arguments]
        self._follower.follow(Operation(_SAME.get(name, name), inputs, node.name, options))
        self._names[node] = node.name
        if in_place:
            self._names[node.args[0]] = node.name

    def _module(self, part: Any) -> tuple[str, list[Any], dict[str, Any]]:
        """Return the function that a module is, with its further arguments."""
        name = type(part).__name__
        if isinstance(part, self._torch.nn.Linear):
            return "linear", [part.weight, part.bias], {}
        if name == "SparseLinear":
            from scipy import sparse

            entries = part.values.detach().numpy(), (part.rows.numpy(), part.columns.numpy())
            return (
                "linear",
                [sparse.csr_array(entries, (len(part.bias), part.in_features)), part.bias],
                {},
            )
        if name == "BatchNorm1d" and part.track_running_stats:
            affine = [part.weight, part.bias] if part.affine else [1, 0]
            return (
                "BatchNormalization",
                [*affine, part.running_mean, part.running_var],
                {"epsilon": part.eps},
            )
        function, *attributes = _MODULES.get(
            name, [name.lower() if name.lower() in {*_SAME, "silu"} else name]
        )
        return function, [getattr(part, attribute) for attribute in attributes], {}


_MODULES = {
    "Activation": ["named", "name"],
    "Dropout": ["identity"],
    "AlphaDropout": ["identity"],
    "Flatten": ["flatten", "start_dim", "end_dim"],
    "GELU": ["gelu", "approximate"],
    "Hardtanh": ["hardtanh", "min_val", "max_val"],
    "LeakyReLU": ["leaky_relu", "negative_slope"],
    "PReLU": ["PRelu", "weight"],
    "ReLU6": ["relu6"],
    "Softmax": ["softmax", "dim"],
    "Softplus": ["softplus", "beta", "threshold"],
}

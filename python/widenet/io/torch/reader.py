"""Reading PyTorch modules as networks."""

import copy
from typing import Any

import numpy as np

from ...core.arguments import FLOAT32, FLOAT64, Array, positive_integer
from ...core.environment import default_arithmetic
from ...core.extras import require
from ...core.network import Network
from ..graphs.interpreter import GraphInterpreter, Operation, Unknown
from ..graphs.operators import OPERATORS
from ..graphs.signals import Signal, Unsupported

_ROWS = 3
# A few points of this size are checked, to show a limit that ordinary ones never reach.
_FAR = 1e5
# Functions, methods and modules, in lower case, that are one ONNX operator on the same arguments.
_SAME = {
    "relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "sin": "Sin", "exp": "Exp", "erf": "Erf",
    "log": "Log", "abs": "Abs", "neg": "Neg", "add": "Add", "sub": "Sub", "mul": "Mul",
    "pow": "Pow", "matmul": "MatMul", "mm": "MatMul",
    "sqrt": "Sqrt", "t": "Transpose", "identity": "Identity", "contiguous": "Identity",
    "clone": "Identity", "float": "Identity", "double": "Identity",
}  # fmt: skip
# These may give a tensor that shares memory with their first argument.
_VIEWS = {
    "view", "reshape", "flatten", "squeeze", "unsqueeze", "getitem", "getattr", "t", "identity",
    "contiguous", "float", "double", "dropout",
}  # fmt: skip


@default_arithmetic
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
    tensors = list(module.parameters()) or list(module.buffers())
    wide = any(tensor.dtype == torch.float64 for tensor in tensors)
    root = torch.nn.Sequential(_plain_copy(torch, module))

    class Tracer(torch.fx.Tracer):  # type: ignore[name-defined,misc]
        def is_leaf_module(self, part: Any, name: str) -> bool:
            ours = type(part).__module__ == "widenet.torch"
            return "forward" not in vars(part) and (ours or super().is_leaf_module(part, name))

    try:
        graph = Tracer().trace(root)
    except Exception as error:
        raise ValueError(f"the module cannot be traced by torch.fx: {error}") from error
    called = [root.get_submodule(node.target) for node in graph.nodes if node.op == "call_module"]
    if hooked := [part for part in called if part._forward_hooks or part._forward_pre_hooks]:
        raise ValueError(f"{hooked[0]} has a hook, which tracing cannot see")
    registry = torch.nn.modules.module
    if registry._global_forward_hooks or registry._global_forward_pre_hooks:
        raise ValueError("a hook is registered for all modules, which tracing cannot see")
    sizes = [
        part.in_features for part in [*called, *root.modules()] if hasattr(part, "in_features")
    ]
    if n_inputs is None and not sizes:
        raise ValueError(
            "the module has no linear layer to give its number of inputs. Pass n_inputs."
        )
    d = positive_integer(sizes[0] if n_inputs is None else n_inputs, "n_inputs")
    signal = _Translator(torch, root, d).read(graph)

    network = signal.network(FLOAT64, scalar=len(signal.shape) == 1)
    _check_results(torch, root, network)
    return network if wide or signal.needs_float64 else network.astype(FLOAT32)


def _plain_copy(torch: Any, module: Any) -> Any:
    """Return a float64 copy in evaluation mode, with any computed weights as plain tensors."""
    from torch.nn.utils.prune import BasePruningMethod
    from torch.nn.utils.spectral_norm import SpectralNorm
    from torch.nn.utils.weight_norm import WeightNorm

    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise ValueError("TorchScript cannot be traced. Export it to ONNX, and use wn.from_onnx.")
    tensors = [*module.parameters(), *module.buffers()]
    if any(tensor.is_complex() for tensor in tensors):
        raise ValueError("the module has complex weights")
    if any(torch.nn.parameter.is_lazy(tensor) or tensor.is_meta for tensor in tensors):
        raise ValueError("the module has weights with no values: they are lazy, or on no device")
    # deepcopy refuses tensors that were computed, and .cpu() passes over unregistered ones.
    loose = {
        id(value): value.detach().cpu().clone()
        for part in module.modules()
        for value in vars(part).values()
        if torch.is_tensor(value)
    }
    twin = copy.deepcopy(module, loose).cpu().double()
    twin.eval()
    parametrize = torch.nn.utils.parametrize
    for part in list(twin.modules()):
        for key, hook in list(part._forward_pre_hooks.items()):
            if isinstance(hook, (WeightNorm, SpectralNorm, BasePruningMethod)):
                hook(part, ())
                del part._forward_pre_hooks[key]
        if parametrize.is_parametrized(part):
            # remove_parametrizations would change a class that the original shares.
            weights = {name: getattr(part, name).detach() for name in part.parametrizations}
            part.__class__ = parametrize.type_before_parametrizations(part)
            del part.parametrizations
            for name, weight in weights.items():
                part.register_buffer(name, weight)
    return twin


def _check_results(torch: Any, root: Any, network: Network) -> None:
    """Compare with the module, since tracing misses some things, such as += on an alias."""

    class InFloat64(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        """Widens the tensors that .double() cannot reach, and those that `forward` makes."""

        def __torch_function__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if f is torch.Tensor.float:
                return args[0].double()
            args, kwargs = torch.fx.node.map_aggregate((args, kwargs or {}), widened)
            return widened(f(*args, **kwargs))

    def widened(value: Any) -> Any:
        return value.double() if torch.is_tensor(value) and value.is_floating_point() else value

    scales = np.repeat([0.1, 1, 10, _FAR], [16, 16, 16, 4])[:, None]
    X = np.random.default_rng(0).normal(size=(len(scales), network.n_inputs)) * scales
    # A logarithm may need positive inputs, and NaN would leave nothing to compare.
    X = np.where(np.isnan(network(X).reshape(len(X), -1)).any(axis=1, keepdims=True), np.abs(X), X)
    # Small batches keep a wide layer's values in the cache.
    with torch.no_grad(), InFloat64():
        parts = [root(torch.tensor(part)).reshape(-1) for part in np.split(X, len(X) // 4)]
    expected, found = torch.cat(parts).numpy(), network(X).ravel()
    if found.shape != expected.shape or not _agree(
        found, expected, np.repeat(scales == _FAR, network.n_outputs)
    ):
        raise ValueError(
            "the module does something that tracing cannot see, such as += on an alias or a test "
            "of its argument's type, or depends on the size of the batch"
        )


def _agree(found: Array, expected: Array, far: Array) -> bool:
    """Far away, rounding may be large and either may overflow, so only a gross gap counts."""
    finite = np.isfinite(expected)
    near, far = finite & ~far, finite & far & np.isfinite(found)
    size = np.abs(expected)
    return np.allclose(
        found[near], expected[near], 1e-6, 1e-6 * np.median(size[near] if near.any() else 0) + 1e-8
    ) and np.allclose(found[far], expected[far], 0, 1e-3 * size[far].max(initial=_FAR))


def _divide(a: Any, b: Any) -> Any:
    """Unlike ONNX, torch gives a fraction for two integers."""
    return OPERATORS["Div"](a if isinstance(a, Signal) else np.asarray(a, FLOAT64), b)


def _softplus(x: Signal, beta: Any = 1, threshold: Any = 20) -> Signal:
    if threshold < 15:
        raise Unsupported("its threshold is low enough to show")
    return x.scaled(beta, 0).activated("softplus").scaled(1 / beta, 0)


def _softmax(x: Any, dim: Any = None, _stacklevel: Any = 0, dtype: Any = None) -> Any:
    implied = 0 if len(x.shape) in (1, 3) else 1
    return OPERATORS["Softmax"](x, implied if dim is None else int(dim))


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
    "div": _divide,
    "truediv": _divide,
    "silu": lambda x: x.activated("silu"),
    "square": lambda x: x.activated("square"),
    "named": lambda x, name: x.activated(name),
    "mixed": lambda x, names: x.activated(tuple(names)),
    "gelu": lambda x, approximate="none": OPERATORS["Gelu"](x, approximate.encode()),
    "softplus": _softplus,
    "leaky_relu": lambda x, negative_slope=0.01: x.leaky(np.array(negative_slope)),
    "hardtanh": lambda x, min_val=-1, max_val=1: x.clipped(float(min_val), float(max_val)),
    "relu6": lambda x: x.clipped(0, 6),
    "clamp": OPERATORS["Clip"],
    "softmax": _softmax,
    "dropout": _dropout,
    "flatten": _merge_axes,
    "view": _reshape,
    "reshape": _reshape,
    "squeeze": _squeeze,
    "unsqueeze": lambda x, dim: OPERATORS["Unsqueeze"](x, dim),
    "size": lambda x, dim=None: x.shape if dim is None else x.shape[dim],
    "getattr": lambda x, name: {"shape": x.shape, "T": OPERATORS["Transpose"](x)}[name],
    "getitem": lambda x, index: (
        x.indexed(np.index_exp[index]) if isinstance(x, Signal) else x[index]
    ),
    "cat": lambda *parts, dim=0: OPERATORS["Concat"](*parts, axis=dim),
}


class _Translator:
    """Turns a torch.fx graph into operations."""

    def __init__(self, torch: Any, root: Any, d: int) -> None:
        self._torch, self._root, self._d = torch, root, d
        self._interpreter = GraphInterpreter({}, OPERATORS | _TORCH)
        self._names: dict[Any, str] = {}
        # The node whose memory each view shares, and the views that a write has outdated.
        self._bases: dict[Any, Any] = {}
        self._outdated: set[Any] = set()

    def _name(self, value: Any) -> str:
        if isinstance(value, self._torch.fx.Node):
            if value not in self._outdated:
                return self._names[value]
            value = Unknown(frozenset({"a write in place to another view of a tensor"}))
        elif isinstance(value, self._torch.Tensor):
            value = value.detach().numpy()
        elif isinstance(value, tuple | list) and any(
            isinstance(v, self._torch.fx.Node) for v in value
        ):
            value = [self._interpreter.values[self._name(part)] for part in value]
        self._interpreter.values[name := f"#{len(self._interpreter.values)}"] = (
            np.asarray(value) if type(value) in (int, float) else value
        )
        return name

    def read(self, graph: Any) -> Signal:
        for node in graph.nodes:
            if node.op == "placeholder":
                self._names[node] = self._name(Signal.input([_ROWS, self._d], 0, dynamic=True))
            elif node.op == "get_attr":
                owner, _, attribute = node.target.rpartition(".")
                self._names[node] = self._name(getattr(self._root.get_submodule(owner), attribute))
            elif node.op != "output":
                self._call(node)
        (result,) = node.args
        if not isinstance(result, self._torch.fx.Node):
            raise ValueError("the module must return one tensor")
        return self._interpreter.signal(self._name(result))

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
        in_place = in_place and name != "dropout"  # Outside training it writes nothing.
        if name == "cat":
            arguments, options = (
                list(arguments[0]),
                {"dim": arguments[1]} if arguments[1:] else options,
            )
        inputs = [self._name(value) for value in arguments]
        measures = name == "size" or (name == "getattr" and arguments[1] == "shape")
        if measures:  # A write leaves the shape as it was.
            inputs[0] = self._names[arguments[0]]
        options = self._torch.fx.node.map_arg(
            options, lambda value: self._interpreter.values[self._name(value)]
        )
        value = self._interpreter.follow(
            Operation(_SAME.get(name, name), inputs, node.name, options)
        )
        self._names[node] = node.name
        # An operation that is not understood may give a view as well.
        shares = in_place or name in _VIEWS or isinstance(value, Unknown)
        targets = node.all_input_nodes[:1] if shares and not measures else []
        if node.kwargs.get("out") is not None:
            targets, in_place = [], True
            self._torch.fx.node.map_arg(node.kwargs["out"], targets.append)
        for target in targets:
            base = self._bases[node] = self._bases.setdefault(target, target)
            if in_place:
                self._write(target, node, base)

    def _write(self, target: Any, result: Any, base: Any) -> None:
        """Give the result to every name for the target. Its other views can no longer be read."""
        before = self._names[target]
        for view in [view for view, owner in self._bases.items() if owner is base]:
            if self._names[view] == before:
                self._names[view] = result.name
            elif view is not result:
                self._outdated.add(view)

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
        if name in ("Dropout", "AlphaDropout"):
            return "dropout", [part.p, part.training and part.p > 0], {}
        if name == "BatchNorm1d" and part.running_mean is not None:
            affine = [part.weight, part.bias] if part.affine else [1, 0]
            return (
                "BatchNormalization",
                [*affine, part.running_mean, part.running_var],
                {"epsilon": part.eps, "training_mode": part.training},
            )
        function, *attributes = _MODULES.get(
            name, [name.lower() if name.lower() in {*_SAME, "silu"} else name]
        )
        return function, [getattr(part, attribute) for attribute in attributes], {}


_MODULES = {
    "Activation": ["named", "name"],
    "MixedActivation": ["mixed", "names"],
    "Flatten": ["flatten", "start_dim", "end_dim"],
    "GELU": ["gelu", "approximate"],
    "Hardtanh": ["hardtanh", "min_val", "max_val"],
    "LeakyReLU": ["leaky_relu", "negative_slope"],
    "PReLU": ["PRelu", "weight"],
    "ReLU6": ["relu6"],
    "Softmax": ["softmax", "dim"],
    "Softplus": ["softplus", "beta", "threshold"],
}

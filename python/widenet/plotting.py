"""Pictures of a network, its target and their difference."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .core.arguments import Array, Bounds, as_index
from .core.extras import require
from .problem.approximation import Approximation, as_network
from .problem.chart import Chart
from .problem.domain import Domain, check_inputs
from .problem.target import Target
from .problem.tolerance import Relative

_CURVE_POINTS, _SURFACE_POINTS, _MOST_SLICES = 2001, 201, 10


def plot(
    model: Any,
    f: Callable[..., Any] | None = None,
    ax: Any = None,
    *,
    domain: Any = None,
    output: int = 0,
    vectorized: bool = True,
) -> Any:
    """Draw a curve for one input, a surface for two, or slices through the centre for more.

    Args:
        model: a `Network` or an `Approximation`.
        f: the target. It adds a panel with the residual, and with any claimed bound.
        ax: matplotlib axes to draw on. Three-dimensional ones show a surface in perspective.
        domain: where to draw. The default is the model's domain, or the extent of the data that it
            was fitted to, or else the unit cube. Past the model's domain, no bound is drawn.
        output: which output to draw.
        vectorized: False calls `f` with one point at a time.

    Returns:
        The main axes.
    """
    network, d = as_network(model), as_network(model).n_inputs
    box = Domain(_default_domain(model, d) if domain is None else domain)
    if isinstance(model, Approximation) and model.domain and box.where is None:
        box = Domain(box, where=model.domain.where)
    check_inputs(box, d)
    output = as_index(output, network.n_outputs, "output")
    # A fixed input is not drawn, and a log axis is drawn in logarithms.
    chart = Chart(box, box.log)
    k = chart.dimension
    if k == 2:
        unit = np.stack(np.meshgrid(*[np.linspace(0, 1, _SURFACE_POINTS)] * 2), axis=-1)
    else:
        along = np.linspace(-0.5, 0.5, _CURVE_POINTS)[:, None]
        unit = 0.5 + along * np.eye(min(k, _MOST_SLICES), k)[:, None]
    points = chart.from_unit(unit)
    is_inside = np.ones(points.shape[:-1], bool)
    if box.where is not None:
        is_inside = box.where(points.reshape(-1, d)).reshape(is_inside.shape)
    if not is_inside.any():
        raise ValueError(
            "no slice through the centre meets the region. Fix some inputs in domain=."
        )

    def sample(function: Callable[[Array], Array]) -> Array:
        results = function(points[is_inside]).reshape(is_inside.sum(), -1)
        if results.shape[1] != network.n_outputs:
            raise ValueError(
                f"f has {results.shape[1]} outputs, but the model has {network.n_outputs}"
            )
        values = np.full(is_inside.shape, np.nan)
        values[is_inside] = results[:, output]
        return values

    values, truth = sample(network), None if f is None else sample(Target(f, box, vectorized))
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(
            figsize=(9 if k == 2 and f is not None else 6, 4)
        )
    errors = _errors(model, output, box, values, truth)
    logs = ["log" if is_log else "linear" for is_log in chart.is_log]
    if k == 2:
        _surface(ax, points[..., chart.axes], values, truth, errors, logs)
    else:
        ax.set_xscale(logs[0] if k == 1 else "linear")
        x = points[0, :, chart.axes[0]] if k == 1 else unit[0, :, 0]
        _curves(ax, x, values, truth, errors, chart.axes)
    return ax


def _default_domain(model: Any, d: int) -> Bounds:
    if isinstance(model, Approximation) and model.domain is not None:
        return model.domain
    known = model.extent if isinstance(model, Approximation) else None
    # A column of data may be constant.
    return tuple(
        (low, high) if low < high else (low - max(abs(low), 1) / 2, high + max(abs(low), 1) / 2)
        for low, high in known or [(0, 1)] * d
    )


class _Errors(NamedTuple):
    """The residuals, and any claimed bound on them. Both are in `units` at each point."""

    name: str
    residuals: Array
    units: Array | float = 1
    bound: float | None = None
    label: str | None = None


def _errors(model: Any, output: int, box: Domain, values: Array, truth: Array | None) -> _Errors:
    """There is a bound only if the claim covers what is drawn."""
    residuals = values - (values if truth is None else truth)
    claimed = model.domain if isinstance(model, Approximation) else None
    if claimed is None or (box.low < claimed.low).any() or (box.high > claimed.high).any():
        return _Errors("residual", residuals)
    error = model.claim.stated[output]
    label = f"{model.guarantee} error {error:.2g}"
    if not isinstance(error, Relative):
        return _Errors("residual", residuals, 1, error, label)
    least = max(error.floor / error.r if error.r else 0, math.ulp(0))
    sizes = np.maximum(np.abs(values if truth is None else truth), least)
    return _Errors("relative residual", residuals / sizes, sizes, error.r, label)


def _divider(ax: Any) -> Any:
    return require("mpl_toolkits.axes_grid1", "plot").make_axes_locatable(ax)


def _curves(
    ax: Any, x: Array, values: Array, truth: Array | None, errors: _Errors, axes: Array
) -> None:
    bound = errors.bound
    for i, curve in enumerate(values):
        ax.plot(
            x, curve, f"C{i}", label="network" if len(values) == 1 else f"along input {axes[i]}"
        )
    lowest = ax
    if truth is not None:
        ax.plot(x, truth.T, "k:", linewidth=1.2)[0].set_label("target")
        ax.tick_params(labelbottom=False)
        lowest = _divider(ax).append_axes("bottom", "45%", pad=0.25, sharex=ax)
        lowest.plot(x, errors.residuals.T, linewidth=0.8)
        lowest.set_ylabel(errors.name)
        lowest.ticklabel_format(axis="y", scilimits=(-2, 3))
        if bound is not None:
            lowest.axhspan(-bound, bound, color="0.9", zorder=0)
            lowest.set_title(errors.label, fontsize="small", loc="right", pad=2)
    elif bound is not None:
        for curve, gap in zip(
            values, np.broadcast_to(bound * errors.units, values.shape), strict=True
        ):
            ax.fill_between(x, curve - gap, curve + gap, color="0.85")
        ax.collections[-1].set_label(errors.label)
    lowest.set_xlabel("x" if len(values) == 1 else "share of the input's range")
    if truth is not None or errors.label or len(values) > 1:
        ax.legend(fontsize="small")


def _surface(
    ax: Any, points: Array, values: Array, truth: Array | None, errors: _Errors, scales: list[str]
) -> None:
    x, y = np.moveaxis(points, -1, 0)
    if ax.name == "3d":
        ax.plot_surface(
            x,
            y,
            values,
            rcount=100,
            ccount=100,
            color="lightsteelblue",
            linewidth=0,
            antialiased=False,
        )
        if truth is not None:
            ax.plot_wireframe(x, y, truth, rcount=10, ccount=10, color="k", linewidth=0.4)
        return
    ax.set(xscale=scales[0], yscale=scales[1])
    mesh = ax.pcolormesh(x, y, values, shading="nearest", rasterized=True)
    if truth is None:
        ax.figure.colorbar(mesh, ax=ax, label=errors.label)
        return
    divider = _divider(ax)
    ax.figure.colorbar(mesh, cax=divider.append_axes("right", "4%", pad=0.05))
    ax.set_title("network, and the target's contours", fontsize="medium")
    if np.nanmax(truth) > np.nanmin(truth):
        ax.contour(x, y, truth, colors="w", linewidths=0.6)
    limit = np.nanmax(np.abs(errors.residuals)) if errors.bound is None else errors.bound
    side = divider.append_axes("right", "100%", pad=0.9)
    side.set(xscale=scales[0], yscale=scales[1])
    mesh = side.pcolormesh(
        x, y, errors.residuals, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True
    )
    ax.figure.colorbar(mesh, cax=divider.append_axes("right", "4%", pad=0.05), format="%.1e")
    side.set_title(", ".join(filter(None, (errors.name, errors.label))), fontsize="medium")

"""Neural networks with a stated error, and a fast evaluator for very wide ones."""

import importlib
from typing import TYPE_CHECKING, Any

from .construct.approximate import approximate
from .construct.boxes import box_towers
from .construct.fit import fit
from .construct.interpolants import interpolate
from .construct.towers import towers
from .construct.train import History, train
from .core.approximation import Approximation, ToleranceError
from .core.config import get_num_threads, set_num_threads, show_config
from .core.layers import ACTIVATIONS, Dense
from .core.limits import limits
from .core.network import Network, shallow
from .core.version import __version__
from .plotting import plot
from .verify.certify import Certificate, certify
from .verify.output_range import output_range

if TYPE_CHECKING:
    from . import analysis, arithmetic, blocks, deep, logic, recurrent

_CATALOGUE = ("analysis", "arithmetic", "blocks", "deep", "logic", "recurrent")

__all__ = [
    "ACTIVATIONS",
    "Approximation",
    "Certificate",
    "Dense",
    "History",
    "Network",
    "ToleranceError",
    "__version__",
    "analysis",
    "approximate",
    "arithmetic",
    "blocks",
    "box_towers",
    "certify",
    "deep",
    "fit",
    "get_num_threads",
    "interpolate",
    "limits",
    "logic",
    "output_range",
    "plot",
    "recurrent",
    "set_num_threads",
    "shallow",
    "show_config",
    "towers",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import each part of the catalogue when it is first used."""
    if name not in _CATALOGUE:
        raise AttributeError(f"module 'widenet' has no attribute {name!r}")
    return importlib.import_module(f".{name}", __name__)

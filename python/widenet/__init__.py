"""Neural networks with a stated error, and a fast evaluator for very wide ones."""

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
from .verify.certify import Certificate, certify
from .verify.output_range import output_range

__all__ = [
    "ACTIVATIONS",
    "Approximation",
    "Certificate",
    "Dense",
    "History",
    "Network",
    "ToleranceError",
    "__version__",
    "approximate",
    "box_towers",
    "certify",
    "fit",
    "get_num_threads",
    "interpolate",
    "limits",
    "output_range",
    "set_num_threads",
    "shallow",
    "show_config",
    "towers",
    "train",
]

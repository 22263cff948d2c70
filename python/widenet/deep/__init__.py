"""What depth buys: folds, narrow networks, residual blocks, and compositions."""

from .piecewise import from_regions, piecewise_linear
from .residual import ResNet, resnet, resnet_from_shallow
from .thin import narrow, narrow_lipschitz, narrow_smooth, sawtooth
from .trees import Node, compositional

__all__ = [
    "Node",
    "ResNet",
    "compositional",
    "from_regions",
    "narrow",
    "narrow_lipschitz",
    "narrow_smooth",
    "piecewise_linear",
    "resnet",
    "resnet_from_shallow",
    "sawtooth",
]

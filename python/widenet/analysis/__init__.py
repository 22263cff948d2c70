"""Counting, measuring and predicting what networks do."""

from .mean_field import chi, correlation_map, critical_weight_variance, fixed_length, length_map
from .regions import count_regions, folding_network, folding_regions, linear_regions, region_bound
from .simplicity import Census, complexity, lempel_ziv, sample_functions, simplicity_bias
from .sizes import Size, extrapolation_errors, network_sizes
from .trajectories import Trajectory, trajectory

__all__ = [
    "Census",
    "Size",
    "Trajectory",
    "chi",
    "complexity",
    "correlation_map",
    "count_regions",
    "critical_weight_variance",
    "extrapolation_errors",
    "fixed_length",
    "folding_network",
    "folding_regions",
    "lempel_ziv",
    "length_map",
    "linear_regions",
    "network_sizes",
    "region_bound",
    "sample_functions",
    "simplicity_bias",
    "trajectory",
]

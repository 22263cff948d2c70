"""Products, powers, polynomials and Bayes' rule as networks, and neurons that multiply exactly."""

from .bayes import bayes_discrete, bayes_gaussian
from .polynomials import polynomial, power, product, square
from .units import NAU, NMU, ProductUnit, Quadratic, SigmaPi, exact_product

__all__ = [
    "NAU",
    "NMU",
    "ProductUnit",
    "Quadratic",
    "SigmaPi",
    "bayes_discrete",
    "bayes_gaussian",
    "exact_product",
    "polynomial",
    "power",
    "product",
    "square",
]

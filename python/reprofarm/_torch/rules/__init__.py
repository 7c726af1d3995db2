"""Reproducible forms of torch's operators and functions. Importing a file registers its rules."""

from . import arithmetic, elementary, functions, layers, ordering, products, reductions, resizing
from .exact import EXACT_OPERATORS
from .registry import FUNCTION_RULES, OPERATOR_RULES, STOCK

__all__ = [
    "EXACT_OPERATORS",
    "FUNCTION_RULES",
    "OPERATOR_RULES",
    "STOCK",
    "arithmetic",
    "elementary",
    "functions",
    "layers",
    "ordering",
    "products",
    "reductions",
    "resizing",
]

"""Imputers compared on hidden cells, on arrays. It imports neither anndata nor pandas."""

from .methods import METHODS
from .run import Comparison, ComparisonSettings, compare

__all__ = ["METHODS", "Comparison", "ComparisonSettings", "compare"]

"""One model of why cells are missing, for the imputer, the test and the comparison."""

from .factors import Measured, Prior
from .model import Missingness, find_censoring, fit_missingness

__all__ = ["Measured", "Missingness", "Prior", "find_censoring", "fit_missingness"]

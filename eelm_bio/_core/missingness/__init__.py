"""One model of why cells are missing, for the imputer, the test and the comparison."""

from .factors import Measured, Prior
from .kinds import normalised
from .model import Missingness, fit_missingness
from .undetected import Censoring, find_censoring

__all__ = [
    "Censoring",
    "Measured",
    "Missingness",
    "Prior",
    "find_censoring",
    "fit_missingness",
    "normalised",
]

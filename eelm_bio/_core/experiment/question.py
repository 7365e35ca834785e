"""TEMPORARY re-export"""

from eelm_bio._core.differential.terms import as_factor as as_counted_factor  # noqa: F401
from eelm_bio._core.differential.terms import is_slope  # noqa: F401

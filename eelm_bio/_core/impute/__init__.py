"""The imputer on arrays, samples by features. It imports neither anndata nor pandas.

`job.py` has the method's steps from top to bottom. Constants marked "Trial" in this package were
chosen by varying each alone and scoring cells hidden at random in the nine sets of
`benchmarks/impute_peers.py`. The optimum is flat.
"""

from .drivers.in_memory import fill_new_samples, fit_and_fill, impute
from .options import Options, Request
from .result import Imputation

__all__ = ["Imputation", "Options", "Request", "fill_new_samples", "fit_and_fill", "impute"]

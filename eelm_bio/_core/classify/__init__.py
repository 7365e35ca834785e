"""The aSLFN classifier on plain arrays. It imports neither anndata, pandas nor scikit-learn.

A `study` is checked once. `train` fits a `model` to it, from `inputs` and `detection`, `gamma` and
`features`, `network` and `tuning`; `batches` keeps it from learning those. `validate` repeats that
in `folds`, and `metrics` scores it. `predict` applies a model to new samples, with their
`typicality`, and can `explain` each call. A new `cohort` is aligned first, by its class `shares`
and the `summary` of the training cohort.
"""

from .model import ClassifierModel
from .model_file import load, save
from .predict import Prediction
from .validate import Classification

__all__ = ["Classification", "ClassifierModel", "Prediction", "load", "save"]

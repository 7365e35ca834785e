"""The aSLFN classifier on plain arrays. It imports neither anndata, pandas nor scikit-learn.

A `study` is checked once. `train` fits a `model` to it, from `inputs`, `gamma`, `features` and
`network`. `validate` repeats that in `folds`, and `metrics` scores it. `predict` applies a model to
new samples, which `cohort` can align first.
"""

from .model import ClassifierModel, load, save
from .predict import Prediction
from .validate import Classification

__all__ = ["Classification", "ClassifierModel", "Prediction", "load", "save"]

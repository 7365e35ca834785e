"""What the user asked of the imputer, checked once for every interface."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Bools, Ints
from eelm_bio._core.design import Design
from eelm_bio._core.values import SCALES, ValueType, as_markers
from eelm_bio._runtime.messages import check_choice, check_count, listing, option

Bounds = str | tuple[float | None, float | None] | None
Labels = Sequence[Any] | None

_PAPER_ONLY = ("subspace_size", "n_models", "n_hidden", "ridge")
_PAPER_EFFORT = 16
_LARGEST = {"n_neighbors": 10_000, "subspace_size": 200, "n_models": 100_000, "n_hidden": 500}


@dataclass(frozen=True)
class Options:
    """The arguments of `pp.eelm_impute` that do not depend on the container.

    The defaults live here alone, and the signatures of `eelm_impute` and `EELMImputer` name them.
    `missing_values` and `scale` are for the report: the fill goes by the request's `ValueType`.
    """

    method: str = "auto"
    n_neighbors: int = 200
    subspace_size: int = 5
    n_models: int = 100
    n_hidden: int = 10
    ridge: float = 0.01
    missing_values: Any = np.nan
    missingness: str = "auto"
    scale: str = "auto"
    bounds: Bounds = "auto"
    max_missing: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("method", self.method, ["auto", "paper"])
        check_choice("missingness", self.missingness, ["auto", "random", "low", "high"])
        check_choice("scale", self.scale, SCALES)
        for name, largest in _LARGEST.items():
            check_count(name, getattr(self, name), 1, largest)
        if not isinstance(self.ridge, Real) or not 0 <= self.ridge < np.inf:
            raise ValueError(f"{option('ridge', self.ridge)} must be 0 or a positive number.")
        if not isinstance(self.max_missing, Real) or not 0 <= self.max_missing <= 1:
            raise ValueError(
                f"{option('max_missing', self.max_missing)} must be a share from 0 to 1."
            )
        for name in _PAPER_ONLY:
            if self.method != "paper" and getattr(self, name) != getattr(Options, name):
                raise ValueError(
                    f"{option(name)} has no effect here. "
                    f"Drop it, or pass {option('method', 'paper')}."
                )
        if self.method == "paper" and self.knows_limit:
            raise ValueError(
                f"{option('method', 'paper')} takes gaps as random. "
                f"Drop it, or {option('missingness', self.missingness)}."
            )
        _ = as_markers(self.missing_values), self.limits

    @property
    def knows_limit(self) -> bool:
        """Whether the user says that every gap lies beyond a limit."""
        return self.missingness in ("low", "high")

    @property
    def effort(self) -> float:
        """The work per feature, over that of the default method."""
        if self.method != "paper":
            return 1
        steps = self.n_hidden * (self.n_hidden + self.subspace_size)
        usual = Options.n_hidden * (Options.n_hidden + Options.subspace_size)
        return _PAPER_EFFORT * max(max(self.n_models / Options.n_models, 1) * steps / usual, 1)

    @property
    def limits(self) -> tuple[float, float] | None:
        """The user's bounds as two numbers, or None where the data are to decide."""
        if isinstance(self.bounds, str) and self.bounds == "auto":
            return None
        try:
            low, high = (None, None) if self.bounds is None else self.bounds  # type: ignore[misc,str-unpack]
            limits = -np.inf if low is None else float(low), np.inf if high is None else float(high)
        except (TypeError, ValueError):
            limits = np.nan, np.nan
        if isinstance(self.bounds, str) or not limits[0] < limits[1]:
            raise ValueError(
                f"{option('bounds', self.bounds)} must be {option('bounds', 'auto')}, "
                f"{option('bounds', None)}, or a low and a high value with low < high."
            )
        return limits

    def as_params(self) -> dict[str, Any]:
        """The options in forms that h5ad and zarr can store."""
        params = asdict(self)
        params["rng"] = params.pop("seed")
        params["missing_values"] = np.asarray(self.missing_values, dtype=float)[()]
        params["bounds"] = "auto" if self.limits is None else np.array(self.limits)
        return params


@dataclass(frozen=True)
class Request:
    """All but the matrix. What is not in use is neither learnt from nor filled."""

    options: Options
    value_type: ValueType
    use: Bools | None = None  # Per feature.
    design: Design = field(default_factory=Design)
    sample_names: Labels = None
    feature_names: Labels = None
    use_samples: Bools | None = None

    def used(self, block: slice) -> Bools:
        return np.ones(block.stop - block.start, bool) if self.use is None else self.use[block]


def named(names: Labels, indices: Ints) -> str:
    return listing(indices.tolist() if names is None else np.asarray(names)[indices].tolist())

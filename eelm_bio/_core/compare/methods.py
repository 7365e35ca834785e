"""The imputers on offer, and how a user names them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from eelm_bio._core.arrays import Floats
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.messages import check_choice, option

from . import baselines

Imputer = Callable[[Any], Any]
Choice = str | Imputer | Mapping[str, Imputer]


@dataclass(frozen=True)
class Contender:
    """One of the last four fields says how it fills."""

    label: str
    description: str
    eelm: str | None = None
    """The `method=` of this package's imputer."""
    baseline: baselines.Baseline | None = None
    in_units: Callable[[Floats, ValueType], Floats] | None = None
    """A baseline that needs the data's own units."""
    function: Imputer | None = None
    """The user's own."""


_FOR_ANY_GAPS = {
    "eelm": Contender("EELM", "This package's default.", eelm="auto"),
    "eelm_paper": Contender("EELM (paper)", "As published, with a small ridge.", eelm="paper"),
    "mean": Contender("Feature mean", "The mean of its values.", baseline=baselines.feature_mean),
    "knn": Contender("KNNimpute", "The 10 nearest features, by distance.", baseline=baselines.knn),
    "svd": Contender(
        "SVDimpute", "Leading components, their number tuned.", baseline=baselines.svd
    ),
    "bpca": Contender("BPCA", "Bayesian PCA with all components but one.", baseline=baselines.bpca),
    "lls": Contender(
        "LLS", "Local least squares on a tuned number of neighbours.", baseline=baselines.lls
    ),
    "slls": Contender(
        "Shrinkage LLS", "LLS with shrunken coefficients.", baseline=baselines.shrinkage_lls
    ),
    "iwlls": Contender(
        "Iterated weighted LLS",
        "LLS with neighbours weighted by correlation, run twice. Our own version.",
        baseline=baselines.iterated_weighted_lls,
    ),
}
_FOR_LEFT_CENSORED = {
    "downshift": Contender(
        "Downshift",
        "As in Perseus: random draws 1.8 sd below the sample's mean, 0.3 sd wide.",
        baseline=baselines.downshift,
    ),
    "minprob": Contender(
        "MinProb", "Random draws around the sample's 1% quantile.", baseline=baselines.minprob
    ),
    "qrilc": Contender(
        "QRILC",
        "Random draws from the missing tail of a normal fitted to the sample.",
        baseline=baselines.qrilc,
    ),
    "half_min": Contender(
        "Half the minimum", "Half of the feature's lowest value.", in_units=baselines.half_minimum
    ),
}
BUILT_IN = _FOR_ANY_GAPS | _FOR_LEFT_CENSORED
METHODS = tuple(BUILT_IN)


def label(name: str) -> str:
    return BUILT_IN[name].label if name in BUILT_IN else name


def resolve(choices: Choice | Iterable[Choice] | None, censored: bool) -> dict[str, Contender]:
    """The methods by name, from names, "all", functions, and mappings of names to functions.

    By default, those that take gaps for low values run only on `censored` data.
    """
    if choices is None:
        return dict(BUILT_IN if censored else _FOR_ANY_GAPS)
    lone = isinstance(choices, str | Mapping) or not isinstance(choices, Iterable)
    methods: dict[str, Contender] = {}
    for choice in [choices] if lone else list(choices):  # type: ignore[arg-type]
        if isinstance(choice, str):
            check_choice("methods", choice, [*METHODS, "all"])
            methods |= BUILT_IN if choice == "all" else {choice: BUILT_IN[choice]}
            continue
        default = getattr(choice, "__name__", type(choice).__name__).strip("<>")
        for name, function in (
            choice if isinstance(choice, Mapping) else {default: choice}
        ).items():
            if not callable(function):
                raise TypeError(
                    f"{option('methods')} holds {function!r}, which is no function. "
                    "For a scikit-learn imputer, pass its fit_transform."
                )
            if name in methods or name in BUILT_IN:
                raise ValueError(
                    f"The method name {name!r} is taken. Name yours like {{'mine': function}}."
                )
            methods[str(name)] = Contender(str(name), "Your own function.", function=function)
    if not methods:
        raise ValueError(
            f"{option('methods')} is empty. Name at least one, or leave it out to run them all."
        )
    return methods

"""Find new samples that are logs where the training data were not, or the reverse."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._core.qc import are_flat, least_sd
from eelm_bio._core.values import Scale
from eelm_bio._runtime.messages import listing, option, warn
from eelm_bio._runtime.threads import blocks

from .model import ClassifierModel

ALL_EQUAL = float(np.finfo(float).tiny)  # The limit for `are_flat` in a unit that is not known.
# To be on another scale, a sample must have this many values, and a change of scale must gain this
# much in log likelihood, over all of them and for each.
_FEWEST_VALUES, _LEAST_EVIDENCE, _LEAST_GAIN = 5, 12.0, {"linear": 0.35, "log": 1.0}
_ORDINARY, _ABSURD = 1.5, 20.0  # A sample's median |z|.


def samples_on_other_scale(
    model: ClassifierModel, x: Floats, outlier: Bools, names: np.ndarray
) -> Bools:
    """It is an error if they are half of all, or more."""
    features = model.input_layer.typical
    features = features[model.scale.logged[features] == model.scale.logged.any()]
    mean, gain, working = model.mean[features], model.gain[features], model.scale.working
    with np.errstate(all="ignore"):
        parts = [
            _other_scale(x[rows, features].astype(float), outlier[rows], mean, gain, working)
            for rows in blocks(len(x), 128)
        ]
    verdict = np.concatenate(parts)
    for given, trained, remedy in (
        ("linear", "log", "Take logs"),
        ("log", "linear", "Undo the log"),
    ):
        found = verdict == given
        cause = (
            f"The model seems to have been trained on {trained} values, but {found.sum():,} of "
            f"{len(x):,} samples look to be on a {given} scale: {listing(names[found])}. {remedy} "
            "to match the training data. If the scale is right, pass "
            f"{option('check_scale', False)}."
        )
        if 2 * found.sum() >= len(x):
            raise ValueError(
                f"{cause} For a batch from another platform, pass {option('new_cohort', True)}."
            )
        if found.any():
            warn(f"{cause} They are flagged as outliers, with the priors as probabilities.")
    return verdict != ""


def _other_scale(
    values: Floats, outlier: Bools, mean: Floats, gain: Floats, working: Scale
) -> np.ndarray:
    """For each sample, "linear" or "log" if it is that and the training data were not, else "".

    As in Box and Cox's test: a log or a power must make the sample ordinary and far more likely,
    Jacobian included, and more likely than a mere shift or factor makes it.
    """
    verdict, count = np.full(len(values), "", dtype="U6"), np.sum(~np.isnan(values), axis=1)

    def mostly_within(limit: float, changed: Floats) -> Bools:
        return 2 * (np.abs((working.forward(changed) - mean) * gain) < limit).sum(axis=1) > count

    odd = outlier | ~mostly_within(_ORDINARY, values)
    # Logs can lie within the large sds of linear values, but they are flat among them.
    odd |= are_flat(values, least_sd(working.backward(mean)[None]))
    rows = np.flatnonzero(odd & (count >= _FEWEST_VALUES) & ~are_flat(values, ALL_EQUAL))
    if not len(rows):
        return verdict
    values, count = values[rows], count[rows]

    def total(cells: Floats) -> Floats:
        return np.where(np.isnan(values), 0, cells).sum(axis=1)

    def cost(changed: Floats, log_slope: Floats | float = 0.0) -> Floats:
        """Under Student's t, which forgives an outlying value. One without a log is absurd."""
        changed = working.forward(changed)
        log_slope = log_slope - changed if working.kind == "log" else log_slope
        z = np.nan_to_num((changed - mean) * gain, nan=_ABSURD)
        return total(4.5 * np.log1p(z**2 / 8) - np.nan_to_num(log_slope, posinf=0))

    expected, observed = total(working.backward(mean))[:, None], total(values)[:, None]
    as_given, shifted = cost(values), cost(values + (expected - observed) / count[:, None])
    stretched = cost(values * (expected / observed), np.log(expected / observed))
    for scale, changed, log_slope in _changes(values):
        found = cost(changed, log_slope)
        fits = mostly_within(_ORDINARY, changed) & ~(stretched < found)
        if scale == "linear":  # So far off, they need not have training's unit to be told.
            fits |= ~mostly_within(_ABSURD, values)
        clear = as_given - found > np.maximum(_LEAST_GAIN[scale] * count, _LEAST_EVIDENCE)
        verdict[rows[fits & clear & (found < shifted)]] = scale
    return verdict


def _changes(values: Floats) -> Iterator[tuple[str, Floats, Floats]]:
    """The scale that the values would be on, the values changed back, and the log of the slope."""
    for base, offset in product(np.log([2, np.e, 10]), (0, 1)):
        logs = np.log(np.where(values + offset > 0, values + offset, np.nan))
        yield "linear", logs / base, -logs - np.log(base)
        yield "log", np.exp(values * base) - offset, values * base + np.log(base)

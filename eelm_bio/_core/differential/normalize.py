"""The scale on which effects add up, and each sample's normalisation offset on it.

On log2 an offset is the log of a size factor. Users see it as the sample's "loading".
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Contrast, Design
from eelm_bio._core.order import content_order
from eelm_bio._core.qc import are_empty
from eelm_bio._core.values import ValueType, signed_features
from eelm_bio._runtime.messages import check_choice, option, term
from eelm_bio._runtime.threads import single_threaded_blas

from .background import Verdict
from .counts import common_depth, log_counts
from .kinds import design_of, offsets_sparing_enrichment
from .offsets import FEWEST_FEATURES, Offsets, offsets_on_logs
from .shifts import Levelled, replicated

GROUP_SHIFTS = ("auto", "keep", "remove")
_RELIABLE_COUNT = 20
_JUDGED_COUNT = 3  # A shift is judged by the features that reach this in most samples.
_STRAY, _LARGEST_RATIO = 0.01, 4  # The typical log2 ratio of a study lies nearer to 0 than this.
_ANDERS = (
    "Anders S, Huber W (2010). Differential expression analysis for sequence count data. "
    "Genome Biology 11, R106."
)
_HICKS = (
    "Hicks SC, Irizarry RA (2015). quantro: a data-driven approach to guide the choice of an "
    "appropriate normalization method. Genome Biology 16, 117."
)
# Added to both parts of a proportion, so that noise near 0 and 1 is not blown up.
_PROPORTION_OFFSET = 0.01


@single_threaded_blas()
def normalized(
    values: Floats,
    measured: Floats,
    value_type: ValueType,
    samples: Bools | None,
    features: Bools,
    groups: Ints | None,
    group_shift: str,
) -> tuple[Floats, Offsets]:
    """`values` without the offsets that the `measured` cells of some features show, and those.

    An offset is NaN for a sample with nothing to go by, which stays as it is.
    """
    check_choice("group_shift", group_shift, GROUP_SHIFTS)
    if group_shift == "keep" and groups is None:
        raise ValueError(f"To keep the groups' shift, name their column in {option('groupby')}.")
    measured = measured.compress(features, axis=1).astype(float, copy=False)
    rows = ~are_empty(measured) & (True if samples is None else samples)
    if not rows.any():
        raise ValueError("There is no measured value to normalise by.")
    measured = measured[rows]
    check_finite(measured)
    if reason := why_no_offsets(measured, value_type):
        raise ValueError(f"These samples cannot be normalised: {reason}.")
    _, order = content_order(value_type.working.in_log2(measured))
    offsets, result = np.full(len(values), np.nan), values.copy()
    # The samples without a group, such as pools, make one of their own.
    design = None if groups is None else design_of(groups[rows])
    if (
        design is not None
        and group_shift != "keep"
        and not replicated(np.asarray(design.groups)).size
    ):
        design = None  # Names of single samples say nothing.
    found = estimate_offsets(measured.take(order, axis=1), value_type, design, (), group_shift)
    offsets[rows] = found.per_sample
    result[rows] = without_offsets(values[rows], value_type, offsets[rows])
    return result, replace(found, per_sample=offsets)


def check_finite(values: Floats) -> None:
    if infinite := np.count_nonzero(np.isinf(values)):
        raise ValueError(
            f"{infinite} cells are infinite, as after a log of 0. Set them to {term('NaN')}, or "
            f"pass {option('missing_values', -np.inf)}."
        )


def why_no_offsets(values: Floats, value_type: ValueType) -> str | None:
    if value_type.scale == "proportions":
        return "proportions do not depend on how much was loaded"
    if np.count_nonzero(~np.isnan(values).all(axis=0)) < FEWEST_FEATURES:
        return f"fewer than {FEWEST_FEATURES} features cannot tell loading from real change"
    return None


def on_tested_scale(
    values: Floats, value_type: ValueType, offsets: Floats | None, groups: Ints | None = None
) -> Floats:
    if value_type.scale == "counts":
        return log_counts(as_counts(values, value_type), offsets, groups)
    if value_type.scale == "proportions":
        values = np.clip(values, 0, 1)
        return np.log2((values + _PROPORTION_OFFSET) / (1 - values + _PROPORTION_OFFSET))
    values = values if offsets is None else without_offsets(values, value_type, offsets)
    return value_type.working.in_log2(values)


def from_log_odds(values: Floats) -> Floats:
    """Proportions, from their tested scale."""
    shares = 1 / (1 + np.exp2(-values))
    return np.clip(shares * (1 + 2 * _PROPORTION_OFFSET) - _PROPORTION_OFFSET, 0, 1)


def without_offsets(values: Floats, value_type: ValueType, offsets: Floats) -> Floats:
    """The values in their own units, as if all samples had been loaded alike."""
    if value_type.scale == "counts":
        return values / np.exp2(offsets)[:, None]
    constant = np.fmax.reduce(values, axis=0) == np.fmin.reduce(values, axis=0)
    constant &= np.count_nonzero(~np.isnan(values), axis=0) > 1
    if value_type.scale == "log":
        # A feature with negative values among intensities, such as a score, is no amount.
        exempt = constant | signed_features(values)
        return np.where(exempt, values, values / np.exp2(offsets)[:, None])
    # A floor, such as the 0 of logged counts, is the same at any loading.
    at_floor = values == np.fmin.reduce(values, axis=None)
    exempt = constant | (at_floor & (at_floor.sum() > len(values)))
    return np.where(exempt, values, values - offsets[:, None])


def estimate_offsets(
    values: Floats,
    value_type: ValueType,
    design: Design | None,
    contrasts: Sequence[Contrast] = (),
    group_shift: str = "auto",
) -> Offsets:
    """`values` are in their own units, and their features in no order that matters."""
    if value_type.scale == "counts":
        levelled = _levelled_counts(as_counts(values, value_type), design)
    else:
        plain = on_tested_scale(values, value_type, None)
        seen = ~np.isnan(plain)
        offsets = offsets_on_logs(plain, seen.sum(axis=0), design)
        levelled = Levelled(plain - offsets.per_sample[:, None], offsets, seen.sum(axis=1), False)
    if group_shift == "remove":
        offsets = levelled.offsets
    else:
        offsets = offsets_sparing_enrichment(levelled, design, contrasts, group_shift == "keep")
    if offsets.verdict is Verdict.UNCLEAR:
        raise ValueError(_why_unclear(offsets, design, bool(contrasts)))
    per_sample, n_shallow = offsets.per_sample, 0
    if design is None or not design.against_zero:
        per_sample = per_sample - per_sample.mean()
    if levelled.of_counts and design is not None:
        n_shallow = int(np.sum(per_sample < common_depth(per_sample, design.groups)))
    return replace(
        offsets, per_sample=per_sample, forced=group_shift != "auto", n_shallow=n_shallow
    )


def _levelled_counts(counts: Floats, design: Design | None) -> Levelled:
    depths = np.log2(np.maximum(np.nansum(counts, axis=1), 1))
    offsets = depths - depths.mean()
    # To prefer the highest counts would be to prefer the features that rise.
    totals = np.minimum(np.nansum(counts, axis=0), _RELIABLE_COUNT * len(counts))
    for _ in range(3):  # The logs of low counts follow the depth only in part.
        logs = log_counts(counts, offsets, None if design is None else design.groups)
        rest = offsets_on_logs(logs, totals, design)
        offsets += rest.per_sample
    # Thinning draws low counts' effects toward the shift that is to be judged, so it is undone.
    judged = np.sort(np.nan_to_num(counts), axis=0)[len(counts) // 4] >= _JUDGED_COUNT
    plain = np.where(np.isnan(logs), np.nan, np.log2(counts + 0.5)).compress(judged, axis=1)
    found = replace(rest, per_sample=offsets)
    return Levelled(plain - offsets[:, None], found, np.sum(counts > 0, axis=1), True)


def _why_unclear(offsets: Offsets, design: Design | None, in_test: bool) -> str:
    keep, where = option("group_shift", "keep"), "between the groups"
    if design is None:
        keep = f"{keep} with {option('groupby')}"
    if design is None or offsets.of_kinds:
        where = "between two sets of like samples"
    elif design.groups is None:
        where = "in what is tested"
    batches = f" If the sets are batches, name their column in {option('batch_key')}."
    return (
        f"The data do not show which features are unchanged {where}. The commonest change is "
        f"{offsets.shift:.2g} on the tested scale, and may be loading or real. If the samples were "
        f"loaded alike and most features may change, as in a pull-down, pass {keep}, best on "
        "values that were not normalised before. If the commonest change is loading, pass "
        f"{option('group_shift', 'remove')}." + (in_test and offsets.of_kinds) * batches
    )


def offsets_step(offsets: Offsets) -> str:
    """What was done, for the list of steps."""
    groups = "sets of like samples" if offsets.of_kinds else "groups"
    apart = f"The {groups} lay {offsets.shift:.2g} apart"
    why = "as asked" if offsets.forced else "since it looks like enrichment, as in a pull-down"
    how = {
        Verdict.LOADING: "Each sample's loading was estimated from the steady features and taken "
        "out" + offsets.forced * ", with any shift between the groups, as asked",
        Verdict.BACKGROUND: "Most features change one way, as in a pull-down. Each sample's "
        "loading was estimated from the unchanged background and taken out",
        Verdict.AS_MEASURED: f"{apart}, and that was kept, {why}. Only the differences in loading "
        f"within the {groups} were taken out",
    }[offsets.verdict]
    span = np.nanmax(offsets.per_sample) - np.nanmin(offsets.per_sample)
    step = f"{how}; the loadings span {span:.2g} on the tested scale."
    return step + _shallow_libraries(offsets)


def _shallow_libraries(offsets: Offsets) -> str:
    count = offsets.n_shallow
    return bool(count) * (
        f" {count} far shallower {'library was' if count == 1 else 'libraries were'} used only "
        "for the features with enough expected reads."
    )


def offsets_methods(offsets: Offsets) -> tuple[str, list[str]]:
    """The same for a paper's methods, and the references that it cites."""
    if offsets.verdict is Verdict.AS_MEASURED:
        groups = "clusters of similar samples" if offsets.of_kinds else "groups"
        return (
            f"Samples were normalised by median log ratios within {groups} only, and the global "
            "difference between them was retained, since global normalisation assumes that "
            "most features are unchanged (Hicks and Irizarry 2015)." + _shallow_libraries(offsets),
            [_HICKS],
        )
    at = "the mode of the features' log fold changes"
    if offsets.verdict is Verdict.BACKGROUND:
        at = "the background, a narrow mode at the edge of the features' log fold changes,"
    return (
        "Samples were normalised by one scaling factor each, estimated from median log ratios "
        f"(as in Anders and Huber 2010) and adjusted so that {at} lay at zero."
        + _shallow_libraries(offsets),
        [_ANDERS],
    )


def check_ratios(values: Floats, value_type: ValueType) -> None:
    """A test against zero asks nothing of amounts, which all lie far above it."""
    logs = value_type.working.in_log2(values)
    low, high = np.nanquantile(logs, [_STRAY, 1 - _STRAY])
    if value_type.scale in ("counts", "proportions"):
        cause = f"they are {value_type.scale}"
    elif (low >= 0 or high < 0) and abs(np.nanmedian(logs)) > _LARGEST_RATIO:
        cause = f"on the tested scale nearly all lie between {low:.3g} and {high:.3g}"
    else:
        return
    raise ValueError(
        f"A test against zero needs ratios or their logs, and these values are none: {cause}. "
        f"To compare groups, name their column in {option('groupby')}."
    )


def as_counts(values: Floats, value_type: ValueType) -> Floats:
    """Scaled counts, such as CPM, as those of a typical sample."""
    return np.maximum(values, 0) / value_type.offset

"""Quality control of samples: which are empty, blank or outlying. Every tool asks here.

Each sample is held against its peers by two figures: its number of values, and the spread of its
deviations from the peers' median profile. On logs these deviations are the relative log
expression (RLE). Their median is the sample's normalisation offset, which is no fault.

A figure stands out if the log of its ratio to the peers' median has a robust z-score above 3.5
(Iglewicz and Hoaglin 1993), and the ratio is large enough to matter, since among good replicates
the least difference is unusual.

The verdict does not depend on the order of samples or features, nor on the unit. Time and memory
grow with the number of cells; no matrix of samples by samples is made.
"""

from dataclasses import dataclass

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, members_of, row_medians

_ROBUST_Z = 3.5
_MAD_TO_SD = 1.4826
# The least ratios that matter: of the usual count to a sample's, and of its distance to the usual.
_FEWER, _FURTHER = 1.5, 2.0
# This ratio stands out however large the MAD, which two kinds of sample in equal numbers inflate.
_GROSS = 4.0
# A flat sample has under this share of the sd that all but this quantile of the samples reach.
_FLAT_SHARE, _FLAT_QUANTILE = 0.1, 0.05
_FEWEST_VALUES = 5  # For a spread.
_MANY_FEATURES = 50  # Fewer can be all zero, or all equal, by chance.
_MOST_NEIGHBOURS = 32  # Bounds the time of the search for subgroups.


@dataclass(frozen=True)
class SampleQC:
    """One entry per sample. At most one of `empty`, `blank` and `outlying` holds."""

    empty: Bools
    """It has no value, or nothing but zeros among many features."""
    blank: Bools
    """A blank or a failed run: it has far fewer values than its peers, or is `flat`."""
    outlying: Bools
    """It lies far from its peers, and near no other sample that does."""
    flat: Bools
    """It is blank for having about one value in every feature."""
    n_measured: Ints
    usual_measured: Floats
    """The median of its peers."""
    offset: Floats
    """Its median deviation from its peers' profile; 0 if that is unknown."""
    distance_ratio: Floats
    """Its distance from its peers, without the offset, over the usual one; NaN if unknown."""

    @property
    def passes(self) -> Bools:
        return ~(self.empty | self.blank | self.outlying)


def judge_samples(
    values: Floats,
    *,
    n_measured: Ints | None = None,
    groups: Ints | None = None,
    units: Ints | None = None,
) -> SampleQC:
    """Say which samples pass QC. More than half of those that are not empty always do.

    A sample that is only shifted as a whole passes, however far: see `SampleQC.offset`. So do
    distant samples that agree with each other, such as another tissue or batch.

    Parameters
    ----------
    values
        Samples by features, on the working scale, with NaN at every gap. It is not changed. A few
        hundred features from all over the matrix are enough, and much quicker than thousands.
    n_measured
        Each sample's number of values in the whole matrix, if `values` is only a part of it.
    groups
        Integer codes. A sample's peers are its own group, or without `groups` all samples. Give
        them where they are known: the controls of a pull-down have few values for a good reason.
        Negative codes are one more group.
    units
        Integer codes, equal for repeated runs of one specimen. These count once in the peers'
        profile, and do not vouch for each other.

    See Also
    --------
    are_empty : `empty` alone, at the cost of one pass.
    have_few_values : The verdict from counts alone.
    are_flat : The verdict on new samples, each by itself.
    """
    values = np.where(np.isfinite(values), values, np.nan)
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    n_measured = counts if n_measured is None else np.asarray(n_measured)
    # Zeros in a part of the matrix say nothing of the rest.
    empty = are_empty(values) & (counts == n_measured)
    groups = np.zeros(len(values), int) if groups is None else np.maximum(groups, -1)
    units = np.arange(len(values)) if units is None else np.asarray(units)

    few, usual_measured = _few_values(np.where(empty, 0, n_measured), groups)
    flat = ~empty & ~few & are_flat(values, least_sd(values[~empty & ~few]))
    blank = _if_minority(few | flat, ~empty)
    with np.errstate(over="ignore", invalid="ignore"):
        outlying, offset, ratio = _outlying(values, ~empty & ~blank & (counts > 0), groups, units)
    outlying &= _if_minority(blank | outlying, ~empty)
    return SampleQC(empty, blank, outlying, flat & blank, n_measured, usual_measured, offset, ratio)


def are_empty(values: Floats) -> Bools:
    """The samples with no value, or with only zeros and gaps among many features."""
    if values.shape[1] < _MANY_FEATURES:
        return np.count_nonzero(~np.isnan(values), axis=1) == 0
    return np.count_nonzero(np.abs(values) > 0, axis=1) == 0


def have_few_values(n_measured: Ints | Floats, groups: Ints | None = None) -> Bools:
    """The samples that are empty or blank by their numbers of values alone.

    These must be counts, not shares, since a small count varies more by chance.
    """
    groups = np.zeros(len(n_measured), int) if groups is None else np.maximum(groups, -1)
    return (n_measured == 0) | _if_minority(_few_values(n_measured, groups)[0], n_measured > 0)


def least_sd(values: Floats) -> float:
    """The limit for `are_flat` that these samples set. A model keeps it, to judge new samples."""
    sds = _sample_sds(values)
    # Among few features, known samples whose values are all equal show that this is no fault.
    sds = sds[np.isfinite(sds) & ((sds > 0) | (values.shape[1] < _MANY_FEATURES))]
    return _FLAT_SHARE * float(np.quantile(sds, _FLAT_QUANTILE)) if len(sds) else 0.0


def are_flat(values: Floats, least_sd: float) -> Bools:
    """The samples that have about one value in every feature, as a run without signal has."""
    return _sample_sds(values) < least_sd


def _sample_sds(values: Floats) -> Floats:
    seen = ~np.isnan(values)
    count = np.count_nonzero(seen, axis=1)
    with np.errstate(all="ignore"):
        # About the lowest value, so that equal values give exactly 0.
        lowest = np.fmin.reduce(values, axis=1, keepdims=True, initial=np.inf)
        above = np.where(seen, values - lowest, 0).astype(float, copy=False)
        squares = np.einsum("ij,ij->i", above, above) - above.sum(axis=1) ** 2 / count
        return np.where(count >= _FEWEST_VALUES, np.sqrt(squares / (count - 1)), np.nan)


def _few_values(n_measured: Ints | Floats, groups: Ints) -> tuple[Bools, Floats]:
    """Which samples have some values but far fewer than is usual; and what is usual."""
    counts: Floats = np.where(n_measured > 0, n_measured, np.nan)
    overall = _median(counts)
    usual = np.full(len(counts), overall)
    for members in members_of(groups, len(groups)):
        own = counts[members][counts[members] > 0]
        if len(own) > 2:
            usual[members] = _median(own)
        elif len(own) == 2:  # Either may be the odd one, but they can vouch for each other.
            usual[members] = min(own.max(), overall)
    ratio = usual / counts
    return ratio > np.maximum(outlier_limit(ratio, _FEWER), _chance_limit(usual)), usual


def _outlying(
    values: Floats, judged: Bools, groups: Ints, units: Ints
) -> tuple[Bools, Floats, Floats]:
    """Which of the `judged` samples are outliers; and their offsets and distance ratios."""
    offset, sizes = np.zeros(len(values)), np.count_nonzero(~np.isnan(values), axis=1)
    distance, usual = np.full((2, len(values)), np.nan)
    peers = [members[judged[members]] for members in members_of(groups, len(groups))]
    for members in peers:
        n_units = len(np.unique(units[members]))
        if n_units > 1:
            offset[members], distance[members] = _deviations(values[members], units[members])
        if n_units > 2:  # Of two, either may be the odd one.
            usual[members] = _median_of_units(distance[members], units[members])
    # A very tight group, such as repeated runs of a pool, is held to the whole study's standard.
    usual = np.fmax(usual, _median_of_units(distance, units))
    limit = usual * np.maximum(outlier_limit(distance / usual, _FURTHER), _chance_limit(sizes))
    for members in peers:
        far = members[distance[members] > limit[members]]
        distance[far] = _within_subgroups(values[far], units[far], distance[far], limit[far])
    return distance > limit, offset, distance / usual


def _deviations(values: Floats, units: Ints) -> tuple[Floats, Floats]:
    """Each sample's offset from the median profile, and its spread about that (median polish)."""
    first = np.nan_to_num(row_medians(values - row_medians(values.T)))
    profile = row_medians(_unit_means(values - first[:, None], units).T)
    offset, spread = _centres_and_spreads(values - profile)
    rounding = 8 * np.finfo(values.dtype).eps * (_median(np.abs(profile)) + np.abs(offset))
    return np.nan_to_num(offset), np.where(spread > rounding, spread, np.nan)


def _centres_and_spreads(values: Floats) -> tuple[Floats, Floats]:
    """Of each row: the median, and the upper quartile of the absolute deviations from it.

    The MAD would not do. In a group of three, a sample is itself the profile in a third to a half
    of the features.
    """
    centres, counts = row_medians(values), np.count_nonzero(~np.isnan(values), axis=1)
    ordered = np.sort(np.abs(values - centres[:, None]), axis=1)  # NaN comes last.
    spreads = ordered[np.arange(len(values)), 3 * counts // 4]
    return centres, np.where(counts >= _FEWEST_VALUES, spreads, np.nan)


def _unit_means(values: Floats, units: Ints) -> Floats:
    """The mean of each unit's runs."""
    names, codes = np.unique(units, return_inverse=True)
    if len(names) == len(units):
        return values
    order = np.argsort(codes, kind="stable")
    starts, seen = np.searchsorted(codes[order], np.arange(len(names))), ~np.isnan(values[order])
    sums = np.add.reduceat(np.where(seen, values[order], 0), starts, dtype=float)
    return sums / np.add.reduceat(seen, starts, dtype=int)


def _median_of_units(figures: Floats, units: Ints) -> float:
    return _median(_unit_means(figures, units))


def _within_subgroups(values: Floats, units: Ints, distance: Floats, limit: Floats) -> Floats:
    """The distances of far samples, where another far sample may stand in for the profile."""
    if len(values) < 2:
        return distance
    # Runs of pure noise are near each other too, but nearer still to a constant.
    spread, distance = _centres_and_spreads(values)[1], distance.copy()
    ranks = np.linspace(0, len(values) - 1, min(len(values), _MOST_NEIGHBOURS)).astype(int)
    for other in np.argsort(distance)[ranks]:
        rows = np.flatnonzero((distance > limit) & (units != units[other]))
        apart = _centres_and_spreads(values[rows] - values[other])[1]
        # The difference of two samples holds the noise of both.
        near = (apart < spread[rows]) & (apart / np.sqrt(2) <= limit[rows])
        distance[rows[near]] = apart[near] / np.sqrt(2)
    return distance


def outlier_limit(ratios: Floats, least: float) -> float:
    """The ratio to the usual figure beyond which a sample stands out from these."""
    logs = np.log(ratios[ratios > 0])
    sd = _MAD_TO_SD * np.nan_to_num(_median(np.abs(logs - _median(logs))))
    return float(np.exp(np.clip(_ROBUST_Z * sd, np.log(least), np.log(_GROSS))))


def stand_out(differences: Floats, least: float) -> Bools:
    """Which of these differences from a usual figure are unusual, and beyond the `least` size."""
    sizes = np.abs(differences)
    return sizes > max(_ROBUST_Z * _MAD_TO_SD * _median(sizes), least)


def _chance_limit(sizes: Floats | Ints) -> Floats:
    """The same for sampling error: the log of a count or spread of n has an sd near 1/√n."""
    return np.exp(_ROBUST_Z / np.sqrt(np.fmax(sizes, 1)))


def _if_minority(flagged: Bools, among: Bools) -> Bools:
    """If half of the samples are odd, nothing says which half."""
    return flagged & (2 * np.count_nonzero(flagged) < np.count_nonzero(among))


def _median(figures: Floats) -> float:
    return float(row_medians(figures[None])[0]) if len(figures) else np.nan

"""What the numbers in a matrix are: their scale, and which of them mark a gap.

Every tool takes this from one `ValueType`. The user's word comes first. Then comes what a reader
or an earlier tool recorded of this very matrix. Otherwise the bulk of the values decides: their
percentiles and shares, not their extremes. What the bulk cannot decide is kept as a doubt, and a
tool whose answer would depend on it asks. `docs/values.md` has the rules as a table.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from eelm_bio._runtime.messages import check_choice, option, warn

from .arrays import Bools, Floats, row_medians
from .tiles import Overview

SCALES = ("auto", "linear", "log", "counts", "proportions")
Z_90, _Z_80 = 1.6448536269514722, 1.2815515655446004

_STRAY = 0.01  # A smaller share of the cells is not part of the bulk.
_MOST_NEGATIVE = 0.02  # Subtracting a background leaves this share of intensities below zero.
_LARGEST_LOGARITHM = 100
_WIDEST_LOGS = 8  # The 99th percentile over the 1st. Logs that stay clear of 0 reach about 4.
_NEAR_ONE = 1.25  # The factor within which the median of ratios lies.
# The slope of log sd on log mean, over the features, is 0 for additive noise and 1 for
# multiplicative noise (Box and Cox 1964). Between these two the data do not decide.
_ADDITIVE, _MULTIPLICATIVE = 0.4, 0.6
_FEWEST_VALUES, _FEWEST_FEATURES = 10, 6
_FEWEST_LEVELS = 30  # With fewer different values, the data are scores or genotypes.
# Where zeros are counts, there are also counts up to `_LOW_COUNT`, or logs up to `_LOW_LOG`, and
# at least `_LOW_PER_ZERO` times as many. A zero that marks a gap has no such neighbours.
_LOW_COUNT, _LOW_LOG, _LOW_PER_ZERO = 5, 1.5, 0.1
# Where there are zeros, two samples have the same count in more than this share of the features.
_EQUAL_COUNTS = 0.02


@dataclass(frozen=True)
class ValueType:
    """The scale of a matrix, and its missing-value markers."""

    scale: str = "linear"
    """"log" for intensities and ratios, which are analysed as logs; "counts"; "proportions"; or
    "linear" for whatever is analysed as it is, such as logs."""
    markers: tuple[float, ...] = ()
    """The numbers besides NaN that stand for a gap."""
    offset: float = 0.0
    """Added before a log is taken, where zeros are measurements. For counts it is one count."""
    doubt: str = ""
    """What the data left open: "scale", "zeros" or nothing. The fields hold the safer reading."""
    zeros_in_doubt: bool = False
    """Whether many zeros could be gaps, for either reason."""
    record: Mapping[str, Any] | None = None
    """What later tools may rely on. A `scale` that the user chose for one call is no part of it."""

    @classmethod
    def of(
        cls,
        matrix: Any,
        *,
        scale: str = "auto",
        missing_values: Any = np.nan,
        record: Mapping[str, Any] | None = None,
        samples: Bools | None = None,
        features: Bools | None = None,
        quiet: bool = False,
    ) -> Self:
        """Judge samples by features, or some of them: dense, sparse, on disk or on Dask.

        It reads the matrix once. Unless `quiet`, a warning names the markers that it found.
        An empty `missing_values` says that there are none to find.
        """
        check_choice("scale", scale, SCALES)
        named, search = as_markers(missing_values), np.size(missing_values) > 0
        overview = Overview.of(matrix, samples, features, named)
        bulk = _Bulk(overview)
        record = record if record and bulk.is_described_by(record) else {}
        if search:
            known = as_markers(record.get("markers", ()))
            named = (*named, *(marker for marker in known if marker or scale != "counts"))
        if 0 in named and bulk.zeros:
            bulk = _Bulk(overview, zeros_are_gaps=True)

        judged, doubt = bulk.scale()
        recorded = str(record.get("scale"))
        if bulk.allows(recorded):
            judged, doubt = recorded, ""
        if scale != "auto":
            bulk.check(scale)
        chosen = judged if scale == "auto" else scale
        # Filling intensities as they are does not make their zeros measurements, nor does taking
        # the logs of counts make theirs gaps.
        zeros = bulk.role_of_zeros(chosen if chosen == "counts" or doubt else judged)
        if zeros == "either" and chosen == "log" and "log" in (scale, recorded):
            zeros = "gaps"

        found = [*bulk.far_markers, *[0.0] * (zeros == "gaps")] if search else []
        found = [marker for marker in found if marker not in named]
        if found and not quiet:
            numbers = " or ".join(f"{marker:g}" for marker in found)
            warn(
                f"Cells of exactly {numbers} are unlike the measurements, and were taken as gaps. "
                f"To say so yourself: {option('missing_values', found[0])}."
            )
        markers = tuple(sorted({*named, *found}))
        facts = {"markers": np.array(markers, float), **bulk.description}
        facts |= {} if doubt or zeros == "either" else {"scale": judged}
        many_zeros = search and bulk.zeros >= _STRAY
        doubt = doubt or "zeros" * (many_zeros and zeros == "either")
        doubt = doubt if scale == "auto" else ""
        offset = bulk.offset(chosen, zeros_are_values=0 not in markers)
        return cls(chosen, markers, offset, doubt, bool(doubt and many_zeros), facts)

    def require_certainty(self) -> None:
        """Stop, and say what to pass, if the data left something open."""
        if self.doubt == "scale":
            raise ValueError(
                "The values do not show whether they are logs already. Pass "
                f"{option('scale', 'linear')} if they are, {option('scale', 'log')} for "
                f"intensities or ratios, or {option('scale', 'proportions')} for beta values."
            )
        if self.doubt == "zeros":
            as_values = "counts" if self.scale == "log" else self.scale
            raise ValueError(
                "The values do not show whether their zeros are measurements, as in TPM, or gaps, "
                f"as in scaled intensities. Pass {option('scale', as_values)} if they are "
                f"measurements, or {option('missing_values', 0)} if they are gaps."
            )

    def gaps(self, values: Floats) -> Bools:
        gaps = np.isnan(values)
        for marker in np.array(self.markers, values.dtype):
            gaps |= values == marker
        return gaps

    def with_gaps(self, values: Floats) -> Floats:
        """NaN in place of the markers. Without any, the very same array."""
        return np.where(self.gaps(values), np.nan, values) if self.markers else values

    @property
    def working(self) -> "Scale":
        """The scale on which values are filled, classified and drawn."""
        return Scale("log", self.offset) if self.scale in ("log", "counts") else Scale()

    def bounds(self, lowest: float) -> tuple[float, float]:
        """The range of possible values, given the lowest measurement."""
        if self.scale == "proportions":
            return 0.0, 1.0
        return 0.0 if lowest >= 0 or self.working.kind == "log" else -np.inf, np.inf


def as_markers(missing_values: Any) -> tuple[float, ...]:
    """The numbers besides NaN in what a user gave as `missing_values`."""
    markers = np.ravel(missing_values)
    if markers.dtype.kind not in "iuf":
        raise ValueError(
            f"{option('missing_values', missing_values)} must be a number or a list of numbers."
        )
    return tuple(markers[~np.isnan(markers)].astype(float).tolist())


class _Bulk:
    """The measurements among an overview's cells."""

    def __init__(self, overview: Overview, zeros_are_gaps: bool = False) -> None:
        cells = overview.cells
        ordered = np.sort(cells[np.isfinite(cells)])
        self.far_markers = _far_markers(overview, ordered)
        if dropped := [*self.far_markers, *[0.0] * zeros_are_gaps]:
            cells = np.where(np.isin(cells, dropped), np.nan, cells)
            ordered = ordered[~np.isin(ordered, dropped)]
        first_zero, first_positive = (np.searchsorted(ordered, 0, at) for at in ("left", "right"))
        count = max(len(ordered), 1)
        self.cells, self.positive = cells, ordered[first_positive:]
        self.has_zeros = overview.has_zeros and not zeros_are_gaps
        self.zeros = float(first_positive - first_zero) / count
        self.signed = bool(first_zero > _MOST_NEGATIVE * count)
        self.low, self.median, self.high = _percentiles(self.positive)
        outside = first_zero + len(ordered) - np.searchsorted(ordered, 1, "right")
        self.within_unit = bool(outside <= _STRAY * count)

    def scale(self) -> tuple[str, str]:
        """The likeliest scale, and "scale" if another is nearly as likely."""
        if self.signed or len(self.positive) < _FEWEST_VALUES:
            return "proportions" if self.within_unit and not self.signed else "linear", ""
        if self.within_unit and self.high > 0.5:
            like_intensities = self._is_skewed and self._noise_slope > _MULTIPLICATIVE
            return "proportions", "scale" * like_intensities
        if self._are_counts:
            return "counts", ""
        if self._one_count and self.high <= _LARGEST_LOGARITHM:  # Logs of counts.
            return "linear", ""
        are_ratios = 1 / _NEAR_ONE < self.median < _NEAR_ONE and self.low > 1 / _WIDEST_LOGS
        if self.high > _LARGEST_LOGARITHM or (are_ratios and self._has_many_levels):
            unlogged = self._is_skewed or self._noise_slope > _MULTIPLICATIVE
            if unlogged and self.high > _NEAR_ONE * self.low:
                return "log", ""
            return "linear", "scale" * are_ratios
        plain = "proportions" if self.within_unit else "linear"
        if self.high < _WIDEST_LOGS * self.low or not self._is_skewed:
            return plain, "scale" * (self._has_many_levels and self._may_be_ratios)
        if self._noise_slope > _MULTIPLICATIVE:
            return "log", ""
        return plain, "scale" * (self._noise_slope > _ADDITIVE)

    @property
    def _may_be_ratios(self) -> bool:
        """Ratios that are off centre, or in a small unit, span as little as logs do."""
        low_as_ratios = self.median < 2 * _NEAR_ONE and self._is_skewed
        return self.within_unit or (low_as_ratios and self._noise_slope > _MULTIPLICATIVE)

    @property
    def description(self) -> dict[str, Any]:
        return {"signed": self.signed, "percentiles": np.array([self.median, self.high])}

    def is_described_by(self, record: Mapping[str, Any]) -> bool:
        """Whether it is of this matrix, and not of another layer or of the values before a
        transform. Normalising and most subsets move the percentiles less than twofold."""
        if "percentiles" not in record:
            return True
        ratios = self.description["percentiles"] / np.ravel(record["percentiles"])
        return bool(record.get("signed")) == self.signed and bool(all(abs(np.log2(ratios)) < 1))

    def allows(self, recorded: str) -> bool:
        """Whether the values may still be on that scale. Users transform them without a word."""
        judged, doubt = self.scale()
        if recorded in ("log", "counts"):
            unlogged = judged != "linear" or doubt or self.high > _LARGEST_LOGARITHM
            return not self.signed and bool(unlogged or (recorded == "counts" and self._are_whole))
        if recorded == "linear":
            return judged in ("linear", "proportions") or bool(doubt)
        return recorded == "proportions" and self.within_unit

    def check(self, asked: str) -> None:
        if (asked != "linear" and self.signed) or (asked == "proportions" and not self.within_unit):
            cause = "negative values" if self.signed else "values above 1"
            raise ValueError(
                f"{option('scale', asked)} does not fit these data, which have {cause}. "
                f"If they are logged or otherwise transformed, pass {option('scale', 'linear')}."
            )

    def role_of_zeros(self, scale: str) -> str:
        """Whether they are "values", "gaps", or could be "either"."""
        if not self.has_zeros or self.signed or scale in ("counts", "proportions"):
            return "values"
        if scale == "log":
            return "either" if self._zeros_have_neighbours(_LOW_COUNT) else "gaps"
        far_below = self.low >= _LOW_LOG and not self._zeros_have_neighbours(_LOW_LOG)
        if not far_below or not self._has_many_levels or self._one_count:
            return "values"
        logs = np.minimum(self._few_cells, _LARGEST_LOGARITHM)
        counted = (self._ratios_repeat(np.expm1(logs * np.log(base))) for base in (2, np.e, 10))
        if any(counted):
            return "values"
        # Logs of single cells' counts are mostly zeros, and lie nearer to those than they spread.
        return "either" if self.zeros > 0.5 and self.low < self.high - self.low else "gaps"

    def offset(self, scale: str, zeros_are_values: bool) -> float:
        if scale == "counts" or (scale == "log" and zeros_are_values and self._are_counts):
            return 1.0 if self._are_whole else self._one_count or 1.0
        if scale == "log" and zeros_are_values and self.has_zeros:
            # Rounded down, so that it neither follows single cells nor gives one away in a model.
            return float(10 ** np.floor(np.log10(self.low))) if len(self.positive) else 1.0
        return 0.0

    @cached_property
    def _are_counts(self) -> bool:
        """Raw, or scaled by a factor for each sample. Logs of counts are not."""
        if not self.zeros or not len(self.positive) or self.signed:
            return False
        if self._are_whole:
            lows = self._share_up_to(_LOW_COUNT)
            return bool(
                self.positive[-1] >= 2 * _LOW_COUNT  # Or else they are scores or genotypes.
                and min(lows, self.zeros) >= _LOW_PER_ZERO * max(lows, self.zeros) / 2
                and self._zeros_have_neighbours(_LOW_COUNT)
            )
        if self._ratios_repeat(self._few_cells):
            return True
        if not self._one_count or self.high > _LARGEST_LOGARITHM:
            return bool(self._one_count)
        # Rounded logs also go up in equal steps, but from the same value in every sample.
        lowest, step = self._lowest_step
        return abs(step - 2) < 1e-4 and len(np.unique(lowest)) > len(lowest) / 2

    @cached_property
    def _are_whole(self) -> bool:
        return bool(np.mean(self.positive % 1 != 0) <= _STRAY) if len(self.positive) else False

    @property
    def _one_count(self) -> float:
        """What a count of 1 has become in a typical sample, or 0 if these were never counts."""
        lowest, step = self._lowest_step
        # A second count adds a tenth even to the log2 of a thousand. Rounding makes smaller steps.
        return float(np.median(lowest)) if step > 1.08 else 0.0

    @cached_property
    def _lowest_step(self) -> tuple[Floats, float]:
        """Each sample's lowest positive value, and the usual ratio of the next one to it, if many
        cells share each. Counts pile up there, however each sample was scaled or logged."""
        if not self.zeros:
            return np.empty(0), 1.0
        cells = np.where(self.cells > 0, self.cells, np.inf)
        lowest = cells.min(axis=1, keepdims=True)
        second = np.where(cells > lowest, cells, np.inf).min(axis=1, keepdims=True)
        rows = np.isfinite(second[:, 0])
        cells, lowest, second = cells[rows], lowest[rows], second[rows]
        ties = min(np.count_nonzero(cells == level) - len(cells) for level in (lowest, second))
        if ties < max(len(cells), _LOW_PER_ZERO / 2 * self.zeros * len(self.positive), 1):
            return np.empty(0), 1.0
        return lowest, float(np.median(second / lowest))

    @property
    def _few_cells(self) -> Floats:
        return self.cells[:6, :: 1 + self.cells.shape[1] // 1000]

    def _ratios_repeat(self, values: Floats) -> bool:
        """Whether many features have the very same ratio between two samples.

        Equal counts keep that when each sample and each feature is scaled, as in TPM. Rounding
        makes ratios repeat too, but also the values.
        """
        if 2 * _count_levels(self.positive) < len(self.positive):
            return False
        logs = np.log(np.where((values > 0) & (values < np.inf), values, np.nan))
        ratios = np.sort(np.diff(logs, axis=0), axis=1)
        n_shared = np.count_nonzero(~np.isnan(ratios), axis=1)
        run = max(_FEWEST_FEATURES, int(_EQUAL_COUNTS * n_shared.max(initial=0))) - 1
        repeats = (ratios[:, run:] - ratios[:, :-run] < 1e-5).any(axis=1)
        return bool(2 * repeats.sum() > len(repeats))

    @cached_property
    def _is_skewed(self) -> bool:
        """Whether the median is nearer to the middle of the range on logs than as it is."""
        if self.low == self.high:
            return False
        percentiles = np.array([self.low, self.median, self.high])
        raw, logged = (
            abs(low + high - 2 * median) / (high - low)
            for low, median, high in (percentiles, np.log(percentiles / self.median))
        )
        return bool(logged < raw)

    @cached_property
    def _noise_slope(self) -> float:
        """In the upper half of the features, since logged counts also spread out from zero."""
        values = np.where((self.cells > 0) & (self.cells < np.inf), self.cells / self.high, np.nan)
        values = values[:, np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)]
        if values.shape[1] < _FEWEST_FEATURES:
            return float(self.high > 10 * self.median)
        means, sds = np.log(np.nanmean(values, axis=0)), np.log(np.nanstd(values, axis=0))
        upper = means >= row_medians(means[None])
        means = means[upper] - means[upper].mean()
        return float(means @ sds[upper] / (means @ means or 1))

    @property
    def _has_many_levels(self) -> bool:
        return _count_levels(self.positive) >= _FEWEST_LEVELS

    def _share_up_to(self, limit: float) -> float:
        return float(np.searchsorted(self.positive, limit, "right") / max(len(self.positive), 1))

    def _zeros_have_neighbours(self, limit: float) -> bool:
        return self._share_up_to(limit) > _LOW_PER_ZERO * self.zeros


def _percentiles(ordered: Floats) -> tuple[float, float, float]:
    """The ends of the bulk, and the median."""
    if not len(ordered):
        return np.nan, np.nan, np.nan
    tail = int(_STRAY * len(ordered))
    return float(ordered[tail]), float(ordered[len(ordered) // 2]), float(ordered[-1 - tail])


def _count_levels(ordered: Floats) -> int:
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1


def _far_markers(overview: Overview, ordered: Floats) -> list[float]:
    """Whole numbers such as -999, -1 or 1 that stand alone at an end of the range."""
    lowest, highest = overview.lowest, overview.highest

    def is_nines(value: float) -> bool:
        return abs(value) >= 99 and set(f"{abs(value):.0f}") == {"9"}

    suspects = [lowest] if lowest.is_integer() and lowest <= 1 and lowest != 0 else []
    suspects += [highest] if highest.is_integer() and is_nines(highest) else []
    rest = ordered[~np.isin(ordered, [0, *suspects])] if suspects else ordered[:0]
    if len(rest) < _FEWEST_VALUES:
        return []
    low, _, high = _percentiles(rest)
    continuous = _count_levels(rest) >= _FEWEST_LEVELS

    def stands_alone(value: float) -> bool:
        if value == 1:  # Written for a gap among intensities, so that its log is 0.
            return continuous and rest[0] > _LOW_COUNT and low > 10 * _LOW_COUNT
        if value < 0 < rest[0] and continuous:
            return True
        is_meant = is_nines(value) or (continuous and np.count_nonzero(ordered == value) > 1)
        unlogged = value > 0 and high > _WIDEST_LOGS * low > 0  # On logs it is not far.
        return bool(
            is_meant and max(rest[0] - value, value - rest[-1]) > high - low and not unlogged
        )

    return [value for value in suspects if stands_alone(value)]


@dataclass(frozen=True)
class Scale:
    """The values as they are, or log(value + offset)."""

    kind: str = "linear"
    offset: float = 0.0

    def forward(self, values: Floats, signed: Bools | None = None) -> Floats:
        """NaN for a value that has no logarithm.

        The features that are `signed`, a mask that broadcasts to `values`, stay as they are.
        """
        if self.kind != "log":
            return values
        shifted = np.add(values, self.offset, dtype=float)
        logs = np.log(np.where(values >= 0 if self.offset else values > 0, shifted, np.nan))
        return logs if signed is None else np.where(signed, values, logs)

    def in_log2(self, values: Floats) -> Floats:
        """`forward` for samples by features, in the base that readers expect."""
        if self.kind != "log":
            return values
        signed = signed_features(values)
        return self.forward(values, signed) / np.where(signed, 1, np.log(2))

    def backward(self, values: Floats) -> Floats:
        return np.exp(values) - self.offset if self.kind == "log" else values

    def ceiling(self, highest: float) -> float:
        """Ten times the highest value, for logs: undoing them makes a poor fill a wild one."""
        return float(np.log(10 * (max(highest, 0) + self.offset))) if self.kind == "log" else np.inf

    def sd_backward(self, filled: Floats, sd: Floats) -> Floats:
        """An sd in the data's units, such that filled +- 1.645 sd still covers 90%."""
        if self.kind != "log":
            return sd
        # Once the interval reaches below zero, all of the other 10% lie above it.
        return (filled + self.offset) * np.maximum(sd, np.expm1(_Z_80 * np.minimum(sd, 10)) / Z_90)

    def sd_forward(self, filled: Floats, sd: Floats) -> Floats:
        """The inverse of `sd_backward`."""
        if self.kind != "log":
            return sd
        relative = sd / (filled + self.offset)
        return np.minimum(relative, np.log1p(Z_90 * relative) / _Z_80)


def signed_features(values: Floats) -> Bools:
    """Of samples by features: those with different negative values, which no typo explains."""
    negative = np.where(values < 0, values, np.nan)
    return np.fmax.reduce(negative, axis=0) > np.fmin.reduce(negative, axis=0)

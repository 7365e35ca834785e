"""Tell a table's samples from its annotations.

A column of numbers is an annotation if its name describes features, if it holds counts among
fractions, or if it has an ambiguous name over unlike values. Any other oddity is a doubt.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import permutations, takewhile

import numpy as np

from eelm_bio._core.arrays import Floats
from eelm_bio.io.text.cells import stem

from .scan import Header, doubt, doubt_columns, taking
from .vocabulary import (
    is_ambiguous,
    names_annotation,
    names_reference,
    names_spread,
    names_summary,
    never_names_a_sample,
    outside_series,
    split_measure,
    words,
)

_MOST_FAMILIES = 12

_MOST_COMPARED = 50
_LARGEST = 1e100  # Larger values would overflow in a difference.
# The fewest values that show where a column lies, its range, and its scale or a correlation.
_FEWEST_VALUES, _FEWEST_FOR_RANGE, _FEWEST_PAIRS = 3, 10, 20
_RANGE, _SPREAD_RATIO = [0.05, 0.95], 10
_FOLLOWS, _UNRELATED = 0.7, 0.3  # Rank correlations with the typical sample.
# Two samples' ranges differ by this share of their width, and by so much over root n by chance.
_SHIFT, _CHANCE_SHIFT = 0.15, 1.5


def numeric_columns(header: Header, known: Collection[int | None]) -> list[int]:
    """Those that hold numbers, and are neither `known` nor said to be annotations."""
    tests = header.evidence.is_empty, header.evidence.is_text, header.evidence.counts_rows
    columns = header.chosen(range(len(header.titles)))
    return [at for at in columns if at not in known and not any(test(at) for test in tests)]


def sample_columns(
    header: Header, known: Collection[int | None], sure: Collection[int] = ()
) -> tuple[list[int], list[int]]:
    """The samples, and the columns that are empty so far but could be samples.

    The format can say which columns are `known` to be annotations, and which are `sure` samples.
    """
    if header.options.columns:
        return header.chosen([]), []
    titles, evidence, numeric = header.titles, header.evidence, numeric_columns(header, known)
    samples = [at for at in numeric if not names_annotation(titles[at])]
    if sure and set(samples) <= set(sure):
        return sorted(sure), []
    if samples:
        samples += [at for at in numeric if _is_total_lysate(header, at, samples)]
        has_mean = any(names_summary(titles[at]) for at in numeric)
        samples = _judged(header, sorted(samples), has_mean)
    else:
        # A table of spectral counts, say: the samples are the columns whose names end alike.
        counted = [at for at in numeric if not never_names_a_sample(titles[at])]
        samples = max(_groups(counted, lambda at: words(titles[at])[-2:]), key=len, default=[])
    stems = {stem(titles[at]) for at in samples}

    def is_failed_sample(at: int) -> bool:
        """It is one of a numbered series, or has its gaps spelled out as the samples have."""
        cells = set(evidence.cells(at)) - {""}
        amid = bool(cells and samples) and samples[0] < at < samples[-1]
        return stem(titles[at]) in stems or amid or bool(cells & set(header.options.na_values))

    titled = (at for at in header.chosen(range(len(titles))) if titles[at] and at not in known)
    empty = list(filter(evidence.is_empty, titled))
    undecided = [at for at in empty if not names_annotation(titles[at])]
    return sorted({*samples, *filter(is_failed_sample, empty), *sure}), undecided


def _is_total_lysate(header: Header, at: int, samples: list[int]) -> bool:
    """A column "Total" that is often less than a sample is no sum."""
    if header.titles[at].lower() != "total":
        return False
    own, others = header.evidence.numbers[:, [at]], header.evidence.numbers[:, samples]
    return bool((others > own).any(axis=1).mean() > 0.25 and not (others < 0).any())


def _judged(header: Header, samples: list[int], has_mean: bool) -> list[int]:
    titles = header.titles
    if families := _by_measure(titles, samples):
        return _doubt_families(header, samples, families)
    lone = {samples[at] for at in outside_series([titles[at] for at in samples])}
    ambiguous = {at for at in samples if is_ambiguous(titles[at])}
    summaries = {at for at in samples if names_summary(titles[at])}
    summaries = summaries if len(summaries) < len(samples) else set()
    plain = sorted({*samples} - ambiguous - summaries) or samples
    series = [at for at in plain if at not in lone]
    typical = TypicalSample(header.evidence.numbers, series if series[1:] else plain)

    def is_annotation(at: int) -> bool:
        spread = has_mean and names_spread(titles[at])
        unlike = at in ambiguous and (spread or typical.is_unlike(at, strict=True))
        return unlike or (at in lone and typical.is_count(at))

    def is_suspect(at: int) -> bool:
        spread = names_spread(titles[at])
        if at in summaries or (spread and summaries):
            return True
        return (spread or at in ambiguous) and not typical.is_alike(at)

    samples = [at for at in samples if not is_annotation(at)]
    named = set(filter(is_suspect, samples))
    rest = [at for at in samples if at not in named and at not in ambiguous]
    # All in one error, so that its remedy is the only one needed.
    if odd := sorted(named | _strays(titles, rest, lone, typical)):
        why = "named like a statistic or annotation, or " * bool(named)
        return doubt_columns(header, samples, odd, f"{why}unlike the samples in name and values")
    families = _by_scale(header, rest)
    return _doubt_families(header, samples, families) if families else samples


def _strays(
    titles: list[str], among: list[int], lone: set[int], usual: "TypicalSample"
) -> set[int]:
    """Columns that are unlike the samples in both name and values."""
    numbered = 2 * len(lone.intersection(among)) <= len(among)

    def is_stray(at: int) -> bool:
        return at in lone and not names_reference(titles[at]) and usual.is_unlike(at, numbered)

    # Where names say nothing, only the ends are suspect: annotations do not stand amid samples.
    ends = {*takewhile(is_stray, among), *takewhile(is_stray, reversed(among))}
    return set(filter(is_stray, among)) if numbered else ends


def _by_measure(titles: list[str], samples: list[int]) -> list[list[int]]:
    """Families whose titles name different measures of the same samples."""
    split = {at: split_measure(titles[at]) for at in samples}
    families = _groups(samples, lambda at: split[at][0])[:_MOST_FAMILIES]
    for first, second in permutations(families, 2):
        # The second can have words that we do not know around a name, unless that is a number.
        others = "".join(f"| {split[at][1]} |" for at in second)
        names = {split[at][1] for at in first if split[at][0]} - {""}
        if sum((f"| {n} |" if n.isdecimal() else f" {n} ") in others for n in names) > 1:
            return families
    return []


def _by_scale(header: Header, samples: list[int]) -> list[list[int]]:
    """Families by first word, last word or whole name, whose values are on different scales."""
    titles = header.titles
    parts = {at: words(stem(titles[at])) for at in samples if not names_reference(titles[at])}
    for key in (lambda at: parts[at][:1], lambda at: parts[at][-1:], parts.get):
        families = _groups(parts, key)
        families += _groups(sorted(set(parts).difference(*families)), lambda at: "the rest")
        if 1 < len(families) <= _MOST_FAMILIES:
            typical = TypicalSample(header.evidence.numbers, max(families, key=len))
            if unlike := [f for f in families if all(map(typical.is_unlike, f))]:
                # Controls and lone samples belong with the others.
                return sorted(filter(None, [sorted(set(samples).difference(*unlike)), *unlike]))
    return []


def _doubt_families(header: Header, samples: list[int], families: list[list[int]]) -> list[int]:
    seen = f"has numbers in {len(families)} families of columns, as of different measures"
    each = (taking(header, family, f"for {len(family)} columns") for family in families)
    return doubt(header, seen, *each, taking(header, samples, "if all are samples"))


def _groups(columns: Iterable[int], key: Callable[[int], object]) -> list[list[int]]:
    """Those of two columns or more."""
    groups = defaultdict(list)
    for at in columns:
        groups[str(key(at))].append(at)
    return [group for group in groups.values() if len(group) > 1]


class TypicalSample:
    """What the samples' columns have in common. Zeros may be gaps, and are left out."""

    def __init__(self, numbers: Floats, samples: Sequence[int]) -> None:
        self._numbers = np.where((abs(numbers) < _LARGEST) & (numbers != 0), numbers, np.nan)
        usable = [at for at in samples[:: 1 + len(samples) // _MOST_COMPARED] if self._has(at)]
        self.exists = bool(usable)
        if usable:
            table = self._numbers[:, usable]
            ranges = np.nanquantile(table, _RANGE, axis=0).T
            self._range = np.median(ranges, axis=0)
            self._profile = np.ma.median(np.ma.masked_invalid(table), axis=1).filled(np.nan)
            self.exists = 3 * sum(map(self._is_apart, ranges)) <= len(usable)
            pairs = zip(table.T, table.T[1:], strict=False)
            self._agree = 2 * sum(_correlation(*pair) > _FOLLOWS for pair in pairs) >= len(usable)
            self._fractions = np.mean(np.floor(table) < table, where=~np.isnan(table))

    def _has(self, at: int, count: int = _FEWEST_VALUES) -> bool:
        return int(np.count_nonzero(~np.isnan(self._numbers[:, at]))) >= count

    def is_unlike(self, at: int, strict: bool = False) -> bool:
        """If `strict`, it is enough not to rise and fall with samples that agree."""
        if not (self.exists and self._has(at)):
            return False
        own = np.nanquantile(self._numbers[:, at], _RANGE)
        correlation = _correlation(self._numbers[:, at], self._profile)
        narrow, wide = sorted([np.ptp(own), np.ptp(self._range)])
        if correlation > _FOLLOWS and wide < 2 * narrow:
            return False  # A sample, however much less of it was loaded.
        in_scale = correlation > _FOLLOWS and not self._is_apart(own)
        other_scale = wide > _SPREAD_RATIO * narrow > 0 and not in_scale
        other_scale &= self._has(at, _FEWEST_PAIRS)
        unrelated = strict and self._agree and correlation < _UNRELATED
        return bool(self._is_apart(own) or other_scale or unrelated)

    def is_alike(self, at: int) -> bool:
        """More than not unlike: it has the samples' range."""
        if not (self.exists and self._has(at, _FEWEST_FOR_RANGE)):
            return not self.is_unlike(at)
        values = self._numbers[:, at][~np.isnan(self._numbers[:, at])]
        ranges = np.array([np.quantile(values, _RANGE), self._range])
        are_intensities = (ranges > 0).all() and self._range[1] > 1
        if are_intensities and np.sum(self._numbers[:, at] < self._profile / 2) > len(values) / 2:
            return False  # The spread of intensities has nearly their range, but is smaller.
        own, usual = np.log(ranges) if are_intensities else ranges
        allowed = np.ptp(usual) * (_SHIFT + _CHANCE_SHIFT / np.sqrt(len(values)))
        return bool(np.abs(own - usual).max() <= allowed) and not self.is_unlike(at, strict=True)

    def is_count(self, at: int) -> bool:
        """Whole numbers, too many for chance among such fractions, that go their own way."""
        values = self._numbers[:, at][~np.isnan(self._numbers[:, at])]
        if not self.exists or (np.floor(values) < values).any():
            return False
        follows = _correlation(self._numbers[:, at], self._profile) > _FOLLOWS
        by_chance = max(1 - self._fractions, 0.1) ** len(values)
        sure = self._fractions > 0.5 and by_chance < 1e-3
        return bool(sure and not (follows and self.is_alike(at)))

    def _is_apart(self, own: Floats) -> bool:
        """Further from the typical range than a weak sample would be."""
        distance = max(own[0] - self._range[1], self._range[0] - own[1])
        return bool(distance > min(np.ptp(own), np.ptp(self._range)))


def _correlation(first: Floats, second: Floats) -> float:
    """Spearman's; NaN if there are too few pairs to tell."""
    both = np.array([first, second])[:, ~np.isnan(first) & ~np.isnan(second)]
    if both.shape[1] < _FEWEST_PAIRS or not np.ptp(both, axis=1).all():
        return np.nan
    return float(np.corrcoef([np.searchsorted(np.sort(row), row) for row in both])[0, 1])

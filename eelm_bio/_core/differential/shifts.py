"""The part of the samples' offsets that goes with the design, kept unless it is loading."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Contrast, Design, crossed, indicators

from .background import IN_DOUBT, Shift, Verdict
from .ebayes import moderate
from .linear import LinearModel, fit_linear
from .offsets import FEWEST_FEATURES, Offsets, offsets_on_logs, some_features

# An effect is judged if it has this share of the information that a complete feature's has.
_LEAST_INFORMATION = 0.35
# However many samples there are, steady features differ by this share of one value's noise.
_STEADY = 0.4
_ONE_SIDED = 0.72  # The difference between the two sides' shares of values.


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    firm: bool
    """Whether a peak marks the unchanged features."""
    narrow: bool
    """Whether most features move as one."""
    plain: bool
    """Whether to level the sides by a median of the features would do no harm."""
    shift: float
    """As measured."""
    correction: Floats
    """Of each sample's offset."""
    variance: float
    """As that of `Offsets`."""


@dataclass(frozen=True)
class Levelled:
    """Values less their samples' `offsets`, which put the densest cluster of features at zero."""

    values: Floats
    offsets: Offsets
    n_detected: Ints
    of_counts: bool

    def under(self, design: Design) -> Self:
        """With the densest cluster of features at zero in another design."""
        rest = offsets_on_logs(self.values, np.sum(~np.isnan(self.values), axis=0), design)
        offsets = replace(rest, per_sample=self.offsets.per_sample + rest.per_sample)
        return replace(self, values=self.values - rest.per_sample[:, None], offsets=offsets)

    def judged(self, design: Design, contrasts: Sequence[Contrast], keep: bool) -> Offsets:
        """The offsets without the shifts that are no loading; if `keep`, without any."""
        if not _has_groups(design, contrasts):
            sides = _spanning_one(_tested_columns(design, contrasts), design.against_zero)
            return self._corrected([*self._judged(sides, design, keep).values()])
        groups, matrix = np.asarray(design.groups), np.array(design.matrix)
        members, sloped = indicators(groups), _are_slopes(design)
        # A group's shift is then that of its samples, and not that at an age of 0.
        matrix[:, sloped] = LinearModel.of(members, groups).within_batches(matrix[:, sloped])
        design = replace(design, matrix=np.hstack([members, matrix]))
        found = [*self._judged(_spanning_one(matrix[:, sloped]), design, keep).values()]
        if keep:
            return self._corrected([*found, *self._judged(members[:, 1:], design, keep).values()])
        between = self._between(design, replicated(groups) if contrasts else np.unique(groups))
        compared = [each.sides.any(axis=0) for each in contrasts if each.sides is not None]
        # Perhaps the doubt is of a group that is not asked.
        if compared and any(each.verdict is Verdict.UNCLEAR for each in between):
            between = self._between(design, np.unique(groups[np.any(compared, axis=0)]))
        return self._corrected([*found, *between])

    def _between(self, design: Design, groups: Ints) -> list[Judgement]:
        """Each of these groups against the poorest, which in a pull-down is the control.

        That may be one of blanks, so those that have no peak with it are judged among themselves.
        """
        if len(groups) < 2:
            return []
        first = self.against(self.poorest(design, groups), design, groups)
        loose = np.array([code for code, each in first.items() if not each.firm], int)
        if len(loose) < 2 or not any(each.verdict in IN_DOUBT for each in first.values()):
            return [*first.values()]
        poorest = self.poorest(design, loose)
        second = self.against(poorest, design, loose)
        # Baits that share an enrichment have a broad peak, which is not their background.
        alike = {
            code: each
            for code, each in second.items()
            if each.verdict is Verdict.BACKGROUND or (each.firm and each.narrow)
        }
        if not alike:
            return [*first.values()]
        level = first[poorest].correction[design.groups == poorest].mean()
        for code, each in alike.items():
            correction = each.correction + level * (design.groups == code)
            first[code] = replace(each, correction=correction)
        # The noise is that of all contrasts, and those among the like groups need no more.
        variance = max(each.variance for each in alike.values())
        return [replace(each, variance=variance) for each in first.values()]

    def poorest(self, design: Design, groups: Ints) -> int:
        """The one of these groups with the fewest and lowest values."""
        values = some_features(self.values)
        levels = np.nan_to_num(values - np.nanmean(values, axis=0)).mean(axis=1)
        richness = np.log2(np.maximum(self.n_detected, 1)) + self.offsets.per_sample + levels
        return int(min(groups, key=lambda code: richness[design.groups == code].mean()))

    def against(self, reference: int, design: Design, groups: Ints) -> dict[int, Judgement]:
        members = indicators(np.asarray(design.groups))
        others = np.delete(np.arange(members.shape[1]), reference)
        found = self._judged(members[:, others], design)
        return {int(others[at]): each for at, each in found.items() if others[at] in groups}

    def _judged(self, sides: Floats, design: Design, keep: bool = False) -> dict[int, Judgement]:
        """By column of `sides`, each of which rises by 1 from one side of a shift to the other."""
        if not sides.size:
            return {}
        model, units = _with_sides_first(sides, design), np.eye(sides.shape[1])
        asked = [at for at, unit in enumerate(units) if model.can_estimate(unit)]
        if not asked or not (keep or model.residual_df):
            return {}
        in_basis = np.array([model.in_basis(units[at]) for at in asked])
        # The offsets are fitted as a feature is: their effects are the shifts.
        detected = np.log2(np.maximum(self.n_detected, 1))
        per_sample = np.column_stack([self.offsets.per_sample, detected - detected.mean()])
        of_samples = fit_linear(per_sample, model, in_basis)
        scatter = float(of_samples.squares[0] / max(model.residual_df, 1))
        values = some_features(self.values)
        fit = fit_linear(values, model, in_basis)
        variances, _ = moderate(fit.squares, fit.df, np.nanmean(values, axis=0))

        found = {}
        for row, at in enumerate(asked):
            (densest, more_values), full = of_samples.effects[row], of_samples.information[row, 0]
            usable = (fit.information[row] >= _LEAST_INFORMATION * full) & (variances > 0)
            verdict, unchanged = (Verdict.AS_MEASURED, 0.0) if keep else (Verdict.LOADING, densest)
            # What is kept as measured holds the mean loading of each side's samples.
            firm, variance = False, scatter if keep else self.offsets.variance
            narrow = plain = not keep
            if not keep and usable.sum() >= FEWEST_FEATURES / 2:
                information = fit.information[row, usable]
                shift = Shift(
                    effects=fit.effects[row, usable] + densest,
                    completeness=information / full,
                    width=np.sqrt(np.median(variances[usable] * (1 / information + _STEADY**2))),
                    densest=densest,
                    chance=np.sqrt(scatter / full),
                    more_values=more_values,
                    one_sided=_one_sided(values, model.estimator(units[at])),
                    of_counts=self.of_counts,
                )
                verdict, unchanged = shift.judged()
                firm = verdict is Verdict.BACKGROUND or (
                    verdict not in IN_DOUBT and shift.has_a_peak
                )
                narrow = shift.is_narrow
                plain = verdict is Verdict.LOADING or abs(unchanged - densest) < shift.width
                plain &= not shift.is_lopsided(unchanged)
                variance = scatter if verdict in IN_DOUBT else full * shift.variance_at(unchanged)
            correction = (unchanged - densest) * sides[:, at]
            found[at] = Judgement(verdict, firm, narrow, plain, densest, correction, variance)
        return found

    def _corrected(self, judgements: list[Judgement]) -> Offsets:
        if not judgements:
            return self.offsets
        ranks = list(Verdict)
        most = max(judgements, key=lambda each: (ranks.index(each.verdict), abs(each.shift)))
        variance = self.offsets.variance
        if most.verdict is not Verdict.LOADING:  # Then the densest cluster's place has no say.
            variance = max(each.variance for each in judgements)
        per_sample = self.offsets.per_sample + sum(each.correction for each in judgements)
        return Offsets(per_sample, variance, most.verdict, abs(float(most.shift)))


def _one_sided(values: Floats, estimator: Floats) -> Floats:
    """1 or -1 for each feature that most of one side has, and next to none of the other."""
    sides = np.maximum([estimator, -estimator], 0)
    if not sides.any(axis=1).all():  # A level has one side.
        return np.empty(0)
    surplus = np.subtract(*sides @ ~np.isnan(values) / sides.sum(axis=1, keepdims=True))
    return np.sign(surplus[np.abs(surplus) > _ONE_SIDED])


def _has_groups(design: Design, contrasts: Sequence[Contrast]) -> bool:
    """Whether there are groups, or cells of an interaction, to set against each other."""
    if design.groups is None or design.against_zero:
        return False
    compared = any(each.sides is not None and each.counts_gaps for each in contrasts)
    return compared or are_comparable(design.groups, design.batches)


def are_comparable(groups: Ints, batches: Ints | None) -> bool:
    """Whether every difference between the groups shows within the batches."""
    return bool(LinearModel.of(indicators(groups), batches).basis.shape[1] == groups.max())


def are_nested(inner: Ints | None, outer: Floats | Ints) -> bool:
    """Whether samples that are alike in `inner` are so in `outer`."""
    return inner is not None and bool(crossed(inner, outer).max() == inner.max())


def replicated(groups: Ints) -> Ints:
    """One sample by itself is likelier a failed run than a group."""
    return np.flatnonzero(np.bincount(groups) > 1)


def _are_slopes(design: Design) -> Bools:
    """The columns that stand neither for the groups nor for a factor that is allowed for."""
    factors = design.groups, design.strata
    columns = np.asarray(design.matrix).T
    return np.array([not any(are_nested(f, column) for f in factors) for column in columns], bool)


def _tested_columns(design: Design, contrasts: Sequence[Contrast]) -> Floats:
    tested = np.flatnonzero(np.any([each.weights for each in contrasts], axis=0))
    return np.asarray(design.matrix)[:, tested]


def _spanning_one(columns: Floats, from_zero: bool = False) -> Floats:
    spans = np.abs(columns).max(axis=0) if from_zero else np.ptp(columns, axis=0)
    return columns[:, spans > 0] / spans[spans > 0]


def _with_sides_first(sides: Floats, design: Design) -> LinearModel:
    """The design's model, with the columns that `sides` make redundant left out."""
    columns = np.hstack([sides, np.asarray(design.matrix)])
    of_means = LinearModel.of(columns[:, :1], design.batches, design.against_zero)
    basis, kept = np.empty((len(columns), 0)), np.arange(columns.shape[1]) < sides.shape[1]
    for at, column in enumerate(of_means.within_batches(columns).T):
        rest = column - basis @ (basis.T @ column)
        if (size := np.linalg.norm(rest)) > 1e-7 * np.linalg.norm(columns[:, at]):
            basis, kept[at] = np.column_stack([basis, rest / size]), True
    return LinearModel.of(columns[:, kept], design.batches, design.against_zero)

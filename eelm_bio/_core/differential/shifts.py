"""The part of the samples' offsets that goes with what is tested, kept unless it is loading."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.design import Contrast, Design, indicators

from .background import Shift, Verdict
from .ebayes import moderate
from .linear import LinearModel, fit_linear
from .offsets import FEWEST_FEATURES, Offsets, principal_axes, some_features

_MOST_CLUSTERS, _K_MEANS_STEPS = 8, 30
# An effect is judged if it has this share of the information that a complete feature's has.
_LEAST_INFORMATION = 0.35
# However many samples there are, steady features differ by this share of one value's noise.
_STEADY = 0.4
_ONE_SIDED = 0.72  # The difference between the two sides' shares of values.
_IN_DOUBT = (Verdict.AS_MEASURED, Verdict.UNCLEAR)


@dataclass(frozen=True)
class _Judgement:
    verdict: Verdict
    firm: bool
    """Whether a peak marks the unchanged features."""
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

    def within_groups(self, design: Design, contrasts: Sequence[Contrast]) -> Offsets:
        """The offsets if every shift is real."""
        if _has_groups(design, contrasts):
            sides = indicators(np.asarray(design.groups))[:, 1:]
        else:
            sides = _tested_columns(design, contrasts)
        return self._corrected([*self._judged(sides, design, keep=True).values()])

    def judged(self, design: Design | None, contrasts: Sequence[Contrast]) -> Offsets:
        """The offsets without the shifts that are no loading."""
        if design is None:
            design = _clustered(some_features(self.values))
            found = self._between(design, _replicated(design))
            # If all is loading, the clusters' uncertain bounds have no say.
            return self.offsets if found.verdict is Verdict.LOADING else found
        if not _has_groups(design, contrasts):
            sides = _tested_columns(design, contrasts)
            return self._corrected([*self._judged(sides, design).values()])
        groups = np.asarray(design.groups)
        found = self._between(design, _replicated(design) if contrasts else np.unique(groups))
        compared = [each.sides.any(axis=0) for each in contrasts if each.sides is not None]
        if found.verdict is Verdict.UNCLEAR and compared:  # Perhaps of a group that is not asked.
            return self._between(design, np.unique(groups[np.any(compared, axis=0)]))
        return found

    def _between(self, design: Design, groups: Ints) -> Offsets:
        """Each of these groups against the poorest, which in a pull-down is the control.

        That may be one of blanks, so those that have no peak with it are judged among themselves.
        """
        if len(groups) < 2:
            return self.offsets
        first = self._against_the_poorest(design, groups)
        loose = np.array([code for code, each in first.items() if not each.firm], int)
        alike = {}
        if len(loose) > 1 and any(each.verdict in _IN_DOUBT for each in first.values()):
            second = self._against_the_poorest(design, loose)
            alike = {code: each for code, each in second.items() if each.firm}
        if not alike:
            return self._corrected([*first.values()])
        poorest = self._poorest(design, loose)
        level = first[poorest].correction[design.groups == poorest].mean()
        for code, each in alike.items():
            correction = each.correction + level * (design.groups == code)
            first[code] = replace(each, correction=correction)
        # The noise is that of all contrasts, and those among the like groups need no more.
        variance = max(each.variance for each in alike.values())
        return replace(self._corrected([*first.values()]), variance=variance)

    def _poorest(self, design: Design, groups: Ints) -> int:
        richness = np.log2(np.maximum(self.n_detected, 1)) + self.offsets.per_sample
        return int(min(groups, key=lambda code: richness[design.groups == code].mean()))

    def _against_the_poorest(self, design: Design, groups: Ints) -> dict[int, _Judgement]:
        members = indicators(np.asarray(design.groups))
        others = np.delete(np.arange(members.shape[1]), self._poorest(design, groups))
        found = self._judged(members[:, others], design)
        return {int(others[at]): each for at, each in found.items() if others[at] in groups}

    def _judged(self, sides: Floats, design: Design, keep: bool = False) -> dict[int, _Judgement]:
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
                    verdict not in _IN_DOUBT and shift.has_a_peak
                )
                variance = scatter if verdict in _IN_DOUBT else full * shift.variance_at(unchanged)
            correction = (unchanged - densest) * sides[:, at]
            found[at] = _Judgement(verdict, firm, densest, correction, variance)
        return found

    def _corrected(self, judgements: list[_Judgement]) -> Offsets:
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
    """Whether groups are compared, and not slopes, interactions or levels."""
    sided = not contrasts or any(each.sides is not None for each in contrasts)
    return design.groups is not None and sided


def _replicated(design: Design) -> Ints:
    """One sample by itself is likelier a failed run than a group."""
    return np.flatnonzero(np.bincount(np.asarray(design.groups)) > 1)


def _tested_columns(design: Design, contrasts: Sequence[Contrast]) -> Floats:
    tested = np.flatnonzero(np.any([each.weights for each in contrasts], axis=0))
    columns = np.asarray(design.matrix)[:, tested]
    spans = np.abs(columns).max(axis=0) if design.against_zero else np.ptp(columns, axis=0)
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


def _clustered(values: Floats) -> Design:
    """Groups of like samples, by k-means on the principal components that stand out."""
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    centred -= centred.mean(axis=1, keepdims=True)
    axes, variances = principal_axes(centred, _MOST_CLUSTERS - 1)
    noise = np.median(variances[min(1, len(variances) - 1) : max(len(values) - 1, 2)])
    count = max(int(np.sum(variances[: axes.shape[1]] > 2 * noise)), 1)
    scores = axes[:, :count] * np.sqrt(variances[:count])
    centres = scores[[np.argmax(np.sum(scores**2, axis=1))]]
    for _ in range(count):  # Each further start is the sample farthest from those before.
        centres = np.vstack([centres, scores[np.argmax(cdist(scores, centres).min(axis=1))]])
    for _ in range(_K_MEANS_STEPS):
        groups = np.unique(cdist(scores, centres).argmin(axis=1), return_inverse=True)[1]
        centres = indicators(groups).T @ scores / np.bincount(groups)[:, None]
    return Design(groups=groups, matrix=indicators(groups))

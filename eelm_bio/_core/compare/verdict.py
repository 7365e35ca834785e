"""Which methods did best, and which of them cannot be told apart.

One comparison of imputers is judged by paired t-tests over the features (`Standings`), and put in
words (`verdict`). Any other table is judged by its ranks (`friedman_nemenyi`), as Demšar (2006)
advises for several data sets.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._runtime.messages import in_words

from .methods import label

_NOISE_LEVEL = 0.05  # The verdict's level of significance.
# Below this gain over the feature mean, the other features say next to nothing about a gap.
_WORTHWHILE = 0.03


@dataclass(frozen=True)
class Standings:
    """Best first. The fields are plain lists, so that a table can carry them in its `attrs`."""

    names: list[str]
    errors: list[float]
    """Each method's mean NRMSE."""
    standard_errors: list[list[float]]
    """Of the difference between each two."""
    n_features: int

    @classmethod
    def of(cls, errors: Mapping[str, Floats]) -> Self:
        """From each method's mean NRMSE, split into the part owed to each feature.

        Differences are paired, with features as the units, since the errors of one feature are not
        independent. Their sd is halved because NRMSE is the root of the sum that varies.
        """
        names = sorted(errors, key=lambda name: errors[name].sum())
        parts = np.array([errors[name] for name in names])
        count = parts.shape[1]
        sds = [np.sqrt(count) * (parts - own).std(axis=1, ddof=1) / 2 for own in parts]
        return cls(names, parts.sum(axis=1).tolist(), np.array(sds).tolist(), count)

    def among(self, names: Collection[str]) -> Self:
        kept = [at for at, name in enumerate(self.names) if name in names]
        return type(self)(
            [self.names[at] for at in kept],
            [self.errors[at] for at in kept],
            [[self.standard_errors[at][other] for other in kept] for at in kept],
            self.n_features,
        )

    def margins(self, alpha: float = _NOISE_LEVEL) -> Floats:
        """How far each two methods' errors may differ by chance."""
        return stdtrit(self.n_features - 1, 1 - alpha / 2) * np.array(self.standard_errors)

    def tied_until(self, alpha: float = _NOISE_LEVEL) -> list[int]:
        """For each place, the last one of the unbroken run below it that is within its margin."""
        behind = -np.subtract.outer(self.errors, self.errors)
        clear = np.c_[behind > self.margins(alpha), np.ones(len(behind), bool)]
        return (clear.argmax(axis=1) - 1).tolist()


def verdict(standings: Standings, pattern: str, censored: bool) -> list[str]:
    """A headline, then the sentences that back it."""
    if censored and pattern == "random":
        caveat = "The data's own gaps lie at low values, so this says little about filling them."
        return [*_outcome(standings, "on values hidden at random"), caveat]
    sentences = _outcome(standings, "on this data")
    if censored:
        sentences.append("Low values go missing in this data, so cells were hidden in that way.")
    return sentences


def _outcome(standings: Standings, where: str) -> list[str]:
    names, errors = standings.names, standings.errors
    if len(names) == 1:
        return [f"Only {label(names[0])} was run.", f"Its error (NRMSE) was {errors[0]:.3f}."]

    def gain(place: int) -> float:
        return 1 - errors[0] / errors[place] if errors[place] else 0.0

    last_tied = standings.tied_until()[0]
    other = names.index("eelm") if "eelm" in names[1:] else 1
    winner, loser = label(names[0]), label(names[other])
    leaders, last = in_words(map(label, names[: last_tied + 1])), label(names[last_tied])
    if other <= last_tied:
        sentences = [
            f"{leaders} did equally well {where}.",
            f"{winner} had {gain(last_tied):.1%} less error than {last}, which is within noise.",
        ]
    elif names[other] == "eelm":
        sentences = [
            f"{leaders} did better than EELM {where}.",
            f"{winner} had {gain(other):.1%} less error, which is more than noise. "
            f"EELM came {_ordinal(other + 1)} of {len(names)}.",
        ]
    else:
        sentences = [
            f"{winner} did best {where}.",
            f"It had {gain(other):.1%} less error than the next best, {loser}, "
            "which is more than noise.",
        ]
    if "mean" in names:
        mean = names.index("mean")
        if mean <= last_tied or gain(mean) < _WORTHWHILE:
            sentences.append(
                "No method did much better than each feature's own mean, so a filled value "
                "says little about its sample."
            )
        elif mean != other:
            sentences.append(f"The best had {gain(mean):.0%} less error than feature means.")
    return sentences


def _ordinal(place: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(place if place < 20 else place % 10, "th")
    return f"{place}{ending}"


@dataclass(frozen=True)
class Ranking:
    order: Ints
    """The methods, best first, which is also the order of what follows."""
    mean_ranks: Floats
    tied_until: list[int]
    """The last place that each cannot be told from."""
    pvalue: float
    critical_difference: float


def friedman_nemenyi(errors: Floats, alpha: float) -> Ranking:
    """Rank the methods (columns) within each condition (row); rank 1 has the least error."""
    from scipy import stats

    conditions, methods = errors.shape
    ranks = stats.rankdata(errors, axis=1)
    excess = ranks - (methods + 1) / 2
    # `stats.friedmanchisquare`, corrected for ties as there, but also for two methods.
    statistic = (methods - 1) * np.sum(excess.sum(axis=0) ** 2) / (np.sum(excess**2) or 1)
    quantile = stats.studentized_range.ppf(1 - alpha, methods, np.inf)
    critical = float(quantile * np.sqrt(methods * (methods + 1) / (12 * conditions)))
    pvalue = float(stats.chi2.sf(statistic, methods - 1))
    order = np.argsort(ranks.mean(axis=0), kind="stable")
    means = ranks.mean(axis=0)[order]
    tied_until = np.searchsorted(means, means + (critical if pvalue < alpha else np.inf)) - 1
    return Ranking(order, means, tied_until.tolist(), pvalue, critical)

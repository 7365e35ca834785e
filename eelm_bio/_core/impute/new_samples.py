"""Fill samples that the fit has not seen, each from the fit alone.

A ridge regression on the training samples makes the first fill, and the members go on from that.
The weights and error bars of the fit hold for a training sample with a few gaps. A new sample may
come from another cohort or lack most features. So copies of it are filled too, with some measured
cells hidden, and those errors set its weights and the size of its error bars.

Those cells cannot speak for a feature whose neighbours the sample lacks too, as it lacks all of
another modality. Such a feature is left to the regression, and judged on the training samples.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.threads import Workers

from .ensemble import MIN_CELLS, Answers, Ensemble, Estimates, conformal_factor
from .features import Features, offset_gain
from .members import LACKING, NewSamples, Query
from .options import Options
from .sample_regression import SampleFit, SampleRegression

_FAR = 1.5  # Of a sample's median z, and of its median |z|, which is 0.67 in a training sample.
# The shares of a feature's neighbours between whose lack the regression takes over. Trial.
_LACKING = 0.5, 0.9
_LARGEST_Z = 1e30  # It is still a float32.


@dataclass(frozen=True)
class NewEstimates:
    cells: Estimates
    # Of the held-out cells, on the working scale.
    truth: Floats
    errors: Floats

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            Estimates.joined([part.cells for part in parts]),
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.errors for part in parts]),
        )


def estimate_new(
    ensemble: Ensemble, values: Floats, targets: Ints, wanted: Bools, workers: Workers
) -> NewEstimates:
    """`values` and `wanted` are pool x new samples. Only `targets` have their neighbours there."""
    pool, gaps = ensemble.pool, np.isnan(values)
    z = (values - pool.mean[:, None]) / pool.sd[:, None]
    gain = offset_gain(pool.sd, ensemble.usual_sd) * ~pool.constant
    offsets, factors = _brought_near(ensemble, z, gain)
    candidates, seed = targets[~pool.fallback[targets]], ensemble.options.seed
    folds = [_hidden_folds(column, candidates, seed) for column in gaps.T]
    new, asked, owners, fits = _with_copies(ensemble, z, folds, workers)
    is_copy = np.diff(owners, prepend=-1) == 0
    asked[:, ~is_copy], predictors = wanted, ensemble.predictors(new, workers)
    rows = np.flatnonzero(asked.any(axis=1))

    def ask(block: slice) -> Answers:
        return ensemble.ask(predictors, Query(pool[rows[block]], rows[block], asked[rows[block]]))

    answers = Answers.joined(workers.map(ask, ensemble.blocks(len(rows))))
    rows, columns = np.nonzero(asked)
    samples, hidden = owners[columns], is_copy[columns]
    moved = answers.feature_mean + answers.feature_sd * gain[rows] * offsets[samples]
    answers = replace(answers, feature_mean=moved, feature_sd=answers.feature_sd * factors[samples])
    ends, importance = np.cumsum(np.bincount(samples, minlength=len(folds))), pool.importance()
    parts = []
    for sample, cells in enumerate(np.split(np.argsort(samples, kind="stable"), ends[:-1])):
        tests, cells = cells[hidden[cells]], cells[~hidden[cells]]
        truth = values[rows[tests], sample]
        own, widening, errors = _calibrated(
            ensemble, answers[tests], truth, importance[rows[tests]]
        )
        mean, sd, fallback = own.mix(answers[cells], np.zeros(len(cells)))
        sd *= np.where(fallback, max(widening, 1), widening)
        found = Estimates(rows[cells], samples[cells], mean, sd, fallback)
        share = _unlike_hidden(answers[cells], answers[tests]) * ~fallback
        if fits and share.any():
            offset = gain[found.rows] * offsets[sample] / factors[sample]
            _leave_to_regression(found, share, answers[cells], fits[sample], offset)
        parts.append(NewEstimates(found, truth, errors))
    return NewEstimates.joined(parts)


def _unlike_hidden(gaps: Answers, hidden: Answers) -> Floats:
    """How far each gap lacks its neighbours, beyond what befalls the hidden cells by chance."""
    lacking, by_chance = (np.interp(x.evidence[LACKING], _LACKING, (0, 1)) for x in (gaps, hidden))
    expected = by_chance.sum() * len(lacking) / max(len(by_chance), 1)
    return lacking * max(1 - expected / (lacking.sum() + 1e-9), 0)


def _leave_to_regression(
    cells: Estimates, share: Floats, answers: Answers, fit: SampleFit, in_mean: Floats
) -> None:
    """In place, by each cell's `share`. `in_mean` is the offset that `answers` hold, as a z.

    Nothing says whether such features share another cohort's offset, so both count alike.
    """
    at = np.flatnonzero(share)
    z, variance, offset = fit.cross_validated(cells.rows[at])
    half, unit, share = (offset + in_mean[at]) / 2, answers.feature_sd[at], share[at]
    regressed = answers.feature_mean[at] + unit * (z + offset - half)
    cells.mean[at] += share * (regressed - cells.mean[at])
    own = (cells.sd[at] / unit) ** 2
    cells.sd[at] = unit * np.sqrt(own + share * np.maximum(variance + half**2 - own, 0))


def _brought_near(ensemble: Ensemble, z: Floats, gain: Floats) -> tuple[Floats, Floats]:
    """Shift and shrink, in place, the samples that lie far from the training ones as a whole.

    Returns each sample's offset, in usual sds, and the factor by which it was shrunk.
    """
    offsets, factors = np.zeros(z.shape[1]), np.ones(z.shape[1])
    sizes, known = ensemble.pool.sd / ensemble.usual_sd, ~ensemble.pool.fallback
    for sample, column in enumerate(z.T):
        seen = ~np.isnan(column) & known
        if seen.sum() >= MIN_CELLS and np.median(np.abs(column[seen])) > _FAR:
            if abs(np.median(column[seen])) > _FAR:
                offsets[sample] = np.median(column[seen] * sizes[seen])
                column -= gain * offsets[sample]
            factors[sample] = max(np.median(np.abs(column[seen])) / _FAR, 1)
            column /= factors[sample]
    return offsets, factors


def _with_copies(
    ensemble: Ensemble, z: Floats, folds: list[list[Ints]], workers: Workers
) -> tuple[NewSamples, Bools, Ints, list[SampleFit]]:
    """Each sample followed by a copy for each fold; the hidden cells; each column's sample; and
    each sample's regression."""
    owners = np.repeat(np.arange(len(folds)), [len(own) + 1 for own in folds])
    hidden = np.zeros((len(z), len(owners)), bool)
    for column, rows in enumerate(rows for own in folds for rows in (np.empty(0, int), *own)):
        hidden[rows, column] = True
    columns = np.where(hidden, np.nan, z[:, owners].clip(-_LARGEST_Z, _LARGEST_Z)).astype(
        np.float32
    )
    first_fill = residual = np.zeros_like(columns)
    fits: list[SampleFit] = []
    if ensemble.covariance is not None:
        axes = ensemble.covariance.axes if ensemble.axes is None else ensemble.axes
        regression = SampleRegression(ensemble.pool, axes)
        fits = workers.map(regression.fit, z.T)
        parts = workers.map(lambda i: fits[i].fitted(folds[i]), range(len(folds)))
        fitted, limit = np.hstack(parts, dtype=np.float32), np.float32(regression.limit)
        first_fill = np.where(np.isnan(columns), fitted, columns.clip(-limit, limit))
        residual = first_fill - fitted
    return NewSamples(columns, first_fill, residual), hidden, owners, fits


def _calibrated(
    ensemble: Ensemble, answers: Answers, truth: Floats, importance: Floats
) -> tuple[Ensemble, float, Floats]:
    """The ensemble with one sample's weights, the factor for its sds, and its errors."""
    if len(truth) < MIN_CELLS:
        return ensemble, 1, truth[:0]
    # So few cells can set the size of the error bars, but not what the size depends on.
    # Neighbours that the sample lacks draw the kernel ELM toward the first fill, and a negative
    # weight on that takes it back.
    weights = ensemble.fitted_to(answers, truth, importance, signed=True).weights
    own = replace(ensemble, weights=weights)
    mean, sd, _ = own.mix(answers, np.zeros(len(truth)))
    return own, conformal_factor(np.abs(mean - truth) / sd), mean - truth


# The hidden cells, which are to come in runs as the sample's gaps do.

CALIBRATION_CELLS = 300  # Per sample: enough to place its 90% quantile within 2%.
_FOLDS = 10  # A fold hides at most one in this many of the sample's values.
_LONGEST_RUN = 15


def _hidden_folds(gaps: Bools, candidates: Ints, seed: int) -> list[Ints]:
    """The rows to hide together, fold by fold. Samples with like gaps hide like rows."""
    keys = np.random.default_rng(seed).random(len(gaps))
    rows = candidates[~gaps[candidates]]
    rows = rows[np.argsort(keys[rows // _run_length(gaps)], kind="stable")[:CALIBRATION_CELLS]]
    size = max(int(np.count_nonzero(~gaps)) // _FOLDS, 1)
    return np.array_split(rows, -(-len(rows) // size)) if len(rows) else []


def _run_length(gaps: Bools) -> int:
    """How many times longer than by chance the usual gap's run of adjacent gaps is."""
    edges = np.flatnonzero(np.diff(gaps, prepend=False, append=False))
    runs, share = edges[1::2] - edges[::2], gaps.mean()
    usual = (runs @ runs) / max(runs.sum(), 1)
    return int(np.clip(np.round(usual * (1 - share) / (1 + share)), 1, _LONGEST_RUN))


# Whether a new sample's gaps can be censored.

_BEST_MEASURED = 0.2  # The share of the features, by their number of values, that are looked at.
_MARGIN = 0.1  # Well over what a sample of the same platform loses of them.


def may_be_censored(pool: Features, gaps: Bools, absent: Bools, options: Options) -> Bools:
    """For each sample. One that lacks many of the features which the training samples nearly
    always have comes from another platform, and its gaps say little about its values."""
    present = np.flatnonzero(~absent)
    if options.knows_limit or not len(present):
        return np.ones(gaps.shape[1], bool)
    counts = pool.n_values[present]
    reliable = present[counts >= np.quantile(counts, 1 - _BEST_MEASURED)]
    return gaps[reliable].mean(axis=0) <= pool.gaps[reliable].mean() + _MARGIN

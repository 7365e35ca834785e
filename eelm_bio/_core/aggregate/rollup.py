"""Each protein's value in each run, from its precursors on the log2 scale. It takes no labels.

    value[precursor, run] = level[precursor] + change[protein, run] + noise

This is the additive model of MSstats' median polish and of limpa (Li and Smyth 2023), fitted by
alternating weighted means. The noise is Student's t, so a wrong cell loses its weight (Lange et al.
1989). Each precursor has a variance of its own, moderated as in Smyth (2004), so a wrong precursor
does too. And the gaps are in the likelihood as far as low values go missing: where a run shows only
those precursors that happened to be high, the others say that the protein is lower.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logit

from eelm_bio._core.arrays import Floats, Ints, row_medians
from eelm_bio._core.differential.ebayes import FEWEST_FEATURES, moderate
from eelm_bio._core.missingness.table import DEEPEST_GAP, GapTable
from eelm_bio._core.order import content_order
from eelm_bio._runtime.threads import Workers

from .kernels import Detection, Precursors, Proteins, fit_proteins

_ROUNDS = 6
_SAMPLED_PRECURSORS = 3000  # Enough for what is learnt of the runs.
_CELLS_PER_BLOCK = 2**17
_LEAST_VARIANCE, _LEAST_PRIOR_DF = 1e-8, 4
_RUN_PRIOR_DF = 50
_FARTHEST = 3  # A precursor's noise follows its protein's change up to this size.


@dataclass(frozen=True)
class RollUp:
    """Runs by proteins."""

    values: Floats
    """At the mean level of the protein's precursors; NaN where the run has none."""
    se: Floats
    """Of the measurement, without the differences between the samples."""


def roll_up(values: Floats, protein: Ints, workers: Workers) -> RollUp:
    """`values` are runs by precursors, each with a value. The proteins are numbered from 0."""
    runs, shuffled = content_order(values)
    sample = values[:, shuffled[:_SAMPLED_PRECURSORS]][runs].astype(float)
    loadings = np.nan_to_num(row_medians(sample - np.nanmean(sample, axis=0)))
    order = shuffled[np.argsort(protein[shuffled], kind="stable")]
    precursors = _first_fit(np.ascontiguousarray(values.T[order].take(runs, axis=1) - loadings))
    detection = _detection(sample - loadings[:, None], precursors)
    sizes = np.bincount(protein)
    starts, shape = np.append(0, np.cumsum(sizes)), (len(sizes), len(runs))
    proteins = Proteins(starts, np.zeros(shape), np.ones(shape), *np.zeros((3, *shape)))
    n_blocks = min(values.size // _CELLS_PER_BLOCK + 1, len(sizes))
    blocks = np.array_split(np.arange(len(sizes)), n_blocks)

    slopes = np.zeros(len(order))  # The gaps cannot be weighed before the noise is known.
    run_noise, prior_df = detection.run_noise, np.inf
    for at in range(_ROUNDS):
        if at:
            prior_df = _learn_noise(precursors, proteins)
            run_noise = _run_noise(proteins, run_noise)
            proteins.noise[:] *= run_noise
            slopes = np.minimum(detection.slopes, DEEPEST_GAP / np.sqrt(precursors.variances))
        in_use = detection._replace(slopes=slopes, run_noise=run_noise)
        workers.map(partial(fit_proteins, precursors, in_use, proteins, reweigh=at > 0), blocks)

    levels = np.add.reduceat(precursors.levels, starts[:-1]) / sizes
    precisions = np.where(proteins.precisions > 0, proteins.precisions, np.nan)
    found = np.where(precisions > 0, proteins.changes + levels[:, None] + loadings, np.nan)
    # Where few residuals show the noise, the error is Student's t, which is wider than its scale.
    widening = 1 / (1 - 2 / (prior_df + np.add.reduceat(precursors.df, starts[:-1])))
    back = np.argsort(runs)
    return RollUp(found.T[back], np.sqrt(widening / precisions.T[back]))


def _first_fit(cells: Floats) -> Precursors:
    seen = ~np.isnan(cells)
    cells[~seen] = 0
    levels = cells.sum(axis=1) / seen.sum(axis=1)
    return Precursors(cells, 1.0 * seen, levels, np.ones(len(cells)), *np.zeros((2, len(cells))))


def _detection(sample: Floats, precursors: Precursors) -> Detection:
    """`sample` is runs by a fair sample of the precursors."""
    n_runs, count, alike = len(sample), len(precursors.levels), np.ones(len(sample))
    usual = logit((precursors.weights.sum(axis=1) + 0.5) / (n_runs + 1))
    if n_runs == 1 or not np.isnan(sample).any():
        return Detection(
            usual, np.zeros(count), np.zeros(count, np.intp), np.zeros((1, n_runs)), alike
        )
    table = GapTable.of(sample, np.nanmean(sample, axis=0), None)
    bins, depths = table.bins(precursors.levels), table.log_odds.mean(axis=0) - table.log_odds
    return Detection(
        usual, table.slope[bins].astype(float), bins, np.ascontiguousarray(depths.T), alike
    )


def _run_noise(proteins: Proteins, before: Floats) -> Floats:
    """Each run's factor on the variances: in a poor run, the precursors of a protein disagree."""
    squares, df = proteins.squares.sum(axis=0), proteins.df.sum(axis=0)
    if not squares.any():
        return before
    ratios = (squares * df.sum() / squares.sum() + _RUN_PRIOR_DF) / (df + _RUN_PRIOR_DF)
    return before * ratios / np.median(before * ratios)


def _learn_noise(precursors: Precursors, proteins: Proteins) -> float:
    """A precursor is as much noisier where its protein is low as lower precursors are.

    Returns the degrees of freedom that the other precursors lend to each variance.
    """
    cells, weights, levels, variances, squares, df = precursors
    df = df.round(1)
    if not squares[df > 0].any():  # No two precursors meet, so all their scatter may be noise.
        squares = np.sum((cells - levels[:, None]) ** 2, axis=1, where=weights > 0)
        df = np.count_nonzero(weights, axis=1) - 1.0
    squares = squares * (df > 0)
    if np.count_nonzero(squares) < FEWEST_FEATURES:
        proteins.noise[:] = 1
        variances[:] = max(squares.sum() / max(df.sum(), 1), _LEAST_VARIANCE)
        return np.inf
    moderated, total_df = moderate(squares, df, levels, least_prior_df=_LEAST_PRIOR_DF)
    variances[:] = np.maximum(moderated, _LEAST_VARIANCE)
    centred = levels - levels.mean()
    slope = min(centred @ np.log(variances) / max(centred @ centred, 1e-9), 0)
    np.exp(slope * np.clip(proteins.changes, -_FARTHEST, _FARTHEST), out=proteins.noise)
    return max(float(np.max(total_df - df)), _LEAST_PRIOR_DF)

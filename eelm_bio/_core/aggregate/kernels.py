"""The fit of each protein by itself, given what all precursors say of the noise and the gaps."""

from typing import NamedTuple

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._runtime.jit import helper, kernel

_STUDENT_DF = 4
_SWEEPS = 3
_LEAST_FREEDOM = 0.2  # A cell that decides its own fit has a residual that says little.


class Precursors(NamedTuple):
    """Those of one protein follow each other. Matrices are precursors by runs."""

    cells: Floats
    """Less the runs' loadings; 0 at the gaps."""
    weights: Floats
    """0 at the gaps."""
    levels: Floats
    variances: Floats
    squares: Floats
    """Of the residuals."""
    df: Floats


class Detection(NamedTuple):
    """The log odds that a precursor is detected in a run."""

    usual: Floats
    slopes: Floats
    """How fast they rise with the precursor's value."""
    bins: Ints
    depths: Floats
    """Bins by runs: what the run adds to them."""
    run_noise: Floats
    """Each run's factor on the precursors' variances."""


class Proteins(NamedTuple):
    """Matrices are proteins by runs."""

    starts: Ints
    """Of their precursors, and then the end."""
    changes: Floats
    noise: Floats
    """The factor on the precursors' variances."""
    precisions: Floats
    """Of the changes."""
    squares: Floats
    """Of the residuals, times their weights."""
    df: Floats


@kernel
def fit_proteins(
    precursors: Precursors, detection: Detection, proteins: Proteins, which: Ints, reweigh: bool
) -> None:
    """One round, in place."""
    cells, weights, levels, variances, squares, df = precursors
    totals = np.empty(cells.shape[1])
    for protein in which:
        start, end = proteins.starts[protein], proteins.starts[protein + 1]
        change, noise = proteins.changes[protein], proteins.noise[protein]
        if reweigh:
            _total_weights(weights, start, end, totals)
            for at in range(start, end):
                _reweigh(cells[at], weights[at], levels[at], variances[at], change, noise, totals)
        _total_weights(weights, start, end, totals)
        for _ in range(_SWEEPS):
            _sweep(cells, weights, levels, detection, start, end, change, totals)

        precision = proteins.precisions[protein]
        precision[:], proteins.squares[protein], proteins.df[protein] = 0, 0, 0
        for at in range(start, end):
            own, square, free = weights[at].sum(), 0.0, 0.0
            for run in range(len(change)):
                weight = weights[at, run]
                if weight > 0:
                    residual = cells[at, run] - levels[at] - change[run]
                    share = (1 - weight / totals[run]) * (1 - weight / own)
                    square, free = square + residual**2 / noise[run], free + share
                    proteins.squares[protein, run] += weight * residual**2
                    proteins.df[protein, run] += share
                    # Cells that agree by chance are no more precise for it.
                    precision[run] += min(weight, 1 / (variances[at] * noise[run]))
            squares[at], df[at] = square, free


@helper
def _sweep(
    cells: Floats,
    weights: Floats,
    levels: Floats,
    detection: Detection,
    start: int,
    end: int,
    change: Floats,
    totals: Floats,
) -> None:
    """The changes, and then the levels, each by a step toward the likelihood's peak."""
    scores, curvatures = np.zeros(len(change)), totals.copy()
    for at in range(start, end):
        for run in range(len(change)):
            scores[run] += weights[at, run] * (cells[at, run] - levels[at] - change[run])
    if end - start > 1:
        _add_detection(weights, detection, start, end, change, scores, curvatures)
    centre, count = 0.0, 0
    for run in range(len(change)):
        if totals[run] > 0:
            change[run] += scores[run] / curvatures[run]
            centre, count = centre + change[run], count + 1
    for run in range(len(change)):
        change[run] -= centre / count
    for at in range(start, end):
        score, own = 0.0, 0.0
        for run in range(len(change)):
            score += weights[at, run] * (cells[at, run] - levels[at] - change[run])
            own += weights[at, run]
        levels[at] += score / own


@helper
def _add_detection(
    weights: Floats,
    detection: Detection,
    start: int,
    end: int,
    change: Floats,
    scores: Floats,
    curvatures: Floats,
) -> None:
    """A gap says that the protein is lower, as far as a value was to be expected, and a value that
    it is higher. A shallow or noisy run's values are high for being detected, so say no more."""
    usual, slopes, bins, depths, run_noise = detection
    for at in range(start, end):
        slope = slopes[at]
        for run in range(len(change)):
            log_odds = usual[at] + slope * change[run]
            if weights[at, run] > 0:
                scores[run] += slope / (1 + np.exp(log_odds)) / run_noise[run]
            else:
                scores[run] -= slope / (1 + np.exp(-log_odds - depths[bins[at], run]))
            curvatures[run] += slope * slope / 4


@helper
def _reweigh(
    cells: Floats,
    weights: Floats,
    level: float,
    variance: float,
    change: Floats,
    noise: Floats,
    totals: Floats,
) -> None:
    own = weights.sum()
    for run in range(len(change)):
        if weights[run] > 0:
            free = max((1 - weights[run] / totals[run]) * (1 - weights[run] / own), _LEAST_FREEDOM)
            square = (cells[run] - level - change[run]) ** 2 / free
            weights[run] = (_STUDENT_DF + 1) / (_STUDENT_DF * variance * noise[run] + square)


@helper
def _total_weights(weights: Floats, start: int, end: int, totals: Floats) -> None:
    totals[:] = 0
    for at in range(start, end):
        for run in range(len(totals)):
            totals[run] += weights[at, run]

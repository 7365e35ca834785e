"""Average the runs of each biological unit, so that the test sees independent values.

A unit that has samples on both sides of a contrast, as a patient has before and after, is averaged
on each side and compared with itself. Along a slope or in an interaction, the sides are its samples
that raise the effect and those that lower it. So the noise is how the units differ in that very
contrast, also where each has a slope of its own (summary measures; Matthews et al. 1990).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Contrast, Design, crossed, label_codes
from eelm_bio._runtime.messages import option

from .linear import LinearModel, membership

# Differences within a unit are less noisy than those between units. They are preferred unless so
# few units have both sides that the design's variance is this many times as large.
_WITHIN_ADVANTAGE = 2
_NO_PART = 1e-9  # Of the largest part that a sample has in an effect.


def averagings(design: Design, contrasts: Sequence[Contrast], joint: bool) -> list["Averaging"]:
    """One for all contrasts if no unit varies in what is tested, or if a `joint` test can compare
    each unit with itself; otherwise one for each."""
    units, tested, matrix = design.replicates, design.tested, design.matrix
    assert units is not None
    assert tested is not None
    assert matrix is not None

    def within_units(asked: Sequence[Contrast], rows: Bools) -> Averaging:
        within = Averaging.of(design, asked, rows, crossed(units[rows], tested[rows]), True)
        if within.variance() < np.inf:
            return within
        # An interaction needs its main effects kept apart.
        return Averaging.of(design, asked, rows, crossed(units[rows], matrix[rows]), True)

    def best_for(contrast: Contrast) -> Averaging:
        rows = everyone if contrast.sides is None else contrast.sides[0] | contrast.sides[1]
        between = Averaging.of(design, [contrast], rows, crossed(units[rows]), False)
        best = _best([between, within_units([contrast], rows)], [_WITHIN_ADVANTAGE, 1])
        return _best([best.on_two_sides()], [1]) if best.within and contrast.sides is None else best

    everyone = np.ones(len(units), bool)
    if _same_within(tested, units):
        return [_best([Averaging.of(design, contrasts, everyone, units, False)], [1])]
    each = [best_for(contrast) for contrast in contrasts]
    # About a fitted curve, the residuals hardly show how the units' own curves differ.
    if joint and len(each) > 1 and all(a.within for a in each) and _has_all_means(matrix, tested):
        together = within_units(contrasts, everyone)
        return [together] if together.variance() < np.inf else each
    return each


@dataclass(frozen=True)
class Averaging:
    """Sets of samples that each become one row, with the rows' design and contrasts."""

    members: csr_array
    design: Design
    contrasts: list[Contrast]
    within: bool
    """Whether each unit is compared with itself."""

    @classmethod
    def of(
        cls,
        design: Design,
        contrasts: Sequence[Contrast],
        rows: Bools,
        sets: Ints,
        within: bool,
        weights: Floats | None = None,
    ) -> Self:
        """`sets` and `weights` are those of the samples in `rows`."""
        sets = label_codes(sets)  # The rows keep the samples' order, whatever the units' names.
        part, in_set, sizes = (
            design.take(rows),
            membership(sets),
            np.bincount(sets, weights)[:, None],
        )
        in_set = in_set if weights is None else csr_array(in_set * weights)
        members = in_set @ membership(np.arange(len(rows)))[np.flatnonzero(rows)]
        first = part.take(np.unique(sets, return_index=True)[1])
        matrix = in_set @ part.matrix / sizes
        batches = first.batches
        if part.batches is not None and (within or not _same_within(part.batches, sets)):
            in_batch = (in_set @ membership(part.batches).T).toarray() / sizes
            batches, matrix = None, np.hstack([matrix, in_batch])
        strata = first.strata if _same_within(part.strata, sets) else batches
        if within:
            batches = strata = first.replicates
        groups = first.groups if _same_within(part.groups, sets) else None
        averaged = [
            each if each.sides is None else replace(each, sides=(members @ each.sides.T == sizes).T)
            for each in contrasts
        ]
        of_sets = Design(batches, groups, None, matrix, strata, None, design.against_zero)
        return cls(members, of_sets, averaged, within)

    def on_two_sides(self) -> Self:
        """With two rows for each unit, weighted by their parts in the one contrast's effect."""
        design, (contrast,) = self.design, self.contrasts
        assert design.batches is not None
        parts = LinearModel.of(design.matrix, design.batches).estimator(contrast.weights)
        rows = np.abs(parts) > _NO_PART * np.abs(parts).max()
        sets = crossed(design.batches[rows], parts[rows] > 0)
        if sets.max() + 1 == len(rows):
            return self
        units = replace(design, batches=None, replicates=design.batches)
        sides = self.of(units, [contrast], rows, sets, True, np.abs(parts[rows]))
        shares = csr_array(self.members / self.members.sum(axis=1)[:, None])
        return replace(sides, members=sides.members @ shares)

    def means(self, values: Floats) -> Floats:
        """Of the measured values."""
        seen = ~np.isnan(values)
        counts = self.members @ seen.astype(float)
        return self.members @ np.where(seen, values, 0) / np.where(counts > 0, counts, np.nan)

    def variances(self, seen: Bools, of_cells: Floats) -> Floats:
        """Of those means."""
        counts = self.members @ seen.astype(float)
        return self.members**2 @ np.where(seen, of_cells, 0) / np.where(counts > 0, counts, 1) ** 2

    def variance(self) -> float:
        """Of the least certain contrast, over that of the noise; infinite if it has no test."""
        model = LinearModel.of(self.design.matrix, self.design.batches, self.design.against_zero)
        weights = [contrast.weights for contrast in self.contrasts]
        if model.residual_df < 1 or not all(map(model.can_estimate, weights)):
            return np.inf
        return max(float(np.sum(model.estimator(each) ** 2)) for each in weights)


def _best(options: list[Averaging], noises: list[int]) -> Averaging:
    # Rounded, so that a tie is one however the model matrix is coded.
    variances = (np.array([each.variance() for each in options]) * noises).astype(np.float32)
    if np.isinf(variances).all():
        raise ValueError(
            f"With {option('replicate_key')}, too few biological units are left to test "
            f"{options[0].contrasts[0].name!r} between them or within them. Check that samples "
            "share a value only if they come from one unit, and that the groups have several. To "
            "compare units at one time point, make each group and time a group of its own."
        )
    return options[int(np.argmin(variances))]


def _has_all_means(matrix: Floats, tested: Ints) -> bool:
    """Whether the model gives each combination of the tested variables a mean of its own."""
    in_cell = membership(tested)
    columns = in_cell @ np.column_stack([np.ones(len(matrix)), matrix])
    return bool(np.linalg.matrix_rank(columns) == in_cell.shape[0])


def _same_within(codes: Ints | None, sets: Ints) -> bool:
    return codes is not None and bool(crossed(sets, codes).max() == sets.max())

"""The tested samples as a study's report shows them: by group, and with what is odd about each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools, Floats, Ints, members_of, row_medians
from eelm_bio._core.design import Contrast, Design, crossed, indicators, label_codes
from eelm_bio._core.differential.adjusted import Adjusted, follows, tested_columns
from eelm_bio._core.differential.linear import LinearModel
from eelm_bio._core.differential.table import Answer
from eelm_bio._core.differential.terms import is_slope
from eelm_bio._core.qc import SampleQC, judge_samples, stand_out
from eelm_bio._core.samples import distances, likelier_groups, median_sd

from .labels import group_codes, is_named_in, sample_groups

_JUDGED_FEATURES = 1000
_LARGEST_LOG2 = 20


@dataclass(frozen=True)
class Samples:
    """All arrays are gathered by group."""

    rows: Ints
    """Their places among all samples."""
    values: Floats
    """All features, with NaN throughout those that were left out."""
    sheet: pd.DataFrame
    codes: Ints
    groups: list[str]
    slope: str | None
    """The continuous column that was tested, which also orders the samples."""
    design: Design
    contrasts: list[Contrast]
    loadings: Floats
    raw_qc: SampleQC
    settings: Mapping[str, Any]

    @classmethod
    def of(cls, answer: Answer, sheet: pd.DataFrame) -> Self:
        settings, sheet, (first, *others) = answer.table.attrs, sheet[answer.used], answer.tests
        groupby, design, contrasts = settings["groupby"], first.design, first.contrasts
        sloped = groupby is not None and not settings["reference"] and is_slope(sheet[groupby])
        grouping = None if sloped else groupby
        candidates = sheet if others or grouping else _tested_fields(sheet, design)
        codes, groups = group_codes(sample_groups(candidates, grouping, settings))
        if others:  # What one test allows for, the next one tests.
            design = Design(design.technical, codes, design.replicates, indicators(codes))
            contrasts = []
        order = np.lexsort((sheet[groupby] if sloped else codes, codes))
        rows = np.flatnonzero(answer.used)[order]
        return cls(
            rows,
            answer.tested[rows],
            sheet.iloc[order],
            codes[order],
            groups if len(groups) > 1 else [""],
            groupby if sloped else None,
            design.take(order),
            contrasts,
            np.zeros(len(rows)) if answer.offsets is None else answer.offsets[order],
            SampleQC(**{name: figures[order] for name, figures in vars(answer.qc).items()}),
            settings,
        )

    @property
    def in_log2(self) -> bool:
        return self.settings["scale"] in ("log", "counts")

    @property
    def tested_terms(self) -> Floats:
        assert self.design.matrix is not None
        return self.design.matrix[:, tested_columns(self.design, self.contrasts)]

    @cached_property
    def adjusted(self) -> Adjusted | None:
        return Adjusted.of(self.values, self.design, self.contrasts)

    @property
    def as_tested(self) -> Floats:
        return self.values if self.adjusted is None else self.adjusted.values

    @property
    def within_batches(self) -> Floats:
        """Less each batch's mean, and with all else left in."""
        seen = ~np.isnan(self.values)
        model = LinearModel.of(self.design.matrix, self.design.batches)
        return np.where(seen, model.within_batches(np.nan_to_num(self.values), 1.0 * seen), np.nan)

    @cached_property
    def allowed_for(self) -> list[str]:
        """The columns whose effects `adjusted` lacks."""
        tested = " ".join(self.settings["contrasts"]) * (not self.settings["reference"])
        return [
            str(name)
            for name, column in self.sheet.items()
            if self.adjusted is not None
            and is_named_in(name, self.settings["design"])
            and (self.contrasts or name == self.settings["batch_key"])
            and not (name == self.settings["groupby"] or is_named_in(name, tested))
            and not follows(label_codes(column), self.codes)
        ]

    @cached_property
    def distances(self) -> Floats:
        """As the test sees the samples."""
        return distances(self.as_tested)

    @cached_property
    def qc(self) -> SampleQC:
        """Batches can hide an outlier, so the samples are judged again without them."""
        raw, design = self.raw_qc, self.design
        if self.adjusted is None:
            return raw
        some = slice(None, None, 1 + self.values.shape[1] // _JUDGED_FEATURES)
        values = self.adjusted.with_full_noise[:, some]
        again = judge_samples(values, groups=design.groups, units=design.replicates)
        batches = np.arange(len(values)) if design.batches is None else design.batches
        # A sample is far for a good reason if most of its group are in one other batch.
        cells, sizes = crossed(self.codes, batches), np.bincount(self.codes)[self.codes]
        in_main_batch = 2 * np.bincount(cells)[cells] > sizes
        strays = ~in_main_batch & np.isin(self.codes, self.codes[in_main_batch])
        failed = ~raw.passes & ~(raw.outlying & strays & ~again.outlying)
        # A sample's fault goes into its batch's mean, and the rest of that batch would share it.
        counts = ~np.isnan(again.distance_ratio) & ~np.isin(batches, batches[failed])
        for members in members_of(batches, len(batches)):
            if len(members) == 2 and again.outlying[members].any():
                counts[members[np.argmin(raw.distance_ratio[members])]] = False
        return replace(
            raw,
            outlying=np.where(counts, again.outlying, raw.outlying),
            distance_ratio=np.where(counts, again.distance_ratio, raw.distance_ratio),
        )

    @cached_property
    def resembles(self) -> Ints:
        """The other group that a sample fits better than its own, or -1."""
        units = self.design.replicates
        units = np.arange(len(self.rows)) if units is None else units
        return likelier_groups(self.distances, self.codes, units)

    @cached_property
    def levels(self) -> Floats:
        """How much higher each sample read than the others, before any normalising."""
        return self.loadings + row_medians(self.values - row_medians(self.values.T))

    @cached_property
    def levels_in_group(self) -> Floats:
        """Less those of the sample's batch and group, where these are large enough to have one."""
        apart = self.levels - np.nanmedian(self.levels)
        for codes in (self.design.batches, self.codes):
            for members in members_of(codes, len(apart)):
                apart[members] -= np.nanmedian(apart[members]) * (len(members) > 2)
        return apart

    @cached_property
    def _gross_level(self) -> float:
        """Tenfold; or in a unit that is not known, twice the sd of a sample's values."""
        return np.log2(10) if self.in_log2 else 2 * float(np.median(np.nanstd(self.values, axis=1)))

    @cached_property
    def flagged(self) -> Bools:
        """Normalising removes a level, but a sample that is grossly off has little signal left."""
        gross = stand_out(self.levels_in_group, self._gross_level)
        return ~self.qc.passes | (self.resembles >= 0) | gross

    def reasons(self, at: int) -> list[str]:
        if not self.flagged[at]:
            return []
        qc, reasons = self.qc, []
        peers = "its group" if any(self.groups) else "the other samples"
        if qc.flat[at] or qc.empty[at]:
            return ["has about the same value in every feature"]
        if stand_out(self.levels_in_group, self._gross_level / 3)[at]:  # It may be the cause.
            reasons.append(self._level_in_words(self.levels_in_group[at], peers))
        if qc.blank[at]:
            reasons.append(
                f"has {qc.n_measured[at]:,} values where {qc.usual_measured[at]:,.0f} are usual"
            )
        if self.resembles[at] >= 0:
            other = self.groups[self.resembles[at]]
            reasons.append(f"is more like the group {other} than its own, so check its label")
        elif qc.outlying[at]:
            reasons.append(
                f"lies {qc.distance_ratio[at]:.1f} times as far from {peers} as is usual"
            )
        return reasons

    def _level_in_words(self, level: float, peers: str) -> str:
        factor = f"{float(f'{2 ** min(abs(level), _LARGEST_LOG2):.2g}'):,.7g} times"
        strength = f"{factor} {'weaker' if level < 0 else 'stronger'}"
        if self.in_log2:
            return f"is {strength} than {peers}"
        words = f"has values {abs(level):.3g} {'lower' if level < 0 else 'higher'} than {peers}"
        return words + f" ({strength}, if they are log2)" * bool(1 < abs(level) < _LARGEST_LOG2)

    def group_rows(self) -> list[dict[str, Any]]:
        rows, as_cv = [], self.settings["scale"] == "log"
        for code, name in enumerate(self.groups):
            members = self.codes == code
            values = self.values[members]
            within = np.nan if self.adjusted is None else self.adjusted.median_sd(members)
            rows.append(
                {
                    "name": name,
                    "size": members.sum(),
                    "measured": np.median(self.qc.n_measured[members]),
                    "in_any": np.isfinite(values).any(axis=0).sum(),
                    "in_all": np.isfinite(values).all(axis=0).sum(),
                    "variation": variation(median_sd(values), as_cv),
                    "adjusted": variation(within, as_cv),
                }
            )
        return rows


def variation(sd: Any, in_log2: bool) -> Any:
    """The coefficient of variation of a log-normal value, or else the sd itself."""
    return np.sqrt(np.expm1((np.log(2) * sd) ** 2)) if in_log2 else sd


def _tested_fields(sheet: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Without the columns that differ among samples which the test takes to be alike."""
    known = [codes for codes in (design.groups, design.tested) if codes is not None]
    repeated = [codes for codes in known if 2 * codes.max() < len(sheet)]
    cells = crossed(np.zeros(len(sheet), int), *repeated)
    return sheet.loc[:, [follows(label_codes(column), cells) for _, column in sheet.items()]]

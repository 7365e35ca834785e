"""The report of a differential test, as an analyst would send it to a client.

`write_study` fills the page from three parts, which follow in this order: the account of the
samples, their pictures, and a section for each contrast.
"""

import datetime
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Design
from eelm_bio._core.differential.table import Answer
from eelm_bio._core.differential.terms import is_slope
from eelm_bio._core.qc import SampleQC
from eelm_bio._core.samples import (
    Components,
    distances,
    likelier_groups,
    median_sd,
    principal_components,
    similar_together,
    z_scores,
)

from .contrasts import ALPHA, COUNTED, ContrastResult, counted_unit, each_contrast
from .draw import gaps, heatmap, volcano
from .draw import samples as draw
from .draw.style import colours
from .labels import (
    LONGEST_IN_TABLES,
    descriptions,
    elided,
    feature_labels,
    feature_symbols,
    group_codes,
    sample_groups,
    short_names,
)
from .page import FULL, HALF, picture, write_page

_TOP_FEATURES, _NAMED_IN_VOLCANO, _IN_HEATMAP = 12, 12, 40
_PVALUE_BINS = 20
_LONGEST_IDENTIFIER, _LONGEST_DESCRIPTION = 24, 48
_MOST_SAMPLES_IN_HALF, _MOST_GROUPS_IN_HALF = 40, 5  # More need the page's whole width.
_MOST_NAMED_POINTS, _MOST_BATCHES = 12, 12
_BOX_QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)
# The reader lists columns for the analyst to check. The report has its own table of samples.
_COLUMN_LIST = re.compile(r"(samples|[\w,]* ?(columns|fields)): ")
_UNITS = {"log": "log2 value", "counts": "log2 count", "proportions": "transformed value"}


def write_study(
    path: str | os.PathLike[str],
    answer: Answer,
    samples: pd.DataFrame,
    *,
    title: str | None = None,
    read: Sequence[str] = (),
    gene_symbols: str | bool | None = None,
    alpha: float = ALPHA,
) -> None:
    """Report on what `tl.differential_test` found.

    `samples` describes all samples, and the lines of `read` say where they came from.
    """
    table, tested = answer.table, answer.tested
    settings, contrasts = table.attrs, list(each_contrast(table, alpha))
    study = Samples.of(answer, samples, settings)
    scale, measured = settings.get("scale"), study.measured
    pictures = _overview(study, settings.get("batch_key"), _UNITS.get(scale, "value"))
    if len(top := _strongest(contrasts, gene_symbols)) > 1:
        pictures["heatmap"] = _top_heatmap(study, top)
    write_page(
        "study.html.jinja",
        path,
        title=title,
        date=datetime.date.today(),
        read=[line for line in map(str.strip, read) if line and not _COLUMN_LIST.match(line)],
        settings=settings,
        alpha=alpha,
        unit=contrasts[0].unit,
        joint=contrasts[0].joint,
        has_reference=table["reference"].astype(bool).any(),
        n_features=tested.shape[1],
        n_measured=measured.shape[1],
        n_tested=len({at for each in contrasts for at in each.positions[each.tested]}),
        n_called=len({at for each in contrasts for at in each.positions[each.called]}),
        n_complete=np.isfinite(measured).all(axis=0).sum(),
        n_in_heatmap=len(top),
        gap_share=np.isnan(measured).mean(),
        samples=study.rows(settings.get("loadings", {}) if settings.get("normalize") else {}),
        left_out=short_names(study.left_out, _LONGEST_DESCRIPTION),
        slope=study.slope,
        side_by_side=study.fit_side_by_side,
        groups=study.group_rows(in_log2=scale == "log"),
        counted=counted_unit(table),
        contrasts=[_section(contrast, gene_symbols) for contrast in contrasts],
        pictures=pictures,
    )


@dataclass(frozen=True)
class Samples:
    """The samples that were tested, gathered by group."""

    values: Floats
    """All features, with NaN throughout those that were left out."""
    sheet: pd.DataFrame
    codes: Ints
    groups: list[str]
    qc: SampleQC
    distances: Floats
    resembles: Ints
    """The other group that a sample fits better than its own, or -1."""
    left_out: list[str]
    slope: str | None
    """The continuous column that was tested, which also orders the samples."""

    @classmethod
    def of(cls, answer: Answer, sheet: pd.DataFrame, settings: Mapping[str, Any]) -> Self:
        tested, used = answer.tested, answer.used
        groupby, replicate_key = settings.get("groupby"), settings.get("replicate_key")
        sloped = groupby is not None and not settings["reference"] and is_slope(sheet[groupby])
        compared = sample_groups(sheet[used], None if sloped else groupby, settings)
        codes, groups = group_codes(compared)
        groups = groups if len(groups) > 1 else [""]
        order = np.lexsort((sheet[groupby][used] if sloped else codes, codes))
        rows = np.flatnonzero(used)[order]
        values, left_out, sheet = tested[rows], sheet.index[~used], sheet.iloc[rows]
        units = Design.of(replicates=sheet.get(replicate_key)).replicates
        units = np.arange(len(rows)) if units is None else units
        codes, between = codes[order], distances(values)
        return cls(
            values,
            sheet,
            codes,
            groups,
            SampleQC(**{name: figures[order] for name, figures in vars(answer.qc).items()}),
            between,
            likelier_groups(between, codes, units),
            [*map(str, left_out)],
            groupby if sloped else None,
        )

    @property
    def flagged(self) -> Bools:
        return ~self.qc.passes | (self.resembles >= 0)

    @property
    def fit_side_by_side(self) -> bool:
        return len(self.codes) <= _MOST_SAMPLES_IN_HALF and len(self.groups) <= _MOST_GROUPS_IN_HALF

    @property
    def measured(self) -> Floats:
        """The features that have a value."""
        return self.values[:, np.isfinite(self.values).any(axis=0)]

    def rows(self, loadings: Mapping[str, float]) -> list[dict[str, Any]]:
        qc, paint = self.qc, colours(len(self.groups))
        names, n_features = [*map(str, self.sheet.index)], self.measured.shape[1]
        return [
            {
                "name": name,
                "short": short,
                "group": self.groups[self.codes[at]],
                "colour": paint[self.codes[at]],
                "measured": qc.n_measured[at],
                "gaps": 1 - qc.n_measured[at] / n_features,
                "loading": loadings.get(name),
                "distance": qc.distance_ratio[at],
                "reasons": self._reasons(at),
            }
            for at, (name, short) in enumerate(
                zip(names, short_names(names, LONGEST_IN_TABLES), strict=True)
            )
        ]

    def _reasons(self, at: int) -> list[str]:
        qc, reasons = self.qc, []
        peers = "its group" if any(self.groups) else "the other samples"
        if qc.flat[at] or qc.empty[at]:
            reasons.append("has about the same value in every feature")
        elif qc.blank[at]:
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

    def group_rows(self, in_log2: bool) -> list[dict[str, Any]]:
        rows = []
        for code, colour in enumerate(colours(len(self.groups))):
            members = self.codes == code
            values = self.values[members]
            sd = median_sd(values)
            rows.append(
                {
                    "name": self.groups[code],
                    "colour": colour,
                    "size": members.sum(),
                    "measured": np.median(self.qc.n_measured[members]),
                    "in_any": np.isfinite(values).any(axis=0).sum(),
                    "in_all": np.isfinite(values).all(axis=0).sum(),
                    # The coefficient of variation of a log-normal value.
                    "variation": np.sqrt(np.expm1((np.log(2) * sd) ** 2)) if in_log2 else sd,
                }
            )
        return rows


def _overview(samples: Samples, batch_key: str | None, unit: str) -> dict[str, str]:
    values, codes, flagged = samples.measured, samples.codes, samples.flagged
    groups = short_names(samples.groups)
    size = (HALF, 2.9) if samples.fit_side_by_side else (FULL, 2.5)
    quantiles = np.array([np.quantile(row[np.isfinite(row)], _BOX_QUANTILES) for row in values])
    components = principal_components(values)
    pictures = {
        "counts": picture(size, draw.counts, samples.qc.n_measured, codes, groups, flagged),
        "boxes": picture(size, draw.boxes, quantiles, codes, groups, unit),
        "pca": _pca(samples, components),
        "distances": picture((HALF, 3.2), draw.distance_map, samples.distances, codes, groups),
    }
    if flagged.any():  # One poor sample can take both components for itself.
        components = principal_components(np.where(flagged[:, None], np.nan, values))
        pictures["inliers"] = _pca(samples, components)
    if batch_key in samples.sheet and 1 < samples.sheet[batch_key].nunique() <= _MOST_BATCHES:
        pictures["batches"] = _pca(samples, components, samples.sheet[batch_key])
    if np.isnan(values).any():
        pictures["intensity"] = picture((HALF, 2.9), gaps.by_intensity, values, unit)
        sizes = np.bincount(codes).tolist()
        pictures["pattern"] = picture((HALF, 2.9), gaps.pattern, values, groups, sizes)
    return pictures


def _pca(samples: Samples, components: Components, by: pd.Series | None = None) -> str:
    """Coloured `by` a column or by what was tested. It names outliers, and all of a few samples."""
    codes, groups = (samples.codes, samples.groups) if by is None else group_codes(by)
    outlier, placed = samples.flagged, np.isfinite(components.scores[:, 0])
    named = np.argsort(~outlier, kind="stable")
    named = named[placed[named] & (outlier[named] | (len(codes) <= _MOST_NAMED_POINTS))]
    names = np.array(short_names(samples.sheet.index), object)[named].tolist()

    def plot(ax: Axes) -> None:
        draw.components(ax, components.scores, components.explained, (1, 2))
        if samples.slope is None or by is not None:
            draw.points_by_group(ax, components.scores, codes, short_names(groups))
        else:
            shades = samples.sheet[samples.slope].to_numpy(float)
            draw.points_by_value(ax, components.scores, shades, samples.slope)
        draw.name_points(ax, components.scores, named, names)

    return picture((4.6, 3.2), plot)


def _top_heatmap(samples: Samples, features: pd.Series) -> str:
    """`features` are labels, indexed by their place in the matrix."""
    scores = z_scores(samples.values[:, features.index])
    order = similar_together(scores)
    return picture(
        (FULL, heatmap.size(*scores.shape)[1]),
        heatmap.heatmap,
        scores[:, order],
        np.zeros(scores.shape, bool),
        [elided(name, heatmap.LONGEST_NAME) for name in features.iloc[order]],
        short_names(samples.sheet.index),
        samples.codes,
        short_names(samples.groups),
        None,
    )


def _strongest(contrasts: list[ContrastResult], gene_symbols: str | bool | None) -> pd.Series:
    """Labels of called features by their place in the matrix. The contrasts take turns."""
    choices = []
    for contrast in contrasts:
        rows = np.flatnonzero(contrast.called)[:_IN_HEATMAP]
        labels = feature_labels(contrast.rows.iloc[rows], gene_symbols)
        choices.append(zip(contrast.positions[rows], labels, strict=True))
    turns = dict(pair for turn in zip_longest(*choices) for pair in turn if pair)
    return pd.Series(turns, dtype=object).iloc[:_IN_HEATMAP]


def _section(contrast: ContrastResult, gene_symbols: str | bool | None) -> dict[str, Any]:
    rows, first = contrast.rows[contrast.tested], contrast.rows.iloc[0]
    counts = np.histogram(rows["pvalue"], _PVALUE_BINS, (0, 1))[0]
    strongest = feature_labels(contrast.rows[contrast.called].iloc[:_TOP_FEATURES], gene_symbols)
    return {
        "name": contrast.name,
        "group": first["group"],
        "reference": first["reference"],
        "against_zero": contrast.against_zero,
        "tested": len(rows),
        "called": int(contrast.called.sum()),
        "strongest": [*dict.fromkeys(elided(name, _LONGEST_IDENTIFIER) for name in strongest)],
        "up": contrast.n_up,
        "down": contrast.n_down,
        "absent": int(contrast.rows["absent"][contrast.called].sum()),
        "histogram": counts / counts.max(initial=1),
        "volcano": picture((FULL, 3.3), volcano.volcano, contrast, _NAMED_IN_VOLCANO, gene_symbols),
        "top": _top_rows(rows.iloc[:_TOP_FEATURES], gene_symbols),
    }


def _top_rows(top: pd.DataFrame, gene_symbols: str | bool | None) -> list[dict[str, Any]]:
    has_symbols = any(feature_symbols(top, gene_symbols))
    names = {
        "label": [elided(name, _LONGEST_IDENTIFIER) for name in feature_labels(top, gene_symbols)],
        "identifier": (
            [elided(name, _LONGEST_IDENTIFIER) for name in feature_labels(top, False)]
            if has_symbols
            else [""] * len(top)
        ),
        "description": [*map(_cut, descriptions(top))],
    }
    estimates = ["effect", "ci_low", "ci_high", "pvalue", "qvalue"]
    evidence = ["group", "reference", "n_group", "n_reference", "absent"]
    evidence += [COUNTED] * (COUNTED in top)
    return top[[*estimates, *evidence]].assign(**names).to_dict("records")


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_DESCRIPTION else text[: _LONGEST_DESCRIPTION - 1] + "…"

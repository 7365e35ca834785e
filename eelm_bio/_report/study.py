"""The report of a differential test, as an analyst would send it to a client.

`write_study` fills the page from four parts, which follow in this order: the list of samples,
their pictures, a section for each contrast, and the table of all features.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.differential.table import Answer
from eelm_bio._core.samples import (
    Components,
    distances,
    principal_components,
    similar_together,
    z_scores,
)
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.messages import in_words

from .contrasts import COUNTED, ContrastResult, counted_unit, each_contrast
from .draw import gaps, heatmap, volcano
from .draw import samples as draw
from .draw.names import row_height
from .draw.style import FAINT, INK, Dots, colours
from .explorer import MOST_SAMPLES, Column, Explorer, SampleAxis
from .labels import group_codes, texts
from .page import Files, write_page
from .picture import FULL, HALF, Picture, picture
from .runs import GOOD_CV, Pools, RunOrder
from .study_samples import Samples

_TOP_FEATURES, _NAMED_IN_VOLCANO, _IN_HEATMAP, _IN_SUMMARY = 12, 12, 40, 4
_MOST_SECTIONS = 15  # All pairs of six groups.
_PVALUE_BINS = 20
_MOST_SAMPLES_IN_HALF, _MOST_GROUPS_IN_HALF = 40, 5  # More need the page's whole width.
_MOST_NAMED_POINTS, _MOST_BATCHES = 12, 12
_HEATMAP_WIDTH = 5.4
_BOX_QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)
# The reader lists columns for the analyst to check. The report has its own table of samples.
_COLUMN_LIST = re.compile(r"(samples|[\w,]* ?(columns|fields)): ")
_UNITS = {"log": "log2 value", "counts": "log2 count", "proportions": "transformed value"}


def write_study(
    path: str | os.PathLike[str],
    answer: Answer,
    given: Floats,
    value_type: ValueType,
    sheet: pd.DataFrame,
    var: pd.DataFrame,
    *,
    title: str | None,
    read: Sequence[str],
    files: Files,
) -> None:
    """Report on what `tl.differential_test` found in the `given` values.

    `sheet` describes all samples, and the lines of `read` say where they came from.
    """
    table, settings = answer.table, answer.table.attrs
    samples, pools = Samples.of(answer, sheet), Pools.of(answer, given, value_type, sheet)
    study = _Study(sheet, samples, pools, RunOrder.of(sheet, samples, pools))
    contrasts, explorer = list(each_contrast(table)), _explorer(study, table, var)
    pictures = _quality(study) | _relations(study) | _drift(study)
    if len(top := _strongest(contrasts)) > 1:
        pictures["heatmap"] = _top_heatmap(samples, top, explorer.labels)
    by_calls = np.argsort([-each.called.sum() for each in contrasts], kind="stable")
    seen = np.isfinite(samples.values)
    seen = seen[:, seen.any(axis=0)]
    write_page(
        "study.html.jinja",
        path,
        files=files,
        explorer=explorer,
        title=title,
        read=[line for line in map(str.strip, read) if line and not _COLUMN_LIST.match(line)],
        settings=settings,
        first=contrasts[0],
        has_reference=table["reference"].astype(bool).any(),
        n_measured=seen.shape[1],
        n_tested=len({at for each in contrasts for at in each.positions[each.tested]}),
        n_called=len({at for each in contrasts for at in each.positions[each.called]}),
        n_complete=seen.all(axis=0).sum(),
        n_in_heatmap=len(top),
        gap_share=1 - seen.mean(),
        study=study,
        samples=_sample_rows(study, given, seen.shape[1]),
        most_samples=MOST_SAMPLES,
        pool_spread=pools.spread(settings["scale"] == "log"),
        good_cv=GOOD_CV,
        counted=counted_unit(table),
        contrasts=[
            _section(each, explorer.labels, at in by_calls[:_MOST_SECTIONS])
            for at, each in enumerate(contrasts)
        ],
        pictures=pictures,
    )


@dataclass(frozen=True)
class _Study:
    """The page numbers the samples so: the tested ones, then the other pools, then the rest."""

    sheet: pd.DataFrame
    tested: Samples
    pools: Pools
    run_order: RunOrder | None

    @property
    def n_pools(self) -> int:
        """That took no part in the test."""
        return int(np.count_nonzero(~self.pools.tested))

    @cached_property
    def rows(self) -> Ints:
        shown = np.r_[self.tested.rows, self.pools.rows[~self.pools.tested]]
        return np.r_[shown, np.setdiff1d(np.arange(len(self.sheet)), shown)]

    @cached_property
    def values(self) -> Floats:
        """Of the tested samples and the pools."""
        return np.vstack([self.tested.values, self.pools.values[~self.pools.tested]])

    @cached_property
    def axis(self) -> SampleAxis:
        tested, count = self.tested, len(self.tested.groups)
        n_unused = len(self.sheet) - len(self.values)
        along = {}
        if tested.slope is not None:
            along[tested.slope] = tested.sheet[tested.slope].to_numpy(float)
        if self.run_order is not None:
            along[self.run_order.column] = self.run_order.places[self.rows]
        return SampleAxis(
            [*map(str, self.sheet.index[self.rows])],
            np.r_[tested.codes, np.repeat([count, count + 1], [self.n_pools, n_unused])],
            [*tested.groups, draw.POOLS, "not used"],
            [*colours(count), INK, FAINT],
            along,
        )

    @property
    def unit(self) -> str:
        return _UNITS.get(self.tested.settings["scale"], "value")

    @property
    def allowed(self) -> str:
        return in_words(self.tested.allowed_for or ["the design"])

    @property
    def side_by_side(self) -> bool:
        tested = self.tested
        return (
            len(tested.rows) <= _MOST_SAMPLES_IN_HALF and len(tested.groups) <= _MOST_GROUPS_IN_HALF
        )


def _sample_rows(study: _Study, given: Floats, n_features: int) -> list[dict[str, Any]]:
    """Of the sheet, only the fields that the analysis used are shown: others may be private."""
    tested, sheet = study.tested, study.sheet.iloc[study.rows]
    named = [tested.slope, *tested.allowed_for, tested.settings["replicate_key"]]
    named += [] if study.run_order is None else [study.run_order.column]
    fields = {name: texts(sheet[name]) for name in named if name in sheet}
    has_value = np.isfinite(tested.values).any(axis=0)
    unused = np.isfinite(given[study.rows[len(tested.rows) :]][:, has_value]).sum(axis=1)
    levels = np.r_[tested.loadings, study.pools.levels[~study.pools.tested]]
    return [
        {
            "at": at,
            "code": code,
            "tested": at < len(tested.rows),
            "measured": count,
            "gaps": 1 - count / n_features,
            "loading": np.nan if loading is None else loading,
            "distance": np.nan if distance is None else distance,
            "reasons": tested.reasons(at) if at < len(tested.rows) else [],
            "fields": [[name, cells[at]] for name, cells in fields.items()],
        }
        for at, (code, count, loading, distance) in enumerate(
            zip_longest(
                study.axis.codes,
                np.r_[tested.qc.n_measured, unused],
                levels,
                tested.qc.distance_ratio,
            )
        )
    ]


def _quality(study: _Study) -> dict[str, Picture]:
    tested = study.tested
    values, grouping = tested.values, (tested.codes, tested.groups)
    size = HALF if study.side_by_side else FULL
    quantiles = np.array([np.quantile(row[np.isfinite(row)], _BOX_QUANTILES) for row in values])
    pictures = {
        "counts": picture(size, draw.counts, tested.qc.n_measured, *grouping, tested.flagged),
        "boxes": picture(size, draw.boxes, quantiles, *grouping, study.unit),
    }
    if np.isnan(measured := values[:, np.isfinite(values).any(axis=0)]).any():
        pictures["intensity"] = picture(HALF, gaps.by_intensity, values, study.unit)
        pictures["pattern"] = picture(HALF, gaps.pattern, measured, *grouping)
    return pictures


def _relations(study: _Study) -> dict[str, Picture]:
    tested = study.tested
    grouping, raw = (tested.codes, tested.groups), _components(study, study.values)
    pictures = {"pca": _pca(study, raw)}
    batches = tested.sheet.get(tested.settings["batch_key"])
    if batches is not None and 1 < batches.nunique() <= _MOST_BATCHES:
        pictures["batches"] = _pca(study, raw, batches)
    pictures["distances"] = picture(HALF, draw.distance_map, tested.distances, *grouping)
    if tested.adjusted is not None:
        pictures["adjusted_pca"] = _pca(study, _components(study, tested.as_tested))
        pictures["raw_distances"] = picture(
            HALF, draw.distance_map, distances(tested.values), *grouping
        )
    # One poor sample can take both components for itself.
    if 0 < tested.flagged.sum() < len(tested.rows) - 2:
        inliers = np.where(tested.flagged[:, None], np.nan, tested.as_tested)
        pictures["inliers"] = _pca(study, _components(study, inliers))
    return pictures


def _components(study: _Study, values: Floats) -> Components:
    """Any rows of `values` past the tested samples are pools, which do not shape the axes."""
    return principal_components(values, fitted=np.arange(len(values)) < len(study.tested.rows))


def _pca(study: _Study, components: Components, by: pd.Series | None = None) -> Picture:
    """Coloured `by` a column or by what was tested. It names outliers, and all of a few samples."""
    tested, count = study.tested, len(study.tested.rows)
    codes, groups = (tested.codes, tested.groups) if by is None else group_codes(by)
    slope = tested.slope if by is None else None
    xy, pools = np.split(components.scores, [count])
    named = np.argsort(~tested.flagged, kind="stable")
    named = named[
        np.isfinite(xy[named, 0]) & (tested.flagged[named] | (count <= _MOST_NAMED_POINTS))
    ]

    def plot(ax: Axes) -> list[Dots]:
        draw.components(ax, components.scores, components.explained, (1, 2))
        if slope is None:
            draw.points_by_group(ax, xy, codes, groups, pools=pools)
        else:
            draw.points_by_value(ax, xy, tested.sheet[slope].to_numpy(float), slope, pools)
        draw.name_points(ax, components.scores, named, [study.axis.names[at] for at in named])
        return [Dots(components.scores, "samples")]

    return picture(HALF, plot)


def _drift(study: _Study) -> dict[str, Picture]:
    if (order := study.run_order) is None:
        return {}
    tested, places = study.tested, order.places[study.rows[: len(study.values)]]

    def by_order(heights: Floats, label: str) -> Picture:
        xy = np.c_[places[: len(heights)], heights]
        return picture(
            HALF, draw.by_run_order, xy, tested.codes, tested.groups, order.column, label
        )

    levels = np.r_[tested.levels, study.pools.levels[~study.pools.tested]]
    pictures = {"levels": by_order(levels, f"level ({study.unit})")}
    if order.normalised is not None and order.normalised.drifts.any():
        values = study.values if tested.design.batches is None else tested.within_batches
        pictures["course"] = by_order(order.normalised.course(values), f"drift ({study.unit})")
    return pictures


def _strongest(contrasts: list[ContrastResult]) -> Ints:
    """The places in `var` of called features. The contrasts take turns."""
    turns = zip_longest(*(each.positions[each.called][:_IN_HEATMAP] for each in contrasts))
    places = dict.fromkeys(at for turn in turns for at in turn if at is not None)
    return np.array([*places][:_IN_HEATMAP], int)


def _top_heatmap(samples: Samples, features: Ints, labels: list[str]) -> Picture:
    scores = z_scores(samples.as_tested[:, features])
    order = similar_together(scores)
    names = [labels[at] for at in features[order]]
    return picture(
        (_HEATMAP_WIDTH, row_height(names, 1) * max(len(names), 6)),
        heatmap.heatmap,
        scores[:, order],
        np.zeros(scores.shape, bool),
        names,
        [*map(str, samples.sheet.index)],
        samples.codes,
        samples.groups,
        None,
        features=features[order],
    )


def _section(contrast: ContrastResult, labels: list[str], drawn: bool) -> dict[str, Any]:
    rows, places = contrast.rows[contrast.tested], contrast.positions
    counts = np.histogram(rows["pvalue"], _PVALUE_BINS, (0, 1))[0]
    section = {
        "result": contrast,
        "group": contrast.rows["group"].iloc[0],
        "reference": contrast.rows["reference"].iloc[0],
        "tested": len(rows),
        "called": int(contrast.called.sum()),
        "strongest": places[contrast.called][:_IN_SUMMARY],
        "absent": int(contrast.rows["absent"][contrast.called].sum()),
        "histogram": counts / counts.max(initial=1),
        "volcano": None,
    }
    if drawn:
        names = [labels[at] for at in places]
        section["volcano"] = picture(
            volcano.SIZE, volcano.volcano, contrast, names, _NAMED_IN_VOLCANO, features=places
        )
        top = rows.iloc[:_TOP_FEATURES].to_dict("records")
        section["top"] = [*zip(places[contrast.tested], top, strict=False)]
    return section


def _explorer(study: _Study, table: pd.DataFrame, var: pd.DataFrame) -> Explorer:
    settings, tested, unit = table.attrs, study.tested, counted_unit(table)
    table = pd.DataFrame(table, copy=False)  # Without the attrs, which each column would copy.

    def by_contrast(*names: str) -> list[np.ndarray]:
        return [table[name].to_numpy().reshape(-1, len(var)) for name in names]

    columns = [Column("Effect", "effect", by_contrast("effect"), on_phones=True)]
    if settings["joint"]:
        sides = table["group"] + (" vs " + table["reference"]).where(table["reference"] != "", "")
        codes, levels = pd.factorize(sides)
        columns.append(Column("Largest contrast", "level", [codes], levels=[*levels]))
    else:
        columns.append(Column("95% interval", "interval", by_contrast("ci_low", "ci_high")))
    columns += [
        Column("p-value", "pvalue", by_contrast("pvalue")),
        Column("q-value", "pvalue", by_contrast("qvalue"), on_phones=True),
    ]
    compares = (table["reference"] != "").to_numpy().reshape(-1, len(var)) & ~np.bool_(
        settings["joint"]
    )
    columns.append(
        Column("Values", "values", [*by_contrast("n_group", "n_reference", "absent"), compares])
    )
    if unit is not None:
        columns.append(Column(unit.capitalize(), "count", by_contrast(COUNTED)))

    layers = {"normalised" if settings["normalize"] else "as measured": study.values}
    if tested.adjusted is not None:
        layers = {f"allowing for {study.allowed}": tested.as_tested} | layers
    (rank,) = by_contrast("rank")
    return Explorer(var, rank, settings["contrasts"], columns, study.axis, layers, study.unit)

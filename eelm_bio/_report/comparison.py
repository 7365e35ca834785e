"""The page of a comparison of imputers."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Floats
from eelm_bio._core.compare import Comparison

from .draw import gaps, scores
from .draw.style import colours
from .explorer import MOST_SAMPLES, Explorer, SampleAxis, gap_columns
from .labels import group_codes
from .page import Files, write_page
from .picture import HALF, Picture, picture

_WORST_SAMPLES = 5


def write_comparison(
    path: str | os.PathLike[str],
    result: Comparison,
    values: Floats,
    batches: pd.Series,
    var: pd.DataFrame,
    *,
    title: str | None,
    files: Files,
) -> None:
    """`values` are all of the data, of which `result` may be for a part.

    `batches` has the samples' names, and no value if there are none.
    """
    values, unit = result.data.scale.in_log2(values), gaps.value_label(result.data.scale)
    missing = np.isnan(values)
    codes, groups = group_codes(batches)
    groups = groups if len(groups) > 1 else [""]
    samples = SampleAxis([*map(str, batches.index)], codes, groups, colours(len(groups)))
    columns = [replace(each, on_phones=True) for each in gap_columns(values)]
    # Those with the most gaps first, but for those that have nothing else.
    strength = np.where(missing.all(axis=0), np.nan, -missing.sum(axis=0))[None]
    shares = missing[:, ~missing.all(axis=0)].mean(axis=1)
    by_gaps = np.argsort(-shares, kind="stable")
    write_page(
        "comparison.html.jinja",
        path,
        files=files,
        explorer=Explorer(var, strength, [""], columns, samples, {"": values}, unit),
        title=title,
        verdict=result.verdict,
        settings=result.settings,
        data=result.data,
        coverage=result.coverage,
        shares=shares,
        by_gaps=by_gaps[:MOST_SAMPLES],
        worst_samples=[at for at in by_gaps[:_WORST_SAMPLES] if shares[at]],
        rows=_rows(result),
        pictures=_pictures(result, values, unit),
    )


def _rows(result: Comparison) -> list[dict[str, Any]]:
    table = {header: np.array(cells) for header, cells in result.table.items()}
    standings, rates, rows = result.standings, result.settings.shares, []
    margins, last_tied = standings.margins()[0], standings.tied_until()[0]
    for place, (name, error) in enumerate(zip(standings.names, standings.errors, strict=True)):
        own = table["method"] == name
        rows.append(
            {
                "name": name,
                "method": result.methods[name],
                "error": error,
                "margin": margins[place],
                "tied": place <= last_tied,
                "by_rate": [table["nrmse"][own & (table["rate"] == rate)].mean() for rate in rates],
                "seconds": np.median(table["seconds"][own]),
            }
        )
    return rows


def _pictures(result: Comparison, values: Floats, unit: str) -> dict[str, Picture]:
    data, columns = result.data, [result.table[key] for key in ("method", "rate", "nrmse")]
    pictures = {"errors": picture(scores.ERRORS_SIZE, scores.error_by_rate, *columns)}
    if data.gaps.any():
        completed = data.scale.in_log2(data.completed)
        pictures["intensity"] = picture(HALF, gaps.by_intensity, values, unit)
        pictures["filled"] = picture(HALF, gaps.distributions, completed, data.gaps, unit)
    return pictures

"""The page of a comparison of imputers."""

import os
from typing import Any

import numpy as np

from eelm_bio._core.compare import Comparison

from .page import FULL, HALF, picture, write_page

_WORST_SAMPLES = 5


def write_comparison(
    result: Comparison, path: str | os.PathLike[str], title: str | None = None
) -> None:
    from .labels import LONGEST_IN_TABLES, short_names

    shares = result.data.gaps.mean(axis=1)
    names = short_names(result.data.sample_names, LONGEST_IN_TABLES)
    worst = [at for at in np.argsort(-shares, kind="stable")[:_WORST_SAMPLES] if shares[at]]
    write_page(
        "comparison.html.jinja",
        path,
        title=title,
        verdict=result.verdict,
        settings=result.settings,
        data=result.data,
        coverage=result.coverage,
        gap_share=shares.mean(),
        worst_samples=[(names[at], shares[at]) for at in worst],
        rows=_rows(result),
        pictures=_pictures(result),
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


def _pictures(result: Comparison) -> dict[str, str]:
    from .draw import gaps, scores

    data, columns = result.data, [result.table[key] for key in ("method", "rate", "nrmse")]
    pictures = {"errors": picture((FULL, 3.8), scores.error_by_rate, *columns)}
    if data.gaps.any():
        unit = gaps.value_label(data.scale)
        values, completed = data.scale.in_log2(data.values), data.scale.in_log2(data.completed)
        pictures["intensity"] = picture((HALF, 3), gaps.by_intensity, values, unit)
        pictures["filled"] = picture((HALF, 3), gaps.distributions, completed, data.gaps, unit)
    return pictures

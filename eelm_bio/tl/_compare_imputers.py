"""`tl.compare_imputers`: which imputer does best on this AnnData."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.arrays import Seed, as_seed
from eelm_bio._core.compare import ComparisonSettings, compare
from eelm_bio._core.compare.methods import Choice
from eelm_bio._core.design import Design
from eelm_bio._report.page import Files, check_report
from eelm_bio._slots.lookup import check_anndata, column, feature_mask, loaded
from eelm_bio._slots.values import measured_values


def compare_imputers(
    adata: AnnData,
    *,
    layer: str | None = None,
    methods: Choice | Sequence[Choice] | None = None,
    rates: float | Sequence[float] = (0.05, 0.1, 0.2),
    n_repeats: int = 2,
    pattern: str = "auto",
    missing_values: Any = np.nan,
    scale: str = "auto",
    batch_key: str | None = None,
    mask_var: Any = None,
    max_features: int | Literal["auto"] | None = "auto",
    max_samples: int | None = 250,
    report: str | os.PathLike[str] | None = None,
    title: str | None = None,
    files: Files | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Hide observed values, and score how well each imputer restores them.

    Every method gets the same hidden cells. Where :func:`~eelm_bio.pp.eelm_impute` would work on
    logs, so do the built-in baselines, and errors are measured on logs. Cells that `eelm_impute`
    has filled count as gaps.

    Parameters
    ----------
    adata
        Samples by features, with or without gaps. It is not changed.
    layer
        The layer to use instead of `X`.
    methods
        Any of ``"eelm"``, ``"eelm_paper"``, ``"mean"``, ``"knn"``, ``"svd"``, ``"bpca"``,
        ``"lls"``, ``"slls"`` and ``"iwlls"``; ``"downshift"``, ``"minprob"``, ``"qrilc"`` and
        ``"half_min"``, which take every gap for a low value; ``"all"``; functions; and
        ``{name: function}`` mappings. The default is the first nine, and the other four too if
        low values go missing. A function gets an array of samples by features in the data's
        units, with NaN for gaps, and returns it completed.
    rates
        The shares of the observed cells to hide.
    n_repeats
        How many times to draw the cells at each rate.
    pattern
        ``"random"``, or ``"data"`` to hide cells as the data lost their own, by raising the
        detection limit. ``"auto"`` takes ``"data"`` where low values go missing.
    missing_values, scale, batch_key, mask_var
        As in :func:`~eelm_bio.pp.eelm_impute`.
    max_features, max_samples
        Larger data are compared on a random subset of this size. `None` uses all. ``"auto"`` is
        10,000 features up to 60 samples, and fewer beyond: 2,400 at 250.
    report
        Where to write a self-contained HTML page with the verdict, tables and plots.
    title
        A name for the data, shown on that page.
    files
        Files for that page to name, by their role, such as ``{"Results": "results.xlsx"}``. It
        names the table and the sample sheet that :func:`~eelm_bio.io.read` read by itself.
    rng
        Fixes which cells are hidden.
    n_jobs
        Number of threads; all cores by default.

    Returns
    -------
    One row per run: ``method``, ``rate``, ``repeat``, ``nrmse`` (lower is better) and
    ``seconds``. ``.attrs["verdict"]`` says in words which method did best, and
    ``.attrs["pattern"]`` how cells were hidden.
    """
    check_anndata(adata, "metrics.nrmse on cells that you hide")
    settings = ComparisonSettings(
        methods=methods,
        rates=rates,
        n_repeats=n_repeats,
        pattern=pattern,
        max_features=max_features,
        max_samples=max_samples,
        seed=as_seed(rng),
    )
    check_report(report, files)
    batches = None if batch_key is None else column(adata.obs, batch_key, "obs")
    use = feature_mask(adata, mask_var)
    values, value_type = measured_values(
        adata, layer, scale=scale, missing_values=missing_values, features=use
    )
    values = values if use.all() else values[:, use]
    result = compare(
        values,
        value_type,
        settings,
        design=Design.of(batches=batches),
        sample_names=adata.obs_names,
        feature_names=adata.var_names[use],
        n_jobs=n_jobs,
    )
    if report is not None:
        from eelm_bio._report.comparison import write_comparison
        from eelm_bio.io._anndata import files_of

        batches = pd.Series(np.nan, adata.obs_names) if batches is None else batches
        var, files = loaded(adata.var)[use], files_of(adata, files)
        write_comparison(report, result, values, batches, var, title=title, files=files)
    table = pd.DataFrame(result.table)
    table.attrs = {
        "verdict": " ".join(result.verdict),
        "pattern": result.settings.pattern,
        "standings": asdict(result.standings),
    }
    return table

"""`pp.aggregate_features`: from precursors to proteins."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.aggregate.grouping import Grouping
from eelm_bio._core.aggregate.scales import aggregated
from eelm_bio._core.arrays import Bools
from eelm_bio._report.labels import description_column, symbol_column, texts
from eelm_bio._slots.aggregation import write_aggregation
from eelm_bio._slots.filled import holds_shrunk, imputation_keys
from eelm_bio._slots.lookup import (
    check_anndata,
    column,
    dense_matrix,
    feature_mask,
    layer_or_x,
    loaded,
)
from eelm_bio._slots.names import PRECURSOR, UNCONFIRMED, batch_key_name, count_name
from eelm_bio._slots.values import declare, measured_values
from eelm_bio.io._anndata import inherit_origin, origin_of
from eelm_bio.io.formats.flags import flags


def aggregate_features(
    adata: AnnData,
    key: str,
    *,
    layer: str | None = None,
    scale: str = "auto",
    missing_values: Any = np.nan,
    mask_var: Any = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Roll precursors up to proteins, peptides to sites, or probes to genes.

    A protein's value in a run is a robust, weighted mean of its precursors, each taken from its own
    usual level. No group labels are used. The test and the fill then weigh each value by what it
    rests on. The samples need no normalising first.

    Parameters
    ----------
    adata
        Runs by precursors. It is not changed, and filled cells count as gaps. So do those whose
        protein group fails its q-values, which :func:`~eelm_bio.io.read` marks in a layer.
    key
        The column of `var` that names each precursor's protein. A protein group such as ``"P1;P2"``
        is a row of its own, and counts for neither protein. A precursor that is repeated under
        several proteins is left out, as are decoys and those without a name there.
    layer
        The values to roll up. By default `X`.
    scale, missing_values
        What the numbers are, as for :func:`~eelm_bio.tl.differential_test`. Counts are summed.
    mask_var
        The precursors to use. By default all but the decoys.
    n_jobs
        Threads; by default one per core. The result does not depend on it.

    Returns
    -------
    A new AnnData of runs by proteins, with the same `obs`.

    ``X``
        In the data's own units, at the mean level of the protein's precursors. NaN where a run has
        none of them.
    ``layers["se"]``
        The measurement's standard error, on the log2 scale wherever the test takes logs.
    ``layers["n_features"]``, ``var["n_features"]``
        The number of precursors that were seen in each run, and in any.
    ``var``
        The precursors' annotations that are the same throughout each protein, and all its gene
        symbols and descriptions. Contaminants stay flagged.
    ``obsm["eelm_roll_up"]``
        A mark by which the test knows runs that were rolled up separately and then joined.
    ``uns["aggregate_features"]``
        The ``key``, the ``scale``, and the numbers of precursors that were used and left out.

    Examples
    --------
    >>> import anndata, numpy as np, eelm_bio as eb
    >>> precursors = anndata.AnnData(np.array([[20.0, 22, 15], [21, 23, np.nan], [19, np.nan, 16]]))
    >>> precursors.var["protein"] = ["P1", "P1", "P2"]
    >>> proteins = eb.pp.aggregate_features(precursors, "protein")
    >>> proteins.to_df().round(1)["P1"].tolist()
    [21.0, 22.0, 20.0]
    """
    check_anndata(adata, "eelmAggregate() in R")
    if holds_shrunk(adata, layer):
        raise ValueError(
            "These values were rolled up and then filled, which draws the measured ones toward "
            "each other too. Roll up the values from before the fill, and fill last."
        )
    features = loaded(adata.var)
    labels = column(features, key, "var")
    flagged = _flags(features, labels)
    use = ~flagged["decoy"] if mask_var is None else feature_mask(adata, mask_var)
    unconfirmed = dense_matrix(adata, UNCONFIRMED) > 0 if UNCONFIRMED in adata.layers else None
    if unconfirmed is not None:
        is_void = unconfirmed | np.isnan(dense_matrix(adata, layer))
        use = use & ~(is_void.all(axis=0) & unconfirmed.any(axis=0))
    grouping = Grouping.of(labels.set_axis(features.get(PRECURSOR, features.index)), use)
    used = grouping.protein >= 0
    if not used.any():
        raise ValueError(
            f"No feature is left to roll up by {key!r}: {grouping.unassigned.sum():,} have no name "
            f"there, {grouping.shared.sum():,} are shared, and {np.sum(~use):,} are decoys, "
            "masked or past the q-value cut-offs. Name another column."
        )
    values, value_type = measured_values(
        adata, layer_or_x(adata, layer), scale=scale, missing_values=missing_values, features=used
    )
    value_type.require_certainty()
    if unconfirmed is not None:
        values = np.where(unconfirmed, np.nan, values)
    rolled_up, support = aggregated(values, value_type, grouping.protein, n_jobs)

    of_fills = [
        name(each) for each in imputation_keys(adata) for name in (count_name, batch_key_name)
    ]
    samples = loaded(adata.obs).drop(columns=of_fills, errors="ignore")
    own = [key, PRECURSOR, *of_fills]
    annotations = _annotations(features.drop(columns=own, errors="ignore"), grouping)
    for flag, marked in flagged.items():
        if flag in features or marked[used].any():
            annotations[flag] = np.bincount(grouping.protein[used], marked[used]) > 0
    proteins = AnnData(rolled_up, samples, annotations.rename_axis(key))
    measured = used & ~np.isnan(values).all(axis=0)
    counts = {
        "n_used": measured.sum(),
        "n_shared": grouping.shared.sum(),
        "n_unassigned": grouping.unassigned.sum(),
        "n_decoys": np.sum(flagged["decoy"] & ~use),
    }
    totals = np.bincount(grouping.protein[used], measured[used]).astype(int)
    unit = f"{origin_of(adata).level or 'feature'}s"
    words = {"key": key, "scale": value_type.scale, "unit": unit}
    write_aggregation(proteins, support, totals, words, counts)
    inherit_origin(proteins, adata)
    if "normalize_samples" in adata.uns:
        proteins.uns["normalize_samples"] = dict(adata.uns["normalize_samples"])
    declare(proteins, value_type.scale)
    return proteins


def _flags(features: pd.DataFrame, labels: pd.Series) -> dict[str, Bools]:
    """By the columns that readers and search engines write, or else by the proteins' names."""
    codes, names = pd.factorize(labels, use_na_sentinel=False)
    by_name = {flag: marked[codes] for flag, marked in flags({}, map(str, names)).items()}
    by_column = flags({str(name): cells.to_numpy() for name, cells in features.items()}, [])
    return {flag: marked if len(marked) else by_name[flag] for flag, marked in by_column.items()}


def _annotations(features: pd.DataFrame, grouping: Grouping) -> pd.DataFrame:
    used = np.flatnonzero(grouping.protein >= 0)
    protein = grouping.protein[used]
    first = np.unique(protein, return_index=True)[1]

    def is_constant(cells: pd.Series) -> bool:
        codes = pd.factorize(cells)[0][used]
        return bool((codes == codes[first][protein]).all())

    kept = [is_constant(cells) for _, cells in features.items()]
    annotations = features.iloc[used[first], np.flatnonzero(kept)].set_axis(grouping.names)
    # One protein whose precursors disagree must not cost all the others their names.
    for name in (symbol_column(features), description_column(features)):
        if name is not None and name not in annotations:
            cells = pd.Series(texts(features[name].iloc[used])).groupby(protein)
            annotations[name] = cells.agg(_joined).to_numpy()
    return annotations


def _joined(names: pd.Series) -> str:
    return ";".join(filter(None, dict.fromkeys(";".join(names).split(";"))))

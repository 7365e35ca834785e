"""The tools on R objects. Each converts, calls `pp` or `tl`, and puts the result into a copy."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData

from eelm_bio import pp, tl
from eelm_bio._slots.names import DEFAULT_KEY
from eelm_bio._worker.assays import (
    Changes,
    aggregation,
    choose_assays,
    choose_reference,
    mark_repeats,
)
from eelm_bio._worker.jobs import attributes_in_r
from eelm_bio._worker.study import for_each_feature

from ._containers import (
    for_tool,
    is_bioconductor,
    spread,
    to_anndata,
    with_class_names,
)
from ._session import call, for_user, rinterface
from ._values import to_python, to_r


def eelm_impute(r_object: Any, *, assay: str | None = None, **options: Any) -> Any:
    """Fill the gaps in an R object, as the R package's `eelmImpute` does.

    Parameters
    ----------
    r_object
        A matrix, data frame, ExpressionSet or SummarizedExperiment of features by samples. It is
        not modified.
    assay
        The assay to fill. By default `exprs`, or else the first.
    **options
        As for :func:`eelm_bio.pp.eelm_impute`. `batch_key` and `mask_var` name columns of the
        sample and feature annotations. `reference` may be an R object too.

    Returns
    -------
    An R object of the same class
        An ExpressionSet has the completed matrix in `exprs`, a SummarizedExperiment in the assay
        `eelm`. Both gain the assays `eelm_mask`, `eelm_sd` and `weights`. A matrix or data frame
        carries its mask in an attribute, which :func:`to_anndata` and the tools read.
    """
    assay, key = options.pop("layer", assay), options.get("key_added", DEFAULT_KEY)
    adata, choice = for_tool(r_object, assay, partial(choose_assays, key_added=key))
    if not isinstance(reference := options.get("reference"), AnnData | str | os.PathLike | None):
        options["reference"], _ = for_tool(reference, assay, choose_reference)
    changes = Changes(adata)
    pp.eelm_impute(adata, layer=choice.layer, copy=False, **options)
    result = changes.imputation(key, choice.source, with_sd=is_bioconductor(r_object))
    if result["unshrunk"] is not None:
        result["unshrunk"] = result["unshrunk"].T
    return for_user(call("with_imputation", r_object, _in_r(result)))


def aggregate_features(r_object: Any, key: Any, *, assay: str | None = None, **options: Any) -> Any:
    """Roll precursors up to proteins, as the R package's `eelmAggregate` does.

    Parameters
    ----------
    r_object
        A matrix, data frame, ExpressionSet or SummarizedExperiment of features by samples. It is
        not modified.
    key
        The column of the feature annotations that names each one's protein, or those names.
    assay
        The assay to roll up. By default `exprs`, or else the first.
    **options
        As for :func:`eelm_bio.pp.aggregate_features`.

    Returns
    -------
    An R object of the same kind
        With a row for each protein. The Bioconductor classes have the further assays `se` and
        `n_features`. A matrix or data frame carries them in an attribute, which the tools read.
    """
    adata, choice = for_tool(r_object, options.pop("layer", assay))
    if not isinstance(key, str):
        is_r = isinstance(key, rinterface().Sexp)
        labels = to_python(call("plain", key, "key"))[0] if is_r else key
        labels = labels if isinstance(labels, pd.Series) else pd.Series(labels).array
        key, adata.var["key"] = "key", for_each_feature(labels, adata.var_names, "key")
    if call("has_names_in_column", r_object)[0]:
        mark_repeats(adata, choice.layer)
    groups = pp.aggregate_features(adata, key, layer=choice.layer, **options)
    return for_user(call("as_aggregation", r_object, _in_r(aggregation(groups, choice.source))))


def _in_r(result: dict[str, Any]) -> Any:
    assays = {name: values.T for name, values in result["assays"].items()}
    return to_r(result | {"assays": assays}, {}, "result")


def differential_test(
    r_object: Any, groupby: str | None = None, *, assay: str | None = None, **options: Any
) -> Any:
    """Test the features of a Bioconductor object, as the R package's `eelmTest` does.

    Parameters
    ----------
    r_object
        An ExpressionSet or SummarizedExperiment; for ``design="~ 1"`` also a matrix. It is not
        modified.
    groupby
        The column of the sample annotations to test.
    assay
        The assay to test. Filled cells count as gaps in any assay.
    **options
        As for :func:`eelm_bio.tl.differential_test`.

    Returns
    -------
    An R data frame
        The column `feature`, then those of :func:`eelm_bio.tl.differential_test`. Its attributes
        include `steps`, `methods` and `references`.
    """
    assay = options.pop("layer", assay)
    adata, choice = for_tool(r_object, assay)
    layer = None if assay is None else choice.layer or "X"
    table = tl.differential_test(adata, groupby, layer=layer, **options)
    attributes, table.attrs = attributes_in_r(table), {}
    table = table.rename(columns={"feature": "feature_var"}).astype({"rank": "Int32"})
    table.insert(0, "feature", table.index)
    frame = to_r(table if table.index.is_unique else table.reset_index(drop=True), {}, "")
    for name, value in attributes.items():
        frame.do_slot_assign(name, to_r(value, {}, name))
    return for_user(frame)


def aslfn_classify(
    r_object: Any,
    label_key: str,
    *,
    assay: str | None = None,
    **options: Any,
) -> Any:
    """Train and cross-validate the classifier on a Bioconductor object.

    Parameters
    ----------
    r_object
        An ExpressionSet or SummarizedExperiment. It is not modified.
    label_key
        The column of the sample annotations that holds the classes.
    assay
        The assay to learn from. By default `exprs`, or else the first.
    **options
        As for :func:`eelm_bio.tl.aslfn_classify`.

    Returns
    -------
    An R object of the same class
        Its samples gain the columns `aslfn` and `aslfn_proba.<class>`, its features
        `aslfn_gamma`, `aslfn_pvalue` and `aslfn_selected`, and its metadata `aslfn`, with the
        model. It is itself a model for :func:`aslfn_predict`.
    """
    return _classified(r_object, tl.aslfn_classify, label_key, assay, options)


def aslfn_predict(r_object: Any, model: Any, *, assay: str | None = None, **options: Any) -> Any:
    """Classify the samples of a Bioconductor object with a trained model.

    Parameters
    ----------
    r_object
        An ExpressionSet or SummarizedExperiment. It is not modified.
    model
        What :func:`aslfn_classify` returned, or a model as :func:`eelm_bio.tl.aslfn_predict` takes.
    assay
        As in :func:`aslfn_classify`.
    **options
        As for :func:`eelm_bio.tl.aslfn_predict`, such as `new_cohort`, `label_key` and `report`.

    Returns
    -------
    An R object of the same class
        Its samples gain the columns `aslfn` and `aslfn_proba.<class>`, and its metadata `aslfn`.
        With `explain` it gains the assay `aslfn_contribution`.
    """
    if isinstance(model, rinterface().Sexp):
        model = to_anndata(model)
    return _classified(r_object, tl.aslfn_predict, model, assay, options)


def _classified(
    r_object: Any, tool: Callable[..., Any], first: Any, assay: str | None, options: dict[str, Any]
) -> Any:
    """`r_object` with the columns and the metadata that `tool` adds to it as an AnnData."""
    if not is_bioconductor(r_object):
        raise TypeError(
            "A matrix or data frame has no sample annotations for the classes. "
            "Pass an ExpressionSet or a SummarizedExperiment."
        )
    adata, choice = for_tool(r_object, options.pop("layer", assay))
    before, changes = (adata.obs.copy(), adata.var.copy()), Changes(adata)
    tool(adata, first, layer=choice.layer, copy=False, **options)
    after = (
        spread(adata.obs, with_class_names(adata.obsm, adata.uns)),
        spread(adata.var, with_class_names(adata.varm, adata.uns)),
    )
    added = [
        to_r(new[[key for key in new if key not in old or not new[key].equals(old[key])]], {}, "")
        for old, new in zip(before, after, strict=True)
    ]
    fit = to_r(changes.metadata(), {}, "uns")
    result = call("with_columns", r_object, *added)
    name = options.get("key_added", "aslfn") + "_contribution"
    if options.get("explain") and name in adata.layers:
        values = to_r(adata.layers[name].T.astype(float), {}, name)
        result = call("with_assay", result, name, values)
    return for_user(call("with_metadata", result, fit))

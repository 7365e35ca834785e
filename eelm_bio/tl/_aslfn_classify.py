"""`tl.aslfn_classify`: the classifier on an AnnData."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from anndata import AnnData

from eelm_bio._core.arrays import Seed, as_seed
from eelm_bio._core.classify.folds import DEFAULT_FOLDS
from eelm_bio._core.classify.train import DEFAULT_ALPHA, ClassifierOptions, Priors
from eelm_bio._core.classify.validate import cross_validate
from eelm_bio._report.page import Files, check_report
from eelm_bio._slots.classification import (
    Source,
    check_not_overwritten,
    read_study,
    storable,
    write_features,
    write_prediction,
)
from eelm_bio._slots.lookup import check_anndata, check_key, column, copied, loaded
from eelm_bio._slots.values import remember


def aslfn_classify(
    adata: AnnData,
    label_key: str,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str = "aslfn",
    groups: Any = None,
    batch_key: Any = None,
    max_features: int | None = None,
    positive: Any = None,
    cv: int = DEFAULT_FOLDS,
    method: str = "auto",
    alpha: float = DEFAULT_ALPHA,
    n_hidden: int | None = None,
    priors: Priors = None,
    n_permutations: int = 0,
    scale: str = "auto",
    missing_values: Any = np.nan,
    mask_obs: Any = None,
    mask_var: Any = None,
    explain: bool = False,
    report: str | os.PathLike[str] | None = None,
    title: str | None = None,
    files: Files | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Tell whether classes of samples can be told apart, by which features, and train a model.

    The model is an adaptive single-hidden-layer network (aSLFN; Belciug and Gorunescu 2018). What
    is reported for a labelled sample comes from a model that never saw it. Leave gaps as NaN:
    they are evidence where one class has more of them, and are filled inside each fold. Cells that
    :func:`eelm_bio.pp.eelm_impute` filled count as gaps.

    Parameters
    ----------
    adata
        Samples by features.
    label_key
        The column of ``obs`` with the classes. Samples without a label are classified by the final
        model. Gamma follows the order of an ordered categorical.
    layer
        The layer to read instead of ``X``.
    use_rep
        A key of ``obsm`` to read instead, such as ``"X_pca"``. What is otherwise written to ``var``
        and ``varm`` is then in ``uns["aslfn"]["rep"]``.
    key_added
        The prefix of every slot written.
    groups
        A column of ``obs``, or one value per sample, such as the patient. A group is never split
        across folds. A Series is joined to the samples by name, here and in `batch_key`.
    batch_key
        A column of ``obs``, or one value per sample, that names batches or sites. The classes are
        learnt from their differences within a batch. Each batch is also tested by a model of the
        others, which is what to expect of the next one.
    max_features
        Choose a signature of at most this many features, anew inside each fold. The model then
        needs no others.
    positive
        The class whose sensitivity, specificity and predictive values are the main ones. By default
        there is none, unless the labels are true and false, or 1 and 0.
    cv
        The number of folds, lowered to the size of the smallest class.
    method
        ``"paper"`` leaves out the direct links, the ridge and the control of false discoveries.
    alpha
        The filter's false discovery rate, or with ``method="paper"`` its limit on each p-value.
    n_hidden
        The number of hidden nodes. By default it follows the number of features selected.
    priors
        How common each class is among the samples to come: equal by default, ``"empirical"`` for
        as in the training data, or one number per class as a mapping or a sequence.
    n_permutations
        Repeat the cross-validation on this many shufflings of the labels, for a p-value.
    scale
        What the values are. ``"log"``, for intensities or ratios, and ``"counts"`` are modelled as
        logs; ``"linear"``, such as logs, and ``"proportions"`` as they are. ``"auto"`` goes by what
        a reader or an earlier tool recorded, or else by the values.
    missing_values
        A number, or several, that marks a gap besides NaN, such as 0. The model remembers it. Those
        that were recorded, or are plainly no measurements, need not be named.
    mask_obs
        The samples to use: a boolean column of ``obs``, or a boolean array. The others, such as
        blanks, are neither learnt from nor classified.
    mask_var
        The features to use: a boolean column of ``var``, or a boolean array. By default, all but
        those flagged as decoys or contaminants.
    explain
        Give the reasons for each call, as :func:`aslfn_predict` does.
    report, title
        The path of a self-contained HTML page to write, and what it calls the data.
    files
        Files for that page to name, by their role, such as ``{"Results": "results.xlsx"}``. It
        names the table and the sample sheet that :func:`~eelm_bio.io.read` read by itself.
    rng
        The seed of the folds and the hidden nodes. The folds also follow the samples' names, but
        not their order.
    n_jobs
        The number of threads, all cores by default. The result does not depend on it.
    copy
        Return a changed copy instead of changing `adata`.

    Returns
    -------
    ``None``, or the copy. With the default `key_added`, these slots are written:

    ``obs["aslfn"]``, ``obs["aslfn_confidence"]``, ``obsm["aslfn_proba"]``
        The most probable class, its probability, and that of each of ``uns["aslfn"]["classes"]``.
    ``obs["aslfn_typicality"]``
        A p-value for "this sample is like the class that it was called as".
    ``obs["aslfn_unstable"]``, ``obs["aslfn_n_missing"]``
        Whether the class could change with the cells that were filled, and their number.
    ``obs["aslfn_outlier"]``
        Whether the sample is unlike any training sample.
    ``obs["aslfn_fold"]``
        The fold that tested the sample; -1 if it has no label.
    ``var["aslfn_gamma"]``, ``var["aslfn_pvalue"]``
        Gamma along the order of the classes. For three or more classes without an order, that of
        the most significant class against the rest, with p times the number of classes.
    ``var["aslfn_selected"]``, ``var["aslfn_frequency"]``
        Whether the feature passes the final model's filter, or is in its signature, and in what
        share of the folds it did.
    ``var["aslfn_by_gaps"]``
        Whether the classes differ in how often it is detected. Gamma then ranks a gap lowest.
    ``varm["aslfn_gamma"]``, ``varm["aslfn_pvalue"]``
        Each class against the rest.
    ``uns["aslfn"]``
        ``params``, ``classes``, ``metrics`` and the final ``model`` as plain arrays. With
        `max_features` also ``signature``, and with `batch_key` also ``batches``.

    Examples
    --------
    >>> import eelm_bio as eb
    >>> adata = eb.datasets.srbct()
    >>> eb.tl.aslfn_classify(adata, "label")
    >>> adata.uns["aslfn"]["metrics"]["balanced_accuracy"] > 0.95
    True
    """
    check_anndata(adata, "ASLFNClassifier")
    check_key(key_added)
    check_not_overwritten(key_added, label_key, groups, batch_key, mask_obs)
    check_report(report, files)
    options = ClassifierOptions(
        method=method,
        alpha=alpha,
        n_hidden=n_hidden,
        priors=priors,
        max_features=max_features,
        seed=as_seed(rng),
    )
    source = Source.of(adata, layer, use_rep, mask_obs)
    named = {"groups": groups, "batch_key": batch_key, "mask_var": mask_var}
    study, value_type = read_study(
        source, label_key, scale=scale, missing_values=missing_values, **named
    )
    result = cross_validate(
        study,
        options,
        cv=cv,
        n_permutations=n_permutations,
        positive=positive,
        explain=explain or report is not None,
        n_jobs=n_jobs,
    )
    model = replace(result.model, representation=source.representation)
    named |= {"layer": layer, "use_rep": source.rep, "mask_obs": mask_obs}
    params = {
        "label_key": label_key,
        "method": method,
        "cv": cv,
        "alpha": alpha,
        "n_hidden": n_hidden or "auto",
        "priors": result.model.priors,
        "n_permutations": n_permutations,
        "scale": scale,
        "rng": options.seed,
        **({} if max_features is None else {"max_features": max_features}),
        **{name: given for name, given in named.items() if isinstance(given, str)},
    }
    result.report.update(params=params, scale=value_type.scale)
    if report is not None:
        from eelm_bio._report.classifier import Classified, write_training
        from eelm_bio.io._anndata import files_of

        labels = source.of_used(column(adata.obs, label_key, "obs"))
        shown = source.values(), value_type, labels, loaded(source.data.var)
        write_training(report, Classified(*shown, title, files_of(adata, files)), result, label_key)

    adata, key, ordered = copied(adata) if copy else adata, key_added, result.report["ordered"]
    write_prediction(
        adata, key, source, result.prediction, model.classes, explain=explain, ordered=ordered
    )
    adata.obs[f"{key}_fold"] = source.for_all(result.folds, -1)
    adata.uns[key] = storable(result.report | {"model": model.to_arrays()})
    write_features(adata, key, source, result)
    if source.rep is None:
        remember(adata, value_type)
    return adata if copy else None

"""`tl.aslfn_predict`: apply a trained classifier to an AnnData."""

import os
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.classify import ClassifierModel
from eelm_bio._core.classify.folds import count_groups
from eelm_bio._core.classify.metrics import known_classes, positive_code, score
from eelm_bio._core.classify.model import FORMAT_VERSION
from eelm_bio._core.classify.predict import find_inputs, predict, warn_of_doubts
from eelm_bio._core.design import Design
from eelm_bio._report.page import Files, check_report
from eelm_bio._runtime.messages import option
from eelm_bio._slots.classification import (
    Source,
    check_not_overwritten,
    read_new_samples,
    storable,
    write_prediction,
)
from eelm_bio._slots.lookup import check_anndata, check_key, column, copied, loaded
from eelm_bio._version import __version__
from eelm_bio.io._model import as_model


def aslfn_predict(
    adata: AnnData,
    model: AnnData | ClassifierModel | str | os.PathLike[str],
    *,
    new_cohort: bool = False,
    explain: bool = False,
    label_key: str | None = None,
    positive: Any = None,
    groups: Any = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Any = None,
    missing_values: Any = np.nan,
    key_added: str = "aslfn",
    model_key: str = "aslfn",
    min_overlap: float = 0.5,
    check_scale: bool = True,
    report: str | os.PathLike[str] | None = None,
    title: str | None = None,
    files: Files | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Classify new samples with a trained model.

    Features are matched by name, as by :func:`eelm_bio.pp.match_features`. Gaps and absent features
    are filled by the model. A gap may be evidence too, but an absent feature is none.

    Parameters
    ----------
    adata
        Samples by features, processed as the training data were.
    model
        An AnnData that :func:`aslfn_classify` has run on, the path of a saved model, or what
        :func:`eelm_bio.io.load_model` returns.
    new_cohort
        Align the samples, at least 10 from one site or platform, to the training cohort. They may
        be on another scale, and mostly of one class.
    explain
        Give each feature's part in each call.
    label_key
        A column of ``obs`` with the true classes, to score the predictions against. It has no
        part in making them.
    positive
        As in :func:`aslfn_classify`.
    groups
        A column of ``obs``, or one value per sample, such as the patient. A group counts as one
        sample in the scores' intervals. A Series is joined to the samples by name.
    layer
        The layer to read instead of ``X``.
    use_rep
        A key of ``obsm`` to read instead. By default the one that the model was trained on, if any.
        The samples must have been projected into the training data's space.
    mask_obs
        The samples to classify: a boolean column of ``obs``, or a boolean array.
    missing_values
        A number, or several, that marks a gap in these samples. What marked a gap in the training
        data does so here too, as does what a reader or an earlier tool recorded for `adata`.
    key_added
        The prefix of every slot written.
    model_key
        The `key_added` that the model was trained with, if it is an AnnData.
    min_overlap
        The least share of the model's features that the data must have.
    check_scale
        Refuse linear values if the model was trained on logs, and the reverse; and refuse a batch
        that has shifted as a whole, other than toward a class.
    report, title
        The path of a self-contained HTML page to write, and what it calls the data.
    files
        Files for that page to name, by their role, such as ``{"Results": "results.xlsx"}``. It
        names the table and the sample sheet that :func:`~eelm_bio.io.read` read by itself.
    copy
        Return a changed copy instead of changing `adata`.

    Returns
    -------
    ``None``, or the copy. With the default `key_added`, these slots are written:

    ``obs["aslfn"]``, ``obs["aslfn_confidence"]``, ``obsm["aslfn_proba"]``
        The most probable class, its probability, and that of each of ``uns["aslfn"]["classes"]``.
    ``obs["aslfn_typicality"]``
        A p-value for "this sample is like the class that it was called as". Where it is low, the
        sample may be of none of the classes, however high its probability.
    ``layers["aslfn_contribution"]``, ``obs["aslfn_baseline"]``, ``obs["aslfn_runner_up"]``
        With `explain`: each feature's part in the log odds of the call over the runner-up. They
        add up to it with the baseline. With `use_rep` the parts are in ``obsm``.
    ``obs["aslfn_reasons"]``
        With `explain`: the three features that speak most for the call, as text.
    ``obs["aslfn_unstable"]``, ``obs["aslfn_n_missing"]``
        Whether the class could change with the cells that were filled, and their number.
    ``obs["aslfn_outlier"]``
        Whether the sample is unlike any training sample.
    ``uns["aslfn"]``
        ``params``, ``classes``, the ``overlap`` of the features, the ``markers`` that were taken as
        gaps, and the ``model`` applied. With `label_key` also ``metrics``, and with `new_cohort`
        also ``alignment``.
    """
    check_anndata(adata, "ASLFNClassifier")
    check_key(key_added)
    check_not_overwritten(key_added, label_key, groups, mask_obs)
    check_report(report, files)
    fitted, truth = as_model(model, model_key), None
    positive_class = positive_code(fitted.classes, positive)
    if use_rep is None and layer is None:
        use_rep = next(map(str, fitted.representation.rep), None)
    source = Source.of(adata, layer, use_rep, mask_obs)
    names, var = source.sample_names, source.data.var
    units = Design.of(replicates=source.labels(groups, "groups")).replicates
    labels = pd.Series(np.nan, names)
    if label_key is not None:
        labels = source.of_used(column(adata.obs, label_key, "obs"))
        truth = known_classes(labels, fitted.classes, label_key)
    elif positive is not None:
        raise ValueError(f"{option('positive')} is for scoring. Name the true classes too.")

    x, value_type = read_new_samples(source, fitted, missing_values, new_cohort)
    match, overlap = find_inputs(fitted, var.index, min_overlap)
    # The features that `pp.match_features` has added were not measured.
    added = np.asarray(var.get("matched_name", var.index) == "")[match.columns]
    prediction, notes = predict(
        fitted.without(added),
        x,
        match,
        value_type,
        names,
        new_cohort=new_cohort,
        check_scale=check_scale,
        explain=explain or report is not None,
    )
    notes["overlap"] = overlap
    warn_of_doubts(prediction, notes, names.to_numpy())
    if truth is not None:
        units = np.arange(len(names)) if units is None else units
        sizes = count_groups(truth, units, len(fitted.classes)).astype(float)
        notes["metrics"] = score(
            truth, prediction.proba, sizes, fitted.priors, fitted.classes, positive_class
        )
    if report is not None:
        from eelm_bio._report.classifier import Classified, write_predictions
        from eelm_bio.io._anndata import files_of

        saved = {"Model": model} if isinstance(model, str | os.PathLike) else {}
        files = {**files_of(adata, files), **saved}
        data = Classified(x, value_type, labels, loaded(var), title, files)
        write_predictions(report, data, fitted, prediction, notes, truth)
    named = {"label_key": label_key, "layer": layer, "groups": groups}
    named |= {"use_rep": source.rep, "mask_obs": mask_obs}
    params = {"new_cohort": new_cohort, "min_overlap": min_overlap, "check_scale": check_scale}

    adata = copied(adata) if copy else adata
    write_prediction(adata, key_added, source, prediction, fitted.classes, explain=explain)
    adata.uns[key_added] = storable(
        {
            "params": params | {k: v for k, v in named.items() if isinstance(v, str)},
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "classes": fitted.classes,
            "markers": np.array(value_type.markers, float),
            **notes,
            "model": fitted.to_arrays(),
        }
    )
    return adata if copy else None

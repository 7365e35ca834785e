"""Plots of what `tl.aslfn_classify` found, and of `tl.aslfn_predict` against known labels."""

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from eelm_bio._core.classify.features import top_markers
from eelm_bio._report.draw import classes
from eelm_bio._report.labels import feature_labels
from eelm_bio._runtime.messages import check_count, listing
from eelm_bio._slots.scores import (
    class_evidence,
    class_names,
    scored_samples,
    scores_of,
    signature_of,
)

from ._axes import documented, render


@documented
def top_features(
    adata: AnnData,
    *,
    group: Any = None,
    n_features: int = 20,
    gene_symbols: str | bool | None = None,
    key: str = "aslfn",
    show: bool | None = None,
    ax: Axes | None = None,
) -> Axes | None:
    """Plot Goodman and Kruskal's gamma for the features with the strongest evidence.

    A bar is hatched if the feature's gaps are evidence. They then rank below every value.

    Parameters
    ----------
    adata
        The result of :func:`~eelm_bio.tl.aslfn_classify`. For one of
        :func:`~eelm_bio.tl.aslfn_predict` with `label_key`, the plot shows the model's selected
        features in the new samples.
    group
        A class to set against the rest. By default each feature is shown for its own best class.
    n_features
        How many to show. Each class's are chosen by p-value, as gamma from few pairs is noisy.
    gene_symbols
        A column of `var` with the names to show. By default, gene symbols if there are any.
    key
        The classification's `key_added`.
    """
    names = class_names(adata, key)
    if group is not None and str(group) not in names:
        raise ValueError(f"There is no class {group!r}. The classes are: {listing(names, 20)}.")
    check_count("n_features", n_features, 1)
    var, gamma, pvalue, by_gaps = class_evidence(adata, key)
    code = None if group is None else names.index(str(group))
    top, codes = top_markers(gamma, pvalue, n_features, code)
    labels = feature_labels(var, gene_symbols)
    shown = [labels[at] for at in top]
    return render(
        lambda ax: classes.gammas(ax, shown, gamma[top, codes], by_gaps[top], codes, names),
        show,
        ax,
        (3.6, classes.list_height(shown)),
    )


@documented
def confusion_matrix(
    adata: AnnData, *, key: str = "aslfn", show: bool | None = None, ax: Axes | None = None
) -> Axes | None:
    """Count the labelled samples by their true and their predicted class.

    Parameters
    ----------
    adata
        The result of :func:`~eelm_bio.tl.aslfn_classify`, or of
        :func:`~eelm_bio.tl.aslfn_predict` with `label_key`.
    key
        Its `key_added`.
    """
    names, (truth, proba, _) = class_names(adata, key), scored_samples(adata, key)
    size = classes.confusion_size(names)
    return render(lambda ax: classes.confusion(ax, truth, proba, names), show, ax, size)


@documented
def roc(
    adata: AnnData, *, key: str = "aslfn", show: bool | None = None, ax: Axes | None = None
) -> Axes | None:
    """Draw the ROC curve of each class against the rest.

    Parameters
    ----------
    adata
        The result of :func:`~eelm_bio.tl.aslfn_classify`, or of
        :func:`~eelm_bio.tl.aslfn_predict` with `label_key`.
    key
        Its `key_added`.
    """
    names, (truth, proba, positive) = class_names(adata, key), scored_samples(adata, key)
    return render(
        lambda ax: classes.roc(ax, truth, proba, names, positive), show, ax, classes.SQUARE
    )


@documented
def calibration(
    adata: AnnData, *, key: str = "aslfn", show: bool | None = None, ax: Axes | None = None
) -> Axes | None:
    """Plot how often a class was the true one against its predicted probability.

    The dashed line is where right probabilities would lie. It leaves the diagonal if the classes
    are not as common among these samples as the model's priors say, which by default are equal.

    Parameters
    ----------
    adata
        The result of :func:`~eelm_bio.tl.aslfn_classify`, or of
        :func:`~eelm_bio.tl.aslfn_predict` with `label_key`.
    key
        Its `key_added`.
    """
    names, (truth, proba, positive) = class_names(adata, key), scored_samples(adata, key)
    priors = np.asarray(scores_of(adata, key)["model"]["priors"])
    return render(
        lambda ax: classes.calibration(ax, truth, proba, priors, names, positive),
        show,
        ax,
        classes.SQUARE,
    )


@documented
def signature_size(
    adata: AnnData, *, key: str = "aslfn", show: bool | None = None, ax: Axes | None = None
) -> Axes | None:
    """Plot the cross-validated accuracy against the number of features in the signature.

    Parameters
    ----------
    adata
        The result of :func:`~eelm_bio.tl.aslfn_classify` with `max_features`.
    key
        Its `key_added`.
    """
    signature, chance = signature_of(adata, key), scores_of(adata, key)["metrics"]["chance"]
    return render(lambda ax: classes.accuracy_by_size(ax, signature, chance), show, ax)


@documented
def signature_stability(
    adata: AnnData,
    *,
    gene_symbols: str | bool | None = None,
    key: str = "aslfn",
    show: bool | None = None,
    ax: Axes | None = None,
) -> Axes | None:
    """Plot how often the folds chose each feature of the signature, in the order chosen.

    Parameters
    ----------
    adata
        The result of :func:`~eelm_bio.tl.aslfn_classify` with `max_features`.
    gene_symbols
        A column of `var` with the names to show. By default, gene symbols if there are any.
    key
        Its `key_added`.
    """
    signature = signature_of(adata, key)
    var = adata.var[~adata.var_names.duplicated()].reindex(signature["features"])
    shown = feature_labels(var, gene_symbols)
    size = (3.2, classes.list_height(shown))
    frequency, by_gaps = signature["frequency"], signature.get("by_gaps", np.zeros(len(var), bool))
    return render(lambda ax: classes.stability(ax, shown, frequency, by_gaps), show, ax, size)

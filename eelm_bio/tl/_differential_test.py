"""`tl.differential_test`: any design, without taking filled cells for measurements."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._core.differential.question import Question, as_names
from eelm_bio._core.differential.table import answer
from eelm_bio._report.page import Files, check_report
from eelm_bio._report.sample_values import SampleValues
from eelm_bio._slots import filled
from eelm_bio._slots.aggregation import (
    aggregation_step,
    check_rolled_up_together,
    support_of,
    unit_of,
)
from eelm_bio._slots.lookup import (
    check_anndata,
    feature_mask,
    loaded,
    sample_mask,
    unflagged_features,
)
from eelm_bio._slots.values import measured_values


def differential_test(
    adata: AnnData,
    groupby: str | None = None,
    *,
    group: Any = None,
    reference: Any = None,
    contrasts: Any = None,
    covariates: str | Sequence[str] | None = None,
    design: str | None = None,
    coef: str | Sequence[str] | None = None,
    joint: bool = False,
    batch_key: str | bool | None = None,
    replicate_key: str | None = None,
    min_effect: float = 0,
    normalize: bool = True,
    group_shift: str = "auto",
    prioritize: bool = True,
    scale: str = "auto",
    missing_values: Any = np.nan,
    layer: str | None = None,
    key: str | None = None,
    mask_obs: Any = None,
    mask_var: Any = None,
    report: str | os.PathLike[str] | None = None,
    title: str | None = None,
    notes: Sequence[str] = (),
    files: Files | None = None,
) -> pd.DataFrame:
    """Test each feature for differences between groups, along a number, or in any linear model.

    A filled value borrows from other features, their real differences included, so a test that
    takes it for a measurement finds too much. This one runs limma's moderated t-test on the
    measured cells, and counts gaps as evidence as far as the data show that low values go missing.
    A feature that one group lacks is tested by how unlikely that is at its level in the other.

    Parameters
    ----------
    adata
        Samples by features, before or after :func:`~eelm_bio.pp.eelm_impute`. It is not changed.
    groupby
        The column of `obs` to test. Samples without a value there are left out. A few numbers that
        repeat, such as doses, name groups. Measurements such as ages get a slope.
    group, reference
        `group` alone is tested against all other samples, and `reference` alone has each other
        group tested against it. With both, the other groups are left out.
    contrasts
        A list of pairs such as ``[("treated", "control")]``, or ``"all"``, the default: each group
        against the earlier ones, with "day 2" before "day 10". All groups inform the estimate of
        the noise.
    covariates
        Columns of `obs` to allow for: numbers as slopes, and anything else as categories.
    design, coef
        A formula such as ``"~ genotype * treatment"``, and its terms or columns to test: by
        default the groups of `groupby`, or else the last term.
    joint
        Test all the contrasts, or all columns of the term, together: does the feature differ
        anywhere among the groups, or along the time course?
    batch_key
        A column of `obs`, such as the batch or, for paired samples, the patient. Groups are
        compared within its values, and a feature absent from a whole batch counts as not measured
        there. By default that of the imputation; `False` for none.
    replicate_key
        A column of `obs`. Samples that share a value are one biological unit. By default MSstats'
        `BioReplicate`, if it shows technical replicates.
    min_effect
        Test for effects larger than this, as limma's `treat` does; 1 is twofold on log2.
    normalize
        Allow for each sample's loading.
    group_shift
        What normalising does where one group is higher throughout. ``"auto"`` removes that if it is
        loading, keeps it if it is enrichment, as in a pull-down, and stops if the data cannot tell.
        ``"keep"`` normalises within the groups only, and ``"remove"`` takes it for loading.
    prioritize
        Rank the features by the size of `effect_shrunk`, and not by p-value. It changes no other
        column. A joint test is always ranked by p-value.
    scale
        ``"log"`` takes log2 first and ``"linear"`` does not; ``"counts"`` and ``"proportions"``
        have transforms of their own. ``"auto"`` takes what the reader recorded, or tells them
        apart, or asks.
    missing_values
        Numbers that stand for a gap besides NaN.
    layer
        The values to test, or ``"X"``. By default the imputed layer, unless `X` is newer. Filled
        cells count as gaps in any layer.
    key
        The imputation's `key_added`. It is found without this unless there are several.
    mask_obs
        The samples to use. By default all.
    mask_var
        The features to test. By default all but decoys and contaminants. The others still inform
        the normalisation and the noise, so a feature's effect and p-value stay as they are.
    report, title, notes
        The path of a self-contained HTML page to write, its heading, and lines on what was read.
    files
        Files for that page to name, by their role, such as ``{"Results": "results.xlsx"}``. It
        names the table and the sample sheet that :func:`~eelm_bio.io.read` read by itself.

    Returns
    -------
    A row for each contrast and feature, in the order of `var`; NaN where there is nothing to test.

    ``contrast``, ``group``, ``reference``
        Such as "treated vs control", or the name of a slope or coefficient.
    ``mean``
        Of the measured values, on the tested scale.
    ``effect``, ``se``, ``ci_low``, ``ci_high``
        `group` minus `reference`, a log2 fold change where logs were taken, and a 95% interval. A
        joint test gives the largest of its effects, and no interval.
    ``pvalue``, ``qvalue``
        Two-sided, and adjusted by Benjamini and Hochberg's method within the contrast. Without
        `min_effect`, the p-value is under 0.05 just when the interval excludes 0.
    ``effect_shrunk``
        The effect to expect, given also how large and common the other features' changes are.
    ``rank``
        1 for the strongest feature of the contrast.
    ``n_group``, ``n_reference``
        The number of measured values.
    ``absent``
        Whether one group has none. That is often chance, so go by the q-value. The effect's size is
        then rough, and the far end of its interval is infinite.

    The columns of `var` follow. ``.attrs`` holds the ``scale``, the ``design``, the ``loadings``
    and the other settings. Its ``steps`` say in words what was done, and ``methods`` is a paragraph
    for a paper, with its ``references``.

    Examples
    --------
    >>> import eelm_bio as eb
    >>> table = eb.tl.differential_test(eb.datasets.srbct(), "label", group="EWS")
    >>> bool((table["qvalue"] < 0.05).sum() > 100)
    True
    """
    check_anndata(adata, "eelmTest() in R")
    check_report(report, files)
    if key is None:
        key = filled.imputation_key(adata, layer)
    else:
        filled.filled_cells(adata, key)
    layer = filled.layer_to_test(adata, layer, key)
    if batch_key is None:
        batch_key = filled.imputation_batch_key(adata, key)
    samples, use_samples = loaded(adata.obs), sample_mask(adata, mask_obs)
    check_rolled_up_together(adata, use_samples, samples.get(batch_key))
    question = Question(
        groupby=groupby,
        group=group,
        reference=reference,
        contrasts=contrasts,
        covariates=as_names(covariates),
        design=design,
        coef=as_names(coef),
        batch_key=str(batch_key) if batch_key else None,
        replicate_key=_declared_units(samples) if replicate_key is None else replicate_key,
        min_effect=min_effect,
        normalize=normalize,
        group_shift=group_shift,
        prioritize=prioritize,
        joint=joint,
    )
    fill_counts = [filled.count_name(each) for each in filled.imputation_keys(adata)]
    reported = feature_mask(adata, mask_var)
    background = reported | unflagged_features(adata)
    values, value_type = measured_values(
        adata,
        layer,
        key,
        scale=scale,
        missing_values=missing_values,
        samples=use_samples,
        features=background,
    )
    value_type.require_certainty()
    found = answer(
        question,
        values,
        value_type,
        samples,
        loaded(adata.var).drop(columns=fill_counts, errors="ignore"),
        support=support_of(adata, values),
        use_samples=use_samples,
        background=background,
        reported=reported,
        earlier_steps=list(_earlier_steps(adata)),
    )
    table = found.table
    table.attrs["layer"] = layer
    if unit := unit_of(adata):
        table.attrs["rolled_up_from"] = unit
    table.attrs["values"] = SampleValues.of(found, values, value_type, samples, loaded(adata.var))
    if report is not None:
        from eelm_bio._report.study import write_study
        from eelm_bio.io._anndata import files_of

        about: dict[str, Any] = {"title": title, "read": notes, "files": files_of(adata, files)}
        write_study(report, found, values, value_type, samples, loaded(adata.var), **about)
    return table


def _declared_units(samples: pd.DataFrame) -> str | None:
    """As in MSstats, the runs are the units where a condition has a single subject."""
    for condition, subject in (("Condition", "BioReplicate"), ("GROUP", "SUBJECT")):
        if condition in samples and subject in samples:
            subjects = samples.groupby(condition, observed=True)[subject]
            if subjects.nunique().between(2, subjects.count() - 1).any():
                return subject
    return None


def _earlier_steps(adata: AnnData) -> Iterator[str]:
    if step := aggregation_step(adata):
        yield step
    if rule := adata.uns.get("filter_missing"):
        least = rule["min_valid"]
        where = (
            f" in {rule['mode']} of the groups of {rule['groupby']!r}" if "groupby" in rule else ""
        )
        yield (
            f"Features needed {format(least, '.0%' if least < 1 else 'g')} valid values{where}, "
            f"which removed {rule['n_removed']:,} of {rule['n_before']:,}."
        )
    if "normalize_samples" in adata.uns:
        yield "The samples had been normalised beforehand, by one scaling factor each."

"""Answer a question with a table that has a row for each contrast and feature."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._core.design import Contrast
from eelm_bio._core.qc import SampleQC, are_empty
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import listing, option, warn
from eelm_bio._runtime.threads import single_threaded_blas

from .analysis import Analysis, analyse
from .normalize import offsets_step, why_no_offsets
from .question import Question, Test, designs_for
from .ranking import qvalues
from .terms import is_number

_BYTES_PER_CELL, _RESULT_COLUMNS = 24, 13
_EFFECT_UNITS = {
    "linear": "difference",
    "log": "log2 fold change",
    "counts": "log2 fold change",
    "proportions": "difference in log2 odds",
}
_SCALES = {
    "linear": "The values were tested as they are; for log2 values, effects are log2 fold changes.",
    "log": "The values were tested as their logarithms to base 2.",
    "counts": "The values were taken as counts, and tested as log2(count + 1) at a common depth.",
    "proportions": "The values were taken as proportions, and tested as log2 odds (M-values).",
}


@dataclass(frozen=True)
class Answer:
    table: pd.DataFrame
    tested: Floats
    """The values as they were tested, with NaN for all that was left out."""
    used: Bools
    qc: SampleQC
    """Of the samples that were `used`."""
    offsets: Floats | None
    """Likewise, if they were normalised."""


@single_threaded_blas()  # The products are small, and on a busy machine idle threads spin.
def answer(
    question: Question,
    values: Floats,
    value_type: ValueType,
    samples: pd.DataFrame,
    features: pd.DataFrame,
    *,
    use_samples: Bools | None,
    background: Bools,
    reported: Bools,
) -> Answer:
    """The samples' offsets, the noise and the gaps are learnt from the `background` features.

    Those of them that are `reported` get results, and share the false discovery rate.
    """
    values = values if background.all() else values.compress(background, axis=1)
    values = values.astype(float, copy=False)
    used, tests = designs_for(question, samples, _with_values(values, samples.index, use_samples))
    n_contrasts = sum(len(test.contrasts) for test in tests)
    size = _BYTES_PER_CELL * n_contrasts * len(features) * (_RESULT_COLUMNS + features.shape[1])
    require_memory(size, "The table", f"Choose fewer pairs in {option('contrasts')}.")
    values = values if used.all() else values[used]
    analyses = [
        analyse(
            values,
            value_type,
            test.design,
            test.contrasts,
            normalized=question.normalize,
            group_shift=question.group_shift,
            min_effect=question.min_effect,
            prioritize=question.prioritize,
        )
        for test in tests
    ]

    rows = (
        part
        for test, analysis in zip(tests, analyses, strict=True)
        for part in _rows(test.contrasts, analysis, background, reported)
    )
    table = pd.concat(rows, ignore_index=True)
    annotations = features.rename(columns=lambda name: f"{name}_var" if name in table else name)
    annotations = annotations.iloc[np.tile(np.arange(len(features)), n_contrasts)]
    table = pd.concat([table, annotations.reset_index(drop=True)], axis=1)
    table.index = annotations.index
    table.attrs = _settings(question, value_type, samples.index[used], tests, analyses[0])
    table.attrs["steps"] = list(_steps(question, value_type, samples, used, tests, analyses[0]))
    table.attrs["annotations"] = list(annotations.columns)

    first = analyses[0]
    tested = first.tested
    if not (used.all() and reported.all()):
        tested = np.full((len(samples), len(features)), np.nan)
        tested[np.ix_(used, reported)] = first.tested.compress(reported[background], axis=1)
    offsets = None if first.offsets is None else first.offsets.per_sample
    return Answer(table, tested, used, first.qc, offsets)


def _with_values(values: Floats, names: pd.Index, use: Bools | None) -> Bools:
    use = np.ones(len(values), bool) if use is None else use
    empty = are_empty(values) & use
    if (empty == use).all():
        raise ValueError("There is no measured value to test.")
    if empty.any():
        warn(f"Samples without a measured value were left out: {listing(names[empty])}.")
    return use & ~empty


def _rows(
    contrasts: list[Contrast], analysis: Analysis, background: Bools, reported: Bools
) -> Iterator[pd.DataFrame]:
    def for_all(vector: Any, elsewhere: Any = np.nan) -> Any:
        whole = np.full(len(reported), elsewhere)
        whole[reported] = vector[reported[background]]
        return whole

    seen = ~np.isnan(analysis.tested)
    means = np.nansum(analysis.tested, axis=0) / np.where(
        seen.any(axis=0), seen.sum(axis=0), np.nan
    )
    for contrast, found in zip(contrasts, analysis.differences, strict=True):
        pvalues = for_all(found.pvalue)
        sides = (slice(None), slice(0)) if contrast.sides is None else contrast.sides
        yield pd.DataFrame(
            {
                "contrast": contrast.name,
                "group": contrast.side_names[0],
                "reference": contrast.side_names[1],
                "mean": for_all(means),
                "effect": for_all(found.effect),
                "se": for_all(found.se),
                "ci_low": for_all(found.ci_low),
                "ci_high": for_all(found.ci_high),
                "pvalue": pvalues,
                "qvalue": qvalues(pvalues),
                "effect_shrunk": for_all(found.effect),
                "rank": pd.Series(pvalues).rank(method="first"),
                "n_group": for_all(seen[sides[0]].sum(axis=0), 0),
                "n_reference": for_all(seen[sides[1]].sum(axis=0), 0),
                "absent": for_all(found.absent, False),
            }
        )


def _settings(
    question: Question, value_type: ValueType, names: pd.Index, tests: list[Test], first: Analysis
) -> dict[str, Any]:
    contrasts = [contrast for test in tests for contrast in test.contrasts]
    offsets = () if first.offsets is None else first.offsets.per_sample.tolist()
    return {
        "contrasts": [contrast.name for contrast in contrasts],
        "group": contrasts[0].side_names[0],
        "reference": contrasts[0].side_names[1],
        "groupby": question.groupby,
        "scale": value_type.scale,
        "effect_unit": _EFFECT_UNITS[value_type.scale],
        "design": tests[0].formula,
        "covariates": question.covariates,
        "batch_key": question.batch_key,
        "replicate_key": question.replicate_key,
        "min_effect": float(question.min_effect),
        "normalize": first.offsets is not None,
        "loadings": dict(zip(map(str, names), offsets, strict=False)),
    }


def _steps(
    question: Question,
    value_type: ValueType,
    samples: pd.DataFrame,
    used: Bools,
    tests: list[Test],
    analysis: Analysis,
) -> Iterator[str]:
    """What was done, in plain sentences for the shell and the report."""
    if not used.all():
        yield f"Samples left out: {listing(samples.index[~used])}."
    if len(failed := samples.index[used][~analysis.qc.passes]):
        yield f"Samples that are blank or far from their group, and were kept: {listing(failed)}."
    yield _SCALES[value_type.scale]
    if markers := " or ".join(f"{marker:g}" for marker in value_type.markers):
        yield f"Cells of exactly {markers} were taken as gaps."
    if analysis.offsets is not None:
        yield offsets_step(analysis.offsets)
    else:
        reason = why_no_offsets(analysis.tested, value_type) if question.normalize else None
        yield "The samples were not normalised" + (f": {reason}." if reason else ".")
    if (units := tests[0].design.replicates) is not None:
        yield (
            f"The {used.sum()} samples count as {units.max() + 1} biological units, by "
            f"{question.replicate_key!r}."
        )
    allowed = [
        f"{name!r} (as {'a number' if is_number(samples[name]) else 'categories'})"
        for name in question.covariates
    ] + ([] if question.batch_key is None else [f"the batches in {question.batch_key!r}"])
    yield (
        "Each feature's measured values got a linear model and a moderated t-test"
        + (f", allowing for {', '.join(allowed)}." if allowed else ".")
    )
    if analysis.groups_weighted:
        yield "Groups that are noisier across all features were weighted down."
    if np.isnan(analysis.tested).any():
        counted = any(contrast.counts_gaps for test in tests for contrast in test.contrasts)
        yield "No filled value was tested." + counted * (
            " Gaps counted as evidence as far as low values go missing in these data."
        )
    if analysis.prioritized:
        yield (
            "The p-values favour the direction in which most changes go and, if the steady "
            "features drift between the groups, larger effects."
        )
    if question.min_effect:
        yield f"The test was for effects larger than {question.min_effect:g} either way."
    yield "Benjamini and Hochberg's q-values hold the false discovery rate within each contrast."

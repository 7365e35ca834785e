"""Answer a question with a table that has a row for each contrast and feature."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eelm_bio._core.aggregate.support import Support
from eelm_bio._core.arrays import Bools, Floats
from eelm_bio._core.qc import SampleQC, are_empty
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import listing, option, warn
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import single_threaded_blas

from .analysis import Analysis, analyse, work_of
from .question import Question, Test, designs_for
from .ranking import qvalues, ranks
from .wording import Account

_BYTES_PER_CELL, _RESULT_COLUMNS = 24, 15
_EFFECT_UNITS = {
    "linear": "difference",
    "log": "log2 fold change",
    "counts": "log2 fold change",
    "proportions": "difference in log2 odds",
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
    tests: list[Test]


@single_threaded_blas()  # The products are small, and on a busy machine idle threads spin.
def answer(
    question: Question,
    values: Floats,
    value_type: ValueType,
    samples: pd.DataFrame,
    features: pd.DataFrame,
    *,
    support: Support | None,
    use_samples: Bools | None,
    background: Bools,
    reported: Bools,
    earlier_steps: list[str],
) -> Answer:
    """The samples' offsets, the noise and the gaps are learnt from the `background` features.

    Those of them that are `reported` get results, and share the false discovery rate.
    """
    values = values if background.all() else values.compress(background, axis=1)
    values = values.astype(float, copy=False)
    used, tests = designs_for(question, samples, _with_values(values, samples.index, use_samples))
    n_contrasts = 1 if question.joint else sum(len(test.contrasts) for test in tests)
    size = _BYTES_PER_CELL * n_contrasts * len(features) * (_RESULT_COLUMNS + features.shape[1])
    require_memory(size, "The table", f"Choose fewer pairs in {option('contrasts')}.")
    values = values if used.all() else values[used]
    support = None if support is None else support.take(used, background)
    with Progress("Testing", sum(map(work_of, tests))) as progress:
        analyses = [
            analyse(values, value_type, support, question, test, progress.advance) for test in tests
        ]

    credit = np.ones(values.shape[1]) if support is None else support.credit
    rows = (
        part
        for test, analysis in zip(tests, analyses, strict=True)
        for part in _rows(question, test, analysis, background, reported, credit)
    )
    table = pd.concat(rows, ignore_index=True)
    annotations = features.rename(columns=lambda name: f"{name}_var" if name in table else name)
    annotations = annotations.iloc[np.tile(np.arange(len(features)), n_contrasts)]
    table = pd.concat([table, annotations.reset_index(drop=True)], axis=1)
    table.index = annotations.index
    table.attrs = _settings(question, value_type, samples.index[used], tests, analyses[0])
    account = Account(question, value_type, samples, used, tests, analyses, support is not None)
    table.attrs["steps"] = [*earlier_steps, *account.steps()]
    table.attrs["methods"], table.attrs["references"] = account.methods(earlier_steps)
    table.attrs["annotations"] = list(annotations.columns)

    first = analyses[0]
    tested = first.tested
    if not (used.all() and reported.all()):
        tested = np.full((len(samples), len(features)), np.nan)
        tested[np.ix_(used, reported)] = first.tested.compress(reported[background], axis=1)
    offsets = None if first.offsets is None else first.offsets.per_sample
    return Answer(table, tested, used, first.qc, offsets, tests)


def _with_values(values: Floats, names: pd.Index, use: Bools | None) -> Bools:
    use = np.ones(len(values), bool) if use is None else use
    empty = are_empty(values) & use
    if (empty == use).all():
        raise ValueError("There is no measured value to test.")
    if empty.any():
        warn(f"Samples without a measured value were left out: {listing(names[empty])}.")
    return use & ~empty


def _rows(
    question: Question,
    test: Test,
    analysis: Analysis,
    background: Bools,
    reported: Bools,
    credit: Floats,
) -> Iterator[pd.DataFrame]:
    def for_all(vector: Any, elsewhere: Any = np.nan) -> Any:
        whole = np.full(len(reported), elsewhere)
        whole[reported] = vector[reported[background]]
        return whole

    seen = ~np.isnan(analysis.tested)
    means = np.nansum(analysis.tested, axis=0) / np.where(
        seen.any(axis=0), seen.sum(axis=0), np.nan
    )
    for contrast, result in zip(test.contrasts, analysis.results, strict=False):
        found, sides = result.differences, contrast.sides
        names: Any = contrast.side_names
        pvalues, effects, shrunk = map(for_all, (found.pvalue, found.effect, result.shrunk))
        if result.largest is not None:
            every = [
                (each.side_names[0] or each.name, each.side_names[1]) for each in test.contrasts
            ]
            largest = np.where(np.isnan(effects), -1, for_all(result.largest, 0))
            names, sides = np.array([*every, ("", "")], object)[largest].T, None
        sizes = shrunk * for_all(credit) if question.ranks_by_effect else None
        group, reference = (slice(None), slice(0)) if sides is None else sides
        yield pd.DataFrame(
            {
                "contrast": test.joint_name or contrast.name,
                "group": names[0],
                "reference": names[1],
                "mean": for_all(means),
                "effect": effects,
                "se": for_all(found.se),
                "ci_low": for_all(found.ci_low),
                "ci_high": for_all(found.ci_high),
                "pvalue": pvalues,
                "qvalue": qvalues(pvalues),
                "effect_shrunk": shrunk,
                "rank": ranks(pvalues, effects, sizes),
                "n_group": for_all(seen[group].sum(axis=0), 0),
                "n_reference": for_all(seen[reference].sum(axis=0), 0),
                "absent": for_all(found.absent, False),
            }
        )


def _settings(
    question: Question, value_type: ValueType, names: pd.Index, tests: list[Test], first: Analysis
) -> dict[str, Any]:
    contrasts = [contrast for test in tests for contrast in test.contrasts]
    sides = ("", "") if question.joint else contrasts[0].side_names
    offsets = () if first.offsets is None else first.offsets.per_sample.tolist()
    return {
        "contrasts": [tests[0].joint_name] if question.joint else [each.name for each in contrasts],
        "joint": question.joint,
        "group": sides[0],
        "reference": sides[1],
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

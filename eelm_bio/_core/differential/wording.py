"""What a test did, in words: as steps for its user, and as a methods paragraph for a paper."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.messages import listing
from eelm_bio._version import __version__

from .analysis import Analysis, Applied
from .normalize import offsets_methods, offsets_step, why_no_offsets
from .question import Question, Test
from .terms import is_number

# By the words that cite them.
_REFERENCES = {
    "Benjamini and Hochberg 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false "
    "discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal "
    "Statistical Society B 57, 289-300.",
    "Du et al. 2010": "Du P, Zhang X, Huang CC, et al. (2010). Comparison of Beta-value and "
    "M-value methods for quantifying methylation levels by microarray analysis. BMC "
    "Bioinformatics 11, 587.",
    "Goeminne et al. 2020": "Goeminne LJE, Sticker A, Martens L, Gevaert K, Clement L (2020). "
    "MSqRob takes the missing hurdle: uniting intensity- and count-based proteomics. Analytical "
    "Chemistry 92, 6278-6287.",
    "Lancaster 1961": "Lancaster HO (1961). Significance tests in discrete distributions. Journal "
    "of the American Statistical Association 56, 223-234.",
    "Lange et al. 1989": "Lange KL, Little RJA, Taylor JMG (1989). Robust statistical modeling "
    "using the t distribution. Journal of the American Statistical Association 84, 881-896.",
    "Law et al. 2014": "Law CW, Chen Y, Shi W, Smyth GK (2014). voom: precision weights unlock "
    "linear model analysis tools for RNA-seq read counts. Genome Biology 15, R29.",
    "Li and Smyth 2023": "Li M, Smyth GK (2023). Neither random nor censored: estimating "
    "intensity-dependent probabilities for missing values in label-free proteomics. "
    "Bioinformatics 39, btad200.",
    "Mantel and Haenszel 1959": "Mantel N, Haenszel W (1959). Statistical aspects of the analysis "
    "of data from retrospective studies of disease. Journal of the National Cancer Institute 22, "
    "719-748.",
    "Matthews et al. 1990": "Matthews JNS, Altman DG, Campbell MJ, Royston P (1990). Analysis of "
    "serial measurements in medical research. BMJ 300, 230-235.",
    "McCarthy and Smyth 2009": "McCarthy DJ, Smyth GK (2009). Testing significance relative to a "
    "fold-change threshold is a TREAT. Bioinformatics 25, 765-771.",
    "Ritchie et al. 2006": "Ritchie ME, Diyagama D, Neilson J, et al. (2006). Empirical array "
    "quality weights in the analysis of microarray data. BMC Bioinformatics 7, 261.",
    "Simes 1986": "Simes RJ (1986). An improved Bonferroni procedure for multiple tests of "
    "significance. Biometrika 73, 751-754.",
    "Smyth 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing "
    "differential expression in microarray experiments. Statistical Applications in Genetics and "
    "Molecular Biology 3, Article 3.",
    "Stephens 2017": "Stephens M (2017). False discovery rates: a new deal. Biostatistics 18, "
    "275-294.",
    "Wilson and Hilferty 1931": "Wilson EB, Hilferty MM (1931). The distribution of chi-square. "
    "Proceedings of the National Academy of Sciences 17, 684-688.",
}
# For the steps, and for the methods.
_SCALES = {
    "linear": (
        "The values were tested as they are; for log2 values, effects are log2 fold changes.",
        "Values were analysed on the scale on which they were supplied.",
    ),
    "log": (
        "The values were tested as their logarithms to base 2.",
        "Values were log2-transformed.",
    ),
    "counts": (
        "The values were taken as counts, and tested as log2(count + 1){depth}.",
        "Counts were transformed to log2(count + 1){depth}, and no variance was taken to be "
        "smaller than a Poisson variable's.",
    ),
    "proportions": (
        "The values were taken as proportions, and tested as log2 odds (M-values).",
        "Proportions were transformed to log2 odds (M-values; Du et al. 2010), with an offset of "
        "0.01.",
    ),
}


@dataclass(frozen=True)
class Account:
    question: Question
    value_type: ValueType
    samples: pd.DataFrame
    used: Bools
    tests: list[Test]
    analyses: list[Analysis]
    rolled_up: bool

    @property
    def _applied(self) -> Applied:
        return reduce(or_, (analysis.applied for analysis in self.analyses))

    @property
    def _notes(self) -> list[str]:
        return [*dict.fromkeys(note for test in self.tests for note in test.notes)]

    def steps(self) -> Iterator[str]:
        """In plain sentences, for the shell and the report."""
        question, used, first, applied = self.question, self.used, self.analyses[0], self._applied
        if not used.all():
            yield f"Samples left out: {listing(self.samples.index[~used])}."
        if len(failed := self.samples.index[used][~first.qc.passes]):
            names = listing(failed)
            yield f"Samples that are blank or far from their group, and were kept: {names}."
        depth = " at a common depth" * (first.offsets is not None)
        yield _SCALES[self.value_type.scale][0].format(depth=depth)
        if markers := self._markers():
            yield f"Cells of exactly {markers} were taken as gaps."
        if first.offsets is not None:
            yield offsets_step(first.offsets)
        else:
            reason = why_no_offsets(first.tested, self.value_type) if question.normalize else None
            yield "The test did not normalise the samples" + (f": {reason}." if reason else ".")
        if (units := self.tests[0].design.replicates) is not None:
            yield (
                f"The {used.sum()} samples count as {units.max() + 1} biological units, by "
                f"{question.replicate_key!r}."
            )
        yield from self._notes
        allowed = [
            f"{name!r} (as {'a number' if is_number(self.samples[name]) else 'categories'})"
            for name in question.covariates
        ] + ([] if question.batch_key is None else [f"the batches in {question.batch_key!r}"])
        yield (
            f"Each feature's measured values got a linear model and a {self._test_name()}"
            + (f", allowing for {', '.join(allowed)}." if allowed else ".")
        )
        if applied.precisions:
            yield "Each value was weighted by the standard error that its precursors gave it."
        if applied.weights:
            yield "Groups and outlying samples that are noisier throughout were weighted down."
        if np.isnan(first.tested).any():
            yield "No filled value was tested." + applied.gap_counts * (
                " Gaps counted as evidence as far as low values go missing in these data."
            )
        if question.min_effect:
            yield f"The test was for effects larger than {question.min_effect:g} either way."
        within = "" if question.joint else " within each contrast"
        yield f"Benjamini and Hochberg's q-values hold the false discovery rate{within}."
        yield f"The features are ranked by {self._order()}."

    def methods(self, earlier: list[str]) -> tuple[str, list[str]]:
        """The paragraph and its references. `earlier` says what was done before the test."""
        offsets = self.analyses[0].offsets
        normalised, references = (
            ("The test applied no normalisation.", [])
            if offsets is None
            else offsets_methods(offsets)
        )
        sentences = [*self._preparing(earlier), normalised, *self._fitting(), *self._concluding()]
        text = " ".join(sentences)
        cited = [
            full
            for words, full in _REFERENCES.items()
            if f"{words})" in text or f"{words};" in text
        ]
        return text, sorted([*references, *cited])

    def _preparing(self, earlier: list[str]) -> Iterator[str]:
        first = self.analyses[0]
        yield f"The {self.used.sum():,} samples were analysed with eelm_bio {__version__}."
        yield from earlier
        if markers := self._markers():
            yield f"Values of exactly {markers} were treated as missing."
        depth = ", as its expectation after binomial thinning to a common library size"
        yield _SCALES[self.value_type.scale][1].format(depth=depth * (first.offsets is not None))

    def _fitting(self) -> Iterator[str]:
        question, applied, test = self.question, self._applied, self.tests[0]
        if (units := test.design.replicates) is not None:
            yield (
                f"The samples of each of the {units.max() + 1:,} biological units "
                f"({question.replicate_key}) were averaged; a unit that was measured under the "
                "conditions being compared was reduced to its own contrast between them (summary "
                "measures; Matthews et al. 1990)."
            )
        yield from self._notes
        gaps = np.isnan(self.analyses[0].tested).any()
        yield (
            f"For each feature, the linear model {test.formula} was fitted"
            + (" to the observed values, without imputation." if gaps else ".")
        )
        names = [contrast.name for each in self.tests for contrast in each.contrasts]
        yield f"The contrast{' was' if len(names) == 1 else 's were'} {listing(names, 10)}."
        if applied.precisions:
            yield (
                "Observations received precision weights from the trend of the residual variance "
                "on their standard errors (after Law et al. 2014)."
            )
        if applied.weights:
            yield (
                "Groups and outlying samples were weighted by their residual variance across "
                "features (after Ritchie et al. 2006)."
            )
        if applied.moderation:
            yield (
                "Variances were moderated by empirical Bayes (Smyth 2004), with a prior that "
                "follows the feature's mean (limma-trend; Law et al. 2014)."
            )
        if applied.skew:
            yield (
                "Where the residuals were skewed, standard errors were widened to correct the "
                "long tail of the test (Wilson and Hilferty 1931)."
            )
        if applied.selection:
            yield (
                "The probability of detection was modelled as a logistic function of the value, "
                "with an intercept for each sample (after Li and Smyth 2023), and effects were "
                "corrected for the selection bias that it implies."
            )
        if applied.gap_counts:
            yield (
                "As in a hurdle model (Goeminne et al. 2020), each t-statistic was combined with "
                "a score for the numbers of observed values (Mantel and Haenszel 1959), weighted "
                "by their information; estimates and 95% confidence intervals came from "
                "inverting this test."
            )
        if applied.absences:
            yield (
                "A feature with no value in one group was tested by the probability of that "
                "absence under detection curves fitted to the unchanged features, given its "
                "values in the other group (mid-p-value; Lancaster 1961); its confidence interval "
                "is open at one end."
            )

    def _concluding(self) -> Iterator[str]:
        question, applied = self.question, self._applied
        n_contrasts = sum(len(test.contrasts) for test in self.tests)
        simes = "Simes' test over the single contrasts (Simes 1986)"
        if question.min_effect:
            yield (
                f"Effects were tested against a threshold of {question.min_effect:g} either way "
                "(TREAT; McCarthy and Smyth 2009)."
            )
        if applied.f_test:
            yield f"The {n_contrasts} contrasts were tested jointly by a {self._test_name()}" + (
                f", which for features with missing values was combined with {simes} by a "
                "weighted Bonferroni correction."
                if applied.gap_counts
                else "."
            )
        elif question.joint and n_contrasts > 1:
            yield f"The {n_contrasts} contrasts were tested jointly by {simes}."
        elif not (question.min_effect or applied.gap_counts):
            yield f"P-values are those of the two-sided {self._test_name()}."
        within = " within each contrast" * (n_contrasts > 1 and not question.joint)
        yield (
            f"P-values were adjusted{within} to control the false discovery rate (Benjamini and "
            "Hochberg 1995)."
        )
        yield (
            "Shrunken effects are posterior means under a unimodal prior fitted to all features "
            f"(adaptive shrinkage; Stephens 2017), and features were ranked by {self._order()}."
        )

    def _markers(self) -> str:
        return " or ".join(f"{marker:g}" for marker in self.value_type.markers)

    def _test_name(self) -> str:
        applied = self._applied
        kind = "moderated" if applied.moderation else "classical"
        return f"{kind} {'F' if applied.f_test else 't'}-test"

    def _order(self) -> str:
        if not self.question.ranks_by_effect:
            return "p-value"
        credit = ", times n / (n + 1) for n precursors" * self.rolled_up
        return f"the size of their shrunken effects{credit}"

"""Why this call: each feature's part in the log odds of the call over the runner-up.

The parts are integrated gradients (Sundararajan, Taly and Yan 2017) on the straight way from the
mean training sample, which for one hidden layer have a closed form. With the baseline, that
sample's log odds, they add up exactly. A filled cell's part goes to the values that it was filled
from, so a feature that was not measured counts only if its gap is evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.matching import FeatureMatch

from .model import ClassifierModel, Layers

_MOST_REASONS = 3
_FINDINGS = ("low", "high", "detected", "not detected")


@dataclass(frozen=True)
class Explanation:
    """A sample's contributions and its baseline add up to the log odds over its runner-up."""

    contribution: Floats  # Samples by features.
    baseline: Floats
    runner_up: Ints
    leading: Ints  # Samples by a few: the features with the largest contributions, ...
    findings: Ints  # ... and what was found of each, as places in `_FINDINGS`.

    def in_columns(self, match: FeatureMatch) -> Self:
        """For the data's features instead of the model's."""
        contribution = np.zeros((len(self.baseline), match.n_given), np.float32)
        found = match.columns >= 0
        contribution[:, match.columns[found]] = self.contribution[:, found]
        return replace(self, contribution=contribution, leading=match.columns[self.leading])

    def reasons(self, names: Sequence[object] | np.ndarray) -> list[list[tuple[str, str, float]]]:
        """For each sample, the features that speak most for its call: name, finding and part."""
        return [
            [
                (str(names[at]), _FINDINGS[finding], float(parts[at]))
                for at, finding in zip(leading, findings, strict=True)
                if at >= 0 and parts[at] > 0
            ]
            for parts, leading, findings in zip(
                self.contribution, self.leading, self.findings, strict=True
            )
        ]


def slopes(model: ClassifierModel, node_slopes: Floats, first: Ints, second: Ints) -> Floats:
    """Samples by units: how the log odds of `first` over `second` follow each."""
    through_nodes = (model.node_output.T[first] - model.node_output.T[second]) * node_slopes
    direct = model.direct_output.T[first] - model.direct_output.T[second]
    return direct + through_nodes @ model.hidden_weights()


def explain(
    model: ClassifierModel,
    layers: Layers,
    gaps: Bools,
    softening: Floats,
    first: Ints,
    second: Ints,
) -> Explanation:
    """Of the log odds of `first` over `second`, by the model's inputs.

    The network's log odds are multiplied by `softening`, before the priors are added.
    """
    filled, n_inputs, at_rest = layers.filled, len(model.inputs), np.tanh(model.node_bias)
    signal = layers.z @ model.hidden_weights().T
    moved = np.abs(signal) > 1e-9
    secants = np.where(
        moved, (layers.hidden - at_rest) / np.where(moved, signal, 1), 1 - at_rest**2
    )
    parts = slopes(model, secants, first, second) * layers.z
    of_values = parts[:, :n_inputs]

    # A fill is linear in the measured values, but for its winsorising, which scales it.
    measured, weighted = np.where(filled.gaps, 0, filled.z), model.loadings / model.noise[:, None]
    fills = np.einsum("ijk,ik->ij", filled.covariance, measured @ weighted) @ model.loadings.T
    per_unit = np.divide(
        of_values, fills, out=np.zeros_like(fills), where=filled.gaps & (fills != 0)
    )
    passed_on = np.einsum("ijk,ik->ij", filled.covariance, per_unit @ model.loadings) @ weighted.T
    of_values = np.where(filled.gaps, 0, of_values + passed_on * measured)
    of_gaps = np.zeros_like(of_values)
    of_gaps[:, model.detection.gap_inputs] = parts[:, n_inputs:]
    contribution = ((of_values + of_gaps) * softening[:, None]).astype(np.float32)

    count, each = min(_MOST_REASONS, n_inputs), np.arange(len(first))[:, None]
    leading = np.argpartition(-contribution, count - 1, axis=1)[:, :count]
    top = each, leading[each, np.argsort(-contribution[each, leading], axis=1)]
    findings = np.select([gaps[top], of_gaps[top] > of_values[top]], [3, 2], measured[top] > 0)

    resting, priors = at_rest @ model.node_output + model.intercept, np.log(model.priors)
    baseline = softening * (resting[first] - resting[second]) + priors[first] - priors[second]
    return Explanation(contribution, baseline, second, top[1], findings)

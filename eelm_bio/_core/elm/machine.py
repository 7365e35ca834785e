"""The traditional ELM (Huang 2006), as both papers state it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from eelm_bio._core.arrays import Floats
from eelm_bio._runtime.memory import require_memory

from .ridge import solve_ridge

# Weights in -1..1 on thousands of inputs would leave every sigmoid at 0 or 1.
_INPUTS_AT_FULL_WEIGHT = 25
_RIDGES = np.logspace(-8, 2, 31)  # Over the largest eigenvalue.


@dataclass(frozen=True)
class Machine:
    """Random sigmoid nodes on inputs scaled to -1..1."""

    centre: Floats
    input_weights: Floats
    bias: Floats
    output_weights: Floats
    intercept: Floats

    @classmethod
    def fit(
        cls,
        x: Floats,
        targets: Floats,
        sample_weights: Floats,
        n_hidden: int,
        ridge: float | None,
        seed: int,
    ) -> Self:
        """`targets` is samples by outputs.

        `ridge=0` is the Moore-Penrose solution, and None chooses one for each output.
        """
        size = 8 * n_hidden * (x.shape[1] + 3 * len(x))
        require_memory(size, f"An ELM of {n_hidden:,} nodes", "Use fewer features or nodes.")
        rng = np.random.default_rng(seed)
        low, high = x.min(axis=0), x.max(axis=0)
        gain = np.divide(2, high - low, out=np.zeros(len(low)), where=high > low)
        gain *= min(1.0, np.sqrt(_INPUTS_AT_FULL_WEIGHT / len(low)))
        weights = rng.uniform(-1, 1, (len(low), n_hidden))
        weights *= gain[:, None]
        centre, bias = (low + high) / 2, rng.uniform(-1, 1, n_hidden)

        hidden = expit((x - centre) @ weights + bias)
        hidden_mean = np.average(hidden, axis=0, weights=sample_weights)
        target_mean = np.average(targets, axis=0, weights=sample_weights)
        root = np.sqrt(sample_weights)[:, None]
        design, wanted = root * (hidden - hidden_mean), root * (targets - target_mean)
        if ridge is None:
            output = _by_leave_one_out(design, wanted)
        elif ridge == 0:
            output = np.linalg.lstsq(design, wanted)[0]
        elif len(x) < n_hidden:
            output = design.T @ solve_ridge(design @ design.T, wanted, ridge)
        else:
            output = solve_ridge(design.T @ design, design.T @ wanted, ridge)
        return cls(centre, weights, bias, output, target_mean - hidden_mean @ output)

    def __call__(self, x: Floats) -> Floats:
        hidden = expit((x - self.centre) @ self.input_weights + self.bias)
        return hidden @ self.output_weights + self.intercept


def _by_leave_one_out(design: Floats, wanted: Floats) -> Floats:
    """The ridge solutions with the least PRESS (Allen 1974). Both matrices are centred."""
    left, sizes, right = np.linalg.svd(design, full_matrices=False)
    ridges, projected = _RIDGES * (sizes[0] ** 2 or 1), left.T @ wanted
    errors = []
    for kept in sizes**2 / (sizes**2 + ridges[:, None]):
        free = np.maximum(1 - 1 / len(design) - left**2 @ kept, 1e-12)  # 1 less the leverage.
        errors.append((((wanted - (left * kept) @ projected) / free[:, None]) ** 2).sum(axis=0))
    best = ridges[np.argmin(errors, axis=0)]
    return right.T @ (projected * sizes[:, None] / (sizes[:, None] ** 2 + best))

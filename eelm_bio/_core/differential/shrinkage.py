"""Effects drawn toward what all features together show: adaptive shrinkage (Stephens 2017).

The true effects are taken to follow some distribution with its peak at 0, and it is fitted as a
mixture of half-normals. Its two sides are free to differ, so where most changes go one way, a
doubtful change the other way is shrunk more. A shrunken effect is the posterior mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_ndtr

from eelm_bio._core.arrays import Floats
from eelm_bio._runtime.threads import blocks

_FITTED_FEATURES = 5000
# The half-normals' sds double, from this share of the median standard error.
_NARROWEST, _MOST_SDS = 1 / 8, 24
# Made-up features in the mixture's parts: unchanged ones as in ashr, and a little in every other,
# so that a large effect among the features that were not fitted finds its part.
_UNCHANGED, _IN_EACH = 9, 0.05
_EM_STEPS = 100
_LEAST_Z = 1e-6


@dataclass(frozen=True)
class EffectPrior:
    sds: Floats
    """Negative for the half-normals below 0."""
    shares: Floats

    @classmethod
    def of(cls, effects: Floats, z: Floats) -> Self | None:
        """The first features must be a fair sample. None if no feature has an effect."""
        if not (usable := np.flatnonzero(np.abs(z) > _LEAST_Z)).size:
            return None
        errors = np.abs(effects[usable] / z[usable])
        narrowest, widest = _NARROWEST * np.median(errors), np.abs(effects[usable]).max()
        sds = narrowest * 2.0 ** np.arange(np.clip(np.log2(widest / narrowest) + 1, 1, _MOST_SDS))
        made_up = np.tile(np.append(_UNCHANGED / 2, np.full(len(sds) - 1, _IN_EACH)), 2)
        sds = np.append(sds, -sds)

        likelihoods, _ = _in_parts(
            effects[usable[:_FITTED_FEATURES]], errors[:_FITTED_FEATURES], sds
        )
        shares = np.full(len(sds), 1 / len(sds))
        for _ in range(_EM_STEPS):
            counts = shares * (1 / (likelihoods @ shares) @ likelihoods) + made_up
            shares = counts / counts.sum()
        return cls(sds, shares)

    def shrunk(self, effects: Floats, z: Floats) -> Floats:
        """An effect's error is the normal one that gives its z, as in Lu and Stephens (2019)."""
        result, usable = effects.copy(), np.flatnonzero(np.abs(z) > _LEAST_Z)
        for block in blocks(len(usable), _FITTED_FEATURES):
            some = usable[block]
            likelihoods, means = _in_parts(effects[some], np.abs(effects[some] / z[some]), self.sds)
            result[some] = (likelihoods * means) @ self.shares / (likelihoods @ self.shares)
        return result


def _in_parts(effects: Floats, errors: Floats, sds: Floats) -> tuple[Floats, Floats]:
    """Features by half-normals: the likelihoods, up to a factor, and the posterior means."""
    effects, errors = effects[:, None], errors[:, None]
    totals = sds**2 + errors**2
    posterior_sds = errors * sds / np.sqrt(totals)
    z = effects * sds / (errors * np.sqrt(totals))  # Of the posterior, before it is cut at 0.
    log_kept = log_ndtr(z)
    logs = log_kept - (effects**2 / totals + np.log(totals)) / 2
    mills = np.exp(-(z**2) / 2 - log_kept) / np.sqrt(2 * np.pi)
    return np.exp(logs - logs.max(axis=1, keepdims=True)), posterior_sds * (z + mills)

"""The gaps' mean by exponential tilting, against the values that were removed."""

import numpy as np
import pytest

from eelm_bio._core.missingness.factors import Units
from eelm_bio._core.missingness.tilt import tilt


def tilted(softness):
    rng = np.random.default_rng(0)
    truth = rng.gamma(2, 1, 4000) + rng.gamma(2, 0.5, (12, 4000))
    lost = truth + softness * rng.logistic(size=truth.shape) < 1.5
    truth, lost = truth[:, ~lost.all(axis=0)], lost[:, ~lost.all(axis=0)]
    data = Units(0, 1, 0, 1).measured(np.where(lost, np.nan, truth), None)
    return tilt(data, np.ones(truth.shape[1], np.float32)), truth


@pytest.mark.parametrize("softness", [0.4, 1])
def test_it_finds_the_mean_of_skewed_values_under_a_soft_limit(softness):
    found, truth = tilted(softness)
    assert found.fit == 1
    assert found.error < 0.05
    assert found.mean == pytest.approx(np.vdot(found.cells, truth), abs=3 * found.error)


def test_it_has_no_say_under_a_sharp_limit():
    found, _ = tilted(0.01)
    assert found is None or found.fit == 0

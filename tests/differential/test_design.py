import numpy as np
import pandas as pd
import pytest

from eelm_bio._core.design import Design


def test_labels_become_codes_that_stay_closed_up():
    design = Design.of(
        batches=["x", "y", "z", "z"], groups=["a", None, "b", "a"], replicates=[7, np.nan, 7, None]
    )
    assert design.groups.tolist() == [0, -1, 1, 0]
    assert design.replicates.tolist() == [0, 1, 0, 2]
    part = design.take(np.array([1, 2]))
    assert (part.batches.tolist(), part.groups.tolist()) == ([0, 1], [-1, 0])
    assert part.matrix is None


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT, " "])
def test_a_sample_in_use_needs_a_batch(missing):
    labels = pd.Series(["a", "a", missing], name="plex", dtype=object)
    with pytest.raises(ValueError, match="'plex' has no batch for 1 "):
        Design.of(batches=labels)
    assert Design.of(batches=labels, used=np.arange(3) < 2).batches.tolist() == [0, 0, 1]


AGES = np.random.default_rng(0).normal(60, 10, 40)


@pytest.mark.parametrize("numbers", [AGES, AGES.round(1), AGES.astype(int), np.arange(12)])
def test_a_continuous_batch_is_refused_unless_declared_categorical(numbers):
    with pytest.raises(ValueError, match="continuous"):
        Design.of(batches=numbers)
    assert Design.of(batches=pd.Categorical(numbers)).batches.max() == len(set(numbers)) - 1


@pytest.mark.parametrize(
    "numbers", [[1.1, 1.1, 1.2, 1.2], [240105, 240105, 240311], [1, 1, 2, 2, 3, 3, 4, 5, 6]]
)
def test_numbered_batches_are_taken(numbers):
    assert Design.of(batches=numbers).batches.max() == len(set(numbers)) - 1

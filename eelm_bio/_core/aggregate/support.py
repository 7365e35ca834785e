"""What a rolled-up value rests on, as the test and the fill are told."""

from dataclasses import dataclass

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Support:
    """Samples by features."""

    se: Floats
    """On the log2 scale."""
    n_features: Floats

    @property
    def usual_number(self) -> Floats:
        """Of precursors, in the runs that have any."""
        numbers = self.n_features
        return np.maximum(numbers.sum(axis=0) / np.maximum(np.sum(numbers > 0, axis=0), 1), 1)

    @property
    def credit(self) -> Floats:
        """The share of its change by which a protein is ranked: a soft two-peptide rule.

        A wrongly identified precursor shows another protein's change in every run alike, so no
        number of runs reveals it. A protein counts as if one more precursor had shown no change.
        """
        numbers = np.maximum(self.n_features.max(axis=0), 1)
        return numbers / (numbers + 1)

    def take(self, samples: Ints | Bools, features: Ints | Bools) -> "Support":
        return Support(self.se[samples][:, features], self.n_features[samples][:, features])

"""Each sample's normalised values, as a test's table carries them to the workbook."""

import zlib
from typing import Any, Self

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.differential.normalize import without_offsets
from eelm_bio._core.differential.table import Answer
from eelm_bio._core.values import ValueType

from .labels import description_column, group_codes, sample_groups, symbol_column


class SampleValues(str):
    """A line of text with a matrix attached, so that it can stand in a table's `attrs`.

    pandas copies those at every step, compares them in `concat`, and saves them as JSON in
    parquet. Each of these sees only the text, whose checksum tells two studies apart. A pickle
    holds the matrix too, and names this class.
    """

    values: Floats
    """Samples by features, with NaN at the gaps."""
    groups: pd.Series
    """What each sample was tested as, by its name; "" if there are no groups."""
    by_group: Ints
    """The order that gathers the samples by group."""
    features: pd.DataFrame
    """Their symbols and descriptions."""

    @classmethod
    def of(
        cls,
        answer: Answer,
        measured: Floats,
        value_type: ValueType,
        samples: pd.DataFrame,
        features: pd.DataFrame,
    ) -> Self:
        """`measured` is what the test was given, in the data's own units."""
        used = answer.used
        values = answer.tested if used.all() else answer.tested[used]
        # Their tested scales have offsets that suit a model, and that no reader would know.
        if value_type.scale in ("counts", "proportions"):
            values = np.where(np.isnan(values), np.nan, measured[used])
            if answer.offsets is not None:
                values = without_offsets(values, value_type, answer.offsets)
        values = np.ascontiguousarray(values, float)
        self = cls(
            f"{len(values):,} samples by {len(features):,} features, "
            f"checksum {zlib.crc32(values.data):08x}"
        )
        settings = answer.table.attrs
        groups = sample_groups(samples[used], settings["groupby"], settings)
        codes, names = group_codes(groups)
        known = [symbol_column(features), description_column(features)]
        self.values, self.by_group = values, np.argsort(codes, kind="stable")
        labels = np.array(names, object)[codes] if (groups != "").any() else ""
        self.groups = pd.Series(labels, groups.index, name=groups.name)
        self.features = features[[name for name in known if name is not None]].copy()
        return self

    def __deepcopy__(self, _: Any) -> Self:
        return self

"""How the instrument behaved: the pooled QC samples, and drift with the run order."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools, Floats, Ints, row_medians
from eelm_bio._core.design import label_codes
from eelm_bio._core.differential.adjusted import sds_within
from eelm_bio._core.differential.drift import Drift, share_explained
from eelm_bio._core.differential.normalize import on_tested_scale
from eelm_bio._core.differential.table import Answer
from eelm_bio._core.qc import have_few_values
from eelm_bio._core.values import ValueType

from .labels import texts
from .study_samples import Samples, variation

_WORD = r"(?:[a-z]{0,2}qc|pool(?:ed)?|quality[\W_]?control)"
# Blanks, failed runs, dilution series and the runs that condition a column are no repeats.
_POOL_NAME = re.compile(rf"(?i)^(?!.*(?:blank|fail|dil|cond)).*(?<![a-z]){_WORD}+(?![a-z])")
_POOL_LABEL = re.compile(rf"(?i)^(?:{_WORD}[\W_\d]*)+(?:samples?)?$")
_RUN, _PLACE = "(run|inj|acq|analy|measure)", "(order|seq|number|index)"
_ORDER_TITLE = re.compile(
    rf".*({_RUN}.*{_PLACE}|{_PLACE}of{_RUN}).*|(sample|ms)?(order|sequence)|(run|injection)(no|nr)?"
)
_FEWEST_PLACES = 5  # Fewer are replicates or days, and no order.
GOOD_CV = 0.3  # The usual limit for a feature in untargeted metabolomics (Dunn and others 2011).
_MOSTLY = 0.5


@dataclass(frozen=True)
class Pools:
    rows: Ints
    """Their places among all samples."""
    values: Floats
    """On the tested scale, and normalised if the others were."""
    levels: Floats
    """How much higher each read than the tested samples."""
    batches: Ints | None
    tested: Bools
    """Whether it took part in the test, in a group of such samples."""

    @classmethod
    def of(cls, answer: Answer, given: Floats, value_type: ValueType, sheet: pd.DataFrame) -> Self:
        """`given` is what the test was given, in the data's own units."""
        settings, profile = answer.table.attrs, row_medians(answer.tested[answer.used].T)
        rows = np.flatnonzero(_are_pools(sheet, answer.used, settings["groupby"]))
        values: Floats = np.empty((0, len(profile)))
        if len(rows):
            with np.errstate(all="ignore"):
                values = on_tested_scale(given[rows].astype(float), value_type, None)
            values = np.where(np.isfinite(values + profile), values, np.nan)
            ran = ~have_few_values(np.count_nonzero(~np.isnan(values), axis=1))
            rows, values = rows[ran], values[ran]
        levels, batches = row_medians(values - profile), sheet.get(settings["batch_key"])
        if batches is not None:
            batches = np.unique(label_codes(batches)[rows], return_inverse=True)[1]
        values = values - levels[:, None] * settings["normalize"]
        return cls(rows, values, levels, batches, answer.used[rows])

    def spread(self, in_log2: bool) -> dict[str, float] | None:
        """Of the median feature: across all pools, and within batches."""
        if len(self.rows) < 2 or np.isnan(overall := sds_within(self.values, None)).all():
            return None
        within = overall if self.batches is None else sds_within(self.values, self.batches)
        batched = not np.isnan(within).all() and not np.array_equal(within, overall, equal_nan=True)
        each = variation(within if batched else overall, in_log2)
        each = each[~np.isnan(each)]
        return {
            "overall": float(variation(np.nanmedian(overall), in_log2)),
            "within": float(np.median(each)) if batched else np.nan,
            "good": float(np.mean(each < GOOD_CV)),
            "n_features": len(each),
        }


def _are_pools(sheet: pd.DataFrame, used: Bools, groupby: str | None) -> Bools:
    """By their names, or by a field such as the sample type. One in which tested samples are called
    so too, as by a library's pool, is no sign, unless it is the one that names the groups."""
    fields = [
        (name, _POOL_LABEL, cells) for name, cells in sheet.items() if cells.dtype.kind == "O"
    ]
    pools = np.zeros(len(sheet), bool)
    for name, pattern, cells in [("", _POOL_NAME, sheet.index.to_series()), *fields]:
        found = np.array([pattern.match(text) is not None for text in texts(cells)])
        if not found[used].any() or (name == groupby and not found[used].all()):
            pools |= found
    if groupby is not None:  # A patient who was left out is none, whatever the reason is called.
        labels = np.array(texts(sheet[groupby]))
        pools &= ~np.isin(labels, labels[used & ~pools])
    return pools


@dataclass(frozen=True)
class RunOrder:
    column: str
    places: Floats
    """Of all samples, as the sheet has them; NaN where it has none."""
    measured: Drift | None
    """None if the order cannot be told from what is tested."""
    normalised: Drift | None
    in_pools: Drift | None
    follows_groups: bool

    @classmethod
    def of(cls, sheet: pd.DataFrame, samples: Samples, pools: Pools) -> Self | None:
        """Of the numeric columns that are called as a run order is, the finest; or None."""
        orders = {
            str(name): pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float)
            for name, cells in sheet.items()
            if _ORDER_TITLE.fullmatch(re.sub(r"[\W_]", "", str(name).lower()))
            and name != samples.slope
        }
        orders = {name: np.where(np.isfinite(each), each, np.nan) for name, each in orders.items()}
        counts = {name: pd.Series(each[samples.rows]).nunique() for name, each in orders.items()}
        if max(counts.values(), default=0) < _FEWEST_PLACES:
            return None
        # Beside "run order", a column called "run" may only number the samples.
        column = max(counts, key=lambda name: (counts[name], len(name)))
        return cls._measured(column, orders[column], samples, pools)

    @classmethod
    def _measured(cls, column: str, places: Floats, samples: Samples, pools: Pools) -> Self:
        order, terms, design = places[samples.rows], samples.tested_terms, samples.design
        measured, normalised = (
            Drift.of(values, order, terms, design.batches, design.replicates)
            for values in (samples.values + samples.loadings[:, None], samples.values)
        )
        constant = np.ones((len(pools.rows), 1))
        in_pools = Drift.of(pools.values, places[pools.rows], constant, pools.batches, None)
        follows = share_explained(order, terms, design.batches) > _MOSTLY
        return cls(column, places, measured, normalised, in_pools, follows)

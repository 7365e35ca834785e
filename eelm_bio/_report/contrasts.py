"""The table of a differential test, one contrast at a time: for plots, pages and workbooks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools, Ints

ALPHA = 0.05
COUNTED = "n_features"


@dataclass(frozen=True)
class ContrastResult:
    name: str
    rows: pd.DataFrame
    """By rank, or else by rising p-value, with the untested features last."""
    positions: Ints
    """Where each of them stood among the contrast's rows, which is its place in `var`."""
    unit: str
    alpha: float
    joint: bool
    """Whether this is several contrasts in one test, which has no direction and no interval."""
    min_effect: float

    @property
    def tested(self) -> Bools:
        return self.rows["pvalue"].notna().to_numpy()

    @property
    def called(self) -> Bools:
        return self.rows["qvalue"].to_numpy(float) < self.alpha

    @property
    def n_up(self) -> int:
        return int(np.sum(self.called & (self.rows["effect"].to_numpy(float) > 0)))

    @property
    def n_down(self) -> int:
        return int(self.called.sum()) - self.n_up

    @property
    def against_zero(self) -> bool:
        return self.name == "(Intercept)"

    @property
    def by_more_than(self) -> str:
        """Words to follow a count of changes, if small ones did not count."""
        if not self.min_effect:
            return ""
        if self.unit != "log2 fold change":
            return f" by more than {self.min_effect:g}"
        return f" by more than {2**self.min_effect:.3g}-fold"

    @property
    def outcome(self) -> str:
        if self.joint:
            calls = f"{self.called.sum():,} changed"
        elif self.against_zero:
            calls = f"{self.n_up:,} above zero and {self.n_down:,} below"
        else:
            calls = f"{self.n_up:,} up and {self.n_down:,} down"
        calls += self.by_more_than
        return f"{self.name}: {calls} at q < {self.alpha}, of {self.tested.sum():,} tested"


def is_test_table(table: pd.DataFrame) -> bool:
    return {"effect", "pvalue", "qvalue"} <= set(table.columns)


def is_result(table: pd.DataFrame, name: str) -> bool:
    """Whether the test made this column. In an older table, "rank" can only be an annotation."""
    return name in table and name not in table.attrs.get("annotations", ())


def counted_unit(table: pd.DataFrame) -> str | None:
    """What the column "n_features" counts, such as "precursors", if the table has a roll-up's."""
    return table.attrs.get("rolled_up_from") if COUNTED in table else None


def each_contrast(table: pd.DataFrame, alpha: float = ALPHA) -> Iterator[ContrastResult]:
    """In the order in which they first appear. The rows are copied as they are asked for."""
    unit, joint = table.attrs.get("effect_unit", "effect"), table.attrs.get("joint")
    min_effect = table.attrs.get("min_effect", 0.0)
    ranked = is_result(table, "rank") and table["rank"].dtype.kind in "iuf"
    table = pd.DataFrame(table, copy=False)  # Without the attrs, which each column would copy.
    codes, names = pd.factorize(table.get("contrast", pd.Series("results", table.index)))
    pvalue, effect = table["pvalue"].to_numpy(float), table["effect"].to_numpy(float)
    rank = table["rank"].to_numpy(float, na_value=np.nan) if ranked else pvalue
    for code, name in enumerate(names):
        places = np.flatnonzero(codes == code)
        order = np.lexsort((-np.abs(effect[places]), pvalue[places], rank[places]))
        rows = table.iloc[places[order]]
        is_joint = _lacks_errors(rows) if joint is None else bool(joint)
        yield ContrastResult(str(name), rows, order, unit, alpha, is_joint, min_effect)


def _lacks_errors(rows: pd.DataFrame) -> bool:
    """What tells a joint test where the attrs are gone, as after `concat` or in a CSV file."""
    if "se" not in rows or "n_reference" not in rows:
        return False
    return bool(
        rows["pvalue"].notna().any() and rows["se"].isna().all() and not rows["n_reference"].any()
    )

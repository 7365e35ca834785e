"""The table of a differential test, one contrast at a time: for plots, pages and workbooks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Bools, Ints

ALPHA = 0.05


@dataclass(frozen=True)
class ContrastResult:
    name: str
    rows: pd.DataFrame
    """By rising p-value, with the untested features last."""
    positions: Ints
    """Where each of them stood among the contrast's rows, which is its place in `var`."""
    unit: str
    alpha: float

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


def is_test_table(table: pd.DataFrame) -> bool:
    return {"effect", "pvalue", "qvalue"} <= set(table.columns)


def split_contrasts(table: pd.DataFrame, alpha: float = ALPHA) -> list[ContrastResult]:
    """In the order in which they first appear."""
    unit, contrasts = table.attrs.get("effect_unit", "effect"), []
    codes, names = pd.factorize(table.get("contrast", pd.Series("results", table.index)))
    pvalue, size = table["pvalue"].to_numpy(float), table["effect"].abs().to_numpy(float)
    for code, name in enumerate(names):
        rows = np.flatnonzero(codes == code)
        order = np.lexsort((-size[rows], pvalue[rows]))
        contrasts.append(ContrastResult(str(name), table.iloc[rows[order]], order, unit, alpha))
    return contrasts

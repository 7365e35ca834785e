"""How many samples of real studies fail QC, and whether a planted fault is found.

Each fault is planted in one sample that had passed, three times for each study.
"""

import argparse
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

from eelm_bio._core.qc import judge_samples
from eelm_bio._core.values import ValueType

REPEATS = 3


def faults(x: np.ndarray, at: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    row = x[at]
    return {
        "80% of its values lost": np.where(rng.random(len(row)) < 0.8, np.nan, row),
        "one value throughout": np.where(np.isnan(row), np.nan, np.nanmin(x)),
        "noise of 4 sds": row + 4 * np.nanstd(x, axis=0) * rng.normal(size=len(row)),
        "no fault: shifted by 4 sds": row + 4 * np.median(np.nanstd(x, axis=0)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder")
    rng, studies, planted = np.random.default_rng(0), {}, []
    for path in sorted(parser.parse_args().data.rglob("*.h5ad")):
        matrix = ad.read_h5ad(path).X.astype(float)
        value_type = ValueType.of(matrix, quiet=True)
        x = value_type.working.forward(value_type.with_gaps(matrix))
        x = x[:, np.isfinite(x).any(axis=0)]
        qc = judge_samples(x)
        studies[path.stem] = len(x), qc.blank.sum(), qc.outlying.sum()
        for at in rng.choice(np.flatnonzero(qc.passes), REPEATS, replace=False):
            spoilt, found = x.copy(), {}
            for name, row in faults(x, at, rng).items():
                spoilt[at] = row
                found[name] = not judge_samples(spoilt).passes[at]
            planted.append(found)
    table = pd.DataFrame(studies, ["samples", "blank", "outlying"]).T
    print(table[table["blank"] + table["outlying"] > 0].to_string())
    print(f"\nIn {len(table)} studies:\n{table.sum().to_string()}")
    print(f"\nFlagged, of {len(planted)}:\n{pd.DataFrame(planted).sum().to_string()}")


if __name__ == "__main__":
    main()

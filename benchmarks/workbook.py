"""Time the writing of a test's workbook, and measure the memory that it takes for each row.

    python benchmarks/workbook.py SCRATCH_FOLDER [--groups 9] [--features 10000] [--replicates 3]

Nine groups make 36 contrasts. The memory is the peak that writing adds to a process of its own,
which holds the table already. Rows are those of the table; the samples' values are written too.
"""

import argparse
import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from measuring import measured

import eelm_bio as eb


def make_table(groups: int, features: int, replicates: int) -> pd.DataFrame:
    """Of intensities with 5% gaps, whose features have a symbol and a description."""
    rng = np.random.default_rng(0)
    logs = rng.normal(23, 2, features) + rng.normal(0, 0.3, (groups * replicates, features))
    logs[rng.random(logs.shape) < 0.05] = np.nan
    adata = AnnData(np.exp2(logs))
    adata.obs["dose"] = np.repeat([f"dose {number}" for number in range(groups)], replicates)
    adata.var_names = [f"P{number:05}" for number in range(features)]
    adata.var["Gene names"] = [f"GENE{number}" for number in range(features)]
    adata.var["Protein names"] = [f"Putative protein kinase {number}" for number in range(features)]
    return eb.tl.differential_test(adata, "dose")


def job(stored: Path, output: Path) -> Callable[[], object]:
    with stored.open("rb") as file:
        table = pickle.load(file)
    eb.io.write(table.head(), output, quiet=True)  # Imports do not count.
    return lambda: eb.io.write(table, output, quiet=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--groups", type=int, default=9)
    parser.add_argument("--features", type=int, default=10_000)
    parser.add_argument("--replicates", type=int, default=3)
    options = parser.parse_args()
    stored, output = options.folder / "table.pickle", options.folder / "results.xlsx"
    table = make_table(options.groups, options.features, options.replicates)
    table.to_pickle(stored)
    seconds, cpu, peak = measured(job, stored, output)
    print(
        f"{len(table):,} rows, {output.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s, "
        f"{cpu:.1f} s of CPU, {peak / len(table) / 1000:.2f} kB a row"
    )
    stored.unlink()
    output.unlink()


if __name__ == "__main__":
    main()

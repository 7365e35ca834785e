"""Time `io.read` on a DIA-NN report beside Arrow's own reading, and measure its peak memory.

    python benchmarks/reports.py SCRATCH_FOLDER [--rows 10000000] [--kinds tsv] [--jobs workbook]

The report is made in the folder on the first run: 10 million rows, of 100 runs by 130,000
precursors, take 3 GB as text. Arrow is timed on the columns that `io.read` needs, which is the
harder mark, and on all. Last comes `eelm-bio test`, from the report to the workbook: its memory is
that of the whole process, where the others show what the call adds.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from measuring import measured

from eelm_bio.io import read

RUNS, PRECURSORS_PER_PROTEIN, SHARE_SEEN = 100, 13, 1 / 1.3
SHARED = ["Run", "Protein.Group", "Protein.Names", "Genes", "Q.Value", "Global.Q.Value"]
FOR_PROTEINS = [*SHARED, "PG.Q.Value", "Global.PG.Q.Value", "PG.MaxLFQ"]
FOR_PRECURSORS = [*SHARED, "Precursor.Id", "Precursor.Normalised", *FOR_PROTEINS[6:8]]
JOBS = ["proteins", "arrow-proteins", "precursors", "arrow-precursors", "arrow-all", "workbook"]


def one_run(run: int, rows: int) -> pa.Table:
    """The precursors that were highest in this run, give or take. Odd runs are the cases."""
    count = round(rows / SHARE_SEEN)
    study, rng = np.random.default_rng(RUNS), np.random.default_rng(run)
    proteins = np.sort(study.integers(count // PRECURSORS_PER_PROTEIN, size=count))
    levels = study.normal(20, 2, proteins[-1] + 1) + rng.normal(0, 0.3, proteins[-1] + 1)
    levels[::20] += run % 2
    logs = levels[proteins] + study.normal(0, 1.5, count) + rng.normal(0, 0.3, count)
    numbers = np.sort(np.argsort(logs + rng.logistic(0, 0.7, count))[-rows:])
    names = proteins[numbers].astype(str).astype(object)
    sequences = "AAAPEPTIDE" + numbers.astype(str).astype(object) + "K"
    columns = {
        "Run": [f"plasma_cohort_run_{run:03}"] * rows,
        "Protein.Group": "P0" + names,
        "Protein.Names": "PROT" + names + "_HUMAN",
        "Genes": "GENE" + names,
        "First.Protein.Description": "Subunit " + names + " of an uncharacterised complex",
        "PG.MaxLFQ": np.exp2(levels).round()[proteins[numbers]],
        "Modified.Sequence": sequences,
        "Stripped.Sequence": sequences,
        "Precursor.Id": sequences + "2",
        "Precursor.Normalised": np.exp2(logs[numbers]).round(1),
    }
    scores = [
        *FOR_PROTEINS[4:-1],
        "PEP",
        "RT",
        "Ms1.Area",
        "Precursor.Quantity",
    ]
    scores += ["Evidence", "CScore", "IM", "Quantity.Quality"]
    return pa.table(columns | {name: rng.uniform(0, 0.0102, rows).round(7) for name in scores})


def make_report(path: Path, rows: int) -> None:
    schema = one_run(0, 100).schema
    style = pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none")
    with (
        pyarrow.csv.CSVWriter(path, schema, write_options=style)
        if path.suffix == ".tsv"
        else pyarrow.parquet.ParquetWriter(path, schema)
    ) as writer:
        for run in range(RUNS):
            writer.write_table(one_run(run, rows // RUNS))


def by_arrow(path: Path, columns: list[str] | None) -> None:
    if path.suffix == ".parquet":
        pyarrow.parquet.read_table(path, columns=columns)
    else:
        tabs = pyarrow.csv.ParseOptions(delimiter="\t")
        pyarrow.csv.read_csv(path, None, tabs, pyarrow.csv.ConvertOptions(include_columns=columns))


def job(name: str, path: Path) -> object:
    return {
        "arrow-proteins": lambda: by_arrow(path, FOR_PROTEINS),
        "arrow-precursors": lambda: by_arrow(path, FOR_PRECURSORS),
        "arrow-all": lambda: by_arrow(path, None),
        "proteins": lambda: read(path, quiet=True),
        "precursors": lambda: read(path, level="precursor", quiet=True),
    }[name]


def to_workbook(path: Path) -> tuple[float, float, int]:
    """Seconds, CPU seconds and peak bytes of the command, as the system counts them."""
    sheet = path.with_name("sheet.csv")
    lines = (
        f"plasma_cohort_run_{run:03},{'case' if run % 2 else 'control'}" for run in range(RUNS)
    )
    sheet.write_text("\n".join(["sample,group", *lines]))
    command = [sys.executable, "-c", "from eelm_bio.cli import main; main()", "test", path]
    command += [path.with_suffix(".xlsx"), "--samples", sheet, "--group", "group", "--overwrite"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(map(str, command))} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * unit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument(
        "--kinds", nargs="*", choices=["tsv", "parquet"], default=["tsv", "parquet"]
    )
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=JOBS)
    options = parser.parse_args()
    for kind in options.kinds:
        path = options.folder / f"report_{options.rows}.{kind}"
        if not path.exists():
            make_report(path, options.rows)
        print(f"{path.name}: {path.stat().st_size / 1e6:.0f} MB")
        print(f"{'job':18}{'seconds':>8}{'CPU':>8}{'peak GB':>9}")
        for name in options.jobs:
            seconds, cpu, peak = (
                to_workbook(path) if name == "workbook" else measured(job, name, path)
            )
            print(f"{name:18}{seconds:8.2f}{cpu:8.2f}{peak / 1e9:9.2f}", flush=True)


if __name__ == "__main__":
    main()

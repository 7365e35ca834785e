"""What a report adds to `eelm-bio test`, how large it is, and how soon Chromium has it ready.

    python benchmarks/pages.py SCRATCH_FOLDER

It needs playwright and chromium, which `scripts/test.sh setup` installs. Times are medians of
three runs. A page is ready when its table of features shows rows.
"""

import argparse
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import Browser, sync_playwright

# Features, samples and groups. All pairs of groups are tested.
STUDIES = [(8000, 30, 3), (80_000, 30, 3), (8000, 300, 3), (8000, 36, 12)]
RUNS = 3


def make_study(folder: Path, n_features: int, n_samples: int, n_groups: int) -> None:
    rng, groups = np.random.default_rng(0), np.arange(n_samples) % n_groups
    changes = rng.normal(0, 1.2, (n_groups, n_features)) * (
        rng.random((n_groups, n_features)) < 0.08
    )
    logs = rng.normal(23, 2.2, n_features) + changes[groups]
    logs += rng.normal(0, 0.35, logs.shape)
    logs[logs + rng.logistic(0, 0.5, logs.shape) < 20] = np.nan
    samples = [f"TCGA-A2-{at:04}-01A-11R-A084-07" for at in range(n_samples)]
    numbers = pd.Series(range(n_features)).astype(str)
    about = {"Protein": "P" + numbers, "Genes": "GENE" + numbers}
    about["Description"] = "Subunit " + numbers + " of a mitochondrial inner membrane complex"
    values = pd.DataFrame(np.exp2(logs.T).round(), columns=samples)
    pd.DataFrame(about).join(values).to_csv(folder / "proteins.tsv", sep="\t", index=False)
    sheet = pd.DataFrame({"sample": samples, "group": [f"group {at}" for at in groups]})
    sheet.to_csv(folder / "sheet.csv", index=False)


def command_seconds(folder: Path, *more: str) -> float:
    command = [sys.executable, "-c", "from eelm_bio.cli import main; main()", "test", "-f"]
    command += ["proteins.tsv", "results.csv", "--samples", "sheet.csv", "--group", "group", *more]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def opening_seconds(browser: Browser, path: Path) -> float:
    with browser.new_page() as page:
        start = time.perf_counter()
        page.goto(path.resolve().as_uri())
        page.wait_for_selector("#all-features tbody a")
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    page = folder / "report.html"
    print(
        f"{'features':>9}{'samples':>8}{'groups':>7}{'without':>9}{'adds':>7}{'opens':>7}{'MB':>6}"
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        jobs = [
            partial(command_seconds, folder),
            partial(command_seconds, folder, "--report", page.name),
            partial(opening_seconds, browser, page),
        ]
        for study in STUDIES:
            make_study(folder, *study)
            without, with_page, opens = np.median([[job() for job in jobs] for _ in range(RUNS)], 0)
            print(
                "{:9,}{:8}{:7}".format(*study),
                f"{without:8.1f}{with_page - without:7.1f}{opens:7.1f}",
                f"{page.stat().st_size / 1e6:5.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

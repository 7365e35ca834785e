"""From precursors to proteins: accuracy on spike-in studies, error rates, and speed.

spikeins DATA   DATA/precursors holds h5ad files of log2 precursors, with "control" and "treated"
                in `obs["group"]`, and `var["protein"]` and the true `var["log2_change"]`. The
                peers' scores are read from its peers.csv.
nulls           Simulated studies without a change, in awkward designs.
speed           The roll-up beside directlfq's, which may be installed in another Python.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import eelm_bio as eb

# Neither side's time includes reading or writing.
DIRECTLFQ = """
import sys, time, pandas as pd
from directlfq import config, normalization, protein_intensity_estimation as estimation, utils
config.set_global_protein_and_ion_id(protein_id="protein", quant_id="ion")
config.set_log_processed_proteins(log_processed_proteins=False)
config.set_compile_normalized_ion_table(compile_normalized_ion_table=False)
config.check_wether_to_copy_numpy_arrays_derived_from_pandas()
table = utils.sort_input_df_by_protein_and_quant_id(pd.read_csv(sys.argv[1]))
table = utils.remove_allnan_rows_input_df(utils.index_and_log_transform_input_df(table))
for part in table[:300], table:  # The first compiles.
    start = time.perf_counter()
    manager = normalization.NormalizationManagerSamplesOnSelectedProteins(part, 50)
    estimation.estimate_protein_intensities(manager.complete_dataframe, 1, 10, None)
print(time.perf_counter() - start)
"""


def spikein_scores(study: ad.AnnData) -> dict[str, float]:
    """`fill` is the error of the completed matrix's fold changes, in the proteins with a gap."""
    proteins = eb.pp.aggregate_features(ad.AnnData(study.X, var=study.var[["protein"]]), "protein")
    eb.pp.eelm_impute(proteins)
    proteins.obs["group"] = study.obs["group"].to_numpy()
    table = eb.tl.differential_test(proteins, "group", reference="control")
    truth = study.var["log2_change"].groupby(study.var["protein"].astype(str)).first()[table.index]
    called, means = (
        table["qvalue"] < 0.05,
        proteins.to_df("eelm").groupby(proteins.obs["group"]).mean(),
    )
    filled = (means.loc["treated"] - means.loc["control"] - truth)[proteins.to_df().isna().any()]
    return {
        "precision": average_precision_score(truth != 0, -table["rank"].fillna(len(table))),
        "recall": np.sum(called & (table["effect"] * truth > 0)) / np.count_nonzero(truth),
        "false": np.sum(called & (truth == 0)) / max(called.sum(), 1),
        "effect": np.mean((table["effect_shrunk"].fillna(0) - truth) ** 2) ** 0.5,
        "fill": np.mean(filled**2) ** 0.5,
    }


def spikeins(folder: Path) -> None:
    paths = sorted(folder.glob("*.h5ad"))
    ours = pd.DataFrame({path.stem: spikein_scores(ad.read_h5ad(path)) for path in paths}).T
    peers = pd.read_csv(folder / "peers.csv", index_col="name")
    every = pd.concat([ours.assign(peer="eelm_bio"), peers])[["peer", *ours]]
    print(every.query("peer in ('eelm_bio', 'limpa')").sort_index().round(3).to_string())
    print(every.groupby("peer").mean().round(3).to_string())


def simulated(
    rng: np.random.Generator,
    obs: pd.DataFrame,
    n_proteins: int = 800,
    *,
    biology: Any = 1,
    noise: Any = 1,
    loading: Any = 0,
    limit: Any = 18,
) -> ad.AnnData:
    """The last four are numbers, or one for each run. Units and plexes in `obs` get effects."""
    biology, noise, loading, limit = (
        np.reshape(x, (-1, 1)) for x in (biology, noise, loading, limit)
    )
    shape, protein = (
        (len(obs), n_proteins),
        np.repeat(np.arange(n_proteins), rng.geometric(0.2, n_proteins)),
    )
    true = rng.normal(20, 1.5, n_proteins) + biology * rng.lognormal(
        -1.8, 0.4, n_proteins
    ) * rng.normal(size=shape)
    if "unit" in obs:
        true += rng.normal(0, 0.5, shape)[obs["unit"]]
    true = (
        true[:, protein]
        + rng.normal(0, 1.2, len(protein))
        + loading
        + rng.normal(0, 0.2, (len(obs), 1))
    )
    if "plex" in obs:  # Each measures the precursors in its own way, and misses 30% of them.
        effects = np.where(rng.random(true.shape) < 0.3, np.nan, rng.normal(0, 0.6, true.shape))
        true += effects[obs["plex"]]
    sd = noise * rng.lognormal(-1.4, 0.4, len(protein)) * np.exp(-0.12 * (true - 20))
    values = true + sd * rng.standard_t(8, true.shape)
    values[values + rng.logistic(0, 0.6, values.shape) < limit] = np.nan
    return ad.AnnData(
        values, obs.rename(index=str), pd.DataFrame({"protein": protein}).rename(index=str)
    )


def designs() -> Iterator[tuple[str, pd.DataFrame, dict[str, Any], dict[str, Any]]]:
    """Each with its samples, and the arguments of the simulation and of the test."""

    def two(first: int, second: int, **columns: Any) -> pd.DataFrame:
        return pd.DataFrame({"group": np.repeat([False, True], [first, second]), **columns})

    small, large = two(12, 3), two(15, 15)
    twice = 1 + small["group"].to_numpy()
    yield "3 + 3", two(3, 3), {}, {}
    yield "3 + 3, with a limit that loses far more precursors", two(3, 3), {"limit": 20}, {}
    yield "12 + 3, the three twice as varied", small, {"biology": twice}, {}
    yield "12 + 3, the three measured with twice the noise", small, {"noise": twice}, {}
    yield "15 + 15, one loaded three times as high", large, {"loading": 1.6 * large["group"]}, {}
    yield "15 + 15, one with a higher limit", large, {"limit": 18 + 1.5 * large["group"]}, {}
    plexes = [0, 0, 1, 1, 2, 3, 0, 1, 2, 2, 3, 3]
    yield "6 + 6, unevenly in four plexes", two(6, 6, plex=plexes), {}, {"batch_key": "plex"}
    units = [0, 1, 2, 3, 1, 2, 3, 4]
    yield "4 + 4, partly paired", two(4, 4, unit=units), {}, {"batch_key": "unit"}
    yield "3 + 3, in triplicate", two(9, 9, unit=np.arange(18) // 3), {}, {"replicate_key": "unit"}


def nulls(n_studies: int, first_seed: int) -> None:
    print("| Study | Any call | p < 0.05, one precursor | Several |\n|---|---|---|---|")
    for name, obs, simulation, arguments in designs():
        tables = []
        for seed in range(first_seed, first_seed + n_studies):
            study = simulated(np.random.default_rng(seed), obs, **simulation)
            proteins = eb.pp.aggregate_features(study, "protein")
            tables.append(eb.tl.differential_test(proteins, "group", **arguments))
        any_call = np.mean([(table["qvalue"] < 0.05).any() for table in tables])
        tested = pd.concat(tables, ignore_index=True).dropna(subset="pvalue")
        one, several = 100 * (tested["pvalue"] < 0.05).groupby(tested["n_features"] > 1).mean()
        print(f"| {name} | {100 * any_call:.0f} | {one:.1f} | {several:.1f} |", flush=True)


def speed(python: str) -> None:
    study = simulated(np.random.default_rng(0), pd.DataFrame(index=range(60)), 4200)[
        :, :20_000
    ].copy()
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        eb.pp.aggregate_features(study, "protein")
        seconds.append(time.perf_counter() - start)
    with tempfile.TemporaryDirectory() as folder:
        table = np.exp2(study.to_df().T).assign(protein=study.var["protein"].map("P{}".format))
        table.rename(index="ion{}".format).rename_axis("ion").to_csv(
            path := Path(folder, "ions.csv")
        )
        done = subprocess.run([python, "-c", DIRECTLFQ, path], check=True, stdout=subprocess.PIPE)
    ours, theirs = np.median(seconds[1:]), float(done.stdout.split()[-1])
    print(
        f"{study.shape}: {ours:.3f} s; directlfq {theirs:.1f} s; {theirs / ours:.0f} times as long"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("spikeins").add_argument("data", type=Path)
    of_nulls = parts.add_parser("nulls")
    of_nulls.add_argument("--studies", type=int, default=200)
    of_nulls.add_argument("--first-seed", type=int, default=1000)
    parts.add_parser("speed").add_argument("--python", default=sys.executable)
    args = parser.parse_args()
    if args.part == "spikeins":
        spikeins(args.data / "precursors")
    elif args.part == "nulls":
        nulls(args.studies, args.first_seed)
    else:
        speed(args.python)


if __name__ == "__main__":
    main()

"""How often normalising gets the shifts between groups right, stops, or gets it wrong.

Studies are drawn at random. A shift is right within 0.25 log2, and one that is kept as measured
within two standard errors of the loadings' scatter besides.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

import eelm_bio as eb

Changes = Callable[[np.random.Generator, int], np.ndarray]


def enriched(least: float, most: float, narrow: bool = False) -> Changes:
    def changes(rng: np.random.Generator, count: int) -> np.ndarray:
        wide = [rng.uniform(1, 6, count), rng.gamma(3, 0.8, count), rng.normal(3, 1, count)]
        sizes = rng.normal(2, 0.4, count) if narrow else wide[rng.integers(3)]
        return sizes * (rng.random(count) < rng.uniform(least, most))

    return changes


def weakly_enriched(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.uniform(0.5, 2.5, count) * (rng.random(count) < rng.uniform(0.7, 0.9))


def both_ways(share: float) -> Changes:
    return lambda rng, count: (
        rng.laplace(0, rng.uniform(0.4, 1), count) * (rng.random(count) < share)
    )


# The second group's changes, how much higher it is loaded, and whether it was normalised before.
STUDIES: dict[str, tuple[Changes, tuple[float, float], bool]] = {
    "pull-down, 10 to 50% enriched": (enriched(0.1, 0.5), (0, 0), False),
    "pull-down, 50 to 90% enriched": (enriched(0.5, 0.9), (0, 0), False),
    "pull-down, 90 to 98% enriched": (enriched(0.9, 0.98), (0, 0), False),
    "50 to 90%, all about fourfold": (enriched(0.5, 0.9, narrow=True), (0, 0), False),
    "70 to 90%, by 0.5 to 2.5 log2": (weakly_enriched, (0, 0), False),
    "50 to 90%, loaded unequally": (enriched(0.5, 0.9), (-1.5, 1.5), False),
    "50 to 90%, normalised before": (enriched(0.5, 0.9), (0, 0), True),
    "20% change, loaded up to 8 times": (both_ways(0.2), (0, 3), False),
    "all change both ways": (both_ways(1), (0, 0), False),
    "the same, loaded 2 to 8 times": (both_ways(1), (1, 3), False),
}


@dataclass
class Study:
    obs: pd.DataFrame
    changes: np.ndarray
    """Samples by features."""
    sets: np.ndarray
    """Each of these sets of samples must end level with the first."""
    higher: np.ndarray | float = 0
    normalized: bool = False
    groupby: str | None = None
    test: dict[str, Any] | None = None
    """The arguments of the test, if it is that which normalises."""


def two_groups(name: str, rng: np.random.Generator, count: int) -> Study:
    changes, higher, normalized = STUDIES[name]
    second = np.repeat([0, 1], rng.integers(2, 10))
    obs, shift = pd.DataFrame({"group": second.astype(str)}), rng.uniform(*higher) * second
    return Study(obs, np.outer(second, changes(rng, count)), second, shift, normalized, "group")


def few_controls(rng: np.random.Generator, count: int) -> Study:
    bait = np.repeat([0, 1], [rng.integers(1, 3), rng.integers(4, 10)])
    return Study(pd.DataFrame(index=bait), np.outer(bait, enriched(0.5, 0.95)(rng, count)), bait)


def two_factors(rng: np.random.Generator, count: int, batch: bool = False, **asked: Any) -> Study:
    """The first is a bait, or else a batch that moves every feature and is loaded higher."""
    cells = np.repeat(range(4), rng.integers(2, 6))
    first, side = cells // 2, cells % 2
    effects = (
        rng.normal(0, rng.uniform(0.3, 1), count) if batch else enriched(0.5, 0.95)(rng, count)
    )
    changes = np.outer(first, effects) + np.outer(side, both_ways(0.2)(rng, count))
    obs = pd.DataFrame({"first": first.astype(str), "side": side.astype(str)})
    return Study(obs, changes, cells, batch * rng.uniform(0, 2) * first, **asked)


def in_batches(rng: np.random.Generator, count: int, **asked: Any) -> Study:
    """A pull-down whose second factor is a batch that moves every feature."""
    study = two_factors(rng, count, **asked)
    study.changes += np.outer(study.sets % 2, rng.normal(0, rng.uniform(0.2, 0.8), count))
    return study


def several_baits(rng: np.random.Generator, count: int) -> Study:
    baits = np.repeat(range(rng.integers(3, 6)), rng.integers(2, 6))
    shared = enriched(0.3, 0.8)(rng, count)
    own = [shared * rng.uniform(0.5, 1) + enriched(0.1, 0.5)(rng, count) for _ in range(baits[-1])]
    changes, obs = (
        np.array([np.zeros(count), *own])[baits],
        pd.DataFrame({"bait": baits.astype(str)}),
    )
    return Study(obs, changes, baits, test={"groupby": "bait", "group": "1"})


def failed_run(rng: np.random.Generator, count: int, **asked: Any) -> Study:
    """One sample is loaded 2 to 16 times lower, and is noisier."""
    second = np.repeat([0, 1], rng.integers(3, 10))
    failed, changes = np.arange(len(second)) == 0, np.outer(second, both_ways(0.2)(rng, count))
    changes[0] += rng.normal(0, rng.uniform(0, 0.7), count)
    obs = pd.DataFrame({"group": second.astype(str)})
    return Study(obs, changes, second, -rng.uniform(1, 4) * failed, **asked)


IN_BATCHES = {"groupby": "first", "batch_key": "side"}
DRAWS: dict[str, Callable[[np.random.Generator, int], Study]] = {
    **{name: partial(two_groups, name) for name in STUDIES},
    "1 or 2 controls, no groups named": few_controls,
    "two factors, by the other one": partial(two_factors, groupby="side"),
    "two factors, their interaction": partial(two_factors, test={"design": "~ first * side"}),
    "two factors, bait as a covariate": partial(two_factors, test={"design": "~ first + side"}),
    "a pull-down in batches, named": partial(in_batches, test=IN_BATCHES),
    "a pull-down in batches, not named": partial(in_batches, test={"groupby": "first"}),
    "one bait against the rest": several_baits,
    "a strong batch, named": partial(
        two_factors, batch=True, test={"groupby": "side", "batch_key": "first"}
    ),
    "a strong batch, as a covariate": partial(
        two_factors, batch=True, test={"design": "~ first + side"}
    ),
    "a strong batch, not named": partial(two_factors, batch=True, test={"groupby": "side"}),
    "a failed run, in the test": partial(failed_run, test={"groupby": "group"}),
    "a failed run, no groups named": failed_run,
}


def outcome(rng: np.random.Generator, name: str, group_shift: str) -> str:
    count, scatter = rng.choice([600, 3000]), rng.uniform(0.05, 0.3)
    study = DRAWS[name](rng, count)
    loadings = rng.normal(0, scatter, len(study.sets)) + study.higher
    sds = rng.uniform(0.2, 0.5) * rng.lognormal(0, 0.3, count)
    x = rng.normal(22, 2, count) + rng.normal(size=study.changes.shape) * sds
    x += study.changes + loadings[:, None]
    if lost := rng.choice([0, 0.2, 0.4, 0.7]):
        x[x + rng.normal(0, 0.7, x.shape) < np.quantile(x[study.sets == 0], lost)] = np.nan
    if study.normalized:
        medians = np.nanmedian(x - x[0], axis=1)
        x, loadings = x - medians[:, None], loadings - medians
    adata = ad.AnnData(x, study.obs.set_axis([f"s{at}" for at in range(len(x))]))
    try:
        found, step = loadings_and_step(adata, study, group_shift)
    except ValueError:
        return "stopped"
    sizes = np.bincount(study.sets)
    errors = np.bincount(study.sets, np.nan_to_num(found - loadings)) / sizes
    allowed = 0.25 + ("was kept" in step) * 2 * scatter * np.sqrt(1 / sizes + 1 / sizes[0])
    return "right" if (abs(errors - errors[0]) < allowed).all() else "wrong"


def loadings_and_step(adata: ad.AnnData, study: Study, group_shift: str) -> tuple[np.ndarray, str]:
    if study.test is None:
        eb.pp.normalize_samples(adata, study.groupby, group_shift=group_shift)
        return adata.obs["loading"].to_numpy(), adata.uns["normalize_samples"]["step"]
    attrs = eb.tl.differential_test(adata, group_shift=group_shift, **study.test).attrs
    return np.array([*attrs["loadings"].values()]), " ".join(attrs["steps"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    seeds = range(parser.parse_args().studies)
    warnings.simplefilter("ignore")
    print("Percent right, stopped and wrong; and wrong with group_shift='remove'")
    for name in DRAWS:
        auto, removed = (
            Counter(outcome(np.random.default_rng(seed), name, way) for seed in seeds)
            for way in ("auto", "remove")
        )
        counts = auto["right"], auto["stopped"], auto["wrong"], removed["wrong"]
        print(f"{name:34}", *(f"{100 * each / len(seeds):4.0f}" for each in counts), flush=True)


if __name__ == "__main__":
    main()

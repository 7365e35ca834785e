"""How often normalising gets the shift between two groups right, stops, or gets it wrong.

Studies are drawn at random. A shift is right within 0.25 log2, and one that is kept as measured
within two standard errors of the loadings' scatter besides.
"""

import argparse
from collections import Counter
from collections.abc import Callable

import anndata as ad
import numpy as np

import eelm_bio as eb

Changes = Callable[[np.random.Generator, int], np.ndarray]


def enriched(least: float, most: float, narrow: bool = False) -> Changes:
    def changes(rng: np.random.Generator, count: int) -> np.ndarray:
        wide = [rng.uniform(1, 6, count), rng.gamma(3, 0.8, count), rng.normal(3, 1, count)]
        sizes = rng.normal(2, 0.4, count) if narrow else wide[rng.integers(3)]
        return sizes * (rng.random(count) < rng.uniform(least, most))

    return changes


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
    "50 to 90%, loaded unequally": (enriched(0.5, 0.9), (-1.5, 1.5), False),
    "50 to 90%, normalised before": (enriched(0.5, 0.9), (0, 0), True),
    "20% change, loaded up to 8 times": (both_ways(0.2), (0, 3), False),
    "all change both ways": (both_ways(1), (0, 0), False),
    "the same, loaded 2 to 8 times": (both_ways(1), (1, 3), False),
}


def outcome(rng: np.random.Generator, name: str, group_shift: str) -> str:
    changes, higher, normalized = STUDIES[name]
    count, size, scatter = rng.choice([600, 3000]), rng.integers(2, 10), rng.uniform(0.05, 0.3)
    second = np.repeat([False, True], size)
    loadings = rng.normal(0, scatter, 2 * size) + rng.uniform(*higher) * second
    sds = rng.uniform(0.2, 0.5) * rng.lognormal(0, 0.3, count)
    x = rng.normal(22, 2, count) + rng.normal(size=(2 * size, count)) * sds + loadings[:, None]
    x += np.outer(second, changes(rng, count))
    if lost := rng.choice([0, 0.2, 0.4, 0.7]):
        x[x + rng.normal(0, 0.7, x.shape) < np.quantile(x[~second], lost)] = np.nan
    if normalized:
        medians = np.nanmedian(x - x[0], axis=1)
        x, loadings = x - medians[:, None], loadings - medians
    adata = ad.AnnData(x)
    adata.obs["second"] = second
    try:
        eb.pp.normalize_samples(adata, "second", group_shift=group_shift)
    except ValueError:
        return "stopped"
    errors = adata.obs["loading"].to_numpy() - loadings
    kept = "was kept" in adata.uns["normalize_samples"]["step"]
    allowed = 0.25 + kept * 2 * scatter * np.sqrt(2 / size)
    return "right" if abs(errors[second].mean() - errors[~second].mean()) < allowed else "wrong"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    seeds = range(parser.parse_args().studies)
    print("Percent right, stopped and wrong; and wrong with group_shift='remove'")
    for name in STUDIES:
        auto, removed = (
            Counter(outcome(np.random.default_rng(seed), name, way) for seed in seeds)
            for way in ("auto", "remove")
        )
        counts = auto["right"], auto["stopped"], auto["wrong"], removed["wrong"]
        print(f"{name:34}", *(f"{100 * each / len(seeds):4.0f}" for each in counts), flush=True)


if __name__ == "__main__":
    main()

"""Studies of random design with a known truth, for differential_designs.py."""

from dataclasses import dataclass
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES = 1000
GROUPS = np.array([*"abcdef"])
CENTRE, SPREAD = 22, 2  # Of the features' log2 intensities.
# Each trait is drawn by itself, with these odds.
TRAITS = {
    "question": {"b against a": 3, "interaction": 1, "slope": 1, "joint": 1},
    "sizes": {"equal": 1, "unequal": 1},
    "subjects": {"not shared": 4, "all shared": 1, "partly shared": 1},
    "batches": {"none": 2, "balanced": 1, "partly confounded": 1},
    "replicates": {"none": 4, "equal": 1, "unequal": 1},
    "covariates": {"none": 3, "number": 1, "category": 1, "both": 1},
    "noise": {"equal": 1, "by group": 1, "by sample": 1},
    "variance trend": {"no": 1, "yes": 1},
    "tails": {"normal": 1, "heavy": 1},
    "loading": {"random": 2, "by group": 1},
    "values": {"intensities": 5, "counts": 1},
    "gaps": dict.fromkeys(
        ["none", "random", "soft limit", "sharp limit", "limit by sample", "shallow group"], 1
    ),
    "limit by feature": {"no": 1, "yes": 1},
    "gaps by batch": {"no": 1, "yes": 1},
    "changes": {"both ways": 1, "mostly one way": 1},
}
LEVELS = {
    "groups": ["2", "3 to 6"],
    "smallest group": ["2", "3 to 4", "5 to 9", "10 to 30"],
    **{name: [*odds] for name, odds in TRAITS.items()},
}
Traits = dict[str, str | None]  # None where a trait does not apply.


@dataclass(frozen=True)
class Study:
    """Run it with `differential_test(study.adata, **study.arguments)`."""

    adata: ad.AnnData
    arguments: dict[str, Any]
    traits: Traits
    truth: np.ndarray  # Each feature's log2 effect; in a joint test, its largest.
    design: np.ndarray  # The same model as a matrix, with a row for each of obs["unit"].
    n_tested: int  # The design's last columns are the tested ones.


def draw_study(seed: int, changed: bool, n_features: int = FEATURES) -> Study:
    """A seed gives the same design and noise with and without changes in what is tested."""
    rng = np.random.default_rng(seed)
    traits = draw_traits(rng)
    while True:
        units = draw_units(rng, traits)
        design, n_tested = model_matrix(units, traits)
        if np.linalg.matrix_rank(design) == design.shape[1] <= len(design) - 2:
            break
    sizes = units["group"].value_counts()
    traits["sizes"] = "equal" if sizes.nunique() == 1 else "unequal"
    traits["groups"] = LEVELS["groups"][len(sizes) > 2]
    traits["smallest group"] = LEVELS["smallest group"][np.digitize(sizes.min(), [3, 5, 10])]
    repeats = {"none": 1, "equal": rng.integers(2, 4), "unequal": rng.integers(1, 4, len(units))}
    unit = np.repeat(units.index, repeats[traits["replicates"]])

    effects = draw_effects(rng, n_features, 0.9 if traits["changes"] == "mostly one way" else 0.5)
    truth = effects if changed else np.zeros(n_features)
    signal = draw_signal(rng, traits, units, truth, design[:, -n_tested:])
    values = measure(rng, traits, units, unit, signal)
    obs = units.loc[unit].assign(unit=unit.astype(str)).reset_index(drop=True)
    adata = ad.AnnData(values, obs.rename(index="sample{}".format))
    return Study(adata, arguments(units, traits), traits, truth, design, n_tested)


def draw_traits(rng: np.random.Generator) -> Traits:
    traits: Traits = {
        name: str(rng.choice(np.repeat([*odds], [*odds.values()]))) for name, odds in TRAITS.items()
    }
    if traits["values"] == "counts":
        traits["gaps"] = traits["tails"] = traits["gaps by batch"] = None
    if traits["gaps"] in (None, "none", "random"):
        traits["limit by feature"] = None
    if traits["batches"] == "none" or traits["gaps"] == "none":
        traits["gaps by batch"] = None
    return traits


def draw_units(rng: np.random.Generator, traits: Traits) -> pd.DataFrame:
    """The sample sheet, with a row for each biological sample."""
    choices = {"interaction": [4], "b against a": [2, 2, 2, 2, 3, 4, 5, 6]}
    n_groups = rng.choice(choices.get(traits["question"], [3, 4, 5, 6]))
    sizes = np.exp(rng.uniform(np.log(2), np.log(31), n_groups)).astype(int)
    if traits["sizes"] == "equal" or traits["subjects"] == "all shared":
        sizes[:] = sizes[0]
    group = np.repeat(np.arange(n_groups), sizes)
    n, lean = len(group), rng.permutation(np.linspace(-1, 1, n_groups))[group]
    units = pd.DataFrame({"group": GROUPS[group]})

    if traits["question"] == "interaction":
        units["genotype"] = np.where(group // 2, "mutant", "control")
        units["treatment"] = np.where(group % 2, "treated", "mock")
    if traits["question"] == "slope":  # Set, like a dose, or measured.
        units["dose"] = group / (n_groups - 1) + rng.choice([0, 0.1]) * rng.normal(size=n)
    if traits["subjects"] != "not shared":
        pool = sizes.max() if traits["subjects"] == "all shared" else sizes.max() * 3 // 2
        subjects = np.concatenate([rng.permutation(pool)[:size] for size in sizes])
        units["subject"] = [f"subject{number}" for number in subjects]
    if traits["batches"] != "none":
        n_batches = rng.integers(2, np.clip(n // 4, 2, 8) + 1)
        batches = (np.arange(n) % n_batches)[np.lexsort([rng.random(n), group])]
        if traits["batches"] == "partly confounded":
            batches = np.where(rng.random(n) < 0.6, group % n_batches, batches)
        units["batch"] = [f"batch{number}" for number in batches]
    if traits["covariates"] in ("number", "both"):
        units["quality"] = 7 + rng.normal(size=n) + rng.uniform(0.2, 0.8) * lean
    if traits["covariates"] in ("category", "both"):
        units["site"] = np.where(rng.random(n) < 0.5 + 0.25 * lean, "north", "south")
    return units


def nuisances(units: pd.DataFrame) -> list[str]:
    return [name for name in ("batch", "subject", "quality", "site") if name in units]


def indicators(column: pd.Series) -> np.ndarray:
    """A column for each level but the first, or one of zeros if there is no second."""
    codes = pd.factorize(column, sort=True)[0]
    return np.equal.outer(codes, np.arange(1, max(codes.max(), 1) + 1)).astype(float)


def model_matrix(units: pd.DataFrame, traits: Traits) -> tuple[np.ndarray, int]:
    columns = [np.ones(len(units))]
    columns += [units[k] if k == "quality" else indicators(units[k]) for k in nuisances(units)]
    groups = indicators(units["group"])
    if traits["question"] == "interaction":
        columns += [indicators(units["genotype"]), indicators(units["treatment"]), groups[:, -1]]
    else:
        columns.append(units["dose"] if traits["question"] == "slope" else groups[:, ::-1])
    return np.column_stack(columns), groups.shape[1] if traits["question"] == "joint" else 1


def arguments(units: pd.DataFrame, traits: Traits) -> dict[str, Any]:
    """The call as the manual would have it."""
    covariates, call = nuisances(units), {}
    if "batch" in units or "subject" in units:
        call["batch_key"] = covariates.pop(0)
    if traits["replicates"] != "none":
        call["replicate_key"] = "unit"
    if term := {"interaction": "genotype * treatment", "slope": "dose"}.get(traits["question"]):
        formula = "~ " + " + ".join([*covariates, term])
        return call | {"design": formula, "coef": term.replace(" * ", ":")}
    call |= {"joint": True} if traits["question"] == "joint" else {"contrasts": [("b", "a")]}
    return call | {"groupby": "group", "covariates": covariates or None}


def draw_effects(rng: np.random.Generator, n_features: int, one_way: float = 0.5) -> np.ndarray:
    """Log2 changes in 5 to 25% of the features: twofold on average, and most of them less."""
    signs = rng.choice([-1, 1]) * np.where(rng.random(n_features) < one_way, 1, -1)
    sizes = 0.2 + rng.exponential(0.8, n_features)
    return np.where(rng.random(n_features) < rng.uniform(0.05, 0.25), signs * sizes, 0)


def draw_signal(
    rng: np.random.Generator,
    traits: Traits,
    units: pd.DataFrame,
    truth: np.ndarray,
    tested: np.ndarray,
) -> np.ndarray:
    """What the model explains. Main effects and untested groups have changes in every study."""
    n_features = len(truth)
    # In a joint test, one group has a feature's whole change, and the others none or a part.
    shape = (tested.shape[1], n_features)
    parts = rng.random(shape) * (rng.random(shape) < 0.5)
    parts[rng.integers(len(parts), size=n_features), np.arange(n_features)] = 1
    signal = tested @ (parts * truth)

    untested = [indicators(units[k]) for k in ("genotype", "treatment", "site") if k in units]
    if traits["question"] == "b against a":
        untested += [*indicators(units["group"]).T[1:]]
    if "quality" in units:
        untested.append((units["quality"] - 7) / 3)
    for column in untested:
        signal += np.outer(column, draw_effects(rng, n_features))
    for name in "batch", "subject":
        if name in units:
            codes, levels = pd.factorize(units[name])
            sd = rng.uniform(0.2, 1) * rng.lognormal(0, 0.3, n_features)
            signal += rng.normal(0, sd, (len(levels), n_features))[codes]
    return signal


def measure(
    rng: np.random.Generator,
    traits: Traits,
    units: pd.DataFrame,
    unit: pd.Index,
    signal: np.ndarray,
) -> np.ndarray:
    """Add levels, noise and loadings, and give counts, or log2 intensities with their gaps."""
    group, n_features = pd.factorize(units["group"])[0], signal.shape[1]
    levels = rng.normal(0, SPREAD, n_features)
    sd = rng.uniform(0.15, 0.6) * rng.lognormal(0, rng.uniform(0.2, 0.5), n_features)
    if traits["variance trend"] == "yes":
        sd *= 0.5 + expit(-levels)
    noisiness = {
        "equal": np.full(len(units), 0.5),
        "by group": rng.permutation(np.linspace(0, 1, group.max() + 1))[group],
        "by sample": rng.random(len(units)),
    }[traits["noise"]]
    sd = np.outer(rng.uniform(1.5, 2.5) ** (noisiness - 0.5), sd)
    loading = rng.normal(0, rng.uniform(0.05, 0.4), len(unit))
    if traits["loading"] == "by group":
        loading += np.log2(rng.uniform(1.3, 3)) * (group[unit] == rng.integers(2))

    if traits["values"] == "counts":
        depth = rng.uniform(3, 8) + loading + rng.normal(0, 0.5, len(unit))
        size = (sd * np.log(2)) ** -2
        amounts = np.exp2(1.3 * levels + signal) * rng.gamma(size, 1 / size)
        return rng.poisson(amounts[unit] * np.exp2(depth)[:, None]).astype(float)

    def noise(sd: np.ndarray) -> np.ndarray:
        heavy = traits["tails"] == "heavy"
        return sd * (rng.standard_t(4, sd.shape) / 2**0.5 if heavy else rng.normal(size=sd.shape))

    technical = 0 if traits["replicates"] == "none" else rng.uniform(0.2, 0.7)  # Of the variance.
    logs = (CENTRE + levels + signal + noise(sd * (1 - technical) ** 0.5))[unit]
    logs += noise(sd[unit] * technical**0.5) + loading[:, None]
    return np.where(draw_gaps(rng, traits, units.loc[unit], logs), np.nan, logs)


def draw_gaps(
    rng: np.random.Generator, traits: Traits, samples: pd.DataFrame, logs: np.ndarray
) -> np.ndarray:
    (n, n_features), kind = logs.shape, traits["gaps"]
    if kind in ("none", "random"):
        lost = rng.random(logs.shape) < (kind == "random") * rng.uniform(0.05, 0.3)
    else:
        limits = np.full(logs.shape, CENTRE - SPREAD * rng.uniform(0.25, 1.5))  # Takes 7 to 40%.
        if kind == "limit by sample":
            limits += rng.normal(0, 0.6, (n, 1))
        if kind == "shallow group":
            limits[samples["group"].to_numpy() == rng.choice(GROUPS[:2])] += rng.uniform(0.5, 1.5)
        if traits["limit by feature"] == "yes":
            limits += rng.normal(0, 1, n_features)
        width = {"sharp limit": 0.05, "soft limit": rng.uniform(0.5, 1)}.get(kind, 0.4)
        lost = logs + rng.logistic(0, width, logs.shape) < limits
    if traits["gaps by batch"] == "yes":  # As in TMT, a plex misses a feature, more so a faint one.
        codes, batches = pd.factorize(samples["batch"])
        chance = expit(rng.uniform(-2.5, -1) - (logs.mean(axis=0) - CENTRE) / SPREAD)
        lost |= (rng.random((len(batches), n_features)) < chance)[codes]
    return lost

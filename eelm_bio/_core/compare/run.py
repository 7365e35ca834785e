"""Compare imputers: hide measured cells, have every method fill them, and score the fills.

The score is the normalised root mean squared error (NRMSE) on the working scale. Every method gets
the same hidden cells, and the built-in ones the same scale and bounds as EELM.
"""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints, as_floats
from eelm_bio._core.design import Design
from eelm_bio._core.impute import Imputation, Options, impute
from eelm_bio._core.missingness import Missingness, fit_missingness
from eelm_bio._core.values import Z_90, Scale, ValueType, signed_features
from eelm_bio._runtime.messages import check_choice, check_count, option, term
from eelm_bio._runtime.progress import Progress
from eelm_bio._runtime.threads import Workers, single_threaded_blas

from .baselines import Baseline
from .hiding import Draw, make_draws
from .methods import Choice, Contender, resolve
from .verdict import Standings, verdict

_COLUMNS = ("method", "rate", "repeat", "nrmse", "seconds")
_MOST_REPEATS = 1000
# More cells than this hardly narrow the margins, and the slowest baselines take minutes on them.
_MOST_CELLS, _FEWEST_FEATURES, _MOST_FEATURES = 600_000, 2000, 10_000
# Features are thinned in runs, because those that lie side by side can tell of each other.
_FEATURE_RUN = 100


@dataclass(frozen=True)
class ComparisonSettings:
    """The arguments of `tl.compare_imputers` that do not depend on the container."""

    methods: Choice | Sequence[Choice] | None
    rates: float | Sequence[float]
    n_repeats: int
    pattern: str
    max_features: int | Literal["auto"] | None
    max_samples: int | None
    seed: int

    def __post_init__(self) -> None:
        check_choice("pattern", self.pattern, ["auto", "random", "data"])
        check_count("n_repeats", self.n_repeats, 1, _MOST_REPEATS)
        if self.max_features not in ("auto", None):
            check_count("max_features", self.max_features, 3)
        if self.max_samples is not None:
            check_count("max_samples", self.max_samples, 3)
        _ = resolve(self.methods, censored=True), self.shares

    def most_features(self, n_samples: int) -> int | None:
        if self.max_features != "auto":
            return self.max_features
        return min(_MOST_FEATURES, max(_MOST_CELLS // max(n_samples, 1), _FEWEST_FEATURES))

    @property
    def shares(self) -> list[float]:
        """The rates, in order and once each."""
        rates = np.unique(np.ravel(self.rates))
        if rates.dtype.kind != "f" or not rates.size or not ((rates > 0) & (rates < 1)).all():
            raise ValueError(
                f"{option('rates', self.rates)} must be shares between 0 and 1, "
                "such as 0.05 for 5%."
            )
        return rates.tolist()


@dataclass(frozen=True)
class ComparedData:
    """The part of the user's matrix that the methods are compared on."""

    values: Floats
    """Samples by features in the data's units, with NaN for gaps."""
    value_type: ValueType
    completed: Floats
    """With the imputer's own fills."""
    missingness: Missingness | None
    """None if there are no gaps."""
    design: Design
    full_shape: tuple[int, int]

    @property
    def scale(self) -> Scale:
        return self.value_type.working

    @property
    def censored(self) -> bool:
        """Whether gaps lie at low values, even if it may be whole features that are faint."""
        return self.missingness is not None and self.missingness.chance_of_censoring > 0

    @property
    def gaps(self) -> Bools:
        return np.isnan(self.values)

    @property
    def log(self) -> bool:
        return self.scale.kind == "log"

    def scored(self, values: Floats) -> Floats:
        """On the scale of the errors. On logs, a fill of 0 or less is merely the lowest value."""
        if self.log:
            values = np.where(values <= 0, np.nanmin(self.values), values)
        return self.scale.forward(values.astype(float))


@dataclass(frozen=True)
class Comparison:
    """The scores of every run, and the methods ranked by them."""

    settings: ComparisonSettings
    """With the pattern and the rates that were used."""
    data: ComparedData
    methods: dict[str, Contender]
    table: dict[str, list[Any]]
    standings: Standings
    coverage: float | None
    """The share of hidden values inside the default method's 90% intervals."""

    @property
    def verdict(self) -> list[str]:
        return verdict(self.standings, self.settings.pattern, self.data.censored)


def compare(
    values: Floats,
    value_type: ValueType,
    settings: ComparisonSettings,
    *,
    design: Design,
    sample_names: Sequence[Any],
    feature_names: Sequence[Any],
    n_jobs: int | None,
) -> Comparison:
    """`values` are samples by features in the data's units, with NaN at every gap."""
    data = _prepared(values, value_type, settings, design, sample_names, feature_names, n_jobs)
    if settings.pattern == "auto":
        settings = replace(settings, pattern="data" if data.censored else "random")
    if settings.pattern == "data" and data.missingness is None:
        raise ValueError(f"The data have no gaps to imitate. Use {option('pattern', 'random')}.")
    model = data.missingness if settings.pattern == "data" else None
    draws = make_draws(
        data.scored(data.values), model, settings.shares, settings.n_repeats, settings.seed
    )
    settings = replace(settings, rates=[draw.rate for draw in draws])
    return _scores(Filler(data, settings, n_jobs), resolve(settings.methods, data.censored), draws)


def _prepared(
    values: Floats,
    value_type: ValueType,
    settings: ComparisonSettings,
    design: Design,
    sample_names: Sequence[Any],
    feature_names: Sequence[Any],
    n_jobs: int | None,
) -> ComparedData:
    """Thin the matrix, fill it once as the user would, and fit the model of its gaps."""
    seen, scale = ~np.isnan(values), value_type.working
    shape = int(seen.any(axis=1).sum()), int(seen.any(axis=0).sum())
    rows, columns = _thinned(seen, settings)
    values = values[np.ix_(rows, columns)]
    if scale.kind == "log":  # What has no logarithm cannot be scored.
        values = np.where(np.isnan(scale.forward(values)) | signed_features(values), np.nan, values)
    inner = _with_values(~np.isnan(values))
    values, rows, columns = values[np.ix_(*inner)], rows[inner[0]], columns[inner[1]]

    design = design.take(rows)
    first = impute(
        values,
        Options(seed=settings.seed),
        value_type,
        design=design,
        sample_names=[str(sample_names[at]) for at in rows],
        feature_names=[str(feature_names[at]) for at in columns],
        n_jobs=n_jobs,
    )
    with single_threaded_blas():
        model = fit_missingness(scale.forward(values), design) if np.isnan(values).any() else None
    return ComparedData(values, value_type, first.values, model, design, shape)


def _thinned(seen: Bools, settings: ComparisonSettings) -> tuple[Ints, Ints]:
    """The samples and features that have values, thinned at random to the settings' limits."""
    rng = np.random.default_rng(settings.seed)

    def drawn(has_values: Any, most: int | None, run: int) -> Ints:
        positions = np.flatnonzero(has_values)
        turns = rng.permutation(len(positions) // run + 1).repeat(run)[: len(positions)]
        return np.sort(positions[np.argsort(turns, kind="stable")[:most]])

    rows = drawn(seen.any(axis=1), settings.max_samples, 1)
    columns = drawn(seen[rows].any(axis=0), settings.most_features(len(rows)), _FEATURE_RUN)
    return rows[_with_values(seen[np.ix_(rows, columns)])[0]], columns


def _with_values(seen: Bools) -> tuple[Ints, Ints]:
    rows, columns = np.flatnonzero(seen.any(axis=1)), np.flatnonzero(seen.any(axis=0))
    if len(rows) < 3 or len(columns) < 2:
        raise ValueError(
            "A comparison needs 3 samples and 2 features with values, or more. "
            f"Got {len(rows)} and {len(columns)}."
        )
    return rows, columns


@dataclass(frozen=True)
class Filler:
    """Runs each kind of method on equal terms."""

    data: ComparedData
    settings: ComparisonSettings
    n_jobs: int | None

    def fill(self, masked: Floats, method: Contender) -> tuple[Floats, Floats | None]:
        """The completed matrix in the data's units, and its error bars if it has any."""
        if method.eelm is not None:
            result = self._eelm(masked, method.eelm)
            return result.values, result.sd
        if method.baseline is not None:
            return self._baseline(masked, method.baseline), None
        if method.in_units is not None:
            return method.in_units(masked, self.data.value_type), None
        assert method.function is not None
        filled = method.function(masked)
        if np.shape(filled) != masked.shape:
            raise ValueError(
                f"The method {method.label!r} must return the completed matrix, of shape "
                f"{masked.shape}. It returned {type(filled).__name__} of shape {np.shape(filled)}."
            )
        return as_floats(filled), None

    def warm_up(self, method: Contender) -> None:
        """Keep imports and compilation out of the timings."""
        small = np.random.default_rng(0).uniform(0.1, 0.9, (8, 20))
        np.fill_diagonal(small, np.nan)
        if method.function is None:
            plain = replace(self, data=replace(self.data, design=Design()))
            plain.fill(small.astype(self.data.values.dtype), method)

    def _eelm(self, masked: Floats, method: str) -> Imputation:
        options = Options(method=method, seed=self.settings.seed)
        design = self.data.design if method == "auto" else Design()
        if self.settings.pattern == "random":  # Whatever caused the real gaps, these are MCAR.
            options, design = replace(options, missingness="random"), Design()
        # What the data deserve a warning for was said at the first fill.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return impute(masked, options, self.data.value_type, design=design, n_jobs=self.n_jobs)

    def _baseline(self, masked: Floats, baseline: Baseline) -> Floats:
        """On the scale, and within the bounds, that EELM has the benefit of."""
        x = np.ascontiguousarray(self.data.scored(masked).T)
        mean, sd = np.nanmean(x), np.nanstd(x) or 1.0
        with Workers(self.n_jobs) as workers:
            filled = baseline((x - mean) / sd, workers).T * sd + mean
        bounds = self.data.value_type.bounds(float(np.nanmin(self.data.values)))
        return np.clip(self.data.scale.backward(filled), *bounds)


def _scores(filler: Filler, methods: dict[str, Contender], draws: list[Draw]) -> Comparison:
    """Have every method fill every draw."""
    data = filler.data
    for method in methods.values():
        filler.warm_up(method)
    errors = {name: np.zeros(data.values.shape[1]) for name in methods}
    runs, covered = [], []
    with Progress("Comparing", len(draws) * len(methods)) as progress:
        for draw, (name, method) in product(draws, methods.items()):
            masked, start = np.where(draw.hidden, np.nan, data.values), time.perf_counter()
            filled, sd = filler.fill(masked, method)
            seconds = time.perf_counter() - start
            by_feature = _error_by_feature(data, draw, filled, name)
            errors[name] += by_feature / len(draws)
            if name == "eelm" and sd is not None:
                inside = np.abs(filled - data.values)[draw.hidden] <= Z_90 * sd[draw.hidden]
                covered.append(np.average(inside, weights=draw.weights))
            runs.append((name, draw.rate, draw.repeat, float(by_feature.sum()), seconds))
            progress.advance()
    table = dict(zip(_COLUMNS, map(list, zip(*runs, strict=True)), strict=True))
    coverage = float(np.mean(covered)) if covered else None
    return Comparison(filler.settings, data, methods, table, Standings.of(errors), coverage)


def _error_by_feature(data: ComparedData, draw: Draw, filled: Floats, name: str) -> Floats:
    """The NRMSE, split among the features by their shares of the squared error."""
    predictions = filled[draw.hidden]
    if left := np.count_nonzero(~np.isfinite(predictions)):
        raise ValueError(
            f"The method {name!r} left {left} hidden cells {term('NaN')} or infinite, so it "
            "cannot be scored. It must fill every gap."
        )
    errors = (data.scored(predictions) - data.scored(data.values[draw.hidden])) / draw.sd
    squares = np.bincount(np.nonzero(draw.hidden)[1], draw.weights * errors**2, filled.shape[1])
    return squares / (np.sqrt(squares.sum()) or 1)

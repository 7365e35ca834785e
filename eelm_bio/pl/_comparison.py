"""Plots of the tables that `tl.compare_imputers` and `tl.compare_classifiers` return."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from eelm_bio._core.compare.verdict import Standings, friedman_nemenyi
from eelm_bio._report.draw import scores
from eelm_bio._slots.lookup import column

from ._axes import check_alpha, check_table, documented, render


@documented
def error_by_rate(
    table: pd.DataFrame, *, show: bool | None = None, ax: Axes | None = None
) -> Axes | None:
    """Plot each imputer's error against the missing rate, as in Fig. 1 of the EELMimpute paper.

    Parameters
    ----------
    table
        The result of :func:`~eelm_bio.tl.compare_imputers`. Bars span its repeats.
    """
    check_table(table, "a comparison")
    columns = [column(table, name, "The table") for name in ("method", "rate", "nrmse")]
    return render(lambda ax: scores.error_by_rate(ax, *columns), show, ax, scores.ERRORS_SIZE)


@documented
def critical_difference(
    table: pd.DataFrame, *, alpha: float = 0.05, show: bool | None = None, ax: Axes | None = None
) -> Axes | None:
    """Rank the methods, best on the left, and join those that cannot be told apart.

    The table of one :func:`~eelm_bio.tl.compare_imputers` is shown as its verdict has it: in the
    order of mean error, with the same paired test. Any other table is ranked within each run, as in
    Fig. 2 of the EELMimpute paper. A bar then joins the methods that Nemenyi's test cannot tell
    apart, and all of them if Friedman's test finds no difference.

    Parameters
    ----------
    table
        The result of :func:`~eelm_bio.tl.compare_imputers` or
        :func:`~eelm_bio.tl.compare_classifiers`. Runs on one data set speak for that set alone.
        For a wider claim, join several tables with a column ``dataset``; repeats and folds are
        then averaged before ranking.
    alpha
        The significance level.
    """
    check_table(table, "a comparison")
    check_alpha(alpha)
    if (standings := _own_standings(table)) is not None:
        names, tied_until = standings.names, standings.tied_until(alpha)
        ranks = np.arange(1.0, len(names) + 1)
        heading = f"Rank by mean error\nA bar joins methods that do not differ at p < {alpha:g}"
    else:
        errors = _errors_by_condition(table)
        ranking = friedman_nemenyi(errors.to_numpy(float), alpha)
        names = [*map(str, errors.columns[ranking.order])]
        ranks, tied_until = ranking.mean_ranks, ranking.tied_until
        heading = (
            f"Mean rank in {len(errors)} conditions\nFriedman p = {ranking.pvalue:.1g}, "
            f"critical difference {ranking.critical_difference:.2f}"
        )

    def draw(ax: Axes) -> None:
        scores.ranking(ax, names, ranks, tied_until)
        ax.set_title(heading, fontsize="medium")

    return render(draw, show, ax, (4.5, 0.8 + 0.18 * len(names)))


def _own_standings(table: pd.DataFrame) -> Standings | None:
    """Those that the comparison stored, unless runs have since been dropped or added."""
    if "standings" not in table.attrs or "dataset" in table or "nrmse" not in table:
        return None
    means = table.groupby(column(table, "method", "The table"), observed=True)["nrmse"].mean()
    standings = Standings(**table.attrs["standings"]).among(means.index)
    whole = len(standings.names) == len(means) > 1
    return standings if whole and np.allclose(means[standings.names], standings.errors) else None


def _errors_by_condition(table: pd.DataFrame) -> pd.DataFrame:
    """Conditions by methods, for the conditions that every method ran in. Lower is better."""
    column(table, "method", "The table")
    if "balanced_accuracy" in table:
        table = table.assign(error=-table["balanced_accuracy"])
    else:
        table = table.assign(error=column(table, "nrmse", "The table"))
    keys = ("dataset", "rate") if "dataset" in table else ("rate", "repeat", "fold")
    present = [key for key in keys if key in table]
    errors = table.pivot_table("error", present, "method", observed=True).dropna()
    if not present or min(errors.shape) < 2:
        raise ValueError(
            "Ranking needs two methods or more, each run in two conditions or more. "
            "Compare with more repeats."
        )
    return errors

"""The plot of what `tl.differential_test` found."""

from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from eelm_bio._report.contrasts import ALPHA, ContrastResult, each_contrast, is_test_table
from eelm_bio._report.draw.names import title
from eelm_bio._report.draw.volcano import SIZE
from eelm_bio._report.draw.volcano import volcano as draw_volcano
from eelm_bio._report.labels import feature_labels, symbol_column
from eelm_bio._runtime.messages import check_choice, check_count, listing, option

from ._axes import check_alpha, check_table, documented, render, render_panels
from ._data import find_features


@documented
def volcano(
    table: pd.DataFrame,
    *,
    contrast: str | None = None,
    alpha: float = ALPHA,
    n_labels: int = 10,
    features: Any = (),
    gene_symbols: str | bool | None = None,
    show: bool | None = None,
    ax: Axes | None = None,
) -> Axes | None:
    """Plot each feature's effect against its p-value.

    A triangle is a feature that one group lacks, whose effect is an estimate. A joint test has no
    direction, and is drawn against the size of each feature's largest contrast.

    Parameters
    ----------
    table
        The result of :func:`~eelm_bio.tl.differential_test`, or some of its rows.
    contrast
        The one to show. By default each gets a panel, and the first panel's axes are returned.
    alpha
        Features with a q-value below this are coloured.
    n_labels
        How many of the coloured features to name, by their `rank`.
    features
        Identifiers or gene symbols to name as well.
    gene_symbols
        The column with the names to show. A usual one, such as MaxQuant's "Gene names", is found
        by itself. `False` shows the identifiers.
    """
    check_table(table, "tl.differential_test")
    if not is_test_table(table):
        raise ValueError(
            "Expected the table that tl.differential_test returns, with the columns effect, pvalue "
            f"and qvalue. This has: {listing(table.columns, 20)}."
        )
    check_alpha(alpha)
    check_count("n_labels", n_labels, 0)
    symbol_column(table, gene_symbols)
    contrasts = list(each_contrast(table, alpha))
    if contrast is not None:
        check_choice("contrast", contrast, [each.name for each in contrasts])
        contrasts = [each for each in contrasts if each.name == contrast]
    if len(contrasts) > 1 and ax is not None:
        raise ValueError(
            f"One ax holds one contrast. Pass {option('contrast')} with one of: "
            f"{listing((each.name for each in contrasts), 20)}."
        )

    def draw(each: ContrastResult, chosen: list[int], ax: Axes) -> None:
        draw_volcano(ax, each, feature_labels(each.rows, gene_symbols), n_labels, chosen)
        if "contrast" in table:
            title(ax, each.name, pad=18)  # Clear of the legend.

    panels = [
        partial(draw, each, [*find_features(each.rows, features, gene_symbols)])
        for each in contrasts
    ]
    if len(panels) == 1:
        return render(panels[0], show, ax, SIZE)
    return render_panels(panels, show, (3.6, 2.8))

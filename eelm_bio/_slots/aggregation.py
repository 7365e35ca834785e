"""Where a roll-up keeps what its values rest on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eelm_bio._core.aggregate.support import Support
from eelm_bio._core.arrays import Floats, Ints

from .lookup import dense_matrix
from .names import N_FEATURES, SE

KEY, FORMAT_VERSION = "aggregate_features", 1


def write_aggregation(
    proteins: Any,
    support: Support,
    totals: Ints,
    words: Mapping[str, str],
    counts: Mapping[str, Any],
) -> None:
    """`words` are the `key`, the `scale`, and the `unit` that was rolled up."""
    proteins.layers[SE] = support.se
    proteins.layers[N_FEATURES] = support.n_features.astype(np.int32)
    proteins.var[N_FEATURES] = totals
    proteins.uns[KEY] = {
        "format_version": FORMAT_VERSION,
        **words,
        "n_groups": len(totals),
        **{name: int(count) for name, count in counts.items()},
    }


def unit_of(adata: Any) -> str | None:
    """What `var["n_features"]` counts, such as "precursors". None if there was no roll-up."""
    if KEY not in adata.uns and not {SE, N_FEATURES} <= set(adata.layers):
        return None
    return str(adata.uns.get(KEY, {}).get("unit", "features"))


def aggregation_step(adata: Any) -> str | None:
    """What the roll-up did, for the steps and the methods."""
    if not (record := adata.uns.get(KEY)):
        return None
    how = (
        "by summing their counts"
        if record["scale"] == "counts"
        else "by an additive model with Student-t errors (Lange et al. 1989) and the probability "
        "of detection in its likelihood (after Li and Smyth 2023)"
    )
    reasons = {"n_shared": "shared", "n_decoys": "decoy", "n_unassigned": "unassigned"}
    left_out = [f"{record[name]:,} {word}" for name, word in reasons.items() if record[name]]
    return (
        f"{record['n_used']:,} {unit_of(adata)} were rolled up to {record['n_groups']:,} groups "
        f"({record['key']}) {how}" + bool(left_out) * f"; {', '.join(left_out)} were left out" + "."
    )


def support_of(adata: Any, measured: Floats) -> Support | None:
    """None unless both layers are there. `measured` has NaN at the gaps."""
    if SE not in adata.layers or N_FEATURES not in adata.layers:
        return None
    se, numbers = (dense_matrix(adata, name).astype(float) for name in (SE, N_FEATURES))
    seen = ~np.isnan(measured)
    if lacking := np.count_nonzero(seen & ~(np.isfinite(se) & (se >= 0))):
        raise ValueError(
            f"{lacking:,} measured values have no standard error in the layer {SE!r}, as after a "
            "join with other data or a fill by another tool. Roll all precursors up together, or "
            "delete that layer to weigh all values alike."
        )
    return Support(se, np.where(seen, np.nan_to_num(numbers), 0))

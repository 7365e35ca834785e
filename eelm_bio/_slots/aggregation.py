"""Where a roll-up keeps what its values rest on."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from eelm_bio._core.aggregate.support import Support
from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.messages import option

from .lookup import dense_matrix
from .names import N_FEATURES, ROLL_UP, SE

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
    checksum = zlib.crc32(np.sort(proteins.layers[N_FEATURES], axis=None).data)
    proteins.obsm[ROLL_UP] = np.full((proteins.n_obs, 1), checksum)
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


def check_rolled_up_together(adata: Any, samples: Bools | None, batches: pd.Series | None) -> None:
    """A protein's level is that of the precursors that were seen, so it differs by roll-up."""
    if ROLL_UP not in adata.obsm:
        return
    runs = pd.DataFrame({"batch": 0 if batches is None else batches.to_numpy()}, range(adata.n_obs))
    runs["roll_up"] = np.asarray(adata.obsm[ROLL_UP])[:, 0]
    runs = runs if samples is None else runs[samples]
    if (runs.groupby("batch")["roll_up"].nunique() > 1).any():
        raise ValueError(
            "These runs were rolled up separately, so each protein has a level of its own in each "
            "part. Join the precursors and roll them up together. Or compare within the parts, by "
            f"naming a column that tells them apart in {option('batch_key')}."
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

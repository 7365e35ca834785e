"""Which assays of an R object a tool gets, and what goes back into it after an imputation.

The R package and the rpy2 shim both ask here, so R itself has no rule about either.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._runtime.messages import listing
from eelm_bio._slots.filled import (
    check_mask_is_kept,
    data_layers,
    filled_cells,
    imputation_keys,
    measured_with_fills,
    report_of,
    support_layers,
)
from eelm_bio._slots.lookup import dense_matrix, stored_matrix
from eelm_bio._slots.names import (
    DEFAULT_KEY,
    N_FEATURES,
    PRECURSOR,
    SE,
    UNCONFIRMED,
    count_name,
    layer_names,
    mask_name,
    sd_name,
)


@dataclass(frozen=True)
class Choice:
    """Where the assays go in an AnnData. They are counted from 0."""

    source: int
    """The assay that was asked for, or else the main one."""
    x: int | None
    layers: dict[str, int]
    layer: str | None
    """The source's name among the layers, or None if it is `X`."""

    @property
    def needed(self) -> list[int]:
        return sorted({self.source if self.x is None else self.x, *self.layers.values()})

    def slots(self, matrices: Sequence[Any]) -> dict[str, Any]:
        """AnnData's arguments, from the matrices that are `needed`."""
        at = dict(zip(self.needed, matrices, strict=True))
        layers = {name: at[position] for name, position in self.layers.items()}
        return {"X": None if self.x is None else at[self.x], "layers": layers}


def choose_assays(
    names: Sequence[str], uns: Mapping[str, Any], assay: Any, key_added: str | None = None
) -> Choice:
    """The source and all that marks its fills. `key_added` is that of an imputation to come.

    `assay` is a name, a position from 1, or None.
    """
    named = {name: at for at, name in reversed(list(enumerate(names))) if _can_be_layer(name)}
    outline = _outline(named, uns)
    keys, data = imputation_keys(outline), data_layers(outline)
    describing = {"weights", *layer_names(DEFAULT_KEY)[1:], *named.keys() - data}
    with_data = [at for at, name in enumerate(names) if name not in describing]
    main = _main(names, with_data)
    source = main if assay is None else _asked_for(assay, names, with_data)

    wanted: list[Any] = [UNCONFIRMED, *support_layers(outline)]
    for key in keys:
        report = report_of(outline, key)
        wanted += [key, mask_name(key)]
        if not report or key == key_added:  # It shows that the mask is ours, or may be set aside.
            wanted.append(sd_name(key))
        if assay is None and key in named:  # To tell which of the two is newer.
            wanted.append(report.get("params", {}).get("layer"))
    if key_added in keys:  # Any of them may hold fills of the imputation that is replaced.
        wanted += [names[at] for at in with_data if at not in (main, source)]
    layers = {name: named[name] for name in wanted if name in named}

    name = names[source]
    if source == main or named.get(name) != source or name == key_added:
        return Choice(source, source, layers, None)
    return Choice(source, main if key_added in keys else None, layers | {name: source}, name)


def choose_reference(names: Sequence[str], uns: Mapping[str, Any], assay: Any) -> Choice:
    """`X` is the assay that was named for the new samples if there is one, or else the main one."""
    choice = choose_assays(names, uns, assay if assay in names else None)
    return replace(choice, x=choice.source, layer=None)


def settle_lost_masks(adata: AnnData, names: Sequence[str], layer: str | None) -> None:
    """Stop if the object shows a fill whose mask and sd are both gone from the assays `names`.

    A mask that was deleted alone is the user's word. `adata` holds too few of the assays for a tool
    to tell the two apart, so it loses the counts of filled cells by which the tool would try.
    """
    ending = count_name("")
    columns = [*adata.obs, *adata.var]
    keys = {name.removesuffix(ending) for name in columns if name.endswith(ending)}
    keys |= {key for key in adata.uns if "n_filled" in report_of(adata, key)}
    for key in sorted(key for key in keys if mask_name(key) not in names):
        if sd_name(key) not in names:
            _check_has_gaps(adata, layer, key)
        for table in (adata.obs, adata.var):
            table.drop(columns=count_name(key), errors="ignore", inplace=True)


def _check_has_gaps(adata: AnnData, layer: str | None, key: str) -> None:
    column = count_name(key)
    tables = {"samples": adata.obs, "features": adata.var}
    obs, var = (table.filter([column]).reset_index(drop=True) for table in tables.values())
    signs = [f"the {axis}' column {column!r}" for axis in tables if column in tables[axis]]
    if (n_filled := report_of(adata, key).get("n_filled")) is not None:
        if not signs:
            obs[column] = n_filled / adata.n_obs
        signs.append(f"metadata(x)${key} (in an ExpressionSet, attr(x, 'metadata')${key})")
    values = stored_matrix(adata, layer)
    bare = AnnData(values, obs.rename(index=str), var.rename(index=str), dict(adata.uns))
    try:
        check_mask_is_kept(bare, None)
    except ValueError:
        raise ValueError(
            f"Gaps in these data were filled, but the assay {mask_name(key)!r} is gone, so the "
            "fills would count as measurements. Use the object that was filled, or the data with "
            f"their gaps. To count all values as measured, set {' and '.join(signs)} to NULL."
        ) from None


def _can_be_layer(name: str | None) -> bool:
    return name is not None and name not in ("", "X") and "/" not in name


def _outline(layers: Mapping[str, Any], uns: Mapping[str, Any]) -> Any:
    """All that `_slots.filled` looks at to tell our layers from the user's."""
    return SimpleNamespace(layers=layers, obs={}, uns=uns)


def _main(names: Sequence[str], with_data: list[int]) -> int:
    if not with_data:
        raise ValueError("The object has no assay with data.")
    # as(eset, "SummarizedExperiment") puts exprs behind the mask.
    return names.index("exprs") if with_data[0] and "exprs" in names else with_data[0]


def _asked_for(assay: Any, names: Sequence[str], with_data: list[int]) -> int:
    known: list[Any] = list(names if isinstance(assay, str) else range(1, len(names) + 1))
    if assay not in known:
        raise ValueError(
            f"There is no assay {listing(np.ravel(assay))}. "
            f"The assays are: {listing(filter(None, names), 20)}."
        )
    if (position := known.index(assay)) not in with_data:
        raise ValueError(
            f"The assay {names[position]!r} describes the values, and holds no data. "
            f"The assays with data are: {listing((names[at] for at in with_data), 20)}."
        )
    return position


def mark_repeats(adata: AnnData, layer: str | None) -> None:
    """For a data frame whose rows are named by its first column, which may hold genes or proteins.

    There, a name that recurs is a shared precursor only if its values recur too.
    """
    if not adata.var_names.is_unique and PRECURSOR not in adata.var:
        rows = pd.DataFrame(dense_matrix(adata, layer).T, adata.var_names)
        adata.var[PRECURSOR] = pd.util.hash_pandas_object(rows).to_numpy()


def aggregation(groups: AnnData, source: int) -> dict[str, Any]:
    """What R's `as_aggregation` takes."""
    return {
        "assays": {"X": groups.X, SE: groups.layers[SE], N_FEATURES: groups.layers[N_FEATURES]},
        "source": source + 1,
        "names": groups.var_names.to_numpy(object),
        "features": {str(name): _plain(column) for name, column in groups.var.items()},
        "metadata": {key: entry for key, entry in groups.uns.items() if key != "eelm_io"},
    }


def _plain(column: pd.Series) -> np.ndarray:
    if column.dtype.kind not in "biuf":
        return column.astype(object).where(column.notna(), None).to_numpy()
    return column.to_numpy(float, na_value=np.nan) if column.hasnans else np.array(column.tolist())


class Changes:
    """Notes what an AnnData holds, to tell later what a tool has written."""

    def __init__(self, adata: AnnData) -> None:
        self._adata, self._n_vars = adata, adata.n_vars
        self._layers, self._uns = dict(adata.layers), dict(adata.uns)

    def metadata(self) -> dict[str, Any]:
        return {key: new for key, new in self._adata.uns.items() if new is not self._uns.get(key)}

    def imputation(self, key: str, source: int, *, with_sd: bool) -> dict[str, Any]:
        """What R's `with_imputation` takes. The assays begin with the values, mask and sd."""
        adata = self._adata
        own = layer_names(key)
        mask = filled_cells(adata, key)
        assays = {key: dense_matrix(adata, key), own[1]: mask}
        aside = [name for name in adata.layers if name not in (*self._layers, *own, None)]
        remeasured = None
        if with_sd:
            assays |= {name: adata.layers[name] for name in (own[2], *aside)}
            if own[1] in self._layers and not aside:
                remeasured = self._unmarked(key, mask)
        return {
            "assays": assays,
            "source": source + 1,
            "unshrunk": measured_with_fills(adata, key) if with_sd else None,
            "added": adata.var_names[self._n_vars :].to_numpy(object),
            "remeasured": remeasured,
            "metadata": self.metadata(),
        }

    def _unmarked(self, key: str, mask: np.ndarray) -> np.ndarray:
        """The cells that only the earlier mask has, as R counts the cells of a matrix."""
        before = filled_cells(_outline(self._layers, {}), key)
        samples, features = np.divmod(
            np.flatnonzero(before > mask[:, : self._n_vars]), self._n_vars
        )
        return samples * self._adata.n_vars + features + 1

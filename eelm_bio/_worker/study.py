"""An R object as an AnnData, and R's arguments as Python's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from eelm_bio._runtime.messages import listing
from eelm_bio.io._sample_sheet import is_key_title, join_frame

from .assays import choose_assays, choose_reference, settle_lost_masks

# Asks R for some assays of the object that has this name in the request.
Fetch = Callable[[str, list[int]], list[np.ndarray]]


def as_argument(value: Any) -> Any:
    """As a Python user would type it. R has no scalars, and types whole numbers as doubles."""
    if isinstance(value, Mapping | pd.Series):
        return {name: as_argument(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(as_argument, value))
    if isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray):
        items = list(map(as_argument, value.tolist()))
        return items[0] if len(items) == 1 else items
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return np.nan if value is pd.NA else value.item() if isinstance(value, np.generic) else value


class Study:
    """An AnnData from what `study_of` in R says of an object, with the assays that a tool needs.

    Samples and features without names are numbered from 1, as R counts, or the features from
    `first_feature`.
    """

    def __init__(
        self,
        name: str,
        sent: dict[str, Any],
        fetch: Fetch,
        *,
        key_added: str | None = None,
        first_feature: int = 1,
    ) -> None:
        uns, names = as_argument(sent["metadata"]), list(sent["assays"])
        self.assay = as_argument(sent["assay"])
        if name == "reference":
            self.choice = choose_reference(names, uns, self.assay)
        else:
            self.choice = choose_assays(names, uns, self.assay, key_added)
        only = sent["only_assay"]
        matrices = fetch(name, self.choice.needed) if only is None else [only]
        n_obs, n_vars = matrices[0].shape
        self._names = {"sample": sent["sample_names"], "feature": sent["feature_names"]}
        self._has_sheet = sent["samples"] is not None
        self.adata = AnnData(
            obs=_frame(sent["samples"] or {}, _index(sent["sample_names"], n_obs, 1)),
            var=_frame(sent["features"], _index(sent["feature_names"], n_vars, first_feature)),
            uns=uns,
            **self.choice.slots(matrices),
        )
        settle_lost_masks(self.adata, names, self.choice.layer)

    @property
    def layer(self) -> dict[str, Any]:
        """The argument that names the source, if it is not `X`."""
        return {} if self.choice.layer is None else {"layer": self.choice.layer}

    def use_sheet(self, sheet: dict[str, Any]) -> None:
        """Take a data frame in place of the object's own table of samples."""
        self.adata.obs, self._has_sheet = self._joined(_sheet(sheet), "samples"), True

    def columns(self, given: Mapping[str, Any], **as_python: str) -> dict[str, str]:
        """Python's arguments for those of R that name a column or have a value for each sample.

        A vector becomes a column, which is called as the argument is in R.
        """
        chosen = {name: value for name, value in given.items() if name in as_python}
        cited = {name: self._cited(value, name) for name, value in chosen.items()}
        for name, vector in chosen.items():
            if cited[name] is None:
                cited[name] = name + "_" * (name in cited.values())
                self.adata.obs[cited[name]] = self._per_sample(vector, name)
        return {as_python[name]: str(column) for name, column in cited.items()}

    def covariates(self, given: Any) -> list[str]:
        """The names of columns, which are added if they come as a vector or a data frame."""
        if not isinstance(given, Mapping):
            self.check_sheet("covariates")
            return [_column(self.adata.obs, name, "covariates", "sample") for name in given]
        if "vector" in given:
            self.adata.obs["covariate"] = self._per_sample(given["vector"], "covariates")
            return ["covariate"]
        table = _sheet(given)
        keys = [name for name in table if table[name].dtype.kind == "O" or is_key_title(name)]
        table = self._joined(table, "covariates", keys)
        names = [name for name in table if not (name in keys and self._holds_names(table[name]))]
        for name in names:
            self.adata.obs[name] = table[name].array
        return names

    def check_sheet(self, argument: str) -> None:
        if not self._has_sheet and self.adata.obs.columns.empty:
            raise ValueError(
                f"{argument} names columns, but a matrix has none. Pass a data frame as samples."
            )

    def masks(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """`mask_obs` and `mask_var`, where they were given."""
        masks: dict[str, Any] = {}
        if (mask := given.get("mask_obs")) is not None:
            masks["mask_obs"] = self._cited(mask, "mask_obs") or self._per_sample(mask, "mask_obs")
        if (mask := given.get("mask_var")) is not None:
            masks["mask_var"] = self._per_feature(mask, "mask_var")
        return masks

    def feature_column(self, given: Any, argument: str) -> str:
        """The column that an argument names. A vector becomes one."""
        if isinstance(found := self._per_feature(given, argument), str):
            return found
        self.adata.var[argument] = as_column(found)
        return argument

    def _cited(self, given: Any, argument: str) -> str | None:
        if self._has_sheet and _is_one_text(given):
            return _column(self.adata.obs, next(iter(given)), argument, "sample")
        return None

    def _per_sample(self, vector: Any, argument: str) -> Any:
        if isinstance(vector, pd.Series) and self._names["sample"] is not None:
            remedy = " To go by position, drop the names with unname()."
            vector = self._joined(vector.to_frame(argument), argument, [], remedy)[argument]
        return as_column(_counted(vector, self.adata.n_obs, argument, "sample"))

    def _per_feature(self, given: Any, argument: str) -> Any:
        if _is_one_text(given):
            return _column(self.adata.var, next(iter(given)), argument, "feature")
        if self._names["feature"] is None:
            return _counted(given, self.adata.n_vars, argument, "feature")
        return for_each_feature(given, self.adata.var_names, argument)

    def _joined(
        self, table: pd.DataFrame, argument: str, keys: list[str] | None = None, remedy: str = ""
    ) -> pd.DataFrame:
        samples = self.adata.obs_names
        if self._names["sample"] is not None and table.index.equals(samples):
            return table  # Repeated names too.
        try:
            names = _index(self._names["sample"], len(samples), 0)  # As anndata numbers them.
            return join_frame(list(names), table, keys).set_axis(samples)
        except ValueError as error:
            raise ValueError(f"{argument} does not fit the samples. {error}{remedy}") from None

    def _holds_names(self, column: pd.Series) -> bool:
        """Whether this is the column by which a table was joined, or one like it."""
        if self._names["sample"] is None or not column.is_unique:
            return False
        try:
            join_frame(list(column.index), pd.DataFrame({"sample": list(map(str, column))}))
        except ValueError:
            return False
        return True


def _index(names: np.ndarray | None, count: int, first: int) -> pd.Index:
    if names is None:
        return pd.Index(list(map(str, range(first, first + count))), dtype=object)
    return pd.Index(names, dtype=object)


def _frame(columns: Mapping[str, Any], index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({name: as_column(values) for name, values in columns.items()}, index)


def _sheet(sent: Mapping[str, Any]) -> pd.DataFrame:
    rows = sent["row_names"]
    index = pd.RangeIndex(int(sent["n_rows"][0])) if rows is None else pd.Index(rows, dtype=object)
    return _frame(sent["columns"], index)


def as_column(values: Any) -> Any:
    """Whole numbers are integers, so that the groups 1 and 2 are not called 1.0 and 2.0."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        gaps = np.isnan(values)
        whole = np.rint(np.where(gaps, 0, values).clip(-(2**53), 2**53))
        if ((whole == values) | gaps).all():
            whole = whole.astype(np.int64)
            return pd.arrays.IntegerArray(whole, gaps) if gaps.any() else whole
    return values


def for_each_feature(vector: Any, names: pd.Index, argument: str) -> Any:
    """A vector with names is joined by them."""
    if isinstance(vector, pd.Series) and not vector.index.equals(names):
        if not (vector.index.is_unique and names.isin(vector.index).all()):
            raise ValueError(
                f"The names of {argument} are not those of the features. Mend them, or use "
                "unname()."
            )
        vector = vector[names]
    return _counted(vector, len(names), argument, "feature")


def _is_one_text(given: Any) -> bool:
    return len(given) == 1 and given.dtype == object


def _column(table: pd.DataFrame, name: str, argument: str, axis: str) -> str:
    if name not in table:
        raise ValueError(
            f"{argument} names {name!r}, but the {axis} annotations have no such column. "
            f"They have: {listing(table.columns, 20)}."
        )
    return name


def _counted(vector: Any, count: int, argument: str, axis: str) -> Any:
    if len(vector) != count:
        raise ValueError(f"{argument} must name a column, or have a value for all {count} {axis}s.")
    if isinstance(vector, pd.Series):
        return vector.to_numpy() if isinstance(vector.dtype, np.dtype) else vector.array
    return vector

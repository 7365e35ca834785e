"""`pp.eelm_impute`: the imputer on an AnnData."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from eelm_bio._core.aggregate.filling import still_shrunk, with_errors
from eelm_bio._core.arrays import Seed, as_floats, as_seed
from eelm_bio._core.design import Design
from eelm_bio._core.impute import Imputation, Options, Request, fit_and_fill
from eelm_bio._core.impute.drivers.refill import FillCounts, refill
from eelm_bio._core.impute.options import Bounds
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.memory import as_bytes, available_bytes
from eelm_bio._runtime.messages import option
from eelm_bio._slots.aggregation import support_of
from eelm_bio._slots.filled import (
    DEFAULT_KEY,
    check_is_data,
    error_bars,
    holds_shrunk,
    layer_names,
    provenance_of,
)
from eelm_bio._slots.imputation import write_imputation
from eelm_bio._slots.lookup import (
    check_anndata,
    check_key,
    column,
    copied,
    feature_mask,
    loaded,
    sample_mask,
    stored_matrix,
)
from eelm_bio._slots.values import remember, value_type_of

_DEFAULT_BUDGET = 4e9


def eelm_impute(
    adata: AnnData | str | os.PathLike[str],
    *,
    layer: str | None = None,
    key_added: str = DEFAULT_KEY,
    method: str = Options.method,
    n_neighbors: int = Options.n_neighbors,
    subspace_size: int = Options.subspace_size,
    n_models: int = Options.n_models,
    n_hidden: int = Options.n_hidden,
    ridge: float = Options.ridge,
    missing_values: Any = Options.missing_values,
    missingness: str = Options.missingness,
    scale: str = Options.scale,
    bounds: Bounds = Options.bounds,
    batch_key: str | None = None,
    max_missing: float = Options.max_missing,
    mask_var: Any = None,
    mask_obs: Any = None,
    reference: AnnData | str | os.PathLike[str] | None = None,
    features: Iterable[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    max_memory: int | str | None = None,
    rng: Seed = Options.seed,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Fill the gaps in a matrix of samples by features, and give each filled value an error bar.

    Parameters
    ----------
    adata
        Dense, sparse, backed or Dask. With `output`, also the path of an h5ad file or zarr store.
    layer
        The layer to fill, instead of ``X``.
    key_added
        The stem of every slot written.
    method
        ``"auto"`` is our ensemble. ``"paper"`` is EELMimpute as published, with a ridge.
    n_neighbors
        The most features that each one draws on: the paper's K. ``"auto"`` never needs over 64.
    subspace_size, n_models, n_hidden
        Neighbours per ELM, ELMs per feature and nodes per ELM (q, M, L). ``"paper"`` only.
    ridge
        The ELMs' ridge. 0 is the paper's pseudo-inverse, which can give wild values.
        ``"paper"`` only.
    missing_values
        A value, or a list of values, that stands for a gap. NaN always does. So do markers that the
        data show, such as zeros far below all intensities, unless this is ``[]``.
    missingness
        ``"auto"`` fills lower or higher where the data show a detection limit. ``"low"`` says that
        the gaps lie below one, and ``"high"`` above one, as cycle thresholds do. ``"random"``
        allows for no limit, nor does ``method="paper"``.
    scale
        ``"log"`` (intensities) and ``"counts"`` are filled on logs, ``"linear"`` and
        ``"proportions"`` as they are. ``"auto"`` goes by what is recorded, or else by the values.
        Results are always in the data's own units.
    bounds
        ``(low, high)`` for the filled values, or ``None``. ``"auto"`` keeps proportions within
        0..1, and data with no negative value from going negative.
    batch_key
        The column of ``obs`` that names plexes or platforms. A feature that is absent from a
        whole batch is not taken to be low there.
    max_missing
        A feature missing in more than this share of the samples stays as it is.
    mask_var
        A boolean array, or such a column of ``var``: the features to use. The others are neither
        neighbours nor filled. Default: all but those flagged ``decoy`` or ``contaminant``.
    mask_obs
        A boolean array, or such a column of ``obs``: the samples to use. The others are neither
        learnt from nor filled. Blanks and failed samples in use are filled, but not learnt from.
    reference
        An AnnData, or a file that :func:`eelm_bio.io.read` reads. Each sample is then filled from
        this cohort alone. Features of the reference that `adata` lacks are added at its end, as
        gaps in ``X``, and filled too.
    features
        With `reference`, the names of the only features to add and fill. All others inform them.
    output
        An ``.h5ad`` or ``.zarr`` path. A copy of `adata` with the results is streamed to it, and
        `adata` stays as it is.
    max_memory
        The budget for streaming, in bytes or like ``"2GB"``. Default: 4 GB, or half of the free
        memory if that is less.
    rng
        A seed or generator. It picks the cells that are hidden to weigh the members.
    n_jobs
        Threads; by default one per core. The result does not depend on it.
    copy
        Return a copy instead of changing `adata`.

    Returns
    -------
    ``None``, or the copy. No value in ``X`` is changed. These slots are written:

    ``layers["eelm"]``
        The completed matrix. Observed cells are bit-identical, and float32 stays float32. After
        :func:`aggregate_features` they are shrunk too, each as far as its standard error allows.
    ``layers["eelm_mask"]``
        True where a value was filled.
    ``layers["eelm_sd"]``
        Such that a filled value ± 1.645 sd is a 90% interval. 0 where observed, unless that
        cell was shrunk.
    ``obs["eelm_n_filled"]``, ``var["eelm_n_filled"]``
        Filled cells per sample and per feature.
    ``uns["eelm"]``
        ``params``, the ``scale`` and ``bounds`` chosen, ``member_weights``, ``estimated_nrmse``,
        ``censoring_slope``, ``n_failed_qc``, and counts of cells.
    ``uns["eelm_values"]``
        The scale and the missing-value markers of the data, for later tools.

    Examples
    --------
    >>> import eelm_bio as eb
    >>> adata = eb.datasets.srbct()
    >>> eb.pp.eelm_impute(adata)
    >>> adata.uns["eelm"]["n_filled"]
    1282
    """
    options = Options(
        method=method,
        n_neighbors=n_neighbors,
        subspace_size=subspace_size,
        n_models=n_models,
        n_hidden=n_hidden,
        ridge=ridge,
        missing_values=missing_values,
        missingness=missingness,
        scale=scale,
        bounds=bounds,
        max_missing=max_missing,
        seed=as_seed(rng),
    )
    call = _Call(options, layer, key_added, batch_key, mask_var, mask_obs, n_jobs, copy)
    _check_reference(reference, features, batch_key=batch_key, output=output, max_memory=max_memory)
    if output is not None:
        _stream(adata, call, Path(output), max_memory)
        return None
    if max_memory is not None or isinstance(adata, str | os.PathLike):
        raise ValueError(
            f"A path or {option('max_memory')} needs {option('output')}, the h5ad or zarr to "
            "stream to."
        )
    check_anndata(adata, "EELMImputer")
    if adata.isbacked and adata.is_view and not copy:
        raise ValueError(
            f"A view of a backed AnnData cannot hold results. Pass {option('copy', True)}."
        )
    if reference is None:
        result = _fill(adata, call)
    else:
        result = _fill_from_reference(adata, call, _as_anndata(reference), features)
    return result if copy else None


@dataclass(frozen=True)
class _Call:
    """The arguments that every way of filling takes."""

    options: Options
    layer: str | None
    key: str
    batch_key: str | None
    mask_var: Any
    mask_obs: Any
    n_jobs: int | None
    copy: bool

    def __post_init__(self) -> None:
        check_key(self.key)
        if self.layer in layer_names(self.key):
            raise ValueError(
                f"The result would replace its own input, {self.layer!r}. "
                f"Change {option('key_added')}."
            )
        if self.batch_key is not None and self.options.method == "paper":
            raise ValueError(
                f"{option('batch_key')} has no effect with {option('method', 'paper')}. "
                "Drop one of the two."
            )

    def request(self, data: Any, more_markers: tuple[float, ...] = ()) -> Request:
        """For an AnnData, or one that is opened for streaming."""
        check_is_data(data, self.layer)
        samples, features = sample_mask(data, self.mask_obs), feature_mask(data, self.mask_var)
        key = self.batch_key
        batches = None if key is None else column(loaded(data.obs), key, "obs")
        design = Design.of(batches=batches, used=samples)
        value_type = value_type_of(
            data,
            self.layer,
            scale=self.options.scale,
            missing_values=np.append(self.options.missing_values, more_markers),
            samples=samples,
            features=features,
        )
        names = data.obs.index, data.var.index
        return Request(self.options, value_type, features, design, *names, samples)

    @property
    def names(self) -> dict[str, str]:
        """The layer and the columns that were named, for the report."""
        given = {name: vars(self)[name] for name in ("layer", "batch_key", "mask_var", "mask_obs")}
        return {name: value for name, value in given.items() if isinstance(value, str)}

    def write(
        self, adata: AnnData, result: Imputation, counts: FillCounts, value_type: ValueType
    ) -> None:
        result.report["params"] |= self.names
        write_imputation(adata, self.key, self.layer, result, counts)
        remember(adata, value_type)


def _check_reference(reference: Any, features: Any, **unsuited: Any) -> None:
    if reference is None and features is not None:
        raise ValueError(
            f"{option('features')} needs {option('reference')}. Without one, choose features with "
            f"{option('mask_var')}."
        )
    for name, given in unsuited.items():
        if reference is not None and given is not None:
            raise ValueError(
                f"{option(name)} does not go with {option('reference')}. Drop one of the two."
            )


def _fill(adata: AnnData, call: _Call) -> AnnData:
    """In memory or on Dask. Returns `adata`, or its copy."""
    matrix = loaded(stored_matrix(adata, call.layer))
    provenance, request = provenance_of(adata, call.layer, matrix), call.request(adata)

    def fill(values: Any) -> Imputation:
        result = fit_and_fill(values, request, call.n_jobs)[0]
        if isinstance(values, np.ndarray) and holds_shrunk(adata, call.layer):
            return still_shrunk(result, error_bars(adata, call.layer))
        if call.options.method == "paper" or not isinstance(values, np.ndarray):
            return result
        support = support_of(adata, request.value_type.with_gaps(as_floats(values)))
        return result if support is None else with_errors(result, support, request, call.n_jobs)

    if hasattr(matrix, "compute"):
        from eelm_bio._core.impute.drivers.on_dask import fill_lazily

        result, counts = fill_lazily(provenance, request)
    else:
        result, counts = refill(provenance, request.value_type, fill)
    target = copied(adata) if call.copy else adata
    call.write(target, result, counts, request.value_type)
    return target


def _stream(source: Any, call: _Call, output: Path, max_memory: int | str | None) -> None:
    from ._files import check_output, opened, stream_to_file

    if call.copy:
        raise ValueError(
            f"{option('output')} writes a copy already. Drop {option('copy', True)}, and read "
            "that file."
        )
    budget = (
        min(_DEFAULT_BUDGET, available_bytes() / 2) if max_memory is None else as_bytes(max_memory)
    )
    with opened(source) as stored:
        check_output(stored, output)
        request = call.request(stored)
        stream_to_file(
            stored, call.layer, request, call.names, call.key, output, budget, call.n_jobs
        )


def _fill_from_reference(adata: AnnData, call: _Call, reference: AnnData, features: Any) -> AnnData:
    """Returns `adata`, or its copy."""
    from eelm_bio._core.impute.reference import fill_from_reference
    from eelm_bio._slots.reference import aligned, with_added_features

    stored_matrix(adata, call.layer)  # A misspelt layer is the first thing to say.
    values, value_type, alignment = aligned(adata, reference, call.layer, features, call.options)
    request, added = call.request(adata, value_type.markers), alignment.added
    target = copied(adata) if call.copy and not len(added) else adata
    if len(added):
        if adata.isbacked and not call.copy:
            raise ValueError(
                f"A backed AnnData cannot gain the absent features. Pass {option('copy', True)}."
            )
        target = with_added_features(adata, reference.var_names[added])
        use = np.append(request.used(slice(0, adata.n_vars)), np.ones(len(added), bool))
        request = replace(request, use=use, feature_names=target.var_names)
    matrix = loaded(stored_matrix(target, call.layer))
    matrix = matrix.compute() if hasattr(matrix, "compute") else matrix
    result, counts = refill(
        provenance_of(target, call.layer, matrix),
        request.value_type,
        lambda x: fill_from_reference(x, values, value_type, alignment, request, call.n_jobs),
    )
    call.write(target, result, counts, request.value_type)
    if not call.copy and target is not adata:
        adata._init_as_actual(target)  # As anndata's own in-place subsets do.
    return target


def _as_anndata(reference: Any) -> AnnData:
    if isinstance(reference, str | os.PathLike):
        from eelm_bio.io import read

        return read(reference, quiet=True)
    if not isinstance(reference, AnnData):
        raise TypeError(
            f"{option('reference')} must be an AnnData or the path of a file, not "
            f"{type(reference).__name__}."
        )
    return reference

"""`io.write`: an AnnData as any supported file."""

import sys
from pathlib import Path

import pandas as pd
from anndata import AnnData

from eelm_bio._runtime.atomic import remove, replacing, together
from eelm_bio._runtime.messages import check_choice, listing, option, warn
from eelm_bio._slots.filled import DEFAULT_KEY, default_layer
from eelm_bio._slots.lookup import check_anndata, layer_or_x, stored_matrix

from ._anndata import from_anndata, origin_of
from ._arrange import Arrangement
from ._masks import old_side_files, side_grids
from ._paths import check_ending, check_replaceable, check_target, files_of, namesakes, was_read
from ._stores import write_store
from .formats.table import Table
from .text.files import PARQUET, R_FILES, STORES, PathLike, ending
from .text.render import write_text


def write(
    adata: AnnData | pd.DataFrame,
    path: PathLike,
    *,
    layer: str | None = None,
    samples_in: str | None = None,
    overwrite: bool | None = None,
    quiet: bool = False,
) -> list[Path]:
    """Write an AnnData in the format that the path's ending names, whole or not at all.

    A wide table from :func:`read` gets back its rows, columns, annotations, dialect and the lines
    above it; what it says of the samples comes from ``obs``. Other inputs are written as a wide
    table. Every number is written with the digits that give it back exactly.

    Parameters
    ----------
    adata
        Samples by features; or a data frame of results, for ``.csv``, ``.tsv`` or ``.xlsx``.
    path
        Ends in ``.h5ad``, ``.zarr``, ``.rds``, ``.RData``, ``.xlsx``, ``.parquet``, or in
        ``.csv``, ``.tsv``, ``.txt``, ``.gct``, ``.pcl``, ``.cdt`` or ``.adat``, then perhaps
        ``.gz``, ``.bz2`` or ``.xz``.
    layer
        The matrix that a table holds: by default ``"eelm"`` if there is such a layer, else ``X``,
        which ``"X"`` asks for. h5ad and zarr hold every layer.
    samples_in
        ``"columns"`` or ``"rows"``. By default as the table was read, or else columns.
    overwrite
        Whether to replace existing files. By default any file but the table that was read.
    quiet
        Do not say on stderr what was written.

    Returns
    -------
    The paths written. The matrix's mask of filled cells and its error bars go beside a text table
    (``out.eelm_mask.csv``, ``out.eelm_sd.csv``), and into further worksheets of a workbook. Those
    of a table that is replaced are removed.
    """
    path = Path(path).expanduser()
    if isinstance(adata, pd.DataFrame):
        paths, what = _write_results(adata, path, overwrite), ""
    else:
        check_anndata(adata, "pandas")
        paths, what = _write_matrix(adata, path, layer, samples_in, overwrite)
    if not quiet:
        beside = f", with {listing(target.name for target in paths[1:])}" if paths[1:] else ""
        print(f"Wrote {path}{what}{beside}", file=sys.stderr)
    return paths


def _write_results(table: pd.DataFrame, path: Path, overwrite: bool | None) -> list[Path]:
    from ._results import RESULT_TABLES, write_results

    check_ending(path, RESULT_TABLES)
    check_target(path)
    check_replaceable(path, "", overwrite)
    write_results(table, path)
    return [path]


def _write_matrix(
    adata: AnnData, path: Path, layer: str | None, samples_in: str | None, overwrite: bool | None
) -> tuple[list[Path], str]:
    """The paths, and which matrix they hold."""
    ending = check_ending(path)
    if samples_in is not None:
        check_choice("samples_in", samples_in, ["columns", "rows"])
        if ending in (*STORES, *R_FILES):
            raise ValueError(
                f"{option('samples_in', samples_in)} is for tables, and {path.name} is none."
            )
    check_target(path)
    check_replaceable(path, origin_of(adata).source, overwrite)
    if layer is not None:
        stored_matrix(adata, layer := layer_or_x(adata, layer))
    elif ending not in STORES and DEFAULT_KEY in adata.layers:
        layer = default_layer(adata, DEFAULT_KEY)
    if ending in STORES:
        with replacing(path) as draft:
            write_store(adata, draft)
        return [path], ""
    what = " (X)" if layer is None else f" (layer {layer!r})"
    if ending in R_FILES:
        from eelm_bio.r import write_r

        write_r(adata, path, layer=layer)
        return [path], what
    table = from_anndata(adata, layer)
    return _write_table(table, path, samples_in=samples_in, overwrite=overwrite), what


def _write_table(
    table: Table, path: Path, *, samples_in: str | None = None, overwrite: bool | None = None
) -> list[Path]:
    """Write the table with its fills' mask and error bars, and return the paths."""
    if not table.values.size:
        raise ValueError(
            f"There is nothing to write: the matrix has the shape {table.values.shape}."
        )
    arrangement = Arrangement(table, ending(path), samples_in)
    grid, others = arrangement.grid(), side_grids(table, arrangement)
    paths = files_of(path, others)
    stale = [old for old in old_side_files(path) if old not in paths]
    _check_namesakes(path, paths[1:] + stale, table)
    for target in paths:
        check_target(target)
        check_replaceable(target, table.origin.source, overwrite)
    if ending(path) == ".xlsx":
        from .text.workbook import write_workbook

        _check_other_sheets(table, path)
        title = str(arrangement.layout.sheet)
        filled = None if table.fills is None else arrangement.oriented(table.fills.mask)
        with replacing(path) as draft:
            write_workbook(draft, {"data" if title in others else title: grid} | others, filled)
        return paths
    write = write_text
    if ending(path) == PARQUET:
        from .text.parquet import write_parquet as write
    with together(), replacing(path) as draft:
        write(grid, draft)
        for other, target in zip(others.values(), paths[1:], strict=True):
            with replacing(target) as draft:
                write(other, draft)
        for old in stale:
            remove(old)
    return paths


def _check_namesakes(path: Path, sides: list[Path], table: Table) -> None:
    """A mask does not say which table it belongs to, so its name must fit only one.

    The input of a fill is no rival: it still has its gaps.
    """
    others = namesakes(path) if sides else []
    if table.fills is not None:
        others = [other for other in others if not was_read(other, table.origin.source)]
    if others:
        raise FileExistsError(
            f"Cannot write {path}: it would share the mask of filled cells, {sides[0].name}, with "
            f"{others[0].name}. Choose a name that differs before the ending."
        )


def _check_other_sheets(table: Table, path: Path) -> None:
    """Only the table is kept of a workbook, so that an h5ad does not carry the rest unseen."""
    others = table.origin.other_sheets
    if others and was_read(path, table.origin.source):
        raise FileExistsError(
            f"Replacing {path} would lose its sheets {listing(others)}. Choose another name."
        )
    if others:
        warn(f"The sheets {listing(others)} stay in the original, and are not in {path.name}.")

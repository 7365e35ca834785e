"""`io.read`: any supported file as an AnnData."""

import sys
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from anndata import AnnData

from eelm_bio._runtime.messages import listing

from ._anndata import as_frame, to_anndata
from ._options import ReadOptions
from ._paths import R_FILES, PathLike, ending, existing, is_table, is_zarr
from ._sample_sheet import join_file
from ._summary import abridged, shape, summary
from ._tables import read_table


def read(
    path: PathLike,
    *,
    sample_sheet: PathLike | None = None,
    format: str | None = None,
    measure: str | None = None,
    level: str | None = None,
    max_qvalue: float | None = None,
    samples_in: str | None = None,
    sample_column: str | None = None,
    feature_column: str | None = None,
    columns: str | Iterable[str] = (),
    annotations: str | Iterable[str] = (),
    na_values: str | float | Iterable[str | float] = (),
    sep: str | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    pad_rows: bool = False,
    sheet: str | None = None,
    encoding: str = "utf-8",
    name: str | None = None,
    quiet: bool = False,
) -> AnnData:
    """Read a matrix as samples by features, with NaN for its gaps.

    Parameters
    ----------
    path
        An h5ad file, a zarr store, an ``.rds`` or ``.RData`` file, a workbook, a parquet file, or
        a text table, which may end in ``.gz``, ``.bz2`` or ``.xz``. The exports of search engines,
        instruments and repositories are told apart by their content; see :doc:`/docs/files`.
    sample_sheet
        A CSV, TSV or xlsx file with a row for each sample, joined by name; or a CLS file, which
        becomes ``obs["class"]`` by position.
    format
        The table's format, if it is taken for another. ``"table"`` reads it as a plain one.
    measure
        Of several measures of each sample, such as ``"iBAQ"``; or a long table's column of values.
        By default, the one that the format's users analyse.
    level
        What the features of a long report or an mzTab file are, such as ``"precursor"``. By
        default proteins. Nothing is rolled up: the file must have quantities at that level. Of a
        SOFT family with several platforms, the one to read.
    max_qvalue
        The cut-off for all of a long report's q-values, in place of the producer's defaults.
    samples_in
        ``"columns"`` or ``"rows"``: how a plain table is laid out. By default columns, but a
        table that looks transposed is refused.
    sample_column, feature_column
        Together, the columns of a long table. Alone, the one that names a wide table's rows.
    columns
        The columns that hold measurements, as names or patterns such as ``"iBAQ *"``. By default,
        those of the format, or the numeric columns that are plainly no annotations.
    annotations
        Columns, or patterns, to keep out of the matrix.
    na_values
        Further words or numbers that mark a gap, besides an empty cell, NA, N/A, NaN, null, None
        and #N/A. Names are never taken for gaps.
    sep, decimal
        The separator and the decimal mark, if those found in the file are wrong.
    header_line
        The line that names the columns, counted from 1.
    pad_rows
        Take the cells that a short row lacks for empty, instead of refusing the file.
    sheet
        The worksheet. By default, the first that has numbers in quantity.
    encoding
        Of the text table and the sample sheet.
    name
        The object in an ``.RData`` file that holds several.
    quiet
        Do not say on stderr what was taken as samples and annotations.

    Returns
    -------
    An AnnData. From a table it has

    ``X``
        The measurements, as float64.
    ``var``, ``obs``
        The annotation columns and the sample fields. A ``/`` in their names becomes ``_``.
    ``var["decoy"]``, ``var["contaminant"]``
        For a search engine's table: rows that are left out of fits.
    ``layers["eelm_mask"]``, ``layers["eelm_sd"]``
        For a table that :func:`write` made after an imputation: its filled cells and error bars.
    ``uns["eelm_io"]``
        ``format``, ``measure``, ``samples_in``, the ``columns`` and ``annotations`` taken, and
        the ``layout`` by which :func:`write` restores a wide table.
    """
    options = ReadOptions.of(
        format=format,
        measure=measure,
        level=level,
        max_qvalue=max_qvalue,
        samples_in=samples_in,
        sample_column=sample_column,
        feature_column=feature_column,
        columns=columns,
        annotations=annotations,
        na_values=na_values,
        sep=sep,
        decimal=decimal,
        header_line=header_line,
        pad_rows=pad_rows,
        sheet=sheet,
        encoding=encoding,
    )
    adata, said = read_and_describe(path, options, sample_sheet, name)
    if not quiet:
        print(said, file=sys.stderr)
    return adata


def read_and_describe(
    path: PathLike, options: ReadOptions, sample_sheet: PathLike | None, name: str | None
) -> tuple[AnnData, str]:
    """The AnnData, and a few lines on what was taken."""
    path = existing(path)
    sheet = None if sample_sheet is None else existing(sample_sheet)
    if name is not None and ending(path) not in R_FILES:
        raise ValueError(f"name={name!r} has no effect: {path.name} is no .RData file.")
    if is_table(path):
        table = read_table(path, options, sheet)
        return to_anndata(table), summary(path.name, table)
    adata = _read_object(path, options, name)
    if sheet is not None:
        joined = join_file(list(adata.obs_names), sheet, options.encoding)
        frame = as_frame(joined, categories=True)
        adata.obs = adata.obs.assign(**{key: frame[key].array for key in frame})
    lines = [f"Read {path.name}: {shape(*adata.shape)}"]
    if adata.uns.get("r_object", {}).get("kind") == "data.frame":
        lines.append(f"sample columns: {abridged(list(adata.obs_names))}")
        lines.append(f"annotation columns: {listing(adata.var.columns)}")
    return adata, "\n  ".join(lines)


def _read_object(path: Path, options: ReadOptions, name: str | None) -> AnnData:
    if path.is_dir() and not is_zarr(path):
        raise IsADirectoryError(f"{path} is a folder, and no zarr store. Name a file in it.")
    unused = {option.name for option in fields(options)} - {"encoding"}
    unused -= {"samples_in"} if options.samples_in == "columns" else set()
    options.refuse(f"{path.name}, which is no table", *sorted(unused))
    if path.is_dir() or ending(path) not in R_FILES:
        from ._stores import read_store

        return read_store(path)
    from eelm_bio.r import read_r

    return read_r(path, name=name)

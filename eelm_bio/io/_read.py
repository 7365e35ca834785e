"""`io.read`: any supported file as an AnnData, and a summary of what was taken from it."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from anndata import AnnData

from eelm_bio._runtime.messages import listing, option
from eelm_bio._slots.values import declare

from ._anndata import KEY, as_frame, to_anndata
from ._feature_sheet import name_features
from ._masks import read_fills
from ._paths import existing, fingerprint, is_zarr
from ._sample_sheet import join_file, listed_in
from ._stores import read_store
from .formats import FORMATS, main_sheet, recognise
from .formats.flags import FLAGS
from .formats.scan import Scan
from .formats.table import ANNOTATION, BLANK, MEASURED, NAME, Table
from .text.files import R_FILES, STORES, PathLike, ending
from .text.options import ReadOptions
from .text.sources import open_book

_UNSUPPORTED = {
    **dict.fromkeys((".xlsb", ".ods", ".numbers"), "Save it as .xlsx or CSV."),
    **dict.fromkeys((".zip", ".tar", ".7z"), "Unpack it first."),
    **dict.fromkeys((".gctx", ".loom", ".h5", ".mtx"), "Convert it to h5ad first."),
}

_SCALES = {
    "log": "unlogged intensities or ratios",
    "linear": "logarithms",
    "counts": "counts",
    "proportions": "proportions",
}
_MOST_LISTED, _LONGEST_LIST, _LONGEST_NAME = 12, 200, 60


def read(
    path: PathLike,
    *,
    sample_sheet: PathLike | None = None,
    feature_sheet: PathLike | None = None,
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
    feature_sheet
        Likewise a file with a column of the features' identifiers and one of readable names.
        These become ``var["feature_name"]``, which plots, pages and workbooks show.
    format
        The table's format, if it is taken for another. ``"table"`` reads it as a plain one.
    measure
        Of several measures of each sample, such as ``"iBAQ"``; or a long table's column of values.
        By default, the one that the format's users analyse.
    level
        What the features of a long report or an mzTab file are, such as ``"precursor"``. By
        default proteins. The file must have quantities at that level, or transitions that add up
        to precursors; :func:`~eelm_bio.pp.aggregate_features` rolls those up. Of a SOFT family
        with several platforms, the one to read.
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
    ``layers["eelm_unconfirmed"]``
        For a long report's precursors: the cells that a roll-up leaves out, since their protein
        group fails its q-values.
    ``uns["eelm_io"]``
        ``format``, ``measure``, ``samples_in``, the ``columns`` and ``annotations`` taken, and
        the ``layout`` by which :func:`write` restores a wide table.
    ``uns["eelm_values"]``
        The ``scale`` of the numbers, if the format tells it and the values agree.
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
    adata, said, _ = read_and_describe(path, options, sample_sheet, name)
    said += add_feature_names(adata, feature_sheet, encoding)
    if not quiet:
        print(said, file=sys.stderr)
    return adata


def read_and_describe(
    path: PathLike, options: ReadOptions, sample_sheet: PathLike | None, name: str | None
) -> tuple[AnnData, str, str]:
    """The AnnData, a few lines on what was taken, and the column to roll it up by, if any."""
    path = existing(path)
    sheet = None if sample_sheet is None else existing(sample_sheet)
    if name is not None and ending(path) not in R_FILES:
        raise ValueError(f"{option('name', name)} has no effect: {path.name} is no .RData file.")
    if not path.is_dir() and ending(path) not in (*STORES, *R_FILES):
        table = _read_table(path, options, sheet)
        adata = to_anndata(table)
        lines = [*_summary(path.name, table), *_declare(adata, table.scale)]
        return adata, "\n  ".join(lines), table.grouping
    adata = _read_object(path, options, name)
    if sheet is not None:
        joined = join_file(list(adata.obs_names), sheet, options.encoding)
        frame = as_frame(joined, categories=True)
        adata.obs = adata.obs.assign(**{key: frame[key].array for key in frame})
    lines = [f"Read {path.name}: {_shape(*adata.shape)}"]
    if adata.uns.get("r_object", {}).get("kind") == "data.frame":
        lines.append(f"sample columns: {_abridged(list(adata.obs_names))}")
        lines.append(f"annotation columns: {listing(adata.var.columns)}")
    return adata, "\n  ".join(lines), ""


def add_feature_names(adata: AnnData, sheet: PathLike | None, encoding: str) -> str:
    """Returns a further line for the summary."""
    if sheet is None:
        return ""
    said = name_features(adata, sheet := existing(sheet), encoding)
    if KEY in adata.uns:
        adata.uns[KEY]["feature_sheet"] = sheet.name
    return f"\n  {said}"


def _declare(adata: AnnData, scale: str) -> Iterator[str]:
    """Record what the format says of the numbers, with a line for the summary."""
    if scale and declare(adata, scale):
        yield f"values: {_SCALES[scale]} (scale {scale!r})"
    elif scale:
        yield f"values: not like this format's {_SCALES[scale]}, so each tool will judge them"


def _read_object(path: Path, options: ReadOptions, name: str | None) -> AnnData:
    if path.is_dir() and not is_zarr(path):
        raise IsADirectoryError(f"{path} is a folder, and no zarr store. Name a file in it.")
    unused = {each.name for each in fields(options)} - {"encoding", "roll_up"}
    unused -= {"samples_in"} if options.samples_in == "columns" else set()
    options.refuse(f"{path.name}, which is no table", *sorted(unused))
    if path.is_dir() or ending(path) not in R_FILES:
        return read_store(path)
    from eelm_bio.r import read_r

    return read_r(path, name=name)


def _read_table(path: Path, options: ReadOptions, sample_sheet: Path | None = None) -> Table:
    """A text table, worksheet or parquet file, with the mask that was written beside it."""
    if (kind := ending(path)) in _UNSUPPORTED:
        raise ValueError(f"{path.name} cannot be read as a matrix. {_UNSUPPORTED[kind]}")
    if kind == ".cls":
        raise ValueError(
            f"{path.name} cannot be read as a matrix. It holds labels: pass it as "
            f"{option('sample_sheet')} with its matrix."
        )
    with open_book(path, options) as book:
        source = main_sheet(book)
        is_listed = listed_in(sample_sheet, options.encoding)
        format, recognised = recognise(Scan(source, options, book, is_listed))
        table = recognised.read()
        fills, own_sheets = read_fills(table, book, source.sheet)
    origin = replace(
        table.origin,
        format=format.name,
        sheet=source.sheet or "",
        other_sheets=[name for name in book.sheets if name not in (source.sheet, *own_sheets)],
        source=fingerprint(path),
        file=path.name,
        sample_sheet="" if sample_sheet is None else sample_sheet.name,
    )
    layout = table.layout and replace(table.layout, format=format.name)
    samples = table.samples
    if sample_sheet is not None:
        sheet = join_file(samples.names, sample_sheet, options.encoding, origin.columns)
        samples = replace(sheet, fields=samples.fields | sheet.fields)
    return replace(table, samples=samples, origin=origin, layout=layout, fills=fills)


# The summary


def _summary(name: str, table: Table) -> list[str]:
    """A few lines on a table that was just read from the file of this name."""
    origin, gaps = table.origin, np.isnan(table.values)
    kind = FORMATS[origin.format].title + f" in sheet {origin.sheet!r}" * bool(origin.sheet)
    kind += f", samples in {origin.samples_in}" * (table.layout is not None)
    title = f"Read {name} ({kind}): {_shape(*gaps.shape)}, {_count(gaps.sum(), 'gap')}"
    return [title, *_columns(table), *origin.notes, *_remarks(table, gaps)]


def _shape(n_samples: int, n_features: int) -> str:
    return f"{n_features:,} features x {n_samples:,} samples"


def _abridged(names: list[str]) -> str:
    whole = listing(names, _MOST_LISTED)
    if len(names) <= 3 or (len(names) <= _MOST_LISTED and len(whole) <= _LONGEST_LIST):
        return whole
    return f"{listing(names[:-1], 3)}, ending with {names[-1]!r}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * int(number != 1)}"


def _columns(table: Table) -> Iterator[str]:
    layout, annotations = table.layout, table.origin.annotations
    in_rows = layout is not None and layout.samples_in == "rows"
    rows, columns = (table.samples, table.features)[:: 1 if in_rows else -1]
    kind = "feature" if in_rows else "sample"
    yield f"{kind}{'s' if layout is None else ' columns'}: {_abridged(columns.names)}"
    if annotations:
        # Numeric annotations come first, as the ones that could be mistaken samples.
        ranked = sorted(annotations, key=lambda key: rows.fields[key].dtype.kind not in "if")
        yield f"annotation columns: {listing(ranked)}"
    if layout is not None and len(layout.roles) > _MOST_LISTED:
        nouns = {
            MEASURED: f"of {kind}s",
            NAME: "of names",
            ANNOTATION: "of annotations",
            BLANK: "empty",
        }
        parts = (f"{n:,} {noun}" for role, noun in nouns.items() if (n := layout.roles.count(role)))
        yield f"{len(layout.roles):,} columns: {', '.join(parts)}"
    if fields := [key for key in table.samples.fields if not in_rows or key not in annotations]:
        yield f"sample fields: {listing(fields)}"


def _remarks(table: Table, gaps: np.ndarray) -> Iterator[str]:
    if table.origin.other_sheets:
        yield f"sheets not read: {listing(table.origin.other_sheets)}"
    if table.fills is not None:
        yield f"{table.fills.mask.sum():,} cells had been filled, as {table.fills.title} records"
    for axis in (table.samples, table.features):
        if len(set(axis.names)) < len(axis.names):
            repeated = [name for name, count in Counter(axis.names).items() if count > 1]
            yield f"repeated names: {listing([name[:_LONGEST_NAME] for name in repeated], 4)}"
    none, fields = np.zeros(gaps.shape[1], bool), table.features.fields
    decoys, contaminants = (
        fields[k] if fields.get(k, none).dtype == bool and k in fields else none for k in FLAGS
    )
    if (flagged := decoys | contaminants).any():
        yield (
            f"flagged, and left out of fits: {_count(decoys.sum(), 'decoy')} and "
            f"{_count((contaminants & ~decoys).sum(), 'contaminant')}, which have "
            f"{gaps[:, flagged].sum():,} of the gaps; the other features have "
            f"{gaps[:, ~flagged].sum():,}"
        )

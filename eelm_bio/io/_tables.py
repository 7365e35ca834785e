"""Read and write a `Table`. The shell can go from one table to another with these alone."""

from dataclasses import replace
from pathlib import Path

from eelm_bio._runtime.atomic import remove, replacing, together
from eelm_bio._runtime.messages import check_choice, listing, warn

from ._arrange import Arrangement
from ._fills import layers_of, old_side_files, read_fills
from ._options import ReadOptions, squashed
from ._paths import PARQUET, ending, fingerprint
from ._sample_sheet import join_file, listed_in
from ._table import Table
from ._target import check_replaceable, check_target, files_of, was_read
from .formats import FORMATS
from .formats.new_layout import CORNERS
from .formats.scan import Format, Recognised, Scan
from .text.render import write_parquet, write_text
from .text.rows import Source
from .text.sources import Book, open_book

_UNSUPPORTED = {
    **dict.fromkeys((".xlsb", ".ods", ".numbers"), "Save it as .xlsx or CSV."),
    **dict.fromkeys((".zip", ".tar", ".7z"), "Unpack it first."),
    **dict.fromkeys((".gctx", ".loom", ".h5", ".mtx"), "Convert it to h5ad first."),
    ".cls": "It holds labels: pass it as sample_sheet= with its matrix.",
}
_LONGEST_TITLE = 31  # Of a worksheet.


def read_table(path: Path, options: ReadOptions, sample_sheet: Path | None = None) -> Table:
    """A text table, worksheet or parquet file, with the mask that was written beside it."""
    if (kind := ending(path)) in _UNSUPPORTED:
        raise ValueError(f"{path.name} cannot be read as a matrix. {_UNSUPPORTED[kind]}")
    with open_book(path, options) as book:
        source = _main_sheet(book)
        is_listed = listed_in(sample_sheet, options.encoding)
        format, recognised = _recognise(Scan(source, options, book, is_listed))
        table = recognised.read()
        fills, own_sheets = read_fills(table, book)
    origin = replace(
        table.origin,
        format=format.name,
        sheet=source.sheet or "",
        other_sheets=[name for name in book.sheets if name not in (source.sheet, *own_sheets)],
        source=fingerprint(path),
    )
    layout = table.layout and replace(table.layout, format=format.name)
    samples = table.samples
    if sample_sheet is not None:
        sheet = join_file(samples.names, sample_sheet, options.encoding, origin.columns)
        samples = replace(sheet, fields=samples.fields | sheet.fields)
    return replace(table, samples=samples, origin=origin, layout=layout, fills=fills)


def _main_sheet(book: Book) -> Source:
    named = (squashed(name) for format in FORMATS.values() for name in format.sheets)
    own = [sheet for name in named for sheet in book.offered if name in squashed(sheet)]
    return book.filled(own[:1])[0] if own else book.main_sheet()


def _recognise(scan: Scan) -> tuple[Format, Recognised]:
    names = list(FORMATS)
    if (wanted := scan.options.format) is not None:
        check_choice("format", wanted, sorted(names))
        names = [wanted]
    elif scan.source.head[0].first == CORNERS["columns"] and not scan.options.sample_column:
        names = ["table"]
    for format in map(FORMATS.__getitem__, names):
        if (recognised := format.recognise(scan)) is not None:
            return format, recognised
    raise ValueError(
        f"{scan.source.path.name} lacks the columns of format={wanted!r}. It has "
        f"{listing(scan.header.titles, 12)}."
    )


def write_table(
    table: Table, path: Path, *, samples_in: str | None = None, overwrite: bool | None = None
) -> list[Path]:
    """Write the table with its fills' mask and error bars, and return the paths."""
    if not table.values.size:
        raise ValueError(
            f"There is nothing to write: the matrix has the shape {table.values.shape}."
        )
    arrangement = Arrangement(table, ending(path), samples_in)
    grid, others = arrangement.grid(), layers_of(table, arrangement)
    paths = files_of(path, others)
    for target in paths:
        check_target(target)
        check_replaceable(target, table.origin.source, overwrite)
    if ending(path) == ".xlsx":
        from .text.worksheets import write_workbook

        _check_other_sheets(table, path)
        sheets = {name[-_LONGEST_TITLE:]: other for name, other in others.items()}
        title = str(arrangement.layout.sheet)
        filled = None if table.fills is None else arrangement.oriented(table.fills.mask)
        with replacing(path) as draft:
            write_workbook(draft, {"data" if title in sheets else title: grid} | sheets, filled)
        return paths
    stale = [old for old in old_side_files(path) if old not in paths]
    write = write_parquet if ending(path) == PARQUET else write_text
    with together(), replacing(path) as draft:
        write(grid, draft)
        for other, target in zip(others.values(), paths[1:], strict=True):
            with replacing(target) as draft:
                write(other, draft)
        for old in stale:
            remove(old)
    return paths


def _check_other_sheets(table: Table, path: Path) -> None:
    """Only the table is kept of a workbook, so that an h5ad does not carry the rest unseen."""
    others = table.origin.other_sheets
    if others and was_read(path, table.origin.source):
        raise FileExistsError(
            f"Replacing {path} would lose its sheets {listing(others)}. Choose another name."
        )
    if others:
        warn(f"The sheets {listing(others)} stay in the original, and are not in {path.name}.")

"""Read a table that has a column for each sample or feature, once a format has said which."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np
import pyarrow as pa

from eelm_bio._core.arrays import Floats
from eelm_bio._runtime.messages import listing, option
from eelm_bio.io.text.body import Body
from eelm_bio.io.text.cells import (
    Notation,
    as_name,
    feature_field,
    looks_numeric,
    sample_field,
    spellings,
    storable_keys,
)
from eelm_bio.io.text.files import ending
from eelm_bio.io.text.rows import Row

from .flags import FLAGS, flags
from .scan import Header
from .table import ANNOTATION, BLANK, MEASURED, NAME, Axis, Layout, Origin, Table

_TOTALS = ("total", "totals", "sum", "grand total")
_ROWS_SEEN = 200


@dataclass
class Wide:
    """Where a wide table's parts are. Rows are counted in the head, and columns from 0."""

    header: Header
    measured: Mapping[int, str]  # The matrix's columns, and their names.
    names: int | Sequence[int] | None  # The column that names the rows, or several together.
    _: KW_ONLY
    samples_in: str = "columns"
    names_row: int | None = None  # The row with the names in `measured`, if not the header.
    # Rows with a cell for each column, by the field that they hold or ""; counted on into `below`.
    fields: dict[int, str] = field(default_factory=dict)
    tags: Mapping[int, str] = field(default_factory=dict)  # What precedes such a row's first cell.
    below: Sequence[Row] = ()
    last_row: str | None = None  # The keyword that ends the table.
    undecided: Sequence[int] = ()  # Empty so far; they are samples if they hold numbers later.
    level: str = ""
    measure: str = ""
    other_measures: Sequence[str] = ()
    affixes: tuple[str, str] = ("", "")
    scale: str = ""
    zero_is_gap: bool = False
    gap: str = ""  # How to spell one, if the table has none.
    gap_words: Sequence[str] = ()
    missing_fields: Sequence[str] = ()  # Marks for a missing annotation.
    proteins: int | None = None  # The column by which decoys and contaminants are told.
    fewest_cells: int | None = None  # If rows may lack the empty cells that end them.
    notes: list[str] = field(default_factory=list)

    @property
    def name_parts(self) -> Sequence[int]:
        return [self.names] if isinstance(self.names, int) else self.names or ()

    @property
    def name_column(self) -> int | None:
        return self.name_parts[0] if len(self.name_parts) == 1 else None

    def read(self) -> Table:
        self._settle()
        header, titles = self.header, self.header.titles
        self.notation = header.notation(list(self.measured), self.gap_words)
        others = sorted(set(range(len(titles))) - set(self.measured))
        lenient = header.options.pad_rows or header.source.stores_numbers
        # Body counts columns by their titles.
        shown = [title or self.measured.get(at, "") for at, title in enumerate(titles)]
        if self.name_column is not None and not shown[self.name_column]:
            shown[self.name_column] = f"column {self.name_column + 1}"
        values, text = Body(
            header.source,
            header.options,
            shown,
            header.start,
            list(self.measured),
            others,
            self.notation,
            1 if lenient else self.fewest_cells or len(titles),
            self.last_row,
        ).read()
        values = self._with_late_samples(self._without_last_row(values, text), text)
        markers = Notation().parse([*header.options.na_values, "0" * self.zero_is_gap])[0]
        for marker in markers[~np.isnan(markers)]:
            values[values == marker] = np.nan
        return self._assemble(values, text, markers)

    def _settle(self) -> None:
        """The user has the last word."""
        header, options = self.header, self.header.options
        what = f"{header.source.path.name}, which has its samples in {self.samples_in}"
        naming, other = "feature_column", "sample_column"
        if self.samples_in == "rows":
            naming, other = other, naming
        options.refuse(what, other, *["samples_in"] * (options.samples_in != self.samples_in))
        options.refuse(f"{header.source.path.name}, which is no long report", "max_qvalue")
        unused = {"measure": self.measure or options.columns, "level": self.level}
        options.refuse(
            f"{header.source.path.name}, which offers no such choice",
            *(name for name, offered in unused.items() if not offered),
        )
        if (named := header.named_by(naming)) is not None:
            self.names = named
        chosen = [at for at in header.chosen(self.measured) if at != self.name_column]
        self.measured = {at: self.measured.get(at, header.titles[at]) for at in chosen}
        if not chosen:
            row = header.rows()[0]
            raise ValueError(
                f"{header.source.path.name} has no column of numbers that could be a sample: line "
                f"{row.line} reads {listing([cell[:30] for cell in row.cells], 4)}. Check the "
                f"file, or say how to read it with {option('sep')}, {option('header_line')}, "
                f"{option('na_values')} or {option('columns')}."
            )
        for at in (at for at, name in self.measured.items() if not name):
            raise ValueError(
                f"{header.place}: column {at + 1} holds numbers but has no name. Name it, or give "
                f"the line of the names with {option('header_line')}."
            )

    def _without_last_row(self, values: Floats, text: dict[int, pa.Array]) -> Floats:
        name = self.header.source.path.name
        # Whoever adds up the columns writes so in the first, or in that of the names.
        cells = [text[at][-1].as_py().strip() for at in (0, self.name_column) if at in text]
        last = next(filter(None, cells), "")
        if last.lower() in _TOTALS and len(values) > 2:
            raise ValueError(
                f"{name} ends with a row {last!r}, which is no feature. Delete or rename it."
            )
        if self.last_row is None:
            return values
        if last.lower() != self.last_row:
            raise ValueError(
                f"{name} is truncated: it ends with {last!r}, not {self.last_row}. "
                "Download it again."
            )
        text.update({at: cells[:-1] for at, cells in text.items()})
        return values[:-1]

    def _with_late_samples(self, values: Floats, text: dict[int, pa.Array]) -> Floats:
        parsed = {at: self.notation.parse(text[at]) for at in self.undecided if at in text}
        late = {at: v for at, (v, words) in parsed.items() if not words.any() and (v == v).any()}
        if not late:
            return values
        places = np.searchsorted(list(self.measured), list(late))
        self.measured = dict(sorted({**self.measured, **self.header.titled(late)}.items()))
        for at in late:
            del text[at]
        return np.insert(values, places, np.transpose(list(late.values())), axis=1)

    def _assemble(self, values: Floats, text: dict[int, pa.Array], markers: Floats) -> Table:
        header, source, titles = self.header, self.header.source, self.header.titles
        roles, keys = [BLANK] * len(titles), [""] * len(titles)
        for at, name in self.measured.items():
            roles[at], keys[at] = MEASURED, name
        names, respelled = self._row_names(text, len(values))
        if self.name_column is not None:
            roles[self.name_column] = NAME
        kept = [
            at
            for at, cells in text.items()
            if at != self.name_column and (titles[at] or any(cells.to_pylist()))
        ]
        taken = FLAGS if self.proteins is not None else ()
        fields, spelled = {}, {"": respelled}
        for at, key in zip(kept, storable_keys([titles[at] for at in kept], taken), strict=True):
            roles[at], keys[at] = ANNOTATION, key
            fields[key], spelled[key] = self._annotation(text[at])
        annotations = list(fields)
        if self.proteins is not None and self.proteins in text:
            fields |= flags(fields, text[self.proteins].to_pylist())
        labels, described = self._fields_of_columns()
        rows, columns = Axis(names, fields), Axis(list(self.measured.values()), described)
        layout = Layout(
            format="table",
            ending=ending(source.path),
            dialect=source.dialect,
            roles="".join(roles),
            keys=keys,
            above=[row.text for row in source.head[: header.start]],
            header=header.at if self.names_row is None else self.names_row,
            below=[self.last_row] if self.last_row else [row.text for row in self.below],
            decimal=self.notation.decimal,
            gap=self._gap_spelling(markers),
            samples_in=self.samples_in,
            fields=list(self.fields),
            labels=labels,
            tags=[self.tags.get(at, "") for at in self.fields],
            affixes=self.affixes,
            missing_fields=list(self.missing_fields),
            lacks_corner=header.lacks_corner,
            sheet=source.sheet,
            spellings={key: cells for key, cells in spelled.items() if cells},
        )
        notes = [measure_note(self.measure, self.other_measures)] * bool(self.measure) + self.notes
        taken_titles = [titles[at] or name for at, name in self.measured.items()]
        origin = Origin("table", self.samples_in, self.measure, taken_titles, annotations, notes)
        if self.samples_in == "columns":
            values, rows, columns = values.T, columns, rows
        return Table(values, rows, columns, origin, layout, None, self.other_measures, self.scale)

    def _row_names(self, text: dict[int, pa.Array], count: int) -> tuple[list[str], dict[str, str]]:
        """The names, and the cells of those that were written otherwise."""
        if self.name_column is not None:
            cells = text[self.name_column].to_pylist()
            names = list(map(as_name, cells))
            return names, {new: old for new, old in zip(names, cells, strict=True) if new != old}
        if not self.name_parts:
            self.notes.append("no column holds names, so the rows are numbered")
            return [str(number + 1) for number in range(count)], {}
        columns = (text[at].to_pylist() for at in self.name_parts)
        parts: Iterable[Sequence[str]] = zip(*columns, strict=True)
        if self.notation.decimal == ",":  # A mass in a name is the same in any locale.
            parts = ([c.replace(",", ".") if looks_numeric(c) else c for c in row] for row in parts)
        return list(map(joined_name, parts)), {}

    def _annotation(self, cells: pa.Array) -> tuple[np.ndarray, dict[str, str]]:
        marked = self.missing_fields and set(self.missing_fields) & set(cells.to_pylist())
        if self.samples_in == "columns" and not marked:
            return feature_field(cells, self.notation), {}
        values = sample_field(cells.to_pylist(), self.notation, self.missing_fields)
        return values, spellings(values, cells.to_pylist(), self.notation.decimal)

    def _fields_of_columns(self) -> tuple[list[str], dict[str, np.ndarray]]:
        """The key of each row in `fields`, and the fields by their keys."""
        lines = [*self.header.source.head[: self.header.start], *self.below]
        held = {at: label for at, label in self.fields.items() if label}
        keys = dict(zip(held, storable_keys(held.values()), strict=True))
        described = {}
        for at, key in keys.items():
            cells = [lines[at].cell(c).removeprefix(self.tags.get(at, "")) for c in self.measured]
            described[key] = sample_field(cells, self.notation, self.missing_fields)
        return [keys.get(at, "") for at in self.fields], described

    def _gap_spelling(self, markers: Floats) -> str:
        """As the table spells its first gap."""
        for row in self.header.rows()[:_ROWS_SEEN]:
            cells = [row.cell(at) for at in self.measured]
            numbers, words = self.notation.parse(cells)
            if (gaps := (np.isnan(numbers) & ~words) | np.isin(numbers, markers)).any():
                return self.gap if row.first.lower() == self.last_row else cells[gaps.argmax()]
        return self.gap


def joined_name(parts: Sequence[str]) -> str:
    """One name from several cells, of which some may be empty."""
    cells = [as_name(part) for part in parts]
    return "_".join(c for c in cells if c not in ("", "NA", "null")) if parts[1:] else cells[0]


def measure_note(measure: str, others: Sequence[str]) -> str:
    note = f"measure: {measure!r}"
    return f"{note}; the file also has {listing(others)}" if others else note


# Fields that a document keeps apart from its matrix


Records = Mapping[str, Mapping[str, str]]  # By a sample's or feature's name, then by field.


def records(header: Row, rows: Iterable[Row], key: int = 0) -> Records:
    """A small table, by the names in its column `key`."""
    fields = [at for at in range(header.extent) if at != key and header.cell(at)]
    return {row.cell(key): {header.cell(at): row.cell(at) for at in fields} for row in rows}


def described(axis: Axis, found: Records, missing: Sequence[str] = ()) -> Axis:
    labels = list(dict.fromkeys(label for record in found.values() for label in record))
    own = [found.get(name, {}) for name in axis.names]
    fields = {
        key: sample_field([record.get(label, "") for record in own], Notation(), missing)
        for key, label in zip(storable_keys(labels, axis.fields), labels, strict=True)
    }
    return Axis(axis.names, axis.fields | fields)


@dataclass
class Section:
    """A matrix that is one part of a document, which is therefore not written back."""

    matrix: Wide
    samples: Records
    features: Records

    def read(self) -> Table:
        table = self.matrix.read()
        samples = described(table.samples, self.samples)
        features = described(table.features, self.features)
        origin = replace(table.origin, annotations=list(features.fields))
        return Table(table.values, samples, features, origin, scale=table.scale)

"""What every format is read into and written from: a matrix, its two axes, and its layout.

The `Layout` keeps all of a wide table that its matrix and fields do not hold, for writing it back.
It is stored in `uns`, so a change to it needs a new `FORMAT_VERSION`.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats
from eelm_bio.io.text.cells import (
    Notation,
    as_name,
    as_text,
    sample_field,
    spellings,
    storable_keys,
)
from eelm_bio.io.text.render import Line
from eelm_bio.io.text.rows import Dialect

FORMAT_VERSION = 2

NAME, ANNOTATION, MEASURED, BLANK = "n", "a", "m", "b"


@dataclass(frozen=True)
class Axis:
    """The samples or the features. A field of text has None where a value is missing."""

    names: list[str]
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=dict)  # Where a file orders them.


@dataclass(frozen=True)
class Origin:
    """What was taken from a file."""

    format: str = "table"
    samples_in: str = "columns"
    measure: str = ""
    columns: list[str] = field(default_factory=list)  # The titles of those in the matrix.
    annotations: list[str] = field(default_factory=list)  # The fields that were columns.
    notes: list[str] = field(default_factory=list)  # Lines for the summary.
    sheet: str = ""
    other_sheets: list[str] = field(default_factory=list)
    source: str = ""  # The file's fingerprint.
    level: str = ""  # What the features of a long report are.
    file: str = ""  # Its name, and those of the sheets, without their folders.
    sample_sheet: str = ""
    feature_sheet: str = ""


@dataclass(frozen=True)
class Fills:
    """The cells that an imputation filled, and their error bars."""

    key: str
    mask: Bools
    sd: Floats | None = None
    verified: bool = False  # The table holds the very values that were written with the mask.
    title: str = ""  # The file or worksheet that the mask was read from.
    shrunk: bool = False  # The measured cells were changed too, as after a roll-up.


@dataclass(frozen=True)
class Layout:
    """A table as lines above, columns, and lines below. One shape serves every format."""

    format: str
    ending: str
    dialect: Dialect
    roles: str  # A letter for each column.
    keys: list[str]  # For each column, its name in the `Table`.
    above: list[str]  # The rows before the matrix, as they were written.
    header: int = 0  # The one of them that names the matrix's columns.
    below: list[str] = field(default_factory=list)
    decimal: str = "."
    gap: str = "NA"
    samples_in: str = "columns"
    # Rows of `above + below` with a cell for each column; the field that each holds, or "" for
    # none; and what stands before its first cell.
    fields: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    affixes: tuple[str, str] = ("", "")  # Around a sample's name in its column's title.
    missing_fields: list[str] = field(default_factory=list)  # The format's marks for them.
    lacks_corner: bool = False
    sheet: str | None = None
    # By key, with "" for the row names: cells that would be spelled otherwise.
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)

    def with_role(self, role: str) -> list[str]:
        return [key for key, own in zip(self.keys, self.roles, strict=True) if own == role]

    def cells(self, at: int) -> list[str]:
        """A row of `above + below`, with a cell for each column if it is about them."""
        cells = next(self.dialect.split([*self.above, *self.below][at] + "\n")).cells
        if at != self.header and at not in self.fields:
            return cells
        cells = [""] * (self.lacks_corner and at == self.header) + cells
        return cells + [""] * (len(self.roles) - len(cells))

    def to_json(self) -> str:
        return json.dumps({**vars(self), "dialect": asdict(self.dialect)})

    @classmethod
    def from_json(cls, text: str, version: int) -> Self:
        stored = json.loads(text)
        stored["dialect"] = Dialect(**stored["dialect"])
        if version > 1:
            return cls(**stored | {"affixes": tuple(stored["affixes"])})
        stored.pop("other_sheets", None)
        stored["spellings"] = {"": stored.pop("respelled")}
        return cls(**stored)._from_version_1()

    def _from_version_1(self) -> Self:
        """It had no labels, tags or affixes, but its lines show them."""
        labels = storable_keys(self.cells(at)[0] for at in self.fields)
        first = self.roles.index(MEASURED)
        title, name = as_name(self.cells(self.header)[first]), self.keys[first]
        return replace(
            self,
            # GEO's lines and fields are not one to one.
            labels=[""] * len(labels) if self.format == "geo" else labels,
            tags=[""] * len(labels),
            affixes=(title.removesuffix(name), ""),
        )


@dataclass(frozen=True)
class Table:
    """A matrix of samples by features, with NaN for its gaps."""

    values: np.ndarray
    samples: Axis
    features: Axis
    origin: Origin = field(default_factory=Origin)
    layout: Layout | None = None  # Without one, it is written as a plain wide table.
    fills: Fills | None = None
    other_measures: Sequence[str] = ()  # Those that the file has too.
    scale: str = (
        ""  # What the format says of the numbers: the `scale` of a `ValueType`, or nothing.
    )
    unconfirmed: Bools | None = None  # The cells whose protein group fails its q-values.
    grouping: str = ""  # The features' field to roll them up by, if the reader was asked for one.


class _Place(NamedTuple):
    role: str
    key: str
    origin: int | None  # Its position in the table as read.


class Frame:
    """The lines above and below a table, for its columns as they are now."""

    def __init__(self, table: Table, layout: Layout, verbatim: bool) -> None:
        self.table, self.layout = table, layout
        by_row = layout.samples_in == "rows"
        self.rows, self.columns = (table.samples, table.features)[:: 1 if by_row else -1]
        self.places = self._places()
        self.roles = [place.role for place in self.places]
        lines: list[Line] = []
        for at, text in enumerate([*layout.above, *layout.below]):
            cells = self.cells(at)
            if verbatim and cells == layout.cells(at):
                lines.append(text)
            else:
                lines.append([] if text.startswith("sep=") else cells)
        self.lines, self.below = lines[: len(layout.above)], lines[len(layout.above) :]

    def _places(self) -> list[_Place]:
        layout = self.layout
        read = list(map(_Place, layout.roles, layout.keys, range(len(layout.roles))))
        kept = [
            place for place in read if place.role != ANNOTATION or place.key in self.rows.fields
        ]
        names, before = self.columns.names, layout.with_role(MEASURED)
        if names == before:
            return kept
        # The samples were chosen, sorted or renamed: they go together where the first stood.
        origin = {key: at for role, key, at in read if role == MEASURED}
        start = [place.role for place in kept].index(MEASURED)
        after = [place for place in kept[start:] if place.role != MEASURED]
        return [
            *kept[:start],
            *(_Place(MEASURED, name, origin.get(name)) for name in names),
            *after,
        ]

    def cells(self, at: int) -> list[str]:
        layout, old = self.layout, self.layout.cells(at)
        if at == layout.header:
            before, after = layout.affixes
            return [before + key + after if of is None else old[of] for _, key, of in self.places]
        if at not in layout.fields:
            return old
        label, tag = (each[layout.fields.index(at)] for each in (layout.labels, layout.tags))
        old[0], first = old[0].removeprefix(tag), layout.roles.index(MEASURED)
        cells = [old[first if place.origin is None else place.origin] for place in self.places]
        if label:
            measured = [column for column, role in enumerate(self.roles) if role == MEASURED]
            said = [cells[column] for column in measured]
            for column, cell in zip(measured, self._field(label, said), strict=True):
                cells[column] = cell
        return [tag + cells[0], *cells[1:]]

    def _field(self, label: str, said: list[str]) -> list[str]:
        """What the table says of its columns comes from their fields, in the file's spelling."""
        if label not in self.columns.fields:
            return [""] * len(said)
        decimal, missing = self.layout.decimal, self.layout.missing_fields
        now, then = self.columns.fields[label], sample_field(said, Notation(decimal), missing)
        if as_text(now) == as_text(then):
            return said
        spelled = spellings(then, said, decimal)
        return [spelled.get(cell, cell) for cell in as_text(now, decimal)]

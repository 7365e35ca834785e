"""Read a table that has a row for each sample and feature.

`by_level` chooses what a report quantifies, such as proteins or precursors. `Long` reads those
columns block by block, and a `Register` numbers the samples and the features as they turn up.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import listing, option
from eelm_bio._slots.names import PRECURSOR
from eelm_bio.io.text import arrow
from eelm_bio.io.text.body import Block, Body
from eelm_bio.io.text.cells import Notation, sample_field, storable_keys
from eelm_bio.io.text.options import squashed

from .flags import FLAGS, flags, is_true
from .measures import pick, scale_in_mass_spectrometry
from .scan import Header
from .table import Axis, Origin, Table
from .transitions import identities, set_apart, totals
from .wide import joined_name, measure_note

# The false discovery rates that DIA-NN and Spectronaut filter at by default: for precursors and
# for proteins over the whole experiment, and for a protein within one run.
FDR, PROTEIN_FDR_IN_RUN = 0.01, 0.05

_KEYS_PER_KNOWN, _MOST_BLOCKS = 4, 24

_BETWEEN_PARTS = "\x1f"
_NEVER = np.iinfo(np.int64).max


class Level(NamedTuple):
    name: str
    features: Sequence[Sequence[str]]  # Ways to name a feature, each by one or more columns.
    measures: Sequence[str]  # The field's choice first.
    fields: Sequence[str] = ()
    cutoffs: Mapping[str, float] = MappingProxyType({})
    # For each level that these features roll up to, the fields that can name its features.
    groups: Mapping[str, Sequence[str]] = MappingProxyType({})
    summed: Sequence[str] = ()  # Columns that tell apart the rows whose sum is a feature's value.
    left_out: Mapping[str, Callable[[str], bool]] = MappingProxyType({})  # Rows, by their cells.
    unmeasured: Sequence[str] = ()  # Columns that are true beside a value that counts as a gap.
    group_cutoffs: Mapping[str, float] = MappingProxyType({})  # They apply only in a roll-up.


def by_level(
    header: Header,
    levels: Sequence[Level],
    sample: Sequence[int],
    proteins: int | None,
    scale_of: Callable[[str], str] = scale_in_mass_spectrometry,
    **more: Any,
) -> "Long | None":
    """The first level that the report has, unless the user named a level or a measure."""
    options, named = header.options, header.named_by("measure")
    offered = [
        level
        for level in levels
        if _feature(header, level) and (named is not None or header.has(*level.measures))
    ]
    if not offered:
        return None
    level, grouping = _source_of_roll_up(header, offered) or (_chosen(header, offered), None)
    own = header.find_all(*level.measures) if named is None else [named]
    value = next((at for at in own if header.has_values([at])), own[0])
    feature, by_user = header.named_by("feature_column"), header.named_by("sample_column")
    parts = _feature(header, level) if feature is None else [feature]
    cutoffs, of_groups = (_cutoffs(header, each) for each in (level.cutoffs, level.group_cutoffs))
    if not cutoffs and not of_groups:
        options.refuse(f"{header.source.path.name}, which has no q-values", "max_qvalue")
    measures = header.find_all(*(title for each in offered for title in each.measures))
    more = {"fields_are_sure": feature is None, **more}
    fields = [at for at in header.find_all(*level.fields) if [at] != parts]
    summed = header.find_all(*level.summed) if feature is None else []
    tests = {at: test for title, test in level.left_out.items() for at in header.find_all(title)}
    more["imputed"] = [*more.get("imputed", ()), *header.find_all(*level.unmeasured)]
    groups = (at for names in level.groups.values() for at in header.find_all(*names))
    return Long(
        header,
        sample if by_user is None else [by_user],
        [*parts, *summed],
        value,
        level=level.name,
        grouping=grouping,
        groups=list(groups),
        summed=summed,
        left_out=dict.fromkeys(more.pop("decoys", ()), is_true) | tests,
        other_measures=[header.titles[at] for at in dict.fromkeys(measures) if at != value],
        cutoffs=cutoffs,
        group_cutoffs={at: limit for at, limit in of_groups.items() if at not in cutoffs},
        feature_fields=fields,
        proteins=proteins,
        scale=scale_of(header.titles[value]) if value in measures else "",
        **more,
    )


def _cutoffs(header: Header, defaults: Mapping[str, float]) -> dict[int, float]:
    given = header.options.max_qvalue
    return {
        at: limit if given is None else given
        for title, limit in defaults.items()
        for at in header.find_all(title)
    }


def _owners(header: Header, offered: Sequence[Level]) -> list[Level]:
    """The levels that have the measure which the user named."""
    if (named := header.named_by("measure")) is None:
        return []
    title = squashed(header.titles[named])
    return [level for level in offered if title in map(squashed, level.measures)]


def _chosen(header: Header, offered: Sequence[Level]) -> Level:
    names, owners = [level.name for level in offered], _owners(header, offered)
    if header.options.measure is not None and header.options.level is None:
        return (owners or offered)[-1]
    if header.options.roll_up:  # They are for the error's list.
        groups = (group for level in offered for group in level.groups.items())
        reachable = [name for name, columns in groups if header.has(*columns)]
        names += reachable if header.options.level not in reachable else []
    name = pick(header, list(dict.fromkeys(names)), "level")
    return next(level for level in (*owners, *offered) if level.name == name)


def _source_of_roll_up(header: Header, offered: Sequence[Level]) -> tuple[Level, int] | None:
    """The level to read, and the column to roll it up by. None if the report's own values serve."""
    options = header.options
    if not options.roll_up or options.feature_column is not None:
        return None
    wanted = squashed(options.level or "protein")
    if options.measure is None:
        sources = [each for each in offered if header.has_values(header.find_all(*each.measures))]
    else:
        sources = _owners(header, offered) or list(offered)
    # A report's own proteins rest on its precursors, and so on more than its peptides tell.
    has_own = any(level.name == wanted for level in sources)
    for level in sorted(sources, key=lambda level: level.name != "precursor"):
        columns = [
            at for at in header.find_all(*level.groups.get(wanted, ())) if header.distinct(at)
        ]
        if columns and (level.name == "precursor" or not has_own):
            return level, columns[0]
    return None


def _feature(header: Header, level: Level) -> list[int]:
    ways = ([*names] for names in level.features if all(map(header.has, names)))
    return header.find_all(*next(ways, []))


class Seen(NamedTuple):
    """The samples or features of one block."""

    codes: Ints  # For each row, its place in `keys`.
    keys: pa.Array
    first_rows: Ints  # For each of `keys`.
    text: Mapping[int, pa.Array]  # The block's columns.
    varying: set[int]  # Columns that hold several values for one key.


class _Digest(NamedTuple):
    """What is kept of a block."""

    samples: Seen
    features: Seen
    rows: Ints  # For each value, its place among the block's samples,
    columns: Ints  # and among its features.
    values: Floats
    unconfirmed: Ints  # The rows and columns of the cells that fail the `group_cutoffs`.


@dataclass
class Long:
    """The columns of a long table. Several together can name a sample or a feature."""

    header: Header
    sample: Sequence[int]
    feature: Sequence[int]
    value: int
    _: KW_ONLY
    level: str = ""
    other_measures: Sequence[str] = ()
    cutoffs: Mapping[int, float] = field(default_factory=dict)  # The largest q-values kept.
    group_cutoffs: Mapping[int, float] = field(default_factory=dict)  # The same in a roll-up.
    left_out: Mapping[int, Callable[[str], bool]] = field(default_factory=dict)  # Decoys, say.
    imputed: Sequence[int] = ()  # True beside a value that the producer made up, or distrusts.
    summed: Sequence[int] = ()  # Those of `feature` that only tell its transitions apart.
    label: int | None = None  # The one of `feature` that tells heavy from light.
    groups: Sequence[int] = ()  # Fields that name the features' proteins, genes and peptides.
    grouping: int | None = None  # The one of them that the features are to be rolled up by.
    sample_fields: Sequence[int] = ()
    feature_fields: Sequence[int] = ()
    fields_are_sure: bool = True  # Else a feature's fields are checked, like a sample's.
    proteins: int | None = None
    scale: str = ""
    zero_is_gap: bool = False
    gap_words: Sequence[str] = ()
    names_recur: bool = False  # A name that comes again is another sample.

    def read(self) -> Table:
        header, titles = self.header, self.header.titles
        what = f"{header.source.path.name}, which is a long table"
        header.options.refuse(what, "samples_in", "columns", "annotations")
        numeric = [
            self.value,
            *(at for at in (*self.cutoffs, *self.group_cutoffs) if at != self.value),
        ]
        self._notation = header.notation(numeric, self.gap_words)
        self._samples = Register(self.sample, self.sample_fields, checked=True)
        self._features = Register(self.feature, self.feature_fields, not self.fields_are_sure)
        used = [*self.sample, *self.feature, *self.sample_fields, *self.feature_fields]
        self._textual = sorted({*used, *self.left_out, *self.imputed})
        self._numeric = numeric
        lenient = header.options.pad_rows or header.source.stores_numbers
        body = Body(
            header.source,
            header.options,
            titles,
            header.start,
            numeric,
            self._textual,
            self._notation,
            1 if lenient else len(titles),
            repeated=[*self.sample, *self.feature, *self.sample_fields, *self.left_out],
        )
        parts, unconfirmed, n_rows, n_kept = [], [], 0, 0
        for batch in self._in_batches(body.blocks(self._digest)):
            samples = self._samples.add([digest.samples for digest in batch])
            features = self._features.add([digest.features for digest in batch])
            for digest, rows, columns in zip(batch, samples, features, strict=True):
                n_rows += len(digest.samples.codes)
                n_kept += len(digest.features.codes)
                parts.append((rows[digest.rows], columns[digest.columns], digest.values))
                unconfirmed.append([rows[digest.unconfirmed[0]], columns[digest.unconfirmed[1]]])
        if not n_kept:
            raise ValueError(
                f"No row of {header.source.path.name} names a feature"
                + (
                    f" and passes the q-value cut-offs. Pass {option('max_qvalue', 1)} to keep all."
                    if self.cutoffs
                    else f". Name their column with {option('feature_column')}."
                )
            )
        return self._assemble(parts, np.hstack(unconfirmed), self._notes(n_rows, n_kept))

    def _in_batches(self, digests: Iterable[_Digest]) -> Iterator[list[_Digest]]:
        """Arrow hashes all known names anew for each look-up, so several blocks share one."""
        batch: list[_Digest] = []
        for digest in digests:
            batch.append(digest)
            n_keys = sum(len(each.features.keys) for each in batch)
            if n_keys >= _KEYS_PER_KNOWN * len(self._features.keys) or len(batch) == _MOST_BLOCKS:
                yield batch
                batch = []
        yield batch

    def _digest(self, block: Block) -> _Digest:
        """Samples are taken from all rows, so that one with no identification is still there."""
        text, values = dict(zip(self._textual, block.text, strict=True)), block.values[:, 0].copy()
        keep = np.zeros(len(values), bool)
        for at in self.feature:
            keep |= arrow.where(
                text[at], lambda cells: arrow.as_floats(pc.binary_length(cells)) > 0
            )
        fails = np.zeros(len(values), bool)
        for at, qvalues in zip(self._numeric, block.values.T, strict=True):
            keep &= ~(qvalues > self.cutoffs.get(at, np.inf))
            fails |= qvalues > self.group_cutoffs.get(at, np.inf)
        for at, test in self.left_out.items():
            keep &= ~arrow.where(text[at], partial(_each, test))
        for at in self.imputed:
            values[arrow.where(text[at], partial(_each, is_true))] = np.nan
        kept = np.flatnonzero(keep)
        samples = self._samples.see(text, np.arange(len(keep)))
        features = self._features.see(text, kept)
        cells = np.array([samples.codes[kept], features.codes])
        # A protein's quantity stands beside each of its precursors, mostly in a run of rows.
        values, new = values[kept], np.ones(len(kept), bool)
        if not self.names_recur:
            new[1:] = (values[1:] != values[:-1]) | np.diff(cells).any(axis=0)
        return _Digest(
            samples, features, cells[0][new], cells[1][new], values[new], cells[:, fails[kept]]
        )

    def _assemble(
        self, parts: list[tuple[Ints, Ints, Floats]], unconfirmed: Ints, notes: list[str]
    ) -> Table:
        header, titles = self.header, self.header.titles
        samples = self._samples.axis(titles, self._notation)
        features = self._features.axis(titles, self._notation)
        if "" in samples.names:
            raise ValueError(
                f"{header.source.path.name} has rows with no {titles[self.sample[0]]!r}, "
                "such as a total. Delete them, or give them their sample."
            )
        if self.names_recur:
            rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
            rows, samples = _told_apart(rows, columns, samples)
            parts = [(rows, columns, values)]
        matrix = self._matrix(parts, samples.names, features.names)
        annotations = list(features.fields)
        if self.proteins is not None:
            proteins = self._features.cells.get(self.proteins, features.names)
            features.fields.update(flags(features.fields, proteins))
        if self.summed or self.label in self.feature or self.proteins in self.feature[:-1]:
            matrix, features, places = self._precursors(matrix, features)
            unconfirmed[1] = places[unconfirmed[1]]
        marks = np.zeros(matrix.shape, bool)
        marks[tuple(unconfirmed)] = True
        measure = titles[self.value]
        origin = Origin("long", "columns", measure, [measure], annotations, notes, level=self.level)
        grouping = "".join(self._keys([self.grouping]))
        return Table(
            matrix,
            samples,
            features,
            origin,
            scale=self.scale,
            unconfirmed=marks if marks.any() else None,
            grouping=grouping,
        )

    def _keys(self, columns: Sequence[int | None]) -> list[str]:
        """The fields that these columns have become."""
        keys = storable_keys((self.header.titles[at] for at in self._features.cells), FLAGS)
        return [key for at, key in zip(self._features.cells, keys, strict=True) if at in columns]

    def _precursors(self, matrix: Floats, features: Axis) -> tuple[Floats, Axis, Ints]:
        """Of a table with labels, transitions or repeated peptides; and where each feature went."""
        cells = dict(zip(self.feature, zip(*self._features.parts(), strict=True), strict=True))
        labels = cells.get(self.label, ()) if self.label is not None else ()
        if len(set(labels)) > 1:
            set_apart(features, labels, self._keys(self.groups))
        elif self.label is not None:
            cells.pop(self.label, None)
        naming = {at: column for at, column in cells.items() if at not in self.summed}
        names = [joined_name(parts) for parts in zip(*naming.values(), strict=True)]
        precursor: Ints = np.arange(len(names))
        first = precursor
        if self.summed:
            precursor = arrow.factorised(arrow.strings(names))[0]
            first = np.unique(precursor, return_index=True)[1]
            matrix = totals(matrix, precursor)
            matrix[(matrix == 0) & self.zero_is_gap] = np.nan
        fields = {key: values[first] for key, values in features.fields.items()}
        if self.proteins in naming and len(naming) > 1:
            own = [column for at, column in naming.items() if at != self.proteins]
            precursors = [joined_name([column[row] for column in own]) for row in first]
            if len(set(precursors)) < len(precursors):
                fields[PRECURSOR] = identities(precursors, matrix)
        return matrix, Axis([names[row] for row in first], fields), precursor

    def _matrix(
        self, parts: list[tuple[Ints, Ints, Floats]], samples: list[str], features: list[str]
    ) -> Floats:
        header = self.header
        zero = "0" * (self.zero_is_gap and not self.summed)  # A transition's is part of a sum.
        markers = Notation().parse([*header.options.na_values, zero])[0]
        job = f"A matrix of {len(samples):,} samples x {len(features):,} features"
        require_memory(8 * len(samples) * len(features), job, "Check which columns name them.")
        matrix = np.full(len(samples) * len(features), np.nan)
        for rows, columns, values in parts:
            present = ~np.isnan(values) & ~np.isin(values, markers[~np.isnan(markers)])
            cells, values = (rows * np.int64(len(features)) + columns)[present], values[present]
            before = matrix[cells]
            matrix[cells] = values
            if (clash := (matrix[cells] != values) | (before < values) | (before > values)).any():
                row, column = divmod(cells[clash.argmax()], len(features))
                raise ValueError(
                    f"{header.source.path.name} has several values of "
                    f"{header.titles[self.value]!r} for {features[column]!r} in {samples[row]!r}, "
                    "and they are not rolled up. Sum or average them first, or name columns that "
                    f"tell them apart with {option('feature_column')} and "
                    f"{option('sample_column')}."
                )
        return matrix.reshape(len(samples), len(features))

    def _notes(self, n_rows: int, n_kept: int) -> list[str]:
        titles = self.header.titles
        naming = [at for at in self.feature if at not in self.summed]
        samples, features = (listing(titles[at] for at in p) for p in (self.sample, naming))
        level = f" (level {self.level!r})" if self.level else ""
        if summed := [titles[at] for at in self.summed if self.header.distinct(at) - {"NA"}]:
            level += f", summed over {listing(summed)}"
        notes = [
            measure_note(titles[self.value], self.other_measures),
            f"samples by {samples}, features by {features}{level}",
            f"{n_rows:,} rows: {n_kept:,} used, {n_rows - n_kept:,} left out",
        ]
        for limits, where in ((self.cutoffs, ""), (self.group_cutoffs, " in a roll-up")):
            if cutoffs := [f"{titles[at]} {limit:g}" for at, limit in limits.items()]:
                notes.append(f"q-value cut-offs{where}: {', '.join(cutoffs)}")
        return notes


def _each(test: Callable[[str], bool], cells: pa.Array) -> Bools:
    return np.array(list(map(test, cells.to_pylist())), bool)


def _told_apart(rows: Ints, columns: Ints, samples: Axis) -> tuple[Ints, Axis]:
    """The second row of a name and a feature goes to a second sample of that name."""
    cells = rows.astype(np.int64) * (columns.max() + 1) + columns
    order = np.argsort(cells, kind="stable")
    turn = np.empty(len(cells), np.int64)
    turn[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    distinct, rows = np.unique(turn * len(samples.names) + rows, return_inverse=True)
    of = distinct % len(samples.names)
    fields = {key: values[of] for key, values in samples.fields.items()}
    return rows, Axis([samples.names[at] for at in of], fields)


class Register:
    """`parts` are the columns that name one. If `checked`, a field that varies is no field."""

    def __init__(self, parts: Sequence[int], fields: Sequence[int], checked: bool) -> None:
        self._parts, self._checked = parts, checked
        self.keys = arrow.strings([])
        self.cells: dict[int, list[str]] = {at: [] for at in fields}

    def see(self, text: Mapping[int, pa.Array], rows: Ints) -> Seen:
        """Changes nothing, so any thread can call it. Text is handled once for each key."""
        codes, distinct = arrow.factorised(text[self._parts[0]])
        for at in self._parts[1:]:
            own, values = arrow.factorised(text[at])
            codes, distinct = arrow.factorised(arrow.numbers(codes * np.int64(len(values)) + own))
        codes, first = _in_order_of_appearance(codes, len(distinct), rows)

        def varies(at: int) -> bool:
            own = arrow.factorised(text[at])[0]
            return bool((own[first][codes] != own[rows]).any())

        parts = (pc.utf8_trim_whitespace(_cells(text[at], first)) for at in self._parts)
        keys = pc.binary_join_element_wise(*parts, _BETWEEN_PARTS)
        fields = list(self.cells)
        varying = set(filter(varies, fields)) if self._checked else set()
        return Seen(codes, keys, first, text, varying)

    def add(self, blocks: Sequence[Seen]) -> list[Ints]:
        """For each block, the number of each of its keys among all so far."""
        keys = [self.keys, *(seen.keys for seen in blocks)]
        codes, self.keys = arrow.factorised(pa.concat_arrays(keys))
        known, *found = np.split(codes, np.cumsum(list(map(len, keys[:-1]))))
        last = len(known) - 1
        for seen, numbers in zip(blocks, found, strict=True):
            highest = np.maximum.accumulate(np.r_[last, numbers])
            self._keep_fields(seen, numbers, np.flatnonzero(np.diff(highest)))
            last = highest[-1]
        return found

    def _keep_fields(self, seen: Seen, found: Ints, new: Ints) -> None:
        for at, cells in list(self.cells.items()):
            cells += _cells(seen.text[at], seen.first_rows[new]).to_pylist()
            if at in seen.varying or (
                self._checked
                and [cells[n] for n in found] != _cells(seen.text[at], seen.first_rows).to_pylist()
            ):
                del self.cells[at]

    def parts(self) -> list[list[str]]:
        return [key.split(_BETWEEN_PARTS) for key in self.keys.to_pylist()]

    def axis(self, titles: Sequence[str], notation: Notation) -> Axis:
        names = list(map(joined_name, self.parts()))
        keys = storable_keys((titles[at] for at in self.cells), FLAGS)
        fields = [sample_field(cells, notation) for cells in self.cells.values()]
        return Axis(names, dict(zip(keys, fields, strict=True)))


def _cells(column: pa.Array, rows: Ints) -> pa.Array:
    return arrow.as_strings(column.take(arrow.numbers(rows)))


def _in_order_of_appearance(codes: Ints, count: int, rows: Ints) -> tuple[Ints, Ints]:
    """New codes for these rows, without those that none has; and each one's first row."""
    codes = codes if len(rows) == len(codes) else codes[rows]
    first = np.full(count, _NEVER)
    np.minimum.at(first, codes, rows)
    used = np.argsort(first, kind="stable")[: np.count_nonzero(first < _NEVER)]
    renumbered = np.empty(count, np.int32)
    renumbered[used] = np.arange(len(used))
    return renumbered[codes], first[used]

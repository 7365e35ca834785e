"""Tables of no known format: wide ones, with their samples in columns or in rows, and long ones.

A wide table is read in four steps: pass over the rows right below the header that describe its
columns, find the column of names, doubt a table that looks long or transposed, and tell the samples
from the annotations (`columns.py`). Other formats borrow single steps.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, dropwhile
from re import Pattern
from typing import Any

import numpy as np

from eelm_bio._runtime.messages import listing
from eelm_bio._slots.names import N_FEATURES, SHRUNK
from eelm_bio.io.text.cells import GAPS, Notation, as_text, looks_like_a_gap, looks_numeric, stem
from eelm_bio.io.text.head import Evidence
from eelm_bio.io.text.options import squashed
from eelm_bio.io.text.rows import Dialect, Row

from .columns import numeric_columns, sample_columns
from .flags import FLAGS, set_flags
from .long import Long
from .scan import Format, Header, Reading, Scan, doubt, taking
from .table import ANNOTATION, MEASURED, NAME, Layout, Table
from .vocabulary import (
    are_feature_ids,
    are_sample_ids,
    names_annotation,
    names_classes,
    names_features,
    names_measure,
    names_sample_field,
    names_samples,
    names_trait,
    outside_series,
    words,
)
from .wide import Wide

_FEATURE_COUNTS = ("Geneid", "Chr", "Start", "End", "Strand", "Length")
_MOST_DOUBTFUL, _MOST_OFFERED = 25, 4  # Names in a note, and readings in an error.

_SPELLED_GAPS = {gap.lower() for gap in GAPS} - {""}
_DIGITS = frozenset("0123456789")
_FEWEST_ROWS, _ROWS_SEEN = 20, 200

_SHARE_DISTINCT = 0.8  # Of the cells of a column of names. Controls can share one.

_MOST_KEYS = 20  # Columns that are tried as a long table's samples and features.
_SHARE_OF_KEY = 0.9  # A column with so many distinct cells shows that the table is not long.
_SHARE_OF_GRID = 0.3  # Of all pairs of a sample and a feature, a long table has at least this.
# Studies with so many more samples than features are rarer than transposed tables.
_MANY_COLUMNS, _COLUMNS_PER_ROW = 100, 5
_MANY_ROWS, _FEWEST_IN_ORDER = 1000, 8

# The title of the names in a plain table that we write. Its other columns can be any format's.
CORNERS = {"columns": "feature", "rows": "sample"}


def _table(scan: Scan) -> Wide:
    header, options = scan.header, scan.options
    if options.samples_in == "rows":
        return with_samples_in_rows(header)
    fields, notes = rows_below_header(header)
    titles = header.titles
    name_column = header.named_by("feature_column")
    if name_column is None:
        name_column = feature_names(header)
    numeric = numeric_columns(header, [name_column])
    check_header(header, name_column, numeric)
    check_not_long(header, numeric)
    if not (options.columns or options.samples_in or fields):
        check_not_transposed(header, name_column, numeric)
    samples, undecided = sample_columns(header, [name_column])
    notes += [f"the header is in row {header.at + 1}"] * bool(header.at)
    notes += _unnumbered([titles[at] for at in samples])
    measured = header.titled(samples)
    return _Guessed(
        header, measured, name_column, fields=fields, undecided=undecided, gap="NA", notes=notes
    )


class _Guessed(Wide):
    def read(self) -> Table:
        """A long table that is sorted by sample shows what it is only further down."""
        table = super().read()
        names, evidence = table.features.names, self.header.evidence
        numbered = self.name_column is None or evidence.counts_rows(self.name_column)
        if len(evidence.rows) < len(names) and (numbered or repeats(names)):
            fields = table.features.fields.items()
            keys = {key: as_text(cells) for key, cells in fields if cells.dtype.kind != "f"}
            if self.name_column is not None and not numbered:
                keys[self.header.titles[self.name_column]] = names
            check_not_long(self.header, list(self.measured), keys)
        return replace(table, scale="counts") if _holds_read_counts(self.header, names) else table


def _holds_read_counts(header: Header, features: list[str]) -> bool:
    """As featureCounts shows by its columns, and HTSeq by its rows of unassigned reads."""
    return all(map(header.has, _FEATURE_COUNTS)) or "__no_feature" in features


def with_samples_in_rows(header: Header) -> Wide:
    fields, notes = rows_below_header(header, of_samples=False)
    titles, evidence = header.titles, header.evidence
    used = [at for at, title in enumerate(titles) if title or not evidence.is_empty(at)]
    features = [
        at
        for at in used
        if titles[at] and not evidence.is_text(at) and not names_sample_field(titles[at])
    ]
    if features[:1] == used[:1] and holds_names(evidence, used):
        features.pop(0)
    # The numbers between the leading columns of text describe the samples, as those do.
    lead = [at for at in used[: len(used) // 4] if _holds_labels(header, at)]
    features = [at for at in features if at > max(lead, default=-1)]
    # A trait such as "days on diet" stands before the features, unless all are named so.
    if features and not names_trait(titles[features[len(features) // 2]]):
        features = list(dropwhile(lambda at: names_trait(titles[at]), features))
    name_column = sample_names(header, sorted({*used} - {*header.chosen(features)}))
    measured = header.titled(features)
    return Wide(
        header, measured, name_column, samples_in="rows", fields=fields, gap="NA", notes=notes
    )


def _holds_labels(header: Header, at: int) -> bool:
    return header.evidence.is_text(at) and not all(map(looks_like_a_gap, header.distinct(at)))


def _unnumbered(names: list[str]) -> list[str]:
    """The summary abridges a long list, which must not hide a column that is no sample."""
    lone = [names[at] for at in outside_series(names)] if len(names) > 12 else []
    shown = lone[:_MOST_DOUBTFUL] + lone[_MOST_DOUBTFUL:][-_MOST_DOUBTFUL:]
    return [f"samples in no numbered series: {listing(shown, len(shown))}"] * bool(shown)


def by_remainder(
    header: Header,
    annotations: Pattern[str],
    parts: list[int],
    known: Collection[int] = (),
    sure: Collection[int] = (),
    **more: Any,
) -> Wide:
    """`parts` name the rows. Users add columns, so those that remain are judged as in any table."""
    spellings = enumerate((title, squashed(title)) for title in header.titles)
    own = (at for at, both in spellings if any(map(annotations.fullmatch, both)))
    known = {*own, *parts, *known}
    check_not_long(header, numeric_columns(header, known))
    samples, undecided = sample_columns(header, known, sure)
    return Wide(header, header.titled(samples), parts, undecided=undecided, **more)


def _long_table(scan: Scan) -> Long | None:
    options = scan.options
    if options.sample_column is None or options.feature_column is None:
        return None
    header = scan.header_with(options.sample_column, options.feature_column) or scan.header
    options.refuse("a long table of no known format", "level", "max_qvalue")
    sample, feature = header.named_by("sample_column"), header.named_by("feature_column")
    assert sample is not None
    assert feature is not None
    if (value := header.named_by("measure")) is None:
        numeric = numeric_columns(header, [])
        if len(numeric) != 1:
            names = [header.titles[at] for at in numeric] or header.titles
            when = "if that holds the values"
            each = (Reading({"measure": name}, when) for name in names[:_MOST_OFFERED])
            doubt(header, f"has the columns {listing(names)}", *each)
        [value] = numeric
    others = [
        at for at, title in enumerate(header.titles) if title and at not in (sample, feature, value)
    ]
    # Each other column describes the samples or the features if it never varies within one.
    return Long(
        header,
        [sample],
        [feature],
        value,
        sample_fields=others,
        feature_fields=others,
        fields_are_sure=False,
    )


TABLE = Format("table", "table", _table)


LONG = Format("long", "long table", _long_table)


# The rows right below a header that are not yet part of the matrix


def rows_below_header(header: Header, of_samples: bool = True) -> tuple[dict[int, str], list[str]]:
    """Pass over rows such as "group, A, A, B", which are fields, and titles, which get a note."""
    head, fields, notes = header.source.head, {}, []
    # R has put row numbers before the names.
    numbered = [row.first for row in head[header.start :][:3]] == ["1", "2", "3"]
    named = int(numbered and not header.titles[0] and not looks_numeric(head[header.start].cell(1)))
    for at in range(header.start, len(head) - 1):
        row, below = head[at], [row for row in head[at + 1 :][:_ROWS_SEEN] if row.extent > 1]
        if not row.extent:
            continue
        if row.extent == 1 and _is_title(row, below):
            notes.append(f"taken for a title, and no feature: {row.first!r}")
        elif _is_row_of_labels(header, row, below[:_FEWEST_ROWS], named) or (
            of_samples and _describes_samples(header, row, below, named)
        ):
            fields[at] = row.cell(named) or "unnamed"
        else:
            break
        header.start = at + 1
    return fields, notes


def _is_row_of_labels(header: Header, row: Row, below: list[Row], named: int) -> bool:
    """It has no number, and words above most columns of numbers."""
    numbers, words = header.notation().parse([row.cell(at) for at in range(len(header.titles))])
    if not (np.isnan(numbers[1:]).all() and words[named + 1 :].any()):
        return False
    evidence = Evidence(header.titles, [other.cells for other in below], header.notation())
    numeric = [at for at, count in enumerate(evidence.n_numbers) if at and count]
    labels = sum(words[at] and not looks_like_a_gap(row.cell(at)) for at in numeric)
    return bool(2 * labels > len(numeric) or (labels and not row.first))


def _describes_samples(header: Header, row: Row, below: list[Row], named: int) -> bool:
    """It is named so, or has classes such as 0, 0, 1, 1 in a table with no other single digits."""
    counts = Counter(row.cell(at) for at in range(named + 1, len(header.titles)))
    coded = len(counts) > 1 and min(counts.values()) > 1 and _DIGITS.issuperset(counts)
    others = (cell.strip() for other in below for cell in other.cells[named + 1 :])
    coded = coded and len(below) >= _FEWEST_ROWS and (_DIGITS - {"0"}).isdisjoint(others)
    return coded or names_sample_field(row.cell(named))


def _is_title(row: Row, below: list[Row]) -> bool:
    """Whether a row with only its first cell is a title, rather than a feature with no value."""
    if not below or stem(row.first) in {stem(other.first) for other in below}:
        return False
    if " " in row.first and not any(" " in other.first for other in below):
        return True
    cells = {cell.strip().lower() for other in below for cell in other.cells[1 : other.extent]}
    return "" not in cells and not cells.isdisjoint(_SPELLED_GAPS)


# The column that names the rows


def feature_names(header: Header) -> int | None:
    """The first column, or where measurements come first, the text that varies most."""
    evidence, titles = header.evidence, header.titles
    used = [at for at in range(len(titles)) if any(evidence.cells(at))]
    while used[1:] and evidence.counts_rows(used[0]):
        if not (evidence.is_text(used[1]) or evidence.counts_rows(used[1])):
            return used[0]
        used.pop(0)
    if titles[used[0]] not in header.options.columns and holds_names(evidence, used):
        return used[0]
    if header.options.columns and used[0] not in header.chosen([]):
        return used[0]
    text = [at for at in used if evidence.is_text(at)]
    return max(text, key=lambda at: (len(set(evidence.cells(at))), at), default=None)


def holds_names(evidence: Evidence, used: list[int]) -> bool:
    """Whether the first column names the rows, or is already one of the matrix."""
    first, titles = used[0], evidence.titles
    if not titles[first] or evidence.n_words[first] or names_annotation(titles[first]):
        return True
    if titles[first].lower() in ("mz", "rt") or (used[1:] and evidence.is_text(used[1])):
        return True
    like_others = any(stem(titles[first]) == stem(titles[at]) for at in used[1:50])
    gaps = evidence.n_numbers[first] < len(evidence.rows)
    return not (like_others or gaps or evidence.n_fractions[first])


def sample_names(header: Header, annotations: list[int]) -> int | None:
    """A diagnosis is shared by many samples, and an age names none."""
    evidence, titles = header.evidence, header.titles

    def is_id(at: int) -> bool:
        named = {"id", "name", "index"} & set(words(titles[at]))
        return names_samples(titles[at]) or bool(named)

    def share_distinct(at: int) -> float:
        return len(set(evidence.cells(at))) / len(evidence.rows)

    possible = [
        at
        for at in annotations
        if (is_id(at) and share_distinct(at) > 0.5)
        or (
            share_distinct(at) > _SHARE_DISTINCT
            and (at == 0 or evidence.is_text(at))
            and not names_sample_field(titles[at])
        )
    ]
    return max(
        possible, key=lambda at: (not evidence.counts_rows(at), share_distinct(at)), default=None
    )


# A table that looks long or transposed, or seems to have no header


def check_header(header: Header, name_column: int | None, numeric: list[int]) -> None:
    numbers, words = header.notation().parse([header.titles[at] for at in numeric])
    # Numbered samples and time points ascend, as a few measurements do by chance.
    plain = len(numbers) >= _FEWEST_IN_ORDER or (numbers % 0.25 == 0).all()
    are_names = plain and (np.diff(numbers) > 0).all()
    if name_column is not None:
        corner = header.titles[name_column]
        are_names &= stem(corner) not in map(stem, header.distinct(name_column))
        are_names |= not corner or names_annotation(corner) or names_sample_field(corner)
    if numeric and not (are_names or words.any() or header.options.header_line):
        seen = f"line {header.row.line} holds numbers where the column names should be"
        when = "if these are the names; otherwise add a header"
        doubt(header, f"has no header: {seen}", Reading({"header_line": header.row.line}, when))


def repeats(cells: Sequence[str]) -> bool:
    """As the names in a long table do, even one of two samples with half of the cells missing."""
    return len(set(cells)) <= 0.75 * len(cells)


def check_not_long(
    header: Header, numeric: list[int], keys: Mapping[str, Sequence[str]] | None = None
) -> None:
    """`keys` are the columns that could name samples or features; by default, their first cells."""
    titles, evidence = header.titles, header.evidence
    values = [titles[at] for at in numeric]
    if header.options.columns or not values or len(values) - len(outside_series(values)) > 2:
        return
    keys = keys or {
        title: evidence.cells(at)
        for at, title in enumerate(titles)
        if (title or evidence.is_text(at))
        and not (evidence.n_fractions[at] or evidence.counts_rows(at))
    }
    distinct = {title: len(set(cells)) for title, cells in keys.items()}
    if any(distinct[t] > _SHARE_OF_KEY * len(keys[t]) for t in keys if t not in values):
        return
    grids = {}
    for a, b in combinations(
        [t for t in keys if distinct[t] > 1 and repeats(keys[t])][:_MOST_KEYS], 2
    ):
        count = len(set(zip(keys[a], keys[b], strict=True)))
        full = count >= _SHARE_OF_GRID * distinct[a] * distinct[b]
        if 2 * count > len(keys[a]) and full and {*values} - {a, b}:
            named = sum(names_samples(title) or names_features(title) for title in (a, b))
            grids[a, b] = (count, -len({a, b} & {*values}), named)
    if not grids:
        return
    pair = max(grids, key=grids.__getitem__)
    sample, feature = sorted(
        pair, key=lambda t: (-names_samples(t), names_features(t), distinct[t])
    )
    others = (title for title in values if title not in pair)
    value = max(others, key=lambda title: (names_measure(title), title not in keys))
    doubt(
        header,
        f"looks like a long table, with a row for each {sample!r} and {feature!r}",
        Reading({"sample_column": sample, "feature_column": feature, "measure": value}, "if it is"),
        taking(header, numeric, "if those columns are its samples"),
    )


def holds_classes(header: Header, at: int) -> bool:
    """Whether a column holds a few labels, or codes under a title such as "Label"."""
    evidence, n_rows = header.evidence, len(header.evidence.rows)
    # Even the smallest table repeats a label, and a larger one has few.
    few = len(set(evidence.cells(at))) <= min(n_rows - 1, n_rows / 2 + 1)
    coded = names_sample_field(header.titles[at]) and not evidence.n_fractions[at]
    return few and not evidence.is_empty(at) and (evidence.is_text(at) or coded)


def check_not_transposed(header: Header, name_column: int | None, numeric: list[int]) -> None:
    titles, columns = header.titles, [header.titles[at] for at in numeric]
    corner = "" if name_column is None else titles[name_column]
    rows = [] if name_column is None else header.evidence.cells(name_column)
    if names_features(corner) or are_sample_ids(columns) or are_feature_ids(rows):
        return
    n_rows = len(header.rows()) / header.source.share_read()
    # Metabolites' names form no series, as those of samples mostly do.
    unnumbered = 2 * len(outside_series(columns)) > len(columns)
    could_be = n_rows < _MANY_ROWS and (unnumbered or len(columns) > n_rows)

    def describes_samples(at: int) -> bool:
        if names_trait(titles[at]) and names_sample_field(titles[at]):
            return titles[at].lower() in ("age", "bmi") or holds_classes(header, at)
        second = at == 1 and len(columns) >= _MOST_KEYS
        return could_be and (second or names_classes(titles[at])) and holds_classes(header, at)

    others = sorted({*range(min(len(titles), _MOST_KEYS)), len(titles) - 1} - {name_column})
    label = next((titles[at] for at in others if describes_samples(at)), None)
    wide = len(columns) >= max(_MANY_COLUMNS, _COLUMNS_PER_ROW * n_rows)
    signs = {
        f"a column {label!r} that describes samples": label is not None,
        "rows that are named like samples": are_sample_ids(rows),
        "columns that are named like features": are_feature_ids(columns),
        f"its row names under {corner!r}": names_samples(corner) and n_rows < _MANY_ROWS,
        f"{len(columns):,} columns of numbers and few rows": wide,
    }
    if numeric and (seen := next(filter(signs.get, signs), None)):
        doubt(
            header,
            f"looks transposed: it has {seen}",
            Reading({"samples_in": "rows"}, "if each row is a sample"),
            Reading({"samples_in": "columns"}, "if each row is a feature", numeric),
        )


# The layout of a table that was never read as a wide one


def plain_layout(table: Table, samples_in: str) -> Layout:
    """Names and numbers, and those of the file's own annotations that will read back as such."""
    if samples_in == "rows":
        return layout_of([(NAME, "", CORNERS["rows"])], table.features.names, samples_in="rows")
    stored, fields = table.layout, table.features.fields
    own = stored.labels if stored and stored.samples_in == "rows" else table.origin.annotations
    keys = [
        key
        for key in own
        if key in fields
        and key not in FLAGS
        and (key == SHRUNK or names_annotation(key) or _is_text(fields[key]))
    ]
    if table.origin.source or N_FEATURES in keys:
        keys += set_flags(fields)
    lead = [(NAME, "", CORNERS["columns"]), *((ANNOTATION, key, key) for key in keys)]
    return layout_of(lead, table.samples.names)


def _is_text(values: np.ndarray) -> bool:
    cells = [[cell] for cell in as_text(values[:1000])]
    return values.dtype == object and Evidence([""], cells, Notation()).is_text(0)


def layout_of(lead: list[tuple[str, str, str]], names: list[str], **more: Any) -> Layout:
    """`lead` has the role, key and title of each column before the matrix."""
    roles, keys, titles = zip(*lead, strict=True)
    dialect = Dialect("\t")
    above = [dialect.join([*titles, *names])]
    layout = Layout(
        "table", "", dialect, "".join(roles) + MEASURED * len(names), [*keys, *names], above
    )
    return replace(layout, **more)

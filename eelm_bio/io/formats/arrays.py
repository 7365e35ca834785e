"""The formats of expression and methylation arrays, and of GEO.

Each section is one format. Its function returns None for a table of another, and otherwise says
where the matrix is. Zero is a value in all of them.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from eelm_bio._runtime.messages import listing, option
from eelm_bio.io.text import limits
from eelm_bio.io.text.cells import Notation, as_text, looks_numeric, sample_field, storable_keys
from eelm_bio.io.text.render import Line
from eelm_bio.io.text.rows import Row, place

from .columns import sample_columns
from .flags import set_flags
from .measures import Measure, by_measure, find_measures
from .plain import feature_names, layout_of
from .scan import Format, Header, Reading, Recognised, Scan, doubt
from .table import ANNOTATION, BLANK, MEASURED, NAME, Axis, Frame, Layout, Table
from .vocabulary import is_ambiguous, names_annotation, split_measure, words
from .wide import Section, Wide

# --------------------------------------------------------------------------------------------------
# GCT 1.2 and 1.3: a version, the counts of rows and columns, and the table.

# The Connectivity Map's mark for a missing field. In the matrix it is a number like any other.
_GCT_MISSING = ("-666", "-666.0")


@dataclass
class _Counted(Wide):
    """A table whose file says how many rows it has."""

    promised: int = 0
    promised_in: int = 2  # The line.

    def read(self) -> Table:
        table = super().read()
        if len(names := table.features.names) != self.promised:
            raise ValueError(
                f"{self.header.source.path.name} promises {self.promised:,} rows in line "
                f"{self.promised_in} but has {len(names):,}, ending with {names[-1]!r}. If it is "
                "not truncated, correct that line."
            )
        return table


def _gct(scan: Scan) -> Wide | None:
    source, rows = scan.source, scan.source.head
    if (start := scan.top_row("#1.2", "#1.3")) is None or scan.options.header_line:
        return None
    below = [at for at in range(start + 1, len(rows)) if rows[at].extent]
    counts = " ".join(rows[below[0]].cells).split() if len(below) > 1 else []
    if len(counts) not in (2, 4) or not all(count.isdecimal() for count in counts):
        raise ValueError(
            f"{place(source, rows[start].line + 1)}: a GCT file gives its numbers of rows and "
            "samples here, and the column names below. Correct the line or export it again."
        )
    n_rows, n_samples, n_annotations, n_fields = [*map(int, counts), 1, 0][:4]
    limits.check(source.path, n_rows + n_fields, limits.ROWS, "rows")
    header = Header(scan, below[1], may_lack_corner=False)
    if (width := header.row.extent) != 1 + n_annotations + n_samples:
        raise ValueError(
            f"{place(source, rows[below[0]].line)} promises {n_samples} samples, but line "
            f"{header.row.line} names {max(0, width - 1 - n_annotations)}. Correct either."
        )
    source.extend_head(header.start + 2 * n_fields)
    fields = [at for at in range(header.start, len(rows)) if rows[at].extent][:n_fields]
    header.start = max([header.at, *fields]) + 1
    labels = {at: rows[at].first or "unnamed" for at in fields}
    samples = header.titled(range(1 + n_annotations, width))
    return _Counted(header, samples, 0, n_rows, fields=labels, missing_fields=_GCT_MISSING)


def _gct_layout(table: Table) -> Layout:
    features, labels = table.features.fields, list(table.samples.fields)
    keys = list(features)
    if table.origin.source and table.origin.samples_in == "columns":
        keys = [key for key in table.origin.annotations if key in features]
        keys += [flag for flag in set_flags(features) if flag not in keys]
    lead = [(ANNOTATION, key, key) for key in keys] or [(BLANK, "na", "Description")]
    corner = "id" if labels or lead[1:] else "Name"
    layout = layout_of([(NAME, "", corner), *lead], table.samples.names, format="gct", gap="")
    rows = [layout.dialect.join([label, *["na"] * len(lead)]) for label in labels]
    fields, tags = list(range(1, len(rows) + 1)), [""] * len(rows)
    return replace(layout, above=layout.above + rows, fields=fields, labels=labels, tags=tags)


def _gct_lines(frame: Frame) -> list[Line]:
    layout, table = frame.layout, frame.table
    counts = [*table.values.shape[::-1], frame.roles.index(MEASURED) - 1, len(layout.fields)]
    old = counts[2:] == [1, 0] and "#1.3" not in "".join(layout.above[: layout.header])
    sizes = layout.dialect.sep.join(map(str, counts[: 2 if old else 4]))
    return ["#1.2" if old else "#1.3", sizes, *frame.lines[layout.header :]]


GCT = Format("gct", "GCT", _gct, endings=(".gct",), new_layout=_gct_layout, rewrite=_gct_lines)


# --------------------------------------------------------------------------------------------------
# GenePattern's RES: each sample's values, and beside them its calls, which have no title.


def _res(scan: Scan) -> Wide | None:
    if (first := scan.top_row("description")) is None:
        return None
    rows = scan.source.head
    top, below = rows[first], range(first + 1, min(first + 4, len(rows)))
    start = next((at for at in below if rows[at].cell(3) in ("A", "M", "P")), None)
    paired = top.cell(1).lower() == "accession" and not any(map(top.cell, range(3, top.extent, 2)))
    if start is None or not paired or rows[start].extent != top.extent + 1:
        return None
    header = Header(scan, first, may_lack_corner=False)
    header.start, samples = start, header.titled(range(2, top.extent, 2))
    for at, name in samples.items():
        header.titles[at + 1] = f"{name} call"
    # The samples' descriptions and the count of rows follow the header.
    fields = {at: "" for at in range(first + 1, start) if rows[at].extent > 1}
    if (count := rows[start - 1]).extent == 1 and count.first.isdecimal():
        return _Counted(header, samples, 1, int(count.first), count.line, fields=fields)
    return Wide(header, samples, 1, fields=fields)


def _res_lines(frame: Frame) -> list[Line]:
    counted = frame.layout.cells(len(frame.lines) - 1)[0].isdecimal()
    return [*frame.lines[:-1], str(len(frame.rows.names))] if counted else frame.lines


RES = Format("res", "RES table", _res, rewrite=_res_lines)


# --------------------------------------------------------------------------------------------------
# Cluster's PCL and CDT tables, with weights for the genes and the arrays.

_PCL_FIELDS = {"AID", "EWEIGHT", "EORDER"}
_MOST_LEADING_COLUMNS = 5  # GID, the name, NAME, GWEIGHT and GORDER.


def _pcl(scan: Scan) -> Wide | None:
    header, rows = scan.header, scan.source.head
    below = [at for at in range(header.at + 1, len(rows)) if rows[at].extent][: len(_PCL_FIELDS)]
    labels = {at: _PCL_FIELDS.intersection(map(str.upper, rows[at].cells)) for at in below}
    fields = {at: min(found) for at, found in labels.items() if found}
    if not header.has("GWEIGHT") and not fields:
        return None
    header.start = max([header.at, *fields]) + 1
    name_column, known = int(header.find("GID") == 0), header.find_all("GWEIGHT", "GORDER", "NAME")
    last = max([name_column, *known])
    if last > _MOST_LEADING_COLUMNS or not header.has("GWEIGHT"):
        samples = sample_columns(header, {0, name_column, *known})[0]
    else:
        after = range(last + 1, header.row.extent)
        samples = [at for at in after if not header.evidence.is_text(at)]
    return Wide(header, header.titled(samples), name_column, fields=fields)


def _pcl_layout(table: Table) -> Layout:
    names = table.samples.names
    lead = [(NAME, "", "UNIQID"), (NAME, "", "NAME"), (BLANK, "1", "GWEIGHT")]
    layout = layout_of(lead, names, format="pcl", gap="", fields=[1], labels=[""], tags=[""])
    weights = layout.dialect.join(["EWEIGHT", "", "", *["1"] * len(names)])
    return replace(layout, above=[*layout.above, weights])


PCL = Format("pcl", "PCL/CDT", _pcl, endings=(".pcl", ".cdt"), new_layout=_pcl_layout)


# --------------------------------------------------------------------------------------------------
# GEO's series matrix: lines on the series and its samples, and the table between two keywords.

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"
_SAMPLE = "!Sample_"


class _SeriesMatrix(Wide):
    def read(self) -> Table:
        table, head = super().read(), self.header.source.head
        lines = [(head[at].first, [head[at].cell(c) for c in self.measured]) for at in self.fields]
        return replace(table, samples=_described_samples(table.samples.names, lines))


def _geo(scan: Scan) -> Wide | None:
    if scan.top_row("!series_", "!sample_") is None or scan.options.header_line:
        return None
    name, rows = scan.source.path.name, scan.source.head
    begin = scan.row_after(-1, lambda row: row.first.lower() == _BEGIN)
    if begin is None or (at := scan.row_after(begin, lambda row: row.extent)) is None:
        raise ValueError(
            f"{name} ends at line {rows[-1].line}, before its table ({_BEGIN}). "
            "It is truncated, or no series matrix: download the series matrix again."
        )
    header = Header(scan, at, may_lack_corner=False)
    if _END in (header.row.first.lower(), header.rows()[0].first.lower()):
        raise ValueError(
            f"{name} describes {header.row.extent - 1} samples, but its table is empty, as is "
            "usual for sequencing series. The values are in the supplementary files on the "
            "series' GEO page."
        )
    fields = {at: "" for at in range(begin) if rows[at].first.lower().startswith(_SAMPLE.lower())}
    samples = header.titled(range(1, header.row.extent))
    return _SeriesMatrix(header, samples, 0, fields=fields, last_row=_END)


def _geo_fields(lines: Iterable[tuple[str, Sequence[str]]]) -> dict[str, tuple[str, list[str]]]:
    """By key: "" or the keyword of its line, and its cells. The characteristics come first."""
    characteristics: dict[str, list[str]] = {}
    others: dict[str, list[str]] = {}
    for keyword, cells in lines:
        label = keyword[len(_SAMPLE) :]
        for at, cell in enumerate(cells):
            table, key, value = others, label, cell
            if label.lower().startswith("characteristics") and ":" in cell:
                # Samples may list their keys in any order, so each cell is read by itself.
                key, value = map(str.strip, cell.split(": " if ": " in cell else ":", 1))
                table, key = characteristics, f"{key}_ch2" if label.endswith("ch2") else key
            if value:
                if key not in table:
                    table[key] = [""] * len(cells)
                table[key][at] += f"; {value}" if table[key][at] else value
    found = [("", cells) for cells in characteristics.values()]
    found += [(_SAMPLE + label, cells) for label, cells in others.items()]
    return dict(zip(storable_keys([*characteristics, *others]), found, strict=True))


def _described_samples(names: list[str], lines: Iterable[tuple[str, Sequence[str]]]) -> Axis:
    """`lines` are keywords such as "!Sample_title", each with a cell for every sample."""
    fields = _geo_fields(lines).items()
    return Axis(names, {key: sample_field(cells, Notation()) for key, (_, cells) in fields})


def _with_values(fields: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
    return {key: cells for key, values in fields.items() if any(cells := as_text(values))}


def _geo_lines(frame: Frame) -> list[Line]:
    """The lines on the samples stay as they are only if they say what the samples' fields do."""
    layout, fields = frame.layout, frame.table.samples.fields
    measured = [at for at, role in enumerate(frame.roles) if role == MEASURED]
    rows = [frame.cells(at) for at in layout.fields]
    said = _geo_fields((row[0], [row[at].strip() for at in measured]) for row in rows)
    known = _geo_fields((row[0], row[1:]) for row in map(layout.cells, layout.fields))
    now = _with_values({key: fields[key] for key in known if key in fields})
    if now == _with_values({k: sample_field(cells, Notation()) for k, (_, cells) in said.items()}):
        return frame.lines
    padding = [""] * (measured[0] - 1)
    new: list[Line] = [
        [known[key][0], *padding, *cells]
        if known[key][0]
        else [f"{_SAMPLE}characteristics_ch1", *padding, *(c and f"{key}: {c}" for c in cells)]
        for key, cells in now.items()
    ]
    kept = [line for at, line in enumerate(frame.lines) if at not in layout.fields]
    return [*kept[: layout.fields[0]], *new, *kept[layout.fields[0] :]]


GEO = Format("geo", "GEO series matrix", _geo, endings=(".txt", ".tsv", ".tab"), rewrite=_geo_lines)


# --------------------------------------------------------------------------------------------------
# GEO's SOFT files: a curated data set with one table, or a family with one for each sample.


def _soft(scan: Scan) -> Recognised | None:
    if scan.top_row("^database", "^dataset", "^series", "^platform", "^sample") is None:
        return None
    return _Family(scan) if scan.top_row("^dataset") is None else _data_set(scan)


def _statement(row: Row) -> tuple[str, str]:
    """A line such as "!Sample_title = liver"."""
    keyword, _, value = ", ".join(cell.strip() for cell in row.cells[: row.extent]).partition("=")
    return keyword.strip(), value.strip()


def _data_set(scan: Scan) -> Section:
    begin = scan.row_after(-1, lambda row: row.first.lower() == "!dataset_table_begin")
    if begin is None or (at := scan.row_after(begin, lambda row: row.extent)) is None:
        raise ValueError(f"{scan.source.path.name} ends before its table. Download it again.")
    header = Header(scan, at, may_lack_corner=False)
    samples: dict[str, dict[str, str]] = defaultdict(dict)
    subset: dict[str, str] = {}
    for keyword, value in map(_statement, scan.source.head[:begin]):
        if keyword.startswith("^"):
            for sample in re.findall(r"GSM\d+", subset.get("!subset_sample_id", "")):
                samples[sample][subset["!subset_type"]] = subset["!subset_description"]
            subset = defaultdict(str)
        subset[keyword.lower()] = value
    measured = {at: title for at, title in enumerate(header.titles) if re.match(r"GSM\d", title)}
    return Section(Wide(header, measured, 0, last_row="!dataset_table_end"), samples, {})


@dataclass
class _Family:
    scan: Scan

    def read(self) -> Table:
        name, rows = self.scan.source.path.name, self.scan.source.rows()
        statements: dict[str, list[tuple[str, str]]] = {}
        tables: dict[str, Table] = {}
        sample = ""
        for keyword, value in map(_statement, rows):
            if keyword.startswith("^"):
                sample = value if keyword.upper() == "^SAMPLE" else ""
            elif keyword.lower() == "!platform_table_begin":
                deque(_until(rows, "!platform_table_end", name), maxlen=0)
            elif keyword.lower() == "!sample_table_begin":
                table = self._values(list(_until(rows, "!sample_table_end", name)))
                # Most samples list the same features, which are then kept only once.
                first = next(iter(tables.values()), table).features
                same = first.names == table.features.names
                tables[sample] = replace(table, features=first) if same else table
            elif sample and keyword.lower().startswith("!sample_"):
                statements.setdefault(sample, []).append((keyword, value))
        if not tables:
            raise ValueError(
                f"{name} has no sample with a table of values, as is usual for sequencing series. "
                "The values are in the supplementary files on the series' GEO page."
            )
        return _side_by_side(self._of_one_platform(tables, statements), statements)

    def _of_one_platform(
        self, tables: dict[str, Table], statements: dict[str, list[tuple[str, str]]]
    ) -> dict[str, Table]:
        name, level = self.scan.source.path.name, self.scan.options.level
        of = {key: dict(statements.get(key, ())).get("!Sample_platform_id") for key in tables}
        platforms = sorted(set(filter(None, of.values())))
        if level not in platforms and (level or platforms[1:]):
            choices = " or ".join(option("level", platform) for platform in platforms)
            raise ValueError(
                f"{name} has samples from the platforms {listing(platforms)}, and each has its own "
                f"features. Pass {choices} to read one."
            )
        return {key: table for key, table in tables.items() if level in (None, of[key])}

    def _values(self, rows: list[Row]) -> Table:
        header = Header(self.scan.excerpt(rows), 0, may_lack_corner=False)
        columns = sorted(range(1, header.row.extent), key=lambda at: at != header.find("VALUE"))
        measures = {header.titles[at]: Measure(header.titled([at])) for at in columns}
        wide = by_measure(
            header, measures, 0, scale_of=None, zero_is_gap=False, fewest_cells=1, level="platform"
        )
        if wide is None:
            raise ValueError(f"{header.place}: this sample's table has no column of values.")
        table = wide.read()
        return Table(table.values, table.samples, Axis(table.features.names), table.origin)


def _until(rows: Iterator[Row], end: str, name: str) -> Iterator[Row]:
    for row in rows:
        if row.first.lower() == end:
            return
        yield row
    raise ValueError(f"{name} is truncated: it ends before {end}. Download it again.")


def _side_by_side(tables: dict[str, Table], statements: dict[str, list[tuple[str, str]]]) -> Table:
    lines: dict[tuple[str, int], list[str]] = defaultdict(lambda: [""] * len(tables))
    for at, sample in enumerate(tables):
        turns: dict[str, int] = defaultdict(int)
        for keyword, value in statements.get(sample, ()):
            turns[keyword] += 1
            lines[keyword, turns[keyword]][at] = value
    samples = _described_samples(list(tables), ((key[0], cells) for key, cells in lines.items()))
    axes = {id(table.features): table.features.names for table in tables.values()}
    numbers: dict[str, int] = {}
    places = {
        key: [numbers.setdefault(feature, len(numbers)) for feature in features]
        for key, features in axes.items()
    }
    values = np.full((len(tables), len(numbers)), np.nan)
    for row, table in zip(values, tables.values(), strict=True):
        row[places[id(table.features)]] = table.values[0]
    origin = replace(next(iter(tables.values())).origin, columns=list(tables), annotations=[])
    return Table(values, samples, Axis(list(numbers)), origin)


SOFT = Format("soft", "GEO SOFT", _soft)


# --------------------------------------------------------------------------------------------------
# MAGE-TAB's and TCGA's data matrices, and any row of samples above a row of their quantities.

_CORNER = re.compile(r"(?i)(hybridi[sz]ation|scan|normali[sz]ation|assay|sample)\W?(ref|name)")
_FEATURES = re.compile(r"(?i)(reporter|composite\W?element|coordinate)\W?(ref|name|identifier)")
# The quantities that are analysed, where a file has several.
_PREFERRED = re.compile(
    r"(?i)(avg.)?beta.*|(geo:)?value|normali[sz]ed.*|log2?.*|rpkm|scaled.estimate"
    r"|reads.per.million.*|(.*:)?(chp)?signal|protein.expression"
)


def _magetab(scan: Scan) -> Wide | None:
    if scan.options.samples_in == "rows":
        return None
    # Either of the two rows can have been taken for the header.
    found = scan.header.at
    above = [at for at in range(found) if scan.source.head[at].extent > 1][-1:]
    return next(filter(None, (_two_row_matrix(scan, at) for at in (found, *above))), None)


def _two_row_matrix(scan: Scan, first: int) -> Wide | None:
    if (second := scan.row_after(first, lambda row: row.extent)) is None:
        return None
    quantities = scan.source.head[second]
    if any(map(looks_numeric, quantities.cells[1:])):
        return None
    header = Header(scan, first)
    header.start, titles = second + 1, header.titles
    columns = range(quantities.first == "1", min(quantities.extent, len(titles)))  # R numbers rows.
    name_column = _name_column(titles, quantities, columns)
    known = set(titles)
    # A merged cell has its name in the first column, and R numbers a name that is repeated.
    stems = (re.sub(r"\.\d+$", "", title) for title in titles)
    names = [stem if stem in known else title for stem, title in zip(stems, titles, strict=True)]
    samples = list(accumulate(names, _own_or_previous))
    measures: dict[str, Measure] = {}
    for at in (at for at in columns if at != name_column):
        measures.setdefault(quantities.cell(at), Measure({})).samples[at] = samples[at]
    # What stands once describes the features.
    repeated = {name: each for name, each in measures.items() if len(each.samples) > 1}
    is_standard = name_column is not None and (
        _CORNER.fullmatch(titles[name_column])
        and (_FEATURES.fullmatch(quantities.cell(name_column)) or any(map(_is_quantity, measures)))
    )
    if not (is_standard or _are_quantities(repeated)):
        return None
    for name, measure in measures.items() if len(measures) > 1 else ():
        for at, sample in measure.samples.items():
            titles[at] = f"{sample} {name}" if name in repeated else name
    ranked = _ranked(header, repeated or measures)
    return by_measure(
        header,
        ranked,
        name_column,
        _scale_if_beta,
        fields={second: ""},
        zero_is_gap=False,
        gap="NA",
    )


def _scale_if_beta(measure: str) -> str:
    """An array's other quantities are deposited both logged and unlogged."""
    return "proportions" if "beta" in words(measure) else ""


def _name_column(titles: list[str], quantities: Row, columns: range) -> int | None:
    """It can have been moved or deleted. Unlike a quantity, its title does not recur."""
    counts = Counter(map(quantities.cell, columns))
    own = [at for at in columns if counts[quantities.cell(at)] == 1 or not quantities.cell(at)]
    standard = (at for at in own if _CORNER.fullmatch(titles[at]))
    return next(standard, next((at for at in own if at in (columns[0], columns[-1])), None))


def _own_or_previous(previous: str, name: str) -> str:
    return name or previous


def _is_quantity(name: str) -> bool:
    measure, rest = split_measure(name)
    return bool(_PREFERRED.fullmatch(name) or (measure and not re.search(r"\d", rest)))


def _are_quantities(measures: dict[str, Measure]) -> bool:
    """Each sample has each of them once, and they are not its replicates or time points."""
    samples = {tuple(measure.samples.values()) for measure in measures.values()}
    regular = len(measures) > 1 and len(samples) == 1 and len({*min(samples)}) == len(min(samples))
    return regular and any(map(_is_quantity, measures))


def _describes(name: str) -> bool:
    return names_annotation(name) or is_ambiguous(name)


def _ranked(header: Header, measures: dict[str, Measure]) -> dict[str, Measure]:
    numeric = [q for q, each in measures.items() if not header.evidence.is_text(min(each.samples))]
    ranked = sorted(numeric, key=lambda q: (not _PREFERRED.fullmatch(q), _describes(q)))
    unclear = [name for name in ranked if not _describes(name)]
    chosen = header.options.measure or header.options.columns
    if unclear[1:] and not chosen and not _PREFERRED.fullmatch(ranked[0]):
        each = (Reading({"measure": name}, "for that one") for name in unclear)
        doubt(header, f"has {listing(unclear)} for each sample", *each)
    return {name: measures[name] for name in ranked}


MAGETAB = Format("magetab", "table with several columns per sample", _magetab)


# --------------------------------------------------------------------------------------------------
# Illumina arrays from GenomeStudio or GEO: betas or signals, beside detection p-values.

_ILLUMINA_OWN = ("{}.AVG_Beta", "{}.AVG_Signal", "AVG_Signal-{}", "AVG_Beta-{}")
_BETAS = ("{} Beta value", "{} Beta values", "{} Beta", "Beta {}")
_P_VALUES = (
    *(
        f"{{}}.{title}"
        for title in ("Detection Pval", "Detection P value", "Detection Pvalue", "pval")
    ),
    "Detection Pval",
    "Detection Pval {}",
    "Detection-{}",
)
_ILLUMINA_OTHERS = ("{}.Intensity", "{}.Signal_A", "{}.Signal_B")


def _illumina(scan: Scan) -> Wide | None:
    header = scan.header
    if not any("beta" in (t := title.lower()) or "avg" in t for title in header.titles):
        return None
    # Without p-values, "Beta" could be part of a sample's name.
    sure = find_measures(header, _ILLUMINA_OWN) or find_measures(header, _P_VALUES)
    measures = find_measures(header, _ILLUMINA_OWN + _BETAS, _P_VALUES) if sure else {}
    if not measures:
        return None
    name_column = header.find("TargetID", "ID_REF", "PROBE_ID", "ProbeID", "IlmnID")
    name_column = feature_names(header) if name_column is None else name_column
    measures |= find_measures(header, _ILLUMINA_OTHERS)
    return by_measure(header, measures, name_column, _scale_if_beta, zero_is_gap=False)


ILLUMINA = Format("illumina", "Illumina array table", _illumina)

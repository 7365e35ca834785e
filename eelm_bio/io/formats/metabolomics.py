"""The exports of metabolomics software, Metabolon and the repositories.

Each section is one source. Its function returns None for a table that is not from there, and
otherwise says where the matrix is.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from statistics import median_high

from eelm_bio.io.text.options import squashed
from eelm_bio.io.text.rows import Row

from .measures import by_measure, find_measures
from .plain import by_remainder, holds_classes, with_samples_in_rows
from .scan import Format, Header, Recognised, Scan
from .vocabulary import names_sample_field, names_samples
from .wide import Records, Section, Wide, records

# --------------------------------------------------------------------------------------------------
# MZmine's feature lists: the legacy export, as for GNPS, and the full one. Zero is a gap.

_MZMINE_LEGACY = ("{} Peak area", "{} Peak height")
_MZMINE_FULL = ("datafile:{}:area", "datafile:{}:height")
_MZMINE_ANNOTATIONS = re.compile(r"(?i)row\W.*|annotation.network.number|neutral.m.mass|partners")


def _mzmine(scan: Scan) -> Wide | None:
    if header := scan.header_with(("row ID", "row m/z")):
        parts = header.find_all("row ID") or header.find_all("row m/z", "row retention time")
        if measures := find_measures(header, _MZMINE_LEGACY):
            return by_measure(header, measures, parts, gap="0")
        if header.has("row m/z"):  # The measure was cut from the titles.
            return by_remainder(
                header, _MZMINE_ANNOTATIONS, parts, scale="log", zero_is_gap=True, gap="0"
            )
    if header := scan.header_with("id", ("mz", "rt")):
        return by_measure(header, find_measures(header, _MZMINE_FULL), header.find("id"))
    return None


MZMINE = Format("mzmine", "MZmine feature list", _mzmine)


# --------------------------------------------------------------------------------------------------
# MS-DIAL's alignment results, with the samples' fields above the header. Zero is a gap.

_LAST_ANNOTATIONS = ("MS/MS spectrum", "EI spectrum")
_MSDIAL_ANNOTATIONS = re.compile(
    r"(?i)(average|reference).(rt|ri|m.?z|ccs|mobility).*|fill.*|s.n.average|quant.mass"
    r"|.*(score|similarity|dot.product|presence.*|parent.id|weight.number|tag.*)"
)
_COPY = re.compile(r"\.\.\.\d+$|\.1$")  # What R and pandas add to a repeated title.
_SUMMARIES = ("average", "stdev")
_MOST_FIELDS = 6


def _msdial(scan: Scan) -> Wide | None:
    header = scan.header_with("Alignment ID", ("Metabolite name", "Average Rt(min)", "Average Mz"))
    if header is None:
        return None
    head, titles, names = scan.source.head, header.titles, header.find_all("Alignment ID")
    # The label of such a row stands above the last annotation.
    labels = {
        at: next(column for column, cell in enumerate(head[at].cells) if cell.strip())
        for at in range(max(0, header.at - _MOST_FIELDS), header.at)
        if head[at].extent > 1 and head[at].cell(1) in ("", "NA")
    }
    last = header.find(*_LAST_ANNOTATIONS) or max(labels.values(), default=None)
    if last is None:
        return by_remainder(
            header, _MSDIAL_ANNOTATIONS, names, scale="log", zero_is_gap=True, gap="0"
        )
    fields = {at: head[at].cell(last) for at in labels if head[at].cell(last)}
    after = [at for at in range(last + 1, len(titles)) if titles[at]]
    # Each class has its mean and sd at the end: marked so above, and twice under one title.
    summaries = {c for c in after for at in fields if head[at].cell(c).lower() in _SUMMARIES}
    for count in () if fields else range(1, len(after) // 3 + 1):
        means, sds = after[-2 * count : -count], after[-count:]
        if [_COPY.sub("", titles[at]) for at in means] == [_COPY.sub("", titles[at]) for at in sds]:
            summaries = {*means, *sds}
    samples = header.titled(at for at in after if at not in summaries)
    return Wide(header, samples, names, fields=fields, scale="log", zero_is_gap=True, gap="0")


MSDIAL = Format("msdial", "MS-DIAL alignment", _msdial)


# --------------------------------------------------------------------------------------------------
# Compound Discoverer's table of compounds. Zero is a gap.

_CD_MASSES = ("Calc. MW", "Molecular Weight", "m/z")
_CD_MEASURES = ("Norm. Area: {}", "Area: {}", "Group Area: {}")
_CD_STATISTICS = ("Area (Max.)", "Area Max", "Area CV {}", "Area SD", "Group Area CV {}")


def _compound_discoverer(scan: Scan) -> Wide | None:
    if (header := scan.header_with("RT [min]", _CD_MASSES)) is None:
        return None
    # Many compounds have no name, and isomers share one.
    parts = header.find_all("Name") + header.find_all(*_CD_MASSES)[:1] + header.find_all("RT [min]")
    return by_measure(header, find_measures(header, _CD_MEASURES, _CD_STATISTICS), parts)


COMPOUND_DISCOVERER = Format(
    "compound-discoverer", "Compound Discoverer table", _compound_discoverer
)


# --------------------------------------------------------------------------------------------------
# The feature tables of XCMS, CAMERA and XCMS Online. Zero is a gap.

_XCMS_ANNOTATIONS = re.compile(
    r"(?i)(mz|rt)(med|min|max)?|npeaks|name|feature.?id[x]?|row.names|fold|log2fold|tstat|[pq]value"
    r"|anova|updown|maxint|(mean|sd)\d+|ms.level|peakidx|metlin.*|isotopes|adduct|pcgroup|usernotes"
    r"|.*[ _.](mean|sd)|(.*_)?(count|perc|rsd)"
)


def _xcms(scan: Scan) -> Wide | None:
    header = scan.header_with(("mzmed", "mzmin"), ("npeaks", "rtmed", "rtmin"))
    if header is None:
        return None
    titles, evidence = header.titles, header.evidence

    def counts_samples(at: int) -> bool:
        return not evidence.n_fractions[at] and bool(evidence.numbers[:, at].max() < len(titles))

    # After "npeaks" come the classes, each with the number of its samples that have a peak.
    after = range((header.find("npeaks") or len(titles)) + 1, len(titles))
    names = header.find_all("name", "feature_id", "featureid", "Row.names")[:1]
    names = names or [0] * (not titles[0] or evidence.is_text(0))
    classes = list(takewhile(counts_samples, after))
    return by_remainder(
        header, _XCMS_ANNOTATIONS, names, classes, scale="log", zero_is_gap=True, gap="NA"
    )


XCMS = Format("xcms", "XCMS feature table", _xcms)


# --------------------------------------------------------------------------------------------------
# MetaboAnalyst's tables with samples in rows: their names, their classes, and the features. With
# samples in columns, the classes are the second row, which any plain table may have.


def _metaboanalyst(scan: Scan) -> Wide | None:
    header = scan.header
    if scan.options.samples_in is not None or scan.options.columns or len(header.titles) < 4:
        return None
    # R has put row numbers before them.
    first = int(header.titles[0] in ("", "X") and names_samples(header.titles[1]))
    corner, classes = header.titles[first : first + 2]
    named = names_samples(corner) or (classes == "Label" and corner.lower() in ("", "name", "id"))
    if (
        not named
        or names_sample_field(header.rows()[0].first)
        or not holds_classes(header, first + 1)
    ):
        return None
    names = header.evidence.cells(first)
    # In a long table, each sample has many rows.
    if 2 * len(set(names)) <= len(names):
        return None
    return with_samples_in_rows(header)


METABOANALYST = Format("metaboanalyst", "MetaboAnalyst table", _metaboanalyst)


# --------------------------------------------------------------------------------------------------
# Metabolon's workbooks: the older ones with one sheet for all, and the client data tables.

# Their other sheets have had their gaps filled with each metabolite's minimum.
_METABOLON_SHEETS = ("OrigScale", "Peak Area Data", "Batch-normalized Data")
_METABOLON_NAMES = ("BIOCHEMICAL", "BIOCHEMICAL_NAME", "CHEMICAL_NAME")
_SAMPLE_NAMES = ("clientidentifier", "clientid", "samplename", "parentsamplename", "sampleid")
_CHEMICAL = re.compile(r"X?\d+")  # R puts an X before a number.


def _metabolon(scan: Scan) -> Recognised | None:
    header = scan.header_with(
        _METABOLON_NAMES, ("COMP_ID", "COMP", "SUPER_PATHWAY", "PATHWAY_SORTORDER")
    )
    if header is not None:
        return _one_sheet(scan, header)
    if scan.source.head[0].first != "PARENT_SAMPLE_NAME":
        return None
    header = Header(scan, 0)
    features = header.titled(
        at for at, title in enumerate(header.titles) if _CHEMICAL.fullmatch(title)
    )
    if not features:
        return None
    return Section(
        Wide(
            header,
            {at: title.lstrip("X") for at, title in features.items()},
            0,
            samples_in="rows",
            scale=_metabolon_scale(scan),
        ),
        _sheet(scan, "Sample Meta Data", "PARENT_SAMPLE_NAME"),
        _sheet(scan, "Chemical Annotation", "CHEM_ID"),
    )


def _metabolon_scale(scan: Scan) -> str:
    """Other sheets, and text that was saved from an unknown one, may hold logarithms."""
    sheet = squashed(scan.source.sheet or "")
    return "log" if any(squashed(name) in sheet for name in _METABOLON_SHEETS) else ""


def _one_sheet(scan: Scan, header: Header) -> Wide | None:
    """The samples' fields stand above them, each labelled above the last annotation."""
    head = scan.source.head
    starts = {
        at: next(column for column, cell in enumerate(head[at].cells) if cell.strip())
        for at in range(header.at)
        if head[at].extent > 1 and not head[at].first
    }
    if not starts:
        return None
    last = median_high(starts.values())
    fields = {at: head[at].cell(last) for at in starts if head[at].cell(last)}
    columns = range(last + 1, max(head[at].extent for at in fields))
    # The header holds the samples' groups, below the two titles in "Group HMDB_ID".
    rows = [at for name in _SAMPLE_NAMES for at, label in fields.items() if squashed(label) == name]
    distinct = (
        at for at in rows if len({head[at].cell(c) for c in columns} - {""}) == len(columns)
    )
    names_row = next(distinct, header.at)
    if names_row != header.at:
        del fields[names_row]
        fields[header.at] = "".join(header.titles[last].split()[:-1]) or "Group"
    header.titles += [""] * (columns.stop - len(header.titles))
    samples = {at: head[names_row].cell(at) for at in columns}
    name_column = header.find(*_METABOLON_NAMES)
    return Wide(
        header,
        samples,
        name_column,
        names_row=names_row,
        fields=fields,
        scale=_metabolon_scale(scan),
    )


def _sheet(scan: Scan, name: str, key: str) -> Records:
    if scan.book is None or name not in scan.book.sheets:
        return {}
    header, *rows = (row for row in scan.book.load(name).rows() if row.extent)
    return records(header, rows, header.cells.index(key)) if key in header.cells else {}


METABOLON = Format("metabolon", "Metabolon table", _metabolon, sheets=_METABOLON_SHEETS)


# --------------------------------------------------------------------------------------------------
# MetaboLights' metabolite assignment files, with the samples after the standard's columns.

_MAF_ANNOTATIONS = re.compile(
    r"(?i)database(.identifier|.version)?|chemical.(formula|shift)|smiles|inchi|multiplicity|uri"
    r"|metabolite.identification|mass.to.charge|fragmentation|modifications|charge|retention.time"
    r"|taxid|species|reliability|search.engine(.score)?|smallmolecule.abundance.*sub"
)


def _maf(scan: Scan) -> Wide | None:
    if (header := scan.header_with("database_identifier", "metabolite_identification")) is None:
        return None
    parts = header.find_all("metabolite_identification")
    if not {"", "unknown"}.isdisjoint(map(str.lower, header.evidence.cells(parts[0]))):
        # An untargeted study has peaks without a name.
        parts += header.find_all("mass_to_charge", "retention_time", "chemical_shift")
    return by_remainder(header, _MAF_ANNOTATIONS, parts)


MAF = Format("maf", "MetaboLights MAF", _maf)


# --------------------------------------------------------------------------------------------------
# The Metabolomics Workbench's mwTab: blocks of a study's description, with the data in one.

_MWTAB_DATA = ("MS_METABOLITE_DATA", "NMR_METABOLITE_DATA", "NMR_BINNED_DATA")
_RESULTS_FILE = re.compile(r"\w+:\w*RESULTS_FILE")


def _mwtab(scan: Scan) -> Section | None:
    if scan.top_row("#metabolomics workbench") is None:
        return None
    name, rows = scan.source.path.name, [row for row in scan.source.rows() if row.extent]
    data = next(filter(None, (_block(name, rows, keyword) for keyword in _MWTAB_DATA)), None)
    if data is None:
        apart = [row.cell(1) for row in rows if _RESULTS_FILE.match(row.first)]
        where = (
            f"Read its results file, {apart[0].split()[0]}." if any(apart) else "Download it again."
        )
        raise ValueError(f"{name} is an mwTab file without a block of data. {where}")
    header = Header(scan.excerpt(data), 0, may_lack_corner=False)
    samples = header.titled(range(1, header.row.extent))
    factors = {row.cell(2): row.cell(3) for row in rows if row.first == "SUBJECT_SAMPLE_FACTORS"}
    if data[1:] and data[1].first.lower() == "factors":
        factors |= {sample: data[1].cell(at) for at, sample in samples.items()}
        header.start += 1
    metabolites = _block(name, rows, "METABOLITES")
    return Section(
        Wide(header, samples, 0, fewest_cells=1),
        {sample: _factors(text) for sample, text in factors.items()},
        records(metabolites[0], metabolites[1:]) if metabolites else {},
    )


def _block(name: str, rows: Sequence[Row], keyword: str) -> list[Row]:
    firsts = [row.first.upper() for row in rows]
    if f"{keyword}_START" not in firsts:
        return []
    if f"{keyword}_END" not in firsts:
        raise ValueError(f"{name} is truncated: it ends before {keyword}_END. Download it again.")
    return list(rows[firsts.index(f"{keyword}_START") + 1 : firsts.index(f"{keyword}_END")])


def _factors(text: str) -> dict[str, str]:
    """From "Diet:fat | Sex:male"."""
    pairs = (pair.split(":", 1) for pair in text.split("|") if ":" in pair)
    return {key.strip(): value.strip() for key, value in pairs}


MWTAB = Format("mwtab", "mwTab", _mwtab)

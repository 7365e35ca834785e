"""The exports of affinity proteomics: Olink and SomaScan."""

import re

from eelm_bio.io.text.options import squashed

from .long import Level, Long, by_level
from .scan import TOP_ROWS, Format, Header, Scan
from .wide import Wide

# --------------------------------------------------------------------------------------------------
# Olink's exports, long and wide. NPX is a logarithm, and values below the LOD are kept.

_OLINK_GAPS = ("No Data",)
_OF_ASSAYS = ("Assay", "UniProt", "Panel", "AssayType", "Block", "LOD", "MissingFreq")
_OLINK_MEASURES = ("NPX", "PCNormalizedNPX", "ExtNPX", "Quantified_value", "Ct", "Count")
_ASSAY_ID = re.compile(r"OID\d|[A-Z]\d[A-Z\d]{4}|NT-?proBNP")
# The rows below the samples of a wide export.
_FOOTER = re.compile(
    r"(?i)(max |plate |lowest )?(lod|[lu]loq)\b|missing data|normali[sz]ation|assay warning"
    r"|(lowest|highest) quantifiable|plate lql|norm\.? factor"
)


def _olink_long(scan: Scan) -> Long | None:
    header = scan.header_with("SampleID", "OlinkID") or scan.header_with("SampleID", "Assay", "NPX")
    if header is None:
        return None
    taken = header.find_all("SampleID", "OlinkID", *_OF_ASSAYS, *_OLINK_MEASURES)
    return by_level(
        header,
        [Level("assay", [["OlinkID"], ["Assay", "Panel"], ["Assay"]], _OLINK_MEASURES, _OF_ASSAYS)],
        header.find_all("SampleID"),
        None,
        _olink_scale,
        # Users add their design. Only what is the same throughout a sample is kept.
        sample_fields=[at for at, title in enumerate(header.titles) if title and at not in taken],
        fields_are_sure=False,  # A limit of detection can be the plate's.
        gap_words=_OLINK_GAPS,
        # Controls have one name on every plate. So can an assay in several panels, but for its ID.
        names_recur=header.has("OlinkID"),
    )


def _olink_scale(measure: str) -> str:
    return {"quantifiedvalue": "log", "count": "counts"}.get(squashed(measure), "linear")


def _olink_wide(scan: Scan) -> Wide | None:
    top = scan.source.head[:TOP_ROWS]
    labels = {row.first.lower().replace(" ", ""): at for at, row in enumerate(top)}
    if "assay" not in labels or labels.keys().isdisjoint({"olinkid", "uniprotid"}):
        return None
    rows = list(scan.source.rows())
    above = [
        labels[key] for key in ("panel", "assay", "uniprotid", "olinkid", "unit") if key in labels
    ]
    start, names_row = max(above) + 1, labels.get("olinkid", labels["assay"])
    # The columns of plates and QC have no ID.
    ids = rows[labels["olinkid"] if "olinkid" in labels else labels["uniprotid"]]
    assays = [at for at in range(1, ids.extent) if _ASSAY_ID.match(ids.cell(at))]
    # Empty rows set the samples off. They stay with the lines above and below.
    while start < len(rows) and not rows[start].first:
        start += 1
    end = next((at for at in range(start, len(rows)) if _FOOTER.match(rows[at].first)), len(rows))
    while end > start and not rows[end - 1].first:
        end -= 1
    header = Header(scan.excerpt(rows[:end]), labels["assay"], may_lack_corner=False)
    header.start = start
    fields = {at: rows[at].first for at in above if at != names_row}
    fields |= {start + at: row.first for at, row in enumerate(rows[end:]) if row.first}
    return Wide(
        header,
        {at: rows[names_row].cell(at) for at in assays},
        0,
        samples_in="rows",
        names_row=names_row,
        fields=fields,
        below=rows[end:],
        # The same layout holds concentrations, or cycles.
        scale="linear" if "npxdata" in labels else "",
        gap_words=_OLINK_GAPS,
    )


OLINK_LONG = Format("olink-long", "Olink long export", _olink_long)
OLINK_WIDE = Format("olink", "Olink wide export", _olink_wide)


# --------------------------------------------------------------------------------------------------
# SomaScan's ADAT: samples in rows, below a row for each field of the aptamers.


def _adat(scan: Scan) -> Wide | None:
    if scan.top_row("^header") is None:
        return None
    rows = scan.source.head
    begin = scan.row_after(-1, lambda row: row.first.upper() == "^TABLE_BEGIN")
    # The aptamers' rows are empty below the samples' fields, whose titles come last.
    at = None if begin is None else scan.row_after(begin, lambda row: row.first)
    above = (
        [] if begin is None or at is None else [r for r in range(begin + 1, at) if rows[r].extent]
    )
    labels = {
        r: next((c, cell.strip()) for c, cell in enumerate(rows[r].cells) if cell.strip())
        for r in above
    }
    names_row = next((r for r, (_, label) in labels.items() if label.lower() == "seqid"), None)
    if at is None or names_row is None:
        raise ValueError(
            f"{scan.source.path.name} begins like an ADAT file, but has no table with a row "
            "'SeqId' after ^TABLE_BEGIN. It is truncated or was edited: get the original."
        )
    header, names = Header(scan, at, may_lack_corner=False), rows[names_row]
    header.titles += [""] * (names.extent - len(header.titles))
    features = {c: names.cell(c) for c in range(labels[names_row][0] + 1, names.extent)}
    fields = {r: label for r, (_, label) in labels.items() if r != names_row} | {at: ""}
    name_column = header.find("SampleId", "SampleName")
    return Wide(
        header,
        features,
        name_column,
        samples_in="rows",
        names_row=names_row,
        fields=fields,
        scale="log",
    )


ADAT = Format("adat", "SomaScan ADAT", _adat)

"""The exports of proteomics search engines, Perseus, MSstats, Skyline and mzTab.

Each section is one program. Its function returns None for a table that is not that program's, and
otherwise says where the matrix is. Zero is a gap unless the section says that it is not.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import unquote

from eelm_bio._runtime.messages import option
from eelm_bio.io.text.cells import looks_numeric
from eelm_bio.io.text.rows import Row

from .flags import is_true
from .long import FDR, PROTEIN_FDR_IN_RUN, Level, Long, by_level
from .measures import Measure, by_measure, find_measures, pick
from .plain import by_remainder, feature_names, rows_below_header
from .scan import TOP_ROWS, Format, Header, Scan
from .wide import Section, Wide

# --------------------------------------------------------------------------------------------------
# MaxQuant's tables of protein groups, peptides and sites. An intensity of zero is a gap.

_MAXQUANT_GAPS = ("n. def.",)  # NaN, on a German Windows.

_GROUPS = ("Protein IDs", "Majority protein IDs")
_MAXQUANT_PROTEINS = (*_GROUPS, "Leading razor protein", "Protein", "Proteins", "Leading proteins")
_MAXQUANT_MEASURES = (
    "Reporter intensity corrected {}",
    "Reporter intensity {}",
    "Reporter intensity not corrected {}",
    "LFQ intensity {}",
    "Intensity {}",
    "iBAQ {}",
    "Top3 {}",
    "MS/MS count {}",
)
_OWN_MEASURES = ("LFQ intensity {}", "Reporter intensity {}")
_RATIOS = tuple(
    f"Ratio {pair}{kind} {{}}" for kind in (" normalized", "") for pair in ("H/L", "M/L", "H/M")
)
_MAXQUANT_NO_MEASURES = ("iBAQ peptides", "Reporter intensity count {}")
_OF_RATIOS = ("normalized", "variability [%]", "count", "iso-count", "type", "localized", "nmods")
_NO_RATIOS = tuple(
    template.replace("{}", word + end)
    for template in _RATIOS
    for word in (*_OF_RATIOS, "significance", "unmod. pep.", "by protein")
    for end in ("", " {}")
)
_CHANNEL = re.compile(r"[LMH]([\W_].+)?")
# A site's intensity in peptides with one, two, or more modifications.
_MULTIPLICITY = re.compile(r"^(.*?)(___\d)?$")


def _maxquant(scan: Scan) -> Wide | None:
    header = (
        scan.header_with(_GROUPS)
        or scan.header_with(_MAXQUANT_PROTEINS, "Localization prob")
        or scan.header_with(_MAXQUANT_PROTEINS, "Sequence")
    )
    if header is None:
        return _maxquant_excerpt(scan.header)
    # The table of modified peptides names the file of each one's best spectrum.
    if header.has("Raw file") and not header.has("Charges", "Protein Groups"):
        raise ValueError(
            f"{scan.source.path.name} has a row for each spectrum or peak that MaxQuant "
            "identified. Read proteinGroups.txt or peptides.txt, which stand beside it."
        )
    sums = header.has("Localization prob") and header.has("Intensity___1")
    if sums and not scan.options.columns and not any("___" in title for title in header.titles):
        raise ValueError(
            f"The titles of {scan.source.path.name} have lost the ___1 to ___3 that tell a site's "
            "forms from its samples. Read MaxQuant's own file, or name the samples with "
            f"{option('columns')}."
        )
    matrix = by_measure(
        header,
        _maxquant_measures(header),
        _maxquant_names(header),
        gap="0",
        gap_words=_MAXQUANT_GAPS,
        proteins=header.find(*_MAXQUANT_PROTEINS),
    )
    if matrix is not None:
        # Copies often lack the tabs that end a row.
        matrix.fewest_cells = max(header.chosen(matrix.measured), default=0) + 1
    return matrix


def _maxquant_excerpt(header: Header) -> Wide | None:
    """Users keep some columns, which are known by measures that no other program names so."""
    own = find_measures(header, _OWN_MEASURES).values()
    if header.options.samples_in == "rows" or not any(len(each.samples) > 1 for each in own):
        return None
    measures = {
        name: Measure(header.titled(m.samples)) for name, m in _maxquant_measures(header).items()
    }
    return by_measure(header, measures, feature_names(header), gap="0", gap_words=_MAXQUANT_GAPS)


def _maxquant_names(header: Header) -> list[int]:
    if header.has(*_GROUPS):
        return header.find_all(*_GROUPS)[:1]
    if header.has("Localization prob"):
        return header.find_all(*_MAXQUANT_PROTEINS)[:1] + header.find_all("Amino acid", "Position")
    return header.find_all("Sequence", "Modifications")


def _maxquant_measures(header: Header) -> dict[str, Measure]:
    has_ratios = any(re.match(r"(?i)ratio[\W_][HM][\W_][LM]", title) for title in header.titles)
    found = find_measures(header, _MAXQUANT_MEASURES, _MAXQUANT_NO_MEASURES)
    found |= find_measures(header, _RATIOS, _NO_RATIOS) if has_ratios else {}
    intensities = set(found.get("Intensity", Measure({})).samples.values())
    labelled = has_ratios or (
        {"L", "H"} <= intensities and len(intensities) > 2 and _paired(intensities)
    )
    measures: dict[str, Measure] = {}
    for name, (samples, affixes) in found.items():
        # "Intensity___1" is a sum over the samples.
        samples = {at: s for at, s in samples.items() if not re.fullmatch(r"__\d", s)}
        parts = {at: _MULTIPLICITY.findall(sample)[0] for at, sample in samples.items()}
        if name.startswith("Reporter"):
            parts = _reporters(header, parts)
        for suffix in sorted({suffix for _, suffix in parts.values()}):
            own = {at: sample for at, (sample, end) in parts.items() if end == suffix and sample}
            if labelled and not name.startswith(("Ratio", "Reporter")):
                own = _channels(own)
            if own:
                measures[f"{name} {suffix}".strip()] = Measure(own, (affixes[0], suffix))
    return measures


def _paired(samples: set[str]) -> bool:
    """Whether each light channel has its heavy one, and their sum."""
    light = [
        name[2:] for name in samples if name[0] == "L" and _CHANNEL.fullmatch(name) and name[2:]
    ]
    return bool(light) and set(light) <= samples


def _reporters(header: Header, parts: dict[int, tuple[str, str]]) -> dict[int, tuple[str, str]]:
    """A channel without an experiment is the sum over all, and its number alone a poor name."""
    experiments = {at: part for at, part in parts.items() if not part[0].isdecimal()}
    return {
        at: _MULTIPLICITY.findall(header.titles[at])[0] if part[0][:1].isdecimal() else part
        for at, part in (experiments or parts).items()
    }


def _channels(samples: dict[int, str]) -> dict[int, str]:
    """Of SILAC's columns, those that are no sum over the labels or the experiments."""
    channels = {at: name for at, name in samples.items() if _CHANNEL.fullmatch(name)}
    return {at: name for at, name in channels.items() if len(name) > 1} or channels or samples


MAXQUANT = Format("maxquant", "MaxQuant table", _maxquant)


# --------------------------------------------------------------------------------------------------
# Perseus' matrices. A row below the header, or a prefix of each title, gives a column's type.

_TAG = re.compile(r"#!\{(?:[CN]:)?([^}]*)\}")
# Categorical, numeric, text and multi-numeric columns; R has made "T.." of "T: ".
_PREFIX = re.compile(r"([CNTM])(: |\.\.)")
_MAIN = ("E", "Expression", "Main")
_PERSEUS_NAMES = (
    "Protein IDs",
    "Majority protein IDs",
    "Protein.Group",
    "PG.ProteinGroups",
    "Accession",
)
_OF_MAXQUANT = ("LFQ intensity {}", "Intensity {}", "iBAQ {}", "Reporter intensity corrected {}")


def _perseus(scan: Scan) -> Wide | None:
    rows, first = scan.source.head, scan.top_row("#!{")
    if first:
        last = max(at for at in range(first) if rows[at].extent)
        header = Header(scan, last, may_lack_corner=False)
        header.start = (
            scan.row_after(first, lambda r: r.extent and not _TAG.match(r.first)) or first
        )
        tags = {at: tag for at in range(first, header.start) if (tag := _TAG.match(rows[at].first))}
        typed = next((rows[at] for at, tag in tags.items() if tag[1] == "Type"), None)
        if typed is None:
            return None
        types = [_TAG.sub("", typed.cell(at)) for at in range(len(header.titles))]
        fields = {at: "" if tag[0] == f"#!{{{tag[1]}}}" else tag[1] for at, tag in tags.items()}
        return _perseus_matrix(header, types, fields, {at: tag[0] for at, tag in tags.items()})
    prefixes = [_PREFIX.match(title) for title in scan.header.titles]
    types = [
        p[1] if p else "E" * bool(t) for p, t in zip(prefixes, scan.header.titles, strict=True)
    ]
    if "E" not in types or not _has_text(scan.header, types):
        return None
    return _perseus_matrix(scan.header, types, rows_below_header(scan.header)[0], {})


def _has_text(header: Header, types: list[str]) -> bool:
    """Samples could be named "T: 1" and "N: 1", for tumour and normal."""
    text = (header.distinct(at) for at, kind in enumerate(types) if kind in ("T", "C"))
    return any(not any(map(looks_numeric, cells)) for cells in text)


def _perseus_matrix(
    header: Header, types: list[str], fields: dict[int, str], tags: dict[int, str]
) -> Wide:
    main = [at for at, kind in enumerate(types) if kind in _MAIN]
    text = [at for at, kind in enumerate(types) if kind in ("T", "Text")]
    sites = header.has("Localization prob", "N: Localization prob", "Sequence", "T: Sequence")
    names = ("Unique identifier", "Sequence") if sites else _PERSEUS_NAMES
    known = header.find_all(*(f"{prefix}{name}" for name in names for prefix in ("", "T: ")))
    name_column = next(iter(known + text), None)
    matrix = Wide(header, header.titled(main), name_column, fields=fields, tags=tags, gap="NaN")
    matrix.proteins, matrix.gap_words = name_column, _MAXQUANT_GAPS
    for name, (samples, affixes) in find_measures(header, _OF_MAXQUANT).items():
        if set(main) <= set(samples):
            # Until they are logged, these still have MaxQuant's zeros.
            matrix.zero_is_gap = True
            if not name.startswith("Reporter"):
                matrix.measured, matrix.affixes = {at: samples[at] for at in main}, affixes
    return matrix


PERSEUS = Format("perseus", "Perseus matrix", _perseus)


# --------------------------------------------------------------------------------------------------
# FragPipe's combined tables of proteins, peptides, ions and sites. Zero is a gap.

_FRAGPIPE_SIGNS = (
    "Protein ID",
    "Entry Name",
    "Protein Length",
    "Protein Probability",
    "Peptide Sequence",
)
_KINDS = ("", "Razor ", "Unique ", "Total ")
_FRAGPIPE_MEASURES = (
    *(f"{{}} MaxLFQ {kind}Intensity" for kind in _KINDS),
    *(f"{{}} {kind}Intensity" for kind in _KINDS),
    *(f"{{}} {kind}Spectral Count" for kind in _KINDS),
)
# Sums over all samples, and the columns of a table with only one.
_SUMS = tuple(
    template.format(word).strip()
    for template in _FRAGPIPE_MEASURES
    for word in ("Combined", "Summarized", "")
)


def _fragpipe(scan: Scan) -> Wide | None:
    header = scan.header_with("Protein", _FRAGPIPE_SIGNS)
    if (
        header is None
        and scan.header.has("Protein")
        and find_measures(scan.header, _FRAGPIPE_MEASURES[:1])
    ):
        header = scan.header
    if header is None:
        return None
    if header.has("Spectrum"):
        raise ValueError(
            f"{scan.source.path.name} has a row for each spectrum that FragPipe identified. "
            "Read combined_protein.tsv, or a table in the folder tmt-report."
        )
    measures = find_measures(header, _FRAGPIPE_MEASURES, _SUMS)
    if not measures and (last := header.find("Indistinguishable Proteins", "Mapped Proteins")):
        # In the table of one plex, the channels follow.
        channels = [at for at in range(last + 1, len(header.titles)) if header.titles[at]]
        measures = {"Intensity": Measure(header.titled(channels))} if channels else {}
    sequence = header.find_all("Modified Sequence", "Peptide Sequence", "Sequence", "Peptide")[:1]
    parts = header.find_all("Index") or sequence + header.find_all("Charge") * len(sequence)
    parts = parts or header.find_all("Protein")
    return by_measure(header, measures, parts, gap="0", proteins=header.find("Protein"))


FRAGPIPE = Format("fragpipe", "FragPipe table", _fragpipe)


# --------------------------------------------------------------------------------------------------
# TMT-Integrator's abundances and ratios: logarithms, so that zero is a value.

_TMT_NAMES = ("Index", "ProteinID", "Protein", "Gene")
# Later versions can add each plex's reference after the samples.
_TMT_ANNOTATIONS = re.compile(
    r"(?i)index|numberpsm|maxpepprob|referenceintensity|start|end|spectrum.?number|refd?int.*"
)


def _tmt_integrator(scan: Scan) -> Wide | None:
    if (header := scan.header_with(_TMT_NAMES, "ReferenceIntensity")) is None:
        return None
    proteins = header.find("Protein", "ProteinID", "Index")
    return by_remainder(
        header,
        _TMT_ANNOTATIONS,
        header.find_all(*_TMT_NAMES)[:1],
        scale="linear",
        gap="NA",
        proteins=proteins,
    )


TMT_INTEGRATOR = Format("tmt-integrator", "TMT-Integrator table", _tmt_integrator)


# --------------------------------------------------------------------------------------------------
# DIA-NN's main report, as text or parquet, and its matrices. A quantity of zero is a gap.

_DIANN_PROTEIN = (
    "Protein.Group",
    "Protein.Ids",
    "Protein.Names",
    "Genes",
    "First.Protein.Description",
)
_DIANN_PRECURSOR = ("Proteotypic", "Stripped.Sequence", "Modified.Sequence", "Precursor.Charge")
_DIANN_COUNTS = ("N.Sequences", "N.Proteotypic.Sequences")
_DIANN_SITE = ("Protein", "Residue", "Site")
_DIANN_ANNOTATIONS = re.compile("(?i)all.mapped.(proteins|genes)")  # FragPipe adds these.
_RUN = re.compile(r"(?i)\.(raw|d|mzml|wiff|dia)$")

# With match between runs, the library's q-values are the ones that span the experiment.
_PRECURSOR_CUTOFFS = dict.fromkeys(("Q.Value", "Global.Q.Value", "Lib.Q.Value"), FDR)
_PROTEIN_CUTOFFS = dict.fromkeys(("Global.PG.Q.Value", "Lib.PG.Q.Value"), FDR)


def _diann_report(scan: Scan) -> Long | None:
    header = scan.header_with(("Run", "File.Name"), ("Protein.Group", "Precursor.Id"))
    if header is None:
        return None
    # Early versions have no q-value for a protein but that within its run.
    in_run = PROTEIN_FDR_IN_RUN if header.has(*_PROTEIN_CUTOFFS) else FDR
    sample, precursors = header.find_all("Run", "File.Name")[:1], _PRECURSOR_CUTOFFS
    if channel := [at for at in header.find_all("Channel") if header.distinct(at) - {"NA"}]:
        sample, precursors = sample + channel, precursors | {"Channel.Q.Value": PROTEIN_FDR_IN_RUN}
    proteins = precursors | _PROTEIN_CUTOFFS | {"PG.Q.Value": in_run}
    levels = [
        Level(
            "protein",
            [["Protein.Group"]],
            # Before version 1.8, only genes had a MaxLFQ quantity.
            ["PG.MaxLFQ", "Genes.MaxLFQ", "PG.Normalised", "PG.Quantity", "PG.TopN"],
            [name for name in _DIANN_PROTEIN if name != "Protein.Ids"],  # Those vary by precursor.
            proteins,
        ),
        Level(
            "gene",
            [["Genes"]],
            [
                "Genes.MaxLFQ",
                "Genes.MaxLFQ.Unique",
                "Genes.Normalised",
                "Genes.Quantity",
                "Genes.TopN",
            ],
            ["Protein.Group"],
            precursors | _PROTEIN_CUTOFFS | {"GG.Q.Value": in_run},
        ),
        Level(
            "precursor",
            [["Precursor.Id"]],
            ["Precursor.Normalised", "Precursor.Quantity", "Ms1.Normalised", "Ms1.Area"],
            [*_DIANN_PROTEIN, *_DIANN_PRECURSOR],
            precursors,
            {
                "protein": ["Protein.Group", "Protein.Ids"],
                "gene": ["Genes"],
                "peptide": ["Modified.Sequence", "Stripped.Sequence"],
            },
            group_cutoffs=proteins,
        ),
    ]
    groups, decoys = header.find("Protein.Group", "Protein.Ids"), header.find_all("Decoy")
    return by_level(header, levels, sample, groups, decoys=decoys, zero_is_gap=True)


def _diann_matrix(scan: Scan) -> Wide | None:
    header = scan.header_with(
        "Protein.Group", (*_DIANN_PROTEIN[1:], *_DIANN_COUNTS, "Precursor.Id")
    )
    header = (
        header
        or scan.header_with("Genes", _DIANN_COUNTS)
        or scan.header_with(*_DIANN_SITE, "Sequence")
    )
    if [title for title in scan.header.titles if title and not _RUN.search(title)] == ["Genes"]:
        header = scan.header
    if header is None or scan.options.samples_in == "rows":
        return None
    rows = header.rows()
    # Copies often lack the tabs that end a row.
    trimmed = sum(len(row.cells) < len(header.titles) for row in rows) > 1
    return by_remainder(
        header,
        _DIANN_ANNOTATIONS,
        header.find_all("Precursor.Id", "Protein.Group", "Genes")[:1]
        or header.find_all(*_DIANN_SITE),
        header.find_all(*_DIANN_PROTEIN, *_DIANN_PRECURSOR, *_DIANN_COUNTS, *_DIANN_SITE),
        # A run is named by its path, and stays a sample even if nothing was found in it.
        {at for at, title in enumerate(header.titles) if _RUN.search(title)},
        scale="log",
        zero_is_gap=True,
        proteins=header.find("Protein.Group", "Protein", "Genes"),
        fewest_cells=2 if trimmed or all(row.cells[-1] for row in rows) else None,
    )


DIANN_REPORT = Format("diann-report", "DIA-NN report", _diann_report)
DIANN_MATRIX = Format("diann", "DIA-NN matrix", _diann_matrix)


# --------------------------------------------------------------------------------------------------
# Spectronaut's reports, long ("normal") and pivoted. Users choose their columns.

_PG_NAMES = ("PG.ProteinGroups", "PG.ProteinAccessions", "PG.UniProtIds", "PG.ProteinNames")
_PG_FIELDS = (*_PG_NAMES, "PG.Genes", "PG.ProteinDescriptions", "PG.Organisms")
_EG_SEQUENCES = ("EG.ModifiedSequence", "EG.ModifiedPeptide", "FG.LabeledSequence")
_R_NAMES, _R_DESIGN = ("R.FileName", "R.Raw File Name", "R.Label"), ("R.Condition", "R.Replicate")
_SPECTRONAUT_ANNOTATIONS = re.compile(r"(PG|PEP|EG|FG|F|PTM)\.[A-Za-z].*")
_SPECTRONAUT_GAPS = ("Filtered", "Profiled")

_EG_CUTOFFS = {"EG.Qvalue": FDR}
_PG_CUTOFFS = _EG_CUTOFFS | {"PG.Qvalue": FDR, "PG.QValue (Run-Wise)": PROTEIN_FDR_IN_RUN}
_PG_GROUPS = {"protein": (*_PG_NAMES, "PG.Genes"), "gene": ("PG.Genes",)}
_EG_PEPTIDES = ("PEP.GroupingKey", "PEP.StrippedSequence", "EG.StrippedSequence")
_F_IONS, _F_AREAS = ("F.FrgIon", "F.Charge"), ("F.NormalizedPeakArea", "F.PeakArea")
_EG_PRECURSORS = Level(
    "precursor",
    [
        ["EG.PrecursorId"],
        *([name, "FG.Charge"] for name in _EG_SEQUENCES),
        ["FG.Id"],
        *([name] for name in _EG_SEQUENCES),
    ],
    [
        "EG.TotalQuantity (Settings)",
        "EG.TargetQuantity (Settings)",
        "FG.Quantity",
        "FG.MS2Quantity",
        "FG.MS1Quantity",
        "FG.MS2RawQuantity",
        "FG.MS1RawQuantity",
    ],
    [*_PG_FIELDS, *_EG_PEPTIDES, *_EG_SEQUENCES[:2], "FG.Charge"],
    _EG_CUTOFFS,
    _PG_GROUPS | {"peptide": (*_EG_PEPTIDES, *_EG_SEQUENCES[:2])},
    group_cutoffs=_PG_CUTOFFS,
)
_SPECTRONAUT_LEVELS = (
    Level(
        "protein",
        [[name] for name in (*_PG_NAMES, "PG.Genes")],
        ["PG.Quantity", "PG.MS2Quantity", "PG.MS1Quantity", "PG.Log2Quantity", "PG.IBAQ"],
        _PG_FIELDS,
        _PG_CUTOFFS,
    ),
    Level("site", [["PTM.CollapseKey"]], ["PTM.Quantity"], _PG_FIELDS),
    Level(
        "peptide",
        [[name] for name in _EG_PEPTIDES],
        ["PEP.Quantity", "PEP.MS2Quantity", "PEP.MS1Quantity"],
        _PG_FIELDS,
        _EG_CUTOFFS,
        _PG_GROUPS,
        group_cutoffs=_PG_CUTOFFS,
    ),
    _EG_PRECURSORS,
    Level(
        "fragment",
        [
            [name, "FG.Charge", *_F_IONS, *loss]
            for name in _EG_SEQUENCES
            for loss in (["F.FrgLossType"], [])
        ],
        _F_AREAS,
        _PG_FIELDS,
        _EG_CUTOFFS,
    ),
)
# A run's number, "[3] ", which R turns into "X.3..".
_RUN_NUMBER = re.compile(r"^(\[\d+\] |X\.\d+\.\.)")


def _spectronaut_report(scan: Scan) -> Long | None:
    if (header := scan.header_with(_R_NAMES) or scan.header_with(*_R_DESIGN)) is None:
        return None
    levels = list(_SPECTRONAUT_LEVELS)
    if all(map(header.has, _F_IONS)) and (scan.options.level or scan.options.roll_up):
        sums = _EG_PRECURSORS._replace(
            measures=_F_AREAS,
            summed=(*_F_IONS, "F.FrgLossType"),
            left_out={"F.ExcludedFromQuantification": is_true},
        )
        levels.insert(-1, sums)
    return by_level(
        header,
        levels,
        header.find_all(*_R_NAMES)[:1] or header.find_all(*_R_DESIGN),
        header.find(*_PG_NAMES),
        sample_fields=header.find_all(*_R_DESIGN, "R.Fraction"),
        decoys=header.find_all("EG.IsDecoy"),
        # A protein that has only imputed precursors in a run was not measured there.
        imputed=header.find_all("EG.IsImputed"),
        zero_is_gap=True,
        gap_words=_SPECTRONAUT_GAPS,
    )


def _spectronaut_pivot(scan: Scan) -> Wide | None:
    names = tuple(way[0] for level in _SPECTRONAUT_LEVELS for way in level.features)
    if (header := scan.header_with(names)) is None:
        return None
    # The rows are of the finest level that has a column of names.
    ways = [
        header.find_all(*way)
        for level in reversed(_SPECTRONAUT_LEVELS)
        for way in level.features
        if all(map(header.has, way))
    ]
    if not ways:
        return None
    templates = [
        f"{{}}.{measure}" for level in reversed(_SPECTRONAUT_LEVELS) for measure in level.measures
    ]
    measures = {
        name: Measure({at: _RUN_NUMBER.sub("", run) for at, run in runs.items()}, affixes)
        for name, (runs, affixes) in find_measures(header, templates).items()
    }
    more: dict[str, Any] = {
        "gap": "NaN",
        "gap_words": _SPECTRONAUT_GAPS,
        "proteins": header.find(*_PG_NAMES),
    }
    if measures:
        return by_measure(header, measures, ways[0], **more)
    # The runs were renamed, unless the quantities have one column, and the table is a long one.
    if header.has(*(measure for level in _SPECTRONAUT_LEVELS for measure in level.measures)):
        return None
    return by_remainder(header, _SPECTRONAUT_ANNOTATIONS, ways[0], zero_is_gap=True, **more)


SPECTRONAUT_REPORT = Format("spectronaut-report", "Spectronaut report", _spectronaut_report)
SPECTRONAUT_PIVOT = Format("spectronaut", "Spectronaut pivot", _spectronaut_pivot)


# --------------------------------------------------------------------------------------------------
# Proteome Discoverer's tables of proteins and peptide groups, with any style of header.

_PD_SEQUENCES = ("Annotated Sequence", "Sequence")
_PD_PROTEINS = ("Accession", "Master Protein Accessions", "Protein Group Accessions")
_PD_MEASURES = (
    "Abundances (Normalized): {}",
    "Abundance: {}",
    "Abundances (Scaled): {}",
    "Area: {}",
    "Abundances (by Bio. Rep.): {}",
    "Abundances (Grouped): {}",
    "Abundances: {}",
    "Abundance Ratio: {}",
    "Abundance Ratio (log2): {}",
)
_PD_STATISTICS = ("Count:", "Counts:", "CV [%]:", "CV in", "Standard Error", "SE [%]:", "Origin:")
_PD_NO_MEASURES = (
    *(f"Abundance {word} {{}}" for word in ("Ratios", "Count", "Counts")),
    *(f"Abundance Ratio {word} {{}}" for word in ("Adj.", "P-Value", "Variability", "Weight")),
    *(
        f"Abundances {kind}{word} {{}}"
        for kind in ("", "(Normalized) ", "(Grouped) ", "(by Bio. Rep.) ")
        for word in _PD_STATISTICS
    ),
)
_PD_LABEL = r"(1[123]\d\w*|Heavy|Medium|Light)"
_PD_RATIO = re.compile(rf"(\w+: )?{_PD_LABEL}/{_PD_LABEL}")


def _discoverer(scan: Scan) -> Wide | None:
    if (header := scan.header_with((*_PD_PROTEINS, "Annotated Sequence"))) is None:
        return None
    sequence = header.find_all(*_PD_SEQUENCES)[:1] * (not header.has("Accession"))
    parts = (
        sequence + header.find_all("Modifications")
        if sequence
        else header.find_all(*_PD_PROTEINS)[:1]
    )
    measures = find_measures(header, _PD_MEASURES, _PD_NO_MEASURES) or _discoverer_1_measures(
        header
    )
    if measures and header.has("First Scan", "Spectrum File"):
        raise ValueError(
            f"{scan.source.path.name} has a row for each spectrum that Proteome Discoverer "
            "identified. Export its table of proteins or peptide groups."
        )
    return by_measure(header, measures, parts, proteins=header.find(*_PD_PROTEINS))


def _discoverer_1_measures(header: Header) -> dict[str, Measure]:
    """It has "A2: Area" for each run, and ratios such as "127/126"."""
    if not header.has("calc. pI", "# AAs", "MH+ [Da]"):
        return {}
    ratios = header.titled(
        at for at, title in enumerate(header.titles) if _PD_RATIO.fullmatch(title)
    )
    return ({"Ratio": Measure(ratios)} if ratios else {}) | find_measures(header, ["{}: Area"])


DISCOVERER = Format("discoverer", "Proteome Discoverer table", _discoverer)


# --------------------------------------------------------------------------------------------------
# Progenesis QI: each measure's name stands once, above the first of its samples.

_PROGENESIS_MEASURE = re.compile(r"(Normali[sz]ed|Raw) abundance")


def _progenesis(scan: Scan) -> Wide | None:
    rows = enumerate(scan.source.head[:-3][:TOP_ROWS])
    first = next(
        (
            at
            for at, row in rows
            if not row.first and any(map(_PROGENESIS_MEASURE.fullmatch, row.cells))
        ),
        None,
    )
    if first is None:
        return None
    # Below the measures come the conditions, and then the titles.
    top, header = scan.source.head[first], Header(scan, first + 2, may_lack_corner=False)
    starts = [at for at in range(top.extent) if top.cell(at)]
    spans = {top.cell(at): range(at, end) for at, end in pairwise([*starts, header.row.extent])}
    # Annotations can follow the last measure, which has no more samples than the first.
    count = min(len(span) for name, span in spans.items() if _PROGENESIS_MEASURE.fullmatch(name))
    measures = {
        name: Measure(header.titled(at for at in span[:count] if not header.evidence.is_text(at)))
        for name, span in spans.items()
        if _PROGENESIS_MEASURE.fullmatch(name)
    }
    names = header.find_all("Compound", "Sequence", "Accession")[:1] or [0]
    return by_measure(header, measures, names, gap="0", fields={first: "", first + 1: ""})


PROGENESIS = Format("progenesis", "Progenesis QI table", _progenesis)


# --------------------------------------------------------------------------------------------------
# Sage's lfq.tsv, with a column for each file after those of the peptide. Zero is a gap.

_SAGE_ANNOTATIONS = re.compile("proteins|qvalue|score|spectralangle")


def _sage(scan: Scan) -> Wide | None:
    if (header := scan.header_with("peptide", "spectral_angle")) is None:
        return None
    parts, proteins = header.find_all("peptide", "charge"), header.find("proteins")
    return by_remainder(
        header, _SAGE_ANNOTATIONS, parts, scale="log", zero_is_gap=True, gap="0", proteins=proteins
    )


SAGE = Format("sage", "Sage table", _sage)


# --------------------------------------------------------------------------------------------------
# FlashLFQ's tables of quantified proteins and peptides. Zero is a gap.

_FLASHLFQ_SIGNS = ("Base Sequence", "Gene Name", "Organism")


def _flashlfq(scan: Scan) -> Wide | None:
    if (header := scan.header_with("Protein Groups", _FLASHLFQ_SIGNS)) is None:
        return None
    names, proteins = header.find("Sequence", "Protein Groups"), header.find("Protein Groups")
    measures = find_measures(header, ["Intensity_{}"])
    return by_measure(header, measures, names, gap="0", proteins=proteins)


FLASHLFQ = Format("flashlfq", "FlashLFQ table", _flashlfq)


# --------------------------------------------------------------------------------------------------
# The long tables that MSstats and MSstatsTMT take, and those of proteins that they give.

_MSSTATS_PROTEINS = ("ProteinName", "Protein")
_MSSTATS_PEPTIDES = ("PeptideSequence", "PeptideModifiedSequence")
_MSSTATS_RUNS = ("originalRUN", "Run", "FileName", "Reference")
_MSSTATS_DESIGN = (
    "Condition",
    "BioReplicate",
    "GROUP",
    "SUBJECT",
    "Fraction",
    "Mixture",
    "TechRepMixture",
)
_IONS, _LABELS = ("FragmentIon", "ProductCharge"), ("IsotopeLabelType", "LABEL")
_SKYLINE_GENES = ("Protein Gene", "Gene")
_SKYLINE_FIELDS = ("Protein Accession", *_SKYLINE_GENES, "Protein Description")


def _msstats(scan: Scan) -> Long | None:
    header = scan.header_with(
        _MSSTATS_PROTEINS,
        _MSSTATS_RUNS,
        (*_MSSTATS_PEPTIDES, "FEATURE", "LogIntensities", "BioReplicate"),
    )
    if header is None:
        return None
    protein = next(filter(header.has, _MSSTATS_PROTEINS))
    # A heavy peptide is a standard that was spiked in, and so a feature of its own.
    label = header.find(*_LABELS)
    report = by_level(
        header,
        _msstats_levels(header, protein, label),
        header.find_all(*_MSSTATS_RUNS)[:1] + header.find_all("Channel"),
        header.find(protein),
        sample_fields=header.find_all(*_MSSTATS_DESIGN),
        label=label,
    )
    if report is not None:
        report.zero_is_gap = report.value in header.find_all("Intensity", "Area")
        if report.scale and not report.zero_is_gap:  # The other measures are logarithms.
            report.scale = "linear"
    return report


def _msstats_levels(header: Header, protein: str, label: int | None) -> list[Level]:
    """What the table lists comes first."""
    peptides = list(filter(header.has, _MSSTATS_PEPTIDES))
    charges = list(filter(header.has, ("PrecursorCharge", "Charge")))
    ions = list(filter(header.has, _IONS))
    own = ["FEATURE"] if header.has("FEATURE") else [*peptides[:1], *charges, *ions]
    if label is not None and len(header.distinct(label)) > 1:
        own.append(header.titles[label])
    if not own:
        return [Level("protein", [[protein]], ["LogIntensities", "Abundance", "Intensity"])]
    parts, measures = [protein, *own], ["Intensity", "Area", "ABUNDANCE"]
    if header.has("FEATURE") or not peptides:
        return [Level("precursor", [parts], measures, parts, groups={"protein": [protein]})]
    if not any(header.distinct(at) - {"NA"} for at in header.find_all(*ions)):
        return [_transitions(header, [protein, peptides[0], *charges], measures, _IONS)]
    precursors = _transitions(header, [protein, peptides[-1], *charges], measures[:2], _IONS)
    listed = Level("fragment", [parts], measures, parts)
    return [listed, precursors] if header.options.level or header.options.roll_up else [listed]


def _transitions(
    header: Header, parts: Sequence[str], measures: Sequence[str], summed: Sequence[str] = ()
) -> Level:
    """Precursors, named by their protein, peptide and charge, with MSstats' filters for Skyline."""
    return Level(
        "precursor",
        [[*parts, *[name for name in _LABELS if header.has(name)][:1]]],
        measures,
        [*parts, *_LABELS, *(name for name in _SKYLINE_FIELDS if name not in parts)],
        dict.fromkeys(("Detection Q Value", "annotation_QValue"), FDR),
        {"protein": parts[:1], "peptide": parts[1:2], "gene": _SKYLINE_GENES},
        summed,
        {
            parts[0]: lambda name: name == "Decoys",
            "Is Decoy": is_true,
            "Standard Type": lambda kind: kind.lower() == "irt",
            **({"Quantitative": lambda cell: cell.lower() == "false"} if summed else {}),
        },
        ["Truncated"] * bool(summed),
    )


MSSTATS = Format("msstats", "MSstats table", _msstats)


# --------------------------------------------------------------------------------------------------
# Skyline's reports, with a row for each replicate and transition, precursor, peptide or protein.
# Users choose their columns. The one that is made for MSstats is read above.

_SKYLINE_RUNS = ("Replicate Name", "Replicate", "File Name")
_SKYLINE_PROTEINS = ("Protein Name", "Protein", "Protein Accession")
_SKYLINE_PEPTIDES = (
    *("Peptide Modified Sequence", "Modified Sequence", "Peptide Modified Sequence Unimod Ids"),
    *("Peptide Modified Sequence Monoisotopic Masses", "Peptide", "Peptide Sequence"),
)
_SKYLINE_MOLECULES = ("Molecule Name", "Molecule")
_SKYLINE_TOTALS = ("Total Area Fragment", "Total Area MS1", "Total Area")
_SKYLINE_IONS = (*_IONS, "Product Mz", "Product Adduct", "Transition")
_SKYLINE_MEASURES = (*_SKYLINE_TOTALS, "Area", "Normalized Area", "Protein Abundance")
_MODIFICATION = re.compile(r"\[.*?\]|\(.*?\)|\{.*?\}")


def _skyline(scan: Scan) -> Long | None:
    options = scan.options
    names = (*_SKYLINE_PROTEINS, *_SKYLINE_PEPTIDES, *_SKYLINE_MOLECULES)
    header = scan.header_with(_SKYLINE_RUNS, names, _SKYLINE_MEASURES)
    if header is None or (options.sample_column and options.feature_column and not options.format):
        return None
    protein, peptide, molecule = (
        [name for name in columns if header.has(name)][:1]
        for columns in (_SKYLINE_PROTEINS, _SKYLINE_PEPTIDES, _SKYLINE_MOLECULES)
    )
    # Before Skyline had columns for molecules, they stood under Peptide, and their class under
    # Protein. A class is nothing to roll up to.
    if peptide and not _are_peptides(header.distinct(header.find_all(*peptide)[0])):
        molecule, peptide = molecule or peptide, []
    is_of_molecules = bool(molecule and not peptide)
    return by_level(
        header,
        _molecules(header, molecule) if is_of_molecules else _peptides(header, protein, peptide),
        header.find_all(*_SKYLINE_RUNS)[:1],
        None if is_of_molecules else header.find(*protein),
        sample_fields=header.find_all(*_MSSTATS_DESIGN, "Sample Type", "Batch Name"),
        label=header.find(*_LABELS),
        zero_is_gap=True,
    )


def _are_peptides(names: set[str]) -> bool:
    residues = (_MODIFICATION.sub("", name) for name in names)
    return 2 * sum(bool(re.fullmatch("[A-Z]{4,}", each)) for each in residues) > len(names)


def _peptides(header: Header, protein: list[str], peptide: list[str]) -> list[Level]:
    levels = [Level("protein", [protein], ["Protein Abundance"], _SKYLINE_FIELDS)]
    if not peptide:
        return levels
    parts = [*protein, *peptide]
    parts += [
        name for name in ("Precursor Charge", "Precursor Mz", "Precursor") if header.has(name)
    ][:1]
    sums = _transitions(header, parts, ["Area"], _SKYLINE_IONS)
    totals = _transitions(header, parts, _SKYLINE_TOTALS)
    peptides = totals._replace(
        name="peptide", features=[[*protein, *peptide]], measures=["Normalized Area"]
    )
    ions = list(filter(header.has, _SKYLINE_IONS))
    fragments = sums._replace(
        name="fragment", features=[[*sums.features[0], *ions]], groups={}, summed=()
    )
    levels += [totals, sums, peptides, *[fragments] * bool(ions and header.options.level)]
    return levels if protein else [level._replace(groups={}) for level in levels]


def _molecules(header: Header, molecule: list[str]) -> list[Level]:
    """A molecule's area is that of all its adducts and transitions."""
    adducts = ("Precursor Adduct", "Precursor Charge", "Precursor Mz")
    lists = ("Molecule List Name", "Molecule List", "Molecule Formula", *_SKYLINE_PROTEINS)
    sums = _transitions(header, molecule, ["Area"], (*adducts, *_SKYLINE_IONS))
    sums = sums._replace(name="molecule", fields=lists, groups={})
    return [
        sums._replace(measures=_SKYLINE_TOTALS, summed=adducts, left_out={}, unmeasured=()),
        sums,
        Level("molecule", [molecule], ["Normalized Area"], lists),
    ]


SKYLINE = Format("skyline", "Skyline report", _skyline)


# --------------------------------------------------------------------------------------------------
# mzTab 1.0 and mzTab-M: a keyword begins each line, and tells which section it belongs to.

# For each level: the keywords of its header and its rows, and the ways to name a row.
_MZTAB_LEVELS = {
    "protein": ("PRH", "PRT", [["accession"]]),
    "peptide": ("PEH", "PEP", [["sequence", "modifications", "charge"]]),
    "molecule": ("SMH", "SML", [["SML_ID"], ["identifier"]]),
    "feature": ("SFH", "SMF", [["SMF_ID"]]),
}
_ABUNDANCE = re.compile(
    r"(?:protein_|peptide_|smallmolecule_)?abundance_((assay|study_variable)\[\d+\])"
)


def _mztab(scan: Scan) -> Section | None:
    if not any(row.cell(1).lower() == "mztab-version" for row in scan.source.head[:100]):
        return None
    wanted = {"MTD", *(keyword for level in _MZTAB_LEVELS.values() for keyword in level[:2])}
    lines: dict[str, list[Row]] = {keyword: [] for keyword in wanted}
    for row in scan.source.rows():
        if row.first in wanted:
            lines[row.first].append(row)
    headers = {
        level: Header(scan.excerpt(lines[head][:1] + lines[body]), 0, may_lack_corner=False)
        for level, (head, body, _) in _MZTAB_LEVELS.items()
        if lines[head] and lines[body] and any(map(_ABUNDANCE.match, lines[head][0].cells))
    }
    if not headers:
        raise ValueError(
            f"{scan.source.path.name} is an mzTab file with identifications only, and no column "
            "of abundances. Export the quantification."
        )
    level = pick(next(iter(headers.values())), list(headers), "level")
    header, metadata = headers[level], {row.cell(1): row.cell(2) for row in lines["MTD"]}
    names = _sample_names(metadata)
    found = {at: m for at, title in enumerate(header.titles) if (m := _ABUNDANCE.fullmatch(title))}
    measures = {
        kind: Measure(samples)
        for kind in ("assay", "study_variable")
        if (samples := {at: names.get(m[1], m[1]) for at, m in found.items() if m[2] == kind})
    }
    parts = next((p for way in _MZTAB_LEVELS[level][2] if (p := header.find_all(*way))), [])
    # The standard keeps zero, a measured absence, apart from null.
    matrix = by_measure(
        header,
        measures,
        parts,
        scale_of=None,  # The unit is the producer's choice.
        zero_is_gap=False,
        proteins=header.find("accession"),
    )
    assert matrix is not None
    matrix.level = level
    matrix.notes.append(f"level {level!r}, of {', '.join(map(repr, headers))}")
    return Section(matrix, _study_variables(metadata, names), {})


def _study_variables(
    metadata: Mapping[str, str], names: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    return {
        names.get(assay, assay): {"study_variable": names.get(variable, variable)}
        for key, value in metadata.items()
        if (variable := key.removesuffix("-assay_refs")) != key
        for assay in re.findall(r"assay\[\d+\]", value)
    }


def _sample_names(metadata: Mapping[str, str]) -> dict[str, str]:
    """Of assays and study variables: their own, or else those of their runs and labels."""
    names: dict[str, str] = {}
    for kind in ("assay", "study_variable"):
        keys = {key.split("-")[0] for key in metadata if key.startswith(f"{kind}[")}
        own = {key: metadata.get(key) or metadata.get(f"{key}-description") for key in keys}
        runs = {key: metadata.get(f"{metadata.get(f'{key}-ms_run_ref')}-location") for key in keys}
        files = {key: PureWindowsPath(unquote(run or "")).stem for key, run in runs.items()}
        # A parameter is "[ontology, accession, name, value]".
        reagents = {
            key: metadata.get(f"{key}-quantification_reagent", ",,").split(",") for key in keys
        }
        labelled = {
            key: f"{files[key]} {''.join(reagents[key][2:3]).strip()}".strip() for key in keys
        }
        for candidate in (own, files, labelled):
            if all(candidate.values()) and len(set(candidate.values())) == len(keys):
                names |= {key: str(name) for key, name in candidate.items()}
                break
    return names


MZTAB = Format("mztab", "mzTab", _mztab)

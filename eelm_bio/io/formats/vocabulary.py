"""What the names in a plain table suggest."""

import re
from collections import Counter
from collections.abc import Sequence

from eelm_bio.io.text.cells import stem


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A name made of these words alone describes features. Numbered names ("RT_1") are samples.
_OF_FEATURES = _set("""
    aa aas abs accession acc adj adjusted alignment amino acids annotation ave aveexpr average avg
    base basemean biotype bp build calc change charge chr chrom chromosome class cluster code
    comment comments compound confidence content coord coordinate count counts coverage cv da
    description desc effective end ensembl entrez entrezgene entrezid error exact exon expr fc fdr
    feature features fold foldchange formula gc gene geneid genes genomic gi gorder gweight hgnc id
    identifier ids in index k kda kegg len length lfc lfcse ll locus locuslink log log2 log10 logcpm
    logfc m mapinfo mass matched max mean median metabolite mgi min minutes missing mol molecular
    monoisotopic ms mw mz n name names ncbi neutral no note notes nr num number of omim order p
    padj pep peptide peptides percent pi pos position ppm precursor probability probe probeid
    probeset protein proteins proteotypic psm psms pubchem pval pvalue q qval qvalue rank razor ref
    refseq retention ri row rsd rt score sd se sec sem sequence sequences sequest set site size
    spectra spectral start stat std stdev stop strand sum symbol tax taxid taxon taxonomy time to
    total transcript tss unigene uniprot unique unnamed val value variance weight width z
""")
# Alone, these can be initials, a tissue or a time point, as can any that is two letters long.
_MAYBE_A_SAMPLE = _set("b base end f max min pos ref sem set site start std stop t")
_NEVER_A_SAMPLE = re.compile(
    r"entrez|\bids?$|\b([pq] ?val(ue)?s?\d*|p ?adj|fdr|log ?2? ?fc|log2 ?fold)\b"
    r"|\b(detection( p)?|det ?p)( ?\d+)?$"
)
_COUNTED = re.compile(
    r"\b((spectral|peptide|psm) counts?|(unique|razor) peptides|(nr|number) of)\b"
)

_SUMMARIES = _set("average avg difference fc fold max mean median min ratio stdev sum variance")
_SPREADS = _set("cv rsd sd se sem std")
_MEASURES = _set("""
    abundance area beta conc concentration count counts coverage cpm expression fpkm height ibaq
    imputed intensity lfq ln log log10 log2 methylated norm normalised normalized peptides npx psms
    quantity raw rpkm rt scaled score signal tpm unmethylated unshared value zscore
""")

_SAMPLES = _set("animal donor file filename mouse participant patient run sample samples subject")
_TRAITS = _set("age batch bmi diagnosis gender outcome phenotype sex survival")
_OF_SAMPLES = (_SAMPLES | _TRAITS) | _set("""
    case class classes cluster cohort condition day days diet disease dose event factor genotype
    grade group groups height id index injection label labels name number order plate replicate
    response stage status subtype target time timepoint tissue treatment type unit units weight
    years
""")
_CLASSES = _set("class cohort condition disease genotype group label status subtype treatment type")
_KINDS_OF_FEATURE = _set("""
    accession analyte compound cpg feature gene genes hugo lipid metabolite peptide probe protein
    proteins symbol transcript
""")
_FEATURE_ID = re.compile(
    r"ENS[A-Z]*\d{6,}.*|cg\d{8}.*|.*_at|ILMN_\d+|(HMDB|OID)\d+|seq\.\d+\.\d+"
    r"|[OPQ]\d[A-Z\d]{3}\d([-;].*)?|sp\|.*"
    r"|(?i:(gene|protein|peptide|probe|feature|metabolite|compound)[ _.]?\d+)"
)
_SAMPLE_ID = re.compile(
    r"(?i)GSM\d+.*|TCGA[-.].*|[SE]RR\d+|.*\.(raw|mzml|cel)"
    r"|(sample|patient|subject|ctr?l|control|trt|treated|case|wt|ko|qc|blank)[ _.-]?\d+.*"
)
# Samples that may well look unlike the others.
_REFERENCES = re.compile(r"blank|buffer|control|ctrl|empty|igg|input|mock|neg|pool|qc|water")


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("MaxLFQ", "LFQ"))
    return re.findall(r"[^\W_]+", spaced.lower())


def outside_series(names: Sequence[str]) -> list[int]:
    """The positions of the names that belong to no numbered series."""
    stems = [stem(name) for name in names]
    counts = Counter(stems)
    return [at for at, own in enumerate(stems) if counts[own] == 1]


def is_ambiguous(name: str) -> bool:
    """Whether this can name a sample as well as an annotation: "MW", "SD", "End"."""
    word = name.lower()
    return word in _MAYBE_A_SAMPLE or (len(word) <= 2 and word in _OF_FEATURES and word != "id")


def names_annotation(name: str) -> bool:
    """Whether a column of this name describes features: "Entrez ID", "# Peptides", "m/z"."""
    parts = words(name)
    known = bool(parts) and (_OF_FEATURES.issuperset(parts) or "".join(parts) in _OF_FEATURES)
    sure = name == "#" or never_names_a_sample(name) or _COUNTED.search(" ".join(parts))
    return bool(sure or (known and not is_ambiguous(name)))


def never_names_a_sample(name: str) -> bool:
    return _NEVER_A_SAMPLE.search(" ".join(words(name))) is not None


def names_summary(name: str) -> bool:
    """Such as "mean of controls" or "ratio KO/WT", but not "10 min" or "2 fold"."""
    return not _SUMMARIES.isdisjoint(words(re.sub(r"(?i)\d[\W_]*(min|fold)", "", name)))


def names_spread(name: str) -> bool:
    return not _SPREADS.isdisjoint(words(name))


def split_measure(name: str) -> tuple[str, str]:
    """The words that name a measure, and the rest: "area" and "qc 1" for "QC_1 Area"."""
    parts = words(name)
    measure = [word for word in parts if word in _MEASURES]
    return " ".join(measure), " ".join(word for word in parts if word not in _MEASURES)


def names_measure(name: str) -> bool:
    return split_measure(name)[0] not in ("", "rt", "score") and not never_names_a_sample(name)


def names_reference(name: str) -> bool:
    """Whether a column of this name is a control sample: "Blank", "QC pool"."""
    return any(_REFERENCES.match(word) for word in words(name))


def names_sample_field(name: str) -> bool:
    """Whether a row or column of this name describes samples: "batch", "Patient ID"."""
    return bool(words(name)) and _OF_SAMPLES.issuperset(words(name))


def names_classes(name: str) -> bool:
    """Whether a column of this name may sort samples into classes: "Group", "Disease status"."""
    return names_sample_field(name) and not _CLASSES.isdisjoint(words(name))


def names_trait(name: str) -> bool:
    """Whether only a sample can have this: "Age at entry", "days on diet"."""
    return not (_TRAITS | {"days", "years"}).isdisjoint(words(name))


def names_samples(name: str) -> bool:
    """Whether a column of this name holds the samples' names: "Sample", "Patient ID"."""
    parts = set(words(re.sub("(?i)(id|name)$", r" \1", name))) - {"id", "name", "no", "number"}
    return bool(parts) and parts <= _SAMPLES


def names_features(name: str) -> bool:
    return name == "ID_REF" or not _KINDS_OF_FEATURE.isdisjoint(words(name))


def are_feature_ids(names: Sequence[str]) -> bool:
    return 2 * sum(map(bool, map(_FEATURE_ID.fullmatch, names[:100]))) > len(names[:100])


def are_sample_ids(names: Sequence[str]) -> bool:
    return 2 * sum(map(bool, map(_SAMPLE_ID.fullmatch, names[:100]))) > len(names[:100])

"""The known formats, by field. A new one is a section in its field's module, and an entry here."""

from eelm_bio._runtime.messages import check_choice, listing, option
from eelm_bio.io.text.options import squashed
from eelm_bio.io.text.rows import Source
from eelm_bio.io.text.sources import Book

from .affinity import ADAT, OLINK_LONG, OLINK_WIDE
from .arrays import GCT, GEO, ILLUMINA, MAGETAB, PCL, RES, SOFT
from .metabolomics import (
    COMPOUND_DISCOVERER,
    MAF,
    METABOANALYST,
    METABOLON,
    MSDIAL,
    MWTAB,
    MZMINE,
    XCMS,
)
from .plain import CORNERS, LONG, TABLE
from .proteomics import (
    DIANN_MATRIX,
    DIANN_REPORT,
    DISCOVERER,
    FLASHLFQ,
    FRAGPIPE,
    MAXQUANT,
    MSSTATS,
    MZTAB,
    PERSEUS,
    PROGENESIS,
    SAGE,
    SKYLINE,
    SPECTRONAUT_PIVOT,
    SPECTRONAUT_REPORT,
    TMT_INTEGRATOR,
)
from .scan import Format, Recognised, Scan

# The first that recognises a table reads it: those with lines of their own, then long tables,
# then those that are known by their columns. Perseus keeps the columns of any engine.
_IN_ORDER = (
    *(GCT, SOFT, GEO, ADAT, MZTAB, MWTAB, PROGENESIS, RES),
    *(DIANN_REPORT, SPECTRONAUT_REPORT, MSSTATS, SKYLINE, OLINK_LONG, LONG),
    *(PERSEUS, MAXQUANT, DIANN_MATRIX, SPECTRONAUT_PIVOT, TMT_INTEGRATOR, FRAGPIPE, DISCOVERER),
    *(OLINK_WIDE, MSDIAL, MZMINE, XCMS, SAGE, FLASHLFQ, COMPOUND_DISCOVERER),
    *(METABOLON, MAF, MAGETAB, ILLUMINA, PCL, METABOANALYST, TABLE),
)
FORMATS = {format.name: format for format in _IN_ORDER}


def main_sheet(book: Book) -> Source:
    named = (squashed(name) for format in FORMATS.values() for name in format.sheets)
    own = [sheet for name in named for sheet in book.offered if name in squashed(sheet)]
    return book.filled(own[:1])[0] if own else book.main_sheet()


def recognise(scan: Scan) -> tuple[Format, Recognised]:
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
        f"{scan.source.path.name} lacks the columns of {option('format', wanted)}. It has "
        f"{listing(scan.header.titles, 12)}."
    )

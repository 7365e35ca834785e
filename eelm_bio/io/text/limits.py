"""The largest input that is read. Free memory is checked besides."""

from pathlib import Path

ROWS = 10_000_000
LINES = 1_000_000_000  # A long table has one for each cell.
COLUMNS = 2_000_000
LINE_BYTES = 64_000_000
TEXT_BYTES = 50_000_000_000
WORKBOOK_BYTES = 4_000_000_000
SAMPLE_SHEET_BYTES = 200_000_000

# Excel's own: a worksheet's size, and the characters in a cell and in a worksheet's title.
SHEET_ROWS, SHEET_COLUMNS, LONGEST_CELL, LONGEST_TITLE = 1_048_576, 16_384, 32_767, 31

# Measurements shrink 2 to 100 times when compressed.
EXPANSION = 500
_ANY_EXPANSION_BYTES = 50_000_000


def check(path: Path, amount: float, limit: int, unit: str) -> None:
    if amount > limit:
        raise ValueError(
            f"{path.name} is past the limit of {limit:,} {unit}. "
            "Check that it is the right file; save a larger matrix as h5ad or zarr."
        )


def check_expansion(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(_ANY_EXPANSION_BYTES, EXPANSION * packed):
        raise ValueError(
            f"{path.name} unpacks to more than the limit of {EXPANSION} times its size. "
            "If you trust it, unpack it first, or save it again as plain text."
        )

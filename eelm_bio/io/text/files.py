"""What a file's name says about it."""

import bz2
import gzip
import lzma
import os
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]

COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
STORES = (".h5ad", ".zarr")
R_FILES = (".rds", ".rdata", ".rda")
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
PARQUET = ".parquet"
TEXT_TABLES = (".csv", ".tsv", ".txt", ".tab", ".gct", ".pcl", ".cdt", ".res", ".adat")


def compression(path: Path) -> Any:
    """The standard library's module for the file's compression, or None."""
    return COMPRESSIONS.get(path.suffix.lower())


def uncompressed(path: Path) -> Path:
    return path.with_suffix("") if compression(path) else path


def ending(path: Path) -> str:
    """The format's ending in lower case: ".csv" for "Data.CSV.gz"."""
    found = uncompressed(path).suffix.lower()
    if compression(path) and found in (*STORES, *R_FILES, *WORKBOOKS, PARQUET):
        raise ValueError(f"{path.name}: only text tables can be {path.suffix}. Use plain {found}.")
    return found

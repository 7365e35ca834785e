"""Which paths can be read and written, and which files an output consists of."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from eelm_bio._runtime.messages import listing, option

from .text.files import PARQUET, TEXT_TABLES, PathLike, uncompressed
from .text.files import R_FILES as R_FILES
from .text.files import STORES as STORES
from .text.files import ending as ending

WRITABLE = (*STORES, *TEXT_TABLES, ".xlsx", PARQUET, *R_FILES)


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def existing(path: PathLike) -> Path:
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Check the name and the folder.")
    return path


def fingerprint(path: Path) -> str:
    """Recognises a file again, without holding its path."""
    status = path.stat()
    return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def check_ending(path: Path, endings: Iterable[str] = WRITABLE) -> str:
    if (found := ending(path)) not in endings:
        raise ValueError(
            f"Cannot write {path.name}: its ending must be one of {listing(endings, 20)}."
        )
    return found


def check_target(path: Path) -> None:
    """Fail before the work, if writing would fail after it."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {folder}. Create it.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it is read-only. Choose another place.")
    if path.is_dir() and not (
        ending(path) == ".zarr" and (is_zarr(path) or not any(path.iterdir()))
    ):
        raise FileExistsError(f"Cannot write {path}: it is a folder with other things in it.")


def was_read(path: Path, source: str) -> bool:
    """`source` is the fingerprint of the table that was read."""
    return path.exists() and fingerprint(path) == source


def check_replaceable(path: Path, source: str, overwrite: bool | None) -> None:
    remedy = f"Choose another name, or pass {option('overwrite', True)}."
    if overwrite is False and path.exists():
        raise FileExistsError(f"{path} exists. {remedy}")
    if overwrite is None and was_read(path, source):
        raise FileExistsError(f"{path} is the table that was read. {remedy}")


def files_of(path: Path, layers: Iterable[str]) -> list[Path]:
    """A text table has a file for each further layer: "out.csv" has "out.eelm_mask.csv"."""
    if ending(path) not in (*TEXT_TABLES, PARQUET):
        return [path]
    plain = uncompressed(path)
    kind = ".tsv" if ending(path) in (".gct", ".pcl", ".cdt", ".res", ".adat") else plain.suffix
    packed = path.name[len(plain.name) :]
    return [path, *(path.with_name(f"{plain.stem}.{layer}{kind}{packed}") for layer in layers)]


def namesakes(path: Path) -> list[Path]:
    """Other tables whose further layers have the same files, as "out.gct" and "out.tsv" have."""
    if not (sides := files_of(path, ["layer"])[1:]):
        return []
    found = []
    for other in sorted(path.parent.glob(f"{glob.escape(uncompressed(path).stem)}.*")):
        is_table = uncompressed(other).suffix.lower() in TEXT_TABLES and other.is_file()
        if is_table and files_of(other, ["layer"])[1:] == sides:
            found.append(other)
    return [other for other in found if not (path.exists() and other.samefile(path))]

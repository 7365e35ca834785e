"""R's own files: `.rds`, `.RData` and `.rda`."""

import gzip
from os import SEEK_END, PathLike
from pathlib import Path

import numpy as np
from anndata import AnnData

from eelm_bio._runtime.atomic import replacing
from eelm_bio._runtime.messages import option

from ._containers import BIOCONDUCTOR, ORIGIN, assemble, origin_of, to_anndata
from ._session import call


def read_r(path: str | PathLike[str], *, name: str | None = None) -> AnnData:
    """Read a matrix, data frame, ExpressionSet or SummarizedExperiment from an R file.

    R itself reads the file, and R's formats can carry code. Open only files that you trust.

    Parameters
    ----------
    path
        A `.rds`, `.RData` or `.rda` file.
    name
        The object to read, if the file holds several data sets.

    Returns
    -------
    AnnData
        As from :func:`to_anndata`.
    """
    file = Path(path).resolve(strict=True)
    try:
        r_object, names = call("read_object", str(file), name, option("name"))
    except ValueError as error:
        raise ValueError(f"Cannot read {path}. {error}") from None
    adata = to_anndata(r_object)
    if len(names) and names[0]:
        adata.uns[ORIGIN]["name"] = names[0]
    return adata


def write_r(adata: AnnData, path: str | PathLike[str], *, layer: str | None = None) -> None:
    """Write an AnnData to an R file, as the class that it was read from or an ExpressionSet.

    A matrix or data frame that has gained annotations which it cannot hold becomes
    an ExpressionSet too.

    Parameters
    ----------
    adata
        Samples by features.
    path
        A `.rds`, `.RData` or `.rda` file. It appears whole or not at all.
    layer
        The layer that stands in for `X`, such as `"eelm"`. A SummarizedExperiment keeps all its
        assays in their order.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".rds", ".rdata", ".rda"):
        raise ValueError(f"Cannot write {path}: an R file's name ends in .rds, .RData or .rda.")
    origin = origin_of(adata)
    kind = origin.get("kind", "ExpressionSet")
    homeless = set(adata.var)
    if kind == "data.frame":  # New columns of numbers would pass for samples.
        homeless = set(adata.var.select_dtypes("number")) - set(
            np.ravel(origin["about"]["columns"])
        )
    if kind not in BIOCONDUCTOR and {*adata.obs, *homeless} - {f"{layer}_n_filled"}:
        kind = "ExpressionSet"
    container = assemble(adata, kind, layer)
    name = origin.get("name", Path(path).stem)
    with replacing(path) as draft:
        try:
            call("write_object", container, str(draft), suffix != ".rds", name)
            # R overlooks a disk that fills as it closes the file, so read it to its checksum.
            with gzip.open(draft) as file:
                if not file.seek(0, SEEK_END):
                    raise EOFError("the file is empty")
        except (ValueError, EOFError, OSError) as error:
            raise OSError(
                f"Cannot write {path} ({error}). Is the disk full? Nothing was changed."
            ) from None

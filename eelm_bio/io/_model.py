"""`io.save_model` and `io.load_model`: a trained classifier as a file that can be shared."""

import os
from collections.abc import Mapping

from anndata import AnnData

from eelm_bio._core.classify import ClassifierModel, load, save
from eelm_bio._runtime.messages import listing, term


def save_model(
    adata: AnnData | ClassifierModel, path: str | os.PathLike[str], *, key: str = "aslfn"
) -> None:
    """Save a trained classifier as versioned HDF5.

    The file holds plain arrays, with no pickle and no sample's values or name. It appears whole
    or not at all.

    Parameters
    ----------
    adata
        An AnnData that :func:`eelm_bio.tl.aslfn_classify` has run on, or a model.
    path
        The file to write, such as ``"model.h5"``.
    key
        The `key_added` that the model was trained with.
    """
    check_model_name(path)
    save(as_model(adata, key), path)


def check_model_name(path: str | os.PathLike[str]) -> None:
    if str(path).lower().endswith(".h5ad"):
        raise ValueError(f"{path} is the name of a data file. End a model's name in .h5.")


def load_model(path: str | os.PathLike[str]) -> ClassifierModel:
    """Read a file that :func:`save_model` wrote, in this or any earlier release.

    Parameters
    ----------
    path
        The saved model. Reading it runs no code from the file.

    Returns
    -------
    A model for :func:`eelm_bio.tl.aslfn_predict`, with the attributes ``classes`` and ``features``.
    """
    return load(path)


def as_model(
    source: AnnData | ClassifierModel | str | os.PathLike[str], key: str
) -> ClassifierModel:
    if isinstance(source, ClassifierModel):
        return source
    if isinstance(source, str | os.PathLike):
        return load(source)
    if not isinstance(source, AnnData):
        raise TypeError(
            f"Expected a classified AnnData or the path of a model, not {type(source).__name__}."
        )
    trained = [k for k, v in source.uns.items() if isinstance(v, Mapping) and "model" in v]
    if key not in trained:
        raise ValueError(
            f"uns[{key!r}] holds no model. Run {term('tl.aslfn_classify')} first"
            + (f", or name one of these keys: {listing(trained)}." if trained else ".")
        )
    return ClassifierModel.from_arrays(source.uns[key]["model"], f"The model in uns[{key!r}]")

"""The embedded R, and calls to the R code in this folder."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from eelm_bio._runtime.messages import warn

_SCRIPTS = ("containers.R", "marks.R", "session.R", "convert.R")


@cache
def rinterface() -> Any:
    """rpy2's low-level interface, on which the user's converters have no effect."""
    library_path = os.environ.get("LD_LIBRARY_PATH")
    try:
        import rpy2.rinterface
        import rpy2.robjects
    except Exception as error:  # Without a fitting R, rpy2 raises errors of several kinds.
        raise ImportError(
            f"R objects and files need R and rpy2, which did not start ({error}). Install R, so "
            "that `R RHOME` works, then run: pip install rpy2. With an R older than 4.5, run: "
            "pip install rpy2 'rpy2-rinterface<3.6.6'."
        ) from error
    finally:
        # rpy2 adds R's system folders. A child Python, such as a Dask worker, would load the
        # system's libpython from there in place of its own.
        os.environ.pop("LD_LIBRARY_PATH", None)
        if library_path is not None:
            os.environ["LD_LIBRARY_PATH"] = library_path
    return rpy2.rinterface


@cache
def _attempt() -> Any:
    base = rinterface().baseenv
    scope = base["new.env"](parent=base)
    # S4 files each class under a package, and would make up one that it later fails to load.
    scope[".packageName"] = ".GlobalEnv"
    for script in _SCRIPTS:
        base["sys.source"](str(Path(__file__).with_name(script)), scope)
    scope["register_methods"]()
    return scope["attempt"]


def call(function: str, *arguments: Any, quiet: bool = False) -> Any:
    """Call one of our R functions. Its error becomes a ValueError and its warnings Python's."""
    ri = rinterface()
    given = [ri.NULL if argument is None else argument for argument in arguments]
    value, errors, warnings = _attempt()(function, *given)
    for message in errors:
        raise ValueError(" ".join([message, *warnings]))
    for message in () if quiet else warnings:
        warn(message)
    return value


def check_r_object(r_object: object) -> None:
    ri = rinterface()
    if not isinstance(r_object, ri.SexpS4 | ri.SexpVector) or isinstance(
        r_object, ri.LangSexpVector
    ):
        raise TypeError(
            "Expected an R matrix, data frame, ExpressionSet or SummarizedExperiment from rpy2, "
            f"not {type(r_object).__name__}. If a converter of rpy2 made that of it, fetch the "
            "object outside the converter's context."
        )


def for_user(r_object: Any) -> Any:
    """The object as `rpy2.robjects` presents it."""
    from rpy2.robjects import default_converter

    with default_converter.context():
        return default_converter.rpy2py(r_object)

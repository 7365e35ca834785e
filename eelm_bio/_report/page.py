"""What every HTML page shares: its path, its templates and scripts, and its sources."""

import base64
import datetime
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from eelm_bio._runtime.atomic import replacing
from eelm_bio._runtime.messages import option
from eelm_bio._version import __version__

Files = Mapping[str, str | os.PathLike[str]]

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("vendor/dataTables.min.js", "vendor/d3.min.js", "vendor/plot.umd.min.js", "explore.js")
_NO_NUMBER = "\N{EN DASH}"


def check_report(path: str | os.PathLike[str] | None, files: Files | None) -> None:
    """Refuse before the long work. The ending keeps a slip from overwriting the data."""
    if files is not None and not (
        isinstance(files, Mapping) and all(isinstance(f, str | os.PathLike) for f in files.values())
    ):
        raise TypeError(
            f"{option('files')} must give each file's role and name, such as "
            "{'Results': 'results.xlsx'}."
        )
    if path is None:
        return
    target = Path(path)
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise ValueError(f"Cannot write the report to {path}. Name a file that ends in .html.")
    if not target.resolve().parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {path}: there is no folder {target.parent}. Create it first."
        )


def write_page(
    template: str, path: str | os.PathLike[str], /, files: Files, **context: Any
) -> None:
    """Fill one of `templates/`, which escapes all text, and write it whole or not at all.

    A page is sent to others, so it names its `files` without their folders.
    """
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {each.__name__: each for each in (number, percent, effect, pvalue)}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    scripts = [(_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS]
    page = environment.get_template(template).render(
        version=__version__,
        made=datetime.datetime.now().astimezone(),
        files={str(role): PurePath(file).name for role, file in files.items()},
        scripts={_digest(script): script for script in scripts},
        licences=(_TEMPLATES / "vendor/LICENSES.txt").read_text(encoding="utf-8"),
        **context,
    )
    with replacing(path) as draft:
        draft.write_text(page.lstrip(), encoding="utf-8", errors="replace")


def _digest(script: str) -> str:
    """By which the page's policy lets a browser run this script and no other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def number(value: float | None, spec: str = ",") -> str:
    """As `format`, with a true minus sign, and a dash for NaN."""
    if value is None or value != value:
        return _NO_NUMBER
    text = format(value, spec).replace("inf", "\N{INFINITY}")
    return "\N{MINUS SIGN}" + text[1:] if text.startswith("-") else text


def percent(share: float | None, digits: int = 0) -> str:
    return number(share, f".{digits}%")


def effect(value: float) -> str:
    """Two decimals, unless that would hide the size of a slope per year or per gram."""
    return number(value, ".2f" if value == 0 or abs(value) >= 0.1 else "#.2g")


def pvalue(value: float | None) -> str:
    """Two significant digits, with an exponent where the zeros would be hard to count."""
    return number(value, ".1e" if value is not None and value < 0.001 else "#.2g")

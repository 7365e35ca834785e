"""What every HTML page shares: its path, its template and its embedded pictures."""

import base64
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from eelm_bio._runtime.atomic import replacing
from eelm_bio._version import __version__

FULL, HALF = 7.6, 3.8  # Inches: the width of a page's text, and of one of a pair of figures.
_DOTS_PER_INCH = 180  # Sharp in print and on dense screens.
_COMPRESSION, _NEARLY_WHITE = 3, 252
_LOOK: Any = {
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.linewidth": 0.6,
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), "#566170"),
}
_NO_NUMBER = "\N{EN DASH}"


def check_report_path(path: str | os.PathLike[str]) -> None:
    """Refuse a path before the long work. The ending keeps a slip from overwriting the data."""
    target = Path(path)
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise ValueError(f"Cannot write the report to {path}. Name a file that ends in .html.")
    if not target.resolve().parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {path}: there is no folder {target.parent}. Create it first."
        )


def write_page(template: str, path: str | os.PathLike[str], /, **context: Any) -> None:
    """Fill one of `templates/`, which escapes all text, and write it whole or not at all."""
    import jinja2

    check_report_path(path)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {each.__name__: each for each in (number, percent, effect, pvalue)}
    page = environment.get_template(template).render(version=__version__, **context)
    with replacing(path) as draft:
        draft.write_text(page.lstrip(), encoding="utf-8", errors="replace")


def picture(size: tuple[float, float], draw: Callable[..., Any], /, *args: Any, **kw: Any) -> str:
    """`draw(ax, ...)` as a data address. It goes past pyplot, so no window or backend is involved.

    `size` is in inches.
    """
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # A page looks the same whatever the user's own style.
        matplotlib.rcParams.update(_LOOK)
        canvas = FigureCanvasAgg(Figure(size, _DOTS_PER_INCH, layout="constrained"))
        draw(canvas.figure.subplots(), *args, **kw)
        canvas.draw()  # savefig would draw twice.
    shaded = any(ax.images or ax.child_axes for ax in canvas.figure.axes)
    png = _png(canvas.buffer_rgba(), shaded)
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _png(pixels: Any, shaded: bool) -> bytes:
    """Unless shades carry values, a palette does: it is quicker, and a third of the size."""
    from PIL import Image

    image, file = Image.fromarray(np.asarray(pixels)).convert("RGB"), io.BytesIO()
    if not shaded:
        image = image.quantize(method=Image.Quantize.FASTOCTREE)
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        palette[palette.min(axis=1) >= _NEARLY_WHITE] = 255  # Averaging greys the background.
        image.putpalette(palette.ravel().tolist())
    image.save(file, "png", compress_level=_COMPRESSION)
    return file.getvalue()


def number(value: float | None, spec: str = ",") -> str:
    """As `format`, with a true minus sign, and a dash for NaN."""
    if value is None or value != value:
        return _NO_NUMBER
    text = format(value, spec)
    return "\N{MINUS SIGN}" + text[1:] if text.startswith("-") else text


def percent(share: float | None, digits: int = 0) -> str:
    return number(share, f".{digits}%")


def effect(value: float) -> str:
    """Two decimals, unless that would hide the size of a slope per year or per gram."""
    return number(value, ".2f" if value == 0 or abs(value) >= 0.1 else "#.2g")


def pvalue(value: float | None) -> str:
    """Two significant digits, with an exponent where the zeros would be hard to count."""
    return number(value, ".1e" if value is not None and value < 0.001 else "#.2g")

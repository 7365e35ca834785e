"""R's `poly`, `ns` and `bs`, with the same columns and not only the same span."""

from typing import Any

import numpy as np

from eelm_bio._core.arrays import Floats

from .syntax import FormulaError


def poly(x: Floats, degree: Any = 1, *, raw: Any = False) -> Floats:
    powers = np.arange(_count(degree, "degree", 1, len(x)) + 1)
    if raw:
        return x[:, None] ** powers[1:]
    if (distinct := len(np.unique(x))) < len(powers):
        raise FormulaError(f"The degree must be less than the {distinct} different values.")
    basis, triangle = np.linalg.qr(((x - x.mean()) / x.std())[:, None] ** powers)
    basis *= np.sign(np.diag(triangle))
    # Equal values get equal rows, which rounding would not leave them.
    _, first, which = np.unique(x, return_index=True, return_inverse=True)
    return basis[first[which], 1:]


def bs(
    x: Floats,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    Boundary_knots: Any = None,
) -> Floats:
    degree = _count(degree, "degree", 1, len(x))
    splines, _ = _b_splines(x, df, degree + bool(intercept), knots, Boundary_knots, degree)
    return splines(x)[:, 0 if intercept else 1 :]


def ns(
    x: Floats, df: Any = None, knots: Any = None, intercept: Any = False, Boundary_knots: Any = None
) -> Floats:
    """The cubic splines that have no curvature at the ends, and go on straight beyond them."""
    splines, ends = _b_splines(x, df, 1 + bool(intercept), knots, Boundary_knots, 3)
    kept, inside = slice(0 if intercept else 1, None), x.clip(*ends)
    basis = splines(inside) + (x - inside)[:, None] * splines(inside, 1)
    straight = np.linalg.qr(splines(ends, 2)[:, kept].T, "complete")[0][:, 2:]
    return np.einsum("ij,jk->ik", basis[:, kept], straight)


def _b_splines(
    x: Floats, df: Any, least_df: int, knots: Any, ends: Any, degree: int
) -> tuple[Any, Floats]:
    """Each degree of freedom above the least is a knot, at a quantile of `x`."""
    from scipy.interpolate import BSpline  # It is slow to import.

    ends = np.array([x.min(), x.max()]) if ends is None else np.sort(ends)
    if len(ends) != 2:
        raise FormulaError("Boundary.knots must be two numbers.")
    if knots is None:
        n_knots = 0 if df is None else _count(df, "df", least_df, len(x)) - least_df
        knots = np.quantile(x[x == x.clip(*ends)], np.linspace(0, 1, n_knots + 2)[1:-1])
    if not (ends[0] < ends[1] and np.all((ends[0] < knots) & (knots < ends[1]))):
        raise FormulaError(
            "A knot falls on or beyond an end of the values. Lower df, or give knots between "
            f"{ends[0]:g} and {ends[1]:g}."
        )
    knots = np.sort(np.append(np.repeat(ends, degree + 1), knots))
    return BSpline(knots, np.eye(len(knots) - degree - 1), degree), ends


def _count(given: Any, name: str, least: int, most: int) -> int:
    if np.size(given) != 1 or (count := np.ravel(given)[0]) not in range(least, most + 1):
        raise FormulaError(f"{name} must be one whole number, from {least} to {most}.")
    return int(count)

"""What a test's workbook says of itself, on its last sheet."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from eelm_bio._version import __version__

# In the order of a sheet's columns.
MEANINGS = {
    "effect": "The group minus the reference, the slope, or the distance from zero ({unit})",
    "pvalue": "The feature's own: two-sided, and before any adjustment",
    "qvalue": "Adjusted for the number of features in the contrast: the false discovery rate",
    "rank": "The order of the sheet: 1 is the strongest. The steps say what it goes by.",
    "effect_shrunk": "The effect, drawn towards what the other features show as far as its own "
    "values leave it uncertain",
    "ci_low": "The lower end of the effect's 95% interval",
    "ci_high": "Its upper end",
    "se": "The effect's standard error",
    "mean": "The feature's mean on the tested scale",
    "n_group": "Measured values in the group, or in all samples if there is no reference",
    "n_reference": "Measured values in the reference",
    "absent": "TRUE if one group has no value. That is often chance, so go by the q-value. The "
    "effect's size is then rough, and its interval is open at one end.",
}
_COUNTED = (
    "The number of {unit} that were rolled up into this row, counted over all samples. One alone "
    "may be a wrong identification, so the rank gives it less credit than several."
)
_IN_JOINT = {
    "effect": "That of the feature's largest contrast, which group and reference name ({unit}). "
    "It was chosen for its size, so it has no interval.",
    "pvalue": "For any change in any of the contrasts, before any adjustment",
    "qvalue": "Adjusted for the number of features: the false discovery rate",
    "n_group": "Measured values in all groups",
    "absent": "TRUE if some group has no value",
    "group": "The group, or the coefficient, of the largest contrast",
    "reference": "The group that it is compared with",
}
_VALUES = {
    "linear": ("values", "value, on the scale that it came on"),
    "log": ("log2 values", "value as its logarithm to base 2"),
    "counts": ("counts", "count"),
    "proportions": ("proportions", "proportion, as measured; the test used their log2 odds"),
}


def values_legend(settings: Mapping[str, Any], *, grouped: bool) -> tuple[str, str]:
    """The title of the sheet of values, and what it holds."""
    scale = settings.get("scale", "linear")
    title, what = _VALUES[scale]
    if settings.get("normalize"):
        title = f"normalised {title}"
        what += ", divided by its size factor" if scale == "counts" else ", less its loading"
    return title.capitalize(), (
        f"Each sample's {what}. {'The second row names its group. ' * grouped}An empty cell is a "
        "gap, or belongs to a feature that was left out. Nothing is filled in, and the effects of "
        "batches and covariates are not taken out."
    )


def about(
    settings: Mapping[str, Any],
    contents: Sequence[tuple[str, str]],
    columns: Mapping[bool, Sequence[str]],
    counted: str | None,
) -> pd.DataFrame:
    """`contents` describe the other sheets. `columns` are those of joint tests, and of others.

    `counted` is what was rolled up, if anything was.
    """
    lines = [*contents]
    lines += [(key.capitalize(), settings[key]) for key in ("design", "methods") if key in settings]
    for key, item in (("references", "Reference"), ("steps", "Step")):
        lines += [(f"{item} {place}", text) for place, text in enumerate(settings.get(key, ()), 1)]
    unit = settings.get("effect_unit", "effect")
    for joint, names in sorted(columns.items()):
        meanings, suffix = MEANINGS, ""
        if joint and len(columns) > 1:
            names, suffix = [name for name in names if name in _IN_JOINT], " (joint test)"
        if joint:
            meanings = MEANINGS | _IN_JOINT
        lines += [(name + suffix, meanings[name].format(unit=unit)) for name in names]
    if counted:
        words = counted if counted != "features" else "features, such as precursors or probes,"
        lines.append((f"n_{counted}", _COUNTED.format(unit=words)))
    lines += [
        ("Empty results", "The feature was left out, or had too few values to test"),
        ("Made with", f"eelm_bio {__version__}"),
    ]
    return pd.DataFrame(lines, columns=["item", "note"])

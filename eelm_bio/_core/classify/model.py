"""A fitted classifier: its arrays, what makes them whole, and its forward pass.

It holds no sample's values or name. docs/classification.md describes the arrays.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.messages import listing
from eelm_bio._runtime.threads import blocks

from .detection import DetectionLayer
from .inputs import BLOCK_CELLS, FilledInputs, InputLayer, InputScale
from .network import LINKS, HiddenLayer
from .summary import CohortSummary
from .typicality import Typicality

FORMAT_VERSION = 4

# Each array's axes, and the kinds of NumPy type that it may have. The units are the inputs'
# values, and then the gap inputs.
_NETWORK = {
    "classes": ("class", "Ubiuf"),
    "priors": ("class", "f"),
    "features": ("feature", "U"),
    "inputs": ("input", "i"),
    "selected": ("input", "b"),
    "mean": ("input", "f"),
    "gain": ("input", "f"),
    "loadings": ("input component", "f"),
    "noise": ("input", "f"),
    "node_inputs": ("node link", "i"),
    "node_weights": ("node link", "f"),
    "node_bias": ("node", "f"),
    "node_output": ("node class", "f"),
    "direct_output": ("unit class", "f"),
    "intercept": ("class", "f"),
    "distance_limit": ("", "f"),
}
_SINCE_VERSION_2 = {
    "logged": ("input", "b"),
    "gap_codes": ("code", "f"),
    "log_offset": ("", "f"),
    "class_sizes": ("class", "i"),
    "class_means": ("unit class", "f"),
    "batch_axes": ("unit axis", "f"),
    "batch_free_variance": ("unit", "f"),
    "score_means": ("class class", "f"),
    "score_covariance": ("class class", "f"),
    "marker_share": ("", "f"),
    "least_sample_sd": ("", "f"),
}
_SINCE_VERSION_3 = {"unlogged": ("", "b"), "has_zeros": ("", "b"), "class_order": ("class", "i")}
_SINCE_VERSION_4 = {
    "by_gaps": ("input", "b"),
    "abundance": ("input", "f"),
    "detected_share": ("input class", "f"),
    "curve": ("pair", "f"),
    "gap_inputs": ("gap", "i"),
    "gap_mean": ("gap", "f"),
    "gap_gain": ("gap", "f"),
    "least_measured": ("", "f"),
    "profiles": ("unit class", "f"),
    "precision": ("unit", "f"),
    "marker_weight": ("unit", "f"),
    "usual_square": ("unit", "f"),
    "usual_distance": ("class pair", "f"),
    "n_held_out": ("class", "i"),
    "distance_covariance": ("pair pair", "f"),
    "rep": ("name", "U"),
    "rep_variance": ("dimension", "f"),
}
_LAYOUTS = (_NETWORK, _SINCE_VERSION_2, _SINCE_VERSION_3, _SINCE_VERSION_4)


@dataclass(frozen=True, eq=False)
class Representation:
    """Where a model's features are dimensions of `obsm`. Both arrays are empty otherwise."""

    rep: np.ndarray = field(default_factory=lambda: np.empty(0, str))  # Its one name.
    rep_variance: Floats = field(default_factory=lambda: np.empty(0))  # Tells one PCA from another.


class Layers(NamedTuple):
    """What a network computes for some samples."""

    filled: FilledInputs
    z: Floats  # Samples by units: the filled values, and then the gap inputs.
    hidden: Floats
    logits: Floats


@dataclass(frozen=True, repr=False, eq=False)
class ClassifierModel:
    """The log odds of the classes are z @ direct_output + hidden(z) @ node_output + intercept."""

    classes: np.ndarray
    priors: Floats
    features: np.ndarray  # The names of all features of the training data, ...
    inputs: Ints  # ... and which of them the model reads.
    selected: Bools
    by_gaps: Bools  # The inputs whose gaps passed the filter.
    mean: Floats
    gain: Floats
    loadings: Floats
    noise: Floats
    node_inputs: Ints
    node_weights: Floats
    node_bias: Floats
    node_output: Floats
    direct_output: Floats
    intercept: Floats
    distance_limit: float
    scale: InputScale  # From values as measured to the scale of `mean` and `gain`.
    detection: DetectionLayer
    cohort: CohortSummary | None  # Version 1 has none.
    typicality: Typicality | None  # Before version 4 there is none.
    representation: Representation = field(default_factory=Representation)

    def __repr__(self) -> str:
        return (
            f"aSLFN model of {len(self.inputs):,} features and {len(self.node_bias)} hidden nodes; "
            f"classes {listing(self.classes)}"
        )

    @cached_property
    def input_layer(self) -> InputLayer:
        return InputLayer(self.mean, self.gain, self.loadings, self.noise)

    def hidden_weights(self) -> csr_array:
        """As nodes by units."""
        nodes = np.repeat(np.arange(len(self.node_bias)), self.node_inputs.shape[1])
        return csr_array(
            (self.node_weights.ravel(), (nodes, self.node_inputs.ravel())),
            shape=(len(self.node_bias), len(self.direct_output)),
        )

    def selected_features(self) -> Bools:
        """For each of `features`, whether it passed the filter or is in the signature."""
        selected = np.zeros(len(self.features), bool)
        selected[self.inputs] = self.selected
        return selected

    def forward(self, x: Floats, rows: Ints) -> Layers:
        """The columns of `x` are the inputs, on the working scale."""
        filled = self.input_layer.apply(x, rows)
        z = np.hstack([filled.z, self.detection(x, rows)])
        hidden = HiddenLayer(self.node_inputs, self.node_weights, self.node_bias)(z)
        logits = z @ self.direct_output + hidden @ self.node_output + self.intercept
        return Layers(filled, z, hidden, logits)

    def without(self, lacking: Bools) -> Self:
        """For samples from a platform that does not measure these inputs."""
        return replace(self, detection=self.detection.without(lacking))

    def in_blocks(self, rows: Ints) -> list[Ints]:
        """As many rows at a time as `forward` should be given."""
        size = max(16, BLOCK_CELLS // max(len(self.inputs), len(self.node_bias)))
        return [rows[block] for block in blocks(len(rows), size)]

    def to_arrays(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in _NETWORK}
        if self.cohort is None:
            return {"format_version": 1, **arrays}
        parts: list[Any] = [self.scale, self.cohort]
        if self.typicality is not None:
            arrays["by_gaps"] = self.by_gaps
            parts += [self.detection, self.typicality, self.representation]
        arrays |= {each.name: getattr(part, each.name) for part in parts for each in fields(part)}
        return {"format_version": 3 if self.typicality is None else FORMAT_VERSION, **arrays}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], what: str = "The model") -> Self:
        """Checks everything, as the arrays may come from anyone's file."""
        checked = _checked(arrays, what)
        checked = _what_earlier_versions_imply(checked) | checked

        def part(kind: Any) -> Any:
            return kind(**{each.name: checked[each.name] for each in fields(kind)})

        version, shape = arrays["format_version"], checked["direct_output"].shape
        return cls(
            **{name: checked[name] for name in _NETWORK},
            by_gaps=checked["by_gaps"],
            scale=part(InputScale),
            detection=part(DetectionLayer) if version >= 4 else DetectionLayer.none(*shape),
            cohort=part(CohortSummary) if version >= 2 else None,
            typicality=part(Typicality) if version >= 4 else None,
            representation=part(Representation) if version >= 4 else Representation(),
        )


def _checked(arrays: Mapping[str, Any], what: str) -> dict[str, Any]:
    """The arrays of this format version, if they are whole and fit each other."""
    check_version(version := arrays.get("format_version"), what)
    checked: dict[str, Any] = {}
    sizes = {"link": LINKS, "pair": 2}

    def require(holds: Any, name: str) -> None:
        if not holds:
            raise ValueError(
                f"{what} is damaged: {name!r} is missing or does not fit the rest. "
                "Get another copy, or train it again."
            )

    for layout in _LAYOUTS[: int(version or 0)]:
        for name, (axes, kinds) in layout.items():
            require(name in arrays, name)
            array = np.asarray(arrays[name])
            array = np.array(array.tolist(), dtype=str) if array.dtype.kind in "OT" else array
            require(array.dtype.kind in kinds and array.ndim == len(axes.split()), name)
            require(array.shape == tuple(map(sizes.setdefault, axes.split(), array.shape)), name)
            # An infinity may mark gaps.
            require(
                array.dtype.kind != "f" or name == "gap_codes" or np.isfinite(array).all(), name
            )
            checked[name] = array if axes else array.item()
    require(sizes["unit"] == sizes["input"] + sizes.get("gap", 0), "direct_output")
    for name, axis in (("inputs", "feature"), ("node_inputs", "unit"), ("gap_inputs", "input")):
        places = checked.get(name, 0)
        require(sizes[axis] and np.all((places >= 0) & (places < sizes[axis])), name)
    require(not sizes.get("gap") or checked["detected_share"].any(), "detected_share")
    for name in ("priors", "noise", "batch_free_variance"):
        require(np.all(checked.get(name, 1) > 0), name)
    require(len(np.unique(checked["classes"])) == sizes["class"] >= 2, "classes")
    class_sizes, classes = checked.get("class_sizes", 1), list(range(sizes["class"]))
    require(np.min(class_sizes) >= 0 < np.max(class_sizes), "class_sizes")
    require(sorted(checked.get("class_order", classes)) == classes, "class_order")
    require(checked.get("log_offset", 0) >= 0, "log_offset")
    require(0 <= checked.get("marker_share", 0) <= 1, "marker_share")
    return checked


def _what_earlier_versions_imply(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Values for the arrays that a file may lack, with which it predicts as it did."""
    mean, gain = arrays["mean"], arrays["gain"]
    logged, top = arrays.get("logged", np.zeros(len(mean), bool)), mean.argmax()
    # Counts were modelled as they are. Unlike their logs, they have a variance above their mean.
    are_counts = mean.min() >= 0 and 0 < mean[top] * gain[top] ** 2 <= 1
    return {
        "logged": logged,
        "gap_codes": np.empty(0),
        "log_offset": 0.0,
        "unlogged": bool(logged.any() or are_counts),
        "has_zeros": True,
        "by_gaps": np.zeros(len(mean), bool),
        "class_order": np.arange(len(arrays["classes"])),
    }


def check_version(version: Any, what: str) -> None:
    if np.ndim(version) or np.asarray(version).dtype.kind not in "iuf" or not version >= 1:
        raise ValueError(f"{what} is damaged: it has no valid format version. Train it again.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade eelm-bio."
        )

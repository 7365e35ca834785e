"""A fitted classifier: its arrays, its forward pass, and its file.

It holds no sample's values or name. The file is HDF5 with one checksummed data set per array, and
reading it runs no code. docs/classification.md describes the format.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from scipy.sparse import csr_array

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._runtime.atomic import replacing
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import listing, term
from eelm_bio._runtime.threads import blocks
from eelm_bio._version import __version__

from .inputs import BLOCK_CELLS, FilledInputs, InputLayer, InputScale
from .network import LINKS, HiddenLayer

FORMAT, FORMAT_VERSION = "eelm-bio aSLFN model", 3

# Each array's axes, and the kinds of NumPy type that it may have.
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
    "direct_output": ("input class", "f"),
    "intercept": ("class", "f"),
    "distance_limit": ("", "f"),
}
_SINCE_VERSION_2 = {
    "logged": ("input", "b"),
    "gap_codes": ("code", "f"),
    "log_offset": ("", "f"),
    "class_sizes": ("class", "i"),
    "class_means": ("input class", "f"),
    "batch_axes": ("input axis", "f"),
    "batch_free_variance": ("input", "f"),
    "score_means": ("class class", "f"),
    "score_covariance": ("class class", "f"),
    "marker_weights": ("input", "f"),
    "marker_share": ("", "f"),
    "least_sample_sd": ("", "f"),
}
_SINCE_VERSION_3 = {"unlogged": ("", "b"), "has_zeros": ("", "b"), "class_order": ("class", "i")}


@dataclass(frozen=True, eq=False)
class CohortSummary:
    """Averages over the training samples, to recognise another cohort and align it."""

    class_sizes: Ints
    class_order: Ints  # For random draws, which must not follow the classes' names.
    class_means: Floats  # Inputs by classes, standardised, and without the batches' effects.
    batch_axes: Floats  # Inputs by the directions in which the training batches differ.
    batch_free_variance: Floats  # Per input: the share of its variance that one batch has.
    score_means: Floats  # True class by class: the mean log odds of held-out samples, ...
    score_covariance: Floats  # ... and their covariance within a true class.
    marker_weights: Floats  # Per input: a score that differs by 1 between two classes, ...
    marker_share: float  # ... and its weight beside the network in another cohort.
    least_sample_sd: float  # See `qc.are_flat`.

    @property
    def shares(self) -> Floats:
        return self.class_sizes / self.class_sizes.sum()

    def within_variance(self) -> Floats:
        """Of each standardised input. A marker is not trusted to be as tight in another cohort."""
        free = self.batch_free_variance
        return np.maximum(free - self.class_means**2 @ self.shares, 0.1 * free)


@dataclass(frozen=True, repr=False, eq=False)
class ClassifierModel:
    """The log odds of the classes are z @ direct_output + hidden(z) @ node_output + intercept."""

    classes: np.ndarray
    priors: Floats
    features: np.ndarray  # The names of all features of the training data, ...
    inputs: Ints  # ... and which of them the model reads.
    selected: Bools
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
    cohort: CohortSummary | None  # Version 1 has none.

    def __repr__(self) -> str:
        return (
            f"aSLFN model of {len(self.inputs):,} features and {len(self.node_bias)} hidden nodes; "
            f"classes {listing(self.classes)}"
        )

    @cached_property
    def input_layer(self) -> InputLayer:
        return InputLayer(self.mean, self.gain, self.loadings, self.noise)

    def hidden_weights(self) -> csr_array:
        """As nodes by inputs."""
        nodes = np.repeat(np.arange(len(self.node_bias)), self.node_inputs.shape[1])
        return csr_array(
            (self.node_weights.ravel(), (nodes, self.node_inputs.ravel())),
            shape=(len(self.node_bias), len(self.inputs)),
        )

    def selected_features(self) -> Bools:
        """For each of `features`, whether it passed the filter or is in the signature."""
        selected = np.zeros(len(self.features), bool)
        selected[self.inputs] = self.selected
        return selected

    def forward(self, x: Floats, rows: Ints) -> tuple[FilledInputs, Floats, Floats]:
        """The three layers' outputs. The columns of `x` are the inputs, on the working scale."""
        filled = self.input_layer.apply(x, rows)
        hidden = HiddenLayer(self.node_inputs, self.node_weights, self.node_bias)(filled.z)
        logits = filled.z @ self.direct_output + hidden @ self.node_output + self.intercept
        return filled, hidden, logits

    def in_blocks(self, rows: Ints) -> list[Ints]:
        """As many rows at a time as `forward` should be given."""
        size = max(16, BLOCK_CELLS // max(len(self.inputs), len(self.node_bias)))
        return [rows[block] for block in blocks(len(rows), size)]

    def to_arrays(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in _NETWORK}
        if self.cohort is None:
            return {"format_version": 1, **arrays}
        return {"format_version": FORMAT_VERSION, **arrays, **vars(self.scale), **vars(self.cohort)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], what: str = "The model") -> Self:
        """Checks everything, as the arrays may come from anyone's file."""
        checked = _checked(arrays, what)
        checked = _what_earlier_versions_imply(checked) | checked

        def part(kind: Any) -> Any:
            return kind(**{field.name: checked[field.name] for field in fields(kind)})

        return cls(
            **{name: checked[name] for name in _NETWORK},
            scale=part(InputScale),
            cohort=part(CohortSummary) if arrays["format_version"] >= 2 else None,
        )


def _checked(arrays: Mapping[str, Any], what: str) -> dict[str, Any]:
    """The arrays of this format version, if they are whole and fit each other."""
    _check_version(version := arrays.get("format_version"), what)
    checked: dict[str, Any] = {}
    sizes = {"link": LINKS}

    def require(holds: Any, name: str) -> None:
        if not holds:
            raise ValueError(
                f"{what} is damaged: {name!r} is missing or does not fit the rest. "
                "Get another copy, or train it again."
            )

    for layout in (_NETWORK, _SINCE_VERSION_2, _SINCE_VERSION_3)[: int(version or 0)]:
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
    for name, size in (("inputs", sizes["feature"]), ("node_inputs", sizes["input"])):
        require(size and np.all((checked[name] >= 0) & (checked[name] < size)), name)
    for name in ("priors", "noise", "batch_free_variance"):
        require(np.all(checked.get(name, 1) > 0), name)
    require(len(np.unique(checked["classes"])) == sizes["class"] >= 2, "classes")
    class_sizes, classes = checked.get("class_sizes", 1), list(range(sizes["class"]))
    require(np.min(class_sizes) >= 0 < np.max(class_sizes), "class_sizes")
    require(sorted(checked.get("class_order", classes)) == classes, "class_order")
    require(checked.get("log_offset", 0) >= 0, "log_offset")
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
        "class_order": np.arange(len(arrays["classes"])),
    }


def _check_version(version: Any, what: str) -> None:
    if np.ndim(version) or np.asarray(version).dtype.kind not in "iuf" or not version >= 1:
        raise ValueError(f"{what} is damaged: it has no valid format version. Train it again.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade eelm-bio."
        )


def save(model: ClassifierModel, path: str | os.PathLike[str]) -> None:
    arrays = model.to_arrays()
    # From this version of HDF5 on, the file's own structure carries checksums as well.
    with h5py.File(content := BytesIO(), "w", libver=("v110", "v110")) as file:
        file.attrs["format"] = np.bytes_(FORMAT)
        file.attrs["format_version"] = arrays.pop("format_version")
        file.attrs["version"] = np.bytes_(__version__)
        for name, value in arrays.items():
            array = np.asarray(value)
            if not array.ndim:
                file.attrs[name] = array
                continue
            if array.dtype.kind == "U":
                array = np.strings.encode(array, "utf-8")
                array = array.astype(h5py.string_dtype("utf-8", array.itemsize))
            packing = {"fletcher32": True, "compression": "gzip"} if array.size else {}
            file.create_dataset(name, data=array, **packing)
    with replacing(path) as draft:  # HDF5 itself would crash on a full disk.
        draft.write_bytes(content.getbuffer())


def load(path: str | os.PathLike[str]) -> ClassifierModel:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file {path}.")
    try:
        arrays = _read(path) if h5py.is_hdf5(path) else None
    except PermissionError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, UnicodeError) as error:
        raise ValueError(f"{path} is damaged ({error}). Get another copy.") from None
    if arrays is None:
        raise ValueError(
            f"{path} is not an eelm-bio model. Write one with {term('io.save_model')}, or with "
            "`eelm-bio classify --model`."
        )
    return ClassifierModel.from_arrays(arrays, str(path))


def _read(path: str | os.PathLike[str]) -> dict[str, Any] | None:
    with h5py.File(path, "r") as file:
        arrays = dict(file.attrs)  # `attrs.get` would take a damaged attribute for an absent one.
        if not np.array_equal(arrays.get("format", ""), FORMAT.encode()):
            return None
        _check_version(arrays.get("format_version"), str(path))
        # HDF5 before 2.0 can crash when it sorts the names in a damaged file.
        names: list[bytes] = []
        file.id.links.iterate(names.append, order=h5py.h5.ITER_NATIVE)
        for name in map(bytes.decode, names):
            if _is_own_array(file, name):
                require_memory(4 * file[name].nbytes, f"Reading {path}", "Is the file damaged?")
                array = np.asarray(file[name])
                arrays[name] = (
                    np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array
                )
        return arrays


def _is_own_array(file: h5py.File, name: str) -> bool:
    """HDF5 can also point into other files, which a shared model has no reason to read."""
    if not isinstance(file.get(name, getlink=True), h5py.HardLink):
        return False
    item = file[name]
    return isinstance(item, h5py.Dataset) and not item.is_virtual and not item.external

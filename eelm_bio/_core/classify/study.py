"""The training data: a matrix on the working scale, with its labels, groups and batches.

Every way to train builds one `Study`, so all refuse the same inputs and learn from the same cells.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints
from eelm_bio._core.design import Design
from eelm_bio._core.qc import are_empty
from eelm_bio._core.values import ValueType
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import listing, option, term, warn

from .batches import linked_classes
from .folds import by_appearance, count_groups
from .inputs import InputScale
from .network import MOST_NODES

_MOST_NUMERIC_CLASSES = 10


@dataclass(frozen=True, eq=False)
class Study:
    x: Floats  # The columns `inputs` of the data, on the working scale, with NaN at the gaps.
    scale: InputScale
    codes: Ints  # Places in `classes`; -1 for a sample that counts as unlabelled.
    classes: np.ndarray
    ordered: bool  # Whether the classes are stages or grades, in their order.
    groups: Ints  # Numbered in the order of the samples' names, which so decide the folds.
    batches: Ints | None  # Places in `batch_names`.
    batch_names: np.ndarray
    features: np.ndarray  # The names of all features of the data, ...
    inputs: Ints  # ... and which of them are used.
    label_name: str

    @classmethod
    def of(
        cls,
        x: Floats,
        value_type: ValueType,
        codes: Any,
        classes: Any,
        *,
        ordered: bool,
        label_name: str,
        feature_names: Iterable[object] | None,
        sample_names: Iterable[object] | None,
        groups: Any = None,
        batches: Any = None,
        use: Bools | None = None,
    ) -> Self:
        """`groups` and `batches` are each sample's labels, of any type."""
        features = names_or_numbers(feature_names, x.shape[1])
        samples = names_or_numbers(sample_names, len(x))
        inputs = np.arange(x.shape[1]) if use is None else np.flatnonzero(use)
        check_memory((len(x), len(inputs)))
        x = x if len(inputs) == x.shape[1] else x.take(inputs, axis=1)
        x = np.ascontiguousarray(value_type.with_gaps(x))
        check_values(x, samples, features[inputs])
        input_scale = InputScale.of(x, value_type)
        x, codes = input_scale(x), np.asarray(codes, np.int64)
        if (empty := are_empty(x) & (codes >= 0)).any():
            warn(f"Samples with no value count as unlabelled: {listing(samples[empty])}.")

        design = Design.of(batches=batches, replicates=groups)
        # Short names first, so that samples that are only numbered keep their order, from 0 or 1.
        by_name = np.lexsort((samples, np.char.str_len(samples.astype(str))))
        group_codes = np.empty(len(x), np.int64)
        group_codes[by_name] = by_appearance(
            by_name if design.replicates is None else design.replicates[by_name]
        )
        study = cls(
            x=x,
            scale=input_scale,
            codes=np.where(empty, -1, codes),
            classes=_plain_classes(classes),
            ordered=ordered,
            groups=group_codes,
            batches=design.batches,
            batch_names=_batch_names(batches, design.batches),
            features=features,
            inputs=inputs,
            label_name=label_name,
        )
        if np.count_nonzero(counts := study.class_sizes) < 2:
            raise ValueError(
                f"{label_name!r} has {'only one class' if counts.any() else 'no class'} "
                f"({listing(study.classes[counts > 0])}). Label samples of at least two classes."
            )
        return study._with_classes(counts > 0)

    @property
    def class_sizes(self) -> Ints:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.classes))

    @property
    def groups_per_class(self) -> Ints:
        return count_groups(self.codes, self.groups, len(self.classes))

    def testable(self) -> Self:
        """For cross-validation: without the classes that cannot be both learnt and tested."""
        name, counts, lone = self.label_name, self.class_sizes, self.groups_per_class == 1
        _refuse_measurements(self.classes, counts, name)
        unit = "sample" if np.all(counts[lone] == 1) else "group"
        cause = f"In {name!r}, there is only one {unit} of class {listing(self.classes[lone])}"
        if np.count_nonzero(~lone) < 2:
            raise ValueError(f"{cause}. To be tested, at least two classes need two {unit}s each.")
        if lone.any():
            warn(
                f"{cause}, so it cannot be both learnt and tested. It is left out, and counts as "
                "unlabelled."
            )
        _warn_of_spellings(self.classes, name)
        study = self._with_classes(~lone)
        study.refuse_confounding()
        return study

    def refuse_confounding(self) -> None:
        if self.batches is None:
            return
        known = self.codes >= 0
        linked = linked_classes(self.codes[known], self.batches[known], len(self.classes))
        if not (side := linked[linked.sum(axis=1).argmin()]).all():
            raise ValueError(
                f"No batch has samples both of {listing(self.classes[side])} and of "
                f"{listing(self.classes[~side])}, so their difference cannot be told from that of "
                f"the batches. If each class has several batches, give them as {option('groups')} "
                f"instead of {option('batch_key')}, so that each is tested by a model that never "
                f"saw it. Otherwise leave such a class out with {option('mask_obs')}, or measure "
                "the classes together."
            )

    def without_labels(self, samples: Bools) -> Self:
        return replace(self, codes=np.where(samples, -1, self.codes))

    def per_feature(self, values: np.ndarray) -> Floats:
        """One row for each input as one for each feature of the data, with NaN for the unused."""
        full = np.full((len(self.features), *values.shape[1:]), np.nan)
        full[self.inputs] = values
        return full

    def _with_classes(self, kept: Bools) -> Self:
        recoded = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        return replace(self, codes=recoded[self.codes], classes=self.classes[kept])


def names_or_numbers(names: Iterable[object] | None, count: int) -> np.ndarray:
    return np.array(list(map(str, range(count) if names is None else names)), dtype=str)


def check_values(x: Floats, samples: np.ndarray, features: np.ndarray) -> None:
    if not x.size:
        raise ValueError(f"Expected a matrix of samples by features, not one of shape {x.shape}.")
    if (infinite := np.isinf(x)).any():
        row, column = np.unravel_index(infinite.argmax(), x.shape)
        raise ValueError(
            f"{np.count_nonzero(infinite):,} cells are infinite, such as feature "
            f"{str(features[column])!r} of sample {str(samples[row])!r}. A log of 0 gives "
            f"{term('-inf')}: set such cells to {term('NaN')}, or add 1 before the log."
        )


def check_memory(shape: tuple[int, ...]) -> None:
    require_memory(
        5 * shape[0] * shape[1] + fit_bytes(shape),
        f"Classifying {shape[0]:,} samples by {shape[1]:,} features",
        f"Choose fewer features, such as the most variable, with {option('mask_var')}.",
    )


def fit_bytes(shape: tuple[int, ...]) -> int:
    """The standardised matrix, and the kernels of the inner folds, which are alive together."""
    n_samples, n_features = shape
    return 6 * n_samples * n_features + 28 * min(n_samples, n_features + MOST_NODES) ** 2


def _plain_classes(classes: Any) -> np.ndarray:
    """Numbers and booleans stay what they are; anything else becomes text, which can be stored."""
    values = list(classes)
    plain = np.array(values) if all(map(np.isscalar, values)) else np.empty(0, object)
    return plain if plain.dtype.kind in "biuf" else np.array(list(map(str, values)), dtype=str)


def _batch_names(labels: Any, codes: Ints | None) -> np.ndarray:
    if codes is None:
        return np.empty(0, str)
    first = np.unique(codes, return_index=True)[1]
    if len(first) < 2:
        raise ValueError(
            f"{option('batch_key')} has only one batch, so none can be left out. Drop it."
        )
    return np.asarray(labels, object)[first].astype(str)


def _refuse_measurements(classes: np.ndarray, counts: Ints, label_name: str) -> None:
    many = len(classes) > _MOST_NUMERIC_CLASSES
    fractional = classes.dtype.kind == "f" and np.any(classes != np.round(classes))
    sparse = np.median(counts) < (4 if classes.dtype.kind in "iuf" else 2) if many else False
    if (many and fractional) or sparse:
        raise ValueError(
            f"{label_name!r} has {len(classes):,} different values in {counts.sum():,} samples, so "
            "it looks continuous, or like an identifier. Choose a column of classes, or cut this "
            "one into a few."
        )


def _warn_of_spellings(classes: np.ndarray, label_name: str) -> None:
    """They are not merged, as case can matter: genotypes Aa and AA."""
    plain = [str(name).strip().casefold() for name in classes]
    if alike := [name for name, key in zip(classes, plain, strict=True) if plain.count(key) > 1]:
        warn(
            f"In {label_name!r}, {listing(alike)} differ only in letter case or spaces, and count "
            "as separate classes. If they are one class, spell them alike."
        )

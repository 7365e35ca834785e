"""Named batches: learn the classes from their differences within a batch, and not the batches.

Gamma counts only pairs from one batch (Davis 1967). The output layer's targets are split into a
part within the batches and a part between them. The second is only asked for as far as held-out
samples bear out the first, so a batch that is mostly of one class is not itself taken for it.
"""

import numpy as np

from eelm_bio._core.arrays import Bools, Floats, Ints

_LUCK = 4.0  # The square of two standard errors.


def linked_classes(labels: Ints, batches: Ints, n_classes: int) -> Bools:
    """Classes by classes: whether they share a batch, or are linked by other classes that do."""
    table = np.zeros((batches.max() + 1, n_classes), bool)
    table[batches, labels] = True
    return np.linalg.matrix_power(table.T @ table, n_classes)


def split_targets(targets: Floats, weights: Floats, batches: Ints, train: Ints) -> Floats:
    """Their deviations from the batch's mean, and beside them that mean's from the overall one."""
    sums = np.zeros((batches.max() + 1, targets.shape[1]))
    np.add.at(sums, batches[train], (weights[:, None] * targets)[train])
    overall = sums.sum(axis=0) / sums.sum()
    total = sums.sum(axis=1, keepdims=True)
    means = np.where(total > 0, sums / np.maximum(total, 1e-300), overall)[batches]
    return np.hstack([targets - means, means - overall])


def joining(outputs: Floats, within: Floats) -> Floats:
    """The matrix that adds the two parts of the outputs up.

    The batches' means get the slope that held-out `outputs` have on their targets `within`
    batches, less what could be luck (James and Stein).
    """
    n_classes = within.shape[1]
    outputs = outputs[:, :n_classes]
    slope = np.linalg.lstsq(within, outputs, rcond=1e-6)[0]
    fitted = within @ slope
    noise = (n_classes - 1) * np.sum((outputs - fitted) ** 2) / len(within)
    trust = max(0.0, 1 - _LUCK * noise / max(float(np.sum(fitted**2)), 1e-300))
    return np.vstack([np.eye(n_classes), trust * slope * (np.trace(slope) > 0)])


def overlap_weights(within: Floats, labels: Ints) -> Floats:
    """Weights under which batch says nothing of class (Li, Morgan and Zaslavsky 2018).

    They are 1 where each batch has the classes in equal parts, and 0 in a batch of one class.
    """
    return within[np.arange(len(labels)), labels] / (1 - 1 / within.shape[1])


def class_distortion(z: Floats, within: Floats, labels: Ints) -> Floats:
    """Classes by units: what the batches add to each class's mean of `z`."""
    member = np.eye(within.shape[1])[labels]
    plain, fair = (
        weights / np.maximum(weights.sum(axis=0), 1e-9)
        for weights in (member, member * (overlap_weights(within, labels)[:, None] + 1e-6))
    )
    distortion = (plain - fair).T.astype(z.dtype) @ z
    return distortion - member.mean(axis=0) @ distortion

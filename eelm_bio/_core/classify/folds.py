"""Stratified folds that keep each group of samples whole, and labels shuffled within that design.

The draws go by the groups' codes. They do not depend on the order of the samples or the classes.
"""

import numpy as np

from eelm_bio._core.arrays import Ints

DEFAULT_FOLDS = 5


def outer_folds(codes: Ints, groups: Ints, cv: int, rng: np.random.Generator) -> Ints:
    """No more folds than the smallest class has groups, so that each can test every class."""
    smallest = int(count_groups(codes, groups, codes.max() + 1).min())
    return assign_folds(codes, groups, max(2, min(cv, smallest)), rng)


def assign_folds(codes: Ints, groups: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """Each sample's fold. It is -1, never tested, if unlabelled or in a class's only group."""
    table = _group_table(codes, groups, codes.max() + 1)
    lone = np.count_nonzero(table, axis=0) == 1
    free = rng.permutation(np.flatnonzero(table.any(axis=1) & ~table[:, lone].any(axis=1)))
    fold_of = np.full(len(table), -1)
    if table[free].sum() == len(free):
        by_class = np.argsort(by_appearance(table[free].argmax(axis=1)), kind="stable")
        fold_of[free[by_class]] = np.arange(len(free)) % n_folds
    else:
        # Weightiest groups first, each to the fold that has the least of its classes.
        shares = table / np.maximum(table.sum(axis=0), 1)
        held = np.zeros((n_folds, table.shape[1]))
        for group in free[np.argsort(-shares[free].max(axis=1), kind="stable")]:
            overlap, size = np.round([held @ shares[group], held.sum(axis=1)], 12)
            fold_of[group] = np.lexsort((size, overlap))[0]
            held[fold_of[group]] += shares[group]
    return np.where(codes >= 0, fold_of[groups], -1)


def shuffled_labels(codes: Ints, groups: Ints, rng: np.random.Generator) -> Ints:
    """Labels under the null: swapped between groups of one class, and within the mixed groups."""
    table = _group_table(codes, groups, codes.max() + 1)
    pure = np.count_nonzero(table, axis=1) == 1
    label_of = table.argmax(axis=1)
    label_of[pure] = rng.permutation(label_of[pure])
    shuffled = np.where(codes >= 0, label_of[groups], -1)
    mixed = np.flatnonzero((codes >= 0) & ~pure[groups])
    by_group = mixed[np.argsort(groups[mixed], kind="stable")]
    shuffled[by_group] = codes[mixed[np.lexsort((rng.random(len(mixed)), groups[mixed]))]]
    return shuffled


def count_groups(codes: Ints, groups: Ints, n_classes: int) -> Ints:
    """For each class, how many groups have a sample of it."""
    return np.count_nonzero(_group_table(codes, groups, n_classes), axis=0)


def by_appearance(codes: Ints) -> Ints:
    """The codes, numbered anew from 0 in the order in which they first appear."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def classes_by_appearance(codes: Ints, n_classes: int) -> Ints:
    """All classes, in the order of their first samples."""
    listed = np.append(codes[codes >= 0], np.arange(n_classes))
    return np.argsort(np.unique(listed, return_index=True)[1])


def _group_table(codes: Ints, groups: Ints, n_classes: int) -> Ints:
    """Groups by classes: the number of labelled samples."""
    labelled = codes >= 0
    cells = groups[labelled] * n_classes + codes[labelled]
    return np.bincount(cells, minlength=(groups.max() + 1) * n_classes).reshape(-1, n_classes)

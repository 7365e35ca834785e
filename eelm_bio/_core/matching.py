"""Match by name: features across array generations and Ensembl releases, and labels to samples."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._runtime.messages import listing, option, warn

# Illumina's probes. From EPICv2 on, a suffix gives the strand, the design and a replicate number.
_PROBE = re.compile(r"(cg\d+|ch\.[\w.]+?|rs\d+|nv-[\w-]+?)(?:_[TB][CO][12]\d+)?")
# GENCODE lists the Y copy of a pseudoautosomal gene apart, with no reads. It must stay apart.
_ENSEMBL = re.compile(r"(ENS[A-Z]*\d{11})\.\d+(_PAR_Y)?")


@dataclass(frozen=True)
class FeatureMatch:
    """Where the data hold each wanted feature."""

    columns: Ints  # For each wanted feature, its first column in the data, or -1 if it is absent.
    replicate_of: Ints  # For each further column of a repeated probe, the wanted feature, ...
    replicate_columns: Ints  # ... and that column.
    n_given: int
    n_by_probe: int = 0  # Matched once EPICv2's suffix was dropped.
    n_by_ensembl: int = 0  # Matched once Ensembl's version was dropped.

    @classmethod
    def at(cls, columns: Ints, n_given: int) -> "FeatureMatch":
        """A match by position."""
        return cls(columns, columns[:0], columns[:0], n_given)

    def take(self, x: Floats) -> Floats:
        """Samples by wanted features, NaN where absent. It may alias `x`: never write.

        A repeated probe gets the mean of those of its replicates that have a value.
        """
        if len(self.columns) == x.shape[1] and np.array_equal(self.columns, np.arange(x.shape[1])):
            return x
        taken = x.take(self.columns, axis=1)
        np.copyto(taken, np.nan, where=self.columns < 0)
        repeated, place = np.unique(self.replicate_of, return_inverse=True)
        if len(repeated):
            place = np.concatenate([np.arange(len(repeated)), place])
            values = x.T[np.concatenate([self.columns[repeated], self.replicate_columns])]
            total, count = np.zeros((2, len(repeated), len(x)))
            np.add.at(total, place, np.where(np.isnan(values), 0, values))
            np.add.at(count, place, ~np.isnan(values))
            taken[:, repeated] = (total / np.where(count > 0, count, np.nan)).T
        return taken

    def counts(self) -> dict[str, int | float]:
        """What was done, to store beside a result."""
        found = self.columns >= 0
        used = np.zeros(self.n_given, bool)
        used[self.columns[found]] = used[self.replicate_columns] = True
        return {
            "n_features": len(found),
            "n_matched": int(found.sum()),
            "fraction": float(found.mean()) if len(found) else 0.0,
            "n_extra": int(np.count_nonzero(~used)),
            "n_by_probe": self.n_by_probe,
            "n_by_ensembl": self.n_by_ensembl,
            "n_averaged": len(np.unique(self.replicate_of)),
        }


def describe_renaming(counts: dict[str, int | float]) -> str:
    """What `FeatureMatch.counts` shows beyond exact matches, as a sentence; "" if nothing."""
    steps = {
        "n_by_probe": "{:,} probes were matched without their EPICv2 suffix",
        "n_by_ensembl": "{:,} Ensembl identifiers were matched without their version",
        "n_averaged": "{:,} repeated probes were averaged over their replicates",
    }
    done = [text.format(counts[key]) for key, text in steps.items() if counts.get(key)]
    return "; ".join(done) + "." if done else ""


def match_features(
    given: Iterable[object], wanted: Iterable[object], source: str = "the reference"
) -> FeatureMatch:
    """Find the `wanted` names, which come from `source`, among the `given` ones.

    An exact match comes first. The rest are matched without EPICv2's suffix or Ensembl's version.
    Duplicate names are refused, unless they are probes or the two lists are the same.
    """
    have, want = _texts(given), _texts(wanted)
    if have == want:
        return FeatureMatch.at(np.arange(len(have)), len(have))
    columns, replicates = _look_up(have, want)
    _refuse_duplicates([want[at] for at in replicates], "the new data")
    asked_twice = np.flatnonzero(np.bincount(columns[columns >= 0]) > 1)
    _refuse_duplicates([have[column] for column in asked_twice], source)

    absent = np.flatnonzero(columns < 0)
    stems = _stems([want[at] for at in absent.tolist()])
    by_stem, more = _look_up(_stems(have) if stems else [], stems)
    _refuse_duplicates([stems[at] for at in more], "the new data")
    columns[absent] = by_stem
    replicates |= {int(absent[at]): others for at, others in more.items()}
    n_by_ensembl = sum(stems[at].startswith("ENS") for at in np.flatnonzero(by_stem >= 0).tolist())
    pairs = [(at, other) for at, others in replicates.items() for other in others]
    replicate_of, replicate_columns = np.array(pairs, np.int64).reshape(-1, 2).T
    n_by_probe = int(np.count_nonzero(by_stem >= 0)) - n_by_ensembl
    return FeatureMatch(
        columns, replicate_of, replicate_columns, len(have), n_by_probe, n_by_ensembl
    )


def match_to_reference(given: Iterable[object], wanted: Iterable[object]) -> FeatureMatch:
    """`match_features`, which refuses to match nothing and tells the user what it renamed."""
    have, want = _texts(given), _texts(wanted)
    match = match_features(have, want)
    if (match.columns < 0).all():
        raise ValueError(
            f"None of the reference's {len(want):,} features is in the data. It has names like "
            f"{listing(want[:3])}; the data have names like {listing(have[:3])}. "
            "Use the same identifiers, with the samples and features the right way round."
        )
    if renamed := describe_renaming(match.counts()):
        warn(f"The data name some features otherwise than the reference: {renamed}")
    return match


def joined_by_name(values: Any, names: Any, argument: str) -> Any:
    """A pandas Series joined to the `names`, a pandas Index, by name. Other values stay as given.

    Row numbers are no names: 0, 1, 2, ... in order, and other integers that the two do not share.
    """
    if names is None or not hasattr(values, "iloc") or values.index.equals(names):
        return values
    numbered = [index for index in (values.index, names) if index.dtype.kind in "iu"]
    if any(np.array_equal(index, np.arange(len(index))) for index in numbered):
        return values
    have, want = _texts(values.index), _texts(names)
    if have == want:
        return values
    places, repeated = _look_up(have, want)
    if numbered and (places < 0).all():
        return values
    if repeated or (places < 0).any():
        odd = [want[at] for at in repeated or np.flatnonzero(places < 0)]
        raise ValueError(
            f"{option(argument)} is joined by name, and has "
            f"{'several values' if repeated else 'no value'} for {listing(odd)}. Its names are "
            f"like {listing(have[:3])}. To go by position, pass its .to_numpy()."
        )
    return values.iloc[places]


def _texts(names: Iterable[object]) -> list[str]:
    return list(map(str, names.tolist() if hasattr(names, "tolist") else names))


def _stems(names: list[str]) -> list[str]:
    return [_stem(name) if "_" in name or "." in name else name for name in names]


def _stem(name: str) -> str:
    if found := _PROBE.fullmatch(name):
        return found[1]
    return found[1] + (found[2] or "") if (found := _ENSEMBL.fullmatch(name)) else name


def _look_up(have: list[str], want: list[str]) -> tuple[Ints, dict[int, list[int]]]:
    """Each wanted name's first place or -1, and the further places of those that have some."""
    # Sorting the names' 64-bit hashes is several times quicker than a dict of a million names.
    keys, asked = (np.fromiter(map(hash, names), np.int64, len(names)) for names in (have, want))
    order, asked_order = np.argsort(keys), np.argsort(asked)
    start, stop = np.empty((2, len(want)), np.int64)
    start[asked_order] = np.searchsorted(keys[order], asked[asked_order], "left")
    stop[asked_order] = np.searchsorted(keys[order], asked[asked_order], "right")
    columns = np.where(stop > start, np.append(order, -1)[start], -1)
    further = {}
    for at in np.flatnonzero(stop > start + 1).tolist():
        columns[at], *further[at] = sorted(order[start[at] : stop[at]].tolist())
    return columns, further


def _refuse_duplicates(names: list[str], where: str) -> None:
    """Replicates of a probe measure one site. Other rows that share a name need not."""
    if twice := [name for name in dict.fromkeys(names) if not _PROBE.fullmatch(name)]:
        raise ValueError(
            f"Duplicate feature names in {where} make the match ambiguous: {listing(twice)}. "
            "Make the names unique in the same way in both, or give the very same features "
            "in the same order."
        )

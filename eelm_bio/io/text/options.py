"""What the user said about a table, and how an error tells them what else to say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any, Self

from eelm_bio._runtime.messages import check_choice, listing, option, options

_LISTS = ("columns", "annotations", "na_values")


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `io.read` that concern tables."""

    format: str | None = None
    measure: str | None = None
    level: str | None = None
    max_qvalue: float | None = None
    samples_in: str | None = None
    sample_column: str | None = None
    feature_column: str | None = None
    columns: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    na_values: tuple[str, ...] = ()
    sep: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    pad_rows: bool = False
    sheet: str | None = None
    encoding: str = "utf-8"
    roll_up: bool = False  # The caller can reach `level` from a long report's precursors.

    def __post_init__(self) -> None:
        if self.samples_in is not None:
            check_choice("samples_in", self.samples_in, ["columns", "rows"])
        if self.decimal is not None:
            check_choice("decimal", self.decimal, [".", ","])
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n'):
            raise ValueError(f"{option('sep', self.sep)} must be one character, such as ';'.")
        cutoff = self.max_qvalue
        if cutoff is not None and not (isinstance(cutoff, Real) and 0 <= cutoff <= 1):
            raise ValueError(f"{option('max_qvalue', cutoff)} must be a number from 0 to 1.")

    @classmethod
    def of(cls, **given: Any) -> Self:
        """As users pass them: where a list is taken, so is a single name or number."""
        for name in set(_LISTS) & set(given):
            value = given[name]
            items = [value] if isinstance(value, str | Real | None) else value
            given[name] = tuple(str(item).strip() for item in items if item is not None)
        return cls(**given)

    def adding(self, argument: str, *more: str) -> str:
        """The argument to pass next, which keeps what was passed already."""
        return spelt(**{argument: [*getattr(self, argument), *more]})

    def refuse(self, what: str, *arguments: str) -> None:
        """An option that would be ignored is a misunderstanding."""
        for name in arguments:
            if (value := getattr(self, name)) != getattr(ReadOptions, name):
                raise ValueError(f"{spelt(**{name: value})} does not apply to {what}.")


def spelt(**arguments: object) -> str:
    """Arguments as the user would pass them, with a single name in place of a list of one."""
    for name, value in arguments.items():
        if isinstance(value, list | tuple):
            arguments[name] = value[0] if len(value) == 1 else list(value)
    return options(**arguments)


def squashed(name: str) -> str:
    """A name by its letters and digits alone, which R's `make.names` and the like leave."""
    return re.sub(r"[\W_]+", "", name).lower()


def matching(names: Sequence[str], patterns: Sequence[str], argument: str) -> set[int]:
    """The positions of the names that are given outright or by a pattern such as "LFQ *"."""
    positions: dict[str, list[int]] = {}
    for at, name in enumerate(names if patterns else ()):
        positions.setdefault(name, []).append(at)
    found: set[int] = set()
    for pattern in patterns:
        hits = positions.get(pattern) or [
            at for at, name in enumerate(names) if name and fnmatchcase(name, pattern)
        ]
        if not hits:
            raise ValueError(
                f"{option(argument, pattern)} matches no column. The table has: "
                f"{listing(names, 12)}."
            )
        found.update(hits)
    return found

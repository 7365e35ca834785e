"""The terms of a linear model, in the order and the coding of R's `terms` and `model.matrix`.

A term's columns are made when they are asked for, so thousands of patients need none.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise, product
from math import prod
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.design import crossed
from eelm_bio._runtime.memory import require_memory
from eelm_bio._runtime.messages import listing, option

from .evaluate import Value, evaluate, factor
from .syntax import Call, FormulaError, Name, Node, deparse, names_in, parse

INTERCEPT = "(Intercept)"

# A term as it is written: the names of the variables that it multiplies.
_Product: TypeAlias = frozenset[str]


@dataclass(frozen=True, eq=False)
class Variable:
    """What stands between a formula's operators, such as `sex` or `ns(age, 3)`."""

    name: str
    sources: frozenset[str]
    """The columns of the samples that it is computed from."""
    values: Value
    """A factor without unused levels, or samples by columns of numbers."""

    @classmethod
    def of(cls, node: Node, samples: pd.DataFrame) -> Self:
        name, values = deparse(node), evaluate(node, samples)
        if len(values) != len(samples):
            raise FormulaError(f"{name} does not have a value for each sample.")
        if values.dtype.kind == "f":
            values = values.reshape(len(samples), -1)
            undefined = ~np.isfinite(values).all(axis=1)
        else:
            undefined = pd.isna(values)
        if undefined.any():
            raise FormulaError(
                f"{name} has no finite value for {listing(samples.index[undefined])}, as after a "
                "log of 0 or for a level that is not listed. Change the formula, or leave those "
                "samples out."
            )
        sources = frozenset(name for name in names_in(node) if name in samples)
        return cls(name, sources, values if values.dtype.kind == "f" else factor(values))

    @property
    def is_factor(self) -> bool:
        return isinstance(self.values, pd.Categorical)

    @cached_property
    def levels(self) -> Ints | None:
        return self.codes if self.is_factor else _levels(self.values)

    @property
    def codes(self) -> Ints:
        """The same for samples that have the same value."""
        return self.values.codes.astype(int) if self.is_factor else crossed(self.values)

    def names(self, every_level: bool) -> list[str]:
        if self.is_factor:
            return [self.name + level for level in self.values.categories[int(not every_level) :]]
        width = self.values.shape[1]
        return [self.name] if width == 1 else [f"{self.name}{at + 1}" for at in range(width)]

    def columns(self, every_level: bool, rows: Ints) -> Floats:
        if not self.is_factor:
            return self.values[rows]
        coded = np.arange(not every_level, len(self.values.categories))
        return (self.values.codes[rows, None] == coded).astype(float)


@dataclass(frozen=True, eq=False)
class Term:
    variables: dict[Variable, bool]
    """Each with whether it has a column for every level, or none for the first."""
    n_samples: int

    @property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables) or INTERCEPT

    @cached_property
    def sources(self) -> frozenset[str]:
        return frozenset().union(*(variable.sources for variable in self.variables))

    @cached_property
    def width(self) -> int:
        return prod(len(variable.names(every)) for variable, every in self.variables.items())

    @property
    def names(self) -> list[str]:
        parts = [variable.names(every) for variable, every in self.variables.items()]
        return [":".join(backwards[::-1]) or INTERCEPT for backwards in product(*parts[::-1])]

    @property
    def holds_means(self) -> bool:
        """Whether each sample has a 1 in one of its columns, and 0 in the others."""
        return all(variable.is_factor and every for variable, every in self.variables.items())

    @cached_property
    def levels(self) -> Ints | None:
        """If it is a factor, each sample's level."""
        if len(self.variables) == 1:
            return next(iter(self.variables)).levels
        return _levels(self.columns())

    def columns(self, rows: Ints | None = None) -> Floats:
        rows = np.arange(self.n_samples) if rows is None else rows
        return self.columns_at(dict.fromkeys(self.variables, rows), len(rows))

    def columns_at(self, rows: dict[Variable, Ints], count: int) -> Floats:
        """With each variable taken from rows of its own."""
        columns = np.ones((count, 1))
        for variable, every in self.variables.items():
            own = variable.columns(every, rows[variable])
            columns = (own[:, :, None] * columns[:, None, :]).reshape(count, -1)
        return columns


@dataclass(frozen=True, eq=False)
class Model:
    formula: Node
    terms: list[Term]
    samples: pd.DataFrame

    @classmethod
    def of_formula(cls, text: str, samples: pd.DataFrame) -> Self:
        try:
            if not isinstance(text, str):
                raise FormulaError("Give it as text, such as '~ genotype * treatment'.")
            match formula := parse(text):
                case Call("~", (_, _)):
                    raise FormulaError("It must have nothing to the left of '~'.")
                case Call("~", (right,)):
                    formula = right
            return cls._of(formula, samples)
        except (FormulaError, RecursionError) as error:
            reason = error if isinstance(error, FormulaError) else "It is too long."
            raise ValueError(
                f"{option('design', text)} is no formula for these samples. {reason}"
            ) from None

    @classmethod
    def of_columns(cls, names: Sequence[str], samples: pd.DataFrame) -> Self:
        formula: Node = Name(names[0])
        for name in names[1:]:
            formula = Call("+", (formula, Name(name)))
        return cls._of(formula, samples)

    @classmethod
    def _of(cls, formula: Node, samples: pd.DataFrame) -> Self:
        expansion = _Expansion()
        products = sorted(expansion.products(formula), key=len)
        variables = {name: Variable.of(node, samples) for name, node in expansion.found.items()}
        terms = [Term({}, len(samples))] * expansion.intercept
        lacks_means = not expansion.intercept
        for at, names in enumerate(products):
            coding = {}
            for variable in (variables[name] for name in variables if name in names):
                # A first level needs no column if an earlier term stands in for it.
                rest = names - {variable.name}
                covered = not rest or any(rest <= earlier for earlier in products[:at])
                coding[variable] = variable.is_factor and (lacks_means or not covered)
                lacks_means &= not variable.is_factor
            terms.append(term := Term(coding, len(samples)))
            if len(coding) > 1:
                size = 8 * term.width * (len(samples) + term.width)
                require_memory(size, f"The term {term.name}", "Leave it out of the formula.")
        if not terms:
            raise FormulaError("It has no term.")
        return cls(formula, terms, samples)

    @cached_property
    def places(self) -> dict[Term, slice]:
        """Of the terms among the model's columns."""
        ends = accumulate((term.width for term in self.terms), initial=0)
        return {term: slice(*span) for term, span in zip(self.terms, pairwise(ends), strict=True)}

    @cached_property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    def matrix(self, terms: Iterable[Term]) -> Floats:
        return np.hstack([term.columns() for term in terms])

    def weights(self, term: Term, own: Floats) -> Floats:
        """For all columns, from those for one term's."""
        weights = np.zeros(len(self.names))
        weights[self.places[term]] = own
        return weights

    def touching(self, variables: frozenset[Variable]) -> list[Term]:
        """The terms that hold one of these, and curves of the same columns, such as a square."""
        sources = frozenset().union(*(variable.sources for variable in variables))
        return [
            term
            for term in self.terms
            if variables & term.variables.keys() or (term.sources & sources and term.levels is None)
        ]

    @cached_property
    def constant(self) -> Floats | None:
        """The coefficients that raise every sample by 1. None if the model passes through 0."""
        for term in self.terms:
            if term.holds_means:
                return self.weights(term, np.ones(term.width))
        matrix = self.matrix(self.terms)
        solution = np.linalg.lstsq(matrix, np.ones(len(matrix)))[0].round(12)
        return solution if np.allclose(matrix @ solution, 1) else None


def _levels(columns: Floats) -> Ints | None:
    """Numbers are a factor if they let each level have a mean of its own, as 0 and 1 do."""
    levels = crossed(columns) if columns.size else np.zeros(len(columns), int)
    rows = columns[np.unique(levels, return_index=True)[1]]
    if len(rows) > rows.shape[1] + 1:
        return None
    saturated = len(rows) == 1 or np.linalg.matrix_rank(rows - rows[0]) == len(rows) - 1
    return levels if saturated else None


@dataclass
class _Expansion:
    """Multiplies a formula out."""

    intercept: bool = True
    found: dict[str, Node] = field(default_factory=dict)
    """The variables, in the order in which they are written."""

    def products(self, node: Node, added: bool = True) -> list[_Product]:
        return list(dict.fromkeys(self._products(node, added)))

    def _products(self, node: Node, added: bool) -> Iterator[_Product]:
        match node:
            case 0 | 1:
                self.intercept = bool(node) == added
            case Call("(" | "+", parts):
                for part in parts:
                    yield from self.products(part, added)
            case Call("-", (*first, second)):
                kept = [each for part in first for each in self.products(part, added)]
                dropped = self.products(second, not added)
                yield from (each for each in kept if each not in dropped)
            case Call("^", (base, float(power))) if power > 1 and not power % 1:
                powers = single = self._operand(base, node, added)
                for _ in range(min(int(power), len(single) + 1) - 1):
                    powers = list(dict.fromkeys(a | b for a in single for b in powers))
                yield from powers
            case Call(":" | "*" | "/" | "%in%" as operator, parts):
                left, right = (self._operand(part, node, added) for part in parts)
                yield from {"*": left + right, "/": left}.get(operator, [])
                left = [frozenset().union(*left)] if operator == "/" else left
                right = [frozenset().union(*right)] if operator == "%in%" else right
                yield from (a | b for a in left for b in right)
            case _:
                _check_variable(node)
                self.found.setdefault(name := deparse(node), node)
                yield frozenset({name})

    def _operand(self, part: Node, whole: Node, added: bool) -> list[_Product]:
        if not (products := self.products(part, added)):
            raise FormulaError(f"For the arithmetic in {deparse(whole)}, put it in I().")
        return products


def _check_variable(node: Node) -> None:
    match node:
        case Name("."):
            raise FormulaError("'.' is not supported. Name the columns.")
        case Call("|" | "||" | "Error"):
            raise FormulaError(
                f"Random effects such as ({deparse(node)}) are not supported. Name the column of "
                f"the units that were sampled repeatedly in {option('replicate_key')}."
            )
        case Call("offset"):
            raise FormulaError("offset() is not supported. Subtract it from the values instead.")
        case Call("^" | "~") | float() | str():
            raise FormulaError(
                f"{deparse(node)} is no term. Arithmetic goes in I(), and a column's name in "
                "backticks if it has spaces or signs in it."
            )

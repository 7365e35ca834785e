"""The terms of a model and its contrasts from a formula, by formulaic."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import Formula, model_matrix
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS

from eelm_bio._core.arrays import Floats
from eelm_bio._core.design import Contrast
from eelm_bio._runtime.messages import listing, option

from .terms import Term, between_groups, complete_column, is_number

# R's names, for formulas that come from R or from its users.
_CONTEXT = {"factor": TRANSFORMS["C"], "ns": TRANSFORMS["cr"]}


@dataclass(frozen=True)
class FormulaModel:
    samples: pd.DataFrame
    """The columns that the formula uses."""
    spec: Any
    matrix: Floats

    @classmethod
    def of(cls, text: str, samples: pd.DataFrame) -> Self:
        try:
            formula = Formula(text)
            if hasattr(formula, "lhs"):
                raise ValueError(f"{option('design', text)} must have nothing to the left of '~'.")
            # formulaic does not list the variables inside transforms such as center().
            words = {word.strip("`") for word in re.findall(r"`[^`]*`|[\w.]+(?![\w.(])", text)}
            names = set(map(str, formula.required_variables)) - set(_CONTEXT)
            names |= words & set(samples.columns)
            used = pd.DataFrame(
                {name: _variable(samples, name) for name in sorted(names)}, range(len(samples))
            )
            with np.errstate(all="ignore"):
                matrix = model_matrix(formula, used, context=_CONTEXT, na_action="ignore")
        except FormulaicError as error:
            raise ValueError(
                f"{option('design', text)} is no formula for these samples: "
                f"{str(error).splitlines()[0]} An example is "
                "'~ genotype * treatment + `body weight`'."
            ) from None
        values = matrix.to_numpy(float)
        if (undefined := ~np.isfinite(values)).any():
            raise ValueError(
                f"In the design, {listing(matrix.columns[undefined.any(axis=0)])} has no finite "
                f"value for {listing(samples.index[undefined.any(axis=1)])}, as after a log of 0. "
                "Change the formula, or leave those samples out."
            )
        return cls(used, matrix.model_spec, values)

    @property
    def terms(self) -> list[Term]:
        """In the order of the matrix's columns."""
        found = sorted(self.spec.term_indices.items(), key=lambda item: list(item[1]))
        return [Term.of(self._variables(term), self.matrix[:, at]) for term, at in found]

    def coefficients(self, asked: list[str]) -> list[tuple[frozenset[str], Contrast]]:
        """Each with its term's variables. By default those of the last term.

        They go by a column's name, a term's or a variable's, in formulaic's spelling or R's.
        """
        names = list(self.spec.column_names)
        terms = {term: self._tested_columns(term) for term in self.spec.terms if term.degree}
        known = {
            _plain(*self._variables(term)): at
            for term, at in terms.items()
            if len(self._variables(term)) == 1
        }
        known |= {_plain(names[at]): [at] for columns in terms.values() for at in columns}
        known |= {_plain(str(term)): columns for term, columns in terms.items()}
        if names[0] == "Intercept" and (asked in (["Intercept"], ["(Intercept)"]) or not terms):
            return [(frozenset(), Contrast("(Intercept)", np.eye(len(names))[0], None, False))]
        chosen = []
        for name in asked or [str(term) for term in terms][-1:] or ["Intercept"]:
            if not known.get(_plain(name)):
                columns = [names[at] for columns in terms.values() for at in columns]
                raise ValueError(
                    f"The design has no term {name!r} to test. Choose {option('coef')} from "
                    f"{listing(dict.fromkeys([*map(str, terms), *columns]), 30)}."
                )
            chosen += known[_plain(name)]
        return [self._coefficient(at) for at in dict.fromkeys(chosen)]

    def between(self, name: str, group: int, reference: int) -> Contrast:
        """Two levels of a factor, averaged over the samples' other variables."""
        if name not in self.samples:
            raise ValueError(
                f"Add {name!r} to the formula in {option('design')}, or name a {option('coef')}."
            )
        weights = self._mean_row(name, group) - self._mean_row(name, reference)
        plain = not self._interacts(frozenset({name}))
        return between_groups(self.samples[name], group, reference, weights, plain)

    def _mean_row(self, name: str, code: int) -> Floats:
        """Of the matrix, if every sample had this level of a factor."""
        codes = np.full(len(self.samples), code)
        alike = pd.Categorical.from_codes(codes, dtype=self.samples[name].dtype)
        matrix = self.spec.get_model_matrix(self.samples.assign(**{name: alike}), context=_CONTEXT)
        return matrix.to_numpy(float).mean(axis=0)

    def _tested_columns(self, term: Any) -> list[int]:
        return list(self.spec.term_indices[term])[self._has_every_level(term) :]

    def _has_every_level(self, term: Any) -> bool:
        """As a factor has without an intercept. Its first level is the reference all the same."""
        columns = self.matrix[:, self.spec.term_indices[term]]
        return bool(np.isin(columns, (0, 1)).all() and (columns.sum(axis=1) == 1).all())

    def _coefficient(self, at: int) -> tuple[frozenset[str], Contrast]:
        term, columns = next(pair for pair in self.spec.term_indices.items() if at in pair[1])
        weights, variables = np.eye(self.matrix.shape[1])[at], self._variables(term)
        weights[columns[0]] -= self._has_every_level(term)
        # Less their lowest values, so that a column of 1 and 2 is a factor as one of 0 and 1 is.
        levels = self.matrix[:, self._tested_columns(term)]
        levels, own = levels - levels.min(axis=0), self.matrix[:, at] - self.matrix[:, at].min()
        plain = not self._interacts(variables)
        sides = np.array([own == 1, ~levels.any(axis=1)])
        is_level = plain and np.isin(levels, (0, 1)).all() and sides.any(axis=1).all()
        name = self.spec.column_names[at]
        return variables, Contrast(name, weights, sides if is_level else None, plain)

    def _variables(self, term: Any) -> frozenset[str]:
        return frozenset(map(str, self.spec.term_variables[term])) & frozenset(self.samples)

    def _interacts(self, variables: frozenset[str]) -> bool:
        return any(
            term.degree > 1 and variables & self._variables(term) for term in self.spec.terms
        )


def _variable(samples: pd.DataFrame, name: str) -> Any:
    column = complete_column(samples, name)
    return column.to_numpy() if is_number(column) else column.array


def _plain(name: str) -> frozenset[str]:
    """Such that 'dose[T.high]:sex[T.m]' and R's 'sexm:dosehigh' are the same."""
    return frozenset(re.sub(r"\[(?:T\.)?(.*?)\]|[`\s]", r"\1", name).replace(" ", "").split(":"))

"""What is to be tested, as contrasts of a model's columns.

That is two groups, or what `coef` names: a term, a column, or arithmetic on columns as in limma's
`makeContrasts`. Two levels of a factor give the same contrast by every route.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np

from eelm_bio._core.arrays import Floats, Ints
from eelm_bio._core.design import Contrast, crossed, label_codes
from eelm_bio._runtime.messages import listing, option

from ..terms import level_name
from .model import INTERCEPT, Model, Term, Variable
from .syntax import LETTER, Call, FormulaError, Name, Node, deparse, parse, quoted

# All pairs of 45 groups. More than that is a column of identifiers, not of conditions.
MOST_CONTRASTS = 1000


@dataclass(frozen=True)
class Asked:
    contrast: Contrast
    """Its weights are for all columns of the model."""
    variables: frozenset[Variable]
    """Those that it tests."""
    is_level: bool = False
    """Whether it would change if every value rose by the same amount."""


def pairs_to_test(count: int, every_pair: bool) -> list[tuple[int, int]]:
    """Each level against the first; or against all earlier ones, unless these are too many."""
    if every_pair and count * (count - 1) / 2 <= MOST_CONTRASTS:
        return [(later, first) for first, later in combinations(range(count), 2)]
    return [(later, 0) for later in range(1, count)]


def between_groups(model: Model, column: str, pairs: Sequence[tuple[int, int]]) -> list[Asked]:
    """Pairs of levels of a factor, averaged over the samples' other variables."""
    sources, groups = frozenset({column}), model.samples[column].cat
    codes = groups.codes.to_numpy(int)
    terms = [term for term in model.terms if column in term.sources]
    variables = frozenset(v for term in terms for v in term.variables if column in v.sources)
    if not terms:
        raise ValueError(
            f"Add {column!r} to the formula in {option('design')}, or name a {option('coef')}."
        )

    @cache
    def mean_row(code: int) -> Floats:
        """Of the model matrix, if every sample were in this group."""
        row = np.zeros(len(model.names))
        for term in terms:
            rows = np.arange(1 if term.sources == sources else len(codes))
            moved = {
                each: _stand_ins(model, each, column, code)[rows]
                if column in each.sources
                else rows
                for each in term.variables
            }
            row[model.places[term]] = term.columns_at(moved, len(rows)).mean(axis=0)
        return row

    plain, asked = all(term.sources == sources for term in terms), []
    for pair in pairs:
        group, reference = (level_name(groups.categories[code]) for code in pair)
        weights, sides = mean_row(pair[0]) - mean_row(pair[1]), codes == np.c_[list(pair)]
        contrast = Contrast(f"{group} vs {reference}", weights, sides, plain, (group, reference))
        asked.append(Asked(contrast, variables))
    return asked


def _stand_ins(model: Model, variable: Variable, column: str, code: int) -> Ints:
    """For each sample, one of the group `code` that is like it in the variable's other sources."""
    members = np.flatnonzero(model.samples[column].cat.codes.to_numpy() == code)
    if not (others := variable.sources - {column}):
        return np.full(len(model.samples), members[0])
    kinds = crossed(*(label_codes(model.samples[name]) for name in others))
    of_kind = np.full(kinds.max() + 1, -1)
    of_kind[kinds[members]] = members
    if (of_kind < 0).any():
        raise ValueError(
            f"The groups of {column!r} cannot be compared through {variable.name}. Write that "
            f"as an interaction with ':', or name a {option('coef')}."
        )
    return of_kind[kinds]


def coefficients(model: Model, names: Sequence[str], joint: bool) -> list[Asked]:
    """By default those of the last term."""
    asked: list[Asked] = []
    whole: list[Term] = []
    for name in names or [model.terms[-1].name]:
        terms = _named_terms(model, name)
        asked += [each for term in terms for each in _of_term(model, term, joint)]
        asked += [] if terms else [_of_columns(model, name)]
        whole += terms
    if not asked:
        raise ValueError(f"{whole[0].name} is the same in all samples, so it cannot be tested.")
    asked = list({each.contrast.weights.tobytes(): each for each in asked}.values())
    for each in asked:
        _check_ordered_partners(model, each.contrast, whole if joint else [])
    touched = model.touching(frozenset().union(*(each.variables for each in asked)))
    if joint and set(touched) <= set(whole) and not any(each.is_level for each in asked):
        # If none of these has an effect, the gaps do not vary with them either.
        return [replace(each, contrast=replace(each.contrast, counts_gaps=True)) for each in asked]
    return asked


def _named_terms(model: Model, name: str) -> list[Term]:
    """The term of that name, or else all that are computed from that column alone."""
    terms, bare = model.terms, name.strip("`")
    return (
        [term for term in terms if term.name in (name, quoted(name))]
        or [term for term in terms if _plain(term.name) == _plain(name)]
        or [term for term in terms if term.sources == {bare}]
        or [term for term in terms if term.name == INTERCEPT and name == "Intercept"]
    )


def _of_term(model: Model, term: Term, joint: bool) -> Iterator[Asked]:
    """Its columns, or the differences between its levels if the columns are their means."""
    if term.width > MOST_CONTRASTS:
        raise ValueError(
            f"{term.name} has {term.width:,} columns to test, and the limit is "
            f"{MOST_CONTRASTS:,}. Name another term in {option('coef')}."
        )
    is_factor = [variable.is_factor for variable in term.variables] == [True]
    alone = model.touching(frozenset(term.variables)) == [term]
    if term.variables and (term.holds_means or (joint and is_factor and alone)):
        backwards = crossed(*(variable.codes for variable in reversed(term.variables)))
        first = np.unique(backwards, return_index=True)[1]
        rows, names = term.columns(first), [_cell_name(term, sample) for sample in first]
        for a, b in pairs_to_test(len(rows), every_pair=joint):
            weights = model.weights(term, rows[a] - rows[b])
            yield _asked(model, f"{names[a]} vs {names[b]}", weights)
        return
    occurs = np.count_nonzero(term.columns(), axis=0)
    for name, own, has_samples in zip(term.names, np.eye(term.width), occurs, strict=True):
        if has_samples or not joint:
            yield _asked(model, name.replace("`", ""), model.weights(term, own))


def _of_columns(model: Model, text: str) -> Asked:
    if (weights := _column(model, text)) is not None:
        return _asked(model, text, weights)
    # R's names, such as factor(day)10 and sitenew york, need no backticks here.
    spelt = sorted((name for name in model.names if name in text), key=len, reverse=True)
    names = "|".join(map(re.escape, spelt)) or "(?!)"
    pattern = rf"(?<!{LETTER})({names})(?!{LETTER})|`[^`]*`"
    enclosed = re.sub(pattern, lambda name: quoted(name[1]) if name[1] else name[0], text)
    try:
        total = _arithmetic(model, parse(enclosed) if re.search("[-+*/]", text) else Name(text))
        if isinstance(total, float) or not total.any():
            raise FormulaError("It weighs no column.")
    except FormulaError as error:
        choices = dict.fromkeys([*(term.name for term in model.terms), *model.names])
        raise ValueError(
            f"The design has no term {text!r} to test. {error} Choose {option('coef')} from "
            f"{listing(choices, 30)}."
        ) from None
    asked = _asked(model, text.strip(), total)
    if asked.contrast.sides is None:
        return asked
    named = replace(asked.contrast, name=" vs ".join(asked.contrast.side_names))
    return replace(asked, contrast=named)


def _arithmetic(model: Model, node: Node) -> Floats | float:
    if isinstance(node, float):
        return node
    if not isinstance(node, Call) or node.function not in ("(", "+", "-", "*", "/"):
        name = node.text if isinstance(node, Name) else deparse(node)
        if (weights := _column(model, name)) is not None:
            return weights
        if re.search(r"\.[LQC]\b", name):
            raise FormulaError(
                "An ordered factor is coded as any other. For its trends, write "
                "poly(as.numeric(x), 2) in the formula."
            )
        raise FormulaError(f"{name!r} is none of its columns.")
    parts = [_arithmetic(model, argument) for argument in node.arguments]
    match node.function, parts:
        case sign, [only]:
            return -only if sign == "-" else only
        case "+" | "-" as sign, [left, right] if np.ndim(left) == np.ndim(right):
            return left + right if sign == "+" else left - right
        case "*", [left, right] if np.ndim(left) + np.ndim(right) < 2:
            return left * right
        case "/", [left, float(divisor)] if divisor:
            return left / divisor
    raise FormulaError("Columns can only be added, subtracted and scaled by numbers.")


def _column(model: Model, name: str) -> Floats | None:
    """By R's name, by one such as 'dose[T.high]', or by the level whose mean it is."""
    name, names = INTERCEPT if name == "Intercept" else name, model.names
    plain = _plain(name)
    found = [at for at, each in enumerate(names) if each == name]
    found = found or [at for at, each in enumerate(names) if _plain(each) == plain]
    for term, place in model.places.items():
        span, is_main = range(place.start, place.stop), len(term.variables) == 1
        if is_main and term.holds_means:
            found = found or [at for at in span if names[at] == term.name + name]
            if "[T." in name and len(found) == 1 and found[0] in span[1:]:
                return _unit(model, found[0]) - _unit(model, span[0])
            if "[T." in name and found == [span[0]]:
                return None
        if is_main and len(plain) == 1 and name.startswith(f"{term.name}["):
            found = [at for at in found if at in span]
    if len(found) > 1:
        raise ValueError(f"Several columns of the design are called {name!r}. Rename a variable.")
    return _unit(model, found[0]) if found else None


def _unit(model: Model, at: int) -> Floats:
    return np.eye(1, len(model.names), at)[0]


def _plain(name: str) -> frozenset[str]:
    """Such that 'dose[T.high]:sex[T.m]' and R's 'sexm:dosehigh' are the same."""
    name = re.sub(r"\[(?:T\.)?(True|False)\]", lambda level: level[1].upper(), name)
    name = re.sub(r"\[(?:T\.)?(.*?)\]", r"\1", name)
    return frozenset(re.sub(r"""[`'"\s]""", "", name).split(":"))


def _weighed(model: Model, weights: Floats) -> list[Term]:
    return [term for term, place in model.places.items() if weights[place].any()]


def _asked(model: Model, name: str, weights: Floats) -> Asked:
    terms = _weighed(model, weights)
    variables = frozenset(variable for term in terms for variable in term.variables)
    level = np.zeros(1) if model.constant is None else weights * model.constant
    if not np.isclose(level.sum(), 0, atol=1e-9 * np.abs(level).sum()):
        name = INTERCEPT if name in (INTERCEPT, "Intercept") else f"{name} vs 0"
        return Asked(Contrast(name, weights, None, False), variables, is_level=True)
    # Effects that add up in the values do not in the gaps, so these speak only to one slope or to
    # two levels, of variables that are in no other term.
    term = terms[0]
    alone = model.touching(variables) == [term]
    if alone and (samples := _two_levels(term, weights[model.places[term]])):
        assert term.levels is not None
        sides = term.levels == term.levels[samples, None]
        names = _cell_name(term, samples[0]), _cell_name(term, samples[1])
        return Asked(Contrast(name, weights, sides, True, names), variables)
    is_slope = alone and term.width == 1 and len(term.variables) == 1
    return Asked(Contrast(name, weights, None, is_slope), variables)


def _two_levels(term: Term, weights: Floats) -> list[int]:
    """A sample of each of the two levels whose difference this is, if it is one."""
    if term.levels is None or not (term.holds_means or len(term.variables) == 1):
        return []
    first = np.unique(term.levels, return_index=True)[1]
    rows = term.columns(first)
    for sign in 1, -1:
        outer = np.argmax(sign * rows @ weights)
        for other in np.flatnonzero((rows[outer] - sign * weights == rows).all(axis=1)):
            return [first[outer], first[other]][::sign]
    return []


def _cell_name(term: Term, sample: int) -> str:
    values = (np.ravel(variable.values[sample]).tolist() for variable in term.variables)
    return ":".join(level_name(item) for value in values for item in value)


def _check_ordered_partners(model: Model, contrast: Contrast, tested: list[Term]) -> None:
    """R averages a coefficient over the levels of an ordered factor that it interacts with."""
    for term in _weighed(model, contrast.weights):
        for wider in model.terms:
            if wider in tested or not term.variables.keys() < wider.variables.keys():
                continue
            for variable, every_level in wider.variables.items():
                is_ordered = variable.is_factor and variable.values.ordered
                if is_ordered and not every_level and variable not in term.variables:
                    raise ValueError(
                        f"{contrast.name!r} depends on how the ordered factor {variable.name} is "
                        "coded, and R's polynomial coding is not supported. To test it at the "
                        f"first level, write factor({variable.name}, ordered = FALSE). To average "
                        f"groups over the levels, name their column in {option('groupby')}."
                    )

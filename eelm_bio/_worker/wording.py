"""Python's messages in R's terms. The arguments have the same names in both languages."""

import json
import re

from eelm_bio._runtime.messages import Dialect


class RDialect(Dialect):
    def option(self, name: str, value: object) -> str:
        return super().option("assay" if name == "layer" else name, value)

    def literal(self, value: object) -> str:
        if isinstance(value, list | tuple):
            nested = any(isinstance(item, list | tuple) for item in value)
            return f"{'list' if nested else 'c'}({', '.join(map(self.literal, value))})"
        if isinstance(value, str):
            escaped = json.dumps(value, ensure_ascii=False)[1:-1].replace('\\"', '"')
            return "'" + escaped.replace("'", "\\'") + "'"
        return self.term(super().literal(value))

    def term(self, words: str) -> str:
        return _R_TERMS.get(words, words)


_R_TERMS = {
    "None of": "None of",
    "None": "NULL",
    "True": "TRUE",
    "False": "FALSE",
    "NaN": "NA",
    "-np.inf": "-Inf",
    "np.inf": "Inf",
    "np.nan": "NA",
    "-inf": "-Inf",
    "inf": "Inf",
    "io.save_model": "saveModel()",
    "layer=": "assay=",
    "Stream it from file to file with output= and max_memory=": (
        "Save it as h5ad and run eelm-bio impute on that file"
    ),
    "the samples are its rows": "the samples are its columns",
    "(low, high)": "c(low, high)",
    "an integer from 0, a Generator or None": "a whole number from 0",
}
# Quoted names are the user's, and match first so that they stay as they are.
_TERM = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*"|""" + "|".join(map(re.escape, _R_TERMS)) + r")(?!\w)"
)
_LIST = re.compile(r"(?<==)\[([^\[\]]*)\]")


def for_r(problem: BaseException | str) -> str:
    text = str(problem.args[0] if isinstance(problem, KeyError) and problem.args else problem)
    if isinstance(problem, OSError):
        return text
    text = _TERM.sub(lambda found: _R_TERMS.get(found[0], found[0]), text)
    return _LIST.sub(r"c(\1)", text) or type(problem).__name__

"""How a message spells Python's arguments and words in R."""

import json

from eelm_bio._runtime.messages import Dialect

_ARGUMENTS = {
    "layer": "assay",
    "groupby": "group",
    "label_key": "label",
    "sample_sheet": "samples",
}
# R holds its matrix in memory, so only the shell can stream.
_IN_THE_SHELL = {"output": "eelm-bio impute", "max_memory": "--max-memory"}
_TERMS = {
    "None": "NULL",
    "True": "TRUE",
    "False": "FALSE",
    "NaN": "NA",
    "np.nan": "NA",
    "np.inf": "Inf",
    "-np.inf": "-Inf",
    "inf": "Inf",
    "-inf": "-Inf",
    "obs": "the samples' annotations",
    "var": "the features' annotations",
    "sheet.reset_index(drop=True)": "rownames(sheet) <- NULL",
    "pp.eelm_impute": "eelmImpute()",
    "tl.aslfn_classify": "aslfnClassify()",
    "io.save_model": "saveModel()",
    "the samples are its rows": "the samples are its columns",
    "an integer from 0, a Generator or None": "a whole number from 0",
}


class RDialect(Dialect):
    def option(self, name: str, value: object) -> str:
        return _IN_THE_SHELL.get(name) or super().option(_ARGUMENTS.get(name, name), value)

    def literal(self, value: object) -> str:
        if isinstance(value, list | tuple):
            nested = any(isinstance(item, list | tuple) for item in value)
            return f"{'list' if nested else 'c'}({', '.join(map(self.literal, value))})"
        if isinstance(value, str):  # R reads JSON's escapes.
            escaped = json.dumps(value, ensure_ascii=False)[1:-1].replace('\\"', '"')
            return "'" + escaped.replace("'", "\\'") + "'"
        return self.term(super().literal(value))

    def term(self, words: str) -> str:
        return _TERMS.get(words, words)

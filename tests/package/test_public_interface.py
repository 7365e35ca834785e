"""Rules that hold for every public name."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import eelm_bio as eb

MODULES = ["pp", "tl", "pl", "io", "r", "metrics", "datasets"]
ESTIMATORS = ["EELMImputer", "ASLFNClassifier", "ELMRegressor", "ELMClassifier"]
PUBLIC = {name: getattr(eb, name) for name in ESTIMATORS} | {
    f"{module}.{name}": getattr(getattr(eb, module), name)
    for module in MODULES
    for name in getattr(eb, module).__all__
}

# What may be passed by position. For the functions not named here, that is the data alone.
POSITIONAL = {
    "pp.aggregate_features": ["adata", "key"],
    "pp.normalize_samples": ["adata", "groupby"],
    "pp.eelm_impute": ["adata"],
    "pp.match_features": ["adata", "reference"],
    "r.aslfn_predict": ["r_object", "model"],
    "tl.aslfn_classify": ["adata", "label_key"],
    "tl.aslfn_predict": ["adata", "model"],
    "tl.differential_test": ["adata", "groupby"],
    "tl.compare_imputers": ["adata"],
    "pp.filter_missing": ["adata", "min_valid", "groupby"],
    "tl.compare_classifiers": ["adata", "label_key"],
    "pl.heatmap": ["adata", "features"],
    "pl.gap_pattern": ["adata", "groupby"],
    "pl.filled_feature": ["adata", "feature", "groupby"],
    "metrics.nrmse": ["truth", "imputed", "mask"],
    "metrics.goodman_kruskal_gamma": ["x", "y"],
    "io.read": ["path"],
    "io.write": ["adata", "path"],
    "io.save_model": ["adata", "path"],
    "datasets.srbct": [],
    "r.to_anndata": ["r_object"],
    "r.differential_test": ["r_object", "groupby"],
    "r.to_expressionset": ["adata"],
    "r.to_summarizedexperiment": ["adata"],
    "r.eelm_impute": ["r_object"],
    "r.aggregate_features": ["r_object", "key"],
    "r.aslfn_classify": ["r_object", "label_key"],
    "r.write_r": ["adata", "path"],
}

DEFAULTS = {
    "pp.eelm_impute": {
        "layer": None,
        "key_added": "eelm",
        "method": "auto",
        "n_neighbors": 200,
        "subspace_size": 5,
        "n_models": 100,
        "n_hidden": 10,
        "missing_values": np.nan,
        "missingness": "auto",
        "scale": "auto",
        "bounds": "auto",
        "batch_key": None,
        "max_missing": 1.0,
        "mask_var": None,
        "rng": 0,
        "n_jobs": None,
        "copy": False,
    },
    "tl.aslfn_classify": {
        "layer": None,
        "key_added": "aslfn",
        "groups": None,
        "cv": 5,
        "mask_var": None,
        "rng": 0,
        "n_jobs": None,
        "copy": False,
    },
    "tl.aslfn_predict": {"layer": None, "key_added": "aslfn", "copy": False},
}


def parameters(name):
    return inspect.signature(PUBLIC[name]).parameters


def positional(name):
    return [key for key, p in parameters(name).items() if p.kind < p.KEYWORD_ONLY]


def documented(name):
    """The names under the docstring's Parameters heading."""
    sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(PUBLIC[name]), flags=re.M)
    section = dict(zip(sections[1::2], sections[2::2], strict=True)).get("Parameters", "")
    lines = re.findall(r"^[\w*\\][^:\n]*", section, flags=re.M)
    return set(re.findall(r"\w+", " ".join(lines)))


def test_every_promised_name_exists_and_no_other_is_at_the_top():
    assert set(POSITIONAL) <= set(PUBLIC)
    assert set(eb.__all__) == {*MODULES, *ESTIMATORS, "__version__"}


@pytest.mark.parametrize("name", sorted(set(PUBLIC) - set(ESTIMATORS)))
def test_data_comes_first_and_options_are_keyword_only(name):
    found = positional(name)
    if name in POSITIONAL:
        assert found == POSITIONAL[name]
    else:
        assert found in (["adata"], ["path"], ["scores"], ["table"])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_take_keywords_but_for_their_size(name):
    assert positional(name) in ([], ["n_hidden"])


@pytest.mark.parametrize("name", DEFAULTS)
def test_defaults_stay_as_promised(name):
    found = {key: parameters(name)[key].default for key in DEFAULTS[name]}
    np.testing.assert_equal(found, DEFAULTS[name])


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_documented(name):
    assert documented(name) == set(parameters(name))


def imported_by(statement):
    code = f"{statement}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


CONTAINERS_AND_PLOTS = {"anndata", "scanpy", "pandas", "sklearn", "matplotlib", "dask", "rpy2"}


def test_importing_the_package_loads_nothing_heavy():
    heavy = CONTAINERS_AND_PLOTS | {"numpy", "scipy", "numba", "h5py", "pyarrow", "zarr"}
    assert not imported_by("import eelm_bio") & heavy


def test_the_array_cores_load_no_containers_or_plots():
    loaded = imported_by(
        "import eelm_bio._core.impute, eelm_bio._core.classify, eelm_bio._core.elm"
    )
    assert not loaded & CONTAINERS_AND_PLOTS


def test_the_citation_names_this_version():
    citation = (Path(__file__).parents[2] / "CITATION.cff").read_text(encoding="utf-8")
    assert f"\nversion: {eb.__version__}\n" in citation


def test_no_message_spells_an_argument_by_itself():
    """The shell and R could not spell it their way. `_runtime.messages.option` does."""
    arguments = {each for name in PUBLIC for each in parameters(name)} - {"sep"}  # Excel's "sep=".
    spelt = re.compile(rf"\b({'|'.join(arguments)})=")
    found = []
    for path in Path(eb.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        texts = (node for node in nodes if isinstance(node, ast.Constant))
        found += [
            (path.name, node.lineno)
            for node in texts
            if id(node) not in docstrings and spelt.search(str(node.value))
        ]
    assert found == []

import numpy as np
import pytest

import eelm_bio as eb


@pytest.mark.filterwarnings("ignore:.*unlike any training sample")
def test_another_cohort_is_aligned_and_scored_as_in_python(r):
    model = eb.r.aslfn_classify(r("small"), "lineage", max_features=5, cv=2)
    other = r("x <- small_se; assay(x) <- assay(x) / 2 + seq_len(300) %% 7; x")
    options = {"new_cohort": True, "label_key": "lineage", "positive": "T", "explain": True}
    result = eb.r.aslfn_predict(other, model, **options)
    r.check("validObject(x)", "metadata(x)$aslfn$metrics$sensitivity > 0.8", x=result)
    trained = eb.r.to_anndata(r("small"))
    eb.tl.aslfn_classify(trained, "lineage", max_features=5, cv=2)
    expected = eb.tl.aslfn_predict(eb.r.to_anndata(other), trained, copy=True, **options)
    found = eb.r.to_anndata(result).obs["aslfn_proba.T"]
    np.testing.assert_allclose(found, expected.obsm["aslfn_proba"][:, 1])
    parts = eb.r.to_anndata(result).layers["aslfn_contribution"]
    np.testing.assert_allclose(parts, expected.layers["aslfn_contribution"], atol=1e-6)


def test_filled_cells_count_as_gaps(r):
    result = eb.r.aslfn_classify(eb.r.eelm_impute(r("small")), "lineage", cv=2)
    r.check("all(x$aslfn_n_missing == colSums(is.na(exprs(small))))", x=result)

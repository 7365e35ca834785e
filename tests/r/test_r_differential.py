import numpy as np

import eelm_bio as eb


def test_an_r_object_gives_a_data_frame_with_pythons_result():
    adata = eb.datasets.srbct()[:, :200].copy()
    expected = eb.tl.differential_test(adata, "label", contrasts="all")
    filled = eb.r.eelm_impute(eb.r.to_expressionset(adata))
    frame = eb.r.differential_test(filled, "label", contrasts="all")
    assert list(frame.rx2("feature")) == expected.index.tolist()
    np.testing.assert_allclose(frame.rx2("pvalue"), expected["pvalue"], rtol=1e-6)
    assert frame.rx2("rank").typeof.name == "INTSXP"
    np.testing.assert_array_equal(frame.rx2("rank"), expected["rank"])
    assert list(frame.do_slot("steps")) == expected.attrs["steps"]

import pandas as pd
import pytest

from eelm_bio._report.labels import descriptions, feature_labels


def test_names_are_as_given_and_shared_ones_get_their_identifier():
    names = ["SM 18:1;O2/16:0", "SM 18:1;O2/18:0", "Unknown", "Unknown"]
    var = pd.DataFrame({"Metabolite name": names, "description": "Cer 18:1;O2"}, [*"abcd"])
    assert feature_labels(var) == [*names[:2], "Unknown (c)", "Unknown (d)"]
    assert feature_labels(pd.DataFrame(index=names)) == names
    assert descriptions(var) == ["Cer 18:1;O2"] * 4


def test_symbols_are_found_and_fall_back_on_identifiers():
    var = pd.DataFrame(
        {"Gene": [1, 2, 3], "T: Gene names": ["TP53;TP63", None, " "], "mine": list("abc")},
        ["P1", "P2;P3", "P4"],
    )
    assert feature_labels(var) == ["TP53;TP63", "P2;P3", "P4"]
    assert feature_labels(var, "mine") == ["a", "b", "c"]
    assert feature_labels(var, False) == ["P1", "P2;P3", "P4"]
    with pytest.raises(KeyError, match="'mine'"):
        feature_labels(var, "symbol")


def test_uniprot_headers_give_symbols_and_descriptions():
    headers = [
        ";sp|P02533|K1C14_HUMAN Keratin 14 OS=Homo sapiens OX=9606 GN=KRT14 PE=1 SV=4;tr|A0|A0_H x",
        "Arginase-1 OS=Mus musculus OX=10090 GN=Arg1 PE=1 SV=1",
        None,
    ]
    var = pd.DataFrame({"Fasta headers": headers}, ["P1", "P2", "P3"])
    assert feature_labels(var) == ["KRT14", "Arg1", "P3"]
    assert feature_labels(var, False) == ["P1", "P2", "P3"]
    assert descriptions(var) == ["Keratin 14", "Arginase-1", ""]

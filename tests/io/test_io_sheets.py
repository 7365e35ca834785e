"""Sample sheets as files and data frames, and CLS files."""

import pandas as pd
import pytest

from eelm_bio.io._sample_sheet import join_frame

MATRIX = "gene,raw/007.mzML,raw/a-2.mzML,raw/NA.mzML\nx,1,2,3\n"
SHEET = "run,group,age\nNA,None,50\n007,ill,31.5\na-2,NA,\n"


@pytest.fixture
def joined(parsed, saved):
    def join(sheet, name="sheet.csv"):
        return parsed(MATRIX, sample_sheet=saved(sheet, name)).obs

    return join


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET,
        SHEET.replace(",", "\t"),
        SHEET.replace(",", ";").replace(".", ","),
        SHEET.replace(",", " , "),
        "\ufeffMy samples\r\n\r\n" + SHEET.replace("\n", "\r\n") + ",,\r\n",
        SHEET.replace("007", "X007").replace("a-2", "A.2"),
        SHEET.removeprefix("run,"),
        "group,age,file\nill,31.5,raw/007.mzML\nNone,50,raw/NA.mzML\n,,raw/a-2.mzML\n",
    ],
)
def test_joined_by_name(joined, sheet):
    obs = joined(sheet)
    assert list(obs.columns) == ["group", "age"]
    assert obs["group"].isna().tolist() == [False, True, False]
    assert obs.dropna().to_dict("list") == {"group": ["ill", "None"], "age": [31.5, 50]}


def test_workbook_with_notes_first(parsed, tmp_path):
    with pd.ExcelWriter(tmp_path / "sheet.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="notes")
        pd.DataFrame({"id": [2, 1], "dose": [20, 10]}).to_excel(book, startrow=2, index=False)
    adata = parsed("gene,1,2\nx,5,6\n", sample_sheet=tmp_path / "sheet.xlsx")
    assert adata.obs.to_dict("list") == {"dose": [10, 20]}


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (SHEET.replace("a-2", "a-3"), "matrix: 'raw/a-2.mzML'. Only in sheet.csv: 'a-3'"),
        ("run,group\nu,ill\nv,well\n", "The matrix has 'raw/007.mzML'.* begin 'u', 'v'"),
        (SHEET + "007,well,3\n", "'007' twice, in lines 3 and 5"),
        (SHEET.split("\n", 1)[1], "no header"),
        (SHEET.replace("ill", "ill, very"), "line 3 has 4 cells"),
    ],
)
def test_mismatch(joined, sheet, message):
    with pytest.raises(ValueError, match=message):
        joined(sheet)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [(SHEET + "b,ill,3\n", "left out: 'b'"), (SHEET.replace("None", "Ill"), "'ill', 'Ill'")],
)
def test_doubts_are_named(joined, sheet, message):
    with pytest.warns(UserWarning, match=message):
        assert len(joined(sheet)) == 3


@pytest.mark.parametrize("labels", ["ALL AML ALL", "0 1 0", "x\ty\tx", "1 2 1", "all aml ALL "])
def test_cls(joined, labels):
    obs = joined(f"3 2 1\r\n# ALL AML\r\n{labels}\r\n", "labels.cls")
    assert list(obs["class"]) == ["ALL", "AML", "ALL"]


def test_cls_numbers_out_of_order(joined):
    with pytest.warns(UserWarning, match="0 was read as 'ALL'"):
        assert list(joined("3 2 1\n#ALL AML\n1 0 0\n", "a.cls")["class"]) == ["AML", "ALL", "ALL"]


def test_cls_of_another_matrix(joined):
    with pytest.raises(ValueError, match="has 2 labels, but the matrix has 3 samples"):
        joined("2 2 1\n# ALL AML\n0 1\n", "labels.cls")


NAMES = ["s1", "s2", "s3", "s4"]
FRAME = pd.DataFrame({"id": NAMES, "group": pd.Categorical(list("bbaa"), ["b", "a"])})


@pytest.mark.parametrize(
    "frame",
    [
        FRAME[::-1],
        FRAME[::-1].reset_index(drop=True),
        FRAME.set_index("id")[::-1],
        FRAME.assign(id=[f"D:/{name.upper()}.raw" for name in NAMES])[::-1],
        FRAME.assign(id=NAMES[::-1]).set_axis(NAMES),
        FRAME.assign(id=NAMES[::-1], Sample_ID=NAMES),
        FRAME[["group"]],
        FRAME[["group"]].set_axis(["1", "2", "5", "10"]).assign(age=[31, 42, 53, 64]),
    ],
)
def test_a_frame_is_joined_by_name_and_keeps_its_types(frame):
    expected = FRAME["group"].set_axis(NAMES)
    pd.testing.assert_series_equal(join_frame(NAMES, frame)["group"], expected)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.assign(id=list("wxyz")), "No column of the sample sheet names the samples"),
        (FRAME[["group"]].set_axis(list("wxyz")), "rows begin 'w', 'x'"),
        (FRAME[["group"]].iloc[[2, 0, 1, 3]], "rows begin '2', '0'"),
        (FRAME.replace("s3", "s5"), "Only in the matrix: 's3'"),
        (FRAME.replace("s3", "s1"), "'s1' twice, in rows 1 and 3"),
        (FRAME[["group"]][:3], "has 3 rows"),
        (FRAME.assign(matched_sample=NAMES[::-1]), "'id', 'matched_sample' .* in different rows"),
    ],
)
def test_a_frame_with_other_names_is_not_joined_by_position(frame, message):
    with pytest.raises(ValueError, match=message):
        join_frame(NAMES, frame)


def test_samples_without_names_or_with_repeated_ones_go_by_position():
    frame = FRAME.assign(replicate=[1, 2, 1, 2])
    assert list(join_frame(list("0123"), frame)["id"]) == NAMES
    assert list(join_frame(list("xyxy"), frame.set_axis(list("xyxy")))["id"]) == NAMES


def test_two_keys_that_disagree_are_refused_in_a_file_too(parsed, saved):
    with pytest.raises(ValueError, match=r"'order', 'mouse' of sheet\.csv .* Call the right one"):
        parsed("gene,1,2\nx,5,6\n", sample_sheet=saved("order,mouse\n1,2\n2,1\n", "sheet.csv"))


NUMBERED = pd.DataFrame({"group": list("aabb"), "run": [3, 1, 4, 2]})


@pytest.mark.parametrize("names", [list("1234"), ["X1", "X2", "X3", "X4"]])
def test_plain_numbers_never_reorder_a_frame(names):
    for runs in ([3, 1, 4, 2], [3.0, 1.0, 4.0, 2.0], list("3142"), [3, 1, 4, 9]):
        with pytest.raises(ValueError, match=r"column 'run' .* call the column 'sample'"):
            join_frame(names, NUMBERED.assign(run=runs))
    for frame, keys in [
        (NUMBERED, ["group"]),
        (NUMBERED.set_axis(names), None),
        (NUMBERED.assign(run=[1, 2, 3, 4]), None),
        (NUMBERED.assign(run=[2, 1, 2, 1]), None),
    ]:
        assert join_frame(names, frame, keys).to_dict("list") == frame.to_dict("list")
    by_name = join_frame(names, NUMBERED.rename(columns={"run": "sample"}))
    assert list(by_name["group"]) == list("abab")

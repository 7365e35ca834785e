"""A run's outputs change together or not at all, whichever step fails."""

import errno
import os
import threading
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from anndata import AnnData

import eelm_bio as eb
from eelm_bio._runtime.atomic import remove, replacing, together

OLD = {"table": "old", "mask": "old", "stale": "old", "store/part": "old"}
NEW = {"table": "new", "mask": "new", "report": "new", "store/other": "new"}


def contents(folder, hidden=True):
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    found = {name: path for name, path in found.items() if hidden or not name.startswith(".")}
    return {
        name: path.read_text() if path.is_file() else "empty"
        for name, path in found.items()
        if path.is_file() or not any(path.iterdir())
    }


def put(path, text="new"):
    with replacing(path) as draft:
        draft.write_text(text)


def run(folder):
    with together():
        with together():
            put(folder / "table")
            put(folder / "mask")
            remove(folder / "stale")
        put(folder / "report")
        with replacing(folder / "store") as draft:
            draft.mkdir()
            (draft / "other").write_text("new")
        assert contents(folder, hidden=False) == OLD


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "store").mkdir()
    for name, text in OLD.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture
def failing(monkeypatch):
    """Make the calls of a method of Path fail that have these numbers, before or after the work."""

    def fail(method, steps, error, after=False):
        monkeypatch.undo()
        real, calls = getattr(Path, method), count()

        def patched(*args, **options):
            fails = next(calls) in steps
            result = real(*args, **options) if after or not fails else None
            if fails:
                raise error
            return result

        monkeypatch.setattr(Path, method, patched)

    return fail


def test_all_take_effect_at_the_end(folder):
    run(folder)
    assert contents(folder) == NEW


@pytest.mark.parametrize("step", range(4))
def test_a_full_disk_changes_nothing(folder, failing, step):
    failing("write_text", [step], OSError(errno.ENOSPC, "full"), after=True)
    name = ["table", "mask", "report", "store"][step]
    with pytest.raises(OSError, match=f"Cannot write .*{name}: No space.*Nothing was changed"):
        run(folder)
    assert contents(folder) == OLD


@pytest.mark.parametrize("step", range(8))
def test_a_file_that_is_open_elsewhere_changes_nothing(folder, failing, step):
    failing("replace", [step], PermissionError(errno.EACCES, "in use"))
    with pytest.raises(PermissionError, match=r"such as Excel, close it\. Nothing was changed"):
        run(folder)
    assert contents(folder) == OLD


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("step", range(8))
def test_ctrl_c_changes_nothing(folder, failing, step, after):
    failing("replace", [step], KeyboardInterrupt(), after)
    with pytest.raises(KeyboardInterrupt):
        run(folder)
    assert contents(folder) == OLD


@pytest.mark.parametrize("second", range(8, 15))
def test_a_failed_rollback_loses_nothing_and_says_what_is_left(folder, failing, second):
    failing("replace", [7, second], OSError(errno.EIO, "gone"))
    with pytest.raises(OSError, match="Nor could all be put back") as caught:
        run(folder)
    visible, message = contents(folder, hidden=False), str(caught.value)
    assert "table" not in visible
    assert len(set(visible.values())) <= 1
    assert list(contents(folder).values()).count("old") == len(OLD)
    assert all(str(old) in message for old in folder.glob(".*/old"))
    new = [name.split("/")[0] for name, text in visible.items() if text == "new"]
    assert all(f"{folder / name} is new" in message for name in new)


def test_a_block_that_fails_takes_back_only_its_own(folder):
    def fail():
        with together():
            put(folder / "mask")
            raise ValueError("no")

    with together():
        put(folder / "table")
        with pytest.raises(ValueError, match="no"):
            fail()
    assert contents(folder) == OLD | {"table": "new"}


def test_the_last_change_to_a_path_counts(folder):
    with together():
        remove(folder / "mask")
        put(folder / "table", "first")
        put(folder / "mask")
        put(folder / "table")
        remove(folder / "absent")
    assert contents(folder) == OLD | {"table": "new", "mask": "new"}


def test_another_thread_writes_by_itself(folder):
    with together():
        thread = threading.Thread(target=put, args=[folder / "table"])
        thread.start()
        thread.join()
        assert (folder / "table").read_text() == "new"


@pytest.mark.skipif(os.name == "nt", reason="Links need a privilege.")
def test_removing_a_link_keeps_its_file(folder):
    (folder / "link").symlink_to(folder / "table")
    remove(folder / "link")
    assert contents(folder) == OLD


@pytest.mark.parametrize("layer", ["eelm", "X"])
@pytest.mark.parametrize("step", range(4))
def test_a_table_keeps_its_mask_when_it_cannot_be_replaced(tmp_path, failing, layer, step):
    def filled(gaps):
        layers = {"eelm": np.where(gaps, 9.5, 1.5), "eelm_mask": gaps, "eelm_sd": gaps * 0.5}
        return AnnData(np.where(gaps, np.nan, 1.5), layers=layers)

    eb.io.write(filled(np.eye(3) == 1), tmp_path / "out.csv")
    before = contents(tmp_path)
    failing("replace", [step], PermissionError(errno.EACCES, "in use"))
    with pytest.raises(PermissionError, match="Nothing was changed"):
        eb.io.write(filled(np.eye(3) == 0), tmp_path / "out.csv", layer=layer)
    assert contents(tmp_path) == before

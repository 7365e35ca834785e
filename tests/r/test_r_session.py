import subprocess
import sys
from pathlib import Path

import pytest

START_R_THEN_A_CHILD = """
import subprocess, sys
from eelm_bio.r._session import rinterface
rinterface()
subprocess.run([sys.executable, "-c", "import os, ssl; print(os.getenv('LD_LIBRARY_PATH'))"])
"""


@pytest.mark.parametrize("library_path", [None, "libraries"])
def test_starting_r_leaves_child_pythons_their_own_libraries(library_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    if library_path:
        monkeypatch.setenv("LD_LIBRARY_PATH", library_path)
    command = [sys.executable, "-c", START_R_THEN_A_CHILD]
    assert subprocess.check_output(command, text=True).strip() == str(library_path)


def test_a_summarizedexperiment_is_read_by_an_r_that_has_loaded_no_package():
    path = Path(__file__).parents[1] / "released" / "files" / "se_filled.rds"
    code = "import sys, eelm_bio; print(eelm_bio.io.read(sys.argv[1], quiet=True).shape)"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(16, 40)\n", "")

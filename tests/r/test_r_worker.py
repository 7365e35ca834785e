import os
import subprocess
import sys

import numpy as np
import pytest

from eelm_bio._runtime.messages import option, options, speaking
from eelm_bio._worker.assays import choose_assays
from eelm_bio._worker.wording import RDialect

FILLED = ["raw", "log", "eelm", "eelm_mask", "eelm_sd", "weights", "qc_mask"]
UNS = {"eelm": {"n_filled": 3, "params": {"layer": "log"}}}


def test_the_worker_quits_when_idle(tmp_path):
    command = [sys.executable, "-m", "eelm_bio._worker", str(os.getpid()), "0.1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as worker:
        print(str(tmp_path).encode().hex(), file=worker.stdin, flush=True)
        assert worker.wait(300) == 0
    assert (tmp_path / "reply").exists()


@pytest.mark.parametrize(
    ("assay", "key_added", "needed"),
    [
        (None, None, "raw log eelm eelm_mask"),
        ("log", None, "log eelm eelm_mask"),
        (3, None, "eelm eelm_mask"),
        ("qc_mask", "other", "eelm eelm_mask qc_mask"),
        ("log", "eelm", "raw log eelm eelm_mask eelm_sd qc_mask"),
    ],
)
def test_only_the_assays_that_a_tool_can_need_cross(assay, key_added, needed):
    choice = choose_assays(FILLED, UNS, assay, key_added)
    assert [FILLED[at] for at in choice.needed] == needed.split()


def test_a_remedy_is_r_code_that_gives_the_values_back(r):
    text = 'it\'s "None" \\ `x` \n\u00e8'
    with speaking(RDialect()):
        code = options(layer=text, a=[0, -np.inf, np.nan], b=None, c=True, d=[("x", "y")])
        assert option("layer") == "assay="
    r.check(
        f"identical(list({code}), list(assay = text, a = c(0, -Inf, NA), b = NULL, c = TRUE, "
        "d = list(c('x', 'y'))))",
        text=text,
    )

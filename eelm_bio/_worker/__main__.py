"""Serve one R session: ``python -m eelm_bio._worker R_PID IDLE_SECONDS``.

Each line on stdin names a folder that holds a request, in hexadecimal. The worker asks for the
assays that it needs with a line on stdout, and R answers when they are in the folder. The reply
goes there too, and another line says so. Progress goes to stderr, which R shows.
"""

import gc
import os
import sys
import threading
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from eelm_bio._runtime.messages import speaking
from eelm_bio._version import __version__

from . import exchange
from .jobs import JOBS, Request
from .wording import RDialect


class Watchdog(threading.Thread):
    """Ends the process once R is gone, even in mid-job, or has had no work for it for long."""

    def __init__(self, r_pid: int, idle_seconds: float) -> None:
        super().__init__(daemon=True)
        self._r, self._idle_seconds = psutil.Process(r_pid), idle_seconds
        self.idle_since: float | None = None

    def run(self) -> None:
        while self._r_is_running() and not self._is_unused():
            time.sleep(0.25)
        os._exit(0)

    def _is_unused(self) -> bool:
        since = self.idle_since
        return since is not None and time.monotonic() - since > self._idle_seconds

    def _r_is_running(self) -> bool:
        try:
            return self._r.is_running() and self._r.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


def fetch(folder: Path, study: str, positions: list[int]) -> list[Any]:
    print("eelm_bio send", study, *(at + 1 for at in positions), flush=True)
    if sys.stdin.readline().strip() != "sent":
        raise RuntimeError("R could not send the assays.")  # It has the reason.
    return exchange.read(folder / "assays")


def answer(folder: Path) -> None:
    reply: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught, speaking(RDialect()):
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", ".* names are not unique")  # R allows that.
        try:
            sent = exchange.read(folder / "request")
            value = JOBS[sent["job"][0]](Request(folder, partial(fetch, folder), sent))
            exchange.write(value, folder / "value")
        except Exception as error:
            (folder / "value").unlink(missing_ok=True)
            reply["error"] = _describe(error)
    reply["warnings"] = list(dict.fromkeys(str(warning.message) for warning in caught))
    exchange.write(reply, folder / "reply")


def _describe(error: Exception) -> str:
    text = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    return text or type(error).__name__


def serve(r_pid: int, idle_seconds: float) -> None:
    watchdog = Watchdog(r_pid, idle_seconds)
    watchdog.start()
    gc.freeze()  # The imported modules last, so no job need search them for garbage.
    print(f"eelm_bio {__version__}", flush=True)
    for line in sys.stdin:
        watchdog.idle_since = None
        answer(Path(bytes.fromhex(line).decode()))
        watchdog.idle_since = time.monotonic()
        print("eelm_bio done", flush=True)
    os._exit(0)  # At once: R has ended, and nothing is left to tidy.


if __name__ == "__main__":
    serve(int(sys.argv[1]), float(sys.argv[2]))

"""A small process that outlives this one just long enough to end its solvers and delete their scratch folder.

It waits for the end of a pipe, which comes however Python ends, SIGKILL included. It runs as a script, so it imports
nothing of the package.
"""

import atexit
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path


def end_group(leader: int) -> None:
    """End a solver and whatever it started. MPI's launchers take their ranks with them."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


class Janitor:
    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="afcjax-")).resolve()
        self.dismissed = False
        command = [sys.executable, "-I", __file__, str(self.scratch)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        atexit.register(self._dismiss)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def watch(self, leader: int) -> None:
        self._tell(f"{leader}\n")

    def forget(self, leader: int) -> None:
        self._tell(f"{-leader}\n")

    def _tell(self, line: str) -> None:
        assert self._process.stdin
        if not self.dismissed:
            self._process.stdin.write(line.encode())

    def _dismiss(self) -> None:
        self.dismissed = True
        self._process.communicate(b"0\n")


_lock, _janitors = threading.Lock(), list[Janitor]()


def janitor() -> Janitor:
    """The one of this process."""
    with _lock:
        if not _janitors:
            _janitors.append(Janitor())
        return _janitors[0]


def _serve(scratch: str) -> None:
    leaders: set[int] = set()
    for number in map(int, sys.stdin):
        if not number:
            break
        leaders = leaders | {number} if number > 0 else leaders - {-number}
    for leader in leaders:
        end_group(leader)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _serve(sys.argv[1])

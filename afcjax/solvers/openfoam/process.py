"""One running solver, stepped an action at a time.

OpenFOAM's `externalCoupled` writes a file after each time step, removes its lock, sleeps until the lock is back, and
reads the next velocities. Two things take the second-long sleep out of that: a compressed twin of the lock, which
it accepts as the lock, and named pipes in place of the two files, on which it blocks instead. Only the first
group of patches has pipes: the solver reads the other groups' plain files after it.
"""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from afcjax.solvers.openfoam import folders
from afcjax.solvers.openfoam.coupling import FORCE_COLUMNS, Coupling
from afcjax.solvers.openfoam.installation import Settings
from afcjax.solvers.openfoam.janitor import end_group, janitor
from afcjax.solvers.openfoam.output import Table

LOG = "log"
_MARK = "\n// The settings of one coupled run\n"
_NEVER = 2**31 - 1
_LONGEST_LOG = 1 << 20
_POLL_MILLISECONDS = 50


class SolverFailure(Exception):
    """It crashed, hung or diverged."""


def set_up(case: Path, start: str, functions: dict[str, Any], **controls: Any) -> Path:
    """A scratch copy of a case that runs from this time with these function objects. It writes nothing unless told."""
    from afcjax.solvers.openfoam.dictionaries import entries

    folder, coupling = janitor().new_folder(), Coupling.of(case)
    folders.clone(case, folder, [start], link=True)
    controls = {
        "startFrom": "startTime",
        "startTime": start,
        "stopAt": "endTime",
        "endTime": float(start) + _NEVER * coupling.time_step,
        "deltaT": coupling.time_step,
        "adjustTimeStep": False,
        "writeControl": "timeStep",
        "writeInterval": _NEVER,
        "purgeWrite": 0,
        "writeFormat": "binary",
        "writePrecision": 16,
        "runTimeModifiable": False,
    } | controls
    with (folder / "system" / "controlDict").open("a", encoding="utf-8") as file:
        file.write(f"{_MARK}{entries(controls)}\nfunctions {{\n")
        # One at a time, since they run in the order that they are listed.
        file.writelines(entries({name: function}) for name, function in functions.items())
        file.write("}\n")
    return folder


def writing(interval: float, kept: int) -> dict[str, Any]:
    """The controls that write the fields at this interval of time from a run's start, and keep the last few."""
    # An interval in time steps would be counted from the start of the case's first run.
    return {"writeControl": "runTime", "writeInterval": interval, "purgeWrite": kept}


def detach(case: Path) -> None:
    """Take out what `set_up` added, so that a copy of a run is an ordinary case."""
    controls = case / "system" / "controlDict"
    controls.write_bytes(controls.read_bytes().partition(_MARK.encode())[0])


class Run:
    """A solver that runs from one of a case's times. Its first time step is taken at rest, before any action."""

    def __init__(
        self, case: Path, start: str, settings: Settings, functions: dict[str, Any] | None = None, **controls: Any
    ) -> None:
        """`functions` run after the coupling's readers, in place of its exchange, and must end with one."""
        self.coupling, self.settings, self.ended = Coupling.of(case), settings, False
        installation, coupling = settings.installation, self.coupling
        command = installation.command(coupling.solver, coupling.ranks)
        functions = coupling.readers() | (functions or {"exchange": coupling.exchange()})
        self.folder = set_up(case, start, functions, **controls)
        self.exchanges = [self.folder / "comms" / pattern for pattern in coupling.groups]
        for exchange in self.exchanges:
            exchange.mkdir(parents=True)
        self._group_faces = list(coupling.groups.values())
        self._lock = self.folder / "comms" / "OpenFOAM.lock"
        self._lock.touch()
        self._lock.with_suffix(".lock.gz").touch()
        self._to_solver, self._from_solver = (_pipe(self.exchanges[0] / name) for name in ("U.in", "p.out"))
        with (self.folder / LOG).open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=installation.environment(self.folder),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        janitor().watch(self._process.pid)
        self._command = np.zeros(len(coupling.velocities))
        self.probes: list[Table] = []
        self._forces: list[Table] = []

    def start(self) -> Float[np.ndarray, " readings"]:
        """Wait for the first time step, and give its readings."""
        self._await_step()
        written = self.folder / "postProcessing"
        for field in self.coupling.fields:
            if not (path := next((path for path in written.glob("probes/*/*") if path.name == field), None)):
                raise SolverFailure(f"has no field {field!r} to probe")
            self.probes.append(Table(path))
        self._forces = [Table(path) for name in ("force", "moment") for path in written.glob(f"forces/*/{name}.dat")]
        if self.coupling.forces and len(self._forces) != 2:
            raise SolverFailure("could not work out the forces")
        return self._readings(1)

    def advance(self, command: Float[np.ndarray, " actuators"]) -> Float[np.ndarray, " readings"]:
        """Ramp the actuators from the last command to this one over an action."""
        steps = self.coupling.steps
        ramp = np.linspace(self._command, command, steps + 1)[1:]
        for number, now in enumerate(ramp):
            # While the solver works on one step, the next one's text is made.
            texts = self._texts(now)
            if number:
                self._await_step()
            self._send(texts)
        self._await_step()
        self._command, readings = np.array(command, float), self._readings(steps)
        if not np.isfinite(readings).all() or np.abs(readings[:3]).max() > self.coupling.force_limit:
            raise SolverFailure("diverged")
        if (self.folder / LOG).stat().st_size > _LONGEST_LOG:
            os.truncate(self.folder / LOG, 0)
        return readings - self.coupling.offsets

    def _texts(self, command: np.ndarray) -> list[bytes]:
        """The faces' velocities, for each group of patches."""
        velocities = self.coupling.rest + np.tensordot(command, self.coupling.velocities, 1)
        groups = np.split(velocities, np.cumsum(self._group_faces)[:-1])
        return [len(rows) * b"%.15g %.15g %.15g\n" % tuple(rows.ravel().tolist()) for rows in groups]

    def _readings(self, steps: int) -> np.ndarray:
        forces = [table.new_rows()[:, table.columns("total_x", "total_y", "total_z")] for table in self._forces]
        parts = [*(forces or [np.zeros((steps, FORCE_COLUMNS))]), *(table.new_rows()[:, 1:] for table in self.probes)]
        if any(len(part) != steps for part in parts):
            raise SolverFailure("did not write its readings at every time step")
        rows = np.hstack(parts)
        readings = rows.mean(axis=0)
        readings[self.coupling.sampled] = rows[-1, self.coupling.sampled]
        return readings

    def _until(self, pipe: int, event: int, finished: Callable[[], bool]) -> None:
        """Call `finished` each time the pipe is ready, until it says so."""
        deadline, poll = time.monotonic() + self.settings.timeout, select.poll()
        poll.register(pipe, event)
        while not (poll.poll(_POLL_MILLISECONDS) and finished()):
            self._check(deadline)

    def _check(self, deadline: float) -> None:
        if (status := self._process.poll()) is not None:
            if status == -signal.SIGFPE:
                raise SolverFailure("diverged")
            raise SolverFailure(f"was ended by signal {-status}" if status < 0 else f"stopped with status {status}")
        if time.monotonic() > deadline:
            raise SolverFailure(f"hung: a time step took over {self.settings.timeout:g} s")

    def _send(self, texts: list[bytes]) -> None:
        for exchange, text in zip(self.exchanges[1:], texts[1:], strict=True):
            (exchange / "U.in").write_bytes(text)
        left = bytearray(texts[0])

        def sent() -> bool:
            del left[: os.write(self._to_solver, left)]
            return not left

        self._until(self._to_solver, select.POLLOUT, sent)

    def _await_step(self) -> None:
        self._until(self._from_solver, select.POLLIN, lambda: True)
        # The solver is about to remove its lock. Were that not put back, it would remove the twin next time.
        deadline = time.monotonic() + self.settings.timeout
        while True:
            waiting = not self._lock.exists()
            with contextlib.suppress(BlockingIOError):
                while os.read(self._from_solver, 1 << 16):
                    pass
            if waiting:
                return self._lock.touch()
            self._check(deadline)
            time.sleep(1e-5)

    def log(self) -> str:
        return (self.folder / LOG).read_text(encoding="utf-8", errors="replace")

    def stop(self) -> None:
        """End the solver, from any thread. Its folder stays."""
        self.ended = True
        if self._process.poll() is None:
            end_group(self._process.pid)
        self._process.wait()
        janitor().forget(self._process.pid)

    def close(self) -> None:
        self.stop()
        os.close(self._to_solver)
        os.close(self._from_solver)
        shutil.rmtree(self.folder, ignore_errors=True)


def _pipe(path: Path) -> int:
    """Held open at both ends, so that the solver may open and close it as often as it likes."""
    os.mkfifo(path)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)

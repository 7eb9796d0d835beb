"""The solvers that are running, and the moments of flow that they are at.

A moment's name is a hash of its case, its start and every command since, so it stands for one flow only. A step from
it uses the solver that is there, or a stored result, or else runs a new solver through the same commands.
"""

import atexit
import hashlib
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from afcjax.snapshot import Snapshot
from afcjax.solvers.openfoam import cache, folders, interruption, plane
from afcjax.solvers.openfoam.coupling import Coupling
from afcjax.solvers.openfoam.installation import Settings, log_end
from afcjax.solvers.openfoam.janitor import janitor
from afcjax.solvers.openfoam.process import Run, SolverFailure, detach, writing

MOST_ALIVE = 64
_FEW_ALIVE, _ABANDONED_SECONDS = 8, 60
_MOST_RESULTS, _MOST_MOMENTS = 2048, 200_000

_log = logging.getLogger(__name__)


class Name(NamedTuple):
    case: bytes
    start: int
    path: bytes = bytes(16)
    """A hash of the commands since the start."""

    def after(self, command: np.ndarray) -> "Name":
        return self._replace(path=hashlib.blake2b(self.path + command.tobytes(), digest_size=16).digest())


@dataclass(slots=True)
class _Moment:
    before: "_Moment | None"
    command: np.ndarray
    checksum: int | None = None
    """Of the readings that led here, which any later run through the same commands must repeat."""


class Pool:
    def __init__(self, settings: Settings, ranks: int) -> None:
        self.settings, self._lock = settings, threading.RLock()
        # Its threads, unlike an executor's, do not hold up Python's exit.
        self._threads = ThreadPool(max(1, settings.processes // ranks))
        atexit.register(self._threads.close)
        self._moments: OrderedDict[Name, _Moment] = OrderedDict()
        self._results: OrderedDict[Name, Any] = OrderedDict()
        self._idle: OrderedDict[Name, tuple[Run, float]] = OrderedDict()
        self._queued: dict[Name, tuple[Run, float]] = {}
        self._busy: set[Run] = set()
        self._interruptions = 0

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Queue work for when a core is free. Its result is None if a solver fails."""
        interruptions = self._interruptions

        def attempt() -> Any:
            try:
                return work(*arguments) if interruptions == self._interruptions and not janitor().dismissed else None
            except SolverFailure:
                return None

        return self._threads.apply_async(attempt)

    def results(self, jobs: Sequence[Any]) -> list[Any]:
        """Wait for submitted work. An error, such as Ctrl-C, ends every solver."""
        interruptions = self._interruptions
        try:
            for job in filter(None, jobs):
                while not job.ready():
                    interruption.check()
                    job.wait(0.1)
            results = [job and job.get() for job in jobs]
        except BaseException:
            self.interrupt()
            raise
        if janitor().dismissed or interruptions != self._interruptions:
            raise KeyboardInterrupt
        return results

    def interrupt(self) -> None:
        with self._lock:
            self._interruptions += 1
            self._results.clear()
            for run in self._busy:
                run.stop()
            for waiting in self._idle, self._queued:
                while waiting:
                    waiting.popitem()[1][0].close()

    @contextmanager
    def running(self, case: Path, start: str, **controls: Any) -> Iterator[Run]:
        """A started solver, which is closed afterward."""
        run = Run(case, start, self.settings, **controls)
        with self._watching(run):
            run.start()
            yield run
        run.close()

    @contextmanager
    def _watching(self, run: Run) -> Iterator[None]:
        """If anything goes wrong the solver is closed, and if it is to blame, the user is told."""
        with self._lock:
            self._busy.add(run)
        try:
            yield
        except BaseException as error:
            if isinstance(error, SolverFailure) and not run.ended and not janitor().dismissed:
                run.stop()
                message = "%s %s. Its case is kept in %s, and its log ends:\n%s"
                _log.warning(message, run.coupling.solver, error, cache.keep_failure(run.folder), log_end(run.log()))
            run.close()
            raise
        finally:
            with self._lock:
                self._busy.discard(run)

    def step(self, requests: Sequence[tuple[Name, np.ndarray, bool] | None]) -> list[np.ndarray | None]:
        """The readings after each command from its moment, or None where a solver failed.

        A request's flag says that no step is expected to follow it.
        """
        if len(requests) > MOST_ALIVE:
            raise ValueError(f"a batch of {len(requests)} OpenFOAM cases is over the {MOST_ALIVE} that can be alive")
        with self._lock:
            jobs = [request and self._job(*request) for request in requests]
            self._prune()
        return self.results(jobs)

    def _job(self, name: Name, command: np.ndarray, last: bool) -> Any:
        after, known = name.after(command), self._results.get(name.after(command))
        if not known or (known.ready() and (not known.successful() or known.get() is None)):
            moment = self._moments.setdefault(after, _Moment(self._moment(name), command))
            self._moments.move_to_end(after)
            if name in self._idle:
                self._queued[after] = self._idle.pop(name)
            self._results[after] = self.submit(self._advance, after, moment, last)
        return self._results[after]

    def _moment(self, name: Name) -> _Moment | None:
        if name == Name(name.case, name.start):
            return None
        if name not in self._moments:
            raise ValueError("this OpenFOAM state is from another process, or too long ago to step from: reset instead")
        return self._moments[name]

    def _prune(self) -> None:
        for table, most in (self._results, _MOST_RESULTS), (self._moments, _MOST_MOMENTS):
            while len(table) > most:
                table.popitem(last=False)
        for name, (run, since) in list(self._idle.items())[:-_FEW_ALIVE]:
            if len(self._idle) > MOST_ALIVE or time.monotonic() - since > _ABANDONED_SECONDS:
                del self._idle[name]
                run.close()

    def _advance(self, name: Name, moment: _Moment, last: bool) -> np.ndarray:
        with self._lock:
            queued = self._queued.pop(name, None)
        run = queued[0] if queued else self._replayed(name, moment.before)
        with self._watching(run):
            readings = _reach(run, moment)
        with self._lock:
            if last or name in self._idle:
                run.close()
            else:
                self._idle[name] = run, time.monotonic()
        return readings

    def _replayed(self, name: Name, moment: _Moment | None, **controls: Any) -> Run:
        """A new solver, brought from the name's start to this moment."""
        case = _developed(name)
        run = Run(case, folders.times(case)[name.start], self.settings, **controls)
        with self._watching(run):
            run.start()
            for each in _path(moment):
                _reach(run, each)
        return run

    def export(self, name: Name, folder: Path, interval: int, frames: int) -> bool:
        """Run to a moment again, writing every so many solver steps, and copy out the last frames."""
        controls = writing(interval * Coupling.of(_developed(name)).time_step, frames)
        run = self._replayed(name, self._moment(name), **controls)
        with self._watching(run):
            folders.clone(run.folder, folder, folders.times(run.folder)[-frames:])
        run.close()
        detach(folder)
        (folder / "case.foam").touch()
        return True

    def snapshot(self, name: Name) -> Snapshot:
        """Run to a moment again, and sample the flow there."""
        case = _developed(name)
        coupling = Coupling.of(case)
        functions = plane.samplers(case, self.settings.installation) | {"exchange": coupling.exchange()}
        steps = 1 + len(_path(self._moment(name))) * coupling.steps
        run = self._replayed(name, self._moment(name), functions=functions, **writing(steps * coupling.time_step, 1))
        with self._watching(run):
            snapshot = plane.read(run.folder)
        run.close()
        return snapshot


def _path(moment: _Moment | None) -> list[_Moment]:
    """The moments that lead to this one, and itself."""
    path = []
    while moment:
        path.append(moment)
        moment = moment.before
    return path[::-1]


def _developed(name: Name) -> Path:
    if not (case := cache.developed(name.case)):
        raise ValueError("the developed OpenFOAM flow is no longer stored: call env.prepare(params) again")
    return case


def _reach(run: Run, moment: _Moment) -> np.ndarray:
    readings = run.advance(moment.command)
    if moment.checksum not in (None, checksum := hash(readings.tobytes())):
        raise ValueError(
            f"{run.coupling.solver} gave another flow for the same actions, so this state cannot be stepped"
        )
    moment.checksum = checksum
    return readings


_lock, _pools = threading.Lock(), dict[tuple[Settings, int], Pool]()


def pool(settings: Settings, ranks: int = 1) -> Pool:
    """The one that every environment with these settings shares."""
    with _lock:
        if (settings, ranks) not in _pools:
            _pools[settings, ranks] = Pool(settings, ranks)
        return _pools[settings, ranks]

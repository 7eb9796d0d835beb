"""Running a case at rest until its flow has developed, once, and storing the times that episodes start from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from afcjax.solvers.openfoam import cache, folders
from afcjax.solvers.openfoam.coupling import Coupling
from afcjax.solvers.openfoam.pool import Pool
from afcjax.solvers.openfoam.process import detach, writing

_READINGS = "readings.npy"


class Development(NamedTuple):
    """So many rounds of `spacing` actions each. The flow after each of the last `starts` is stored."""

    rounds: int
    spacing: int
    starts: int


def _store(pool: Pool, case: Path, plan: Development, name: bytes) -> None:
    coupling = Coupling.of(case)
    interval = plan.spacing * coupling.steps
    # Each time written is one step short of an action's end, and a run's first step, at rest, makes that up.
    # Where every step is written, one more is run, so that even the first start has an earlier time level.
    spare = int(interval == 1)
    controls = writing(interval * coupling.time_step, plan.starts + spare)
    rest = np.zeros(len(coupling.velocities))
    with pool.running(case, folders.times(case)[-1], **controls) as run:
        readings = [run.advance(rest) for _ in range(plan.rounds * plan.spacing + spare)]
        starts = folders.times(run.folder)[-plan.starts - spare :][: plan.starts]
        with cache.storing(name) as stored:
            folders.clone(run.folder, stored, starts)
            detach(stored)
            coupling.save(stored)
            np.save(stored / _READINGS, readings[spare:])


def develop(pool: Pool, case: Path, plan: Development) -> tuple[bytes, Float[np.ndarray, "actions readings"]]:
    """The name of the developed flow in the cache, and the readings on the way to it."""
    coupling, installation = Coupling.of(case), pool.settings.installation
    solver = Path(installation.program(coupling.solver))
    name = cache.digest(case, plan, solver, solver.stat().st_mtime_ns)
    with cache.developing(name):
        if not cache.developed(name):
            _store(pool, case, plan, name)
        stored_case = cache.developed(name)
        assert stored_case
        return name, np.load(stored_case / _READINGS)

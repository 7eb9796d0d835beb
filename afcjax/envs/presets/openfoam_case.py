"""A user's own OpenFOAM case, with one action in [-1, 1] for each actuated patch."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.envs.actuators import Gains
from afcjax.envs.flow_env import FlowEnv
from afcjax.envs.params import FlowParams, plain
from afcjax.envs.rewards import Readings, Reward
from afcjax.envs.sensors import Channel, Sensors
from afcjax.envs.timing import Response
from afcjax.solvers.openfoam import Settings, cache
from afcjax.solvers.openfoam.callbacks import Bridge
from afcjax.solvers.openfoam.case_solver import CaseSolver
from afcjax.solvers.openfoam.coupling import FORCE_COLUMNS
from afcjax.solvers.openfoam.development import Development
from afcjax.solvers.openfoam.precision import in_double_precision
from afcjax.solvers.openfoam.user_case import adopt


@final
@dataclass(frozen=True)
class _InCaseUnits:
    """A reward that sees `probes`, `force` and `moment` whole, in double precision if they have large levels."""

    reward: Reward
    solver: CaseSolver

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.reward)

    def __call__(self, readings: Readings, **weights: Array) -> Array:
        names = "row", "actuators", "command", "observation", "time", "step"

        def reward(*values: Array) -> Array:
            given = Readings(**dict(zip(names, values, strict=False)))
            own_weights = dict(zip(weights, values[len(names) :], strict=True))
            return jnp.asarray(self.reward(given.replace(**self.solver.named(given.row)), **own_weights), float)

        values = *(getattr(readings, name) for name in names), *weights.values()
        has_levels = np.any(self.solver.adopted.coupling.offsets)
        return in_double_precision(reward, *values) if has_levels else reward(*values)


def build(
    folder: str | os.PathLike[str],
    solver: str,
    actuators: Sequence[str] | Mapping[str, Any],
    probes: Any,
    reward: Reward,
    fields: Sequence[str] = ("p",),
    forces: Sequence[str] = (),
    density: float = 1.0,
    zero_net_flux: bool = False,
    solver_steps: int = 10,
    time_step: float | None = None,
    episode_steps: int = 100,
    development_steps: int = 1,
    starts: int = 1,
    openfoam: str | os.PathLike[str] | None = None,
    processes: int | None = None,
    timeout: float = 120.0,
    references: Mapping[str, float] | None = None,
    **settings: Any,
) -> tuple[FlowEnv, FlowParams]:
    """The environment and its unprepared params. docs/openfoam.md explains each option.

    Example:
        afcjax.make("openfoam", folder="my case", solver="pimpleFoam", actuators=["jet"], probes=[(2, 0, 0)],
                    forces=["body", "jet"], reward=lambda readings: -readings.force[0])
    """
    for name, count in ("solver_steps", solver_steps), ("starts", starts), ("development_steps", development_steps):
        if not isinstance(count, int) or count < 1:
            raise ValueError(f"{name} must be a whole number, 1 or more")
    if starts > development_steps:
        raise ValueError("starts must not exceed development_steps, whose last steps they are")
    for name, value in ("density", density), ("time_step", 1.0 if time_step is None else time_step):
        if not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive")
    if not callable(reward):
        raise ValueError("reward must be a function of the readings")
    limits = Settings.of(openfoam, processes, timeout)
    if not isinstance(references, Mapping | None):
        raise ValueError("references must map the names of fields to numbers")
    adopted = adopt(
        Path(folder).expanduser().absolute(),
        solver,
        actuators,
        probes,
        fields,
        forces,
        solver_steps,
        time_step,
        float(density),
        references or {},
        limits,
    )
    if zero_net_flux and (len(adopted.flow_rates) < 2 or not np.all(adopted.flow_rates)):
        raise ValueError("zero_net_flux needs two or more actuators, each of which blows through its patch")
    bridge = Bridge(limits, adopted.readings, Development(development_steps, 1, starts), adopted.coupling.ranks)
    digest = cache.digest(adopted.case)
    case_solver = CaseSolver(digest=digest, adopted=adopted, bridge=bridge)
    flow_rates = tuple(adopted.flow_rates.tolist())
    settings = plain(settings)
    env = FlowEnv(
        solver=case_solver,
        actuators=Gains("speed", (1.0,) * len(flow_rates), flow_rates if zero_net_flux else None),
        sensors=Sensors((Channel("probed", tuple(range(adopted.readings - FORCE_COLUMNS))),)),
        reward=_InCaseUnits(reward, case_solver),
        response=Response(ramp=1.0),
        episode_steps=episode_steps,
        batch_width=bridge.batch_width,
        recipe={"settings": settings, "case": digest.hex(), "zero_net_flux": bool(zero_net_flux), "task": settings},
    )
    return env, env.task()

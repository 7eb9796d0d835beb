"""A user's own OpenFOAM case as an environment."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt

from afcjax.core.env import Step
from afcjax.core.spaces import Box
from afcjax.envs.plant import PlantEnv, PlantParams, as_arrays, observe, plain
from afcjax.solvers import surface
from afcjax.solvers.openfoam import Settings, cache
from afcjax.solvers.openfoam.callbacks import Bridge, Handle
from afcjax.solvers.openfoam.coupling import FORCE_COLUMNS
from afcjax.solvers.openfoam.development import Development
from afcjax.solvers.openfoam.precision import in_double_precision
from afcjax.solvers.openfoam.user_case import Adopted, adopt


class Readings(NamedTuple):
    """Means over one step, in the case's own units."""

    probes: dict[str, Array]
    """By field: one number a probe for a scalar, and a row for a vector."""
    force: Float[Array, " 3"]
    moment: Float[Array, " 3"]
    """About the origin."""
    actuators: Float[Array, " actuators"]
    """The multiples of their velocities that they had reached at the step's end."""


class Prepared(struct.PyTreeNode):
    stamp: Float[Array, " values"]
    starts: UInt[Array, "starts 9"]
    start_readings: Float[Array, "starts sensors"]

    @property
    def sound(self) -> Bool[Array, ""]:
        return jnp.isfinite(self.start_readings).all()


class CaseParams(PlantParams):
    speed: Float[Array, " actuators"]
    """What an action of one multiplies each actuator's velocity by."""


class CaseState(struct.PyTreeNode):
    step: Int[Array, ""]
    handle: Handle
    diverged: Bool[Array, ""]


@dataclass(frozen=True, kw_only=True)
class CaseEnv(PlantEnv):
    """One action in [-1, 1] for each actuated patch. The observation is each field in turn, at each probe in turn."""

    digest: bytes
    adopted: Adopted = field(compare=False, repr=False)
    bridge: Bridge
    reward: Callable[[Readings], ArrayLike]
    zero_net_flux: bool

    def task(self, **settings: Any) -> CaseParams:
        """Unprepared params. Fields that are not set here are as they were given to `make`."""
        count = len(self.adopted.flow_rates)
        return self._task(CaseParams(jnp.eye(count), jnp.zeros(()), None, jnp.ones(count)), settings)

    def observation_space(self, params: CaseParams) -> Box:
        return Box(-np.inf, np.inf, (self.adopted.readings - FORCE_COLUMNS,))

    def interface(self, params: CaseParams) -> dict[str, Any]:
        return {"probes": self.adopted.coupling.probes}

    def _actuate(self, params: CaseParams, command: Array) -> Array:
        if self.zero_net_flux:
            command = surface.balance(command, params.speed * self.adopted.flow_rates)
        return params.speed * command

    def _stamp(self, params: CaseParams) -> list[Array]:
        return [jnp.asarray(np.frombuffer(self.digest, np.uint8), float)]

    def _develop(self, params: CaseParams, stamp: Array) -> Prepared:
        def write_case(folder: Path) -> None:
            shutil.copytree(self.adopted.case, folder, dirs_exist_ok=True, copy_function=os.link)

        starts, readings = self.bridge.develop(write_case, ~self._valid(params))
        return Prepared(stamp, starts, self.bridge.at_starts(readings)[:, FORCE_COLUMNS:])

    @jax.jit
    def _reset(self, key: PRNGKeyArray, params: CaseParams) -> tuple[Array, CaseState]:
        phase_key, noise_key = jax.random.split(key)
        phase = jax.random.randint(phase_key, (), 0, len(params.prepared.starts))
        state = CaseState(jnp.zeros((), int), params.prepared.starts[phase], ~self._valid(params))
        return observe(noise_key, params, params.prepared.start_readings[phase], state.diverged), state

    @property
    def references(self) -> dict[str, float]:
        """What the observation has had subtracted from each field, in the case's units. The reward sees it whole."""
        return dict(self.adopted.references)

    def named(self, readings: Array, actuators: Array) -> Readings:
        """The bridge's (readings,) and the (actuators,) as a reward gets them, with their offsets added back."""
        coupling, widths = self.adopted.coupling, self.adopted.widths
        # A copy, since JAX remembers an array's precision, and this runs in two.
        readings = readings + np.copy(coupling.offsets)
        force, moment, *fields = jnp.split(readings, np.cumsum([3, 3, *(len(coupling.probes) * np.array(widths))])[:-1])
        probes = [
            values.reshape(-1, width) if width > 1 else values for values, width in zip(fields, widths, strict=True)
        ]
        return Readings(dict(zip(coupling.fields, probes, strict=True)), force, moment, actuators)

    def _reward(self, readings: Array, actuators: Array) -> Array:
        def reward(readings: Array, actuators: Array) -> Array:
            return jnp.asarray(self.reward(self.named(readings, actuators)), float)

        if np.any(self.adopted.coupling.offsets):
            return in_double_precision(reward, readings, actuators)
        return reward(readings, actuators)

    @jax.jit
    def step(self, key: PRNGKeyArray, state: CaseState, action: ArrayLike, params: CaseParams) -> Step:
        """Ramp the actuators to the action over one step. A solver that fails ends the episode as diverged."""
        params = as_arrays(params)
        actuators = self.effect(params, action)
        handle, readings = self.bridge.advance(
            state.handle, actuators, state.diverged, self.episode_steps - state.step - 1
        )
        named = self.named(readings, actuators)
        reward = self._reward(readings, actuators)
        state = CaseState(state.step + 1, handle, ~(jnp.isfinite(readings).all() & jnp.isfinite(reward)))
        return Step(
            observation=observe(key, params, readings[FORCE_COLUMNS:], state.diverged),
            state=state,
            reward=jnp.where(state.diverged, 0.0, reward),
            terminated=state.diverged,
            truncated=state.step >= self.episode_steps,
            info={"force": named.force, "moment": named.moment, "actuators": actuators, "diverged": state.diverged},
        )

    def export(self, state: CaseState, folder: str | os.PathLike[str], every: int = 2, frames: int = 100) -> None:
        """Write the episode up to this state as a case that opens in ParaView, as the airfoil's `export` does."""
        self.bridge.export(state.handle, folder, every * self.adopted.coupling.steps, frames)


def build(
    folder: str | os.PathLike[str],
    solver: str,
    actuators: Sequence[str] | Mapping[str, Any],
    probes: Any,
    reward: Callable[[Readings], ArrayLike],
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
) -> tuple[CaseEnv, CaseParams]:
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
    limits, source = Settings.of(openfoam, processes, timeout), Path(folder).expanduser().absolute()
    if not isinstance(references, Mapping | None):
        raise ValueError("references must map the names of fields to numbers")
    adopted = adopt(
        source,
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
    env = CaseEnv(
        episode_steps=episode_steps,
        batch_width=bridge.batch_width,
        recipe={"settings": plain(settings), "case": digest.hex(), "zero_net_flux": bool(zero_net_flux)},
        digest=digest,
        adopted=adopted,
        bridge=bridge,
        reward=reward,
        zero_net_flux=zero_net_flux,
    )
    params = env.task()
    if np.shape(jax.eval_shape(lambda: env._reward(jnp.zeros(adopted.readings), params.speed))):
        raise ValueError("reward must give one number")
    return env, params

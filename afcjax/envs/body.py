"""What the problems of flow past a body share: development, episodes, and telling a sound flow from a broken one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from afcjax.envs.plant import PlantEnv, PlantParams, as_arrays, observe, prepared_of
from afcjax.envs.protocol import Step
from afcjax.flow import Case, Fields, Flow, Jets, Loads, Mesh, Probes, Solver, advance, fields

START_STATES = 16
FORCE_LIMIT = 20.0
"""No flow in range comes near this force coefficient, so one beyond it has diverged, finite or not."""


class Prepared(struct.PyTreeNode):
    """The developed, uncontrolled flow of one task."""

    stamp: Float[Array, " values"]
    """The physical values that it was developed with."""
    jets: Jets
    sensors: Any
    starts: Any
    """What the solver takes up a flow from, with a leading axis over the start phases."""
    start_readings: Float[Array, "starts sensors"]
    drag: Float[Array, ""]
    """The mean Cd; NaN if the flow diverged."""

    @property
    def sound(self) -> Bool[Array, ""]:
        return jnp.isfinite(self.drag)


class BodyParams(PlantParams):
    mesh: Mesh
    alpha: Float[Array, ""]
    """The angle of attack in degrees."""
    reynolds: Float[Array, ""]


class BodyState(struct.PyTreeNode):
    step: Int[Array, ""]
    flow: Any
    jet_rates: Float[Array, " jets"]
    """How fast the jets were changing over the last step, which the pressure field depends on."""
    diverged: Bool[Array, ""]


@dataclass(frozen=True, kw_only=True)
class BodyEnv(PlantEnv):
    """Jets on a body in a laminar wind. Subclasses say where jets and sensors are, and what is rewarded."""

    solver: Solver
    reynolds_range: tuple[float, float]
    """What the solver's grid and time step were chosen for."""

    batch_width: int = 1
    development_steps: int
    """How long `prepare` runs the uncontrolled flow."""
    start_spacing: int
    """Steps between the stored start states, which should span a shedding period or more."""

    @abstractmethod
    def _layout(self, params: Any) -> tuple[Jets, Any]:
        """The jets, and whatever `_read` needs of the sensors."""

    @abstractmethod
    def _layout_values(self, params: Any) -> list[Array]:
        """The fields that `_layout` depends on."""

    @abstractmethod
    def _read(self, sensors: Any, case: Case, flow: Any, loads: Loads) -> Array: ...

    @abstractmethod
    def _reward(self, params: Any, loads: Loads, jets: Array) -> Array: ...

    def _requirements(self, params: Any) -> dict[str, Array]:
        low, high = self.reynolds_range
        return super()._requirements(params) | {
            f"reynolds must lie between {low:g} and {high:g} for this environment's grid; call make for another": (
                (low <= params.reynolds) & (params.reynolds <= high)
            ),
            "alpha must lie between -45 and 45 degrees": jnp.abs(params.alpha) <= 45,
        }

    def check(self, params: Any) -> None:
        if params.mesh.nodes.shape != self.solver.grid.shape:
            raise ValueError("params must be one task on this environment's grid; use vmap for a batch")
        super().check(params)

    def _stamp(self, params: BodyParams) -> list[Array]:
        wall = params.mesh.wall
        return [params.alpha, params.reynolds, wall.real, wall.imag, *self._layout_values(params)]

    def case(self, params: BodyParams) -> Case:
        """What the solver needs of a prepared task."""
        return Case(
            params.mesh, prepared_of(params).jets, *(jnp.asarray(x, float) for x in (params.alpha, params.reynolds))
        )

    def _develop(self, params: BodyParams, stamp: Array) -> Prepared:
        jets, sensors = self._layout(params)
        starts, readings, drag = self._settle(params, Case(params.mesh, jets, params.alpha, params.reynolds), sensors)
        recent = drag[-4 * len(readings) :]
        mean_drag = jnp.average(recent, weights=np.hanning(len(recent) + 2)[1:-1])
        return Prepared(stamp, jets, sensors, starts, readings, mean_drag)

    def _settle(self, params: Any, case: Case, sensors: Any) -> tuple[Any, Array, Array]:
        """Run the uncontrolled flow. It gives the starts, their readings, and Cd over each `start_spacing`."""
        # A small eddy off the axis lets a symmetric wake start shedding without waiting on rounding errors.
        eddy = jnp.exp(-10 * jnp.abs(case.mesh.nodes - (1.6 + 0.3j)) ** 2).at[:, 0].set(0)
        start = self.solver.restart(case, eddy, jnp.zeros(()))
        rounds = self.development_steps // self.start_spacing
        starts = min(START_STATES, rounds)

        def step(flow: Flow, _: None) -> tuple[Flow, tuple[Array, Array]]:
            flow, loads = advance(self.solver, case, flow, start.jets)
            return flow, (self._read(sensors, case, flow, loads), jnp.where(_sound(loads), loads.cd, jnp.nan))

        def round_(carry: tuple[Flow, Array], number: Array) -> tuple[tuple[Flow, Array], tuple[Array, ...]]:
            flow, (readings, drag) = jax.lax.scan(step, carry[0], length=self.start_spacing)
            kept = carry[1].at[jnp.maximum(number - (rounds - starts), 0)].set(flow.vorticity)
            return (flow, kept), (flow.circulation, readings[-1], drag.mean())

        empty = jnp.zeros((starts, *self.solver.grid.shape))
        (_, vorticity), (circulation, readings, drag) = jax.lax.scan(round_, (start, empty), jnp.arange(rounds))
        return {"vorticity": vorticity, "circulation": circulation[-starts:]}, readings[-starts:], drag

    def _restart(self, case: Case, start: Any) -> Any:
        return self.solver.restart(case, start["vorticity"], start["circulation"])

    def _advance(self, case: Case, state: BodyState, jets: Array, broken: Array) -> tuple[Any, Loads]:
        """The flow and its loads over one step. A solver may skip a flow that is `broken` already."""
        return advance(self.solver, case, state.flow, jets)

    @jax.jit
    def _reset(self, key: PRNGKeyArray, params: Any) -> tuple[Array, BodyState]:
        case, prepared = self.case(params), params.prepared
        phase_key, noise_key = jax.random.split(key)
        phase = jax.random.randint(phase_key, (), 0, len(prepared.start_readings))
        flow = self._restart(case, jax.tree.map(lambda leaf: leaf[phase], prepared.starts))
        state = BodyState(jnp.zeros((), int), flow, jnp.zeros_like(flow.jets), ~self._valid(params))
        return observe(noise_key, params, prepared.start_readings[phase], state.diverged), state

    @jax.jit
    def step(self, key: PRNGKeyArray, state: BodyState, action: ArrayLike, params: Any) -> Step:
        """Ramp the jets to the action over one step.

        A flow that diverged, or a task that `check` would refuse, ends the episode with `info["diverged"]` set. Its
        reward and observation are zero, and its forces NaN.
        """
        params = as_arrays(params)
        case, jets = self.case(params), self.effect(params, action)
        broken = state.diverged | ~self._valid(params) | ~jnp.isfinite(jnp.asarray(action)).all()
        flow, loads = self._advance(case, state, jets, broken)
        reward = self._reward(params, loads, jets)
        rates = (jets - state.flow.jets) / self.solver.interval
        state = BodyState(state.step + 1, flow, rates, broken | ~_sound(loads) | ~jnp.isfinite(reward))
        info = {name: jnp.where(state.diverged, jnp.nan, value) for name, value in vars(loads).items()}
        return Step(
            observation=observe(key, params, self._read(params.prepared.sensors, case, flow, loads), state.diverged),
            state=state,
            reward=jnp.where(state.diverged, 0.0, reward),
            terminated=state.diverged,
            truncated=state.step >= self.episode_steps,
            info=info | {"jets": jets, "diverged": state.diverged},
        )

    @jax.jit
    def fields(self, state: BodyState, params: BodyParams, points: ArrayLike | None = None) -> Fields:
        """Velocity, pressure and vorticity in body axes: on `params.mesh.nodes`, or at points of the shape (n, 2).

        They are NaN inside the body, beyond the far field, and everywhere in a diverged flow.
        """
        values = fields(self.solver, self.case(params), state.flow, state.jet_rates)
        if points is not None:
            points = jnp.asarray(points, float)
            if points.ndim != 2 or points.shape[1] != 2:
                raise ValueError(f"points must have the shape (n, 2), not {points.shape}")
            values = jax.tree.map(Probes.at(params.mesh.nodes, points).read, values)
        return jax.tree.map(lambda value: jnp.where(state.diverged, jnp.nan, value), values)


def _sound(loads: Loads) -> Array:
    return (jnp.abs(loads.cl) < FORCE_LIMIT) & (jnp.abs(loads.cd) < FORCE_LIMIT)

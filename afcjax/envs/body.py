"""What the problems of flow past a body share: development, episodes, and telling a sound flow from a broken one."""

import dataclasses
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from afcjax.envs.protocol import Box, Env, Step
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
    start_vorticity: Float[Array, "starts rays rings"]
    start_circulation: Float[Array, " starts"]
    start_readings: Float[Array, "starts sensors"]
    drag: Float[Array, ""]
    """The mean Cd; NaN if the flow diverged."""


class BodyParams(struct.PyTreeNode):
    mesh: Mesh
    alpha: Float[Array, ""]
    """The angle of attack in degrees."""
    reynolds: Float[Array, ""]
    wiring: Float[Array, "actions actions"]
    """The actuators get wiring @ action."""
    sensor_noise: Float[Array, ""]
    """The standard deviation of the noise on each reading."""
    prepared: Prepared | None


class BodyState(struct.PyTreeNode):
    step: Int[Array, ""]
    flow: Flow
    jet_rates: Float[Array, " jets"]
    """How fast the jets were changing over the last step, which the pressure field depends on."""
    diverged: Bool[Array, ""]


AnyParams = TypeVar("AnyParams", bound=BodyParams)


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as numbers and lists, fit for a recipe."""
    return {name: np.asarray(value).tolist() for name, value in settings.items()}


def with_settings(params: AnyParams, settings: Mapping[str, Any]) -> AnyParams:
    """Set fields by name. Each must be finite, and a single number fills a field that has one entry a jet."""
    names = sorted({field.name for field in dataclasses.fields(params)} - {"mesh", "prepared", "thickness", "camber"})
    changes = {}
    for name, value in settings.items():
        if name not in names:
            raise ValueError(f"unknown setting {name!r}; the settings are {', '.join(names)}")
        shape = getattr(params, name).shape
        if np.shape(value) != shape and (np.ndim(value), len(shape)) != (0, 1):
            raise ValueError(f"{name} must have the shape {shape}, not {np.shape(value)}")
        if not np.isfinite(value).all():
            raise ValueError(f"{name} must be finite")
        changes[name] = jnp.asarray(np.broadcast_to(value, shape), float)
    return params.replace(**changes)


@dataclass(frozen=True, kw_only=True)
class BodyEnv(Env):
    """Jets on a body in a laminar wind. Subclasses say where jets and sensors are, and what is rewarded."""

    solver: Solver
    reynolds_range: tuple[float, float]
    """What the solver's grid and time step were chosen for."""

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
    def _actuate(self, params: Any, command: Array) -> Array:
        """The jets' peak velocities for a command within the action bounds."""

    @abstractmethod
    def _read(self, sensors: Any, case: Case, flow: Flow, loads: Loads) -> Array: ...

    @abstractmethod
    def _reward(self, params: Any, loads: Loads, jets: Array) -> Array: ...

    def _requirements(self, params: Any) -> dict[str, Array]:
        """Whether each condition on a task holds, by the words that say it to the user."""
        low, high = self.reynolds_range
        return {
            f"reynolds must lie between {low:g} and {high:g} for this environment's grid; call make for another": (
                (low <= params.reynolds) & (params.reynolds <= high)
            ),
            "alpha must lie between -45 and 45 degrees": jnp.abs(params.alpha) <= 45,
            "sensor_noise must not be negative": params.sensor_noise >= 0,
        }

    def action_space(self, params: BodyParams) -> Box:
        return Box(-1.0, 1.0, jnp.asarray(params.wiring).shape[-1:])

    def effect(self, params: BodyParams, action: Array) -> Array:
        """The jets' peak velocities."""
        params, space = _as_arrays(params), self.action_space(params)
        return self._actuate(params, space.clip((params.wiring * space.clip(action)[None]).sum(axis=1)))

    def describe(self, params: BodyParams) -> dict[str, Array]:
        return _numbers(params)

    def check(self, params: BodyParams) -> None:
        if params.mesh.nodes.shape != self.solver.grid.shape:
            raise ValueError("params must be one task on this environment's grid; use vmap for a batch")
        for requirement, holds in self._verdicts(params).items():
            if not isinstance(holds, jax.core.Tracer) and not holds:
                raise ValueError(requirement)

    @jax.jit
    def _verdicts(self, params: BodyParams) -> dict[str, Array]:
        params = _as_arrays(params)
        verdicts = self._requirements(params)
        if params.prepared is not None:
            fresh = jnp.array_equal(params.prepared.stamp, self._stamp(params))
            verdicts["params changed since they were prepared: call env.prepare(params) again"] = fresh
            verdicts["the uncontrolled flow diverged"] = jnp.isfinite(params.prepared.drag)
        return verdicts

    def _stamp(self, params: BodyParams) -> Array:
        wall = params.mesh.wall
        values = [params.alpha, params.reynolds, wall.real, wall.imag, *self._layout_values(params)]
        return jnp.concatenate([jnp.ravel(value) for value in values])

    def case(self, params: BodyParams) -> Case:
        """What the solver needs of a prepared task."""
        if params.prepared is None:
            raise ValueError("these params are not prepared: call env.prepare(params) first")
        return Case(
            params.mesh, params.prepared.jets, *(jnp.asarray(x, float) for x in (params.alpha, params.reynolds))
        )

    def prepare(self, params: AnyParams) -> AnyParams:
        params = _as_arrays(params.replace(prepared=None))
        self.check(params)
        return params.replace(prepared=self._develop(params))

    @jax.jit
    def _develop(self, params: BodyParams) -> Prepared:
        jets, sensors = self._layout(params)
        case = Case(params.mesh, jets, params.alpha, params.reynolds)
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
        recent, last = drag[-4 * starts :], slice(-starts, None)
        mean_drag = jnp.average(recent, weights=np.hanning(len(recent) + 2)[1:-1])
        return Prepared(self._stamp(params), jets, sensors, vorticity, circulation[last], readings[last], mean_drag)

    def reset(self, key: PRNGKeyArray, params: BodyParams) -> tuple[Array, BodyState]:
        """Start at a random phase of the developed, uncontrolled flow."""
        self.check(params)
        return self._reset(key, params)

    @jax.jit
    def _reset(self, key: PRNGKeyArray, params: Any) -> tuple[Array, BodyState]:
        case, prepared = self.case(params), params.prepared
        phase_key, noise_key = jax.random.split(key)
        phase = jax.random.randint(phase_key, (), 0, len(prepared.start_circulation))
        flow = self.solver.restart(case, prepared.start_vorticity[phase], prepared.start_circulation[phase])
        state = BodyState(jnp.zeros((), int), flow, jnp.zeros_like(flow.jets), ~self._valid(params))
        return _observe(noise_key, params, prepared.start_readings[phase], state), state

    def _valid(self, params: BodyParams) -> Array:
        return jnp.all(jnp.stack(list(self._verdicts(params).values())))

    @jax.jit
    def step(self, key: PRNGKeyArray, state: BodyState, action: ArrayLike, params: Any) -> Step:
        """Ramp the jets to the action over one step.

        A flow that diverged, or a task that `check` would refuse, ends the episode with `info["diverged"]` set. Its
        reward and observation are zero, and its forces NaN.
        """
        params, space = _as_arrays(params), self.action_space(params)
        action, case = jnp.asarray(action, float), self.case(params)
        if action.shape != space.shape:
            raise ValueError(f"action must have the shape {space.shape}, not {action.shape}")
        jets = self.effect(params, action)
        flow, loads = advance(self.solver, case, state.flow, jets)
        reward = self._reward(params, loads, jets)
        sound = _sound(loads) & self._valid(params) & jnp.isfinite(reward) & jnp.isfinite(action).all()
        rates = (jets - state.flow.jets) / self.solver.interval
        state = BodyState(state.step + 1, flow, rates, state.diverged | ~sound)
        info = {name: jnp.where(state.diverged, jnp.nan, value) for name, value in vars(loads).items()}
        return Step(
            observation=_observe(key, params, self._read(params.prepared.sensors, case, flow, loads), state),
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


def _as_arrays(params: AnyParams) -> AnyParams:
    """Users may `replace` a field with a plain number or list."""
    return params.replace(**_numbers(params))


def _numbers(params: BodyParams) -> dict[str, Array]:
    return {name: jnp.asarray(value, float) for name, value in vars(params).items() if name not in ("mesh", "prepared")}


def _sound(loads: Loads) -> Array:
    return (jnp.abs(loads.cl) < FORCE_LIMIT) & (jnp.abs(loads.cd) < FORCE_LIMIT)


def _observe(key: PRNGKeyArray, params: BodyParams, readings: Array, state: BodyState) -> Array:
    return jnp.where(state.diverged, 0.0, readings + params.sensor_noise * jax.random.normal(key, readings.shape))

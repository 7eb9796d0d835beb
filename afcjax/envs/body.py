"""What the problems of flow past a body share: development, episodes, and telling a sound flow from a broken one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from afcjax.core.env import Step
from afcjax.envs.plant import PlantEnv, PlantParams, as_arrays, observe, prepared_of
from afcjax.envs.stamps import Stamp
from afcjax.solvers.conformal import Case, Compressible, Fields, Gas, Jets, Loads, Mesh, Probes, Scheme
from afcjax.solvers.conformal.resolutions import Band

START_STATES = 16
_GAS_RANGES = {"gamma": (1.05, 1.67), "prandtl": (0.6, 1.0)}
FORCE_LIMIT = 20.0
"""No flow in range comes near this force coefficient, so one beyond it has diverged, finite or not."""


class Prepared(struct.PyTreeNode):
    """The developed, uncontrolled flow of one task."""

    stamp: Stamp
    """The physical values that it was developed with."""
    jets: Jets
    coefficients: Any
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
    mach: Float[Array, ""] | None
    """None in an incompressible fluid, as are the next two."""
    gamma: Float[Array, ""] | None
    prandtl: Float[Array, ""] | None

    @property
    def gas(self) -> Gas | None:
        return (
            None if self.mach is None else Gas(*(jnp.asarray(x, float) for x in (self.mach, self.gamma, self.prandtl)))
        )


class BodyState(struct.PyTreeNode):
    step: Int[Array, ""]
    flow: Any
    jet_rates: Float[Array, " jets"]
    """How fast the jets were changing over the last step, which the pressure field depends on."""
    diverged: Bool[Array, ""]
    force_sums: Float[Array, " 2"]
    """Cl and Cd, each summed over the steps so far."""


@dataclass(frozen=True, kw_only=True)
class BodyEnv(PlantEnv):
    """Jets on a body in a laminar wind. Subclasses say where jets and sensors are, and what is rewarded."""

    band: Band
    """The solver, and what its grid and time step were chosen for."""

    batch_width: int = 1
    intervals: int = 1
    """Of the solver, in one step. The jets ramp over the first."""
    development_steps: int
    """For how many intervals `prepare` runs the uncontrolled flow. With none, episodes begin as the wind does."""
    start_spacing: int
    """Intervals between the stored start states, which should span a shedding period or more."""

    @property
    def solver(self) -> Scheme:
        return self.band.solver

    @property
    def action_time(self) -> float:
        return self.intervals * self.solver.interval

    def _fluid(self) -> dict[str, Any]:
        """The default fields of params for this solver's fluid: air, or none."""
        air = {"mach": 0.2, "gamma": 1.4, "prandtl": 0.72}
        return air if isinstance(self.solver, Compressible) else dict.fromkeys(air)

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

    def _worth_of_means(self, params: Any, cl: Array, cd: Array) -> Array:
        """What each step of an episode earns for its mean forces, beyond its own `_reward`."""
        return jnp.zeros(())

    def _worth_of_sums(self, params: Any, steps: Array, force_sums: Array) -> Array:
        return steps * self._worth_of_means(params, *(force_sums / jnp.maximum(steps, 1)))

    @jax.jit
    def net_return(self, params: Any, info: dict[str, Array]) -> Float[Array, ""]:
        """An episode's return with the net force, surface stress plus the jets' momentum flux, in the reward.

        Args:
            params: The episode's task.
            info: The episode's `info`, with a leading axis over its steps.

        Returns:
            The sum over the steps; NaN if the flow diverged.
        """
        cl, cd = info["cl"] + info["jet_cl"], info["cd"] + info["jet_cd"]
        loads = Loads(cl, cd, info.get("cm"), info["jet_cl"], info["jet_cd"], info["wall_pressure"], None)
        rewards = jax.vmap(self._reward, (None, 0, 0))(params, loads, info["jets"])
        return rewards.sum() + len(cl) * self._worth_of_means(params, cl.mean(), cd.mean())

    def _requirements(self, params: Any) -> dict[str, Array]:
        low, high, _, steepest, fastest, _ = self.band
        if (params.mach is None) == isinstance(self.solver, Compressible):
            raise ValueError("mach must be given to make, which then chooses the compressible solver")
        requirements = super()._requirements(params) | {
            f"reynolds must lie between {low:g} and {high:g} for this environment's grid; call make for another": (
                (low <= params.reynolds) & (params.reynolds <= high)
            ),
            f"alpha must lie between -{steepest:g} and {steepest:g} degrees on this grid": (
                jnp.abs(params.alpha) <= steepest
            ),
        }
        requirements |= self.band.in_stall(params.reynolds, params.alpha)
        if params.mach is not None:
            for name, (low, high) in {"mach": (0.05, fastest), **_GAS_RANGES}.items():
                value = getattr(params, name)
                requirements[f"{name} must lie between {low:g} and {high:g} on this grid"] = (low <= value) & (
                    value <= high
                )
            requirements["the jets' speed times mach must not exceed 0.5"] = params.jet_speed * params.mach <= 0.5001
        return requirements

    def check(self, params: Any) -> None:
        if params.mesh.nodes.shape != self.solver.grid.shape:
            raise ValueError("params must be one task on this environment's grid; use vmap for a batch")
        super().check(params)

    def _stamp(self, params: BodyParams) -> list[Array]:
        wall = params.mesh.wall
        return [params.alpha, params.reynolds, *(params.gas or ()), wall.real, wall.imag, *self._layout_values(params)]

    def case(self, params: BodyParams) -> Case:
        """What the solver needs of a prepared task."""
        prepared = prepared_of(params)
        return _case(params, prepared.jets).replace(coefficients=prepared.coefficients)

    def _develop(self, params: BodyParams, stamp: Stamp) -> Prepared:
        jets, sensors = self._layout(params)
        case = _case(params, jets)
        case = case.replace(coefficients=self.solver.coefficients(case))
        starts, readings, drag = self._settle(params, case, sensors)
        recent = drag[-4 * len(readings) :]
        mean_drag = jnp.average(recent, weights=np.hanning(len(recent) + 2)[1:-1])
        return Prepared(stamp, jets, case.coefficients, sensors, starts, readings, mean_drag)

    def _settle(self, params: Any, case: Case, sensors: Any) -> tuple[Any, Array, Array]:
        """Run the uncontrolled flow. It gives the starts, their readings, and Cd over each `start_spacing`."""
        solver, rounds = self.solver, self.development_steps // self.start_spacing
        start, starts = solver.start(case), min(START_STATES, rounds)
        if not rounds:
            unread = jnp.zeros((1, *self.observation_space(params).shape))
            return jax.tree.map(lambda leaf: leaf[None], solver.stored(start)), unread, jnp.zeros(1)

        def step(flow: Any, _: None) -> tuple[Any, tuple[Array, Array]]:
            flow, loads = solver.advance(case, flow, start.jets)
            return flow, (self._read(sensors, case, flow, loads), jnp.where(_sound(loads), loads.cd, jnp.nan))

        def round_(carry: tuple[Any, Any], number: Array) -> tuple[tuple[Any, Any], tuple[Array, Array]]:
            flow, (readings, drag) = jax.lax.scan(step, carry[0], length=self.start_spacing)
            place = jnp.maximum(number - (rounds - starts), 0)
            kept = jax.tree.map(lambda rows, row: rows.at[place].set(row), carry[1], solver.stored(flow))
            return (flow, kept), (readings[-1], drag.mean())

        empty = jax.tree.map(lambda leaf: jnp.zeros((starts, *leaf.shape)), solver.stored(start))
        (_, kept), (readings, drag) = jax.lax.scan(round_, (start, empty), jnp.arange(rounds))
        return kept, readings[-starts:], drag

    def _restart(self, case: Case, start: Any) -> Any:
        return self.solver.resumed(case, start)

    def _advance(self, case: Case, flow: Any, jets: Array, broken: Array, left: Array) -> tuple[Any, Loads]:
        """The flow and its loads over one interval, with so many `left` after it. A `broken` flow may be skipped."""
        return self.solver.advance(case, flow, jets)

    def _hold(self, case: Case, state: BodyState, jets: Array, broken: Array) -> tuple[Any, Loads, Loads]:
        """The flow after a step, its loads over each interval, and those over the last."""
        left = self.intervals * (self.episode_steps - state.step) - 1
        if self.intervals == 1:
            flow, loads = self._advance(case, state.flow, jets, broken, left)
            return flow, jax.tree.map(lambda leaf: leaf[None], loads), loads

        def interval(carry: tuple[Any, Array], number: Array) -> tuple[tuple[Any, Array], Loads]:
            flow, loads = self._advance(case, carry[0], jets, carry[1], left - number)
            return (flow, carry[1] | ~_sound(loads)), loads

        (flow, _), each = jax.lax.scan(interval, (state.flow, broken), jnp.arange(self.intervals))
        return flow, each, jax.tree.map(lambda leaf: leaf[-1], each)

    @jax.jit
    def _reset(self, key: PRNGKeyArray, params: Any) -> tuple[Array, BodyState]:
        case, prepared = self.case(params), params.prepared
        phase_key, noise_key = jax.random.split(key)
        phase = jax.random.randint(phase_key, (), 0, len(prepared.start_readings))
        flow = self._restart(case, jax.tree.map(lambda leaf: leaf[phase], prepared.starts))
        state = BodyState(jnp.zeros((), int), flow, jnp.zeros_like(flow.jets), ~self._valid(params), jnp.zeros(2))
        readings = self._guarded(params, prepared.start_readings[phase])
        return observe(noise_key, params, readings, state.diverged), state

    def step(self, key: PRNGKeyArray, state: BodyState, action: ArrayLike, params: Any) -> Step:
        """Ramp the jets to the action. `info` has the mean loads, and Cl and Cd over each interval as histories.

        A flow that diverged ends the episode with `info["diverged"]` set. Its reward and observation are zero, and its
        forces NaN. A task that `check` refuses raises, or under tracing ends the episode in the same way.
        """
        self._check_if_untraced(params)
        return self._step(key, state, action, params)

    @jax.jit
    def _step(self, key: PRNGKeyArray, state: BodyState, action: ArrayLike, params: Any) -> Step:
        params = as_arrays(params)
        case = self.case(params)
        jets = self._guarded(params, self.effect(params, action))
        broken = state.diverged | ~self._valid(params) | ~jnp.isfinite(jnp.asarray(action)).all()
        flow, each, last = self._hold(case, state, jets, broken)
        loads = jax.tree.map(lambda leaf: leaf.mean(axis=0), each.replace(field=None))
        sums = state.force_sums + jnp.stack([loads.cl, loads.cd])
        # These changes add up to the worth of the whole episode's means, however long it is.
        before = self._worth_of_sums(params, state.step, state.force_sums)
        reward = self._reward(params, loads, jets) + (self._worth_of_sums(params, state.step + 1, sums) - before)
        rates = (jets - state.flow.jets) * ((self.intervals == 1) / self.solver.interval)
        diverged = broken | ~_sound(loads) | ~jnp.isfinite(reward)
        state = BodyState(state.step + 1, flow, rates, diverged, sums)
        info = vars(loads) | {"cl_history": each.cl, "cd_history": each.cd}
        info = {name: jnp.where(state.diverged, jnp.nan, value) for name, value in info.items() if value is not None}
        return Step(
            observation=observe(key, params, self._read(params.prepared.sensors, case, flow, last), state.diverged),
            state=state,
            reward=jnp.where(state.diverged, 0.0, reward),
            terminated=state.diverged,
            truncated=state.step >= self.episode_steps,
            info=info | {"jets": jets, "diverged": state.diverged},
        )

    def fields(self, state: BodyState, params: BodyParams, points: ArrayLike | None = None) -> Fields:
        """The flow in body axes: on `params.mesh.nodes`, or at points of the shape (n, 2).

        They are NaN inside the body, beyond the far field, and everywhere in a diverged flow.
        """
        self._check_if_untraced(params)
        return self._fields(state, params, points)

    @jax.jit
    def _fields(self, state: BodyState, params: BodyParams, points: ArrayLike | None) -> Fields:
        values = self.solver.fields(self.case(params), state.flow, state.jet_rates)
        if points is not None:
            points = jnp.asarray(points, float)
            if points.ndim != 2 or points.shape[1] != 2:
                raise ValueError(f"points must have the shape (n, 2), not {points.shape}")
            values = jax.tree.map(Probes.at(params.mesh.nodes, points).read, values)
        return jax.tree.map(lambda value: jnp.where(state.diverged, jnp.nan, value), values)


def _case(params: BodyParams, jets: Jets) -> Case:
    return Case(params.mesh, jets, jnp.asarray(params.alpha, float), jnp.asarray(params.reynolds, float), params.gas)


def _sound(loads: Loads) -> Array:
    return (jnp.abs(loads.cl) < FORCE_LIMIT) & (jnp.abs(loads.cd) < FORCE_LIMIT)

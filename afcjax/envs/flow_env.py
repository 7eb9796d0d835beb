"""The one environment behind every built-in problem: a solver, actuators, sensors and a reward."""

import dataclasses
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, final

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Complex, Float, Int, PRNGKeyArray

from afcjax.batching import is_tracing
from afcjax.core.env import Env, Step
from afcjax.core.outline import ByIdentity
from afcjax.core.spaces import Box, require_action
from afcjax.envs import rewards
from afcjax.envs.noise import observe
from afcjax.envs.params import FlowParams, as_arrays, params_of, with_settings
from afcjax.envs.parts import Actuators, Metrics
from afcjax.envs.rewards import Readings, Reward
from afcjax.envs.sensors import Sensors
from afcjax.envs.stamps import Stamp
from afcjax.envs.timing import Response
from afcjax.snapshot import Snapshot
from afcjax.solvers.protocol import Fields, Inputs, Outputs, Requirements, Solver

Ranges = Mapping[str, tuple[float, float]]
_checked = ByIdentity[Env]()
"""The environment whose `check` each params last passed."""


class Family(Protocol):
    """The tasks that a problem draws from."""

    def sample(self, env: "FlowEnv", key: PRNGKeyArray, count: int, ranges: Ranges) -> FlowParams: ...

    def options_for(self, env: "FlowEnv", params: FlowParams, ranges: Ranges) -> dict[str, Any]: ...


class Prepared(struct.PyTreeNode):
    """The developed, uncontrolled motion of one task."""

    stamp: Stamp
    """The values that it was developed with."""
    case: Any
    states: Any
    """What the solver takes up an episode from, with a leading axis over the start phases."""
    outputs: Outputs
    """What the sensors read from at each of those phases."""
    means: Outputs
    is_in_range: Bool[Array, ""]
    is_finite: Bool[Array, ""]


class FlowState(struct.PyTreeNode):
    step: Int[Array, ""]
    solution: Any
    """The solver's own state."""
    levels: Float[Array, " actuators"]
    """Where the actuators have got to."""
    sums: Float[Array, " outputs"]
    """Over the steps so far, of the outputs that have an uncontrolled mean."""
    diverged: Bool[Array, ""]


@final
@dataclass(frozen=True, kw_only=True)
class FlowEnv(Env):
    """A physical system whose episodes start from its own uncontrolled motion. `afcjax.make` puts one together.

    Attributes:
        solver: The physics.
        actuators: From the action to the solver's inputs.
        sensors: From the solver's outputs to the observation.
        reward: From a step's `Readings` to a number.
        response: How many of the solver's intervals an action lasts, and how the actuators follow it.
        metrics: What `summarize` gives.
        family: What `sample_tasks` draws from.
    """

    solver: Solver
    actuators: Actuators
    sensors: Sensors
    reward: Reward
    response: Response = dataclasses.field(default_factory=Response)
    metrics: Metrics | None = None
    family: Family | None = None
    batch_width: int = 1

    @property
    def action_time(self) -> float:  # type: ignore[override]
        return self.response.intervals * self.solver.interval

    def task(self, airfoil: Any = None, **settings: Any) -> FlowParams:
        """Unprepared params for another section or other settings. The rest are as they were given to `make`.

        Args:
            airfoil: A coordinate file, a NACA name or a section, if the problem has one.
            **settings: Fields of the params.

        Raises:
            ValueError: Naming the setting that is unknown, not finite or out of range.
        """
        given = {**self.recipe.get("task", {}), **settings} | ({} if airfoil is None else {"airfoil": airfoil})
        fields = {"prepared": None, "sensor_noise": 0.0} | self.solver.settings(given)
        fields |= self.actuators.settings(given) | self.sensors.settings(given)
        fields["wiring"] = np.eye(self.actuators.space(params_of(fields)).shape[0])
        weights = rewards.settings_of(self.reward)
        if taken := weights.keys() & fields.keys():
            raise ValueError(f"the reward's argument {min(taken)} is a setting of the problem too; rename it")
        if "mesh" in fields:
            given.pop("airfoil", None)
        params = with_settings(fields | weights, given)
        self.check(params)
        return params

    def sample_tasks(self, key: PRNGKeyArray, count: int, **ranges: tuple[float, float]) -> FlowParams:
        if self.family is None:
            raise NotImplementedError("this problem has no family of tasks to sample")
        return self.family.sample(self, key, count, ranges)

    def options_for(self, params: FlowParams, ranges: Ranges) -> dict[str, Any]:
        return self.family.options_for(self, params, ranges) if self.family else {}

    def action_space(self, params: FlowParams) -> Box:
        return self.actuators.space(params)

    def observation_space(self, params: FlowParams) -> Box:
        return Box(-np.inf, np.inf, (self.sensors.size(params),))

    def describe(self, params: FlowParams) -> dict[str, Array]:
        return params.numbers()

    def interface(self, params: FlowParams) -> dict[str, Any]:
        return self.actuators.interface(params) | self.solver.interface() | self.sensors.interface(params)

    def in_words(self, params: FlowParams) -> dict[str, str]:
        params = jax.device_get(as_arrays(params))
        actions = f"{self.episode_steps} actions of {self.action_time:.3g}"
        return {
            **self.solver.in_words(params),
            "Actuators": self.actuators.in_words(params),
            "Sensors": self.sensors.in_words(params),
            "Sensor noise": f"{params.sensor_noise:g}",
            "Reward a step": rewards.in_words(self.reward, self._weights(params)),
            "Episode": f"{actions}, each {self.response.in_words(self.solver.interval)}",
        }

    def check(self, params: FlowParams) -> None:
        if np.ndim(params.sensor_noise):
            raise ValueError("params must be one task; use vmap for a batch")
        for requirement, holds in self._verdicts(params).items():
            if not isinstance(holds, jax.core.Tracer) and not holds:
                raise ValueError(requirement)

    def check_functions(self, params: FlowParams) -> None:
        """Trace one step if it has a function of the user's, so that a fault in it shows before any work is done."""

        def first_step(key: PRNGKeyArray, params: FlowParams) -> Step:
            params = self.prepare(params)
            return self.step(key, self.reset(key, params)[1], jnp.zeros(self.action_space(params).shape), params)

        if not rewards.is_preset(self.reward) or self.sensors.has_users_functions:
            jax.eval_shape(first_step, jax.random.key(0), params)

    def _check_if_untraced(self, params: FlowParams) -> None:
        """`check` for a call at every step, where it would cost more than the step: the same params pass at once."""
        if not is_tracing() and _checked.get(params) != self:
            self.check(params)
            _checked.put(params, self)

    @jax.jit
    def _verdicts(self, params: FlowParams) -> Requirements:
        params = as_arrays(params)
        requirements = {"sensor_noise must not be negative": params.sensor_noise >= 0}
        requirements |= self.solver.requirements(params, self.actuators.gains(params))
        requirements |= self.actuators.requirements(params) | self.sensors.requirements(params)
        if (prepared := params.prepared) is not None:
            is_fresh = prepared.stamp.matches(self._stamp(params))
            requirements["params changed since they were prepared: call env.prepare(params) again"] = is_fresh
            requirements["params were out of range when they were prepared"] = prepared.is_in_range
            requirements["the uncontrolled flow diverged"] = prepared.is_finite
        # A jitted function's plain dictionary comes back sorted, and a bad value should be named before its effects.
        return OrderedDict((words, jnp.all(holds)) for words, holds in requirements.items())

    def _is_valid(self, params: FlowParams) -> Array:
        return reduce(jnp.logical_and, self._verdicts(params).values())

    def _stamp(self, params: FlowParams) -> Array:
        values = self.solver.stamp(params), self.actuators.layout(params), self.sensors.layout(params)
        return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(values)])

    def _guarded(self, params: FlowParams, result: Array) -> Array:
        """The same result, with no derivative that would leave out how the preparation depends on the params."""
        return _prepared(params).stamp.guard(self._stamp(params), result)

    def prepare(self, params: FlowParams) -> FlowParams:
        params = as_arrays(params.replace(prepared=None))
        self.check(params)
        return params.replace(prepared=self._prepare(params))

    @jax.jit
    def _prepare(self, params: FlowParams) -> Prepared:
        is_in_range = self._is_valid(params)
        case = self.solver.case(params, self.actuators.layout(params), self.sensors.layout(params))
        starts = self.solver.develop(case, ~is_in_range)
        outputs = self.sensors.sources(starts.outputs)
        observations = jax.vmap(self.sensors.read)(outputs)
        is_finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in (observations, *starts.means.values())]).all()
        stamp = Stamp.of(self._stamp(params))
        return Prepared(stamp, case, starts.states, outputs, starts.means, is_in_range, is_finite)

    def reset(self, key: PRNGKeyArray, params: FlowParams) -> tuple[Array, FlowState]:
        """Start at a random phase of the developed, uncontrolled motion."""
        self.check(params)
        return self._reset(key, params)

    @jax.jit
    def _reset(self, key: PRNGKeyArray, params: FlowParams) -> tuple[Array, FlowState]:
        params = as_arrays(params)
        prepared = _prepared(params)
        phase_key, noise_key = jax.random.split(key)
        phase = jax.random.randint(phase_key, (), 0, len(jax.tree.leaves(prepared.states)[0]))
        stored, outputs = jax.tree.map(lambda leaf: leaf[phase], (prepared.states, prepared.outputs))
        state = FlowState(
            step=jnp.zeros((), int),
            solution=self.solver.resume(prepared.case, stored),
            levels=jnp.zeros_like(self.effect(params, jnp.zeros(self.action_space(params).shape))),
            sums=jnp.zeros(len(self.solver.averaged)),
            diverged=~self._is_valid(params),
        )
        observation = self._guarded(params, self.sensors.read(outputs))
        return observe(noise_key, observation, params.sensor_noise, state.diverged), state

    def _command(self, params: FlowParams, action: ArrayLike) -> Array:
        space = self.action_space(params)
        action = jnp.asarray(action, float)
        require_action(space, action)
        return space.clip((params.wiring * space.clip(action)[None]).sum(axis=1))

    @jax.jit
    def effect(self, params: FlowParams, action: ArrayLike) -> Array:
        params = as_arrays(params)
        return self.actuators.levels(params, self._command(params, action))

    def step(self, key: PRNGKeyArray, state: FlowState, action: ArrayLike, params: FlowParams) -> Step:
        """Apply one action, of the shape (actions,), which is clipped to its bounds.

        A solution that diverged ends the episode with `info["diverged"]` set. Its reward and observation are zero, and
        the rest of `info` NaN. A task that `check` refuses raises, or under tracing ends the episode in the same way.
        A `cheap` problem makes that traced check in `reset` alone.
        """
        self._check_if_untraced(params)
        return self._step(key, state, action, params)

    @jax.jit
    def _step(self, key: PRNGKeyArray, state: FlowState, action: ArrayLike, params: FlowParams) -> Step:
        params = as_arrays(params)
        command = self._command(params, action)
        target = self._guarded(params, self.actuators.levels(params, command))
        if self.cheap:
            # Checking the params would cost more than working the case out again, and `reset` has checked them.
            case = self.solver.case(params, self.actuators.layout(params), self.sensors.layout(params))
        else:
            case = params.prepared.case
            is_valid = self._is_valid(params) & jnp.isfinite(jnp.asarray(action)).all()
            state = state.replace(diverged=state.diverged | ~is_valid)
        state, outputs = self._advance(case, state, target)
        observation = self.sensors.read(outputs)
        outputs |= {"actuators": target, "command": command, "observation": observation}
        readings = self._readings(params, state, outputs)
        reward_of = self._reward_function(params)
        reward = reward_of(readings)
        diverged = state.diverged | ~jnp.isfinite(reward)
        if self.sensors.has_users_functions:
            diverged |= ~jnp.isfinite(observation).all()
        info = {name: outputs[output] for name, output in self.solver.reported.items()}
        info |= self.metrics.per_step(reward_of, readings) if self.metrics else {}
        levels = {name: info.pop(name) for name, output in self.solver.reported.items() if output == "actuators"}
        info = {name: jnp.where(diverged, jnp.nan, value) for name, value in info.items()}
        return Step(
            observation=observe(key, observation, params.sensor_noise, diverged),
            state=state.replace(diverged=diverged),
            reward=jnp.where(diverged, 0.0, reward),
            terminated=diverged,
            truncated=state.step >= self.episode_steps,
            info=info | levels | {"diverged": diverged},
        )

    def _advance(self, case: Any, state: FlowState, target: Array) -> tuple[FlowState, Outputs]:
        """The state after an action, and the outputs: means over it, their `_history` by interval, and samples."""
        count = self.response.intervals
        shares = self.response.shares

        def level(share: Any) -> Array:
            return (1 - share) * state.levels + share * target

        def interval(carry: tuple[Any, Array], item: tuple[Any, Any, Any]) -> tuple[tuple[Any, Array], Outputs]:
            solution, failed = carry
            number, start, end = item
            done = count * state.step + number
            inputs = Inputs(start, end, failed, count * self.episode_steps - done - 1)
            solution, outputs = self.solver.advance(case, solution, inputs, done * self.solver.interval)
            return (solution, failed | ~outputs.pop("valid")), outputs

        # Shares of exactly 0 and 1 cost no arithmetic, which matters to a solver as light as the wake oscillator.
        first = target if shares[0] == 1 else state.levels
        last = target if shares[-1] == 1 else level(shares[-1])
        if count == 1:
            (solution, failed), means = interval((state.solution, state.diverged), (0, first, last))
            history = jax.tree.map(lambda leaf: leaf[None], means)
            latest = means
        else:
            path = jax.vmap(level)(jnp.asarray(shares, float))
            items = np.arange(count), path[:-1], path[1:]
            (solution, failed), history = jax.lax.scan(interval, (state.solution, state.diverged), items)
            means = jax.tree.map(lambda leaf: leaf.mean(axis=0), history)
            latest = jax.tree.map(lambda leaf: leaf[-1], history)
        outputs = means | {f"{name}_history": history[name] for name in self.solver.averaged}
        outputs |= self.solver.sample(case, solution, latest)
        sums = state.sums + jnp.array([means[name] for name in self.solver.averaged])
        return FlowState(state.step + 1, solution, last, sums, failed), outputs

    def _readings(self, params: FlowParams, state: FlowState, outputs: Outputs) -> Readings:
        readings = Readings(**outputs, step=state.step, time=state.step * self.action_time)
        for number, name in enumerate(self.solver.averaged):
            setattr(readings, f"mean_{name}", state.sums[number] / state.step)
            setattr(readings, f"{name}0", params.prepared.means[name])
        return readings

    def _weights(self, params: FlowParams) -> dict[str, Any]:
        return {name: getattr(params, name) for name in rewards.settings_of(self.reward)}

    def _reward_function(self, params: FlowParams) -> Callable[[Readings], Array]:
        def reward_of(readings: Readings) -> Array:
            reward = jnp.asarray(self.reward(readings, **self._weights(params)), float)
            if reward.shape:
                raise ValueError(f"reward must give one number, not an array of the shape {reward.shape}")
            return reward

        return reward_of

    def summarize(self, params: FlowParams, info: dict[str, Array]) -> dict[str, Array]:
        return self.metrics.summarize(as_arrays(params), info) if self.metrics else {}

    def suppression(self, params: FlowParams, info: dict[str, Array]) -> Array:
        """The share by which an episode's rms vibration across the stream fell, over its last 50 steps."""
        if "suppression" not in (figures := self.summarize(params, info)):
            raise ValueError("this problem has no vibration to suppress")
        return figures["suppression"]

    def sensor_points(self, params: FlowParams) -> Complex[Array, " probes"]:
        """Where the probes stand in the flow, as x + iy in body axes."""
        points = self.sensors.layout(as_arrays(params)).points
        return jnp.zeros(0, complex) if points is None else points[:, 0] + 1j * points[:, 1]

    @property
    def references(self) -> dict[str, float]:
        """What the observation has had subtracted from each field of an OpenFOAM case. The reward sees it whole."""
        return dict(self.solver.references)

    def fields(self, state: FlowState, params: FlowParams, points: ArrayLike | None = None) -> Fields:
        """The flow in body axes.

        Args:
            state: At any step.
            params: Its prepared task.
            points: (n, 2) where to read it, in chords. By default on `params.mesh.nodes`.

        Returns:
            `u`, `v`, `pressure` (as Cp), `vorticity` and `density`, each of the shape of the nodes or (n,). They are
            NaN inside the body, beyond the far field, and everywhere in a diverged flow.
        """
        self._check_if_untraced(params)
        return self._fields(_own(state), _prepared(params).case, None if points is None else jnp.asarray(points, float))

    @jax.jit
    def _fields(self, state: FlowState, case: Any, points: Array | None) -> Fields:
        if points is not None and (points.ndim != 2 or points.shape[1] != 2):
            raise ValueError(f"points must have the shape (n, 2), not {points.shape}")
        fields = self.solver.fields(case, state.solution, points)
        return jax.tree.map(lambda value: jnp.where(state.diverged, jnp.nan, value), fields)

    def snapshot(self, state: FlowState, params: FlowParams) -> Snapshot | None:
        self._check_if_untraced(params)
        return self.solver.snapshot(_prepared(params).case, _own(state).solution)

    def export(self, state: FlowState, folder: str | os.PathLike[str], every: int = 2, frames: int = 100) -> None:
        """Write an episode on OpenFOAM as a case that opens in ParaView. It runs the solver through it again.

        Args:
            state: The moment at which it ends.
            folder: A new one.
            every: The solver's intervals between the times that are written.
            frames: How many of the latest of those times to keep.
        """
        self.solver.export(_own(state).solution, folder, every, frames)


def _prepared(params: FlowParams) -> Prepared:
    if params.prepared is None:
        raise ValueError("these params are not prepared: call env.prepare(params) first")
    return params.prepared


def _own(state: Any) -> FlowState:
    """The `FlowState` within the state of any wrappers around it."""

    def is_own(node: Any) -> bool:
        return isinstance(node, FlowState)

    return next(filter(is_own, jax.tree.leaves(state, is_leaf=is_own)))

"""Suppressing the vortex-induced vibration of an elastically mounted cylinder, by forcing its wake."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from afcjax.core.env import Step, latin_hypercube
from afcjax.core.spaces import Box
from afcjax.envs.plant import PlantEnv, PlantParams, as_arrays, observe, plain, with_settings
from afcjax.envs.stamps import Stamp
from afcjax.solvers.wake_oscillator import Oscillator

Ranges = Mapping[str, tuple[float, float]]

FAMILY = {
    "reduced_velocity": (5.0, 6.1),
    "mass_ratio": (4.0, 6.0),
    "added_mass": (0.9, 1.1),
    "damping_ratio": (0.001, 0.002),
    "wake_damping": (0.04, 0.06),
    "wake_coupling": (3.5, 4.5),
}
"""What `sample_tasks` varies. All of it lies within lock-in."""
START_STATES = 64
MOTION_LIMIT = 100.0
"""No motion in range comes near this in any variable, so one beyond it has diverged, finite or not."""

_DEVELOPMENT_TIME = 1500.0
_START_SPACING = 0.5
_WAKE_SCALE = np.array([1, 1, 4, 1, 1, 4], np.float32)
_LONGEST_SUBSTEP = 0.6
"""In radians of the fastest motion. At this, the amplitude within lock-in is good to 2%."""
_MOST_SUBSTEPS = 1000


class Prepared(struct.PyTreeNode):
    """The limit cycle of one task."""

    stamp: Stamp
    starts: Float[Array, "starts 6"]
    rms: Float[Array, ""]
    """Of the uncontrolled displacement across the stream; NaN if the motion diverged."""

    @property
    def sound(self) -> Bool[Array, ""]:
        return jnp.isfinite(self.rms)


class VivParams(PlantParams):
    reduced_velocity: Any = 6.0
    mass_ratio: Any = 5.0
    added_mass: Any = 1.0
    damping_ratio: Any = 0.0015
    strouhal: Any = 0.1932
    flow_angle: Any = 0.0
    """From the x axis, in degrees."""
    wake_damping: Any = 0.05
    wake_coupling: Any = 4.0
    drag_coefficient: Any = 1.1856
    lift_coefficient: Any = 0.3824
    forcing: Any = 4.0
    """What an action of one adds to the wake's equation."""
    displacement_weight: Any = 1.0
    velocity_weight: Any = 1.0
    action_weight: Any = 0.0

    @property
    def oscillator(self) -> Oscillator:
        angle = jnp.radians(self.flow_angle)
        return Oscillator(
            stream=(jnp.cos(angle), jnp.sin(angle)),
            speed_scale=2 * np.pi * self.strouhal,
            frequency=1 / (self.strouhal * self.reduced_velocity),
            damping_ratio=self.damping_ratio,
            compliance=1 / (2 * np.pi**3 * self.strouhal**2 * (self.mass_ratio + self.added_mass)),
            drag=self.drag_coefficient,
            lift=self.lift_coefficient,
            wake_damping=self.wake_damping,
            wake_coupling=self.wake_coupling,
        )

    @property
    def fastest_rate(self) -> Array:
        """The greatest of the wake's frequency, the springs', and the rates at which damping can act."""
        system = self.oscillator
        fluid = 2 * system.compliance * system.drag * system.speed_scale
        # Driven at resonance, the wake grows until its cubic damping balances the drive.
        wake = system.wake_damping ** (1 / 3) * (4 * (system.wake_coupling + 1.3 * self.forcing)) ** (2 / 3)
        structure = system.frequency * jnp.maximum(1, 2 * system.damping_ratio)
        return jnp.max(jnp.stack([jnp.ones(()), structure, fluid, wake / 4]))


_DEFAULTS = VivParams(wiring=np.eye(1), sensor_noise=0.0, prepared=None)  # type: ignore[arg-type]


class VivState(struct.PyTreeNode):
    step: Int[Array, ""]
    motion: Float[Array, " 6"]
    """x, y, the wake variable q, and their rates."""
    diverged: Bool[Array, ""]


@dataclass(frozen=True, kw_only=True)
class VivEnv(PlantEnv):
    """The wake oscillator of `afcjax.solvers.wake_oscillator`, with one action in [-1, 1] that forces the wake.

    The observation is (x, y, q/4, x', y', q'/4), measured from the static equilibrium. The reward is

        -displacement_weight (|x| + |y|) - velocity_weight (|x'| + |y'|) - action_weight |action|

    Example:
        env, params = afcjax.make("viv", reduced_velocity=5.0)
    """

    time_step: float
    """How long an action lasts."""
    substeps: int
    observe_wake: bool
    cheap: bool = True

    def task(self, **settings: Any) -> VivParams:
        """Unprepared params. Fields that are not set here are as they were given to `make`."""
        return self._task(_DEFAULTS, settings)

    def sample_tasks(self, key: PRNGKeyArray, count: int, **ranges: tuple[float, float]) -> VivParams:
        """Unprepared params with a leading task axis, by Latin hypercube over `FAMILY` and any other scalar's bounds.

        A setting that was given to `make` stays as given, unless its bounds are given here.
        """
        ranges = _family(self._settings({}), ranges)
        samples = latin_hypercube(key, count, ranges)
        with jax.ensure_compile_time_eval():
            task, _ = (self.task(**corner) for corner in _extremes(ranges))
        tasks = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), task)
        return tasks.replace(**{name: values.reshape(getattr(tasks, name).shape) for name, values in samples.items()})

    def observation_space(self, params: VivParams) -> Box:
        return Box(-np.inf, np.inf, (6 if self.observe_wake else 4,))

    def displacement(self, state: VivState, params: VivParams) -> Float[Array, " 2"]:
        """x and y, from the static equilibrium."""
        return (state.motion - as_arrays(params).oscillator.equilibrium)[:2]

    def suppression(self, params: VivParams, info: dict[str, Array]) -> Array:
        """The share by which an episode's rms vibration across the stream fell, over its last 50 steps."""
        params = as_arrays(params)
        motion = jnp.stack([info["x"][-50:], info["y"][-50:]], axis=-1)
        return 1 - _cross_stream_rms(params.oscillator, motion) / params.prepared.rms

    def _actuate(self, params: VivParams, command: Array) -> Array:
        return params.forcing * command

    def _requirements(self, params: VivParams) -> dict[str, Array]:
        numbers, resolved = params.numbers(), params.fastest_rate * self.time_step <= _LONGEST_SUBSTEP * self.substeps
        return (
            super()._requirements(params)
            | _physical(numbers)
            | {"this task moves too fast for the environment's substeps; call make with its settings": resolved}
        )

    def _stamp(self, params: VivParams) -> list[Array]:
        return [getattr(params, name) for name in _PHYSICAL]

    def _develop(self, params: VivParams, stamp: Stamp) -> Prepared:
        system, stride = params.oscillator, max(1, round(_START_SPACING / self.time_step))
        spacing = stride * self.time_step

        def later(motion: Array, _: None) -> tuple[Array, Array]:
            motion = system.advance(motion, jnp.zeros(()), spacing, stride * self.substeps)
            return motion, motion

        count = max(round(_DEVELOPMENT_TIME / spacing), 8 * START_STATES)
        path = jax.lax.scan(later, system.equilibrium.at[2].set(2.0), length=count)[1][-8 * START_STATES :]
        rms = jnp.where(_sound(path[-1]), _cross_stream_rms(system, path), jnp.nan)
        return Prepared(stamp, path[-START_STATES:], rms)

    def _observe(self, key: PRNGKeyArray, params: VivParams, state: VivState) -> Array:
        readings = (state.motion - params.oscillator.equilibrium) / _WAKE_SCALE
        return observe(key, params, readings if self.observe_wake else readings[_WAKE_SCALE == 1], state.diverged)

    @jax.jit
    def _reset(self, key: PRNGKeyArray, params: VivParams) -> tuple[Array, VivState]:
        params, (phase_key, noise_key) = as_arrays(params), jax.random.split(key)
        motion = params.prepared.starts[jax.random.randint(phase_key, (), 0, START_STATES)]
        state = VivState(jnp.zeros((), int), self._guarded(params, motion), ~self._valid(params))
        return self._observe(noise_key, params, state), state

    def step(self, key: PRNGKeyArray, state: VivState, action: ArrayLike, params: VivParams) -> Step:
        """Hold the action over one step.

        A motion that diverged, or a task that `reset` flagged, ends the episode with `info["diverged"]` set. Its
        reward and observation are zero, and its position NaN. Outside `jit`, a task that `check` refuses raises.
        """
        self._check_if_untraced(params)
        return self._step(key, state, action, params)

    @jax.jit
    def _step(self, key: PRNGKeyArray, state: VivState, action: ArrayLike, params: VivParams) -> Step:
        params = as_arrays(params)
        system = params.oscillator
        (forcing,) = self._guarded(params, self.effect(params, action))
        motion = system.advance(state.motion, forcing, self.time_step, self.substeps)
        x, y, _, dx, dy, _ = jnp.abs(motion - system.equilibrium)
        effort = jnp.abs(forcing) / jnp.where(params.forcing > 0, params.forcing, 1)
        cost = params.displacement_weight * (x + y) + params.velocity_weight * (dx + dy) + params.action_weight * effort
        state = VivState(state.step + 1, motion, state.diverged | ~(_sound(motion) & jnp.isfinite(cost)))
        info = dict(zip(("x", "y", "q"), jnp.where(state.diverged, jnp.nan, motion[:3]), strict=True))
        return Step(
            observation=self._observe(key, params, state),
            state=state,
            reward=jnp.where(state.diverged, 0.0, -cost),
            terminated=state.diverged,
            truncated=state.step >= self.episode_steps,
            info=info | {"forcing": forcing, "diverged": state.diverged},
        )


_POSITIVE = "reduced_velocity", "mass_ratio", "strouhal", "wake_damping"
_NOT_NEGATIVE = "added_mass", "damping_ratio", "wake_coupling", "drag_coefficient", "lift_coefficient"
_SLOWING = "reduced_velocity", "mass_ratio", "added_mass", "strouhal"
_PHYSICAL = *_POSITIVE, *_NOT_NEGATIVE, "flow_angle"


def _physical(numbers: dict[str, Array]) -> dict[str, Array]:
    positive = {f"{name} must be positive": numbers[name] > 0 for name in _POSITIVE}
    return positive | {f"{name} must not be negative": numbers[name] >= 0 for name in (*_NOT_NEGATIVE, "forcing")}


def _family(settings: Mapping[str, Any], ranges: Ranges) -> dict[str, tuple[float, float]]:
    return {name: bounds for name, bounds in FAMILY.items() if name not in settings} | dict(ranges)


def _extremes(ranges: Ranges) -> list[dict[str, float]]:
    """The fastest and the slowest task within the ranges. Between them they touch every bound."""
    return [
        {name: (max if (name in _SLOWING) == slow else min)(bounds) for name, bounds in ranges.items()}
        for slow in (False, True)
    ]


def _sound(motion: Array) -> Array:
    return jnp.all(jnp.abs(motion) < MOTION_LIMIT)


def _cross_stream_rms(system: Oscillator, path: Float[Array, "steps variables"]) -> Array:
    cos, sin = system.stream
    return jnp.sqrt(jnp.mean((path[:, 1] * cos - path[:, 0] * sin) ** 2))


def build(
    episode_steps: int = 200,
    time_step: float = 0.5,
    substeps: int | None = None,
    observe_wake: bool = True,
    serves: Ranges | None = None,
    **settings: Any,
) -> tuple[VivEnv, VivParams]:
    """The environment and its unprepared params. `settings` are fields of `VivParams`.

    By default an action takes as few Runge-Kutta `substeps` as resolve this task, and those that `sample_tasks`
    draws, with its own ranges or those in `serves`.
    """
    if not 0.001 <= time_step <= 10:
        raise ValueError("time_step must lie between 0.001 and 10")
    if substeps is None:
        # An impossible task has no rate, and is refused by name below.
        tasks = settings, settings | _extremes(_family(settings, serves or {}))[0]
        rates = [float(with_settings(_DEFAULTS, task).fastest_rate) for task in tasks]
        needed = np.nan_to_num(rates, nan=1.0, posinf=1.0).max()
        substeps = min(math.ceil(needed * time_step / _LONGEST_SUBSTEP), _MOST_SUBSTEPS)
    if not isinstance(substeps, int) or not 1 <= substeps <= _MOST_SUBSTEPS:
        raise ValueError(f"substeps must be a whole number between 1 and {_MOST_SUBSTEPS}")
    options: dict[str, Any] = {"time_step": float(time_step), "substeps": substeps, "observe_wake": bool(observe_wake)}
    env = VivEnv(episode_steps=episode_steps, recipe={"name": "viv", **options, "settings": plain(settings)}, **options)
    return env, env.task()

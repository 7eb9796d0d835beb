"""Suppressing the vortex-induced vibration of an elastically mounted cylinder, by forcing its wake."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from afcjax.core.env import latin_hypercube
from afcjax.envs import rewards
from afcjax.envs.actuators import Gains
from afcjax.envs.flow_env import FlowEnv, Ranges
from afcjax.envs.metrics import Suppression
from afcjax.envs.params import FlowParams, plain, with_settings
from afcjax.envs.parts import as_table
from afcjax.envs.sensors import Sensor, Sensors, sensor_list
from afcjax.solvers.protocol import Outputs
from afcjax.solvers.wake_oscillator import DEFAULTS, LONGEST_SUBSTEP, Oscillator, WakeOscillator

FAMILY = {
    "reduced_velocity": (5.0, 6.1),
    "mass_ratio": (4.0, 6.0),
    "added_mass": (0.9, 1.1),
    "damping_ratio": (0.001, 0.002),
    "wake_damping": (0.04, 0.06),
    "wake_coupling": (3.5, 4.5),
}
"""What `sample_tasks` varies. All of it lies within lock-in."""
_FORCING = Gains("forcing", 4.0)
_WAKE_SCALE = np.array([1, 1, 4, 1, 1, 4], np.float32)
_SLOWING = "reduced_velocity", "mass_ratio", "added_mass", "strouhal"
_MOST_SUBSTEPS = 1000


def cylinder_and_wake(outputs: Outputs) -> Array:
    return outputs["deviation"] / _WAKE_SCALE


def cylinder_alone(outputs: Outputs) -> Array:
    return outputs["deviation"][_WAKE_SCALE == 1]


@final
@dataclass(frozen=True)
class LockIn:
    """Tasks by Latin hypercube over `FAMILY`, but for what was given to `make`, and any other scalar's bounds."""

    def sample(self, env: FlowEnv, key: PRNGKeyArray, count: int, ranges: Ranges) -> FlowParams:
        ranges = _family(env.recipe["settings"], ranges)
        samples = latin_hypercube(key, count, ranges)
        with jax.ensure_compile_time_eval():
            task, _ = (env.task(**corner) for corner in _extremes(ranges))
        tasks = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *leaf.shape)), task)
        return tasks.replace(**{name: values.reshape(getattr(tasks, name).shape) for name, values in samples.items()})

    def options_for(self, env: FlowEnv, params: FlowParams, ranges: Ranges) -> dict[str, Any]:
        needed = _substeps(env.recipe["settings"], ranges, env.action_time)
        return {"substeps": max(needed, env.recipe["substeps"])}


def _family(settings: Mapping[str, Any], ranges: Ranges) -> dict[str, tuple[float, float]]:
    return {name: bounds for name, bounds in FAMILY.items() if name not in settings} | dict(ranges)


def _extremes(ranges: Ranges) -> list[dict[str, float]]:
    """The fastest and the slowest task within the ranges. Between them they touch every bound."""
    return [
        {name: (max if (name in _SLOWING) == slow else min)(bounds) for name, bounds in ranges.items()}
        for slow in (False, True)
    ]


def _substeps(settings: Mapping[str, Any], ranges: Ranges, time_step: float) -> int:
    """The fewest that resolve the task, and all those that `sample_tasks` draws from the ranges."""
    defaults = DEFAULTS | _FORCING.settings({})
    rates = []
    for task in settings, {**settings, **_extremes(_family(settings, ranges))[0]}:
        params = with_settings(defaults, {name: value for name, value in task.items() if name in defaults})
        rates.append(float(Oscillator.of(params).fastest_rate(params.forcing)))
    # An impossible task has no rate, and its check refuses it by name.
    needed = np.nan_to_num(rates, nan=1.0, posinf=1.0).max()
    return min(math.ceil(needed * time_step / LONGEST_SUBSTEP), _MOST_SUBSTEPS)


def build(
    episode_steps: int = 200,
    time_step: float = 0.5,
    substeps: int | None = None,
    observe_wake: bool = True,
    action_time: float | None = None,
    sensors: Sequence[Any] | None = None,
    reward: rewards.Reward | None = None,
    **settings: Any,
) -> tuple[FlowEnv, FlowParams]:
    time_step = time_step if action_time is None else action_time
    if not isinstance(time_step, numbers.Real) or not 0.001 <= float(time_step) <= 10:
        raise ValueError("time_step, which is the action's time, must lie between 0.001 and 10")
    substeps = _substeps(settings, {}, time_step) if substeps is None else substeps
    if not isinstance(substeps, int) or not 1 <= substeps <= _MOST_SUBSTEPS:
        raise ValueError(f"substeps must be a whole number between 1 and {_MOST_SUBSTEPS}")
    recipe = {"name": "viv", "time_step": float(time_step), "substeps": substeps, "observe_wake": bool(observe_wake)}
    channels = [Sensor(cylinder_and_wake, 6) if observe_wake else Sensor(cylinder_alone, 4)]
    if sensors is not None:
        channels = sensor_list(sensors, [Sensor])
        recipe["sensors"] = list(map(as_table, channels))
    if reward is not None:
        if not callable(reward):
            raise ValueError("viv has no reward presets: give its weights, or a function")
        recipe["reward"] = reward
    env = FlowEnv(
        solver=WakeOscillator(float(time_step), substeps),
        actuators=_FORCING,
        sensors=Sensors(tuple(channels)),
        reward=reward or rewards.vibration,
        metrics=Suppression(),
        family=LockIn(),
        episode_steps=episode_steps,
        batch_width=16,
        cheap=True,
        recipe=recipe | {"settings": plain(settings), "task": plain(settings)},
    )
    return env, env.task()

"""Small environments whose right answers are known."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import struct

from afcjax.envs import Box, Env, Step


@dataclass(frozen=True, kw_only=True)
class Toy(Env):
    def action_space(self, params):
        return Box(-1.0, 1.0, (1,))

    def observation_space(self, params):
        return Box(-jnp.inf, jnp.inf, (1,))


@dataclass(frozen=True, kw_only=True)
class Clock(Toy):
    """Every step earns 1. The observation is the step count times `params`, and the end a limit or a termination."""

    terminates: bool = False

    def reset(self, key, params):
        return jnp.zeros(1), jnp.zeros((), int)

    def step(self, key, state, action, params):
        over = state + 1 >= self.episode_steps
        observation = params * jnp.ones(1) * (state + 1)
        info = {"applied": action}
        return Step(observation, state + 1, jnp.ones(()), over & self.terminates, over & (not self.terminates), info)


@struct.dataclass
class TrackingParams:
    gain: jax.Array
    scale: jax.Array = 1.0
    """The units of the observation."""
    breaks_at: jax.Array = -1.0
    """The step at which it diverges."""


@dataclass(frozen=True, kw_only=True)
class Tracking(Toy):
    """A random signal is shown, and the best action is `gain` times it, for a return of zero."""

    def _show(self, key, step, params):
        signal = jax.random.uniform(key, (1,), minval=-1, maxval=1)
        return params.scale * (signal + 5), (signal, step)

    def reset(self, key, params):
        return self._show(key, jnp.zeros((), int), params)

    def step(self, key, state, action, params):
        signal, step = state
        broken = step == params.breaks_at
        reward = jnp.where(broken, jnp.nan, -jnp.sum((action - params.gain * signal) ** 2))
        return Step(
            *self._show(key, step + 1, params), reward, broken, step + 1 >= self.episode_steps, {"diverged": broken}
        )

    def sample_tasks(self, key, count):
        gains = jnp.where(jnp.arange(count) % 2, 0.8, -0.8)
        return TrackingParams(gains, jnp.ones(count), -jnp.ones(count))

    def describe(self, params):
        return {"gain": params.gain}

"""Wrappers that make any environment's sensors and actuators behave as a rig's do."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from afcjax.core.env import Env, Params, State, Step, require_representable
from afcjax.core.spaces import Box, require_action
from afcjax.core.wrappers import Wrapper

MAX_STEPS_HELD = 1000


class Held(NamedTuple):
    """The state of a wrapper that remembers something."""

    inner: State
    memory: Array


@dataclass(frozen=True, init=False)
class _Sized(Wrapper):
    amount: Any

    def __init__(self, env: Env, amount: float) -> None:
        super().__init__(env)
        object.__setattr__(self, "amount", amount)

    def _idle(self, params: Params) -> Array:
        """The action before the first."""
        space = self.action_space(params)
        if not isinstance(space, Box):
            raise ValueError(f"{type(self).__name__} needs continuous actions: put Discretize around it")
        return space.clip(jnp.zeros(space.shape))


def _size(name: str, value: float) -> float:
    require_representable(name, value)
    if not 0 <= value < np.inf:
        raise ValueError(f"{name} must be finite, and not negative")
    return float(value)


def _steps(value: int, least: int) -> int:
    if not isinstance(value, int) or not least <= value <= MAX_STEPS_HELD:
        raise ValueError(f"steps must be a whole number from {least} to {MAX_STEPS_HELD}")
    return value


class SensorNoise(_Sized):
    """Adds normal noise of this standard deviation to each reading."""

    def __init__(self, env: Env, spread: float) -> None:
        super().__init__(env, _size("spread", spread))

    def _noisy(self, key: PRNGKeyArray, observation: Array) -> Array:
        return observation + self.amount * jax.random.normal(key, observation.shape)

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, State]:
        key, noise_key = jax.random.split(key)
        observation, state = super().reset(key, params)
        return self._noisy(noise_key, observation), state

    def step(self, key: PRNGKeyArray, state: State, action: ArrayLike, params: Params) -> Step:
        key, noise_key = jax.random.split(key)
        step = super().step(key, state, action, params)
        return step._replace(observation=self._noisy(noise_key, step.observation))

    def observation_space(self, params: Params) -> Box:
        return Box(-np.inf, np.inf, super().observation_space(params).shape)


class ActuatorDelay(_Sized):
    """Each action takes effect so many steps late. Until the first does, the actuators are off."""

    def __init__(self, env: Env, steps: int) -> None:
        super().__init__(env, _steps(steps, 0))

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, Held]:
        observation, state = super().reset(key, params)
        return observation, Held(state, jnp.tile(self._idle(params), (self.amount, 1)))

    def step(self, key: PRNGKeyArray, state: Held, action: ArrayLike, params: Params) -> Step:
        require_action(self.action_space(params), action)
        queue = jnp.vstack([state.memory, jnp.asarray(action)])
        step = super().step(key, state.inner, queue[0], params)
        return step._replace(state=Held(step.state, queue[1:]))


class RateLimit(_Sized):
    """Each action moves toward what is asked by at most this much a step, starting from off."""

    def __init__(self, env: Env, change: float) -> None:
        super().__init__(env, _size("change", change))

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, Held]:
        observation, state = super().reset(key, params)
        return observation, Held(state, self._idle(params))

    def step(self, key: PRNGKeyArray, state: Held, action: ArrayLike, params: Params) -> Step:
        require_action(self.action_space(params), action)
        wanted = self.action_space(params).clip(jnp.asarray(action, float))
        reached = jnp.clip(wanted, state.memory - self.amount, state.memory + self.amount)
        step = super().step(key, state.inner, reached, params)
        return step._replace(state=Held(step.state, reached))


class PowerPenalty(_Sized):
    """Takes weight × Σ |what each actuator does|³ off the reward. A jet's power goes as the cube of its velocity.

    The sum is `info["power"]`. Put a delay or a rate limit around this wrapper, so that it sees what is applied.
    """

    def __init__(self, env: Env, weight: float) -> None:
        super().__init__(env, _size("weight", weight))

    def step(self, key: PRNGKeyArray, state: State, action: ArrayLike, params: Params) -> Step:
        step, power = (
            super().step(key, state, action, params),
            jnp.sum(abs(self.effect(params, jnp.asarray(action))) ** 3),
        )
        return step._replace(reward=step.reward - self.amount * power, info=step.info | {"power": power})


class ObservationHistory(_Sized):
    """Observes the last so many readings, oldest first. The first reading of an episode stands for those before it."""

    def __init__(self, env: Env, steps: int) -> None:
        super().__init__(env, _steps(steps, 1))

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, Held]:
        observation, state = super().reset(key, params)
        readings = jnp.tile(observation, (self.amount, 1))
        return readings.ravel(), Held(state, readings)

    def step(self, key: PRNGKeyArray, state: Held, action: ArrayLike, params: Params) -> Step:
        step = super().step(key, state.inner, action, params)
        readings = jnp.vstack([state.memory[1:], step.observation])
        return step._replace(observation=readings.ravel(), state=Held(step.state, readings))

    def observation_space(self, params: Params) -> Box:
        space = super().observation_space(params)
        low, high = (np.tile(np.broadcast_to(bound, space.shape), self.amount) for bound in space.bounds)
        return Box(low, high, low.shape)

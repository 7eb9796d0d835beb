"""Wrappers that make any environment's sensors and actuators behave as a rig's do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from afcjax.choices import require_choice
from afcjax.core.env import Env, Params, State, Step, require_representable
from afcjax.core.spaces import Box, require_action
from afcjax.core.wrappers import Wrapper
from afcjax.envs.parts import kind_of

MAX_STEPS_HELD = 1000


class Held(NamedTuple):
    """The state of a wrapper that remembers something."""

    inner: State
    memory: Array


def _idle(env: Env, params: Params) -> Array:
    """The action before the first."""
    space = env.action_space(params)
    if not isinstance(space, Box):
        raise ValueError(f"{type(env).__name__} needs continuous actions: put Discretize around it")
    return space.clip(jnp.zeros(space.shape))


def _require_size(wrapper: Wrapper, name: str) -> None:
    value = getattr(wrapper, name)
    require_representable(name, value)
    if np.ndim(value) or isinstance(value, str) or not 0 <= value < np.inf:
        raise ValueError(f"{name} must be finite, and not negative")
    object.__setattr__(wrapper, name, float(value))


def _require_steps(value: int, least: int) -> None:
    if not isinstance(value, int) or not least <= value <= MAX_STEPS_HELD:
        raise ValueError(f"steps must be a whole number from {least} to {MAX_STEPS_HELD}")


@final
@dataclass(frozen=True)
class SensorNoise(Wrapper):
    """Adds normal noise of this standard deviation to each reading."""

    spread: float

    def __post_init__(self) -> None:
        _require_size(self, "spread")

    def _noisy(self, key: PRNGKeyArray, observation: Array) -> Array:
        return observation + self.spread * jax.random.normal(key, observation.shape)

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


@final
@dataclass(frozen=True)
class ActuatorDelay(Wrapper):
    """Each action takes effect so many steps late. Until the first does, the actuators are off."""

    steps: int

    def __post_init__(self) -> None:
        _require_steps(self.steps, 0)

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, Held]:
        observation, state = super().reset(key, params)
        return observation, Held(state, jnp.tile(_idle(self, params), (self.steps, 1)))

    def step(self, key: PRNGKeyArray, state: Held, action: ArrayLike, params: Params) -> Step:
        require_action(self.action_space(params), action)
        queue = jnp.vstack([state.memory, jnp.asarray(action)])
        step = super().step(key, state.inner, queue[0], params)
        return step._replace(state=Held(step.state, queue[1:]))


@final
@dataclass(frozen=True)
class RateLimit(Wrapper):
    """Each action moves toward what is asked by at most this much a step, starting from off."""

    change: float

    def __post_init__(self) -> None:
        _require_size(self, "change")

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, Held]:
        observation, state = super().reset(key, params)
        return observation, Held(state, _idle(self, params))

    def step(self, key: PRNGKeyArray, state: Held, action: ArrayLike, params: Params) -> Step:
        require_action(self.action_space(params), action)
        wanted = self.action_space(params).clip(jnp.asarray(action, float))
        reached = jnp.clip(wanted, state.memory - self.change, state.memory + self.change)
        step = super().step(key, state.inner, reached, params)
        return step._replace(state=Held(step.state, reached))


@final
@dataclass(frozen=True)
class PowerPenalty(Wrapper):
    """Takes weight × Σ |what each actuator does|³ off the reward. A jet's power goes as the cube of its velocity.

    The sum is `info["power"]`. Put a delay or a rate limit around this wrapper, so that it sees what is applied.
    """

    weight: float

    def __post_init__(self) -> None:
        _require_size(self, "weight")

    def step(self, key: PRNGKeyArray, state: State, action: ArrayLike, params: Params) -> Step:
        step = super().step(key, state, action, params)
        power = jnp.sum(abs(self.effect(params, jnp.asarray(action))) ** 3)
        return step._replace(reward=step.reward - self.weight * power, info=step.info | {"power": power})


@final
@dataclass(frozen=True)
class ObservationHistory(Wrapper):
    """Observes the last so many readings, oldest first. The first reading of an episode stands for those before it."""

    steps: int

    def __post_init__(self) -> None:
        _require_steps(self.steps, 1)

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, Held]:
        observation, state = super().reset(key, params)
        readings = jnp.tile(observation, (self.steps, 1))
        return readings.ravel(), Held(state, readings)

    def step(self, key: PRNGKeyArray, state: Held, action: ArrayLike, params: Params) -> Step:
        step = super().step(key, state.inner, action, params)
        readings = jnp.vstack([state.memory[1:], step.observation])
        return step._replace(observation=readings.ravel(), state=Held(step.state, readings))

    def observation_space(self, params: Params) -> Box:
        space = super().observation_space(params)
        low, high = (np.tile(np.broadcast_to(bound, space.shape), self.steps) for bound in space.bounds)
        return Box(low, high, low.shape)


_KINDS = {kind_of(each): each for each in (SensorNoise, ActuatorDelay, RateLimit, PowerPenalty, ObservationHistory)}


def wrapped(env: Env, tables: Sequence[Mapping[str, Any]]) -> Env:
    """The environment within the wrappers of a problem file, innermost first: each a `kind` and its one argument."""
    if not isinstance(tables, list | tuple) or not all(isinstance(table, Mapping) for table in tables):
        raise ValueError("wrappers must be a list of tables, each with a kind")
    for table in tables:
        require_choice("kind of wrapper", table.get("kind"), _KINDS)
        wrapper = _KINDS[table["kind"]]
        argument = fields(wrapper)[-1].name
        if table.keys() != {"kind", argument}:
            raise ValueError(f"a {table['kind']} takes {argument}, and nothing else")
        env = wrapper(env, table[argument])
    return env


def unwrapped(env: Any) -> tuple[Env, list[dict[str, Any]]]:
    """The arguments of `wrapped` that give this environment."""
    if type(env) not in _KINDS.values():
        return env, []
    inner, tables = unwrapped(env.env)
    argument = fields(env)[-1].name
    return inner, [*tables, {"kind": kind_of(type(env)), argument: getattr(env, argument)}]

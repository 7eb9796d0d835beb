"""Environments that change how another one behaves."""

import itertools
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from afcjax.core.env import Env, Params, State, Step
from afcjax.core.spaces import Box, Discrete, require_action
from afcjax.snapshot import Snapshot

MAX_LEVELS = 4096


class _Inherited:
    """A field that is the wrapped environment's unless it is given, however a subclass is initialized."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, wrapper: Any, owner: type | None = None) -> Any:
        if wrapper is None:
            return None
        own = vars(wrapper).get(self.name)
        return getattr(wrapper.env, self.name) if own is None else own

    def __set__(self, wrapper: Any, value: Any) -> None:
        vars(wrapper)[self.name] = value


@dataclass(frozen=True)
class Wrapper(Env):
    """Another environment, unchanged. A subclass, plain or a frozen dataclass, overrides what it changes."""

    env: Env
    _: KW_ONLY
    episode_steps: Any = _Inherited()
    batch_width: Any = _Inherited()
    cheap: Any = _Inherited()
    action_time = _Inherited()  # type: ignore[assignment]

    def inner(self, params: Params) -> Params:
        """The wrapped environment's params, from this one's."""
        return params

    def step(self, key: PRNGKeyArray, state: State, action: ArrayLike, params: Params) -> Step:
        require_action(self.env.action_space(self.inner(params)), action)
        return Step(*self.env.step(key, state, action, self.inner(params)))

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, State]:
        return self.env.reset(key, self.inner(params))

    def action_space(self, params: Params) -> Any:
        return self.env.action_space(self.inner(params))

    def observation_space(self, params: Params) -> Box:
        return self.env.observation_space(self.inner(params))

    def check(self, params: Params) -> None:
        self.env.check(self.inner(params))

    def prepare(self, params: Params) -> Params:
        return self.env.prepare(params)

    def sample_tasks(self, key: PRNGKeyArray, count: int, **ranges: tuple[float, float]) -> Params:
        return self.env.sample_tasks(key, count, **ranges)

    def effect(self, params: Params, action: Array) -> Array:
        require_action(self.env.action_space(self.inner(params)), action)
        return self.env.effect(self.inner(params), action)

    def describe(self, params: Params) -> dict[str, Array]:
        return self.env.describe(self.inner(params))

    def interface(self, params: Params) -> dict[str, Any]:
        return self.env.interface(self.inner(params))

    def options_for(self, params: Params, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Any]:
        return self.env.options_for(self.inner(params), ranges)

    def in_words(self, params: Params) -> dict[str, str]:
        words = self.env.in_words(self.inner(params))
        own = (f"{value:g}" for value in vars(self).values() if isinstance(value, int | float))
        wrappers = [words["Wrappers"]] if "Wrappers" in words else []
        return words | {"Wrappers": "; ".join([*wrappers, " ".join([type(self).__name__, *own])])}

    def snapshot(self, state: State, params: Params) -> Snapshot | None:
        return self.env.snapshot(state, self.inner(params))

    def summarize(self, params: Params, info: dict[str, Array]) -> dict[str, Array]:
        return self.env.summarize(self.inner(params), info)


class AutoReset(Wrapper):
    """Starts a new episode when one ends. `info["final_observation"]` is what the step led to, before any reset."""

    def step(self, key: PRNGKeyArray, state: State, action: ArrayLike, params: Params) -> Step:
        step_key, reset_key = jax.random.split(key)
        step = super().step(step_key, state, action, params)
        observation, state = jax.tree.map(
            lambda fresh, running: jnp.where(step.terminated | step.truncated, fresh, running),
            self.env.reset(reset_key, params),
            (step.observation, step.state),
        )
        info = step.info | {"final_observation": step.observation}
        return step._replace(observation=observation, state=state, info=info)


@dataclass(frozen=True, init=False)
class Discretize(Wrapper):
    """Gives each actuator evenly spaced levels between its bounds. An action is the number of one combination.

    Example:
        dqn.train(key, Discretize(env, 9), params)
    """

    levels: int

    def __init__(self, env: Env, levels: int) -> None:
        if not isinstance(levels, int) or levels < 2:
            raise ValueError("levels must be a whole number, 2 or more")
        super().__init__(env)
        object.__setattr__(self, "levels", levels)

    def action_space(self, params: Params) -> Discrete:
        space = self.env.action_space(params)
        if not isinstance(space, Box) or not space.bounded:
            raise ValueError("only a continuous action space with finite bounds can be given levels")
        if (count := self.levels ** space.shape[0]) > MAX_LEVELS:
            raise ValueError(f"{self.levels} levels for {space.shape[0]} actuators make over {MAX_LEVELS} actions")
        return Discrete(count)

    def actions(self, params: Params) -> Float[Array, "combinations actuators"]:
        """The continuous action that each number stands for."""
        self.action_space(params)
        space = self.env.action_space(params)
        low, high = (np.broadcast_to(bound, space.shape) for bound in space.bounds)
        levels = np.linspace(low, high, self.levels, axis=1)
        return jnp.asarray(np.array(list(itertools.product(*levels))), float)

    def _continuous(self, params: Params, action: ArrayLike) -> Array:
        action = jnp.asarray(action)
        if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
            raise ValueError("action must be one whole number, the number of a combination of levels")
        return self.actions(params)[self.action_space(params).clip(action)]

    def step(self, key: PRNGKeyArray, state: State, action: ArrayLike, params: Params) -> Step:
        return super().step(key, state, self._continuous(params, action), params)

    def effect(self, params: Params, action: Array) -> Array:
        return super().effect(params, self._continuous(params, action))

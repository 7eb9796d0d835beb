"""A gymnax 1.x environment as one of ours. gymnax itself is never imported."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from afcjax.core.env import Env, Params, State, Step
from afcjax.core.spaces import Box, Discrete, require_action


@dataclass(frozen=True, kw_only=True)
class FromGymnax(Env):
    """Observations and actions are flattened."""

    env: Any
    actions: Box | Discrete
    sensors: int

    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, State]:
        observation, state = self.env.reset(key, params)
        return _flat(observation), jax.tree.map(jnp.asarray, state)

    def step(self, key: PRNGKeyArray, state: State, action: ArrayLike, params: Params) -> Step:
        require_action(self.actions, action)
        if isinstance(self.actions, Box):
            own = self.env.action_space(params)
            action = jnp.clip(jnp.reshape(action, own.shape), own.low, own.high)
        _, after, reward, terminated, truncated, info = self.env.step(key, state, action, params)
        # It resets by itself, and a value must bootstrap from what the step led to.
        observation = _flat((info := dict(info)).pop("final_observation"))
        return Step(observation, after, jnp.reshape(reward, ()), terminated, truncated, info)

    def action_space(self, params: Params) -> Box | Discrete:
        return self.actions

    def observation_space(self, params: Params) -> Box:
        return Box(-np.inf, np.inf, (self.sensors,))

    def describe(self, params: Params) -> dict[str, Array]:
        fields = {field.name: getattr(params, field.name) for field in dataclasses.fields(params) if _is_leaf(field)}
        return {name: jnp.asarray(value, float) for name, value in fields.items() if jax.tree_util.all_leaves([value])}


def _is_leaf(field: dataclasses.Field) -> bool:
    return bool(field.metadata.get("pytree_node", True))


def _flat(observation: Any) -> Array:
    return jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in jax.tree.leaves(observation)])


@runtime_checkable
class _Gymnax(Protocol):
    """gymnax is no dependency, so its classes are known by what they offer."""

    default_params: Any
    action_space: Any
    reset: Any


@runtime_checkable
class _Numbered(Protocol):
    n: int


def as_env(env: Any, params: Params) -> Env:
    """The environment itself, or a gymnax one adapted for these params, whose time limit and bounds it then keeps.

    Under tracing they are taken from its `default_params`. To use others there, call this outside first.
    """
    if isinstance(env, Env):
        return env
    if not isinstance(env, _Gymnax):
        raise ValueError(f"a {type(env).__name__} is neither an afcjax.envs.Env nor a gymnax environment")
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(params))
    with jax.ensure_compile_time_eval():
        known = env.default_params if traced else params
        space, steps = env.action_space(known), int(known.max_steps_in_episode)
        if isinstance(space, _Numbered):
            actions: Box | Discrete = Discrete(int(space.n))
        else:
            low, high = (np.broadcast_to(bound, space.shape).ravel() for bound in (space.low, space.high))
            actions = Box(low, high, low.shape)
    (sensors,) = jax.eval_shape(lambda: _flat(env.reset(jax.random.key(0), known)[0])).shape
    return FromGymnax(episode_steps=steps, env=env, actions=actions, sensors=sensors)

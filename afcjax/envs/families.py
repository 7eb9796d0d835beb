"""Environments made of a whole family of tasks: one that draws a task each episode, and one with crossed wires."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from afcjax.core.env import Params, Step
from afcjax.core.spaces import Box, require_action
from afcjax.core.wrappers import Wrapper


class Pool(NamedTuple):
    tasks: Params
    """Prepared, with a leading task axis."""
    hints: Float[Array | np.ndarray, "tasks hints"]
    """What is added to each task's observations. It may be empty."""

    def task(self, index: ArrayLike) -> Params:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], self.tasks)


def hinted(observations: Float[Array, "*steps sensors"], hints: Float[Array, " hints"]) -> Array:
    return jnp.concatenate([observations, jnp.broadcast_to(hints, (*observations.shape[:-1], len(hints)))], axis=-1)


class Pooled(Wrapper):
    """Each episode is on a random task of a `Pool`, so that any learner trains one policy for them all.

    Example:
        ppo.train(key, Pooled(env), Pool(tasks, jnp.zeros((count, 0))), ppo.Config(episodes_per_update=8, episodes=800))
    """

    def inner(self, params: Pool) -> Params:
        return params.task(0)

    def prepare(self, params: Pool) -> Pool:
        return params._replace(tasks=jax.vmap(self.env.prepare)(params.tasks))

    def reset(self, key: PRNGKeyArray, params: Pool) -> tuple[Array, Any]:
        task_key, key = jax.random.split(key)
        index = jax.random.randint(task_key, (), 0, len(params.hints))
        observation, state = self.env.reset(key, params.task(index))
        return hinted(observation, jnp.asarray(params.hints)[index]), (index, state)

    def step(self, key: PRNGKeyArray, state: Any, action: ArrayLike, params: Pool) -> Step:
        require_action(self.action_space(params), action)
        index, state = state
        step = Step(*self.env.step(key, state, action, params.task(index)))
        observation = hinted(step.observation, jnp.asarray(params.hints)[index])
        return step._replace(observation=observation, state=(index, step.state))

    def observation_space(self, params: Pool) -> Box:
        space = super().observation_space(params)
        return Box(-jnp.inf, jnp.inf, (space.shape[0] + params.hints.shape[1],))


def drawn_wiring(key: PRNGKeyArray, space: Box, share: ArrayLike = 1.0) -> Float[Array, "actions actions"]:
    """With this probability, a matrix that permutes actuators of equal bounds, and reverses any that can be."""
    (count,) = space.shape
    order_key, sign_key, choice_key = jax.random.split(key, 3)
    low, high = (np.broadcast_to(bound, count) for bound in space.bounds)
    signs = jnp.where((low == -high)[:, None], jax.random.rademacher(sign_key, (count, 1), float), 1)
    kinds = np.unique([low, high], axis=1, return_inverse=True)[1].ravel()
    shuffled = jax.random.permutation(order_key, count)
    by_kind = shuffled[jnp.argsort(jnp.asarray(kinds)[shuffled], stable=True)]
    order = by_kind[np.argsort(np.argsort(kinds, kind="stable"))]
    crossed = signs * jnp.eye(count)[order]
    return jnp.where(jax.random.bernoulli(choice_key, share), crossed, jnp.eye(count))


class Rewired(Wrapper):
    """Its params are the environment's and a matrix. The actuators get matrix @ action, as on a rig wired in haste."""

    def inner(self, params: tuple[Params, Array]) -> Params:
        return params[0]

    def prepare(self, params: tuple[Params, Array]) -> tuple[Params, Array]:
        return super().prepare(params[0]), params[1]

    def _wired(self, params: tuple[Params, Array], action: ArrayLike) -> Array:
        require_action(self.action_space(params), action)
        return (params[1] * jnp.asarray(action)[None]).sum(axis=1)

    def step(self, key: PRNGKeyArray, state: Any, action: ArrayLike, params: tuple[Params, Array]) -> Step:
        return super().step(key, state, self._wired(params, action), params)

    def effect(self, params: tuple[Params, Array], action: Array) -> Array:
        return super().effect(params, self._wired(params, action))

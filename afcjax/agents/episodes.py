"""Running a controller through one episode."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from afcjax.agents.controller import Controller, Memory, Percept
from afcjax.envs import Env, Params, State


class Episode(struct.PyTreeNode):
    """One episode, step by step. Entries after its end are zero."""

    observations: Float[Array, "steps sensors"]
    """What each action was chosen from."""
    actions: Float[Array, "steps actions"]
    """As the controller chose them. The environment got them clipped to its bounds."""
    rewards: Float[Array, " steps"]
    next_observations: Float[Array, "steps sensors"]
    running: Bool[Array, " steps"]
    terminated: Bool[Array, " steps"]
    info: dict[str, Array]
    recorded: Any = None
    memory: Memory = None
    """The controller's, at the end."""

    @property
    def diverged(self) -> Bool[Array, ""]:
        flagged = self.info.get("diverged", jnp.zeros_like(self.running))
        finite = jnp.isfinite(self.rewards) & jnp.isfinite(self.next_observations).all(axis=-1)
        return (flagged | ~finite).any(axis=-1)

    @property
    def valid(self) -> Bool[Array, " steps"]:
        """The steps that may be learnt from: none, if the episode diverged."""
        return self.running & ~self.diverged[..., None]

    @property
    def total(self) -> Float[Array, ""]:
        """The return: the plain sum of rewards, or NaN if the episode diverged."""
        return jnp.where(self.diverged, jnp.nan, self.rewards.sum(axis=-1))


def masked(tree: Any, keep: Array) -> Any:
    """Zeros wherever `keep`, which spans the leading axes of every leaf, is false."""
    return jax.tree.map(
        lambda leaf: jnp.where(jnp.expand_dims(keep, range(keep.ndim, jnp.ndim(leaf))), leaf, jnp.zeros_like(leaf)),
        tree,
    )


def rollout(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    controller: Controller,
    memory: Memory = None,
    record: Callable[[State], Any] | None = None,
) -> Episode:
    """Run one episode from a reset. It works under `jit`, `vmap` and `grad`.

    Args:
        memory: Carries a controller on from an earlier episode's `memory`.
        record: Picks what to keep of the state after each step, as `Episode.recorded`.

    Example:
        afcjax.rollout(key, env, params, result.controller).total
    """
    reset_key, key = jax.random.split(key)
    observation, state = env.reset(reset_key, params)
    return _run(
        key, env, params, controller, controller.start() if memory is None else memory, observation, state, record
    )


@partial(jax.jit, static_argnames="record")
def _run(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    controller: Controller,
    memory: Memory,
    observation: Array,
    state: State,
    record: Callable[[State], Any] | None,
) -> Episode:
    space = env.action_space(params)

    def step(carry: tuple[State, Memory, Percept, Array], keys: PRNGKeyArray) -> tuple[Any, Any]:
        state, memory, percept, running = carry
        action, memory = controller.act(keys[0], memory, percept)
        applied = space.clip(action)
        observation, state, reward, terminated, truncated, info = env.step(keys[1], state, applied, params)
        after = Percept(observation, applied, jnp.asarray(reward, float), percept.step + 1)
        entry = percept.observation, action, after.reward, observation, running, terminated, info
        after, entry = masked((after, entry), running)
        recorded = record(state) if record else None
        return (state, memory, after, running & ~(terminated | truncated)), Episode(*entry).replace(recorded=recorded)

    first = Percept(observation, jnp.zeros(space.shape), jnp.zeros(()), jnp.zeros((), int))
    keys = jax.random.split(key, (env.episode_steps, 2))
    (_, memory, _, _), episode = jax.lax.scan(step, (state, memory, first, jnp.array(True)), keys)
    return episode.replace(memory=memory)

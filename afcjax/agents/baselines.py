"""What any learnt controller should stand beside."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents.controller import Constant
from afcjax.agents.episodes import rollout
from afcjax.envs import Env, Params
from afcjax.runs import spread

_POOL = 4096


class ConstantSearch(NamedTuple):
    controller: Constant
    actions: np.ndarray
    """Every action tried, with its return beside it in `returns`. All start from one phase."""
    returns: np.ndarray


def no_control(env: Env, params: Params) -> Constant:
    return Constant(jnp.zeros(env.action_space(params).shape))


def trials(env: Env, params: Params) -> tuple[int, ...]:
    """How many actions each round of `best_constant` tries."""
    actuators = env.action_space(params).shape[0]
    return max(20, 6 * actuators), 2 * actuators, 2 * actuators


def best_constant(
    key: PRNGKeyArray, env: Env, params: Params, score: Callable[[np.ndarray], np.ndarray] | None = None
) -> ConstantSearch:
    """The best of at least 20 actions spread over what the actuators can do, refined twice around the leader.

    Args:
        score: Gives the returns of a batch of actions, in place of one episode each from `key`.

    Raises:
        ValueError: If every action diverged.
    """
    env.check(params)
    score = score or (lambda actions: spread(Partial(_constant_return, key, env, params), actions))
    space = env.action_space(params)
    # Levels an eighth of the range apart include the corners, where the best action usually lies.
    levels = np.random.default_rng(0).integers(0, 9, (_POOL, *space.shape)) / 8
    pool = np.vstack([np.zeros(space.shape), space.low + (space.high - space.low) * levels]).astype(np.float32)
    effects = np.asarray(_effects(env, params, pool))
    tried: list[int] = []
    returns, reach = np.zeros(0), np.inf
    for count in trials(env, params):
        leader = effects[tried[np.nanargmax(returns)]] if tried else effects[0]
        near = np.linalg.norm(effects - leader, axis=1) <= reach
        gaps = np.linalg.norm(effects[:, None] - effects[tried], axis=2).min(axis=1, initial=np.inf)
        for _ in range(count):
            tried.append(int(np.argmax(gaps * near if tried else gaps)))
            gaps = np.minimum(gaps, np.linalg.norm(effects - effects[tried[-1]], axis=1))
        returns = np.append(returns, score(pool[tried[len(returns) :]]))
        if np.isnan(returns).all():
            raise ValueError("the flow diverged under every constant action")
        reach = 1.5 * gaps[near].max()
    return ConstantSearch(Constant(jnp.asarray(pool[tried[np.nanargmax(returns)]])), pool[tried], returns)


@jax.jit
def _effects(env: Env, params: Params, actions: Array) -> Array:
    return jax.vmap(env.effect, (None, 0))(params, actions)


def _constant_return(key: PRNGKeyArray, env: Env, params: Params, action: Array) -> Array:
    return rollout(key, env, params, Constant(action)).total

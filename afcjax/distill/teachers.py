"""Choosing whose actions label each task."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents import Policy, rollout
from afcjax.envs import Env, Params
from afcjax.runs import Progress, counter, spread, take

_PASSES = 2


def _nearest(env: Env, tasks: Params, count: int, rivals: int) -> np.ndarray:
    """For each task, itself and then the most similar others, by what `env.describe` says of them."""
    described = [np.reshape(values, (count, -1)) for values in jax.vmap(env.describe)(tasks).values()]
    features = np.hstack([np.zeros((count, 1)), *described])
    features = (features - features[0]) / (features.std(axis=0) + 1e-6)
    order = [
        np.argsort(np.linalg.norm(features - own, axis=1) - (np.arange(count) == n))[: rivals + 1]
        for n, own in enumerate(features)
    ]
    return np.array(order)


def _returns(key: PRNGKeyArray, env: Env, item: tuple[Params, Policy]) -> Array:
    params, candidates = item
    return jnp.nan_to_num(jax.lax.map(lambda policy: rollout(key, env, params, policy).total, candidates), nan=-jnp.inf)


def best_teachers(
    key: PRNGKeyArray, env: Env, tasks: Params, policies: Policy, rivals: int, progress: Progress
) -> Policy:
    """For each prepared task, whichever does best on it of its own final policy and those of similar tasks.

    PPO ends in different local optima on nearly equal flows, and an operator taught all of them picks one at random.
    Each pass lets a good policy spread one neighbourhood further.
    """
    count = len(jax.tree.leaves(policies)[0])
    nearest, advance = _nearest(env, tasks, count, rivals), counter(progress, "Choosing teachers", _PASSES * count)
    for pass_key in jax.random.split(key, _PASSES):
        candidates = tasks, take(policies, nearest)
        winners = spread(Partial(_returns, pass_key, env), candidates, advance, env.batch_width).argmax(axis=1)
        policies = take(policies, nearest[np.arange(count), winners])
    return policies

"""Stage three: the operator learns a new task from its own experience, with no change to its weights."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.agents import Episode, rollout
from afcjax.distill.operator import Operator
from afcjax.distill.transformer import Cache
from afcjax.envs import Env, Params


class Evaluation(struct.PyTreeNode):
    episodes: Episode
    """With a leading axis over them."""
    controller: Operator
    """The operator with these episodes as its context."""

    @property
    def returns(self) -> Float[Array, " episodes"]:
        """NaN where an episode diverged."""
        return self.episodes.total


def evaluate(key: PRNGKeyArray, operator: Operator, env: Env, params: Params, episodes: int = 5) -> Evaluation:
    """Run episodes one after another, the operator remembering each. It works under `jit` and `vmap`.

    It runs on any task with the right sensors and actuators; `operator.outside` says whether it was trained for it.

    Example:
        distill.evaluate(key, distill.pretrained("airfoil"), env, params, episodes=3).returns
    """
    if episodes < 1:
        raise ValueError("episodes must be 1 or more")
    env.check(params)
    return _evaluate(jax.random.split(key, episodes), operator, env, params)


def remember(before: Cache, episode: Episode) -> Cache:
    """The context after an episode. One that diverged is forgotten."""
    return jax.tree.map(lambda old, new: jnp.where(episode.diverged, old, new), before, episode.memory)


@jax.jit
def _evaluate(keys: PRNGKeyArray, operator: Operator, env: Env, params: Params) -> Evaluation:
    def run(context: Cache, key: PRNGKeyArray) -> tuple[Cache, Episode]:
        episode = rollout(key, env, params, operator, context)
        return remember(context, episode), episode.replace(memory=None)

    context, episodes = jax.lax.scan(run, operator.start(), keys)
    return Evaluation(episodes, operator.replace(context=context))

"""Stage three: the operator learns a new task from its own experience, with no change to its weights."""

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.agents import Controller, Episode, rollout
from afcjax.core.reprs import Node
from afcjax.distill.operator import Operator
from afcjax.distill.transformer import Cache
from afcjax.envs import Env, Params, as_env
from afcjax.runs import Progress, counter, silent, spread
from afcjax.runs.settings import require_count


class Evaluation(Node):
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
    require_count("episodes", episodes)
    env = as_env(env, params)
    operator.require_fit(env, params)
    env.check(params)
    context, run = in_a_row(jax.random.split(key, episodes), operator, env, params)
    return Evaluation(run, operator.replace(context=context))


@jax.jit
def remember(before: Cache, episode: Episode) -> Cache:
    """The context after an episode. One that diverged is forgotten."""
    return jax.tree.map(lambda old, new: jnp.where(episode.diverged, old, new), before, episode.memory)


@jax.jit
def in_a_row(keys: PRNGKeyArray, controller: Controller, env: Env, params: Params) -> tuple[Cache, Episode]:
    """An episode for each key, and the context after them."""

    def run(context: Cache, key: PRNGKeyArray) -> tuple[Cache, Episode]:
        episode = rollout(key, env, params, controller, context)
        return remember(context, episode), episode.replace(memory=None)

    return jax.lax.scan(run, controller.start(), keys)


def _prepare(env: Env, task: Params) -> Params:
    return env.prepare(task)


def prepare_all(env: Env, tasks: Params, progress: Progress = silent) -> Params:
    """`env.prepare` for each of a batch of tasks, on all devices."""
    advance = counter(progress, "Preparing tasks", len(jax.tree.leaves(tasks)[0]))
    return spread(Partial(_prepare, env), jax.device_get(tasks), advance, env.batch_width)

"""How many episodes to run at once. An accelerator runs dozens in little more than the time of one."""

import math

import jax

from afcjax.agents import learning
from afcjax.batching import calls_host
from afcjax.core.controller import Constant
from afcjax.core.episodes import rollout
from afcjax.envs import Env, Params
from afcjax.platforms import on_accelerator

_NEARLY_FREE = 32


@jax.jit
def _episode(env: Env, params: Params) -> jax.Array:
    """It is only ever traced, and `jit` keeps the trace."""
    key = jax.random.key(0)
    return rollout(key, env, env.prepare(params), Constant(env.action_space(params).sample(key))).total


def episodes_at_once(env: Env, params: Params) -> int:
    """How many of a task's episodes take about the time of one: one on a CPU, or where the host does the work."""
    return _NEARLY_FREE if on_accelerator() and not calls_host(_episode, env, params) else 1


def widened(config: learning.Config, updates: int, most: int) -> learning.Config:
    """The same episodes in the widest updates, of at most `most`, that still leave this many. They all are one size."""
    fewest_updates = max(updates, math.ceil(config.episodes / most))
    return config.in_updates_of(learning.stage_size(config.episodes, fewest_updates))

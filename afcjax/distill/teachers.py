"""Whose actions label each task."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Float, PRNGKeyArray

from afcjax.agents import Policy, learning, ppo
from afcjax.agents.cloning import clone
from afcjax.distill.archive import Archive
from afcjax.distill.histories import require_teachable
from afcjax.envs import Env, Params
from afcjax.envs.families import Pool, Pooled, hinted
from afcjax.runs import Progress, counter, take
from afcjax.runs.stages import Stages

USUAL_WIDTH = 4
"""Episodes an update on a CPU."""
_STAGES = 16
_CLONED_STEPS = 200_000


def hints_of(env: Env, tasks: Params, count: int) -> tuple[tuple[str, ...], Float[np.ndarray, "tasks hints"]]:
    """The names and values of whatever in `env.describe` differs among the tasks."""
    described = {name: np.reshape(values, (count, -1)) for name, values in jax.vmap(env.describe)(tasks).items()}
    varied = {name: values for name, values in described.items() if np.ptp(values, axis=0).any()}
    return tuple(varied), np.hstack([np.zeros((count, 0)), *varied.values()], dtype=np.float32)


def default_learner(episodes: int, width: int = USUAL_WIDTH) -> ppo.Config:
    """PPO as suits a pool of tasks, for about so many episodes, `width` of them an update."""
    return ppo.Config(
        episodes=width * max(1, episodes // width),
        episodes_per_update=width,
        hidden=(128, 128),
        epochs=5,
        discount=0.97,
        gae_lambda=0.9,
        entropy_weight=0.01,
    )


def _imitation(key: PRNGKeyArray, untrained: Policy, histories: Archive, hints: Any, episode_steps: int) -> Policy:
    """One policy that does on each task what the task's own final policy does."""
    episodes = max(1, _CLONED_STEPS // episode_steps)
    tasks = np.arange(min(len(hints), episodes))
    steps = histories.steps(tasks, slice(-(episodes // len(tasks)), None))
    labels = jax.vmap(Policy.__call__)(take(histories.policies, tasks), steps.observations)
    samples = jax.vmap(hinted)(steps.observations, hints[tasks]), labels, steps.valid
    return clone(key, untrained, *(part.reshape(-1, *part.shape[3:]) for part in samples), updates=1500)


def _carries_on(earlier: Policy | None, untrained: Policy) -> bool:
    """A learner that squashes its actions can take over a policy that clips them, but not the other way round."""
    return earlier is not None and earlier.network == untrained.network and earlier.squashed <= untrained.squashed


def shared_teacher(
    key: PRNGKeyArray,
    env: Env,
    pool: Pool,
    histories: Archive,
    policy: Policy | None,
    learners: Sequence[learning.Config],
    stages: Stages,
    progress: Progress,
) -> Policy:
    """One policy for the whole pool, which is told each task's hints, trained by each of the learners in turn.

    Separate learners end in different local optima on nearly equal flows, and an operator taught by all of them blurs
    them together. One learner for all tasks is consistent, and every episode teaches it about all of them.

    Args:
        policy: An earlier teacher. With none, or one that the first learner cannot train, it imitates the histories.
    """
    pooled, pool = Pooled(env), jax.device_put(pool)
    for config in learners:
        config.check(pooled, pool)
    states = [learning.start(key, pooled, pool, config) for config in learners]
    for state in states:
        require_teachable(state.controller)
    if not all(_carries_on(states[0].controller, state.controller) for state in states):
        raise ValueError("the teacher's learners must share their layers, and PPO must come before any other")
    if not _carries_on(policy, untrained := states[0].controller):
        work = Partial(_imitation, key, untrained, histories, pool.hints, env.episode_steps)
        policy = stages.run("imitation", work, untrained)
    advance = counter(progress, "Training the teacher", sum(config.episodes for config in learners))

    def learn(stage: learning.Config, state: Any) -> Any:
        return learning.train(key, pooled, pool, stage, state).state

    for number, (config, state) in enumerate(zip(learners, states, strict=True)):
        state, updates = state.replace(controller=policy), config.episodes // config.episodes_per_update
        size = learning.stage_size(updates, _STAGES)
        for done in range(0, updates, size):
            rate = config.learning_rate if config.has_own_rate else config.learning_rate * (1 - 0.95 * done / updates)
            stage = config.replace(episodes=size * config.episodes_per_update, learning_rate=rate)
            state = stages.run(f"teacher-{number}-{done}", Partial(learn, stage, state), state)
            advance(stage.episodes)
        policy = state.controller
    return jax.tree.map(jnp.asarray, policy)

"""Making an operator, from folder to folder."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import afcjax
from afcjax import envs
from afcjax.runs import Progress, silent, store
from afcjax.workflows.learners import learner
from afcjax.workflows.problems import key_from

if TYPE_CHECKING:
    from afcjax.distill import Operator


def collect(
    name: str,
    out: store.Location,
    *,
    tasks: int,
    episodes: int,
    agent: str = "ppo",
    settings: dict[str, Any] | None = None,
    seed: int = 0,
    ranges: dict[str, tuple[float, float]] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> np.ndarray:
    """Sample tasks, store an agent's history on each, and give the returns as (tasks, episodes).

    `settings` are fields of the agent's `Config`. `ranges` go to `env.sample_tasks`, and `options` to `make`.
    """
    ranges = ranges or {}
    env, params = envs.build_for(name, ranges, **options)
    env, config = learner(agent, env, params, episodes, **settings or {})
    task_key, learning_key = jax.random.split(key_from(seed))
    sampled = env.sample_tasks(task_key, tasks, **ranges)
    return np.asarray(afcjax.distill.collect(learning_key, env, sampled, config, out, progress).returns)


def distill(
    histories: store.Location, out: store.Location, *, seed: int = 0, progress: Progress = silent, **settings: Any
) -> "Operator":
    """Train an operator on stored histories and store it. `settings` are fields of its `Config` or `Architecture`."""
    store.require_new(out)
    shape = {name: settings.pop(name) for name in vars(afcjax.distill.Architecture()) if name in settings}
    config = afcjax.distill.Config(afcjax.distill.Architecture(**shape), **settings)
    config.check()
    key, env = key_from(seed), afcjax.distill.environment_of(histories)
    operator = afcjax.distill.train(key, afcjax.distill.load_histories(histories, env), env, config, progress)
    operator.save(out)
    return operator

"""Stage one: a learner's histories over many tasks."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax import envs
from afcjax.agents import History, Policy, learning, ppo
from afcjax.agents.identity import plain
from afcjax.batching import row_count
from afcjax.core.reprs import Node
from afcjax.envs import Env, Params
from afcjax.envs.identity import identity
from afcjax.runs import Progress, agreed, counter, round_size, rows, silent, spread, store, take
from afcjax.runs.memory import TRANSFER_COPIES, USUAL_GIGABYTES, Budget, bytes_in, spare_bytes
from afcjax.runs.stages import stages_in

_KIND = "set of histories"
_LEAST_CHUNK = 4


class Histories(Node):
    """How each task was learnt. Every field has a leading task axis."""

    tasks: Params
    """Unprepared."""
    steps: History
    """Mapped from disk, if they were stored, so they may be larger than memory."""
    returns: Float[Array, "tasks episodes"]
    """NaN where an episode diverged."""
    policies: Policy
    """Each task's final policy."""


@jax.jit
def _learn(key: PRNGKeyArray, env: Env, config: learning.Config, item: tuple[Array, Params]) -> dict[str, Any]:
    index, task = item
    result = learning.train(jax.random.fold_in(key, index), env, env.prepare(task), config, record=True)
    return {"steps": result.history, "returns": result.returns, "policies": result.controller}


def tasks_at_once(env: Env, task: Params, config: learning.Config, count: int, memory: float) -> tuple[int, Budget]:
    """How many histories of `count` tasks like this one fit in memory, where all but their steps stay throughout."""
    learnt = jax.eval_shape(_learn, jax.random.key(0), env, config, (0, task))
    budget = Budget(memory, held=count * bytes_in((task, learnt | {"steps": None})))
    each = TRANSFER_COPIES * bytes_in(learnt)
    what = f"{count} tasks and one history for each device"
    return spare_bytes(*budget, jax.device_count() * each, what) // each, budget


def require_teachable(policy: Policy) -> None:
    """Refuse a policy that cannot label single steps, or be stored with histories and operators."""
    if policy.network.recurrent:
        raise ValueError("network must not be recurrent here: an operator is taught by policies of one observation")
    if operation := policy.settings["network"].get("body", {}).get("unstorable"):
        raise ValueError(f"network must be stored with its histories, and its operation {operation} cannot be")


def collect(
    key: PRNGKeyArray,
    env: Env,
    tasks: Params,
    config: learning.Config | None = None,
    out: store.Location | None = None,
    progress: Progress = silent,
    memory: float = USUAL_GIGABYTES,
) -> Histories:
    """Train a learner on each task, on all devices, and keep every step.

    A task's result depends only on the key and its index. One that diverges has NaN returns and no valid steps.

    Args:
        tasks: Unprepared params with a leading task axis, as from `env.sample_tasks`.
        config: Of PPO, as by default, or of SAC or the gradient learner.
        out: A folder that takes each chunk of tasks as it ends. The same call again resumes from it.
        memory: In gigabytes. With `out`, as many tasks run at once as fit.

    Raises:
        ValueError: If `out` holds other work, or a setting is impossible.
    """
    config = config or ppo.Config(**store.defaults_at_start(out, "ppo"))
    tasks = agreed(jax.device_get(tasks))
    count = row_count(tasks)
    first = take(tasks, 0)
    env = envs.as_env(env, first)
    config.check(env, first)
    policy = jax.eval_shape(learning.start, key, env, first, config).controller
    if not isinstance(policy, Policy):
        raise ValueError("an operator gives continuous actions, so DQN's histories cannot teach it")
    require_teachable(policy)
    most, budget = tasks_at_once(env, first, config, count, memory)
    advance = counter(progress, "Collecting histories", count)

    def work(indices: np.ndarray) -> dict[str, Any]:
        items = indices, take(tasks, indices)
        return spread(Partial(_learn, key, env, config), items, advance, env.batch_width, most, budget)

    if out is None:
        return Histories(tasks, **work(np.arange(count)))
    settings = {
        "seed": jax.random.key_data(key).tolist(),
        **identity(env),
        "learner": type(config).__module__.rpartition(".")[2],
        "policy": policy.settings,
        "items": count,
        "network": None,
        "optimizer": None,
        **plain(vars(config)),
    }
    chunk = min(max(_LEAST_CHUNK, round_size(env.batch_width)), most - most % jax.device_count())
    with stages_in(out, _KIND, settings, tasks) as stages:
        stages.stream(count, chunk, work, advance)
    return load_histories(out, env, like=tasks)


def environment_of(folder: store.Location) -> Env:
    """The built-in environment that stored histories were collected on."""
    settings = store.read_settings(folder, _KIND)
    return envs.rebuild(settings["environment"], settings["episode_steps"])


def load_histories(folder: store.Location, env: Env | None = None, like: Params = None) -> Histories:
    """Open what `collect` stored.

    Args:
        env: Needed when the environment is not built in.
        like: Any params of that environment, which give the stored tasks their type. By default one is sampled.
    """
    env = env or environment_of(folder)
    settings, tasks = store.load(folder, _KIND)
    done, results = rows.read(Path(folder))
    if done < (count := settings["items"]):
        raise ValueError(f"{folder} holds only {done} of {count} tasks: run the same command again to finish it")
    tasks = serialization.from_state_dict(env.sample_tasks(jax.random.key(0), 1) if like is None else like, tasks)
    returns, policies = jax.tree.map(np.array, (results["returns"], results["policies"]))
    return Histories(tasks, History(**results["steps"]), returns, Policy.from_stored(policies, settings["policy"]))

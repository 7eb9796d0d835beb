"""Stage one: a learner's histories over many tasks."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from flax import serialization, struct
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax import envs
from afcjax.agents import History, Policy, learning, ppo
from afcjax.envs import Env, Params
from afcjax.runs import Progress, counter, join, round_size, silent, spread, store, take
from afcjax.runs.chunks import load_chunks, run_in_chunks

_KIND = "set of histories"
_LEAST_CHUNK = 4


class Histories(struct.PyTreeNode):
    """How each task was learnt. Every field has a leading task axis."""

    tasks: Params
    """Unprepared."""
    steps: History
    """Mapped from disk, if they were stored, so they may be larger than memory."""
    returns: Float[Array, "tasks episodes"]
    """NaN where an episode diverged."""
    policies: Policy
    """Each task's final policy."""


def _learn(key: PRNGKeyArray, env: Env, config: learning.Config, item: tuple[Array, Params]) -> dict[str, Any]:
    index, task = item
    result = learning.train(jax.random.fold_in(key, index), env, env.prepare(task), config, record=True)
    return {"steps": result.history, "returns": result.returns, "policies": result.controller}


def collect(
    key: PRNGKeyArray,
    env: Env,
    tasks: Params,
    config: learning.Config | None = None,
    out: store.Location | None = None,
    progress: Progress = silent,
) -> Histories:
    """Train a learner on each task, on all devices, and keep every step.

    A task's result depends only on the key and its index. One that diverges has NaN returns and no valid steps.

    Args:
        tasks: Unprepared params with a leading task axis, as from `env.sample_tasks`.
        config: Of PPO, as by default, or of SAC or the gradient learner.
        out: A folder that takes each chunk of tasks as it ends. The same call again resumes from it.

    Raises:
        ValueError: If `out` holds other work, or a setting is impossible.
    """
    config, tasks = config or ppo.Config(), jax.device_get(tasks)
    count, first = len(jax.tree.leaves(tasks)[0]), take(tasks, 0)
    config.check(env, first)
    policy = jax.eval_shape(learning.start, key, env, first, config).controller
    if not isinstance(policy, Policy):
        raise ValueError("an operator gives continuous actions, so DQN's histories cannot teach it")
    advance = counter(progress, "Collecting histories", count)

    def work(indices: np.ndarray) -> dict[str, Any]:
        return spread(Partial(_learn, key, env, config), (indices, take(tasks, indices)), advance, env.batch_width)

    if out is None:
        return Histories(tasks, **work(np.arange(count)))
    settings = {
        "seed": jax.random.key_data(key).tolist(),
        "environment": dict(env.recipe),
        "episode_steps": env.episode_steps,
        "learner": type(config).__module__.rpartition(".")[2],
        "policy": policy.settings,
        **{name: np.asarray(value).tolist() for name, value in dataclasses.asdict(config).items()},
    }
    run_in_chunks(out, _KIND, settings, tasks, work, max(_LEAST_CHUNK, round_size(env.batch_width)), advance)
    return load_histories(out, env, like=tasks)


def usable(sets: Sequence[Histories], env: Env, most_steps: int) -> Histories:
    """The tasks of all the sets that had something to learn from, with evenly spaced episodes, in memory.

    Raises:
        ValueError: Naming the shape in which a set differs from the environment, or from the others.
    """
    if not sets:
        raise ValueError("distilling needs a set of histories")
    first = take(sets[0].tasks, 0)
    wanted = env.episode_steps, *env.observation_space(first).shape, *env.action_space(first).shape
    for each in sets:
        found = *each.steps.observations.shape[2:], each.steps.actions.shape[-1]
        for name, own, other in zip(("steps an episode", "sensors", "actuators"), found, wanted, strict=True):
            if own != other:
                where = "the environment has" if each is sets[0] else "others have"
                raise ValueError(f"the histories have {own} {name}, and {where} {other}")
        for name, part in ("grids or problems", "tasks"), ("learners' networks", "policies"):
            if _shapes(getattr(each, part)) != _shapes(getattr(sets[0], part)):
                raise ValueError(f"the histories come from different {name}")
    sound = [np.flatnonzero(np.isfinite(each.returns).any(axis=1)) for each in sets]
    if (count := sum(map(len, sound))) < 2:
        raise ValueError(
            "distilling needs at least two tasks that did not diverge: one to train on and one to validate"
        )
    kept = min(max(2, most_steps // (count * env.episode_steps)), *(each.returns.shape[1] for each in sets))

    def thinned(histories: Histories, tasks: np.ndarray) -> Histories:
        chosen = np.ix_(tasks, np.linspace(0, histories.returns.shape[1] - 1, kept).round().astype(int))
        steps, returns = take((histories.steps, histories.returns), chosen)
        return Histories(take(histories.tasks, tasks), steps, returns, take(histories.policies, tasks))

    joined = join(list(map(thinned, sets, sound)))
    # Validation takes the first tasks, which should come from every set.
    places = np.concatenate([np.linspace(0, 1, len(tasks)) for tasks in sound])
    return take(joined, np.argsort(places, kind="stable")) if len(sets) > 1 else joined


def _shapes(batch: Any) -> Any:
    return jax.tree.structure(batch), [np.shape(leaf)[1:] for leaf in jax.tree.leaves(batch)]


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
    settings, tasks, results = load_chunks(folder, _KIND)
    tasks = serialization.from_state_dict(env.sample_tasks(jax.random.key(0), 1) if like is None else like, tasks)
    returns, policies = jax.tree.map(np.array, (results["returns"], results["policies"]))
    return Histories(tasks, History(**results["steps"]), returns, Policy.from_stored(policies, settings["policy"]))

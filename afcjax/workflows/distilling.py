"""Making an operator, from folder to folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import afcjax
from afcjax import envs
from afcjax.runs import Progress, agreed, silent, store
from afcjax.runs.memory import USUAL_GIGABYTES
from afcjax.runs.settings import require_count
from afcjax.workflows.controllers import operator_at
from afcjax.workflows.learners import learner
from afcjax.workflows.problems import (
    PROBLEM_FILE,
    Problem,
    Source,
    key_from,
    load_problem,
    named,
    problem_from,
    save_problem,
)

if TYPE_CHECKING:
    from afcjax.distill import Config, Operator


def collect(
    problem: Source,
    out: store.Location,
    *,
    tasks: int,
    episodes: int,
    agent: str = "ppo",
    settings: dict[str, Any] | None = None,
    seed: int = 0,
    ranges: dict[str, tuple[float, float]] | None = None,
    memory: float = USUAL_GIGABYTES,
    progress: Progress = silent,
    **options: Any,
) -> np.ndarray:
    """Sample tasks, store an agent's history on each, and give the returns as (tasks, episodes).

    `settings` are fields of the agent's `Config`. `ranges` go to `env.sample_tasks`, and `options` to `make`.
    """
    from afcjax.distill.histories import tasks_at_once

    ranges = ranges or {}
    if isinstance(problem, tuple):
        _, env, params = problem_from(problem, options)
    else:
        name, section = named(problem)
        env, params = envs.build_for(name, ranges, **section | options)
    stated = Problem("", env, params)
    env, config = learner(agent, env, params, episodes, **store.defaults_at_start(out, agent) | (settings or {}))
    require_count("tasks", tasks)
    # Sampling thousands of sections takes minutes, so too many are refused first.
    config.check(env, params)
    tasks_at_once(env, params, config, tasks, memory)
    task_key, learning_key = jax.random.split(key_from(seed))
    sampled = agreed(env.sample_tasks(task_key, tasks, **ranges))
    histories = afcjax.distill.collect(learning_key, env, sampled, config, out, progress, memory)
    save_problem(Path(out), stated)
    return np.asarray(histories.returns)


def _environment_of(histories: store.Location) -> envs.Env:
    """The command `collect` stores its whole problem, wrappers too. `distill.collect` stores only a recipe."""
    is_stated = (Path(histories) / PROBLEM_FILE).is_file()
    return load_problem(histories, {}).env if is_stated else afcjax.distill.environment_of(histories)


def distill(
    histories: store.Location | Sequence[store.Location],
    out: store.Location,
    *,
    config: "Config | None" = None,
    preset: str | None = None,
    start: store.Location | None = None,
    teacher_episodes: int | None = None,
    seed: int = 0,
    memory: float = USUAL_GIGABYTES,
    progress: Progress = silent,
    **settings: Any,
) -> "Operator":
    """Train an operator on one or more folders of histories and store it. The same call again resumes.

    Args:
        preset: "paper", for `Config.paper()` as the `config`.
        start: An operator to go on training: its folder, or a shipped one's name.
        teacher_episodes: For the default teacher, in place of as many as the histories hold.
        settings: Fields of `config` or its `Architecture` to change.
    """
    if preset not in (None, "paper"):
        raise ValueError(f"unknown preset {preset!r}; the only one is 'paper'")
    library = afcjax.distill
    config = config or (library.Config.paper() if preset else library.Config())
    shape = {name: settings.pop(name) for name in vars(config.architecture) if name in settings}
    if shape and start is not None:
        raise ValueError(f"an operator that goes on training keeps its own {min(shape)}")
    config = replace(config, architecture=replace(config.architecture, **shape), **settings)
    config.check()
    places = [histories] if isinstance(histories, str | os.PathLike) else histories
    key = key_from(seed)
    env, *others = map(_environment_of, places)
    if differing := [place for place, other in zip(places[1:], others, strict=True) if other != env]:
        raise ValueError(f"{differing[0]} and {places[0]} differ in their problem, grid, time step or episode length")
    if teacher_episodes is not None:
        from afcjax.distill.teachers import default_learner

        require_count("teacher_episodes", teacher_episodes)
        config = replace(config, teacher=(default_learner(teacher_episodes),))
    sets = [library.load_histories(place, env) for place in places]
    return library.train(
        key, sets, env, config, progress, start=None if start is None else operator_at(start), out=out, memory=memory
    )

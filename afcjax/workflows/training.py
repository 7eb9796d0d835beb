"""Training one learner from several seeds, beside the baselines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

import afcjax
from afcjax import envs, geometry
from afcjax.agents import Controller, baselines, spread_starts
from afcjax.agents.search import returns_of
from afcjax.choices import require_choices
from afcjax.envs import Env, Params
from afcjax.runs import Progress, counter, silent, store, take
from afcjax.runs.settings import require_count
from afcjax.workflows.controllers import CONTROLLER_FOLDER, save_controller
from afcjax.workflows.learners import AGENTS, learner, standalone, train_seeds
from afcjax.workflows.problems import ON_SECTIONS, key_from, save_problem

SCORED_STARTS = 8
CURVE, RETURNS = "learning-curve.png", "returns.csv"


class Training(NamedTuple):
    label: str
    returns: np.ndarray
    """Of each learning episode, as (seeds, episodes); NaN where one diverged."""
    controllers: Controller
    """With a leading axis over the seeds."""
    scores: np.ndarray
    """Each seed's controller's returns without exploration noise, as (seeds, start phases)."""
    baselines: dict[str, np.ndarray]
    """Their returns from the same start phases."""
    folder: Path


def train(
    name: str,
    out: store.Location,
    *,
    agent: str = "ppo",
    episodes: int = 100,
    seeds: int = 4,
    seed: int = 0,
    compare: Sequence[str] = tuple(baselines.LABELS),
    settings: dict[str, Any] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Training:
    """Train an agent on one task, and write its controllers, returns and learning curve to a new folder.

    Args:
        compare: The baselines to score. On a flow, each search gets as many episodes as one seed of the agent.
        settings: Fields of the agent's `Config`, or for DQN `levels` and `preset`.
        options: Passed to `make`.

    Raises:
        ValueError: Naming a fault of the input.
    """
    require_count("seeds", seeds)
    require_choices("baseline", compare, baselines.LABELS)
    learning_key, search_key, scoring_key = jax.random.split(key_from(seed), 3)
    if name in ON_SECTIONS:
        options["airfoil"] = geometry.load(options.get("airfoil", "NACA0012"))
    env, params = envs.build(name, **options)
    acts_in, config = learner(agent, env, params, episodes, **settings or {})
    folder, label = store.require_new(out), AGENTS[agent].label

    params = env.prepare(params)
    env.check(params)
    trained = counter(progress, f"Training {label}", episodes)
    controllers, returns = train_seeds(learning_key, acts_in, params, config, seeds, trained)
    controllers = standalone(controllers, acts_in, params)

    starts = spread_starts(scoring_key, env, params, SCORED_STARTS)
    rivals = _baselines(search_key, env, params, compare, episodes, progress)
    levels = {role: returns_of(starts, env, params, take(rival, None))[0] for role, rival in rivals.items()}
    with store.new_folder(folder) as draft:
        save_controller(controllers, draft / CONTROLLER_FOLDER, stacked=True)
        save_problem(draft, env, options.get("airfoil"))
        afcjax.report.write_returns(returns, draft / RETURNS)
        named = {role: (baselines.LABELS[role], values) for role, values in levels.items()}
        afcjax.report.write_learning_curve(f"{label} on {name}", returns, named, draft / CURVE)
    return Training(label, returns, controllers, returns_of(starts, env, params, controllers), levels, folder)


def _baselines(
    key: PRNGKeyArray, env: Env, params: Params, wanted: Sequence[str], episodes: int, progress: Progress
) -> dict[str, Controller]:
    found: dict[str, Any] = {"uncontrolled": baselines.no_control(env, params)}
    searches = {"periodic": baselines.best_periodic, "linear": baselines.best_linear}
    if set(wanted) - set(found):
        advance = counter(progress, "Tuning the baselines", 1 + len(searches))
        found["constant"] = baselines.best_constant(key, env, params).controller
        advance(1)
        for role, search in searches.items():
            if role in wanted:
                found[role] = search(key, env, params, None if env.cheap else episodes, found["constant"])
            advance(1)
    return {role: controller for role, controller in found.items() if role in wanted}

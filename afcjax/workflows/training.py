"""Training one learner from several seeds, beside the baselines."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

import afcjax
from afcjax.agents import Controller, CsvLog, TensorBoardLog, baselines, learning
from afcjax.agents.identity import plain
from afcjax.agents.logs import Log
from afcjax.choices import require_choices
from afcjax.core.evaluation import STARTS, Scorer, evaluate, spread_starts
from afcjax.core.reprs import with_brief_repr
from afcjax.core.scores import Score
from afcjax.envs import Discrete, Env, Params
from afcjax.envs.identity import identity
from afcjax.runs import Progress, agreed, counter, folders, silent, store
from afcjax.runs.capacity import require_room
from afcjax.runs.memory import bytes_in
from afcjax.runs.settings import require_count
from afcjax.runs.stages import Stages, stages_in
from afcjax.workflows.controllers import CONTROLLER_FOLDER, save_controller
from afcjax.workflows.learners import AGENTS, learner, on_this_device, standalone, train_seeds, usual_agent
from afcjax.workflows.problems import Source, key_from, problem_from, save_problem
from afcjax.workflows.scores import best_constant, kept

CURVE = "learning-curve.png"
RETURNS = "returns.csv"
METRICS = "metrics.csv"
EVENTS = "tensorboard"


@with_brief_repr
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
    results: dict[str, Score]
    """The whole scores of the baselines and, as `controlled`, of the seeds together."""
    title: str


def require_room_for_seeds(env: Env, params: Params, config: learning.Config, seeds: int) -> None:
    """Refuse to train so many seeds of this learner if their states and returns cannot fit in memory."""
    state = bytes_in(jax.eval_shape(learning.start, jax.random.key(0), env, params, config))
    # The first states, the latest and the next are held together, and the float32 returns twice.
    require_room(int(seeds) * (3 * state + 8 * int(config.episodes)), "seeds, hidden and episodes")


def train(
    problem: Source,
    out: store.Location,
    *,
    agent: str | None = None,
    episodes: int = 100,
    seeds: int = 4,
    seed: int = 0,
    compare: Sequence[str] | None = None,
    settings: dict[str, Any] | None = None,
    tensorboard: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Training:
    """Train an agent on one task, and write its controllers, returns, metrics and learning curve to a folder.

    The same call again resumes.

    Args:
        problem: As for `control`.
        agent: By default PPO, or DQN if the actions are discrete.
        compare: The baselines to score, by default all that suit the actions. On a flow, each search gets as many
            episodes as one seed of the agent.
        settings: Fields of the agent's `Config`, or for DQN `levels` and `preset`.
        tensorboard: Write the metrics as TensorBoard's events too.
        options: Passed to `make`.

    Returns:
        The controllers, their returns while learning, and their scores beside the baselines'.

    Raises:
        ValueError: Naming a fault of the input.
    """
    require_count("seeds", seeds)
    require_choices("baseline", compare or (), baselines.LABELS)
    learning_key, search_key, scoring_key = jax.random.split(key_from(seed), 3)
    title, env, params = posed = problem_from(problem, options)
    agent = usual_agent(env, params) if agent is None else agent
    space = env.action_space(params)
    possible = list(baselines.LABELS)[: 2 if isinstance(space, Discrete) else None if space.bounded else 1]
    compare = possible if compare is None else compare
    require_choices("baseline for these actions", compare, possible)
    params = agreed(params)
    settings = settings or {}
    acts_in, config = learner(agent, env, params, episodes, **store.defaults_at_start(out, agent) | settings)
    if "episodes_per_update" not in settings:
        config = on_this_device(agent, config, acts_in, params)
    if config.episodes_per_update > 1:
        # A job cannot resume on a device that would cut its episodes into other updates.
        settings = settings | {"episodes_per_update": config.episodes_per_update}
    require_room_for_seeds(acts_in, params, config, seeds)
    folder = Path(out)
    label = AGENTS[agent].label
    job = {"agent": agent, "episodes": episodes, "seeds": seeds, "seed": seed, "settings": plain(settings)}
    logs: list[Log] = [CsvLog(folder / METRICS)]
    if tensorboard:
        logs.append(TensorBoardLog(folder / EVENTS))
    with stages_in(folder, "training run", job | identity(env), params) as stages:
        params = agreed(env.prepare(params))
        env.check(params)
        trained = counter(progress, f"Training {label}", episodes)
        controllers, returns = train_seeds(learning_key, acts_in, params, config, seeds, trained, stages, logs=logs)
        controllers = standalone(controllers, env, acts_in, params)
        stages.save(CONTROLLER_FOLDER, partial(save_controller, controllers, stacked=True))
        save_problem(folder, posed)

        starts = spread_starts(scoring_key, env, params, STARTS)
        results = _baselines(search_key, starts, env, params, compare, episodes, stages, progress)
        levels = {role: score.returns for role, score in results.items()}
        with folders.replacing_in(folder) as draft:
            afcjax.report.write_returns(returns, draft / RETURNS)
            named = {role: (baselines.LABELS[role], values) for role, values in levels.items()}
            afcjax.report.write_learning_curve(f"{label} on {title}", returns, named, draft / CURVE)
    learnt = evaluate(scoring_key, env, params, {label: controllers}, starts, stacked=[label])[label]
    results |= {"controlled": learnt}
    return Training(label, returns, controllers, learnt.returns, levels, folder, results, title)


def _baselines(
    key: PRNGKeyArray,
    starts: PRNGKeyArray,
    env: Env,
    params: Params,
    wanted: Sequence[str],
    episodes: int,
    stages: Stages,
    progress: Progress,
) -> dict[str, Score]:
    """The scores of the wanted baselines from these start phases."""

    @cache
    def tuned(role: str) -> Any:
        if role == "uncontrolled":
            return baselines.no_control(env, params)
        if role == "constant":
            return best_constant(key[None], Scorer(env, params))
        search = baselines.best_periodic if role == "periodic" else baselines.best_linear
        return search(key, env, params, None if env.cheap else episodes, tuned("constant"))

    def scored(role: str) -> Score:
        return evaluate(key, env, params, {role: tuned(role)}, starts)[role]

    scores = {}
    advance = counter(progress, "Tuning the baselines", max(1, len(set(wanted))))
    for role, label in baselines.LABELS.items():
        if role in wanted:
            scores[role] = kept(stages, role, partial(scored, role)).replace(label=label)
            advance(1)
    return scores

"""The main job: from a shape to a closed-loop controller, scored beside its baselines."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

import afcjax
from afcjax import distill
from afcjax.agents import Constant, Controller, Episode, baselines, rollout, spread_starts
from afcjax.agents.widths import episodes_at_once
from afcjax.choices import require_choice
from afcjax.distill.in_context import remember
from afcjax.envs.body import BodyEnv
from afcjax.envs.section import Section
from afcjax.runs import Progress, counter, folders, silent, spread, store, take
from afcjax.runs.settings import require_count
from afcjax.workflows import reporting
from afcjax.workflows.controllers import CONTROLLER_FOLDER, operator_at, save_controller
from afcjax.workflows.learners import AGENTS, learner, on_this_device, train_seeds
from afcjax.workflows.problems import PAGE, key_from, problem, save_problem, section_of, stem_of, unused_folder
from afcjax.workflows.scores import Score, score

EPISODES = {"operator": 3, "ppo": 100, "sac": 100, "gradient": 30}
SCORED_STARTS = 4
CHECKPOINTS, CHECKPOINT_STARTS = 10, 2
"""How many of a learner's policies along its way are tried for the best, and from how many start phases."""
MAX_EPISODE_STEPS = 5000
"""Every step's vorticity is held while an episode runs."""
FORCES = "forces.csv"

_log = logging.getLogger(__name__)


class ControlResult(NamedTuple):
    title: str
    method: str
    """The one that was used."""
    notes: list[str]
    controller: Controller
    """The one that was stored."""
    returns: np.ndarray
    """Of each learning episode; NaN where it diverged."""
    scores: dict[str, Score]
    """For `uncontrolled`, `constant` and `controlled`."""
    constant_action: np.ndarray
    folder: Path
    stored: str
    """Which of the scores is the stored controller's: the best."""

    @property
    def page(self) -> Path:
        return self.folder / PAGE


def control(
    airfoil: Section,
    *,
    method: str | None = None,
    operator: store.Location | None = None,
    episodes: int | None = None,
    seed: int = 0,
    out: store.Location | None = None,
    progress: Progress = silent,
    **options: Any,
) -> ControlResult:
    """Find a controller, and write it, its force histories and its page to a new folder.

    It stores the best of what it scored: the learnt controller, the best constant action, or no control.

    Args:
        airfoil: A coordinate file, a NACA name, a section, or "cylinder".
        method: "operator", "ppo", "sac" or "gradient". By default the operator, or PPO for a task outside its range.
        operator: The folder of an operator to use instead of the shipped one, whatever its range.
        episodes: To learn in, up to 10,000,000. The default depends on the method and the device.
        options: Passed to `make`.

    Returns:
        The stored controller, the scores and the folder.

    Raises:
        ValueError: Naming a fault of the input, or if the flow diverged throughout.
    """
    is_chosen = method is not None or operator is not None
    method = "operator" if method is None else method
    require_choice("method", method, EPISODES)
    if operator is not None and method != "operator":
        raise ValueError(f"an operator was given, but the method is {method}")
    if episodes is not None:
        require_count("episodes", episodes)
    learning_key, comparing_key = jax.random.split(key_from(seed))
    if options.get("solver", "native") != "native":
        raise ValueError("control learns on the solver 'native': replay its result on another, or use train")
    title, env, params = problem(foil := section_of(airfoil), options)
    if env.episode_steps > MAX_EPISODE_STEPS:
        raise ValueError(f"episode_steps must be at most {MAX_EPISODE_STEPS} for control")
    folder = folders.require_new(unused_folder(f"{stem_of(airfoil)}-control") if out is None else out)

    notes = []

    def note(text: str) -> None:
        notes.append(text)
        _log.warning(text)

    if method == "operator":
        pretrained = operator_at("airfoil" if operator is None else operator)
        reasons = "; ".join(pretrained.outside(env, params))
        if reasons and is_chosen:
            pretrained.require_fit(env, params)
            note(f"The task is outside the operator's range: {reasons}.")
        elif reasons:
            method = "ppo"
            episodes = episodes or _usual_episodes(method, env, params)
            note(f"Training PPO instead of using the operator, for {episodes} episodes: {reasons}.")
    episodes = episodes or _usual_episodes(method, env, params)

    developed = counter(progress, "Developing the flow", 1)
    params = env.prepare(params)
    env.check(params)
    developed(1)

    label = "Operator" if method == "operator" else AGENTS[method].label
    learnt = counter(progress, "Learning in context" if method == "operator" else f"Training {label}", episodes)
    if method == "operator":
        controller, returns = _adapt(learning_key, env, params, pretrained, episodes, learnt)
    else:
        checkpoints, returns = _train(learning_key, env, params, method, episodes, learnt)
        controller = _best(jax.random.fold_in(comparing_key, 2), env, params, checkpoints, progress)
    constant, runs = _compare(comparing_key, env, params, controller, progress)

    labels = "Uncontrolled", "Best constant action", label
    scores = {role: score(label, env, params, run) for label, (role, run) in zip(labels, runs.items(), strict=True)}
    cases = {role: reporting.case(scores[role], env, params, run) for role, run in runs.items()}
    # Of equals the first wins, so a constant action that does nothing is not called the best.
    rivals = {"controlled": controller, "uncontrolled": baselines.no_control(env, params), "constant": constant}
    stored = max(rivals, key=lambda role: (-scores[role].diverged, scores[role].mean_return))
    controller = rivals[stored].made_for(env, params)
    if stored != "controlled":
        winner = "no control" if stored == "uncontrolled" else "the best constant action"
        advice = "--method ppo" if method == "operator" else "more --episodes"
        note(f"The learnt controller fell short of {winner}, which is stored in its place; {advice} may do better.")
    if lost := int(np.isnan(returns).sum()) + sum(each.diverged for each in scores.values()):
        note(f"The flow diverged in {lost} episodes, which are left out of every mean.")

    written = counter(progress, "Writing the page", 1)
    applied = np.asarray(env.effect(params, constant.action))
    report = reporting.control_report(title, method, notes, seed, env, jax.device_get(params), returns, cases, applied)
    with folders.new_folder(folder) as draft:
        save_controller(controller, draft / CONTROLLER_FOLDER)
        save_problem(draft, env, foil)
        afcjax.report.write_forces(report, draft / FORCES)
        afcjax.report.write_page(report, draft / PAGE)
    written(1)
    return ControlResult(title, method, notes, controller, returns, scores, applied, folder, stored)


def _usual_episodes(method: str, env: BodyEnv, params: Any) -> int:
    widens = method in AGENTS and AGENTS[method].updates
    return EPISODES[method] * (episodes_at_once(env, params) if widens else 1)


def _episode(env: BodyEnv, params: Any, controller: Controller, item: tuple[PRNGKeyArray, Array, Array]) -> Episode:
    def vorticity(state: Any) -> Array:
        return env.solver.vorticity(env.case(params), state.flow)

    episode = rollout(item[0], env, params, baselines.Switched(controller, *item[1:]), record=vorticity)
    return episode.replace(recorded=episode.recorded[reporting.frames(env)])


def _run(
    keys: PRNGKeyArray,
    env: BodyEnv,
    params: Any,
    controller: Controller,
    on_done: Callable[[int], None],
    actions: Any = None,
) -> Episode:
    """An episode for each key, of the controller or of constant actions. All stages use this, so it compiles once."""
    held = np.broadcast_to(0 if actions is None else actions, (len(keys), *env.action_space(params).shape))
    items = keys, np.full(len(keys), actions is None), held.astype(np.float32)
    work = Partial(_episode, env, params, jax.device_get(controller))
    return spread(work, items, on_done, least=episodes_at_once(env, params))


def _train(
    key: PRNGKeyArray, env: BodyEnv, params: Any, method: str, episodes: int, on_done: Callable[[int], None]
) -> tuple[list[Controller], np.ndarray]:
    """The learner's policy at the end of each equal part of its training, and the return of each episode."""
    checkpoints: dict[int, Controller] = {}

    def keep(done: int, controllers: Controller) -> None:
        checkpoints[(done - 1) * CHECKPOINTS // episodes] = take(controllers, 0)

    config = on_this_device(method, learner(method, env, params, episodes)[1], env, params)
    returns = train_seeds(key, env, params, config, 1, on_done, on_stage=keep)[1]
    return list(checkpoints.values()), returns[0]


def _best(key: PRNGKeyArray, env: BodyEnv, params: Any, candidates: list[Controller], progress: Progress) -> Controller:
    """The one with the highest return without noise. It has its own starts, so that the choice flatters no score."""
    starts = spread_starts(key, env, params, CHECKPOINT_STARTS)
    tried = counter(progress, "Choosing the best policy", CHECKPOINT_STARTS * len(candidates))
    means = [_run(starts, env, params, candidate, tried).total.mean() for candidate in candidates]
    return candidates[np.nan_to_num(means, nan=-np.inf).argmax()]


def _compare(
    key: PRNGKeyArray, env: BodyEnv, params: Any, controller: Controller, progress: Progress
) -> tuple[Constant, dict[str, Episode]]:
    """The best constant action, and episodes of it, of no control and of the controller, from the same phases."""
    search_key, scoring_key = jax.random.split(key)
    searched = counter(progress, "Trying constant actions", sum(baselines.trials(env, params)))

    def returns(actions: np.ndarray) -> Any:
        same_start = take(search_key[None], np.zeros(len(actions), int))
        return _run(same_start, env, params, controller, searched, actions).total

    constant = baselines.best_constant(search_key, env, params, returns).controller
    rivals = {"uncontrolled": 0.0, "constant": constant.action, "controlled": None}
    starts, scored = (
        spread_starts(scoring_key, env, params, SCORED_STARTS),
        counter(progress, "Scoring", 3 * SCORED_STARTS),
    )
    return constant, {role: _run(starts, env, params, controller, scored, rival) for role, rival in rivals.items()}


def _adapt(
    key: PRNGKeyArray,
    env: BodyEnv,
    params: Any,
    operator: distill.Operator,
    episodes: int,
    on_done: Callable[[int], None],
) -> tuple[Controller, np.ndarray]:
    operator, returns = operator.replace(context=operator.start()), []
    for start in jax.random.split(key, (episodes, 1)):
        episode = take(_run(start, env, params, operator, on_done), 0)
        operator = operator.replace(context=remember(operator.start(), episode))
        returns.append(episode.total)
    return operator, np.array(returns)

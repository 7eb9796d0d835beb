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
from afcjax.agents import Controller, Episode, baselines
from afcjax.agents.widths import episodes_at_once
from afcjax.choices import require_choice
from afcjax.core.evaluation import Scorer, split_starts
from afcjax.core.scores import Score, best
from afcjax.distill.in_context import remember
from afcjax.envs.body import BodyEnv
from afcjax.envs.section import Section
from afcjax.runs import Progress, counter, folders, silent, store, take
from afcjax.runs.settings import require_count
from afcjax.workflows import reporting
from afcjax.workflows.controllers import CONTROLLER_FOLDER, operator_at, save_controller
from afcjax.workflows.learners import AGENTS, learner, on_this_device, train_seeds
from afcjax.workflows.problems import PAGE, key_from, problem, save_problem, section_of, stem_of, unused_folder
from afcjax.workflows.scores import labelled

EPISODES = {"operator": 3, "ppo": 100, "sac": 100, "gradient": 30}
CHECKPOINTS = 10
"""How many of a learner's policies along its way are tried for the best."""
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
    """Which of the scores is the stored controller's. It did best from other starts than theirs."""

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
    # Every stage runs the same program, so it compiles once.
    least = max(episodes_at_once(env, params), env.batch_width)
    scorer = Scorer(env, params, Partial(_vorticity, env, params), Partial(_in_frames, env), least)
    if method == "operator":
        candidates, returns = _adapt(learning_key, scorer, pretrained, episodes, learnt)
    else:
        candidates, returns = _train(learning_key, env, params, method, episodes, learnt)
    choosing, reported = split_starts(comparing_key, env, params)
    rivals, stored = _choose(choosing, scorer, candidates, progress)
    scored = counter(progress, "Scoring", len(rivals) * len(reported))
    scores = labelled(scorer.compare(reported, rivals, on_done=scored), baselines.LABELS | {"controlled": label})
    cases = {role: reporting.case(score, env, params, score.episodes) for role, score in scores.items()}
    controller = rivals[stored].made_for(env, params)
    if stored != "controlled":
        winner = "no control" if stored == "uncontrolled" else "the best constant action"
        advice = "--method ppo" if method == "operator" else "more --episodes"
        note(f"The learnt controller fell short of {winner}, which is stored in its place; {advice} may do better.")
    if lost := int(np.isnan(returns).sum()) + sum(score.diverged for score in scores.values()):
        note(f"The flow diverged in {lost} episodes. A case with such an episode has no mean.")

    written = counter(progress, "Writing the page", 1)
    applied = np.asarray(env.effect(params, rivals["constant"].action))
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


def _vorticity(env: BodyEnv, params: Any, state: Any) -> Array:
    return env.solver.vorticity(env.case(params), state.flow)


def _in_frames(env: BodyEnv, episode: Episode) -> Episode:
    return episode.replace(recorded=take(episode.recorded, reporting.frames(env)))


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


def _adapt(
    key: PRNGKeyArray, scorer: Scorer, operator: distill.Operator, episodes: int, on_done: Callable[[int], None]
) -> tuple[list[Controller], np.ndarray]:
    """The operator with so many episodes as its context, and their returns."""
    operator = operator.replace(context=operator.start())
    returns = []
    for start in jax.random.split(key, (episodes, 1)):
        episode = take(scorer.switched(start, operator, [None], on_done).episodes, (0, 0))
        operator = operator.replace(context=remember(operator.start(), episode))
        returns.append(episode.total)
    return [operator], np.array(returns)


def _choose(
    starts: PRNGKeyArray, scorer: Scorer, candidates: list[Controller], progress: Progress
) -> tuple[dict[str, Any], str]:
    """No control, the best constant action and the best candidate, by role; and the role that does best."""
    env, params = scorer.env, scorer.params
    searched = counter(progress, "Trying constant actions", sum(baselines.trials(env, params)))
    first = take(starts, np.arange(1))

    def returns(actions: np.ndarray) -> np.ndarray:
        return scorer.switched(first, candidates[0], actions, searched).returns[:, 0]

    rivals = {
        "uncontrolled": baselines.no_control(env, params),
        "constant": baselines.best_constant(first[0], env, params, returns).controller,
    }
    learnt = {str(number): candidate for number, candidate in enumerate(candidates)}
    tried = counter(progress, "Choosing the best controller", (len(learnt) + len(rivals)) * len(starts))
    # Of equals the first wins, so a constant action that does nothing is not called the best.
    scores = scorer.compare(starts, learnt | rivals, on_done=tried)
    controlled = learnt[best({name: scores[name] for name in learnt})]
    winner = best(scores)
    return rivals | {"controlled": controlled}, winner if winner in rivals else "controlled"

"""The main job: from a problem to a closed-loop controller, scored beside its baselines."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

import afcjax
from afcjax import distill
from afcjax.agents import Controller, baselines
from afcjax.agents.widths import episodes_at_once
from afcjax.choices import require_choice
from afcjax.core.evaluation import Scorer, split_starts
from afcjax.core.scores import Score, best
from afcjax.distill.in_context import remember
from afcjax.distill.operator import SHIPPED
from afcjax.envs import Env, Params
from afcjax.runs import Progress, counter, folders, silent, store, take
from afcjax.runs.settings import require_count
from afcjax.workflows import problems, reporting
from afcjax.workflows.controllers import CONTROLLER_FOLDER, operator_at, save_controller
from afcjax.workflows.learners import AGENTS, learner, on_this_device, standalone, train_seeds, usual_agent
from afcjax.workflows.problems import PAGE, Source
from afcjax.workflows.scores import best_constant, labelled

EPISODES = {"operator": 3, "ppo": 100, "sac": 100, "gradient": 30, "dqn": 300}
CHECKPOINTS = 10
"""How many of a learner's policies along its way are tried for the best."""
MAX_EPISODE_STEPS = 5000
"""Every step's vorticity is held while an episode runs."""
FORCES = "forces.csv"
_NATIVE_ONLY = "control learns on the solver 'native': replay its result on another, or use train"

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
    problem: Source | None = None,
    *,
    method: str | None = None,
    operator: store.Location | None = None,
    episodes: int | None = None,
    seed: int = 0,
    out: store.Location | None = None,
    progress: Progress = silent,
    **options: Any,
) -> ControlResult:
    """Find a controller, and write it, its histories and its page to a new folder.

    It stores the best of what it scored: the learnt controller, the best constant action, or no control.

    Args:
        problem: `(env, params)`, a problem's name or `.toml` file, or a section: a coordinate file, a NACA name or an
            `Airfoil`. The option `airfoil` alone states one too.
        method: "operator", "ppo", "sac", "gradient" or "dqn". By default the problem's shipped operator, or for a
            task outside its range PPO, or DQN if the actions are discrete.
        operator: The folder of an operator to use instead of the shipped one, whatever its range.
        episodes: To learn in, up to 10,000,000. The default depends on the method and the device.
        options: Passed to `make`.

    Returns:
        The stored controller, the scores and the folder.

    Raises:
        ValueError: Naming a fault of the input, or if the flow diverged throughout.
    """
    require_choice("method", "operator" if method is None else method, EPISODES)
    if operator is not None and method not in (None, "operator"):
        raise ValueError(f"an operator was given, but the method is {method}")
    if episodes is not None:
        require_count("episodes", episodes)
    learning_key, comparing_key = jax.random.split(problems.key_from(seed))
    if options.get("solver", "native") != "native":
        raise ValueError(_NATIVE_ONLY)
    source = options.pop("airfoil", "airfoil") if problem is None else problem
    title, env, params = posed = problems.problem_from(source, options)
    if problems.writes_cases(env, params):
        raise ValueError(_NATIVE_ONLY)
    if env.episode_steps > MAX_EPISODE_STEPS:
        raise ValueError(f"episode_steps must be at most {MAX_EPISODE_STEPS} for control")
    constant_trials = sum(baselines.trials(env, params))
    stem = problems.stem_of(source, title)
    folder = folders.require_new(problems.unused_folder(f"{stem}-control") if out is None else out)

    notes = []

    def note(text: str) -> None:
        notes.append(text)
        _log.warning(text)

    pretrained = None
    if method in (None, "operator"):
        pretrained, reasons = _operator_for(env, params, operator, is_chosen=bool(method or operator))
        if reasons and pretrained:
            note(f"The task is outside the operator's range: {reasons}.")
        method = "operator" if pretrained else usual_agent(env, params)
    else:
        reasons = ""
    label = "Operator" if pretrained else AGENTS[method].label
    episodes = episodes or _usual_episodes(method, env, params)
    if not pretrained:
        acts_in, config = learner(method, env, params, episodes)
        if reasons:
            note(f"Training {label} instead of using the operator, for {episodes} episodes: {reasons}.")

    developed = counter(progress, "Developing the flow", 1)
    params = env.prepare(params)
    env.check(params)
    developed(1)

    # Every stage runs the same program, so it compiles once.
    least = max(episodes_at_once(env, params), env.batch_width)
    scorer = Scorer(env, params, *reporting.filming(env, params), least)
    learnt = counter(progress, "Learning in context" if pretrained else f"Training {label}", episodes)
    if pretrained:
        candidates, returns = _adapt(learning_key, scorer, pretrained, episodes, learnt)
    else:
        config = on_this_device(method, config, acts_in, params)
        candidates, returns = _train(learning_key, env, acts_in, params, config, learnt)
    choosing, reported = split_starts(comparing_key, env, params)
    searched = counter(progress, "Trying constant actions", constant_trials)
    rivals: dict[str, Any] = {
        "uncontrolled": baselines.no_control(env, params),
        "constant": best_constant(take(choosing, np.arange(1)), scorer, candidates[0], searched),
    }
    rivals["controlled"], stored = _choose(choosing, scorer, candidates, rivals, progress)
    scored = counter(progress, "Scoring", len(rivals) * len(reported))
    scores = labelled(scorer.compare(reported, rivals, on_done=scored), baselines.LABELS | {"controlled": label})
    controller = rivals[stored].made_for(env, params)
    if stored != "controlled":
        winner = "no control" if stored == "uncontrolled" else "the best constant action"
        advice = "--method ppo" if method == "operator" else "more --episodes"
        note(f"The learnt controller fell short of {winner}, which is stored in its place; {advice} may do better.")
    if lost := int(np.isnan(returns).sum()) + sum(score.diverged for score in scores.values()):
        note(f"The flow diverged in {lost} episodes. A case with such an episode has no mean.")

    written = counter(progress, "Writing the page", 1)
    applied = np.asarray(env.effect(params, rivals["constant"].action))
    report = reporting.control_report(title, method, notes, seed, env, params, returns, scores, applied)
    with folders.new_folder(folder) as draft:
        save_controller(controller, draft / CONTROLLER_FOLDER)
        problems.save_problem(draft, posed)
        afcjax.report.write_forces(report, draft / FORCES)
        afcjax.report.write_page(report, draft / PAGE)
    written(1)
    return ControlResult(title, method, notes, controller, returns, scores, applied, folder, stored)


def _operator_for(
    env: Env, params: Params, place: store.Location | None, is_chosen: bool
) -> tuple[distill.Operator | None, str]:
    """The operator to use, if any, and how the task lies outside its range. One that is chosen is used regardless."""
    name = problems.name_of(env, params)
    if place is None and name not in SHIPPED and not is_chosen:
        return None, "none ships for this problem"
    operator = operator_at(place if place is not None else name if name in SHIPPED else SHIPPED[0])
    reasons = "; ".join(operator.outside(env, params))
    if is_chosen:
        operator.require_fit(env, params)
    return operator if is_chosen or not reasons else None, reasons


def _usual_episodes(method: str, env: Env, params: Params) -> int:
    widens = method in AGENTS and AGENTS[method].updates
    return EPISODES[method] * (episodes_at_once(env, params) if widens else 1)


def _train(
    key: PRNGKeyArray, env: Env, acts_in: Env, params: Params, config: Any, on_done: Callable[[int], None]
) -> tuple[list[Controller], np.ndarray]:
    """The learner's policy at the end of each equal part of its training, and the return of each episode."""
    checkpoints: dict[int, Controller] = {}

    def keep(done: int, controllers: Controller) -> None:
        part = (done - 1) * CHECKPOINTS // config.episodes
        checkpoints[part] = take(standalone(controllers, env, acts_in, params), 0)

    returns = train_seeds(key, acts_in, params, config, 1, on_done, on_stage=keep)[1]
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
    starts: PRNGKeyArray, scorer: Scorer, candidates: list[Controller], rivals: dict[str, Any], progress: Progress
) -> tuple[Controller, str]:
    """The best candidate, and the role that does best: its own, `controlled`, or a rival's."""
    learnt = {str(number): candidate for number, candidate in enumerate(candidates)}
    tried = counter(progress, "Choosing the best controller", (len(learnt) + len(rivals)) * len(starts))
    # Of equals the first wins, so a constant action that does nothing is not called the best.
    scores = scorer.compare(starts, learnt | rivals, on_done=tried)
    winner = best(scores)
    return learnt[best({name: scores[name] for name in learnt})], winner if winner in rivals else "controlled"

"""The search for a task's best controller: open-loop forcing, the operator, and feedback on top of the leaders."""

import logging
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax.agents import Constant, Controller, Periodic, baselines, forcing, stages, stand_in
from afcjax.agents.arena import Arena, Budget, Entrant
from afcjax.agents.residual import Residual
from afcjax.agents.rig import Rig
from afcjax.batching import is_tracing
from afcjax.core.evaluation import STARTS, split_starts
from afcjax.core.scores import Score
from afcjax.core.work import HOST_EPISODE, episode_cost
from afcjax.envs import Box, Env, Params, as_env
from afcjax.envs.hardware import MAX_STEPS_HELD, ActuatorDelay
from afcjax.runs import Progress, silent, store
from afcjax.runs.settings import require_count
from afcjax.workflows import methods, problems
from afcjax.workflows.learners import AGENTS
from afcjax.workflows.scores import OPENFOAM_STARTS, labelled

DELAY = 1
NOISE = 0.05
LEAST_BUDGET = 20
_LEAST_KEPT = 0.8
"""Of the gain, on the rig. A note says so if the scores show less."""
_CHOOSING = 40
"""The episodes for choosing among a named method's checkpoints and the baselines."""
_BASELINES = {"uncontrolled": "no control", "constant": "the best constant action", "periodic": "periodic forcing"}

_log = logging.getLogger(__name__)


class Found(NamedTuple):
    """What `find_controller` gives."""

    controller: Controller
    """The best one. It may be open-loop, or do nothing."""
    scores: dict[str, Score]
    """For `uncontrolled`, the best `constant`, the best `periodic` if the actions are continuous, the best `feedback`,
    and `controlled`. That is the winner's score, or the feedback's if a method was asked for."""
    method: str
    """The one that was asked for, or else the one that won: a learner's name, or that of the score."""
    learner: str
    """The method that gave the feedback."""
    stored: str
    """Which of the first four scores is the controller's."""
    checks: dict[str, Score]
    """The controller's score `on_rig`, with the delay and noise, and the feedback's `blind`, with frozen sensors."""
    controllers: dict[str, Controller]
    """The one behind each of the scores."""
    strong_leaders: list[Controller]
    """The best open-loop forcing above each of several strengths."""
    starts: PRNGKeyArray
    """Those of the scores."""
    returns: np.ndarray
    """Of each episode in which the feedback learnt; NaN where it diverged."""
    episodes: float
    """How many were spent before the scoring, as the budget counts them."""
    rig: Rig
    notes: list[str]

    @property
    def constant(self) -> Constant:
        return self.controllers["constant"]  # type: ignore[return-value]

    @property
    def periodic(self) -> Periodic | None:
        return self.controllers.get("periodic")  # type: ignore[return-value]


def require_settings(
    method: str | None, operator: Any, budget: int | None, episodes: int | None, delay: int | None, noise: float | None
) -> None:
    """Raise a ValueError that names a setting of `find_controller` which no task could have."""
    methods.require_method(method, operator)
    if budget is not None:
        require_count("budget", budget, least=LEAST_BUDGET)
    if episodes is not None:
        require_count("episodes", episodes)
    if delay is not None and not (isinstance(delay, int | np.integer) and 0 <= delay <= MAX_STEPS_HELD):
        raise ValueError(f"delay must be a whole number of steps from 0 to {MAX_STEPS_HELD}")
    if noise is not None and not (isinstance(noise, int | float | np.number) and 0 <= noise < 1e18):
        raise ValueError("noise must be one number that is finite, and not negative")


def find_controller(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    *,
    budget: int | None = None,
    method: str | None = None,
    episodes: int | None = None,
    operator: store.Location | None = None,
    delay: int | None = None,
    noise: float | None = None,
    progress: Progress = silent,
) -> Found:
    """Find the best controller for one task within a budget, on all devices. It does not run under `jit`.

    It searches constant and periodic forcing, tries the operator if that covers the task, and learns feedback on top
    of the leaders: through the solver's gradient if there is one, and otherwise by PPO, or DQN for discrete actions.
    Its choices are made from other starts than those of the scores.

    Args:
        key: Seeds everything.
        env: Any environment whose actions are bounded or discrete.
        params: One prepared task.
        budget: The episodes to spend on searching and choosing, 20 or more. One with its gradient counts as four, and
            one on a cheaper grid as its share. The default falls with an episode's cost; the airfoil's is 280.
        method: "operator", "ppo", "sac", "gradient" or "dqn" runs alone in place of the race, outside the budget.
        episodes: How many to learn in, in place of the method's usual number or of the budget's share.
        operator: The folder of one of your own. It is then the method, whatever its range.
        delay: In steps, by default one. The search makes its controller keep its gain on a rig with this delay and
            this noise. If neither is given and no good controller tolerates the defaults, it lets them go.
        noise: The standard deviation on each reading. The default is 0.05 for the built-in problems, whose readings
            have no units, and otherwise 5% of each reading's own.
        progress: Is told how much of the budget is spent.

    Returns:
        A `Found`: the `controller`, the `scores` of it and its baselines from the same starts, and the `method`.

    Raises:
        ValueError: Naming a fault of the task or the settings, or if the flow diverged throughout.

    Example:
        found = afcjax.find_controller(key, env, params)
        print(found.method, found.scores["controlled"].gain(found.scores["periodic"]))
    """
    require_settings(method, operator, budget, episodes, delay, noise)
    if is_tracing():
        raise ValueError("find_controller does not run under jit, vmap or grad")
    env = as_env(env, params)
    method = "operator" if operator is not None else method
    notes: list[str] = []

    def note(text: str) -> None:
        notes.append(text)
        _log.warning(text)

    methods.require_fit(env, params, method, operator, episodes)
    idle = np.asarray(baselines.no_control(env, params).action)
    rig = Rig.of(idle, DELAY if delay is None else delay, np.zeros(env.observation_space(params).shape))
    is_open = method is None
    is_continuous = isinstance(env.action_space(params), Box)
    # Unless it is asked for, the operator is tried only if it was trained for the rig too.
    tested = ActuatorDelay(env, int(rig.delay)) if is_open and is_continuous and (delay, noise) != (0, 0) else env
    pretrained = methods.operator_for(tested, params, operator, method, note)
    if is_open and not is_continuous:
        method = "dqn"

    keys = iter(jax.random.split(key, 6))
    cost = episode_cost(env, params)
    choosing, reported = split_starts(next(keys), env, params, OPENFOAM_STARTS if cost == HOST_EPISODE else STARTS)
    spending = Budget(0)
    arena = Arena(
        env, params, choosing, rig, spending, counts_rig=is_open, may_waive_rig=(delay, noise) == (None, None)
    )
    cheaper = stand_in.for_arena(next(keys), arena, cost, budget)
    budget = budget or stages.usual_budget(cost, has_stand_in=cheaper is not None) * arena.width
    alone = 0 if method is None else episodes or methods.usual_episodes(method, arena.width)
    spending.open(progress, "Searching", stages.FORCING_SHARE * budget + alone + _CHOOSING if alone else budget)

    forcings, venue, leaders = stages.open_loop(next(keys), arena, cheaper, budget)
    is_relative = noise is None and not problems.is_dimensionless(env, params)
    starts = stages.starts_of_feedback(venue, leaders, NOISE if noise is None else noise, is_relative)
    arena.rig = venue.rig
    feedback = []
    if pretrained:
        feedback.append(methods.adapted(next(keys), arena, pretrained, alone or methods.EPISODES["operator"]))
    if method is None:
        feedback += stages.feedback(next(keys), arena, venue, starts, episodes)
    elif method != "operator":
        feedback += methods.trained(next(keys), arena, method, alone)

    roles, stored = stages.chosen(arena, forcings, feedback)
    spent = spending.spent
    spending.close()
    scores, checks = _reported(arena, reported, roles, stored, progress)
    if lost := int(np.isnan(roles["feedback"].learning_curve).sum()) + sum(each.diverged for each in scores.values()):
        note(f"The flow diverged in {lost} episodes. A case with such an episode has no mean.")
    gain, gain_on_rig = (each.gain(scores["uncontrolled"]) for each in (scores[stored], checks["on_rig"]))
    if is_open and stored == "feedback" and gain_on_rig.mean < _LEAST_KEPT * gain.mean and gain.mean > 0:
        note(f"With delay and noise, the controller's gain of {gain} falls to {gain_on_rig}.")
    if not is_open and stored != "feedback":
        note(f"{scores['feedback'].label} does not beat {_BASELINES[stored]}, which is stored in its place.")
    controlled = stored if is_open else "feedback"
    return Found(
        controller=roles[stored].controller.made_for(env, params),
        scores=scores | {"controlled": scores[controlled]},
        method=roles[controlled].method,
        learner=roles["feedback"].method,
        stored=stored,
        checks=checks,
        controllers={role: each.controller for role, each in (roles | {"controlled": roles[controlled]}).items()},
        strong_leaders=forcing.strong_leaders(arena, forcings),
        starts=reported,
        returns=roles["feedback"].learning_curve,
        episodes=spent,
        rig=arena.rig,
        notes=notes,
    )


def _reported(
    arena: Arena, starts: PRNGKeyArray, roles: dict[str, Entrant], stored: str, progress: Progress
) -> tuple[dict[str, Score], dict[str, Score]]:
    """The scores and the checks, from starts that no choice was made on."""
    arena.budget = Budget(0)
    arena.budget.open(progress, "Scoring", len(starts) * (len(roles) + 2))
    scores = dict(zip(roles, arena.play(starts, [each.controller for each in roles.values()]), strict=True))
    episodes = scores["feedback"].episodes
    means = np.ma.masked_invalid(episodes.observations[episodes.running]).mean(axis=0).filled(0)
    rigs = [arena.rig, arena.rig.scaled(False)._replace(frozen=means)]
    checked = arena.play(starts, [roles[stored].controller, roles["feedback"].controller], rigs)
    checks = {
        name: score.replace(episodes=None, label=name) for name, score in zip(("on_rig", "blind"), checked, strict=True)
    }
    scores = {role: score.replace(episodes=None) for role, score in scores.items()}
    return labelled(scores, baselines.LABELS | {"feedback": _label(roles["feedback"])}), checks


def _label(feedback: Entrant) -> str:
    if isinstance(feedback.controller, Residual):
        return "Forcing with feedback"
    return "Operator" if feedback.method == "operator" else AGENTS[feedback.method].label

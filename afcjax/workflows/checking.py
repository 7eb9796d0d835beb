"""What a referee asks of a controller: whether its gain holds on a rig and on a finer grid, or why there is none."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax.agents import Controller, baselines
from afcjax.core.evaluation import evaluate
from afcjax.core.scores import Estimate, Score
from afcjax.core.work import episode_cost
from afcjax.envs import Env, Params, counterparts
from afcjax.runs import Progress, counter, take
from afcjax.workflows import problems
from afcjax.workflows.finding import Found

_FINER_STARTS = 3
_MOST_FINER_COST = 25
"""In episodes of the default airfoil. A finer grid that costs more would take longer than the search."""


class Check(NamedTuple):
    """A controller under other conditions, beside no control under the same."""

    label: str
    score: Score
    uncontrolled: Score
    usual_gain: float
    """The same controller's, without those conditions."""

    @property
    def gain(self) -> Estimate:
        return self.score.gain(self.uncontrolled)

    @property
    def kept(self) -> float:
        """The share of its usual gain; NaN if it has none."""
        return self.gain.mean / self.usual_gain if self.usual_gain > 0 else np.nan


def _gain(found: Found, role: str) -> float:
    return found.scores[role].gain(found.scores["uncontrolled"]).mean


def on_this_grid(found: Found) -> dict[str, Check]:
    off = found.scores["uncontrolled"]
    delay = f"{found.rig.delay} step{'s' * int(found.rig.delay != 1)} of delay"
    sizes = np.unique(found.rig.noise)
    noise = f"sensor noise of {sizes[0]:g}" if len(sizes) == 1 else f"sensor noise of {sizes[0]:.2g} to {sizes[-1]:.2g}"
    checks = {"on_rig": Check(f"With {delay} and {noise}", found.checks["on_rig"], off, _gain(found, found.stored))}
    checks = {} if found.stored == "uncontrolled" or found.rig.is_ideal else checks
    label = "The feedback with its sensors frozen at their means"
    return checks | {"blind": Check(label, found.checks["blind"], off, _gain(found, "feedback"))}


def start_finer(env: Env, params: Params) -> tuple[tuple[Env, Params] | None, list[str]]:
    """The task on the next finer grid, if there is one and it is affordable, and any note on why it is not.

    Its flow develops on the last device, while the caller goes on.
    """
    if not (finer := counterparts.finer(env, params)):
        return None, []
    env, params = finer
    params = jax.device_put(params, jax.local_devices()[-1])
    if episode_cost(env, jax.eval_shape(env.prepare, params)) > _MOST_FINER_COST:
        return None, ["The next finer grid would take longer than the search; replay can run the controller there."]
    return (env, env.prepare(params)), []


def on_finer_grid(key: PRNGKeyArray, env: Env, params: Params, found: Found, progress: Progress) -> Check:
    params = jax.device_get(params)
    rivals: dict[str, Controller] = {"uncontrolled": baselines.no_control(env, params), "controlled": found.controller}
    advance = counter(progress, "Checking on a finer grid", 2 * _FINER_STARTS)
    scores = evaluate(key, env, params, rivals, _FINER_STARTS, on_done=advance)
    label = f"On the next finer grid ({env.in_words(params)['Grid']})"
    return Check(label, scores["controlled"], scores["uncontrolled"], _gain(found, found.stored))


def why_nothing_gains(env: Env, params: Params, found: Found) -> list[str]:
    """If nothing clearly beats no control, a note that says so and names the term of the reward that is the cause."""
    off = found.scores["uncontrolled"]
    gain = found.scores[found.stored].gain(off)
    if off.diverged or gain.mean > np.nan_to_num(gain.margin):
        return []
    verdict = "Nothing that was tried clearly beats no control."
    weights = problems.reward_weights(env, params)
    if not weights:
        return [verdict]
    forcings = {str(number): forcing for number, forcing in enumerate(found.strong_leaders)}

    def gains_without(*names: str) -> np.ndarray:
        task = params.replace(**{name: 0 * getattr(params, name) for name in names})
        rivals = {"off": found.controllers["uncontrolled"]} | forcings
        scores = evaluate(jax.random.key(0), env, task, rivals, take(found.starts, np.arange(2)))
        return np.nan_to_num([scores[name].gain(scores["off"]).mean for name in forcings], nan=-np.inf)

    # Open-loop forcing drives the same flow whatever the reward, so taking a weight away shows its term.
    without = {name: gains_without(name) for name in weights}
    cause = max(without, key=lambda name: without[name].max())
    best = without[cause].argmax()
    others, whole = without[cause][best], gains_without()[best]
    if not others > max(whole, 0):
        return [f"{verdict} No one term of the reward is the cause: forcing gains nothing with any one left out."]
    return [
        f"{verdict} The cause is the reward's term in {cause} = {weights[cause]:g}: it costs {others - whole:.3g} "
        f"under a forcing whose other terms gain {others:.3g}."
    ]

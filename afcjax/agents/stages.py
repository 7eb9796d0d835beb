"""The stages of `find_controller`, and how they share its budget."""

import contextlib
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax.agents import forcing, stand_in
from afcjax.agents.arena import Arena, Entrant
from afcjax.agents.forcing import Forcings
from afcjax.agents.race import Learner, race
from afcjax.agents.residual import Residual
from afcjax.agents.residual_ppo import ResidualPpo
from afcjax.agents.short_horizon import NoGradient, ShortHorizon
from afcjax.core.env import host_random
from afcjax.core.evaluation import STARTS
from afcjax.runs import take

USUAL_BUDGET = 280
"""In episodes of the default airfoil."""
_LEAST_ALONE = 150
_LEAST_WITH_STAND_IN = 40
_MOST_BUDGET = 4000
FORCING_SHARE = 1 / 3
_MOST_FORCING = 400
_FINAL_SHARE = 0.05
_STAND_IN_SHARE = 0.7
_LEADERS = 3
_PPO_EPISODES = 1000
"""With so many to learn in, PPO races beside the gradient, which a reward with steps or plateaus can mislead."""
_NEGLIGIBLE = 0.005
"""Of the best gain. A simpler controller that is within this of it wins."""


def usual_budget(cost: float, has_stand_in: bool) -> int:
    """For episodes of this cost, on a CPU."""
    least = _LEAST_WITH_STAND_IN if has_stand_in else _LEAST_ALONE
    return int(np.clip(round(USUAL_BUDGET / max(cost, 1e-6)), least, _MOST_BUDGET))


def open_loop(key: PRNGKeyArray, arena: Arena, cheaper: Arena | None, budget: int) -> tuple[Forcings, Arena, Forcings]:
    """The forcings as the task ranks them, the arena to learn feedback in, and the forcings as that ranks them."""
    most = _MOST_FORCING * arena.width
    carried = Forcings([], [])
    if cheaper is not None:
        episodes = min(FORCING_SHARE * _STAND_IN_SHARE * budget / cheaper.cost, max(budget, USUAL_BUDGET) / 3, most)
        found = forcing.search(key, cheaper, episodes)
        carried, is_trusted = stand_in.carried_over(arena, cheaper, found)
        if is_trusted:
            return carried, cheaper, found
    found = forcing.search(key, arena, min(FORCING_SHARE * (budget - arena.budget.spent), most))
    found = Forcings(*(arena.ranked(new[:1] + old) + new[1:] for new, old in zip(found, carried, strict=True)))
    return found, arena, found


def starts_of_feedback(arena: Arena, forcings: Forcings, noise: float, is_relative: bool) -> list[Residual]:
    """Silent feedback on the leading forcings and on none. It sets the rig's noise too.

    Args:
        is_relative: Whether `noise` is a share of each reading's standard deviation under those forcings.
    """
    ranked = arena.ranked([arena.off, *forcings.constant, *forcings.periodic])
    leaders = list(dict.fromkeys([*forcing.distinct(arena, ranked, _LEADERS), arena.off]))
    scores = arena.play(take(arena.starts, np.arange(1)), [entrant.controller for entrant in leaders])
    readings = {
        entrant: np.where(score.episodes.running[..., None], score.episodes.observations, np.nan)
        for entrant, score in zip(leaders, scores, strict=True)
    }
    sizes: Any = noise
    if is_relative:
        sizes *= np.ma.masked_invalid(np.hstack(list(readings.values()))[0]).std(axis=0).filled(0)
    arena.rig = arena.rig._replace(noise=np.full_like(arena.rig.noise, sizes))
    if not forcings.periodic:
        return []
    period = float(forcings.periodic[0].controller.period)  # type: ignore[attr-defined]
    return [
        arena.blank.on(entrant.controller, period, np.vstack([own, readings[arena.off]]), arena.rig.noise)
        for entrant, own in readings.items()
    ]


def feedback(
    key: PRNGKeyArray, arena: Arena, venue: Arena, starts: list[Residual], episodes: int | None
) -> list[Entrant]:
    """The best that the rest of the budget learns at the venue, as entrants for the task's own arena.

    Args:
        episodes: How many to learn in, in place of that rest.
    """
    budget = arena.budget
    share = 1 - _FINAL_SHARE if venue is arena else _STAND_IN_SHARE
    allowance = min((share * budget.total - budget.spent) / venue.cost, max(budget.total, USUAL_BUDGET * arena.width))
    learnt = _raced(host_random(key), venue, starts, allowance, episodes)[:_LEADERS]
    arena.counts_rig = venue.counts_rig
    return learnt if venue is arena else [entrant.afresh() for entrant in learnt]


def _raced(
    random: np.random.Generator, arena: Arena, starts: list[Residual], allowance: float, episodes: int | None
) -> list[Entrant]:
    """By gradients if they exist and are not all zero, and by PPO otherwise or as well."""
    by_gradient, by_ppo = ShortHorizon(arena), ResidualPpo(arena)

    def run(*learners: Learner) -> list[Entrant]:
        given = allowance if episodes is None else (learners[0].cost + 0.5) * episodes
        arena.budget.total += (given - allowance) * arena.cost
        return race(random, arena, learners, starts, given)

    with contextlib.suppress(NoGradient):
        return run(by_gradient, *[by_ppo] * (episodes is None and allowance >= _PPO_EPISODES * arena.width))
    return run(by_ppo)


def chosen(arena: Arena, forcings: Forcings, candidates: list[Entrant]) -> tuple[dict[str, Entrant], str]:
    """The best entrant in each role, the simplest first, and the role that wins."""
    learnt = arena.playoff(candidates, STARTS, least_starts=2)[0]
    if arena.counts_rig:
        arena.reconsider_rig()
        learnt = learnt if arena.counts_rig else arena.playoff(candidates, STARTS, least_starts=2)[0]
    roles = {"uncontrolled": arena.off} | {role: kind[0] for role, kind in forcings._asdict().items() if kind}
    roles["feedback"] = learnt
    leader = arena.playoff(list(roles.values()), STARTS, least_starts=2)[0]
    negligible = _NEGLIGIBLE * arena.size(leader)
    return roles, next(role for role, entrant in roles.items() if arena.lead(leader, entrant) <= negligible)

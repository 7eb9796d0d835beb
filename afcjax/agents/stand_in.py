"""Searching on a cheaper grid or solver, as far as it agrees with the task's own."""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax.agents import forcing
from afcjax.agents.arena import Arena
from afcjax.agents.forcing import Forcings
from afcjax.core.evaluation import split_starts
from afcjax.core.work import episode_cost
from afcjax.envs import counterparts

_LEAST_COST = 3
_LEAST_WORK = 200
"""Of an episode and of the budget, in episodes of the default airfoil. Below them, compiling for a cheaper solver takes
more time than it saves."""
_TRUSTED_ERROR = 0.25
"""Of the largest gain: how far the cheaper solver may miss those of the leading forcings."""
_CHECKED = 2
"""Of each kind of forcing."""


def for_arena(key: PRNGKeyArray, arena: Arena, cost: float, budget: int | None) -> Arena | None:
    """The same task on a cheaper solver that draws on the same budget, if there is one and it is worth compiling."""
    is_small = cost < _LEAST_COST or (budget is not None and budget * cost < _LEAST_WORK)
    if is_small or not (found := counterparts.cheaper(arena.env, arena.params)):
        return None
    env = found[0]
    params = env.prepare(found[1])
    try:
        env.check(params)
    except ValueError:
        return None
    starts = split_starts(key, env, params, len(arena.starts))[0]
    return replace(arena, env=env, params=params, starts=starts, cost=episode_cost(env, params) / cost)


def carried_over(arena: Arena, stand_in: Arena, found: Forcings) -> tuple[Forcings, bool]:
    """The stand-in's leading forcings as the task itself ranks them, and whether the two agree on their gains."""
    leaders = [forcing.distinct(stand_in, ranked, _CHECKED) for ranked in found]
    own = [[entrant.afresh() for entrant in kind] for kind in leaders]
    arena.rate([arena.off, *jax.tree.leaves(own)], 1)
    expected = np.array([stand_in.gain(entrant) for entrant in jax.tree.leaves(leaders)])
    gains = np.array([arena.gain(entrant) for entrant in jax.tree.leaves(own)])
    is_finite = np.isfinite([expected, gains]).all()
    is_trusted = is_finite and abs(gains - expected).max() <= _TRUSTED_ERROR * abs(gains).max()
    return Forcings(*map(arena.ranked, own)), bool(is_trusted)

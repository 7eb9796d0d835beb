"""What any learnt controller should stand beside. The searches need no gradient, so they suit any environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents.networks import Mlp
from afcjax.agents.normalization import Moments
from afcjax.agents.policies import Policy
from afcjax.agents.search import Trials, evolve, farthest
from afcjax.agents.widths import episodes_at_once
from afcjax.core.controller import Constant, Periodic
from afcjax.core.episodes import rollout
from afcjax.envs import Box, Discrete, Env, Params
from afcjax.runs import agreed

LABELS = {
    "uncontrolled": "Uncontrolled",
    "constant": "Best constant action",
    "periodic": "Best periodic forcing",
    "linear": "Tuned linear law",
}
_POOL = 4096
_PERIODS = 12
_PERIOD_SCALE = 0.2
"""A search steps through the period's logarithm this much more finely than through the actions."""


class ConstantSearch(NamedTuple):
    controller: Constant
    actions: np.ndarray
    """Every action tried, with its return beside it in `returns`. All start from one phase."""
    returns: np.ndarray


def _space(env: Env, params: Params) -> Box:
    env.check(params)
    if not isinstance(space := env.action_space(params), Box) or not space.bounded:
        raise ValueError("this baseline needs continuous actions with finite bounds, and so no Discretize")
    return space


def no_control(env: Env, params: Params) -> Constant:
    """Zero for every actuator or, of discrete actions, the one with the least effect."""
    env.check(params)
    if isinstance(space := env.action_space(params), Discrete):
        levels = effects(env, params, np.arange(space.n))
        return Constant(jnp.asarray(np.linalg.norm(levels, axis=1).argmin()))
    return Constant(jnp.zeros(space.shape))


def trials(env: Env, params: Params, episodes: int | None = None) -> tuple[int, ...]:
    """How many actions each round of `best_constant` tries."""
    if isinstance(space := env.action_space(params), Discrete):
        return (space.n,)
    actuators = _space(env, params).shape[0]
    at_once = episodes_at_once(env, params)
    counts = max(20, 6 * actuators), 2 * actuators, 2 * actuators
    if episodes is not None:
        counts = max(3, episodes - 2 * (episodes // 6)), episodes // 6, episodes // 6
    # Whole batches, so that the rounds share a compilation.
    return tuple(count + -count % at_once for count in counts if count)


def best_constant(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    score: Callable[[np.ndarray], np.ndarray] | None = None,
    episodes: int | None = None,
) -> ConstantSearch:
    """The best of at least 20 actions spread over what the actuators can do, refined twice around the leader.

    Discrete actions are all tried.

    Args:
        score: Gives the returns of a batch of actions, in place of one episode each from `key`.
        episodes: How many continuous actions to try in all, in place of the usual number.

    Raises:
        ValueError: If every action diverged.
    """

    def one_episode(actions: np.ndarray) -> np.ndarray:
        return Trials(env, params, Partial(Constant)).returns(key[None], actions)[:, 0]

    score = score or one_episode
    if isinstance(space := env.action_space(params), Discrete):
        returns = score(actions := np.arange(space.n))
        return ConstantSearch(Constant(jnp.asarray(_leader(returns))), actions, returns)
    space = _space(env, params)
    # Evenly spaced levels include the corners, where the best action usually lies.
    parts = 8 if space.shape[0] > 2 else 64
    levels: Any = np.random.default_rng(0).integers(0, parts + 1, (_POOL, *space.shape)) / parts
    pool = np.vstack([np.zeros(space.shape), np.asarray(space.stretch(2 * levels - 1))]).astype(np.float32)
    applied = agreed(effects(env, params, pool))
    tried = [0]
    returns = np.zeros(0)
    near = np.ones(len(pool), bool)
    for total in np.cumsum(trials(env, params, episodes)):
        tried, gap = farthest(applied, tried, total, near)
        returns = np.append(returns, score(pool[tried[len(returns) :]]))
        leader = tried[_leader(returns)]
        near = np.linalg.norm(applied - applied[leader], axis=1) <= 1.5 * gap
    return ConstantSearch(Constant(jnp.asarray(pool[leader])), pool[tried], returns)


def _leader(returns: np.ndarray) -> int:
    if np.isnan(returns).all():
        raise ValueError("the flow diverged under every constant action")
    return int(np.nanargmax(returns))


def effects(env: Env, params: Params, actions: np.ndarray) -> np.ndarray:
    """`env.effect` for a batch of actions, as (actions, actuators)."""
    return np.asarray(_effects(env, params, actions)).reshape(len(actions), -1)


@jax.jit
def _effects(env: Env, params: Params, actions: Array) -> Array:
    return jax.vmap(env.effect, (None, 0))(params, actions)


def _periodic(vector: Array) -> Periodic:
    mean, amplitude = jnp.split(vector[:-1], 2)
    return Periodic(mean, amplitude, jnp.exp(_PERIOD_SCALE * vector[-1]))


def best_periodic(
    key: PRNGKeyArray, env: Env, params: Params, episodes: int | None = None, constant: Constant | None = None
) -> Periodic:
    """Open-loop forcing: the best of sine waves and of pulses at twelve periods, refined by CMA-ES.

    Args:
        episodes: About how many to spend on refining; by default 200, 3,200 on an accelerator, or 25,600 where
            they are cheap.
        constant: The best constant action, if it is known already. The search starts from it.
    """
    space = _space(env, params)
    steady = np.asarray((constant or best_constant(key, env, params).controller).action)
    largest = np.abs(steady).max()
    extent = abs(space.middle) + space.reach
    pattern = extent * (steady / largest if largest else np.resize([1.0, -1.0], space.shape))
    periods = np.log(np.geomspace(3, max(env.episode_steps / 2, 4), _PERIODS)) / _PERIOD_SCALE
    # Once clipped, the second wave holds the pattern and reverses it for a quarter of the time.
    waves = [[*mean * pattern, *size * pattern, period] for mean, size in ((0, 1), (3, 4)) for period in periods]
    starts = np.array([[*steady, *0 * steady, periods[_PERIODS // 2]], *waves], np.float32)
    return _periodic(evolve(key, Trials(env, params, Partial(_periodic)), starts, 0.4, episodes))


def _linear(template: Policy, vector: Array) -> Policy:
    table = vector.reshape(-1, *template.space.shape)
    return template.replace(weights={"params": {"Dense_0": {"kernel": table[:-1], "bias": table[-1]}}})


def best_linear(
    key: PRNGKeyArray, env: Env, params: Params, episodes: int | None = None, constant: Constant | None = None
) -> Policy:
    """The feedback law clip(gains @ normalized observation + offset), tuned by CMA-ES. Arguments as `best_periodic`."""
    space = _space(env, params)
    (sensors,) = env.observation_space(params).shape
    steady = (constant or best_constant(key, env, params).controller).action
    # A shaken flow makes every sensor vary, even where the steady action would freeze it.
    shaken = rollout(
        key, env, params, Periodic(steady, jnp.resize(jnp.array([0.5, -0.5]), space.shape), jnp.array(17.0))
    )
    template = Policy(
        None, Moments.empty((sensors,)).update(shaken.observations, shaken.valid), Mlp((), len(steady)), space
    )
    starts = np.pad([steady, 0 * steady], [(0, 0), (sensors * len(steady), 0)])
    law = Partial(_linear, agreed(template))
    return law(evolve(key, Trials(env, params, law), starts, sensors**-0.5, episodes))

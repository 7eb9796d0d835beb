"""Scoring controllers over start phases, and searching their settings without gradients."""

import itertools
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents.widths import episodes_at_once
from afcjax.core.controller import Controller
from afcjax.core.episodes import first_observation, rollout
from afcjax.envs import Env, Params
from afcjax.runs import agreed, spread, take
from afcjax.runs.settings import require_count

_CANDIDATE_STARTS = 128
_POPULATION = 16
_MOST_PHASES = 8
_GENERATIONS = 25
"""An accelerator spends a budget beyond this many on more start phases in each."""


def farthest(points: np.ndarray, taken: list[int], count: int, allowed: Any = True) -> tuple[list[int], float]:
    """Extend `taken` to `count` rows, each the allowed point farthest from those before; and the widest gap left."""
    taken, gaps = list(taken), np.linalg.norm(points[:, None] - points[taken], axis=2).min(axis=1) * allowed
    while len(taken) < count:
        taken.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[taken[-1]], axis=1))
    return taken, float(gaps.max())


def spread_starts(key: PRNGKeyArray, env: Env, params: Params, count: int) -> PRNGKeyArray:
    """Keys for `rollout` whose episodes start as differently as can be. A few random ones may share a phase."""
    keys = jax.random.split(key, max(_CANDIDATE_STARTS, 2 * count))
    observations = np.asarray(_first_observations(keys, env, params))
    # Where starts look alike, as in a steady flow, the offsets still keep the keys apart.
    offsets = np.finfo(np.float32).eps * np.arange(len(keys))[:, None]
    return take(keys, np.array(farthest(np.hstack([observations, offsets]), [0], count)[0]))


_first_observations = jax.jit(jax.vmap(first_observation, (0, None, None)))


def _return(starts: PRNGKeyArray, env: Env, params: Params, build: Partial, item: tuple[Array, Any]) -> Array:
    return rollout(starts[item[0]], env, params, build(item[1])).total


def _itself(controller: Controller) -> Controller:
    return controller


def returns_of(starts: PRNGKeyArray, env: Env, params: Params, batch: Any, build: Partial | None = None) -> np.ndarray:
    """The returns, as (controllers, starts), of stacked controllers or of those that `build` makes of a batch."""
    which, start = np.indices((len(jax.tree.leaves(batch)[0]), len(starts))).reshape(2, -1)
    work = Partial(_return, starts, env, params, build or Partial(_itself))
    return spread(work, (start, take(jax.device_get(batch), which)), width=env.batch_width).reshape(-1, len(starts))


class Trials(NamedTuple):
    """A family of controllers on one task."""

    env: Env
    params: Params
    controller: Partial
    """From a vector of settings to the controller."""

    def returns(self, keys: PRNGKeyArray, vectors: np.ndarray) -> np.ndarray:
        """Each vector's mean return over the same starts; NaN if any diverged."""
        return returns_of(keys, self.env, self.params, np.asarray(vectors, np.float32), self.controller).mean(axis=1)


def evolve(key: PRNGKeyArray, trials: Trials, starts: np.ndarray, step: float, episodes: int | None) -> Array:
    """Run CMA-ES (Hansen 2016, arXiv:1604.00772) from the best of the starting vectors, and give the best found.

    Each generation has new start phases, so that no result leans on one. Where episodes are cheap it has several, and
    the search also runs from the second best start.
    """
    from cmaes import CMA

    at_once = episodes_at_once(trials.env, trials.params)
    usual, phases, runs = (25_600, _MOST_PHASES, 2) if trials.env.cheap else (200 if at_once == 1 else 3200, 1, 1)
    require_count("episodes", episodes := usual if episodes is None else episodes)
    phases = max(phases, min(at_once, _MOST_PHASES, episodes // (_GENERATIONS * _POPULATION)))
    keys = map(partial(jax.random.fold_in, key), itertools.count())

    def losses(vectors: np.ndarray, rounds: int = 1) -> np.ndarray:
        returns = [trials.returns(jax.random.split(next(keys), phases), vectors) for _ in range(rounds)]
        return np.nan_to_num(-np.mean(returns, axis=0), nan=1e30)

    finalists = []
    for start in starts[losses(starts).argsort()[:runs]]:
        seed = int(jax.random.bits(next(keys), dtype="uint16"))
        search = CMA(start.astype(float), step, seed=seed, population_size=_POPULATION)
        for _ in range(max(1, episodes // (runs * phases * _POPULATION))):
            # Samples follow eigenvectors, which rounding can turn, so unlike hosts would draw other ones.
            vectors = agreed(np.array([search.ask() for _ in range(_POPULATION)]))
            scores = losses(vectors)
            search.tell(list(zip(vectors, scores, strict=True)))
            if agreed(search.should_stop()):
                break
        finalists += [start, agreed(search.mean), vectors[scores.argmin()]]
    return jnp.asarray(finalists[losses(np.array(finalists), rounds=4).argmin()], float)

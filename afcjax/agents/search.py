"""Scoring controllers over start phases, and searching their settings without gradients."""

import itertools
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents.episodes import first_observation, rollout
from afcjax.envs import Env, Params
from afcjax.runs import spread
from afcjax.runs.settings import require_count

_CANDIDATE_STARTS = 128
_POPULATION = 16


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
    return keys[np.array(farthest(np.hstack([observations, offsets]), [0], count)[0])]


_first_observations = jax.jit(jax.vmap(first_observation, (0, None, None)))


class Trials(NamedTuple):
    """A family of controllers on one task."""

    env: Env
    params: Params
    controller: Partial
    """From a vector of settings to the controller."""

    def returns(self, keys: PRNGKeyArray, vectors: np.ndarray) -> np.ndarray:
        """Each vector's mean return over the same starts; NaN if any diverged."""
        items = (
            np.repeat(np.asarray(vectors, np.float32), len(keys), axis=0),
            np.tile(np.arange(len(keys)), len(vectors)),
        )
        return (
            spread(Partial(_return, self, keys), items, width=self.env.batch_width).reshape(-1, len(keys)).mean(axis=1)
        )


def _return(trials: Trials, keys: PRNGKeyArray, item: tuple[Array, Array]) -> Array:
    return rollout(keys[item[1]], trials.env, trials.params, trials.controller(item[0])).total


def evolve(key: PRNGKeyArray, trials: Trials, starts: np.ndarray, step: float, episodes: int | None) -> Array:
    """Run CMA-ES (Hansen 2016, arXiv:1604.00772) from the best of the starting vectors, and give the best found.

    Each generation has new start phases, so that no result leans on one. Where episodes are cheap it has several, and
    the search also runs from the second best start.
    """
    from cmaes import CMA

    usual, phases, runs = (25_600, 8, 2) if trials.env.cheap else (200, 1, 1)
    require_count("episodes", episodes := usual if episodes is None else episodes)
    keys = map(partial(jax.random.fold_in, key), itertools.count())

    def losses(vectors: np.ndarray, rounds: int = 1) -> np.ndarray:
        returns = [trials.returns(jax.random.split(next(keys), phases), vectors) for _ in range(rounds)]
        return np.nan_to_num(-np.mean(returns, axis=0), nan=1e30)

    finalists = []
    for start in starts[losses(starts).argsort()[:runs]]:
        seed = int(jax.random.bits(next(keys), dtype="uint16"))
        search = CMA(start.astype(float), step, seed=seed, population_size=_POPULATION)
        for _ in range(max(1, episodes // (runs * phases * _POPULATION))):
            vectors = np.array([search.ask() for _ in range(_POPULATION)])
            scores = losses(vectors)
            search.tell(list(zip(vectors, scores, strict=True)))
            if search.should_stop():
                break
        finalists += [start, search.mean, vectors[scores.argmin()]]
    return jnp.asarray(finalists[losses(np.array(finalists), rounds=4).argmin()], float)

"""Searching the settings of controllers without gradients."""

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
from afcjax.core.env import Env, Params
from afcjax.core.episodes import rollout
from afcjax.core.evaluation import play
from afcjax.core.scores import merit
from afcjax.runs import agreed
from afcjax.runs.settings import require_count

_POPULATION = 16
_MOST_PHASES = 8
_GENERATIONS = 25
"""An accelerator spends a budget beyond this many on more start phases in each."""


def farthest(points: np.ndarray, taken: list[int], count: int, allowed: Any = True) -> tuple[list[int], float]:
    """Extend `taken` to `count` rows, each the allowed point farthest from those before; and the widest gap left."""
    taken = list(taken)
    gaps = np.linalg.norm(points[:, None] - points[taken], axis=2).min(axis=1) * allowed
    while len(taken) < count:
        taken.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(points - points[taken[-1]], axis=1))
    return taken, float(gaps.max())


def _return(key: PRNGKeyArray, env: Env, params: Params, controller: Controller) -> Array:
    return rollout(key, env, params, controller).total


class Trials(NamedTuple):
    """A family of controllers on one task."""

    env: Env
    params: Params
    controller: Partial
    """From a vector of settings to the controller."""

    def returns(self, keys: PRNGKeyArray, vectors: np.ndarray) -> np.ndarray:
        """As (vectors, starts); NaN where an episode diverged."""
        # Vectors of either precision share a compilation, and the numbers of discrete actions stay whole.
        vectors = vectors.astype(np.float32) if vectors.dtype.kind == "f" else vectors
        return play(keys, self.env, self.params, self.controller, vectors, Partial(_return))


def evolve(key: PRNGKeyArray, trials: Trials, starts: np.ndarray, step: float, episodes: int | None) -> Array:
    """Run CMA-ES (Hansen 2016, arXiv:1604.00772) from the best of the starting vectors, and give the best found.

    Each generation has new start phases, so that no result leans on one. Where episodes are cheap it has several, and
    the search also runs from the second best start.
    """
    from cmaes import CMA

    at_once = episodes_at_once(trials.env, trials.params)
    cheap = trials.env.cheap
    if episodes is None:
        episodes = 25_600 if cheap else 200 if at_once == 1 else 3200
    require_count("episodes", episodes)
    runs = 2 if cheap else 1
    affordable = max(1, episodes // (_GENERATIONS * _POPULATION))
    phases = _MOST_PHASES if cheap else min(at_once, _MOST_PHASES, affordable)
    keys = map(partial(jax.random.fold_in, key), itertools.count())

    def losses(vectors: np.ndarray, rounds: int = 1) -> np.ndarray:
        returns = [trials.returns(jax.random.split(next(keys), phases), vectors) for _ in range(rounds)]
        # CMA-ES takes only finite values.
        return np.minimum(-merit(np.hstack(returns)), 1e30)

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

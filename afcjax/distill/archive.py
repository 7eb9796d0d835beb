"""Sets of histories as one, whose steps stay where they are, on disk or in memory, until some are asked for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from afcjax.agents import History, Policy
from afcjax.distill.histories import Histories
from afcjax.envs import Env, Params
from afcjax.runs import join, take


class Archive(NamedTuple):
    """The tasks that had something to learn from. Every field but the first has a leading axis over them."""

    sets: Sequence[History]
    origins: np.ndarray
    """The number of each task's set, and its own number there."""
    tasks: Params
    returns: np.ndarray
    policies: Policy

    def rows(self, rows: Any) -> "Archive":
        return Archive(self.sets, *take(self[1:], rows))

    def steps(self, rows: np.ndarray, episodes: slice) -> History:
        """Read some episodes of some tasks."""
        parts = []
        for number, task in self.origins[rows]:
            chosen = _evenly(self.sets[number].valid.shape[1], self.returns.shape[1])[episodes]
            parts.append(jax.tree.map(np.asarray, take(self.sets[number], (task, chosen[None]))))
        return join(parts)


def _evenly(length: int, count: int) -> np.ndarray:
    return np.linspace(0, length - 1, count).round().astype(int)


def _shapes(batch: Any) -> Any:
    return jax.tree.structure(batch), [np.shape(leaf)[1:] for leaf in jax.tree.leaves(batch)]


def archive_of(sets: Sequence[Histories], env: Env) -> Archive:
    """Of a longer set, as many evenly spaced episodes as the shortest has.

    Raises:
        ValueError: Naming the shape in which a set differs from the environment, or from the others.
    """
    first = take(sets[0].tasks, 0)
    wanted = env.episode_steps, *env.observation_space(first).shape, *env.action_space(first).shape
    for each in sets:
        found = *each.steps.observations.shape[2:], each.steps.actions.shape[-1]
        for name, own, other in zip(("steps an episode", "sensors", "actuators"), found, wanted, strict=True):
            if own != other:
                where = "the environment has" if each is sets[0] else "others have"
                raise ValueError(f"the histories have {own} {name}, and {where} {other}")
        for name, part in ("grids or problems", "tasks"), ("learners' networks", "policies"):
            if _shapes(getattr(each, part)) != _shapes(getattr(sets[0], part)):
                raise ValueError(f"the histories come from different {name}")
    sound = [np.flatnonzero(np.isfinite(each.returns).any(axis=1)) for each in sets]
    if sum(map(len, sound)) < 2:
        raise ValueError(
            "distilling needs at least two tasks that did not diverge: one to train on and one to validate"
        )
    episodes, parts = min(each.returns.shape[1] for each in sets), []
    for number, (each, tasks) in enumerate(zip(sets, sound, strict=True)):
        returns = np.asarray(each.returns)[:, _evenly(each.returns.shape[1], episodes)]
        origins = np.column_stack([np.full(len(tasks), number), tasks])
        parts.append((origins, *take((each.tasks, returns, each.policies), tasks)))
    archive = Archive([each.steps for each in sets], *join(parts))
    # Validation takes the first tasks, which should come from every set.
    places = np.concatenate([np.linspace(0, 1, len(tasks)) for tasks in sound])
    return archive.rows(np.argsort(places, kind="stable")) if len(sets) > 1 else archive

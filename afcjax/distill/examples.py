"""Turning episodes into the transformer's training sequences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float

from afcjax.agents import History
from afcjax.core.episodes import masked
from afcjax.distill.operator import action_features, token


class Examples(NamedTuple):
    """Steps in the order that a learner met them, one row a run. Actions are those that the environment got."""

    tokens: Float[Array, "*runs steps features"]
    labels: Float[Array, "*runs steps actions"]
    valid: Bool[Array, "*runs steps"]


def examples(history: History, teacher: Callable[[Array], Array] | None) -> Examples:
    """One run's episodes end to end, labelled by what the teacher would do, or without one by what was done."""
    labels = history.actions if teacher is None else teacher(history.observations)
    parts = masked(token(history.percepts), history.valid), labels, history.valid
    return Examples(*(part.reshape(history.valid.size, *part.shape[2:]) for part in parts))


def windows(random: np.random.Generator, runs: Examples, count: int, length: int, episode_steps: int) -> Examples:
    """Random stretches of the runs. A third begin with an episode, as the context does on a new task."""
    rows, total = random.integers(len(runs.valid), size=(count, 1)), runs.valid.shape[1]
    starts = random.integers(total - length + 1, size=count)
    starts -= starts % episode_steps * (random.integers(3, size=count) == 0)
    return Examples(*(part[rows, starts[:, None] + np.arange(length)] for part in runs))


def blurred(random: np.random.Generator, batch: Examples, spread: np.ndarray) -> Examples:
    """Tokens with a little noise at each step, and an offset for each sequence that no averaging over steps removes."""
    count, _, features = batch.tokens.shape
    noise = random.normal(size=batch.tokens.shape) / 4 + random.normal(size=(count, 1, features))
    return batch._replace(tokens=(batch.tokens + spread * noise).astype(batch.tokens.dtype))


def rewired(tokens: Float[Array, "steps features"], wiring: Float[Array, "actions actions"]) -> Array:
    """The same steps as a controller would have seen them whose actuators got wiring @ action."""
    actions = action_features(len(wiring))
    return tokens.at[:, actions].set(tokens[:, actions] @ wiring)

"""Turning episodes into the transformer's training sequences."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from afcjax.agents import History, Percept, Policy
from afcjax.agents.episodes import masked
from afcjax.distill.operator import token


class Examples(NamedTuple):
    """Steps in the order that a learner met them, one row a run."""

    tokens: Float[Array, "*runs steps features"]
    labels: Float[Array, "*runs steps actions"]
    valid: Bool[Array, "*runs steps"]


def examples(history: History, teacher: Policy | None) -> Examples:
    """One run's episodes end to end, labelled by what the teacher would do, or without one by what was done."""

    def previous(values: Array) -> Array:
        return jnp.roll(values, 1, axis=1).at[:, 0].set(0)

    steps = jnp.broadcast_to(jnp.arange(history.valid.shape[1]), history.valid.shape)
    tokens = token(Percept(history.observations, previous(history.actions), previous(history.rewards), steps))
    labels = history.actions if teacher is None else teacher(history.observations)
    parts = masked(tokens, history.valid), labels, history.valid
    return Examples(*(part.reshape(history.valid.size, *part.shape[2:]) for part in parts))


def windows(random: np.random.Generator, runs: Examples, count: int, length: int, episode_steps: int) -> Examples:
    """Random stretches of the runs. Half begin with an episode, as the context does on a new task."""
    rows, total = random.integers(len(runs.valid), size=(count, 1)), runs.valid.shape[1]
    starts = random.integers(total - length + 1, size=count)
    starts -= starts % episode_steps * random.integers(2, size=count)
    return Examples(*(part[rows, starts[:, None] + np.arange(length)] for part in runs))


def blurred(random: np.random.Generator, batch: Examples, spread: np.ndarray) -> Examples:
    """Tokens with noise at each step, and an offset for each sequence that no averaging over steps removes."""
    count, _, features = batch.tokens.shape
    noise = random.normal(size=batch.tokens.shape) / 2 + random.normal(size=(count, 1, features))
    return batch._replace(tokens=(batch.tokens + spread * noise).astype(batch.tokens.dtype))

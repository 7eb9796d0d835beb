"""The record that a learner keeps of its own learning."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from afcjax.core.controller import Percept
from afcjax.core.episodes import Episode, masked
from afcjax.core.reprs import Node
from afcjax.envs import Box, Discrete


class History(Node):
    """Every step of every episode, in order. Leading axes are episodes, and before them any tasks."""

    observations: Float[Array, "*episodes steps sensors"]
    actions: Float[Array, "*episodes steps actions"]
    """As applied: with exploration noise, and within the bounds."""
    means: Float[Array, "*episodes steps actions"]
    """What the policy would have applied without the noise."""
    rewards: Float[Array, "*episodes steps"]
    valid: Bool[Array, "*episodes steps"]
    """False after an episode's end, and throughout one that diverged. Everything else is zero there."""

    @property
    def percepts(self) -> Percept:
        """What the controller was told before each step."""
        axis = self.valid.ndim - 1
        steps = jnp.broadcast_to(jnp.arange(self.valid.shape[axis]), self.valid.shape)
        action, reward = masked([jnp.roll(part, 1, axis) for part in (self.actions, self.rewards)], steps > 0)
        return Percept(self.observations, action, reward, steps)

    @classmethod
    def of(cls, episodes: Episode, valid: Array, space: Box | Discrete, means: Array) -> "History":
        return masked(cls(episodes.observations, space.clip(episodes.actions), means, episodes.rewards, valid), valid)

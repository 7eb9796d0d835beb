"""The record that a learner keeps of its own learning."""

from flax import struct
from jaxtyping import Array, Bool, Float

from afcjax.agents.episodes import Episode, masked
from afcjax.envs import Box, Discrete


class History(struct.PyTreeNode):
    """Every step of every episode, in order. Leading axes are episodes, and before them any tasks."""

    observations: Float[Array, "*episodes steps sensors"]
    actions: Float[Array, "*episodes steps actions"]
    """As applied: with exploration noise, and within the bounds."""
    means: Float[Array, "*episodes steps actions"]
    """What the policy would have applied without the noise."""
    rewards: Float[Array, "*episodes steps"]
    valid: Bool[Array, "*episodes steps"]
    """False after an episode's end, and throughout one that diverged. Everything else is zero there."""

    @classmethod
    def of(cls, episodes: Episode, valid: Array, space: Box | Discrete, means: Array) -> "History":
        return masked(cls(episodes.observations, space.clip(episodes.actions), means, episodes.rewards, valid), valid)

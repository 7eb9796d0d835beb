"""Feed-forward networks, and the policy that a learner returns."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.agents.controller import Controller, Memory, Percept
from afcjax.agents.normalization import Moments
from afcjax.envs import Box


class Mlp(nn.Module):
    hidden: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        for width in self.hidden:
            inputs = jnp.tanh(nn.Dense(width)(inputs))
        # A silent last layer starts every learner from no control, whatever the observations' units.
        return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(inputs)


class Policy(Controller):
    """A network from normalized observations to actions, with no exploration noise.

    Example:
        action = result.controller(observation)
    """

    weights: Any
    moments: Moments
    hidden: tuple[int, ...] = struct.field(pytree_node=False)
    space: Box = struct.field(pytree_node=False)

    @classmethod
    def untrained(cls, key: PRNGKeyArray, sensors: int, space: Box, hidden: tuple[int, ...]) -> "Policy":
        weights = Mlp(hidden, space.shape[0]).init(key, jnp.zeros(sensors))
        return cls(weights, Moments.empty((sensors,)), hidden, space)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], hidden: tuple[int, ...], space: Box) -> "Policy":
        """A policy from the nested dictionaries that a store gives back."""
        return cls(arrays["weights"], Moments(**arrays["moments"]), hidden, space)

    def mean(self, observations: Float[Array, "*batch sensors"]) -> Float[Array, "*batch actions"]:
        """The network's output, before it is clipped to the action bounds."""
        if observations.shape[-1:] != self.moments.mean.shape:
            raise ValueError(f"this controller reads {len(self.moments.mean)} sensors, not {observations.shape[-1]}")
        return jnp.asarray(
            Mlp(self.hidden, self.space.shape[0]).apply(self.weights, self.moments.normalize(observations))
        )

    @jax.jit
    def __call__(self, observations: Float[Array, "*batch sensors"]) -> Float[Array, "*batch actions"]:
        return self.space.clip(self.mean(jnp.asarray(observations)))

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        return self(percept.observation), memory

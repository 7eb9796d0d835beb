"""What acts in an environment."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

Memory = Any


class Percept(NamedTuple):
    """What a controller is told before it acts. `action` and `reward` are the last step's, and zero at step 0."""

    observation: Float[Array, " sensors"]
    action: Float[Array, " actions"]
    reward: Float[Array, ""]
    step: Int[Array, ""]


class Controller(struct.PyTreeNode):
    """A pytree that chooses actions. Whatever it remembers between steps is passed explicitly."""

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any]) -> Self:
        """A controller from the nested dictionaries that a store gives back, and whatever else was stored."""
        return cls(**arrays)

    def start(self) -> Memory:
        return ()

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        raise NotImplementedError


class Constant(Controller):
    """The same action at every step."""

    action: Float[Array, " actions"]

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        return self.action, memory


class Periodic(Controller):
    """Open-loop forcing, mean + amplitude sin(2π step / period). Clipping can make it a train of pulses."""

    mean: Float[Array, " actions"]
    amplitude: Float[Array, " actions"]
    period: Float[Array, ""]
    """In steps."""

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        return self.mean + self.amplitude * jnp.sin(2 * jnp.pi * percept.step / self.period), memory

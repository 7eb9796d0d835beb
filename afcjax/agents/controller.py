"""What acts in an environment."""

from typing import Any, NamedTuple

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

    def start(self) -> Memory:
        return ()

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        raise NotImplementedError


class Constant(Controller):
    """The same action at every step."""

    action: Float[Array, " actions"]

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        return self.action, memory

"""What a solver offers to `FlowEnv`. Every method but `export` is a pure function of arrays."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from flax import struct
from jaxtyping import Array, Bool, Float, Int

from afcjax.snapshot import Snapshot

Outputs = dict[str, Array]
"""Physical quantities by name. `valid` is false once the solution has diverged."""
Requirements = dict[str, Array]
"""Whether each condition on a task holds, by the words that say it to the user."""


class Inputs(NamedTuple):
    """What drives a solver over one interval, in which the actuators go linearly from `start` to `end`."""

    start: Float[Array, " actuators"]
    end: Float[Array, " actuators"]
    skip: Bool[Array, ""]
    """The episode has failed already, so a costly solver need not run."""
    left: Int[Array, ""]
    """How many intervals of the episode follow this one."""


class Starts(struct.PyTreeNode):
    """The developed, uncontrolled motion of one case."""

    states: Any
    """What `Solver.resume` takes, with a leading axis over the start phases."""
    outputs: Outputs
    """What the sensors see at each of those phases."""
    means: Outputs
    """Figures of the motion as a whole, such as the mean `cl` and `cd`; NaN if it diverged."""


class Solver(Protocol):
    """A frozen dataclass of all that fixes array shapes and loop lengths. The numbers of a task are in its `case`."""

    @property
    def interval(self) -> float:
        """The time that one call of `advance` covers."""

    @property
    def batch_width(self) -> int:
        """How many cases a CPU core runs best side by side."""

    @property
    def reported(self) -> Mapping[str, str]:
        """The entries of a step's `info`, each with the output that it shows. `actuators` stands for their levels."""

    @property
    def writes_cases(self) -> bool:
        """Whether `export` works."""

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Its own fields of `params` at their defaults, in the sizes that the given settings call for."""

    def requirements(self, params: Any) -> Requirements: ...

    def stamp(self, params: Any) -> list[Array]:
        """The values of `params` that `case` depends on."""

    def case(self, params: Any, actuators: Any, sensors: Any) -> Any:
        """All that the other methods need of a task, from its params and the layouts of its actuators and sensors."""

    def develop(self, case: Any, skip: Bool[Array, ""]) -> Starts:
        """Run with the actuators at rest. `skip` marks a task that is out of range."""

    def resume(self, case: Any, stored: Any) -> Any:
        """The state that a row of `Starts.states` stands for."""

    def advance(self, case: Any, state: Any, inputs: Inputs, time: Float[Array, ""]) -> tuple[Any, Outputs]:
        """The state one interval after this time in the episode, and the outputs as means over the interval."""

    def sample(self, case: Any, state: Any, last: Outputs) -> Outputs:
        """The outputs that are taken at the end of an action, from its state or its last interval's outputs."""

    def snapshot(self, case: Any, state: Any) -> Snapshot: ...

    def export(self, state: Any, folder: str | os.PathLike[str], every: int, frames: int) -> None:
        """Write the episode up to a state as a case that ParaView opens."""

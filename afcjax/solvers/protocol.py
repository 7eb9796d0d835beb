"""What a solver offers to `FlowEnv`. Every method but `export` is a pure function of arrays."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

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


class Fields(struct.PyTreeNode):
    """Values at one instant, in body axes: on the grid's nodes, or at the points that they were read at."""

    u: Array
    v: Array
    pressure: Array
    """The static pressure coefficient against the free stream."""
    vorticity: Array
    density: Array


class Solver(ABC):
    """A frozen dataclass of all that fixes array shapes and loop lengths. The numbers of a task are in its `case`.

    The methods that are not abstract are abilities which a solver may lack.
    """

    interval: float
    """The time that one call of `advance` covers."""
    reported: ClassVar[Mapping[str, str]]
    """The entries of a step's `info`, each with the output that it shows. `actuators` stands for their levels."""
    averaged: ClassVar[tuple[str, ...]] = ()
    """The scalar outputs of which a reward also gets the episode's mean so far, and the one in `Starts.means`."""
    writes_cases: ClassVar[bool] = False
    """Whether `export` works."""

    @abstractmethod
    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Its own fields of `params` at their defaults, for the settings that are given."""

    @abstractmethod
    def requirements(self, params: Any, gains: Array) -> Requirements:
        """Of a task whose actuators reach these levels."""

    @abstractmethod
    def stamp(self, params: Any) -> list[Array]:
        """The values of `params` that `case` depends on."""

    @abstractmethod
    def case(self, params: Any, actuators: Any, sensors: Any) -> Any:
        """All that the other methods need of a task, from its params and the layouts of its actuators and sensors."""

    @abstractmethod
    def develop(self, case: Any, skip: Bool[Array, ""]) -> Starts:
        """Run with the actuators at rest. `skip` marks a task that is out of range."""

    @abstractmethod
    def advance(self, case: Any, state: Any, inputs: Inputs, time: Float[Array, ""]) -> tuple[Any, Outputs]:
        """The state one interval after this time in the episode, and the outputs as means over the interval."""

    def resume(self, case: Any, stored: Any) -> Any:
        """The state that a row of `Starts.states` stands for."""
        return stored

    def sample(self, case: Any, state: Any, last: Outputs) -> Outputs:
        """The outputs that are taken at the end of an action, from its state or its last interval's outputs."""
        return {}

    def deferred(self) -> tuple["Solver", float]:
        """A solver that leaves the development to the first episode, and how long that must then be held at rest."""
        return self, 0.0

    def interface(self) -> dict[str, Any]:
        """The places of any sensors and actuators that it holds itself, for `Env.interface`."""
        return {}

    def in_words(self, params: Any) -> dict[str, str]:
        return {}

    @property
    def references(self) -> Mapping[str, float]:
        """What its outputs have had subtracted, by field."""
        return {}

    def snapshot(self, case: Any, state: Any) -> Snapshot | None:
        return None

    def fields(self, case: Any, state: Any, points: Float[Array, "points 2"] | None) -> Fields:
        advice = ": call env.export(state, folder), and read them in ParaView" * self.writes_cases
        raise ValueError(f"this solver gives no fields{advice}")

    def export(self, state: Any, folder: str | os.PathLike[str], every: int, frames: int) -> None:
        """Write the episode up to a state as a case that ParaView opens."""
        raise ValueError("only an episode on OpenFOAM can be exported as a case")

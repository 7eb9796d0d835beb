"""What the incompressible and the compressible solver both offer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.batching import in_turn
from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.protocol import Fields

QUARTER_CHORD = 0.25


class Loads(struct.PyTreeNode):
    """Means over an interval: force coefficients in wind axes, and the pressure coefficient against the free stream."""

    cl: Float[Array, ""]
    cd: Float[Array, ""]
    cm: Float[Array, ""]
    """The pitching moment of surface stress about the quarter chord, positive nose up."""
    jet_cl: Float[Array, ""]
    """From the jets' own momentum flux, which `cl` and `cd` (surface stress) leave out."""
    jet_cd: Float[Array, ""]
    wall_pressure: Float[Array, " rays"]
    wall_shear: Float[Array, " rays"]
    """The skin-friction coefficient, positive counter-clockwise."""
    field: Float[Array, "3 *places"] | None = None
    """The pressure coefficient, u and v away from the wall, where a solver has them at no cost."""


@dataclass(frozen=True)
class Scheme(ABC):
    """The grid and time stepping, which fix every array shape and loop length.

    Each solver has its own pytree for a flow, whose field `jets` holds the jets' present peak velocities.
    """

    grid: Grid
    interval: float
    """The time that one call of `advance` covers."""
    steps: int
    """Time steps in that interval."""

    @property
    def time_step(self) -> float:
        return self.interval / self.steps

    def steps_from(self, least: int) -> int:
        """The fewest steps an interval, from this many up, that the solver runs well."""
        return least

    def coefficients(self, case: Case) -> Any:
        """Whatever is worth working out once for a case, which must then hold it."""
        return None

    def advance(self, case: Case, flow: Any, jets: Float[Array, " jets"]) -> tuple[Any, Loads]:
        """Run one interval while the jets ramp linearly to these peak velocities."""
        return in_turn(self._advance)(case, flow, jets)

    @abstractmethod
    def _advance(self, case: Case, flow: Any, jets: Array) -> tuple[Any, Loads]: ...

    @abstractmethod
    def start(self, case: Case) -> Any:
        """The wind just switched on. An eddy off the axis lets a symmetric wake shed without waiting on rounding."""

    def stored(self, flow: Any) -> Any:
        """The least that `resumed` needs of a flow whose jets are off."""
        return flow

    def resumed(self, case: Case, stored: Any) -> Any:
        return stored

    @abstractmethod
    def vorticity(self, case: Case, flow: Any) -> Float[Array, "rays rings"]: ...

    @abstractmethod
    def fields(self, case: Case, flow: Any, jet_rates: Float[Array, " jets"]) -> Fields:
        """The flow on the nodes, while the jets' peak velocities change at these rates."""


def from_eddy(case: Case) -> Array:
    """Where each node lies, seen from the eddy of `Scheme.start`."""
    return case.mesh.nodes - (1.6 + 0.3j)


def mean_square(start: Array, end: Array) -> Array:
    """The time mean of the square of a linear ramp."""
    return (start**2 + start * end + end**2) / 3


def pitching_moment(case: Case, forces: Complex[Array, " rays"]) -> Float[Array, ""]:
    """The Cm of forces on the wall's nodes."""
    return -2 * (jnp.conj(case.mesh.wall - QUARTER_CHORD) * forces).imag.sum()


def jet_thrust(case: Case, start: Array, end: Array) -> Array:
    """The mean Cd + i Cl of the jets' own momentum flux, while they ramp between these peak velocities."""
    return 2 * case.to_wind_axes * jnp.sum(mean_square(start, end) * case.jets.thrust)

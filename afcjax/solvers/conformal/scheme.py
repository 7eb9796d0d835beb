"""What the incompressible and the compressible solver both offer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.batching import in_turn
from afcjax.solvers.body import mean_square
from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.operators import product
from afcjax.solvers.protocol import Fields

QUARTER_CHORD = 0.25


class Loads(struct.PyTreeNode):
    """Means over an interval: force coefficients in wind axes, and the pressure coefficient against the free stream.

    Forces are those of surface stress, without the jets' own momentum flux.
    """

    cl: Float[Array, ""]
    cd: Float[Array, ""]
    cm: Float[Array, ""]
    """The pitching moment of surface stress about the quarter chord, positive nose up."""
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
        """The free stream just switched on. An eddy off the axis lets a symmetric wake shed sooner than rounding."""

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


def pitching_moment(case: Case, forces: Complex[Array, " rays"]) -> Float[Array, ""]:
    """The Cm of forces on the wall's nodes."""
    return -2 * (jnp.conj(case.mesh.wall - QUARTER_CHORD) * forces).imag.sum()


def mean_square_blowing(start: Array, end: Array) -> Array:
    """The time mean of the square of a linear ramp's positive part."""
    blowing = jnp.maximum(start, 0), jnp.maximum(end, 0)
    return mean_square(*blowing) * sum(blowing) / (jnp.abs(start) + jnp.abs(end) + 1e-12)


def wall_velocity(case: Case, jets: Float[Array, "*times jets"]) -> Complex[Array, "*times rays"]:
    """`Jets.velocity` of all the jets together, at these peak velocities."""
    return product(jets, case.jets.velocity.real) + 1j * product(jets, case.jets.velocity.imag)


def unresolved_stress(case: Case, start: Array, end: Array, force: Array) -> Complex[Array, " rays"]:
    """The mean shear + i pressure by which the slots' differ from the grid's, while the jets ramp.

    The grid gets the sum of the stress and the jets' momentum flux right. So whatever momentum its jets lack, and this
    `force` on the fluid has not given them, it has counted as stress.
    """
    lacking = mean_square(start, end)[:, None] * case.jets.lacking - mean_square_blowing(start, end)[:, None] * force
    return -1j * lacking.sum(axis=0) / jnp.abs(case.mesh.wall_steps)

"""What either solver is asked to solve. Lengths are in chords, and speeds and densities in the free stream's."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.jets import Jets
from afcjax.solvers.conformal.mesh import Mesh


class Gas(NamedTuple):
    """An ideal gas of constant viscosity."""

    mach: Any
    gamma: Any
    prandtl: Any

    @property
    def pressure(self) -> Any:
        """Of the free stream."""
        return 1 / (self.gamma * self.mach**2)


class Case(struct.PyTreeNode):
    """A body in a free stream."""

    mesh: Mesh
    jets: Jets
    alpha: Float[Array, ""]
    """The angle of attack in degrees."""
    reynolds: Float[Array, ""]
    gas: Gas | None = None
    """None for an incompressible fluid."""
    coefficients: Any = None
    """What `Scheme.coefficients` gives for the fields above."""

    @property
    def to_wind_axes(self) -> Complex[Array, ""]:
        return jnp.exp(-1j * jnp.radians(self.alpha))

    def facing(self, grid: Grid) -> Complex[Array, " rays"]:
        """Where each ray heads far from the body, in wind axes: it reaches facing × exp(ξ)."""
        return self.mesh.far_scale * self.to_wind_axes * np.exp(1j * grid.theta)

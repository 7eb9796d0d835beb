"""A grid laid on one shape."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.flow.grid import Grid
from afcjax.flow.operators import angular, radial
from afcjax.geometry import ConformalMap


class Mesh(struct.PyTreeNode):
    """All that the solver knows of a shape. Points are complex numbers x + iy in body axes."""

    nodes: Complex[Array, "rays rings"]
    metric: Complex[Array, "rays rings"]
    """dz/dw at the nodes."""
    far_scale: Complex[Array, ""]
    """z tends to far_scale × exp(w)."""

    @classmethod
    def of(cls, mapping: ConformalMap, grid: Grid) -> "Mesh":
        xi, theta = grid.xi, grid.theta
        parts = mapping.points(xi, theta).T, mapping.derivative(xi, theta).T, mapping.far_scale
        return cls(*(jnp.asarray(part, complex) for part in parts))

    @classmethod
    def of_cylinder(cls, grid: Grid) -> "Mesh":
        """A circle whose diameter is the chord."""
        arm = np.exp(grid.xi + 1j * grid.theta[:, None]) / 2
        return cls(*(jnp.asarray(part, complex) for part in (0.5 + arm, arm, 0.5)))

    @property
    def wall(self) -> Complex[Array, " rays"]:
        return self.nodes[..., 0]

    def areas(self, grid: Grid) -> Float[Array, "rays rings"]:
        return (self.metric.real**2 + self.metric.imag**2) * (angular(grid).weights[:, None] * radial(grid).weights)

    def wall_steps(self, grid: Grid) -> Complex[Array, " rays"]:
        """The piece of wall that each wall node stands for, pointing counter-clockwise."""
        return 1j * self.metric[:, 0] * angular(grid).weights

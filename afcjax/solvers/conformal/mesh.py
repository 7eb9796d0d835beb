"""A grid laid on one shape."""

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.geometry import ConformalMap
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.operators import angular, radial


class Mesh(struct.PyTreeNode):
    """All that the solver knows of a shape. Points are complex numbers x + iy in body axes.

    The last three fields follow from the others. They are stored so that a step in a large batch reads little memory.
    """

    nodes: Complex[Array, "rays rings"]
    metric: Complex[Array, "rays rings"]
    """dz/dw at the nodes."""
    far_scale: Complex[Array, ""]
    """z tends to far_scale × exp(w)."""
    areas: Float[Array, "rays rings"]
    wall: Complex[Array, " rays"]
    wall_steps: Complex[Array, " rays"]
    """The piece of wall that each wall node stands for, pointing counter-clockwise."""

    @classmethod
    def of(cls, mapping: ConformalMap, grid: Grid) -> "Mesh":
        xi, theta = grid.xi, grid.theta
        return cls._laid(grid, mapping.points(xi, theta).T, mapping.derivative(xi, theta).T, mapping.far_scale)

    @classmethod
    def of_cylinder(cls, grid: Grid) -> "Mesh":
        """A circle whose diameter is the chord."""
        arm = np.exp(grid.xi + 1j * grid.theta[:, None]) / 2
        return cls._laid(grid, 0.5 + arm, arm, 0.5 + 0j)

    @classmethod
    def _laid(cls, grid: Grid, nodes: np.ndarray, metric: np.ndarray, far_scale: complex) -> "Mesh":
        widths = angular(grid).weights
        areas = abs(metric) ** 2 * np.outer(widths, radial(grid).weights)
        parts = nodes, metric, np.asarray(far_scale), areas, nodes[:, 0], 1j * metric[:, 0] * widths
        return cls(*jax.device_put(parts))

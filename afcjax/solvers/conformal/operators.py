"""Fourth-order difference operators on a grid, which sum by parts and so conserve circulation exactly.

They take milliseconds to build and are not cached: JAX would hold a kept array to the precision it was first used in.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.derivatives import with_derivatives_of
from afcjax.solvers.conformal.grid import Grid

# GPUs round float32 products to fewer bits unless told otherwise.
product = partial(jnp.matmul, precision="highest")

OFFSETS = (-2, -1, 1, 2)
CENTRAL = {-2: 1 / 12, -1: -2 / 3, 1: 2 / 3, 2: -1 / 12}
"""Weights of the first difference on evenly numbered nodes, by offset."""

# The closure that sums by parts under Gregory's quadrature weights 3/8, 7/6, 23/24, and keeps five diagonals.
_WALL_DIFFERENCE = np.array([[-1 / 2, 5 / 8, -1 / 8], [-5 / 8, 0, 17 / 24], [1 / 8, -17 / 24, 0]])


class Axis(NamedTuple):
    """One direction of the grid. All its matrices have five diagonals, which wrap around in θ."""

    weights: np.ndarray
    """The quadrature weight of each node."""
    difference: np.ndarray
    """Weights times the first derivative."""
    stiffness: np.ndarray
    """Minus weights times the second derivative, with no flux through the ends."""

    @property
    def derivative(self) -> np.ndarray:
        return self.difference / self.weights[:, None]


def outer(by_ray: Float[Array, " rays"], by_ring: np.ndarray) -> Float[Array, "rays rings"]:
    """Its gradient is a matrix product, which a CPU runs many times faster than a sum along the rays."""
    return with_derivatives_of(
        lambda values: product(values[:, None], by_ring[None]), lambda values: values[:, None] * by_ring[None]
    )(by_ray)


def ring_of(field: Float[Array, "rays rings"], ring: int) -> Float[Array, " rays"]:
    """Its gradient is an outer product. That of a slice is a pad, which a CPU does not vectorize."""
    chosen = np.eye(field.shape[1])[None, ring]
    return with_derivatives_of(lambda values: (values * chosen).sum(axis=1), lambda values: values[:, ring])(field)


def band(matrix: np.ndarray, offset: int) -> np.ndarray:
    """What each row of a matrix takes from the node `offset` places on."""
    rows = np.arange(len(matrix))
    return matrix[rows, (rows + offset) % len(matrix)]


def _stiffness(jumps: np.ndarray, gaps: np.ndarray, bends: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The energy of a broken line, plus the curvature term that raises it from second order to fourth."""
    slopes = jumps / gaps[:, None]
    curvature = bends @ slopes
    return slopes.T @ jumps + curvature.T @ (curvature * spans[:, None] / 12)


def radial(grid: Grid) -> Axis:
    xi = grid.xi
    nodes = np.eye(grid.rings)
    gaps = np.diff(xi)
    spans = (gaps[1:] + gaps[:-1]) / 2
    spans[[0, -1]] += gaps[[0, -1]] / 2
    stiffness = _stiffness(np.diff(nodes, axis=0), gaps, np.diff(nodes[1:, 1:], axis=0), spans)
    # These weights make the second derivative exact for parabolas.
    weights = xi * (nodes[-1] - nodes[0]) - stiffness @ xi**2 / 2
    difference = np.sum([weight * np.eye(grid.rings, k=offset) for offset, weight in CENTRAL.items()], axis=0)
    difference[:3, :3] = _WALL_DIFFERENCE
    difference[-3:, -3:] = -_WALL_DIFFERENCE[::-1, ::-1]
    return Axis(weights, difference, stiffness)


def angular(grid: Grid) -> Axis:
    theta = grid.theta
    nodes = np.eye(grid.rays)
    gaps = np.diff(theta, append=theta[0] + 2 * np.pi)
    jumps = np.roll(nodes, 1, axis=1) - nodes
    stiffness = _stiffness(jumps, gaps, -jumps.T, (gaps + np.roll(gaps, 1)) / 2)
    apart = (theta - theta[:, None] + np.pi) % (2 * np.pi) - np.pi
    difference = np.sum([weight * np.roll(nodes, offset, axis=1) for offset, weight in CENTRAL.items()], axis=0)
    return Axis(-(stiffness * apart**2).sum(axis=1) / 2, difference, stiffness)

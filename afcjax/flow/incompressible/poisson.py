"""The one Laplacian that serves every shape, inverted by fast diagonalization."""

import numpy as np
from jaxtyping import Array, Float

from afcjax.flow.grid import Grid
from afcjax.flow.operators import angular, product, radial


def _modes(stiffness: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = weights[:, None] ** -0.5
    values, vectors = np.linalg.eigh(scale * stiffness * scale.T)
    return values, scale * vectors


def _diagonal_form(grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    xi, theta = radial(grid), angular(grid)
    xi_values, xi_modes = _modes(xi.stiffness[1:-1, 1:-1], xi.weights[1:-1])
    theta_values, theta_modes = _modes(theta.stiffness, theta.weights)
    green = 1 / (theta_values[:, None] + xi_values)
    # Zeros for the two boundary rings spare every solve a slice and a pad.
    return theta_modes, np.pad(xi_modes, 1), np.pad(green, ((0, 0), (1, 1)))


def solve(grid: Grid, source: Float[Array, "rays rings"], wall: Float[Array, " rays"]) -> Float[Array, "rays rings"]:
    """The field that is `wall` on the wall and zero on the outer ring, with -Δ(field) × cell area = `source`."""
    theta_modes, xi_modes, green = _diagonal_form(grid)
    source = source - (wall * angular(grid).weights)[:, None] * radial(grid).stiffness[:1]
    spectrum = product(product(theta_modes.T, source), xi_modes) * green
    return product(theta_modes, product(spectrum, xi_modes.T)) + wall[:, None] * np.eye(1, grid.rings)

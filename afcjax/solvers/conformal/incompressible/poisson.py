"""The one Laplacian that serves every shape, inverted by fast diagonalization."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.operators import angular, product, radial

Poisson = Callable[[Float[Array, "rays rings"], Float[Array, " rays"]], Float[Array, "rays rings"]]
"""From `source` and `wall` to the field that is `wall` on the wall and zero on the outer ring, with
-Δ(field) × cell area = `source`."""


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


def _solver(grid: Grid, theta_modes: np.ndarray, radial_solve: Callable[[Array], Array]) -> Poisson:
    def solve(source: Array, wall: Array) -> Array:
        source = source - (wall * angular(grid).weights)[:, None] * radial(grid).stiffness[:1]
        modes = radial_solve(product(theta_modes.T, source))
        return product(theta_modes, modes) + wall[:, None] * np.eye(1, grid.rings)

    return solve


def diagonalized(grid: Grid) -> Poisson:
    """By four small products, which all fit a CPU's cache."""
    theta_modes, xi_modes, green = _diagonal_form(grid)
    return _solver(grid, theta_modes, lambda modes: product(product(modes, xi_modes) * green, xi_modes.T))


def by_mode(grid: Grid) -> Poisson:
    """By three, with a radial inverse for each angular mode. An accelerator then passes over a batch less often."""
    theta_modes, xi_modes, green = _diagonal_form(grid)
    # The barrier keeps the compiler from working this out itself, slowly, and storing it in the program.
    inverses = product(jax.lax.optimization_barrier(jnp.asarray(green))[:, None] * xi_modes[None], xi_modes.T)
    return _solver(grid, theta_modes, lambda modes: jax.vmap(product)(modes, inverses))

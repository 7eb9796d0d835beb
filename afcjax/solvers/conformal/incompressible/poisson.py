"""The one Laplacian that serves every shape, inverted by fast diagonalization."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.operators import angular, outer, product, radial

Poisson = Callable[[Float[Array, "rays rings"], Float[Array, " rays"]], Float[Array, "rays rings"]]
"""From `source` and `wall` to the field that is `wall` on the wall and zero on the outer ring, with
-Δ(field) × cell area = `source`."""


def _modes(stiffness: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scale = weights[:, None] ** -0.5
    values, vectors = np.linalg.eigh(scale * stiffness * scale.T)
    return values, scale * vectors


def _diagonal_form(grid: Grid, theta_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The radial modes, and the inverse of the Laplacian for each pair of modes."""
    xi = radial(grid)
    xi_values, xi_modes = _modes(xi.stiffness[1:-1, 1:-1], xi.weights[1:-1])
    green = 1 / (theta_values[:, None] + xi_values)
    # Zeros for the two boundary rings spare every solve a slice and a pad.
    return np.pad(xi_modes, 1), np.pad(green, ((0, 0), (1, 1)))


def _solver(grid: Grid, inverse: Callable[[Array], Array]) -> Poisson:
    def laplacian(field: Array) -> Array:
        xi, theta = radial(grid), angular(grid)
        along_rays = theta.weights[:, None] * product(field, xi.stiffness)
        return product(theta.stiffness, field) * xi.weights[None] + along_rays

    def solve(source: Array, wall: Array) -> Array:
        source = source - outer(wall * angular(grid).weights, radial(grid).stiffness[0])
        # A gradient then runs these same products, where their transposes would be several times slower.
        field = jax.lax.custom_linear_solve(laplacian, source, lambda _, values: inverse(values), symmetric=True)
        return field + outer(wall, np.eye(grid.rings)[0])

    return solve


def diagonalized(grid: Grid) -> Poisson:
    """By four small products, which all fit a CPU's cache.

    The rays are mirrored in the chord, so the even and the odd part of a field each need half of the angular modes.
    """
    if grid.rays % 2:
        return by_mode(grid)
    theta = angular(grid)
    half = grid.rays // 2
    upper, lower = theta.stiffness[:half, :half], theta.stiffness[:half, : half - 1 : -1]
    parts = [_modes(upper + sign * lower, theta.weights[:half]) for sign in (1, -1)]
    theta_values, theta_modes = map(np.stack, zip(*parts, strict=True))
    xi_modes, green = _diagonal_form(grid, theta_values.ravel())
    signs = np.array([1.0, -1.0])[:, None, None]

    def inverse(source: Array) -> Array:
        folded = source[None, :half] + signs * source[None, half:][:, ::-1]
        modes = product(theta_modes.mT, folded).reshape(grid.shape)
        modes = product(product(modes, xi_modes) * (green / 2), xi_modes.T)
        even, odd = product(theta_modes, modes.reshape(folded.shape))
        return jnp.concatenate([even + odd, (even - odd)[::-1]])

    return _solver(grid, inverse)


def by_mode(grid: Grid) -> Poisson:
    """By three, with a radial inverse for each angular mode. An accelerator then passes over a batch less often."""
    theta = angular(grid)
    theta_values, theta_modes = _modes(theta.stiffness, theta.weights)
    xi_modes, green = _diagonal_form(grid, theta_values)
    # The barrier keeps the compiler from working this out itself, slowly, and storing it in the program.
    inverses = product(jax.lax.optimization_barrier(jnp.asarray(green))[:, None] * xi_modes[None], xi_modes.T)
    return _solver(
        grid, lambda source: product(theta_modes, jax.vmap(product)(product(theta_modes.T, source), inverses))
    )

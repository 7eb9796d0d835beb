"""Nine-point stencils on flat fields, in which a neighbour is a contiguous slice and a stencil one vector loop."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.flow.grid import Grid
from afcjax.flow.operators import OFFSETS, angular, band, radial


class Stencils(NamedTuple):
    """Weights on the amount by which a neighbour exceeds each node, by the neighbour's offset."""

    radial_difference: dict[int, np.ndarray]
    diffusion: dict[int, np.ndarray]
    """Minus the Laplacian times the node's area."""
    diffusion_bound: np.ndarray
    interior: np.ndarray


def stencils(grid: Grid) -> Stencils:
    xi, theta = radial(grid), angular(grid)
    ones = np.ones(grid.rays)
    diffusion = {k: np.outer(theta.weights, band(xi.stiffness, k)).ravel() for k in OFFSETS}
    diffusion |= {k * grid.rings: np.outer(band(theta.stiffness, k), xi.weights).ravel() for k in OFFSETS}
    return Stencils(
        radial_difference={k: np.outer(ones, band(xi.difference, k)).ravel() for k in OFFSETS},
        diffusion=diffusion,
        diffusion_bound=np.abs(list(diffusion.values())).sum(axis=0) + np.abs(np.sum(list(diffusion.values()), axis=0)),
        interior=np.outer(ones, np.pad(np.ones(grid.rings - 2), 1)).ravel(),
    )


def total(terms: Iterable[Array]) -> Array:
    return reduce(jnp.add, terms)


def wrap(grid: Grid, field: Array) -> Array:
    """A flat field with two rays repeated beyond each end."""
    return jnp.concatenate([field[..., -2 * grid.rings :], field, field[..., : 2 * grid.rings]], axis=-1)


def neighbours(grid: Grid, wrapped: Array) -> Callable[[int], Array]:
    """Look up a wrapped field at an offset: ±1 along a ray, ±rings to the next ray."""
    return lambda offset: wrapped[..., 2 * grid.rings + offset :][..., : grid.rays * grid.rings]


def coupled(couplings: dict[int, Any], field: Callable[[int], Array]) -> Array:
    return total(coupling * (field(k) - field(0)) for k, coupling in couplings.items())


def on_ring(grid: Grid, ring: int, values: Array) -> Array:
    """A flat field that has these values, one a ray, on a ring, and is zero elsewhere."""
    return (values.reshape(-1, 1) * np.eye(grid.rings)[None, ring]).reshape(*values.shape[:-1], -1)

"""Nine-point stencils on flat fields, in which a neighbour is a contiguous slice and a stencil one vector loop."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.operators import OFFSETS, angular, band, radial

Lookup = Callable[[int], Array]
"""A field at an offset from each node: ±1 along a ray, ±rings to the next ray."""


class Stencils(NamedTuple):
    """Weights on the amount by which a neighbour exceeds each node, by the neighbour's offset."""

    radial_difference: dict[int, Any]
    diffusion: dict[int, Any]
    """Minus the Laplacian times the node's area."""
    diffusion_bound: Any
    interior: dict[int, Any]
    """One where the node at this offset lies on neither the wall nor the outer ring."""
    wall: dict[int, Any]
    """One where the node at this offset lies on the wall."""
    source: Any
    """The share of a source in the body that flows out through each node's cell."""


def diffusion_factors(grid: Grid) -> dict[int, tuple[Any, Any]]:
    """Each of `Stencils.diffusion` is the outer product of a value for each ray and one for each ring."""
    xi, theta = radial(grid), angular(grid)
    along_rays = {k: (theta.weights, band(xi.stiffness, k)) for k in OFFSETS}
    return along_rays | {k * grid.rings: (band(theta.stiffness, k), xi.weights) for k in OFFSETS}


def source_shares(grid: Grid) -> np.ndarray:
    """The angular difference of θ / 2π, which is a unit source's streamfunction and does not wrap around."""
    periodic = grid.theta / (2 * np.pi) - np.arange(grid.rays) / grid.rays
    return angular(grid).difference @ periodic + 1 / grid.rays


def stencils(grid: Grid, tile: Callable[[np.ndarray, int], Any] = np.tile) -> Stencils:
    """With `jnp.tile`, what is alike on all rays stays one short vector, which a kernel need not fetch from memory."""
    difference = radial(grid).difference
    inside = np.pad(np.ones(grid.rings - 2), 1)
    diffusion = {k: np.outer(*factors).ravel() for k, factors in diffusion_factors(grid).items()}
    return Stencils(
        radial_difference={k: tile(band(difference, k), grid.rays) for k in OFFSETS},
        diffusion=diffusion,
        diffusion_bound=np.abs(list(diffusion.values())).sum(axis=0) + np.abs(np.sum(list(diffusion.values()), axis=0)),
        interior={k: tile(np.roll(inside, -k), grid.rays) for k in (-1, 0, 1)},
        wall={k: tile(np.eye(grid.rings)[-k], grid.rays) for k in (-2, -1, 0)},
        source=np.repeat(source_shares(grid), grid.rings),
    )


def total(terms: Iterable[Array]) -> Array:
    return reduce(jnp.add, terms)


def wrap(grid: Grid, field: Array, rays: int = 2) -> Array:
    """A flat field with so many rays repeated beyond each end."""
    return jnp.concatenate([field[..., -rays * grid.rings :], field, field[..., : rays * grid.rings]], axis=-1)


def neighbours(grid: Grid, wrapped: Array) -> Lookup:
    """Of all nodes but those on the two rays at each end."""
    return lambda offset: wrapped[..., 2 * grid.rings + offset :][..., : wrapped.shape[-1] - 4 * grid.rings]


def shifted(grid: Grid, field: Array) -> Lookup:
    return neighbours(grid, wrap(grid, field))


def padded(grid: Grid, field: Array, rays: int = 2) -> Lookup:
    """`shifted` for a CPU, with one copy in memory. XLA would otherwise make one for each direction."""
    return neighbours(grid, barrier(wrap(grid, field, rays)))


@jax.custom_jvp
def barrier(values: Any) -> Any:
    """Tangents pass it by, since jax 0.11 cannot transpose a barrier on values of which only some have one."""
    return jax.lax.optimization_barrier(values)


barrier.defjvp(lambda primals, tangents: (barrier(*primals), *tangents), symbolic_zeros=True)


def coupled(couplings: dict[int, Any], field: Lookup) -> Array:
    return total(coupling * (field(k) - field(0)) for k, coupling in couplings.items())


def on_ring(grid: Grid, ring: int, values: Array) -> Array:
    """A flat field that has these values, one a ray, on a ring, and is zero elsewhere."""
    return (values.reshape(-1, 1) * np.eye(grid.rings)[None, ring]).reshape(*values.shape[:-1], -1)

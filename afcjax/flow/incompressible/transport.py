"""One time step of vorticity advection and diffusion in a frozen velocity field."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.flow.grid import Grid
from afcjax.flow.operators import CENTRAL, OFFSETS
from afcjax.flow.stencils import coupled, neighbours, stencils, total, wrap

# A second-order, six-stage Runge-Kutta scheme in Horner form. Linear programming chose the fractions so that it is
# stable for any blend of the two limits below: a stage costs a fifteenth of a Poisson solve.
STAGE_FRACTIONS = (0.04311767, 0.1155216, 0.21938444, 0.32362265, 0.5, 1.0)
COURANT_LIMIT = 2.7
DIFFUSION_LIMIT = 10.0
UPWINDING = 0.4
"""The share of third-order upwinding's damping that is kept. All of it would wear down the shed vortices."""


def _couplings(grid: Grid, stream: Array, viscosity: Array) -> tuple[dict[int, Array], Array]:
    """How fast each node loses circulation per unit of vorticity by which a neighbour exceeds it, and its stiffness.

    Advection is in skew-symmetric form, which conserves circulation and enstrophy; the fourth difference that damps
    grid-scale waves only ever removes enstrophy.
    """
    weights, rings = stencils(grid), grid.rings
    psi = neighbours(grid, wrap(grid, stream))
    outward = neighbours(grid, wrap(grid, total(CENTRAL[k] * (psi(k * rings) - psi(-k * rings)) for k in (1, 2))))
    around = neighbours(grid, wrap(grid, total(weights.radial_difference[k] * (psi(0) - psi(k)) for k in OFFSETS)))

    def radial_damping(k: int) -> Array:
        return jnp.abs(outward(k)) * np.roll(weights.interior * UPWINDING / 12, -k)

    def angular_damping(k: int) -> Array:
        return jnp.abs(around(k * rings)) * (UPWINDING / 12)

    def overshoot(ring: int, wall: int) -> Array:
        """By how much suction outweighs diffusion between the wall, at this offset, and a ring beside it."""
        sign, on_wall = np.sign(CENTRAL[ring]), np.arange(grid.rays * rings) % rings == 0
        carried, diffused = (
            np.roll(sign * on_wall * each[ring], -wall) for each in (weights.radial_difference, weights.diffusion)
        )
        return sign * jnp.maximum(viscosity * diffused - outward(wall) * carried, 0)

    couplings = {}
    for k in OFFSETS:
        for stride, flow, difference, damping in (
            (1, outward, weights.radial_difference[k], radial_damping),
            (rings, around, CENTRAL[k], angular_damping),
        ):
            upwinding = damping(k // 2) if abs(k) == 2 else -2 * (damping(0) + damping(k))
            advection = (flow(0) + flow(k * stride)) * (difference / 2)
            couplings[k * stride] = advection + upwinding + viscosity * weights.diffusion[k * stride]
    # A jet that sucks has a boundary layer far thinner than a cell. Central differences would carry the wall's
    # vorticity upstream from it, so there they give way to upwind ones (Spalding's hybrid scheme).
    for ring in 1, 2:
        couplings[ring] -= overshoot(ring, 0)
        couplings[-ring] -= overshoot(ring, -ring)
    throughput = jnp.abs(outward(0)) + jnp.abs(around(0))
    return couplings, throughput * (1 / COURANT_LIMIT) + viscosity * (weights.diffusion_bound / DIFFUSION_LIMIT)


def transport(
    grid: Grid,
    vorticity: Float[Array, "rays rings"],
    stream: Float[Array, "rays rings"],
    areas: Float[Array, "rays rings"],
    viscosity: Float[Array, ""],
    time_step: float,
) -> tuple[Float[Array, "rays rings"], Float[Array, "rays rings"]]:
    """The vorticity one step on, boundary rings held fixed, and the rate at which each node sent circulation away.

    The tiny cells at the two edges would need a far shorter step. They get the inertia that keeps them stable instead,
    which leaves steady flows exact; the caller accounts for the circulation that they hold back.
    """
    couplings, stiffness = _couplings(grid, stream.ravel(), viscosity)
    response = (time_step * stencils(grid).interior) / jnp.maximum(areas.ravel(), time_step * stiffness)
    start = vorticity.ravel()

    def stage(carry: tuple[Array, Array, Array], next_fraction: Array) -> tuple[tuple[Array, Array, Array], None]:
        wrapped, _, fraction = carry
        loss = coupled(couplings, neighbours(grid, wrapped))
        return (wrap(grid, start - fraction * response * loss), loss, next_fraction), None

    # A loop, because XLA would fuse the couplings into every unrolled stage and compute them six times. Each fraction
    # is fetched a stage ahead, because a look-up inside the update keeps it from being vectorized.
    fractions = jnp.array(STAGE_FRACTIONS, start.dtype)
    (wrapped, loss, _), _ = jax.lax.scan(stage, (wrap(grid, start), start, fractions[0]), jnp.roll(fractions, -1))
    return neighbours(grid, wrapped)(0).reshape(grid.shape), loss.reshape(grid.shape)

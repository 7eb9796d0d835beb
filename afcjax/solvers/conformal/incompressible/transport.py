"""One time step of vorticity advection and diffusion in a frozen velocity field."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.operators import CENTRAL, OFFSETS
from afcjax.solvers.conformal.stencils import (
    Lookup,
    Stencils,
    barrier,
    coupled,
    diffusion_factors,
    neighbours,
    padded,
    shifted,
    stencils,
    total,
    wrap,
)

# A second-order, six-stage Runge-Kutta scheme in Horner form. Linear programming chose the fractions so that it is
# stable for any blend of the two limits below: a stage costs a fifteenth of a Poisson solve.
STAGE_FRACTIONS = (0.04311767, 0.1155216, 0.21938444, 0.32362265, 0.5, 1.0)
COURANT_LIMIT = 2.7
DIFFUSION_LIMIT = 10.0
UPWINDING = 0.4
"""The share of third-order upwinding's damping that is kept. All of it would wear down the shed vortices."""

Transport = Callable[[Float[Array, " nodes"], Float[Array, ""], Float[Array, " nodes"]], tuple[Array, Array]]
"""From the streamfunction's periodic part, the net flow rate out of the body and the vorticity, to the vorticity one
step on, boundary rings held fixed, and the rate at which each node sent circulation away."""


def flow_rates(grid: Grid, weights: Stencils, psi: Lookup, source: Array) -> tuple[Array, Array]:
    """Through each node's cell, outward and around the body."""
    outward = total(CENTRAL[k] * (psi(k * grid.rings) - psi(-k * grid.rings)) for k in (1, 2))
    around = total(weights.radial_difference[k] * (psi(0) - psi(k)) for k in OFFSETS)
    return outward + source * weights.source, around


def wall_upwinding(offset: int, diffusion: Array, carried: Array) -> Array:
    """The diffusion to add between a wall node and one on its ray, given their couplings by viscosity and outflow.

    A jet that sucks has a boundary layer far thinner than a cell. Central differences would carry the wall's vorticity
    upstream from it, so there they give way to upwind ones (Spalding's hybrid scheme).
    """
    overshoot = diffusion - carried if offset > 0 else diffusion + carried
    return (jnp.maximum if abs(offset) == 1 else jnp.minimum)(overshoot, 0)


def couplings_of(
    grid: Grid, weights: Stencils, diffusion: dict[int, Array], outward: Lookup, around: Lookup
) -> dict[int, Array]:
    """How fast each node loses circulation per unit of vorticity by which a neighbour exceeds it.

    Advection is in skew-symmetric form, which conserves circulation and enstrophy; the fourth difference that damps
    grid-scale waves only ever removes enstrophy. `diffusion` is that of the weights, times the viscosity.
    """

    def radial_damping(k: int) -> Array:
        return jnp.abs(outward(k)) * weights.interior[k]

    def angular_damping(k: int) -> Array:
        return jnp.abs(around(k * grid.rings))

    couplings = {}
    for k in OFFSETS:
        for stride, flow, difference, damping in (
            (1, outward, weights.radial_difference[k], radial_damping),
            (grid.rings, around, CENTRAL[k], angular_damping),
        ):
            upwinding = damping(k // 2) if abs(k) == 2 else -2 * (damping(0) + damping(k))
            advection = (flow(0) + flow(k * stride)) * difference
            couplings[k * stride] = advection / 2 + UPWINDING / 12 * upwinding + diffusion[k * stride]
    for k in OFFSETS:
        wall = min(k, 0)
        carried = outward(wall) * weights.radial_difference[k]
        couplings[k] -= weights.wall[wall] * wall_upwinding(k, diffusion[k], carried)
    return couplings


def inertia_of(weights: Stencils, time_step: float, viscosity: Array, areas: Array, throughput: Array) -> Array:
    """Each node's area over the time step, or more.

    The tiny cells at the two edges would need a far shorter step. They get the inertia that keeps them stable instead,
    which leaves steady flows exact; the caller accounts for the circulation that they hold back.
    """
    stiffness = throughput * (1 / COURANT_LIMIT) + viscosity * (1 / DIFFUSION_LIMIT) * weights.diffusion_bound
    return jnp.maximum(areas * (1 / time_step), stiffness)


def response_of(
    weights: Stencils, time_step: float, viscosity: Array, areas: Array, outward: Lookup, around: Lookup
) -> Array:
    """The fall in each node's vorticity over a time step, per unit of the rate at which it loses circulation."""
    throughput = jnp.abs(outward(0)) + jnp.abs(around(0))
    return weights.interior[0] / inertia_of(weights, time_step, viscosity, areas, throughput)


def looped(grid: Grid, time_step: float, viscosity: Array, areas: Float[Array, " nodes"]) -> Transport:
    """The form for a CPU, whose cache holds the couplings."""
    weights = stencils(grid)

    def transport(psi: Array, source: Array, start: Array) -> tuple[Array, Array]:
        rates = flow_rates(grid, weights, padded(grid, psi), source)
        outward, around = (padded(grid, rate) for rate in rates)
        diffusion = {k: viscosity * weight for k, weight in weights.diffusion.items()}
        couplings = couplings_of(grid, weights, diffusion, outward, around)
        response = response_of(weights, time_step, viscosity, areas, outward, around)

        def stage(carry: tuple[Array, Array, Array], next_fraction: Array) -> tuple[tuple[Array, Array, Array], None]:
            wrapped, _, fraction = carry
            loss = coupled(couplings, neighbours(grid, wrapped))
            return (wrap(grid, start - fraction * response * loss), loss, next_fraction), None

        # A loop, because XLA would fuse the couplings into every unrolled stage and compute them six times. Each
        # fraction is fetched a stage ahead, because a look-up inside the update keeps it from being vectorized.
        fractions = jnp.array(STAGE_FRACTIONS, start.dtype)
        (wrapped, loss, _), _ = jax.lax.scan(stage, (wrap(grid, start), start, fractions[0]), jnp.roll(fractions, -1))
        return neighbours(grid, wrapped)(0), loss

    return transport


def unrolled(grid: Grid, time_step: float, viscosity: Array, areas: Float[Array, " nodes"]) -> Transport:
    """The form for an accelerator, which works out eight couplings from two flow rates sooner than it reads them."""
    weights = stencils(grid, jnp.tile)
    factors = diffusion_factors(grid)
    viscous = {k: viscosity * by_ray for k, (by_ray, _) in factors.items()}

    # Under `jit`, the six stages are traced, batched and differentiated as one.
    @jax.jit
    def loss_of(vorticity: Array, rates: tuple[Array, Array], by_ray: dict[int, Array]) -> Array:
        diffusion = {k: jnp.outer(by_ray[k], by_ring).ravel() for k, (_, by_ring) in factors.items()}
        couplings = couplings_of(grid, weights, diffusion, *(shifted(grid, rate) for rate in rates))
        return coupled(couplings, shifted(grid, vorticity))

    def transport(psi: Array, source: Array, start: Array) -> tuple[Array, Array]:
        rates = flow_rates(grid, weights, shifted(grid, psi), source)
        response = response_of(weights, time_step, viscosity, areas, *(shifted(grid, rate) for rate in rates))
        vorticity = start
        by_ray = viscous
        for fraction in STAGE_FRACTIONS:
            # The barrier makes each stage one kernel, and keeps XLA from sharing the couplings among them.
            vorticity, rates, response, by_ray = barrier((vorticity, rates, response, by_ray))
            loss = loss_of(vorticity, rates, by_ray)
            vorticity = start - fraction * response * loss
        return vorticity, loss

    return transport

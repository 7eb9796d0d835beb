"""The reverse rule of one transport step. JAX's own would scatter through every slice of every stencil.

With L for the loss and R for the response, a stage is ω_s = ω_0 - f_s R L ω_{s-1}. The cotangent μ_s of its loss obeys
μ_s = -f_s R Lᵀ μ_{s+1}, and the flow rates get the derivative of Σ μ_s · L ω_{s-1}, which is linear in them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.incompressible import transport
from afcjax.solvers.conformal.incompressible.transport import STAGE_FRACTIONS, UPWINDING
from afcjax.solvers.conformal.operators import CENTRAL, OFFSETS, product
from afcjax.solvers.conformal.stencils import (
    Lookup,
    Stencils,
    coupled,
    neighbours,
    padded,
    source_shares,
    stencils,
    total,
    wrap,
)

Field = Float[Array, " nodes"]


class _Stage(NamedTuple):
    fraction: Float[Array, ""]
    before: Array
    """The vorticity that it starts from, wrapped."""
    change: Field
    """Its result, less the step's start."""
    cotangent: Field
    """Of its result."""


class _Sums(NamedTuple):
    """Of cotangents, over the stages."""

    start: Field
    outward: Field
    around: Field


def transport_adjoint(
    grid: Grid,
    time_step: float,
    viscosity: Array,
    areas: Field,
    inputs: tuple[Field, Array, Field],
    cotangents: tuple[Field, Field],
) -> tuple[Field, Array, Field]:
    """The cotangents of a `Transport`'s three inputs, from those of its vorticity and its loss."""
    psi, source, start = inputs
    end_cotangent, loss_cotangent = cotangents
    weights = stencils(grid)
    rates = [padded(grid, rate, rays=4) for rate in transport.flow_rates(grid, weights, padded(grid, psi), source)]
    outward, around = (neighbours(grid, rate(0))(0) for rate in rates)
    couplings = _wrapped_couplings(grid, weights, viscosity, *rates)
    inertia_at = partial(transport.inertia_of, weights, time_step, viscosity, areas)
    throughput = jnp.abs(outward) + jnp.abs(around)
    response = weights.interior[0] / inertia_at(throughput)
    log_response_slope = -response * _slope(inertia_at, throughput)
    radial_sign = weights.interior[0] * _slope(jnp.abs, outward)
    angular_sign = _slope(jnp.abs, around)
    wall_slopes = {k: _wall_slope(weights, viscosity, outward, k) for k in (1, 2)}
    fractions = jnp.array(STAGE_FRACTIONS, start.dtype)

    # Both loops are shaped as that of `transport.looped`, and for its reasons.
    def stage(carry: tuple[Array, Array], next_fraction: Array) -> tuple[tuple[Array, Array], Array]:
        omega, fraction = carry
        loss = coupled({k: each(0) for k, each in couplings.items()}, neighbours(grid, omega))
        return (wrap(grid, start - fraction * response * loss), next_fraction), omega

    def stage_back(carry: tuple[_Stage, _Sums], earlier: Array) -> tuple[tuple[_Stage, _Sums], None]:
        now, sums = carry
        # Only the last stage's loss is a result too.
        mu = padded(grid, jnp.floor(now.fraction) * loss_cotangent - now.fraction * response * now.cotangent)
        omega = neighbours(grid, now.before)
        by_wall = total(slope * (mu(k) - mu(0)) * (omega(k) - omega(0)) for k, slope in wall_slopes.items())
        by_size = now.cotangent * now.change * log_response_slope
        by_outward = _by_flow_rate(mu, omega, 1, weights.radial_difference, radial_sign, by_size)
        by_around = _by_flow_rate(mu, omega, grid.rings, CENTRAL, angular_sign, by_size)
        sums = _Sums(sums.start + now.cotangent, sums.outward + by_outward + by_wall, sums.around + by_around)
        cotangent = total(couplings[-k](k) * mu(k) - couplings[k](0) * mu(0) for k in couplings)
        return (_Stage(fractions[earlier], omegas[earlier], omega(0) - start, cotangent), sums), None

    (end, _), omegas = jax.lax.scan(stage, (wrap(grid, start), fractions[0]), jnp.roll(fractions, -1))
    last = _Stage(fractions[-1], omegas[-1], neighbours(grid, end)(0) - start, end_cotangent)
    zeros = _Sums(*[jnp.zeros_like(start)] * 3)
    (first, sums), _ = jax.lax.scan(stage_back, (last, zeros), jnp.roll(jnp.arange(len(fractions)), 1), reverse=True)

    psi_cotangent = _transposed_rates(grid, weights, padded(grid, sums.outward), padded(grid, sums.around))
    source_cotangent = product(source_shares(grid), sums.outward.reshape(grid.shape)).sum()
    return psi_cotangent, source_cotangent, sums.start + first.cotangent


def _wrapped_couplings(
    grid: Grid, weights: Stencils, viscosity: Array, outward: Lookup, around: Lookup
) -> dict[int, Lookup]:
    """The transpose reads them at a node's neighbours. They are worked out there, which is quicker than wrapping."""
    wide = jax.tree.map(partial(wrap, grid), weights)
    diffusion = {k: viscosity * weight for k, weight in wide.diffusion.items()}
    couplings = transport.couplings_of(grid, wide, diffusion, outward, around)
    return {k: neighbours(grid, each) for k, each in couplings.items()}


def _slope(function: Callable[[Array], Array], values: Array) -> Array:
    """The derivative of a function that acts on each entry alone."""
    return jax.jvp(function, [values], [jnp.ones_like(values)])[1]


def _wall_slope(weights: Stencils, viscosity: Array, outward: Field, ring: int) -> Field:
    """Of the upwinding between the wall and a ring, with respect to the wall's outflow."""

    def upwinding(outward: Field) -> Field:
        carried = outward * weights.radial_difference[ring]
        return weights.wall[0] * transport.wall_upwinding(ring, viscosity * weights.diffusion[ring], carried)

    return _slope(upwinding, outward)


def _by_flow_rate(mu: Lookup, omega: Lookup, stride: int, difference: dict, sign: Field, by_size: Field) -> Field:
    """A stage's share of the cotangent of one direction's flow rate.

    Args:
        sign: Of the flow rate, where its size counts.
        by_size: The cotangent of that size through the response.
    """

    def second_difference(field: Lookup) -> Field:
        return field(-stride) + field(stride) - 2 * field(0)

    advection = total(difference[k] * (mu(0) + mu(k * stride)) * (omega(k * stride) - omega(0)) for k in OFFSETS)
    # The fourth difference is the second one's transpose, times the size of the flow rate, times the second one.
    damping = UPWINDING / 12 * second_difference(mu) * second_difference(omega)
    return advection / 2 + sign * (damping + by_size)


def _transposed_rates(grid: Grid, weights: Stencils, outward: Lookup, around: Lookup) -> Field:
    """The transpose of `transport.flow_rates`. Both differences are antisymmetric off their diagonals."""
    along_rays = total(weights.radial_difference[k] * (around(0) + around(k)) for k in OFFSETS)
    return along_rays - total(CENTRAL[k] * (outward(k * grid.rings) - outward(-k * grid.rings)) for k in (1, 2))

"""Each node's share of the grid: its faces, its damping, and the inertia that lets it take the common time step."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.solvers.conformal.case import Case, Gas
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.operators import CENTRAL, OFFSETS, angular, product, radial
from afcjax.solvers.conformal.stencils import Stencils, stencils, total, wrap

UPWINDING = 0.4
"""The share of third-order upwinding's damping that is kept."""
PRESSURE_DAMPING = 1 / 32
"""Of the fourth difference of pressure in the mass flux, without which a chequered pressure would go unfelt."""
_CROSSFLOW = 0.3
_OVERSPEED = 1.3
"""By how much the flow near the body may outrun the free stream."""
_HALF_OVERSPEED_REYNOLDS = 200.0
"""At which viscosity holds half of that back."""
# From a Fourier analysis of the time step: diffusion and advection each use up part of the room that sound has.
_DIFFUSION_LIMIT = 1.3
_COURANT_LIMIT = 0.2
_SOUND_LIMIT = 1.65
_LEAST_SOUND_LIMIT = 0.5


class Cells(NamedTuple):
    """Flat fields. Their rows are for the two components of momentum and for energy."""

    faces: Float[Array, "2 3 wrapped"]
    """The area vectors of the faces across ξ and across θ, whose third row is zero."""
    damping: dict[int, Array]
    """The couplings of viscosity and upwinding."""
    pressure_damping: dict[int, Array]
    inertia: Float[Array, "3 nodes"]
    """The node's area, or more. It is infinite for momentum on the wall, which the jets set."""
    capacity: Float[Array, " nodes"]
    """Likewise for mass. More of it slows sound in this cell, and leaves the momentum's inertia alone."""
    foresight: Float[Array, " wrapped"]
    """How much of a step the advected values are extrapolated by: a half, and none where diffusion rules."""


def _fourth_difference(grid: Grid, weights: Stencils, across: Array, around: Array) -> dict[int, Array]:
    """Couplings that conserve what they damp, at these strengths along and between the rays."""
    return {
        k * stride: jnp.roll(own, -stride * k // 2) if abs(k) == 2 else -2 * (own + jnp.roll(own, -stride * k))
        for stride, own in ((1, across * weights.interior[0]), (grid.rings, around))
        for k in OFFSETS
    }


def _least_nearby(values: Array, stride: int) -> Array:
    return jnp.minimum(values, jnp.minimum(jnp.roll(values, stride), jnp.roll(values, -stride)))


def cells_of(grid: Grid, time_step: float, case: Case, gas: Gas) -> Cells:
    weights = stencils(grid)
    nodes = case.mesh.nodes
    areas = case.mesh.areas.ravel()
    # Faces from the differences that take the fluxes' divergence leave a uniform stream exactly as it is.
    across = -1j * product(angular(grid).difference, nodes).ravel()
    around = 1j * product(nodes, radial(grid).difference.T).ravel()
    # The flow across the rings picks up away from the wall.
    freedom = np.tile(np.tanh(grid.xi), grid.rays)
    speed = 1 + _OVERSPEED * case.reynolds / (case.reynolds + _HALF_OVERSPEED_REYNOLDS) * (1 - freedom)

    def upwinding(faces: Array) -> Array:
        """From the free stream and not the present velocity, so that the couplings hold for all time."""
        return UPWINDING / 12 * jnp.hypot((faces * case.to_wind_axes).real, _CROSSFLOW * jnp.abs(faces))

    damping = _fourth_difference(grid, weights, upwinding(across) * freedom, upwinding(around))
    damping = {k: own + weights.diffusion[k] / case.reynolds for k, own in damping.items()}
    diffusion = time_step * (total(map(jnp.abs, damping.values())) + jnp.abs(total(damping.values())))
    # Jets and stagnation points leave some flow across the rings even at the wall.
    throughput = time_step * speed * jnp.hypot(jnp.abs(across) * (freedom + 0.2) / 1.2, jnp.abs(around))
    needed = jnp.maximum(areas, throughput / _COURANT_LIMIT)
    # Suction round both edges thins the gas in the smallest cells, which makes them stiffer still.
    viscous = diffusion / _DIFFUSION_LIMIT * jnp.clip(diffusion / (10 * areas), 1 + 2 * gas.mach**2, 4)
    mass, heat = (jnp.maximum(needed, factor * viscous) for factor in (1, gas.gamma))
    moving = jnp.where(np.arange(areas.size) % grid.rings == 0, jnp.inf, mass)

    # A bound on the square of each node's highest acoustic frequency. The factor makes it exact on an even grid.
    outward, sideways = (jnp.abs(faces) ** 2 / moving for faces in (across, around))
    stiffness = 1.26 * total(
        np.abs(weights.radial_difference[k]) * jnp.roll(outward, -k)
        + abs(CENTRAL[k]) * jnp.roll(sideways, -k * grid.rings)
        for k in OFFSETS
    )
    room = jnp.maximum(_SOUND_LIMIT - (0.5 * diffusion + 5 * throughput) / mass, _LEAST_SOUND_LIMIT)
    capacity = jnp.maximum(mass, (time_step / (gas.mach * room)) ** 2 * stiffness)
    admittance = PRESSURE_DAMPING * gas.mach * jnp.sqrt(capacity / mass)
    leaks = _least_nearby(admittance * jnp.abs(across), 1), _least_nearby(admittance * jnp.abs(around), grid.rings)
    faces = jnp.stack([across, around])
    return Cells(
        faces=wrap(grid, jnp.stack([faces.real, faces.imag, jnp.zeros(faces.shape)], axis=1)),
        damping=damping,
        pressure_damping=_fourth_difference(grid, weights, *leaks),
        inertia=jnp.stack([moving, moving, heat]),
        capacity=capacity,
        foresight=wrap(grid, jnp.maximum(0.5 - 1.5 * diffusion / mass, 0)),
    )

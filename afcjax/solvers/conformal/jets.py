"""Jets as the grid sees them: smoothed to what it resolves, with a force for the momentum that this loses.

A slot is often only one or two rays wide. Sampled as it is, its jet would depend on where it lies between them.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.mesh import Mesh
from afcjax.solvers.conformal.operators import angular, product
from afcjax.solvers.conformal.stencils import source_shares
from afcjax.solvers.surface import Slots, taps

_CUTOFF = 2.5
"""The filter is exp(-(k / cutoff)⁶), with k in radians a ray. It leaves 2% of the shortest wave that a grid holds."""


class Jets(struct.PyTreeNode):
    """Each at a peak velocity of one, on each node's piece of wall.

    The real part of a vector is along the outward normal, and the imaginary part counter-clockwise.
    """

    streamfunction: Float[Array, "jets rays"]
    """On the wall, less the part Q θ / 2π of the flow rate Q, which does not wrap around."""
    flow_rates: Float[Array, " jets"]
    velocity: Complex[Array, "jets rays"]
    """Integrated over the piece, so that its real part is the flow rate out of it."""
    lacking: Complex[Array, "jets rays"]
    """The momentum flux that the slot has and the smoothed jet has not. A scheme gives it to a jet that blows."""
    directions: Complex[Array, " jets"]

    @classmethod
    def of(cls, grid: Grid, mesh: Mesh, slots: Slots) -> "Jets":
        before = jax.vmap(lambda *samples: _share_before(grid, mesh, *samples))(*slots.samples())
        periodic = before - grid.theta[None] / (2 * np.pi)
        shares = product(periodic, angular(grid).difference.T) + source_shares(grid)[None]
        velocity = (slots.directions * slots.widths * (1 - slots.bulges / 3))[:, None] * shares
        carried = (velocity.real * velocity / jnp.abs(mesh.wall_steps)[None]).sum(axis=1)
        return cls(
            streamfunction=slots.flow_rates[:, None] * periodic,
            flow_rates=slots.flow_rates,
            velocity=velocity,
            lacking=(slots.flux(1) * slots.directions - carried)[:, None] * shares,
            directions=slots.directions,
        )


def _share_before(
    grid: Grid, mesh: Mesh, places: Float[Array, " samples"], weights: Float[Array, " samples"]
) -> Float[Array, " rays"]:
    """How much of one filtered jet lies between the first node and each, by a Fourier series in the ray's number."""
    rays = np.arange(grid.rays)
    # The filter leaves nothing of the waves beyond these.
    wavenumbers = 2 * np.pi / grid.rays * rays[1 : 2 * grid.rays // 3]
    centres = product(taps(mesh.wall, places), rays.astype(float))
    spectrum = product(weights, jnp.exp(-1j * centres[:, None] * wavenumbers[None]))
    integrals = np.expm1(1j * np.outer(wavenumbers, rays)) / (1j * wavenumbers[:, None])
    filtered = spectrum * np.exp(-((wavenumbers / _CUTOFF) ** 6))
    return (2 * product(filtered, integrals).real + rays) / grid.rays

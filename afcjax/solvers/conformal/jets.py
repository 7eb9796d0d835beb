"""Jets as the grid sees them."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.mesh import Mesh
from afcjax.solvers.surface import Slots, arc_length


class Jets(struct.PyTreeNode):
    """Each at a peak velocity of one."""

    stream: Float[Array, "jets rays"]
    """The flow that each has let out before a wall node: its streamfunction on the wall."""
    flow_rates: Float[Array, " jets"]
    shares: Float[Array, "jets rays"]
    """Of each jet among the wall's nodes, which keep its centre however narrow the slot."""
    slip: Float[Array, "jets rays"]
    """The counter-clockwise velocity, integrated over each node's piece of wall."""
    thrust: Complex[Array, " jets"]
    """The force of each jet's own momentum flux, which is the same whether it blows or sucks."""

    @classmethod
    def of(cls, grid: Grid, mesh: Mesh, slots: Slots) -> "Jets":
        stream = slots.flow_before(arc_length(mesh.wall))
        shares = slots.shares(mesh.wall)
        slip = (slots.directions.imag * slots.widths * (1 - slots.bulges / 3))[:, None] * shares
        return cls(stream, slots.flow_rates, shares, slip, jnp.asarray(slots.thrust(mesh.wall)))

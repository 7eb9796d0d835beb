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
    outflow: Float[Array, "jets rays"]
    """The same flow shared among the wall's nodes so that it keeps its centre, however narrow the slot."""
    thrust: Complex[Array, " jets"]
    """The force of each jet's own momentum flux, which is the same whether it blows or sucks."""

    @classmethod
    def of(cls, grid: Grid, mesh: Mesh, slots: Slots) -> "Jets":
        stream = slots.flow_before(arc_length(mesh.wall))
        outflow = slots.flow_rates[:, None] * slots.shares(mesh.wall)
        return cls(stream, outflow, jnp.asarray(slots.thrust(mesh.wall)))

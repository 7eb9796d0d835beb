"""Time steps of the vorticity equation."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from afcjax.flow.case import Case
from afcjax.flow.grid import Grid
from afcjax.flow.incompressible import poisson
from afcjax.flow.incompressible.transport import transport
from afcjax.flow.operators import OFFSETS, angular, band, product, radial
from afcjax.flow.solver import Solver


class Flow(struct.PyTreeNode):
    """Everything that the next time step depends on."""

    vorticity: Float[Array, "rays rings"]
    stream: Float[Array, "rays rings"]
    earlier_stream: Float[Array, "rays rings"]
    """The stream function one time step before."""
    wall_circulation: Float[Array, " rays"]
    """The circulation of each wall cell, any slip that its vorticity has yet to take up included."""
    circulation: Float[Array, ""]
    """Of the whole domain. Only what crosses the outer ring changes it."""
    jets: Float[Array, " jets"]
    """Peak velocities; positive blows."""


class WallBudget(struct.PyTreeNode):
    """Time means at the wall, from which pressure and forces follow."""

    shed: Float[Array, " rays"]
    """The circulation that leaves each piece of wall in unit time, which is minus the rise in total head along it."""
    vorticity: Float[Array, " rays"]


def wall_outflow(grid: Grid, case: Case, jets: Float[Array, " jets"]) -> Float[Array, " rays"]:
    """The flow rate out of each piece of wall."""
    return product(jets, product(case.jets.stream, angular(grid).difference.T))


def restart(grid: Grid, case: Case, vorticity: Float[Array, "rays rings"], circulation: Float[Array, ""]) -> Flow:
    """The flow with this vorticity and the jets off. Zeros give the moment after an impulsive start."""
    jets = jnp.zeros(len(case.jets.stream))
    stream, wall_circulation = _kinematics(grid, case, vorticity, circulation, jets)
    return Flow(vorticity, stream, stream, wall_circulation, circulation, jets)


def march(solver: Solver, case: Case, flow: Flow, jets: Float[Array, " jets"]) -> tuple[Flow, WallBudget]:
    """Run one interval while the jets ramp linearly to the given peak velocities."""
    areas, outflows = case.mesh.areas, wall_outflow(solver.grid, case, jnp.stack([flow.jets, jets]))

    def step(carry: tuple[Flow, Array], number: Array) -> tuple[tuple[Flow, Array], Array]:
        before, sent = carry
        after, loss = _step(solver, case, before, flow.jets + (jets - flow.jets) * (number / solver.steps))
        return (after, sent + loss), before.vorticity[:, 0]

    numbers = jnp.arange(1.0, solver.steps + 1)
    (end, sent), wall_vorticity = jax.lax.scan(step, (flow, jnp.zeros_like(areas)), numbers)
    # Circulation that a cell sent away and did not lose, for its added inertia, came out of the wall on its ray.
    unpaid = solver.time_step * sent + areas * (end.vorticity - flow.vorticity)
    gained = end.wall_circulation - flow.wall_circulation + solver.time_step * sent[:, 0] + unpaid[:, 1:-1].sum(1)
    ramp = (numbers[:, None] - 0.5) / solver.steps
    blown = (outflows[:1] * (1 - ramp) + outflows[1:] * ramp) * wall_vorticity
    return end.replace(jets=jets), WallBudget(gained / solver.interval + blown.mean(0), wall_vorticity.mean(0))


def _step(solver: Solver, case: Case, flow: Flow, jets: Array) -> tuple[Flow, Array]:
    grid, time_step, viscosity, areas = solver.grid, solver.time_step, 1 / case.reynolds, case.mesh.areas
    # Extrapolating to mid-step keeps second order with one Poisson solve a step.
    carrier = 1.5 * flow.stream - 0.5 * flow.earlier_stream
    vorticity, loss = transport(grid, flow.vorticity, carrier, areas, viscosity, time_step)
    circulation = flow.circulation + time_step * loss[:, -1].sum()
    stream, wall_circulation = _kinematics(grid, case, vorticity, circulation, jets)
    # No slip fixes the wall's vorticity. The stiffest cells approach that value instead of overshooting it.
    stiffness = viscosity * (radial(grid).stiffness[0, 0] * angular(grid).weights)
    slip = wall_circulation - areas[:, 0] * vorticity[:, 0]
    vorticity += (slip / jnp.maximum(areas[:, 0], time_step * stiffness))[:, None] * np.eye(1, grid.rings)
    return Flow(vorticity, stream, flow.stream, wall_circulation, circulation, jets), loss


def _kinematics(grid: Grid, case: Case, vorticity: Array, circulation: Array, jets: Array) -> tuple[Array, Array]:
    """The stream function, and the circulation that each wall cell must hold for the fluid not to slip."""
    xi, theta = radial(grid), angular(grid)
    wall = (jets[:, None] * case.jets.stream).sum(0)
    induced = poisson.solve(grid, case.mesh.areas * vorticity, wall)
    # The domain has a hole, so ψ is free by a multiple of ξ. Kelvin's theorem fixes it.
    far_slope = -sum(xi.stiffness[-1, ring] * induced[:, ring] for ring in (-3, -2))
    swirl = ((far_slope * theta.weights).sum() - circulation) / theta.weights.sum()
    wind = 2 * case.facing(grid).imag
    across = sum(xi.stiffness[0, ring] * induced[:, ring] for ring in range(3)) - wind - swirl
    along = sum(band(theta.stiffness, k) * (jnp.roll(wall, -k) - wall) for k in OFFSETS)
    stream = induced + wind[:, None] * np.sinh(grid.xi)[None] + swirl * grid.xi[None]
    return stream, across * theta.weights + along * xi.weights[0]

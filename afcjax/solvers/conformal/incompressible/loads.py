"""Wall pressure, shear and forces, as means over one interval of the solver."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from afcjax.solvers.body import mean_square
from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.grid import FAR_XI, Grid
from afcjax.solvers.conformal.incompressible.marching import WallBudget, jet_force, march
from afcjax.solvers.conformal.incompressible.stepping import Flow
from afcjax.solvers.conformal.incompressible.transport import wall_upwinding
from afcjax.solvers.conformal.operators import angular, product, radial
from afcjax.solvers.conformal.scheme import (
    QUARTER_CHORD,
    Loads,
    Scheme,
    pitching_moment,
    unresolved_stress,
    wall_velocity,
)

_ONSET_PECLET = 0.07
"""Of the wall's cell under suction, beyond which the boundary layer is taken to lie within it."""
_REACH = 1.5
"""The standard deviation, in rays, over which that suction is averaged: the layer stays thin beyond the slot."""


def _upstream_head(scheme: Scheme, case: Case, start: Flow, end: Flow) -> tuple[Array, Array]:
    """Weights over the rays that face upstream, and the mean total head on the wall under them.

    Radial momentum, H_ξ = -ψ_θt - ω ψ_ξ - ν ω_θ, is integrated in from the free stream, where H is 1/2. Upstream, the
    path crosses only a thin, nearly steady boundary layer and none of the coarsely resolved wake. A changing net
    flow rate adds a head that grows as log r, so the free stream is taken to be on the outer ring.
    """
    xi, theta = radial(scheme.grid), angular(scheme.grid)
    bearing = jnp.angle(-case.facing(scheme.grid))
    window = jnp.cos(2 * jnp.clip(bearing, -np.pi / 4, np.pi / 4)) ** 2
    window /= (window * theta.weights).sum()
    potential = (end.streamfunction - start.streamfunction) / scheme.interval
    potential += (start.vorticity + end.vorticity) / (2 * case.reynolds)
    lamb = sum(flow.vorticity * product(flow.streamfunction, xi.difference.T) for flow in (start, end)) / 2
    weights = window * theta.weights
    fall = product(product(window, theta.difference), product(potential, xi.weights)) + product(weights, lamb).sum()
    fall += product(end.jets - start.jets, case.jets.flow_rates) * (FAR_XI / (2 * np.pi * scheme.interval))
    return weights, 0.5 + fall


def _rise_along_wall(rises: Array) -> Array:
    """Sum what each node's piece of wall adds, up to the node itself, to fourth order."""
    return jnp.cumsum(rises) - rises / 2 - (jnp.roll(rises, -1) - jnp.roll(rises, 1)) / 24


def wall_head(scheme: Scheme, case: Case, start: Flow, end: Flow, budget: WallBudget) -> Float[Array, " rays"]:
    """The mean total head that the grid has on the wall, with what the force of a blowing jet adds to it."""
    head = _rise_along_wall(-budget.shed)
    weights, upstream_head = _upstream_head(scheme, case, start, end)
    return head + upstream_head - (weights * head).sum()


def _suction_layer(grid: Grid, case: Case, flow: Flow) -> Complex[Array, " rays"]:
    """The shear + i pressure that the grid misses where suction draws the whole boundary layer into the wall's cell."""
    xi = radial(grid)
    viscosity = 1 / case.reynolds
    velocity = wall_velocity(case, flow.jets)
    outflow = velocity.real / angular(grid).weights
    # Upwinding takes momentum from the fluid as viscosity does, and the wall receives it.
    shear = sum(
        wall_upwinding(k, viscosity * xi.stiffness[0, k], outflow * xi.difference[0, k])
        * (flow.vorticity[:, 0] - flow.vorticity[:, k])
        * grid.xi[k]
        for k in (1, 2)
    )
    # The cell carries its vorticity along the wall at the speed outside the layer, where half of that is right.
    carried = -flow.vorticity[:, 0] * sum(
        xi.difference[0, k] * (flow.streamfunction[:, k] - flow.streamfunction[:, 0]) for k in (1, 2)
    )
    exact = (flow.wall_circulation**2 - velocity.imag**2) / (2 * jnp.abs(case.mesh.wall_steps) ** 2)
    rays = np.arange(grid.rays)
    nearby = np.exp(-(((rays[:, None] - rays[None]) / _REACH) ** 2) / 2) / (_REACH * np.sqrt(2 * np.pi))
    peclet = jnp.maximum(-product(nearby, outflow), 0) * xi.weights[0] * case.reynolds
    return shear + 1j * (carried - exact) * peclet**2 / (peclet**2 + _ONSET_PECLET**2)


def advance(scheme: Scheme, case: Case, flow: Flow, jets: Array) -> tuple[Flow, Loads]:
    end, budget = march(scheme, case, flow, jets)
    wall_steps = case.mesh.wall_steps
    velocities = wall_velocity(case, jnp.stack([flow.jets, jets])) / jnp.abs(wall_steps)[None]
    dynamic = (mean_square(*velocities.real) + mean_square(*velocities.imag)) / 2
    # Shear + i pressure, but for the total head. That holds the jets' normal force already.
    stress = budget.vorticity / case.reynolds - 1j * dynamic
    stress += (_suction_layer(scheme.grid, case, flow) + _suction_layer(scheme.grid, case, end)) / 2
    stress += unresolved_stress(case, flow.jets, jets, 1j * jet_force(case).imag)
    # The head's share of the force and of the moment is integrated by parts.
    force = 2 * case.to_wind_axes * (1j * (case.mesh.wall - 0.5) * budget.shed + stress * wall_steps).sum()
    head_moment = -(jnp.abs(case.mesh.wall - QUARTER_CHORD) ** 2 * budget.shed).sum()
    return end, Loads(
        cl=force.imag,
        cd=force.real,
        cm=pitching_moment(case, stress * wall_steps) + head_moment,
        wall_pressure=2 * (wall_head(scheme, case, flow, end, budget) + stress.imag),
        wall_shear=2 * stress.real,
    )

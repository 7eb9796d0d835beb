"""Wall pressure and forces, as means over one interval of the solver."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from afcjax.batching import in_turn
from afcjax.flow.incompressible import Case, Flow, Solver, wall_outflow
from afcjax.flow.operators import angular, radial
from afcjax.flow.poisson import product


class Loads(struct.PyTreeNode):
    """Force coefficients in wind axes, and the static pressure coefficient against the free stream."""

    cl: Float[Array, ""]
    cd: Float[Array, ""]
    jet_cl: Float[Array, ""]
    """From the jets' own momentum flux, which `cl` and `cd` (surface stress) leave out."""
    jet_cd: Float[Array, ""]
    wall_pressure: Float[Array, " rays"]


def _mean_square(start: Array, end: Array) -> Array:
    """The time mean of the square of a linear ramp."""
    return (start**2 + start * end + end**2) / 3


def jet_thrust(case: Case, start: Array, end: Array) -> Array:
    """The mean Cd + i Cl of the jets' own momentum flux, while they ramp between these peak velocities."""
    return 2 * case.to_wind_axes * (_mean_square(start, end) * case.jets.thrust).sum()


def _upstream_head(solver: Solver, case: Case, start: Flow, end: Flow) -> tuple[Array, Array]:
    """Weights over the rays that face the wind, and the mean total head on the wall under them.

    Radial momentum, H_ξ = -ψ_θt - ω ψ_ξ - ν ω_θ, is integrated in from the free stream, where H is 1/2. Upstream, the
    path crosses only a thin, nearly steady boundary layer and none of the coarsely resolved wake.
    """
    xi, theta = radial(solver.grid), angular(solver.grid)
    off_wind = jnp.angle(-case.facing(solver.grid))
    window = jnp.cos(2 * jnp.clip(off_wind, -np.pi / 4, np.pi / 4)) ** 2
    window /= (window * theta.weights).sum()
    potential = (end.stream - start.stream) / solver.interval + (start.vorticity + end.vorticity) / (2 * case.reynolds)
    lamb = sum(flow.vorticity * product(flow.stream, xi.difference.T) for flow in (start, end)) / 2
    weights = window * theta.weights
    fall = product(product(window, theta.difference), product(potential, xi.weights)) + product(weights, lamb).sum()
    return weights, 0.5 + fall


def _rise_along_wall(rises: Array) -> Array:
    """Sum what each node's piece of wall adds, up to the node itself, to fourth order."""
    return jnp.cumsum(rises) - rises / 2 - (jnp.roll(rises, -1) - jnp.roll(rises, 1)) / 24


def advance(solver: Solver, case: Case, flow: Flow, jets: Float[Array, " jets"]) -> tuple[Flow, Loads]:
    """Run one interval while the jets ramp to these peak velocities, whose flow rates must sum to zero."""
    return in_turn(partial(_advance, solver))(case, flow, jets)


def _advance(solver: Solver, case: Case, flow: Flow, jets: Array) -> tuple[Flow, Loads]:
    end, budget = solver.march(case, flow, jets)
    wall_steps = case.mesh.wall_steps
    blowing = wall_outflow(solver.grid, case, jnp.stack([flow.jets, jets])) / jnp.abs(wall_steps)[None]
    dynamic = _mean_square(*blowing) / 2
    head = _rise_along_wall(-budget.shed)
    weights, upstream_head = _upstream_head(solver, case, flow, end)
    head += upstream_head - (weights * head).sum()
    stress = (budget.vorticity / case.reynolds - 1j * dynamic) * wall_steps
    force = 2 * case.to_wind_axes * (1j * (case.mesh.wall - 0.5) * budget.shed + stress).sum()
    thrust = jet_thrust(case, flow.jets, jets)
    return end, Loads(force.imag, force.real, thrust.imag, thrust.real, 2 * (head - dynamic))

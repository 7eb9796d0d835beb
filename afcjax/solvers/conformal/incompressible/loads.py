"""Wall pressure and forces, as means over one interval of the solver."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.incompressible.marching import Flow, march, wall_outflow
from afcjax.solvers.conformal.operators import angular, product, radial
from afcjax.solvers.conformal.scheme import Loads, Scheme, jet_thrust, mean_square


def _upstream_head(scheme: Scheme, case: Case, start: Flow, end: Flow) -> tuple[Array, Array]:
    """Weights over the rays that face the wind, and the mean total head on the wall under them.

    Radial momentum, H_ξ = -ψ_θt - ω ψ_ξ - ν ω_θ, is integrated in from the free stream, where H is 1/2. Upstream, the
    path crosses only a thin, nearly steady boundary layer and none of the coarsely resolved wake.
    """
    xi, theta = radial(scheme.grid), angular(scheme.grid)
    off_wind = jnp.angle(-case.facing(scheme.grid))
    window = jnp.cos(2 * jnp.clip(off_wind, -np.pi / 4, np.pi / 4)) ** 2
    window /= (window * theta.weights).sum()
    potential = (end.stream - start.stream) / scheme.interval + (start.vorticity + end.vorticity) / (2 * case.reynolds)
    lamb = sum(flow.vorticity * product(flow.stream, xi.difference.T) for flow in (start, end)) / 2
    weights = window * theta.weights
    fall = product(product(window, theta.difference), product(potential, xi.weights)) + product(weights, lamb).sum()
    return weights, 0.5 + fall


def _rise_along_wall(rises: Array) -> Array:
    """Sum what each node's piece of wall adds, up to the node itself, to fourth order."""
    return jnp.cumsum(rises) - rises / 2 - (jnp.roll(rises, -1) - jnp.roll(rises, 1)) / 24


def advance(scheme: Scheme, case: Case, flow: Flow, jets: Array) -> tuple[Flow, Loads]:
    end, budget = march(scheme, case, flow, jets)
    wall_steps = case.mesh.wall_steps
    blowing = wall_outflow(scheme.grid, case, jnp.stack([flow.jets, jets])) / jnp.abs(wall_steps)[None]
    dynamic = mean_square(*blowing) / 2
    head = _rise_along_wall(-budget.shed)
    weights, upstream_head = _upstream_head(scheme, case, flow, end)
    head += upstream_head - (weights * head).sum()
    stress = (budget.vorticity / case.reynolds - 1j * dynamic) * wall_steps
    force = 2 * case.to_wind_axes * (1j * (case.mesh.wall - 0.5) * budget.shed + stress).sum()
    thrust = jet_thrust(case, flow.jets, jets)
    return end, Loads(force.imag, force.real, thrust.imag, thrust.real, 2 * (head - dynamic))

"""Wall pressure and forces, as means over one interval of the solver."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.grid import FAR_XI
from afcjax.solvers.conformal.incompressible.marching import Flow, march, wall_outflow
from afcjax.solvers.conformal.operators import angular, product, radial
from afcjax.solvers.conformal.scheme import QUARTER_CHORD, Loads, Scheme, jet_thrust, mean_square, pitching_moment


def _upstream_head(scheme: Scheme, case: Case, start: Flow, end: Flow) -> tuple[Array, Array]:
    """Weights over the rays that face the wind, and the mean total head on the wall under them.

    Radial momentum, H_ξ = -ψ_θt - ω ψ_ξ - ν ω_θ, is integrated in from the free stream, where H is 1/2. Upstream, the
    path crosses only a thin, nearly steady boundary layer and none of the coarsely resolved wake. A changing net
    flow rate adds a head that grows as log r, so the free stream is taken to be on the outer ring.
    """
    xi, theta = radial(scheme.grid), angular(scheme.grid)
    off_wind = jnp.angle(-case.facing(scheme.grid))
    window = jnp.cos(2 * jnp.clip(off_wind, -np.pi / 4, np.pi / 4)) ** 2
    window /= (window * theta.weights).sum()
    potential = (end.stream - start.stream) / scheme.interval + (start.vorticity + end.vorticity) / (2 * case.reynolds)
    lamb = sum(flow.vorticity * product(flow.stream, xi.difference.T) for flow in (start, end)) / 2
    weights = window * theta.weights
    fall = product(product(window, theta.difference), product(potential, xi.weights)) + product(weights, lamb).sum()
    fall += product(end.jets - start.jets, case.jets.flow_rates) * (FAR_XI / (2 * np.pi * scheme.interval))
    return weights, 0.5 + fall


def _rise_along_wall(rises: Array) -> Array:
    """Sum what each node's piece of wall adds, up to the node itself, to fourth order."""
    return jnp.cumsum(rises) - rises / 2 - (jnp.roll(rises, -1) - jnp.roll(rises, 1)) / 24


def advance(scheme: Scheme, case: Case, flow: Flow, jets: Array) -> tuple[Flow, Loads]:
    end, budget = march(scheme, case, flow, jets)
    wall_steps = case.mesh.wall_steps
    ends = jnp.stack([flow.jets, jets])
    squares = mean_square(*wall_outflow(scheme.grid, case, ends)) + mean_square(*product(ends, case.jets.slip))
    dynamic = squares / (2 * jnp.abs(wall_steps) ** 2)
    head = _rise_along_wall(-budget.shed)
    weights, upstream_head = _upstream_head(scheme, case, flow, end)
    head += upstream_head - (weights * head).sum()
    shear = budget.vorticity / case.reynolds
    stress = (shear - 1j * dynamic) * wall_steps
    # The head's share of the force and of the moment is integrated by parts.
    force = 2 * case.to_wind_axes * (1j * (case.mesh.wall - 0.5) * budget.shed + stress).sum()
    cm = pitching_moment(case, stress) - (jnp.abs(case.mesh.wall - QUARTER_CHORD) ** 2 * budget.shed).sum()
    thrust = jet_thrust(case, flow.jets, jets)
    return end, Loads(force.imag, force.real, cm, thrust.imag, thrust.real, 2 * (head - dynamic), 2 * shear)

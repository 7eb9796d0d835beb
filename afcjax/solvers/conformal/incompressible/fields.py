"""Velocity and pressure throughout the flow."""

from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from afcjax.batching import in_turn
from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.incompressible import poisson
from afcjax.solvers.conformal.incompressible.loads import wall_head
from afcjax.solvers.conformal.incompressible.marching import march
from afcjax.solvers.conformal.incompressible.stepping import Flow
from afcjax.solvers.conformal.operators import angular, product, radial
from afcjax.solvers.conformal.scheme import Fields, Scheme, wall_velocity


def _gradient(grid: Grid, case: Case, flow: Flow) -> tuple[Array, Array]:
    """ψ_ξ and ψ_θ. The free stream's share is differentiated exactly, since the outer rings are too sparse for it."""
    free_stream = 2 * case.facing(grid)[:, None]
    xi = grid.xi[None]
    induced = flow.streamfunction - free_stream.imag * np.sinh(xi)
    # The solver's wall closure is accurate in sums, but not ring by ring as a polynomial fit is.
    derivative = radial(grid).derivative
    powers = np.vander(grid.xi[:5] / grid.xi[1], increasing=True)
    derivative[:3, :5] = (powers[:3, :-1] * np.arange(1, 5)[None]) @ np.linalg.inv(powers)[1:] / grid.xi[1]
    psi_xi = product(induced, derivative.T) + free_stream.imag * np.cosh(xi)
    psi_xi = psi_xi.at[:, 0].set(-wall_velocity(case, flow.jets).imag / angular(grid).weights)
    source = product(flow.jets, case.jets.flow_rates) / (2 * np.pi)
    return psi_xi, product(angular(grid).derivative, induced) + free_stream.real * np.sinh(xi) + source


def _present_wall_head(scheme: Scheme, case: Case, flow: Flow, jet_rates: Array) -> Float[Array, " rays"]:
    one_step = replace(scheme, interval=scheme.time_step, steps=1)
    return wall_head(one_step, case, flow, *march(one_step, case, flow, flow.jets + scheme.time_step * jet_rates))


def velocity(grid: Grid, case: Case, flow: Flow) -> Complex[Array, "rays rings"]:
    """u + iv at the nodes."""
    psi_xi, psi_theta = _gradient(grid, case, flow)
    return jnp.conj((psi_theta + 1j * psi_xi) / case.mesh.metric)


def on_nodes(scheme: Scheme, case: Case, flow: Flow, jet_rates: Float[Array, " jets"]) -> Fields:
    """The flow on the nodes. Pressure depends on how fast the jets' peak velocities are changing.

    Total head obeys ΔH = -∇·(ω ∇ψ), between its value on the wall, taken over one further time step, and the free
    stream's.
    """
    grid = scheme.grid
    xi, theta = radial(grid), angular(grid)
    on_wall = in_turn(partial(_present_wall_head, scheme))(case, flow, jet_rates)
    speed = velocity(grid, case, flow)
    psi_xi, psi_theta = _gradient(grid, case, flow)
    # The source acts through its sum over the boundary layer, which must be the one that set the wall's head.
    psi_xi = psi_xi.at[:, :3].set(product(flow.streamfunction, xi.derivative[:3].T))
    source = -product(flow.vorticity * psi_xi * theta.weights[:, None], xi.difference)
    source -= product(theta.difference.T, flow.vorticity * psi_theta * xi.weights[None])
    # Twice the head, less the free stream's, so that it is a pressure coefficient and vanishes far away.
    dynamic = speed.real**2 + speed.imag**2 - 1
    head = poisson.diagonalized(grid)(2 * source, 2 * on_wall - 1)
    return Fields(speed.real, speed.imag, head - dynamic, flow.vorticity, jnp.ones(grid.shape))

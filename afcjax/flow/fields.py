"""Velocity and pressure throughout the flow, and reading them at any point."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float, Int

from afcjax.flow import poisson
from afcjax.flow.grid import Grid
from afcjax.flow.incompressible import Case, Flow, Solver
from afcjax.flow.loads import advance
from afcjax.flow.operators import angular, radial
from afcjax.flow.poisson import product

# The wall's nodes are joined by straight lines, which the true wall may pass slightly inside of.
_WALL_TOLERANCE = 0.25


class Fields(struct.PyTreeNode):
    """Values at one instant, in body axes: on the grid's nodes, or at the points that they were read at."""

    u: Array
    v: Array
    pressure: Array
    """The static pressure coefficient against the free stream."""
    vorticity: Array


def _gradient(grid: Grid, case: Case, flow: Flow) -> tuple[Array, Array]:
    """ψ_ξ and ψ_θ. The wind's share is differentiated exactly, since the outer rings are too sparse for it."""
    wind, xi = 2 * case.facing(grid)[:, None], grid.xi[None]
    induced = flow.stream - wind.imag * np.sinh(xi)
    # The solver's wall closure is accurate in sums, but not ring by ring as a polynomial fit is.
    derivative, powers = radial(grid).derivative, np.vander(grid.xi[:5] / grid.xi[1], increasing=True)
    derivative[:3, :5] = (powers[:3, :-1] * np.arange(1, 5)[None]) @ np.linalg.inv(powers)[1:] / grid.xi[1]
    outward = (product(induced, derivative.T) + wind.imag * np.cosh(xi)).at[:, 0].set(0)
    return outward, product(angular(grid).derivative, induced) + wind.real * np.sinh(xi)


def velocity(grid: Grid, case: Case, flow: Flow) -> Complex[Array, "rays rings"]:
    """u + iv at the nodes."""
    psi_xi, psi_theta = _gradient(grid, case, flow)
    return jnp.conj((psi_theta + 1j * psi_xi) / case.mesh.metric)


def fields(solver: Solver, case: Case, flow: Flow, jet_rates: Float[Array, " jets"]) -> Fields:
    """The flow on the nodes. Pressure depends on how fast the jets' peak velocities are changing.

    Total head obeys ΔH = -∇·(ω ∇ψ), between its value on the wall, taken over one further time step, and the free
    stream's.
    """
    grid, xi, theta = solver.grid, radial(solver.grid), angular(solver.grid)
    one_step = replace(solver, interval=solver.time_step, steps=1)
    wall_pressure = advance(one_step, case, flow, flow.jets + solver.time_step * jet_rates)[1].wall_pressure
    speed = velocity(grid, case, flow)
    psi_xi, psi_theta = _gradient(grid, case, flow)
    # The source acts through its sum over the boundary layer, which must be the one that set the wall's head.
    psi_xi = psi_xi.at[:, :3].set(product(flow.stream, xi.derivative[:3].T))
    source = -product(flow.vorticity * psi_xi * theta.weights[:, None], xi.difference)
    source -= product(theta.difference.T, flow.vorticity * psi_theta * xi.weights[None])
    # Twice the head, less the free stream's, so that it is a pressure coefficient and vanishes far away.
    dynamic = speed.real**2 + speed.imag**2 - 1
    head = poisson.solve(grid, 2 * source, wall_pressure + dynamic[:, 0])
    return Fields(speed.real, speed.imag, head - dynamic, flow.vorticity)


class Probes(struct.PyTreeNode):
    """Points in the flow, each as three nodes and their weights. A point outside the flow has NaN weights."""

    corners: Int[Array, "points 3"]
    weights: Float[Array, "points 3"]

    @classmethod
    def at(cls, nodes: Complex[Array, "rays rings"], points: Float[Array, "points 2"]) -> "Probes":
        index = np.arange(nodes.size).reshape(nodes.shape)
        here, ahead = index, np.roll(index, -1, axis=0)
        inner = np.stack([here[:, :-1], here[:, 1:], ahead[:, :-1]], axis=-1)
        outer = np.stack([ahead[:, 1:], ahead[:, :-1], here[:, 1:]], axis=-1)
        triangles = jnp.asarray(np.concatenate([inner, outer]).reshape(-1, 3))
        vertices = nodes.ravel()[triangles]

        def locate(point: Array) -> Probes:
            arms = vertices - (point[0] + 1j * point[1])
            opposite = jnp.roll(vertices, -2, axis=1) - jnp.roll(vertices, -1, axis=1)
            areas = (jnp.conj(jnp.roll(arms, -1, axis=1)) * opposite).imag
            weights = areas / areas.sum(axis=1, keepdims=True)
            best = jnp.argmax(weights.min(axis=1))
            return cls(triangles[best], jnp.where(weights[best].min() > -_WALL_TOLERANCE, weights[best], jnp.nan))

        return jax.lax.map(locate, points)

    def read(self, field: Array) -> Array:
        return (field.ravel()[self.corners] * self.weights).sum(axis=-1)

"""Laminar subsonic flow of an ideal gas past one body: mass, momentum and energy, in conservation form.

docs/solver.md gives the method.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax.solvers.conformal.case import Case, Gas
from afcjax.solvers.conformal.compressible import equations
from afcjax.solvers.conformal.compressible.cells import Cells, cells_of
from afcjax.solvers.conformal.compressible.equations import Sources, Sweep
from afcjax.solvers.conformal.scheme import (
    Fields,
    Loads,
    Scheme,
    from_eddy,
    mean_square_blowing,
    pitching_moment,
    unresolved_stress,
    wall_velocity,
)
from afcjax.solvers.conformal.stencils import neighbours, on_ring, wrap

_MOST_STEPS_A_ROUND = 12
"""The slow terms, the far field and the forces are worked out once a round."""
_NORMAL_GAIN = 3.0
"""Pressure and damping take up most of a normal force beside the wall. This is fitted to resolved, slow flows."""


class Flow(struct.PyTreeNode):
    """Everything that the next time step depends on: the fields of a `Sweep`, and the jets."""

    density: Float[Array, " nodes"]
    conserved: Float[Array, "3 nodes"]
    change: Float[Array, "3 nodes"]
    jets: Float[Array, " jets"]


def _gas(case: Case) -> Gas:
    if case.gas is None:
        raise ValueError("the compressible solver needs a case with a gas")
    return case.gas


def _jet_force(case: Case) -> Complex[Array, "jets rays"]:
    """On the first ring, while each jet blows at a peak velocity of one."""
    return _NORMAL_GAIN * case.jets.lacking.real + 1j * case.jets.lacking.imag


class Compressible(Scheme):
    """A jet's velocity is its mass flux over the free stream's density. Negative density or pressure gives NaN Cl."""

    def steps_from(self, least: int) -> int:
        rounds = -(-least // _MOST_STEPS_A_ROUND)
        return rounds * -(-least // rounds)

    def coefficients(self, case: Case) -> Cells:
        return cells_of(self.grid, self.time_step, case, _gas(case))

    def start(self, case: Case) -> Flow:
        # A streamfunction that eases off toward the wall spares the gas the blast of an impulsive start.
        xi = self.grid.xi[None]
        free_stream = 2 * case.facing(self.grid)[:, None]
        easing = -np.expm1(-(xi**2))
        psi_xi = free_stream.imag * (np.cosh(xi) * easing + 2 * xi * np.sinh(xi) * (1 - easing))
        psi_theta = free_stream.real * (np.sinh(xi) * easing)
        arm = from_eddy(case)
        eddy = 1j * arm * easing * jnp.exp(-3 * jnp.abs(arm) ** 2)
        velocity = (jnp.conj((psi_theta + 1j * psi_xi) / case.mesh.metric) + eddy).ravel()
        conserved = jnp.stack([velocity.real, velocity.imag, (jnp.abs(velocity) ** 2 - 1) / 2])
        return Flow(
            jnp.zeros(velocity.size), conserved, jnp.zeros(conserved.shape), jnp.zeros_like(case.jets.flow_rates)
        )

    def _sweep(self, case: Case, cells: Cells, flow: Flow) -> Sweep:
        density = wrap(self.grid, flow.density)
        conserved = wrap(self.grid, flow.conserved)
        state = density, conserved, flow.change, *equations.thermodynamics(_gas(case), density, conserved)
        return Sweep(*state, jnp.zeros_like(cells.faces[:, 0]), flow.density, jnp.zeros_like(cells.faces))

    def _on_grid(self, wrapped: Array) -> Array:
        return neighbours(self.grid, wrapped)(0).reshape(*wrapped.shape[:-1], *self.grid.shape)

    def _on_ring(self, ring: int, vectors: Array) -> Float[Array, "3 nodes"]:
        """A source of momentum on one ring, from complex numbers."""
        return on_ring(self.grid, ring, jnp.stack([vectors.real, vectors.imag, jnp.zeros(vectors.shape)]))

    def _jets(self, case: Case, cells: Cells, flow: Flow, jets: Array) -> tuple[Array, Array]:
        """How much the wall's momentum must change, and the mean force that the jets put on the first ring."""
        faces = self._wall_faces(cells)
        now = (flow.conserved + flow.change)[:, :: self.grid.rings]
        force = (mean_square_blowing(flow.jets, jets)[:, None] * _jet_force(case)).sum(axis=0)
        return wall_velocity(case, jets) / jnp.conj(faces) - (now[0] + 1j * now[1]), force * faces / jnp.abs(faces)

    def _wall_faces(self, cells: Cells) -> Complex[Array, " rays"]:
        """The outward area vector of each node's piece of wall."""
        x, y, _ = self._on_grid(cells.faces[0])[..., 0]
        return x + 1j * y

    def _wall_forces(self, cells: Cells, sweep: Sweep, sources: Array) -> Complex[Array, " rays"]:
        """The stress on the wall is what the fluid's momentum loses there, less what the jets carry through it."""
        grid = self.grid
        pressure_flux = sweep.flux[0] - sweep.mass_flux[:1] * sweep.carried
        lost = equations.losses(grid, cells, sweep.flux, sweep.carried) + sources + neighbours(grid, pressure_flux)(0)
        x, y, _ = lost[:, :: grid.rings]
        return -(x + 1j * y)

    def _advance(self, case: Case, flow: Flow, jets: Array) -> tuple[Flow, Loads]:
        grid = self.grid
        gas = _gas(case)
        cells = case.coefficients
        steps = max(count for count in range(1, _MOST_STEPS_A_ROUND + 1) if self.steps % count == 0)
        rounds = self.steps // steps
        responses = self.time_step / cells.capacity, self.time_step / cells.inertia
        ramp, jet_force = self._jets(case, cells, flow, jets)
        driving = self._on_ring(0, ramp / self.steps) + responses[1] * self._on_ring(1, jet_force)

        def round_(carry: tuple[Sweep, Array], _: None) -> tuple[tuple[Sweep, Array], Array]:
            sweep, summed = carry
            slow = equations.compression_and_heat(grid, cells, case, gas, sweep.carried)
            far = equations.far_field(grid, cells, case, gas, sweep)
            drift = Sources(responses[0] * far.mass, responses[1] * (slow + far.conserved) - driving)
            step = partial(equations.step, grid, cells, gas, responses, drift)
            sweep = jax.lax.fori_loop(0, steps, lambda _, sweep: step(sweep), sweep)
            summed += jnp.concatenate([2 * sweep.pressure[None], sweep.carried[:2]])
            return (sweep, summed), self._wall_forces(cells, sweep, slow)

        first = self._sweep(case, cells, flow)
        (last, summed), forces = jax.lax.scan(round_, (first, jnp.zeros_like(first.carried)), length=rounds)
        # Reading `drained` here also keeps it in the loop's carry.
        valid = (last.density.min() > -1) & (last.pressure.min() > -gas.pressure) & jnp.isfinite(last.drained).all()
        unresolved = unresolved_stress(case, flow.jets, jets, _jet_force(case))
        stress = forces.mean(0) - case.mesh.areas[:, 0] * ramp / self.interval + unresolved * case.mesh.wall_steps
        force = 2 * case.to_wind_axes * stress.sum() * jnp.where(valid, 1, jnp.nan)
        cm = pitching_moment(case, stress)
        shear = 2 * (stress / self._wall_faces(cells)).imag
        field = self._on_grid(summed) / rounds
        after = Flow(neighbours(grid, last.density)(0), neighbours(grid, last.conserved)(0), last.change, jets)
        return after, Loads(force.imag, force.real, cm, field[0, :, 0] + 2 * unresolved.imag, shear, field)

    def vorticity(self, case: Case, flow: Flow) -> Array:
        return self.fields(case, flow, flow.jets).vorticity

    def fields(self, case: Case, flow: Flow, jet_rates: Array) -> Fields:
        cells = case.coefficients
        sweep = self._sweep(case, cells, flow)
        u, v, _ = sweep.carried
        circulation = equations.outflow(self.grid, equations.through(cells, jnp.stack([v, -u])))
        u, v, pressure, density = map(self._on_grid, (u, v, 2 * sweep.pressure, 1 + sweep.density))
        return Fields(u, v, pressure, circulation.reshape(self.grid.shape) / case.mesh.areas, density)

"""Laminar incompressible flow past one body, as vorticity and streamfunction on a conformal grid.

    h² ω_t + ψ_θ ω_ξ - ψ_ξ ω_θ = ν Δω,      Δψ = -h² ω,      h = |dz/dw|

docs/solver.md gives the method.
"""

import jax.numpy as jnp
from jaxtyping import Array

from afcjax.solvers.conformal.case import Case
from afcjax.solvers.conformal.incompressible import fields, loads, marching
from afcjax.solvers.conformal.incompressible.stepping import Flow
from afcjax.solvers.conformal.scheme import Fields, Loads, Scheme, from_eddy


class Incompressible(Scheme):
    """Whatever its jets blow or suck in all passes through the outer ring."""

    def _advance(self, case: Case, flow: Flow, jets: Array) -> tuple[Flow, Loads]:
        return loads.advance(self, case, flow, jets)

    def start(self, case: Case) -> Flow:
        return self.resumed(case, (jnp.exp(-10 * jnp.abs(from_eddy(case)) ** 2).at[:, 0].set(0), jnp.zeros(())))

    def stored(self, flow: Flow) -> tuple[Array, Array]:
        return flow.vorticity, flow.circulation

    def resumed(self, case: Case, stored: tuple[Array, Array]) -> Flow:
        return marching.restart(self.grid, case, *stored)

    def vorticity(self, case: Case, flow: Flow) -> Array:
        return flow.vorticity

    def fields(self, case: Case, flow: Flow, jet_rates: Array) -> Fields:
        return fields.on_nodes(self, case, flow, jet_rates)

"""The conformal schemes as a `Solver`: a section or a cylinder in a free stream."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from afcjax import geometry
from afcjax.snapshot import Snapshot, ring_cells
from afcjax.solvers import body
from afcjax.solvers.body import Instruments, Openings, Sites
from afcjax.solvers.conformal.case import Case, Gas
from afcjax.solvers.conformal.compressible import Compressible
from afcjax.solvers.conformal.jets import Jets
from afcjax.solvers.conformal.mesh import Mesh
from afcjax.solvers.conformal.probes import Probes
from afcjax.solvers.conformal.resolutions import Band
from afcjax.solvers.conformal.scheme import Scheme
from afcjax.solvers.protocol import Fields, Inputs, Outputs, Requirements, Solver, Starts

START_STATES = 16
_AIR = {"mach": 0.2, "gamma": 1.4, "prandtl": 0.72}
_GAS_RANGES = {"gamma": (1.05, 1.67), "prandtl": (0.6, 1.0)}


class BodyCase(NamedTuple):
    flow: Case
    instruments: Instruments
    probes: Probes | None


class Solution(NamedTuple):
    flow: Any
    jet_rates: Float[Array, " jets"]
    """How fast the jets were changing over the last interval, which the pressure field depends on."""


@final
@dataclass(frozen=True, kw_only=True)
class ConformalSolver(Solver):
    """Laminar flow past one body, incompressible or compressible.

    Attributes:
        band: The scheme, and what its grid and time step were chosen for.
        resolution: The name under which the band was chosen.
        development_steps: For how many intervals the uncontrolled flow runs before any episode.
        start_spacing: Intervals between the stored start states, which should span a shedding period or more.
        is_cylinder: Otherwise the body is the section that is given as `airfoil`.
        averages_probes: Probes give their mean over an action's last interval. Only the compressible scheme can.
    """

    band: Band
    resolution: str
    development_steps: int
    start_spacing: int
    is_cylinder: bool = False
    averages_probes: bool = False

    reported = body.REPORTED
    averaged = body.AVERAGED

    @property
    def scheme(self) -> Scheme:
        return self.band.solver

    @property
    def interval(self) -> float:  # type: ignore[override]
        return self.scheme.interval

    @property
    def is_compressible(self) -> bool:
        return isinstance(self.scheme, Compressible)

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        flow = {"alpha": 0.0, "reynolds": 100.0} | (_AIR if self.is_compressible else dict.fromkeys(_AIR))
        if self.is_cylinder:
            if "airfoil" in given:
                raise ValueError("this problem's body is a cylinder, so it takes no airfoil")
            return flow | {"mesh": Mesh.of_cylinder(self.scheme.grid)}
        foil = geometry.load(given.get("airfoil", "NACA0012"))
        mesh = Mesh.of(geometry.conformal_map(foil), self.scheme.grid)
        return flow | {"mesh": mesh, "thickness": foil.thickness, "camber": foil.camber}

    def requirements(self, params: Any, gains: Array) -> Requirements:
        band = self.band
        if params.mesh.nodes.shape != self.scheme.grid.shape:
            raise ValueError("params must be one task on this environment's grid; use vmap for a batch")
        if (params.mach is None) == self.is_compressible:
            raise ValueError("mach must be given to make, which then chooses the compressible solver")
        requirements = {
            f"reynolds must lie between {band.low:g} and {band.high:g} for this environment's grid; "
            "call make for another": (band.low <= params.reynolds) & (params.reynolds <= band.high),
            f"alpha must lie between -{band.steepest:g} and {band.steepest:g} degrees on this grid": (
                jnp.abs(params.alpha) <= band.steepest
            ),
            **band.in_stall(params.reynolds, params.alpha),
        }
        if self.is_compressible:
            for name, (low, high) in {"mach": (0.05, band.fastest), **_GAS_RANGES}.items():
                is_within = (low <= getattr(params, name)) & (getattr(params, name) <= high)
                requirements[f"{name} must lie between {low:g} and {high:g} on this grid"] = is_within
            requirements["the jets' speed times mach must not exceed 0.5"] = gains * params.mach <= 0.5001
        return requirements

    def stamp(self, params: Any) -> list[Array]:
        return [params.alpha, params.reynolds, *(gas_of(params) or ()), params.mesh.wall.real, params.mesh.wall.imag]

    def case(self, params: Any, actuators: Openings, sensors: Sites) -> BodyCase:
        mesh = params.mesh
        instruments = Instruments.of(mesh.wall, params.alpha, actuators, sensors)
        jets = Jets.of(self.scheme.grid, mesh, instruments.slots)
        flow = Case(mesh, jets, params.alpha, params.reynolds, gas_of(params))
        probes = None if sensors.points is None else Probes.at(mesh.nodes, sensors.points)
        return BodyCase(flow.replace(coefficients=self.scheme.coefficients(flow)), instruments, probes)

    def develop(self, case: BodyCase, skip: Array) -> Starts:
        scheme = self.scheme
        rounds = self.development_steps // self.start_spacing
        count = min(START_STATES, rounds)
        start = scheme.start(case.flow)
        rest = Inputs(start.jets, start.jets, skip, jnp.zeros((), int))

        def interval(state: Solution, _: None) -> tuple[Solution, Outputs]:
            return self.advance(case, state, rest, jnp.zeros(()))

        def round_(carry: tuple[Solution, Any], number: Array) -> tuple[tuple[Solution, Any], tuple[Outputs, Outputs]]:
            state, history = jax.lax.scan(interval, carry[0], length=self.start_spacing)
            row = jnp.maximum(number - (rounds - count), 0)
            kept = jax.tree.map(lambda rows, leaf: rows.at[row].set(leaf), carry[1], scheme.stored(state.flow))
            last = jax.tree.map(lambda leaf: leaf[-1], history)
            means = {name: history[name].mean() for name in self.averaged} | {"valid": history["valid"].all()}
            return (state, kept), (last | self.sample(case, state, last), means)

        empty = jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape)), scheme.stored(start))
        first = Solution(start, start.jets)
        if not rounds:
            return self._undeveloped(case, first, rest)
        (_, kept), (outputs, means) = jax.lax.scan(round_, (first, empty), jnp.arange(rounds))
        recent = jax.tree.map(lambda leaf: leaf[-4 * count :], means)
        return Starts(kept, jax.tree.map(lambda leaf: leaf[-count:], outputs), body.settled_means(recent))

    def _undeveloped(self, case: BodyCase, start: Solution, rest: Inputs) -> Starts:
        """One start, at the moment when the free stream is switched on. Its outputs are zero."""

        def outputs() -> Outputs:
            state, last = self.advance(case, start, rest, jnp.zeros(()))
            return last | self.sample(case, state, last)

        zeros = jax.tree.map(lambda leaf: jnp.zeros((1, *leaf.shape), leaf.dtype), jax.eval_shape(outputs))
        states = jax.tree.map(lambda leaf: leaf[None], self.scheme.stored(start.flow))
        return Starts(states, zeros, dict.fromkeys(self.averaged, jnp.zeros(())))

    def deferred(self) -> tuple[Solver, float]:
        return replace(self, development_steps=0), self.development_steps * self.interval

    def resume(self, case: BodyCase, stored: Any) -> Solution:
        flow = self.scheme.resumed(case.flow, stored)
        return Solution(flow, jnp.zeros_like(flow.jets))

    def advance(self, case: BodyCase, state: Solution, inputs: Inputs, time: Array) -> tuple[Solution, Outputs]:
        flow, loads = self.scheme.advance(case.flow, state.flow, inputs.end)
        measured = {name: getattr(loads, name) for name in ("cl", "cd", "cm", "wall_pressure", "wall_shear")}
        outputs = case.instruments.outputs(measured, inputs)
        if self.averages_probes and case.probes is not None and loads.field is not None:
            names = "probe_pressure", "probe_u", "probe_v"
            outputs |= dict(zip(names, map(case.probes.read, loads.field), strict=True))
        return Solution(flow, (inputs.end - inputs.start) / self.interval), outputs

    def sample(self, case: BodyCase, state: Solution, last: Outputs) -> Outputs:
        if case.probes is None:
            return {}
        fields = self.fields(case, state, None)
        present = {f"probe_{name}": case.probes.read(getattr(fields, name)) for name in body.PROBED}
        return {name: last.get(name, value) for name, value in present.items()}

    @jax.jit(static_argnums=0)
    def fields(self, case: BodyCase, state: Solution, points: Array | None) -> Fields:
        fields = self.scheme.fields(case.flow, state.flow, state.jet_rates)
        return fields if points is None else jax.tree.map(Probes.at(case.flow.mesh.nodes, points).read, fields)

    def snapshot(self, case: BodyCase, state: Solution) -> Snapshot:
        fields = {name: values.ravel() for name, values in vars(self.fields(case, state, None)).items()}
        cells = ring_cells(*self.scheme.grid.shape)
        return case.instruments.snapshot(case.flow.mesh.nodes.ravel(), cells, fields)

    def in_words(self, params: Any) -> dict[str, str]:
        mach = "" if params.mach is None else f", Mach {params.mach:g}"
        words = {"Flow": f"Re {params.reynolds:g}{mach}, angle of attack {params.alpha:g}°"}
        if not self.is_cylinder:
            words["Section"] = f"{params.thickness:.1%} thick, {float(params.camber):z.1%} camber"
        rays, rings = self.scheme.grid.shape
        return words | {"Grid": f"{self.resolution}, {rays} × {rings}", "Time step": f"{self.scheme.time_step:.3g}"}


def gas_of(params: Any) -> Gas | None:
    return None if params.mach is None else Gas(params.mach, params.gamma, params.prandtl)

"""Jets of any place, angle and net flux, and the loads that they cause."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from afcjax import geometry
from afcjax.solvers import surface
from afcjax.solvers.conformal import Case, Compressible, Gas, Grid, Incompressible, Jets, Mesh

pytestmark = pytest.mark.slow

GRID = Grid(64, 48, 1.5, 3.0, 0.1, 0.3)
INCOMPRESSIBLE = Incompressible(GRID, 0.1, 8)
COMPRESSIBLE = Compressible(GRID, 0.1, 60)


@cache
def section(grid):
    return Mesh.of(geometry.conformal_map(geometry.load("NACA0012")), grid)


def case_of(scheme, mesh, places, alpha, reynolds=1000.0, width=0.05, side=1.0, angle=90.0):
    each = jnp.ones(len(places))
    direction = jnp.sin(jnp.radians(angle)) - 1j * side * jnp.cos(jnp.radians(angle))
    slots = surface.Slots(surface.place(mesh.wall, places, side * each), width * each, direction * each, each)
    gas = Gas(*jnp.array([0.1, 1.4, 0.72])) if isinstance(scheme, Compressible) else None
    case = Case(mesh, Jets.of(scheme.grid, mesh, slots), jnp.asarray(alpha), jnp.asarray(reynolds), gas)
    return case.replace(coefficients=scheme.coefficients(case))


def held(scheme, case, velocities, intervals):
    """The loads over each interval from the start."""
    return jax.lax.scan(lambda flow, _: scheme.advance(case, flow, velocities), scheme.start(case), length=intervals)[1]


@partial(jax.jit, static_argnums=0)
def viscous_loads(scheme, mesh, x, side, angle, velocity, alpha=8.0):
    case = case_of(scheme, mesh, jnp.array([x]), alpha, 100.0, 0.2, side, angle)
    return jax.tree.map(lambda leaf: leaf[-30:].mean(axis=0), held(scheme, case, jnp.array([velocity]), 250))


JETS = {
    "suction": (0.3, 1.0, 90.0, -0.4),
    "angled": (0.3, 1.0, 30.0, 0.8),
    "tangential": (0.3, 1.0, 0.0, 1.0),
    "lower, upstream": (0.7, -1.0, 150.0, 0.8),
    "nose": (0.0, 1.0, 90.0, 0.4),
}


@pytest.mark.parametrize("jet", JETS)
def test_the_two_schemes_agree_on_what_a_jet_does(jet):
    # They share no wall condition: one has vorticity and a streamfunction, the other velocity and pressure.
    mesh = section(GRID)
    ours, other = (viscous_loads(scheme, mesh, *JETS[jet]) for scheme in (INCOMPRESSIBLE, COMPRESSIBLE))
    off = viscous_loads(INCOMPRESSIBLE, mesh, *JETS[jet][:3], 0.0)
    assert abs(ours.cl - off.cl) > 0.03
    np.testing.assert_allclose([ours.cl, ours.cd, ours.cm], [other.cl, other.cd, other.cm], atol=0.015)
    # Within a slot, the shear also depends on how the jet varies along the wall, which the two leave out differently.
    aside = (np.abs(mesh.wall.real - 0.5) < 0.45) & (np.abs(mesh.wall.real - JETS[jet][0]) > 0.15)
    np.testing.assert_allclose(ours.wall_shear[aside], other.wall_shear[aside], rtol=0.05, atol=0.01)


@pytest.mark.parametrize("jet", JETS)
def test_wall_pressure_and_shear_add_up_to_the_force_and_moment(jet):
    mesh = section(GRID)
    loads = viscous_loads(INCOMPRESSIBLE, mesh, *JETS[jet])
    stress = (1j * loads.wall_pressure + loads.wall_shear) * mesh.wall_steps
    force = stress.sum() * np.exp(-1j * np.radians(8))
    nose_up = ((0.25 - mesh.wall.real) * stress.imag + mesh.wall.imag * stress.real).sum()
    np.testing.assert_allclose([force.imag, force.real, nose_up], [loads.cl, loads.cd, loads.cm], atol=1e-3)


@pytest.mark.parametrize("scheme", [INCOMPRESSIBLE, COMPRESSIBLE], ids=["incompressible", "compressible"])
def test_a_lower_jet_mirrors_an_upper_one(scheme):
    upper, lower = (viscous_loads(scheme, section(GRID), 0.4, side, 45.0, 0.6, 8.0 * side) for side in (1.0, -1.0))
    # The eddy that starts a flow is not mirrored, and its trace fades slowly.
    np.testing.assert_allclose([upper.cl, upper.cd, upper.cm], [-lower.cl, lower.cd, -lower.cm], atol=2e-3)
    np.testing.assert_allclose(upper.wall_shear, -lower.wall_shear[::-1], atol=2e-3)

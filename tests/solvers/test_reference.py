"""The standard grid against OpenFOAM and published values; docs/validation.md gives the sources."""

import jax
import numpy as np
import pytest

import afcjax
from afcjax.workflows import simulate
from afcjax.workflows.simulating import hold

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("body", "options", "cl", "cd", "strouhal"),
    [
        ("NACA0012", {"alpha": 20}, 0.882, 0.440, 0.528),
        ("NACA0012", {"alpha": 9}, 0.370, 0.155, 0.89),
        ("NACA0012", {"alpha": 0}, 0, 0.120, None),
        ("NACA0012", {"alpha": 0, "reynolds": 500}, 0, 0.176, None),
        ("cylinder", {"reynolds": 40}, 0, 1.505, None),
        ("cylinder", {"reynolds": 100}, 0, 1.32, 0.165),
        ("cylinder", {"reynolds": 200}, 0, 1.32, 0.196),
    ],
)
def test_uncontrolled_forces(body, options, cl, cd, strouhal):
    result = simulate(body, **options)
    assert result.settled
    assert result.cl == pytest.approx(cl, rel=0.03, abs=0.005)
    assert result.cd == pytest.approx(cd, rel=0.03)
    assert result.strouhal == (strouhal and pytest.approx(strouhal, rel=0.04))


@pytest.mark.parametrize(
    ("body", "reynolds", "cl", "cd", "amplitude", "strouhal"),
    [("NACA0012", 1000, 0.882, 0.440, 0.245, 0.528), ("cylinder", 100, 0, 1.32, 0.321, 0.165)],
)
def test_a_slow_gas_sheds_as_a_liquid_does(body, reynolds, cl, cd, amplitude, strouhal):
    # Too long a time step slows the sound near the wall, which shows first in the amplitude of lift.
    # The cylinder's is the incompressible solver's, and the section's is OpenFOAM's.
    result = simulate(body, reynolds=reynolds, mach=0.1)
    found = result.cl, result.cd, result.cl_amplitude, result.strouhal
    assert found == pytest.approx((cl, cd, amplitude, strouhal), rel=0.03, abs=1e-3)


def test_forces_with_jets():
    result = simulate("NACA0012", [-1, 0, 1])
    assert (result.cl, result.cd) == pytest.approx((1.596, 0.604), rel=0.05)
    # Two jets push into the upper surface, each with 2 × 8/15 × its width.
    assert np.hypot(result.jet_cl, result.jet_cd) == pytest.approx(2 * 2 * 8 / 15 * 0.05, rel=0.01)
    assert result.jet_cl < 0


def test_a_negative_angle_mirrors_a_positive_one():
    up, down = (simulate("NACA0012", alpha=alpha, reynolds=100) for alpha in (12, -12))
    assert (down.cl, down.cd) == pytest.approx((-up.cl, up.cd), rel=1e-3)


@pytest.fixture(scope="module")
def steady(key):
    env, params = afcjax.make("airfoil", alpha=4.0)
    state, info = hold(env, params, env.reset(key, params)[1], np.zeros(3), 200)
    return env, params, state, jax.tree.map(lambda values: values[-1], info)


def test_bernoulli_holds_outside_the_boundary_layer_and_wake(steady):
    env, params, state, _ = steady
    at = env.fields(state, params, [(-0.1, 0), (-1, 0.3), (0.3, 0.4), (0.5, -0.4), (1, 1), (2, -1.5), (-15, 0)])
    np.testing.assert_allclose(at.pressure + at.u**2 + at.v**2, 1, atol=0.003)
    assert at.pressure[0] > 0.2
    assert at.pressure[2] < -0.05
    assert (at.u[-1], at.v[-1]) == pytest.approx((np.cos(np.radians(4)), np.sin(np.radians(4))), abs=0.005)


def test_pressure_is_carried_through_the_boundary_layer(steady):
    env, params, state, info = steady
    field, x = env.fields(state, params), np.asarray(params.mesh.wall.real)
    np.testing.assert_allclose(field.pressure[:, 0], info["wall_pressure"], atol=0.005)
    middle = (x > 0.2) & (x < 0.9)
    np.testing.assert_allclose(field.pressure[middle, 2], field.pressure[middle, 0], atol=0.015)
    np.testing.assert_allclose(np.hypot(field.u, field.v)[:, 0], 0, atol=1e-3)
    # Viscosity raises the stagnation pressure a little above Bernoulli's.
    assert 1 < info["wall_pressure"].max() < 1.15


def test_wall_pressure_and_friction_add_up_to_the_forces(steady):
    _, params, _, info = steady
    stress = 1j * info["wall_pressure"] + info["wall_shear"]
    force = (stress * params.mesh.wall_steps).sum() * np.exp(-1j * np.radians(4))
    assert (force.imag, force.real) == pytest.approx((float(info["cl"]), float(info["cd"])), rel=0.01)


def test_points_outside_the_fluid_read_nan(steady):
    env, params, state, _ = steady
    pressure = env.fields(state, params, [(0.3, 0.0), (0.3, 0.05), (100, 0), (0.3, 0.061)]).pressure
    assert np.isnan(pressure).tolist() == [True, True, True, False]

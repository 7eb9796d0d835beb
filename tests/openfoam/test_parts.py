"""The section on OpenFOAM takes the parts that the native solver does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax import envs
from afcjax.agents import Constant
from afcjax.envs import Jet
from afcjax.solvers.openfoam.slots import closed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("installation", "quick_compilation")]
ON_OPENFOAM = {"solver": "openfoam", "resolution": "coarse", "processes": 1}
JETS = [
    Jet(0.0, angle=60.0),
    Jet(0.3, angle=0.0, width=0.1),
    Jet(0.7, angle=150.0, profile="uniform", width=0.1),
    Jet(0.5, "lower", 45.0, speed=0.5),
]


def case_of(**options):
    env, params = envs.build("airfoil", solver="openfoam", **options)
    layouts = env.actuators.layout(params), env.sensors.layout(params)
    return jax.jit(env.solver.case)(params, *layouts), params


@pytest.mark.parametrize(("jets", "tolerance"), [(JETS, 0.05), (JETS[3:], 0.015)], ids=["several", "single"])
def test_the_faces_carry_each_jets_mass_and_momentum(jets, tolerance):
    case, _ = case_of(actuators=jets, zero_net_flux=False)
    edges = np.diff(closed(case.points[:, 0]))[None]
    flow_rates = case.blowing.real * np.abs(edges)
    np.testing.assert_allclose(flow_rates.sum(axis=1), case.instruments.slots.flow_rates, atol=1e-6)
    momentum = (flow_rates * case.blowing * -1j * edges / np.abs(edges)).sum(axis=1)
    thrust = -2 * case.instruments.to_stream_axes * momentum
    np.testing.assert_allclose(thrust, case.instruments.thrust, rtol=tolerance, atol=1e-6)


def test_rays_stay_where_the_slots_have_enough_of_them():
    case, params = case_of()
    np.testing.assert_allclose(case.points, params.mesh.points, atol=1e-5)


def test_the_wall_follows_every_jet_with_a_lag(key):
    options = {"actuators": JETS, "zero_net_flux": False, "action_time": 0.13, "lag": 0.2, "development_time": 1}
    env, params = afcjax.make("airfoil", alpha=0.0, **options, **ON_OPENFOAM)
    start = env.reset(key, params)[1]
    state = env.step(key, start, jnp.array([-1.0, 1.0, 0.8, 1.0]), params).state
    snapshot = env.snapshot(state, params)
    wall = np.asarray(closed(params.prepared.case.points[:, 0]))
    nodes = np.abs(np.asarray(snapshot.points)[None] - wall[:, None]).argmin(axis=1)
    velocity = np.asarray(snapshot.fields["u"] + 1j * snapshot.fields["v"])[nodes]
    # Along the outward normal as real, and counter-clockwise as imaginary.
    flows = (velocity[1:] + velocity[:-1]) / 2 * 1j * np.diff(wall).conj()
    centres = (wall[1:] + wall[:-1]) / 2
    nearest = np.abs(centres[:, None] - np.asarray(snapshot.actuators)[None]).argmin(axis=1)
    found = [flows[nearest == jet].sum() for jet in range(4)]
    peaks = -np.expm1(-0.13 / 0.2) * np.array([-1, 1, 0.8, 0.5])
    downstream = np.exp(1j * np.radians([-30, -90, 60, 45]))
    expected = peaks * downstream * np.array([0.05 * 2 / 3, 0.1 * 2 / 3, 0.1, 0.05 * 2 / 3])
    # A snapshot's nodes average unequal faces, which around the nose also turn sharply.
    np.testing.assert_allclose(found[1:], expected[1:], rtol=0.05)
    np.testing.assert_allclose(found[0], expected[0], rtol=0.25)
    assert snapshot.fields["pressure"].max() == pytest.approx(1, abs=0.5)
    assert jax.jit(env.snapshot)(state, params) is None
    failed = env.step(key, start, jnp.full(4, jnp.nan), params).state
    assert env.snapshot(failed, params).fields == {}


def test_every_sensor_reads_as_on_the_native_solver(key):
    shear = [envs.ShearSensor(0.3), envs.ShearSensor(0.6, "lower")]
    probes = [envs.Probe(0.5, 0.085, "vorticity"), envs.Probe(0.3, 0.2, "u"), envs.Probe(0.3, 0.2, "pressure")]
    options = {"alpha": 4.0, "actuators": [Jet(0.85, "lower", 45.0)], "episode_steps": 40}
    options["sensors"] = [*shear, envs.PressureTap(0.4), *probes, envs.Forces(moment=True)]
    foam, native = (
        afcjax.rollout(key, *afcjax.make("airfoil", **options, **solver), Constant(jnp.ones(1))).next_observations[-1]
        for solver in (ON_OPENFOAM | {"development_time": 3, "resolution": "standard"}, {})
    )
    np.testing.assert_allclose(foam[:-1], native[:-1], rtol=0.12)
    assert foam[-1] == pytest.approx(float(native[-1]), abs=0.005)

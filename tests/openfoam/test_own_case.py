"""A user's own case: OpenFOAM's lid-driven cavity, copied from its tutorials."""

import json
import shutil

import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax import openfoam
from afcjax.agents import Periodic
from afcjax.envs.identity import identity
from afcjax.gym.rendering import frame
from afcjax.solvers.openfoam import cache, folders

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]
SHAKING = Periodic(jnp.array([0.5]), jnp.array([0.5]), jnp.array(4.0))


def reward(readings):
    return readings.probes["U"][0, 0] + readings.force[0]


OPTIONS = {
    "solver": "icoFoam",
    "actuators": {"movingWall": (1, 0, 0)},
    "probes": [(0.052, 0.092, 0.005), (0.022, 0.032, 0.005)],
    "fields": ["U", "p"],
    "forces": ["movingWall"],
    "reward": reward,
    "episode_steps": 5,
}


@pytest.fixture(scope="module")
def cavity(installation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "my cavity $(touch pwned); 'é'"
    shutil.copytree(installation.tutorials / "incompressible/icoFoam/cavity/cavity", plain := folder.with_name("plain"))
    openfoam.run("blockMesh", plain)
    return plain.rename(folder)


@pytest.fixture
def copy(cavity, tmp_path):
    return shutil.copytree(cavity, tmp_path / "another cavity")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def episode(key, folder, **changes):
    before = cache.digest(folder), sorted(folder.rglob("*"))
    result = afcjax.rollout(key, *afcjax.make("openfoam", folder=folder, **OPTIONS | changes), SHAKING)
    assert (cache.digest(folder), sorted(folder.rglob("*"))) == before
    return result


@pytest.fixture(scope="module")
def clean(cavity, key):
    return episode(key, cavity)


def test_the_lid_drives_the_flow_and_the_reward_is_the_users(clean):
    assert clean.observations.shape == (5, 8)
    np.testing.assert_allclose(clean.info["actuators"][:, 0], [0.5, 1, 0.5, 0, 0.5], atol=1e-6)
    speeds = clean.next_observations[:, 0]
    assert 0.4 < speeds[1] < 0.75 and abs(speeds[3]) < speeds[1] / 2
    assert clean.info["force"][1, 0] < 0
    np.testing.assert_allclose(clean.rewards, speeds + clean.info["force"][:, 0], rtol=1e-6)


def test_a_stored_job_knows_its_case_by_what_it_holds(cavity, copy):
    def known(folder):
        return json.dumps(identity(afcjax.envs.build("openfoam", folder=folder, **OPTIONS)[0]))

    assert known(copy) == known(cavity)
    edit(copy / "constant" / "transportProperties", "0.01;", "0.02;")
    assert known(copy) != known(cavity)


def test_a_case_with_directives_and_its_own_function_objects_gives_the_same(copy, clean, key):
    (copy / "system" / "mine").write_text("half 0.0025;\r\n")
    edit(copy / "system" / "controlDict", "deltaT          0.005;", '#include "mine"\ndeltaT #eval{ 2*$half }; // é')
    edit(copy / "system" / "controlDict", "runTimeModifiable true;", "functions { #includeFunc CourantNo }")
    np.testing.assert_array_equal(episode(key, copy).rewards, clean.rewards)


@pytest.mark.parametrize("handler", ["uncollated", "collated"])
def test_a_binary_case_decomposed_for_mpi_gives_the_same(copy, clean, key, handler):
    edit(
        copy / "system" / "controlDict",
        "writeFormat     ascii;",
        f"writeFormat binary; OptimisationSwitches {{ fileHandler {handler}; }}",
    )
    (copy / "system" / "decomposeParDict").write_text(
        "FoamFile { version 2.0; format ascii; class dictionary; object decomposeParDict; }\n"
        "numberOfSubdomains 2; method simple; coeffs { n (2 1 1); }"
    )
    openfoam.run("decomposePar", copy)
    assert folders.ranks(copy) == 2
    # Only the velocities, since icoFoam's pressure in this closed box differs between serial and parallel runs.
    np.testing.assert_allclose(episode(key, copy).next_observations[:, :6], clean.next_observations[:, :6], atol=2e-4)


def test_it_goes_on_from_the_latest_binary_time(copy, key):
    edit(copy / "system" / "controlDict", "writeFormat     ascii;", "writeFormat binary;")
    edit(copy / "system" / "controlDict", "writeInterval   20;", "writeInterval 7;")
    openfoam.run("icoFoam", copy)
    _, params = afcjax.make("openfoam", folder=copy, **OPTIONS | {"development_steps": 3, "starts": 2})
    case = cache.developed(np.asarray(params.prepared.states[0, :4]).tobytes())
    assert folders.times(case) == ["0.59", "0.64"]


def test_wall_normal_jets_keep_the_net_flux_at_zero(copy, key, tmp_path):
    jets = {"actuators": ["fixedWalls", "movingWall"], "zero_net_flux": True, "speed": 0.25}
    env, params = afcjax.make("openfoam", folder=copy, **OPTIONS | jets)
    np.testing.assert_allclose(env.solver.adopted.flow_rates, [0.003, 0.001])
    step = env.step(key, env.reset(key, params)[1], jnp.array([0.0, 1.0]), params)
    np.testing.assert_allclose(step.info["actuators"], [-0.125 / 3, 0.125], rtol=1e-5)
    # Under the lid, which blows, the flow is downward.
    assert not step.terminated and step.observation[1] < -0.03


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"actuators": ["lid"]}, "no patch 'lid'.*movingWall"),
        ({"actuators": ["frontAndBack"]}, "must be fixedValue or noSlip"),
        ({"actuators": ['a); #include "x"']}, "plain OpenFOAM names"),
        ({"actuators": {"movingWall": (1, 0)}}, "three finite numbers"),
        ({"probes": [(0.05, 0.05, 0.005), (1.01, 0.18, -1.6e-20)]}, r"outside the mesh: \(1.01, 0.18, -1.6e-20\)"),
        ({"fields": ["p", "T"]}, "no field 'T'"),
        ({"forces": ["wing"]}, "no patch.*wing"),
        ({"solver": "icoFoam; ls"}, "no program"),
        ({"solver": "interFoam"}, "(?s)interFoam stopped.*FATAL"),
        ({"reward": lambda readings: readings.force}, "one number"),
        ({"zero_net_flux": True}, "two or more"),
        ({"folder": "."}, "not an OpenFOAM case"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_driven_is_refused_by_name(cavity, changes, cause):
    with pytest.raises(ValueError, match=cause):
        afcjax.make("openfoam", **{"folder": cavity} | OPTIONS | changes)


def test_a_case_without_a_mesh_is_refused(installation):
    with pytest.raises(ValueError, match="has no mesh"):
        afcjax.make("openfoam", folder=installation.tutorials / "incompressible/icoFoam/cavity/cavity", **OPTIONS)


@pytest.mark.parametrize("references", [None, {"p": 1000.0}], ids=["single", "double"])
def test_the_reward_gets_the_observation_the_time_and_its_own_settings(cavity, key, references):
    def timed(readings, *, weight=2.0):
        return readings.observation[0] + weight * readings.time + readings.actuators[0] + 1e3 * readings.moment[2]

    options = {"reward": timed, "weight": 3.0, "references": references}
    env, params = afcjax.make("openfoam", folder=cavity, **OPTIONS | options)
    for weight, task in (3, params), (5, params.replace(weight=5.0)):
        run = afcjax.rollout(key, env, task, SHAKING)
        rest = run.next_observations[:, 0] + run.info["actuators"][:, 0] + 1e3 * run.info["moment"][:, 2]
        np.testing.assert_allclose(run.rewards, rest + weight * 0.05 * np.arange(1, 6), rtol=1e-5)


def test_a_cavity_is_drawn_with_its_lid_at_speed_and_no_body_over_it(cavity, key):
    env, params = afcjax.make("openfoam", folder=cavity, **OPTIONS)
    state = env.step(key, env.reset(key, params)[1], jnp.array([0.5]), params).state
    snapshot = env.snapshot(state, params)
    assert snapshot.points.shape == (21 * 21,) and snapshot.outlines == ()
    np.testing.assert_allclose(snapshot.sensors, [0.052 + 0.092j, 0.022 + 0.032j])
    on_lid = (snapshot.points.imag > 0.099) & (abs(snapshot.points.real - 0.05) < 0.049)
    # The lid is still ramping a solver step earlier.
    np.testing.assert_allclose(snapshot.fields["u"][on_lid], np.full(19, 0.5))
    assert snapshot.fields["vorticity"][on_lid].max() < 0
    assert frame(env, params, state).std() > 20

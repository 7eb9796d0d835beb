"""What an action does to the velocity of a patch."""

import numpy as np
import pytest

from afcjax import openfoam

pytestmark = pytest.mark.slow


def inflow(case, patch):
    printed = openfoam.run("postProcess", case, "-latestTime", "-func", f"flowRatePatch(name={patch})")
    return -float(printed.split("of phi = ")[1].split()[0])


@pytest.mark.parametrize("ranks", [1, 2])
def test_each_of_many_long_names_gets_its_own_action(duct, key, tmp_path, ranks):
    strips = [f"a_strip_of_the_bottom_wall_{number}" for number in range(24)]
    duct.mesh(strips)
    if ranks > 1:
        duct.decompose(ranks)
    # In neither the mesh's order nor the alphabet's.
    actuators = [*strips[12:], "top", *strips[11::-1]]
    env, params = duct.make(actuators=actuators)
    assert len(env.solver.adopted.coupling.groups) > 2
    action = np.linspace(0.01, 0.25, 25)
    state = env.reset(key, params)[1]
    for _ in range(2):
        state = env.step(key, state, action, params).state
    env.export(state, tmp_path / "episode", every=1, frames=1)
    if ranks > 1:
        openfoam.run("reconstructPar", tmp_path / "episode")
    for number in 0, 7, 12, 13, 24:
        area = 2 if actuators[number] == "top" else 2 / 24
        assert inflow(tmp_path / "episode", actuators[number]) == pytest.approx(action[number] * area, rel=1e-5)


def test_a_name_too_long_for_a_folder_is_refused(duct):
    duct.mesh(["a" * 300])
    with pytest.raises(ValueError, match="too long"):
        duct.make(actuators=["a" * 300])


@pytest.mark.parametrize("actuators", [["entry"], {"entry": (1, 0, 0)}, {"entry": (0, 1, 0)}], ids=str)
def test_an_inlet_at_rest_keeps_its_profile(duct, actuators):
    profile = " ".join(f"({speed} 0.1 0)" for speed in (0.2, 0.9, 1.5, 1.2, 0.7, 0.4))
    duct.edit("0/U", "value uniform (1 0 0)", f"value nonuniform List<vector> 6({profile})")
    _, probed = duct.alone(0.35)
    episode = duct.episode(actuators=actuators)
    np.testing.assert_allclose(episode.observations, probed[1:].reshape(3, 2, -1).mean(axis=1), atol=1e-5)


def test_an_action_adds_to_an_inlets_flow(duct, key, tmp_path):
    duct.decompose(2)
    env, params = duct.make(actuators=["bottom", "entry"], speed=0.5)
    state = env.reset(key, params)[1]
    for _ in range(2):
        state = env.step(key, state, np.array([0, -0.4]), params).state
    env.export(state, tmp_path / "episode", every=1, frames=1)
    openfoam.run("reconstructPar", tmp_path / "episode")
    assert inflow(tmp_path / "episode", "entry") == pytest.approx(1 - 0.5 * 0.4)


@pytest.mark.parametrize(("actuators", "at_rest"), [(["top"], 2), ({"top": (0, 0, 1)}, 2), ({"top": (-3, 0, 0)}, 0)])
def test_a_sliding_wall_is_stopped_only_by_an_actuator_that_sets_its_speed(duct, actuators, at_rest):
    duct.edit("0/U", "top { type noSlip;", "top { type fixedValue; value uniform (2 0 0);")
    env, _ = duct.make(actuators=actuators)
    np.testing.assert_allclose(env.solver.adopted.coupling.rest, np.tile([at_rest, 0, 0], (8, 1)), atol=1e-12)

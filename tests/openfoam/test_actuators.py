"""What an action does to the velocity of a patch."""

import numpy as np
import pytest

from afcjax import openfoam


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
    assert len(env.adopted.coupling.groups) > 2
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
